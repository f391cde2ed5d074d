"""Arrays and their views, as memrefs and arithmetic on indices."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from .arithmetic import index_math
from .casts import for_element, to_index
from .ir import (
    BOOL,
    INT,
    Array,
    Axis,
    Memory,
    Number,
    OutOfRange,
    Printer,
    Type,
    Unsupported,
    literal,
)


def whole(memory: Memory, shape: Sequence[Number]) -> Array:
    return Array(memory, tuple(Axis(i, size) for i, size in enumerate(shape)))


def memref_type(type: Type, shape: Sequence[Any], strides: Sequence[Any] | None = None) -> str:
    if type.kind == "c":
        shape, strides = [*shape, 2], None if strides is None else [*strides, 1]
    layout = f", strided<[{', '.join(map(str, strides))}]>" if strides else ""
    return f"memref<{''.join(f'{size}x' for size in shape)}{element_type(type).mlir}{layout}>"


def element_type(type: Type) -> Type:
    return Type("u", 1) if type.kind == "b" else type


def _position(p: Printer, axis: Axis, k: str) -> str:
    if axis.step != 1:
        k = p.apply("muli", INT, k, p.constant(axis.step, INT))
    return p.apply("addi", INT, axis.start.name, k) if axis.start else k


def item(p: Printer, array: Array, k: str, axis: int = 0) -> Array:
    """At a position that is known to be in range."""
    fixed = (*array.fixed, (array.axes[axis].source, _position(p, array.axes[axis], k)))
    return replace(array, axes=array.axes[:axis] + array.axes[axis + 1 :], fixed=fixed)


def _slice(p: Printer, axis: Axis, piece: slice) -> Axis:
    step = 1 if piece.step is None else to_index(p, piece.step).literal
    if not step or abs(step * axis.step) >= 2**20:
        raise Unsupported("the step of a slice must be a small literal other than 0")
    if (piece.start, piece.stop, step) == (None, None, 1):
        return axis
    low, high = (
        (literal(0), axis.size) if step > 0 else (literal(-1), index_math(p, "sub", axis.size, 1))
    )

    def clip(end: object, default: Number) -> Number:
        if end is None:
            return to_index(p, default)
        k = to_index(p, end)
        before = index_math(
            p, "max", index_math(p, "add", index_math(p, "min", k, 0), axis.size), low
        )
        within = index_math(p, "min", k, high)
        if k.literal is not None:
            return before if k.literal < 0 else within
        negative = p.test("slt", INT, k.name, 0)
        return Number(INT, (p.apply("select", INT, negative, before.name, within.name),))

    start = clip(piece.start, low if step > 0 else high)
    size = count_steps(p, start, clip(piece.stop, high if step > 0 else low), literal(step))
    return Axis(axis.source, size, Number(INT, (_position(p, axis, start.name),)), axis.step * step)


def count_steps(p: Printer, start: Number, stop: Number, step: Number) -> Number:
    """`len(range(start, stop, step))`."""
    if step.literal is not None and step.literal < 0:
        start, stop, step = stop, start, literal(-step.literal)
    span = index_math(p, "sub", stop, start)
    if step.literal is None:
        span = index_math(p, "floordiv", index_math(p, "sub", start, stop), step)
        span = index_math(p, "sub", literal(0), span)
    elif step.literal > 1:
        span = index_math(p, "floordiv", index_math(p, "add", span, step.literal - 1), step)
    return index_math(p, "max", span, 0)


def subscript(p: Printer, array: Array, index: object) -> Array:
    pieces = list(index) if isinstance(index, tuple) else [index]
    dots = [i for i, piece in enumerate(pieces) if piece is Ellipsis]
    if dots:
        pieces[dots[0] : dots[0] + 1] = [slice(None)] * (len(array.axes) - len(pieces) + 1)
    if len(pieces) > len(array.axes):
        raise Unsupported(f"{len(pieces)} indices are too many for {len(array.axes)} axes")
    at = 0
    for number, piece in enumerate(pieces):
        axis = array.axes[at]
        if isinstance(piece, slice):
            axes = (*array.axes[:at], _slice(p, axis, piece), *array.axes[at + 1 :])
            array, at = replace(array, axes=axes), at + 1
            continue
        k = to_index(p, piece).name
        site = p.site(IndexError, f"index {{0}} is out of bounds for axis {number} with size {{1}}")
        array = item(
            p, array, p.op(f"jit.index {k}, {axis.size.name} site {site}", k, axis.size.name), at
        )
    return array


def _places(p: Printer, element: Array) -> list[str]:
    """The operands of a load or a store, for each part."""
    memory = element.memory
    indices = [position for _, position in sorted(element.fixed)]
    parts = [] if memory.type.kind != "c" else [0, 1] if element.part is None else [element.part]
    lists = [[*indices, p.constant(part, INT)] for part in parts] or [indices]
    if memory.offset:
        total = memory.offset
        for index, stride in zip(indices, memory.strides, strict=True):
            total = p.apply("addi", INT, total, p.apply("muli", INT, index, stride))
        lists = [[p.apply("addi", INT, total, each[-1]) if parts else total] for each in lists]
    return [f"{memory.name}[{', '.join(each)}] : {memory.mlir}" for each in lists]


def load(p: Printer, element: Array) -> Number:
    element.memory.is_read = True
    parts = tuple(p.op(f"memref.load {place}") for place in _places(p, element))
    if element.type.kind == "b":
        parts = (p.test("ne", element_type(element.type), parts[0], 0),)
    return Number(element.type, parts)


def value_of(p: Printer, view: Array) -> Array | Number:
    return view if view.axes else load(p, view)


def _each(p: Printer, arrays: Sequence[Array], body: Callable[..., None]) -> None:
    if not arrays[0].axes:
        return body(*arrays)
    zero, one, k = p.constant(0, INT), p.constant(1, INT), p.fresh()
    p.open(f"scf.for {k} = {zero} to {arrays[0].shape[0].name} step {one}", 0)
    _each(p, [item(p, array, k) for array in arrays], body)
    p.do("}")


def assign(p: Printer, target: Array, value: object) -> None:
    if target.memory.is_read_only:
        return p.fail(ValueError, "assignment destination is read-only")
    target.memory.is_written = True

    def store(element: Array, x: Number) -> None:
        parts = x.parts
        if x.type.kind == "b":
            parts = (p.cast("extui", x.name, BOOL, element_type(x.type)),)
        for part, place in zip(parts, _places(p, element), strict=True):
            p.do(f"memref.store {part}, {place}")

    if isinstance(value, Number):
        number = for_element(p, value, target.type)
        return _each(p, [target], lambda element: store(element, number))
    if not isinstance(value, Array) or (value.type, len(value.axes)) != (
        target.type,
        len(target.axes),
    ):
        raise Unsupported("only a number, or an array of the same type and rank, can be assigned")
    if value.memory.name == target.memory.name:
        value = copy(p, value)
    for wanted, given in zip(target.shape, value.shape, strict=True):
        message = "an assigned array has another shape, and compiled code does not broadcast"
        p.check(p.test("eq", INT, wanted.name, given.name), given.name, INT, OutOfRange, message)
    _each(p, [target, value], lambda to, source: store(to, load(p, source)))


def allocate(p: Printer, shape: Sequence[object], type: Type) -> Array:
    sizes, count = [], literal(1)
    for extent in shape:
        size = to_index(p, extent).name
        message = "negative dimensions are not allowed"
        size = p.check(p.test("sge", INT, size, 0), size, INT, ValueError, message)
        sizes.append(Number(INT, (size,)))
        count = index_math(p, "mul", count, sizes[-1])
    index_math(p, "mul", count, type.size)
    mlir = memref_type(type, ["?"] * len(sizes))
    name = p.op(f"memref.alloc({', '.join(size.name for size in sizes)}) : {mlir}")
    return whole(Memory(name, mlir, type, is_local=True, is_outermost=not p.depth), sizes)


def copy(p: Printer, array: Array) -> Array:
    result = allocate(p, array.shape, array.type)
    assign(p, result, array)
    return result

"""Arrays and their views, as memrefs and arithmetic on indices."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .arithmetic import index_math
from .casts import to_double, to_index, truth
from .ir import FLOAT, INT, Array, Axis, Memory, Number, Printer, Type, Unsupported, literal

# Sums and products of a few such constants and a size cannot overflow.
SMALL = 2**20


def whole(memory: Memory) -> Array:
    return Array(memory, tuple(Axis(i, size) for i, size in enumerate(memory.shape)))


def as_array(x: object) -> Array:
    if not isinstance(x, Array):
        raise Unsupported("this function is compiled only for an array")
    return x


def memref_type(type: Type, shape: Sequence[Any], strides: Sequence[Any] | None = None) -> str:
    if type.kind == "c":
        shape, strides = [*shape, 2], None if strides is None else [*strides, 1]
    layout = f", strided<[{', '.join(map(str, strides))}]>" if strides else ""
    return f"memref<{''.join(f'{size}x' for size in shape)}{element_type(type).mlir}{layout}>"


def element_type(type: Type) -> Type:
    return Type("u", 1) if type.kind == "b" else type


def step_name(p: Printer, step: int | str) -> str:
    return step if isinstance(step, str) else p.constant(step, INT)


def _product(p: Printer, x: int | str, y: int | str) -> int | str:
    if isinstance(x, int) and isinstance(y, int) and abs(x * y) < SMALL:
        return x * y
    return p.apply("muli", INT, step_name(p, x), step_name(p, y))


def _position(p: Printer, axis: Axis, k: str) -> str:
    if axis.step != 1:
        k = p.apply("muli", INT, k, step_name(p, axis.step))
    return p.apply("addi", INT, axis.start.name, k) if axis.start else k


def item(p: Printer, array: Array, k: str, axis: int = 0) -> Array:
    """At a position that is known to be in range."""
    along, fixed = array.axes[axis], array.fixed
    if along.source >= 0:
        fixed = (*fixed, (along.source, _position(p, along, k)))
    return replace(array, axes=array.axes[:axis] + array.axes[axis + 1 :], fixed=fixed)


def element_at(p: Printer, array: Array, indices: Sequence[str]) -> Array:
    for k in indices:
        array = item(p, array, k)
    return array


def _extreme(p: Printer, op: str, x: Number, y: Number) -> Number:
    for least, most in ((x, y), (y, x)):
        if p.terms.is_at_most(least.name, most.name):
            return least if op == "min" else most
    return index_math(p, op, x, y)


def _select(p: Printer, test: str, yes: Number, no: Number) -> Number:
    return Number(INT, (p.apply("select", INT, test, yes.name, no.name),))


def _ends(p: Printer, size: Number, piece: slice, is_forward: bool) -> list[Number]:
    """As `slice.indices`, but the ends of an empty slice may lie beyond each other."""
    zero = to_index(p, literal(0))
    low, high = (zero, size) if is_forward else (index_math(p, "sub", x, 1) for x in (zero, size))

    def clip(end: object, is_upper: bool) -> Number:
        if end is None:
            return high if is_upper else low
        k = to_index(p, end)
        is_small = k.literal is not None and abs(k.literal) < SMALL
        before = index_math(p, "add", _extreme(p, "min", k, zero), size)
        before = before if is_small and is_upper else _extreme(p, "max", before, low)
        within = _extreme(p, "max", k, zero)
        within = within if is_small and not is_upper else _extreme(p, "min", within, high)
        if p.terms.is_at_most(zero.name, k.name):
            return within
        if p.terms.is_at_most(k.name, p.constant(-1, INT)):
            return before
        return _select(p, p.test("slt", INT, k.name, 0), before, within)

    return [clip(piece.start, not is_forward), clip(piece.stop, is_forward)]


def _slice(p: Printer, axis: Axis, piece: slice) -> Axis:
    given = to_index(p, literal(1) if piece.step is None else piece.step)
    step = p.terms[given.name]
    if (piece.start, piece.stop, step) == (None, None, 1):
        return axis
    if isinstance(step, int) and 0 < abs(step) < SMALL:
        start, stop = _ends(p, axis.size, piece, step > 0)
        size = count_steps(p, start, stop, literal(step))
        if abs(step) == 1:
            span = index_math(p, "mul", index_math(p, "sub", stop, start), step)
            size = _extreme(p, "max", span, to_index(p, literal(0)))
    else:
        p.check(truth(p, given), given.name, INT, ValueError, "slice step cannot be zero")
        is_back, limit = p.test("slt", INT, given.name, 0), index_math(p, "add", axis.size, 1)
        # Any longer step takes one element as well.
        back = index_math(p, "max", given, index_math(p, "mul", limit, -1))
        forth = index_math(p, "max", index_math(p, "min", given, limit), 1)
        ends = (_ends(p, axis.size, piece, is_forward) for is_forward in (False, True))
        start, stop = (_select(p, is_back, *pair) for pair in zip(*ends, strict=True))
        given = _select(p, is_back, index_math(p, "min", back, -1), forth)
        step, size = given.name, count_steps(p, start, stop, given)
    if isinstance(count := p.terms[size.name], int):
        size = Number(INT, (p.constant(count, INT),))
    first = Number(INT, (_position(p, axis, start.name),))
    return Axis(axis.source, size, first, _product(p, axis.step, step))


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
    count = sum(piece is not None and piece is not Ellipsis for piece in pieces)
    if count > len(array.axes):
        raise Unsupported(f"{count} indices are too many for {len(array.axes)} axes")
    dots = [i for i, piece in enumerate(pieces) if piece is Ellipsis]
    if len(dots) > 1:
        raise Unsupported("an index can have only one ellipsis")
    if dots:
        pieces[dots[0] : dots[0] + 1] = [slice(None)] * (len(array.axes) - count)
    at, number = 0, 0
    for piece in pieces:
        before, rest = array.axes[:at], array.axes[at:]
        if piece is None:
            added = Axis(-1, to_index(p, literal(1)))
            array, at = replace(array, axes=(*before, added, *rest)), at + 1
        elif isinstance(piece, slice):
            array, at = replace(array, axes=(*before, _slice(p, rest[0], piece), *rest[1:])), at + 1
        else:
            array = item(p, array, checked_index(p, piece, rest[0].size, number), at)
        number += piece is not None
    return array


def checked_index(p: Printer, index: object, size: Number, axis: int) -> str:
    k = to_index(p, index).name
    site = p.site(IndexError, f"index {{0}} is out of bounds for axis {axis} with size {{1}}")
    return p.op(f"jit.index {k}, {size.name} site {site}", k, size.name)


def through(p: Printer, view: Array, base: Array) -> Array:
    """For a view of a memory that stands for `base`, the same view of `base`."""
    if view == whole(view.memory):
        return base

    def follow(axis: Axis) -> Axis:
        if axis.source < 0:
            return axis
        under = base.axes[axis.source]
        start = Number(INT, (_position(p, under, axis.start.name),)) if axis.start else under.start
        return Axis(under.source, axis.size, start, _product(p, axis.step, under.step))

    fixed = [(base.axes[k].source, _position(p, base.axes[k], at)) for k, at in view.fixed]
    return Array(
        base.memory,
        tuple(map(follow, view.axes)),
        (*base.fixed, *(x for x in fixed if x[0] >= 0)),
        base.part if view.part is None else view.part,
    )


def resolve(p: Printer, array: Array) -> Array:
    """The array that this is on the path being printed, as far as that is decided."""
    while array.memory.tag in p.setting.decided:
        array = through(p, array, array.memory.options[p.setting.decided[array.memory.tag]])
    return array


def memrefs(memory: Memory) -> set[str]:
    """The names of all the memories that this may be."""
    return {memory.name}.union(*(memrefs(option.memory) for option in memory.options))


def known(p: Printer, x: object, what: str) -> int:
    """An integer that decides which code is printed."""
    if not isinstance(value := p.terms[to_index(p, x).name], int):
        raise Unsupported(f"{what} must be known when compiling")
    return value


def count_elements(p: Printer, shape: Sequence[Number]) -> Number:
    count = to_index(p, literal(1))
    for size in shape:
        count = index_math(p, "mul", count, size)
    return count


def local(p: Printer, shape: Sequence[Number], type: Type) -> Memory:
    """A new memory, which has no memref until it is reserved."""
    mlir, birth = memref_type(type, ["?"] * len(shape)), p.mark()
    return Memory(
        p.fresh(), mlir, type, tuple(shape), is_local=True, birth=birth, loop=p.setting.loop
    )


def reserve(p: Printer, memory: Memory) -> None:
    sizes, total = [x.name for x in memory.shape], p.constant(memory.type.size, FLOAT)
    for size in memory.shape:
        total = p.apply("mulf", FLOAT, total, to_double(p, size))
    if sizes:
        fits = p.test("olt", FLOAT, total, 2.0**63)
        sizes[0] = p.check(fits, sizes[0], INT, ValueError, "array is too big")
    p.do(f"{memory.name} = memref.alloc({', '.join(sizes)}) : {memory.mlir}")


def checked_shape(p: Printer, shape: Sequence[object]) -> list[Number]:
    message = "negative dimensions are not allowed"
    return [
        Number(INT, (p.check(p.test("sge", INT, size, 0), size, INT, ValueError, message),))
        for size in (to_index(p, extent).name for extent in shape)
    ]


def allocate(p: Printer, shape: Sequence[Number], type: Type) -> Array:
    reserve(p, memory := local(p, shape, type))
    return whole(memory)

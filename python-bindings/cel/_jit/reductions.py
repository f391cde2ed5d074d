"""Sums, extremes and products of arrays, whole or along axes."""

import functools
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from . import arrays, elements, ufuncs
from .arithmetic import binary, compare, extreme
from .arrays import as_array
from .casts import convert, loaded, promote, to_index, truth
from .creation import element_type
from .elements import COSTLY, Indices, load_at
from .ir import (
    BOOL,
    F64,
    I64,
    INT,
    NP_BOOL,
    U64,
    Array,
    Number,
    Printer,
    Type,
    Unsupported,
    literal,
    number,
)
from .merging import Value, Variables, either
from .ufunc_rules import RULES, select
from .views import axes_of, flat_position, flattened


def _flag(x: Value) -> bool:
    if x is not None and number(x).literal is None:
        raise Unsupported("`keepdims` must be a literal")
    return x is not None and bool(x.literal)


def result(
    p: Printer,
    shape: Sequence[Number],
    type: Type,
    element: Callable[[Indices], Number],
    operands: Sequence[Array],
) -> Value:
    if not shape:
        return elements.sweep(p, operands, lambda: element([]))
    return elements.new(p, shape, type, element, operands, COSTLY)


def _reduce(
    p: Printer, a: Array, axis: Value, keepdims: Value, type: Type, line: Callable[[Array], Number]
) -> Value:
    """`line` reduces the part of `a` that is left where the other axes have their indices."""
    axes, keeps = axes_of(p, a, axis), _flag(keepdims)
    kept = [k for k in range(len(a.axes)) if keeps or k not in axes]
    shape = [to_index(p, literal(1)) if k in axes else a.shape[k] for k in kept]

    def element(indices: Indices) -> Number:
        part = a
        for k, index in reversed([*zip(kept, indices, strict=True)]):
            part = part if k in axes else arrays.item(p, part, index, k)
        return convert(p, line(part), type, checked=False)

    return result(p, shape, type, element, [a])


def _fold(p: Printer, ufunc: np.ufunc, part: Array, start: Number) -> Number:
    def step(indices: Indices, state: Variables) -> Variables:
        x = convert(p, load_at(p, part, indices), start.type, checked=False)
        return {"": RULES[ufunc](p, state[""], x)}

    return number(elements.nest(p, part.shape, step, {"": start})[""])


def _total(p: Printer, part: Array, type: Type) -> Number:
    """Floats are added in double precision, to lose no more than NumPy's pairwise sums do."""
    wide = promote(type, F64) if type.kind in "fc" else type
    return _fold(p, np.add, part, convert(p, literal(0), wide))


def _widened(type: Type) -> Type:
    return {"b": I64, "i": I64, "u": U64}.get(type.kind, type)


def _cast(
    p: Printer, a: Value, dtype: Value, default: Callable[[Type], Type]
) -> tuple[Array, Type]:
    type = element_type(dtype, default(as_array(a).type))
    if dtype is not None:
        a = ufuncs.elementwise(p, lambda x: convert(p, x, type, checked=False), [a])
    return as_array(a), type


def _sum(
    p: Printer, a: Value, axis: Value = None, dtype: Value = None, *, keepdims: Value = None
) -> Value:
    a, type = _cast(p, a, dtype, _widened)
    return _reduce(p, a, axis, keepdims, type, lambda part: _total(p, part, type))


def _prod(
    p: Printer, a: Value, axis: Value = None, dtype: Value = None, *, keepdims: Value = None
) -> Value:
    a, type = _cast(p, a, dtype, _widened)
    one = convert(p, literal(1), type)
    return _reduce(p, a, axis, keepdims, type, lambda part: _fold(p, np.multiply, part, one))


def _inexact(type: Type) -> Type:
    return type if type.kind in "fc" else F64


def _count(p: Printer, part: Array) -> Number:
    count = convert(p, literal(1), F64)
    for size in part.shape:
        count = binary(p, "mul", count, size)
    return count


def _average(p: Printer, part: Array) -> Number:
    return binary(p, "truediv", _total(p, part, _inexact(part.type)), _count(p, part))


def _mean(p: Printer, a: Value, axis: Value = None, *, keepdims: Value = None) -> Value:
    return _reduce(p, as_array(a), axis, keepdims, _inexact(a.type), partial(_average, p))


def _var(
    p: Printer, a: Value, axis: Value = None, *, ddof: Value = None, keepdims: Value = None
) -> Value:
    elements.share(p, as_array(a))

    def line(part: Array) -> Number:
        mean = _average(p, part)

        def step(indices: Indices, state: Variables) -> Variables:
            total = state[""]
            for name in binary(p, "sub", load_at(p, part, indices), mean).parts:
                total = binary(p, "add", total, RULES[np.square](p, Number(F64, (name,))))
            return {"": total}

        total = elements.nest(p, part.shape, step, {"": convert(p, literal(0), F64)})[""]
        count = binary(p, "sub", _count(p, part), number(ddof or literal(0)))
        return binary(p, "truediv", total, RULES[np.maximum](p, count, convert(p, literal(0), F64)))

    return _reduce(p, a, axis, keepdims, _inexact(a.type).real, line)


def _std(
    p: Printer, a: Value, axis: Value = None, *, ddof: Value = None, keepdims: Value = None
) -> Value:
    return ufuncs.apply(np.sqrt, p, _var(p, a, axis, ddof=ddof, keepdims=keepdims))


def _norm(
    p: Printer, x: Value, ord: Value = None, axis: Value = None, keepdims: Value = None
) -> Value:
    type = _inexact(as_array(x).type)
    order = None if ord is None else number(ord).literal or 0
    if order not in (None, 1, 2, math.inf) or (order and len(axes_of(p, x, axis)) != 1):
        raise Unsupported("only the norms 1, 2 and inf of vectors, and Frobenius's, are supported")

    def size(z: Number) -> Number:
        z = convert(p, z, type)
        if order in (1, math.inf):
            return RULES[np.abs](p, z)
        squares = [RULES[np.square](p, Number(type.real, (name,))) for name in z.parts]
        return functools.reduce(partial(binary, p, "add"), squares)

    sizes = as_array(ufuncs.elementwise(p, size, [x]))
    if order == math.inf:
        zero = convert(p, literal(0), sizes.type)
        return _reduce(p, sizes, axis, keepdims, zero.type, lambda a: _fold(p, np.maximum, a, zero))
    total = _sum(p, sizes, axis, keepdims=keepdims)
    return total if order == 1 else ufuncs.apply(np.sqrt, p, total)


def _check_filled(p: Printer, sizes: Sequence[Number], message: str) -> None:
    for size in sizes:
        p.check(p.test("sgt", INT, size.name, 0), size.name, INT, ValueError, message)


def _worst(p: Printer, op: str, type: Type) -> Number:
    if type.kind == "c":
        raise Unsupported("complex numbers have no order")
    low, high = (-math.inf, math.inf) if type.kind == "f" else type.limits
    return convert(p, literal(high if op == "min" else low), type)


def _extreme(op: str, p: Printer, a: Value, axis: Value = None, *, keepdims: Value = None) -> Value:
    message = f"zero-size array to reduction operation {op}imum which has no identity"
    _check_filled(p, [a.shape[k] for k in axes_of(p, as_array(a), axis)], message)
    start, ufunc = _worst(p, op, a.type), getattr(np, f"{op}imum")
    return _reduce(p, a, axis, keepdims, a.type, lambda part: _fold(p, ufunc, part, start))


def _position(
    op: str, p: Printer, a: Value, axis: Value = None, *, keepdims: Value = None
) -> Value:
    """The first extreme, or the first NaN."""
    if isinstance(axis, tuple):
        raise Unsupported(f"arg{op} takes one axis")
    message = f"attempt to get arg{op} of an empty sequence"
    _check_filled(p, [a.shape[k] for k in axes_of(p, as_array(a), axis)], message)
    start = {"best": _worst(p, op, a.type), "at": to_index(p, literal(0))}

    def line(part: Array) -> Number:
        def step(indices: Indices, state: Variables) -> Variables:
            x, best = load_at(p, part, indices), state["best"]
            if x.type.kind == "f":
                beyond = p.test("ult" if op == "min" else "ugt", x.type, x.name, best.name)
                beyond = p.apply("andi", BOOL, beyond, p.test("ord", x.type, best.name, best.name))
            else:
                beyond = compare(p, "lt" if op == "min" else "gt", x, best).name
            here = Number(INT, (flat_position(p, indices, part.shape),))
            return {"best": select(p, beyond, x, best), "at": select(p, beyond, here, state["at"])}

        return number(elements.nest(p, part.shape, step, start)["at"])

    return _reduce(p, a, axis, keepdims, I64, line)


def _truths(p: Printer, a: Value) -> Array:
    return as_array(ufuncs.elementwise(p, lambda x: Number(NP_BOOL, (truth(p, x),)), [as_array(a)]))


def count_nonzero(p: Printer, a: Value, axis: Value = None) -> Value:
    return _sum(p, _truths(p, a), axis)


def _logical(
    every: bool, p: Printer, a: Value, axis: Value = None, *, keepdims: Value = None
) -> Value:
    start, ufunc = convert(p, literal(every), NP_BOOL), np.bitwise_and if every else np.bitwise_or
    return _reduce(p, _truths(p, a), axis, keepdims, NP_BOOL, lambda x: _fold(p, ufunc, x, start))


def _running(ufunc: np.ufunc, p: Printer, a: Value, axis: Value = None) -> Array:
    if isinstance(axis, tuple):
        raise Unsupported("a running sum or product takes one axis")
    a = flattened(p, as_array(a)) if axis is None else as_array(a)
    (along,), type = axes_of(p, a, axis), _widened(a.type)
    out = arrays.allocate(p, a.shape, type)
    others = [k for k in range(len(a.axes)) if k != along]

    def line(outer: Indices, _: Variables) -> None:
        def step(inner: Indices, state: Variables) -> Variables:
            indices = [*outer[:along], *inner, *outer[along:]]
            total = RULES[ufunc](p, state[""], convert(p, load_at(p, a, indices), type))
            elements.store(p, arrays.element_at(p, out, indices), total)
            return {"": total}

        start = convert(p, literal(ufunc.identity), type)
        elements.nest(p, [a.shape[along]], step, {"": start})

    elements.for_each(p, [a], [a.shape[k] for k in others], line)
    return out


def _vector(name: str, x: Value) -> Array:
    if not (isinstance(x, Array) and len(x.axes) == 1):
        raise Unsupported(f"{name} is compiled only for a tuple, or an array with one axis")
    return x


def _builtin_sum(p: Printer, items: Value, /, start: Value = None) -> Number:
    """Unlike NumPy's, it keeps a narrow type, and gives Python's 0 for no elements."""
    first = number(start or literal(0))
    if isinstance(items, tuple):
        return functools.reduce(partial(binary, p, "add"), map(number, items), first)
    a = _vector("sum", items)
    type = promote(ufuncs.agreed([first, a], promote), NP_BOOL)

    def total() -> Value:
        return elements.sweep(p, [a], lambda: _fold(p, np.add, a, convert(p, first, type)))

    if isinstance(size := p.terms[a.shape[0].name], int):
        return number(total() if size else first)
    return number(either(p, truth(p, a.shape[0]), total, lambda: first))


def _builtin_extreme(op: str, p: Printer, first: Value, /, *others: Value) -> Number:
    """Unlike NumPy's, it passes over any NaN but the first element."""
    if others or (isinstance(first, tuple) and first):
        values = map(number, (first, *others) if others else first)
        return functools.reduce(partial(extreme, p, op), values)
    a = _vector(op, first)
    _check_filled(p, a.shape, f"{op}() arg is an empty sequence")

    def step(indices: Indices, state: Variables) -> Variables:
        return {"": extreme(p, op, state[""], load_at(p, a, indices))}

    start = {"": elements.load(p, arrays.subscript(p, a, literal(0)))}
    return number(elements.sweep(p, [a], lambda: elements.nest(p, a.shape, step, start)[""]))


def _builtin_logical(every: bool, p: Printer, items: Value, /) -> Number:
    return Number(BOOL, loaded(p, _logical(every, p, _vector("any or all", items))).parts)


FUNCTIONS: dict[object, Callable[..., Value]] = {
    np.sum: _sum, np.prod: _prod, np.mean: _mean, np.var: _var, np.std: _std, np.linalg.norm: _norm,
    np.min: partial(_extreme, "min"), np.amin: partial(_extreme, "min"),
    np.max: partial(_extreme, "max"), np.amax: partial(_extreme, "max"),
    np.argmin: partial(_position, "min"), np.argmax: partial(_position, "max"),
    np.any: partial(_logical, False), np.all: partial(_logical, True),
    np.count_nonzero: count_nonzero,
    np.cumsum: partial(_running, np.add), np.cumprod: partial(_running, np.multiply),
    sum: _builtin_sum, min: partial(_builtin_extreme, "min"), max: partial(_builtin_extreme, "max"),
    any: partial(_builtin_logical, False), all: partial(_builtin_logical, True),
}  # fmt: skip

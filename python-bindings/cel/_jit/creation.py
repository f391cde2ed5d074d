"""NumPy's functions that make arrays."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from . import arrays, elements, ufuncs
from .arithmetic import binary, index_math
from .arrays import as_array
from .casts import convert, to_index, truth
from .elements import Indices, load_at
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
from .merging import Value
from .series import FUNCTIONS as BUILTINS
from .ufunc_rules import select


def element_type(dtype: Value, default: Type) -> Type:
    if isinstance(dtype, Number | Array | tuple):
        raise Unsupported("a dtype must be known when compiling")
    try:
        return default if dtype is None else Type.of(dtype)
    except TypeError:
        raise Unsupported(f"{dtype!r} is not a dtype") from None


def _new(fill: Value, p: Printer, shape: Value, dtype: Value = None) -> Array:
    sizes = arrays.checked_shape(p, shape if isinstance(shape, tuple) else [shape])
    array = arrays.allocate(p, sizes, element_type(dtype, F64))
    if fill is not None:
        elements.assign(p, array, number(fill))
    return array


def _new_like(fill: Value, p: Printer, a: Value, dtype: Value = None) -> Array:
    return _new(fill, p, as_array(a).shape, a.type.dtype if dtype is None else dtype)


def _own_type(*items: Value) -> Type:
    """Here a Python number counts as NumPy's widest of its kind."""
    types = (ufuncs.agreed([x], lambda type: Type.of(type.dtype)) for x in items)
    return ufuncs.common_type(*types) if items else F64


def _full(p: Printer, shape: Value, fill_value: Value, dtype: Value = None) -> Array:
    return _new(fill_value, p, shape, _own_type(fill_value).dtype if dtype is None else dtype)


def _astype(p: Printer, a: Value, dtype: Value) -> Value:
    type = element_type(dtype, F64)
    return ufuncs.elementwise(p, lambda x: convert(p, x, type, checked=False), [as_array(a)])


def _leaves(x: Value) -> Iterator[Value]:
    for item in x if isinstance(x, tuple) else ():
        yield from _leaves(item) if isinstance(item, tuple) else [item]


def _shape_of(p: Printer, x: Value) -> list[Number]:
    if not isinstance(x, tuple):
        return list(x.shape) if isinstance(x, Array) else []
    shapes = [_shape_of(p, item) for item in x]
    if len({tuple(p.terms[size.name] for size in shape) for shape in shapes}) > 1:
        raise Unsupported("the items of an array must be known to have one shape")
    return [to_index(p, literal(len(x))), *(shapes[0] if shapes else [])]


def from_items(p: Printer, items: Value, dtype: Value = None) -> Array:
    """`np.array`."""
    if isinstance(items, Array):
        return as_array(_astype(p, items, items.type.dtype if dtype is None else dtype))
    if not isinstance(items, tuple):
        raise Unsupported("an array can be made only from a list, a tuple or an array")
    type = _own_type(*_leaves(items)) if dtype is None else element_type(dtype, F64)
    result = arrays.allocate(p, _shape_of(p, items), type)

    def fill(part: Array, x: Value) -> None:
        if not isinstance(x, tuple):
            return elements.assign(p, part, x)
        for k, item in enumerate(x):
            fill(arrays.item(p, part, p.constant(k, INT)), item)

    fill(result, items)
    return result


def _asarray(p: Printer, a: Value, dtype: Value = None) -> Array:
    is_same = isinstance(a, Array) and element_type(dtype, a.type) == a.type
    return as_array(a) if is_same else from_items(p, a, dtype)


def _real_range(p: Printer, start: Number, stop: Number, step: Number, dtype: Value) -> Array:
    if element_type(dtype, F64) != F64 or any(x.type.bits < 64 for x in (start, stop, step)):
        raise Unsupported("arange of floats is compiled only in double precision")
    start, stop, step = (convert(p, x, F64) for x in (start, stop, step))
    steps = binary(p, "truediv", binary(p, "sub", stop, start), step).name
    fine = p.test("olt", F64, p.apply("math.absf", F64, steps), 2.0**62)
    steps = p.check(fine, steps, F64, ValueError, "arange: cannot compute length")
    count = convert(p, Number(F64, (p.apply("math.ceil", F64, steps),)), INT, checked=False)
    # NumPy's step is the difference of the first two elements.
    delta = binary(p, "sub", binary(p, "add", start, step), start)

    def element(indices: Indices) -> Number:
        return binary(p, "add", start, binary(p, "mul", Number(INT, (indices[0],)), delta))

    return elements.new(p, [index_math(p, "max", count, 0)], F64, element, cost=2)


def _arange(
    p: Printer, first: Value, second: Value = None, step: Value = None, /, dtype: Value = None
) -> Array:
    given = [number(x) for x in (first, second, step) if x is not None]
    if step is not None and not any(x.type.size for x in given):
        moves = truth(p, step)
        p.check(moves, moves, BOOL, ZeroDivisionError, "division by zero")
    if any(x.type == U64 for x in given):
        raise Unsupported("arange of uint64 is not supported")
    if _own_type(*given).kind == "f":
        start, stop = (literal(0), first) if second is None else (first, second)
        return _real_range(p, start, stop, step or literal(1), dtype)
    type, items = element_type(dtype, I64), BUILTINS[range](p, first, second, step)
    start, stride = to_index(p, items.item(items.lower)), to_index(p, step or literal(1))
    count = index_math(p, "max", index_math(p, "sub", items.upper, items.lower), 0)

    def element(indices: Indices) -> Number:
        value = p.apply("addi", INT, start.name, p.apply("muli", INT, indices[0], stride.name))
        return convert(p, Number(INT, (value,)), type, checked=False)

    return elements.new(p, [count], type, element)


def _linspace(
    p: Printer, start: Value, stop: Value, num: Value = None, endpoint: Value = None
) -> Array:
    if endpoint is not None and number(endpoint).literal is None:
        raise Unsupported("`endpoint` must be a literal")
    if ufuncs.agreed([start, stop, literal(0.0)], ufuncs.common_type) != F64:
        raise Unsupported("linspace is compiled only in double precision")
    (count,), closed = (
        arrays.checked_shape(p, [num or literal(50)]),
        not endpoint or endpoint.literal,
    )
    first, last = (convert(p, number(x), F64) for x in (start, stop))
    steps = index_math(p, "max", index_math(p, "sub", count, int(bool(closed))), 1)
    step = binary(p, "truediv", binary(p, "sub", last, first), steps)

    def element(indices: Indices) -> Number:
        x = binary(p, "add", binary(p, "mul", Number(INT, (indices[0],)), step), first)
        return select(p, p.test("eq", INT, indices[0], steps.name), last, x)

    return elements.new(p, [count], F64, element, cost=3)


def _eye(p: Printer, N: Value, M: Value = None, *, dtype: Value = None) -> Array:
    type = element_type(dtype, F64)

    def element(indices: Indices) -> Number:
        return convert(p, Number(NP_BOOL, (p.test("eq", INT, *indices),)), type)

    return elements.new(p, arrays.checked_shape(p, [N, M or N]), type, element)


def diag(p: Printer, v: Value) -> Array:
    if len(as_array(v).axes) == 2:
        size = index_math(p, "min", *v.shape)
        return elements.as_view(
            p, v, elements.new(p, [size], v.type, lambda k: load_at(p, v, [*k, *k]), [v])
        )
    if len(v.axes) != 1:
        raise Unsupported("diag takes a vector or a matrix")

    def element(indices: Indices) -> Number:
        zero = convert(p, literal(0), v.type)
        return select(p, p.test("eq", INT, *indices), load_at(p, v, indices[:1]), zero)

    return elements.new(p, v.shape * 2, v.type, element, [v])


FUNCTIONS: dict[object, Callable[..., Value]] = {
    np.full: _full,
    np.full_like: lambda p, a, fill_value, dtype=None: _new_like(fill_value, p, a, dtype),
    np.copy: lambda p, a: elements.copy(p, as_array(a)),
    np.astype: _astype,
    np.array: from_items,
    np.asarray: _asarray,
    np.arange: _arange,
    np.linspace: _linspace,
    np.eye: _eye,
    np.identity: lambda p, n, dtype=None: _eye(p, n, dtype=dtype),
    np.diag: diag,
}
for _name, _fill in (("empty", None), ("zeros", literal(0)), ("ones", literal(1))):
    FUNCTIONS[getattr(np, _name)] = functools.partial(_new, _fill)
    FUNCTIONS[getattr(np, f"{_name}_like")] = functools.partial(_new_like, _fill)

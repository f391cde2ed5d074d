"""NumPy's functions that rearrange the elements of an array."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from . import arrays, broadcasting, elements, ufuncs
from .arithmetic import index_math
from .arrays import as_array
from .casts import to_index
from .elements import Indices, load_at
from .ir import INT, Array, Axis, Number, Printer, Unsupported, literal
from .merging import MISSING, Value

EVERYTHING = slice(None)


def axes_of(p: Printer, a: Array, axis: Value) -> list[int]:
    """For the argument `axis`."""
    rank = len(a.axes)
    if axis is None:
        return list(range(rank))
    given = [arrays.known(p, x, "an axis") for x in (axis if isinstance(axis, tuple) else [axis])]
    if not all(-rank <= k < rank for k in given) or len({k % rank for k in given}) < len(given):
        raise Unsupported(f"an array with {rank} axes does not have the axes {given}")
    return [k % rank for k in given]


def _along(p: Printer, a: Array, axis: int, piece: object) -> Array:
    return arrays.subscript(p, a, (*[EVERYTHING] * axis, piece))


def _transpose(p: Printer, a: Value, /, *axes: Value) -> Array:
    given = axes[0] if len(axes) == 1 else axes or None
    order = axes_of(p, as_array(a), given)[:: -1 if given is None else 1]
    if len(order) != len(a.axes):
        raise Unsupported("transpose needs every axis")
    return replace(as_array(a), axes=tuple(a.axes[k] for k in order))


def _flip(p: Printer, m: Value, axis: Value = None) -> Array:
    for k in axes_of(p, as_array(m), axis):
        m = _along(p, m, k, slice(None, None, literal(-1)))
    return as_array(m)


def flat_position(p: Printer, indices: Indices, shape: Sequence[Number]) -> str:
    position = p.constant(0, INT)
    for index, size in zip(indices, shape, strict=True):
        position = p.apply("addi", INT, p.apply("muli", INT, position, size.name), index)
    return position


def _split(p: Printer, position: str, shape: Sequence[Number]) -> list[str]:
    """The indices of the element that is at this position in C's order."""
    indices = []
    for size in shape[:0:-1]:
        # The division may be moved out of a loop that never runs.
        divisor = p.apply("maxsi", INT, size.name, p.constant(1, INT))
        indices.append(p.apply("remui", INT, position, divisor))
        position = p.apply("divui", INT, position, divisor)
    return [position, *indices[::-1]] if shape else []


def _reshaped(p: Printer, a: Array, shape: Sequence[Number]) -> Array:
    """A new array, for a shape that has as many elements."""

    def element(indices: Indices) -> Number:
        return load_at(p, a, _split(p, flat_position(p, indices, shape), a.shape))

    return elements.new(p, shape, a.type, element, [a], elements.COSTLY)


def flattened(p: Printer, a: Array) -> Array:
    """For reading at once."""
    return a if len(a.axes) == 1 else _reshaped(p, a, [arrays.count_elements(p, a.shape)])


def _flatten(p: Printer, a: Array) -> Array:
    return _reshaped(p, a, [arrays.count_elements(p, a.shape)])


def _reshape(p: Printer, a: Value, /, *shape: Value) -> Array:
    given = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    sizes, count = [to_index(p, x) for x in given], arrays.count_elements(p, as_array(a).shape)
    open_axis = next((k for k, x in enumerate(sizes) if x.literal == -1), None)
    sizes = arrays.checked_shape(
        p, [literal(1) if k == open_axis else x for k, x in enumerate(sizes)]
    )
    message = "cannot reshape array of size {0} into this shape"
    if open_axis is not None:
        rest = arrays.count_elements(p, sizes)
        p.check(p.test("sgt", INT, rest.name, 0), count.name, INT, ValueError, message)
        is_all = broadcasting.is_one(p, rest)
        sizes[open_axis] = (
            count if is_all else index_math(p, "floordiv", count, index_math(p, "max", rest, 1))
        )
    fits = p.test("eq", INT, arrays.count_elements(p, sizes).name, count.name)
    p.check(fits, count.name, INT, ValueError, message)
    long, own = ([x for x in each if not broadcasting.is_one(p, x)] for each in (sizes, a.shape))
    if len(long) == len(own) and all(map(broadcasting.is_same, [p] * len(own), long, own)):
        # Only axes of size 1 come and go.
        a = arrays.subscript(p, a, tuple(EVERYTHING if x in own else literal(0) for x in a.shape))
        return arrays.subscript(p, a, tuple(EVERYTHING if x in long else None for x in sizes))
    # A parallel loop may run its statements before the check fails.
    sizes[:1] = [
        Number(INT, (p.apply("select", INT, fits, x.name, p.constant(0, INT)),)) for x in sizes[:1]
    ]
    return elements.as_view(p, a, _reshaped(p, a, sizes))


def _ravel(p: Printer, a: Value) -> Array:
    return elements.as_view(p, a, _flatten(p, as_array(a)))


def _contiguous(p: Printer, a: Value) -> Array:
    return elements.as_view(p, a, as_array(ufuncs.elementwise(p, lambda x: x, [as_array(a)])))


def _diff(p: Printer, a: Value, *, axis: Value = None) -> Value:
    k = axes_of(p, as_array(a), axis or literal(-1))[0]
    later, earlier = _along(p, a, k, slice(literal(1), None)), _along(p, a, k, slice(literal(-1)))
    return ufuncs.apply(np.not_equal if a.type.kind == "b" else np.subtract, p, later, earlier)


def _roll(p: Printer, a: Value, shift: Value, axis: Value = None) -> Array:
    axes = axes_of(p, as_array(a), axis)
    if len(axes) != 1:
        raise Unsupported("roll is compiled only along one axis")
    size, result = a.shape[axes[0]], arrays.allocate(p, a.shape, a.type)
    cut = index_math(p, "mod", to_index(p, shift), index_math(p, "max", size, 1))
    rest = index_math(p, "sub", size, cut)
    for to, source in ((slice(cut, None), slice(rest)), (slice(cut), slice(rest, None))):
        elements.assign(p, _along(p, result, axes[0], to), _along(p, a, axes[0], source))
    return result


def _concatenate(p: Printer, parts: Value, /, axis: Value = MISSING) -> Array:
    if not (isinstance(parts, tuple) and parts and axis is not None):
        raise Unsupported("only a tuple or a list of arrays is joined, along an axis")
    first = as_array(parts[0])
    k = axes_of(p, first, literal(0) if axis is MISSING else axis)[0]
    ends, message = [to_index(p, literal(0))], "the arrays differ along an axis that is not joined"
    for part in map(as_array, parts):
        if len(part.axes) != len(first.axes):
            raise Unsupported("the arrays that are joined differ in rank")
        for own, size in zip(*(x.shape[:k] + x.shape[k + 1 :] for x in (part, first)), strict=True):
            p.check(p.test("eq", INT, own.name, size.name), own.name, INT, ValueError, message)
        ends.append(index_math(p, "add", ends[-1], part.shape[k]))
    shape = [*first.shape[:k], ends[-1], *first.shape[k + 1 :]]
    result = arrays.allocate(p, shape, ufuncs.common_type(*(x.type for x in parts)))
    for part, start in zip(parts, ends, strict=False):
        axes = (*result.axes[:k], Axis(k, part.shape[k], start), *result.axes[k + 1 :])
        elements.assign(p, replace(result, axes=axes), part)
    return result


def _stacked(is_vertical: bool, p: Printer, parts: Value, /) -> Array:
    if not (isinstance(parts, tuple) and parts):
        raise Unsupported("only a tuple or a list of arrays is joined")
    if not is_vertical:
        return _concatenate(p, parts, literal(int(len(as_array(parts[0]).axes) > 1)))
    rows = (x if len(as_array(x).axes) > 1 else arrays.subscript(p, x, None) for x in parts)
    return _concatenate(p, tuple(rows))


FUNCTIONS: dict[object, Callable[..., Value]] = {
    np.transpose: lambda p, a, axes=None: _transpose(p, a, axes),
    np.reshape: lambda p, a, shape, /: _reshape(p, a, shape),
    np.ravel: _ravel,
    np.ascontiguousarray: _contiguous,
    np.concatenate: _concatenate,
    np.hstack: functools.partial(_stacked, False),
    np.vstack: functools.partial(_stacked, True),
    np.flip: _flip,
    np.diff: _diff,
    np.roll: _roll,
}
METHODS: dict[str, Callable[..., Value]] = {
    "transpose": _transpose,
    "reshape": _reshape,
    "flatten": _flatten,
}

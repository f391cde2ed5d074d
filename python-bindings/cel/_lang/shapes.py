"""Operations that move elements: indexing, reshaping, joining and padding."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Axes, as_array, check_axes, check_axis, integer, integers
from .._core.errors import error
from .._core.expression import Expression, Kind, Operand, Shape, check_operation_count, implements
from .._core.leaves import broadcast, common_shape, field, promote

_STATISTICS = {"maximum": "max", "mean": "mean", "minimum": "min"}
_PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap", *_STATISTICS)


def with_extent(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def along(x: Expression, axis: int, index: int | slice) -> Expression:
    return x[(slice(None),) * axis + (index,)]


def subscript(x: Expression, index: Any) -> Expression:
    """`x[index]`, for an index without arrays."""
    items = list(index) if isinstance(index, tuple) else [index]
    ellipses = [i for i, item in enumerate(items) if item is Ellipsis]
    used = sum(item is not None for item in items) - len(ellipses)
    if len(ellipses) > 1:
        raise error("an index may hold only one ellipsis")
    if used > x.ndim:
        raise error(f"{used} indices are too many for shape {x.shape}")
    gap = ellipses[0] if ellipses else len(items)
    items[gap : gap + 1] = [slice(None)] * (x.ndim - used)

    ranges: list[range] = []
    shape: list[int] = []
    kept: list[int] = []
    for item in items:
        if item is None:
            shape.append(1)
            continue
        ranges.append(_select(item, len(ranges), x.shape[len(ranges)]))
        if isinstance(item, slice):
            kept.append(len(shape))
            shape.append(len(ranges[-1]))
    if ranges != [range(extent) for extent in x.shape]:
        starts, strides = [r.start for r in ranges], [r.step if len(r) > 1 else 1 for r in ranges]
        x = Expression(
            "slice", (x,), tuple(map(len, ranges)), x._kind, starts=starts, strides=strides
        )
    return broadcast(reshape(x, [shape[axis] for axis in kept]), tuple(shape), kept)


def _select(item: Any, axis: int, extent: int) -> range:
    if isinstance(item, slice):
        try:
            return range(extent)[item]
        except (TypeError, ValueError) as cause:
            raise error(str(cause)) from None
    if isinstance(item, np.ndarray):
        item = item.item()
    if isinstance(item, bool) or not isinstance(item, int | np.integer):
        raise error(
            f"an index is made of integers, slices, arrays, None and ..., not {type(item).__name__}"
            "; to select elements by an expression, multiply by a boolean mask"
        )
    if not -extent <= int(item) < extent:
        raise error(f"index {item} is out of range for axis {axis} with extent {extent}")
    start = int(item) % extent
    return range(start, start + 1)


@implements("reshape")
def reshape(a: Operand, shape: int | Iterable[int], order: str = "C") -> Expression:
    """The same elements in C or Fortran order. One extent may be -1."""
    x, given = field(a), integers(shape, "an extent")
    if order not in ("C", "F"):
        raise error(f"the order is 'C' or 'F', not {order!r}")
    known = math.prod(extent for extent in given if extent != -1)
    extents = tuple(x.size // max(known, 1) if extent == -1 else extent for extent in given)
    if given.count(-1) > 1 or math.prod(extents) != x.size:
        raise error(f"cannot reshape {x.shape} to {given}")
    if order == "F":
        return reshape(x.T, extents[::-1]).T
    return x if extents == x.shape else Expression("reshape", (x,), extents, x._kind)


@implements("broadcast_to")
def broadcast_to(array: Operand, shape: int | Iterable[int]) -> Expression:
    """`array` repeated to fill `shape`."""
    x, extents = field(array), integers(shape, "an extent")
    if common_shape(x.shape, extents) != extents:
        raise error(f"cannot broadcast {x.shape} to {extents}")
    return broadcast(x, extents)


@implements("transpose")
def transpose(a: Operand, axes: Iterable[int] | None = None) -> Expression:
    """Result axis `i` is axis `axes[i]` of `a`. By default the axes are reversed."""
    x = field(a)
    order = list(range(x.ndim)[::-1] if axes is None else check_axes(axes, x.ndim))
    if len(order) != x.ndim:
        raise error(f"transpose needs all {x.ndim} axes, but was given {len(order)}")
    if order == sorted(order):
        return x
    return Expression("transpose", (x,), tuple(x.shape[i] for i in order), x._kind, axes=order)


@implements("moveaxis")
def moveaxis(
    a: Operand, source: int | Iterable[int], destination: int | Iterable[int]
) -> Expression:
    """Moves axes to new positions, and keeps the order of the others."""
    x = field(a)
    old, new = check_axes(source, x.ndim), check_axes(destination, x.ndim)
    if len(old) != len(new):
        raise error(f"moveaxis was given {len(old)} sources and {len(new)} destinations")
    order = [axis for axis in range(x.ndim) if axis not in old]
    for position, axis in sorted(zip(new, old, strict=True)):
        order.insert(position, axis)
    return transpose(x, order)


@implements("flip")
def flip(m: Operand, axis: Axes = None) -> Expression:
    """Reverses the given axes, or all of them."""
    x = field(m)
    axes = check_axes(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if i in axes else 1) for i in range(x.ndim))]


@implements("roll")
def roll(a: Operand, shift: int | Iterable[int], axis: Axes = None) -> Expression:
    """Shifts periodically. Without `axis`, the elements shift in C order."""
    x = field(a)
    if axis is None:
        return reshape(roll(reshape(x, -1), shift, 0), x.shape)
    steps, axes = integers(shift, "a shift"), integers(axis, "an axis")
    if len(steps) != len(axes) and 1 not in (len(steps), len(axes)):
        raise error(f"roll was given {len(steps)} shifts and {len(axes)} axes")
    shifts = [0] * x.ndim
    for i in range(max(len(steps), len(axes)) if steps and axes else 0):
        index = check_axis(axes[i % len(axes)], x.ndim)
        shifts[index] = (shifts[index] + steps[i % len(steps)]) % x.shape[index]
    return Expression("roll", (x,), x.shape, x._kind, shifts=shifts)


def _parts(name: str, arrays: Iterable[Operand]) -> list[Expression]:
    parts = promote(arrays) if np.iterable(arrays) else []
    if not parts:
        raise error(f"{name} needs a sequence of at least one field")
    return parts


@implements("concatenate")
def concatenate(arrays: Iterable[Operand], axis: int | None = 0) -> Expression:
    """Joins fields along an existing axis. With `axis=None` they are flattened first."""
    parts = _parts("concatenate", arrays)
    if axis is None:
        return concatenate([reshape(part, -1) for part in parts])
    first = parts[0]
    axis = check_axis(axis, first.ndim)
    extent = first.shape[axis]
    for part in parts:
        if part.ndim != first.ndim or with_extent(part.shape, axis, extent) != first.shape:
            raise error(f"cannot concatenate {first.shape} and {part.shape} along axis {axis}")
    shape = with_extent(first.shape, axis, sum(part.shape[axis] for part in parts))
    return Expression("concat", parts, shape, first._kind, axis=axis) if parts[1:] else first


@implements("stack")
def stack(arrays: Iterable[Operand], axis: int = 0) -> Expression:
    """Joins fields of one shape along a new axis."""
    parts = _parts("stack", arrays)
    for part in parts:
        if part.shape != parts[0].shape:
            raise error(f"cannot stack shapes {parts[0].shape} and {part.shape}")
    axis = check_axis(axis, parts[0].ndim + 1)
    return concatenate([part[(slice(None),) * axis + (None,)] for part in parts], axis)


@implements("diff")
def diff(
    a: Operand,
    n: int = 1,
    axis: int = -1,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Expression:
    """`a[i + 1] - a[i]` along an axis, `n` times over."""
    x = field(a)
    axis, n = check_axis(axis, x.ndim), integer(n, "n", 0)
    check_operation_count(n)
    if n:
        parts = [field(part) for part in (prepend, x, append) if part is not None]
        edge = with_extent(x.shape, axis, 1)
        x = concatenate([part if part.ndim else broadcast(part, edge) for part in parts], axis)
    for _ in range(n):
        after, before = along(x, axis, slice(1, None)), along(x, axis, slice(-1))
        x = after ^ before if x._kind is Kind.BOOL else after - before
    return x


@implements("pad")
def pad(
    array: Operand, pad_width: ArrayLike, mode: str = "constant", *, constant_values: ArrayLike = 0
) -> Expression:
    """NumPy's `pad`, in mode constant, edge, reflect, symmetric, wrap, maximum, mean or minimum."""
    x = field(array)
    if mode not in _PAD_MODES:
        raise error(f"the mode of pad is one of {', '.join(_PAD_MODES)}, not {mode!r}")
    widths = [
        (integer(before, "pad_width", 0), integer(after, "pad_width", 0))
        for before, after in _pairs(pad_width, x.ndim, "pad_width")
    ]
    values = _pairs(constant_values, x.ndim, "constant_values")
    filled = any(value for pair in values for value in pair)
    if filled and mode != "constant":
        raise error(f"constant_values needs mode 'constant', not {mode!r}")
    if mode == "constant" and not filled:
        shape = tuple(extent + sum(pair) for extent, pair in zip(x.shape, widths, strict=True))
        starts = [before for before, _ in widths]
        if shape == x.shape:
            return x
        return Expression("pad", (x,), shape, x._kind, starts=starts, strides=[1] * x.ndim)
    for axis, (before, after) in enumerate(widths):
        left = _margin(x, axis, range(-before, 0), mode, values[axis][0])
        right = _margin(x, axis, range(x.shape[axis], x.shape[axis] + after), mode, values[axis][1])
        x = concatenate([*left, x, *right], axis)
    return x


def _pairs(value: ArrayLike, rank: int, what: str) -> Sequence[Sequence[Any]]:
    array = as_array(value, what)
    try:
        return list(np.broadcast_to(array, (rank, 2)).tolist())
    except ValueError:
        raise error(f"{what} has shape {array.shape}, which does not fit ({rank}, 2)") from None


def _margin(x: Expression, axis: int, span: range, mode: str, value: complex) -> list[Expression]:
    """The pieces of `x` that fill the positions `span`, which lie outside it."""
    extent = x.shape[axis]
    if not span:
        return []
    if mode in ("constant", "edge", *_STATISTICS) or extent == 1:
        if mode == "constant":
            fill = field(bool(value) if x._kind is Kind.BOOL else value)
        elif mode in _STATISTICS:
            fill = x._call(_STATISTICS[mode], axis, keepdims=True)
        else:
            fill = along(x, axis, slice(1) if span.start < 0 else slice(-1, None))
        return [broadcast(fill, with_extent(x.shape, axis, len(span)))]
    period = extent - (mode == "reflect")
    check_operation_count(len(span) // period)
    pieces = []
    for lap in range(span.start // period, (span.stop - 1) // period + 1):
        source = range(extent)[:: -1 if lap % 2 and mode != "wrap" else 1][:period]
        run = source[max(span.start - lap * period, 0) : span.stop - lap * period]
        pieces.append(
            along(x, axis, slice(run.start, None if run.stop < 0 else run.stop, run.step))
        )
    return pieces

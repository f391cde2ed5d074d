"""Indexing by arrays that are known when the model is built."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, as_array, check_axis, is_sparse
from .._core.errors import error
from .._core.expression import Expression, Kind, Operand, implements
from .._core.leaves import broadcast, common_shape, convert, field
from .shapes import along, concatenate, moveaxis, reshape, subscript, with_extent

_MAX_RUNS = 16
NOWHERE = -1


@implements("getitem")
def _getitem(x: Expression, index: Any) -> Expression:
    items = list(index) if isinstance(index, tuple) else [index]
    items = [_indices(item) if _is_array(item) else item for item in items]
    if not any(isinstance(item, np.ndarray) and item.ndim for item in items):
        return subscript(x, tuple(items))
    # As in NumPy, integers join the arrays, and a boolean array is the indices of its trues.
    spans = [item.ndim if _is_mask(item) else int(item is not None) for item in items]
    basic: list[Any] = []
    arrays: dict[int, Array] = {}
    chosen = []
    for position, item in enumerate(items):
        if item is Ellipsis:
            basic += [slice(None)] * (x.ndim + 1 - np.sum(spans))
        elif item is None or isinstance(item, slice):
            basic.append(item)
        else:
            chosen.append(position)
            for array in np.nonzero(item) if _is_mask(item) else [_indices(item)]:
                arrays[len(basic)] = array
                basic.append(slice(None))
    if np.sum([item is Ellipsis for item in items]) > 1:
        raise error("an index may hold only one ellipsis")
    x = subscript(x, tuple(basic))

    extents = [x.shape[axis] for axis in arrays]
    expected = [n for item in items if _is_mask(item) for n in item.shape]
    flags = [_is_mask(items[i]) for i in chosen for _ in range(spans[i])]
    found = [n for n, flag in zip(extents, flags, strict=True) if flag]
    if found != expected:
        raise error(f"a boolean index of shape {tuple(expected)} does not fit {tuple(found)}")
    common_shape(*(array.shape for array in arrays.values()))
    inside = [_wrap(array, n) for array, n in zip(arrays.values(), extents, strict=True)]
    first = min(arrays) if chosen[-1] - chosen[0] < len(chosen) else 0
    x = moveaxis(x, list(arrays), range(first, first + len(arrays)))
    x = reshape(x, (*x.shape[:first], -1, *x.shape[first + len(arrays) :]))
    return take(x, np.ravel_multi_index(inside, extents), first)


def _is_array(item: object) -> bool:
    if isinstance(item, Expression | np.generic | str | bytes):
        return False
    return (
        isinstance(item, Sequence)
        or hasattr(item, "__array__")
        or hasattr(item, "__dlpack__")
        or is_sparse(item)
    )


def _is_mask(item: object) -> bool:
    return isinstance(item, np.ndarray) and item.dtype == bool and item.ndim > 0


def _indices(value: object) -> Array:
    if isinstance(value, Expression):
        raise error(
            "an index must be known when the model is built; to select elements by an "
            "expression, multiply by a boolean mask"
        )
    array = as_array(value, "an index")
    if array.size and array.dtype.kind not in "biu":
        raise error(f"an index holds integers or booleans, not {array.dtype}")
    return array


def _wrap(indices: Array, extent: int) -> Array:
    if not indices.size:
        raise error("a field cannot be empty, but this index selects nothing")
    for index in (int(indices.min()), int(indices.max())):
        if not -extent <= index < extent:
            raise error(f"index {index} is out of range for an axis with extent {extent}")
    return indices.astype(np.int64) % extent


@implements("take")
def take(a: Operand, indices: ArrayLike, axis: int | None = None) -> Expression:
    """The elements at `indices` along an axis, or among all elements in C order."""
    x = reshape(a, -1) if axis is None else field(a)
    axis = check_axis(axis or 0, x.ndim)
    wanted = np.asarray(_wrap(_indices(indices), x.shape[axis]))
    taken = _take(x, np.atleast_1d(wanted), axis)
    return reshape(taken, (*x.shape[:axis], *wanted.shape, *x.shape[axis + 1 :]))


def _take(x: Expression, indices: Array, axis: int) -> Expression:
    if runs := _runs(x, indices.ravel(), axis):
        return concatenate(runs, axis)
    if x._kind is Kind.BOOL:
        return gather(convert(x, Kind.REAL), indices, axis) > 0
    return gather(x, indices, axis)


def _runs(x: Expression, indices: Array, axis: int) -> list[Expression]:
    """A slice for each run of evenly spaced indices, or nothing if there are many."""
    runs: list[Expression] = []
    steps = np.diff(indices, append=indices[-1:] + 1)
    first = 0
    while first < len(indices):
        if len(runs) == _MAX_RUNS:
            return []
        start, step = int(indices[first]), int(steps[first])
        count = 1 + int(np.argmin(np.append(steps[first:-1] == step, False)))
        stop = start + (count * step or 1)
        run = along(x, axis, slice(start, stop if stop >= 0 else None, step or 1))
        runs.append(broadcast(run, with_extent(x.shape, axis, count)))
        first += count
    return runs


def gather(x: Expression, indices: Array, axis: int) -> Expression:
    """`take` of a numeric field, which gives 0 for the index NOWHERE."""
    is_long = x.shape[axis] > np.iinfo(np.int32).max
    kind, dtype = (Kind.INT64, np.int64) if is_long else (Kind.INT32, np.int32)
    positions = Expression("data", (), indices.shape, kind, array=indices.astype(dtype, "C"))
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    return Expression("take", (x, positions), shape, x._kind, axis=axis)

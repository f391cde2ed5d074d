"""NumPy's other ways to rearrange a field, in terms of the basic ones."""

import itertools
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Axes, as_array, check_axes, check_axis, integer, integers
from .._core.errors import error
from .._core.expression import Expression, Operand, implements
from .._core.leaves import broadcast, field
from .indexing import take
from .shapes import along, concatenate, flip, moveaxis, pad, reshape, roll, transpose, with_extent


@implements("ravel")
def ravel(a: Operand, order: str = "C") -> Expression:
    """All elements along one axis."""
    return reshape(a, -1, order)


@implements("squeeze")
def squeeze(a: Operand, axis: Axes = None) -> Expression:
    """Drops the given axes of extent 1, or all of them."""
    x = field(a)
    axes = check_axes(axis, x.ndim)
    if axis is not None and any(x.shape[k] > 1 for k in axes):
        raise error(f"cannot squeeze axes {axes} of shape {x.shape}; their extents must be 1")
    return reshape(x, [n for k, n in enumerate(x.shape) if n > 1 or k not in axes])


@implements("expand_dims")
def expand_dims(a: Operand, axis: int | Iterable[int]) -> Expression:
    """Adds axes of extent 1, at these positions in the result."""
    x, given = field(a), integers(axis, "an axis")
    rank = x.ndim + len(given)
    new = check_axes(given, rank)
    return x[tuple(None if k in new else slice(None) for k in range(rank))]


@implements("swapaxes")
def swapaxes(a: Operand, axis1: int, axis2: int) -> Expression:
    """Exchanges two axes."""
    x = field(a)
    order, i, j = list(range(x.ndim)), check_axis(axis1, x.ndim), check_axis(axis2, x.ndim)
    order[i], order[j] = j, i
    return transpose(x, order)


def _with_rank(a: Operand, rank: int) -> Expression:
    x = field(a)
    return x[(None,) * (rank - x.ndim)]


@implements("hstack")
def hstack(tup: Iterable[Operand]) -> Expression:
    """Joins fields along their second axis, or vectors end to end."""
    parts = [_with_rank(part, 1) for part in tup]
    return concatenate(parts, int(any(part.ndim > 1 for part in parts[:1])))


@implements("vstack")
def vstack(tup: Iterable[Operand]) -> Expression:
    """Joins fields along their first axis. A vector is a row."""
    return concatenate([_with_rank(part, 2) for part in tup])


@implements("split")
def split(
    ary: Operand, indices_or_sections: int | Iterable[int], axis: int = 0
) -> list[Expression]:
    """Cuts an axis at the given indices, or into that many equal parts."""
    x = field(ary)
    axis = check_axis(axis, x.ndim)
    extent = x.shape[axis]
    if np.iterable(indices_or_sections):
        cuts: Iterable[int] = integers(indices_or_sections, "an index")
    else:
        count = integer(indices_or_sections, "the number of sections", 1)
        if extent % count:
            raise error(f"cannot split an extent of {extent} into {count} equal parts")
        cuts = range(extent // count, extent, extent // count)
    return [along(x, axis, slice(*ends)) for ends in itertools.pairwise([0, *cuts, extent])]


def _copies(x: Expression, axis: int, count: int, *, inner: bool) -> Expression:
    """`count` copies of each element along `axis`, or of the whole axis."""
    if count == 1:
        return x
    new = axis + inner
    shape = (*x.shape[:new], count, *x.shape[new:])
    copies = broadcast(x, shape, [k for k in range(len(shape)) if k != new])
    return reshape(copies, with_extent(x.shape, axis, x.shape[axis] * count))


@implements("tile")
def tile(A: Operand, reps: int | Iterable[int]) -> Expression:
    """Repeats the whole field along its last axes."""
    counts = integers(reps, "a number of copies")
    x = _with_rank(A, len(counts))
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        x = _copies(x, axis, count, inner=False)
    return x


@implements("repeat")
def repeat(a: Operand, repeats: ArrayLike, axis: int | None = None) -> Expression:
    """Repeats each element along an axis, or along all elements in C order."""
    x = ravel(a) if axis is None else field(a)
    axis = check_axis(axis or 0, x.ndim)
    counts = [integer(n, "repeats", 0) for n in as_array(repeats, "repeats").ravel()]
    if len(counts) == 1:
        return _copies(x, axis, counts[0], inner=True)
    if len(counts) != x.shape[axis]:
        raise error(f"{len(counts)} repeats do not fit an extent of {x.shape[axis]}")
    return take(x, np.repeat(np.arange(len(counts)), counts), axis)


def _shift(a: Operand, axes: Axes, sign: int) -> Expression:
    x = field(a)
    chosen = check_axes(axes, x.ndim)
    return roll(x, [sign * (x.shape[k] // 2) for k in chosen], chosen)


@implements("fft.fftshift")
def fftshift(x: Operand, axes: Axes = None) -> Expression:
    """Moves the zero frequency to the centre."""
    return _shift(x, axes, 1)


@implements("fft.ifftshift")
def ifftshift(x: Operand, axes: Axes = None) -> Expression:
    """The inverse of `fftshift`."""
    return _shift(x, axes, -1)


@implements("rot90")
def _rot90(m: Operand, k: int = 1, axes: Iterable[int] = (0, 1)) -> Expression:
    x = field(m)
    pair = check_axes(axes, x.ndim)
    if len(pair) != 2:
        raise error(f"rot90 needs two axes, not {len(pair)}")
    for _ in range(integer(k, "k") % 4):
        x = swapaxes(flip(x, pair[1]), *pair)
    return x


@implements("diagonal")
def diagonal(a: Operand, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Expression:
    """The elements `[i, i + offset]` of two axes, as the last axis."""
    x = moveaxis(a, (axis1, axis2), (-2, -1))
    x = x[..., max(-integer(offset, "offset"), 0) :, max(offset, 0) :]
    side = min(x.shape[-2:])
    return reshape(x[..., :side, :side], (*x.shape[:-2], -1))[..., :: side + 1]


@implements("diag")
def _diag(v: Operand, k: int = 0) -> Expression:
    x = field(v)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise error(f"diag takes a vector or a matrix, not shape {x.shape}")
    square = x * np.eye(x.size, dtype=bool)
    return pad(square, [(max(-k, 0), max(k, 0)), (max(k, 0), max(-k, 0))])


def _triangle(m: Operand, k: int) -> tuple[Expression, ArrayLike]:
    x = field(m)
    if x.ndim < 2:
        raise error(f"a triangle needs a matrix, not shape {x.shape}")
    return x, np.tri(x.shape[-2], x.shape[-1], k=integer(k, "k"), dtype=bool)


@implements("tril")
def _tril(m: Operand, k: int = 0) -> Expression:
    x, lower = _triangle(m, k)
    return x * lower


@implements("triu")
def _triu(m: Operand, k: int = 0) -> Expression:
    x, lower = _triangle(m, k - 1)
    return x * np.logical_not(lower)


@implements("gradient")
def _gradient(
    f: Operand, *spacing: Operand, axis: Axes = None
) -> Expression | tuple[Expression, ...]:
    """Central differences, and one-sided ones on the faces."""
    x = field(f)
    axes, steps = check_axes(axis, x.ndim), [field(step) for step in spacing or [1]]
    if len(steps) not in (1, len(axes)) or math.prod(step.size for step in steps) > 1:
        raise error("gradient takes one scalar spacing, or one for each axis")
    slopes = []
    for k, step in zip(axes, itertools.cycle(steps)):
        rises = along(x, k, slice(1, None)) - along(x, k, slice(-1))
        parts = [along(rises, k, slice(1)), along(rises, k, slice(-1, None))]
        if x.shape[k] > 2:
            parts.insert(1, 0.5 * (along(x, k, slice(2, None)) - along(x, k, slice(-2))))
        slopes.append(concatenate(parts, k) / step)
    return slopes[0] if len(slopes) == 1 else tuple(slopes)

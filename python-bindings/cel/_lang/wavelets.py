"""Orthogonal periodic wavelet transforms at any size."""

import functools
import math

import numpy as np

from .._core.arrays import Axes, check_axes, integer
from .._core.errors import error
from .._core.expression import Expression, Kind, Operand, Shape
from .._core.leaves import convert
from .shapes import along, concatenate, with_extent
from .stencil import offset_along, stencil

_ORDERS = {"haar": 1} | {f"db{order}": order for order in range(1, 11)}


def dwt(x: Operand, wavelet: str = "haar", levels: int = 1, axes: Axes = None) -> Expression:
    """The orthogonal wavelet transform over `axes`, for "haar" or Daubechies' "db1" to "db10".

    The result has the shape of `x`. Each level puts the approximation before the details along
    each axis, and the next level transforms that leading block. The grid is periodic; the last
    sample of an odd extent passes unchanged to the end of the approximation.
    """
    y = convert(x, Kind.REAL)
    low, chosen = _filter(wavelet), check_axes(axes, y.ndim)
    for shape in _blocks(y.shape, chosen, levels):
        block = y[tuple(map(slice, shape))]
        for axis in chosen:
            block = _analyse(block, axis, low)
        y = _replace_corner(y, block)
    return y


def idwt(x: Operand, wavelet: str = "haar", levels: int = 1, axes: Axes = None) -> Expression:
    """The inverse of `dwt`, which is also its adjoint."""
    y = convert(x, Kind.REAL)
    low, chosen = _filter(wavelet), check_axes(axes, y.ndim)
    for shape in reversed(_blocks(y.shape, chosen, levels)):
        block = y[tuple(map(slice, shape))]
        for axis in chosen:
            block = _synthesise(block, axis, low)
        y = _replace_corner(y, block)
    return y


def _filter(wavelet: str) -> list[float]:
    """Daubechies' minimum-phase scaling filter, by spectral factorization."""
    if not isinstance(wavelet, str) or wavelet not in _ORDERS:
        raise error(f"a wavelet is 'haar' or 'db1' to 'db10', not {wavelet!r}")
    order = _ORDERS[wavelet]
    roots = np.roots([math.comb(order - 1 + k, k) for k in reversed(range(order))])
    zeros = [min(np.roots([1, 4 * root - 2, 1]), key=abs) for root in roots]
    taps = np.poly([-1] * order + zeros).real
    return [float(tap) for tap in taps * math.sqrt(2) / taps.sum()]


def _blocks(shape: Shape, axes: tuple[int, ...], levels: int) -> list[Shape]:
    """The leading block that each level transforms, until nothing is left to split."""
    blocks: list[Shape] = []
    while len(blocks) < integer(levels, "levels", 0) and any(shape[axis] > 1 for axis in axes):
        blocks.append(shape)
        shape = tuple((n + 1) // 2 if axis in axes else n for axis, n in enumerate(shape))
    return blocks


def _replace_corner(x: Expression, block: Expression) -> Expression:
    for axis in reversed(range(x.ndim)):
        if block.shape[axis] < x.shape[axis]:
            rest = x[(*map(slice, block.shape[:axis]), slice(block.shape[axis], None))]
            block = concatenate([block, rest], axis)
    return block


def _butterfly(
    pair: tuple[Expression, Expression], axis: int, low: list[float], *, adjoint: bool
) -> tuple[Expression, ...]:
    """Takes (even, odd) samples to (approximation, detail), or back."""
    filters = (low, [(-1) ** i * tap for i, tap in enumerate(low[::-1])])

    def wavelet(*inputs: Expression) -> tuple[Expression, ...]:
        terms: tuple[list[Expression], ...] = ([], [])
        for band, taps in enumerate(filters):
            for i, tap in enumerate(taps):
                shift, phase = divmod(i + 1 - len(low) // 2, 2)
                source, target, step = (band, phase, -shift) if adjoint else (phase, band, shift)
                terms[target].append(tap * inputs[source][offset_along(axis, pair[0].ndim, step)])
        return tuple(functools.reduce(Expression.__add__, parts) for parts in terms)

    return stencil(wavelet, *pair, boundary="periodic")


def _analyse(x: Expression, axis: int, low: list[float]) -> Expression:
    extent = x.shape[axis]
    if extent == 1:
        return x
    phases = along(x, axis, slice(0, -1, 2)), along(x, axis, slice(1, None, 2))
    approximation, detail = _butterfly(phases, axis, low, adjoint=False)
    spare = [along(x, axis, slice(-1, None))] * (extent % 2)
    return concatenate([approximation, *spare, detail], axis)


def _synthesise(x: Expression, axis: int, low: list[float]) -> Expression:
    half = x.shape[axis] // 2
    if half == 0:
        return x
    bands = along(x, axis, slice(half)), along(x, axis, slice(-half, None))
    even, odd = _butterfly(bands, axis, low, adjoint=True)
    if x.shape[axis] % 2:
        even = concatenate([even, along(x, axis, slice(half, half + 1))], axis)

    def spread(samples: Expression, phase: int) -> Expression:
        starts = list(with_extent((0,) * x.ndim, axis, phase))
        strides = list(with_extent((1,) * x.ndim, axis, 2))
        return Expression("pad", (samples,), x.shape, x._kind, starts=starts, strides=strides)

    return spread(even, 0) + spread(odd, 1)

"""Convolution, as a stencil for small kernels and by Fourier transforms for large ones."""

import itertools
import math

import numpy as np

from .._core.errors import error
from .._core.expression import Expression, Kind, Operand, topological
from .._core.leaves import convert, field
from .linear import ft, ift
from .shapes import pad, roll
from .stencil import stencil

_MODES = ("full", "same", "valid", "periodic")
_MAX_TAPS = 27


def convolve(x: Operand, kernel: Operand, mode: str = "full") -> Expression:
    """Convolves the last `kernel.ndim` axes of `x` with `kernel`.

    "full", "same" and "valid" are as in `scipy.signal.convolve`. "periodic" is "same" on a
    grid that wraps around.
    """
    given, k = field(x), convert(kernel, Kind.REAL)
    x = convert(given, Kind.REAL)
    if mode not in _MODES:
        raise error(f"the mode of convolve is one of {', '.join(_MODES)}, not {mode!r}")
    if not 1 <= k.ndim <= x.ndim:
        raise error(f"cannot convolve shape {x.shape} with a kernel of shape {k.shape}")
    extents = list(zip(x.shape[-k.ndim :], k.shape, strict=True))
    if mode in ("valid", "periodic") and any(m > n for n, m in extents):
        raise error(f"in mode {mode!r} the kernel, {k.shape}, must fit in the field, {x.shape}")

    # Each mode is a window on a convolution whose grid is padded at the end.
    starts = [{"full": 0, "valid": m - 1}.get(mode, (m - 1) // 2) for m in k.shape]
    counts = [{"full": n + m - 1, "valid": n - m + 1}.get(mode, n) for n, m in extents]
    if k.size <= _MAX_TAPS:
        grid = _extend(x, [max(count, n) for count, (n, _) in zip(counts, extents, strict=True)])
        y = _direct(grid, k, starts, "periodic" if mode == "periodic" else "zero")
    elif mode == "periodic":
        y = _circular(x, k, starts)
    else:
        # Wrapping around is harmless outside the window.
        least = [max(n + m - 1 - s, m) for (n, m), s in zip(extents, starts, strict=True)]
        y = _circular(_extend(x, [_fast_length(n) for n in least]), k, starts)
    y = y[(..., *map(slice, counts))]
    if k.size <= _MAX_TAPS:
        return y
    if y._kind is Kind.REAL:
        y = Expression("keep_sign", (y, x, k), y.shape, y._kind)
    # A blurred mask is compared with 0, to dilate it or to guard a division, so 0 must be exact.
    return y * (convolve(x, _reach(k), mode) > 0.5) if given._kind is Kind.BOOL else y


def _reach(k: Expression) -> Expression:
    """The taps that count. One that is 0 still has a slope if the kernel is an unknown."""
    is_fixed = all(
        node._op not in ("variable", "parameter", "watch", "argument") for node in topological([k])
    )
    return k != 0 if is_fixed else field(np.ones(k.shape))


def _extend(x: Expression, extents: list[int]) -> Expression:
    shape = (*x.shape[: -len(extents)], *extents)
    return pad(x, [(0, new - old) for old, new in zip(x.shape, shape, strict=True)])


def _direct(x: Expression, k: Expression, starts: list[int], boundary: str) -> Expression:
    def convolution(u: Expression) -> Expression:
        first, *rest = (k[i] * u[tuple(np.subtract(starts, i))] for i in np.ndindex(k.shape))
        return sum(rest, first)

    return stencil(convolution, x, boundary=boundary)


def _circular(x: Expression, k: Expression, starts: list[int]) -> Expression:
    axes, grid = range(-k.ndim, 0), list(x.shape[-k.ndim :])
    response = ft(roll(_extend(k, grid), [-s for s in starts], axes)) * math.sqrt(math.prod(grid))
    y = ift(response * ft(x, axes), axes)
    return y if Kind.COMPLEX in (x._kind, k._kind) else y.real


def _fast_length(least: int) -> int:
    """The first length from `least` up with no prime factor above 5."""
    powers = itertools.product(range(least.bit_length()), repeat=2)
    odd: list[int] = [3**i * 5**j for i, j in powers]
    return min(n << ((least - 1) // n).bit_length() for n in odd)

"""Convolution. The compiler chooses between direct sums and Fourier transforms."""

import numpy as np

from .._core.errors import error
from .._core.expression import Expression, Kind, Operand, topological
from .._core.leaves import convert, field, promote

_MODES = ("full", "same", "valid", "periodic")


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

    # Each mode is a window on the full convolution.
    starts = [{"full": 0, "valid": m - 1}.get(mode, (m - 1) // 2) for m in k.shape]
    counts = [{"full": n + m - 1, "valid": n - m + 1}.get(mode, n) for n, m in extents]
    x, taps = promote((x, k))
    shape, periodic = (*x.shape[: -k.ndim], *counts), mode == "periodic"
    y = Expression("convolve", (x, taps), shape, x._kind, starts=starts, periodic=periodic)
    if given._kind is not Kind.BOOL:
        return y
    # A blurred mask is compared with 0, to dilate it or to guard a division, so 0 must be exact.
    return y * (convolve(convert(given, Kind.REAL), _reach(k), mode) > 0.5)


def _reach(k: Expression) -> Expression:
    """The taps that count. One that is 0 still has a slope if the kernel is an unknown."""
    is_fixed = all(
        node._op not in ("variable", "parameter", "watch", "argument") for node in topological([k])
    )
    return k != 0 if is_fixed else field(np.ones(k.shape))

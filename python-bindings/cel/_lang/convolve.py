"""Convolution. The compiler chooses between direct sums and Fourier transforms."""

import functools
import math
import operator
import string

import numpy as np

from .._core.errors import error
from .._core.expression import Expression, Kind, Operand, topological
from .._core.leaves import convert, field, promote
from .formula import called
from .linear import ft, ift
from .products import einsum
from .rearrange import expand_dims
from .shapes import pad, reshape, roll

_MODES = ("full", "same", "valid", "periodic")
_MOST_DIRECT_TAPS = 27  # As the compiler chooses without channels.


def convolve(
    x: Operand, kernel: Operand, mode: str = "full", *, channels: bool = False
) -> Expression:
    """Convolves the last `kernel.ndim` axes of `x` with `kernel`.

    "full", "same" and "valid" are as in `scipy.signal.convolve`. "periodic" is "same" on a
    grid that wraps around.

    With `channels`, `x` has shape (*batch, in, *space) and `kernel` (out, in, *taps). Channel `o`
    of the result is the sum over `c` of channel `c` of `x` convolved with `kernel[o, c]`.
    """
    given, k = field(x), convert(kernel, Kind.REAL)
    x = convert(given, Kind.REAL)
    if mode not in _MODES:
        raise error(f"the mode of convolve is one of {', '.join(_MODES)}, not {mode!r}")
    taps = k.shape[2:] if channels else k.shape
    if channels and not (taps and x.ndim > len(taps) and x.shape[1 - k.ndim] == k.shape[1]):
        raise error(
            "with channels, convolve takes a field of shape (*batch, in, *space) and a kernel of "
            f"shape (out, in, *taps), not {x.shape} and {k.shape}"
        )
    if not 1 <= len(taps) <= x.ndim:
        raise error(f"cannot convolve shape {x.shape} with a kernel of shape {k.shape}")
    extents = list(zip(x.shape[-len(taps) :], taps, strict=True))
    if mode in ("valid", "periodic") and any(m > n for n, m in extents):
        raise error(f"in mode {mode!r} the kernel, {k.shape}, must fit in the field, {x.shape}")

    # Each mode is a window on the full convolution.
    starts = [{"full": 0, "valid": m - 1}.get(mode, (m - 1) // 2) for m in taps]
    counts = [{"full": n + m - 1, "valid": n - m + 1}.get(mode, n) for n, m in extents]
    operands, periodic = promote((x, k)), mode == "periodic"
    x, weights = operands
    if channels:
        method = _mix_directly if math.prod(taps) <= _MOST_DIRECT_TAPS else _mix_spectra
        y = called(method(x, weights, starts, counts, periodic), "convolve", x, weights)
        if method is _mix_spectra and y._kind is Kind.REAL:
            y = Expression("keep_sign", (y, x, reshape(weights, (-1, *taps))), y.shape, y._kind)
    else:
        shape = (*x.shape[: -k.ndim], *counts)
        y = Expression("convolve", operands, shape, x._kind, starts=starts, periodic=periodic)
    if given._kind is not Kind.BOOL:
        return y
    # A blurred mask is compared with 0, to dilate it or to guard a division, so 0 must be exact.
    return y * (convolve(convert(given, Kind.REAL), _reach(k), mode, channels=channels) > 0.5)


def _pad_last(x: Expression, widths: list[tuple[int, int]]) -> Expression:
    return pad(x, [(0, 0)] * (x.ndim - len(widths)) + widths)


def _window(x: Expression, starts: list[int], counts: list[int]) -> Expression:
    return x[..., *(slice(i, i + n) for i, n in zip(starts, counts, strict=True))]


def _mix_directly(
    x: Expression, k: Expression, starts: list[int], counts: list[int], periodic: bool
) -> Expression:
    """One matrix product for each tap. The planner merges them into one register tile."""
    taps, axes = k.shape[2:], range(2 - k.ndim, 0)
    space = string.ascii_letters[2 : k.ndim]
    if not periodic:
        windows = zip(axes, starts, counts, strict=True)
        x = _pad_last(x, [(taps[a] - 1 - i, i + n - x.shape[a]) for a, i, n in windows])

    def product(tap: tuple[int, ...]) -> Expression:
        if periodic:
            moved = roll(x, [j - i for j, i in zip(tap, starts, strict=True)], axes)
        else:
            moved = _window(x, [m - 1 - j for j, m in zip(tap, taps, strict=True)], counts)
        return einsum(f"ab,...b{space}->...a{space}", k[:, :, *tap], moved)

    return functools.reduce(operator.add, map(product, np.ndindex(taps)))


def _mix_spectra(
    x: Expression, k: Expression, starts: list[int], counts: list[int], periodic: bool
) -> Expression:
    """One matrix product for each frequency."""
    from scipy.fft import next_fast_len  # type: ignore[import-untyped]

    taps, axes = k.shape[2:], range(2 - k.ndim, 0)
    # Wrapping around is harmless outside the result.
    grid = [
        x.shape[a]
        if periodic
        else next_fast_len(max(x.shape[a] + taps[a] - 1 - i, taps[a], i + n), real=True)
        for a, i, n in zip(axes, starts, counts, strict=True)
    ]

    def spectrum(u: Expression) -> Expression:
        return ft(_pad_last(u, [(0, grid[a] - u.shape[a]) for a in axes]), axes)

    response = spectrum(k * math.sqrt(math.prod(grid)))
    inputs = 1 - k.ndim
    y = ift((response * expand_dims(spectrum(x), inputs - 1)).sum(inputs), axes)
    y = y.real if x._kind is Kind.REAL else y
    return roll(y, [-i for i in starts], axes) if periodic else _window(y, starts, counts)


def _reach(k: Expression) -> Expression:
    """The taps that count. One that is 0 still has a slope if the kernel is an unknown."""
    is_fixed = all(
        node._op not in ("variable", "parameter", "watch", "argument") for node in topological([k])
    )
    return k != 0 if is_fixed else field(np.ones(k.shape))

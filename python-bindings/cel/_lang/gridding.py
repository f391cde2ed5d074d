"""The grid and the kernel of a NUFFT: the cheapest pair that meets a tolerance.

The taper is the Fourier transform of a Kaiser-Bessel window (Beatty, Nishimura and Pauly, 2005).
Given that, the weights are those with the least squared error, as in Fessler and Sutton (2003).
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.expression import Shape

_OVERSAMPLINGS = (1.25, 1.35, 1.4, 1.5, 1.75, 2.0, 2.5, 3.0, 4.0)
_WIDTHS = range(4, 19)
_FILTER_TAPS = 31
_TERMS = range(3, 16)
# For each cell of the grid and each factor of 2 in its size, where one tap of a sample costs 1.
_TRANSFORM_COST = 1.4
# A grid with more cells than this is limited by memory, and costs three times as much.
_LARGE_GRID = 2**24


class Gridding(NamedTuple):
    grid: Shape
    oversampling: float
    kernel: Array

    def taper(self, axis: int, extent: int) -> Array:
        """What interpolation multiplies each position along an axis by."""
        frequencies = (np.arange(extent) - extent // 2) / self.grid[axis]
        return _taper(frequencies, self.oversampling, len(self.kernel))

    def describe(self, roundoff: float) -> list[Array]:
        """For the Toeplitz form: the filter whose spectrum is the taper, and a precise kernel."""
        precise = _narrowest(2.0, max(4 * roundoff, 1e-13))
        assert precise is not None
        waves = _waves(self.oversampling, len(self.kernel), _FILTER_TAPS)[1]
        return [_solve(waves, np.ones((len(waves), 1))), precise]


def choose(shape: Shape, samples: int, tolerance: float, roundoff: float) -> Gridding:
    def cost(grid: Shape, width: int, terms: int) -> float:
        cells = math.prod(grid)
        transform = _TRANSFORM_COST * cells * math.log2(cells) * (3 if cells > _LARGE_GRID else 1)
        return transform + samples * float(width ** len(shape) + len(shape) * terms)

    best, least = None, math.inf
    for oversampling in _OVERSAMPLINGS:
        grid = tuple(_smooth(math.ceil(oversampling * n)) for n in shape)
        # Fitting a kernel takes time, and finer grids only cost more.
        if cost(grid, _WIDTHS[0], _TERMS[0]) >= least:
            break
        # The errors of the axes add up in squares.
        kernel = _narrowest(oversampling, tolerance / math.sqrt(len(shape)))
        if kernel is None:
            continue
        # Undoing the taper magnifies the transform's rounding errors.
        growth = _taper(np.array(0.5 / oversampling), oversampling, len(kernel)) ** -len(shape)
        is_stable = 4 * roundoff * growth <= tolerance or oversampling == _OVERSAMPLINGS[-1]
        # Of two that cost the same, the later is more accurate.
        if is_stable and (own := cost(grid, *kernel.shape)) <= least:
            best, least = Gridding(grid, oversampling, kernel), own
    assert best is not None
    return best


def _smooth(least: int) -> int:
    """The first number from `least` on that has no prime factor above 7."""
    return next(n for n in itertools.count(least) if pow(210, n.bit_length(), n) == 0)


def _taper(frequencies: Array, oversampling: float, width: int) -> Array:
    # Beatty's shape has 0.8 here. Fitted weights do better with a smaller beta.
    beta = np.pi * math.sqrt((width * (1 - 0.5 / oversampling)) ** 2 - min(0.3 * width, 1.5))
    root = np.sqrt(beta**2 - (np.pi * width * frequencies) ** 2)
    taper: Array = np.sinh(root) / root * (beta / np.sinh(beta))
    return taper


@functools.lru_cache(256)
def _narrowest(oversampling: float, tolerance: float) -> Array | None:
    for width in _WIDTHS:
        if _fit(oversampling, width, _TERMS[-1])[1] < tolerance:
            fits = (_fit(oversampling, width, terms) for terms in _TERMS)
            return next(kernel for kernel, error in fits if error < tolerance)
    return None


@functools.cache
def _fit(oversampling: float, width: int, terms: int) -> tuple[Array, float]:
    """A kernel for fractions from -1/2 to 1/2, and its largest relative error."""
    frequencies, waves = _waves(oversampling, width, width)
    fractions = np.cos(np.linspace(0, np.pi, 33)) / 2
    wanted = np.exp(-2j * np.pi * frequencies * fractions)
    kernel = _solve(waves, np.polynomial.polynomial.polyfit(fractions, wanted.T, terms - 1).T)
    weights = np.polynomial.polynomial.polyval(fractions, kernel.T)
    return kernel, float(abs(waves @ weights - wanted).max())


def _waves(oversampling: float, width: int, taps: int) -> tuple[Array, Array]:
    """Frequencies across the image, and what each tap adds at them once the taper is undone."""
    frequencies = np.sin(np.linspace(0, np.pi / 2, 48))[:, None] * (0.5 / oversampling)
    waves = np.exp(-2j * np.pi * frequencies * (np.arange(taps) - (taps - 1) / 2))
    return frequencies, waves / _taper(frequencies, oversampling, width)


def _solve(waves: Array, wanted: Array) -> Array:
    """The real weights whose sums of waves are nearest."""
    left, right = (np.vstack([z.real, z.imag]) for z in (waves, wanted))
    weights: Array = np.linalg.lstsq(left, right)[0]
    return weights

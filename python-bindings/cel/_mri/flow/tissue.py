"""Tells which voxels are static, if a given polynomial is the background."""

import math

import numpy as np
import scipy  # type: ignore[import-untyped]

from ..._core.arrays import Array
from .polynomial import Polynomials, least_squares

_SAMPLES = 30_000  # A larger grid is thinned.
# Static tissue is at most this far from the polynomial, beyond its noise.
_TOLERANCE, _LEAST_TOLERANCE = 0.02, 0.002
_PRECISION = 0.004  # Neighbours are pooled until their noise is this low, within these widths.
_WIDTHS = 0.6, 3


class Tissue:
    """The voxels where `deviation` is finite, on a thinned grid, as rows.

    Polynomials are given by their coefficients, as in `Polynomials`.
    """

    def __init__(
        self, polynomials: Polynomials, smooth: Array, raw: Array, deviation: Array
    ) -> None:
        stride = round((deviation.size / _SAMPLES) ** (1 / deviation.squeeze().ndim))
        strides = [max(min(stride, n // 8), 1) for n in deviation.shape]
        sx, sy, sz = (slice(None, None, step) for step in strides)
        self.mask = np.isfinite(deviation[sx, sy, sz])
        smooth, raw, self.deviation = (
            x[..., sx, sy, sz][..., self.mask] for x in (smooth, raw, deviation)
        )
        self.mean, self._pulsation = smooth.mean(axis=0).T, smooth.var(axis=0).sum(axis=0)
        self.raw = raw.mean(axis=0).T
        self._degrees = polynomials.powers.sum(axis=1)
        self._basis = polynomials.basis(np.argwhere(self.mask) * strides)

        # Bright voxels count no more than typical ones, as blood is often the brightest.
        noise = self.deviation / math.sqrt(len(raw))
        self.trust = 1 / np.maximum(noise, np.median(noise))
        rank = self.mask.squeeze().ndim
        width = (np.median(noise) / _PRECISION) ** (2 / rank) / math.sqrt(4 * math.pi)
        self._width = float(np.clip(width, *_WIDTHS))
        self._pooled_voxels = (4 * math.pi * self._width**2) ** (rank / 2)

    def values(self, coefficients: Array) -> Array:
        return np.asarray(self._basis[:, : len(coefficients)] @ coefficients)

    def fit(self, degree: int, values: Array, weights: Array) -> tuple[Array, float]:
        """The coefficients by weighted least squares, and the squared residual."""
        basis = self._basis[:, self._degrees <= degree] * weights[:, None]
        values = values * weights[:, None]
        coefficients = least_squares(basis, values)
        return coefficients, float(((basis @ coefficients - values) ** 2).sum())

    def nearness(self, coefficients: Array, slack: float | Array = 0) -> Array:
        """Falls from 1 on the polynomial to 0 where a voxel on its own is seen to move."""
        distance2 = ((self.mean - self.values(coefficients)) ** 2).sum(axis=1) + self._pulsation
        return np.asarray(np.maximum(1 - distance2 / (_TOLERANCE + self.deviation + slack) ** 2, 0))

    def static(self, coefficients: Array) -> Array:
        """Slow flow can hide in a voxel's noise, but not in that of its neighbourhood."""
        if not (near := self.nearness(coefficients) > 0).any():
            return near
        misses, chance = self._pooled(coefficients, near)
        tolerance = np.clip(3 * np.median(misses[near]), _LEAST_TOLERANCE, _TOLERANCE)
        return np.asarray(near & (misses < np.maximum(tolerance, 3 * chance)))

    def flowing(self, coefficients: Array, speed: float = 0) -> Array:
        """The voxels that clearly move, and faster than `speed`."""
        slack = np.maximum(3 * (_TOLERANCE + self.deviation), speed)
        misses, chance = self._pooled(coefficients, True)
        together = misses > np.maximum(3 * _TOLERANCE + 4 * chance, speed)
        return np.asarray(together | (self.nearness(coefficients, slack) == 0))

    def around(self, chosen: Array) -> Array:
        """These voxels and their neighbours."""
        grid = np.zeros_like(self.mask)
        grid[self.mask] = chosen
        return np.asarray(scipy.ndimage.binary_dilation(grid)[self.mask])

    def _pooled(self, coefficients: Array, among: Array | bool) -> tuple[Array, Array]:
        """The largest component of the residual's local mean, and its noise."""
        misses = np.pad(self.raw - self.values(coefficients), [(0, 0), (0, 1)], constant_values=1)
        grid = np.zeros((*self.mask.shape, misses.shape[1]))
        grid[self.mask] = misses * (among * self.trust**2)[:, None]
        widths = [*(self._width * (n > 1) for n in self.mask.shape), 0]
        sums = scipy.ndimage.gaussian_filter(grid, widths, mode="constant")[self.mask]
        total = sums[:, -1] + 1e-9
        return abs(sums[:, :-1]).max(axis=1) / total, (total * self._pooled_voxels) ** -0.5

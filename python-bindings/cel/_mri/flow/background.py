"""The false velocity that eddy currents add, as a polynomial fitted to static tissue."""

import itertools
import math
from functools import partial

import numpy as np
import scipy  # type: ignore[import-untyped]

from ..._arrays import Array

_DEGREE = 3
_SAMPLES = 30_000  # A larger grid is thinned for the fit.
# Tissue is static if its velocity is this near to the polynomial, beyond its noise.
_TOLERANCE = 0.02
# A flow that fills the object can be a polynomial too, and must not be taken for background.
_LEAST_OF_TISSUE, _LEAST_OF_VOLUME = 0.3, 0.1
_LARGEST, _LARGEST_WITHOUT_FLOW = 0.35, 0.1


def fit_background(smooth: Array, raw: Array, deviation: Array) -> Array | None:
    """The offset, of shape (components, *space), or None without enough static tissue.

    The denoised velocity `smooth` tells which voxels are static, and `raw` is fitted there.
    `deviation` is the noise in `raw` over space, and infinite in air.
    """
    axes = [np.linspace(-1, 1, n) for n in deviation.shape]
    stride = (deviation.size / _SAMPLES) ** (1 / deviation.squeeze().ndim)
    sx, sy, sz = (slice(None, None, max(min(round(stride), len(axis) // 8), 1)) for axis in axes)
    smooth, raw, deviation = (x[..., sx, sy, sz] for x in (smooth, raw, deviation))
    tissue = np.isfinite(deviation)
    if tissue.mean() < _LEAST_OF_VOLUME:
        return None
    ranges = (range(min(n, _DEGREE + 1)) for n in deviation.shape)
    powers = np.array(sorted(itertools.product(*ranges), key=sum))
    powers = powers[powers.sum(axis=1) <= _DEGREE]
    terms = [np.count_nonzero(powers.sum(axis=1) <= degree) for degree in range(-1, _DEGREE + 1)]
    points = np.meshgrid(axes[0][sx], axes[1][sy], axes[2][sz], indexing="ij")
    basis = np.prod(np.stack(points, axis=-1)[tissue][:, None] ** powers, axis=-1)
    smooth, values = smooth[..., tissue], raw[..., tissue].mean(axis=0).T
    mean, pulsation = smooth.mean(axis=0).T, smooth.var(axis=0).sum(axis=0)
    deviation = deviation[tissue]

    def nearness(coefficients: Array, slack: float | Array = 0) -> Array:
        """Falls from 1 on the polynomial to 0 at the limit of what is static."""
        distance2 = ((mean - basis[:, : len(coefficients)] @ coefficients) ** 2).sum(axis=1)
        reach = _TOLERANCE + deviation + slack
        return np.asarray(np.maximum(1 - (distance2 + pulsation) / reach**2, 0))

    # Tukey's biweight, narrowed step by step, sheds the vessels while the fit is still stiff.
    coefficients = np.zeros((0, mean.shape[1]))
    for degree, slack in [(0, 0.5), (0, 0.3), (1, 0.3), (1, 0.2), (1, 0.1), (1, 0.05), (1, 0.02)]:
        weights = nearness(coefficients, slack)
        coefficients = _least_squares(basis[:, : terms[degree + 1]], mean, weights)[0]
    # A higher degree must then be borne out by the static voxels, and may bring in more of them.
    moving, trust = np.zeros_like(tissue), 1 / np.maximum(deviation, np.median(deviation))
    for _ in range(8):
        moving[tissue] = nearness(coefficients) == 0
        inner = ~scipy.ndimage.binary_dilation(moving)[tissue]  # Slow blood lines a wall.
        if inner.sum() <= 2 * len(powers):
            return None
        fits = (_least_squares(basis[inner, :n], values[inner], trust[inner]) for n in terms)
        coefficients = min(fits, key=partial(_criterion, values[inner].size))[0]

    static = np.count_nonzero(tissue & ~moving)
    if static < max(_LEAST_OF_TISSUE * tissue.sum(), _LEAST_OF_VOLUME * tissue.size):
        return None
    cube = np.zeros((*[_DEGREE + 1] * 3, mean.shape[1]))
    cube[*powers[: len(coefficients)].T] = coefficients
    for axis in axes:
        cube = np.einsum("a...,xa->...x", cube, np.vander(axis, _DEGREE + 1, increasing=True))
    has_flow = (nearness(coefficients, 3 * (_TOLERANCE + deviation)) == 0).mean() > 1e-3
    limit = _LARGEST if has_flow else _LARGEST_WITHOUT_FLOW
    return cube.astype(np.float32) if (cube**2).mean(axis=(1, 2, 3)).max() < limit**2 else None


def _criterion(count: int, fit: tuple[Array, float]) -> float:
    """Bayesian information, with a higher price on terms, as artefacts are not independent."""
    coefficients, residual = fit
    return count * math.log(residual + 1e-30) + 3 * coefficients.size * math.log(count)


def _least_squares(basis: Array, values: Array, weights: Array) -> tuple[Array, float]:
    """The coefficients, and the squared residual."""
    basis, values = basis * weights[:, None], values * weights[:, None]
    coefficients = np.linalg.lstsq(basis, values, rcond=1e-6)[0]
    return coefficients, float(((basis @ coefficients - values) ** 2).sum())

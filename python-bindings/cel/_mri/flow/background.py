"""The false velocity that eddy currents add, as a polynomial fitted to static tissue."""

import math

import numpy as np
import scipy  # type: ignore[import-untyped]

from ..._core.arrays import Array
from .polynomial import Polynomials, least_squares

_DEGREE = 3
_SAMPLES = 30_000  # A larger grid is thinned for the fit.
# Tissue is static if its velocity is this near to the polynomial, beyond its noise.
_TOLERANCE = 0.02
# A flow that fills the object can be a polynomial too, and must not be taken for background.
_LEAST_OF_TISSUE, _LEAST_OF_VOLUME = 0.3, 0.1
_LARGEST, _LARGEST_WITHOUT_FLOW = 0.35, 0.1
_TOO_LITTLE = "too little is static"


def fit_background(smooth: Array, raw: Array, deviation: Array) -> Array | str:
    """The offset, of shape (components, *space), or else why none can be trusted.

    The denoised velocity `smooth` tells which voxels are static, and `raw` is fitted there.
    `deviation` is the noise in `raw` over space, and infinite in air.
    """
    tissue = np.isfinite(deviation)
    if tissue.mean() < _LEAST_OF_VOLUME:
        return _TOO_LITTLE
    polynomials = Polynomials(tissue.shape, _DEGREE)
    fit = _Fit(polynomials, smooth, raw, deviation)
    # A curved start can bend into slow flow, so it has to find clearly more that is static.
    stiff, curved = (fit.refined(fit.annealed(degree)) for degree in (1, 2))
    coefficients = curved if fit.static_share(curved) > 1.25 * fit.static_share(stiff) else stiff
    share = fit.static_share(coefficients)
    if share < _LEAST_OF_TISSUE or share * tissue.mean() < _LEAST_OF_VOLUME:
        return _TOO_LITTLE
    if fit.is_slower_at_the_surface(coefficients):
        return "the object's surface is slower than its inside, as around a wide, blunt flow"

    offset = polynomials.on_grid(coefficients)
    size = math.sqrt((offset**2).mean(axis=(1, 2, 3)).max())
    if size >= _LARGEST:
        return f"the fit is {size:.2g} venc, which is too fast for a background"
    if not fit.leaves_flow(coefficients) and (
        size >= _LARGEST_WITHOUT_FLOW or _follows_the_surface(offset, tissue)
    ):
        return "the fit explains all that moves, and seems to be the flow itself"
    return offset.astype(np.float32)


class _Fit:
    """The tissue on a thinned grid."""

    def __init__(
        self, polynomials: Polynomials, smooth: Array, raw: Array, deviation: Array
    ) -> None:
        stride = round((deviation.size / _SAMPLES) ** (1 / deviation.squeeze().ndim))
        strides = [max(min(stride, n // 8), 1) for n in deviation.shape]
        sx, sy, sz = (slice(None, None, step) for step in strides)
        self._tissue = np.isfinite(deviation[sx, sy, sz])
        smooth, raw, self._deviation = (
            x[..., sx, sy, sz][..., self._tissue] for x in (smooth, raw, deviation)
        )
        self._mean, self._pulsation = smooth.mean(axis=0).T, smooth.var(axis=0).sum(axis=0)
        self._raw = raw.mean(axis=0).T
        self._powers = polynomials.powers
        self._basis = polynomials.basis(np.argwhere(self._tissue) * strides)

    def annealed(self, degree: int) -> Array:
        """By Tukey's biweight, narrowed step by step, which sheds the vessels."""
        coefficients = np.zeros((0, self._mean.shape[1]))
        for step, slack in enumerate([0.5, 0.3, 0.3, 0.2, 0.2, 0.1, 0.1, 0.05, 0.02]):
            weights = self._nearness(coefficients, slack)
            coefficients = self._solve(min(step, degree), self._mean, weights)[0]
        return coefficients

    def refined(self, coefficients: Array) -> Array:
        """Of the degree that the static voxels bear out, which may then bring in more of them."""
        trust = 1 / np.maximum(self._deviation, np.median(self._deviation))
        moving = np.zeros_like(self._tissue)
        for _ in range(8):
            before, moving[self._tissue] = moving.copy(), self._nearness(coefficients) == 0
            inner = ~scipy.ndimage.binary_dilation(moving)[self._tissue]  # Slow blood lines a wall.
            if (count := inner.sum() * self._raw.shape[1]) <= 2 * self._powers.size:
                break
            fits = [self._solve(d, self._raw, inner * trust) for d in range(-1, _DEGREE + 1)]
            # Bayesian information, with a higher price on terms, as artefacts are not independent.
            scores = [count * math.log(r + 1e-30) + 3 * c.size * math.log(count) for c, r in fits]
            coefficients = fits[np.argmin(scores)][0]
            if (moving == before).all():
                break
        return coefficients

    def static_share(self, coefficients: Array) -> float:
        return np.count_nonzero(self._nearness(coefficients)) / max(len(self._mean), 1)

    def leaves_flow(self, coefficients: Array) -> bool:
        """Whether something clearly moves inside the object, and not only at its surface."""
        inside = scipy.ndimage.binary_erosion(self._tissue, border_value=1)[self._tissue]
        fast = self._nearness(coefficients, 3 * (_TOLERANCE + self._deviation)) == 0
        return bool((fast & inside).mean() > 1e-3)

    def is_slower_at_the_surface(self, coefficients: Array) -> bool:
        """A blunt flow's core is as even as an offset, but what surrounds it is at rest."""
        tissue = self._tissue.squeeze()
        # Without air, the faces of the grid are the surface.
        inner = scipy.ndimage.binary_erosion(tissue, border_value=not tissue.all())
        surface = ~inner[tissue]
        fitted = self._basis[surface, : len(coefficients)] @ coefficients
        speed = np.linalg.norm(fitted, axis=1)
        if not speed.any():
            return False
        high = (speed >= np.median(speed)) & (speed > 0)
        along = (self._raw[surface] * fitted).sum(axis=1)[high] / speed[high]
        chance = 4 * np.median(self._deviation[surface][high]) / math.sqrt(high.sum())
        return bool(np.median(speed[high] - along) > max(np.median(speed[high]) / 4, chance))

    def _nearness(self, coefficients: Array, slack: float | Array = 0) -> Array:
        """Falls from 1 on the polynomial to 0 at the limit of what is static."""
        fitted = self._basis[:, : len(coefficients)] @ coefficients
        distance2 = ((self._mean - fitted) ** 2).sum(axis=1) + self._pulsation
        reach = _TOLERANCE + self._deviation + slack
        return np.asarray(np.maximum(1 - distance2 / reach**2, 0))

    def _solve(self, degree: int, values: Array, weights: Array) -> tuple[Array, float]:
        """The coefficients by weighted least squares, and the squared residual."""
        basis = self._basis[:, self._powers.sum(axis=1) <= degree] * weights[:, None]
        values = values * weights[:, None]
        coefficients = least_squares(basis, values)
        return coefficients, float(((basis @ coefficients - values) ** 2).sum())


def _follows_the_surface(offset: Array, tissue: Array) -> bool:
    """A flow stays inside its vessel, whereas an offset points through the object's surface."""
    if len(offset) == 1 or min(tissue.shape) == 1:
        return False
    normal = np.array(np.gradient(scipy.ndimage.gaussian_filter(tissue.astype(np.float32), 1)))
    through = (((normal * offset).sum(axis=0) * tissue) ** 2).sum()
    at_most = ((normal * tissue) ** 2).sum() * (offset[:, tissue] ** 2).sum(axis=0).mean()
    return bool(through < 0.03 * at_most)

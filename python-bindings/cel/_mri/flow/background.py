"""The false velocity that eddy currents add, as a polynomial fitted to static tissue."""

import itertools
import math

import numpy as np
import scipy  # type: ignore[import-untyped]

from ..._core.arrays import Array
from .polynomial import Polynomials
from .tissue import Tissue

_DEGREE = 3
_SLACKS = 0.5, 0.3, 0.3, 0.2, 0.2, 0.1, 0.1, 0.05, 0.02, 0.02, 0.02, 0.01
_PRICE = 6  # Of a coefficient, in variances. It is high, as artefacts are not independent.
_CONTRAST = 0.35  # In the logarithm of the magnitude. Beyond it, a voxel is not blood.
# A flow that fills the object can be a polynomial too, and must not be taken for background.
_LEAST_OF_TISSUE, _LEAST_OF_VOLUME = 0.3, 0.1
_LARGEST, _LARGEST_WITHOUT_FLOW = 0.35, 0.1
# If what is static is as bright as what flows, it may be slow flow that the fit has bent into.
_LEAST_IF_CURVED = 0.7
_TOO_LITTLE = "too little is static"


def fit_background(smooth: Array, raw: Array, deviation: Array) -> Array | str:
    """The offset, of shape (components, *space), or else why none can be trusted.

    The denoised velocity `smooth` tells which voxels are static, and `raw` is fitted there.
    `deviation` is the noise in `raw` over space, and infinite in air.
    """
    mask = np.isfinite(deviation)
    if mask.mean() < _LEAST_OF_VOLUME:
        return _TOO_LITTLE
    polynomials = Polynomials(mask.shape, _DEGREE)
    tissue = Tissue(polynomials, smooth, raw, deviation)
    coefficients, static = _likeliest(tissue)
    is_alike = _unlike_blood(tissue, static, tissue.flowing(coefficients)) is None
    if is_alike and static.mean() < _LEAST_IF_CURVED:
        coefficients = _refined(tissue, _annealed(tissue, 1, _SLACKS), 1)
        static = tissue.static(coefficients)
    if static.mean() < _LEAST_OF_TISSUE or static.mean() * mask.mean() < _LEAST_OF_VOLUME:
        return _TOO_LITTLE
    if _is_slower_at_the_surface(tissue, coefficients):
        return "the object's surface is slower than its inside, as around a wide, blunt flow"

    offset = polynomials.on_grid(coefficients)
    size = math.sqrt((offset**2).mean(axis=(1, 2, 3)).max())
    if size >= _LARGEST:
        return f"the fit is {size:.2g} venc, which is too fast for a background"
    if not _leaves_flow(tissue, coefficients, size / 2) and (
        size >= _LARGEST_WITHOUT_FLOW or _follows_the_surface(offset, mask)
    ):
        return "the fit explains all that moves, and seems to be the flow itself"
    return offset.astype(np.float32)


def _likeliest(tissue: Tissue) -> tuple[Array, Array]:
    """The coefficients, and the voxels that they make static.

    The starts are ever freer to bend into the flow. So a later one must find far more that is
    static than it loses, as a true background does: flow seldom cancels it over a whole region.
    """
    starts = [(1, _SLACKS[-5:]), (1, _SLACKS), (2, _SLACKS)]
    fits = [_refined(tissue, _annealed(tissue, *start)) for start in starts]
    best, ours = fits[0], tissue.static(fits[0])
    for other in fits[1:]:
        theirs = tissue.static(other)
        if (theirs & ~ours).mean() > 10 * (ours & ~theirs).mean() + 0.05:
            best, ours = other, theirs
    return best, ours


def _annealed(tissue: Tissue, degree: int, slacks: tuple[float, ...]) -> Array:
    """By Tukey's biweight, narrowed step by step, which sheds the vessels."""
    coefficients = np.zeros((0, tissue.mean.shape[1]))
    for step, slack in enumerate(slacks):
        weights = tissue.nearness(coefficients, slack)
        coefficients = tissue.fit(min(step, degree), tissue.mean, weights)[0]
    return coefficients


def _refined(tissue: Tissue, coefficients: Array, degree: int = _DEGREE) -> Array:
    """Fits the static voxels, which may then bring in more of them."""
    before = np.zeros(len(tissue.raw), bool)
    for _ in range(8):
        static, flowing = tissue.static(coefficients), tissue.flowing(coefficients)
        chosen = static & ~tissue.around(flowing)  # Slow blood lines a wall.
        if (unlike := _unlike_blood(tissue, chosen, flowing)) is not None:
            chosen = unlike
        if chosen.sum() <= 40 or np.array_equal(chosen, before):
            break
        coefficients, before = _shrunk(tissue, chosen, degree), chosen
    return coefficients


def _unlike_blood(tissue: Tissue, static: Array, flowing: Array) -> Array | None:
    """Slow blood is as bright as fast blood. These voxels are not, unless they are too few."""
    if not flowing.any():
        return None
    contrast = np.log(tissue.deviation / np.median(tissue.deviation[flowing]))
    unlike = static & (abs(contrast) > _CONTRAST)
    return unlike if unlike.sum() > 0.4 * static.sum() else None


def _shrunk(tissue: Tissue, chosen: Array, degree: int) -> Array:
    """Keeps as much of each degree as stands above the noise, as James and Stein's rule does."""
    fits = [tissue.fit(d, tissue.raw, chosen * tissue.trust) for d in range(-1, degree + 1)]
    variance = fits[-1][1] / (chosen.sum() * tissue.raw.shape[1])
    coefficients = np.zeros_like(fits[-1][0])
    for (lower, before), (higher, after) in itertools.pairwise(fits):
        chance = _PRICE * (higher.size - lower.size) * variance
        kept = max(1 - chance / max(before - after, 1e-30), 0)
        coefficients[: len(higher)] += kept * higher
        coefficients[: len(lower)] -= kept * lower
    return coefficients


def _leaves_flow(tissue: Tissue, coefficients: Array, speed: float) -> bool:
    """Whether something moves that fast well inside the object. A fit is worst at the surface."""
    mask = tissue.mask.squeeze()
    inside = scipy.ndimage.binary_erosion(mask, iterations=max(min(mask.shape) // 8, 1))[mask]
    flowing = tissue.flowing(coefficients, speed)
    return bool((flowing & inside).mean() > max(1e-3, 0.6 * flowing.mean() * inside.mean()))


def _is_slower_at_the_surface(tissue: Tissue, coefficients: Array) -> bool:
    """A blunt flow's core is as even as an offset, but what surrounds it is at rest."""
    mask = tissue.mask.squeeze()
    # Without air, the faces of the grid are the surface.
    surface = ~scipy.ndimage.binary_erosion(mask, border_value=not mask.all())[mask]
    fitted = tissue.values(coefficients)[surface]
    speed = np.linalg.norm(fitted, axis=1)
    if not speed.any():
        return False
    high = (speed >= np.median(speed)) & (speed > 0)
    along = (tissue.raw[surface] * fitted).sum(axis=1)[high] / speed[high]
    chance = 4 * np.median(tissue.deviation[surface][high]) / math.sqrt(high.sum())
    return bool(np.median(speed[high] - along) > max(np.median(speed[high]) / 4, chance))


def _follows_the_surface(offset: Array, mask: Array) -> bool:
    """A flow stays inside its vessel, whereas an offset points through the object's surface."""
    if len(offset) == 1 or min(mask.shape) == 1:
        return False
    normal = np.array(np.gradient(scipy.ndimage.gaussian_filter(mask.astype(np.float32), 1)))
    through = (((normal * offset).sum(axis=0) * mask) ** 2).sum()
    at_most = ((normal * mask) ** 2).sum() * (offset[:, mask] ** 2).sum(axis=0).mean()
    return bool(through < 0.03 * at_most)

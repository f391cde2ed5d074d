"""How strongly the samples hold the image, which is what a penalty is weighed against."""

import math

import numpy as np

from .._core.arrays import Array
from .inputs import L2

_WEAK = 0.7  # Of the maps' level. Under it, the default penalty takes twice its usual share.
_FAINTEST = 1e-4  # Of the strongest map or singular value. Anything less may be rounding.
_TISSUE, _FEW = 0.3, 0.005  # Of the bright voxels' value; and of the number of voxels.
_STEP = 30  # The most that a weight falls at once, as a heavy one blurs the measure of the noise.


class Ridge:
    """The `weight` of the penalty when none is given, which is to take `L2` of a voxel's value.

    It takes more where the maps are weak. If tissue turns out to lie there, the weight must fall.
    """

    def __init__(self, maps: Array, weight: float, basis: Array | None) -> None:
        """For (frames, sets, coils, *space), and samples that have about this `weight`."""
        coarse = _coarse_lengths(maps)
        level = min(_rounded(coarse.max()), 1)
        strength = level**2 * weight
        if basis is not None:
            values = np.linalg.svd(basis.astype(np.complex128), compute_uv=False)
            strength *= min(_rounded(values[values > _FAINTEST * values[0]][-1] ** 2), 1)
        self.weight = L2 * strength
        self.may_fall = bool(coarse[coarse > 0].min(initial=level) < _WEAK * level)
        self._maps, self._level = maps, level

    def lighter(self, weight: float, image: Array, value: float, samples: int) -> float | None:
        """The weight to go on with, if any, after one that gave `image` and the objective `value`.

        It falls until the weakest maps keep their share, or to Wiener's weight, the power of the
        noise over that of the tissue.
        """
        lengths = _lengths(self._maps) / self._level
        seen = lengths > _FAINTEST
        lengths, powers = lengths[seen], np.square(abs(image[..., seen]), dtype=float)
        if not (unknowns := int(np.count_nonzero(powers))):
            return None
        # Besides the noise, the value holds the penalty and the misfit that this has caused.
        penalty = weight * (powers * (1 + L2 * weight / self.weight / lengths**2)).sum()
        noise = max(value - float(penalty), 0) / max(samples - unknowns, samples / 4)
        if weight == self.weight:
            # Soft maps fade out in the air, and count on the penalty to keep that dark.
            sizes = np.sqrt(powers.max(axis=(0, 1)))
            least = min(_TISSUE * np.percentile(sizes, 90), 2 * math.sqrt(noise / weight))
            if np.mean((sizes > least) & (lengths < _WEAK)) < _FEW:
                return None
        tissue = (powers**2).sum() / powers.sum()
        found = float(max(noise / tissue, self.weight * lengths.min() ** 2, weight / _STEP))
        return found if found < weight / 2 else None


def gain(maps: Array) -> float:
    """The largest root sum of squares."""
    return _rounded(_coarse_lengths(maps).max())


def basis_gain(basis: Array | None) -> float:
    return 1.0 if basis is None else _rounded(np.linalg.norm(basis.astype(complex), axis=0).max())


def mean_weight(weights: Array | None, sizes: Array) -> float:
    """Over the samples that were measured, going by their amplitudes `sizes`."""
    return 1.0 if weights is None else float(weights[sizes != 0].mean(dtype=float))


def signal_weight(weights: Array, sizes: Array) -> float:
    """Their geometric mean, in which a sample counts by its power."""
    powers = np.square(sizes[sizes != 0], dtype=float)
    return math.exp(np.average(np.log(weights[sizes != 0], dtype=float), weights=powers))


def _coarse_lengths(maps: Array) -> Array:
    """Maps are smooth, so a coarse grid shows their range."""
    steps = [1, 1, 1, *(max(n // 32, 1) for n in maps.shape[3:])]
    coarse = maps[tuple(slice(None, None, step) for step in steps)]
    return _lengths(coarse if coarse.any() else maps)


def _lengths(maps: Array) -> Array:
    """Each voxel's root sum of squares, in the frame and set where that is largest."""
    squares = np.zeros((*maps.shape[:2], *maps.shape[3:]))
    for coil in np.moveaxis(maps, 2, 0):
        squares += np.square(abs(coil), dtype=float)
    return np.asarray(np.sqrt(squares.max(axis=(0, 1))))


def _rounded(value: float) -> float:
    """What has unit length then gives exactly 1."""
    return float(f"{value:.4g}")

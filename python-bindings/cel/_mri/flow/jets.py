"""Unwraps jets, whose speed jumps by about venc at the wall, so that continuity cannot tell.

A jet flows one way and is fastest in its core. So each vessel is read with all its speeds between
0 and one wrap, in each direction in turn, and a reading is kept if it has a jet's profile.
Speeds here are in wraps, so venc is 0.5.
"""

import numpy as np
import scipy  # type: ignore[import-untyped]

from ..._core.arrays import Array
from .encoding import Encoding

# The profiles (1 - r ** a) ** b, of which the last is turbulent, and how fast each may slip.
# Reversing flow has a flat core too, and read the other way it slips beyond venc.
_MOST_SLIP = {(2, 1): 0.7, (4, 1): 0.6, (8, 1): 0.45, (1, 1 / 7): 0.45}
_EXPLAINED = 0.83  # The profile's least share of the variance that is not noise.
_LEAST_RISE, _SIGNIFICANT = 0.02, 4  # From the wall to the core, and that in standard errors.
_NOISE_LEFT = 0.7  # By the denoising.
_LEAST_CHANGED = 0.3  # Of a vessel. Continuity has settled anything less.
_ROUGHER = 3  # Reading flow that goes both ways as one makes far larger squared steps than this.
_CROSSING = 0.01  # The mean square of the flow through the wall, in venc, that may be added.
# A vessel that leaks this fast gets any wrap that leaves only this share of the leak's square.
_LEAK, _TIGHTER = 0.3, 0.2
_FEWEST = 100  # Voxels, for the direction of its wall to be known.


def difference_of(speed: Array, dim: Array, bright: Array) -> Array:
    """Of two encodings. Static tissue cancels in it, even in a voxel that a wall divides."""
    return np.asarray(dim * np.exp(2j * np.pi * speed) - bright)


class Jet:
    """The voxels of a lumen that may hold one, in one frame."""

    def __init__(
        self, lumen: Array, vectors: Array, dim: Array, bright: Array, spacing: Array
    ) -> None:
        self._lumen, self._vectors = lumen, vectors[lumen]
        self._dim, self._bright = dim[lumen], bright[lumen]
        depth = scipy.ndimage.gaussian_filter(scipy.ndimage.distance_transform_edt(lumen), 1)
        # In a tube, the share of the voxels that lie deeper is the square of the radius.
        self._radius = np.sqrt((scipy.stats.rankdata(-depth[lumen]) - 0.5) / len(self._dim))
        slopes = (scipy.ndimage.sobel(depth, axis)[lumen] / spacing[axis] for axis in range(3))
        self._normals = np.stack(list(slopes), axis=1)

    def wraps(self, encoding: Encoding, noise: float) -> Array:
        """What to add to each voxel, which is 0 unless some reading is that of a jet."""
        if (wrap := self._wrap_to_follow_the_wall(encoding)).any():
            return np.broadcast_to(wrap, self._vectors.shape)
        best, found = _EXPLAINED, np.zeros_like(self._vectors)
        for wrap in encoding.shortest_wraps():
            speed = (self._vectors * (wrap / (wrap**2).sum())).sum(axis=1)
            if (turns := -np.floor(speed)).astype(bool).mean() < _LEAST_CHANGED:
                continue
            added, share = turns[:, None] * wrap, self._explained(speed, noise)
            if share > best and self._is_plausible(self._vectors + added):
                best, found = share, added
        return found

    def _wrap_to_follow_the_wall(self, encoding: Encoding) -> Array:
        """An oblique vessel can be a wrap off in several components, and then leaks."""
        if self._vectors.shape[1] == 1 or 1 in self._lumen.shape or len(self._dim) < _FEWEST:
            return np.zeros(1)
        wraps = encoding.nearby_wraps()
        through = (self._vectors * self._normals).sum(axis=1)
        leaks = ((through + wraps @ self._normals.T) ** 2).sum(axis=1)
        now = (through**2).sum()
        if now <= _LEAK**2 * (self._normals**2).sum() or leaks.min() > _TIGHTER * now:
            return np.zeros(1)
        # Wraps along the vessel leak alike, so the slowest is taken.
        speeds = np.linalg.norm(self._vectors.mean(axis=0) + wraps, axis=1)
        return np.asarray(wraps[np.where(leaks < 2 * leaks.min(), speeds, np.inf).argmin()])

    def _explained(self, speed: Array, noise: float) -> float:
        """The share of the blood's speeds that the nearest profile explains, or 0 for no jet."""
        difference = difference_of(speed, self._dim, self._bright)
        blood, weights = np.angle(difference / 1j) / np.pi, abs(difference) + 1e-9
        profiles = np.array([(1 - self._radius**a) ** b for a, b in _MOST_SLIP])
        covariance = np.cov(profiles, blood, aweights=weights)
        rises = covariance[-1, :-1] / (covariance.diagonal()[:-1] + 1e-12)
        if rises.min() < _LEAST_RISE:
            return 0.0
        fitted = rises * covariance[-1, :-1]
        left = covariance[-1, -1] - fitted
        if fitted.max() * len(blood) > _SIGNIFICANT**2 * left.min():
            left -= (_NOISE_LEFT * noise / np.pi) ** 2 / (weights**2).mean()
        best = fitted.argmax()
        slip = np.average(blood - rises[best] * profiles[best], weights=weights)
        share = fitted[best] / (fitted[best] + max(left[best], 0))
        return float(share) if slip < list(_MOST_SLIP.values())[best] else 0.0

    def _is_plausible(self, vectors: Array) -> bool:
        """Whether they are about as continuous as the present ones, and as parallel to the wall."""

        def roughness(v: Array) -> float:
            field = np.full((*self._lumen.shape, v.shape[1]), np.nan)
            field[self._lumen] = v
            return float(sum(np.nansum(np.diff(field, axis=axis) ** 2) for axis in range(3)))

        def crossing(v: Array) -> float:
            return float(((v * self._normals).sum(axis=1) ** 2).sum()) if v.shape[1] == 3 else 0

        allowed = crossing(self._vectors) + _CROSSING * (self._normals**2).sum()
        is_smooth = roughness(vectors) <= _ROUGHER * roughness(self._vectors)
        return bool(is_smooth and crossing(vectors) <= allowed)

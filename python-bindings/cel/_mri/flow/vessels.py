"""Finds the vessels in each frame, and unwraps those whose profile says more than continuity."""

from collections.abc import Iterator

import numpy as np
import scipy  # type: ignore[import-untyped]

from ..._core.arrays import Array
from ..blas import serial_blas
from .encoding import Encoding
from .jets import Jet, difference_of
from .tubes import unwrap_tube

# A vessel has this speed, this share of the strongest complex difference nearby, and these voxels.
_SLOWEST, _FAINTEST, _FEWEST = 0.05, 0.25, 8


def unwrap_vessels(
    velocity: Array, magnitudes: Array, encoding: Encoding, spacing: Array, noise: float
) -> Array:
    """`magnitudes` are those of each encoding's image, and `noise` is in their units."""
    speeds = np.linalg.norm(encoding.wrap(velocity), axis=1) / 2
    dim, bright = magnitudes.min(axis=1), magnitudes.max(axis=1)
    found: list[tuple[tuple[int | slice, ...], Array]] = [
        ((frame, *box), lumen)
        for frame, own in enumerate(zip(speeds, dim, bright, strict=True))
        for box, lumen in _vessels(*own, noise)
    ]
    vectors = np.moveaxis(velocity, 1, -1)
    tubes = vectors.copy()
    with serial_blas():
        for box, lumen in found:
            unwrap_tube(lumen, tubes[box], dim[box], encoding, noise)
    vectors = vectors + _steady(tubes - vectors, vectors)
    # Jets come last, as voxels that a wall divides can lead the short way round to a jet's speed.
    added = np.zeros_like(vectors)
    with serial_blas():
        for box, lumen in found:
            jet = Jet(lumen, vectors[box], dim[box], bright[box], spacing)
            added[box][lumen] = jet.wraps(encoding, noise)
    return np.asarray(np.moveaxis(vectors + _steady(added, vectors), -1, 1))


def _vessels(
    speed: Array, dim: Array, bright: Array, noise: float
) -> Iterator[tuple[tuple[slice, ...], Array]]:
    """A box around each connected part that moves, and the part. An aliased core may look slow."""
    change = abs(difference_of(np.minimum(speed, 0.5), dim, bright))
    least = np.maximum(_FAINTEST * scipy.ndimage.maximum_filter(change, 5), 3 * noise)
    moving = scipy.ndimage.binary_fill_holes(((speed > _SLOWEST) & (change > least)).squeeze())
    labels, _ = scipy.ndimage.label(moving.reshape(speed.shape))
    sizes = np.bincount(labels.ravel())
    for label, tight in enumerate(scipy.ndimage.find_objects(labels), 1):
        if _FEWEST <= sizes[label] < labels.size:  # A face of the grid is no wall.
            box = tuple(slice(max(side.start - 2, 0), side.stop + 2) for side in tight)
            yield box, labels[box] == label


def _steady(added: Array, vectors: Array) -> Array:
    """Clears the wraps that would set a vessel apart from its other cardiac phases."""
    if len(vectors) == 1:
        return added
    labels, _ = scipy.ndimage.label(added.any(axis=-1))
    for label, tight in enumerate(scipy.ndimage.find_objects(labels), 1):
        box = (slice(None), *tight[1:])
        own = labels[box] == label
        before, after = (
            np.linalg.norm(np.diff(v, axis=0), axis=-1).sum(dtype=float)
            for v in (vectors[box], vectors[box] + own[..., None] * added[box])
        )
        if after > 1.05 * before:
            added[box][own] = 0
    return added

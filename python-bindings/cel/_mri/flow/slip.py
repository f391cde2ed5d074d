"""Chooses the wrap of a vessel whose velocity jumps by about venc all along its wall.

Such a jump is as long in one direction as in the other, so continuity cannot tell. The profile
can, as blood is faster in the core than at the wall. Speeds here are in wraps, so venc is 0.5.
"""

import numpy as np
import scipy  # type: ignore[import-untyped]

from ..._core.arrays import Array
from .encoding import Encoding

_FAST = 0.25
_JUMP, _LEAST_OF_RIM = 0.15, 0.9  # A region slips if that much of its rim has such a jump.
# How many times the fall from core to rim is continued, and the most that a rise then counts for.
_CONTINUED, _MOST_RISE = 3, 0.2
_RIPPLE = 0.015  # Ringing beside a wall can make such a fall.
_OBLIQUE = 0.1  # In venc. Beyond it, a wrap turns the flow into the wall, which the cuts have seen.
_FEWEST = 12  # Voxels.
# A layer of slower blood has such a speed, at least that share of the rim's magnitude, and lines at
# least that share of the rim.
_MOVING, _UNDIMMED, _LEAST_LINED = 0.08, 0.8, 0.1


def settle_slips(velocity: Array, magnitude: Array, encoding: Encoding) -> Array:
    """Adds a wrap to each fast region whose profile, continued past the wall, then ends slower."""
    velocity = velocity.copy()
    vectors = np.moveaxis(velocity, 1, -1)
    for wrap in encoding.shortest_wraps():
        speed = -(vectors * (wrap / (wrap**2).sum())).sum(axis=-1)
        labels, _ = scipy.ndimage.label(_fast_with_cores(speed))
        sizes = np.bincount(labels.ravel())
        for label, tight in enumerate(scipy.ndimage.find_objects(labels), 1):
            box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in tight)
            if sizes[label] >= _FEWEST:
                region = labels[box] == label
                if (
                    _is_a_wrap_off(region, speed[box])
                    and not _has_boundary_layer(region, speed[box], magnitude[:, 0][box])
                    and _may_add(wrap, region, vectors[box])
                ):
                    vectors[box][region] += wrap
    return velocity


def _fast_with_cores(speed: Array) -> Array:
    """An aliased core may look slow, but is reached with no jump."""
    fast = speed > _FAST
    labels, count = scipy.ndimage.label(~fast)
    border = scipy.ndimage.binary_dilation(fast) & ~fast
    votes = np.bincount(labels[border], np.sign(speed[border] - _FAST / 2), count + 1)
    return np.asarray(fast | (votes > 0)[labels])


def _is_a_wrap_off(region: Array, speed: Array) -> bool:
    # A face of the grid is no wall.
    walled = [i for i, frame in enumerate(region) if frame.any() and not frame.all()]
    if not walled:
        return False
    region, speed = region[walled], speed[walled]
    depth = np.array([scipy.ndimage.distance_transform_edt(frame) for frame in region])
    cross = scipy.ndimage.generate_binary_structure(3, 1)[None]
    beyond = scipy.ndimage.maximum_filter(np.where(region, -np.inf, speed), footprint=cross)
    rim, core = speed[depth == 1], speed[depth >= np.quantile(depth[region], 0.8)]
    if (rim - beyond[depth == 1] > _JUMP).mean() < _LEAST_OF_RIM or np.median(core) < 0:
        return False
    fall = np.median(core) - np.median(rim)
    fall = _CONTINUED * (fall - np.clip(fall, -_RIPPLE, _RIPPLE))
    return bool(np.median(rim) - max(fall, -_MOST_RISE) > 0.5)


def _has_boundary_layer(region: Array, speed: Array, magnitude: Array) -> bool:
    """Pulsatile flow can be fastest near the wall, but passes through the speeds in between.

    A voxel that a slipping wall divides has such a speed too, but its parts cancel, which dims it.
    """
    cross = scipy.ndimage.generate_binary_structure(3, 1)[None]
    rim = region & scipy.ndimage.binary_dilation(~region, cross)
    around = ~region & scipy.ndimage.binary_dilation(region, cross)
    blood, own = np.median(magnitude[region]), magnitude[around]
    alike = np.minimum(own, blood) > _UNDIMMED * np.maximum(own, blood)
    return bool((alike & (speed[around] > _MOVING)).sum() > _LEAST_LINED * rim.sum())


def _may_add(wrap: Array, region: Array, vectors: Array) -> bool:
    """Not against the wall's direction, nor against the other cardiac phases."""
    if len(wrap) > 1 and 1 not in region.shape[1:]:
        across = np.cross(np.median(vectors[region], axis=0), wrap / np.linalg.norm(wrap))
        if np.linalg.norm(across) > _OBLIQUE:
            return False
    before, after = (
        np.linalg.norm(np.diff(v, axis=0), axis=-1).sum(dtype=float)
        for v in (vectors, vectors + region[..., None] * wrap)
    )
    return bool(after <= 1.05 * before)

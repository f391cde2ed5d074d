"""Chooses the wrap of a vessel whose velocity jumps by about venc all along its wall.

Such a jump is as long in one direction as in the other, so continuity cannot tell. A layer of
slower blood at the wall can, and so can the profile, as a jet is fastest in its core. Where neither
does, the slower reading stands. Speeds here are in wraps, so venc is 0.5.
"""

from collections.abc import Iterator

import numpy as np
import scipy  # type: ignore[import-untyped]

from ..._core.arrays import Array
from .encoding import Encoding

_FAST = 0.25
_JUMP, _LEAST_OF_RIM = 0.15, 0.9  # A region slips if that much of its rim has such a jump.
# How many times the rise from the core is continued past the wall, and the most that this adds.
_CONTINUED, _MOST_RISE = 3, 0.2
_RIPPLE = 0.015  # Ringing beside a wall can make such a rise.
_OBLIQUE = 0.1  # In venc. Beyond it, a wrap turns the flow into the wall, which the cuts have seen.
_FLAT = 0.2  # The middle layer of a flat core has less of the rise. A parabola's has about 0.4.
_FAINT = 0.25  # Of the blood's magnitude. A fainter voxel's speed may be noise.
_FEWEST = 12  # Voxels.
# A layer's speed is that far from those of the tissue and of the blood inside it. Its signal is
# that share of the blood's away from any mixture of the two, along that share of the rim.
_DISTINCT, _UNMIXED, _LEAST_LINED = 0.05, 0.15, 0.1


def settle_slips(velocity: Array, magnitude: Array, encoding: Encoding) -> Array:
    """Takes the wrap off each vessel that may be reversing flow, and adds one to each aliased jet.

    `magnitude` is that of the dimmest encoding, in which the parts of a divided voxel cancel.
    """
    velocity = velocity.copy()
    vectors, slowest = (np.moveaxis(v, 1, -1) for v in (velocity, encoding.wrap(velocity)))
    for wrap in encoding.shortest_wraps():
        speed = _speed(slowest, wrap)
        for box, region in _regions((abs(vectors - slowest - wrap) < 0.5).all(axis=-1)):
            vessel = _Vessel.of(region, speed[box], magnitude[box])
            is_doubtful = vessel and vessel.may_reverse() and not vessel.is_opposed()
            if is_doubtful and _may_add(-wrap, region, vectors[box]):
                vectors[box][region] -= wrap
    before = vectors.copy()
    for wrap in encoding.shortest_wraps():
        speed = _speed(vectors, wrap)
        for box, region in _regions(_fast_with_cores(speed) & (vectors == before).all(axis=-1)):
            vessel = _Vessel.of(region, speed[box], magnitude[box])
            if vessel and vessel.is_a_wrap_off() and _may_add(wrap, region, vectors[box]):
                vectors[box][region] += wrap
    return velocity


def _speed(vectors: Array, wrap: Array) -> Array:
    """Against the direction of `wrap`."""
    return np.asarray(-(vectors * (wrap / (wrap**2).sum())).sum(axis=-1))


def _regions(mask: Array) -> Iterator[tuple[tuple[slice, ...], Array]]:
    """A box around each connected part, and the part within it."""
    labels, _ = scipy.ndimage.label(mask)
    sizes = np.bincount(labels.ravel())
    for label, tight in enumerate(scipy.ndimage.find_objects(labels), 1):
        if sizes[label] >= _FEWEST:
            box = tuple(slice(max(side.start - 2, 0), side.stop + 2) for side in tight)
            yield box, labels[box] == label


def _fast_with_cores(speed: Array) -> Array:
    """An aliased core may look slow, but is reached with no jump."""
    fast = speed > _FAST
    labels, count = scipy.ndimage.label(~fast)
    border = scipy.ndimage.binary_dilation(fast) & ~fast
    votes = np.bincount(labels[border], np.sign(speed[border] - _FAST / 2), count + 1)
    return np.asarray(fast | (votes > 0)[labels])


class _Vessel:
    """The frames in which a region has a wall. `depth` is 1 in its rim, and -1 just outside.

    The profile is read from the core to the inner layer, which is the last that no wall divides.
    """

    def __init__(self, depth: Array, speed: Array, magnitude: Array) -> None:
        self.depth, self.speed, self.magnitude = depth, speed, magnitude
        self.blood = float(np.median(magnitude[depth > 1]))
        self.least = _LEAST_LINED * int((depth == 1).sum())
        inside = depth[depth > 0]
        low, high, deepest = np.quantile(inside, [0.5, 0.7, 0.8], method="nearest")
        layers = depth >= deepest, (depth >= low) & (depth <= high), (depth > 1) & (depth <= 2)
        self.core, self.middle, self.inner, self.rim = (
            float(np.median(speed[part])) for part in (*layers, depth == 1)
        )
        self.edge = max(self.inner, self.rim)
        # A parabola is straight in the share of the vessel that lies deeper.
        deep, _, shallow = (float((inside > depth[part].mean()).mean()) for part in layers)
        self.reach = (1 - shallow) / max(shallow - deep, 0.2)

    @classmethod
    def of(cls, region: Array, speed: Array, magnitude: Array) -> "_Vessel | None":
        """None unless the region has an inside, and its speed jumps all along its wall."""
        # A face of the grid is no wall.
        frames = [i for i, frame in enumerate(region) if frame.any() and not frame.all()]
        if not frames:
            return None
        region, speed = region[frames], speed[frames]
        distance = scipy.ndimage.distance_transform_edt
        depth = np.array([distance(frame) - distance(~frame) for frame in region])
        beyond = scipy.ndimage.minimum_filter(np.where(region, np.inf, speed), (1, 5, 5, 5))
        slips = ((speed - beyond)[depth == 1] > _JUMP).mean() >= _LEAST_OF_RIM
        return cls(depth, speed, magnitude[frames]) if slips and depth.max() > 1 else None

    def is_a_wrap_off(self) -> bool:
        """Whether the profile, continued past the wall, ends slower with a wrap."""
        rise = self.inner - self.core
        rise -= float(np.clip(rise, -_RIPPLE, _RIPPLE))
        wall = self.inner + rise * self.reach
        wall = max(wall, self.rim) if rise > 0 else min(wall, self.rim)
        is_beyond = self.core >= 0 and wall + min(_CONTINUED * rise, _MOST_RISE) > 0.5
        return is_beyond and not self.may_reverse()

    def may_reverse(self) -> bool:
        """Pulsatile flow can be fastest near the wall, around a flat core or in a slow lining."""
        rise = self.edge - self.core
        is_flat = rise > _RIPPLE and self.middle - self.core < _FLAT * rise
        return is_flat or self._lining() > self.least

    def is_opposed(self) -> bool:
        """Whether blood flows the other way around it, as around the aliased core of a pipe."""
        around = (self.depth == -1) & (self.magnitude > _FAINT * self.blood)
        return bool((self.speed[around] < -_FAST / 2).sum() > self.least)

    def _lining(self) -> int:
        """How many voxels on the wall hold slower blood.

        In the complex plane, a voxel that a slipping wall divides lies on the chord from the
        tissue's signal to the blood's. Speeds in between take it beyond that chord.
        """
        depth, speed, magnitude, blood = self.depth, self.speed, self.magnitude, self.blood
        tissue = np.median(magnitude[(depth < 0) & (depth >= -2)])
        chord = blood * np.exp(2j * np.pi * self.edge) - tissue
        near = (abs(depth) == 1) & (speed > _DISTINCT) & (speed < self.inner - _DISTINCT)
        signal = magnitude[near] * np.exp(2j * np.pi * speed[near])
        return int((((tissue - signal) * chord.conj()).imag > _UNMIXED * blood * abs(chord)).sum())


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

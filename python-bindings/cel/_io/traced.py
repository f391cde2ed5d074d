"""Lists a scanner's non-Cartesian readouts, and their trajectory, frame by frame."""

import math

import numpy as np

from .._core.arrays import Array
from .._core.stored import Stored
from .dimensions import Box, on_demand
from .formats import Refusal, check_claim
from .readouts import Readouts


class Listing:
    """Its arrays have `readouts.AXES`, with samples along x and a frame's readouts along y."""

    def __init__(self, raw: Readouts) -> None:
        self._raw = raw
        self._heads = heads = raw.imaging()
        if not len(heads):
            raise Refusal("has no kspace lines")
        frames, coils = raw.extents(heads)
        keys = np.ravel_multi_index(tuple(heads["frame"].T), frames)
        order = np.argsort(keys, kind="stable")
        self._rows = np.empty(len(keys), int)
        self._rows[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
        lengths = heads["samples"] - heads["discard"].sum(axis=1)
        if lengths.min() < 1:
            raise Refusal("discards all the samples of a readout")
        self._shape = (*frames, coils, 1, int(self._rows.max()) + 1, int(lengths.max()))
        check_claim(self._shape, 8, 8 * coils * int(heads["samples"].sum()))

    def kspace(self) -> Stored:
        def read(box: Box) -> Array:
            extents = [part.stop - part.start for part in box[:5]]
            result = np.zeros((*extents, *self._shape[5:]), np.complex64)
            frames = self._heads["frame"] - np.array([part.start for part in box[:5]])
            own = ((frames >= 0) & (frames < extents)).all(axis=1)
            heads = self._heads[own]
            lines = zip(self._raw.fetch(heads), heads, frames[own], self._rows[own], strict=True)
            for samples, head, frame, row in lines:
                kept = _kept(samples, head)
                result[*frame, :, 0, row, : kept.shape[1]] = kept
            return result[(slice(None),) * 5 + box[5:]]

        return on_demand(self._shape, np.dtype(np.complex64), read)

    def trajectory(self) -> Array:
        """With x, y and z for the coils, in cycles across the field of view if the units show."""
        heads, protocol, trace = self._heads, self._raw.protocol, self._raw.trace
        if trace is None or (count := int(heads["traced"].min())) < 2:
            raise Refusal(
                f"has a {protocol.path} trajectory, which its readouts do not carry; "
                "give it with --trajectory"
            )
        # The third component of a slice is a weight, by Gadgetron's convention.
        count = min(count, 2 + (protocol.matrix[2] > 1))
        k = np.zeros((*self._shape[:5], 3, *self._shape[6:]), np.float32)
        for points, head, row in zip(trace(heads), heads, self._rows, strict=True):
            if points.size != math.prod(shape := (int(head["samples"]), int(head["traced"]))):
                raise Refusal(f"a readout of {shape[0]} samples has a trajectory of {points.size}")
            kept = _kept(points.reshape(shape).T[:count], head)
            k[*head["frame"], :count, 0, row, : kept.shape[1]] = kept
        reach = abs(k[..., :2, :, :, :]).max()
        if 0.4 < reach <= 0.51:  # Cycles per voxel.
            k *= np.reshape(protocol.matrix, (3, 1, 1, 1))
        elif reach > 0.75 * max(protocol.matrix[:2]):  # Across the oversampled field of view.
            k[..., :2, :, :, :] /= protocol.oversampling
        if count == 2 and protocol.matrix[2] > 1:  # A stack, whose counter gives z.
            centre = protocol.centre[1] or protocol.matrix[2] // 2
            k[*heads["frame"].T, 2, 0, self._rows] = heads["line"][:, 1:] - centre
        return k


def _kept(rows: Array, head: Array) -> Array:
    pre, post = head["discard"]
    return rows[:, pre : rows.shape[1] - post]

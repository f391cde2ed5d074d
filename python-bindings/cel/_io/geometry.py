"""Where a scan's voxels lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._core.arrays import Array

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_NEAR = 0.02  # In millimetres.


@dataclass(frozen=True)
class Geometry:
    """Describes the volume that `Scan.volume` returns. What a file does not tell is None."""

    # Millimetres between voxels along x, y and z, where z runs across 2-D slices.
    voxel_size: tuple[float, ...] | None = None
    # 4 x 4, from a voxel's (x, y, z, 1) to millimetres towards the right, anterior and superior.
    affine: Array | None = None
    # The slices' indices in the order in which they lie along z.
    slice_order: tuple[int, ...] | None = None

    def resized(
        self, voxel_size: Sequence[float], shape: Sequence[int], new: Sequence[int] | None = None
    ) -> "Geometry":
        """With other voxels, about the centre of a volume of this shape, which may become `new`."""
        affine = self.affine
        if affine is not None:
            axes = affine[:3, :3] * voxel_size / np.linalg.norm(affine[:3, :3], axis=0)
            centre = np.array(shape) // 2
            affine = _affine(axes, np.array(new or shape) // 2, (affine @ [*centre, 1])[:3])
        return replace(self, voxel_size=tuple(voxel_size), affine=affine)


def locate(
    shape: Sequence[int],
    voxel_size: tuple[float, ...] | None,
    slices: Array,
    positions: Array,
    directions: Array,
    *,
    mirrored: bool,
) -> Geometry:
    """The geometry of slices or slabs of `shape`, given by their indices in rising order.

    Each has the position of its centre, and the directions of x, y and z as rows, all in DICOM's
    patient coordinates. If `mirrored`, the image runs against the directions that are encoded.
    """
    positions, directions = positions.astype(float), directions.astype(float)
    if not (np.isfinite(positions).all() and np.isfinite(directions).all()):
        return Geometry(voxel_size)
    frame, offsets = directions[0], positions - positions[0]
    if not np.allclose(directions, frame, atol=1e-3):
        return Geometry(voxel_size)
    oriented = np.allclose(frame @ frame.T, np.eye(3), atol=1e-3)
    frame = frame / np.linalg.norm(frame, axis=1, keepdims=True) if oriented else frame
    normal = frame[2] if oriented else np.linalg.svd(offsets, full_matrices=False)[2][0]
    if not oriented and normal[abs(normal).argmax()] < 0:
        normal = -normal
    heights, places, order = offsets @ normal, slices, None
    if len(slices) > 1:
        if np.diff(np.sort(heights)).min() < _NEAR:
            return Geometry(voxel_size)
        if slices[-1] < len(slices):
            order = tuple(np.argsort(heights).tolist())
            places = np.argsort(order)
    if voxel_size is None or (shape[2] > 1 and slices[-1]):
        return Geometry(voxel_size, None, order)

    axes = frame.T * voxel_size * (-1 if mirrored else 1)
    if shape[2] == 1:
        steps = places - places[0]
        spacing = heights[-1] / steps[-1] if len(slices) > 1 else voxel_size[2]
        if not np.allclose(offsets, np.outer(steps * spacing, normal), atol=_NEAR):
            return Geometry(voxel_size, None, order)
        voxel_size = (*voxel_size[:2], round(abs(float(spacing)), 4))
        axes[:, 2] = spacing * normal
    centre = np.array(shape) // 2 + [0, 0, places[0]]
    affine = _LPS_TO_RAS @ _affine(axes, centre, positions[0])
    return Geometry(voxel_size, affine if oriented else None, order)


def _affine(axes: Array, voxel: Array, position: Array) -> Array:
    return np.vstack([np.column_stack([axes, position - axes @ voxel]), [0, 0, 0, 1]])

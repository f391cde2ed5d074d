"""Where a scan's voxels lie."""

from dataclasses import dataclass

from .._arrays import Array


@dataclass(frozen=True)
class Geometry:
    """Describes the volume that `Scan.volume` returns. What a file does not tell is None."""

    # Millimetres between voxels along x, y and z, where z runs across 2-D slices.
    voxel_size: tuple[float, ...] | None = None
    # 4 x 4, from a voxel's (x, y, z, 1) to millimetres towards the right, anterior and superior.
    affine: Array | None = None
    # The slices' indices in the order in which they lie along z.
    slice_order: tuple[int, ...] | None = None

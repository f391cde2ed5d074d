"""NIfTI files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ._arrays import Array
from ._formats import Refusal, library


def write_nifti(file: Path, array: Array, voxel_size: Sequence[float] | None = None) -> None:
    sizes = np.array([1.0] if voxel_size is None else voxel_size, float)
    if sizes.ndim != 1 or not 1 <= len(sizes) <= 3 or not ((sizes > 0) & (sizes < np.inf)).all():
        raise Refusal(f"a voxel size is one to three positive numbers, not {voxel_size}")
    if not 1 <= array.ndim <= 7:
        raise Refusal(f"NIfTI takes from 1 to 7 axes, not shape {array.shape}")
    if voxel_size is not None and len(sizes) < min(array.ndim, 3):
        raise Refusal(f"shape {array.shape} needs {min(array.ndim, 3)} voxel sizes")
    array = array.astype({"?": "u1", "e": "f4"}.get(array.dtype.char, array.dtype), copy=False)
    affine = np.diag([*sizes, *[1.0] * (4 - len(sizes))])
    image = library("nibabel").Nifti1Image(array, affine, dtype=array.dtype)
    image.header.set_xyzt_units("unknown" if voxel_size is None else "mm")
    image.to_filename(file)

"""Writes a result from BART's dimensions, in the order of axes usual for the file's format."""

from pathlib import Path

import numpy as np

from .._core.arrays import Array
from .._io.dimensions import COIL, PHASE, RANK, SLICE
from .._io.files import format_of, replace, save
from .._io.geometry import Geometry
from .._io.nifti import write_nifti


def as_volume(result: Array, geometry: Geometry) -> Array:
    """As `geometry` describes it: slices in order of position, and if 2-D, along z."""
    if geometry.slice_order is not None:
        result = result.take(geometry.slice_order, SLICE)
    return result.swapaxes(2, SLICE) if result.shape[2] == 1 else result


def save_result(
    file: Path, result: Array, geometry: Geometry, order: list[int], components: int | None
) -> None:
    """`order` is that of x, y and z in a NumPy or HDF5 file.

    `components` is the axis, if any, that holds a vector, such as a velocity.
    """
    kind = format_of(file)
    if kind == ".cfl":
        return save(file, result)
    if kind == ".nii":
        return _save_nifti(file, as_volume(result, geometry), geometry, components)
    space = [a for a in (range(COIL) if kind == ".mat" else order) if result.shape[a] > 1]
    frames = [a for a in range(COIL, RANK) if result.shape[a] > 1]
    result = _picked(result, space + frames if kind == ".mat" else frames[::-1] + space)
    if kind == ".png":
        result = np.atleast_2d(result[(0,) * len(frames)])
        if result.ndim == 3:
            result = result.take(min(result.shape) // 2, np.argmin(result.shape))
    return save(file, result)


def _save_nifti(file: Path, volume: Array, geometry: Geometry, components: int | None) -> None:
    """NIfTI has time in its fourth axis and a vector in its fifth."""
    frames = [a for a in range(COIL, RANK) if volume.shape[a] > 1]
    vector = components in frames and len(frames) > 1
    if components is not None and vector:
        # Slices of a volume and repetitions are less like time than cardiac phases are.
        frames.remove(components)
        frames.sort(key=lambda a: a != PHASE)
        frames.insert(1, components)
    values = _picked(abs(volume) if volume.dtype.kind == "c" else volume, [0, 1, 2, *frames])
    affine = geometry.affine
    sizes = geometry.voxel_size if affine is None else None
    replace(file, lambda draft: write_nifti(draft, values, sizes, affine, vector=vector))


def _picked(array: Array, axes: list[int]) -> Array:
    """With these axes in this order, and without the others, which have size 1."""
    array = array.transpose(*axes, *(a for a in range(RANK) if a not in axes))
    return array.reshape(array.shape[: max(len(axes), 1)])

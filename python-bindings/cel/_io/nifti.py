"""NIfTI files."""

import contextlib
import gzip
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array
from .formats import Refusal, check_claim, check_numbers, check_size, library

_LONGEST = 32767  # Of an axis in NIfTI-1.
_MILLIMETRES = {1: 1e3, 2: 1.0, 3: 1e-3}  # In each unit of length, by its code.


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[tuple[Any, io.BufferedIOBase]]:
    nibabel = library("nibabel")
    log = nibabel.imageglobals.logger
    quiet, log.disabled = log.disabled, True  # It reports what it repairs, or raises anyway.
    try:
        with gzip.open(file) if _is_compressed(file) else file.open("rb") as stream:
            second = nibabel.Nifti2Header.may_contain_header(stream.read(540))
            stream.seek(0)
            reader = nibabel.Nifti2Image if second else nibabel.Nifti1Image
            yield reader.from_file_map(reader.make_file_map({"image": stream}), mmap=False), stream
    finally:
        log.disabled = quiet


def _is_compressed(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def read_nifti(file: Path, name: str | None) -> Array:
    """Scaled by the header's slope and intercept, if it has them."""
    with _opened(file) as (image, stream):
        stored, size = image.dataobj, file.stat().st_size
        check_numbers(stored.dtype)
        if _is_compressed(file):
            check_claim(stored.shape, stored.dtype.itemsize, size)
        else:
            check_size(stored.shape, stored.dtype.itemsize, max(size - stored.offset, 0))
        array = np.asarray(stored)
        stream.read(1 << 20)  # Gzip compares its checksum only at the end.
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def read_geometry(file: Path) -> tuple[tuple[float, ...] | None, Array | None]:
    """The voxel size and the affine in millimetres, each if the header knows it."""
    with _opened(file) as (image, _):
        header = image.header
        unit = _MILLIMETRES.get(int(header["xyzt_units"]) & 7)
        sizes = header["pixdim"][1:4]
        oriented = (header["sform_code"] or header["qform_code"]) and np.isfinite(
            image.affine
        ).all()
        affine = np.diag([unit or 1] * 3 + [1]) @ image.affine if oriented else None
    known = unit or oriented or (sizes != 1).any()
    return tuple((sizes * (unit or 1)).tolist()) if known else None, affine


def write_nifti(
    file: Path,
    array: Array,
    voxel_size: Sequence[float] | None = None,
    affine: ArrayLike | None = None,
    *,
    vector: bool = False,
) -> None:
    """Without `affine` the orientation is marked as unknown. A `vector` is along the fifth axis."""
    if not 1 <= array.ndim <= 7 or not array.size:
        raise Refusal(f"NIfTI takes from 1 to 7 axes, none empty, not shape {array.shape}")
    nibabel, array = library("nibabel"), _portable(array)
    writer = nibabel.Nifti1Image if max(array.shape) <= _LONGEST else nibabel.Nifti2Image
    image = writer(array, None, dtype=array.dtype)
    if affine is not None:
        if voxel_size is not None:
            raise Refusal("an affine holds the voxel size, so give only one of them")
        _orient(image, affine)
    elif voxel_size is not None:
        image.header["pixdim"][1:4] = _checked_sizes(voxel_size, array.shape)
    image.header.set_xyzt_units("unknown" if voxel_size is affine is None else "mm")
    if vector:
        image.header.set_intent("vector")
    image.to_filename(file)


def _portable(array: Array) -> Array:
    """The same values in a type that FSL and SPM read, as neither takes 64-bit integers."""
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind in "iu" and size == 8:
        low, high = int(array.min()), int(array.max())
        if max(-low, high) > 2**53:
            raise Refusal(f"integers from {low} to {high} fit no type that NIfTI's readers take")
        return array.astype(np.int32 if -(2**31) <= low <= high < 2**31 else np.float64)
    wider = {"?": "u1", "e": "f4", "g": "f8", "G": "c16"}
    return array.astype(wider.get(array.dtype.char, array.dtype.newbyteorder("=")), copy=False)


def _checked_sizes(voxel_size: Sequence[float], shape: tuple[int, ...]) -> list[float]:
    sizes = np.array(voxel_size, float)
    if sizes.ndim != 1 or not 1 <= len(sizes) <= 3 or not ((sizes > 0) & (sizes < np.inf)).all():
        raise Refusal(f"a voxel size is one to three positive numbers, not {voxel_size}")
    if len(sizes) < min(len(shape), 3):
        raise Refusal(f"shape {shape} needs {min(len(shape), 3)} voxel sizes")
    return [*sizes, 1.0, 1.0][:3]


def _orient(image: Any, affine: ArrayLike) -> None:
    matrix = np.array(affine, float)
    fits = matrix.shape == (4, 4) and np.isfinite(matrix).all()
    if not (fits and (matrix[3] == [0, 0, 0, 1]).all() and np.linalg.det(matrix)):
        raise Refusal("an affine is an invertible 4 x 4 matrix whose last row is 0, 0, 0, 1")
    axes = matrix[:3, :3] / np.linalg.norm(matrix[:3, :3], axis=0)
    # FSL and SPM prefer the sform, and ITK the qform, which cannot hold a shear.
    image.set_qform(matrix, "scanner" if np.allclose(axes.T @ axes, np.eye(3), atol=1e-3) else 0)
    image.set_sform(matrix, "scanner")

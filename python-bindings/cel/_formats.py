"""A reader and a writer for each file format. None unpickles, and none trusts a header's sizes."""

import importlib
import math
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import numpy as np

from ._arrays import Array

BART_RANK = 16
LIBRARIES = {".h5": "h5py", ".mat": "scipy.io", ".nii": "nibabel"}
_MATLAB_TYPES = {"double": "float64", "single": "float32", "logical": "bool"} | {
    name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")
}


class Refusal(Exception):
    """What is wrong with a file, worded to follow its name."""


def library(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise Refusal(f"this format needs {package}; run: pip install {package}") from None


def check_size(
    shape: Sequence[int], itemsize: int, present: int | None = None, mapped: bool = False
) -> None:
    """Refuses more bytes than are `present` or, unless `mapped`, than the machine has."""
    needed = math.prod(shape) * itemsize
    claim = f"its header claims shape {tuple(shape)}, or {needed:,} bytes"
    if present is not None and needed > present:
        raise Refusal(f"is truncated: {claim}, but there are {present:,}")
    if not mapped and needed > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise Refusal(f"is too large: {claim}, which is more than this machine's memory")


def check_claim(shape: Sequence[int], itemsize: int, stored: int, mapped: bool = False) -> None:
    """`check_size`, for a format that compresses or leaves gaps, given the bytes that it holds."""
    check_size(shape, itemsize, mapped=mapped)
    # Deflate shrinks nothing by more than 1,032 times.
    if (needed := itemsize * math.prod(shape)) > max(1 << 30, 2000 * stored):
        raise Refusal(
            f"is too large: its header claims shape {tuple(shape)}, or {needed:,} bytes, "
            f"but it stores only {stored:,}"
        )


def choose(names: Collection[str], name: str | None) -> str:
    if name is None and len(names) == 1:
        return next(iter(names))
    if name is not None and name in names:
        return name
    if not names:
        raise Refusal("holds no array of numbers")
    problem = "holds several arrays" if name is None else f"has no array named {name!r}"
    listed = ", ".join(map(repr, sorted(names)[:20])) + ", ..." * (len(names) > 20)
    raise Refusal(f"{problem}; name one of {listed}")


def _check_numbers(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biufc":
        raise Refusal(f"holds values of type {dtype}, not numbers")


def _check_npy(stream: IO[bytes], size: int, mapped: bool = False) -> None:
    npy = np.lib.format
    first = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)
    _check_numbers(dtype)
    check_size(shape, dtype.itemsize, size - stream.tell(), mapped)


def _read_npy_stream(stream: IO[bytes], size: int) -> Array:
    _check_npy(stream, size)
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)


def map_npy(file: Path, name: str | None) -> Any:
    with file.open("rb") as stream:
        _check_npy(stream, file.stat().st_size, mapped=True)
    return np.load(file, "r")


def read_npy(file: Path, name: str | None) -> Array:
    with file.open("rb") as stream:
        return _read_npy_stream(stream, file.stat().st_size)


def write_npy(file: Path, array: Array) -> None:
    with file.open("wb") as stream:
        np.save(stream, array, allow_pickle=False)


def read_npz(file: Path, name: str | None) -> Array:
    import zipfile

    with zipfile.ZipFile(file) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        member = members[choose(members, name)]
        with archive.open(member) as stream:
            return _read_npy_stream(stream, member.file_size)


def write_npz(file: Path, arrays: dict[str, Array]) -> None:
    import zipfile

    # np.savez would take arrays named "file" and "allow_pickle" for its own arguments.
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.save(stream, array, allow_pickle=False)


def _bart_shape(header: Path) -> list[int]:
    with header.open(encoding="utf-8-sig", errors="replace") as stream:
        text = stream.read(1 << 20)
    found = re.search(r"^[ \t]*#[ \t]*Dimensions\s*\n([^#]*)", text, re.MULTILINE | re.IGNORECASE)
    if not found:
        raise Refusal(f"the header {header.name} has no '# Dimensions' line followed by sizes")
    sizes = found[1].split()
    if not sizes or not all(re.fullmatch(r"0*[1-9][0-9]{0,18}", size) for size in sizes):
        shown = " ".join(sizes)[:80]
        raise Refusal(f"the sizes in {header.name} must be positive integers, not {shown!r}")
    while len(sizes) > 1 and int(sizes[-1]) == 1:
        sizes.pop()
    if len(sizes) > BART_RANK:
        raise Refusal(f"the header {header.name} has {len(sizes)} sizes; BART has {BART_RANK}")
    return list(map(int, sizes))


def _bart_pair(file: Path) -> tuple[Path, Path]:
    header, data = (".HDR", ".CFL") if file.suffix.isupper() else (".hdr", ".cfl")
    return file.with_suffix(header), file.with_suffix(data)


def _check_cfl(file: Path, mapped: bool = False) -> tuple[Path, tuple[int, ...]]:
    header, data = _bart_pair(file)
    if header.exists() != data.exists():
        part = f"data file {data.name}" if header.exists() else f"header {header.name}"
        raise Refusal(f"its {part} is missing")
    shape, present = _bart_shape(header), data.stat().st_size
    check_size(shape, 8, present, mapped)
    if present > (needed := 8 * math.prod(shape)):
        raise Refusal(f"has {present:,} bytes, but its header's {tuple(shape)} needs {needed:,}")
    return data, tuple(shape)


def read_cfl(file: Path, name: str | None) -> Array:
    data, shape = _check_cfl(file)
    return np.fromfile(data, "<c8").reshape(shape, order="F")


def map_cfl(file: Path, name: str | None) -> Any:
    data, shape = _check_cfl(file, mapped=True)
    return np.memmap(data, "<c8", "r", shape=shape, order="F")


def write_cfl(file: Path, array: Array) -> None:
    if array.ndim > BART_RANK or not array.size:
        raise Refusal(f"BART takes up to {BART_RANK} axes, none empty, not shape {array.shape}")
    header, data = _bart_pair(file)
    header.write_text(f"# Dimensions\n{' '.join(map(str, array.shape or [1]))}\n")
    with np.errstate(over="raise"):
        np.ascontiguousarray(array.T, "<c8").tofile(data)


def _datasets(root: Any) -> dict[str, Any]:
    """The datasets of numbers, by path. MATLAB and ISMRMRD call the parts real and imag."""
    found = {}

    def visit(name: str, item: Any) -> None:
        dtype = getattr(item, "dtype", None)
        if dtype is not None and (dtype.kind in "biufc" or dtype.names == ("real", "imag")):
            found[name] = item

    root.visititems(visit)
    return found


def _read_dataset(dataset: Any) -> Array:
    if dataset.shape is None:
        raise Refusal(f"its dataset {dataset.name} is null")
    if dataset.is_virtual:
        check_size(dataset.shape, dataset.dtype.itemsize)
    else:
        check_claim(dataset.shape, dataset.dtype.itemsize, dataset.id.get_storage_size())
    array = np.asarray(dataset[()])
    if not array.dtype.names:
        return array
    result = np.empty(array.shape, np.result_type(array.dtype["real"], np.complex64))
    result.real, result.imag = array["real"], array["imag"]
    return result


def read_hdf5(file: Path, name: str | None) -> Array:
    from . import _ismrmrd

    with library("h5py").File(file, "r") as root:
        datasets = _datasets(root)
        raw = _ismrmrd.NAMES if _ismrmrd.is_raw(root) else ()
        chosen = "kspace" if raw and name is None else name and name.lstrip("/")
        chosen = choose([*raw, *datasets], chosen)
        return _ismrmrd.read(root, chosen) if chosen in raw else _read_dataset(datasets[chosen])


def open_hdf5(file: Path, name: str | None) -> Any:
    """A dataset, which keeps its file open; or None if it has to be assembled in memory."""
    from . import _ismrmrd

    root = library("h5py").File(file, "r")
    if _ismrmrd.is_raw(root):
        return None
    datasets = _datasets(root)
    dataset = datasets[choose(datasets, name and name.lstrip("/"))]
    if dataset.shape is None or dataset.dtype.names:
        return None
    if not dataset.is_virtual:
        check_claim(dataset.shape, dataset.dtype.itemsize, dataset.id.get_storage_size(), True)
    return dataset


def write_hdf5(file: Path, arrays: dict[str, Array]) -> None:
    with library("h5py").File(file, "w") as root:
        root.update(arrays)


def read_mat(file: Path, name: str | None) -> Array:
    matlab = library("scipy.io.matlab")
    with file.open("rb") as stream:
        if matlab.matfile_version(stream)[0] == 2:
            return _read_mat_hdf5(file, name)
        found = {n: (shape, c) for n, shape, c in matlab.whosmat(stream) if c in _MATLAB_TYPES}
        name = choose(found, name)
        shape, dtype = found[name][0], np.dtype(_MATLAB_TYPES[found[name][1]])
        check_claim(shape, dtype.itemsize, 8 * file.stat().st_size)
        array = np.asarray(matlab.loadmat(stream, variable_names=[name])[name])
    _check_numbers(array.dtype)
    # MATLAB stores whole numbers in the narrowest type that holds them.
    complex_type = np.result_type(dtype, np.complex64)
    return array.astype(complex_type if array.dtype.kind == "c" else dtype, copy=False)


def _read_mat_hdf5(file: Path, name: str | None) -> Array:
    with library("h5py").File(file, "r") as root:
        classes = {
            key: np.bytes_(dataset.attrs.get("MATLAB_class", b"")).decode()
            for key, dataset in _datasets(root).items()
            if not key.startswith("#") and "MATLAB_empty" not in dataset.attrs
        }
        name = choose([key for key in classes if classes[key] in _MATLAB_TYPES], name)
        array = _read_dataset(root[name]).T
    return array.astype(bool) if classes[name] == "logical" else array


def write_mat(file: Path, arrays: dict[str, Array]) -> None:
    for name in arrays:
        if not re.fullmatch(r"[A-Za-z]\w{0,62}", name, re.ASCII):
            raise Refusal(f"{name!r} is not a MATLAB name")
    with file.open("wb") as stream:
        library("scipy.io").savemat(stream, arrays)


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


def write_png(file: Path, array: Array) -> None:
    from matplotlib.image import imsave

    plane = array if array.ndim == 2 else array.squeeze()
    if plane.ndim != 2 or not plane.size:
        raise Refusal(f"a picture has two axes, not shape {array.shape}; pick a slice")
    if not np.isfinite(plane).all():
        raise Refusal("a picture cannot show NaN or infinity")
    plane = abs(plane) if plane.dtype.kind == "c" else plane.astype(float)
    imsave(file, plane, cmap="gray", vmin=min(plane.min(), 0), format="png")

"""Picks a file's format by its name, names the file in every error, and writes atomically."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _formats
from ._arrays import Array, as_array, is_ordinary
from ._errors import error
from ._expression import R
from ._stored import Source, Stored

FileName: TypeAlias = str | os.PathLike[str]

_READERS = {
    ".npy": _formats.read_npy,
    ".npz": _formats.read_npz,
    ".cfl": _formats.read_cfl,
    ".h5": _formats.read_hdf5,
    ".mat": _formats.read_mat,
}
_OPENERS = {".npy": _formats.map_npy, ".cfl": _formats.map_cfl, ".h5": _formats.open_hdf5}
_ARCHIVE_WRITERS = {
    ".npz": _formats.write_npz,
    ".h5": _formats.write_hdf5,
    ".mat": _formats.write_mat,
}
_WRITERS = {
    ".npy": _formats.write_npy,
    ".cfl": _formats.write_cfl,
    ".nii": _formats.write_nifti,
    ".png": _formats.write_png,
}
_ALIASES = {"": ".cfl", ".hdr": ".cfl", ".hdf5": ".h5", ".mrd": ".h5", ".nii.gz": ".nii"}


def load(path: FileName, name: str | None = None, *, allow_nan: bool = False) -> Array:
    """The array in a .npy, .npz, BART, HDF5 or MATLAB file, or the k-space in an ISMRMRD file.

    `name` picks one array from a file that holds several.
    """
    file, kind = _choose_reader(path, name)
    array = guarded(file, "read", lambda: _READERS[kind](file, name))
    return array if allow_nan else without_nan(file, array)


def open_stored(path: FileName, name: str | None = None) -> Source:
    """As `load`, but a .npy, BART or plain HDF5 array is read and checked only when indexed."""
    file, kind = _choose_reader(path, name)
    found = guarded(file, "read", lambda: _OPENERS[kind](file, name)) if kind in _OPENERS else None
    if found is None or not found.shape:
        return load(file, name)

    def read(index: object) -> Array:
        part = guarded(file, "read", lambda: np.asarray(found[index]))
        return without_nan(file, part, " of one share" * (part.size < found.size))

    return Stored(found.shape, found.dtype, read)


def _choose_reader(path: FileName, name: str | None) -> tuple[Path, str]:
    file = find(as_path(path))
    kind = format_of(file)
    if kind not in _READERS:
        raise error(f"{file}: cannot read this kind of file; use {', '.join(_READERS)} or .mrd")
    if name is not None and kind not in _ARCHIVE_WRITERS:
        raise error(f"{file}: holds one array, without a name, but {name!r} was asked for")
    return file, kind


def without_nan(file: Path, array: Array, where: str = "") -> Array:
    if not is_ordinary(array) and (bad := np.isnan(array)).any():
        first = tuple(map(int, np.unravel_index(bad.argmax(), bad.shape)))
        raise error(
            f"{file}: holds NaN in {bad.sum()} of {bad.size} samples{where}, first at {first}"
        )
    return array


def save(
    path: FileName,
    data: ArrayLike | Mapping[str, ArrayLike],
    *,
    voxel_size: Sequence[float] | None = None,
) -> None:
    """Replaces a .npy, .npz, BART, HDF5, MATLAB, NIfTI or PNG file, or else leaves it as it was.

    A dict stores several arrays in a .npz, HDF5 or MATLAB file, where a lone array is named
    "data". `voxel_size` gives a NIfTI file's spacing along the first axes, in millimetres.
    """
    file = as_path(path)
    kind = check_output(file)
    if voxel_size is not None and kind != ".nii":
        raise error(f"{file}: only NIfTI files store a voxel size")
    if kind in _ARCHIVE_WRITERS:
        named = data if isinstance(data, Mapping) else {"data": data}
        if not named or not all(isinstance(name, str) and name for name in named):
            raise error(f"{file}: needs at least one array, each named by a non-empty string")
        arrays = {name: as_array(value, f"{file}: {name!r}") for name, value in named.items()}
        return replace(file, lambda draft: _ARCHIVE_WRITERS[kind](draft, arrays))
    if isinstance(data, Mapping):
        raise error(f"{file}: holds one array; save a dict to a .npz, .h5 or .mat file")
    array = as_array(data, f"{file}: the data")
    write: Callable[[Path, Array], None] = _WRITERS[kind]
    if voxel_size is not None:
        write = functools.partial(_formats.write_nifti, voxel_size=voxel_size)
    return replace(file, lambda draft: write(draft, array))


def format_of(file: Path) -> str:
    """The usual suffix of the file's format."""
    suffix = ".nii.gz" if file.name.lower().endswith(".nii.gz") else file.suffix.lower()
    return _ALIASES.get(suffix, suffix)


def find(file: Path) -> Path:
    """BART names a pair without its suffixes, and the name may hold a dot, as in `ksp.r4`."""
    if file.suffix and format_of(file) != ".cfl" and not os.path.exists(file):
        for suffix in (".cfl", ".hdr"):
            if os.path.exists(f"{file}{suffix}"):
                return Path(f"{file}{suffix}")
    return file


def check_output(file: Path) -> str:
    """The format of a file to write. Commands ask before they start a long solve."""
    kind, known = format_of(file), [*_WRITERS, *_ARCHIVE_WRITERS]
    if kind not in known or file.suffix.lower() == ".mrd":
        raise error(f"{file}: cannot write this kind of file; use {', '.join(known)} or .nii.gz")
    if os.path.isdir(file):
        raise error(f"{file}: is a folder")
    if not os.path.isdir(file.parent):
        raise error(f"{file}: the folder {file.parent} does not exist")
    if kind in _formats.LIBRARIES:
        guarded(file, "write", lambda: _formats.library(_formats.LIBRARIES[kind]))
    return kind


def make_folder(folder: Path) -> None:
    """Also refuses one that takes no files, which would otherwise show only after a long solve."""
    import tempfile

    if folder.exists() and not folder.is_dir():
        raise error(f"{folder}: is not a folder")
    guarded(folder, "make", lambda: folder.mkdir(parents=True, exist_ok=True))
    guarded(folder, "write in", lambda: tempfile.TemporaryFile(dir=folder).close())


def replace(file: Path, write: Callable[[Path], object]) -> None:
    """Has `write` make the file, or a BART pair, in a scratch folder, and then moves it."""
    import tempfile

    def attempt() -> None:
        with tempfile.TemporaryDirectory(prefix=".cel-", dir=file.parent) as folder:
            write(Path(folder, file.name))
            for draft in sorted(Path(folder).iterdir()):
                draft.replace(file.with_name(draft.name))

    guarded(file, "write", attempt)


def guarded(file: Path, verb: str, action: Callable[[], R]) -> R:
    try:
        return action()
    except _formats.Refusal as cause:
        raise error(f"{file}: {cause}") from None
    except Exception as cause:  # The libraries report a damaged file with errors of every type.
        if isinstance(cause, OSError) and cause.errno:
            raise error(f"{file}: cannot {verb} it: {os.strerror(cause.errno)}") from None
        hint = "; it may be truncated or in another format" if verb == "read" else ""
        reason = str(cause) or type(cause).__name__
        raise error(f"{file}: cannot {verb} it{hint}: {reason}") from cause


def as_path(path: FileName) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise error(f"a file name must be a string or a path, not {type(path).__name__}")
    return Path(path)

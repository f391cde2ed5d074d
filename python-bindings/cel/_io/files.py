"""Picks a file's format by its name, names the file in every error, and writes atomically."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, as_array, is_ordinary, is_sparse
from .._core.errors import error
from .._core.expression import R
from .._core.stored import Source, Stored
from . import bart, formats, hdf5, matlab, nifti, npy, png, siemens
from .drafts import Drafts, is_stream

FileName: TypeAlias = str | os.PathLike[str]


class Format(NamedTuple):
    # Gives an array, which may be one of SciPy's sparse ones.
    read: Callable[[Path, str | None], Any] | None = None
    write: Callable[..., None] | None = None
    # Gives an object that reads as it is indexed, or None if the array has to be read whole.
    open: Callable[[Path, str | None], Any] | None = None
    # Whether arrays have names. If so, `write` takes a dict.
    named: bool = False
    library: str | None = None


_FORMATS = {
    ".npy": Format(npy.read_npy, npy.write_npy, npy.map_npy),
    ".npz": Format(npy.read_npz, npy.write_npz, named=True),
    ".cfl": Format(bart.read_cfl, bart.write_cfl, bart.map_cfl),
    ".h5": Format(hdf5.read_hdf5, hdf5.write_hdf5, hdf5.open_hdf5, named=True, library="h5py"),
    ".mat": Format(matlab.read_mat, matlab.write_mat, named=True, library="scipy.io"),
    ".nii": Format(nifti.read_nifti, nifti.write_nifti, library="nibabel"),
    ".dat": Format(siemens.read_siemens, named=True),
    ".png": Format(write=png.write_png),
}
_READERS = {kind: entry.read for kind, entry in _FORMATS.items() if entry.read}
_OPENERS = {kind: entry.open for kind, entry in _FORMATS.items() if entry.open}
_WRITERS = {kind: entry.write for kind, entry in _FORMATS.items() if entry.write}
_ALIASES = {"": ".cfl", ".hdr": ".cfl", ".hdf5": ".h5", ".mrd": ".h5", ".nii.gz": ".nii"}


def load(path: FileName, name: str | None = None, *, allow_nan: bool = False) -> Array:
    """The array in a .npy, .npz, BART, HDF5, MATLAB or NIfTI file, or the k-space in raw data.

    `name` picks one array from a file that holds several.
    """
    file, kind = _choose_reader(path, name)
    array: Array = guarded(file, "read", lambda: _READERS[kind](file, name))
    if is_sparse(array):
        array = guarded(file, "read", partial(formats.as_dense, array))
    return array if allow_nan else without_nan(file, array)


def load_operand(path: FileName, name: str | None, *, lazily: bool, allow_nan: bool = False) -> Any:
    """As `load` or `open_stored`, but a sparse matrix that is no mask stays sparse, for `A @ x`."""
    file, kind = _choose_reader(path, name)
    if lazily and kind in _OPENERS:
        return open_stored(file, name)
    found = guarded(file, "read", lambda: _READERS[kind](file, name))
    if not is_sparse(found):
        return found if allow_nan else without_nan(file, found)
    if found.dtype == bool or 1 in found.shape or found.ndim < 2:
        return without_nan(file, guarded(file, "read", partial(formats.as_dense, found)))
    without_nan(file, found.data, " that it stores")
    return found


def open_stored(path: FileName, name: str | None = None, *, allow_nan: bool = False) -> Source:
    """As `load`, but a .npy, BART or plain HDF5 array is read and checked only when indexed."""
    file, kind = _choose_reader(path, name)
    found = guarded(file, "read", lambda: _OPENERS[kind](file, name)) if kind in _OPENERS else None
    if found is None or not found.shape:
        return load(file, name, allow_nan=allow_nan)

    def read(index: object) -> Array:
        part = guarded(file, "read", lambda: np.asarray(found[index]))
        if allow_nan:
            return part
        return without_nan(file, part, " of one share" * (part.size < found.size))

    return Stored(found.shape, found.dtype, read)


def _choose_reader(path: FileName, name: str | None) -> tuple[Path, str]:
    file = find(as_path(path))
    kind = format_of(file)
    if kind == ".cfl" and os.path.isdir(file) and not any(map(os.path.isfile, files_of(file))):
        raise error(f"{file}: is a folder; name a file in it")
    if kind not in _READERS:
        guarded(file, "read", file.stat)
        raise error(f"{file}: cannot read this kind of file; use {', '.join(_READERS)} or .mrd")
    if name is not None and not _FORMATS[kind].named:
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
    affine: ArrayLike | None = None,
) -> None:
    """Replaces a .npy, .npz, BART, HDF5, MATLAB, NIfTI or PNG file, or else leaves it as it was.

    A dict stores several arrays in a .npz, HDF5 or MATLAB file, where a lone array is named
    "data". `voxel_size` gives a NIfTI file's spacing along the first axes, in millimetres, or
    `affine` takes its voxels to millimetres towards the right, anterior and superior.
    """
    file = as_path(path)
    kind = check_output(file)
    placed = voxel_size is not None or affine is not None
    if placed and kind != ".nii":
        raise error(f"{file}: only NIfTI files store a voxel size or an affine")
    if _FORMATS[kind].named:
        named = data if isinstance(data, Mapping) else {"data": data}
        if not named or not all(isinstance(name, str) and name for name in named):
            raise error(f"{file}: needs at least one array, each named by a non-empty string")
        arrays = {name: as_array(value, f"{file}: {name!r}") for name, value in named.items()}
        return replace(file, lambda draft: _WRITERS[kind](draft, arrays))
    if isinstance(data, Mapping):
        raise error(f"{file}: holds one array; save a dict to a .npz, .h5 or .mat file")
    array = as_array(data, f"{file}: the data")
    options = {"voxel_size": voxel_size, "affine": affine} if placed else {}
    return replace(file, lambda draft: _WRITERS[kind](draft, array, **options))


def format_of(file: Path) -> str:
    """The usual suffix of the file's format."""
    suffix = ".nii.gz" if file.name.lower().endswith(".nii.gz") else file.suffix.lower()
    return ".npy" if not suffix and is_stream(file) else _ALIASES.get(suffix, suffix)


def files_of(file: Path) -> list[Path]:
    """The files that an array of this name is kept in."""
    return list(bart.pair(file)) if file.name and format_of(file) == ".cfl" else [file]


def sources_of(file: Path) -> list[Path]:
    """All the files that reading this name may draw on."""
    parts = [file, *files_of(find(file))]
    with contextlib.suppress(Exception):  # Reading it will say what is wrong.
        if format_of(file) == ".h5":
            parts += hdf5.linked_files(file)
        elif format_of(find(file)) == ".cfl":
            parts.append(bart.samples_file(find(file)))
    return [part for part in parts if os.path.exists(part)]


def find(file: Path) -> Path:
    """BART names a pair without its suffixes, and the name may hold a dot, as in `ksp.r4`."""
    if file.suffix and format_of(file) != ".cfl" and not os.path.exists(file):
        for suffix in (".cfl", ".hdr"):
            if os.path.exists(f"{file}{suffix}"):
                return Path(f"{file}{suffix}")
    return file


def split_name(argument: str) -> tuple[Path, str | None]:
    """A command's FILE or FILE:NAME."""
    file, colon, name = argument.rpartition(":")
    if colon and os.path.isfile(file) and not os.path.exists(argument):
        return Path(file), name
    return find(Path(argument)), None


def check_output(file: Path) -> str:
    """The format of a file to write. Commands ask before they start a long solve."""
    kind, known = format_of(file), list(_WRITERS)
    if kind not in known or file.suffix.lower() == ".mrd":
        raise error(f"{file}: cannot write this kind of file; use {', '.join(known)} or .nii.gz")
    check_place(file)
    if kind == ".cfl":
        header, data = bart.pair(file)
        # Analyze and ENVI have headers of that suffix too.
        is_lone = header.is_file() and not data.exists()
        if is_lone and b"# Dimensions" not in guarded(header, "read", header.read_bytes):
            raise error(f"{header}: is not a BART header, and would be replaced; use another name")
    if module := _FORMATS[kind].library:
        guarded(file, "write", lambda: formats.library(module))
    return kind


def check_place(file: Path) -> None:
    if os.path.isdir(file):
        raise error(f"{file}: is a folder")
    if not os.path.isdir(file.parent):
        raise error(f"{file}: the folder {file.parent} does not exist")


def make_folder(folder: Path) -> None:
    """Also refuses one that takes no files, which would otherwise show only after a long solve."""
    if folder.exists() and not folder.is_dir():
        raise error(f"{folder}: is not a folder")
    guarded(folder, "make", lambda: folder.mkdir(parents=True, exist_ok=True))
    guarded(folder, "write in", lambda: tempfile.TemporaryFile(dir=folder).close())


def replace(file: Path, write: Callable[[Path], object]) -> None:
    """Has `write` make the file, or a BART pair, in a scratch folder, and then puts it in place."""
    replace_all({file: write})


def replace_all(writers: Mapping[Path, Callable[[Path], object]]) -> None:
    """As `replace`, for files that belong together. If one fails, all stay as they were."""
    with Drafts() as drafts:
        written: dict[Path, Path] = {}
        for file, write in writers.items():
            draft = guarded(file, "write", partial(drafts.begin, file))
            guarded(file, "write", partial(write, draft))
            written |= {part: file.with_name(part.name) for part in sorted(draft.parent.iterdir())}
        for draft, file in written.items():
            guarded(file, "write", partial(drafts.place, draft, file))


def guarded(file: Path, verb: str, action: Callable[[], R]) -> R:
    try:
        return action()
    except formats.Refusal as cause:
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

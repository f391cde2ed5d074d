"""NumPy's .npy and .npz files."""

from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from .._core.arrays import Array
from .formats import as_csr, check_claim, check_numbers, check_size, choose, library


def _check_npy(stream: IO[bytes], size: int, mapped: bool = False) -> None:
    npy = np.lib.format
    first = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)
    check_numbers(dtype)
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
        # Given a real file, NumPy writes with `tofile`, which ignores a failure of its last block.
        np.save(SimpleNamespace(write=stream.write), array, allow_pickle=False)


def read_npz(file: Path, name: str | None) -> Any:
    """An array, or the sparse one that SciPy's `save_npz` wrote."""
    import zipfile

    with zipfile.ZipFile(file) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        if name is None and members.keys() >= {"format", "shape", "data"}:
            for member in members.values():
                check_claim([member.file_size], 1, member.compress_size)
            return as_csr(library("scipy.sparse").load_npz(file))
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

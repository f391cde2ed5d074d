"""The NumPy, BART and PNG formats, and the checks that the readers of all formats share.

No reader unpickles, and none trusts a header's sizes.
"""

import importlib
import math
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import IO, Any

import numpy as np

from .._core.arrays import Array

BART_RANK = 16
_MAX_DENSE_BYTES = 2**32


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
    raise no_choice(names, name)


def no_choice(names: Collection[str], name: str | None) -> Refusal:
    if not names:
        return Refusal("holds no array of numbers")
    problem = "holds several arrays" if name is None else f"has no array named {name!r}"
    return Refusal(f"{problem}; {advise(names)}")


def advise(names: Collection[str]) -> str:
    return "name one of " + ", ".join(map(repr, sorted(names)[:20])) + ", ..." * (len(names) > 20)


def check_numbers(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biufc":
        raise Refusal(f"holds values of type {dtype}, not numbers")


def as_csr(matrix: Any) -> Any:
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # SciPy would follow a bad index out of its array.
    return library("scipy.sparse").csr_array(matrix)


def as_dense(matrix: Any) -> Array:
    if (size := math.prod(matrix.shape) * matrix.dtype.itemsize) > _MAX_DENSE_BYTES:
        raise Refusal(
            f"its sparse matrix of shape {matrix.shape} would take {size:,} bytes as an array; "
            "read it with SciPy, which keeps it sparse"
        )
    return np.asarray(matrix.toarray())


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


def _bart_section(header: Path, title: str, body: str) -> re.Match[str] | None:
    with header.open(encoding="utf-8-sig", errors="surrogateescape") as stream:
        text = stream.read(1 << 20)
    return re.search(rf"^[ \t]*#[ \t]*{title}\s*\n({body})", text, re.MULTILINE | re.IGNORECASE)


def bart_samples(file: Path) -> Path:
    """The file of samples, which a header may name in its section '# Data'."""
    header, data = bart_pair(file)
    found = _bart_section(header, "Data", r"[^#\s].*") if header.is_file() else None
    return header.parent / found[1].strip() if found else data


def _bart_shape(header: Path) -> list[int]:
    found = _bart_section(header, "Dimensions", "[^#]*")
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


def bart_pair(file: Path) -> tuple[Path, Path]:
    header, data = (".HDR", ".CFL") if file.suffix.isupper() else (".hdr", ".cfl")
    return file.with_suffix(header), file.with_suffix(data)


def _check_cfl(file: Path, mapped: bool = False) -> tuple[Path, tuple[int, ...]]:
    header, data = bart_pair(file)[0], bart_samples(file)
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
    header, data = bart_pair(file)
    header.write_text(f"# Dimensions\n{' '.join(map(str, array.shape or [1]))}\n")
    with np.errstate(over="raise"):
        data.write_bytes(np.ascontiguousarray(array.T, "<c8").data)


def write_png(file: Path, array: Array) -> None:
    from matplotlib.image import imsave

    plane = array if array.ndim == 2 else array.squeeze()
    if plane.ndim != 2 or not plane.size:
        raise Refusal(f"a picture has two axes, not shape {array.shape}; pick a slice")
    if not np.isfinite(plane).all():
        raise Refusal("a picture cannot show NaN or infinity")
    plane = abs(plane) if plane.dtype.kind == "c" else plane.astype(float)
    imsave(file, plane, cmap="gray", vmin=min(plane.min(), 0), format="png")

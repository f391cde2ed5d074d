"""BART's pairs of files: a .hdr with the sizes, and a .cfl with the samples."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from .._core.arrays import Array
from .formats import Refusal, check_size

_MAX_RANK = 16


def _section(header: Path, title: str, body: str) -> re.Match[str] | None:
    with header.open(encoding="utf-8-sig", errors="surrogateescape") as stream:
        text = stream.read(1 << 20)
    return re.search(rf"^[ \t]*#[ \t]*{title}\s*\n({body})", text, re.MULTILINE | re.IGNORECASE)


def samples_file(file: Path) -> Path:
    """The file of samples, which a header may name in its section '# Data'."""
    header, data = pair(file)
    found = _section(header, "Data", r"[^#\s].*") if header.is_file() else None
    return header.parent / found[1].strip() if found else data


def _shape(header: Path) -> list[int]:
    found = _section(header, "Dimensions", "[^#]*")
    if not found:
        raise Refusal(f"the header {header.name} has no '# Dimensions' line followed by sizes")
    sizes = found[1].split()
    if not sizes or not all(re.fullmatch(r"0*[1-9][0-9]{0,18}", size) for size in sizes):
        shown = " ".join(sizes)[:80]
        raise Refusal(f"the sizes in {header.name} must be positive integers, not {shown!r}")
    while len(sizes) > 1 and int(sizes[-1]) == 1:
        sizes.pop()
    if len(sizes) > _MAX_RANK:
        raise Refusal(f"the header {header.name} has {len(sizes)} sizes; BART has {_MAX_RANK}")
    return list(map(int, sizes))


def pair(file: Path) -> tuple[Path, Path]:
    header, data = (".HDR", ".CFL") if file.suffix.isupper() else (".hdr", ".cfl")
    return file.with_suffix(header), file.with_suffix(data)


def _check_cfl(file: Path, mapped: bool = False) -> tuple[Path, tuple[int, ...]]:
    header, data = pair(file)[0], samples_file(file)
    if header.exists() != data.exists():
        part = f"data file {data.name}" if header.exists() else f"header {header.name}"
        raise Refusal(f"its {part} is missing")
    shape, present = _shape(header), data.stat().st_size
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
    if array.ndim > _MAX_RANK or not array.size:
        raise Refusal(f"BART takes up to {_MAX_RANK} axes, none empty, not shape {array.shape}")
    header, data = pair(file)
    header.write_text(f"# Dimensions\n{' '.join(map(str, array.shape or [1]))}\n")
    with np.errstate(over="raise"):
        data.write_bytes(np.ascontiguousarray(array.T, "<c8").data)

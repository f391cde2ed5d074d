"""What a rank says of an array that all should hold, so that they can compare it."""

import mmap
import os
import zlib
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array


class Summary(NamedTuple):
    text: str
    is_final: bool  # Otherwise equal arrays may have other summaries, and `checksum` decides.


def summarise(array: Array, dtype: np.dtype[Any]) -> Summary:
    """Reads neither a file nor the repeats of a broadcast."""
    core = array[(..., *(slice(None if step else 1) for step in array.strides))]
    if core.size == 1:
        with np.errstate(over="ignore"):
            return Summary(str(core.astype(dtype).reshape(())), array.size == 1)
    if place := _place_in_file(array):
        return Summary(place, False)
    shape = f" of shape {core.shape}" * (core.shape != array.shape)
    return Summary(checksum(core, dtype) + shape, not shape)


def checksum(array: Array, dtype: np.dtype[Any]) -> str:
    """Of the values that compiled code would read, whatever their type and layout."""
    total = 0
    flags: Any = ["external_loop", "buffered", "grow_inner"]
    access: Any = ["readonly", "contig"]
    chunks = np.nditer(array, flags, access, dtype, "C", "unsafe", buffersize=1 << 16)
    with chunks, np.errstate(over="ignore"):
        for chunk in chunks:
            total = zlib.crc32(np.asarray(chunk).data, total)
    return f"checksum {total:08x}"


def _place_in_file(array: Array) -> str | None:
    """For a view of a file that is mapped read-only."""
    mapped: Any = array
    while isinstance(mapped, np.ndarray) and not isinstance(mapped.base, mmap.mmap):
        mapped = mapped.base
    if not (isinstance(mapped, np.memmap) and mapped.mode == "r" and mapped.filename):
        return None
    try:
        status = os.stat(mapped.filename)
    except OSError:
        return None
    start = mapped.offset + array.ctypes.data - mapped.ctypes.data
    version = f"size {status.st_size}, time {status.st_mtime_ns}"
    return f"{mapped.filename} ({version}) from {start} by {array.strides} as {array.dtype.str}"

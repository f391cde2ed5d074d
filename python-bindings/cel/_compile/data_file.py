"""The CELDATA1 file of an exported model's parameters, which lib/Runtime/DataFile.h describes."""

import struct
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from .._core.arrays import Array
from .._core.expression import MAX_RANK
from .parts import TYPES


def write_data(file: Path, parameters: Mapping[str, Array]) -> None:
    with file.open("wb") as out:
        out.write(b"CELDATA1" + struct.pack("<q", len(parameters)))
        for name, array in parameters.items():
            numbers = (TYPES.index(array.dtype.char), array.ndim, *array.shape)
            out.write(name.encode(errors="replace") + b"\0")
            out.write(struct.pack(f"<{len(numbers)}q", *numbers))
            out.write(array.data)


def map_data(file: Path) -> dict[str, Array]:
    """The parameters that `write_data` wrote, left in the file."""
    arrays: dict[str, Array] = {}
    with file.open("rb") as stream:

        def read(count: int) -> tuple[int, ...]:
            return struct.unpack(f"<{count}q", stream.read(8 * min(count, MAX_RANK)))

        if stream.read(8) != b"CELDATA1":
            raise ValueError("it does not start with CELDATA1")
        for _ in range(*read(1)):
            name = bytes(iter(lambda: ord(stream.read(1)), 0)).decode()
            code, rank = read(2)
            shape, start = read(rank), stream.tell()
            arrays[name] = np.memmap(file, TYPES[code], "r", start, shape)
            stream.seek(start + arrays[name].nbytes)
    return arrays

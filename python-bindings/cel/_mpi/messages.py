"""Messages of any size, though MPI counts in 32 bits."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
from mpi4py import MPI

from .._core.arrays import Array

LONGEST = 1 << 30  # The most that any count holds. It is a multiple of every scalar's size.


def pieces(size: int) -> Iterator[slice]:
    """Of a buffer with that many bytes."""
    return (slice(start, min(start + LONGEST, size)) for start in range(0, size, LONGEST))


def broadcast(comm: MPI.Intracomm, array: Array, root: int) -> None:
    """Collective. The array is in C order."""
    octets = array.reshape(-1).view(np.uint8)
    for piece in pieces(octets.size):
        comm.Bcast(octets[piece], root)


def gather_bytes(comm: MPI.Intracomm, mine: bytes) -> list[bytes]:
    """Collective. Each rank's bytes."""
    sizes = comm.allgather(len(mine))
    spans = list(itertools.starmap(slice, itertools.pairwise([0, *itertools.accumulate(sizes)])))
    joined = np.empty(sum(sizes), np.uint8)
    joined[spans[comm.rank]] = np.frombuffer(mine, np.uint8)
    if joined.size <= LONGEST:
        comm.Allgatherv(MPI.IN_PLACE, [joined, sizes])
    else:
        for rank, span in enumerate(spans):
            broadcast(comm, joined[span], rank)
    return [joined[span].tobytes() for span in spans]


@functools.cache
def layout(rows: int, row_bytes: int, stride: int) -> MPI.Datatype:
    """One item of this type is the whole message. The two ends may lay it out differently."""
    return _repeat(_repeat(MPI.BYTE, row_bytes, 1), rows, stride).Commit()


def _repeat(item: MPI.Datatype, count: int, stride: int) -> MPI.Datatype:
    if count <= LONGEST:
        if stride == item.extent:
            return item.Create_contiguous(count)
        return item.Create_hvector(count, 1, stride)
    runs, rest = divmod(count, LONGEST)
    head = _repeat(_repeat(item, LONGEST, stride), runs, LONGEST * stride)
    starts = [0, (count - rest) * stride]
    return MPI.Datatype.Create_struct([1, 1], starts, [head, _repeat(item, rest, stride)])

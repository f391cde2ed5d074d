"""Performs the transfers that the runtime meets in a stream."""

import functools
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from mpi4py import MPI

from .._objective import native
from .ranks import Ranks

if TYPE_CHECKING:
    from .._native import Program

SEND, SIGNAL, ALL_REDUCE, WAIT = range(4)
_LONGEST_RUN = 1 << 30  # MPI counts in 32 bits.


class Transfer(NamedTuple):
    """The start of the record in cel/Runtime/Transfers.h."""

    kind: int
    number: int
    peer: int
    tag: int
    rows: int
    row_bytes: int
    stride: int
    scalar_bytes: int


def transfers(program: "Program") -> list[Transfer]:
    return [Transfer(*row) for row in struct.iter_unpack("8q32x", program.transfers())]


def connect(program: "Program", ranks: Ranks) -> None:
    """Collective. The runtime verifies the messages of all ranks before it takes the carrier."""
    tables = ranks.comm.allgather(program.transfers())
    carrier = Carrier(ranks, transfers(program))
    ranks.together(lambda: native(program.connect, carrier, ranks.rank, tables))


class Carrier:
    def __init__(self, ranks: Ranks, table: list[Transfer]) -> None:
        self._ranks, self._table = ranks, table
        self._requests: dict[int, MPI.Request] = {}

    def start(self, number: int, source: int, target: int) -> None:
        transfer, comm = self._table[number], self._ranks.comm
        span = (transfer.rows - 1) * transfer.stride + transfer.row_bytes
        memory = MPI.buffer.fromaddress(target, span)
        if transfer.kind == ALL_REDUCE:
            real = MPI.FLOAT if transfer.scalar_bytes == 4 else MPI.DOUBLE
            terms = MPI.buffer.fromaddress(source, span)
            self._requests[number] = comm.Iallreduce([terms, real], [memory, real])
        else:
            begin: Callable[..., MPI.Request] = comm.Isend if transfer.kind == SEND else comm.Irecv
            layout = _layout(transfer.rows, transfer.row_bytes, transfer.stride)
            self._requests[number] = begin([memory, 1, layout], transfer.peer, transfer.tag)

    def wait(self, number: int) -> None:
        if number in self._requests:
            self._requests.pop(number).Wait()

    def progress(self) -> None:
        if self._requests and MPI.Request.Testall(list(self._requests.values())):
            self._requests.clear()

    def sum(self, address: int, count: int) -> None:
        values = MPI.buffer.fromaddress(address, 8 * count)
        self._ranks.comm.Allreduce(MPI.IN_PLACE, [values, MPI.DOUBLE])

    def abort(self, failure: BaseException) -> NoReturn:
        self._ranks.abort(failure)


@functools.cache
def _layout(rows: int, row_bytes: int, stride: int) -> MPI.Datatype:
    runs, rest = divmod(row_bytes, _LONGEST_RUN)
    starts = range(0, row_bytes + 1, _LONGEST_RUN)
    row = MPI.BYTE.Create_hindexed([_LONGEST_RUN] * runs + [rest], starts)
    return row.Create_hvector(rows, 1, stride).Commit()

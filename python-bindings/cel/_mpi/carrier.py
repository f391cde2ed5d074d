"""Performs the transfers that the runtime meets in a stream."""

import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from mpi4py import MPI

from .._core.native import native
from .messages import gather_bytes, layout, pieces
from .ranks import Ranks

if TYPE_CHECKING:
    from .._native import Program

SEND, SIGNAL, ALL_REDUCE, WAIT = range(4)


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
    tables = gather_bytes(ranks.comm, program.transfers())
    carrier = Carrier(ranks, transfers(program))
    ranks.together(lambda: native(program.connect, carrier, ranks.rank, tables))


class Carrier:
    def __init__(self, ranks: Ranks, table: list[Transfer]) -> None:
        self._ranks, self._table = ranks, table
        self._requests: dict[int, list[MPI.Request]] = {}

    def start(self, number: int, source: int, target: int) -> None:
        transfer, comm = self._table[number], self._ranks.comm
        span = (transfer.rows - 1) * transfer.stride + transfer.row_bytes
        memory = MPI.buffer.fromaddress(target, span)
        if transfer.kind == ALL_REDUCE:
            real = MPI.FLOAT if transfer.scalar_bytes == 4 else MPI.DOUBLE
            terms = MPI.buffer.fromaddress(source, span)
            self._requests[number] = [
                comm.Iallreduce([terms[part], real], [memory[part], real]) for part in pieces(span)
            ]
        else:
            begin: Callable[..., MPI.Request] = comm.Isend if transfer.kind == SEND else comm.Irecv
            item = layout(transfer.rows, transfer.row_bytes, transfer.stride)
            self._requests[number] = [begin([memory, 1, item], transfer.peer, transfer.tag)]

    def wait(self, number: int) -> None:
        if number in self._requests:
            MPI.Request.Waitall(self._requests.pop(number))

    def progress(self) -> None:
        started = [request for requests in self._requests.values() for request in requests]
        if started and MPI.Request.Testall(started):
            self._requests.clear()

    def sum(self, address: int, count: int) -> None:
        values = MPI.buffer.fromaddress(address, 8 * count)
        for part in pieces(len(values)):
            self._ranks.comm.Allreduce(MPI.IN_PLACE, [values[part], MPI.DOUBLE])

    def abort(self, failure: BaseException) -> NoReturn:
        self._ranks.abort(failure)

"""Divides independent jobs among threads, and among MPI ranks."""

import collections
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from .._core.errors import Error, error, without_place
from .blas import serial_blas, share_turn

if TYPE_CHECKING:
    from .._mpi import Ranks

_Job = TypeVar("_Job")
_Answer = TypeVar("_Answer")


class _Failure(Exception):
    """An `Error` without the place in a worker's thread that it would point at."""


def on_threads(
    jobs: Iterable[_Job],
    work: Callable[[_Job], _Answer],
    take: Callable[[_Answer], None],
    workers: int,
    stop: threading.Event,
) -> None:
    """Calls `take(work(job))` in order, with `work` on several threads and few jobs drawn ahead.

    An error or Ctrl-C sets `stop`. After Ctrl-C, the answers that were under way are still taken.
    """

    def attempt(job: _Job) -> _Answer:
        try:
            return work(job)
        except Error as cause:
            raise _Failure(without_place(cause)) from None

    def take_until(left: int) -> None:
        while len(pending) > left:
            try:
                answer = pending[0].result()
            except _Failure as cause:
                raise error(str(cause)) from None
            pending.popleft()
            take(answer)

    pending: collections.deque[Future[_Answer]] = collections.deque()
    with serial_blas():
        pool = ThreadPoolExecutor(workers, initializer=share_turn)
        try:
            for job in jobs:
                pending.append(pool.submit(attempt, job))
                take_until(2 * workers)
            take_until(0)
        except KeyboardInterrupt:
            stop.set()
            pending = collections.deque(future for future in pending if not future.cancel())
            take_until(0)
            raise
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def on_each_rank(
    ranks: "Ranks",
    jobs: list[_Job],
    work: Callable[[list[_Job], Callable[[_Answer], None]], None],
    take: Callable[[_Answer], None],
) -> None:
    """Each rank does `work` on a run of the jobs, and the first takes all the answers in order."""
    start, stop = (-(-len(jobs) * rank // ranks.size) for rank in (ranks.rank, ranks.rank + 1))
    answers: list[_Answer] = []
    ranks.together(lambda: work(jobs[start:stop], answers.append if ranks.rank else take))
    # One message for each answer, as a message holds at most 2 GiB.
    counts = ranks.comm.allgather(len(answers))
    if ranks.rank:
        for answer in answers:
            ranks.comm.send(answer, 0)
        return
    for rank, count in enumerate(counts):
        for _ in range(count):
            take(ranks.comm.recv(source=rank))

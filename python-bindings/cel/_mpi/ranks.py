"""The ranks of a job, and how they agree to go on or to stop."""

import atexit
import functools
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import TracebackType
from typing import NoReturn

import numpy as np
from mpi4py import MPI

from .._arrays import Array
from .._errors import Error, error, user_location
from .._expression import R
from .._objective import thread_count

_PATIENCE = 20  # Seconds that a failed rank waits for the others to hear of it.
_SPEAKS = "_cel_speaks"  # On a failure that all ranks know of: whether this one reports it.
_CACHED = MPI.Comm.Create_keyval()
_GROUPS: list["Ranks"] = []  # Those that this rank has not left.


class Ranks:
    """Every method but `threads` and `abort` is collective."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        # A failed rank may vote while the others are still exchanging data.
        self.comm, self._votes = comm.Dup(), comm.Dup()
        self.rank, self.size = comm.rank, comm.size
        self._interrupted = False
        node, cores = self.comm.Split_type(MPI.COMM_TYPE_SHARED), os.sched_getaffinity(0)
        self._sharers = sum(bool(cores & other) for other in node.allgather(cores))
        node.Free()
        self._desertion: Error | None = None
        _GROUPS.append(self)
        _end_job_on_uncaught_error()
        _say_when_leaving()

    @staticmethod
    def of(comm: object) -> "Ranks":
        if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
            raise error(f"comm must be an mpi4py intracommunicator, not {type(comm).__name__}")
        ranks = comm.Get_attr(_CACHED)
        if not isinstance(ranks, Ranks):
            ranks = Ranks(comm)
            comm.Set_attr(_CACHED, ranks)
        return ranks

    @property
    def threads(self) -> int:
        """By default, the ranks of one machine divide the cores that they share."""
        return max(thread_count(None) // (1 if os.getenv("OMP_NUM_THREADS") else self._sharers), 1)

    def together(self, action: Callable[[], R]) -> R:
        """Runs `action`, and raises on every rank if it fails on any."""
        try:
            if self._interrupted:
                self._interrupted = False
                raise KeyboardInterrupt
            result = action()
        except BaseException as cause:
            if hasattr(cause, _SPEAKS):
                raise
            self._vote(cause)
        self._vote(None)
        return result

    def uninterrupted(self, action: Callable[[], R]) -> R:
        """As `together`, but Ctrl-C is raised only by a `together` inside `action`."""
        is_main = threading.current_thread() is threading.main_thread()
        if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            return self.together(action)
        signal.signal(signal.SIGINT, lambda *_: setattr(self, "_interrupted", True))
        try:
            return self.together(action)
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self._interrupted = False

    def _cast(self, failed: bool, leaving: bool) -> tuple[Array, MPI.Request]:
        """Finds the first rank that has failed, that leaves and that stays, or else `size`."""
        ballot = np.where([failed, leaving, not leaving], self.rank, self.size).astype(np.intc)
        return ballot, self._votes.Iallreduce(MPI.IN_PLACE, ballot, MPI.MIN)

    def _vote(self, failure: BaseException | None) -> None:
        if self._desertion:
            raise self._desertion
        ballot, request = self._cast(failure is not None, leaving=False)
        # Later ranks wait longer, so that only one is heard.
        deadline = time.monotonic() + _PATIENCE + self.rank
        while failure is not None and not request.Test():
            if time.monotonic() > deadline:
                self.abort(failure)
            time.sleep(0.001)
        request.Wait()
        first_failed, first_gone, first_left_behind = ballot.tolist()
        if first_gone < self.size:
            _GROUPS.remove(self)
            self._desertion = error(f"rank {first_gone} has exited while others still need it")
            setattr(self._desertion, _SPEAKS, first_left_behind == self.rank)
            raise self._desertion
        if first_failed == self.size:
            return

        interrupted = isinstance(failure, KeyboardInterrupt)
        news = self._votes.allgather(None if failure is None else (_words(failure), interrupted))
        text, interrupted = news[first_failed]
        agreed: BaseException
        if interrupted:
            agreed = KeyboardInterrupt()
        elif first_failed == self.rank and failure is not None and not isinstance(failure, Error):
            agreed = failure
        else:
            agreed = Error(text if all(news) else f"{text} (on rank {first_failed})")
        setattr(agreed, _SPEAKS, first_failed == self.rank)
        raise agreed from agreed.__cause__

    def check_alike(self, facts: dict[str, object]) -> None:
        """Refuses ranks that differ in any of these."""

        def compare() -> None:
            for rank, other in enumerate(everyone):
                for what in everyone[0] | other:
                    if (first := everyone[0].get(what)) != other.get(what):
                        both = f"{first} on rank 0, but {other.get(what)} on rank {rank}"
                        raise error(f"the ranks differ in {what}: {both}")

        self.together(lambda: None)
        everyone = self.comm.allgather(facts)
        self.together(compare)

    def any(self, *flags: bool) -> list[bool]:
        """For each flag, whether some rank has it."""
        found = np.array(flags, np.intc)
        self.comm.Allreduce(MPI.IN_PLACE, found, MPI.MAX)
        return [bool(flag) for flag in found]

    def abort(self, failure: BaseException) -> NoReturn:
        text = _words(failure).removeprefix(f"{user_location()}: ")
        print(f"cel: error: {text} (on rank {self.rank})", file=sys.stderr, flush=True)
        self.comm.Abort(1)


def is_echo(failure: BaseException) -> bool:
    """Whether another rank reports this failure."""
    return not getattr(failure, _SPEAKS, True)


def _words(failure: BaseException) -> str:
    if isinstance(failure, Error):
        return str(failure)
    return f"{user_location()}: {traceback.format_exception_only(failure)[-1].strip()}"


@functools.cache
def _end_job_on_uncaught_error() -> None:
    """Otherwise that rank would wait in MPI_Finalize, and the others for that rank."""
    show = sys.excepthook

    def hook(kind: type[BaseException], cause: BaseException, trace: TracebackType | None) -> None:
        if not is_echo(cause):
            show(kind, cause, trace)
        if not hasattr(cause, _SPEAKS) and MPI.COMM_WORLD.size > 1 and not MPI.Is_finalized():
            sys.stderr.flush()
            MPI.COMM_WORLD.Abort(1)

    sys.excepthook = hook


@functools.cache
def _say_when_leaving() -> None:
    """After `sys.exit` on one rank, the others would wait for it in their next call."""

    def leave(*_: object) -> None:
        votes = [group._cast(failed=False, leaving=True) for group in _GROUPS]
        _GROUPS.clear()
        while votes and not MPI.Request.Testall([request for _, request in votes]):
            time.sleep(0.001)

    # The second is for a script that calls MPI.Finalize itself.
    atexit.register(leave)
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=leave), True)

"""The ranks of a job, and how they agree to go on or to stop."""

import atexit
import contextlib
import functools
import hashlib
import itertools
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import Any, NoReturn

import numpy as np
from mpi4py import MPI

from .._compile.program import thread_count
from .._core.arrays import Array
from .._core.errors import Error, error, user_location
from .._core.expression import R
from .._core.stored import Source
from . import threads
from .contents import Summary, checksum, summarise

_PATIENCE = 20  # Seconds that a failed rank waits for the others to hear of it.
_SPEAKS = "_cel_speaks"  # On a failure that all ranks know of: whether this one reports it.
_CALL = "what they call"  # The fact that would explain all other differences.
_CACHED = MPI.Comm.Create_keyval()
_GROUPS: list["Ranks"] = []  # Those that this rank has not left.


class Ranks:
    """Every method but `threads`, `turn`, `expect_alike` and `abort` is collective."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        # A failed rank may vote while the others are still exchanging data.
        self.comm, self._votes = comm.Dup(), comm.Dup()
        self.rank, self.size = comm.rank, comm.size
        self._interrupted = False
        self._lock = threads.new_lock()
        self.serials = itertools.count(1)
        # What the next vote compares.
        self._facts: dict[str, object] = {}
        self._arrays: dict[str, tuple[Array, np.dtype[Any]] | None] = {}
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
        threads.check_caller()
        with threads.new_lock():
            ranks = comm.Get_attr(_CACHED)
            if not isinstance(ranks, Ranks):
                ranks = Ranks(comm)
                comm.Set_attr(_CACHED, ranks)
        return ranks

    @property
    def threads(self) -> int:
        """By default, the ranks of one machine divide the cores that they share."""
        if not threads.several_may_run():
            return 1
        return max(thread_count(None) // (1 if os.getenv("OMP_NUM_THREADS") else self._sharers), 1)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Keeps this rank's other threads out of MPI's way."""
        threads.check_caller()
        with self._lock:
            yield

    def together(self, action: Callable[[], R]) -> R:
        """Runs `action`, and raises on every rank if it fails on any."""
        with self.turn():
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

    def _cast(self, failed: bool, leaving: bool, digest: int = 0) -> tuple[Array, MPI.Request]:
        """Finds the first rank that has failed, that leaves and that stays, or else `size`.

        Then come the least digest, and the greatest one negated.
        """
        firsts = (self.rank if flag else self.size for flag in (failed, leaving, not leaving))
        ballot = np.array([*firsts, digest, -digest], np.int64)
        return ballot, self._votes.Iallreduce(MPI.IN_PLACE, ballot, MPI.MIN)

    def _vote(self, failure: BaseException | None) -> None:
        facts, arrays, self._facts, self._arrays = self._facts, self._arrays, {}, {}
        if self._desertion:
            raise self._desertion
        digest = int.from_bytes(hashlib.sha256(repr(facts).encode()).digest()[:7])
        ballot, request = self._cast(failure is not None, False, digest)
        # Later ranks wait longer, so that only one is heard.
        deadline = time.monotonic() + _PATIENCE + self.rank
        while failure is not None and not request.Test():
            if time.monotonic() > deadline:
                self.abort(failure)
            time.sleep(0.001)
        request.Wait()
        first_failed, first_gone, first_left_behind, least, negated = ballot.tolist()
        if first_gone < self.size:
            _GROUPS.remove(self)
            self._desertion = error(f"rank {first_gone} has exited while others still need it")
            setattr(self._desertion, _SPEAKS, first_left_behind == self.rank)
            raise self._desertion
        if first_failed == self.size:
            if least != -negated:
                self._compare(facts, arrays)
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
        self.together(lambda: self._facts.update(facts))

    def announce(self, call: str) -> None:
        """Has the next vote refuse ranks that are in different calls."""
        self._facts[_CALL] = call

    def expect_alike(self, what: str, source: Source | None, dtype: np.dtype[Any]) -> None:
        """Has the next vote refuse ranks that differ in these values.

        A rank that has only its share, or leaves the rest in a file, takes no part in that.
        """
        while what in self._facts:
            what += " "
        known = self._arrays[what] = (source, dtype) if isinstance(source, np.ndarray) else None
        self._facts[what] = summarise(*known) if known else Summary("", False)

    def _compare(
        self, facts: dict[str, object], arrays: dict[str, tuple[Array, np.dtype[Any]] | None]
    ) -> None:
        everyone = self._votes.allgather(facts)
        for what in dict.fromkeys(itertools.chain([_CALL], *everyone)):
            shown = compared = dict(enumerate(other.get(what) for other in everyone))
            if any(isinstance(x, Summary) for x in shown.values()):
                held = {rank: x for rank, x in shown.items() if x and x.text}
                shown = compared = {rank: x.text for rank, x in held.items()}
                if len(set(shown.values())) > 1 and not all(x.is_final for x in held.values()):
                    known = arrays.get(what)
                    sums = self._votes.allgather(known and checksum(*known))
                    compared = {rank: sums[rank] for rank in held}
            for rank in compared:
                if compared[rank] != compared[first := next(iter(compared))]:
                    both = f"{shown[first]} on rank {first}, but {shown[rank]} on rank {rank}"
                    failure = error(f"the ranks differ in {what.strip()}: {both}")
                    setattr(failure, _SPEAKS, self.rank == 0)
                    raise failure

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

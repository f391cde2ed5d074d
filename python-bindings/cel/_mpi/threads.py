"""What the level of thread support that MPI was started with allows."""

import threading

from mpi4py import MPI

from .._core.errors import error

_ONE_AT_A_TIME = threading.RLock()
_ADVICE = "start MPI at a higher level, as mpi4py does by default"


def check_caller() -> None:
    """This rank raises alone, as it may not tell the others."""
    if not MPI.Is_initialized() or MPI.Is_finalized():
        raise error("MPI is not running: it has not been initialized, or has been finalized")
    if not any_thread_may_call() and not MPI.Is_thread_main():
        name = "FUNNELED" if several_may_run() else "SINGLE"
        raise error(f"MPI_THREAD_{name} allows only the main thread to call MPI; {_ADVICE}")


def check_count(threads: int) -> int:
    if threads > 1 and not several_may_run():
        raise error(f"MPI_THREAD_SINGLE allows one thread, not {threads}; {_ADVICE}")
    return threads


def any_thread_may_call() -> bool:
    return MPI.Query_thread() >= MPI.THREAD_SERIALIZED


def several_may_run() -> bool:
    return MPI.Query_thread() >= MPI.THREAD_FUNNELED


def new_lock() -> "threading.RLock":
    """For the calls on one communicator, which below MPI_THREAD_MULTIPLE also wait for others."""
    return threading.RLock() if MPI.Query_thread() == MPI.THREAD_MULTIPLE else _ONE_AT_A_TIME

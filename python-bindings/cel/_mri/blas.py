"""Keeps NumPy's linear algebra on one thread, as its bits depend on how many it has."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

_turn = threading.RLock()
_thread = threading.local()


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """The limit may belong to the whole process, so threads take turns to set and lift it."""
    turn = contextlib.nullcontext() if getattr(_thread, "is_covered", False) else _turn
    with turn, _libraries().limit(limits=1):
        yield


def share_turn() -> None:
    """For a thread that lives inside another's `serial_blas`, and so need not wait."""
    _thread.is_covered = True

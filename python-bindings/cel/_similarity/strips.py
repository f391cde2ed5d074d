"""Shares strips of rows between threads, as the sinks' writes cannot be proved apart."""

import numbers
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from .. import _native
from .._core.errors import error
from .._core.expression import R


def count_threads(threads: int | None) -> int:
    if threads is None:
        return _native.default_threads()
    if not (isinstance(threads, numbers.Integral) and 1 <= threads <= 1024):
        raise error(f"threads must be an integer from 1 to 1024, not {threads!r}")
    return int(threads)


def each(work: Callable[[int], R], starts: Sequence[int], threads: int) -> list[R]:
    if threads == 1 or len(starts) < 2:
        return [work(start) for start in starts]
    # Leaving `map` early, as on Ctrl-C, cancels the strips that have not begun.
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, starts))

"""The scores of all pairs."""

import functools
import math
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import error
from .._jit.function import jit
from . import loops, sinks, strips
from .fingerprints import (
    Fingerprints,
    as_fingerprints,
    as_pair,
    check_comparable,
    pack,
    pack_for_counting,
)
from .metrics import Component, arity, choose

# Bytes compared in one call of a kernel: some milliseconds.
_STRIP_BYTES = 2**27


def matrix(
    a: Any,
    b: Any = None,
    metric: str | Component = "tanimoto",
    out: Array | None = None,
    *,
    alpha: float | None = None,
    beta: float | None = None,
    threads: int | None = None,
) -> Array:
    """The f32 similarity of each fingerprint in `a` to each in `b`.

    Without `b`, that of the pairs i < j of `a`, in SciPy's condensed order. `out`, which may be a
    memory map, receives the result. `alpha` and `beta` are the weights of the metric "tversky".
    """
    first, second = (as_fingerprints(a), None) if b is None else as_pair(a, b)
    pairs = Pairs(first, second, choose(metric, alpha, beta), threads)
    if out is None:
        out = np.empty(pairs.shape, np.float32)
    elif not isinstance(out, np.ndarray):
        raise error(f"out must be a NumPy array, not {type(out).__name__}")
    elif out.dtype != np.float32 or out.shape != pairs.shape:
        raise error(f"out must be float32 of shape {pairs.shape}, not {out.dtype} of {out.shape}")
    elif not (out.flags.c_contiguous and out.flags.writeable and out.flags.aligned):
        raise error("out must be writable, aligned and C-contiguous")
    pairs.fill(np.asarray(out).reshape(-1), 0, pairs.rows)
    return out


class Pairs:
    """A matrix whose rows can be computed a few at a time."""

    def __init__(
        self, a: Fingerprints, b: Fingerprints | None, metric: Component, threads: int | None
    ) -> None:
        if b is not None:
            check_comparable(a, b)
        self.rows, self.columns = len(a), len(a if b is None else b)
        self._metric, self._threads = metric, strips.count_threads(threads)
        lay_out = pack_for_counting if arity(metric) == 3 else pack
        self._a, self._b = lay_out(a), None if b is None else lay_out(b)
        self.shape = (self.offset(self.rows),) if b is None else (self.rows, self.columns)

    def offset(self, row: int) -> int:
        """The number of scores before a row."""
        return row * self.columns - (row * (row + 1) // 2 if self._b is None else 0)

    def fill(self, out: Array, start: int, stop: int) -> None:
        """Writes these rows, one after another, from the start of a vector."""
        if not math.prod(self.shape):
            return
        rectangle, triangle = _kernels(self._metric)
        height = max(_STRIP_BYTES // (self.columns * self._a[:, 0].nbytes), 16)
        if height > 32:
            height += -height % 64  # Each strip of a triangle then starts on a cache line.

        def work(first: int) -> None:
            last = min(first + height, stop)
            piece = out[self.offset(first) - self.offset(start) :]
            piece = piece[: self.offset(last) - self.offset(first)]
            if self._b is None:
                # The rows from any one on are the triangle of the fingerprints from that one on.
                triangle(self._a[:, first:], piece, last - first)
            else:
                rectangle(self._a[:, first:last], self._b, piece.reshape(-1, self.columns))

        strips.each(work, range(start, stop, height), self._threads)


@functools.lru_cache(maxsize=32)
def _kernels(metric: Component) -> tuple[Component, Component]:
    """Specialised on the length of the fingerprints, and not on their number."""
    over_rectangle = loops.rectangle(metric, sinks.store)
    over_triangle = loops.triangle(metric, sinks.store_condensed)

    @jit(threads=1, symbolic=["a.shape[1]", "b.shape[1]", "out"])
    def rectangle(a: Any, b: Any, out: Any) -> None:
        over_rectangle(a, b, out)

    @jit(threads=1, symbolic=["a.shape[1]", "out", "rows"])
    def triangle(a: Any, out: Any, rows: int) -> None:
        over_triangle(a, (out, a.shape[1]), rows)

    return rectangle, triangle

"""The pairs that reach a threshold, or are among a query's best k."""

import bisect
import functools
import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.errors import error
from .._jit.function import jit
from . import loops, sinks, strips
from .bits import GROUP
from .fingerprints import Fingerprints, as_fingerprints, as_pair, check_comparable, pack
from .metrics import BOUNDED, Component, as_written, choose

# The queries in one call of a kernel, and the hits that it has room for at first.
_STRIP, _ROOM = 64, 2**16


def search(
    queries: Any,
    targets: Any = None,
    threshold: float | None = None,
    k: int | None = None,
    metric: str | Component = "tanimoto",
    *,
    alpha: float | None = None,
    beta: float | None = None,
    threads: int | None = None,
) -> Any:
    """A `scipy.sparse.csr_matrix` of f64 scores, with a row for each query.

    It holds the targets that score at least `threshold`, or the best `k`, or the best `k` of
    those. Ties go to the lower index, and a hit that scores 0 is an explicit zero. Without
    `targets`, each query is compared with the other queries.
    """
    from scipy.sparse import csr_matrix  # type: ignore[import-untyped]

    first = as_fingerprints(queries)
    first, second = (first, first) if targets is None else as_pair(first, targets)
    finder = Finder(second, choose(metric, alpha, beta), threshold, k, threads)
    hits = finder.find(first, 0 if targets is None else None)
    return csr_matrix((hits.scores, (hits.rows, hits.columns)), shape=(len(first), len(second)))


class Hits(NamedTuple):
    rows: Array
    columns: Array
    scores: Array

    def take(self, index: Array) -> "Hits":
        return Hits(*(x[index] for x in self))

    def ranked(self) -> "Hits":
        """By query, and then the best first."""
        return self.take(np.lexsort((self.columns, -self.scores, self.rows)))


class Finder:
    """A search whose queries can come a few at a time."""

    def __init__(
        self,
        targets: Fingerprints,
        metric: Component,
        threshold: float | None,
        k: int | None,
        threads: int | None,
    ) -> None:
        if threshold is None and k is None:
            raise error("a search needs a threshold, or k, or both")
        if k is not None and (not isinstance(k, numbers.Integral) or k is True or k < 1):
            raise error(f"k must be a positive integer, not {k!r}")
        self._floor = -math.inf
        if threshold is not None:
            if not isinstance(threshold, numbers.Real) or math.isnan(threshold):
                raise error(f"threshold must be a number, not {threshold!r}")
            self._floor = as_written(threshold)
            if metric in BOUNDED and not 0 <= self._floor <= 1:
                raise error(f"threshold must be from 0 to 1, not {threshold}")
        self._targets, self._metric = targets, metric
        self._k = None if k is None else min(int(k), len(targets))
        self._threads = strips.count_threads(threads)
        self._prunes = metric in BOUNDED and len(targets) > 0
        self._packed = targets._sorted(self._choose_fold()) if self._prunes else pack(targets)

    def _choose_fold(self) -> int:
        """Three times the bits in which a typical hit may differ, so that few others get by."""
        targets, metric = self._targets, self._metric.py_func  # type: ignore[attr-defined]
        bits = int(targets._counts[targets._order[len(targets) // 2]])
        common = bisect.bisect_left(range(bits), self._floor, key=lambda c: metric(bits, bits, c))
        width = min(3 * 2 * (bits - common), targets.num_bits)
        return GROUP * max(math.ceil(width / (32 * GROUP)), 1)

    def find(self, queries: Fingerprints, own: int | None = None) -> Hits:
        """If query i is target `own + i`, that pair is left out."""
        check_comparable(queries, self._targets)
        if not (len(queries) and len(self._targets)):
            return Hits(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
        k = self._k and self._k + (own is not None)
        kernel = _kernel(self._metric, k is not None)
        order = queries._order
        packed = queries._columns(len(self._packed) - 1, order)
        height = min(_STRIP, math.ceil(len(queries) / self._threads))

        def work(start: int) -> Hits:
            rows, strip = order[start : start + height], packed[:, start : start + height]
            near = int(np.searchsorted(self._packed[-1], strip[-1, len(rows) // 2]))
            targets = self._packed, self._targets._rows, self._targets._order
            run = functools.partial(
                kernel, strip, queries._rows[rows], *targets, near // loops.TILE
            )
            hits = self._keep_best(run, len(rows), k) if k else self._keep_above(run)
            return hits._replace(rows=rows[hits.rows])

        found = strips.each(work, range(0, len(queries), height), self._threads)
        hits = Hits(*map(np.concatenate, zip(*found, strict=True)))
        if own is not None:
            hits = hits.take(hits.columns != hits.rows + own)
            if k:
                hits = hits.ranked()
                rank = np.arange(len(hits.rows)) - np.searchsorted(hits.rows, hits.rows)
                hits = hits.take(rank < k - 1)
        return hits

    def _keep_above(self, run: Component, room: int = _ROOM) -> Hits:
        found, pairs, scores = np.zeros(1, int), np.empty((room, 2), int), np.empty(room)
        run(self._floor, found, pairs, scores)
        if found[0] > room:
            return self._keep_above(run, int(found[0]))
        return Hits(*(x[: found[0]].copy() for x in (pairs[:, 0], pairs[:, 1], scores)))

    def _keep_best(self, run: Component, rows: int, k: int) -> Hits:
        indices, scores = np.full((rows, k), len(self._targets)), np.full((rows, k), self._floor)
        run(indices, scores)
        filled = indices < len(self._targets)
        return Hits(filled.nonzero()[0], indices[filled], scores[filled])


@functools.lru_cache(maxsize=32)
def _kernel(metric: Component, best: bool) -> Component:
    """Specialised on the length of the fingerprints, and not on their number or on the limits."""
    sink = sinks.keep_best if best else sinks.keep_above
    sizes = ["a_rows.shape[0]", "b_rows.shape[0]", "order", "near", "scores"]
    if metric in BOUNDED:
        loop = loops.pruned(metric, sink, _worst_kept if best else _threshold)
        sizes += ["a", "b"]
    else:
        every = loops.rectangle(metric, sink)
        loop = jit(lambda a, a_rows, b, b_rows, order, near, state: every(a, b, state))
        sizes += ["a.shape[1]", "b.shape[1]"]

    def find_best(
        a: Any, a_rows: Any, b: Any, b_rows: Any, order: Any, near: int, indices: Any, scores: Any
    ) -> None:
        loop(a, a_rows, b, b_rows, order, near, (indices, scores))

    def find_above(
        a: Any,
        a_rows: Any,
        b: Any,
        b_rows: Any,
        order: Any,
        near: int,
        threshold: float,
        found: Any,
        pairs: Any,
        scores: Any,
    ) -> None:
        loop(a, a_rows, b, b_rows, order, near, (threshold, found, pairs, scores))

    if best:
        return jit(find_best, threads=1, symbolic=[*sizes, "indices"])
    return jit(find_above, threads=1, symbolic=[*sizes, "pairs.shape[0]"])


@jit
def _threshold(state: Any, i: int) -> Any:
    return state[0]


@jit
def _worst_kept(state: Any, i: int) -> Any:
    return state[1][i, 0]

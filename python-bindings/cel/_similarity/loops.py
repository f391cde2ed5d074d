"""Loops over pairs of fingerprints. Each inlines a metric and a sink.

Packed fingerprints are columns of words, over a last row of their bit counts, so that the
lanes of a vector hold consecutive fingerprints.
"""

import functools
from typing import Any

import numpy as np

from .._jit.function import jit
from .bits import count_and, count_and_in_bytes, count_xor_in_groups
from .metrics import Component, arity, choose, dice, jitted, tanimoto
from .sinks import store, store_condensed

# The bytes of the targets that stay in the cache while the queries pass.
_TILE_BYTES = 2**14
# The scores that are written at a time, few enough to drain while the next are counted.
_RUN = 256
# The targets that a search accepts or skips together.
TILE = 256
# Covers the rounding of a bound in f32.
_SLACK = 1 - 1e-5


def row(metric: str | Component, sink: Component) -> Component:
    """A kernel `(a, i, b, start, stop, state)`: `a`'s fingerprint i against a range of `b`'s."""
    return _row(choose(metric), jitted(sink))


def rectangle(metric: str | Component, sink: Component) -> Component:
    """A kernel `(a, b, state)`: each of the packed fingerprints `a` against each of `b`."""
    return _rectangle(row(metric, sink))


def triangle(metric: str | Component, sink: Component) -> Component:
    """A kernel `(a, state, rows=None)`: the pairs i < j of `a`, or those with i < `rows`."""
    return _triangle(row(metric, sink))


@functools.lru_cache(maxsize=64)
def _row(metric: Component, sink: Component) -> Component:
    takes_counts = arity(metric) == 3
    # One division of small integers gives the same f32 from f32 as from f64, in half the lanes.
    narrow = metric in (tanimoto, dice) and sink in (store, store_condensed)

    @jit
    def number(count: Any) -> Any:
        return np.float32(np.int32(count)) if narrow else int(count)

    @jit
    def kernel(a: Any, i: int, b: Any, start: int, stop: int, state: Any) -> None:
        first, last = max(start, 0), min(stop, b.shape[1])
        x, bits = a[:-1, i], number(a[-1, i])
        if not takes_counts:
            for j in range(first, last):
                sink(state, i, j, metric(x, b[:-1, j]))
        elif b.dtype != np.uint8 or b.shape[1] < _RUN:
            for j in range(first, last):
                sink(state, i, j, metric(bits, number(b[-1, j]), number(count_and(x, b[:-1, j]))))
        else:
            # Two loops, as a vector holds four times as many bytes as scores.
            common = np.empty(_RUN, np.uint8)
            while first < last:
                # The last run steps back, so that the first loop's length never varies.
                base = max(min(first, b.shape[1] - _RUN), 0)
                for j in range(_RUN):
                    common[j] = count_and_in_bytes(x, b[:-1, base + j])
                for j in range(max(first, base), min(base + _RUN, last)):
                    sink(state, i, j, metric(bits, number(b[-1, j]), number(common[j - base])))
                first = base + _RUN

    return kernel


@jit
def _tile_width(packed: Any) -> Any:
    return _RUN * (_TILE_BYTES // _RUN // (len(packed) * packed.itemsize) + 1)


@functools.lru_cache(maxsize=64)
def _rectangle(along: Component) -> Component:
    @jit
    def kernel(a: Any, b: Any, state: Any) -> None:
        start, width = 0, _tile_width(b)
        while start < b.shape[1]:
            for i in range(a.shape[1]):
                along(a, i, b, start, start + width, state)
            start += width

    return kernel


@functools.lru_cache(maxsize=64)
def _triangle(along: Component) -> Component:
    @jit
    def kernel(a: Any, state: Any, rows: int | None = None) -> None:
        start, width = 0, _tile_width(a)
        while start < a.shape[1]:
            for i in range(a.shape[1] if rows is None else rows):
                along(a, i, a, max(start, i + 1), start + width, state)
            start += width

    return kernel


def pruned(metric: Component, sink: Component, floor: Component) -> Component:
    """A rectangle that skips the pairs which cannot reach `floor(state, i)`.

    `a` and `b` are folded and packed, and `b` is sorted by bit count: its column j stands for
    `b_rows[order[j]]`. Folding by XOR never adds to the distance, so it bounds the bits in common.
    """

    @jit
    def bound(a: Any, i: int, b: Any, j: int) -> Any:
        first, second = np.int32(a[-1, i]), np.int32(b[-1, j])
        apart = count_xor_in_groups(a[:-1, i], b[:-1, j])
        common = min((first + second - apart) >> 1, first, second)
        return np.float32(metric(np.float32(first), np.float32(second), np.float32(common)))

    @jit
    def kernel(a: Any, a_rows: Any, b: Any, b_rows: Any, order: Any, near: int, state: Any) -> None:
        bounds = np.empty(TILE, np.float32)
        tiles = (b.shape[1] + TILE - 1) // TILE
        for step in range(tiles):
            # Up from the likeliest tile and then down, so that the best k fill early.
            start = TILE * (near + step if near + step < tiles else tiles - 1 - step)
            size = min(TILE, b.shape[1] - start)
            fewest, most = int(b[-1, start]), int(b[-1, start + size - 1])
            for i in range(a.shape[1]):
                bits = int(a[-1, i])
                closest = min(max(bits, fewest), most)
                least = np.float32(floor(state, i) * _SLACK)
                if metric(bits, closest, min(bits, closest)) < float(least):
                    continue
                passed = np.int32(0)
                for j in range(size):
                    bounds[j] = bound(a, i, b, start + j)
                    passed += np.int32(bounds[j] >= least)
                j = 0
                while passed > 0:
                    if bounds[j] >= least:
                        passed -= 1
                        target = int(order[start + j])
                        common = int(count_and(a_rows[i], b_rows[target]))
                        sink(state, i, target, metric(bits, int(b[-1, start + j]), common))
                    j += 1

    return kernel

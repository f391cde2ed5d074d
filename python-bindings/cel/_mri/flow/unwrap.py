"""Restores speeds beyond venc by graph cuts, after Bioucas-Dias and Valadão's PUMA.

The energy is the weighted length of the velocity's steps between neighbours in space and time.
It is convex in each step, so one minimum cut finds the best set of voxels to add a wrap to.
"""

from typing import NamedTuple

import numpy as np
import scipy  # type: ignore[import-untyped]

from ..._arrays import Array
from .encoding import Encoding

_CALM = 0.15  # The inside of a region that is slower than this holds no wrap, and is one node.
_SMOOTH = 0.05  # The doubt that halves an edge's weight.
_SLOWNESS = 0.002  # The weight of each voxel's speed, which settles what the steps leave open.
_SWEEPS = 6
_UNIT, _MOST = 1e4, 2**29  # SciPy's capacities are 32-bit integers.


class _Edges(NamedTuple):
    start: Array
    end: Array
    weight: Array


def unwrap(velocity: Array, magnitude: Array, encoding: Encoding) -> Array:
    """Adds the wraps that make `velocity` most nearly continuous within each kind of tissue."""
    steps = (np.diff(velocity, axis=axis) for axis in (0, 2, 3, 4))
    if all((encoding.wrap(step) == step).all() for step in steps):
        return velocity
    calm = scipy.ndimage.binary_erosion((velocity**2).sum(axis=1) < _CALM**2, border_value=1)
    nodes, regions = scipy.ndimage.label(calm)
    nodes[~calm] = regions + 1 + np.arange(np.count_nonzero(~calm))
    nodes -= 1
    voxels = np.moveaxis(velocity, 1, -1)
    wrapped = np.concatenate([np.zeros((regions, voxels.shape[-1]), np.float32), voxels[~calm]])
    edges = _edges(nodes, velocity, magnitude[:, 0], encoding)
    slowness = _SLOWNESS * np.bincount(nodes.ravel())

    wraps = np.zeros_like(wrapped)
    for _ in range(_SWEEPS):
        before = wraps.copy()
        for wrap in encoding.shortest_wraps():
            wraps[_best_move(wrapped + wraps, wrap, edges, slowness)] += wrap
        if (wraps == before).all():
            break
    return np.asarray(velocity + np.moveaxis(wraps[nodes], -1, 1))


def _edges(nodes: Array, velocity: Array, magnitude: Array, encoding: Encoding) -> _Edges:
    """A step weighs little where the magnitude jumps, as at a wall, or no wrap makes it small."""
    voxels, parts = np.moveaxis(velocity, 1, -1), []
    for axis in range(nodes.ndim):
        before, after = ((*[slice(None)] * axis, part) for part in np.s_[:-1, 1:])
        joined = nodes[before] != nodes[after]
        step = encoding.wrap(voxels[after][joined] - voxels[before][joined])
        a, b = magnitude[before][joined], magnitude[after][joined]
        doubt = (step**2).sum(axis=1) + ((a - b) / (a + b + 1e-9)) ** 2
        parts.append((nodes[before][joined], nodes[after][joined], _SMOOTH / (_SMOOTH + doubt)))
    return _Edges(*map(np.concatenate, zip(*parts, strict=True)))


def _best_move(values: Array, wrap: Array, edges: _Edges, slowness: Array) -> Array:
    """The nodes to add `wrap` to, which are the source's side of a minimum cut."""

    def rise(x: Array, change: Array) -> Array:
        return np.asarray(np.linalg.norm(x + change, axis=1) - np.linalg.norm(x, axis=1))

    start, end, weight = edges
    step, count = values[end] - values[start], len(values)
    end_alone, start_alone = weight * rise(step, wrap), weight * rise(step, -wrap)
    # A capacity cannot be negative, so such a gain moves to the edge's two nodes.
    gain = np.minimum(end_alone, 0) - np.minimum(start_alone, 0)
    cost = slowness * rise(values, wrap)
    cost += np.bincount(end, gain, count) - np.bincount(start, gain, count)
    if (cost >= 0).all():
        return np.zeros(0, int)

    source, sink, node = count, count + 1, np.arange(count)
    tails = np.concatenate([start, end, np.where(cost < 0, source, node)])
    heads = np.concatenate([end, start, np.where(cost < 0, node, sink)])
    sizes = np.concatenate([start_alone + gain, end_alone - gain, abs(cost)])
    graph = scipy.sparse.csr_array((sizes, (tails, heads)), (count + 2, count + 2))
    graph.data = np.clip(np.round(graph.data * _UNIT), 0, _MOST).astype(np.int32)
    spare = graph - scipy.sparse.csgraph.maximum_flow(graph, source, sink).flow
    reached = scipy.sparse.csgraph.breadth_first_order(spare > 0, source, return_predecessors=False)
    return np.asarray(reached[1:])

"""Restores speeds beyond venc by graph cuts, after Bioucas-Dias and Valadão's PUMA.

The energy is the weighted length of the velocity's steps between neighbours in space and time.
It is convex in each step, so one minimum cut finds the best set of voxels to add a wrap to.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy  # type: ignore[import-untyped]

from ..._core.arrays import Array
from .encoding import Encoding
from .vessels import unwrap_vessels

_CLEAR = 1.2  # Times the noise. The phase of anything fainter would vote at random.
_CALM = 0.15  # The inside of a region that is slower than this holds no wrap, and is one node.
_STILL, _LEAST_STILL = 0.04, 0.002  # A region is at rest if this share of the grid is so slow.
_SMOOTH = 0.05  # The doubt that halves an edge's weight.
_CONTRAST = 8  # The doubt where one side has no signal.
_SLOWNESS = 0.0003  # The weight of each voxel's speed, which settles what the steps leave open.
_REST = 0.02  # The same for a still voxel, as a plateau is seldom at a whole wrap by chance.
_CROSSING = 0.05  # The weight of flow through a wall.
_STEEPEST = 0.45  # The most that is expected of a step.
_SWEEPS = 6
_UNIT, _MOST = 1e5, 2**29  # SciPy's capacities are 32-bit integers.


class _Edges(NamedTuple):
    start: Array
    end: Array
    weight: Array
    expected: Array
    normal: Array  # Weighted by how much the edge looks like a wall.


def unwrapped(
    velocity: Array, magnitudes: Array, encoding: Encoding, spacing: Array, noise: float
) -> Array:
    """Adds the wraps that make `velocity` most nearly continuous within each kind of tissue.

    `magnitudes` are those of each encoding's image, and `noise` is in their units.
    """
    magnitude = magnitudes.mean(axis=1)
    clear = velocity * (magnitude > _CLEAR * noise)[:, None]
    steps = (np.diff(clear, axis=axis) for axis in (0, 2, 3, 4))
    if not all((encoding.wrap(step) == step).all() for step in steps):
        velocity = velocity + _wraps_by_cuts(clear, magnitude, encoding, spacing)
    return unwrap_vessels(velocity, magnitudes, encoding, spacing, noise)


def _wraps_by_cuts(velocity: Array, magnitude: Array, encoding: Encoding, spacing: Array) -> Array:
    calm = scipy.ndimage.binary_erosion((velocity**2).sum(axis=1) < _CALM**2, border_value=1)
    nodes, regions = scipy.ndimage.label(calm)
    nodes[~calm] = regions + 1 + np.arange(np.count_nonzero(~calm))
    nodes -= 1
    voxels = np.moveaxis(velocity, 1, -1)
    wrapped = np.concatenate([np.zeros((regions, voxels.shape[-1]), np.float32), voxels[~calm]])
    edges = _edges(nodes, velocity, magnitude, encoding, spacing)
    is_still = calm & ((velocity**2).sum(axis=1) < _STILL**2)
    still = np.bincount(nodes[is_still], minlength=len(wrapped))
    slowness = _SLOWNESS * np.bincount(nodes.ravel()) + _REST * still

    wraps = np.zeros_like(wrapped)

    def sweep(moves: Array) -> bool:
        before = wraps.copy()
        for wrap in moves:
            wraps[_best_move(wrapped + wraps, wrap, edges, slowness)] += wrap
        return bool((wraps != before).any())

    for _ in range(_SWEEPS):
        if sweep(encoding.shortest_wraps()):
            continue
        # An oblique vessel may gain only if it moves in several of the aliased components at once.
        joint = encoding.nearby_wraps()
        if not sweep(
            joint[((joint**2).sum(axis=1) > 4) & ~joint[:, ~wraps.any(axis=0)].any(axis=1)]
        ):
            break
    # No step changes if all get a wrap. Even a small part at rest settles that better than speed.
    if still.max() > _LEAST_STILL * nodes.size:
        wraps = wraps - wraps[still.argmax()]
    return np.asarray(np.moveaxis(wraps[nodes], -1, 1))


def _edges(
    nodes: Array, velocity: Array, magnitude: Array, encoding: Encoding, spacing: Array
) -> _Edges:
    """A step weighs little where the magnitude jumps, as at a wall, or no wrap makes it small.

    It is expected to go on as those beside it do, since a blunt profile falls towards its wall.
    Blood may slip along a wall but does not cross it, so that part of a step costs more.
    """
    # With few phases, a whole vessel can change by more than venc from one to the next.
    in_time, parts = min(len(nodes) / 50, 0.5) ** 2, []
    slopes = _slopes(magnitude, spacing, velocity.shape[1])
    for axis in (a for a in range(nodes.ndim) if nodes.shape[a] > 1):
        before, after = ((*[slice(None)] * axis, part) for part in np.s_[:-1, 1:])
        joined = nodes[before] != nodes[after]
        steps = np.moveaxis(encoding.wrap(np.diff(velocity, axis=axis + (axis > 0))), 1, -1)
        a, b = magnitude[before], magnitude[after]
        wall = _CONTRAST * ((a - b) / (a + b + 1e-9)) ** 2
        # A step predicts less as it nears venc, or a narrow peak would vouch for its own wrap.
        trust = np.clip(1 / (np.linalg.norm(steps, axis=-1) + 1e-9) - 1, 0, 1)
        inner = steps * (trust * np.maximum(1 - wall, 0))[..., None]
        beside = scipy.ndimage.correlate1d(inner, [1, 0, 1], axis, mode="constant")[joined]
        expected = beside / np.maximum(np.linalg.norm(beside, axis=1, keepdims=True) / _STEEPEST, 1)
        wall = wall[joined]
        doubt = (steps[joined] ** 2).sum(axis=1) + wall
        normal = slopes[before][joined] + slopes[after][joined]
        length = np.maximum(np.linalg.norm(normal, axis=1), 1e-9)
        normal *= ((axis > 0) * _CROSSING * np.minimum(wall, 1) / length)[:, None]
        weight = (1 if axis else in_time) * _SMOOTH / (_SMOOTH + doubt)
        parts.append((nodes[before][joined], nodes[after][joined], weight, expected, normal))
    return _Edges(*map(np.concatenate, zip(*parts, strict=True)))


def _slopes(magnitude: Array, spacing: Array, components: int) -> Array:
    """The smoothed gradient, along a last axis. It is 0 where a wall's direction is unknown."""
    if components == 1 or 1 in magnitude.shape[1:]:
        return np.zeros((*magnitude.shape, components), np.float32)
    smooth = partial(scipy.ndimage.gaussian_filter, magnitude, 1, axes=(1, 2, 3))
    slopes = np.stack([smooth(order) for order in np.eye(3, dtype=int).tolist()], axis=-1)
    return np.asarray(slopes / spacing.astype(np.float32))


def _best_move(values: Array, wrap: Array, edges: _Edges, slowness: Array) -> Array:
    """The nodes to add `wrap` to, which are the source's side of a minimum cut."""

    def rise(x: Array, change: Array) -> Array:
        return np.asarray(np.linalg.norm(x + change, axis=1) - np.linalg.norm(x, axis=1))

    start, end, weight, expected, normal = edges
    step, count = values[end] - values[start], len(values)
    crossing, added = ((normal * x).sum(axis=1, keepdims=True) for x in (step, wrap))
    end_alone, start_alone = (
        weight * rise(step - expected, sign * wrap) + rise(crossing, sign * added)
        for sign in (1, -1)
    )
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

"""BART's dimensions, and arrays in that order whose frames are read when they are indexed."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._core.arrays import Array
from .._core.stored import Stored

RANK = 16
COIL, MAPS, ECHO, SET, REPETITION, PHASE, SLICE = 3, 4, 5, 6, 10, 11, 13
# The names that `--axes` takes and `cel info` prints.
AXES = {
    "x": 0,
    "y": 1,
    "z": 2,
    "coil": COIL,
    "map": MAPS,
    "echo": ECHO,
    "encoding": SET,
    "repetition": REPETITION,
    "phase": PHASE,
    "slice": SLICE,
}

Index: TypeAlias = tuple[int | slice, ...]
Box: TypeAlias = tuple[slice, ...]


def padded(array: Array) -> Array:
    return array[(..., *[None] * (RANK - array.ndim))]


def at(positions: dict[int, int]) -> Box:
    """The index of one position along each of some axes, which all stay: `at({SLICE: 3})`."""
    return tuple(
        slice(positions[a], positions[a] + 1) if a in positions else slice(None)
        for a in range(RANK)
    )


def on_demand(shape: Sequence[int], dtype: np.dtype[Any], read: Callable[[Box], Array]) -> Stored:
    """Turns each index into one slice for every axis, with its start and stop given."""

    def index(key: Any) -> Array:
        parts = list(key) if isinstance(key, tuple) else [key]
        gap = parts.index(...) if ... in parts else len(parts)
        rest = parts[gap + 1 :]
        parts = [*parts[:gap], *[slice(None)] * (len(shape) - gap - len(rest)), *rest]
        spans = [range(n)[part] for n, part in zip(shape, parts, strict=True)]
        box = [slice(s, s + 1) if isinstance(s, int) else slice(s.start, s.stop) for s in spans]
        picks = [0 if isinstance(s, int) else slice(None, None, s.step) for s in spans]
        return np.asarray(read(tuple(box))[tuple(picks)])

    return Stored(tuple(shape), dtype, index)


def arranged(source: Array | Stored, axes: Sequence[int | None]) -> Stored:
    """Puts each axis of `source` in the dimension that `axes` gives; None drops one of size 1."""
    kept = [axis for axis in axes if axis is not None]
    sizes = dict(zip(axes, source.shape, strict=True))

    def read(box: Box) -> Array:
        part = source[tuple(0 if axis is None else box[axis] for axis in axes)]
        return np.moveaxis(padded(part), range(len(kept)), kept)

    return on_demand([sizes.get(axis, 1) for axis in range(RANK)], source.dtype, read)


def repeated(source: Stored, shape: Sequence[int]) -> Stored:
    """Broadcasts `source`, and reads what frames share only once for each index."""

    def read(box: Box) -> Array:
        own = (s if n > 1 else slice(0, 1) for s, n in zip(box, source.shape, strict=True))
        return np.broadcast_to(source[tuple(own)], [s.stop - s.start for s in box])

    return on_demand(shape, source.dtype, read)

"""Central k-space on the grid, for any scan, to find its maps, level and phase from."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
import scipy  # type: ignore[import-untyped]

from .._compile.objective import Objective
from .._core.arrays import Array
from .._core.expression import Shape
from .._core.leaves import parameter, variable
from .._lang.linear import norm2
from .._solve.minimize import Stop, minimize
from .centre import REGION, SMALLEST, amplitude, brightness, coarse_phase
from .espirit import Espirit
from .trajectories import sampled

_MARGIN = 4  # Cells around the block, which absorb the error of cutting k-space off.
_GAP = 0.56  # The farthest that a place may be from a sample, in diagonals of a cell.
_STEPS, _RIDGE = 25, 1e-4
_CONTRASTS, _ENOUGH = 4, 12  # The most that are gridded, and the block that each then needs.
_PEAKS = 9  # The strongest samples, whose median place is the echo's, whatever a few spikes say.


class _Gridded(NamedTuple):
    frames: Sequence[Array]  # Each is (coils, *space).
    sizes: Sequence[Array]  # Their amplitudes.
    trusted: Sequence[Array]  # The same, but 0 where samples do not lie densely enough.
    contrasts: Sequence[Hashable] | None = None


class Centre:
    """The middle of some frames' k-space, which is gridded only if it is needed."""

    def __init__(self, find: Callable[[], _Gridded]) -> None:
        self._find = functools.cache(find)

    def level(self) -> float:
        found = self._find()
        return max(map(brightness, found.frames, found.sizes))

    def maps(self, espirit: Espirit, matrix: Array | None = None) -> Array:
        """As (sets, coils, *space), for the coils that `matrix` makes."""
        found = self._find()
        return espirit.maps(found.frames, found.trusted, found.contrasts, matrix)

    def phase(self, maps: Array) -> Array:
        """That of the first frame."""
        found = self._find()
        return coarse_phase(found.frames[0], found.trusted[0], maps)


class Regridder:
    """Fits small coil images to the samples around the echo. It keeps what it has compiled."""

    def __init__(self, threads: int | None = None) -> None:
        self._threads = threads
        self._objectives: dict[object, Objective] = {}

    def centre(
        self,
        frames: Sequence[Array],
        sizes: Sequence[Array],
        paths: Sequence[Array] | None,
        space: Shape,
        contrasts: Sequence[Hashable] | None = None,
    ) -> Centre:
        """Frames are (coils, *samples), and `paths` (*samples, d), or None on the grid.

        Those with the same label in `contrasts` are pooled, or all are if that leaves gaps.
        """
        if paths is None:
            return Centre(lambda: _Gridded(frames, sizes, sizes, contrasts))
        labels = contrasts or [0] * len(frames)
        return Centre(lambda: self._grid(frames, sizes, paths, space, labels))

    def _grid(
        self,
        frames: Sequence[Array],
        sizes: Sequence[Array],
        paths: Sequence[Array],
        space: Shape,
        labels: Sequence[Hashable],
    ) -> _Gridded:
        long = [axis for axis, n in enumerate(space) if n > 1]
        grid = tuple(min(space[axis], REGION + 2 * _MARGIN) for axis in long)
        shift = np.zeros(len(space), int)
        shift[long] = _find_shift(sizes, paths, long, tuple(space[axis] for axis in long))
        # Along an axis that is whole, samples beyond the edge are those of its period.
        reach = np.where(np.take(space, long) > grid, np.array(grid) / 2, np.inf)
        groups: dict[Hashable, list[tuple[Array, Array]]] = {}
        for label, frame, own, path in zip(labels, frames, sizes, paths, strict=True):
            k = path[..., long] - shift[long].astype(path.dtype)
            near = (abs(k) <= reach).all(axis=-1) & (own != 0)
            if near.any():
                groups.setdefault(label, []).append((k[near], frame[:, near].T))
        chosen = [*groups.values()][:: -(-len(groups) // _CONTRASTS) or 1]
        pools = [[*map(np.concatenate, zip(*group, strict=True))] for group in chosen]
        masks = [_covered(k, grid) for k, _ in pools]
        block = _middle(grid, [min(n, _ENOUGH) for n in grid])
        if len(groups) > 1 and not all(mask[block].all() for mask in masks):
            parts = (part for group in groups.values() for part in group)
            pools = [[*map(np.concatenate, zip(*parts, strict=True))]]
            masks = [_covered(pools[0][0], grid)]

        sides = [min(n, REGION) for n in space]
        source, target = _middle(grid, [sides[axis] for axis in long]), _middle(space, sides, shift)
        count = max(len(pools), 1)
        kspace = np.zeros((count, len(frames[0]), *space), np.complex64)
        filled, trusted = np.zeros((2, count, *space), np.float32)
        for i, ((k, samples), mask) in enumerate(zip(pools, masks, strict=True)):
            centre = self._fit(k, samples.T, grid)[:, *source].reshape(-1, *sides)
            kspace[i][:, *target], filled[i, *target] = centre, amplitude(centre)
            trusted[i, *target] = filled[i, *target] * mask[source].reshape(sides)
        return _Gridded(list(kspace), list(filled), list(trusted))

    def _fit(self, k: Array, samples: Array, grid: Shape) -> Array:
        """By least squares, in which each cell counts alike however many samples it has."""
        cells = np.ravel_multi_index(tuple(np.round(k).astype(int).T), grid, mode="wrap")
        unit = float(abs(samples).max())
        # Rounding the count up lets frames and slices share their code.
        spare = -len(k) % (1 << max(len(k).bit_length() - 3, 0))
        values = {
            "k": np.pad(k, [(0, spare), (0, 0)]),
            "samples": np.pad((samples / unit).astype(np.complex64), [(0, 0), (0, spare)]),
            "weights": np.pad(np.bincount(cells)[cells] ** -0.5, (0, spare)).astype(np.float32),
        }
        shape = (len(samples), *grid)
        if (key := (shape, len(k) + spare)) in self._objectives:
            self._objectives[key].bind(**values)
        else:
            path, data, weights = (parameter(name, a) for name, a in values.items())
            x = variable("x", shape, np.complex64)
            f = norm2(weights * (sampled(x, path) - data)) + _RIDGE * norm2(x)
            self._objectives[key] = Objective(f, threads=self._threads)
        start = np.zeros(shape, np.complex64)
        result = minimize(self._objectives[key], start, max_iterations=_STEPS, progress=False)
        if result.stop is Stop.INTERRUPTED:
            raise KeyboardInterrupt
        axes = tuple(range(1, len(shape)))
        spectrum = np.fft.fftn(np.fft.ifftshift(result.x["x"], axes), axes=axes, norm="ortho")
        return np.asarray(np.fft.fftshift(spectrum, axes) * unit)


def _find_shift(
    sizes: Sequence[Array], paths: Sequence[Array], axes: list[int], space: Shape
) -> Array:
    """The cells from k = 0 to the echo, or 0 if samples are too sparse there to calibrate from."""
    peaks, places = [], []
    for own, path in zip(sizes, paths, strict=True):
        strongest = np.argpartition(own, -min(_PEAKS, own.size), None)[-_PEAKS:]
        index = np.unravel_index(strongest, own.shape)
        peaks.append(own[index])
        places.append(path[index][:, axes])
    echo = np.median(np.concatenate(places)[np.argsort(np.concatenate(peaks))[-_PEAKS:]], axis=0)
    room = np.maximum(np.array(space) - REGION, 0) // 2
    shift = np.clip(np.round(echo), -room, room).astype(int)
    if shift.any():
        moved = (path[own != 0][:, axes] - echo for own, path in zip(sizes, paths, strict=True))
        near = np.concatenate([k[(abs(k) <= SMALLEST).all(axis=1)] for k in moved])
        shift *= _covered(near, tuple(min(n, SMALLEST) for n in space)).all()
    return np.asarray(shift)


def _middle(shape: Shape, sides: Sequence[int], shift: Array | int = 0) -> tuple[slice, ...]:
    starts = np.array(shape) // 2 - np.array(sides) // 2 + shift
    return tuple(slice(start, start + m) for start, m in zip(starts, sides, strict=True))


def _covered(k: Array, grid: Shape) -> Array:
    """The points of the grid that have no gap in the samples, there or half a cell further."""
    places = np.moveaxis(np.indices([2 * n for n in grid]), 0, -1) / 2 - np.array(grid) // 2
    tree = scipy.spatial.KDTree(k, balanced_tree=False)
    distances = tree.query(places, distance_upper_bound=_GAP * math.sqrt(len(grid)))[0]
    halves = np.isfinite(distances).reshape([m for n in grid for m in (n, 2)])
    return np.asarray(halves.all(axis=tuple(range(1, halves.ndim, 2))))

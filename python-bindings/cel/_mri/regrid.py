"""Puts the centre of a non-Cartesian scan on the grid, to find its maps, level and phase from."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import scipy  # type: ignore[import-untyped]

from .._compile.objective import Objective
from .._core.arrays import Array
from .._core.expression import Shape
from .._core.leaves import parameter, variable
from .._lang.linear import norm2
from .._solve.minimize import Stop, minimize
from .centre import REGION, amplitude
from .trajectories import sampled

_MARGIN = 4  # Cells around the block, which absorb the error of cutting k-space off.
_GAP = 0.56  # The farthest that a place may be from a sample, in diagonals of a cell.
_STEPS, _RIDGE = 25, 1e-4
_CONTRASTS, _ENOUGH = 4, 12  # The most that are gridded, and the block that each then needs.


class Gridded(NamedTuple):
    kspace: Array  # (coils, *space), and 0 outside the centre.
    sizes: Array  # Its amplitudes where samples lie densely enough, and 0 elsewhere.


class Regridder:
    """Fits small coil images to the central samples. It keeps what it has compiled."""

    def __init__(self, threads: int | None = None) -> None:
        self._threads = threads
        self._objectives: dict[object, Objective] = {}

    def centres(
        self,
        frames: Sequence[Array],
        paths: Sequence[Array],
        space: Shape,
        contrasts: Sequence[Hashable] | None = None,
    ) -> list[Gridded]:
        """Frames are (coils, *samples), and `paths` (*samples, d).

        Those with the same label in `contrasts` are pooled, or all are if that leaves gaps.
        """
        long = [axis for axis, n in enumerate(space) if n > 1]
        # A plane is cheap enough to hold an echo that lies off the centre.
        width = REGION if len(long) > 2 else 3 * REGION
        grid = tuple(min(space[axis], width + 2 * _MARGIN) for axis in long)
        groups: dict[Hashable, list[tuple[Array, Array]]] = {}
        for label, frame, path in zip(contrasts or [0] * len(frames), frames, paths, strict=True):
            k = path[..., long]
            near = (abs(k) <= np.array(grid) / 2).all(axis=-1) & frame.any(axis=0)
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

        kept = [min(n, width) for n in grid]
        sides = [min(n, width) for n in space]
        source, target = _middle(grid, kept), _middle(space, sides)
        found = []
        for (k, samples), mask in zip(pools, masks, strict=True):
            centre = self._fit(k, samples.T, grid)[:, *source].reshape(-1, *sides)
            kspace = np.zeros((len(centre), *space), np.complex64)
            sizes = np.zeros(space, np.float32)
            kspace[:, *target] = centre
            sizes[target] = amplitude(centre) * mask[source].reshape(sides)
            found.append(Gridded(kspace, sizes))
        nothing = np.zeros((len(frames[0]), *space), np.complex64), np.zeros(space, np.float32)
        return found or [Gridded(*nothing)]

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


def _middle(shape: Sequence[int], sides: Sequence[int]) -> tuple[slice, ...]:
    starts = (n // 2 - m // 2 for n, m in zip(shape, sides, strict=True))
    return tuple(slice(start, start + m) for start, m in zip(starts, sides, strict=True))


def _covered(k: Array, grid: Shape) -> Array:
    """The points of the grid that have no gap in the samples, there or half a cell further."""
    places = np.moveaxis(np.indices([2 * n for n in grid]), 0, -1) / 2 - np.array(grid) // 2
    tree = scipy.spatial.KDTree(k, balanced_tree=False)
    distances = tree.query(places, distance_upper_bound=_GAP * math.sqrt(len(grid)))[0]
    halves = np.isfinite(distances).reshape([m for n in grid for m in (n, 2)])
    return np.asarray(halves.all(axis=tuple(range(1, halves.ndim, 2))))

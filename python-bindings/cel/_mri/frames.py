"""Goes through a scan's frames, a slice at a time."""

import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from .._core.arrays import Array
from .._core.errors import error
from .._core.stored import Stored
from .._io.dimensions import COIL, ECHO, MAPS, RANK, SET, SLICE, Index, at
from .centre import amplitude, has_calibration, steadiest
from .espirit import Espirit
from .inputs import unweighted_as_zero
from .measured import without_roundoff
from .regrid import Centre, Regridder
from .scan import Scan

Point: TypeAlias = tuple[int, ...]  # A place along every dimension; 0 along space and coils.

_KEPT = 1 << 25  # The most samples of a slice that stay in memory between uses.


def points(shape: Sequence[int], section: int, whole: int | None = None) -> list[Point]:
    """The frames of one slice, in the file's order; along `whole`, only the first."""
    extents = [1 if a <= MAPS or a in (SLICE, whole) else n for a, n in enumerate(shape)]
    found = (backwards[::-1] for backwards in np.ndindex(*extents[::-1]))
    return [moved(point, SLICE, section) for point in found]


def moved(point: Point, axis: int, place: int) -> Point:
    return (*point[:axis], place, *point[axis + 1 :])


def index_of(point: Point, *whole: int | None) -> Index:
    """Takes space, the coils and the axes `whole`."""
    return tuple(slice(None) if a <= COIL or a in whole else point[a] for a in range(RANK))


class Slice(Sequence[Array]):
    """The frames of one slice, each as (coils, x, y, z), with their amplitudes and contrasts."""

    def __init__(
        self, source: Stored, section: int, weights: Array | None = None, *, on_grid: bool = True
    ) -> None:
        """`weights` has the shape of `source`, but one coil."""
        self._source, self._weights = source, weights
        self.points = points(source.shape, section)
        self.contrasts = [(point[ECHO], point[SET]) for point in self.points]
        keeps = len(self) == 1 or len(self) * math.prod(source.shape[:MAPS]) <= _KEPT
        self._kept: list[Array] = []
        self.sizes: list[Array] = []
        self._cleared: set[int] = set()
        for number in range(len(self)):
            given = self._read(number)
            frame, sizes = without_roundoff(given, COIL) if on_grid else (given, amplitude(given))
            self.sizes.append(sizes)
            if keeps:
                self._kept.append(frame)
            elif frame is not given:
                self._cleared.add(number)

    def __len__(self) -> int:
        return len(self.points)

    def __iter__(self) -> Iterator[Array]:
        return (self[number] for number in range(len(self)))

    def __getitem__(self, number: int) -> Array:  # type: ignore[override]
        if self._kept:
            return self._kept[number]
        frame = self._read(number)
        return frame * (self.sizes[number] != 0) if number in self._cleared else frame

    def _read(self, number: int) -> Array:
        index = index_of(self.points[number])
        frame = np.moveaxis(self._source[index], COIL, 0)
        if self._weights is None:
            return frame
        return unweighted_as_zero(frame[None], self._weights[index][None, ..., 0])[0, ...]


def path_of(trajectory: Array, point: Point) -> Array:
    """One frame's part of a scan's trajectory, as (x, y, z, component)."""
    own = tuple(i if n > 1 else 0 for i, n in zip(point, trajectory.shape, strict=True))
    return trajectory[index_of(own)]


def centre_of(scan: Scan, source: Slice, regridder: Regridder) -> Centre:
    k = scan.trajectory
    paths = None if k is None else [path_of(k, point) for point in source.points]
    return regridder.centre(source, source.sizes, paths, scan.grid[:COIL], source.contrasts)


def empty_frames(scan: Scan, image: Array) -> list[str]:
    """The names of those that are 0 in a result, because they have no samples."""
    axes = [a for a in range(MAPS + 1, RANK) if image.shape[a] == scan.shape[a]]
    blank = np.argwhere(~image.any(tuple({*range(RANK)} - {*axes}))).tolist()
    frames = (dict(zip(axes, point, strict=True)) for point in blank)
    return [scan.frame_name(frame) for frame in frames if not scan.kspace[at(frame)].any()]


def frames(scan: Scan, whole: int) -> Iterator[tuple[Index, Array, Array | None]]:
    """The index, k-space and maps of each frame that holds samples. The encodings' axis is `whole`.

    The maps are left to `flow` if the scan is fully sampled, or its centre too small for ESPIRiT.
    """
    if scan.maps is not None and (sets := scan.maps.shape[MAPS]) > 1:
        raise error(f"its maps are {sets} sets; make one, as ecalib -m1 does")
    espirit, regridder = Espirit(), Regridder()
    for section in range(scan.shape[SLICE]):
        maps, is_sought = None, False
        for point in points(scan.shape, section, whole):
            index = index_of(point, whole)
            if not (kspace := scan.kspace[index]).any():
                continue
            if scan.maps is not None:
                maps = np.moveaxis(scan.maps[index_of(point)], COIL, 0)
            elif not is_sought:
                maps, is_sought = _estimated_maps(scan, section, whole, espirit, regridder), True
            yield index, kspace, maps


def _estimated_maps(
    scan: Scan, section: int, encodings: int, espirit: Espirit, regridder: Regridder
) -> Array | None:
    source = scan.kspace if scan.calibration is None else scan.calibration
    own = Slice(source, section, on_grid=scan.trajectory is None)
    if scan.calibration is not None or scan.trajectory is not None:
        return np.asarray(centre_of(scan, own, regridder).maps(espirit)[0])
    is_full = all(sizes.all() or not sizes.any() for sizes in own.sizes)
    if is_full or (scan.shape[COIL] > 1 and not has_calibration(own.sizes)):
        return None
    chosen = steadiest(own.sizes, [point[encodings] == 0 for point in own.points])
    sizes, labels = [own.sizes[i] for i in chosen], [own.contrasts[i] for i in chosen]
    some = own if len(chosen) == len(own) else [own[i] for i in chosen]
    return np.asarray(espirit.maps(some, sizes, labels)[0])

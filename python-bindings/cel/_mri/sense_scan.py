"""SENSE on all of a scan, whose slices are read as they are needed and share the cores."""

import itertools
import math
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .._compile.devices import CPU, Device
from .._core.arrays import Array
from .._core.errors import Error, error, without_place
from .._io.dimensions import COIL, MAPS, SET, SLICE
from .._solve.minimize import Result
from .frames import Point, Slice, centre_of, index_of, moved, path_of, points
from .measured import check_coverage
from .model import Problem, Solver
from .regrid import Regridder
from .scan import Scan
from .sense import Section, Settings
from .workers import on_threads

_AT_ONCE = 1 << 25  # The most samples that are solved side by side. Larger jobs get more threads.


class Answer(NamedTuple):
    point: Point
    result: Result
    merged: bool  # Whether its image is that of two sets of maps.


class _Tools(threading.local):
    """Each worker has programs of its own, as calls on one take turns."""

    def __init__(self, settings: Settings, threads: int, reuse: bool, device: Device) -> None:
        self.espirit, self.regridder = settings.espirit(threads), Regridder(threads)
        self.solver = Solver(threads, reuse=reuse, device=device)


class _Shared:
    """One slice, which the first of its jobs reads and the last one frees."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.found: tuple[Slice, Section | None] | None = None


class Reconstruction:
    """`jobs` are the first frames of the problems, each of which runs along the axis `along`."""

    def __init__(
        self,
        scan: Scan,
        settings: Settings,
        along: int | None,
        weights: Array | None,
        max_iterations: int,
        device: Device = CPU,
    ) -> None:
        """`weights` has the scan's shape, but one coil."""
        self._scan, self._settings, self._along = scan, settings, along
        self._weights, self._limit, self._device = weights, max_iterations, device
        self.jobs = [p for s in range(scan.shape[SLICE]) for p in points(scan.shape, s, along)]
        extents = {MAPS: (settings.sets or 1) if scan.maps is None else scan.maps.shape[MAPS]}
        self._output_axis = along
        if along is not None and settings.basis is not None:
            self._output_axis = SET if scan.shape[SET] == 1 else along  # As in BART.
            extents |= {along: 1} | {self._output_axis: settings.basis.shape[1]}
        self.image = scan.empty(np.complex64, extents)

    def store(self, answer: Answer) -> None:
        image = np.moveaxis(answer.result.x["image"], (1, 0), (-2, -1))[:, :, :, None]
        index = index_of(answer.point, MAPS, self._output_axis)
        self.image[index] = image[..., 0] if self._output_axis is None else image

    def solve(self, jobs: list[Point], take: Callable[[Answer], None], threads: int) -> None:
        """Gives `take` the answers in order. Frames without samples have none."""
        shape = self._scan.shape
        size = max(math.prod(shape[:MAPS]), math.prod(self._scan.grid[:MAPS]))
        size *= 1 if self._along is None else shape[self._along]
        # A GPU has one queue, so more workers would only hold more copies of the program.
        workers = 1 if self._device.is_gpu else max(min(threads, len(jobs), _AT_ONCE // size), 1)
        tools = _Tools(self._settings, threads // workers, len(self.jobs) > 1, self._device)
        stop = threading.Event()

        def work(job: tuple[Point, _Shared]) -> Answer | None:
            point, shared = job
            if (problem := self._problem(point, shared, tools)) is None:
                return None
            # Only the main thread hears Ctrl-C.
            watch = None if workers == 1 else lambda _: stop.is_set()
            result = tools.solver.solve(problem, self._limit, workers == 1, watch)
            return Answer(point, result, problem.merges)

        def take_any(answer: Answer | None) -> None:
            if answer is not None:
                take(answer)

        if workers > 1:
            return on_threads(_with_slices(jobs), work, take_any, workers, stop)
        for job in _with_slices(jobs):
            take_any(work(job))

    def _problem(self, point: Point, shared: _Shared, tools: _Tools) -> Problem | None:
        scan, along = self._scan, self._along
        with shared.lock:
            shared.found = frames, section = shared.found or self._read(point[SLICE], tools)
        members = [point]
        if along is not None:
            members = [moved(point, along, i) for i in range(scan.shape[along])]
        numbers = [frames.points.index(member) for member in members]
        sizes = _stacked([frames.sizes[i] for i in numbers])
        if section is None or not sizes.any():
            return None
        if scan.trajectory is None:
            names = [scan.frame_name(dict(enumerate(member))) for member in members]
            check_coverage(sizes, names, joined=along is not None, fills_in=self._settings.fills_in)
        maps = weights = path = None
        if scan.maps is not None and scan.maps_shape is not None:
            own = members if along is not None and scan.maps_shape[along] > 1 else [point]
            parts = (scan.maps[index_of(member, MAPS)] for member in own)
            maps = _stacked([np.moveaxis(part, (MAPS, COIL), (0, 1)) for part in parts])
        if self._weights is not None:
            weights = _stacked([self._weights[index_of(member)][..., 0] for member in members])
        if scan.trajectory is not None:
            own = members if along is not None and scan.trajectory.shape[along] > 1 else [point]
            path = _stacked([path_of(scan.trajectory, member) for member in own])
        kspace = _stacked([frames[i] for i in numbers])
        return section.problem(kspace, sizes, maps, weights, path, tools.regridder)

    def _read(self, number: int, tools: _Tools) -> tuple[Slice, Section | None]:
        scan = self._scan
        frames = Slice(scan.kspace, number, self._weights, on_grid=scan.trajectory is None)
        if not any(sizes.any() for sizes in frames.sizes):
            return frames, None
        centre = centre_of(scan, frames, tools.regridder)
        section = Section(self._settings, frames, centre)
        if scan.maps is None:
            if scan.calibration is not None:
                centre = centre_of(scan, Slice(scan.calibration, number), tools.regridder)
            try:
                section.estimate_maps(tools.espirit, centre)
            except Error as cause:
                text = without_place(cause)
                raise error(text + f" (in slice {number})" * (scan.shape[SLICE] > 1)) from None
        return frames, section


def _with_slices(jobs: list[Point]) -> Iterator[tuple[Point, _Shared]]:
    for _, group in itertools.groupby(jobs, lambda point: point[SLICE]):
        yield from zip(group, itertools.repeat(_Shared()))


def _stacked(arrays: list[Array]) -> Array:
    """A lone array is not copied."""
    return arrays[0][None] if len(arrays) == 1 else np.stack(arrays)

"""Brings the commands' MRI files to BART's order of axes, and their results back from it."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from .._core.arrays import Array
from .._core.errors import Error, error, without_place
from .._core.stored import Stored
from .._io import readouts
from .._io.dimensions import COIL, MAPS, PHASE, RANK, SET, SLICE, arranged, repeated
from .._io.files import format_of, guarded, load, split_name
from .._io.geometry import Geometry
from .._io.readouts import Readouts
from .._io.schedule import Interruption
from .._io.traced import Listing
from .centre import amplitude
from .layouts import (
    COLUMN_MAJOR,
    Layout,
    maps_fit,
    maps_layouts,
    named_layout,
    ordered,
    spell,
    usual_layout,
)
from .opening import (
    check_signal,
    checked,
    fastmri_geometry,
    open_array,
    open_readouts,
    space_of_maps,
)
from .results import as_volume, save_result
from .sampling import find_impostor, find_misfit
from .trajectories import check_centre, check_values, image_shape, in_dimensions

_FORMATS = {".cfl": "BART", ".h5": "HDF5", ".mat": "MATLAB", ".nii": "NIfTI", ".dat": "Siemens"}


class Scan:
    """A scan in BART's 16 dimensions (x, y, z, coil, map, *frames), as `dimensions` names them.

    `kspace`, `maps` and `calibration` stay in their files. Indexing one with integers, slices and
    `...` reads that part, as in `scan.kspace[at({SLICE: 3})]`, and raises `cel.Error` if it holds
    NaN or infinity. Do not write to the part. Nothing is cached, and any thread or rank may read.
    """

    name: str
    shape: tuple[int, ...]
    # Centred, and 0 where not measured. A whole frame may be 0. Its MAPS dimension is 1.
    kspace: Stored
    # Off the grid, x, y and z of `kspace` only count samples. This has their places, with three
    # components for the coils, and is 1 along the axes whose frames share it.
    trajectory: Array | None
    # The image's x, y and z, and then the rest of `shape`.
    grid: tuple[int, ...]
    # If given: of the shape `grid`, but with the sets along MAPS.
    maps: Stored | None
    # The maps' own shape, which is 1 along the axes whose frames share them.
    maps_shape: tuple[int, ...] | None
    # A separate scan to estimate maps from. It has the same space, coils and slices as `kspace`.
    calibration: Stored | None
    # Samples of noise alone, as (coils, samples), at the level of one sample of `kspace`.
    noise: Array | None
    geometry: Geometry
    format: str
    # How the axes were read, if neither the file nor the user has said, for telling the user.
    assumption: str | None
    # The counters of the first frame, along the dimensions where raw data do not start from 0.
    origin: dict[int, int]
    # Where raw data break off, if they do so within a frame.
    interruption: Interruption | None

    def __init__(
        self,
        argument: str,
        maps: str | None = None,
        *,
        encoded: bool | None = False,
        axes: str | None = None,
        maps_axes: str | None = None,
        trajectory: str | None = None,
        size: Sequence[int] | None = None,
    ) -> None:
        """Each file is FILE or FILE:NAME, and the options are as the commands take them.

        If `encoded`, a plain array has an axis of encodings; with None, one of five axes has.
        """
        self.name, self.geometry = argument, Geometry()
        self.maps = self.maps_shape = self.calibration = self.noise = self.assumption = None
        self.trajectory, self.interruption, self.origin = None, None, {}
        self._objection: str | None = None
        file, name = split_name(argument)
        self._kind, self._told = format_of(file), axes is not None
        raw = guarded(file, "read", partial(open_readouts, file, name))
        # Whether the file labels its axes, and whether it holds readouts.
        self._labelled = self._raw = raw is not None
        if raw is None:
            array = open_array(argument)
            self._layout = self._find_layout(array, axes, encoded, trajectory is not None)
        elif axes is not None:
            raise error(f"{argument}: its counters give its axes, so --axes does not apply")
        else:
            array, self._layout = self._read_raw(raw, trajectory is not None), readouts.AXES
        self._shape, self.kspace = array.shape, arranged(array, self._layout)
        self.grid = self.shape = self.kspace.shape
        if self.shape[MAPS] > 1:
            raise error(
                f"{argument}: dimension {MAPS} of k-space is for sets of maps and must be 1, "
                f"but its shape is {array.shape}; name its axes with --axes"
            )
        if raw is None:
            check_signal(argument, self.kspace)
        if trajectory is not None or self.trajectory is not None:
            is_traced = raw is not None and raw.protocol.path != "cartesian"
            matrix = raw.protocol.matrix if raw is not None and is_traced else None
            if maps and not size:
                size = space_of_maps(maps, maps_axes, self.shape[COIL], is_raw=self._raw)
            self._follow(trajectory, size or matrix)
            if matrix and (sizes := self.geometry.voxel_size) and matrix != self.grid[:COIL]:
                sizes = tuple(np.multiply(sizes, matrix) / self.grid[:COIL])
                self.geometry = self.geometry.resized(sizes, matrix, self.grid[:COIL])
        elif size is not None:
            raise error("--size needs a trajectory")
        if maps is not None:
            own = self._open_maps(maps, maps_axes)
            check_signal(maps, own)
            self.maps_shape = own.shape
            sets = own.shape[MAPS]
            self.maps = repeated(own, (*self.grid[:MAPS], sets, *self.shape[MAPS + 1 :]))
        elif maps_axes is not None:
            raise error("--maps-axes needs --maps")

    def _follow(self, argument: str | None, size: Sequence[int] | None) -> None:
        """Takes the trajectory from this file, or else the scan's own, and settles the grid."""
        given = None if argument is None else load(*split_name(argument))
        try:
            if argument is not None and given is not None:
                is_bart = format_of(split_name(argument)[0]) == ".cfl"
                self.trajectory = in_dimensions(given, self.shape, is_bart=is_bart)
            assert self.trajectory is not None
            k = np.moveaxis(check_values(self.trajectory), COIL, -1)
            space = image_shape(k, size and (*size, 1)[:COIL])
            if (start := self.kspace[(..., *[0] * (RANK - MAPS))]).any():
                check_centre(
                    k[(slice(None),) * COIL + (0,) * (RANK - MAPS)],
                    amplitude(np.moveaxis(start, 3, 0)),
                )
        except Error as cause:
            raise error(f"{argument or self.name}: {without_place(cause)}") from None
        self.grid = (*space, *self.shape[COIL:])
        if size is None:
            shown = " x ".join(str(n) for n in space if n > 1)
            note = f"the trajectory spans an image of {shown}; choose another with --size"
            self.assumption = f"{self.assumption}; {note}" if self.assumption else note

    def _read_raw(self, raw: Readouts, has_trajectory: bool) -> Stored:
        """Notes all that raw data hold beside the k-space, and returns that."""
        file, name = split_name(self.name)
        guard = partial(guarded, file, "read")
        raw, first = raw.renumbered()
        self.origin = {axis: n for axis, n in zip(readouts.AXES, first, strict=False) if n}

        listing = None if raw.protocol.path == "cartesian" else guard(lambda: Listing(raw))
        if listing is not None and not has_trajectory:
            self.trajectory = arranged(guard(listing.trajectory), readouts.AXES)[...]

        def lines(name: str) -> Stored | None:
            if listing is not None:
                found = listing.kspace() if name == "kspace" else None
            elif has_trajectory:
                raise error(f"{file}: its header calls it Cartesian, so it takes no --trajectory")
            else:
                found = guarded(file, "read", lambda: raw.lines(name))
            if found is None:
                return None
            source = Stored(found.shape, found.dtype, lambda box: guard(lambda: found[box]))
            return checked(self.name, source)

        chosen = (name or "kspace").rpartition("/")[2]
        if (kspace := lines(chosen)) is None:
            raise error(f"{file}: has no {chosen} lines")
        if not guard(raw.has_signal):
            raise error(f"{file}: holds only zeros")
        if raw.protocol.separate and (calibration := lines("calibration")) is not None:
            if calibration.shape[5] != kspace.shape[5]:
                counts = f"{calibration.shape[5]} coils, and its k-space {kspace.shape[5]}"
                raise error(f"{file}: its calibration scan has {counts}")
            self.calibration = arranged(calibration, readouts.AXES)
        if chosen == "kspace":
            self.interruption = guarded(file, "read", raw.interruption)
        self.format, self._objection = raw.format, raw.protocol.objection
        self.noise = guarded(file, "read", raw.noise)
        self.geometry = guarded(file, "read", raw.geometry)
        return kspace

    def _find_layout(
        self, array: Stored, axes: str | None, encoded: bool | None, has_trajectory: bool
    ) -> Layout:
        file, name = split_name(self.name)
        if self._kind == ".nii" and array.dtype.kind != "c":
            raise error(f"{file}: holds a real image, not k-space")
        self.format = f"{_FORMATS.get(self._kind, 'NumPy')} array of shape {array.shape}"
        fastmri = guarded(file, "read", partial(fastmri_geometry, file, name))
        if axes is not None:
            return named_layout(self.name, array.shape, axes, "--axes")
        if fastmri is not None:
            self.format, self.geometry, self._labelled = "fastMRI", fastmri, True
            return [SLICE, COIL, 0, 1] if array.ndim == 4 else [SLICE, 0, 1]
        if has_trajectory and MAPS <= array.ndim <= RANK and array.shape[0] == 1 < array.shape[1]:
            return range(array.ndim)  # BART's layout, in another format.
        encoded = array.ndim == 5 if encoded is None else encoded
        layout = usual_layout(self.name, array.shape, self._kind, encoded)
        if self._kind != ".cfl" and array.ndim > 2:
            self.assumption = (
                f"shape {array.shape} is read as {spell(layout)}; name other axes with --axes"
            )
        return layout

    def _open_maps(self, argument: str, axes: str | None) -> Stored:
        array, kind = open_array(argument), format_of(split_name(argument)[0])
        alike = (kind in COLUMN_MAJOR) == (self._kind in COLUMN_MAJOR)
        if axes is not None:
            layout = named_layout(argument, array.shape, axes, "--maps-axes")
            layouts = [layout] if maps_fit(array.shape, layout, self.grid) else []
        elif self.trajectory is None and alike and array.shape == self._shape:
            layouts = [self._layout]
        else:
            follows = alike and (self._raw or (self._told and self.trajectory is None))
            inner = [a for a in self._layout if a is not None and a < MAPS] if follows else None
            layouts = maps_layouts(array.shape, kind, self.grid, inner)
            if self.trajectory is not None and not layouts and array.ndim <= RANK:
                bart = range(array.ndim)
                layouts = [bart] if maps_fit(array.shape, bart, self.grid) else []
        if not layouts:
            wanted = f"k-space of shape {self._shape}"
            if self.trajectory is not None:
                wanted = f"{self.shape[COIL]} coils and the image of {self.grid[:COIL]}"
            raise error(
                f"{argument}: coil maps of shape {array.shape} do not fit the {wanted} in "
                f"{self.name}" + "; name their axes with --maps-axes" * (not axes)
            )
        if len(layouts) > 1:
            raise error(
                f"{argument}: shape {array.shape} may be {' or '.join(map(spell, layouts))}; "
                "say which with --maps-axes"
            )
        return arranged(array, layouts[0])

    def objection(self, *, joined: bool = False) -> str | None:
        """Why this seems not to be a whole, centred scan with these axes, if it does.

        Frames that will be `joined` need not be whole.
        """
        if self.interruption and not (joined or self.interruption.is_usable):
            return f"{self._describe(self.interruption)}; cel.io.load still reads the others"
        if self.trajectory is not None:
            return None
        if not self._raw and (impostor := find_impostor(self.kspace)):
            return impostor
        if self.kspace.dtype.kind != "c" and self._shape[-1] == 2 and not self._told:
            return "is real, with a last axis of 2; join k-space's real and imaginary parts first"
        if self._objection or self._told:
            return self._objection
        misfit = find_misfit(self.kspace, labelled=self._labelled)
        if self._labelled:
            return misfit and f"{misfit}; it may be radial or spiral, but has no trajectory"
        reading = f"with shape {self._shape} read as {spell(self._layout)}"
        coils, other_end = self.shape[COIL], self._shape[0 if self._kind in COLUMN_MAJOR else -1]
        if self._kind != ".cfl" and coils > 32 and coils > 2 * other_end > 2:
            expected = f"expected the axes {spell(self._layout)}, unless --axes names others"
            return f"shape {self._shape} has {coils} coils; {expected}"
        return misfit and (
            f"{reading}, {misfit}; name other axes with --axes{self._planar_example()}, centre "
            "k-space that is not centred, or give --trajectory for a radial or spiral scan"
        )

    def notes(self) -> list[str]:
        """What the user should know of how the scan is read."""
        notes = [self.assumption] if self.assumption else []
        if self.origin:
            first = ", ".join(f"{spell([axis])} {n}" for axis, n in self.origin.items())
            notes.append(f"its counters start at {first}, and so does the result")
        if self.interruption:
            notes.append(f"{self._describe(self.interruption)}, so that frame is less accurate")
        return notes

    def _describe(self, interruption: Interruption) -> str:
        frame = self.frame_name(dict(zip(readouts.AXES, interruption.frame, strict=False)))
        return f"stops after {interruption.measured} of the {interruption.planned} lines of {frame}"

    def frame_name(self, places: Mapping[int, int]) -> str:
        """Such as "slice 2, repetition 1", by the file's own counters."""
        axes = [a for a in sorted(places, reverse=True) if a > MAPS and self.shape[a] > 1]
        parts = (f"{spell([a])} {places[a] + self.origin.get(a, 0)}" for a in axes)
        return ", ".join(parts) or "k-space"

    def _planar_example(self) -> str:
        """What is taken for a volume is most often a stack of planes."""
        if self._kind == ".cfl" or 2 not in self._layout:
            return ""
        outer = [COIL, SET, PHASE] if SET in self._layout else [COIL, SLICE]
        return f" (such as {spell(ordered([0, 1], outer, self._kind))})"

    def encoding_axis(self, counts: Collection[int] = (4,)) -> int:
        """The dimension that holds a flow scan's encodings, whose number is one of `counts`."""
        varying = [a for a in range(MAPS, RANK) if self.shape[a] > 1]
        fitting = [a for a in varying if self.shape[a] in counts]
        fitting = [a for a in fitting if a != SLICE] or fitting
        axis = SET
        if self._kind == ".cfl" and not self._told and varying:
            # `bart twixread` puts cardiac phases before the encodings.
            axis = (fitting or varying)[0]
            if len(fitting) > 1:
                others = " or ".join(map(str, fitting[1:]))
                doubt = f"{self.name}: the encodings are in dimension {axis}, or in {others}"
                if axis != varying[0] or self.shape[axis] != 4:
                    raise error(f"{doubt}; name the axes with --axes")
                print(f"{doubt}; the first is taken, unless --axes names the axes")
        if (count := self.shape[axis]) not in counts:
            wanted = " or ".join(map(str, counts))
            found = f"shape {self._shape} has {count}"
            if self._raw:
                found = f"its counter `set` has {count}"
                if fitting and fitting[0] != SLICE:
                    found += f"; if they are along {spell(fitting[:1])}, save what cel.io.load"
                    found += " returns, and name that array's axes with --axes"
            raise error(f"{self.name}: flow needs {wanted} encodings, but {found}")
        return axis

    def empty(self, dtype: type, extents: Mapping[int, int] = {}) -> Array:
        """Zeros for a result, of the shape `grid` but for one coil and these `extents` of axes."""
        sizes = {COIL: 1, **extents}
        return np.zeros([sizes.get(a, n) for a, n in enumerate(self.grid)], dtype, order="F")

    @property
    def volume_shape(self) -> tuple[int, ...]:
        """The first three sizes of what `volume` returns."""
        return (*self.grid[:2], self.grid[SLICE if self.grid[2] == 1 else 2])

    @property
    def space_order(self) -> list[int]:
        """The order of x, y and z in a NumPy or HDF5 result."""
        return self.sample_order if self.trajectory is None or self._raw else list(range(COIL))

    @property
    def sample_order(self) -> list[int]:
        """That of k-space's own x, y and z."""
        order = range(COIL) if self._kind in COLUMN_MAJOR else self._layout
        return [a for a in order if a is not None and a < COIL]

    def volume(self, result: Array) -> Array:
        return as_volume(result, self.geometry)

    def save(self, file: Path, result: Array, *, components: int | None = None) -> None:
        """Writes a result that is shaped as by `empty`."""
        save_result(file, result, self.geometry, self.space_order, components)

"""Brings the commands' MRI files to BART's order of axes, and their results back from it."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from .. import _ismrmrd
from .._arrays import Array, is_ordinary
from .._errors import error
from .._files import find, format_of, guarded, load, open_stored, save
from .._formats import library
from .._stored import Stored
from .dimensions import (
    COIL,
    ECHO,
    MAPS,
    PHASE,
    RANK,
    REPETITION,
    SET,
    SLICE,
    Box,
    arranged,
    repeated,
)
from .geometry import Geometry

_RAW_AXES = (SLICE, PHASE, REPETITION, SET, ECHO, COIL, 2, 1, 0)


def split_name(argument: str) -> tuple[Path, str | None]:
    """A command's FILE or FILE:NAME."""
    file, colon, name = argument.rpartition(":")
    if colon and os.path.isfile(file) and not os.path.exists(argument):
        return Path(file), name
    return find(Path(argument)), None


def _open_samples(argument: str) -> Stored:
    file, name = split_name(argument)
    found = open_stored(file, name)
    whole = None if isinstance(found, Stored) else found

    def read(box: Box) -> Array:
        # The pages of a memory map stay resident while it is open, so each read makes its own.
        part = np.array(open_stored(file, name)[box]) if whole is None else whole[box]
        if not is_ordinary(part) and np.isinf(part).any():
            raise error(f"{argument}: holds infinity")
        return part

    return Stored(found.shape, found.dtype, read)


def _check_signal(argument: str, samples: Stored) -> None:
    for backwards in np.ndindex(*samples.shape[:COIL:-1]):
        if samples[(..., *backwards[::-1])].any():
            return
    raise error(f"{argument}: holds only zeros")


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [n for n in shape if n != 1]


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
    # If given: of the scan's shape, but with the sets along MAPS.
    maps: Stored | None
    # The maps' own shape, which is 1 along the axes whose frames share them.
    maps_shape: tuple[int, ...] | None
    # A separate scan to estimate maps from. It has the same space, coils and slices as `kspace`.
    calibration: Stored | None
    # Samples of noise alone, as (coils, samples), at the level of one sample of `kspace`.
    noise: Array | None
    geometry: Geometry

    def __init__(self, argument: str, maps: str | None = None, *, encoded: bool = False) -> None:
        """Each file is FILE or FILE:NAME. If `encoded`, a plain array has an axis of encodings."""
        self.name, self.geometry = argument, Geometry()
        self.maps = self.maps_shape = self.calibration = self.noise = None
        self._raw = False
        file, name = split_name(argument)
        array = _open_samples(argument)
        self._shape = array.shape
        if format_of(file) == ".h5" and name in (None, *_ismrmrd.NAMES):
            separate = guarded(file, "read", lambda: self._read_header(file))
            if separate and maps is None:
                self.calibration = arranged(load(file, "calibration"), _RAW_AXES)
        self.kspace = self._arrange(array, format_of(file), encoded)
        self.shape = self.kspace.shape
        if self.shape[MAPS] > 1:
            raise error(f"{argument}: dimension {MAPS} of k-space must be 1, not {array.shape}")
        _check_signal(argument, self.kspace)
        if maps is not None:
            own = self._read_maps(maps)
            _check_signal(maps, own)
            self.maps_shape = own.shape
            self.maps = repeated(
                own, (*self.shape[:MAPS], own.shape[MAPS], *self.shape[MAPS + 1 :])
            )

    def _read_header(self, file: Path) -> bool:
        """Notes what an ISMRMRD header says, and tells whether calibration is a separate scan."""
        with library("h5py").File(file, "r") as root:
            self._raw = _ismrmrd.is_raw(root)
            if self._raw and min(sizes := _ismrmrd.voxel_size(root)) > 0:
                self.geometry = Geometry(sizes)
            return self._raw and _ismrmrd.has_separate_calibration(root)

    def _arrange(self, array: Stored, kind: str, encoded: bool) -> Stored:
        if self._raw:
            return arranged(array, _RAW_AXES)
        if kind == ".cfl":
            return arranged(array, range(array.ndim))
        names = ["encodings", "coils"] if encoded else ["coils"]
        names.append("2 or 3 of space")
        expected = f"the axes ({', '.join(names[::-1] if kind == '.mat' else names)})"
        leading = [SET, COIL] if encoded else [COIL]
        if (rank := array.ndim - len(leading)) not in (2, 3):
            raise error(f"{self.name}: k-space must have {expected}, not shape {array.shape}")
        axes = [*range(rank), *leading[::-1]] if kind == ".mat" else [*leading, *range(rank)]
        kspace = arranged(array, axes)
        coils, other_end = kspace.shape[COIL], array.shape[0 if kind == ".mat" else -1]
        if coils > 32 and coils > 2 * other_end > 2:
            raise error(f"{self.name}: shape {array.shape} has {coils} coils; expected {expected}")
        return kspace

    def _read_maps(self, argument: str) -> Stored:
        array, kind = _open_samples(argument), format_of(split_name(argument)[0])
        order = list(range(array.ndim))
        if kind not in (".cfl", ".mat"):
            order = order[::-1] if self._raw else order[1:] + order[:1] if array.ndim > 2 else order
        head, tail = (order[:MAPS], order[MAPS:]) if kind == ".cfl" else (order, [])
        frames = zip(tail[1:], self.shape[MAPS + 1 :], strict=False)
        fits = all(array.shape[a] in (1, n) for a, n in frames)
        if not fits or _squeezed([array.shape[a] for a in head]) != _squeezed(self.shape[:MAPS]):
            raise error(
                f"{argument}: coil maps of shape {array.shape} do not fit "
                f"the k-space of shape {self._shape} in {self.name}"
            )
        long = (a for a in range(MAPS) if self.shape[a] > 1)
        places = {a: next(long) for a in head if array.shape[a] > 1} | {a: a for a in tail}
        return arranged(array, [places.get(a) for a in range(array.ndim)])

    def encoding_axis(self, counts: Collection[int] = (4,)) -> int:
        """The dimension that holds a flow scan's encodings, whose number is one of `counts`."""
        fitting = (a for a in range(MAPS, RANK) if self.shape[a] in counts)
        varying = (a for a in range(MAPS, RANK) if self.shape[a] > 1)
        axis = SET if self._raw else next(fitting, next(varying, SET))
        if (count := self.shape[axis]) not in counts:
            wanted = " or ".join(map(str, counts))
            raise error(
                f"{self.name}: flow needs {wanted} encodings, but shape {self._shape} has {count}"
            )
        return axis

    def empty(self, dtype: type, extents: Mapping[int, int] = {}) -> Array:
        """Zeros for a result, of the scan's shape but for one coil and these `extents` of axes."""
        sizes = {COIL: 1, **extents}
        return np.zeros([sizes.get(a, n) for a, n in enumerate(self.shape)], dtype, order="F")

    def volume(self, result: Array) -> Array:
        """A result as `geometry` describes it: slices in order of position, and if 2-D, along z."""
        if self.geometry.slice_order is not None:
            result = result.take(self.geometry.slice_order, SLICE)
        return result.swapaxes(2, SLICE) if result.shape[2] == 1 else result

    def save(self, file: Path, result: Array, *, components: int | None = None) -> None:
        """Writes a result, shaped as by `empty`, in the order of axes usual for the file's format.

        `components` is the axis, if any, that holds a vector, such as a velocity.
        """
        kind = format_of(file)
        if kind == ".cfl":
            return save(file, result)
        if kind == ".nii":
            result = self.volume(result)
        space = [a for a in range(COIL) if result.shape[a] > 1 or kind == ".nii"]
        frames = [a for a in range(COIL, RANK) if result.shape[a] > 1]
        order = space + frames
        if kind == ".nii":
            order.sort(key=lambda a: a == components)
        elif kind != ".mat":
            order = frames[::-1] + (space[::-1] if self._raw else space)
        result = result.transpose(*order, *(a for a in range(RANK) if a not in order))
        result = result.reshape(result.shape[: max(len(order), 1)])
        if kind == ".png":
            result = np.atleast_2d(result[(0,) * len(frames)])
            if result.ndim == 3:
                result = result.take(min(result.shape) // 2, np.argmin(result.shape))
        if kind == ".nii":
            values = abs(result) if result.dtype.kind == "c" else result
            return save(file, values, voxel_size=self.geometry.voxel_size)
        return save(file, result)

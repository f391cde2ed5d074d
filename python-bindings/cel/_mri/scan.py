"""Brings the commands' MRI files to BART's order of axes, and their results back from it."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from .. import _ismrmrd
from .._arrays import Array, is_ordinary
from .._errors import error
from .._files import find, format_of, guarded, load, save, without_nan
from .._formats import BART_RANK, library
from .espirit import espirit
from .inputs import average

COIL, MAPS, SLICE = 3, 4, 13
_SET = 6
_COUNTER_AXES = {"slice": SLICE, "phase": 11, "repetition": 10, "set": _SET, "contrast": 5}

Index = tuple[int | slice, ...]


def split_name(argument: str) -> tuple[Path, str | None]:
    """A command's FILE or FILE:NAME."""
    file, colon, name = argument.rpartition(":")
    if colon and os.path.isfile(file) and not os.path.exists(argument):
        return Path(file), name
    return find(Path(argument)), None


def _load_samples(argument: str) -> Array:
    file, name = split_name(argument)
    array = load(file, name, allow_nan=True)
    if not is_ordinary(array) and (np.isinf(without_nan(file, array)).any() or not array.any()):
        raise error(f"{argument}: holds {'infinity' if array.any() else 'only zeros'}")
    return array


def _padded(array: Array) -> Array:
    return array[(..., *[None] * (BART_RANK - array.ndim))]


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [n for n in shape if n != 1]


def _from_counters(array: Array) -> Array:
    axes = [_COUNTER_AXES[counter] for counter in _ismrmrd.COUNTERS]
    return np.moveaxis(_padded(array), range(array.ndim), [*axes, COIL, 2, 1, 0])


class Scan:
    """K-space of the axes (x, y, z, coil, 1, *frames), with its coil maps if they are given."""

    def __init__(self, argument: str, maps: str | None, *, encoded: bool = False) -> None:
        self.name = argument
        self.voxel_size: Sequence[float] | None = None
        self._raw = False
        self._calibration: Array | None = None
        self._estimate: tuple[int, Array] | None = None
        file, name = split_name(argument)
        array = _load_samples(argument)
        self._shape = array.shape
        if format_of(file) == ".h5" and name in (None, *_ismrmrd.NAMES):
            separate = guarded(file, "read", lambda: self._read_header(file))
            if separate and maps is None:
                self._calibration = _from_counters(load(file, "calibration"))
        self.kspace = self._arrange(array, format_of(file), encoded)
        if self.kspace.shape[MAPS] > 1:
            raise error(f"{argument}: dimension {MAPS} of k-space must be 1, not {array.shape}")
        self._maps = None if maps is None else self._read_maps(maps)

    def _read_header(self, file: Path) -> bool:
        """Notes what an ISMRMRD header says, and tells whether calibration is a separate scan."""
        with library("h5py").File(file, "r") as root:
            self._raw = _ismrmrd.is_raw(root)
            if self._raw and min(sizes := _ismrmrd.voxel_size(root)) > 0:
                self.voxel_size = sizes
            return self._raw and _ismrmrd.has_separate_calibration(root)

    def _arrange(self, array: Array, kind: str, encoded: bool) -> Array:
        if self._raw:
            return _from_counters(array)
        if kind == ".cfl":
            return _padded(array)
        names = ["encodings", "coils"] if encoded else ["coils"]
        names.append("3 of space" if encoded else "2 or 3 of space")
        expected = f"the axes ({', '.join(names[::-1] if kind == '.mat' else names)})"
        if array.ndim not in ((5,) if encoded else (3, 4)):
            raise error(f"{self.name}: k-space must have {expected}, not shape {array.shape}")
        leading = 1 + encoded
        sources = range(array.ndim)[-leading:] if kind == ".mat" else range(leading)[::-1]
        kspace = np.moveaxis(_padded(array), sources, [COIL, _SET][:leading])
        coils, other_end = kspace.shape[COIL], array.shape[0 if kind == ".mat" else -1]
        if coils > 32 and coils > 2 * other_end > 2:
            raise error(f"{self.name}: shape {array.shape} has {coils} coils; expected {expected}")
        return kspace

    def _read_maps(self, argument: str) -> Array:
        array, kind = _load_samples(argument), format_of(split_name(argument)[0])
        maps, frames = array, self.kspace.shape[MAPS:]
        if kind == ".cfl":
            maps = _padded(array)
            if (sets := maps.shape[MAPS]) > 1:
                raise error(f"{argument}: holds {sets} sets of maps; make one, as ecalib -m1 does")
        elif kind != ".mat" and self._raw:
            maps = array.T
        elif kind != ".mat" and array.ndim > 2:
            maps = np.moveaxis(array, 0, -1)
        head, tail = (maps.shape[:MAPS], maps.shape[MAPS:]) if kind == ".cfl" else (maps.shape, ())
        fits = all(m in (1, n) for m, n in zip(tail, frames, strict=False))
        if not fits or _squeezed(head) != _squeezed(self.kspace.shape[:MAPS]):
            raise error(
                f"{argument}: coil maps of shape {array.shape} do not fit "
                f"the k-space of shape {self._shape} in {self.name}"
            )
        maps = _padded(maps.reshape(*self.kspace.shape[:MAPS], *tail))
        return np.broadcast_to(maps, self.kspace.shape)

    def encoding_axis(self) -> int:
        """ISMRMRD's sets, or else the first dimension after the coils that is not 1."""
        varying = (a for a in range(MAPS, BART_RANK) if self.kspace.shape[a] > 1)
        axis = _SET if self._raw else next(varying, _SET)
        if (count := self.kspace.shape[axis]) != 4:
            raise error(f"{self.name}: flow needs 4 encodings, but shape {self._shape} has {count}")
        return axis

    def frames(self, whole: int | None = None) -> Iterator[tuple[Index, Array]]:
        """The index and the maps of each frame that holds samples. Axis `whole` is not split."""
        extents = [1 if a <= COIL or a == whole else n for a, n in enumerate(self.kspace.shape)]
        for backwards in np.ndindex(*extents[::-1]):  # Slices change last, so maps are made once.
            point = backwards[::-1]
            index = tuple(
                slice(None) if a <= COIL or a == whole else i for a, i in enumerate(point)
            )
            if max(extents) > 1 and not self.kspace[index].any():
                continue
            if self._maps is None:
                yield index, self._estimated(point[SLICE])
            else:
                yield index, np.moveaxis(self._maps[(..., *point[MAPS:])], COIL, 0)

    def _estimated(self, section: int) -> Array:
        """One slice's maps, from the mean of its frames, as interleaved ones fill the centre."""
        if self._estimate is None or self._estimate[0] != section:
            source = self.kspace if self._calibration is None else self._calibration
            source = source[(*[slice(None)] * SLICE, slice(section, section + 1))].T
            frames = source.reshape(-1, *source.shape[-MAPS:]).transpose(0, 1, 4, 3, 2)
            self._estimate = section, espirit(frames[0] if len(frames) == 1 else average(frames))
        return self._estimate[1]

    def empty(self, dtype: type, axis: int = COIL, extent: int = 1) -> Array:
        """Zeros for a result, with one coil, and with `extent` along `axis`."""
        shape = list(self.kspace.shape)
        shape[COIL], shape[axis] = 1, extent
        return np.zeros(shape, dtype, order="F")

    def save(self, file: Path, result: Array) -> None:
        """Writes a result in the order of axes that is usual for the file's format."""
        kind = format_of(file)
        if kind == ".cfl":
            return save(file, result)
        if kind == ".nii" and result.shape[2] == 1:
            result = result.swapaxes(2, SLICE)
        space = [a for a in range(COIL) if result.shape[a] > 1 or kind == ".nii"]
        frames = [a for a in range(COIL, BART_RANK) if result.shape[a] > 1]
        order = space + frames
        if kind not in (".nii", ".mat"):
            order = frames[::-1] + (space[::-1] if self._raw else space)
        result = result.transpose(*order, *(a for a in range(BART_RANK) if a not in order))
        result = result.reshape(result.shape[: max(len(order), 1)])
        if kind == ".png":
            result = np.atleast_2d(result[(0,) * len(frames)])
            if result.ndim == 3:
                result = result.take(min(result.shape) // 2, np.argmin(result.shape))
        if kind == ".nii":
            values = abs(result) if result.dtype.kind == "c" else result
            return save(file, values, voxel_size=self.voxel_size)
        return save(file, result)

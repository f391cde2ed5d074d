"""The numbers and files that the options of `cel solve` give."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array, as_array
from .._core.emit import Slot
from .._core.errors import Error, error, without_place
from .._core.expression import Shape
from .._core.stored import Source, Stored, as_source
from .._io.files import format_of, load_operand, split_name, without_nan


class Given(NamedTuple):
    """One NAME=VALUE of an option."""

    value: Source | complex
    text: str
    file: Path | None = None

    @property
    def is_vector(self) -> bool:
        """Whether it is a row or a column of MATLAB, which has no arrays of one axis."""
        shape = np.shape(self.value)
        return len(shape) == 2 and 1 in shape and bool(self.file and format_of(self.file) == ".mat")

    def fit(self, slot: Slot) -> Source:
        """A file's format may add or lose axes of size 1, or have only complex numbers."""
        shape, source = slot.whole_shape, as_source(self.value, self.text)
        if not source.ndim:
            return np.broadcast_to(self._convert(np.asarray(source), (), slot), shape)
        if _long_axes(source.shape) != _long_axes(shape):
            return self._convert(np.broadcast_to(False, source.shape), shape, slot)
        if not isinstance(source, Stored):
            return self._convert(source.reshape(shape), shape, slot)

        def read(index: Any) -> Array:
            part = _read_as(shape, source, index)
            return self._convert(part, part.shape, slot)

        return Stored(shape, slot.dtype, read)

    def bound(self, slot: Slot | None) -> Any:
        """A file that is as large as one rank's share must not pass for it."""
        source, shape = self.value, np.shape(self.value)
        if slot and shape and _long_axes(shape) == _long_axes(whole := slot.whole_shape):
            if isinstance(source, Stored):
                return _as_real(Stored(whole, source.dtype, partial(_read_as, whole, source)))
            return _as_real(as_array(source, self.text).reshape(whole))
        try:
            np.broadcast_to(np.broadcast_to(False, shape), slot.whole_shape if slot else shape)
        except ValueError:
            assert slot
            fit = f"which does not fit {slot.description}, {slot.whole_shape}"
            raise error(f"{self.text}: has shape {shape}, {fit}") from None
        return _as_real(self.value)

    def _convert(self, array: Array, shape: Shape, slot: Slot) -> Array:
        if slot.dtype.kind != "c" and array.dtype.kind == "c" and not array.imag.any():
            array = array.real
        if slot.dtype.kind == "b" and np.isin(array, (0, 1)).all():
            array = array != 0
        try:
            Slot(shape, slot.dtype, slot.description).check(array)
        except Error as cause:
            raise error(f"{self.text}: {without_place(cause)}") from None
        return array


def _long_axes(shape: Shape) -> list[int]:
    return [n for n in shape if n != 1]


def _read_as(shape: Shape, source: Stored, index: Any) -> Array:
    """Reads slices of `source` as if it had this shape, which differs only in axes of size 1."""
    parts = [slice(None)] * len(shape) if index is ... or not index else index[: len(shape)]
    long = (part for part, n in zip(parts, shape, strict=True) if n != 1)
    part = source[tuple(slice(None) if n == 1 else next(long) for n in source.shape)]
    wanted = np.broadcast_to(False, shape)[index].shape
    return part.reshape(wanted) if all(wanted) else np.zeros(wanted, bool)


def _as_number(source: Source) -> complex:
    """As if it had been typed, so that MATLAB's 64.0 can be a size."""
    number: complex = np.asarray(source).item()
    if isinstance(number, bool) or number.imag:
        return number
    return int(number.real) if number.real % 1 == 0 and abs(number) < 2**53 else number.real


def _as_real(value: Source | complex) -> Any:
    if isinstance(value, Stored):
        return Stored(value.shape, value.dtype, lambda index: _as_real(value[index]))
    array = as_array(value, "a bound")
    return array if array.imag.any() else array.real


def read_values(pairs: list[tuple[str, str]], flag: str, lazily: bool) -> dict[str, Given]:
    values: dict[str, Given] = {}
    for name, text in pairs:
        if name in values:
            raise error(f"{flag} gives {name!r} twice")
        try:
            values[name] = Given(int(text) if text.isdecimal() else float(text), text)
        except ValueError:
            file, inner = split_name(text)
            source = load_operand(file, inner, lazily=lazily, allow_nan=flag == "--bind")
            # These formats give even a number an axis or two.
            is_number = set(source.shape) == {1} and format_of(file) in (".mat", ".cfl")
            values[name] = Given(_as_number(source) if is_number else source, text, file)
    return values


def refuse_nan(data: dict[str, Given]) -> None:
    """`--bind` lets NaN in, as one of many independent fits can fail alone."""
    for given in data.values():
        if given.file and isinstance(given.value, np.ndarray | float | complex):
            without_nan(given.file, np.asarray(given.value))

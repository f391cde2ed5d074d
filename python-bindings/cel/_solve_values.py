"""The numbers and files that the options of `cel solve` give."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ._arrays import Array
from ._emit import Slot
from ._errors import Error, error, user_location
from ._expression import Shape
from ._mri.scan import split_name
from ._stored import Source, Stored, as_source


class Given(NamedTuple):
    """One NAME=VALUE of an option."""

    value: Source | float
    text: str

    def fit(self, slot: Slot) -> Source:
        """A file's format may have lost axes of size 1, or have only complex numbers."""
        shape, source = slot.whole_shape, as_source(self.value, self.text)
        if not source.ndim:
            return np.broadcast_to(self._convert(np.asarray(source), (), slot), shape)
        if [n for n in source.shape if n != 1] != [n for n in shape if n != 1]:
            return self._convert(np.broadcast_to(False, source.shape), shape, slot)
        if not isinstance(source, Stored):
            return self._convert(source.reshape(shape), shape, slot)

        def read(index: Any) -> Array:
            parts = [slice(None)] * len(shape) if index is ... else index[: len(shape)]
            long = (part for part, n in zip(parts, shape, strict=True) if n != 1)
            part = source[tuple(slice(None) if n == 1 else next(long) for n in source.shape)]
            wanted = np.broadcast_to(False, shape)[index].shape
            return self._convert(
                part.reshape(wanted) if all(wanted) else np.zeros(wanted, bool), wanted, slot
            )

        return Stored(shape, slot.dtype, read)

    def bound(self, slot: Slot | None) -> Any:
        """A file that is as large as one rank's share must not pass for it."""
        shape = np.shape(self.value)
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


def _as_real(value: Source | float) -> Any:
    if isinstance(value, Stored):
        return Stored(value.shape, value.dtype, lambda index: _as_real(value[index]))
    array = np.asarray(value)
    return array if array.imag.any() else array.real


def read_values(
    pairs: list[tuple[str, str]], flag: str, read: Callable[[Path, str | None], Source]
) -> dict[str, Given]:
    values: dict[str, Given] = {}
    for name, text in pairs:
        if name in values:
            raise error(f"{flag} gives {name!r} twice")
        try:
            values[name] = Given(int(text) if text.isdecimal() else float(text), text)
        except ValueError:
            values[name] = Given(read(*split_name(text)), text)
    return values


def without_place(cause: Error) -> str:
    return str(cause).removeprefix(f"{user_location()}: ")

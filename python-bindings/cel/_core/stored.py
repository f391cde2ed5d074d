"""Arrays that stay in their files, so that a rank can read only its share."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .arrays import Array, as_array
from .errors import error
from .expression import Expression, Shape


class Stored(NDArrayOperatorsMixin):
    """Indexing reads a part. An expression refers to it. Any other use reads all of it."""

    def __init__(self, shape: Shape, dtype: np.dtype[Any], read: Callable[[Any], Array]) -> None:
        self.shape, self.dtype, self._read = shape, dtype, read
        self.ndim, self.size = len(shape), math.prod(shape)

    def __getitem__(self, index: Any) -> Array:
        basic = index if isinstance(index, tuple) else (index,)
        if all(_is_plain(part) for part in basic):
            np.broadcast_to(False, self.shape)[index]  # A bad index is no fault of the file.
            return self._read(index)
        return np.asarray(np.asarray(self)[index])

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise error("an array that is left in its file cannot be changed; use its copy()")

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[i] for i in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._read(...), dtype, copy=copy or None)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(x, Expression) for x in inputs):
            return NotImplemented
        # As the file stays as it is, `y *= 2` gives the name a new array.
        if any(isinstance(x, Stored) for x in options.get("out", ())):
            options["out"] = tuple(np.array(x) for x in options["out"])
        if isinstance(options.get("where"), Stored):
            options["where"] = np.asarray(options["where"])
        arrays = (np.asarray(x) if isinstance(x, Stored) else x for x in inputs)
        return getattr(ufunc, method)(*arrays, **options)


Source: TypeAlias = Array | Stored


def _is_plain(part: object) -> bool:
    """Whether every format's library takes this index."""
    return part is ... or type(part) is int or (isinstance(part, slice) and (part.step or 1) > 0)


def as_source(value: object, what: str) -> Source:
    return value if isinstance(value, Stored) else as_array(value, what)


def is_in_a_file(value: object) -> bool:
    """Such an array cannot be changed through its name, and may be too large to copy."""
    return isinstance(value, Stored) or (isinstance(value, np.memmap) and value.mode == "r")

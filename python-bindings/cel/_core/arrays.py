"""Checks and conversions of the user's arrays and integers."""

import math
import numbers
import operator
import sys
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .device_array import borrow, gpu_of
from .errors import Error, error
from .expression import Kind, Shape

Array: TypeAlias = NDArray[Any]
Axes: TypeAlias = int | Iterable[int] | None

_KINDS = {"b": Kind.BOOL, "i": Kind.REAL, "u": Kind.REAL, "f": Kind.REAL, "c": Kind.COMPLEX}


def kind_of(dtype: np.dtype[Any]) -> Kind:
    return _KINDS[dtype.kind]


def is_sparse(value: object) -> bool:
    """Whether it is one of SciPy's sparse matrices or arrays."""
    sparse = sys.modules.get("scipy.sparse")
    return bool(sparse and sparse.issparse(value))


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and isinstance(value, torch.Tensor))


def as_array(value: object, what: str) -> Array:
    """`value` as an array of numbers, without a copy where it already is one."""
    if type(value) is np.ndarray and value.dtype.kind in _KINDS:
        return value
    try:
        array = _in_numpy_types(_read(value, what))
    except Error:
        raise
    except (TypeError, ValueError, BufferError, RuntimeError) as cause:
        raise error(f"{what} is not an array: {cause}") from None
    if array.dtype.kind not in _KINDS:
        found = f"dtype {array.dtype}" if array.ndim else type(value).__name__
        raise error(f"{what} must be a number or an array of numbers, not {found}")
    return array


def _read(value: Any, what: str) -> Array:
    if is_tensor(value):
        return _read_tensor(value)
    if is_sparse(value):
        return np.asarray(value.toarray())
    if isinstance(value, np.ndarray):
        if np.ma.is_masked(value):
            raise error(f"{what} is a masked array; pass its data, and multiply by a boolean mask")
    elif isinstance(value, list | tuple):
        # NumPy would drop the mask of an item, and fail on most tensors.
        kinds = set(map(type, value))
        if not all(issubclass(kind, numbers.Number) or kind is np.ndarray for kind in kinds):
            value = [_read(item, what) for item in value]
    elif (gpu := gpu_of(value)) is not None:
        try:
            return np.asarray(value.__array__())
        except (AttributeError, TypeError):  # CuPy makes no copy unless it is asked by name.
            borrowed = borrow(value, gpu)
        if borrowed is None:
            raise error(f"{what} has a type that NumPy lacks; convert it to float32")
        return np.asarray(borrowed)
    elif hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    return np.asarray(value)


def _read_tensor(tensor: Any) -> Array:
    torch = sys.modules["torch"]
    tensor = tensor.detach().to_dense()
    if tensor.dtype == torch.complex32:
        tensor = tensor.to(torch.complex64)
    elif tensor.is_floating_point() and tensor.itemsize < 4:
        tensor = tensor.float()
    array: Array = tensor.numpy(force=True)
    return array


def _in_numpy_types(array: Array) -> Array:
    """Widens types such as JAX's bfloat16, and unboxes numbers, as in a table of mixed columns."""
    if array.dtype.isbuiltin == 2 and np.can_cast(array.dtype, np.float32):  # Added by a library.
        return array.astype(np.float32)
    if array.dtype == object and all(isinstance(x, numbers.Complex | np.bool) for x in array.flat):
        return np.array(array.tolist())
    return array


def is_ordinary(array: Array) -> bool:
    """True only if all is finite and not all is zero. One quick pass, which may wrongly say no."""
    with np.errstate(all="ignore"):
        total = array.sum()
    return bool(np.isfinite(total) and total)


def check_no_nan(array: Array, holder: str, use: str) -> None:
    """For an array that `use`, such as "the trajectory", is made from."""
    if (found := np.isnan(array)).any():
        place = tuple(map(int, np.unravel_index(found.argmax(), found.shape)))
        raise error(f"there is NaN in {use}, from {holder}" + f" at index {place}" * bool(place))


def empty(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """An array aligned for vector code, on memory that is recycled when it is freed."""
    from .. import _native

    try:
        return np.ndarray(shape, dtype, _native.empty(math.prod(shape) * dtype.itemsize))
    except _native.Error as cause:
        raise error(str(cause)) from None


def copy(array: Array, dtype: np.dtype[Any]) -> Array:
    result = empty(array.shape, dtype)
    result[...] = array
    return result


def fit(value: object, shape: Shape, dtype: np.dtype[Any], what: str) -> Array:
    """`value` as compiled code reads it. An array that already fits is not copied."""
    array = as_array(value, what)
    if array.shape == shape and array.dtype == dtype:
        if array.flags.c_contiguous and array.flags.aligned:
            return array
    else:
        check_fits(array.shape, array.dtype, shape, dtype, what)
    return copy(array, dtype)


def check_fits(
    given: Shape, given_dtype: np.dtype[Any], shape: Shape, dtype: np.dtype[Any], what: str
) -> None:
    if given != shape:
        raise error(f"{what} has shape {shape}, but was given shape {given}")
    if kind_of(given_dtype) > kind_of(dtype):
        raise error(f"{what} is {kind_of(dtype)}, but was given {kind_of(given_dtype)} values")


def integer(value: Any, what: str, least: int | None = None) -> int:
    try:
        result = operator.index(value)
    except TypeError:
        raise error(f"{what} must be an integer, not {type(value).__name__}") from None
    if least is not None and result < least:
        raise error(f"{what} must be at least {least}, not {result}")
    return result


def integers(values: Any, what: str) -> tuple[int, ...]:
    """One integer or a sequence of them, as a tuple."""
    return tuple(integer(value, what) for value in (values if np.iterable(values) else [values]))


def check_axis(axis: object, rank: int) -> int:
    index = integer(axis, "an axis")
    if not -rank <= index < rank:
        raise error(f"axis {index} is out of range for a field with {rank} axes")
    return index % rank


def check_axes(axes: Axes, rank: int) -> tuple[int, ...]:
    """Distinct axes counted from the front, in the order given. None means all."""
    if axes is None:
        return tuple(range(rank))
    given = integers(axes, "an axis")
    result = tuple(check_axis(axis, rank) for axis in given)
    if len(set(result)) < len(result):
        raise error(f"axes {given} name an axis twice")
    return result

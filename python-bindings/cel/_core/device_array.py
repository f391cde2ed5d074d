"""Arrays in a GPU's memory, and their exchange with other libraries by DLPack."""

import contextlib
import functools
import math
import sys
from types import EllipsisType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .errors import error
from .expression import Shape
from .native import native

if TYPE_CHECKING:
    from .._native import Gpu, GpuBuffer

_CPU, _CUDA, _MANAGED = 1, 2, 13  # As in DLDeviceType.
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}  # As in DLDataTypeCode.
_KINDS = {code: kind for kind, code in _CODES.items()}


class DeviceArray:
    """A dense array on a GPU, as CEL returns it when it is given arrays there.

    The `from_dlpack` of PyTorch, JAX or CuPy takes it with no copy, and `np.asarray` copies it to
    the host. It is pickled as a NumPy array.
    """

    def __init__(self, buffer: "GpuBuffer", shape: Shape, dtype: np.dtype[Any]) -> None:
        self._buffer, self.shape, self.dtype = buffer, shape, dtype

    @property
    def device(self) -> str:
        """As in "cuda:0"."""
        return f"cuda:{self._buffer.gpu.ordinal}"

    def copy(self) -> "DeviceArray":
        result = allocate(self._buffer.gpu, self.shape, self.dtype)
        native(result._buffer.copy, self._buffer)
        return result

    def __setitem__(self, index: EllipsisType, value: "DeviceArray | NDArray[Any]") -> None:
        if index is not ... or (np.shape(value), getattr(value, "dtype", None)) != self._type():
            raise error("only the whole of a DeviceArray can be set, to an array like it")
        if isinstance(value, DeviceArray):
            native(self._buffer.copy, value._buffer)
        else:
            native(self._buffer.upload, np.asarray(value, order="C"))

    def _type(self) -> tuple[Shape, np.dtype[Any]]:
        return self.shape, self.dtype

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise error(f"an array on {self.device} cannot reach the host without a copy")
        array = np.empty(self.shape, self.dtype)
        native(self._buffer.download, array)
        return np.asarray(array, dtype)

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __reduce__(self) -> Any:
        return np.asarray(self).__reduce__()

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._buffer.gpu.ordinal

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """CEL's calls wait for their work, so the array is ready for any `stream`."""
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if dl_device[0] != _CPU or copy is False:
                raise BufferError(f"the array is on {self.device}")
            return np.asarray(self).__dlpack__(max_version=max_version)
        buffer = (self.copy() if copy else self)._buffer
        loan = buffer.lend(_CODES[self.dtype.kind], 8 * self.dtype.itemsize, self.shape)
        return loan.__dlpack__(max_version=max_version)

    def __repr__(self) -> str:
        return f"<cel.DeviceArray of {self.dtype} {self.shape} on {self.device}>"


@functools.cache
def open_gpu(ordinal: int) -> "Gpu":
    from .. import _native

    return native(_native.Gpu, ordinal)


def allocate(gpu: "Gpu", shape: Shape, dtype: np.dtype[Any]) -> DeviceArray:
    return DeviceArray(native(gpu.allocate, math.prod(shape) * dtype.itemsize), shape, dtype)


def gpu_of(value: Any) -> int | None:
    """The number of the CUDA device that holds all of it, if one does."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack_device__"):
        return None
    try:
        kind, ordinal = value.__dlpack_device__()
    except (BufferError, TypeError, ValueError, RuntimeError):  # It is sharded, or only traced.
        return None
    return int(ordinal) if kind in (_CUDA, _MANAGED) else None


def borrow(value: Any, ordinal: int) -> DeviceArray | NDArray[Any] | None:
    """Another library's array on that GPU, after the work that the library has queued for it.

    It is copied to the host unless it is dense and aligned. None means that NumPy lacks its type.
    """
    if isinstance(value, DeviceArray):
        return value
    gpu, torch = open_gpu(ordinal), sys.modules.get("torch")
    # PyTorch exports only from its current device.
    is_tensor = torch and isinstance(value, torch.Tensor)
    with torch.cuda.device(ordinal) if torch and is_tensor else contextlib.nullcontext():
        capsule = value.__dlpack__(stream=gpu.stream)
    buffer, code, bits, extents, strides = gpu.borrow(capsule)
    if code not in _KINDS or bits % 8 or (_KINDS[code], bits) == ("c", 32):
        return None
    shape, dtype = tuple(extents), np.dtype(f"{_KINDS[code]}{bits // 8}")
    is_dense = all(
        extent == 1 or strides[axis] == math.prod(shape[axis + 1 :]) * dtype.itemsize
        for axis, extent in enumerate(shape)
    )
    if not buffer.nbytes:
        return np.empty(shape, dtype)
    if is_dense and buffer.address % dtype.itemsize == 0:
        return DeviceArray(buffer, shape, dtype)
    span = np.asarray(DeviceArray(buffer, (buffer.nbytes,), np.dtype(np.uint8)))
    first = -sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True) if stride < 0)
    return np.ndarray(shape, dtype, span, first, strides)


def may_share_memory(a: Any, b: Any) -> bool:
    if not (isinstance(a, DeviceArray) and isinstance(b, DeviceArray)):
        return np.may_share_memory(a, b)
    x, y = a._buffer, b._buffer
    return max(x.address, y.address) < min(x.address + x.nbytes, y.address + y.nbytes)

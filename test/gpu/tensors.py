"""A small library of CUDA tensors, with a stream of its own, that speaks DLPack as CuPy does."""

import contextlib
import ctypes
import functools
from ctypes import POINTER, byref, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p

import numpy as np

CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
Deleter = ctypes.CFUNCTYPE(None, c_void_p)


class Managed(ctypes.Structure):
    """DLManagedTensor."""

    _fields_ = (
        *(("data", c_uint64), ("device_type", c_int32), ("device", c_int32), ("ndim", c_int32)),
        *(("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)),
        *(("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("offset", c_uint64)),
        *(("context", c_void_p), ("deleter", Deleter)),
    )


def _python(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_new_capsule = _python("PyCapsule_New", ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)
_open_capsule = _python("PyCapsule_GetPointer", c_void_p, ctypes.py_object, ctypes.c_char_p)
_rename_capsule = _python("PyCapsule_SetName", c_int32, ctypes.py_object, ctypes.c_char_p)
_NAME, _USED = b"dltensor", b"used_dltensor"
exports = {}  # Those that no consumer has given back, by address.


@Deleter
def _give_back(address):
    del exports[address]


def _call(name, *arguments):
    words = (c_uint64(x) if isinstance(x, int) else x for x in arguments)
    assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*words) == 0, name


def _create(name, *arguments):
    handle = c_uint64()
    _call(name, byref(handle), *arguments)
    return handle.value


@contextlib.contextmanager
def _context():
    _call("cuInit", 0)
    _call("cuCtxPushCurrent_v2", _create("cuDevicePrimaryCtxRetain", 0))
    try:
        yield
    finally:
        _create("cuCtxPopCurrent_v2")


@functools.cache
def _stream():
    return _create("cuStreamCreate", 1)


def queue_copy(to, source, nbytes):
    with _context():
        _call("cuMemcpyDtoDAsync_v2", to, source, nbytes, _stream())


class Tensor:
    """A view of a copy of `array`. Its contents are only queued, until someone waits for them."""

    def __init__(self, array, view=lambda x: x, device=0):
        base = np.array(array, order="C")
        self.view, self.device, self._base = view(base), device, base
        with _context():
            self.address, staged = (_create("cuMemAlloc_v2", base.nbytes) for _ in range(2))
            _call("cuMemcpyHtoDAsync_v2", staged, base.ctypes.data, base.nbytes, _stream())
        queue_copy(self.address, staged, base.nbytes)

    def numpy(self):
        with _context():
            base = self._base
            _call("cuMemcpyDtoHAsync_v2", base.ctypes.data, self.address, base.nbytes, _stream())
            _call("cuStreamSynchronize", _stream())
        return self.view.copy()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("no implicit copy to the host")

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, *, stream):
        with _context():
            event = _create("cuEventCreate", 2)
            _call("cuEventRecord", event, _stream())
            _call("cuStreamWaitEvent", stream, event, 0)
        view, row = self.view, c_int64 * self.view.ndim
        managed = Managed(
            *(
                self.address,
                2,
                self.device,
                view.ndim,
                CODES[view.dtype.kind],
                8 * view.itemsize,
                1,
            ),
            *(row(*view.shape), row(*(stride // view.itemsize for stride in view.strides))),
            *(view.ctypes.data - self._base.ctypes.data, None, _give_back),
        )
        exports[ctypes.addressof(managed)] = managed
        return _new_capsule(ctypes.addressof(managed), _NAME, None)


@contextlib.contextmanager
def borrowing(producer, **options):
    """Gives its DLManagedTensor, and then gives it back with no wait."""
    with _context():
        capsule = producer.__dlpack__(stream=_stream(), **options)
    address = _open_capsule(capsule, _NAME)
    _rename_capsule(capsule, _USED)
    managed = Managed.from_address(address)
    yield managed
    managed.deleter(address)

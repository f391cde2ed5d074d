"""Where programs run: on the CPU or on a GPU. All that differs between the two is here."""

import re
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .._core import arrays
from .._core.device_array import DeviceArray, allocate, borrow, gpu_of, open_gpu
from .._core.emit import Module, Slot
from .._core.errors import Error, error
from .._core.expression import Shape
from .._core.native import native
from .program import run, thread_count

if TYPE_CHECKING:
    from .._native import Program

# An array as a device's programs take it: NumPy's for the CPU, and a DeviceArray for a GPU.
Placed: TypeAlias = Any


class Device:
    """The CPU."""

    name = "cpu"
    is_gpu = False

    def __reduce__(self) -> tuple[Any, ...]:
        return read_device, (self.name,)

    def compile(
        self, text: str, threads: int | None, plan: bool = True, cpu: str = ""
    ) -> "Program":
        from .. import _native

        return native(_native.Program, text, thread_count(threads), cpu, plan)

    def load(
        self,
        module: Module,
        parameters: dict[str, Placed],
        threads: int | None = None,
        cpu: str = "",
        plan: bool = True,
    ) -> "Program":
        """`parameters` have been through `fit`."""
        program = self.compile(module.text, threads, plan, cpu)
        for name, array in parameters.items():
            native(program.bind, name, array)
        return program

    def fit(self, slot: Slot, value: object) -> Placed:
        """`value` as programs read it. An array that already fits is not copied."""
        return slot.fit(value)

    def fit_all(self, slots: Mapping[str, Slot], values: Mapping[str, object]) -> dict[str, Placed]:
        return {name: self.fit(slots[name], value) for name, value in values.items()}

    def empty(self, shape: Shape, dtype: np.dtype[Any]) -> Placed:
        return arrays.empty(shape, dtype)

    def zeros(self, shape: Shape, dtype: np.dtype[Any]) -> Placed:
        return np.zeros(shape, dtype)

    def copy(self, array: Any) -> Placed:
        return arrays.copy(array, array.dtype)

    def keeps(self, given: Iterable[object]) -> bool:
        """Whether the results of a call with these values stay in the device's memory."""
        return True

    def run(self, module: Module, program: "Program", values: dict[str, Any]) -> list[Placed]:
        """Takes the user's value for each variable, and gives the results as the user gets them."""
        return run(module, program, module.arguments(values))


class Cuda(Device):
    is_gpu = True

    def __init__(self, ordinal: int) -> None:
        self.name, self._gpu = f"cuda:{ordinal}", open_gpu(ordinal)

    def compile(
        self, text: str, threads: int | None, plan: bool = True, cpu: str = ""
    ) -> "Program":
        from .. import _native

        return native(_native.Program, text, 1, cpu, plan, self._gpu)

    def fit(self, slot: Slot, value: object) -> Placed:
        ordinal = gpu_of(value)
        if ordinal is not None:
            if ordinal != self._gpu.ordinal:
                raise error(f"{slot.description} is on cuda:{ordinal}, not on {self.name}")
            value = _borrow(slot, value, ordinal)
            if isinstance(value, DeviceArray) and value._type() == (slot.shape, slot.dtype):
                return value
        return self.copy(slot.fit(value))

    def empty(self, shape: Shape, dtype: np.dtype[Any]) -> Placed:
        return allocate(self._gpu, shape, dtype)

    def zeros(self, shape: Shape, dtype: np.dtype[Any]) -> Placed:
        result = self.empty(shape, dtype)
        native(result._buffer.zero)
        return result

    def copy(self, array: Any) -> Placed:
        result = self.empty(array.shape, array.dtype)
        result[...] = array if gpu_of(array) == self._gpu.ordinal else np.asarray(array)
        return result

    def keeps(self, given: Iterable[object]) -> bool:
        return any(gpu_of(value) is not None for value in given)

    def run(self, module: Module, program: "Program", values: dict[str, Any]) -> list[Placed]:
        arguments = module.arguments(values, self.fit)
        results = [self.empty(slot.shape, slot.dtype) for slot in module.results]
        native(program.run, arguments, results)
        return results if self.keeps(values.values()) else list(map(np.asarray, results))


def _borrow(slot: Slot, value: Any, ordinal: int) -> object:
    """PyTorch converts its own tensors. Others that do not fit go by way of the host."""
    try:
        if arrays.is_tensor(value):
            kind = np.dtype("D" if value.is_complex() else "?" if _is_mask(value) else "d")
            arrays.check_fits(tuple(value.shape), kind, slot.shape, slot.dtype, slot.description)
            value = value.detach().to_dense().to(getattr(sys.modules["torch"], slot.dtype.name))
            value = value.resolve_conj().resolve_neg().contiguous()
        borrowed = borrow(value, ordinal)
    except Error:
        raise
    except (TypeError, ValueError, BufferError, RuntimeError) as cause:
        raise error(f"{slot.description} is not an array: {cause}") from None
    return value if borrowed is None else borrowed


def _is_mask(tensor: Any) -> bool:
    return bool(tensor.dtype == sys.modules["torch"].bool)


CPU = Device()


def read_device(device: object) -> Device:
    """Takes "cpu", "cuda" or "cuda:N", or what prints as one, as a device of PyTorch does."""
    if isinstance(device, Device):
        return device
    match = re.fullmatch(r"(cpu|cuda)(?::([0-9]{1,4}))?", str(device))
    if match is None:
        found = repr(device) if isinstance(device, str | int | None) else type(device).__name__
        raise error(f"device must be 'cpu', 'cuda' or 'cuda:N', not {found}")
    return CPU if match[1] == "cpu" else Cuda(int(match[2] or 0))


def check_same(device: object, compiled: Device) -> None:
    """`device` is None, or names the device of an objective that is compiled already."""
    if device is not None and read_device(device).name != compiled.name:
        raise error(
            f"this objective is compiled already, for {compiled.name}; "
            "give the device to cel.compile"
        )

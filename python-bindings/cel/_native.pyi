from collections.abc import Callable, Sequence
from typing import Any, TypedDict, type_check_only

import numpy as np
from numpy.typing import NDArray

class Error(ValueError):
    file: str | None
    """If the message starts with a source location, its file."""

@type_check_only
class Outcome(TypedDict):
    fun: float
    stop: int
    success: bool
    message: str
    nit: int
    nfev: int
    method: int

def compile_object(
    text: str, threads: int, triple: str, cpu: str, name: str, method: str
) -> tuple[bytes, str]:
    """The object file of an objective and its solver, and the C header."""

def describe_model(text: str, role: int) -> list[tuple[str, int, tuple[int, ...]]]:
    """As `Program.describe`, without compiling."""

def read_attributes(text: str) -> dict[str, Any]:
    """Those of the module. A unit attribute is True."""

def relocate(text: str, name: bytes, rename: Callable[[bytes], bytes]) -> str:
    """Parses `text` as the file `name`, and prints it with each location's file renamed."""

def default_threads() -> int: ...
def empty(nbytes: int) -> NDArray[np.uint8]:
    """Uninitialised and 64-byte aligned. Freed blocks are reused, to spare page faults."""

def interpret(
    text: str, arguments: Sequence[NDArray[np.complex128]], pipeline: str = ""
) -> list[NDArray[np.complex128]]:
    """Run the passes, then evaluate the module's one function in f64."""

def run_passes(text: str, pipeline: str) -> str: ...

class Gpu:
    def __init__(self, ordinal: int) -> None: ...
    @property
    def ordinal(self) -> int: ...
    @property
    def stream(self) -> int:
        """The CUDA stream of all of CEL's work."""

    def allocate(self, nbytes: int) -> GpuBuffer: ...
    def borrow(self, capsule: object) -> tuple[GpuBuffer, int, int, list[int], list[int]]:
        """What a DLPack tensor spans, its type's code and bits, its shape, its strides in bytes."""

class GpuBuffer:
    """Its methods wait for their work."""

    @property
    def gpu(self) -> Gpu: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def address(self) -> int: ...
    def upload(self, array: NDArray[Any]) -> None: ...
    def download(self, array: NDArray[Any]) -> None: ...
    def copy(self, source: GpuBuffer) -> None: ...
    def zero(self) -> None: ...
    def lend(self, code: int, bits: int, shape: Sequence[int]) -> Any:
        """A DLPack producer."""

class Program:
    """Arrays are in C order, of the exact type and shape. Calls release the GIL and take turns.

    With a `gpu`, each array is a `cel.DeviceArray`.
    """

    def __init__(
        self, text: str, threads: int, cpu: str = "", plan: bool = True, gpu: Gpu | None = None
    ) -> None: ...
    def bind(self, name: str, array: NDArray[Any]) -> None:
        """Keeps a reference to the array."""

    def run(self, variables: Sequence[NDArray[Any]], results: Sequence[NDArray[Any]]) -> None: ...
    def load(self, path: str) -> None:
        """Binds the parameters in an exported .data file."""

    def describe(self, role: int) -> list[tuple[str, int, tuple[int, ...]]]:
        """The name, CelType and shape of each field of a CelRole."""

    def transfers(self) -> bytes:
        """The `Transfer` records of its stream."""

    def connect(self, carrier: object, rank: int, tables: Sequence[bytes]) -> None:
        """Verifies all ranks' transfers together, and has `carrier` perform this one's."""

    def set_dispatcher(self, enabled: bool) -> None: ...
    def trace(
        self, variables: Sequence[NDArray[Any]], results: Sequence[NDArray[Any]]
    ) -> list[tuple[str, int, float]]:
        """Run once, and give each operation's kernel, thread and seconds."""

    def explain(self) -> str: ...
    def profile(
        self, variables: Sequence[NDArray[Any]], results: Sequence[NDArray[Any]]
    ) -> list[tuple[str, int, float]]:
        """Run once, and give each kernel's name, calls and seconds."""

class Solver:
    """The output of `--cel-build-solver`. `programs` compiles a source, given its name."""

    def __init__(
        self, text: str, method: str, prox: bool, distributed: bool, gpu: bool
    ) -> None: ...
    def sources(self) -> dict[str, tuple[str, bool]]:
        """Each program's text, and whether it is standalone: for one thread, with no parameters."""

    @property
    def main(self) -> str:
        """The program that every solve needs."""

    @property
    def problems(self) -> list[int] | None:
        """The shape of the batch of problems, if the method is Levenberg-Marquardt."""

    def describe_duals(
        self, programs: Callable[[str], Program]
    ) -> list[tuple[str, int, tuple[int, ...]]]: ...
    def minimize(
        self,
        programs: Callable[[str], Program],
        x: Sequence[NDArray[Any]],
        lower: Sequence[NDArray[Any] | None],
        upper: Sequence[NDArray[Any] | None],
        *,
        max_iterations: int,
        tolerance: float | None,
        callback: Callable[[int, float], bool] | None,
        duals: Sequence[NDArray[Any]] = (),
        stops: NDArray[np.uint8] | None = None,
        errors: Sequence[NDArray[Any]] = (),
        prox: Callable[[list[float]], None] | None = None,
    ) -> Outcome:
        """Updates x in place, and Ctrl-C returns the best point."""

class Loops:
    """A compiled module of the `jit` dialect."""

    def __init__(self, text: str, threads: int, cpu: str) -> None: ...
    def notes(self) -> list[tuple[int, str]]:
        """The number of a loop, and what a pass did with it."""

    def sites(self) -> list[int]:
        """The sites at which the code can still fail."""

class Plan:
    def __init__(
        self,
        pins: Sequence[tuple[int, int]],
        feeds: Sequence[int],
        results: str,
        restarts: Sequence[int],
        saved: Sequence[int],
    ) -> None: ...

def describe(inputs: tuple[Any, ...], arguments: tuple[Any, ...]) -> list[int]:
    """The arguments, and then the values at the places `inputs`, as words."""

def dispatch(
    versions: tuple[Any, ...], inputs: tuple[Any, ...], arguments: tuple[Any, ...], /
) -> Any:
    """Runs the first version that fits, or returns `NotImplemented`."""

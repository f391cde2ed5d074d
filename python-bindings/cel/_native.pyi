from collections.abc import Callable, Sequence
from typing import Any, TypedDict, type_check_only

import numpy as np
from numpy.typing import NDArray

class Error(ValueError): ...

@type_check_only
class Outcome(TypedDict):
    fun: float
    stop: int
    success: bool
    message: str
    nit: int
    nfev: int
    method: int

def compile_object(text: str, threads: int, triple: str, cpu: str, name: str) -> tuple[bytes, str]:
    """The object file and its C header."""

def describe_model(text: str, role: int) -> list[tuple[str, int, tuple[int, ...]]]:
    """As `Program.describe`, without compiling."""

def default_threads() -> int: ...
def empty(nbytes: int) -> NDArray[np.uint8]:
    """Uninitialised and 64-byte aligned. Freed blocks are reused, to spare page faults."""

def interpret(
    text: str, arguments: Sequence[NDArray[np.complex128]], pipeline: str = ""
) -> list[NDArray[np.complex128]]:
    """Run the passes, then evaluate the module's one function in f64."""

def run_passes(text: str, pipeline: str) -> str: ...

class Program:
    """Arrays are in C order, of the exact type and shape. Calls release the GIL and take turns."""

    def __init__(self, text: str, threads: int, cpu: str = "", plan: bool = True) -> None: ...
    def bind(self, name: str, array: NDArray[Any]) -> None:
        """Keeps a reference to the array."""

    def run(self, variables: Sequence[NDArray[Any]], results: Sequence[NDArray[Any]]) -> None: ...
    def minimize(
        self,
        x: Sequence[NDArray[Any]],
        lower: Sequence[NDArray[Any] | None],
        upper: Sequence[NDArray[Any] | None],
        *,
        max_iterations: int,
        tolerance: float | None,
        callback: Callable[[int, float], bool] | None,
        method: int = 0,
        quadratic: bool = False,
        separable: bool = False,
        penalty: Program | None = None,
        diagonal: Program | None = None,
        duals: Sequence[NDArray[Any]] = (),
        needs_convex: bool = True,
        step: Program | None = None,
        stops: NDArray[np.uint8] | None = None,
        errors: Sequence[NDArray[Any]] = (),
        normal: Program | None = None,
        prox: Callable[[list[float]], None] | None = None,
    ) -> Outcome | None:
        """Updates x in place, and Ctrl-C returns the best point.

        A negative weight in the penalty is an error if `needs_convex`, and otherwise gives None.
        """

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

class Loops:
    """A compiled module of the `jit` dialect."""

    def __init__(self, text: str, threads: int, cpu: str) -> None: ...
    def explain(self) -> str: ...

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

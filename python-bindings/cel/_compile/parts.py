"""The programs that the solvers need from one objective, each compiled when first asked for."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.arrays import Array
from .._core.emit import Module, Slot
from .._core.errors import Error
from .._core.expression import R
from .._core.native import native
from .._core.stored import Source
from .devices import CPU, Device

if TYPE_CHECKING:
    from .._native import Program, Solver

VARIABLE, PARAMETER, RESULT = range(3)  # As in CelRole.
TYPES = " ?fdFDil"  # As in CelType.


def slots(program: "Program | str", role: int) -> dict[str, Slot]:
    """Of a program, or of the text of a model."""
    from .. import _native

    noun = ("variable", "parameter", "result")[role]
    if isinstance(program, str):
        rows = native(_native.describe_model, program, role)
    else:
        rows = program.describe(role)
    return {
        name: Slot(shape, np.dtype(TYPES[code]), f"{noun} {name!r}") for name, code, shape in rows
    }


class Parts:
    """Solves of one objective share these programs, whatever their methods.

    The methods from `together` on say how ranks act as one, which for one process is trivial.
    """

    is_first = True
    is_shared = False

    def __init__(
        self,
        text: str,
        parameters: dict[str, Any],
        threads: int | None = None,
        *,
        device: Device = CPU,
        whole: "Program | None" = None,
    ) -> None:
        self._text, self._threads, self.device = text, threads, device
        self._data: str | None = None
        self.parameters = parameters
        self.derived: dict[str, Parts] = {}
        self._programs = {} if whole is None else {"whole": whole}
        self._standalone: dict[str, Program] = {}
        self._solvers: dict[tuple[str, bool], Solver] = {}
        self._sources = {"whole": (text, False)}

    @classmethod
    def of(cls, module: Module, parameters: Mapping[str, Source], device: Device) -> "Parts":
        return cls(module.text, device.fit_all(module.parameters, parameters), device=device)

    def solver(self, method: str, prox: bool = False) -> "Solver":
        """Has the compiler check or choose the method, and derive the programs for it."""
        from .. import _native

        if (method, prox) not in self._solvers:
            solver = native(
                _native.Solver, self._text, method, prox, self.is_shared, self.device.is_gpu
            )
            self._sources |= solver.sources()
            self._solvers[method, prox] = solver
        return self._solvers[method, prox]

    def program(self, part: str) -> "Program":
        """The "whole" objective, or one of the sources of a solver."""
        text, is_standalone = self._sources[part]
        if is_standalone:
            if part not in self._standalone:
                self._standalone[part] = self.device.compile(text, 1)
            return self._standalone[part]
        if part not in self._programs:
            program = self.device.compile(text, self._threads)
            if self._data is not None:
                native(program.load, self._data)
            for name, array in self.parameters.items():
                native(program.bind, name, array)
            self._programs[part] = program
        return self._programs[part]

    def load_data(self, file: str) -> None:
        """Takes the parameters from an exported file. Call it before `bind`."""
        for program in self._programs.values():
            native(program.load, file)
        self._data = file

    def load(self, module: Module, parameters: Mapping[str, Source]) -> tuple[Module, "Program"]:
        """Compiles some scalar fields of the objective's variables."""
        return module, self.device.load(module, self.device.fit_all(module.parameters, parameters))

    def bind(self, name: str, source: Source, slot: Slot) -> None:
        """Binds it in every program or, as when one is in the middle of a solve, in none."""
        array = self.device.fit(slot, source)
        done: list[Program] = []
        try:
            for program in list(self._programs.values()):
                native(program.bind, name, array)
                done.append(program)
        except Error:
            for program in done:
                native(program.bind, name, self.parameters[name])
            raise
        self.parameters[name] = array

    @staticmethod
    def run_pass(text: str, name: str) -> str:
        from .. import _native

        return native(_native.run_passes, text, name)

    def together(self, action: Callable[[], R]) -> R:
        """Fails on all ranks if it does on any."""
        return action()

    def uninterrupted(self, action: Callable[[], R]) -> R:
        """As `together`, but Ctrl-C on one rank waits until all can hear of it."""
        return action()

    def on_first(self, action: Callable[[], object]) -> None:
        self.together(action if self.is_first else lambda: None)

    def any(self, *flags: bool) -> list[bool]:
        """For each flag, whether some rank has it."""
        return list(flags)

    def check_alike(self, facts: dict[str, object]) -> None:
        """Refuses ranks that differ in any of these."""

    def publish(self, arrays: dict[str, Array], copy: bool) -> dict[str, Array]:
        """Arrays like the variables, as the user gets them."""
        return {name: array.copy() for name, array in arrays.items()} if copy else arrays

    def save(self, files: Mapping[str, Path], arrays: Mapping[str, Array]) -> None:
        """Writes arrays like the variables to their .npy files, all of them or none."""
        from .._io.files import replace_all
        from .._io.npy import write_npy

        replace_all({files[k]: functools.partial(write_npy, array=arrays[k]) for k in files})

    def try_saving(self, file: Path) -> None:
        """Refuses a place that only some ranks can write to."""

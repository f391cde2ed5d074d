"""The programs that the solvers need from one objective, each compiled when first asked for."""

import functools
import re
from typing import TYPE_CHECKING

import numpy as np

from ._arrays import Array
from ._emit import Slot
from ._errors import Error
from ._objective import native, thread_count

if TYPE_CHECKING:
    from ._native import Program

VARIABLE, PARAMETER = 0, 1  # As in CelRole.
TYPES = " ?fdFDil"  # As in CelType.


def slots(program: "Program", role: int) -> dict[str, Slot]:
    noun = "variable" if role == VARIABLE else "parameter"
    return {
        name: Slot(shape, np.dtype(TYPES[code]), f"{noun} {name!r}")
        for name, code, shape in program.describe(role)
    }


class Parts:
    """`data` names a file of parameters, and `parameters` replaces some or all of them."""

    def __init__(
        self,
        text: str,
        parameters: dict[str, Array],
        threads: int | None = None,
        *,
        whole: "Program | None" = None,
        data: str | None = None,
    ) -> None:
        self._text, self._threads, self._data = text, threads, data
        self.parameters = parameters
        self._programs = {} if whole is None else {"whole": whole}

    @functools.cached_property
    def _simplified(self) -> str:
        return self._run_pass(self._text, "cel-find-structure")

    @functools.cached_property
    def structure(self) -> frozenset[str]:
        """The words of the attribute `cel.structure`."""
        # Inside a name or any other string, a quotation mark would be escaped.
        found = re.search(r'cel\.structure = \[((?:"\w+",? ?)+)\]', self._simplified)
        return frozenset(re.findall(r"\w+", found[1]) if found else ())

    def text(self, part: str) -> str:
        """The "whole" objective, or its "smooth", "penalty" or "diagonal" part."""
        if part == "whole":
            return self._text
        return self._run_pass(self._simplified, f"cel-extract-{part}")

    def program(self, part: str) -> "Program":
        from . import _native

        if part not in self._programs:
            program = native(_native.Program, self.text(part), thread_count(self._threads))
            if self._data is not None:
                native(program.load, self._data)
            for name, array in self.parameters.items():
                native(program.bind, name, array)
            self._programs[part] = program
        return self._programs[part]

    def bind(self, name: str, array: Array) -> None:
        """Binds it in every program or, as when one is in the middle of a solve, in none."""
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
    def _run_pass(text: str, name: str) -> str:
        from . import _native

        return native(_native.run_passes, text, name)

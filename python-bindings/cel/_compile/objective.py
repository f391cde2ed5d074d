"""A compiled objective: its value and gradient, and the parameters that are bound to it."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from .._core.arrays import Array
from .._core.errors import error
from .._core.expression import Expression
from .._core.native import native
from .devices import CPU, Device, read_device
from .fields import Binding
from .lines import name_lines, number_lines
from .parts import Parts
from .profile import Profile, annotate
from .program import emit_objective, thread_count
from .rules import Rules, kept

if TYPE_CHECKING:
    from os import PathLike


class Objective:
    """A compiled objective, as `cel.compile` returns it.

    A copy, or one that was pickled, has the parameters as they were bound then, and its own `bind`.
    """

    _gathers = True
    _device = CPU

    def __init__(
        self,
        f: Expression,
        *,
        device: object = "cpu",
        threads: int | None = None,
        rules: Rules = None,
        dispatcher: bool = False,
        cpu: str = "",
        plan: bool = True,
        double: bool = False,
    ) -> None:
        self._expression, self._rules = f, kept(rules)
        self._options: dict[str, Any] = {
            "device": read_device(device),
            "threads": threads,
            "dispatcher": dispatcher,
            "cpu": cpu,
            "plan": plan,
        }
        self._module, parameters = emit_objective(f, rules=self._rules, double=double, fit=False)
        self._load(parameters, **self._options)

    def _load(
        self,
        given: dict[str, Array],
        device: Device,
        threads: int | None,
        dispatcher: bool,
        cpu: str,
        plan: bool,
    ) -> None:
        if dispatcher and threads is None:
            threads = max(thread_count(None) - 1, 1)
        self._device, parameters = device, device.fit_all(self._module.parameters, given)
        self._program = device.load(number_lines(self._module), parameters, threads, cpu, plan)
        self._program.set_dispatcher(bool(dispatcher))
        self._parameters, self._threads = parameters, threads
        self._parts = Parts(
            self._module.text, parameters, threads, device=device, whole=self._program
        )
        self._bindings = {name: Binding(parameters[name]) for name in self._module.named}

    def __getstate__(self) -> tuple[Any, ...]:
        return self._expression, self._rules, self._options, self._module, dict(self._parameters)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """Compiles for this machine and its cores."""
        self._expression, self._rules, self._options, self._module, arrays = state
        self._load(arrays, **self._options)

    def _in_double(self) -> "Objective":
        """The same expression and options, as if every variable had 64 bits."""
        return Objective(self._expression, rules=self._rules, double=True, **self._options)

    def value_and_grad(self, /, **variables: ArrayLike) -> tuple[float, dict[str, Array]]:
        """The value, and the gradient in each variable: df/dRe + i df/dIm if it is complex."""
        value, *gradients = self._device.run(self._module, self._program, variables)
        if self._module.coordinates and math.isnan(
            float(value)
        ):  # Other calls are spared the pass.
            self._module.check_coordinates(variables)
        return float(value), dict(zip(self._module.variables, gradients, strict=True))

    def bind(self, /, **parameters: ArrayLike) -> None:
        """Replaces named parameters, or tells the objective that their arrays have changed."""
        self._check_named(parameters)
        arrays = self._device.fit_all(self._module.parameters, parameters)
        self._module.check_coordinates(arrays)
        for name, array in arrays.items():
            self._parts.bind(name, array, self._module.parameters[name])
            self._note_binding(name)

    def _note_binding(self, name: str) -> None:
        # The adapters hold on to earlier dicts.
        self._bindings = self._bindings | {name: Binding(self._parts.parameters[name])}

    def _check_named(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._module.named:
                known = ", ".join(map(repr, self._module.named)) or "none"
                raise error(f"unknown parameter {name!r}; the parameters are: {known}")

    @property
    def device(self) -> str:
        """Where it runs: "cpu" or "cuda:N"."""
        return self._device.name

    @property
    def shares(self) -> dict[str, tuple[slice, ...]]:
        """The index of this rank's share of each variable. One process has all of each."""
        return {name: (slice(None),) * len(s.shape) for name, s in self._module.variables.items()}

    def export(
        self,
        directory: "str | PathLike[str]",
        *,
        name: str | None = None,
        triple: str | None = None,
        cpu: str | None = None,
        threads: int | None = None,
        method: str | None = None,
    ) -> None:
        """Writes NAME.mlir, .o, .h, .cmake and .data, and the runtime, for a C program.

        `name` defaults to the directory's, `triple` and `cpu` to this machine's, and `threads`
        to the objective's. `method` is that of the solver NAME_solver, as in `cel.minimize`.
        NAME.data holds the parameters as they are bound now.
        """
        from .export import export

        if self._device.is_gpu:
            raise error(f"an objective on {self.device} cannot be exported; compile it for the CPU")
        threads = self._threads if threads is None else threads
        export(self._module.text, self._parameters, directory, name, threads, triple, cpu, method)

    def explain(self) -> str:
        """The plan that the compiler chose, in a few lines."""
        return name_lines(self._program.explain(), self._module)

    def profile(self, /, **variables: ArrayLike) -> Profile:
        """Times one call: (kernel, calls, seconds summed over threads), slowest first.

        A row also has the model's `lines`, its `flops` and `bytes`, its `share` of the machine's
        limit, and the `bound` that sets the limit. The list prints as a table.
        """
        arguments = self._module.arguments(variables, self._device.fit)
        results = [self._device.empty(slot.shape, slot.dtype) for slot in self._module.results]
        rows = native(self._program.profile, arguments, results)
        return self._annotate(rows)

    def _annotate(self, timings: list[tuple[str, int, float]]) -> Profile:
        double = any(slot.dtype.char in "dD" for slot in self._module.variables.values())
        threads = None if self._device.is_gpu else thread_count(self._threads)
        return annotate(timings, self.explain(), threads, double)

    def __repr__(self) -> str:
        return f"<cel objective of {', '.join(self._module.variables)}>"

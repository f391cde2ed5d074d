"""Compiled fields, for the adapters to call many times."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._compile.objective import Binding, emit_fields, load, native, run
from .._core.arrays import Array
from .._core.errors import error
from .._core.expression import Expression, Kind, topological
from .._core.leaves import variable

if TYPE_CHECKING:
    from .._native import Program


def variables_of(y: object) -> dict[str, Expression]:
    if not isinstance(y, Expression):
        raise error(f"expected an expression, not {type(y).__name__}")
    if y._kind is Kind.BOOL:
        raise error("expected a real or complex field, not a mask")
    return {x._attrs["name"]: x for x in topological([y]) if x._op == "variable"}


def variables_like(fields: Sequence[Expression], taken: Iterable[Expression]) -> list[Expression]:
    """A new variable for each field, whose name is longer than any under `taken`."""
    longest = max(len(x._attrs.get("name", "")) for x in topological(taken))
    stem = "direction".ljust(longest, "'")
    return [variable(f"{stem}{i}", y.shape, y.dtype) for i, y in enumerate(fields)]


def changes(now: Mapping[str, Binding], before: Mapping[str, Binding]) -> dict[str, Array]:
    """The parameters that were bound in between."""
    return {name: bound.array for name, bound in now.items() if bound is not before.get(name)}


class CompiledFields:
    def __init__(self, fields: Sequence[Expression]) -> None:
        self._module, self._parameters = emit_fields(fields)
        self._bindings: Mapping[str, Binding] = {}

    @functools.cached_property
    def _program(self) -> "Program":
        slots = self._module.parameters
        return load(
            self._module, {name: slots[name].fit(x) for name, x in self._parameters.items()}
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"_module": self._module, "_parameters": self._parameters, "_bindings": {}}

    def follow(self, bindings: Mapping[str, Binding]) -> None:
        """Takes the named parameters of an objective."""
        for name, array in changes(bindings, self._bindings).items():
            if name in self._module.named:
                native(self._program.bind, name, self._module.parameters[name].fit(array))
        self._bindings = bindings

    def __call__(self, values: Mapping[str, Array]) -> list[Array]:
        """Ignores the variables that it does not need."""
        needed = {name: values[name] for name in self._module.variables}
        return run(self._module, self._program, self._module.arguments(needed))

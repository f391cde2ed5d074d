"""Computes fields, with no gradient: once with `evaluate`, or many times with `CompiledFields`."""

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array
from .._core.device_array import gpu_of
from .._core.errors import error
from .._core.expression import Expression
from .._core.native import native
from .devices import CPU, Device, read_device
from .program import emit_fields

if TYPE_CHECKING:
    from .._native import Program

Values: TypeAlias = Mapping[str, ArrayLike] | None


def named_values(at: Values, variables: dict[str, ArrayLike]) -> dict[str, ArrayLike]:
    if not isinstance(at, Mapping | None):
        raise error(f"give variables by name, as in x=value, not as a {type(at).__name__}")
    return {**(at or {}), **variables}


@overload
def evaluate(
    f: Expression, at: Values = None, /, *, device: object = "cpu", **variables: ArrayLike
) -> Array: ...


@overload
def evaluate(
    f: Sequence[Expression], at: Values = None, /, *, device: object = "cpu", **variables: ArrayLike
) -> tuple[Array, ...]: ...


def evaluate(
    f: Expression | Sequence[Expression],
    at: Values = None,
    /,
    *,
    device: Any = "cpu",
    **variables: ArrayLike,
) -> Array | tuple[Array, ...]:
    """The value of a field as an array. A tuple or list of fields gives a tuple of arrays.

    `device` is as in `cel.compile`.
    """
    module, parameters = emit_fields(f, fit=False)
    values = named_values(at, variables)
    if "device" in module.variables.keys() - values.keys() and not isinstance(device, str):
        values["device"], device = device, CPU  # A variable may have any name.
    place = read_device(device)
    keeps, arguments = place.keeps(values.values()), module.arguments(values, place.fit)
    module.check_coordinates(values)
    program = place.load(module, place.fit_all(module.parameters, parameters))
    results = place.run(module, program, dict(zip(module.variables, arguments, strict=True)))
    results = results if keeps else list(map(np.asarray, results))
    return tuple(results) if isinstance(f, tuple | list) else results[0]


class Binding(NamedTuple):
    """A parameter's array. Each `bind` makes a new record, even of the same array."""

    array: Array


def changes(now: Mapping[str, Binding], before: Mapping[str, Binding]) -> dict[str, Array]:
    """The parameters that were bound in between."""
    return {name: bound.array for name, bound in now.items() if bound is not before.get(name)}


class CompiledFields:
    """Compiles on first use."""

    def __init__(
        self, fields: Sequence[Expression], threads: int | None = None, device: Device = CPU
    ) -> None:
        self._module, self._parameters = emit_fields(fields)
        self._threads, self._device = threads, device
        self._bindings: Mapping[str, Binding] = {}

    @functools.cached_property
    def _program(self) -> "Program":
        arrays = self._device.fit_all(self._module.parameters, self._parameters)
        return self._device.load(self._module, arrays, self._threads)

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts again from the parameters that the fields were built with."""
        state = {name: value for name, value in vars(self).items() if name != "_program"}
        return state | {"_bindings": {}}

    def bind(self, parameters: Mapping[str, Array]) -> None:
        """Ignores the parameters that it does not need."""
        for name, array in parameters.items():
            if name in self._module.named:
                placed = self._device.fit(self._module.parameters[name], array)
                native(self._program.bind, name, placed)

    def follow(self, bindings: Mapping[str, Binding]) -> None:
        """Takes the named parameters of an objective."""
        self.bind(changes(bindings, self._bindings))
        self._bindings = bindings

    def __call__(self, values: Mapping[str, Array]) -> list[Array]:
        """Ignores the variables that it does not need."""
        needed = {name: values[name] for name in self._module.variables}
        # An array on a GPU would cost each call a copy to the host.
        self._module.check_coordinates({k: v for k, v in needed.items() if gpu_of(v) is None})
        return self._device.run(self._module, self._program, needed)

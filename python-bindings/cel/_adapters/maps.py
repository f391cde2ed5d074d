"""Maps from arrays to arrays whose derivatives are such maps too, to any order."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._compile.devices import CPU, Device
from .._compile.fields import Binding, CompiledFields, changes
from .._compile.objective import Objective
from .._core.arrays import Array
from .._core.device_array import DeviceArray, may_share_memory
from .._core.errors import error
from .._core.expression import Expression
from .._lang.derivatives import jvp, vjp
from .variables import variables_like

Places = tuple[int, ...]


class Map:
    """Takes a value for each of the variables `inputs` to the fields `outputs`."""

    def __init__(
        self, outputs: Sequence[Expression], inputs: Sequence[Expression], device: Device = CPU
    ) -> None:
        self.outputs, self.inputs, self.device = list(outputs), list(inputs), device
        self.names: list[str] = [x._attrs["name"] for x in inputs]
        self.dtypes = [y.dtype for y in outputs]
        self._compiled: CompiledFields | None = None
        self._derivatives: dict[tuple[Places, Places | None], Map] = {}

    def __call__(self, arrays: Sequence[Array], bindings: Mapping[str, Binding]) -> list[Array]:
        self._compiled = self._compiled or CompiledFields(self.outputs, device=self.device)
        self._compiled.follow(bindings)
        return self._compiled(dict(zip(self.names, arrays, strict=True)))

    def derivative(self, moving: Places, seeded: Places | None) -> "Map":
        """In the inputs `moving`. Its further inputs are the cotangents of the outputs `seeded`
        or, without those, the tangents of `moving`."""
        if (moving, seeded) not in self._derivatives:
            x = tuple(self.inputs[i] for i in moving)
            y = tuple(self.outputs if seeded is None else (self.outputs[i] for i in seeded))
            seeds = variables_like(x if seeded is None else y, [*self.outputs, *self.inputs])
            outputs = (jvp if seeded is None else vjp)(y, x, tuple(seeds))
            self._derivatives[moving, seeded] = Map(outputs, [*self.inputs, *seeds], self.device)
        return self._derivatives[moving, seeded]


def _scale(factor: Any, array: Any) -> Any:
    if isinstance(array, DeviceArray):  # The factor is then a tensor on the same GPU.
        return factor * sys.modules["torch"].from_dlpack(array)
    return np.asarray(factor * array)


@dataclass(eq=False)
class Call:
    """One use of a map, at one point.

    Under an objective, it has the parameters as they were bound for the value. `gradient` passes
    from the call that finds the value to those of its first derivative in the inputs `moving`.
    """

    map: Map
    objective: Objective | None
    bindings: Mapping[str, Binding]
    order: int = 0
    moving: Places | None = None
    gradient: dict[str, Array] | None = None

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        objective, names = self.objective, self.map.names
        is_current = objective is not None and objective._bindings is self.bindings
        if objective is not None and self.order == 0:
            value, self.gradient = objective.value_and_grad(**dict(zip(names, arrays, strict=True)))
            return [np.array(value, self.map.dtypes[0])]
        if objective is not None and self.moving is not None and (self.gradient or is_current):
            point = dict(zip(names[:-1], arrays[:-1], strict=True))
            gradient = self.gradient or objective.value_and_grad(**point)[1]
            return [_scale(arrays[-1], gradient[names[i]]) for i in self.moving]
        if objective is not None:
            for name, array in changes(objective._bindings, self.bindings).items():
                if may_share_memory(array, self.bindings[name].array):
                    raise error(
                        f"parameter {name!r} was changed in place after the value that this "
                        "derivative belongs to; bind a new array instead"
                    )
        return self.map(arrays, self.bindings)

    def derivative(self, moving: Places, seeded: Places | None = None) -> "Call":
        call = Call(
            self.map.derivative(moving, seeded), self.objective, self.bindings, self.order + 1
        )
        if self.order == 0 and seeded is not None:
            call.moving, call.gradient = moving, self.gradient
        return call

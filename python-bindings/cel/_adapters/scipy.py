"""An objective as a function for `scipy.optimize`."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._compile.fields import Binding, changes
from .._compile.objective import Objective
from .._core.arrays import Array, as_array
from .._core.emit import Module, Slot
from .._core.errors import error
from .._core.expression import Expression, topological


class ScipyFunction:
    """Takes a real vector to `(value, gradient)`, as `scipy.optimize` expects with `jac=True`.

    The vector holds the variables in order of name, with a complex number as two entries. It
    computes in f64, as SciPy takes differences over steps that f32 would round away.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        slots = objective._module.variables
        is_double = all(np.finfo(slot.dtype).bits == 64 for slot in slots.values())
        self._double = objective if is_double else objective._in_double()
        self._bindings: Mapping[str, Binding] = {}
        self._slots = {
            name: Slot(slot.whole_shape, slot.dtype, slot.description)
            for name, slot in sorted(self._double._module.variables.items())
        }
        nodes = topological([objective._expression])
        self._dtypes = {x._attrs["name"]: x._attrs["dtype"] for x in nodes if x._op == "variable"}
        sizes = [math.prod(s.shape) * (1 + (s.dtype.kind == "c")) for s in self._slots.values()]
        self._ends = np.cumsum(sizes)
        self.size = sum(sizes)

    def __copy__(self) -> "ScipyFunction":
        return ScipyFunction(copy.copy(self.objective))

    def pack(self, values: Mapping[str, ArrayLike] | None = None, /, **named: ArrayLike) -> Array:
        """The vector that holds these values of the variables."""
        module = self.objective._module
        signature = Module("", self._slots, {}, module.named, [], module.formal)
        arrays = signature.arguments({**(values or {}), **named})
        return np.concatenate([x.reshape(-1).view(np.float64) for x in arrays])

    def unpack(self, vector: ArrayLike) -> dict[str, Array]:
        """The variables that a vector holds."""
        return {name: x.astype(self._dtypes[name]) for name, x in self._split(vector).items()}

    def _split(self, vector: ArrayLike) -> dict[str, Any]:
        array = as_array(vector, "the vector")
        if array.shape != (self.size,) or array.dtype.kind == "c":
            raise error(
                f"expected a real vector of shape ({self.size},), as `pack` makes, not "
                f"{array.dtype} of shape {array.shape}"
            )
        parts = np.split(np.ascontiguousarray(array, np.float64), self._ends[:-1])
        return {
            name: part.view(slot.dtype).reshape(slot.shape)
            for (name, slot), part in zip(self._slots.items(), parts, strict=True)
        }

    def __call__(self, vector: ArrayLike) -> tuple[float, Array]:
        bindings = self.objective._bindings
        if self._double is not self.objective and bindings is not self._bindings:
            self._double.bind(**changes(bindings, self._bindings))
            self._bindings = bindings
        value, gradient = self._double.value_and_grad(**self._split(vector))
        return value, self.pack(gradient)


def to_scipy(f: Expression | Objective) -> ScipyFunction:
    """An objective as a function for `scipy.optimize.minimize(function, x0, jac=True)`.

    Its methods `pack` and `unpack` convert between named variables and SciPy's vector.
    """
    if not isinstance(f, Objective):
        return ScipyFunction(Objective(f, double=True))
    if not f._gathers:
        raise error("SciPy needs whole variables on every rank; compile with gather=True")
    return ScipyFunction(f)

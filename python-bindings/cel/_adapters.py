"""Compiled expressions in the forms that SciPy and PyTorch call."""

import importlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, as_array
from ._derivatives import adjoint, vjp
from ._errors import error
from ._expression import Expression, Kind, topological
from ._leaves import variable
from ._objective import Objective, emit_fields, load, run


class ScipyFunction:
    """Takes a real vector to `(value, gradient)`, as `scipy.optimize` expects with `jac=True`.

    The vector holds the variables in order of name, with a complex number as two entries.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._slots = dict(sorted(objective._module.variables.items()))
        sizes = [math.prod(s.shape) * (1 + (s.dtype.kind == "c")) for s in self._slots.values()]
        self._ends = np.cumsum(sizes)
        self.size = sum(sizes)

    def pack(self, values: Mapping[str, ArrayLike] | None = None, /, **named: ArrayLike) -> Array:
        """The vector that holds these values of the variables."""
        module = self.objective._module
        arrays = module.arguments({**(values or {}), **named})
        fitted = dict(zip(module.variables, arrays, strict=True))
        flat = [fitted[name].reshape(-1) for name in self._slots]
        return np.concatenate([x.view(x.real.dtype) for x in flat], dtype=np.float64)

    def unpack(self, vector: ArrayLike) -> dict[str, Array]:
        """The variables that a vector holds."""
        array = as_array(vector, "the vector")
        if array.shape != (self.size,) or array.dtype.kind == "c":
            raise error(
                f"expected a real vector of shape ({self.size},), as `pack` makes, not "
                f"{array.dtype} of shape {array.shape}"
            )
        parts = np.split(array, self._ends[:-1])
        return {
            name: part.astype(np.finfo(slot.dtype).dtype).view(slot.dtype).reshape(slot.shape)
            for (name, slot), part in zip(self._slots.items(), parts, strict=True)
        }

    def __call__(self, vector: ArrayLike) -> tuple[float, Array]:
        value, gradient = self.objective.value_and_grad(**self.unpack(vector))
        return value, self.pack(gradient)


def to_scipy(f: Expression | Objective) -> ScipyFunction:
    """An objective as a function for `scipy.optimize.minimize(function, x0, jac=True)`.

    Its methods `pack` and `unpack` convert between named variables and SciPy's vector.
    """
    return ScipyFunction(f if isinstance(f, Objective) else Objective(f))


def _variables(y: object) -> dict[str, Expression]:
    if not isinstance(y, Expression):
        raise error(f"expected an expression, not {type(y).__name__}")
    return {x._attrs["name"]: x for x in topological([y]) if x._op == "variable"}


def _cotangent(y: Expression, taken: Iterable[Expression]) -> tuple[str, Expression]:
    """A variable like `y`, whose name is longer than any in `taken`."""
    if y._kind is Kind.BOOL:
        raise error("expected a real or complex field, not a mask")
    name = "cotangent".ljust(1 + max(len(x._attrs.get("name", "")) for x in taken), "'")
    return name, variable(name, y.shape, y.dtype)


def _compile(fields: Sequence[Expression]) -> Callable[[dict[str, Any]], list[Array]]:
    module, parameters = emit_fields(fields)
    program = load(module, parameters)
    return lambda values: run(module, program, module.arguments(values))


def to_linear_operator(
    y: Expression, x: Expression | str | None = None, /, **values: ArrayLike
) -> Any:
    """A `scipy.sparse.linalg.LinearOperator` from the variable `x` to `y`, both flattened.

    `y` must be linear in `x`, and `values` fixes its other variables. `x` defaults to the one that
    has no value. The operator's adjoint is `cel.adjoint`.
    """
    from scipy.sparse.linalg import LinearOperator  # type: ignore[import-untyped]

    variables = _variables(y)
    free = [name for name in variables if name not in values]
    name = x._attrs.get("name") if isinstance(x, Expression) else x
    if len(free) != 1 or (x is not None and name != free[0]) or values.keys() - variables.keys():
        raise error(
            "a linear operator needs one variable as its input and a value for each other; the "
            f"variables are {list(variables)}, and values were given for {list(values)}"
        )
    source = variables[free[0]]
    seed_name, seed = _cotangent(y, topological([y]))
    backward = _compile([adjoint(y, source, seed)])

    def product(compiled: Any, name: str, like: Expression) -> Callable[[Array], Array]:
        def apply(vector: Array) -> Array:
            result: Array
            if like._kind is Kind.REAL and np.iscomplexobj(vector):
                result = apply(vector.real) + 1j * apply(vector.imag)
            else:
                result = compiled({**values, name: np.asarray(vector).reshape(like.shape)})[0]
            return result.reshape(-1)

        return apply

    return LinearOperator(
        (y.size, source.size),
        matvec=product(_compile([y]), free[0], source),
        rmatvec=product(backward, seed_name, seed),
        dtype=np.result_type(y.dtype, source.dtype),
    )


Pullback = Callable[[Array], list[Array]]
Linearised = Callable[[dict[str, Array]], tuple[Array, Pullback]]


def _of_objective(objective: Objective, names: list[str]) -> Linearised:
    slots = objective._module.variables.values()
    real = np.finfo(np.result_type(*(slot.dtype for slot in slots))).dtype

    def call(values: dict[str, Array]) -> tuple[Array, Pullback]:
        value, gradient = objective.value_and_grad(**values)
        return np.array(value, real), lambda u: [np.asarray(u * gradient[name]) for name in names]

    return call


def _of_field(y: Expression, inputs: list[Expression]) -> Linearised:
    name, seed = _cotangent(y, topological([y]))
    forward, backward = _compile([y]), _compile(vjp(y, tuple(inputs), seed))
    return lambda values: (forward(values)[0], lambda u: backward({**values, name: u}))


def to_torch(f: Expression | Objective, variables: Sequence[str] | None = None) -> Any:
    """A `torch.autograd.Function` for an objective, or for any real or complex field.

    Its `apply` takes a tensor for each of `variables`, which are by default in order of name.
    """
    torch = importlib.import_module("torch")
    known = sorted(f._module.variables if isinstance(f, Objective) else _variables(f))
    names = known if variables is None else list(variables)
    if not known or sorted(names, key=str) != known:
        raise error(f"expected each of the variables {known} once, not {names}")
    if isinstance(f, Expression) and (f.shape or f._kind is not Kind.REAL):
        call = _of_field(f, [_variables(f)[name] for name in names])
    else:
        call = _of_objective(f if isinstance(f, Objective) else Objective(f), names)

    def forward(context: Any, *tensors: Any) -> Any:
        if len(tensors) != len(names) or not all(map(torch.is_tensor, tensors)):
            raise error(f"expected one tensor for each of the variables {names}")
        arrays = [tensor.numpy(force=True) for tensor in tensors]
        result, context.pullback = call(dict(zip(names, arrays, strict=True)))
        context.save_for_backward(*tensors)
        return torch.from_numpy(result).to(tensors[0].device)

    def backward(context: Any, cotangent: Any) -> Any:
        # Reading the saved tensors makes PyTorch check that none has changed in place.
        tensors = context.saved_tensors
        gradients = map(torch.from_numpy, context.pullback(cotangent.numpy(force=True)))
        return tuple(
            (gradient if tensor.is_complex() else gradient.real).to(tensor)
            for gradient, tensor in zip(gradients, tensors, strict=True)
        )

    members = {
        "variables": tuple(names),
        "forward": staticmethod(forward),
        "backward": staticmethod(torch.autograd.function.once_differentiable(backward)),
    }
    return type("CelFunction", (torch.autograd.Function,), members)

"""An objective or a field as a differentiable function of PyTorch."""

import copy
import dataclasses
import importlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._compile.devices import Device
from .._compile.objective import Objective
from .._core.arrays import check_fits
from .._core.device_array import DeviceArray
from .._core.errors import error
from .._core.expression import Expression, Kind
from .maps import Call, Map
from .variables import variables_of

torch: Any = importlib.import_module("torch")


def refuse_tracing() -> None:
    """`make_fx` sees only PyTorch's operations, and would record CEL's result as a constant."""
    tracer = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if tracer and tracer.get_proxy_mode():
        raise error("make_fx and torch.func.linearize cannot trace CEL; use torch.func.jvp")


def as_tensor(array: Any) -> Any:
    """With no copy."""
    if isinstance(array, DeviceArray):
        return torch.from_dlpack(array)
    return array if torch.is_tensor(array) else torch.from_numpy(array)


def place_of(tensors: Sequence[Any], device: Device) -> str:
    """Where PyTorch should put the tensors for CEL to read them."""
    return device.name if any(tensor.is_cuda for tensor in tensors) else "cpu"


class _Evaluate(torch.autograd.Function):  # type: ignore[misc]
    """Each derivative is one `apply` of this function again, and so is differentiable too.

    PyTorch runs `jvp` with forward mode off, so any other operation there would lose its tangents.
    """

    @staticmethod
    def forward(call: Call, *tensors: Any) -> tuple[Any, ...]:
        try:
            arrays = [x if x.is_cuda else x.numpy(force=True) for x in tensors]
        except RuntimeError as cause:
            raise error(
                f"cannot read a tensor; to batch, use torch.func, not vectorize: {cause}"
            ) from None
        return tuple(as_tensor(y).to(tensors[0].device) for y in call(arrays))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], _: object) -> None:
        context.call, *tensors = inputs
        context.save_for_backward(*tensors)
        context.save_for_forward(*tensors)
        context.set_materialize_grads(False)

    @staticmethod
    def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
        tensors = context.saved_tensors
        moving = tuple(i for i, needed in enumerate(context.needs_input_grad[1:]) if needed)
        seeds = {i: u for i, u in enumerate(cotangents) if u is not None}
        gradients = {}
        if moving and seeds:
            call = context.call.derivative(moving, tuple(seeds))
            found = _Evaluate.apply(call, *tensors, *seeds.values())
            gradients = dict(zip(moving, found, strict=True))
        return None, *map(gradients.get, range(len(tensors)))

    @staticmethod
    def jvp(context: Any, _: None, *tangents: Any) -> Any:
        seeds = {i: v for i, v in enumerate(tangents) if v is not None}
        call = context.call.derivative(tuple(seeds))
        return _Evaluate.apply(call, *context.saved_tensors, *seeds.values())

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], call: Call, *tensors: Any) -> Any:
        batches = [
            [x] * info.batch_size if axis is None else x.unbind(axis)
            for x, axis in zip(tensors, axes[1:], strict=True)
        ]
        # The samples of a value must not share the gradient that it leaves in its call.
        samples = [
            _Evaluate.apply(dataclasses.replace(call), *x) for x in zip(*batches, strict=True)
        ]
        if not samples:
            new = tensors[0].new_empty
            return tuple(new((0, *y.shape), dtype=_dtype(y)) for y in call.map.outputs), 0
        return tuple(map(torch.stack, zip(*samples, strict=True))), 0


def _dtype(x: Expression) -> Any:
    return getattr(torch, x.dtype.name)


class TorchFunction:
    """What `cel.to_torch` returns."""

    def __init__(self, map: Map, objective: Objective | None) -> None:
        self._map, self._objective = map, objective
        self.variables = tuple(map.names)

    def __copy__(self) -> "TorchFunction":
        own = self._map
        return TorchFunction(Map(own.outputs, own.inputs, own.device), copy.copy(self._objective))

    def apply(self, *tensors: Any) -> Any:
        """The value, given a tensor for each of `variables`."""
        # `torch.compile` must not trace into CEL. Saying so would load its compiler.
        may_trace = "torch._dynamo" in sys.modules
        return (torch.compiler.disable(self._apply) if may_trace else self._apply)(*tensors)

    def _apply(self, *tensors: Any) -> Any:
        refuse_tracing()
        if len(tensors) != len(self.variables) or not all(map(torch.is_tensor, tensors)):
            raise error(f"expected one tensor for each of the variables {list(self.variables)}")
        place = place_of(tensors, self._map.device)
        fitted = [_fit(t, x, place) for t, x in zip(tensors, self._map.inputs, strict=True)]
        bindings = self._objective._bindings if self._objective else {}
        (result,) = _Evaluate.apply(Call(self._map, self._objective, bindings), *fitted)
        return result.to(tensors[0].device)


def _fit(tensor: Any, x: Expression, place: str) -> Any:
    """PyTorch converts it, and so converts the derivatives back."""
    given = np.dtype(complex if tensor.is_complex() else float)
    check_fits(tuple(tensor.shape), given, x.shape, x.dtype, f"variable {x._attrs['name']!r}")
    return tensor.to(place, _dtype(x))


def function_of(
    f: Expression | Objective, variables: Sequence[str] | None, device: Device
) -> TorchFunction:
    y, objective = (f._expression, f) if isinstance(f, Objective) else (f, None)
    found = variables_of(y)
    known = sorted(objective._module.variables if objective else found)
    names = known if variables is None else list(variables)
    if not known or sorted(names, key=str) != known:
        raise error(f"expected each of the variables {known} once, not {names}")
    if objective and not objective._gathers:
        raise error("PyTorch needs whole variables on every rank; compile with gather=True")
    if objective is None and not y.shape and y._kind is Kind.REAL:
        objective = Objective(y, device=device)
    return TorchFunction(Map([y], [found[name] for name in names], device), objective)

"""A solve as a differentiable function of PyTorch, from parameters to the minimiser."""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any

from .._compile.objective import Objective
from .._core.arrays import Array
from .._core.errors import error
from .._solve.implicit import pull_back
from .._solve.minimize import minimize
from .._solve.result import Result
from .torch_function import as_tensor, place_of, refuse_tracing

torch: Any = importlib.import_module("torch")


class _Minimize(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, layer: "TorchSolve", *tensors: Any) -> tuple[Any, ...]:
        place = place_of(tensors, layer._objective._device)
        arrays = [tensor.detach().to(place, copy=True) for tensor in tensors]
        context.layer = layer
        context.result, context.values = layer._solve(arrays)
        context.save_for_backward(*tensors)
        found = map(as_tensor, context.result.x.values())
        return tuple(x.to(tensors[0].device, copy=True) for x in found)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
        layer, result = context.layer, context.result
        tensors = dict(zip(layer.variables, context.saved_tensors, strict=True))
        needed = [name for name, tensor in tensors.items() if tensor.requires_grad]
        seeds = dict(zip(result.x, cotangents, strict=True))
        gradients = {}
        for name, array in pull_back(
            layer._objective, context.values, result, seeds, needed
        ).items():
            own = as_tensor(array)
            gradients[name] = (own if tensors[name].is_complex() else own.real).to(tensors[name])
        return None, *map(gradients.get, tensors)


class TorchSolve:
    """What `cel.to_torch` returns with `solve`. Its `variables` are the objective's parameters."""

    def __init__(
        self, objective: Objective, names: Sequence[str] | None, options: Mapping[str, Any]
    ) -> None:
        if not isinstance(options, Mapping) or "x0" not in options:
            raise error("solve must be a dict of arguments for cel.minimize, with 'x0' among them")
        self.variables = tuple(sorted(objective._module.named) if names is None else names)
        objective._check_named(self.variables)
        if not self.variables or len(set(self.variables)) < len(self.variables):
            raise error(f"expected named parameters, each once, not {list(self.variables)}")
        self._objective, self._options = objective, {"progress": False, **options}

    def apply(self, *tensors: Any) -> Any:
        """The minimiser, given a tensor for each parameter. Several variables come as a dict."""
        refuse_tracing()
        if len(tensors) != len(self.variables) or not all(map(torch.is_tensor, tensors)):
            raise error(f"expected one tensor for each of the parameters {list(self.variables)}")
        found = _Minimize.apply(self, *tensors)
        names = self._objective._module.variables
        return found[0] if len(found) == 1 else dict(zip(names, found, strict=True))

    def _solve(self, arrays: list[Array]) -> tuple[Result, dict[str, Array]]:
        """Also gives all the parameters that it used, and leaves the objective bound as it was."""
        objective = self._objective
        before = {name: objective._parts.parameters[name] for name in self.variables}
        try:
            objective.bind(**dict(zip(self.variables, arrays, strict=True)))
            values = dict(objective._parts.parameters)
            result = minimize(objective, **self._options)
        finally:
            objective.bind(**before)
        if not result.success:
            raise error(f"the solve found no minimum to differentiate: {result.message}")
        return result, values

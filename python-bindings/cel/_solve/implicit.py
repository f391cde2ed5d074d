"""Differentiates a minimiser in its parameters, by the implicit function theorem."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from .._compile.objective import Objective
from .._compile.parts import Parts
from .._core.arrays import Array
from .._core.emit import Slot
from .._core.errors import error
from .._core.expression import Expression
from .._core.native import native
from .minimize import Solve
from .result import Result


def implicit_vjp(
    f: Expression | Objective,
    result: Result,
    cotangents: Mapping[str, ArrayLike] | ArrayLike,
    parameters: Iterable[str] | None = None,
    *,
    max_iterations: int = 10_000,
) -> dict[str, Array]:
    """Pulls gradients in the minimiser `result.x` back to the named `parameters` of `f`.

    `f` must be smooth, and bound as it was for the solve. A variable that `cotangents` leaves out
    has none, and a lone variable takes a bare array. By default, all named parameters that are not
    masks get a gradient. Elements that rest on a bound stay there.
    """
    objective = f if isinstance(f, Objective) else Objective(f)
    gradients = pull_back(
        objective, objective._parts.parameters, result, cotangents, parameters, max_iterations
    )
    _check_unchanged(objective, result)
    return gradients


def _check_unchanged(objective: Objective, result: Result) -> None:
    """The value at zero stands for the size of what cancels in the value at the minimum."""
    now, _ = objective.value_and_grad(**result.x)
    far, _ = objective.value_and_grad(
        **{name: np.zeros(x.shape, x.dtype) for name, x in result.x.items()}
    )
    epsilon = max(float(np.finfo(x.dtype).eps) for x in result.x.values())
    rounding = 100 * epsilon * abs(far) if np.isfinite(far) else 0
    if abs(now - result.fun) > epsilon**0.5 * abs(result.fun) + rounding:
        raise error(
            f"the objective is now {now:.7g} at this result, and was {result.fun:.7g}; "
            "bind the parameters as they were for the solve"
        )


def pull_back(
    objective: Objective,
    values: Mapping[str, Array],
    result: Result,
    cotangents: Mapping[str, ArrayLike] | ArrayLike,
    parameters: Iterable[str] | None,
    max_iterations: int = 10_000,
) -> dict[str, Array]:
    """As `implicit_vjp`, with these `values` of all the parameters."""
    module, parts = objective._module, objective._parts
    if parts.is_shared:
        raise error("a solve on several ranks cannot be differentiated")
    if not isinstance(result, Result):
        raise error(f"expected a result of cel.minimize, not {type(result).__name__}")
    if not result.success or result._has_prox:
        cause = "it has a prox" if result.success else result.message
        raise error(f"only a solve that found a smooth minimum can be differentiated: {cause}")
    numeric = [name for name in module.named if module.parameters[name].dtype != bool]
    given = [parameters] if isinstance(parameters, str) else parameters
    names = numeric if given is None else list(dict.fromkeys(given))
    objective._check_named(names)
    if not names or set(names) - set(numeric):
        raise error("a solve is differentiated in real or complex parameters that have names")
    zeros = {name: np.zeros(slot.shape, slot.dtype) for name, slot in module.variables.items()}
    if not isinstance(cotangents, Mapping):
        if len(zeros) > 1:
            raise error("the cotangents of several variables must be given by name")
        cotangents = dict.fromkeys(zeros, cotangents)

    point, known = module.arguments(dict(result.x)), dict(values)
    for name, x, c in zip(zeros, point, module.arguments({**zeros, **cotangents}), strict=True):
        free = np.ones(x.shape, bool)
        for bound in result._bounds[name]:
            if bound is not None:
                free &= x != bound
        known |= {f"cel.point.{name}": x, f"cel.cotangent.{name}": c, f"cel.free.{name}": free}
    system = _derive(parts, "adjoint", known)
    solve = Solve(module, system, zeros, None, max_iterations)
    adjoint = solve.run("cg", progress=False)
    if not adjoint.success:
        raise error(f"the Hessian at this minimum could not be inverted: {adjoint.message}")

    arguments = [*module.variables, *module.parameters]
    positions = ",".join(str(arguments.index(name)) for name in names)
    program = _derive(parts, f"sensitivity{{parameters={positions}}}", values).program("whole")
    device, slots = parts.device, module.parameters
    gradients = [device.empty(slots[name].shape, slots[name].dtype) for name in names]
    native(program.run, [*module.arguments(result.x, device.fit), *solve.x.values()], gradients)
    if not device.keeps(result.x.values()):
        gradients = list(map(np.asarray, gradients))
    return dict(zip(names, gradients, strict=True))


def _derive(parts: Parts, part: str, values: Mapping[str, Array]) -> Parts:
    """A part as a model of its own. It is compiled once, and bound afresh for each use."""
    if part not in parts.derived:
        text = parts.run_pass(parts._text, f"cel-find-structure,cel-extract-{part}")
        parts.derived[part] = Parts(text, {}, parts._threads, device=parts.device)
    derived = parts.derived[part]
    for name, array in values.items():
        derived.bind(name, array, Slot(array.shape, array.dtype))
    return derived

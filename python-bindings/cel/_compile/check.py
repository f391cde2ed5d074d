"""Compares a compiled gradient with finite differences."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array
from .._core.expression import Expression
from .devices import CPU
from .fields import named_values
from .objective import Objective
from .program import emit_objective

_STEPS = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7)


def check_gradient(
    f: Expression | Objective, at: Mapping[str, ArrayLike] | None = None, /, **variables: ArrayLike
) -> float:
    """The worst relative error of the gradient of `f` against central differences.

    Each variable moves along one seeded random direction, with the best of several steps. The
    check runs in f64, whatever the variables' types. Expect under 1e-6, except at a kink or
    where the gradient vanishes.
    """
    module, parameters = emit_objective(
        f._expression if isinstance(f, Objective) else f, double=True
    )
    device = CPU
    if isinstance(f, Objective):
        device = f._device
        parameters |= {k: f._parts.parameters[k] for k in module.named}
    point = module.arguments(named_values(at, variables))
    module.check_coordinates(dict(zip(module.variables, point, strict=True)))
    program = device.load(module, device.fit_all(module.parameters, parameters))

    def run(arrays: list[Array]) -> list[Array]:
        return device.run(module, program, dict(zip(module.variables, arrays, strict=True)))

    rng = np.random.default_rng(0)
    errors = []
    for i, gradient in enumerate(run(point)[1:]):
        x = point[i]
        direction = rng.standard_normal(x.size * x.itemsize // 8).view(x.dtype).reshape(x.shape)
        scale = float(np.linalg.norm(x)) / x.size**0.5 or 1.0
        slopes = []
        for step in _STEPS:
            moved = (np.asarray(x + sign * step * scale * direction) for sign in (1, -1))
            up, down = (run([*point[:i], y, *point[i + 1 :]])[0] for y in moved)
            slopes.append((float(up) - float(down)) / (2 * step * scale))
        # A random direction gives a slope of about the gradient's norm.
        sizes = np.maximum(np.abs(slopes), max(float(np.linalg.norm(gradient)), 1e-300))
        exact = float(np.vdot(gradient, direction).real)
        errors.append(np.fmin.reduce(np.abs(np.subtract(slopes, exact)) / sizes))
    return float(np.max(errors))

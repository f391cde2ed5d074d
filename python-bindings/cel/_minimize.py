"""Checks a problem and hands it to the runtime's solver."""

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, as_array, copy, integer
from ._emit import Module, Slot
from ._errors import error
from ._expression import Expression
from ._objective import Objective, native

Bounds: TypeAlias = Mapping[str, tuple[ArrayLike | None, ArrayLike | None]]


@dataclass(frozen=True, eq=False)
class Iterate:
    """The point `x` and its value `fun` after `nit` iterations."""

    x: dict[str, Array] = field(repr=False)
    fun: float
    nit: int


@dataclass(frozen=True, eq=False)
class Result(Iterate):
    """The best point found, why the solver stopped, and its number of evaluations."""

    success: bool
    message: str
    nfev: int


def minimize(
    f: Expression | Objective,
    x0: Mapping[str, ArrayLike],
    *,
    bounds: Bounds | None = None,
    max_iterations: int = 1000,
    tolerance: float | None = None,
    callback: Callable[[Iterate], object] | None = None,
    progress: bool = True,
) -> Result:
    """Minimizes an expression or a compiled objective from the values `x0`, which it leaves alone.

    `bounds` maps real variables to (lower, upper); each side is None, a scalar or an array.
    `callback` gets an object with `x`, `fun` and `nit` after each iteration, and stops the
    solver by returning True or raising StopIteration. A progress bar is drawn on a terminal,
    unless `progress` is false.
    """
    from tqdm import tqdm

    limit = min(integer(max_iterations, "max_iterations", 0), 2**62)
    if tolerance is not None and not (isinstance(tolerance, numbers.Real) and 0 <= tolerance < 1):
        raise error(f"tolerance must be at least 0 and less than 1, not {tolerance!r}")
    if callback is not None and not callable(callback):
        raise error(f"callback must be a function, not {type(callback).__name__}")
    if not isinstance(x0, Mapping):
        raise error(f"x0 must map variable names to values, not be a {type(x0).__name__}")
    objective = f if isinstance(f, Objective) else Objective(f)
    module = objective._module
    start = zip(module.variables, module.arguments(dict(x0)), strict=True)
    x = {name: copy(array, array.dtype) for name, array in start}
    for name, array in x.items():
        if not np.isfinite(array).all():
            raise error(f"the start of variable {name!r} is not finite: it holds NaN or infinity")
    lower, upper = _bounds(module, {} if bounds is None else bounds)

    with tqdm(total=limit, desc="minimize", disable=None if progress else True) as bar:

        def step(iteration: int, value: float) -> bool:
            bar.set_postfix_str(f"f={value:.7g}", refresh=False)
            bar.update()
            if callback is None:
                return False
            try:
                answer = callback(Iterate({k: v.copy() for k, v in x.items()}, value, iteration))
            except StopIteration:
                return True
            return answer is True or answer is np.True_

        report = native(
            objective._program.minimize,
            list(x.values()),
            lower,
            upper,
            max_iterations=limit,
            tolerance=tolerance,
            callback=None if bar.disable and callback is None else step,
        )
        bar.total = report["nit"]
    return Result(x, **report)


def _bounds(module: Module, bounds: Bounds) -> tuple[list[Array | None], list[Array | None]]:
    if not isinstance(bounds, Mapping):
        raise error(f"bounds must map variable names to pairs, not be a {type(bounds).__name__}")
    lower: dict[str, Array | None] = dict.fromkeys(module.variables)
    upper = lower.copy()
    for name, pair in bounds.items():
        if name not in module.variables:
            raise error(f"bounds were given for the unknown variable {name!r}")
        slot = module.variables[name]
        if slot.dtype.kind == "c":
            raise error(f"variable {name!r} is complex, so it cannot have bounds")
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise error(f"the bounds of {name!r} must be a pair (lower, upper)")
        low = lower[name] = _bound(pair[0], slot, f"the lower bound of {name!r}", math.inf)
        high = upper[name] = _bound(pair[1], slot, f"the upper bound of {name!r}", -math.inf)
        if low is not None and high is not None and (low > high).any():
            raise error(f"the lower bound of {name!r} exceeds its upper bound")
    return list(lower.values()), list(upper.values())


def _bound(value: ArrayLike | None, slot: Slot, what: str, infeasible: float) -> Array | None:
    if value is None:
        return None
    array = as_array(value, what)
    if np.isnan(array).any() or (array == infeasible).any():
        raise error(f"{what} holds NaN or {infeasible}")
    try:
        array = np.broadcast_to(array, slot.shape)
    except ValueError:
        raise error(f"{what} has shape {array.shape}, which does not fit {slot.shape}") from None
    with np.errstate(over="ignore"):  # Beyond the range of float32 is no bound at all.
        return Slot(slot.shape, slot.dtype, what).fit(array)

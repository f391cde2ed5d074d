"""Chooses a method, and gathers the programs and arrays that the runtime needs for it."""

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .._compile.parts import VARIABLE, Parts, slots
from .._core.arrays import Array, fit
from .._core.errors import error

if TYPE_CHECKING:
    from .._native import Program

Prox: TypeAlias = Mapping[str, Callable[[Array, float], Any]]
Call: TypeAlias = tuple["Program", dict[str, Any]]

METHODS = ("auto", "lbfgs", "cg", "fista", "primal-dual", "lm", "gauss-newton")  # As in CelMethod.
_SPELLINGS = {name.replace("-", ""): name for name in METHODS} | {
    "lbfgsb": "lbfgs",
    "conjugategradient": "cg",
    "conjugategradients": "cg",
    "levenbergmarquardt": "lm",
}


def read_method(name: str | None) -> str:
    if name is None:
        return "auto"
    found = _SPELLINGS.get(re.sub("[-_ ]", "", name.lower())) if isinstance(name, str) else None
    if found is None:
        raise error(f"the method is one of {', '.join(map(repr, METHODS[1:]))}, not {name!r}")
    return found


def fits(parts: Parts, x: Mapping[str, Array]) -> Call:
    """For Levenberg-Marquardt."""
    if parts.is_shared:
        raise error("the method 'lm' runs in one process; give each rank its own problems")
    if "independent" not in parts.structure:
        raise error(
            "the method 'lm' needs a smooth sum of independent problems with at most 16 real "
            "unknowns each, in one precision and without cel.iterate; for one large sum of "
            "squares, use 'gauss-newton'"
        )
    program = parts.program("fit")
    # The first block's name has a dot for each axis of its variable that lies inside a problem.
    name, first = next(iter(x.items()))
    roles = list(slots(program, VARIABLE))[len(x)].removesuffix(f":{name}")[len("cel.lanes.") :]
    shape = [extent for extent, role in zip(first.shape, roles, strict=False) if role != "."]
    return program, {
        "step": parts.step,
        "stops": np.empty(shape, np.uint8),
        "errors": [np.empty_like(array) for array in x.values()],
    }


def descent(parts: Parts, method: str, count: int, moves: bool, duals: list[Array]) -> Call:
    """For the other methods, on `count` variables. They go on from `duals` if those fit."""
    structure = parts.structure
    if method == "gauss-newton" and ("residuals" not in structure or "penalty" in structure):
        raise error("the method 'gauss-newton' needs a weighted sum of squares, and this is none")
    split = "penalty" in structure and method not in ("lbfgs", "cg")
    # Otherwise the structure describes only a part of what the solver sees.
    known = structure if split or "penalty" not in structure else frozenset()
    penalty = parts.program("penalty") if split else None
    # Proximal steps take only each variable's mean from the diagonal, so a lone one needs none.
    proximal = split or method in ("fista", "primal-dual")
    scaled = "least_squares" in known and moves and (count > 1 or not proximal)

    fields = slots(penalty, VARIABLE) if penalty else {}
    wanted = [(s.shape, s.dtype) for name, s in fields.items() if name.startswith("cel.dual.")]
    if wanted == [(dual.shape, dual.dtype) for dual in duals]:
        duals = [dual.copy() for dual in duals]
    else:
        duals = [np.zeros(shape, dtype) for shape, dtype in wanted]
    return parts.program("smooth" if split else "whole"), {
        "quadratic": "quadratic" in known,
        "separable": "separable" in known,
        "penalty": penalty,
        "diagonal": parts.program("diagonal") if scaled else None,
        "normal": parts.program("normal") if method == "gauss-newton" else None,
        "duals": duals,
    }


def proximal_map(parts: Parts, prox: Prox, x: Mapping[str, Array]) -> Callable[[list[float]], None]:
    """Applies the user's functions to `x` in place, given each variable's step."""
    if not isinstance(prox, Mapping):
        raise error(f"prox must map variable names to functions, not be a {type(prox).__name__}")
    for name, function in prox.items():
        if name not in x:
            raise error(f"prox was given for the unknown variable {name!r}")
        if not callable(function):
            raise error(f"the prox of {name!r} must be a function, not {type(function).__name__}")
    if parts.is_shared:
        raise error("prox needs whole variables, so it cannot be used on several ranks")

    def apply(steps: list[float]) -> None:
        for (name, array), step in zip(x.items(), steps, strict=True):
            if name in prox:
                mapped = prox[name](array.copy(), step)
                what = f"the prox of {name!r} must return an array like {name!r}, which"
                array[...] = fit(mapped, array.shape, array.dtype, what)

    return apply

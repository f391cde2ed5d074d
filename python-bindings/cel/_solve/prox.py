"""Lets the solver call the user's proximal maps."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from .._compile.parts import Parts
from .._core.arrays import Array
from .._core.emit import Slot
from .._core.errors import error

Prox: TypeAlias = Mapping[str, Callable[[Array, float], Any]]


def proximal_map(
    parts: Parts, prox: Prox, x: Mapping[str, Array], keeps: bool
) -> Callable[[list[float]], None]:
    """Applies the user's functions to `x` in place, given each variable's step.

    With `keeps`, they get their arrays on the device.
    """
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
                mapped = prox[name](array.copy() if keeps else np.asarray(array), step)
                what = f"the prox of {name!r} must return an array like {name!r}, which"
                array[...] = parts.device.fit(Slot(array.shape, array.dtype, what), mapped)

    return apply

"""Metrics of three counts: the bits in the first fingerprint, in the second, and in both.

Each rounds once, in a division of exact integers, so that 7/10 is 0.7 and equal scores tie.
"""

import functools
import inspect
import math
import numbers
import weakref
from collections.abc import Callable
from fractions import Fraction
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np

from .._core.errors import error
from .._jit.function import Function, jit
from . import NAMES

Component: TypeAlias = Callable[..., Any]

MAX_WEIGHT = 1000


@jit
def tanimoto(a: Any, b: Any, c: Any) -> Any:
    """c / (a + b - c), or 0 for two empty fingerprints."""
    return c / max(a + b - c, 1)


@jit
def dice(a: Any, b: Any, c: Any) -> Any:
    """2c / (a + b), or 0 for two empty fingerprints."""
    return 2 * c / max(a + b, 1)


@jit
def cosine(a: Any, b: Any, c: Any) -> Any:
    """c / sqrt(ab), or 0 if a fingerprint is empty."""
    product = max(a * b, 1)
    root = np.sqrt(product)
    # An irrational score comes from its square, which is the same for all equal scores.
    return c / root if root == np.floor(root) else np.sqrt(c * c / product)


# These rise with c, and with c = min(a, b) they peak at b = a. Searches prune by that.
BOUNDED: "weakref.WeakSet[Component]" = weakref.WeakSet([tanimoto, dice, cosine])


def tversky(alpha: float = 1, beta: float = 1) -> Component:
    """The metric c / (alpha (a - c) + beta (b - c) + c), which is 0 where c is."""
    for name, weight in {"alpha": alpha, "beta": beta}.items():
        if not (isinstance(weight, numbers.Real) and 0 <= float(weight) <= MAX_WEIGHT):
            raise error(f"{name} must be a number from 0 to {MAX_WEIGHT}, not {weight!r}")
    return _tversky(as_written(alpha), as_written(beta))


def as_written(number: float) -> float:
    """`np.float32(0.8)` means 0.8, although it is a little more."""
    return float(str(number) if isinstance(number, np.floating) else number)


@functools.lru_cache(maxsize=32)
def _tversky(alpha: float, beta: float) -> Component:
    # Weights such as 0.3 or 1/3 become whole numbers.
    ratios = [Fraction(x).limit_denominator(10_000) for x in (alpha, beta)]
    first, second, both = alpha, beta, 1.0
    if [float(x) for x in ratios] == [alpha, beta]:
        scale = math.lcm(*(x.denominator for x in ratios))
        first, second, both = (float(x * scale) for x in (*ratios, Fraction(1)))

    @jit
    def metric(a: Any, b: Any, c: Any) -> Any:
        return both * c / max(first * (a - c) + second * (b - c) + both * c, 1)

    BOUNDED.add(metric)
    return metric


def choose(
    metric: str | Component, alpha: float | None = None, beta: float | None = None
) -> Component:
    name = metric.lower() if isinstance(metric, str) else None
    if name == "tversky" or metric is tversky:
        return tversky(1 if alpha is None else alpha, 1 if beta is None else beta)
    if alpha is not None or beta is not None:
        raise error("alpha and beta apply only to the metric 'tversky'")
    if name in NAMES:
        return {"tanimoto": tanimoto, "dice": dice, "cosine": cosine}[name]
    if not isinstance(metric, Function | FunctionType):
        raise error(f"metric must be {', '.join(NAMES)} or a function, not {metric!r}")
    if arity(metric) not in (2, 3):
        raise error("a metric takes two bit vectors (x, y) or three counts (a, b, c)")
    return jitted(metric)


def arity(function: Component) -> int:
    return sum(x.default is x.empty for x in inspect.signature(function).parameters.values())


@functools.lru_cache(maxsize=64)
def jitted(function: Component) -> Component:
    return function if isinstance(function, Function) else jit(function)

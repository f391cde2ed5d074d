"""Reductions and running totals beyond the plain sum."""

import builtins
import math
from collections.abc import Callable

from .._core.arrays import Axes, check_axes, check_axis
from .._core.errors import error
from .._core.expression import Expression, Kind, Operand, implements
from .._core.leaves import convert, field
from .linear import mean, norm2, reduce, sum
from .pointwise import reals, sqrt, truth
from .shapes import along, concatenate, pad, reshape


@implements("max", "amax", "maximum.reduce")
def max(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Expression:
    """The largest element. A tie splits the gradient evenly."""
    x = field(a)
    if x._kind is Kind.BOOL:
        return any(x, axis, keepdims=keepdims)
    return reduce("reduce_max", reals("max", x)[0], axis, keepdims)


@implements("min", "amin", "minimum.reduce")
def min(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Expression:
    """The smallest element. A tie splits the gradient evenly."""
    x = field(a)
    if x._kind is Kind.BOOL:
        return all(x, axis, keepdims=keepdims)
    return -max(-reals("min", x)[0], axis, keepdims=keepdims)


@implements("ptp")
def _ptp(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Expression:
    x = field(a)
    return max(x, axis, keepdims=keepdims) - min(x, axis, keepdims=keepdims)


@implements("count_nonzero")
def _count_nonzero(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Expression:
    return sum(truth(a), axis, keepdims=keepdims)


@implements("any", "logical_or.reduce")
def any(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Expression:
    """Whether some element is true."""
    return _count_nonzero(a, axis, keepdims=keepdims) > 0


@implements("all", "logical_and.reduce")
def all(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Expression:
    """Whether every element is true."""
    return ~any(~truth(a), axis, keepdims=keepdims)


@implements("prod", "multiply.reduce")
def prod(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Expression:
    """The product, by halves, so that its gradient is right at a zero too."""
    x = convert(a, Kind.REAL)
    axes = check_axes(axis, x.ndim)
    for k in axes:
        spares = []
        while (extent := x.shape[k]) > 1:
            if extent % 2:
                spares.append(along(x, k, slice(-1, None)))
            half = extent // 2
            x = along(x, k, slice(half)) * along(x, k, slice(half, 2 * half))
        x = math.prod(spares, start=x)
    return x if keepdims else reshape(x, [n for k, n in enumerate(x.shape) if k not in axes])


def _scan(
    a: Operand, axis: int | None, step: Callable[[Expression, int, int], Expression]
) -> Expression:
    """Each step doubles the run of elements that a total covers."""
    x = convert(a, Kind.REAL)
    if axis is None:
        x, axis = reshape(x, -1), 0
    axis = check_axis(axis, x.ndim)
    for level in range((x.shape[axis] - 1).bit_length()):
        x = step(x, axis, 1 << level)
    return x


@implements("cumsum", "add.accumulate")
def cumsum(a: Operand, axis: int | None = None) -> Expression:
    """The running sum along an axis, or along all elements in C order."""

    def step(x: Expression, axis: int, run: int) -> Expression:
        widths = [(run * (k == axis), 0) for k in range(x.ndim)]
        return x + pad(along(x, axis, slice(-run)), widths)

    return _scan(a, axis, step)


@implements("cumprod", "multiply.accumulate")
def cumprod(a: Operand, axis: int | None = None) -> Expression:
    """The running product along an axis, or along all elements in C order."""

    def step(x: Expression, axis: int, run: int) -> Expression:
        products = along(x, axis, slice(run, None)) * along(x, axis, slice(-run))
        return concatenate([along(x, axis, slice(run)), products], axis)

    return _scan(a, axis, step)


@implements("var")
def var(a: Operand, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Expression:
    """The mean squared distance from the mean, over `ddof` fewer elements."""
    x = field(a)
    squares = norm2(x - mean(x, axis, keepdims=True), axis, keepdims=keepdims)
    return squares / builtins.max(x.size // squares.size - ddof, 0)


@implements("std")
def std(a: Operand, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Expression:
    """The square root of `var`. Its gradient at 0 is 0."""
    return sqrt(var(a, axis, ddof=ddof, keepdims=keepdims))


@implements("average")
def _average(
    a: Operand, axis: Axes = None, weights: Operand | None = None, *, keepdims: bool = False
) -> Expression:
    x = field(a)
    if weights is None:
        return mean(x, axis, keepdims=keepdims)
    w, axes = convert(weights, Kind.REAL), check_axes(axis, x.ndim)
    if w.shape != x.shape:
        if w.shape != tuple(x.shape[k] for k in axes) or list(axes) != sorted(axes):
            raise error(f"weights of shape {w.shape} do not fit axes {axes} of shape {x.shape}")
        w = reshape(w, [n if k in axes else 1 for k, n in enumerate(x.shape)])
    return sum(w * x, axes, keepdims=keepdims) / sum(w, axes, keepdims=keepdims)

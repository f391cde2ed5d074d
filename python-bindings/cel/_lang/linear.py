"""Fourier transforms, sums, products and norms."""

import math
import numbers
from collections.abc import Iterable

import numpy as np

from .._core.arrays import Axes, check_axes, integer
from .._core.errors import error
from .._core.expression import Expression, Kind, Operand, implements
from .._core.leaves import align, broadcast, convert, field, promote
from .pointwise import sqrt, square


def _fourier(op: str, value: Operand, axes: Axes, centered: bool) -> Expression:
    x = convert(value, Kind.COMPLEX)
    chosen = sorted(check_axes(axes, x.ndim))
    if not chosen:
        return x
    return Expression(op, (x,), x.shape, x._kind, axes=chosen, centered=bool(centered))


def ft(x: Operand, axes: Axes = None, centered: bool = False) -> Expression:
    """The unitary Fourier transform over `axes`, or over all axes.

    With `centered`, it is `fftshift(ft(ifftshift(x)))`.
    """
    return _fourier("ft", x, axes, centered)


def ift(x: Operand, axes: Axes = None, centered: bool = False) -> Expression:
    """The inverse of `ft`, which is also its adjoint."""
    return _fourier("ift", x, axes, centered)


@implements("sum", "add.reduce")
def sum(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Expression:
    """The sum over the given axes, or over all axes."""
    return reduce("reduce", convert(a, Kind.REAL), axis, keepdims)


def reduce(op: str, x: Expression, axis: Axes, keepdims: bool) -> Expression:
    axes = sorted(check_axes(axis, x.ndim))
    if not axes:
        return x
    kept = [i for i in range(x.ndim) if i not in axes]
    total = Expression(op, (x,), tuple(x.shape[i] for i in kept), x._kind, axes=axes)
    if not keepdims:
        return total
    return broadcast(total, tuple(n if i in kept else 1 for i, n in enumerate(x.shape)), kept)


@implements("mean")
def mean(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Expression:
    """The mean over the given axes, or over all axes."""
    x = field(a)
    total = sum(x, axis, keepdims=keepdims)
    return total / (x.size // total.size)


def dot(a: Operand, b: Operand) -> Expression:
    """The real scalar `Re sum(conj(a) * b)`. For NumPy's `dot`, use `@`."""
    return Expression("dot", align(promote((a, b), Kind.REAL)), (), Kind.REAL)


def norm2(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Expression:
    """The squared norm, `sum(abs(x) ** 2)`."""
    x = convert(x, Kind.REAL)
    if axis is None and not keepdims:
        return dot(x, x)
    squares = square(x.real)
    if x._kind is Kind.COMPLEX:
        squares += square(x.imag)
    return sum(squares, axis, keepdims=keepdims)


@implements("linalg.norm")
def norm(
    x: Operand, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Expression:
    """The Euclidean norm over any axes, or NumPy's `ord`-norm. Its gradient at 0 is 0."""
    x = field(x)
    axes = None if axis is None else check_axes(axis, x.ndim)
    count = x.ndim if axes is None else len(axes)
    if ord is None or (ord, count) in ((2, 1), ("fro", 2)):
        return sqrt(norm2(x, axes, keepdims=keepdims))
    if not isinstance(ord, numbers.Real) or not (
        (count == 1 and ord == ord) or (count == 2 and abs(ord) in (1, math.inf))
    ):
        raise error(
            f"ord={ord!r} over {count} axes is not supported; ord is None, a number over one "
            "axis, or 'fro', 1, -1, inf or -inf over two"
        )
    order, size = float(ord), abs(x)
    if count == 2:
        size = sum(size, (axes or (0, 1))[abs(order) > 1], keepdims=True)
    if count == 2 or math.isinf(order):
        return size._call("max" if order > 0 else "min", axes, keepdims=keepdims)
    if order in (0, 1):
        return sum(size if order else size != 0, axes, keepdims=keepdims)
    return sum(size**order, axes, keepdims=keepdims) ** (1 / order)


@implements("tensordot")
def tensordot(a: Operand, b: Operand, axes: int | Iterable[int | Iterable[int]] = 2) -> Expression:
    """Sums products over the last `axes` axes of `a` and the first of `b`, or over two lists."""
    a, b = promote((a, b))
    if a._kind is Kind.BOOL:
        return tensordot(convert(a, Kind.REAL), b, axes) > 0
    pair: list[Axes]
    if np.iterable(axes):
        pair = list(axes)
    else:
        count = integer(axes, "axes", 0)
        if count > min(a.ndim, b.ndim):
            raise error(f"cannot contract {count} axes of shapes {a.shape} and {b.shape}")
        pair = [range(-count, 0), range(count)]
    if len(pair) != 2:
        raise error("the axes of tensordot are an integer or a pair of lists")
    left, right = list(check_axes(pair[0], a.ndim)), list(check_axes(pair[1], b.ndim))
    if [a.shape[i] for i in left] != [b.shape[i] for i in right]:
        raise error(f"cannot contract axes {left} of {a.shape} with axes {right} of {b.shape}")
    shape = [n for i, n in enumerate(a.shape) if i not in left]
    shape += [n for i, n in enumerate(b.shape) if i not in right]
    return Expression("contract", (a, b), tuple(shape), a._kind, lhs_axes=left, rhs_axes=right)

"""The penalties of `cel.penalties`, written in the language itself."""

import functools
import math
import numbers
from collections.abc import Iterable

from .._core.arrays import Axes, check_axes
from .._core.errors import error
from .._core.expression import Expression, Kind, Operand
from .._core.leaves import convert, field
from .elementary import xlogy
from .formula import called
from .linear import norm2, sum
from .pointwise import sqrt, where
from .stencil import offset_along, stencil


def tikhonov(x: Operand) -> Expression:
    """`sum(|x|^2)`."""
    return norm2(x)


def smoothness(x: Operand, axes: Axes = None) -> Expression:
    """The sum of squared differences between neighbours along `axes`, or along all axes."""
    x = field(x)
    return called(_total(map(norm2, _differences(x, axes))), "smoothness", x)


def l1(x: Operand, epsilon: Operand = 0.0) -> Expression:
    """`sum(|x|)`, or with `epsilon` the smooth `sum(sqrt(|x|^2 + epsilon^2) - epsilon)`."""
    x = field(x)
    return called(_sum_of_lengths([x], epsilon), "l1", x)


def huber(x: Operand, delta: Operand = 1.0) -> Expression:
    """The sum of `|x|^2 / 2` where `|x| <= delta`, and `delta * (|x| - delta / 2)` elsewhere."""
    _check_scale(delta, "delta")
    x = field(x)
    size = abs(x)
    losses = where(size <= delta, 0.5 * (size * size), (size - 0.5 * field(delta)) * delta)
    return called(sum(losses), "huber", x)


def poisson(mean: Operand, counts: Operand) -> Expression:
    """`sum(mean - xlogy(counts, mean))`: the negative log-likelihood, less its constant."""
    mean, counts = field(mean), field(counts)
    return called(sum(mean - xlogy(counts, mean)), "poisson", mean, counts)


def total_variation(
    x: Operand, axes: Axes = None, isotropic: bool = True, epsilon: Operand = 0.0
) -> Expression:
    """The summed length of the vector of forward differences along `axes`, or along all axes.

    If not `isotropic`, each difference counts alone. `epsilon` smooths as it does in `l1`.
    """
    x = field(x)
    differences = _differences(x, axes)
    groups = [differences] if isotropic else [[difference] for difference in differences]
    lengths = _total(_sum_of_lengths(group, epsilon) for group in groups)
    return called(lengths, "total_variation", x)


def mass_conservation(v: Operand, form: str = "central") -> Expression:
    """The squared norm of the divergence of `v`, which is 0 outside the grid.

    `v[k]` is the velocity along the k-th of the last `len(v)` axes. The "central" form sums
    `v[k][+1] - v[k][-1]`, and the "forward" form `v[k][+1] - v[k][0]`.
    """
    v = field(v)
    if form not in ("central", "forward"):
        raise error(f"the form is 'central' or 'forward', not {form!r}")
    if not v.ndim or len(v) >= v.ndim:
        raise error(f"a velocity has shape (components, ...) and an axis for each, not {v.shape}")
    count, back = len(v), -1 if form == "central" else 0

    def divergence(*components: Expression) -> Expression:
        return _total(
            u[offset_along(k, count, 1)] - u[offset_along(k, count, back)]
            for k, u in enumerate(components)
        )

    return called(norm2(stencil(divergence, *v)), "mass_conservation", v)


def _total(terms: Iterable[Expression]) -> Expression:
    return functools.reduce(Expression.__add__, terms)


def _differences(value: Operand, axes: Axes) -> list[Expression]:
    """Forward differences, which are 0 on the last face."""
    x = convert(value, Kind.REAL)
    chosen = check_axes(axes, x.ndim)
    if not chosen:
        raise error("differences need at least one axis")

    def along(axis: int) -> Expression:
        def difference(u: Expression) -> Expression:
            return u[offset_along(axis, x.ndim, 1)] - u[offset_along(axis, x.ndim, 0)]

        return stencil(difference, x, boundary="interior")

    return [along(axis) for axis in chosen]


def _check_scale(value: Operand, what: str) -> None:
    if isinstance(value, numbers.Number) and not (
        isinstance(value, numbers.Real) and 0 <= float(value) < math.inf
    ):
        raise error(f"{what} must be finite and not negative, not {value}")


def _sum_of_lengths(components: list[Expression], epsilon: Operand) -> Expression:
    _check_scale(epsilon, "epsilon")
    exact = isinstance(epsilon, int | float) and epsilon == 0
    if exact and len(components) == 1:
        return sum(abs(components[0]))
    squares = _total(norm2(component, ()) for component in components)
    if exact:
        return sum(sqrt(squares))
    epsilon = field(epsilon)
    return sum(sqrt(squares + epsilon * epsilon) - epsilon)

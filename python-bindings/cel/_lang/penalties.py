"""The penalties of `cel.penalties`, written in the language itself."""

import functools
import math
import numbers
from collections.abc import Iterable, Sequence

import numpy as np

from .._core.arrays import Axes, check_axes, integer
from .._core.errors import error
from .._core.expression import Expression, Kind, Operand
from .._core.leaves import convert, field
from .elementary import xlogy
from .formula import called
from .linear import norm2, sum
from .matrices import svdvals
from .pointwise import sqrt, where
from .shapes import pad, transpose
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


def nuclear(x: Operand, axes: Axes = 0, block: int | Sequence[int] | None = None) -> Expression:
    """The sum of the singular values of `x`, as a matrix with `axes` on one side.

    With `block`, the other axes are cut into blocks of those extents, or of that one, and each
    block is a matrix of its own. Those at the far edges may be smaller.
    """
    x = convert(x, Kind.REAL)
    own = check_axes(axes, x.ndim)
    others = [axis for axis in range(x.ndim) if axis not in own]
    if not own or not others:
        raise error(
            f"a nuclear norm needs an axis on each side, but shape {x.shape} has axes={own}"
        )
    extents = [x.shape[axis] for axis in others]
    given = extents if block is None else [block] * len(others) if np.ndim(block) == 0 else block
    sides = [integer(side, "a block's extent", 1) for side in given]  # type: ignore[union-attr]
    if len(sides) != len(others):
        raise error(f"block needs an extent for each of the {len(others)} other axes, not {block}")
    sides = list(map(min, sides, extents))
    y = transpose(x, [*others, *own]).reshape(*extents, -1)
    y = pad(y, [*((0, -n % side) for n, side in zip(extents, sides, strict=True)), (0, 0)])
    split = [k for n, side in zip(y.shape, sides, strict=False) for k in (n // side, side)]
    order = [*range(0, len(split), 2), *range(1, len(split), 2), len(split)]
    y = transpose(y.reshape(*split, -1), order).reshape(-1, math.prod(sides), y.shape[-1])
    lengths = sqrt(norm2(y, (1, 2))) if 1 in y.shape[1:] else svdvals(y)
    return called(sum(lengths), "nuclear", x)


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

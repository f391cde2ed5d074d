"""Values between grid points."""

from typing import Any

import numpy as np

from .._core.errors import error
from .._core.expression import Expression, Kind, Operand
from .._core.leaves import common_shape, convert
from .convolve import convolve
from .sampling import LINEAR, Coordinate, Taps, check_batch, coordinate, made_from, sample, table
from .shapes import pad

_PAD_MODES = {"zero": "constant", "clamp": "edge", "reflect": "reflect", "periodic": "wrap"}
_SCIPY_MODES = {
    "grid-constant": "zero",
    "nearest": "clamp",
    "mirror": "reflect",
    "grid-wrap": "periodic",
}
_MOST_AXES = 4
_CUBIC = np.array([[1.0, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6
# The inverse of the cubic B-spline's filter, (1, 4, 1) / 6, as far as float64 can tell.
_REACH = 27
_PREFILTER = np.sqrt(3) * (np.sqrt(3) - 2) ** abs(np.arange(-_REACH, _REACH + 1))
# The spline's coefficients beyond each edge. Where there is no symmetry, they have to die away.
_MARGINS = {"zero": 14, "clamp": 14, "reflect": 1, "periodic": 0}


def interpolate(
    x: Operand, coordinates: Any, order: int = 1, boundary: str = "zero", *, batch: int = 0
) -> Expression:
    """`x` at `coordinates`, of shape (d, *out), which index its last d axes.

    `order` is 1 for linear interpolation, or 3 for a cubic spline. Beyond its edges `x` goes on
    as `boundary` says: "zero", "clamp", "reflect" or "periodic". The first `batch` axes of `out`
    go with those of `x`, so that each item has coordinates of its own.
    """
    x = convert(x, Kind.REAL)
    if not np.isscalar(order) or order not in (1, 3):
        raise error(f"the order of interpolate is 1 (linear) or 3 (cubic), not {order!r}")
    if not isinstance(boundary, str) or boundary not in _PAD_MODES:
        same = _SCIPY_MODES.get(boundary) if isinstance(boundary, str) else None
        raise error(
            f"the boundary of interpolate is one of {', '.join(_PAD_MODES)}, not {boundary!r}"
            + f"; that mode of SciPy's is {same!r} here" * bool(same)
        )
    parts = _split(coordinates, x)
    first = x.ndim - len(parts)
    shape = common_shape(*(part.shape for part in parts))
    batch = check_batch(batch, x.shape[:first], shape, "the coordinates")
    taps = []
    for axis, part in enumerate(parts, first):
        taps.append(_find_taps(part, x.shape[axis], order, boundary))
        if order == 3:
            x = _prefilter(x, axis, boundary)
    sources = made_from("the coordinates", *parts)
    return sample(x, taps, shape, batch, boundary == "periodic", made_from=sources)


def _split(coordinates: Any, x: Expression) -> list[Coordinate]:
    most = min(x.ndim, _MOST_AXES)
    if isinstance(coordinates, list | tuple) and 1 <= len(coordinates) <= most:
        return [coordinate(part, "the coordinates") for part in coordinates]
    whole = coordinate(coordinates, "the coordinates")
    if not whole.ndim or len(whole) > most:
        advice = ""
        if whole.ndim == 1:
            advice = "; for one axis, pass [coordinates]"
        elif whole.ndim and whole.shape[-1] <= most:
            advice = "; move the axis of their components first"
        raise error(
            f"coordinates of shape {whole.shape} do not fit a field of shape {x.shape}; expected "
            f"(d, ...), with one entry for each of its last d axes, and d at most {most}" + advice
        )
    return list(whole)


def _find_taps(c: Any, extent: int, order: int, boundary: str) -> Taps:
    """NumPy's functions take fixed coordinates and expressions alike."""
    margin = _MARGINS[boundary] if order == 3 else 0
    low, high = 0, extent - 1
    if boundary == "reflect":
        period = max(2 * high, 1)
        c = c % period
        c = np.where(c > high, period - c, c) if high else 0 * c
    elif boundary == "clamp":
        low, high = (1 - margin, high + margin - 1) if margin else (low, high)
        c = np.clip(c, low, high) if low < high else 0 * c
    cell = np.floor(c)
    if boundary in ("clamp", "reflect"):
        # The last point belongs to the cell before it, so that its slope is that one's.
        cell = np.minimum(cell, max(high - 1, 0))
    last = cell + (margin + (order + 1) // 2)
    return Taps(
        last % extent if boundary == "periodic" else last,
        c - cell,
        LINEAR if order == 1 else _CUBIC,
    )


def _prefilter(x: Expression, axis: int, boundary: str) -> Expression:
    """The coefficients, along one axis, of the spline that passes through `x`."""
    widths = [(0, 0)] * x.ndim
    widths[axis] = (_MARGINS[boundary] + _REACH,) * 2
    kernel = _PREFILTER.reshape(-1, *[1] * (x.ndim - 1 - axis))
    return convolve(pad(x, widths, _PAD_MODES[boundary]), table(kernel), "valid")

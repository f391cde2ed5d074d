"""The non-uniform Fourier transform: a taper, an oversampled transform and an interpolation."""

import functools
import math
import numbers
import operator
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import error
from .._core.expression import Expression, Kind, Operand, Shape, topological
from .._core.leaves import broadcast, convert
from . import gridding
from .linear import ft
from .sampling import (
    Coordinate,
    Taps,
    check_batch,
    coordinate,
    made_from,
    sample,
    table,
    warn_of_units,
)
from .shapes import pad

_COARSEST, _FINEST_SINGLE, _FINEST = 0.1, 1e-6, 1e-12
# Positions on the finer grids of the Toeplitz form must be exact in float32.
_LONGEST_EMBEDDED = 2**20
# With fewer samples, or a smaller image, the reach of a trajectory says nothing of its units.
_LEAST_SAMPLES, _LEAST_EXTENT = 256, 9
_WIDEST = 1.5  # In periods. A square that has turned spans 1.41.
UNITS = "expected cycles across the field of view"


def nufft(x: Operand, k: Operand, tolerance: float = 1e-4, *, batch: int = 0) -> Expression:
    """The centred, unitary Fourier transform of the last d axes of `x`, at the frequencies `k`.

    `k` has the shape (*samples, d), in cycles across the field of view. The result has the other
    axes of `x`, and then those of the samples. The first `batch` axes of the samples go with those
    of `x`, so that each frame has a trajectory of its own.
    """
    x, path = convert(x, Kind.REAL), coordinate(k, "the trajectory")
    check_trajectory(path, x.shape)
    first = x.ndim - path.shape[-1]
    batch = check_batch(batch, x.shape[:first], path.shape[:-1], "the trajectory")
    check_units(path, x.shape[first:])
    return transform(x, path, tolerance, batch)


def transform(x: Expression, k: Coordinate, tolerance: float, batch: int) -> Expression:
    """`nufft`, for a trajectory that has been checked."""
    first = x.ndim - k.shape[-1]
    shape, axes = x.shape[first:], range(first, x.ndim)
    roundoff, needs = _check_tolerance(tolerance, [x, k])
    plan = gridding.choose(shape, math.prod(k.shape[batch:-1]), float(tolerance), roundoff)
    sizes = list(zip(shape, plan.grid, strict=True))
    factors = [
        broadcast(table(math.sqrt(cells / n) / plan.taper(axis, n)), shape, [axis])
        for axis, (n, cells) in enumerate(sizes)
    ]
    before = [cells // 2 - n // 2 for n, cells in sizes]
    widths = [(start, cells - n - start) for start, (n, cells) in zip(before, sizes, strict=True)]
    padded = pad(
        convert(x * functools.reduce(operator.mul, factors), Kind.COMPLEX),
        [(0, 0)] * first + widths,
    )
    taps = [_find_taps(k[..., axis], *size, plan.kernel) for axis, size in enumerate(sizes)]
    # The compiler may replace the transform only with one that is clearly more precise.
    is_coarse = (
        tolerance >= max(100 * roundoff, 10 * _FINEST) and max(plan.grid) < _LONGEST_EMBEDDED
    )
    fourier = plan.describe(roundoff) if is_coarse else []
    spectrum = ft(padded, axes, centered=True)
    sources = made_from("the trajectory", k)
    return sample(spectrum, taps, k.shape[:-1], batch, True, fourier, made_from=sources, **needs)


def check_trajectory(k: Coordinate, shape: Shape) -> None:
    most = min(len(shape), 3)
    if not most:
        raise error("a scalar has no axis to transform")
    if not k.ndim or k.shape[-1] > most:
        advice = "; move the axis of its components last" if k.ndim and len(k) <= most else ""
        if k.ndim == 1:
            advice = "; for one axis, pass k[:, None]"
        elif most == 2 and k.shape[-1:] == (3,) and not advice:
            advice = "; for a 2-D scan, pass k[..., :2]"
        raise error(
            f"a trajectory of shape {k.shape} does not fit a field of shape {shape}; expected "
            f"(*samples, d), with one component for each of its last d axes, and d at most {most}"
            + advice
        )


def check_units(k: Coordinate, shape: Shape) -> None:
    if isinstance(k, Expression):
        if k._op != "parameter":
            return
        k = np.asarray(k._attrs["array"])
    if k.size < _LEAST_SAMPLES * len(shape) or max(shape) < _LEAST_EXTENT:
        return
    if len(shape) == 3 and shape[0] > 1 and not k[..., 2].any():
        warn_of_units(
            "the trajectory's third component is all zero, as in BART's 2-D scans, yet it "
            f"transforms three axes, {shape}; for two, pass k[..., :2]"
        )
    if doubt := doubt_units(k, shape):
        warn_of_units(doubt)


def doubt_units(k: Array, shape: Shape | None) -> str | None:
    """Why a trajectory seems to be in other units, if it does. The image's shape may be unknown."""
    ends = np.array([(part.min(), part.max()) for part in np.moveaxis(k, -1, 0)], float)
    reach, spans = abs(ends).max(), zip(np.ptp(ends, axis=1), shape or (), strict=False)
    if reach <= 1.001 * np.pi and (shape is None or max(shape) >= _LEAST_EXTENT):
        guess = "cycles per pixel" if reach <= 0.51 else "radians per pixel"
        guess = "other units" if 0.51 < reach < 2 else guess
    elif any(span > _WIDEST * n and n >= _LEAST_EXTENT for span, n in spans):
        guess = "other units"
    else:
        return None
    half = f"{max(shape) / 2:g} for an image of {spell_shape(shape)}" if shape else None
    return (
        f"the trajectory reaches {reach:.3g}, and so seems to be in {guess}; {UNITS}, which reach "
        + (half or "half the image's size")
    )


def spell_shape(shape: Shape) -> str:
    """Without a third extent of 1."""
    return " x ".join(map(str, shape[:2] if shape[2:] == (1,) else shape))


def _check_tolerance(tolerance: object, fields: list[Coordinate]) -> tuple[float, dict[str, str]]:
    """The unit roundoff to plan for, and what the op then needs of the model's precision."""
    if not isinstance(tolerance, numbers.Real) or not _FINEST <= float(tolerance) <= _COARSEST:
        raise error(f"the tolerance of nufft is from {_FINEST} to {_COARSEST}, not {tolerance!r}")
    nodes = topological(x for x in fields if isinstance(x, Expression))
    doubles = [x._attrs["dtype"].char in "dD" for x in nodes if x._op == "variable"]
    if any(doubles):
        return 2.0**-53, {}
    if float(tolerance) >= _FINEST_SINGLE:
        return 2.0**-24, {}
    problem = (
        f"float32 cannot meet the tolerance {tolerance}; expected at least {_FINEST_SINGLE}, or a "
        "model in float64 or complex128"
    )
    if doubles:
        raise error(problem)
    # The variables of the model that this becomes part of will decide.
    return 2.0**-53, {"needs_double": problem}


def _find_taps(k: Any, extent: int, cells: int, kernel: Array) -> Taps:
    """Whole cycles are scaled apart from the rest, so that the fraction keeps all its digits."""
    whole = np.floor(k)
    scaled = _wrap(whole, extent) * cells
    start = np.floor(scaled / extent)
    rest = (scaled - start * extent + (k - whole) * cells) / extent + len(kernel) / 2
    step = np.floor(rest)
    return Taps(_wrap(start + step + cells // 2, cells), rest - step - 0.5, kernel)


def _wrap(whole: Any, period: int) -> Any:
    """NumPy's remainder is slow, and most of a trajectory's time to build."""
    if isinstance(whole, Expression) or not abs(whole).max() < 2**50:
        return whole % period
    return whole - np.floor(whole / period) * period

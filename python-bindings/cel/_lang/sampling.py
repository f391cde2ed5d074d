"""The op `cel.interpolate`, from which warps, the NUFFT and projections are built."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array, as_array, check_no_nan, integer
from .._core.errors import error, user_location
from .._core.expression import Expression, Kind, Shape, topological
from .._core.leaves import broadcast, convert, field
from .shapes import reshape

# Row j is the weight of tap j, as a polynomial in the fraction with the lowest power first.
NEAREST = np.ones((1, 1))
LINEAR = np.array([[1.0, -1], [0, 1]])

# Positions are computed in the model's precision, which must hold them exactly.
_LONGEST_SINGLE, _LONGEST = 2**24, 2**30 - 1
# These may leave out the NaN in an operand.
_SELECTING = {"compare", "iterate", "project", "stencil_zip", "take", "where"}
_SYNTAX = (
    "{names[0]} at (%s) plus (%s) batch {batch}{wrapping} kernels [{kernels}]{promise}"
    " : ({types}) -> {result}"
)

Coordinate = Expression | Array


class Taps(NamedTuple):
    """Along one axis of a grid: the index of each sample's last tap, and its fraction."""

    last: Coordinate
    fraction: Coordinate
    kernel: Array


def table(array: Array) -> Expression:
    """Data that takes the precision of the model, and has no say in it."""
    kind = Kind.INT32 if array.dtype == np.int32 else Kind.REAL
    return Expression("data", (), array.shape, kind, array=np.array(array, order="C"), derived=True)


def as_field(value: Coordinate) -> Expression:
    return value if isinstance(value, Expression) else table(value)


def coordinate(value: object, what: str) -> Coordinate:
    """Real numbers: in float64 if they are fixed, and otherwise as an expression."""
    if isinstance(value, list | tuple) and any(isinstance(x, Expression) for x in value):
        value = field(value)
    if isinstance(value, Expression):
        if value._kind is Kind.COMPLEX:
            raise error(f"{what} must be real, not complex")
        if value._op == "parameter":
            _check_finite(np.asarray(value._attrs["array"]), what)
        for leaf in _sources(value):
            if "array" in leaf._attrs and not leaf._attrs.get("derived"):
                holder = f"parameter {leaf._attrs['name']!r}" if "name" in leaf._attrs else "data"
                check_no_nan(np.asarray(leaf._attrs["array"]), holder, what)
        return convert(value, Kind.REAL)
    array = as_array(value, what)
    if array.dtype.kind == "c":
        advice = "stack the real and imaginary parts" if array.imag.any() else "pass the real part"
        raise error(f"{what} must be real, not complex; {advice}")
    if not array.size:
        raise error(f"{what} cannot be empty, but the shape is {array.shape}")
    _check_finite(array, what)
    return array.astype(np.float64, copy=False)


def made_from(what: str, *parts: Coordinate) -> tuple[tuple[str, str], ...]:
    """For `sample`: the variables and parameters in whose later values NaN is to be refused."""
    return tuple((x._attrs["name"], what) for x in _sources(*parts) if x._op != "data")


def _sources(*parts: Coordinate) -> list[Expression]:
    fields = (part for part in parts if isinstance(part, Expression))
    nodes = topological(fields, lambda node: node._op not in _SELECTING)
    return [node for node in nodes if node._op in ("variable", "parameter", "data")]


def _check_finite(array: Array, what: str) -> None:
    if not np.isfinite(array).all():
        place = tuple(map(int, np.argwhere(~np.isfinite(array))[0]))
        found = "NaN" if np.isnan(array[place]) else array[place]
        raise error(f"{what} must be finite, but there is {found} at index {place}")


def warn_of_units(message: str) -> None:
    where = user_location()
    warnings.warn_explicit(message, UserWarning, where.file, where.line)


def check_batch(batch: object, leading: Shape, samples: Shape, what: str) -> int:
    """The number of first axes that a field and its coordinates have in common."""
    count = integer(batch, "batch", 0)
    pairs = zip(samples[:count], leading, strict=False)
    if count > min(len(leading), len(samples)) or any(own not in (1, n) for own, n in pairs):
        raise error(
            f"with batch={count}, the first axes of {what}, {samples[:count]}, must be those of "
            f"the field before its grid, {leading}, or have extent 1"
        )
    return count


def sample(
    x: Expression,
    taps: Sequence[Taps],
    shape: Shape,
    batch: int,
    periodic: bool,
    fourier: Sequence[Array] = (),
    **attrs: object,
) -> Expression:
    """Samples the last axes of `x`. The taps broadcast to `shape`, whose first `batch` axes go
    with those of `x`. `fourier` has the kernels of the attribute `cel.fourier`.
    """
    leading, grid = x.shape[: -len(taps)], x.shape[-len(taps) :]
    if max(grid) > _LONGEST:
        raise error(f"a grid that is sampled has extents below 2**30, not {grid}")
    if max(grid) > _LONGEST_SINGLE and any(isinstance(own.last, Expression) for own in taps):
        attrs["needs_double"] = f"float32 cannot hold the coordinates in a grid of {grid}"
    axes = [axis for axis in range(batch) if shape[axis] > 1]
    samples = shape[batch:] or (1,)

    def fit(part: Expression) -> Expression:
        own = (1,) * (len(shape) - part.ndim) + part.shape
        part = reshape(part, (*(own[axis] for axis in axes), *(own[batch:] or (1,))))
        return broadcast(part, (*(shape[axis] for axis in axes), *samples))

    parts = [_positions(fit(_whole(own.last, bool(fourier)))) for own in taps]
    parts += [fit(as_field(own.fraction)) for own in taps]
    names = [f"{{names[{i + 1}]}}" for i in range(len(parts))]
    y = Expression(
        "interpolate",
        (x, *parts),
        (*leading, *samples),
        x._kind,
        syntax=_SYNTAX % (", ".join(names[: len(taps)]), ", ".join(names[len(taps) :])),
        batch=axes,
        periodic=periodic,
        kernels=", ".join(_dense(own.kernel) for own in taps),
        promise=f" {{cel.fourier = [{', '.join(map(_dense, fourier))}]}}" if fourier else "",
        **attrs,
    )
    return reshape(y, (*leading, *shape[batch:]))


def _whole(numbers: Coordinate, as_reals: bool) -> Expression:
    if isinstance(numbers, Expression):
        return numbers
    clipped = np.asarray(np.clip(numbers, -1, np.iinfo(np.int32).max))
    return table(clipped.astype(np.float32 if as_reals else np.int32))


def _positions(whole: Expression) -> Expression:
    if whole._kind is Kind.INT32:
        return whole
    syntax = "{operands} : {types} -> {result}"
    return Expression("to_position", (whole,), whole.shape, Kind.INT32, syntax=syntax)


def _dense(kernel: Array) -> str:
    rows = ", ".join(f"[{', '.join(f'{c:.17e}' for c in row)}]" for row in kernel)
    return f"dense<[{rows}]> : tensor<{kernel.shape[0]}x{kernel.shape[1]}xf64>"

"""NumPy functions that take expressions and have no namesake in `cel`, such as `np.fft.fft2`."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._core.arrays import Axes, check_axes, integers, kind_of
from .._core.emit import result_type
from .._core.errors import error
from .._core.expression import FUNCTIONS, Expression, Kind, Operand, implements
from .._core.leaves import convert, field
from .convolve import convolve
from .linear import ft, ift
from .pointwise import truth, where
from .shapes import along, broadcast_to, concatenate, flip, pad

Extents = Iterable[int] | None


def _resize(x: Expression, axis: int, extent: int) -> Expression:
    x = along(x, axis, slice(extent))
    return pad(x, [(0, extent - n if k == axis else 0) for k, n in enumerate(x.shape)])


def _chosen(x: Expression, s: Extents, axes: Axes) -> dict[int, int]:
    """The length of the transform along each of its axes."""
    lengths = None if s is None else integers(s, "a length")
    if axes is None and lengths is not None:
        axes = range(-len(lengths), 0)
    chosen = check_axes(axes, x.ndim)
    lengths = lengths or tuple(x.shape[axis] for axis in chosen)
    if len(lengths) != len(chosen) or min(lengths, default=1) < 1:
        raise error(f"expected a positive length for each of the axes {chosen}, not {lengths}")
    return dict(zip(chosen, lengths, strict=True))


def _scale(lengths: dict[int, int], norm: object, inverse: bool) -> float:
    """NumPy's transform over the unitary one."""
    powers = {None: 0.5, "backward": 0.5, "ortho": 0, "forward": -0.5}
    if not isinstance(norm, str | None) or norm not in powers:
        raise error(f"norm is 'backward', 'ortho' or 'forward', not {norm!r}")
    return float(math.prod(lengths.values()) ** (-powers[norm] if inverse else powers[norm]))


def _resize_all(x: Expression, lengths: dict[int, int]) -> Expression:
    for axis, length in lengths.items():
        x = _resize(x, axis, length)
    return x


def _transform(x: Expression, lengths: dict[int, int], norm: object, inverse: bool) -> Expression:
    return (ift if inverse else ft)(_resize_all(x, lengths), lengths) * _scale(
        lengths, norm, inverse
    )


def _fftn(a: Operand, s: Extents = None, axes: Axes = None, norm: object = None) -> Expression:
    return _transform(field(a), _chosen(field(a), s, axes), norm, False)


def _ifftn(a: Operand, s: Extents = None, axes: Axes = None, norm: object = None) -> Expression:
    return _transform(field(a), _chosen(field(a), s, axes), norm, True)


def _rfftn(a: Operand, s: Extents = None, axes: Axes = None, norm: object = None) -> Expression:
    x = field(a)
    lengths = _chosen(x, s, axes)
    if x._kind is Kind.COMPLEX or not lengths:
        raise error("rfft takes a real field with at least one axis")
    last, length = list(lengths.items())[-1]
    half = along(ft(_resize_all(x, lengths), lengths), last, slice(length // 2 + 1))
    return half * _scale(lengths, norm, False)


def _irfftn(a: Operand, s: Extents = None, axes: Axes = None, norm: object = None) -> Expression:
    x = field(a)
    lengths = _chosen(x, s, axes)
    if not lengths:
        raise error("irfft takes a field with at least one axis")
    last, length = list(lengths.items())[-1]
    lengths[last] = length = 2 * (length - 1) if s is None else length
    if length < 1:
        raise error("irfft needs at least two frequencies, or a length")
    # In the real part, a frequency stands for its mirror too, unless it is its own.
    scale = _scale(lengths, norm, True)
    runs = [(scale, 1), (2 * scale, (length - 1) // 2), (scale, 1 - length % 2)]
    weights = concatenate([broadcast_to(weight, (count,)) for weight, count in runs if count])
    half = _resize_all(x, lengths | {last: weights.size})
    half = half * weights.reshape(-1, *[1] * (x.ndim - 1 - last))
    return ift(_resize(half, last, length), lengths).real


def _register(name: str, general: Callable[..., Expression]) -> None:
    def line(a: Operand, n: int | None = None, axis: int = -1, norm: object = None) -> Expression:
        return general(a, None if n is None else [n], [axis], norm)

    def plane(
        a: Operand, s: Extents = None, axes: Axes = (-2, -1), norm: object = None
    ) -> Expression:
        return general(a, s, axes, norm)

    FUNCTIONS.update({f"fft.{name}": line, f"fft.{name}2": plane, f"fft.{name}n": general})


_register("fft", _fftn)
_register("ifft", _ifftn)
_register("rfft", _rfftn)
_register("irfft", _irfftn)


@implements("convolve")
def _convolve(a: Operand, v: Operand, mode: str = "full") -> Expression:
    short, long = sorted((field(a), field(v)), key=lambda x: x.size)
    if (short.ndim, long.ndim) != (1, 1):
        raise error("NumPy's convolve takes two vectors; cel.convolve takes any rank")
    return convolve(long, short, mode)


@implements("astype")
def _astype(x: Expression, dtype: DTypeLike) -> Expression:
    """Changes the kind. The precision is always that of the whole expression."""
    wanted = np.dtype(dtype)
    if wanted.kind not in "bfc":
        raise error(f"a field is boolean, real or complex, not {wanted}; round it with cel.floor")
    if wanted.kind == "f" and x._kind is Kind.COMPLEX:
        raise error("this would drop an imaginary part; use cel.real or cel.abs")
    return truth(x) if wanted.kind == "b" else convert(x, kind_of(wanted))


@implements("full_like")
def _full_like(a: Expression, fill_value: Operand, dtype: DTypeLike | None = None) -> Expression:
    kind: Any = [bool, float, complex][a._kind] if dtype is None else dtype
    # The branch not taken keeps the variables of `a`, and so its precision.
    return _astype(where(True, fill_value, a.real), kind)


FUNCTIONS.update(
    zeros_like=lambda a, dtype=None: _full_like(a, 0, dtype),
    ones_like=lambda a, dtype=None: _full_like(a, 1, dtype),
    copy=field,
    flipud=lambda m: flip(m, 0),
    fliplr=lambda m: flip(m, 1),
    shape=lambda a: a.shape,
    ndim=lambda a: a.ndim,
    size=lambda a, axis=None: math.prod(a.shape[k] for k in check_axes(axis, a.ndim)),
    iscomplexobj=lambda x: x._kind is Kind.COMPLEX,
    isrealobj=lambda x: x._kind is not Kind.COMPLEX,
    dtype=result_type,
)

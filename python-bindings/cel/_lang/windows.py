"""Sums over sliding windows."""

from .._core.arrays import check_axis, integer
from .._core.errors import error
from .._core.expression import Expression, Kind, Operand
from .._core.leaves import convert
from .shapes import with_extent

_MODES = ("valid", "same", "periodic")
_WIDEST = 1024
_SYNTAX = (
    "{operands} axis {axis} width {width} offset {offset} stride {stride} dilation 1{wrapping}"
    " : {types} -> {result}"
)


def window_sum(
    x: Operand, width: int, axis: int = -1, stride: int = 1, mode: str = "valid"
) -> Expression:
    """The sums of `width` neighbours along an axis, at every `stride`-th position.

    The modes are those of `convolve` with a kernel of ones. With `stride=width` this bins.
    """
    x = convert(x, Kind.REAL)
    axis = check_axis(axis, x.ndim)
    width, stride = integer(width, "the width", 1), integer(stride, "the stride", 1)
    if mode not in _MODES:
        raise error(f"the mode of window_sum is one of {', '.join(_MODES)}, not {mode!r}")
    if max(width, stride) > _WIDEST:
        raise error(f"the width and the stride are at most {_WIDEST}; use cumsum or convolve")
    if mode == "periodic" and stride > 1:
        raise error("a periodic window_sum has stride 1; slice its result")
    count = x.shape[axis] - (width - 1) * (mode == "valid")
    if count < 1:
        raise error(f"a window of {width} does not fit in an axis of {x.shape[axis]}")
    return Expression(
        "window_sum",
        (x,),
        with_extent(x.shape, axis, -(-count // stride)),
        x._kind,
        syntax=_SYNTAX,
        axis=axis,
        width=width,
        offset=0 if mode == "valid" else -(width // 2),
        stride=stride,
        periodic=mode == "periodic",
    )

"""Elementwise functions that are defined through the dialect's own."""

import builtins
import math
from collections.abc import Callable

from .._core.arrays import integer
from .._core.expression import Expression, Kind, Operand, implements
from .._core.leaves import convert, field
from .formula import called
from .pointwise import (
    Unary,
    abs,
    arctan2,
    arithmetic,
    conj,
    cos,
    exp,
    from_parts,
    log,
    maximum,
    reals,
    sign,
    sin,
    sqrt,
    where,
)

Formula = Callable[[Expression], Expression]


def _function(name: str, op: str, doc: str, of_complex: Formula) -> Unary:
    """The dialect has `op` for real fields only."""

    def function(x: Operand) -> Expression:
        x = field(x)
        return of_complex(x) if x._kind is Kind.COMPLEX else arithmetic(op, x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{doc} of a real or complex field."
    return implements(name)(function)


def _turned(function: Formula) -> Formula:
    """`-i function(i z)`. Products with i would lose the sign of 0, and so the side of a cut."""

    def turned(z: Expression) -> Expression:
        w = function(from_parts(-z.imag, z.real))
        return from_parts(w.imag, -w.real)

    return turned


def _tanh(z: Expression) -> Expression:
    a, b = tanh(z.real), tan(z.imag)
    # Far from the imaginary axis that quotient's derivative cancels, and this one's does not.
    side = sign(z.real)
    small = exp(-2 * side * z)
    far = side * (1 - small) / (1 + small)
    return where(abs(z.real) > 1, far, from_parts(a, b) / from_parts(1, a * b))


def _log1p(z: Expression) -> Expression:
    x, y = z.real, z.imag
    near = 0.5 * log1p(x * (2 + x) + y * y)
    return from_parts(where(x * x + y * y < 0.25, near, log(abs(1 + z))), arctan2(y, 1 + x))


def _expm1(z: Expression) -> Expression:
    x, y = z.real, z.imag
    near = from_parts(expm1(x) * cos(y) - 2 * sin(0.5 * y) ** 2, exp(x) * sin(y))
    # Far to the left, the two terms' slopes in y cancel.
    return where(x < -1, exp(z) - 1, near)


# The inverse functions take Kahan's forms, which neither cancel nor overflow.
def _roots(z: Expression) -> tuple[Expression, Expression]:
    return sqrt(from_parts(1 - z.real, -z.imag)), sqrt(from_parts(1 + z.real, z.imag))


def _arcsin(z: Expression) -> Expression:
    below, above = _roots(z)
    return from_parts(arctan2(z.real, (below * above).real), arcsinh((conj(below) * above).imag))


def _arccos(z: Expression) -> Expression:
    below, above = _roots(z)
    return from_parts(2 * arctan2(below.real, above.real), arcsinh((conj(above) * below).imag))


def _arccosh(z: Expression) -> Expression:
    below, above = (sqrt(from_parts(z.real + step, z.imag)) for step in (-1, 1))
    return from_parts(arcsinh((conj(below) * above).real), 2 * arctan2(below.imag, above.real))


def _arctanh(z: Expression) -> Expression:
    # Far from 0 the two logarithms cancel. There it is arctanh(1 / z), turned to z's side.
    far = abs(z) > 2
    inner = where(far, where(isinf(z), 0, 1 / z), z)
    w = _log1p(inner) - _log1p(-inner)
    turn = math.pi * sign(arctan2(z.imag, -1))
    return from_parts(0.5 * w.real, 0.5 * where(far, w.imag + turn, w.imag))


tan: Unary = _function("tan", "tan", "Tangent", _turned(_tanh))
tanh: Unary = _function("tanh", "tanh", "Hyperbolic tangent", _tanh)
arcsin = _function("arcsin", "asin", "Inverse sine", _arcsin)
arccos = _function("arccos", "acos", "Inverse cosine", _arccos)
arctan = _function("arctan", "atan", "Inverse tangent", _turned(_arctanh))
arcsinh: Unary = _function("arcsinh", "asinh", "Inverse hyperbolic sine", _turned(_arcsin))
arccosh = _function("arccosh", "acosh", "Inverse hyperbolic cosine", _arccosh)
arctanh = _function("arctanh", "atanh", "Inverse hyperbolic tangent", _arctanh)
log1p: Unary = _function("log1p", "log1p", "log(1 + x), accurate near 0,", _log1p)
log2 = _function("log2", "log2", "Logarithm to base 2", lambda z: log(z) / math.log(2))
log10 = _function("log10", "log10", "Logarithm to base 10", lambda z: log(z) / math.log(10))
expm1: Unary = _function("expm1", "expm1", "exp(x) - 1, accurate near 0,", _expm1)


@implements("reciprocal")
def reciprocal(x: Operand) -> Expression:
    """`1 / x`."""
    return 1 / field(x)


@implements("exp2")
def exp2(x: Operand) -> Expression:
    """`2 ** x`."""
    return 2 ** field(x)


@implements("cbrt")
def cbrt(x: Operand) -> Expression:
    """The real cube root."""
    return arithmetic("cbrt", *reals("cbrt", x))


@implements("sinc")
def sinc(x: Operand) -> Expression:
    """`sin(pi x) / (pi x)`, and 1 at 0."""
    t = math.pi * convert(x, Kind.REAL)
    # Near 0 the derivative of the quotient cancels, and that of the series does not.
    series: Operand = 1
    for k in range(12, 0, -2):
        series = 1 - t * t * (1 / (k * (k + 1))) * series
    return where(abs(t) < 0.3, series, sin(t) / t)


@implements("logaddexp")
def logaddexp(x1: Operand, x2: Operand) -> Expression:
    """`log(exp(x1) + exp(x2))`, without overflow."""
    a, b = reals("logaddexp", x1, x2)
    larger, smaller = where(a > b, a, b), where(a > b, b, a)
    return where(isinf(larger), maximum(a, b), larger + log1p(exp(smaller - larger)))


@implements("floor")
def floor(x: Operand) -> Expression:
    """Rounds down. Its gradient is 0."""
    return arithmetic("floor", *reals("floor", x))


@implements("ceil")
def ceil(x: Operand) -> Expression:
    """Rounds up. Its gradient is 0."""
    return -floor(-reals("ceil", x)[0])


@implements("trunc", "fix")
def _trunc(x: Operand) -> Expression:
    (x,) = reals("trunc", x)
    return sign(x) * floor(abs(x))


@implements("round", "around", "rint")
def round(a: Operand, decimals: int = 0) -> Expression:
    """Rounds to the nearest, and a half to even. Its gradient is 0."""
    x = convert(a, Kind.REAL)
    if x._kind is Kind.COMPLEX:
        return from_parts(round(x.real, decimals), round(x.imag, decimals))
    if integer(decimals, "decimals"):
        unit = 10.0 ** builtins.abs(decimals)
        return round(x * unit) / unit if decimals > 0 else round(x / unit) * unit
    low = floor(x)
    odd = floor(0.5 * low) != 0.5 * low
    return low + ((x - low > 0.5) | ((x - low == 0.5) & odd))


@implements("fmod")
def _fmod(x1: Operand, x2: Operand) -> Expression:
    return arithmetic("fmod", *reals("fmod", x1, x2))


def _has_other_sign(rest: Expression, divisor: Expression) -> Expression:
    return rest * sign(divisor) < 0


@implements("floor_divide")
def _floor_divide(x1: Operand, x2: Operand) -> Expression:
    """`floor(a / b)` is one too large where the quotient is rounded up to a whole number."""
    a, b = reals("//", x1, x2)
    rest = _fmod(a, b)
    nearly = (a - rest) / b - _has_other_sign(rest, b)
    return floor(where(b == 0, a / b, floor(nearly) + (nearly - floor(nearly) > 0.5)))


@implements("remainder")
def mod(x1: Operand, x2: Operand) -> Expression:
    """`x1 - floor(x1 / x2) * x2`, exactly, which has the sign of `x2`."""
    a, b = reals("%", x1, x2)
    rest = _fmod(a, b)
    return where(_has_other_sign(rest, b), rest + b, rest)


@implements("heaviside")
def _heaviside(x1: Operand, x2: Operand) -> Expression:
    x, middle = reals("heaviside", x1, x2)
    return where(x == 0, middle, maximum(sign(x), 0))


@implements("deg2rad", "radians")
def _radians(x: Operand) -> Expression:
    return field(x) * (math.pi / 180)


@implements("rad2deg", "degrees")
def _degrees(x: Operand) -> Expression:
    return field(x) * (180 / math.pi)


@implements("isnan")
def isnan(x: Operand) -> Expression:
    """The mask of NaN."""
    x = field(x)
    return x != x


@implements("isinf")
def isinf(x: Operand) -> Expression:
    """The mask of infinities."""
    x = field(x)
    return isinf(x.real) | isinf(x.imag) if x._kind is Kind.COMPLEX else abs(x) == math.inf


@implements("isfinite")
def isfinite(x: Operand) -> Expression:
    """The mask of what is neither infinite nor NaN."""
    x = field(x)
    return isfinite(x.real) & isfinite(x.imag) if x._kind is Kind.COMPLEX else abs(x) < math.inf


@implements("xlogy")
def xlogy(x: Operand, y: Operand) -> Expression:
    """`x * log(y)` of real fields. Where `x` is 0, so are the value and the slope in `y`."""
    x, y = reals("xlogy", x, y)
    return called(arithmetic("strong_mul", x, log(y)), "xlogy", x, y)

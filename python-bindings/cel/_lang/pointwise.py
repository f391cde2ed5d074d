"""Elementwise arithmetic, comparisons and mask logic, under NumPy's names."""

import math
from collections.abc import Callable

from .._core.errors import error
from .._core.expression import FUNCTIONS, Expression, Kind, Operand, implements
from .._core.leaves import align, convert, factors, field, promote

Unary = Callable[[Operand], Expression]
Binary = Callable[[Operand, Operand], Expression]


def _apply(op: str, kind: Kind, *operands: Expression, **attrs: str) -> Expression:
    aligned = align(operands)
    return Expression(op, aligned, aligned[0].shape, kind, pointwise=True, **attrs)


def arithmetic(op: str, *values: Operand) -> Expression:
    operands = promote(values, Kind.REAL)
    return _apply(op, operands[0]._kind, *operands)


def reals(name: str, *values: Operand) -> list[Expression]:
    operands = promote(values, Kind.REAL)
    if operands[0]._kind is Kind.COMPLEX:
        raise error(f"{name} takes real values, not complex ones; use cel.abs or cel.real first")
    return operands


def _masks(name: str, *values: Operand) -> list[Expression]:
    operands = promote(values)
    if operands[0]._kind is not Kind.BOOL:
        raise error(f"{name} takes boolean values such as (x > 0), not {operands[0]._kind} ones")
    return operands


def truth(value: Operand) -> Expression:
    """The mask of what is not 0."""
    x = field(value)
    return x if x._kind is Kind.BOOL else x != 0


def from_parts(re: Operand, im: Operand) -> Expression:
    return _apply("complex", Kind.COMPLEX, *promote((re, im), Kind.REAL))


def _unary(name: str, op: str, doc: str) -> Unary:
    def function(x: Operand) -> Expression:
        return arithmetic(op, x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{doc} of a real or complex field."
    return implements(name)(function)


negative = _unary("negative", "neg", "Negative")
sign = _unary("sign", "sign", "x / |x|, and 0 at 0,")
exp = _unary("exp", "exp", "Exponential")
log = _unary("log", "log", "Natural logarithm")
sqrt = _unary("sqrt", "sqrt", "Principal square root")
sin = _unary("sin", "sin", "Sine")
cos = _unary("cos", "cos", "Cosine")
sinh = _unary("sinh", "sinh", "Hyperbolic sine")
cosh = _unary("cosh", "cosh", "Hyperbolic cosine")


@implements("add")
def add(a: Operand, b: Operand) -> Expression:
    """`a + b`."""
    a, b = promote((a, b))
    return _apply("or" if a._kind is Kind.BOOL else "add", a._kind, a, b)


@implements("subtract")
def subtract(a: Operand, b: Operand) -> Expression:
    """`a - b`."""
    return arithmetic("sub", a, b)


@implements("multiply")
def multiply(a: Operand, b: Operand) -> Expression:
    """`a * b`. A boolean factor selects, and so drops NaN."""
    a, b = field(a), field(b)
    if Kind.BOOL not in (a._kind, b._kind):
        return arithmetic("mul", a, b)
    mask, x = (a, b) if a._kind is Kind.BOOL else (b, a)
    for factor in factors(mask):
        x = _apply("and" if x._kind is Kind.BOOL else "project", x._kind, factor, x)
    return x


@implements("divide")
def divide(a: Operand, b: Operand) -> Expression:
    """`a / b`."""
    return arithmetic("div", a, b)


@implements("power", "float_power")
def power(x1: Operand, x2: Operand) -> Expression:
    """`x1 ** x2`."""
    return arithmetic("pow", x1, x2)


@implements("square")
def square(x: Operand) -> Expression:
    """`x * x`."""
    x = field(x)
    return x * x


@implements("arctan2")
def arctan2(x1: Operand, x2: Operand) -> Expression:
    """The angle of `x2 + 1j * x1`."""
    return arithmetic("atan2", *reals("arctan2", x1, x2))


@implements("hypot")
def hypot(x1: Operand, x2: Operand) -> Expression:
    """The magnitude of `x1 + 1j * x2`."""
    return abs(from_parts(*reals("hypot", x1, x2)))


@implements("maximum")
def maximum(x1: Operand, x2: Operand) -> Expression:
    """The larger value. A tie splits the gradient evenly."""
    return arithmetic("maximum", *reals("maximum", x1, x2))


@implements("minimum")
def minimum(x1: Operand, x2: Operand) -> Expression:
    """The smaller value. A tie splits the gradient evenly."""
    return arithmetic("minimum", *reals("minimum", x1, x2))


@implements("clip")
def clip(
    a: Operand,
    a_min: Operand | None = None,
    a_max: Operand | None = None,
    *,
    min: Operand | None = None,
    max: Operand | None = None,
) -> Expression:
    """`a` limited to an interval. None leaves that side open."""
    (x,) = reals("clip", a)
    for limit, bound in ((maximum, a_min), (maximum, min), (minimum, a_max), (minimum, max)):
        x = x if bound is None else limit(x, bound)
    return x


@implements("absolute", "fabs")
def abs(x: Operand) -> Expression:
    """Magnitude. Its gradient at 0 is 0."""
    return _apply("abs", Kind.REAL, convert(x, Kind.REAL))


@implements("angle")
def angle(z: Operand, deg: bool = False) -> Expression:
    """Phase in radians, or in degrees. Its gradient at 0 is 0."""
    phase = _apply("angle", Kind.REAL, convert(z, Kind.COMPLEX))
    return phase * (180 / math.pi) if deg else phase


@implements("real")
def real(z: Operand) -> Expression:
    """Real part."""
    z = field(z)
    return _apply("real", Kind.REAL, z) if z._kind is Kind.COMPLEX else z


@implements("imag")
def imag(z: Operand) -> Expression:
    """Imaginary part."""
    return _apply("imag", Kind.REAL, convert(z, Kind.COMPLEX))


@implements("conjugate")
def conj(z: Operand) -> Expression:
    """Complex conjugate."""
    z = field(z)
    return _apply("conj", Kind.COMPLEX, z) if z._kind is Kind.COMPLEX else z


@implements("where")
def where(condition: Operand, x: Operand, y: Operand) -> Expression:
    """`x` where `condition` holds, else `y`. The other branch adds nothing, not even NaN."""
    x, y = promote((x, y))
    return _apply("where", x._kind, truth(condition), x, y)


@implements("invert")
def _not(x: Operand) -> Expression:
    return _apply("not", Kind.BOOL, *_masks("~", x))


@implements("bitwise_and")
def _and(a: Operand, b: Operand) -> Expression:
    return _apply("and", Kind.BOOL, *_masks("&", a, b))


@implements("bitwise_or")
def _or(a: Operand, b: Operand) -> Expression:
    return _apply("or", Kind.BOOL, *_masks("|", a, b))


@implements("bitwise_xor")
def _xor(a: Operand, b: Operand) -> Expression:
    a, b = _masks("^", a, b)
    return (a | b) & ~(a & b)


def _comparison(predicate: str) -> Binary:
    def compare(a: Operand, b: Operand) -> Expression:
        a, b = promote((a, b), Kind.REAL)
        if a._kind is Kind.COMPLEX and predicate in ("eq", "ne"):
            join = _and if predicate == "eq" else _or
            return join(compare(a.real, b.real), compare(a.imag, b.imag))
        return _apply("compare", Kind.BOOL, *reals("a comparison", a, b), predicate=predicate)

    return compare


FUNCTIONS.update(
    logical_not=lambda x: ~truth(x),
    logical_and=lambda a, b: truth(a) & truth(b),
    logical_or=lambda a, b: truth(a) | truth(b),
    logical_xor=lambda a, b: truth(a) ^ truth(b),
    equal=_comparison("eq"),
    not_equal=_comparison("ne"),
    less=_comparison("lt"),
    less_equal=_comparison("le"),
    greater=_comparison("gt"),
    greater_equal=_comparison("ge"),
)

"""Elementwise arithmetic, comparisons and mask logic, under NumPy's names."""

import math
from collections.abc import Callable

from ._errors import error
from ._expression import FUNCTIONS, Expression, Kind, Operand, implements
from ._leaves import align, convert, factors, field, promote

Unary = Callable[[Operand], Expression]
Binary = Callable[[Operand, Operand], Expression]


def _apply(op: str, kind: Kind, *operands: Expression, **attrs: str) -> Expression:
    aligned = align(operands)
    return Expression(op, aligned, aligned[0].shape, kind, pointwise=True, **attrs)


def _arithmetic(op: str, *values: Operand) -> Expression:
    operands = promote(values, Kind.REAL)
    return _apply(op, operands[0]._kind, *operands)


def _reals(name: str, *values: Operand) -> list[Expression]:
    operands = promote(values, Kind.REAL)
    if operands[0]._kind is Kind.COMPLEX:
        raise error(f"{name} takes real values, not complex ones; use cel.abs or cel.real first")
    return operands


def _masks(name: str, *values: Operand) -> list[Expression]:
    operands = promote(values)
    if operands[0]._kind is not Kind.BOOL:
        raise error(f"{name} takes boolean values such as (x > 0), not {operands[0]._kind} ones")
    return operands


def _unary(name: str, op: str, doc: str, *, real_only: bool = False) -> Unary:
    def function(x: Operand) -> Expression:
        return _arithmetic(op, *(_reals(name, x) if real_only else [x]))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{doc} of a real{'' if real_only else ' or complex'} field."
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
tan = _unary("tan", "tan", "Tangent", real_only=True)
tanh = _unary("tanh", "tanh", "Hyperbolic tangent", real_only=True)
arcsin = _unary("arcsin", "asin", "Inverse sine", real_only=True)
arccos = _unary("arccos", "acos", "Inverse cosine", real_only=True)
arctan = _unary("arctan", "atan", "Inverse tangent", real_only=True)
arcsinh = _unary("arcsinh", "asinh", "Inverse hyperbolic sine", real_only=True)
arccosh = _unary("arccosh", "acosh", "Inverse hyperbolic cosine", real_only=True)
arctanh = _unary("arctanh", "atanh", "Inverse hyperbolic tangent", real_only=True)
log1p = _unary("log1p", "log1p", "log(1 + x), accurate near 0,", real_only=True)
expm1 = _unary("expm1", "expm1", "exp(x) - 1, accurate near 0,", real_only=True)


@implements("add")
def _add(a: Operand, b: Operand) -> Expression:
    a, b = promote((a, b))
    return _apply("or" if a._kind is Kind.BOOL else "add", a._kind, a, b)


@implements("subtract")
def _subtract(a: Operand, b: Operand) -> Expression:
    return _arithmetic("sub", a, b)


@implements("multiply")
def _multiply(a: Operand, b: Operand) -> Expression:
    a, b = field(a), field(b)
    if Kind.BOOL not in (a._kind, b._kind):
        return _arithmetic("mul", a, b)
    mask, x = (a, b) if a._kind is Kind.BOOL else (b, a)
    for factor in factors(mask):
        x = _apply("and" if x._kind is Kind.BOOL else "project", x._kind, factor, x)
    return x


@implements("divide")
def _divide(a: Operand, b: Operand) -> Expression:
    return _arithmetic("div", a, b)


@implements("power")
def power(x1: Operand, x2: Operand) -> Expression:
    """`x1 ** x2`."""
    return _arithmetic("pow", x1, x2)


@implements("square")
def square(x: Operand) -> Expression:
    """`x * x`."""
    x = field(x)
    return x * x


@implements("log2")
def log2(x: Operand) -> Expression:
    """Logarithm to base 2."""
    return log(x) * (1 / math.log(2))


@implements("log10")
def log10(x: Operand) -> Expression:
    """Logarithm to base 10."""
    return log(x) * (1 / math.log(10))


@implements("arctan2")
def arctan2(x1: Operand, x2: Operand) -> Expression:
    """The angle of `x2 + 1j * x1`."""
    return _arithmetic("atan2", *_reals("arctan2", x1, x2))


@implements("hypot")
def hypot(x1: Operand, x2: Operand) -> Expression:
    """The magnitude of `x1 + 1j * x2`."""
    return abs(_apply("complex", Kind.COMPLEX, *_reals("hypot", x1, x2)))


@implements("maximum")
def maximum(x1: Operand, x2: Operand) -> Expression:
    """The larger value. A tie splits the gradient evenly."""
    return _arithmetic("maximum", *_reals("maximum", x1, x2))


@implements("minimum")
def minimum(x1: Operand, x2: Operand) -> Expression:
    """The smaller value. A tie splits the gradient evenly."""
    return _arithmetic("minimum", *_reals("minimum", x1, x2))


@implements("clip")
def clip(a: Operand, a_min: Operand | None = None, a_max: Operand | None = None) -> Expression:
    """`a` limited to an interval. None leaves that side open."""
    (x,) = _reals("clip", a)
    x = x if a_min is None else maximum(x, a_min)
    return x if a_max is None else minimum(x, a_max)


@implements("absolute")
def abs(x: Operand) -> Expression:
    """Magnitude. Its gradient at 0 is 0."""
    return _apply("abs", Kind.REAL, convert(x, Kind.REAL))


@implements("angle")
def angle(z: Operand) -> Expression:
    """Phase in radians. Its gradient at 0 is 0."""
    return _apply("angle", Kind.REAL, convert(z, Kind.COMPLEX))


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
    return _apply("where", x._kind, *_masks("the condition of where", condition), x, y)


@implements("invert", "logical_not")
def _not(x: Operand) -> Expression:
    return _apply("not", Kind.BOOL, *_masks("~", x))


@implements("bitwise_and", "logical_and")
def _and(a: Operand, b: Operand) -> Expression:
    return _apply("and", Kind.BOOL, *_masks("&", a, b))


@implements("bitwise_or", "logical_or")
def _or(a: Operand, b: Operand) -> Expression:
    return _apply("or", Kind.BOOL, *_masks("|", a, b))


@implements("bitwise_xor", "logical_xor")
def _xor(a: Operand, b: Operand) -> Expression:
    a, b = _masks("^", a, b)
    return (a | b) & ~(a & b)


def _comparison(predicate: str) -> Binary:
    def compare(a: Operand, b: Operand) -> Expression:
        a, b = promote((a, b), Kind.REAL)
        if a._kind is Kind.COMPLEX and predicate in ("eq", "ne"):
            join = _and if predicate == "eq" else _or
            return join(compare(a.real, b.real), compare(a.imag, b.imag))
        return _apply("compare", Kind.BOOL, *_reals("a comparison", a, b), predicate=predicate)

    return compare


FUNCTIONS.update(
    equal=_comparison("eq"),
    not_equal=_comparison("ne"),
    less=_comparison("lt"),
    less_equal=_comparison("le"),
    greater=_comparison("gt"),
    greater_equal=_comparison("ge"),
)

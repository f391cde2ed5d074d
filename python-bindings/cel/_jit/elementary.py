"""The elementary functions of `math` and NumPy, with their special values and exceptions."""

import math

import numpy as np

from . import complexes
from .arithmetic import binary, check_overflow, compare, extreme, finite, fold, unary
from .casts import convert, loaded, to_double
from .ir import BOOL, FLOAT, Number, Printer, Type, Unsupported, literal, number
from .merging import Value

_INTRINSICS = {"sqrt": "sqrt", "fabs": "absf", "copysign": "copysign", "rint": "roundeven"}
_INTRINSICS |= {name: name for name in ("floor", "ceil", "trunc")}
ONE = "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh cbrt fabs"
INVERSES = "asin acos atan asinh acosh atanh"
TWO = ("atan2", "hypot", "copysign", "fmod", "pow")
_GROWING = ("exp", "exp2", "expm1", "sinh", "cosh", "pow", "gamma", "lgamma")
_TOTAL = ("atan", "asinh", "tanh", "cbrt", "fabs", "erf", "erfc", "atan2", "hypot", "copysign")


def _call(p: Printer, name: str, type: Type, operands: list[str]) -> str:
    if len(operands) != 1 + (name in TWO):
        raise Unsupported(f"{name} is given {len(operands)} arguments")
    if name in _INTRINSICS or name == "fmod":
        return p.apply(f"math.{_INTRINSICS[name]}" if name != "fmod" else "remf", type, *operands)
    return p.math("tgamma" if name == "gamma" else name, type, *operands)


def _is_pole(p: Printer, name: str, x: str, y: str = "") -> str:
    if name == "pow":
        at, inside = p.test("oeq", FLOAT, x, 0), p.test("olt", FLOAT, y, 0)
    else:
        at, inside = (
            p.test("oeq", FLOAT, x, p.apply("math.floor", FLOAT, x)),
            p.test("ole", FLOAT, x, 0),
        )
    return p.apply("andi", BOOL, p.apply("andi", BOOL, at, inside), finite(p, FLOAT, y or x))


def math_function(name: str, p: Printer, *arguments: Value) -> Number:
    """In double precision. Where C gives NaN or infinity, Python raises."""
    if folded := fold(getattr(math, name), *map(number, arguments)):
        return folded
    if name == "log" and len(arguments) == 2:
        return binary(
            p, "truediv", math_function(name, p, arguments[0]), math_function(name, p, arguments[1])
        )
    operands = [to_double(p, number(x)) for x in arguments]
    result = _call(p, name, FLOAT, operands)
    if name in ("sqrt", "log", "log2", "log10"):
        fine = p.test("uge" if name == "sqrt" else "ugt", FLOAT, operands[0], 0)
        result = p.check(fine, result, FLOAT, ValueError, "math domain error")
    elif name not in _TOTAL + _GROWING[:5]:
        fine = (
            p.test("ord", FLOAT, result, result) if name in _GROWING else finite(p, FLOAT, result)
        )
        fine = p.apply("ori", BOOL, fine, p.test("uno", FLOAT, operands[0], operands[-1]))
        if name in ("gamma", "lgamma", "pow"):
            fine = p.apply("andi", BOOL, fine, p.negate(_is_pole(p, name, *operands)))
        if name in ("log1p", "acosh"):
            fine = p.apply("ori", BOOL, fine, p.test("oeq", FLOAT, operands[0], math.inf))
        result = p.check(fine, result, FLOAT, ValueError, "math domain error")
    return Number(FLOAT, (check_overflow(p, result, *operands) if name in _GROWING else result,))


def _as_root(p: Printer, power: Number, x: Number, y: Number) -> Number:
    """Some versions of `np.power` take a square root, which differs at -0.0 and minus infinity."""
    with np.errstate(invalid="ignore"):
        if not np.isnan(np.power(-np.inf, 0.5)):
            return power
    type = power.type
    is_end = [p.test("oeq", type, x.name, end) for end in (0, -math.inf)]
    differs = p.apply("andi", BOOL, p.apply("ori", BOOL, *is_end), p.test("oeq", type, y.name, 0.5))
    root = p.apply("select", type, is_end[0], x.name, p.constant(math.nan, type))
    return Number(type, (p.apply("select", type, differs, root, power.name),))


def power(p: Printer, x: Number, y: Number, exponent: complex | None) -> Number:
    """`np.power`, where `y` is the exponent in the type of `x`."""
    is_weak = exponent is not None and (x.type.kind in "fc" or exponent in range(17))
    result = binary(p, "pow", x, literal(exponent) if is_weak else y)
    may_be_root = x.type.kind == "f" and exponent in (None, 0.5)
    return _as_root(p, result, x, y) if may_be_root else result


def numpy_function(name: str, p: Printer, *values: Number) -> Number:
    """Of numbers that have the type of NumPy's loop."""
    type = values[0].type
    if name in ("abs", "square", "conjugate"):
        x = values[0]
        return (
            unary(p, name, x)
            if name == "abs"
            else binary(p, "mul", x, x)
            if name == "square"
            else conjugate(p, x)
        )
    if type.kind == "c":
        if name != "exp":
            raise Unsupported(f"{name} of a complex number is not supported")
        return complexes.exp(p, values[0])
    if name in ("min", "max"):
        if type.kind == "b":
            return binary(p, "and_" if name == "min" else "or_", *values)
        if type.kind != "f":
            return extreme(p, name, *values)
        return Number(type, (p.apply(f"{name}imumf", type, values[0].name, values[1].name),))
    if name == "sign":
        # Adding 0 makes -0.0 positive.
        x, one = binary(p, "add", values[0], literal(0)), convert(p, literal(1), type).name
        for op, unit in (("gt", one), ("lt", unary(p, "neg", Number(type, (one,))).name)):
            beyond = compare(p, op, values[0], literal(0)).name
            x = Number(type, (p.apply("select", type, beyond, unit, x.name),))
        return x
    if type.kind != "f" and name in ("floor", "ceil", "trunc"):
        return values[0]
    if type.kind != "f":
        raise Unsupported(f"{name} of integers is not supported")
    return Number(type, (_call(p, name, type, [x.name for x in values]),))


def classify(name: str, result: Type, p: Printer, x: Value, /) -> Number:
    x = number(x)
    if x.type.kind == "c" and result.size:
        tests = [classify(name, result, p, Number(x.type.real, (part,))).name for part in x.parts]
        return Number(result, (p.apply("andi" if name == "isfinite" else "ori", BOOL, *tests),))
    type = x.type if x.type.kind == "f" else FLOAT
    size = p.apply("math.absf", type, convert(p, x, type).name)
    predicate = {"isnan": "uno", "isinf": "oeq", "isfinite": "olt"}[name]
    return Number(result, (p.test(predicate, type, size, math.inf),))


def conjugate(p: Printer, x: Number) -> Number:
    if x.type.kind != "c":
        return x
    real, imaginary = loaded(p, x).parts
    return Number(x.type, (real, p.apply("negf", x.type, imaginary)))


def angle(p: Printer, type: Type, x: Value) -> Number:
    z = convert(p, number(x), type)
    return Number(type.real, (p.math("atan2", type, *reversed(z.parts)),))

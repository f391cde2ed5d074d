"""What each of NumPy's ufuncs computes from single numbers."""

import functools
import math
from collections.abc import Callable

import numpy as np

from . import elementary, integers
from .arithmetic import binary, compare, extreme, unary
from .casts import convert, truth
from .ir import BOOL, NP_BOOL, Number, Printer, Type, Unsupported, literal

COMPARISONS = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal,
}  # fmt: skip
# By their names in the `operator` module.
OPERATORS: dict[str, np.ufunc] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide,
    "floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "lshift": np.left_shift,
    "rshift": np.right_shift, "or_": np.bitwise_or, "and_": np.bitwise_and, "xor": np.bitwise_xor,
    "neg": np.negative, "pos": np.positive, "invert": np.invert, **COMPARISONS,
}  # fmt: skip
# Each takes the printer, and then numbers of the types that NumPy's loop takes.
RULES: dict[np.ufunc, Callable[..., Number]] = {}


def select(p: Printer, test: str, yes: Number, no: Number) -> Number:
    pairs = zip(yes.parts, no.parts, strict=True)
    return Number(yes.type, tuple(p.apply("select", yes.type, test, *pair) for pair in pairs))


def _ignoring_nan(op: str, p: Printer, x: Number, y: Number) -> Number:
    if x.type.kind != "f":
        return elementary.numpy_function(op, p, x, y)
    return select(p, p.test("uno", x.type, x.name, x.name), y, extreme(p, op, x, y))


def _reciprocal(p: Printer, x: Number) -> Number:
    if x.type.kind not in "fc":
        raise Unsupported("reciprocal of integers is not supported")
    return binary(p, "truediv", literal(1), x)


def _fmod(p: Printer, x: Number, y: Number) -> Number:
    if x.type.kind == "f":
        return elementary.numpy_function("fmod", p, x, y)
    rest = binary(p, "mod", x, y)
    signs = (compare(p, "lt", z, literal(0)).name for z in (x, rest))
    differ = p.apply("andi", BOOL, p.apply("xori", BOOL, *signs), truth(p, rest))
    return select(p, differ, binary(p, "sub", rest, y), rest)


def _gcd(p: Printer, x: Number, y: Number) -> Number:
    return integers.gcd(p, unary(p, "abs", x), unary(p, "abs", y))


def _lcm(p: Printer, x: Number, y: Number) -> Number:
    type = Type("u", x.type.size)
    a, b, divisor = (
        Number(type, z.parts) for z in (*map(RULES[np.abs], [p, p], (x, y)), _gcd(p, x, y))
    )
    return Number(x.type, binary(p, "mul", binary(p, "floordiv", a, divisor), b).parts)


def _signbit(p: Printer, x: Number) -> Number:
    unit = p.apply("math.copysign", x.type, p.constant(1, x.type), x.name)
    return Number(NP_BOOL, (p.test("olt", x.type, unit, 0),))


def _heaviside(p: Printer, x: Number, at_zero: Number) -> Number:
    step = elementary.numpy_function("max", p, RULES[np.sign](p, x), convert(p, literal(0), x.type))
    return select(p, p.test("oeq", x.type, x.name, 0), at_zero, step)


def _log_of_sum(exp: str, scale: float, p: Printer, x: Number, y: Number) -> Number:
    gap = unary(p, "neg", unary(p, "abs", binary(p, "sub", x, y)))
    # Two infinities of one sign have no difference.
    gap = select(p, p.test("oeq", x.type, x.name, y.name), convert(p, literal(0), x.type), gap)
    extra = Number(x.type, (p.math("log1p", x.type, p.math(exp, x.type, gap.name)),))
    return binary(p, "add", RULES[np.maximum](p, x, y), binary(p, "mul", extra, literal(scale)))


def _scaled(to_radians: bool, p: Printer, x: Number) -> Number:
    one = x.type.dtype.type
    pi, half_turn = one(math.pi), one(180)
    return binary(p, "mul", x, literal(pi / half_turn if to_radians else half_turn / pi))


def _define_all() -> None:
    partial = functools.partial
    for op, ufunc in OPERATORS.items():
        if op not in COMPARISONS:
            RULES[ufunc] = partial(lambda op, p, *x: (unary, binary)[len(x) - 1](p, op, *x), op)
    names = (
        f"{elementary.ONE} {elementary.INVERSES} floor ceil trunc rint abs square sign conjugate"
    )
    for name in [*names.split(), "atan2", "hypot", "copysign"]:
        RULES[getattr(np, name)] = partial(elementary.numpy_function, name)
    for name in ("min", "max"):
        RULES[getattr(np, f"{name}imum")] = partial(elementary.numpy_function, name)
        RULES[getattr(np, f"f{name}")] = partial(_ignoring_nan, name)
    for name in ("isnan", "isinf", "isfinite"):
        RULES[getattr(np, name)] = partial(elementary.classify, name, NP_BOOL)
    RULES.update({
        np.float_power: lambda p, x, y: binary(p, "pow", x, y),
        np.reciprocal: _reciprocal, np.fmod: _fmod, np.gcd: _gcd, np.lcm: _lcm,
        np.signbit: _signbit, np.heaviside: _heaviside,
        np.logaddexp: partial(_log_of_sum, "exp", 1.0),
        np.logaddexp2: partial(_log_of_sum, "exp2", math.log2(math.e)),
        np.deg2rad: partial(_scaled, True), np.radians: partial(_scaled, True),
        np.rad2deg: partial(_scaled, False), np.degrees: partial(_scaled, False),
    })  # fmt: skip


_define_all()

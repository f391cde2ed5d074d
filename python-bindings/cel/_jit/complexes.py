"""Complex arithmetic in the steps that Python and NumPy take, so that special values agree."""

import math
import sys
from functools import partial

from .ir import BOOL, FLOAT, Number, Printer

# From this version on, Python does not make a real operand complex first.
MIXED_MODE = sys.version_info >= (3, 14)


def multiply(p: Printer, x: Number, y: Number) -> Number:
    (a, b), (c, d), times = x.parts, y.parts, partial(p.apply, "mulf", x.type)
    real = p.apply("subf", x.type, times(a, c), times(b, d))
    return Number(x.type, (real, p.apply("addf", x.type, times(a, d), times(b, c))))


def divide(p: Printer, x: Number, y: Number) -> Number:
    """By Smith's method."""
    type = x.type

    def f(name: str, *operands: str) -> str:
        return p.apply(name, type, *operands)

    (a, b), (c, d) = x.parts, y.parts
    wide = p.test("oge", type, f("math.absf", c), f("math.absf", d))
    large, small = f("select", wide, c, d), f("select", wide, d, c)
    nonzero = p.apply("ori", BOOL, p.test("une", type, c, 0), p.test("une", type, d, 0))
    if not type.size:
        large = p.check(nonzero, large, type, ZeroDivisionError, "complex division by zero")
    ratio = f("divf", small, large)
    scale, ar, br = (
        f("addf", large, f("mulf", small, ratio)),
        f("mulf", a, ratio),
        f("mulf", b, ratio),
    )
    parts = (
        f("select", wide, f("addf", a, br), f("addf", ar, b)),
        f("select", wide, f("subf", b, ar), f("subf", br, a)),
    )
    if not type.size:
        return Number(type, tuple(f("divf", part, scale) for part in parts))
    inverse = f(
        "select", nonzero, f("divf", p.constant(1, type), scale), p.constant(math.inf, type)
    )
    parts = (f("select", nonzero, parts[0], a), f("select", nonzero, parts[1], b))
    return Number(type, tuple(f("mulf", part, inverse) for part in parts))


def power(p: Printer, x: Number, exponent: int) -> Number:
    """By squaring, for a positive exponent."""
    type = x.type
    zero = p.constant(0, type)
    one = Number(type, (p.constant(1, type), zero))
    # NumPy writes out the first three powers.
    result, square = None if type.size and exponent < 4 else one, x
    for bit in range(exponent.bit_length()):
        if bit:
            square = multiply(p, square, square)
        if exponent >> bit & 1:
            result = multiply(p, result, square) if result else square
    assert result
    if not type.size:
        return check_overflow(p, result, p.constant(False, BOOL), "complex exponentiation")
    is_zero = p.apply("andi", BOOL, *(p.test("oeq", type, part, 0) for part in x.parts))
    return Number(
        type, tuple(p.apply("select", type, is_zero, zero, part) for part in result.parts)
    )


def is_finite(p: Printer, x: Number) -> str:
    tests = [p.test("olt", x.type, p.apply("math.absf", x.type, y), math.inf) for y in x.parts]
    return p.apply("andi", BOOL, tests[0], tests[-1])


def check_overflow(p: Printer, x: Number, excused: str, message: str) -> Number:
    tests = [p.test("une", FLOAT, p.apply("math.absf", FLOAT, y), math.inf) for y in x.parts]
    fine = p.apply("ori", BOOL, p.apply("andi", BOOL, tests[0], tests[-1]), excused)
    return Number(x.type, (p.check(fine, x.name, FLOAT, OverflowError, message), *x.parts[1:]))


def exp(p: Printer, z: Number) -> Number:
    """With the special values of C's `cexp`."""
    type = z.type

    def f(name: str, *operands: str) -> str:
        return p.apply(name, type, *operands)

    x, y = z.parts
    zero, one = p.constant(0, type), p.constant(1, type)
    # In four factors if exp(x) may overflow, as its product with a sine may not.
    is_large = p.test("ogt", type, x, 88 if type.bits == 32 else 709)
    size = p.math("exp", type, f("select", is_large, f("mulf", x, p.constant(0.25, type)), x))
    extra = f("select", is_large, size, one)
    parts = [f("mulf", size, p.math(name, type, y)) for name in ("cos", "sin")]
    for _ in range(3):
        parts = [f("mulf", part, extra) for part in parts]
    no_phase = p.test("ueq", type, f("math.absf", y), math.inf)
    is_endless = p.test("oeq", type, f("math.absf", x), math.inf)
    real = f("select", p.apply("andi", BOOL, no_phase, is_endless), size, parts[0])
    vanishes = p.apply("andi", BOOL, no_phase, p.test("oeq", type, x, -math.inf))
    imaginary = f("select", vanishes, f("math.copysign", zero, y) if type.size else zero, parts[1])
    result = Number(type, (real, f("select", p.test("oeq", type, y, 0), y, imaginary)))
    if type.size:
        return result
    fine = p.apply(
        "ori",
        BOOL,
        p.test("une", type, f("math.absf", y), math.inf),
        p.test("ueq", type, x, -math.inf),
    )
    real = p.check(fine, real, type, ValueError, "math domain error")
    result = Number(type, (real, result.parts[1]))
    return check_overflow(p, result, p.negate(is_finite(p, z)), "math range error")

"""Operators on numbers, with the results and the exceptions of Python and NumPy."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .casts import TOO_LARGE, convert, holds, join, loaded, promote, to_index
from .ir import (
    BOOL,
    F64,
    FLOAT,
    I64,
    INT,
    NP_BOOL,
    U64,
    Number,
    OutOfRange,
    Printer,
    Type,
    Unsupported,
    literal,
)

_BITWISE = {"and_": "andi", "or_": "ori", "xor": "xori"}


def fold(function: Callable[..., Any], *operands: Number) -> Number | None:
    """Python's own result for literals such as `2**64 - 1`, which have no machine type yet."""
    if any(x.literal is None for x in operands):
        return None
    values = [x.type.dtype.type(x.literal) if x.type.size else x.literal for x in operands]
    if function in (operator.pow, operator.lshift) and max(map(abs, values)) > 4096:
        return None
    try:
        with np.errstate(all="ignore"):
            return literal(function(*values))
    except (ArithmeticError, TypeError, ValueError):
        return None


def exact(p: Printer, op: str, x: str, y: str) -> str:
    return p.op(f"jit.exact {op} {x}, {y} site {p.site(OutOfRange, TOO_LARGE)}")


def _divisor(p: Printer, y: Number, message: str) -> Number:
    """Python refuses zero, and NumPy does not."""
    if y.type.size or y.type.origin:
        return y
    tests = [p.test("ne" if y.type.kind == "i" else "une", y.type, part, 0) for part in y.parts]
    nonzero = p.apply("ori", BOOL, tests[0], tests[-1])
    checked = p.check(nonzero, y.name, y.type, ZeroDivisionError, message)
    return Number(y.type, (checked, *y.parts[1:]))


def _divide_integers(p: Printer, op: str, x: Number, y: Number) -> str:
    type = x.type
    names = ("divui", "remui") if type.kind == "u" else ("floordivsi", "jit.mod")
    name, top = names[op == "mod"], x.name
    if not type.size:
        top = p.check(p.test("sgt", type, top, type.limits[0]), top, type, OutOfRange, TOO_LARGE)
        if not type.origin:
            return p.apply(
                name, type, top, _divisor(p, y, "integer division or modulo by zero").name
            )
    # The machine traps where NumPy gives 0, or wraps.
    special = p.test("eq", type, y.name, 0)
    if type.kind == "i":
        special = p.apply("ori", BOOL, special, p.test("eq", type, y.name, -1))
    result = p.apply(name, type, top, p.apply("select", type, special, p.constant(1, type), y.name))
    if op == "mod":
        return result
    return p.apply("select", type, special, p.apply("muli", type, top, y.name), result)


def _shift(p: Printer, op: str, x: Number, y: Number) -> str:
    type, count = x.type, y.name
    if not type.size:
        count = p.check(
            p.test("sge", type, count, 0), count, type, ValueError, "negative shift count"
        )
        if op == "lshift":
            count = p.check(p.test("sle", type, count, 62), count, type, OutOfRange, TOO_LARGE)
            return exact(p, "mul", x.name, p.apply("shli", type, p.constant(1, type), count))
    capped = p.apply("minui", type, count, p.constant(type.bits - 1, type))
    if op == "rshift" and type.kind == "i":
        return p.apply("shrsi", type, x.name, capped)
    shifted = p.apply("shli" if op == "lshift" else "shrui", type, x.name, capped)
    return p.apply(
        "select", type, p.test("ult", type, count, type.bits), shifted, p.constant(0, type)
    )


def _integers(p: Printer, op: str, x: Number, y: Number) -> str:
    if op in ("floordiv", "mod"):
        return _divide_integers(p, op, x, y)
    if op in ("lshift", "rshift"):
        return _shift(p, op, x, y)
    if op in _BITWISE or x.type.size:
        return p.apply(_BITWISE.get(op, op + "i"), x.type, x.name, y.name)
    return exact(p, op, x.name, y.name)


def _divide_floats(p: Printer, op: str, type: Type, x: str, y: str) -> str:
    """The remainder is exact, and the quotient is rounded to agree with it."""

    def f(name: str, *operands: str) -> str:
        return p.apply(name, type, *operands)

    zero, one, rest = p.constant(0, type), p.constant(1, type), f("remf", x, y)
    nonzero = p.test("une", type, rest, zero)
    differ = p.apply("xori", BOOL, p.test("olt", type, rest, zero), p.test("olt", type, y, zero))
    adjust = p.apply("andi", BOOL, nonzero, differ)
    if op == "mod":
        signed = f("select", nonzero, rest, f("math.copysign", zero, y))
        return f("select", adjust, f("addf", rest, y), signed)
    ratio, whole = f("divf", x, y), f("divf", f("subf", x, rest), y)
    whole = f("select", adjust, f("subf", whole, one), whole)
    low = f("math.floor", whole)
    near = f("select", p.test("ogt", type, f("subf", whole, low), 0.5), f("addf", low, one), low)
    near = f("select", p.test("une", type, whole, zero), near, f("math.copysign", zero, ratio))
    return f("select", p.test("oeq", type, y, zero), ratio, near)


def _floats(p: Printer, op: str, x: Number, y: Number) -> str:
    if op in ("truediv", "floordiv", "mod"):
        y = _divisor(p, y, "float modulo by zero" if op == "mod" else "division by zero")
    if op in ("floordiv", "mod"):
        return _divide_floats(p, op, x.type, x.name, y.name)
    if op not in ("add", "sub", "mul", "truediv"):
        raise Unsupported("a bit operation is applied to a float")
    return p.apply(op[-3:] + "f", x.type, x.name, y.name)


def _complexes(p: Printer, op: str, x: Number, y: Number) -> tuple[str, str]:
    def f(name: str, *operands: str) -> str:
        return p.apply(name, x.type, *operands)

    (a, b), (c, d) = x.parts, y.parts
    if op in ("add", "sub"):
        return f(op + "f", a, c), f(op + "f", b, d)
    if op == "mul":
        real = f("subf", f("mulf", a, c), f("mulf", b, d))
        return real, f("addf", f("mulf", a, d), f("mulf", b, c))
    if op != "truediv":
        raise Unsupported("this operator does not take complex numbers")
    # Smith's method, with the larger part of the divisor first.
    c, d = _divisor(p, y, "complex division by zero").parts
    wide = p.test("oge", x.type, f("math.absf", c), f("math.absf", d))
    c, d, a, b = (f("select", wide, u, v) for u, v in ((c, d), (d, c), (a, b), (b, a)))
    ratio = f("select", p.test("oeq", x.type, c, 0), c, f("divf", d, c))
    scale = f("addf", c, f("mulf", d, ratio))
    imaginary = f("divf", f("subf", b, f("mulf", a, ratio)), scale)
    real = f("divf", f("addf", a, f("mulf", b, ratio)), scale)
    return real, f("select", wide, imaginary, f("negf", imaginary))


def _integer_power(p: Printer, x: Number, y: Number) -> str:
    """By squaring. The last square is not needed, and must not overflow."""
    type, t = x.type, x.type.mlir
    count = y.name
    if type.kind == "i":
        error = (
            (ValueError, "Integers to negative integer powers are not allowed.")
            if type.size
            else (OutOfRange, "a negative power of a Python integer is not an integer")
        )
        count = p.check(p.test("sge", type, count, 0), count, type, *error)
    one = p.constant(1, type)
    total, base, left = (p.fresh() for _ in range(3))
    types = f"{t}, {t}, {t}"
    inits = f"{total} = {one}, {base} = {x.name}, {left} = {count}"
    results = p.open(f"scf.while ({inits}) : ({types}) -> ({types})", 3)
    p.do(f"scf.condition({p.test('ne', type, left, 0)}) {total}, {base}, {left} : {types}")
    p.lines.append(f"}} do {{ ^bb0({total}: {t}, {base}: {t}, {left}: {t}):")
    odd, left = (
        p.test("ne", type, p.apply("andi", type, left, one), 0),
        p.apply("shrui", type, left, one),
    )

    def multiply(value: str, wanted: str) -> str:
        factor = Number(type, (p.apply("select", type, wanted, base, one),))
        return _integers(p, "mul", Number(type, (value,)), factor)

    total, base = multiply(total, odd), multiply(base, p.test("ne", type, left, 0))
    p.do(f"scf.yield {total}, {base}, {left} : {types}")
    p.do("}")
    return results[0]


def finite(p: Printer, type: Type, value: str) -> str:
    return p.test("olt", type, p.apply("math.absf", type, value), math.inf)


def check_overflow(p: Printer, result: str, *operands: str) -> str:
    """Python raises where a finite input gives an infinite result."""
    fine = p.test("une", FLOAT, p.apply("math.absf", FLOAT, result), math.inf)
    for operand in operands:
        fine = p.apply("ori", BOOL, fine, p.negate(finite(p, FLOAT, operand)))
    return p.check(fine, result, FLOAT, OverflowError, "math range error")


def _power(p: Printer, x: Number, y: Number, type: Type) -> Number:
    exponent = None if isinstance(y.literal, complex) else y.literal
    if type == INT and exponent is not None and exponent < 0:
        type = FLOAT
    base = convert(p, x, type)
    if exponent and exponent in range(1, 5 if type.kind == "f" else 17):
        result = base
        for _ in range(int(exponent) - 1):
            result = binary(p, "mul", result, base)
    elif type.kind == "c":
        raise Unsupported("a complex power needs a literal exponent from 1 to 16")
    elif type.kind != "f":
        return Number(type, (_integer_power(p, base, convert(p, y, type)),))
    else:
        value, power = base.name, convert(p, y, type).name
        if type == FLOAT:
            whole = p.test("ueq", type, p.apply("math.floor", type, power), power)
            real = p.apply("ori", BOOL, p.test("uge", type, value, 0), whole)
            value = p.check(real, value, type, OutOfRange, "a power of a negative float is complex")
            fine = p.apply(
                "ori", BOOL, p.test("une", type, value, 0), p.test("uge", type, power, 0)
            )
            message = "0.0 cannot be raised to a negative power"
            value = p.check(fine, value, type, ZeroDivisionError, message)
        name = (
            p.apply("math.sqrt", type, value)
            if exponent == 0.5
            else p.math("pow", type, value, power)
        )
        return Number(type, (check_overflow(p, name, value, power) if type == FLOAT else name,))
    if type == FLOAT:
        return Number(type, (check_overflow(p, result.name, base.name),))
    return result


def binary(p: Printer, op: str, x: Number, y: Number) -> Number:
    """`op` is a name in the `operator` module."""
    if folded := fold(getattr(operator, op), x, y):
        return folded
    type = promote(x.type, y.type)
    if type.kind == "b":
        logic = _BITWISE.get(op) or ({"add": "ori", "mul": "andi"}.get(op) if type.size else None)
        if logic:
            return Number(type, (p.apply(logic, BOOL, loaded(p, x).name, loaded(p, y).name),))
        if type.size and op == "sub":
            raise Unsupported("NumPy cannot subtract booleans")
        type = Type("i", type.size)
    if op == "truediv" and type.kind in "iu":
        type = F64 if type.size or type.origin else FLOAT
    if op == "pow":
        return _power(p, x, y, type)
    if type.kind == "c" and op in ("mul", "truediv") and y.type.kind != "c":
        # Scaling each part is the same for finite numbers, and a third of the work.
        scale = convert(p, y, type.real)
        parts = [Number(type.real, (part,)) for part in convert(p, x, type).parts]
        return Number(type, tuple(_floats(p, op, part, scale) for part in parts))
    if type.kind == "c" and op == "mul" and x.type.kind != "c":
        return binary(p, op, y, x)
    x, y = convert(p, x, type), convert(p, y, type)
    if type.kind == "c":
        return Number(type, _complexes(p, op, x, y))
    return Number(type, ((_floats if type.kind == "f" else _integers)(p, op, x, y),))


def unary(p: Printer, op: str, x: Number) -> Number:
    if folded := fold(getattr(operator, op), x):
        return folded
    if x.type == NP_BOOL and op != "abs":
        if op != "invert":
            raise Unsupported("NumPy's booleans have no sign")
        return Number(x.type, (p.negate(loaded(p, x).name),))
    x = convert(p, x, INT if x.type == BOOL else x.type)
    type = x.type
    if op == "pos" or (op == "abs" and type.kind in "bu"):
        return x
    if type.kind in "iu":
        if op == "invert":
            ones = p.constant(-1 if type.kind == "i" else type.limits[1], type)
            return Number(type, (p.apply("xori", type, x.name, ones),))
        negated = _integers(p, "sub", Number(type, (p.constant(0, type),)), x)
        return Number(type, (negated if op == "neg" else p.apply("maxsi", type, x.name, negated),))
    if op == "invert":
        raise Unsupported("a bit operation is applied to a float")
    if op == "abs" and type.kind == "c":
        return Number(type.real, (p.math("hypot", type, *x.parts),))
    name = "negf" if op == "neg" else "math.absf"
    return Number(type, tuple(p.apply(name, type, part) for part in x.parts))


def _compare_integers(p: Printer, op: str, x: Number, y: Number) -> str:
    """By value, whatever their types."""
    type = promote(x.type, y.type)
    for one, other in ((x, y), (y, x)):
        if (
            one.literal is not None
            and not other.type.limits[0] <= one.literal <= other.type.limits[1]
        ):
            values = (one.literal, 0) if one is x else (0, one.literal)
            return p.constant(getattr(operator, op)(*values), BOOL)
    if type.kind == "f" or any(not z.type.size and not holds(type, z) for z in (x, y)):
        type = U64 if U64 in (x.type, y.type) else INT
    sign = "" if op in ("eq", "ne") else "s" if type.kind == "i" else "u"
    x, y = (z if z.literal is None else literal(int(z.literal)) for z in (x, y))
    names = [convert(p, z, type, checked=z.literal is not None).name for z in (x, y)]
    result = p.test(sign + op, type, *names)
    for z, name, values in ((x, names[0], (-1, 0)), (y, names[1], (0, -1))):
        if type == U64 and z.type.kind == "i" and z.literal is None:
            answer = p.constant(getattr(operator, op)(*values), BOOL)
            result = p.apply("select", BOOL, p.test("slt", I64, name, 0), answer, result)
    return result


def compare(p: Printer, op: str, x: Number, y: Number) -> Number:
    if folded := fold(getattr(operator, op), x, y):
        return folded
    boolean = NP_BOOL if x.type.size or y.type.size else BOOL
    if x.type.kind in "biu" and y.type.kind in "biu":
        return Number(boolean, (_compare_integers(p, op, x, y),))
    type = promote(x.type, y.type)
    if type.kind == "c" and op not in ("eq", "ne"):
        raise Unsupported("complex numbers have no order")
    pairs = zip(convert(p, x, type).parts, convert(p, y, type).parts, strict=True)
    tests = [p.test("une" if op == "ne" else "o" + op, type, a, b) for a, b in pairs]
    if len(tests) == 2:
        tests = [p.apply("ori" if op == "ne" else "andi", BOOL, *tests)]
    return Number(boolean, (tests[0],))


def extreme(p: Printer, op: str, x: Number, y: Number) -> Number:
    """Python's `min` or `max`, which keeps the first unless the second is beyond it."""
    if folded := fold(min if op == "min" else max, x, y):
        return folded
    type = join(x, y)
    a, b = convert(p, x, type).name, convert(p, y, type).name
    if type.kind in "biu":
        return Number(type, (p.apply(f"{op}{'s' if type.kind == 'i' else 'u'}i", type, a, b),))
    if promote(x.type, y.type) == type:
        x, y = Number(type, (a,)), Number(type, (b,))
    beyond = compare(p, "lt" if op == "min" else "gt", y, x)
    return Number(type, (p.apply("select", type, beyond.name, b, a),))


def index_math(p: Printer, op: str, x: Number, y: Number | int) -> Number:
    """On Python integers that are sizes, bounds or positions."""
    other = literal(y) if isinstance(y, int) else y
    result = (extreme if op in ("min", "max") else binary)(p, op, x, other)
    return to_index(p, result)

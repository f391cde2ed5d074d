"""Operators on integers. NumPy's wrap, and Python's are exact or give way to the interpreter."""

from dataclasses import replace

from .casts import TOO_LARGE, convert, fits
from .ir import BOOL, I64, INT, UINT, Number, OutOfRange, Printer, Type, literal

BITWISE = {"and_": "andi", "or_": "ori", "xor": "xori"}


def _exact(p: Printer, op: str, x: str, y: str) -> str:
    return p.op(f"jit.exact {op} {x}, {y} site {p.site(OutOfRange, TOO_LARGE)}", x, y)


def _divide(p: Printer, op: str, x: Number, y: Number) -> str:
    type = x.type
    names = ("divui", "remui") if type.kind == "u" else ("floordivsi", "jit.mod")
    name, top = names[op == "mod"], x.name
    if not type.size:
        if type == INT:
            safe = p.apply(
                "ori",
                BOOL,
                p.test("sgt", type, top, type.limits[0]),
                p.test("sge", type, y.name, 0),
            )
            top = (
                p.check(safe, top, type, OutOfRange, TOO_LARGE) if y.literal in (None, -1) else top
            )
        message = "integer division or modulo by zero"
        nonzero = p.check(p.test("ne", type, y.name, 0), y.name, type, ZeroDivisionError, message)
        return p.apply(name, type, top, nonzero)
    # The machine traps where NumPy gives 0, or wraps.
    special = p.test("eq", type, y.name, 0)
    if type.kind == "i":
        special = p.apply("ori", BOOL, special, p.test("eq", type, y.name, -1))
    result = p.apply(name, type, top, p.apply("select", type, special, p.constant(1, type), y.name))
    if op == "mod":
        return result
    return p.apply("select", type, special, p.apply("muli", type, top, y.name), result)


def _shift(p: Printer, op: str, type: Type, x: str, count: str) -> str:
    capped = p.apply("minui", type, count, p.constant(type.bits - 1, type))
    if op == "rshift" and type.kind == "i":
        return p.apply("shrsi", type, x, capped)
    shifted = p.apply("shli" if op == "lshift" else "shrui", type, x, capped)
    return p.apply(
        "select", type, p.test("ult", type, count, type.bits), shifted, p.constant(0, type)
    )


def _shift_exactly(p: Printer, op: str, x: Number, y: Number) -> Number:
    count = convert(p, y, INT).name
    count = p.check(p.test("sge", INT, count, 0), count, INT, ValueError, "negative shift count")
    if op == "lshift":
        wide = convert(p, Number(INT, (count,)), I64).name
        power = convert(p, Number(I64, (_shift(p, op, I64, p.constant(1, I64), wide),)), INT).name
        factor = fits(p, p.test("sle", INT, count, 62), power)
        return Number(INT, (_exact(p, "mul", convert(p, x, INT).name, factor),))
    value = convert(p, x, x.type).name
    return Number(
        x.type,
        (_shift(p, op, x.type, value, count),),
        is_likely_small=x.type == UINT,
        shifted=None if y.literal is None else (value, y.literal),
    )


def _low(p: Printer, value: str) -> str:
    return p.op(f"jit.low {value}", value)


def _mask(p: Printer, x: Number, mask: Number) -> Number:
    """For a mask that is not negative, and so needs only the low 64 bits of `x`."""
    value = _low(p, convert(p, x, x.type).name)
    if x.shifted and mask.literal is not None:
        source, count = x.shifted
        if 0 <= count < 64 and mask.literal << count < 2**64:
            value = p.apply("shrui", INT, _low(p, source), p.constant(count, INT))
    return Number(mask.type, (p.apply("andi", INT, value, convert(p, mask, mask.type).name),))


def _is_natural(x: Number) -> bool:
    return x.type == UINT or (x.literal is not None and x.literal >= 0)


def _operand(p: Printer, x: Number, may_mask: bool) -> Number:
    if x.literal is not None:
        return literal(int(x.literal))
    if may_mask and x.name in p.masks:
        p.pinned.add(x.name)
        return literal(p.masks[x.name])
    if x.type in (INT, UINT) and not x.cases:
        return x
    return convert(p, x, UINT if x.type.kind == "u" else INT)


def _python(p: Printer, op: str, x: Number, y: Number) -> Number:
    x, y = _operand(p, x, op == "and_"), _operand(p, y, op in ("and_", "mod"))
    if op in ("lshift", "rshift"):
        return _shift_exactly(p, op, x, y)
    if op == "and_":
        for value, mask in sorted([(x, y), (y, x)], key=lambda pair: pair[1].literal is None):
            if _is_natural(mask):
                return _mask(p, value, mask)
    if op == "mod" and _is_natural(y) and (y.literal or 0).bit_count() == 1:
        if x.type == UINT or x.shifted or y.literal > 2**62:
            return _mask(p, x, literal(y.literal - 1))
        x = Number(INT, (_low(p, convert(p, x, INT).name),))
    is_negative = any(z.literal is not None and z.literal < 0 for z in (x, y))
    unsigned = UINT in (x.type, y.type) and op not in ("add", "sub", "mul") and not is_negative
    type = UINT if unsigned else INT
    a, b = convert(p, x, type), convert(p, y, type)
    if op in BITWISE:
        return Number(type, (p.apply(BITWISE[op], type, a.name, b.name),))
    if op not in ("floordiv", "mod"):
        return Number(type, (_exact(p, op, a.name, b.name),))
    name = _divide(p, op, a, replace(b, literal=y.literal))
    if op == "mod" and y.type == INT:
        return Number(INT, (name,))
    return Number(type, (name,), is_likely_small=unsigned and op == "floordiv")


def binary(p: Printer, op: str, type: Type, x: Number, y: Number) -> Number:
    if not type.size:
        return _python(p, op, x, y)
    x, y = convert(p, x, type), convert(p, y, type)
    if op in ("floordiv", "mod"):
        return Number(type, (_divide(p, op, x, y),))
    if op in ("lshift", "rshift"):
        return Number(type, (_shift(p, op, type, x.name, y.name),))
    return Number(type, (p.apply(BITWISE.get(op, op + "i"), type, x.name, y.name),))


def power(p: Printer, x: Number, y: Number) -> str:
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
        return binary(p, "mul", type, Number(type, (value,)), factor).name

    total, base = multiply(total, odd), multiply(base, p.test("ne", type, left, 0))
    p.do(f"scf.yield {total}, {base}, {left} : {types}")
    p.do("}")
    return results[0]


def gcd(p: Printer, x: Number, y: Number) -> Number:
    """By Euclid's method, with both read as unsigned."""
    type, a, b = x.type, p.fresh(), p.fresh()
    t, types = type.mlir, f"{type.mlir}, {type.mlir}"
    results = p.open(f"scf.while ({a} = {x.name}, {b} = {y.name}) : ({types}) -> ({types})", 2)
    p.do(f"scf.condition({p.test('ne', type, b, 0)}) {a}, {b} : {types}")
    p.lines.append(f"}} do {{ ^bb0({a}: {t}, {b}: {t}):")
    # A lane that has finished must not divide by 0.
    divisor = p.apply("maxui", type, b, p.constant(1, type))
    p.do(f"scf.yield {b}, {p.apply('remui', type, a, divisor)} : {types}")
    p.do("}")
    return Number(type, (results[0],))

"""Operators on numbers, with the results and the exceptions of Python and NumPy."""

import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from . import complexes, integers
from .cases import join, store
from .casts import convert, exactly_as_float, holds, is_rounded, loaded, promote, to_index
from .flags import any_of, cases_of, flags_for, is_numpy, name_of, shortcut
from .ir import (
    BOOL,
    F64,
    FLOAT,
    I64,
    INT,
    NP_BOOL,
    U64,
    UINT,
    Case,
    Number,
    OutOfRange,
    Printer,
    Type,
    Unsupported,
    literal,
)
from .merging import by_case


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


def _floats(p: Printer, op: str, type: Type, x: str, y: str) -> str:
    # Python refuses zero, and NumPy does not.
    if op in ("truediv", "floordiv", "mod") and not type.size:
        message = "float modulo by zero" if op == "mod" else "division by zero"
        y = p.check(p.test("une", type, y, 0), y, type, ZeroDivisionError, message)
    if op in ("floordiv", "mod"):
        return _divide_floats(p, op, type, x, y)
    if op not in ("add", "sub", "mul", "truediv"):
        raise Unsupported("a bit operation is applied to a float")
    return p.apply(op[-3:] + "f", type, x, y)


def _complexes(p: Printer, op: str, type: Type, x: Number, y: Number) -> Number:
    if op not in ("add", "sub", "mul", "truediv"):
        raise Unsupported("this operator does not take complex numbers")
    if complexes.MIXED_MODE and not type.size:
        if op == "mul" and x.type.kind != "c":
            x, y = y, x
        if op in ("mul", "truediv") and y.type.kind != "c":
            scale, parts = convert(p, y, FLOAT).name, convert(p, x, type).parts
            return Number(type, tuple(_floats(p, op, FLOAT, part, scale) for part in parts))
    x, y = convert(p, x, type), convert(p, y, type)
    if op in ("add", "sub"):
        return Number(type, tuple(map(partial(_floats, p, op, type), x.parts, y.parts)))
    return (complexes.multiply if op == "mul" else complexes.divide)(p, x, y)


def finite(p: Printer, type: Type, value: str) -> str:
    return p.test("olt", type, p.apply("math.absf", type, value), math.inf)


def check_overflow(p: Printer, result: str, *operands: str) -> str:
    """Python raises where a finite input gives an infinite result."""
    fine = p.test("une", FLOAT, p.apply("math.absf", FLOAT, result), math.inf)
    for operand in operands:
        fine = p.apply("ori", BOOL, fine, p.negate(finite(p, FLOAT, operand)))
    return p.check(fine, result, FLOAT, OverflowError, "math range error")


def _real_power(p: Printer, type: Type, x: str, y: str, exponent: float | None) -> str:
    if type == FLOAT:
        whole = p.test("ueq", type, p.apply("math.floor", type, y), y)
        real = p.apply("ori", BOOL, p.test("uge", type, x, 0), p.test("oeq", type, x, -math.inf))
        real = p.apply("ori", BOOL, real, whole)
        x = p.check(real, x, type, OutOfRange, "a power of a negative float is complex")
        fine = p.apply("ori", BOOL, p.test("uge", type, y, 0), p.test("oeq", type, y, -math.inf))
        fine = p.apply("ori", BOOL, p.test("une", type, x, 0), fine)
        x = p.check(fine, x, type, ZeroDivisionError, "0.0 cannot be raised to a negative power")
    if exponent != 0.5:
        result = p.math("pow", type, x, y)
        return check_overflow(p, result, x, y) if type == FLOAT else result
    # Unlike the root, the power is positive at -0.0 and at minus infinity.
    x = p.apply("select", type, p.test("oeq", type, x, -math.inf), p.constant(math.inf, type), x)
    return p.apply("math.absf", type, p.apply("math.sqrt", type, x))


def _power(p: Printer, type: Type, x: Number, y: Number) -> Number:
    exponent = None if isinstance(y.literal, complex) else y.literal
    if type in (INT, UINT):
        type = FLOAT if exponent is not None and exponent < 0 else INT
    base = convert(p, x, type)
    is_small = exponent and exponent in range(1, 5 if type.kind == "f" else 17)
    if type.kind == "c":
        if not (exponent and is_small):
            raise Unsupported("a complex power needs a literal exponent from 1 to 16")
        return complexes.power(p, base, int(exponent))
    if exponent and is_small:
        result = base
        for _ in range(int(exponent) - 1):
            result = binary(p, "mul", result, base)
        return (
            Number(type, (check_overflow(p, result.name, base.name),)) if type == FLOAT else result
        )
    power = convert(p, y, type)
    if type.kind != "f":
        return Number(type, (integers.power(p, base, power),))
    return Number(type, (_real_power(p, type, base.name, power.name, exponent),))


def _logic(op: str, type: Type) -> str | None:
    return integers.BITWISE.get(op) or (
        {"add": "ori", "mul": "andi"}.get(op) if type.size else None
    )


def _result_type(op: str, a: Type, b: Type) -> Type:
    type = promote(a, b)
    if type.kind == "b" and not _logic(op, type):
        if type.size and op == "sub":
            raise Unsupported("NumPy cannot subtract booleans")
        type = Type("i", type.size)
    if op == "truediv" and type.kind in "iu":
        return F64 if type.size else FLOAT
    return type


def _pairs(x: Number, y: Number) -> list[tuple[Type, Type]]:
    return [(a.type, b.type) for a, b in itertools.product(cases_of(x), cases_of(y))]


def _compute(p: Printer, op: str, type: Type, x: Number, y: Number) -> Number:
    if type.kind == "b":
        names = (loaded(p, z).name for z in (x, y))
        return Number(type, (p.apply(str(_logic(op, type)), BOOL, *names),))
    if op == "pow":
        return _power(p, type, x, y)
    if type.kind == "c":
        return _complexes(p, op, type, x, y)
    if type.kind != "f":
        return integers.binary(p, op, type, x, y)
    return Number(type, (_floats(p, op, type, convert(p, x, type).name, convert(p, y, type).name),))


def _numpy_if_either(p: Printer, result: Number, x: Number, y: Number) -> Number:
    """For a result that has the same bits as Python's number and as NumPy's."""
    python, numpy = Type(result.type.kind), Type.of(result.type.dtype)
    flag = any_of(p, [is_numpy(p, x), is_numpy(p, y)])
    if isinstance(flag, bool):
        return Number(numpy if flag else python, result.parts)
    return Number(numpy, result.parts, cases=(Case(python), Case(numpy)), flags=(flag,))


def _fold_cases(op: str, x: Number, y: Number) -> tuple[Case, ...] | None:
    """The result's cases, if NumPy's operator is right for a variable's literals as well."""
    mixed, other = (x, y) if x.cases else (y, x)
    *literals, last = mixed.cases
    if is_rounded(mixed) or last.type != mixed.type or not last.type.size or other.type.size:
        return None
    cases = []
    for case in literals:
        if case.literal is None:
            return None
        own, typed = (
            fold(getattr(operator, op), *((z, y) if mixed is x else (x, z)))
            for z in (literal(case.literal), Number(mixed.type, literal=case.literal))
        )
        if not (own and typed and own.literal == typed.literal):
            return None
        if repr(complex(own.literal)) != repr(complex(typed.literal)):
            return None
        cases.append(Case.of(own.type, own.literal))
    return (*cases, Case(_result_type(op, last.type, other.type)))


def binary(p: Printer, op: str, x: Number, y: Number) -> Number:
    """`op` is a name in the `operator` module."""
    if folded := fold(getattr(operator, op), x, y):
        return folded
    types = {_result_type(op, *pair) for pair in _pairs(x, y)}
    if len(types) == 1:
        return _compute(p, op, types.pop(), x, y)
    # A branch is always right. These two spare it, so that sums stay reductions.
    if types == {FLOAT, F64} and op in ("add", "sub", "mul"):
        return _numpy_if_either(p, _compute(p, op, F64, x, y), x, y)
    if cases := _fold_cases(op, x, y):
        plain = (Number(z.type, z.parts) if z.cases else z for z in (x, y))
        return replace(binary(p, op, *plain), cases=cases, flags=x.flags or y.flags)
    result: Number = by_case(p, partial(binary, p, op), x, y)
    return result


def unary(p: Printer, op: str, x: Number) -> Number:
    if folded := fold(getattr(operator, op), x):
        return folded
    if x.cases:
        result: Number = by_case(p, partial(unary, p, op), x)
        return result
    if x.type == NP_BOOL and op != "abs":
        if op != "invert":
            raise Unsupported("NumPy's booleans have no sign")
        return Number(x.type, (p.negate(loaded(p, x).name),))
    signed = x.type == BOOL or (x.type == UINT and op in ("neg", "invert"))
    x = convert(p, x, INT if signed else x.type)
    type = x.type
    if op == "pos" or (op == "abs" and type.kind in "bu"):
        return x
    if type.kind in "iu":
        if op == "invert":
            ones = p.constant(-1 if type.kind == "i" else type.limits[1], type)
            return Number(type, (p.apply("xori", type, x.name, ones),))
        negated = integers.binary(p, "sub", type, literal(0), x).name
        return Number(type, (negated if op == "neg" else p.apply("maxsi", type, x.name, negated),))
    if op == "invert":
        raise Unsupported("a bit operation is applied to a float")
    if op == "abs" and type.kind == "c":
        size = p.math("hypot", type, *x.parts)
        return Number(type.real, (size if type.size else check_overflow(p, size, *x.parts),))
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
        type = U64 if {U64, UINT} & {x.type, y.type} else INT
    sign = "" if op in ("eq", "ne") else "s" if type.kind == "i" else "u"
    x, y = (z if z.literal is None else literal(int(z.literal)) for z in (x, y))
    names = [convert(p, z, type, checked=z.literal is not None).name for z in (x, y)]
    result = p.test(sign + op, type, *names)
    for z, name, values in ((x, names[0], (-1, 0)), (y, names[1], (0, -1))):
        if type == U64 and z.type.kind == "i" and z.literal is None:
            answer = p.constant(getattr(operator, op)(*values), BOOL)
            result = p.apply("select", BOOL, p.test("slt", I64, name, 0), answer, result)
    return result


def _test(p: Printer, op: str, x: Number, y: Number) -> str:
    if x.type.kind in "biu" and y.type.kind in "biu":
        return _compare_integers(p, op, x, y)
    types = {promote(*pair) for pair in _pairs(x, y)}
    type = next(iter(types)) if len(types) == 1 else promote(x.type, y.type)
    if type.kind == "c" and op not in ("eq", "ne"):
        raise Unsupported("complex numbers have no order")
    if (
        len(types) > 1
        and not (type.bits == 64 and all(t.bits == 64 for t in types))
        and not any(
            all(holds(t, one) for t in types) and not is_rounded(other)
            for one, other in ((x, y), (y, x))
        )
    ):
        return str(
            by_case(p, lambda a, b: Number(BOOL, loaded(p, compare(p, op, a, b)).parts), x, y).name
        )
    if not type.size:
        x, y = exactly_as_float(p, x), exactly_as_float(p, y)
    pairs = zip(convert(p, x, type).parts, convert(p, y, type).parts, strict=True)
    tests = [p.test("une" if op == "ne" else "o" + op, type, a, b) for a, b in pairs]
    return p.apply("ori" if op == "ne" else "andi", BOOL, *tests) if len(tests) == 2 else tests[0]


def compare(p: Printer, op: str, x: Number, y: Number) -> Number:
    if folded := fold(getattr(operator, op), x, y):
        return folded
    result = _test(p, op, x, y)
    for mixed, other in ((x, y), (y, x)):
        if len(mixed.cases) == 2 and mixed.cases[0].literal is not None and not other.cases:
            start = literal(mixed.cases[0].literal)
            at_first = compare(p, op, *((start, y) if mixed is x else (x, start)))
            p.first_tests[result] = (mixed.flags[0], loaded(p, at_first).name)
    return _numpy_if_either(p, Number(BOOL, (result,)), x, y)


def extreme(p: Printer, op: str, x: Number, y: Number) -> Number:
    """Python's `min` or `max`, which keeps the first unless the second is beyond it."""
    if folded := fold(min if op == "min" else max, x, y):
        return folded
    pattern = join(x, y)
    type = pattern.type
    a, b = store(p, x, type)[0], store(p, y, type)[0]
    beyond = ""
    if pattern.cases or type.kind in "fc":
        beyond = compare(p, "lt" if op == "min" else "gt", y, x).name
    if type.kind in "biu":
        value = p.apply(f"{op}{'s' if type.kind == 'i' else 'u'}i", type, a, b)
    else:
        value = p.apply("select", type, beyond, b, a)
    flags = tuple(
        shortcut(p, beyond, yes, no)
        or p.apply("select", BOOL, beyond, name_of(p, yes), name_of(p, no))
        for yes, no in zip(flags_for(p, y, pattern), flags_for(p, x, pattern), strict=True)
    )
    return replace(pattern, parts=(value,), flags=flags)


def index_math(p: Printer, op: str, x: Number, y: Number | int) -> Number:
    """On Python integers that are sizes, bounds or positions."""
    other = literal(y) if isinstance(y, int) else y
    result = (extreme if op in ("min", "max") else binary)(p, op, x, other)
    return to_index(p, result)

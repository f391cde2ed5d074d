"""How numbers change type: NumPy 2's promotion and its conversions."""

import math

import numpy as np

from .flags import flags_for, is_numpy, name_of
from .ir import (
    BOOL,
    F64,
    FLOAT,
    I64,
    INT,
    U64,
    UINT,
    Number,
    OutOfRange,
    Printer,
    Type,
    Unsupported,
    literal,
)

TOO_LARGE = "a Python integer needs more than 64 bits"
_SAMPLES = {"b": False, "i": 0, "u": 0, "f": 0.0, "c": 0j}


def promote(a: Type, b: Type) -> Type:
    """The type of `a + b`. Python's numbers take the precision of NumPy's."""
    if not (a.size or b.size):
        return Type(max(a.kind, b.kind, key="biufc".index))
    return Type.of(np.result_type(*(t.dtype if t.size else _SAMPLES[t.kind] for t in (a, b))))


def holds(type: Type, x: Number, exactly: bool = True) -> bool:
    """Whether `x` is a literal that `type` can stand for."""
    if x.literal is None or promote(type, x.type) != type:
        return False
    if type.kind in "iu":
        return bool(type.limits[0] <= x.literal <= type.limits[1])
    with np.errstate(over="ignore"):
        near = np.array(x.literal, type.dtype).item()
    return not exactly or near == x.literal or near != near


def fits(p: Printer, condition: str, value: str) -> str:
    """The low bits of a Python integer. Unless `condition` holds, they are not all of it."""
    return p.op(
        f"jit.fits {condition}, {value} site {p.site(OutOfRange, TOO_LARGE)}", condition, value
    )


def is_rounded(x: Number) -> bool:
    """Whether one of its cases is a literal that its type holds only roughly, as f32 does 0.1."""
    return any(c.literal is not None and not holds(x.type, literal(c.literal)) for c in x.cases)


def _by_value(p: Printer, x: Number, type: Type, checked: bool | None) -> Number:
    """Forgets the cases of a number that is to be converted, once they have had their say."""
    plain = Number(x.type, x.parts)
    if is_rounded(x) and not (type.kind in "fc" and type.bits == 32):
        plain = convert(p, plain, Type(x.type.kind))
        for case in x.cases:
            if case.literal is not None:
                here = name_of(p, *flags_for(p, x, Number(x.type, cases=(case, case))))
                pairs = zip(
                    convert(p, literal(case.literal), plain.type).parts, plain.parts, strict=True
                )
                plain = Number(
                    plain.type, tuple(p.apply("select", F64, here, *pair) for pair in pairs)
                )
    python = [case.literal for case in x.cases if not case.type.size]
    if (
        checked is None
        and type.kind in "iu"
        and not all(value is not None and holds(type, literal(value)) for value in python)
    ):
        zero, excused = p.constant(0, plain.type), name_of(p, is_numpy(p, x))
        value = p.apply("select", plain.type, excused, zero, plain.name)
        convert(p, Number(plain.type, (value,)), type, checked=True)
    return plain


def exactly_as_float(p: Printer, x: Number) -> Number:
    """For an integer that must keep its value as a float."""
    if x.type.kind not in "iu" or x.type.bits < 64 or x.literal is not None:
        return x
    tests = [p.test("sge", x.type, x.name, 0 if x.type.kind == "u" else -(2**53))]
    fine = p.apply("andi", BOOL, *tests, p.test("sle", x.type, x.name, 2**53))
    message = "an integer meets a float, and needs more than 53 bits"
    return Number(x.type, (p.check(fine, x.name, x.type, OutOfRange, message),))


def _materialize(p: Printer, x: Number, type: Type) -> Number:
    value = x.literal
    if type.kind == "c":
        return Number(type, (p.constant(value.real, type), p.constant(value.imag, type)))
    if type.kind in "iu" and not type.limits[0] <= value <= type.limits[1]:
        if not type.size:
            if not INT.limits[0] <= value <= UINT.limits[1]:
                raise Unsupported(TOO_LARGE)
            return Number(type, (fits(p, p.constant(False, BOOL), p.constant(value, type)),))
        p.fail(OverflowError, f"Python integer {value} out of bounds for {type.dtype}")
        value = 0
    return Number(type, (p.constant(bool(value) if type.kind == "b" else value, type),))


def loaded(p: Printer, x: Number) -> Number:
    return x if x.parts else _materialize(p, x, x.type)


def truth(p: Printer, x: Number) -> str:
    if x.literal is not None:
        return p.constant(bool(x.literal), BOOL)
    if x.type.kind == "b":
        return x.name
    if x.cases:
        x = _by_value(p, x, BOOL, None)
    tests = [p.test("une" if x.type.kind in "fc" else "ne", x.type, part, 0) for part in x.parts]
    return p.apply("ori", BOOL, *tests) if len(tests) == 2 else tests[0]


def _resize(p: Printer, value: str, source: Type, target: Type) -> str:
    """Between integers, wrapping. An index goes by way of i64."""
    if source.mlir == target.mlir:
        return value
    if source.mlir == "index":
        return _resize(p, p.cast("index_cast", value, source, I64), I64, target)
    if target.mlir == "index":
        return p.cast("index_cast", _resize(p, value, source, I64), I64, target)
    widen = "extsi" if source.kind == "i" else "extui"
    return p.cast("trunci" if target.bits < source.bits else widen, value, source, target)


def _check_range(p: Printer, x: Number, type: Type) -> Number:
    (low, high), (least, most) = type.limits, x.type.limits
    sign = "s" if x.type.kind == "i" else "u"
    tests = [p.test(f"{sign}ge", x.type, x.name, low)] if least < low else []
    if most > high:
        tests.append(p.test(f"{sign}le", x.type, x.name, high))
    if not tests:
        return x
    inside = p.apply("andi", BOOL, tests[0], tests[-1])
    if not type.size:
        return Number(type, (fits(p, inside, _resize(p, x.name, x.type, type)),))
    number = "{0} " if x.type == INT else ""
    message = f"Python integer {number}out of bounds for {type.dtype}"
    return Number(x.type, (p.check(inside, x.name, x.type, OverflowError, message),))


def _truncate(p: Printer, x: Number, type: Type, checked: bool) -> str:
    """From a float to an integer."""
    source, value = x.type, x.name
    via = type if checked or type == U64 else I64 if type.bits > 16 else Type("i", 4)
    low, high = via.limits
    if not checked:
        low = -(high + 1) // 2 if type == U64 else low
    exact = low > -(2**24 if source.bits == 32 else 2**53)
    above = p.test("ogt", source, value, low - 1) if exact else p.test("oge", source, value, low)
    inside = p.apply("andi", BOOL, above, p.test("olt", source, value, high + 1))
    if checked:
        number = p.test("ord", source, value, value)
        value = p.check(number, value, source, ValueError, "cannot convert float NaN to integer")
        message = f"a float is out of bounds for {type.dtype if type.size else 'a 64-bit integer'}"
        value = p.check(inside, value, source, OverflowError if type.size else OutOfRange, message)
    else:
        value = p.apply("select", source, inside, value, p.constant(0, source))
    if via == U64:
        signed, unsigned = (p.cast(op, value, source, U64) for op in ("fptosi", "fptoui"))
        return p.apply("select", U64, p.test("olt", source, value, 0), signed, unsigned)
    wide = I64 if via.mlir == "index" or via == Type("u", 4) else max(via, Type("i", 4), key=_bits)
    wide = Type("i", wide.size)
    return _resize(p, p.cast("fptosi", value, source, wide), wide, type)


def _bits(type: Type) -> int:
    return type.bits


def convert(p: Printer, x: Number, type: Type, checked: bool | None = None) -> Number:
    """By default, a Python number must fit in an integer type and a NumPy one wraps."""
    if x.type.kind == "c" and type.kind not in "cb":
        raise Unsupported("a complex number is used as a real one")
    if x.cases:
        x, checked = _by_value(p, x, type, checked), bool(checked)
    if checked is None:
        checked = not x.type.size
    if x.literal is not None:
        if isinstance(x.literal, int) and x.literal.bit_length() > 1023:
            raise Unsupported(TOO_LARGE)
        if type.kind not in "iu" or (checked and math.isfinite(x.literal)):
            return _materialize(p, Number(x.type, literal=_cut(x.literal, type)), type)
        x = loaded(p, x)
    source = x.type
    if type.kind == "b":
        return Number(type, (truth(p, x),))
    if type.kind == "c":
        parts = [convert(p, Number(source.real, (part,)), type.real).name for part in x.parts]
        return Number(type, (parts[0], parts[1] if len(parts) == 2 else p.constant(0, type)))
    if type.kind != "f" and source.kind == "f":
        name = _truncate(p, x, type, checked)
    elif type.kind != "f":
        x = _check_range(p, x, type) if checked else x
        name = _resize(p, x.name, x.type, type)
    elif source.kind != "f":
        plain = I64 if source.mlir == "index" else source
        op = "sitofp" if source.kind == "i" else "uitofp"
        name = p.cast(op, _resize(p, x.name, source, plain), plain, type)
    elif source.bits != type.bits:
        name = p.cast("extf" if source.bits < type.bits else "truncf", x.name, source, type)
    else:
        name = x.name
    return Number(type, (name,))


def _cut(value: complex, type: Type) -> complex:
    return int(value.real) if type.kind in "iu" else value


def for_element(p: Printer, x: Number, type: Type) -> Number:
    """As `array[i] = x` converts: only NumPy's numbers wrap, and only into unsigned arrays."""
    return convert(p, x, type, True if type.kind == "i" else None)


def to_index(p: Printer, x: object) -> Number:
    if not isinstance(x, Number) or x.type.kind not in "iu":
        raise Unsupported("an index, a bound or a size is not an integer")
    return Number(INT, convert(p, x, INT, checked=True).parts, x.literal)


def to_double(p: Printer, x: Number) -> str:
    return convert(p, x, FLOAT if x.type.kind != "c" else F64).name

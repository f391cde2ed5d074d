"""The functions and attributes of Python, `math` and NumPy that jitted code may use."""

import cmath
import functools
import inspect
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from . import (
    arrays,
    complexes,
    creation,
    elementary,
    elements,
    indexing,
    integers,
    products,
    reductions,
    series,
    ufuncs,
    views,
)
from .arithmetic import binary, fold, unary
from .casts import convert, loaded, to_double, to_index
from .ir import (
    BOOL,
    COMPLEX,
    F64,
    FLOAT,
    INT,
    U64,
    UINT,
    Array,
    Number,
    Printer,
    Type,
    Unsupported,
    literal,
    number,
)
from .merging import Value, by_case

# Each takes the printer, and then the arguments of the function that it stands for.
FUNCTIONS: dict[object, Callable[..., Value]] = {}


def popcount(x: Any) -> Any:
    """The number of bits that are set in an integer, or in each element of an array of them.

    A negative number counts in two's complement, with 64 bits if it is a Python `int`.
    """
    if isinstance(x, int):
        return (x % 2**64 if x < 0 else x).bit_count()
    array = np.asarray(x)
    if array.dtype.kind not in "biu":
        raise TypeError(f"popcount takes integers, not {array.dtype}")
    counts = np.bitwise_count(array.view(f"u{array.itemsize}"))
    return counts if array.ndim else int(counts)


def rule_for(function: object) -> Callable[..., Value] | None:
    if isinstance(function, type) and function is getattr(sys.modules.get("numba"), "prange", None):
        function = range
    return next((rule for known, rule in FUNCTIONS.items() if known is function), None)


def _casewise(rule: Callable[..., Value], *given: object) -> Callable[..., Value]:
    """For a rule that reads the types of its arguments, and not only their values."""
    return lambda p, *values: by_case(p, functools.partial(checked, rule, *given, p), *values)


def checked(rule: Callable[..., Value], /, *arguments: object, **named: object) -> Value:
    try:
        inspect.signature(rule).bind(*arguments, **named)
    except TypeError as problem:
        raise Unsupported(f"this call is not supported: {problem}") from None
    return rule(*arguments, **named)


def _cast(type: Type, p: Printer, x: Value = None, /) -> Value:
    if isinstance(x, Array) and type.size:
        return FUNCTIONS[np.asarray](p, x, type.dtype)
    x = number(x or literal(0))
    function = type.dtype.type if type.size else {"b": bool, "i": int, "f": float}[type.kind]
    if folded := fold(function, x):
        return folded
    if type == INT and x.type in (U64, UINT):
        return replace(convert(p, x, UINT), is_likely_small=x.type == U64 or x.is_likely_small)
    return convert(p, x, type, True if type == INT else None)


def _complex(p: Printer, real: Value, imag: Value = None) -> Number:
    if imag is None:
        return convert(p, number(real), COMPLEX)
    return Number(COMPLEX, (to_double(p, number(real)), to_double(p, number(imag))))


def _popcount(p: Printer, x: Value, /) -> Number:
    x = loaded(p, number(x))
    if x.type.kind not in "biu":
        raise Unsupported("popcount takes an integer")
    type = Type("u", x.type.dtype.itemsize)
    count = p.apply("math.ctpop", type, convert(p, x, type, checked=False).name)
    return convert(p, Number(type, (count,)), INT, checked=False)


def _round(op: str, p: Printer, x: Value, /) -> Value:
    x = number(x)
    if x.type.kind == "f":
        x = Number(x.type, (p.apply(f"math.{op}", x.type, loaded(p, x).name),))
    return _cast(INT, p, x)


def _round_builtin(p: Printer, x: Value, ndigits: Value = None, /) -> Value:
    if ndigits is None:
        return _round("roundeven", p, x)
    if not number(x).type.size:
        raise Unsupported("Python's own numbers are rounded to digits only by `np.round`")
    return ufuncs.FUNCTIONS[np.round](p, x, ndigits)


def _abs(p: Printer, x: Value, /) -> Value:
    return ufuncs.apply(np.abs, p, x) if isinstance(x, Array) else unary(p, "abs", number(x))


def _gcd(p: Printer, x: Value, y: Value, /) -> Number:
    sizes = (unary(p, "abs", to_index(p, z)) for z in (x, y))
    return integers.gcd(p, *(loaded(p, size) for size in sizes))


def _limits(kind: Callable[[Any], object], dtype: Value) -> object:
    try:
        return kind(creation.element_type(dtype, F64).dtype)
    except ValueError as problem:
        raise Unsupported(str(problem)) from None


def _define_all() -> None:
    partial = functools.partial
    for builtin, type in ((bool, BOOL), (int, INT), (float, FLOAT)):
        FUNCTIONS[builtin] = partial(_cast, type)
    for code in "?bhilqBHILQfdFD":
        FUNCTIONS[np.dtype(code).type] = partial(_cast, Type.of(code))
    FUNCTIONS[round] = _casewise(_round_builtin)
    FUNCTIONS[popcount] = _casewise(_popcount)
    for name in ("floor", "ceil", "trunc"):
        FUNCTIONS[getattr(math, name)] = _casewise(_round, name)
    for name in [
        *f"{elementary.ONE} {elementary.INVERSES} erf erfc gamma lgamma".split(),
        *elementary.TWO,
    ]:
        FUNCTIONS[getattr(math, name)] = partial(elementary.math_function, name)
    for name in ("isnan", "isinf", "isfinite"):
        FUNCTIONS[getattr(math, name)] = _casewise(elementary.classify, name, BOOL)
    for module in (creation, products, reductions, series, ufuncs, views):
        FUNCTIONS.update(module.FUNCTIONS)


_define_all()
FUNCTIONS |= {
    abs: _abs,
    complex: _complex,
    math.gcd: _gcd,
    pow: lambda p, base, exp: binary(p, "pow", number(base), number(exp)),
    divmod: lambda p, x, y, /: tuple(
        binary(p, op, number(x), number(y)) for op in ("floordiv", "mod")
    ),
    math.radians: lambda p, x, /: binary(p, "mul", _cast(FLOAT, p, x), literal(math.pi / 180)),
    math.degrees: lambda p, x, /: binary(p, "mul", _cast(FLOAT, p, x), literal(180 / math.pi)),
    cmath.exp: lambda p, z, /: complexes.exp(p, convert(p, number(z), COMPLEX)),
    cmath.phase: lambda p, z, /: elementary.angle(p, COMPLEX, z),
    np.real: lambda p, val: attribute(p, val, "real"),
    np.imag: lambda p, val: attribute(p, val, "imag"),
    np.nonzero: indexing.nonzero,
    np.where: lambda p, condition, /, *sides: checked(
        ufuncs.where if sides else indexing.nonzero, p, condition, *sides
    ),
    np.shape: lambda p, a: arrays.as_array(a).shape,
    np.iinfo: lambda p, type, /: _limits(np.iinfo, type),
    np.finfo: lambda p, type, /: _limits(np.finfo, type),
}


@dataclass(frozen=True)
class Method:
    rule: Callable[..., Value]


# NumPy's functions that are methods of an array as well.
_METHODS = """sum prod min max mean var std any all argmin argmax cumsum cumprod dot clip round conj
    conjugate copy astype ravel nonzero trace"""


def _array_attribute(p: Printer, array: Array, name: str) -> Value:
    def method(rule: Callable[..., Value]) -> Method:
        bound = functools.partial(rule, p, array)
        return Method(lambda _, /, *given, **named: checked(bound, *given, **named))

    if name in _METHODS.split():
        return method(FUNCTIONS[getattr(np, name)])
    if name in views.METHODS:
        return method(views.METHODS[name])
    if name == "size":
        return arrays.count_elements(p, array.shape)
    if name in ("real", "imag") and array.type.kind == "c":
        return replace(array, part=int(name == "imag"))
    if name == "imag":
        zero = convert(p, literal(0), array.type)
        return elements.as_view(p, array, elements.new(p, array.shape, array.type, lambda _: zero))
    return {
        "shape": array.shape,
        "ndim": literal(len(array.axes)),
        "dtype": array.type.dtype,
        "itemsize": literal(array.type.size),
        "real": array,
        "T": replace(array, axes=array.axes[::-1]),
        "fill": Method(lambda p, value, /: elements.assign(p, array, number(value))),
    }.get(name)


def attribute(p: Printer, x: Value, name: str) -> Value:
    found = None
    if isinstance(x, Array):
        found = _array_attribute(p, x, name)
    elif isinstance(x, Number) and x.cases and name in ("real", "imag"):
        found = by_case(p, lambda each: attribute(p, each, name), x)
    elif isinstance(x, Number) and name in ("real", "imag"):
        parts = loaded(p, x).parts
        found = Number(x.type.real, (parts[-1] if name == "imag" else parts[0],))
        if name == "imag" and len(parts) == 1:
            found = Number(x.type, literal=0)
    elif isinstance(x, Number) and name in ("conjugate", "conj" if x.type.size else None):
        found = Method(lambda p: by_case(p, functools.partial(elementary.conjugate, p), x))
    elif isinstance(x, Number) and name == "bit_count":
        found = Method(lambda p: FUNCTIONS[popcount](p, unary(p, "abs", x)))
    elif isinstance(x, np.dtype) and name == "type":
        found = x.type
    elif isinstance(x, np.iinfo | np.finfo) and name in ("min", "max", "eps", "tiny"):
        found = literal(getattr(x, name)) if hasattr(x, name) else None
    if found is None:
        raise Unsupported(f"the attribute `{name}` is not supported")
    return found

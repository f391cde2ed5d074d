"""The functions and attributes of Python, `math` and NumPy that jitted code may use."""

import cmath
import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from . import arrays, complexes, elementary
from .arithmetic import binary, extreme, fold, index_math, unary
from .casts import convert, loaded, to_double, to_index, truth
from .flags import cases_of
from .ir import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    NP_BOOL,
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


@dataclass(frozen=True)
class Series:
    """What a `for` can run over: `item(k)` for each k from `lower` to before `upper`."""

    lower: Number
    upper: Number
    item: Callable[[Number], Value]


def _array(x: Value) -> Array:
    if not isinstance(x, Array):
        raise Unsupported("this function is compiled only for an array")
    return x


def series(p: Printer, x: Value, from_zero: bool = False) -> Series:
    if isinstance(x, Array) and x.axes:
        zero = to_index(p, literal(0))
        return Series(zero, x.shape[0], lambda k: arrays.value_of(p, arrays.item(p, x, k.name)))
    if not isinstance(x, Series):
        raise Unsupported("a loop must run over a range, an array or a tuple")
    if not from_zero or x.lower.literal == 0:
        return x
    count = index_math(p, "sub", x.upper, x.lower)
    return Series(
        to_index(p, literal(0)), count, lambda k: x.item(index_math(p, "add", k, x.lower))
    )


def _define(*functions: object) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    def register(rule: Callable[..., Value]) -> Callable[..., Value]:
        FUNCTIONS.update(dict.fromkeys(functions, rule))
        return rule

    return register


def _casewise(rule: Callable[..., Value], *given: object) -> Callable[..., Value]:
    """For a rule that reads the types of its arguments, and not only their values."""
    return lambda p, *values: by_case(p, functools.partial(_checked, rule, *given, p), *values)


def _checked(rule: Callable[..., Value], *arguments: object) -> Value:
    try:
        inspect.signature(rule).bind(*arguments)
    except TypeError as problem:
        raise Unsupported(f"this call is not supported: {problem}") from None
    return rule(*arguments)


@_define(range)
def _range(p: Printer, first: Value, second: Value = None, step: Value = None, /) -> Series:
    start, stop = (literal(0), first) if second is None else (first, second)
    start, stop, step = (to_index(p, x) for x in (start, stop, step or literal(1)))
    if step.literal == 1:
        return Series(start, stop, lambda k: k)
    if not step.literal:
        message = "range() arg 3 must not be zero"
        step = Number(INT, (p.check(truth(p, step), step.name, INT, ValueError, message),))
    count = arrays.count_steps(p, start, stop, step)
    return Series(
        to_index(p, literal(0)),
        count,
        lambda k: index_math(p, "add", start, index_math(p, "mul", k, step)),
    )


@_define(reversed)
def _reversed(p: Printer, x: Value, /) -> Series:
    forward = series(p, x, from_zero=True)
    last = index_math(p, "sub", forward.upper, 1)
    return replace(forward, item=lambda k: forward.item(index_math(p, "sub", last, k)))


@_define(enumerate)
def _enumerate(p: Printer, iterable: Value, start: Value = None) -> Series:
    inner, first = series(p, iterable, from_zero=True), to_index(p, start or literal(0))
    return replace(inner, item=lambda k: (index_math(p, "add", k, first), inner.item(k)))


@_define(zip)
def _zip(p: Printer, first: Value, /, *others: Value, strict: Value = None) -> Series:
    each = [series(p, x, from_zero=True) for x in (first, *others)]
    if strict is not None and number(strict).literal is not False:
        raise Unsupported("zip is compiled only without `strict`")
    count = functools.reduce(lambda a, b: index_math(p, "min", a, b), [x.upper for x in each])
    return Series(each[0].lower, count, lambda k: tuple(x.item(k) for x in each))


@_define(len)
def _len(p: Printer, x: Value, /) -> Number:
    if isinstance(x, tuple):
        return literal(len(x))
    count = series(p, x, from_zero=True).upper
    return count if isinstance(x, Array) else index_math(p, "max", count, 0)


def _extreme(op: str, p: Printer, first: Value, /, *others: Value) -> Number:
    if not (others or (isinstance(first, tuple) and first)):
        raise Unsupported(f"{op} is compiled only for numbers")
    values = map(number, (first, *others) if others else first)
    return functools.reduce(functools.partial(extreme, p, op), values)


def _cast(type: Type, p: Printer, x: Value = None, /) -> Number:
    x = number(x or literal(0))
    function = type.dtype.type if type.size else {"b": bool, "i": int, "f": float}[type.kind]
    if folded := fold(function, x):
        return folded
    if type == INT and x.type in (U64, UINT):
        return replace(convert(p, x, UINT), is_likely_small=x.type == U64 or x.is_likely_small)
    return convert(p, x, type, True if type == INT else None)


@_define(complex)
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


def _round(op: str, p: Printer, x: Value, /) -> Number:
    x = number(x)
    if x.type.kind == "f":
        x = Number(x.type, (p.apply(f"math.{op}", x.type, loaded(p, x).name),))
    return _cast(INT, p, x)


def _element_type(dtype: Value, default: Type) -> Type:
    if isinstance(dtype, Number | Array | tuple):
        raise Unsupported("a dtype must be known when compiling")
    try:
        return default if dtype is None else Type.of(dtype)
    except TypeError:
        raise Unsupported(f"{dtype!r} is not a dtype") from None


def _new(fill: Value, p: Printer, shape: Value, dtype: Value = None) -> Array:
    array = arrays.allocate(
        p, shape if isinstance(shape, tuple) else [shape], _element_type(dtype, Type("f", 8))
    )
    if fill is not None:
        arrays.assign(p, array, number(fill))
    return array


def _new_like(fill: Value, p: Printer, a: Value, dtype: Value = None) -> Array:
    return _new(fill, p, _array(a).shape, a.type.dtype if dtype is None else dtype)


@_define(np.full)
def _full(p: Printer, shape: Value, fill_value: Value, dtype: Value = None) -> Array:
    if dtype is None:
        dtype, *others = {case.type.dtype for case in cases_of(number(fill_value))}
        if others:
            raise Unsupported("the type of the fill value depends on the path; give a dtype")
    return _new(fill_value, p, shape, dtype)


def _define_all() -> None:
    partial = functools.partial
    for name in ("min", "max"):
        FUNCTIONS[{"min": min, "max": max}[name]] = partial(_extreme, name)
    for builtin, type in ((bool, BOOL), (int, INT), (float, FLOAT)):
        FUNCTIONS[builtin] = partial(_cast, type)
    for code in "?bhilqBHILQfdFD":
        FUNCTIONS[np.dtype(code).type] = partial(_cast, Type.of(code))
    FUNCTIONS[round] = _casewise(_round, "roundeven")
    FUNCTIONS[popcount] = _casewise(_popcount)
    for name in ("floor", "ceil", "trunc"):
        FUNCTIONS[getattr(math, name)] = _casewise(_round, name)
    for name in [
        *f"{elementary.ONE} {elementary.INVERSES} erf erfc gamma lgamma".split(),
        *elementary.TWO,
    ]:
        FUNCTIONS[getattr(math, name)] = partial(elementary.math_function, name)
    others = "floor ceil trunc rint abs square sign conjugate"
    for name in [
        *f"{elementary.ONE} {elementary.INVERSES} {others}".split(),
        *elementary.TWO,
        "min",
        "max",
    ]:
        ufunc = getattr(np, name + "imum" * (name in ("min", "max")))
        FUNCTIONS[ufunc] = _casewise(elementary.numpy_function, name, ufunc)
    for name in ("isnan", "isinf", "isfinite"):
        FUNCTIONS[getattr(math, name)] = _casewise(elementary.classify, name, BOOL)
        FUNCTIONS[getattr(np, name)] = _casewise(elementary.classify, name, NP_BOOL)
    for name, fill in (("empty", None), ("zeros", literal(0)), ("ones", literal(1))):
        FUNCTIONS[getattr(np, name)] = partial(_new, fill)
        FUNCTIONS[getattr(np, f"{name}_like")] = partial(_new_like, fill)


_define_all()
FUNCTIONS |= {
    abs: lambda p, x, /: unary(p, "abs", number(x)),
    pow: lambda p, base, exp: binary(p, "pow", number(base), number(exp)),
    divmod: lambda p, x, y, /: tuple(
        binary(p, op, number(x), number(y)) for op in ("floordiv", "mod")
    ),
    math.radians: lambda p, x, /: binary(p, "mul", _cast(FLOAT, p, x), literal(math.pi / 180)),
    math.degrees: lambda p, x, /: binary(p, "mul", _cast(FLOAT, p, x), literal(180 / math.pi)),
    cmath.exp: lambda p, z, /: complexes.exp(p, convert(p, number(z), COMPLEX)),
    cmath.phase: lambda p, z, /: elementary.angle(p, COMPLEX, z),
    np.angle: _casewise(
        lambda p, z: elementary.angle(
            p, Type.of(np.result_type(number(z).type.dtype, np.complex64)), z
        )
    ),
    np.real: lambda p, val: attribute(p, val, "real"),
    np.imag: lambda p, val: attribute(p, val, "imag"),
    np.clip: lambda p, a, low, high, /: FUNCTIONS[np.minimum](
        p, FUNCTIONS[np.maximum](p, a, low), high
    ),
    np.copy: lambda p, a: arrays.copy(p, _array(a)),
    np.full_like: lambda p, a, fill_value, dtype=None: _new_like(fill_value, p, a, dtype),
}


@dataclass(frozen=True)
class Method:
    rule: Callable[..., Value]


def _array_attribute(p: Printer, array: Array, name: str) -> Value:
    if name == "size":
        return functools.reduce(lambda a, b: index_math(p, "mul", a, b), array.shape, literal(1))
    if name in ("real", "imag") and array.type.kind == "c":
        return replace(array, part=int(name == "imag"))
    return {
        "shape": array.shape,
        "ndim": literal(len(array.axes)),
        "dtype": array.type.dtype,
        "itemsize": literal(array.type.size),
        "T": replace(array, axes=array.axes[::-1]),
        "copy": Method(lambda p: arrays.copy(p, array)),
        "fill": Method(lambda p, value, /: arrays.assign(p, array, number(value))),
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
    if found is None:
        raise Unsupported(f"the attribute `{name}` is not supported")
    return found

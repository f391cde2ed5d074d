"""What a `for` can run over: ranges, arrays, and the builtins that combine them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from . import arrays, elements
from .arithmetic import index_math
from .casts import to_index, truth
from .ir import INT, Array, Number, Printer, Unsupported, literal, number
from .merging import Value


@dataclass(frozen=True)
class Series:
    """What a `for` can run over: `item(k)` for each k from `lower` to before `upper`."""

    lower: Number
    upper: Number
    item: Callable[[Number], Value]


def series(p: Printer, x: Value, from_zero: bool = False) -> Series:
    if isinstance(x, Array) and x.axes:
        zero = to_index(p, literal(0))
        return Series(zero, x.shape[0], lambda k: elements.value_of(p, arrays.item(p, x, k.name)))
    if not isinstance(x, Series):
        raise Unsupported("a loop must run over a range, an array or a tuple")
    if not from_zero or x.lower.literal == 0:
        return x
    count = index_math(p, "sub", x.upper, x.lower)
    return Series(
        to_index(p, literal(0)), count, lambda k: x.item(index_math(p, "add", k, x.lower))
    )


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


def _reversed(p: Printer, x: Value, /) -> Series:
    forward = series(p, x, from_zero=True)
    last = index_math(p, "sub", forward.upper, 1)
    return replace(forward, item=lambda k: forward.item(index_math(p, "sub", last, k)))


def _enumerate(p: Printer, iterable: Value, start: Value = None) -> Series:
    inner, first = series(p, iterable, from_zero=True), to_index(p, start or literal(0))
    return replace(inner, item=lambda k: (index_math(p, "add", k, first), inner.item(k)))


def _zip(p: Printer, first: Value, /, *others: Value, strict: Value = None) -> Series:
    each = [series(p, x, from_zero=True) for x in (first, *others)]
    if strict is not None and number(strict).literal is not False:
        raise Unsupported("zip is compiled only without `strict`")
    count = functools.reduce(lambda a, b: index_math(p, "min", a, b), [x.upper for x in each])
    return Series(each[0].lower, count, lambda k: tuple(x.item(k) for x in each))


def _len(p: Printer, x: Value, /) -> Number:
    if isinstance(x, tuple):
        return literal(len(x))
    count = series(p, x, from_zero=True).upper
    return count if isinstance(x, Array) else index_math(p, "max", count, 0)


FUNCTIONS: dict[object, Callable[..., Value]] = {
    range: _range,
    reversed: _reversed,
    enumerate: _enumerate,
    zip: _zip,
    len: _len,
}

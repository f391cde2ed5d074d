"""NumPy's element-wise functions, on numbers and on arrays."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import arrays, broadcasting, elementary, elements
from .arithmetic import compare, extreme
from .casts import convert, loaded, promote, truth
from .elements import COSTLY
from .flags import cases_of
from .ir import (
    BOOL,
    INT,
    NP_BOOL,
    Array,
    Number,
    Printer,
    Type,
    Unsupported,
    literal,
    number,
)
from .merging import Value, by_case
from .ufunc_rules import COMPARISONS, OPERATORS, RULES, select

_LOGIC = {np.logical_and: "andi", np.logical_or: "ori", np.logical_xor: "xori"}
_CHEAP = {
    *(OPERATORS[op] for op in OPERATORS.keys() - {"truediv", "floordiv", "mod", "pow"}),
    *(*_LOGIC, np.logical_not, np.abs, np.square, np.conjugate, np.minimum, np.maximum, np.isnan),
}


def elementwise(
    p: Printer, rule: Callable[..., Number], operands: Sequence[Value], cost: int = 1
) -> Value:
    """Applies a rule for numbers to the elements of any arrays, which are broadcast."""
    views = [x for x in operands if isinstance(x, Array)]
    shape = broadcasting.broadcast(p, [x.shape for x in views])

    def element(indices: Sequence[str]) -> Number:
        values = [
            elements.load(p, broadcasting.stretched(p, x, shape, indices))
            if isinstance(x, Array)
            else x
            for x in operands
        ]
        return loaded(p, rule(*values))

    if not shape:
        return element([])
    for x in views:
        if broadcasting.is_stretched(p, x, shape):
            elements.share(p, x)
    with p.into([]):
        samples = [convert(p, literal(1), x.type) if isinstance(x, Array) else x for x in operands]
        type = rule(*samples).type
    return elements.new(p, shape, type, element, views, cost)


def agreed(operands: Sequence[Value], find: Callable[..., Any]) -> Any:
    """What `find` gives for the operands' types, whichever path a number has come by."""
    choices = [
        [x.type] if isinstance(x, Array) else [case.type for case in cases_of(number(x))]
        for x in operands
    ]
    first, *others = {find(*types) for types in itertools.product(*choices)}
    if others:
        raise Unsupported("the type of this array depends on the path that a number has taken")
    return first


def _loop_types(ufunc: np.ufunc, *types: Type) -> tuple[Type, ...]:
    weak: dict[str, Any] = {"b": np.dtype(bool), "i": int, "u": int, "f": float, "c": complex}
    given = [type.dtype if type.size else weak[type.kind] for type in types]
    try:
        *loop, result = ufunc.resolve_dtypes((*given, None))
    except TypeError:
        raise Unsupported(f"{ufunc.__name__} does not take these arguments") from None
    return tuple(Type.of("f4" if x == "f2" and result.kind == "b" else x) for x in loop)


def _by_value(p: Printer, ufunc: np.ufunc, values: Sequence[Number]) -> Number:
    """Comparisons and logic, for which a Python integer need not fit any type."""
    if op := next((op for op, each in COMPARISONS.items() if each is ufunc), None):
        return Number(NP_BOOL, loaded(p, compare(p, op, *values)).parts)
    truths = [truth(p, x) for x in values]
    name = p.apply(_LOGIC[ufunc], BOOL, *truths) if ufunc in _LOGIC else p.negate(*truths)
    return Number(NP_BOOL, (name,))


def _apply(p: Printer, ufunc: np.ufunc, *operands: Value) -> Value:
    cost = 1 if ufunc in _CHEAP else COSTLY
    if ufunc not in RULES:
        plain = [x if isinstance(x, Array) else number(x) for x in operands]
        return elementwise(p, lambda *values: _by_value(p, ufunc, values), plain, cost)
    types = agreed(operands, functools.partial(_loop_types, ufunc))
    exponent = operands[-1].literal if isinstance(operands[-1], Number) else None
    # Now, as a Python integer that does not fit raises even if there are no elements.
    typed = [
        x if isinstance(x, Array) else convert(p, x, type)
        for x, type in zip(operands, types, strict=True)
    ]

    def rule(*values: Number) -> Number:
        given = [convert(p, x, type) for x, type in zip(values, types, strict=True)]
        if ufunc is np.power and isinstance(operands[1], Number):
            return elementary.power(p, given[0], given[1], exponent)
        return RULES[ufunc](p, *given)

    result = elementwise(p, rule, typed, cost)
    may_fail = ufunc is np.power and types[0].kind == "i" and (exponent is None or exponent < 0)
    return elements.keep(p, result) if may_fail and isinstance(result, Array) else result


def apply(ufunc: np.ufunc, p: Printer, /, *operands: Value, out: Value = None) -> Value:
    if len(operands) == ufunc.nin + 1 and out is None:
        operands, out = operands[:-1], operands[-1]
    if len(operands) != ufunc.nin:
        raise Unsupported(f"{ufunc.__name__} is given {len(operands)} arguments")
    if any(isinstance(x, Array) for x in operands):
        return into(p, out, _apply(p, ufunc, *operands))
    return into(p, out, by_case(p, functools.partial(_apply, p, ufunc), *operands))


def into(p: Printer, out: Value, result: Value) -> Value:
    """For the argument `out`."""
    if out is None:
        return result
    target = arrays.as_array(out)
    if not np.can_cast(result.type.dtype, target.type.dtype, "same_kind"):
        raise Unsupported(
            f"NumPy does not cast {result.type.dtype} to {target.type.dtype} in place"
        )
    if isinstance(result, Number):
        result = convert(p, result, target.type)
    elif len(result.axes) > len(target.axes):
        raise Unsupported("the result has more axes than the array that is to hold it")
    elements.assign(p, target, result)
    return target


def common_type(*types: Type) -> Type:
    """As NumPy's, even of Python's numbers alone."""
    return Type.of(functools.reduce(promote, types).dtype)


def where(p: Printer, condition: Value, x: Value, y: Value, /) -> Value:
    operands = condition, x, y
    if not any(isinstance(z, Array) for z in operands) and any(number(z).cases for z in (x, y)):
        return by_case(p, functools.partial(where, p), *operands)
    type = agreed([x, y], common_type)

    def rule(test: Number, yes: Number, no: Number) -> Number:
        # Unlike a ufunc, it wraps a Python integer that does not fit.
        sides = (convert(p, z, type, checked=False) for z in (yes, no))
        return select(p, truth(p, number(test)), *sides)

    return elementwise(p, rule, operands)


def _clip(
    p: Printer, a: Value, a_min: Value = None, a_max: Value = None, out: Value = None
) -> Value:
    for ufunc, limit in ((np.maximum, a_min), (np.minimum, a_max)):
        if limit is not None:
            a = apply(ufunc, p, a, _within_range(p, a, limit, ufunc is np.maximum))
    if a_min is None and a_max is None:
        raise Unsupported("clip needs a limit")
    return into(p, out, a)


def _within_range(p: Printer, a: Value, limit: Value, is_lower: bool) -> Value:
    """NumPy ignores a Python integer that is beyond all values of the type."""
    if not (isinstance(limit, Number) and limit.type == INT and not limit.cases):
        return limit
    if not isinstance(a, Array | Number) or a.type.kind not in "iu" or not a.type.size:
        return limit
    end = min(a.type.limits[not is_lower], INT.limits[1])
    return extreme(p, "max" if is_lower else "min", limit, literal(end))


def _round(p: Printer, a: Value, decimals: Value = None, out: Value = None) -> Value:
    digits = arrays.known(p, decimals or literal(0), "the number of decimals")

    def part(type: Type, x: str) -> str:
        there, back = ("mulf", "divf") if digits > 0 else ("divf", "mulf")
        if not digits:
            return p.apply("math.roundeven", type, x)
        scale = p.constant(10.0 ** abs(digits), type)
        return p.apply(
            back, type, p.apply("math.roundeven", type, p.apply(there, type, x, scale)), scale
        )

    def rule(x: Number) -> Number:
        x = convert(p, number(x), Type.of(x.type.dtype))
        if x.type.kind in "iu" and digits >= 0:
            return x
        if x.type.kind not in "fc" or abs(digits) > 22:
            raise Unsupported(f"{x.type.dtype} cannot be rounded to {digits} decimals")
        return Number(x.type, tuple(part(x.type, name) for name in x.parts))

    if isinstance(a, Array):
        return into(p, out, elementwise(p, rule, [a], COSTLY))
    return into(p, out, by_case(p, rule, number(a)))


def _angle(p: Printer, z: Value) -> Value:
    def rule(x: Number) -> Number:
        return elementary.angle(p, Type.of(np.result_type(x.type.dtype, np.complex64)), x)

    return (
        elementwise(p, rule, [z], COSTLY) if isinstance(z, Array) else by_case(p, rule, number(z))
    )


FUNCTIONS: dict[object, Callable[..., Value]] = {
    **{
        ufunc: functools.partial(apply, ufunc)
        for ufunc in (*RULES, *COMPARISONS.values(), *_LOGIC, np.logical_not)
    },
    np.divmod: lambda p, x, y, /: (apply(np.floor_divide, p, x, y), apply(np.remainder, p, x, y)),
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
    np.angle: _angle,
}

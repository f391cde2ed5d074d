"""Numbers whose type depends on the path that led to them, as after `min(a[i], 100)`.

Such a number is kept in a type that holds all its cases, beside flags that say which it is.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from .casts import convert, exactly_as_float, holds
from .flags import cases_of, class_of
from .ir import (
    I64,
    INT,
    U64,
    UINT,
    Case,
    Number,
    Printer,
    Type,
    Unsupported,
    literal,
)

# More literals of one type than this merge into one case.
MAX_LITERALS = 2


def _cover(types: Collection[Type]) -> Type:
    if len(types) == 1:
        return next(iter(types))
    both = Type.of(np.result_type(*(type.dtype for type in types)))
    if both.kind == "f" and all(type.kind in "biu" for type in types):
        if any(type.kind == "i" and type.size for type in types):
            raise Unsupported("a value is sometimes uint64 and sometimes signed")
        return U64 if U64 in types else UINT
    return INT if both == I64 and INT in types else both


def join(a: Number, b: Number) -> Number:
    """The type and the cases of a variable that is `a` on one path and `b` on another."""
    if any(case.type == INT for x in (a, b) for case in cases_of(x)):
        a, b = (replace(x, type=INT) if x.is_likely_small else x for x in (a, b))
    classes: dict[Type, set[Case]] = {}
    for case in (*cases_of(a), *cases_of(b)):
        classes.setdefault(class_of(case), set()).add(case)
    cases: list[Case] = []
    for own in classes.values():
        known = all(case.literal is not None for case in own) and len(own) <= MAX_LITERALS
        cases += own if known and len(classes) > 1 else [Case(max(case.type for case in own))]
    if len(cases) == 1:
        return Number(cases[0].type)

    # A literal needs no room, so that `s = 0.0` does not widen a sum of f32.
    stored = {case.type for case in cases if case.literal is None} or {cases[0].type}
    type = _cover(stored)
    stored |= {
        case.type
        for case in cases
        if case.literal is not None and not holds(type, literal(case.literal), exactly=False)
    }
    type = _cover(stored)
    for case in cases:
        if type.kind == "u" and case.literal is not None and case.literal < 0:
            raise Unsupported(f"a value is sometimes uint64 and sometimes {case.literal}")
    cases.sort(key=lambda case: (case.type.size, case.type.kind, case.text))
    return Number(type, cases=tuple(cases))


def store(p: Printer, x: Number, type: Type) -> tuple[str, ...]:
    """`x` in the type that `join` chose."""
    if type.kind in "fc":
        x = exactly_as_float(p, x)
    if type in (INT, UINT) or (type == U64 and x.type == INT):
        x = convert(p, x, INT if type == INT else UINT, checked=True)
    return convert(p, x, type, checked=x.literal is not None).parts


def narrow(p: Printer, x: Number, case: Case) -> Number:
    """`x`, where it is known to be in this case."""
    if case.literal is not None:
        return literal(case.literal)
    plain = Number(x.type, x.parts) if case.type.kind == "c" else Number(x.type.real, (x.name,))
    if case.type == UINT:
        plain = convert(p, plain, U64, checked=False)
    return convert(p, plain, case.type, checked=False)

"""Run-time type tags, for the numbers of `cases`, whose type depends on the path taken."""

import functools
from collections.abc import Iterable

from .ir import BOOL, INT, UINT, Case, Flag, Number, Printer, Type


def cases_of(x: Number) -> tuple[Case, ...]:
    return x.cases or (Case.of(x.type, None if x.type.size else x.literal),)


def class_of(case: Case) -> Type:
    return INT if case.type == UINT else case.type


def name_of(p: Printer, flag: Flag) -> str:
    return flag if isinstance(flag, str) else p.constant(flag, BOOL)


def any_of(p: Printer, flags: Iterable[Flag]) -> Flag:
    wanted = [flag for flag in flags if flag]
    if not wanted or True in wanted:
        return bool(wanted)
    return functools.reduce(lambda a, b: p.apply("ori", BOOL, str(a), str(b)), wanted)


def _is_among(p: Printer, x: Number, chosen: list[bool]) -> Flag:
    rest = any_of(p, (f for f, each in zip(x.flags, chosen[1:], strict=True) if each != chosen[0]))
    if not chosen[0]:
        return rest
    return p.negate(rest) if isinstance(rest, str) else not rest


def is_numpy(p: Printer, x: Number) -> Flag:
    return _is_among(p, x, [bool(case.type.size) for case in cases_of(x)])


def flags_for(p: Printer, x: Number, pattern: Number) -> list[Flag]:
    """The flags of `x` as a value of a pattern that covers it."""

    def covers(wide: Case, case: Case) -> bool:
        return wide == case or (wide.literal is None and class_of(wide) == class_of(case))

    return [_is_among(p, x, [covers(wide, c) for c in cases_of(x)]) for wide in pattern.cases[1:]]


def shortcut(p: Printer, condition: str, yes: Flag, no: Flag) -> Flag | None:
    """`yes if condition else no`, for the flag of a running min or max that starts as a literal.

    Until the flag is set, the accumulator equals that literal, so the flag can test the literal
    instead. A second use of the accumulator would keep the loop from vectorising as a reduction.
    """
    flag, at_first = p.first_tests.get(condition, (None, ""))
    if (yes, no) not in ((True, flag), (flag, True)):
        return None
    return any_of(p, [str(flag), at_first if yes is True else p.negate(at_first)])

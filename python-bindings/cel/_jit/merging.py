"""Numbers where paths meet: after a branch, and at the head of a loop."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

from .cases import join, narrow, store
from .flags import cases_of, flags_for, name_of, shortcut
from .ir import BOOL, Case, Lines, Number, Printer, Unsupported, literal

# A number, an array, a tuple of values, or a Python object that is known when compiling.
Value: TypeAlias = Any
Variables: TypeAlias = dict[str, Value]


class _Missing:
    """A variable that has not been assigned."""


MISSING = _Missing()


def describe(name: str) -> str:
    return "the result" if name.startswith(".") else f"`{name}`"


def common(name: str, a: Value, b: Value, hopeful: bool = False) -> Value:
    """A pattern that fits both. Its numbers have types and no values.

    If `hopeful`, `b` is from a trial of a loop that took a literal `a` for any number of its type.
    """
    if isinstance(a, Number) and isinstance(b, Number):
        if hopeful and a.literal is not None and not a.type.size:
            b = replace(b, cases=tuple(case for case in b.cases if case != Case(a.type)))
        return replace(join(a, b), assigned="?" if a.assigned or b.assigned else None)
    if a is MISSING or b is MISSING:
        return _partly(name, b if a is MISSING else a)
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return tuple(common(name, x, y, hopeful) for x, y in zip(a, b, strict=True))
    if a is b or (isinstance(a, str) and a == b):
        return a
    raise Unsupported(f"{describe(name)} is not the same kind of value on every path")


def _partly(name: str, value: Value) -> Value:
    if isinstance(value, Number):
        return Number(value.type, cases=value.cases, assigned=None if name.startswith(".") else "?")
    if isinstance(value, tuple):
        return tuple(_partly(name, item) for item in value)
    return value


def numbers(pattern: Value) -> Iterator[Number]:
    if isinstance(pattern, tuple):
        for item in pattern:
            yield from numbers(item)
    elif isinstance(pattern, Number):
        yield pattern


def types_of(patterns: Variables) -> list[str]:
    return [
        type
        for x in numbers(tuple(patterns.values()))
        for type in [x.type.mlir] * (1 + (x.type.kind == "c"))
        + ["i1"] * (len(x.cases[1:]) + bool(x.assigned))
    ]


def flatten(p: Printer, patterns: Variables, variables: Variables) -> list[str]:
    def parts(pattern: Value, value: Value) -> Iterator[str]:
        if isinstance(pattern, tuple):
            for i, item in enumerate(pattern):
                yield from parts(item, value if value is MISSING else value[i])
        elif isinstance(pattern, Number):
            x = literal(False) if value is MISSING else value
            yield from x.parts if x.parts and x.type == pattern.type else store(p, x, pattern.type)
            yield from (name_of(p, flag) for flag in flags_for(p, x, pattern))
            if pattern.assigned:
                yield x.assigned or p.constant(value is not MISSING, BOOL)

    return [x for name, each in patterns.items() for x in parts(each, variables.get(name, MISSING))]


def unflatten(patterns: Variables, names: list[str]) -> Variables:
    supply = iter(names)

    def fill(pattern: Value) -> Value:
        if isinstance(pattern, tuple):
            return tuple(map(fill, pattern))
        if not isinstance(pattern, Number):
            return pattern
        parts = tuple(next(supply) for _ in range(1 + (pattern.type.kind == "c")))
        flags = tuple(next(supply) for _ in pattern.cases[1:])
        return replace(
            pattern, parts=parts, flags=flags, assigned=pattern.assigned and next(supply)
        )

    return {name: fill(pattern) for name, pattern in patterns.items()}


def print_yield(
    p: Printer, patterns: Variables, variables: Variables, op: str = "scf.yield"
) -> None:
    names = flatten(p, patterns, variables)
    p.do(f"{op} {', '.join(names)} : {', '.join(types_of(patterns))}" if names else op)


def choose(
    p: Printer, condition: str, yes: Callable[[], Variables], no: Callable[[], Variables]
) -> Variables:
    """Prints a branch. Each side gives the variables that are wanted after it."""
    location = p.location
    sides: list[tuple[Lines, Variables]] = []
    for side in (yes, no):
        lines: Lines = []
        with p.into(lines):
            sides.append((lines, side()))
    p.location = location
    first, second = (variables for _, variables in sides)
    patterns = {
        name: common(name, first.get(name, MISSING), second.get(name, MISSING))
        for name in sorted({*first, *second})
    }
    types = types_of(patterns)
    results = p.open(f"scf.if {condition} -> ({', '.join(types)})", len(types))
    for (lines, variables), end in zip(sides, ("} else {", f"}} {p.loc()}"), strict=True):
        p.lines += lines
        print_yield(p, patterns, variables)
        p.lines.append(end)
    merged = unflatten(patterns, results)
    for name, x in merged.items():
        if isinstance(x, Number) and len(x.cases) == 2 and name in first and name in second:
            flags = [_only_flag(side[name], x) for side in (first, second)]
            if flag := shortcut(p, condition, *flags):
                merged[name] = replace(x, flags=(flag,))
    return merged


def _only_flag(x: Number, pattern: Number) -> str | bool:
    """Prints nothing, as `x` may belong to a side that has ended."""
    return x.flags[0] if x.cases == pattern.cases else cases_of(x) == pattern.cases[1:]


def either(p: Printer, condition: str, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
    return choose(p, condition, lambda: {".": yes()}, lambda: {".": no()})["."]


def by_case(p: Printer, rule: Callable[..., Value], *operands: Value) -> Value:
    """Branches until each operand has one type, and applies `rule` on every side."""
    x = next((x for x in operands if isinstance(x, Number) and x.cases), None)
    if x is None:
        return rule(*operands)

    def side(k: int) -> Value:
        plain = narrow(p, x, x.cases[k])
        return by_case(p, rule, *(plain if each == x else each for each in operands))

    def up_to(k: int) -> Value:
        if not k:
            return side(0)
        return either(p, name_of(p, x.flags[k - 1]), lambda: side(k), lambda: up_to(k - 1))

    return up_to(len(x.flags))

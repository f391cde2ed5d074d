"""Variables where paths meet: after a branch, and at the head of a loop."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

from .arrays import Array
from .casts import convert, holds, join
from .ir import BOOL, Number, Printer, Unsupported, literal

# A number, an array, a tuple of values, or a Python object that is known when compiling.
Value: TypeAlias = Any
Variables: TypeAlias = dict[str, Value]


class _Missing:
    """A variable that has not been assigned."""


MISSING = _Missing()


def _describe(name: str) -> str:
    return "the result" if name.startswith(".") else f"`{name}`"


def common(name: str, a: Value, b: Value, in_loop: bool = False) -> Value:
    """A pattern that fits both. Its numbers have types and no values."""
    if isinstance(a, Number) and isinstance(b, Number):
        type = join(a, b)
        # An accumulator that starts as a literal has NumPy's type from the first step on.
        if in_loop and type.origin and holds(type.origin, a, exactly=False):
            type = type.origin
        return Number(type, assigned="?" if a.assigned or b.assigned else None)
    if a is MISSING or b is MISSING:
        return _partly(name, b if a is MISSING else a)
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return tuple(common(name, x, y, in_loop) for x, y in zip(a, b, strict=True))
    if a is b or (isinstance(a, Array | str) and a == b):
        return a
    if isinstance(a, Array) and isinstance(b, Array):
        raise Unsupported(f"{_describe(name)} is not the same array on every path")
    raise Unsupported(f"{_describe(name)} is not the same kind of value on every path")


def _partly(name: str, value: Value) -> Value:
    if isinstance(value, Number):
        return Number(value.type, assigned=None if name.startswith(".") else "?")
    if isinstance(value, tuple):
        return tuple(_partly(name, item) for item in value)
    if isinstance(value, Array) and not (name.startswith(".") and value.memory.is_outermost):
        raise Unsupported(f"{_describe(name)} is an array that is set only on some paths")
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
        for type in [x.type.mlir] * (1 + (x.type.kind == "c")) + ["i1"] * bool(x.assigned)
    ]


def flatten(p: Printer, patterns: Variables, variables: Variables) -> list[str]:
    def parts(pattern: Value, value: Value) -> Iterator[str]:
        if isinstance(pattern, tuple):
            for i, item in enumerate(pattern):
                yield from parts(item, value if value is MISSING else value[i])
        elif isinstance(pattern, Number):
            x = literal(0) if value is MISSING else value
            yield from convert(p, x, pattern.type).parts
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
        return replace(pattern, parts=parts, assigned=pattern.assigned and next(supply))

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
    sides: list[tuple[list[str], Variables]] = []
    for side in (yes, no):
        lines: list[str] = []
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
    return unflatten(patterns, results)


def either(p: Printer, condition: str, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
    return choose(p, condition, lambda: {".": yes()}, lambda: {".": no()})["."]

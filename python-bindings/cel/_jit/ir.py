"""Types, values, and the text of the function being printed."""

import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._emit import _quote as quote
from .._errors import Location

MAX_LINES = 50_000
MAX_DEPTH = 40


class Unsupported(Exception):
    """The function is outside the subset. The text says how."""

    location: Location | None = None


class OutOfRange(OverflowError):
    """Compiled code met a value that only the interpreter can hold."""


class Type(NamedTuple):
    """NumPy's kind and item size. Python's own numbers have size 0."""

    kind: str
    size: int = 0
    # For a Python number that is, on other paths, a NumPy one of this type.
    origin: "Type | None" = None

    @staticmethod
    def of(dtype: Any) -> "Type":
        exact = np.dtype(dtype)
        if exact.char not in "?bhilqBHILQfdFD" or not exact.isnative:
            raise Unsupported(f"the type {exact} is not supported")
        return Type(exact.kind, exact.itemsize)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{self.kind}{self.size or {'b': 1, 'c': 16}.get(self.kind, 8)}")

    @property
    def real(self) -> "Type":
        return Type("f", self.size // 2) if self.kind == "c" else self

    @property
    def bits(self) -> int:
        return 1 if self.kind == "b" else 8 * self.real.size or 64

    @property
    def limits(self) -> tuple[int, int]:
        low = -(1 << self.bits - 1) if self.kind == "i" else 0
        return low, low + (1 << self.bits) - 1

    @property
    def mlir(self) -> str:
        """Of one part, if it is complex."""
        if self.kind == "i" and not self.size:
            return "index"
        return f"{'f' if self.kind in 'fc' else 'i'}{self.bits}"


BOOL, INT, FLOAT, COMPLEX = Type("b"), Type("i"), Type("f"), Type("c")
NP_BOOL, I64, U64, F64 = Type("b", 1), Type("i", 8), Type("u", 8), Type("f", 8)


@dataclass(frozen=True)
class Number:
    type: Type
    # One name, or two if complex. A literal has none until it meets a type.
    parts: tuple[str, ...] = ()
    literal: Any = None
    # Unless None, the name of whether the variable has been assigned.
    assigned: str | None = None

    @property
    def name(self) -> str:
        return self.parts[0]


def literal(value: Any) -> Number:
    if isinstance(value, np.generic):
        return Number(Type.of(value.dtype), literal=value.item())
    kinds: dict[type, Type] = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}
    return Number(kinds[type(value)], literal=value)


class Site(NamedTuple):
    """Where compiled code can fail. A message is a template for two numbers."""

    error: type[BaseException]
    arguments: tuple[Any, ...]
    location: Location
    is_template: bool = True


class Printer:
    def __init__(self, location: Location) -> None:
        self.lines: list[str] = []
        self.sites: list[Site] = []
        self.location = location
        # What the current statement assigns, so that explanations can name it.
        self.label: str | None = None
        self._count = 0
        self.depth = 0
        self._definitions: dict[str, str] = {}

    def fresh(self) -> str:
        self._count += 1
        if self._count > MAX_LINES:
            raise Unsupported(f"the function needs more than {MAX_LINES} operations")
        return f"%v{self._count}"

    def loc(self, label: str | None = None) -> str:
        file, line, column = self.location
        place = f"{quote(file)}:{line}:{column}"
        label = label or self.label
        return f"loc({quote(label)}({place}))" if label else f"loc({place})"

    def do(self, text: str) -> None:
        self.lines.append(f"{text} {self.loc()}")

    def op(self, text: str) -> str:
        name = self.fresh()
        self._definitions[name] = text
        self.do(f"{name} = {text}")
        return name

    def open(self, text: str, count: int) -> list[str]:
        """Starts an op with regions, and names its results."""
        names = [self.fresh() for _ in range(count)]
        self.lines.append(f"{', '.join(names)}{' = ' if names else ''}{text} {{")
        return names

    @contextmanager
    def into(self, lines: list[str]) -> Iterator[None]:
        if self.depth == MAX_DEPTH:
            raise Unsupported(f"loops and branches nest more than {MAX_DEPTH} deep")
        outer, self.lines = self.lines, lines
        self.depth += 1
        try:
            yield
        finally:
            self.lines = outer
            self.depth -= 1

    def constant(self, value: Any, type: Type) -> str:
        if type.kind in "fc":
            with np.errstate(over="ignore"):
                number = np.array(value, type.real.dtype).item()
            text = "0x" + struct.pack(">f" if type.bits == 32 else ">d", number).hex()
        else:
            text = str(int(value))
        return self.op(f"arith.constant {text} : {type.mlir}")

    def apply(self, op: str, type: Type, *operands: str) -> str:
        return self.op(f"{op if '.' in op else 'arith.' + op} {', '.join(operands)} : {type.mlir}")

    def cast(self, op: str, value: str, source: Type, target: Type) -> str:
        return self.op(f"arith.{op} {value} : {source.mlir} to {target.mlir}")

    def test(self, predicate: str, type: Type, x: str, y: str | float) -> str:
        other = y if isinstance(y, str) else self.constant(y, type)
        return self.apply("cmpf" if type.kind in "fc" else "cmpi", type, predicate, x, other)

    def negate(self, condition: str) -> str:
        return self.apply("xori", BOOL, condition, self.constant(1, BOOL))

    def math(self, function: str, type: Type, *operands: str) -> str:
        return self.op(f'jit.math "{function}"({", ".join(operands)}) : {type.mlir}')

    def site(self, error: type[BaseException], *arguments: Any, is_template: bool = True) -> int:
        self.sites.append(Site(error, arguments, self.location, is_template))
        return len(self.sites) - 1

    def check(
        self, condition: str, value: str, type: Type, error: type[Exception], message: str
    ) -> str:
        site = self.site(error, message)
        return self.op(f"jit.check {condition}, {value} site {site} : {type.mlir}")

    def fail(self, error: type[Exception], message: str) -> None:
        self.do(f"jit.fail site {self.site(error, message)}")

    def sources(self, names: Iterable[str]) -> set[str]:
        """All that these values are computed from, other than through memory."""
        found, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                if not (text := self._definitions.get(name, "")).startswith("memref."):
                    pending += re.findall(r"%\w+", text)
        return found

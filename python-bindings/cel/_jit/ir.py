"""Types, values, and the text of the function being printed."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core.emit import quote
from .._core.errors import Location

MAX_LINES = 50_000
MAX_DEPTH = 40


class Unsupported(Exception):
    """The function is outside the subset. The text says how."""

    location: Location | None = None


class OutOfRange(OverflowError):
    """Compiled code met a value that only the interpreter can hold."""


class Type(NamedTuple):
    """NumPy's kind and item size. Python's own numbers have size 0.

    A Python integer that is not negative may be kept unsigned, as hashes need all 64 bits.
    """

    kind: str
    size: int = 0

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
        if self.kind in "iu" and not self.size:
            return "index"
        return f"{'f' if self.kind in 'fc' else 'i'}{self.bits}"


BOOL, INT, UINT, FLOAT, COMPLEX = Type("b"), Type("i"), Type("u"), Type("f"), Type("c")
NP_BOOL, I64, U64, F64 = Type("b", 1), Type("i", 8), Type("u", 8), Type("f", 8)


@dataclass(frozen=True)
class Case:
    """A type that a number has on some paths and, if it is Python's, perhaps its value there."""

    type: Type
    literal: Any = field(default=None, compare=False)
    # Unlike `==`, this tells 0.0 from -0.0 and finds NaN equal to itself.
    text: str = ""

    @staticmethod
    def of(type: Type, value: Any) -> "Case":
        return Case(type) if value is None else Case(type, value, repr(value))


# The name of a condition, or its known value.
Flag: TypeAlias = str | bool


@dataclass(frozen=True)
class Number:
    type: Type
    # One name, or two if complex. A literal has none until it meets a type.
    parts: tuple[str, ...] = ()
    literal: Any = None
    # Unless None, the name of whether the variable has been assigned.
    assigned: str | None = None
    # If its type depends on the path. Each case but the first has a flag.
    cases: tuple[Case, ...] = ()
    flags: tuple[Flag, ...] = ()
    # For an unsigned Python integer: whether to make it signed where it meets one that is.
    is_likely_small: bool = False
    # For `source >> count`, of which a mask may need only the low bits of `source`.
    shifted: tuple[str, int] | None = None

    @property
    def name(self) -> str:
        return self.parts[0]


def literal(value: Any) -> Number:
    if isinstance(value, np.generic):
        return Number(Type.of(value.dtype), literal=value.item())
    kinds: dict[type, Type] = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}
    if type(value) is int and 2**63 <= value < 2**64:
        return Number(UINT, literal=value)
    return Number(kinds[type(value)], literal=value)


@dataclass(eq=False)
class Memory:
    """A memref. A complex one has a last axis of two parts."""

    name: str
    mlir: str
    type: Type
    # For arrays that overlap, which share a memref with one axis.
    offset: str | None = None
    strides: Sequence[str] = ()
    is_local: bool = False
    # Whether it exists wherever the function returns.
    is_outermost: bool = True
    is_read_only: bool = False
    is_read: bool = False
    is_written: bool = False


class Axis(NamedTuple):
    """Position k along this is `start + k * step` along axis `source` of the memory."""

    source: int
    size: Number
    start: Number | None = None
    step: int = 1


@dataclass(frozen=True)
class Array:
    memory: Memory
    axes: tuple[Axis, ...]
    # The positions along the memory's other axes.
    fixed: tuple[tuple[int, str], ...] = ()
    # For `.real` and `.imag`.
    part: int | None = None

    @property
    def type(self) -> Type:
        return self.memory.type if self.part is None else self.memory.type.real

    @property
    def shape(self) -> tuple[Number, ...]:
        return tuple(axis.size for axis in self.axes)


def number(x: object) -> Number:
    if isinstance(x, Array):
        raise Unsupported("a whole array is used as a number; write a loop over its elements")
    if not isinstance(x, Number):
        raise Unsupported(f"a {type(x).__name__} is used as a number")
    return x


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
        # For a comparison with what is a literal until a flag is set: that flag, and the result.
        self.first_tests: dict[str, tuple[Flag, str]] = {}
        # Arguments that are now 2**k or one less, with their values, and those taken for literals.
        self.masks: dict[str, int] = {}
        self.pinned: set[str] = set()
        self._count = 0
        self.depth = 0
        self._operands: dict[str, tuple[str, ...]] = {}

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

    def op(self, text: str, *operands: str) -> str:
        """`operands` are the numbers that the result is computed from, other than addresses."""
        name = self.fresh()
        self._operands[name] = operands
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
            text = str(int(value) - 2**64 * (value >= 2**63))
        return self.op(f"arith.constant {text} : {type.mlir}")

    def apply(self, op: str, type: Type, *operands: str) -> str:
        return self.op(
            f"{op if '.' in op else 'arith.' + op} {', '.join(operands)} : {type.mlir}", *operands
        )

    def cast(self, op: str, value: str, source: Type, target: Type) -> str:
        return self.op(f"arith.{op} {value} : {source.mlir} to {target.mlir}", value)

    def test(self, predicate: str, type: Type, x: str, y: str | float) -> str:
        other = y if isinstance(y, str) else self.constant(y, type)
        return self.apply("cmpf" if type.kind in "fc" else "cmpi", type, predicate, x, other)

    def negate(self, condition: str) -> str:
        return self.apply("xori", BOOL, condition, self.constant(1, BOOL))

    def math(self, function: str, type: Type, *operands: str) -> str:
        return self.op(f'jit.math "{function}"({", ".join(operands)}) : {type.mlir}', *operands)

    def site(self, error: type[BaseException], *arguments: Any, is_template: bool = True) -> int:
        self.sites.append(Site(error, arguments, self.location, is_template))
        return len(self.sites) - 1

    def check(
        self, condition: str, value: str, type: Type, error: type[Exception], message: str
    ) -> str:
        site = self.site(error, message)
        return self.op(
            f"jit.check {condition}, {value} site {site} : {type.mlir}", condition, value
        )

    def fail(self, error: type[Exception], message: str) -> None:
        self.do(f"jit.fail site {self.site(error, message)}")

    def sources(self, names: Iterable[str]) -> set[str]:
        """All that these values are computed from, other than through memory."""
        found, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self._operands.get(name, ())
        return found

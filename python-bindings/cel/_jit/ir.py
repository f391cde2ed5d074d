"""Types, values, and the text of the function being printed."""

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core.emit import quote
from .._core.errors import Location
from .terms import Term, Terms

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


# A nested list is a place that may be filled later.
Lines: TypeAlias = "list[str | Lines]"


def text_of(lines: Lines) -> Iterator[str]:
    for line in lines:
        yield from [line] if isinstance(line, str) else text_of(line)


@dataclass(frozen=True)
class Setting:
    """What holds at the place in the function that is being printed."""

    # Stands for the innermost loop of the source.
    loop: object = None
    # The label for the loops that array operations become.
    nest: str | None = None
    # The value that each of these tags has on this path.
    decided: Mapping[str, int] = field(default_factory=dict)
    # How many of the printer's writes come before, unless all do.
    time: int | None = None
    # Collects the pairs of sizes that the loops take to be equal.
    doubts: dict[tuple[Term, Term], tuple[str, str]] | None = None
    is_cold: bool = False
    # The element that is about to be stored, and the memory's axes that the loops run along.
    target: "tuple[Array, set[int]] | None" = None


@dataclass(frozen=True)
class Formula:
    """How to compute the elements of a new array, which then may never need memory."""

    element: Callable[[Sequence[str]], Number]
    operands: "Sequence[Array]"
    # The names of the memories that it depends on.
    sources: frozenset[str]
    cost: int
    # Where the array was made.
    place: "Bookmark"


@dataclass(eq=False)
class Memory:
    """A memref. A complex one has a last axis of two parts."""

    name: str
    mlir: str
    type: Type
    shape: tuple[Number, ...] = ()
    # For arrays that overlap, which share a memref with one axis.
    offset: str | None = None
    strides: Sequence[str] = ()
    is_local: bool = False
    # The printer's count, and the loop, when it was made.
    birth: int = 0
    loop: object = None
    # Until the memref is needed.
    formula: Formula | None = None
    # For a copy of what NumPy may give as a view: the memories that it would share, and since when.
    original: tuple[frozenset[str], int] | None = None
    # Where paths have met, it is no memref, but stands for `options[tag]`.
    tag: str = ""
    options: "Sequence[Array]" = ()
    # The values of the tag for which the variable has not been assigned.
    unset: Sequence[int] = ()
    is_read_only: bool = False
    is_read: bool = False
    is_written: bool = False


class Axis(NamedTuple):
    """Position k along this is `start + k * step` along axis `source` of the memory.

    An axis that `None` has added has the source -1.
    """

    source: int
    size: Number
    start: Number | None = None
    # A constant, or a name.
    step: int | str = 1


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
        raise Unsupported("a whole array is used as a number")
    if not isinstance(x, Number):
        raise Unsupported(f"a {type(x).__name__} is used as a number")
    return x


class Site(NamedTuple):
    """Where compiled code can fail. A message is a template for two numbers."""

    error: type[BaseException]
    arguments: tuple[Any, ...]
    location: Location
    is_template: bool = True


class Bookmark(NamedTuple):
    """A place in the text, with the printer's state there."""

    lines: Lines
    setting: Setting
    location: Location
    label: str | None
    depth: int


class Printer:
    def __init__(self, location: Location) -> None:
        self.lines: Lines = []
        self.setting = Setting()
        # The name of the memory that each assignment so far has written.
        self.writes: list[str] = []
        # The originals of copies that are read in a later loop, which nothing may write any more.
        self.frozen: set[str] = set()
        self.sites: list[Site] = []
        self.location = location
        # What the current statement assigns, so that explanations can name it.
        self.label: str | None = None
        # For a comparison with what is a literal until a flag is set: that flag, and the result.
        self.first_tests: dict[str, tuple[Flag, str]] = {}
        # Arguments that are now 2**k or one less, with their values, and those taken for literals.
        self.masks: dict[str, int] = {}
        self.pinned: set[str] = set()
        self.terms = Terms(self.pinned)
        self._count = 0
        self.depth = 0
        self._operands: dict[str, tuple[str, ...]] = {}

    def mark(self) -> int:
        """A count above those of all names so far, and below those to come."""
        self._count += 1
        if self._count > MAX_LINES:
            raise Unsupported(f"the function needs more than {MAX_LINES} operations")
        return self._count

    def fresh(self) -> str:
        return f"%v{self.mark()}"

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
        self._operands[name], self.terms.texts[name] = operands, text
        self.do(f"{name} = {text}")
        return name

    def open(self, text: str, count: int) -> list[str]:
        """Starts an op with regions, and names its results."""
        names = [self.fresh() for _ in range(count)]
        self.lines.append(f"{', '.join(names)}{' = ' if names else ''}{text} {{")
        return names

    @contextmanager
    def into(self, lines: Lines) -> Iterator[None]:
        if self.depth == MAX_DEPTH:
            raise Unsupported(f"loops and branches nest more than {MAX_DEPTH} deep")
        outer, self.lines = self.lines, lines
        self.depth += 1
        try:
            yield
        finally:
            self.lines = outer
            self.depth -= 1

    @contextmanager
    def within(self, **changes: Any) -> Iterator[None]:
        outer, self.setting = self.setting, replace(self.setting, **changes)
        try:
            yield
        finally:
            self.setting = outer

    def bookmark(self) -> Bookmark:
        lines: Lines = []
        self.lines.append(lines)
        setting = replace(self.setting, time=len(self.writes))
        return Bookmark(lines, setting, self.location, self.label, self.depth)

    @contextmanager
    def back_at(self, place: Bookmark) -> Iterator[None]:
        now = self.lines, self.setting, self.location, self.label, self.depth
        self.lines, self.setting, self.location, self.label, self.depth = place
        try:
            yield
        finally:
            self.lines, self.setting, self.location, self.label, self.depth = now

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

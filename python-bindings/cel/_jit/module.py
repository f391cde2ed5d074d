"""Prints one version of a function: its arguments, its body and its results."""

import ast
import contextlib
from collections.abc import Collection, Sequence
from types import CellType
from typing import Any

import numpy as np

from . import arrays
from .casts import convert
from .definition import Place, Source
from .ir import INT, Array, Memory, Number, Printer, Type, Unsupported, text_of
from .merging import MISSING, Value
from .results import Results
from .scope import Entry
from .signature import MISALIGNED, READ_ONLY, SMALL, TANGLED, Argument
from .translate import Frame, static


class NeedsInput(Exception):
    """A global or a captured variable is data, and must be passed like an argument."""

    def __init__(self, place: Place) -> None:
        self.place = place


def look_up(place: Place) -> Any:
    holder, name = place
    if isinstance(holder, CellType):
        with contextlib.suppress(ValueError):
            return holder.cell_contents
        return MISSING
    return holder.get(name, MISSING) if isinstance(holder, dict) else getattr(holder, name)


def _is_data(value: object) -> bool:
    if type(value) is tuple:
        return any(isinstance(item, np.ndarray) for item in value)
    return isinstance(value, np.ndarray | float | complex | np.inexact)


class Module:
    """`symbolic` holds the words that the code must read at each call. The others are pinned."""

    def __init__(
        self,
        function: Source,
        words: Sequence[int],
        arguments: Sequence[Argument],
        inputs: Sequence[Place],
        symbolic: Collection[int],
    ) -> None:
        self.function, self.words, self.symbolic = function, words, symbolic
        self.arguments, self.inputs = arguments, inputs
        self.printer = Printer(function._location)
        self.entries: dict[ast.stmt | ast.expr, Entry] = {}
        self.bounds: list[str] = []
        self.watches: dict[tuple[int, str], tuple[Any, ...]] = {}
        self.pins: dict[int, int] = {}
        self.feeds: list[int] = []
        self.letters = ""
        self._parameters: list[str] = []
        self._integers: list[Argument] = []
        self._memories: dict[int, Memory] = {}
        self._values: list[Value] = []
        self._flat: set[int] = set()

    def read(self, place: Place) -> Value:
        for known, value in zip(self.inputs, self._values[-len(self.inputs) :], strict=False):
            if known[0] is place[0] and known[1] == place[1]:
                return value
        value = look_up(place)
        is_library = isinstance(place[0], dict) and place[0].get("__name__") in (
            "math",
            "cmath",
            "numpy",
        )
        if _is_data(value) and not is_library:
            raise NeedsInput(place)
        self.watch(place)
        if value is MISSING:
            raise Unsupported(f"`{place[1]}` is not defined")
        return static(value)

    def watch(self, place: Place) -> None:
        """This version is right only while the place holds what it does now, or stays empty."""
        value = look_up(place)
        self.watches[id(place[0]), place[1]] = place if value is MISSING else (*place, value)

    def _feed(self, position: int, type: str, attribute: str = "") -> str:
        self.feeds.append(position)
        self._parameters.append(f"%w{position}: {type}{attribute}")
        return f"%w{position}"

    def _static(self, position: int) -> int | str:
        if position in self.symbolic:
            self.feeds.append(position)
            return "?"
        self.pins[position] = self.words[position]
        return self.words[position]

    def _integer(self, position: int, is_small: bool = False) -> str:
        if position in self.symbolic:
            return self._feed(position, "index", " {jit.small}" * is_small)
        return self.printer.constant(self._static(position), INT)

    def _array(self, x: Argument) -> Array:
        p, group = self.printer, self.words[x.at + 2] // 4
        label = p.loc(x.name)
        if group in self._flat:
            first = self._memories.get(group)
            if self.words[x.at + 2] & MISALIGNED or (first and first.type.real != x.type.real):
                raise Unsupported(f"`{x.name}` shares memory with an array of another type")
            mlir = arrays.memref_type(x.type.real, ["?"])
            if not first:
                self._feed(x.at + 1, mlir, f" {label}")
                self.feeds.append(x.at)
            memory = Memory(f"%w{group + 1}", mlir, x.type, offset=self._integer(x.at + 3))
            memory.strides = [self._integer(k) for k in x.strides]
            sizes = [self._integer(k, bool(x.flags & SMALL)) for k in x.sizes]
        else:
            shared = self._memories.get(group) if not self.words[x.at + 2] & TANGLED else None
            if shared:
                memory = Memory(shared.name, shared.mlir, x.type)
            else:
                self.feeds.append(x.at + 1)
                mlir = arrays.memref_type(
                    x.type, *([self._static(k) for k in ks] for ks in (x.sizes, x.strides))
                )
                memory = Memory(f"%w{x.at + 1}", mlir, x.type)
                self._parameters.append(
                    f"{memory.name}: {mlir}{' {jit.small}' * (x.flags & SMALL)} {label}"
                )
            sizes = [
                p.op(f"memref.dim {memory.name}, {p.constant(axis, INT)} : {memory.mlir}")
                for axis in range(x.rank)
            ]
        for name, position in zip(sizes, x.sizes, strict=True):
            if position not in self.symbolic:
                p.terms.known[name] = self.words[position]
        memory.shape = tuple(Number(INT, (size,)) for size in sizes)
        memory.is_read_only = bool(x.flags & READ_ONLY)
        self._memories[x.at] = memory
        return arrays.whole(memory)

    def _bind(self, x: Argument) -> Value:
        if x.letter == "t":
            return tuple(map(self._bind, x.items))
        if x.letter == "a":
            return self._array(x)
        if x.letter == "o":
            if x.is_constant:
                return x.value
            if type(x.value) in (np.ndarray, np.memmap):
                Type.of(x.value.dtype)
                raise Unsupported(f"the strides of `{x.name}` are not whole elements")
            what = "too large" if type(x.value) is int else f"of type {type(x.value).__name__}"
            raise Unsupported(f"`{x.name}` is {what}")
        if x.type.kind in "fc":
            parts = tuple(self._feed(k, "f64") for k in range(x.at + 1, x.end))
            return convert(self.printer, Number(Type(x.type.kind), parts), x.type)
        self._integers.append(x)
        if x.at + 1 not in self.symbolic:
            self.printer.terms.arguments[f"%w{x.at + 1}"] = self.words[x.at + 1]
        is_long = type(x.value) is int and x.value >= 2**31 - 1 and x.at + 1 not in self.symbolic
        if is_long and 1 in (x.value.bit_count(), (x.value + 1).bit_count()):
            self.printer.masks[f"%w{x.at + 1}"] = x.value
        return convert(self.printer, Number(INT, (f"%w{x.at + 1}",)), x.type, checked=False)

    def print(self, assume: int, flat: Collection[int] = ()) -> None:
        """Prepares `text` and `decode`. Overlapping arrays share a flat memref if written to."""
        p = self.printer
        self._flat = set(flat)
        self._values = [self._bind(x) for x in self.arguments]
        count = len(self.arguments) - len(self.inputs)
        named = {
            x.name: value for x, value in zip(self.arguments[:count], self._values, strict=False)
        }
        result = Frame(self, self.function).run(named)
        results = Results(p, self._values[:count])
        self.decode, self.letters = results.decoder(result), results.letters
        self.returns = result is not None
        body, p.lines = p.lines, []
        bounds = p.sources(self.bounds) | p.pinned
        for x in self._integers:
            name = f"%w{x.at + 1}"
            if name in bounds and x.at + 1 not in self.symbolic:
                p.do(f"{name} = arith.constant {self._static(x.at + 1)} : index")
            else:
                self._feed(x.at + 1, "index", " {jit.small}" * (x.flags & SMALL))
        names, types = (", ".join(word[k] for word in results.words) for k in (0, 1))
        self._assume = assume
        self._function_text = "\n".join(
            [
                f"func.func @main({', '.join(self._parameters)}) -> ({types}) {{",
                *text_of([p.lines, body]),
                f"return {names} : {types}" if names else "return",
                "}",
            ]
        )

    def text(self, journal: bool = False) -> str:
        """With `journal`, the code records what it would overwrite."""
        attributes = f"{'jit.journal, ' * journal}jit.assume = {self._assume}"
        return f"module attributes {{{attributes}}} {{\n{self._function_text}\n}}\n"

    def find_updated(self) -> dict[int, str]:
        """The arrays that are written, and whose memory is also read, by their positions."""
        groups = {at: self.words[at + 2] // 4 for at in self._memories}
        read = {groups[at] for at, memory in self._memories.items() if memory.is_read}
        names = {x.at: x.name for argument in self.arguments for x in argument.leaves()}
        return {
            at: names[at]
            for at, memory in self._memories.items()
            if memory.is_written and groups[at] in read
        }

    def find_tangles(self) -> set[int]:
        """The groups of arrays that overlap, and in which one is written."""
        groups = {at: self.words[at + 2] for at in self._memories}
        written = {groups[at] // 4 for at, memory in self._memories.items() if memory.is_written}
        return {sharing // 4 for sharing in groups.values() if sharing & TANGLED} & written

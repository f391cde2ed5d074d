"""Reads the words that describe a call's arguments. `native/Signature.h` gives their layout."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .ir import Type

SMALL, READ_ONLY = 1, 2
TANGLED, MISALIGNED = 1, 2


@dataclass(frozen=True, eq=False)
class Argument:
    name: str
    value: Any
    # The position of its tag, and the position after its last word.
    at: int
    end: int
    letter: str
    type: Type
    rank: int
    flags: int
    items: "Sequence[Argument]" = ()

    @property
    def sizes(self) -> range:
        return range(self.at + 4, self.at + 4 + self.rank)

    @property
    def strides(self) -> range:
        return range(self.sizes.stop, self.end)

    @property
    def is_constant(self) -> bool:
        """Whether it is an object that compiled code can depend on by identity."""
        return self.value is None or callable(self.value) or isinstance(self.value, str | np.dtype)

    def leaves(self) -> "Iterator[Argument]":
        yield self
        for item in self.items:
            yield from item.leaves()


def read(words: Sequence[int], named: Sequence[tuple[str, Any]], at: int = 0) -> list[Argument]:
    arguments = []
    for name, value in named:
        letter, kind, size, rank, flags = words[at].to_bytes(5, "little")
        items: list[Argument] = []
        if chr(letter) == "t":
            items = read(words, [(f"{name}[{i}]", x) for i, x in enumerate(value)], at + 1)
            end = items[-1].end if items else at + 1
        else:
            end = at + {"a": 4 + 2 * rank, "s": 2 + (chr(kind) == "c"), "o": 3}[chr(letter)]
        arguments.append(
            Argument(name, value, at, end, chr(letter), Type(chr(kind), size), rank, flags, items)
        )
        at = end
    return arguments


def family(words: Sequence[int], arguments: Sequence[Argument]) -> dict[int, int]:
    """The words that decide types and aliasing, and so can never be symbolic."""
    positions = []
    for x in (leaf for argument in arguments for leaf in argument.leaves()):
        positions.append(x.at)
        if x.letter == "a":
            positions.append(x.at + 2)
        elif x.letter == "o":
            positions += range(x.at + 1, x.at + 2 + x.is_constant)
    return {position: words[position] for position in positions}


def unit_strides(words: Sequence[int], arguments: Sequence[Argument]) -> frozenset[int]:
    """Code for a stride that varies gathers, so arrays in another order get their own."""
    return frozenset(
        position
        for argument in arguments
        for x in argument.leaves()
        if x.letter == "a"
        for position in x.strides
        if words[position] == 1 + (x.type.kind == "c")
    )

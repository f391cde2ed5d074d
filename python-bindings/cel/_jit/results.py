"""How a function's result leaves the kernel as words, and becomes Python's objects again."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import arrays, elements
from .casts import convert
from .flags import cases_of, name_of
from .ir import BOOL, I64, INT, Array, Memory, Number, Printer, Type, Unsupported
from .merging import Value

# Builds a result from the kernel's words, and from the call's arguments, to which it may add.
Decoder: TypeAlias = Callable[[Iterator[Any], list[Any]], Any]


def _maker(type: Type) -> Callable[[Any], Any]:
    python = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
    return type.dtype.type if type.size else python[type.kind]


class Results:
    def __init__(self, printer: Printer, arguments: Sequence[Value]) -> None:
        self.printer = printer
        # The name and the type of each word, and a letter for each as `_native.Plan` wants.
        self.words: list[tuple[str, str]] = []
        self.letters = ""
        # The memory of each argument, and then of each local array that is returned.
        self._memories = [x.memory if isinstance(x, Array) else None for x in arguments]

    def _encode(self, x: Number, type: Type) -> None:
        for part in convert(self.printer, x, type, checked=False).parts:
            self.words.append((part, type.mlir))
            self.letters += type.mlir[0]

    def decoder(self, value: Value) -> Decoder:
        if isinstance(value, tuple):
            items = [self.decoder(item) for item in value]
            return lambda words, given: tuple([item(words, given) for item in items])
        if isinstance(value, Number):
            return self._number_decoder(value)
        if value is None or isinstance(value, str):
            return lambda words, given: value
        if not isinstance(value, Array):
            raise Unsupported("only numbers, arrays and tuples of them can be returned")
        memory = elements.keep(self.printer, value).memory
        base = self._memory_decoder(memory)
        return base if value == arrays.whole(memory) else self._view_decoder(value, base)

    def _memory_decoder(self, memory: Memory) -> Decoder:
        if memory.tag:
            self._encode(Number(INT, (memory.tag,)), INT)
            options = [self.decoder(option) for option in memory.options]

            def choose(words: Iterator[Any], given: list[Any]) -> Any:
                tag = next(words)
                return [option(words, given) for option in options][tag]

            return choose
        if memory in self._memories:
            position = self._memories.index(memory)
            return lambda words, given: given[position]
        names, time = memory.original or (frozenset(), 0)
        if any(x.startswith("%w") or x in self.printer.writes[time:] for x in names):
            raise elements.refuse_view()
        if not memory.is_local:
            raise Unsupported("a global array, or one from a tuple, cannot be returned")
        address = self.printer.op(
            f"memref.extract_aligned_pointer_as_index {memory.name} : {memory.mlir} -> index"
        )
        self._memories.append(memory)
        self.words.append((address, "index"))
        self.letters += "p"
        for size in memory.shape:
            self._encode(size, INT)
        rank, dtype = len(memory.shape), memory.type.dtype

        def decode(words: Iterator[Any], given: list[Any]) -> Any:
            block, shape = next(words), [max(next(words), 0) for _ in range(rank)]
            # An array that the call has not chosen may have been given no room.
            has_room = math.prod(shape) * dtype.itemsize <= block.size
            given.append(np.ndarray(shape if has_room else [0] * rank, dtype, block))
            return given[-1]

        return decode

    def _view_decoder(self, view: Array, base: Decoder) -> Decoder:
        zero = Number(INT, (self.printer.constant(0, INT),))
        fixed = [Number(INT, (at,)) for _, at in view.fixed]
        steps = [Number(INT, (arrays.step_name(self.printer, x.step),)) for x in view.axes]
        for x in (*fixed, *(axis.start or zero for axis in view.axes), *view.shape, *steps):
            self._encode(x, INT)
        sources = [source for source, _ in view.fixed] + [axis.source for axis in view.axes]
        along, part = [axis.source for axis in view.axes], view.part

        def decode(words: Iterator[Any], given: list[Any]) -> Any:
            array = base(words, given)
            array = array if part is None else array.imag if part else array.real
            starts = {source: next(words) for source in sources}
            shape = [max(next(words), 0) for _ in along]
            corner = array[(*(slice(starts[k], None) for k in range(array.ndim)), ...)]
            strides = [next(words) * (*array.strides, 0)[k] for k in along]
            return np.lib.stride_tricks.as_strided(corner, shape, strides, subok=True)

        return decode

    def _number_decoder(self, x: Number) -> Decoder:
        type, cases = x.type, cases_of(x)
        if x.literal is not None:
            constant = _maker(type)(x.literal)
            return lambda words, given: constant
        self._encode(Number(type, x.parts), Type(type.kind) if type.kind in "fc" else I64)
        for flag in x.flags:
            self._encode(Number(BOOL, (name_of(self.printer, flag),)), I64)
        makers = [_maker(case.type) for case in cases]

        def decode(words: Iterator[Any], given: list[Any]) -> Any:
            value = next(words)
            if type.kind in "uc":
                value = value % 2**64 if type.kind == "u" else complex(value, next(words))
            if not x.flags:
                return makers[0](value)
            k = sum(k * next(words) for k in range(1, len(cases)))
            if cases[k].literal is not None:
                return cases[k].literal
            return makers[k](value if cases[k].type.kind == "c" else value.real)

        return decode

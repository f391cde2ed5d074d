"""One rank's programs for an objective, and the shares of the parameters that they read."""

import dataclasses
import hashlib
import re
import weakref
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _native
from .._compile.parts import PARAMETER, RESULT, VARIABLE, Parts, slots
from .._compile.program import thread_count
from .._core.arrays import Array
from .._core.emit import Module, Slot
from .._core.errors import Error
from .._core.expression import R
from .._core.native import native
from .._core.stored import Source, Stored
from . import threads as thread_level
from . import writing
from .carrier import connect
from .ranks import Ranks
from .shares import WHOLE, Share

if TYPE_CHECKING:
    from .._native import Program

_LABEL = re.compile(r"^-?\d+:\d+:\d+(,\d+:\d+:\d+)?:")  # The cuts before a parameter's name.


class SharedParts(Parts):
    """All ranks must make the same calls. `module` has slots for this rank's shares."""

    is_shared = True

    def __init__(
        self,
        module: Module,
        parameters: Mapping[str, Source],
        ranks: Ranks,
        threads: int | None = None,
        gather: bool = False,
    ) -> None:
        super().__init__(module.text, dict(parameters), threads)
        self.ranks, self._gather = ranks, gather
        self.is_first = ranks.rank == 0
        self._default_threads = ranks.threads
        self._cuts: weakref.WeakValueDictionary[str, Array] = weakref.WeakValueDictionary()
        self._pieces: dict[str, _Piece] = {}

        fields = [*module.variables.values(), *module.parameters.values()]
        ranks.check_alike({slot.description: f"{slot.dtype} {slot.shape}" for slot in fields})
        whole = _Piece(self, module.text, [])
        self._check_values(module, parameters)
        self._axes = dict(zip(module.variables, whole.axes, strict=True))
        self._pieces["whole"] = whole
        self.shares = {
            name: Share.of(slot, self._axes[name], ranks, not gather)
            for name, slot in module.variables.items()
        }
        self.module = self._localize(module)

    def _check_values(self, module: Module, sources: Mapping[str, Source]) -> None:
        def expect() -> None:
            for name, slot in module.parameters.items():
                if name in sources:
                    self.ranks.expect_alike(slot.description, sources[name], slot.dtype)

        self.together(expect)

    def _localize(self, module: Module) -> Module:
        variables: dict[str, Slot] = {name: self.shares[name] for name in module.variables}
        results = module.results[:1] + list(variables.values()) if module.results else []
        return dataclasses.replace(module, variables=variables, results=results)

    def program(self, part: str) -> "Program":
        if part not in self._pieces:
            text, _ = self._sources[part]
            self._pieces[part] = _Piece(self, text, self._axes.values())
        return self._pieces[part].load(self.parameters, self._cuts)

    def load(self, module: Module, parameters: Mapping[str, Source]) -> tuple[Module, "Program"]:
        piece = _Piece(self, module.text, [self._axes[name] for name in module.variables])
        self._check_values(module, parameters)
        variables: dict[str, Slot] = {
            name: dataclasses.replace(self.shares[name], alone=True) for name in module.variables
        }
        return dataclasses.replace(module, variables=variables), piece.load(parameters, {})

    def bind(self, name: str, source: Source, slot: Slot) -> None:
        self.rebind({name: slot.check(source)})

    def rebind(self, arrays: Mapping[str, Source]) -> None:
        self.ranks.check_alike({"the parameters to bind": sorted(arrays)})
        self._check_values(self.module, arrays)
        for label in [label for label in self._cuts if _name(label) in arrays]:
            del self._cuts[label]
        for piece in self._pieces.values():
            piece.bind(self.parameters | dict(arrays), self._cuts, set(arrays))
        self.parameters |= arrays

    def compile(self, text: str) -> "Program":
        count = self._default_threads if self._threads is None else self._threads
        count = self.together(lambda: thread_level.check_count(thread_count(count)))
        program = self.together(lambda: native(_native.Program, text, count))
        connect(program, self.ranks)
        return program

    def together(self, action: Callable[[], R]) -> R:
        return self.ranks.together(action)

    def uninterrupted(self, action: Callable[[], R]) -> R:
        return self.ranks.uninterrupted(action)

    def any(self, *flags: bool) -> list[bool]:
        return self.ranks.any(*flags)

    def check_alike(self, facts: dict[str, object]) -> None:
        self.ranks.check_alike(facts)

    def publish(self, arrays: dict[str, Array], copy: bool) -> dict[str, Array]:
        if not self._gather:
            return super().publish(arrays, copy)
        return {name: self.shares[name].gather(array) for name, array in arrays.items()}

    def save(self, files: Mapping[str, Path], arrays: Mapping[str, Array]) -> None:
        writing.save(self.ranks, {files[k]: (self.shares[k], arrays[k]) for k in files})

    def try_saving(self, file: Path) -> None:
        writing.try_saving(self.ranks, file)


class _Piece:
    """This rank's share of one model. It is compiled when it is first needed."""

    def __init__(self, parts: SharedParts, text: str, axes: Iterable[int]) -> None:
        # The parts own their pieces, and a cycle would keep large arrays alive.
        self._parts: SharedParts = weakref.proxy(parts)
        ranks = parts.ranks
        options = f"ranks={ranks.size} rank={ranks.rank}"
        if fixed := ",".join(map(str, axes)):
            options += f" axes={fixed}"
        gradient = parts.together(lambda: parts.run_pass(text, "cel-gradient-pipeline"))
        digest = hashlib.sha256(gradient.encode()).hexdigest()[:12]
        ranks.check_alike({"their models": f"digest {digest}"})

        def distribute() -> tuple[str, str | None, dict[str, Any]]:
            try:
                main = parts.run_pass(gradient, f"cel-distribute{{{options}}}")
                parts.run_pass(main, "cel-place-checkpoints")
            except Error:  # Only the first text has the user's lines.
                passes = f"cel-gradient-pipeline,cel-distribute{{{options}}},cel-place-checkpoints"
                parts.run_pass(text, passes)
                raise
            attributes, setup = native(_native.read_attributes, main), None
            if "cel.setup" in attributes:
                setup = parts.run_pass(gradient, f"cel-distribute{{{options} setup=true}}")
            return main, setup, attributes

        self._main, self._setup, attributes = parts.together(distribute)
        self.axes: list[int] = attributes["cel.axes"]
        self._program: Program | None = None
        self._setup_reads: set[str] = set()

    def load(self, sources: Mapping[str, Source], cuts: "_Cuts") -> "Program":
        if self._program is None:
            program = self._parts.compile(self._main)
            self._fill(program, sources, cuts, None)
            self._program = program
        return self._program

    def bind(self, sources: Mapping[str, Source], cuts: "_Cuts", names: set[str]) -> None:
        if self._program is not None:
            self._fill(self._program, sources, cuts, names)

    def _fill(
        self,
        program: "Program",
        sources: Mapping[str, Source],
        cuts: "_Cuts",
        names: set[str] | None,
    ) -> None:
        """Binds what follows from the parameters `names`, or else from any."""
        arrays: dict[str, Array] = {}
        if self._setup and (names is None or names & self._setup_reads):
            arrays = {f"setup:{i}": x for i, x in enumerate(self._run_setup(self._setup, sources))}

        def take() -> None:
            for label, slot in slots(program, PARAMETER).items():
                if not label.startswith("setup:") and (names is None or _name(label) in names):
                    known = cuts.get(label)
                    arrays[label] = cuts[label] = (
                        self._cut(label, slot, sources) if known is None else known
                    )

        def bind() -> None:
            for label, array in arrays.items():
                native(program.bind, label, array)

        self._parts.together(take)
        self._parts.together(bind)

    def _run_setup(self, text: str, sources: Mapping[str, Source]) -> list[Array]:
        """Its program is not kept, as its buffers are as large as the data."""
        program, parts = self._parts.compile(text), self._parts
        wanted = slots(program, VARIABLE)
        reads = parts.ranks.comm.allgather({_name(label) for label in wanted})
        self._setup_reads = set().union(*reads)

        def run() -> list[Array]:
            shares = [self._cut(label, slot, sources) for label, slot in wanted.items()]
            results = [np.empty(slot.shape, slot.dtype) for slot in slots(program, RESULT).values()]
            parts.together(lambda: None)
            native(program.run, shares, results)
            return results

        return parts.together(run)

    def _cut(self, label: str, slot: Slot, sources: Mapping[str, Source]) -> Array:
        """An array that is left in its file can be compared only where ranks read all of it."""
        cut, name = _cut(label, slot, sources), _name(label)
        if isinstance(sources[name], Stored) and cut.shape == sources[name].shape:
            self._parts.ranks.expect_alike(f"parameter {name!r}", cut, slot.dtype)
        return cut


_Cuts = weakref.WeakValueDictionary[str, Array] | dict[str, Array]


def _name(label: str) -> str:
    return _LABEL.sub("", label)


def _cut(label: str, slot: Slot, sources: Mapping[str, Source]) -> Array:
    """Planes that are contiguous and of the right type are not copied."""
    name = _name(label)
    source = sources[name]
    kept = list(map(range, source.shape))
    for cut in reversed(label.removesuffix(f":{name}").split(",")):
        axis, begin, end = map(int, cut.split(":"))
        if axis != WHOLE:
            kept[axis] = kept[axis][begin:end]
    index = tuple(slice(planes.start, planes.stop) for planes in kept)
    return np.require(np.asarray(source[index]), slot.dtype, ("C", "A"))

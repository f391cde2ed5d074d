"""A jitted function: its compiled versions, and when to make another."""

import functools
import os
import re
import threading
import warnings
from collections.abc import Callable, Collection, Sequence
from types import FunctionType, MethodType
from typing import Any, Generic, NamedTuple, ParamSpec, Self, TypeVar, cast, overload

from .. import _native
from .._core.errors import Error, Location, error, without_place
from .._core.expression import Expression
from .._core.native import native
from . import signature
from .definition import Place, Source
from .explanation import describe
from .ir import OutOfRange, Site, Unsupported
from .merging import MISSING
from .module import Module, NeedsInput, look_up
from .pickling import reduce, twin
from .signature import Argument

P = ParamSpec("P")
R = TypeVar("R")

# A function is compiled for this many sets of sizes before those that change become symbolic.
STATIC_VERSIONS = 2
MAX_VERSIONS = 64
MAX_INPUTS = 128
FAILED_ALLOCATION = -2


class JitWarning(UserWarning, RuntimeWarning):
    """A function that `cel.jit` cannot compile is running in the interpreter."""

    __module__ = "cel"


class _Version(NamedTuple):
    """`_native.dispatch` reads the first six."""

    plan: Any
    loops: Any
    # Places, each with the object that must be there, if any must.
    watches: tuple[tuple[Any, ...], ...]
    finish: Callable[..., Any] | None
    fail: Callable[..., Any] | None
    # Compiles the code that finds out what a call will overwrite.
    rehearsal: Callable[[], Any] | None
    pins: dict[int, int]
    assume: int
    explanation: Callable[[], str]
    # The objects whose addresses are pinned.
    kept: list[object]

    def fits(self, words: Sequence[int]) -> bool:
        return all(k < len(words) and words[k] == word for k, word in self.pins.items()) and all(
            look_up(watch[:2]) is (*watch, MISSING)[2] for watch in self.watches
        )


@functools.lru_cache(maxsize=128)
def _compile(text: str, threads: int, cpu: str) -> Any:
    """Functions that are composed anew for each use share their code."""
    return native(_native.Loops, text, threads, cpu)


class Function(Source, Generic[P, R]):
    """What `cel.jit` returns. `py_func` is the function as it was written."""

    __name__: str
    __qualname__: str

    def __init__(
        self,
        function: Callable[P, R],
        strict: bool,
        threads: int,
        cpu: str,
        symbolic: Collection[str],
    ) -> None:
        # First, as a function that wraps a jitted one has copied all its attributes.
        functools.update_wrapper(self, function)
        super().__init__(cast(FunctionType, function))
        self.py_func = function
        self._twin = twin(self, self.__qualname__)
        self._strict, self._threads, self._cpu = strict, threads, cpu
        self._symbolic = frozenset(symbolic)
        parameters = self._signature.parameters
        for name in symbolic:
            if (
                not (match := re.fullmatch(r"(\w+)(\.shape\[\d+\])?", name))
                or match[1] not in parameters
            ):
                raise error(
                    f"symbolic names an argument, or a size like 'a.shape[0]', not {name!r}"
                )
        self._disabled = os.environ.get("CEL_DISABLE_JIT", "") not in ("", "0")
        self._state: tuple[tuple[_Version, ...], tuple[Place, ...]] = ((), ())
        self._history: dict[object, list[Sequence[int]]] = {}
        self._warned: set[str] = set()
        self._lock = threading.RLock()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        options = (self._strict, self._threads, self._cpu, self._symbolic)
        return reduce(self, self.__qualname__, self._twin, *options)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<cel.jit function {self.__qualname__}>"

    def _arrange(self, given: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        """One value for each parameter, in order."""
        if len(given) <= self._arity:
            names = self._function.__code__.co_varnames[len(given) : self._arity]
            defaults = ((MISSING,) * len(names) + (self._function.__defaults__ or ()))[
                -len(names) or None :
            ]
            rest = [
                named.get(name, default) for name, default in zip(names, defaults, strict=False)
            ]
            if all(x is not MISSING for x in rest) and all(name in names for name in named):
                return (*given, *rest)
        bound = self._signature.bind(*given, **named)
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def _interpret(self, *arguments: Any) -> Any:
        bound = self._signature.bind_partial()
        bound.arguments.update(zip(self._signature.parameters, arguments, strict=True))
        return self._function(*bound.args, **bound.kwargs)

    def __call__(self, *given: P.args, **named: P.kwargs) -> R:
        arguments: tuple[Any, ...] = given
        if self._function.__code__ is not self._code:
            self._read()
        if named or len(given) != self._arity:
            if any(isinstance(x, Expression) for x in (*given, *named.values())):
                return cast(R, self._raise_stencil(given, named))
            arguments = self._arrange(given, named)
        versions, inputs = self._state
        result = _native.dispatch(versions, inputs, arguments)
        while result is NotImplemented:
            if any(isinstance(x, Expression) for x in arguments):
                return cast(R, self._raise_stencil(given, named))
            if self._disabled:
                return self.py_func(*given, **named)
            with self._lock:
                if self._state[0] is versions and self._add_version(arguments).loops is None:
                    break
                versions, inputs = self._state
            result = _native.dispatch(versions, inputs, arguments)
        else:
            return result  # type: ignore[no-any-return]
        return self.py_func(*given, **named)

    def _raise_stencil(self, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        from .stencils import raise_stencil

        return raise_stencil(self, given, named)

    def explain(self, *given: P.args, **named: P.kwargs) -> str:
        """What became of each loop for these arguments, and why. The function is not run."""
        if self._disabled:
            return f"{self.__name__} runs in the interpreter, as CEL_DISABLE_JIT is set"
        if self._function.__code__ is not self._code:
            self._read()
        arguments = self._arrange(given, named)
        with self._lock:
            versions, inputs = self._state
            words = _native.describe(inputs, arguments)
            version = next((x for x in versions if x.fits(words)), None)
            return (version or self._add_version(arguments)).explanation()

    def _choose_symbolic(self, words: Sequence[int], arguments: Sequence[Argument]) -> set[int]:
        key = (
            tuple(signature.family(words, arguments).items()),
            signature.unit_strides(words, arguments),
        )
        if len(self._history) > MAX_VERSIONS:
            self._history.clear()
        seen = self._history.setdefault(key, [])
        seen[STATIC_VERSIONS + 8 :] = []
        symbolic: set[int] = set()
        if len(seen) >= STATIC_VERSIONS:
            symbolic = {k for old in seen for k, word in enumerate(words) if old[k] != word}
        for x in arguments:
            if x.letter != "a":
                symbolic |= set(range(x.at, x.end)) if x.name in self._symbolic else set()
                continue
            for axis, size in enumerate(x.sizes):
                if {x.name, f"{x.name}.shape[{axis}]"} & self._symbolic:
                    # So are the strides that step over that axis.
                    symbolic |= {size, *(k for k in x.strides[:axis] if k not in key[1])}
        self._seen = seen
        return symbolic

    def _translate(
        self, values: tuple[Any, ...]
    ) -> tuple[Module, dict[int, int], int, Unsupported | None]:
        versions, inputs = self._state
        if len(inputs) > MAX_INPUTS:
            versions, inputs = (), ()
        flat: set[int] = set()
        while True:
            words = _native.describe(inputs, values)
            named = [*zip(self._signature.parameters, values, strict=True)]
            arguments = signature.read(words, named + [(x[1], look_up(x)) for x in inputs])
            # A version that fits has just failed one of its assumptions.
            assume = min([3, *(x.assume for x in versions if x.fits(words))]) - 1
            module = Module(self, words, arguments, inputs, self._choose_symbolic(words, arguments))
            problem = None
            try:
                module.print(max(assume, 0), flat)
                if module.find_tangles() - flat:
                    flat = module.find_tangles()
                    continue
            except NeedsInput as need:
                inputs = (*inputs, need.place)
                continue
            except Unsupported as found:
                problem = found
            except RecursionError:
                problem = Unsupported("an expression nests too deeply")
            if assume == 2 and not problem:
                self._seen.append(words)
            self._state = (versions, inputs)
            return module, signature.family(words, arguments), assume, problem

    def _add_version(self, values: tuple[Any, ...]) -> _Version:
        module, pins, assume, problem = self._translate(values)
        kept: list[object] = [
            (type(x.value), x.value if x.is_constant else None)
            for argument in module.arguments
            for x in argument.leaves()
            if x.letter == "o"
        ]
        watches, name = tuple(module.watches.values()), self.__name__
        try:
            loops = None if problem else _compile(module.text(), self._threads, self._cpu)
        except Error as refusal:
            # An unknown CPU is the caller's mistake. Anything else is a limit of the compiler.
            if self._cpu:
                raise
            loops, problem = None, Unsupported(without_place(refusal))
        if loops is None:
            text = self._decline(module.printer.location, str(problem))
            plan = _native.Plan(list(pins.items()), [], "", [], [])
            version = _Version(
                plan, None, watches, self._interpret, None, None, pins, 0, lambda: text, kept
            )
        else:
            pins |= module.pins
            decode, sites, nests = module.decode, module.printer.sites, module.entries
            restarts = [k for k in loops.sites() if k >= 0 and sites[k].error is OutOfRange]
            saved = module.find_updated() if restarts and not self._strict else {}
            journal = module.text(journal=True) if saved else ""
            varies = any(k in module.symbolic for k in module.feeds if k in _sized(module))
            head = [f"{name}, compiled for {'symbolic' if varies else 'these'} sizes and bounds"]
            if saved:
                names = ", ".join(f"`{x}`" for x in saved.values())
                head.append(
                    f"  each call keeps what it overwrites in {names}, as"
                    f" line {sites[restarts[0]].location.line} may need the interpreter"
                )

            def fail(site: int, first: int, second: int, arguments: tuple[Any, ...]) -> Any:
                if site == FAILED_ALLOCATION:
                    raise MemoryError(f"{name} cannot allocate {first} elements of {second} bytes")
                return self._fail(sites[site], (first, second), arguments)

            version = _Version(
                _native.Plan(
                    list(pins.items()), module.feeds, module.letters, restarts, list(saved)
                ),
                loops,
                watches,
                (lambda words, given: decode(iter(words), [*given])) if module.returns else None,
                fail,
                functools.cache(lambda: _compile(journal, self._threads, self._cpu)),
                pins,
                assume,
                lambda: describe([*head], loops.notes(), nests, self._location.file),
                kept,
            )
        versions, inputs = self._state
        self._state = ((*versions[1 - MAX_VERSIONS :], version), inputs)
        return version

    def _decline(self, location: Location, problem: str) -> str:
        if self._strict:
            raise Error(f"{location}: {self.__name__} cannot be compiled: {problem}")
        text = f"{location}: {self.__name__} runs in the interpreter: {problem}"
        if text not in self._warned:
            self._warned.add(text)
            warnings.warn_explicit(text, JitWarning, location.file, location.line)
        return text

    def _fail(self, site: Site, details: tuple[int, int], arguments: tuple[Any, ...]) -> Any:
        if not site.is_template:
            failure = site.error(*site.arguments)
            failure.add_note(f"raised at {site.location}")
            raise failure
        message = site.arguments[0].format(*details)
        if site.error is not OutOfRange:
            raise site.error(f"{site.location}: {message}")
        if self._strict:
            raise OverflowError(f"{site.location}: {message}")
        # What it reads is as it was, and it will write the rest again.
        self._decline(site.location, message)
        return self._interpret(*arguments)


def _sized(module: Module) -> set[int]:
    """The words that a static version would pin."""
    bounds = module.printer.sources(module.bounds)
    leaves = [x for argument in module.arguments for x in argument.leaves()]
    words = {k for x in leaves if x.letter == "a" for k in range(x.at + 3, x.end)}
    return words | {x.at + 1 for x in leaves if x.letter == "s" and f"%w{x.at + 1}" in bounds}


@overload
def jit(
    function: Callable[P, R],
    /,
    *,
    strict: bool = ...,
    threads: int | None = ...,
    cpu: str | None = ...,
    symbolic: Collection[str] = ...,
) -> Function[P, R]: ...
@overload
def jit(
    *,
    strict: bool = ...,
    threads: int | None = ...,
    cpu: str | None = ...,
    symbolic: Collection[str] = ...,
) -> Callable[[Callable[P, R]], Function[P, R]]: ...
def jit(
    function: Any = None,
    /,
    *,
    strict: bool = False,
    threads: int | None = None,
    cpu: str | None = None,
    symbolic: Collection[str] = (),
) -> Any:
    """Compiles a function of loops over NumPy arrays to vector code on all cores.

    Results are the interpreter's, but that floating-point sums over loops may be regrouped and
    fused. A function outside the subset runs in the interpreter with a `JitWarning`, or
    with `strict` raises `cel.Error`. `f.explain(*args)` says what became of each loop.

    The code is specialised on sizes and loop bounds until they keep changing. `symbolic` names
    those to leave open from the start: integers (`"n"`), arrays (`"a"`) or axes (`"a.shape[0]"`).
    `threads` and `cpu` are as for `cel.compile`.
    """
    if threads is not None and not (type(threads) is int and 1 <= threads <= 1024):
        raise error(f"threads must be an integer from 1 to 1024, not {threads!r}")
    if function is None:
        return functools.partial(jit, strict=strict, threads=threads, cpu=cpu, symbolic=symbolic)
    if isinstance(function, Function):
        function = function.py_func
    if not isinstance(function, FunctionType):
        raise error(f"jit takes a Python function, not {type(function).__name__}")
    names = [symbolic] if isinstance(symbolic, str) else symbolic
    return Function(function, strict, threads or 0, cpu or "", names)

"""Compiles expressions and calls the compiled code."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, overload

from numpy.typing import ArrayLike

from .._core.arrays import Array, empty, integer
from .._core.emit import Module, emit
from .._core.errors import Error, error
from .._core.expression import Expression, Kind, Operand, P, R
from .._core.leaves import field
from .rules import Rules, attach

if TYPE_CHECKING:
    from os import PathLike

    from .._native import Program

MAX_THREADS = 1024


def native(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Calls into the compiler or the runtime, and gives their errors a place in user code."""
    try:
        return function(*args, **kwargs)
    except ValueError as cause:
        from .. import _native

        if not isinstance(cause, _native.Error):
            raise
        text = str(cause)
        raise (Error(text) if re.match(r".+:\d+:\d+: ", text) else error(text)) from None


def emit_objective(
    f: Expression, *, double: bool = False, rules: Rules = None, fit: bool = True
) -> tuple[Module, dict[str, Array]]:
    if not isinstance(f, Expression):
        raise error(f"an objective must be an expression, not {type(f).__name__}")
    if f.shape:
        raise error(f"an objective must be a scalar, not shape {f.shape}; use cel.norm2 or cel.sum")
    if f._kind is not Kind.REAL:
        raise error(f"an objective must be real, not {f._kind}; use cel.norm2, cel.abs or cel.real")
    module, parameters = emit([f], objective=True, double=double, fit=fit)
    module = attach(module, rules)
    if not module.variables:
        raise error("the objective depends on no variable")
    return module, parameters


def kept(rules: Rules) -> Rules:
    """Rules that can be read twice, and pickled."""
    return (
        list(rules) if isinstance(rules, Iterable) and not isinstance(rules, str | bytes) else rules
    )


def thread_count(threads: int | None) -> int:
    from .. import _native

    count = _native.default_threads() if threads is None else integer(threads, "threads", 1)
    if threads is not None and count > MAX_THREADS:
        raise error(f"threads must be at most {MAX_THREADS}, not {count}")
    return count


def load(
    module: Module,
    parameters: dict[str, Array],
    threads: int | None = None,
    cpu: str = "",
    plan: bool = True,
) -> "Program":
    from .. import _native

    program = native(_native.Program, module.text, thread_count(threads), cpu, plan)
    for name, array in parameters.items():
        native(program.bind, name, array)
    return program


def run(module: Module, program: "Program", arguments: list[Array]) -> list[Array]:
    results = [empty(slot.shape, slot.dtype) for slot in module.results]
    native(program.run, arguments, results)
    return results


class KernelTime(NamedTuple):
    kernel: str
    calls: int
    seconds: float


class Binding(NamedTuple):
    """A parameter's array. Each `bind` makes a new record, even of the same array."""

    array: Array


class Objective:
    """A compiled objective, as `cel.compile` returns it.

    A copy, or one that was pickled, has the parameters as they were bound then, and its own `bind`.
    """

    _gathers = True

    def __init__(
        self,
        f: Expression,
        *,
        threads: int | None = None,
        rules: Rules = None,
        dispatcher: bool = False,
        cpu: str = "",
        plan: bool = True,
        double: bool = False,
    ) -> None:
        self._expression, self._rules = f, kept(rules)
        self._options: dict[str, Any] = {
            "threads": threads,
            "dispatcher": dispatcher,
            "cpu": cpu,
            "plan": plan,
        }
        self._module, parameters = emit_objective(f, rules=self._rules, double=double)
        self._load(parameters, **self._options)

    def _load(
        self,
        parameters: dict[str, Array],
        threads: int | None,
        dispatcher: bool,
        cpu: str,
        plan: bool,
    ) -> None:
        from .parts import Parts

        if dispatcher and threads is None:
            threads = max(thread_count(None) - 1, 1)
        self._program = load(self._module, parameters, threads, cpu, plan)
        self._program.set_dispatcher(bool(dispatcher))
        self._parameters, self._threads = parameters, threads
        self._parts = Parts(self._module.text, parameters, threads, whole=self._program)
        self._bindings = {name: Binding(parameters[name]) for name in self._module.named}

    def __getstate__(self) -> tuple[Any, ...]:
        return self._expression, self._rules, self._options, self._module, dict(self._parameters)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """Compiles for this machine and its cores."""
        self._expression, self._rules, self._options, self._module, arrays = state
        slots = self._module.parameters
        self._load({name: slots[name].fit(x) for name, x in arrays.items()}, **self._options)

    def _in_double(self) -> "Objective":
        """The same expression and options, as if every variable had 64 bits."""
        return Objective(self._expression, rules=self._rules, double=True, **self._options)

    def value_and_grad(self, /, **variables: ArrayLike) -> tuple[float, dict[str, Array]]:
        """The value, and the gradient in each variable: df/dRe + i df/dIm if it is complex."""
        value, *gradients = run(self._module, self._program, self._module.arguments(variables))
        return float(value), dict(zip(self._module.variables, gradients, strict=True))

    def bind(self, /, **parameters: ArrayLike) -> None:
        """Replaces named parameters, or tells the objective that their arrays have changed."""
        self._check_named(parameters)
        arrays = {name: self._module.parameters[name].fit(v) for name, v in parameters.items()}
        for name, array in arrays.items():
            self._parts.bind(name, array, self._module.parameters[name])
            self._note_binding(name)

    def _note_binding(self, name: str) -> None:
        # The adapters hold on to earlier dicts.
        self._bindings = self._bindings | {name: Binding(self._parts.parameters[name])}

    def _check_named(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._module.named:
                known = ", ".join(map(repr, self._module.named)) or "none"
                raise error(f"unknown parameter {name!r}; the parameters are: {known}")

    @property
    def shares(self) -> dict[str, tuple[slice, ...]]:
        """The index of this rank's share of each variable. One process has all of each."""
        return {name: (slice(None),) * len(s.shape) for name, s in self._module.variables.items()}

    def export(
        self,
        directory: "str | PathLike[str]",
        *,
        name: str | None = None,
        triple: str | None = None,
        cpu: str | None = None,
        threads: int | None = None,
    ) -> None:
        """Writes NAME.mlir, .o, .h, .cmake and .data, and the runtime, for a C program.

        `name` defaults to the directory's, `triple` and `cpu` to this machine's, and `threads`
        to the objective's. NAME.data holds the parameters as they are bound now.
        """
        from .export import export

        threads = self._threads if threads is None else threads
        export(self._module.text, self._parameters, directory, name, threads, triple, cpu)

    def explain(self) -> str:
        """The plan that the compiler chose, in a few lines."""
        return self._program.explain()

    def profile(self, /, **variables: ArrayLike) -> list[KernelTime]:
        """Times one call: (kernel, calls, seconds summed over threads), slowest first."""
        results = [empty(slot.shape, slot.dtype) for slot in self._module.results]
        rows = native(self._program.profile, self._module.arguments(variables), results)
        return sorted((KernelTime(*row) for row in rows), key=lambda row: -row.seconds)

    def __repr__(self) -> str:
        return f"<cel objective of {', '.join(self._module.variables)}>"


def compile(
    f: Expression,
    *,
    threads: int | None = None,
    rules: Rules = None,
    dispatcher: bool = False,
    comm: object = None,
    gather: bool = True,
) -> Objective:
    """Compiles a real scalar expression and its gradient.

    `threads` defaults to OMP_NUM_THREADS, or else to the usable cores. `rules` are PDLL rewrite
    rules to add to the built-in ones, each a path or text. With `dispatcher`, the calling thread
    only hands out work to `threads` others, whose default is then one fewer.

    With `comm`, an mpi4py communicator, its ranks divide the work and must all make the same
    calls. Gradients and solutions come back whole or, unless `gather`, as this rank's `shares`.
    """
    if comm is not None:
        from .._mpi import DistributedObjective

        return DistributedObjective(f, comm, threads, rules, dispatcher, gather)
    return Objective(f, threads=threads, rules=rules, dispatcher=dispatcher)


def emit_fields(
    f: Operand | Sequence[Operand], fit: bool = True
) -> tuple[Module, dict[str, Array]]:
    roots = [field(x) for x in f] if isinstance(f, tuple | list) else [field(f)]  # type: ignore[arg-type]
    if not roots:
        raise error("there is nothing to evaluate")
    return emit(roots, objective=False, fit=fit)


Values: TypeAlias = Mapping[str, ArrayLike] | None


def named_values(at: Values, variables: dict[str, ArrayLike]) -> dict[str, ArrayLike]:
    if not isinstance(at, Mapping | None):
        raise error(f"give variables by name, as in x=value, not as a {type(at).__name__}")
    return {**(at or {}), **variables}


@overload
def evaluate(f: Expression, at: Values = None, /, **variables: ArrayLike) -> Array: ...
@overload
def evaluate(
    f: Sequence[Expression], at: Values = None, /, **variables: ArrayLike
) -> tuple[Array, ...]: ...
def evaluate(
    f: Expression | Sequence[Expression], at: Values = None, /, **variables: ArrayLike
) -> Array | tuple[Array, ...]:
    """The value of a field as an array. A tuple or list of fields gives a tuple of arrays."""
    module, parameters = emit_fields(f)
    arguments = module.arguments(named_values(at, variables))
    results = run(module, load(module, parameters), arguments)
    return tuple(results) if isinstance(f, tuple | list) else results[0]

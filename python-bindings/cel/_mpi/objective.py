"""What `cel.compile` returns when it is given a communicator."""

import contextlib
import math
from collections.abc import Iterator
from typing import NoReturn

from numpy.typing import ArrayLike

from .._compile.objective import Objective
from .._compile.profile import Profile
from .._compile.program import emit_objective
from .._compile.rules import Rules, kept
from .._core.arrays import Array, empty
from .._core.errors import error
from .._core.expression import Expression
from .._core.native import native
from .._core.stored import Source, as_source
from .parts import SharedParts
from .ranks import Ranks
from .threads import any_thread_may_call


class DistributedObjective(Objective):
    _parts: SharedParts

    def __init__(
        self,
        f: Expression,
        comm: object,
        threads: int | None,
        rules: Rules,
        dispatcher: bool,
        gather: bool,
        double: bool = False,
    ) -> None:
        ranks = Ranks.of(comm)
        self._expression, self._rules, self._gathers = f, kept(rules), gather
        self._options = {"comm": comm, "threads": threads, "dispatcher": dispatcher}
        # With a dispatcher, a worker would call MPI. The bits are the same without one.
        dispatcher = bool(dispatcher) and any_thread_may_call()
        if dispatcher and threads is None:
            threads = max(ranks.threads - 1, 1)
        with ranks.turn():
            self._serial = next(ranks.serials)
            ranks.announce("compile")
            module, sources = ranks.together(
                lambda: emit_objective(f, rules=self._rules, fit=False, double=double)
            )
            ranks.check_alike({"gather": bool(gather)})
            self._parts = SharedParts(module, sources, ranks, threads, gather)
            self._module, self._program = self._parts.module, self._parts.program("whole")
        self._program.set_dispatcher(dispatcher)
        self._threads = threads or ranks.threads
        self._bindings = {}
        for name in module.named:
            self._note_binding(name)

    def __getstate__(self) -> NoReturn:
        raise error("a distributed objective cannot be pickled or copied; its expression can")

    def _in_double(self) -> Objective:
        return DistributedObjective(
            self._expression, rules=self._rules, gather=self._gathers, double=True, **self._options
        )

    @contextlib.contextmanager
    def _call(self, method: str) -> Iterator[None]:
        with self._parts.ranks.turn():
            self._parts.ranks.announce(f"{method} of objective {self._serial}")
            yield

    @property
    def shares(self) -> dict[str, tuple[slice, ...]]:
        rank = self._parts.ranks.rank
        return {name: share.index(rank) for name, share in self._parts.shares.items()}

    def _arrays(self, variables: dict[str, ArrayLike]) -> tuple[list[Array], list[Array]]:
        module = self._module
        return self._parts.together(
            lambda: (module.arguments(variables), [empty(s.shape, s.dtype) for s in module.results])
        )

    def value_and_grad(self, /, **variables: ArrayLike) -> tuple[float, dict[str, Array]]:
        with self._call("value_and_grad"):
            arguments, results = self._arrays(variables)
            native(self._program.run, arguments, results)
            if self._module.coordinates and math.isnan(results[0]):
                self._parts.together(lambda: self._module.check_coordinates(variables))
            gradients = dict(zip(self._module.variables, results[1:], strict=True))
            return float(results[0]), self._parts.publish(gradients, copy=False)

    def profile(self, /, **variables: ArrayLike) -> Profile:
        with self._call("profile"):
            rows = native(self._program.profile, *self._arrays(variables))
        return self._annotate(rows)

    def bind(self, /, **parameters: ArrayLike) -> None:
        def check() -> dict[str, Source]:
            self._check_named(parameters)
            slots = self._module.parameters
            sources = {
                name: slots[name].check(as_source(value, slots[name].description))
                for name, value in parameters.items()
            }
            self._module.check_coordinates(sources)
            return sources

        with self._call("bind"):
            self._parts.rebind(self._parts.together(check))
            for name in parameters:
                self._note_binding(name)

    def explain(self) -> str:
        ranks = self._parts.ranks
        lines = [f"rank {ranks.rank} of {ranks.size} holds:"]
        for name, index in self.shares.items():
            parts = (":" if s.start is None else f"{s.start}:{s.stop}" for s in index)
            lines.append(f"  {name}[{', '.join(parts)}]" if index else f"  {name}")
        return "\n".join([*lines, super().explain()])

    def export(self, *args: object, **kwargs: object) -> NoReturn:
        raise error("a distributed objective cannot be exported; compile it without comm")

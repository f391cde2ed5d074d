"""What `cel.compile` returns when it is given a communicator."""

from typing import NoReturn

from numpy.typing import ArrayLike

from .._arrays import Array, empty
from .._errors import error
from .._expression import Expression
from .._objective import KernelTime, Objective, emit_objective, native
from .._rules import Rules
from .._stored import Source, as_source
from .parts import SharedParts
from .ranks import Ranks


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
    ) -> None:
        ranks = Ranks.of(comm)
        module, sources = ranks.together(lambda: emit_objective(f, rules=rules, fit=False))
        ranks.check_alike({"gather": bool(gather)})
        default = ranks.threads
        if dispatcher and threads is None:
            threads = max(default - 1, 1)
        self._expression = f
        self._parts = SharedParts(module, sources, ranks, threads, gather)
        self._module, self._program = self._parts.module, self._parts.program("whole")
        self._program.set_dispatcher(bool(dispatcher))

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
        arguments, results = self._arrays(variables)
        native(self._program.run, arguments, results)
        gradients = dict(zip(self._module.variables, results[1:], strict=True))
        return float(results[0]), self._parts.publish(gradients, copy=False)

    def profile(self, /, **variables: ArrayLike) -> list[KernelTime]:
        rows = native(self._program.profile, *self._arrays(variables))
        return sorted((KernelTime(*row) for row in rows), key=lambda row: -row.seconds)

    def bind(self, /, **parameters: ArrayLike) -> None:
        def check() -> dict[str, Source]:
            self._check_named(parameters)
            slots = self._module.parameters
            return {
                name: slots[name].check(as_source(value, slots[name].description))
                for name, value in parameters.items()
            }

        self._parts.rebind(self._parts.together(check))

    def explain(self) -> str:
        ranks = self._parts.ranks
        lines = [f"rank {ranks.rank} of {ranks.size} holds:"]
        for name, index in self.shares.items():
            parts = (":" if s.start is None else f"{s.start}:{s.stop}" for s in index)
            lines.append(f"  {name}[{', '.join(parts)}]" if index else f"  {name}")
        return "\n".join([*lines, super().explain()])

    def export(self, *args: object, **kwargs: object) -> NoReturn:
        raise error("a distributed objective cannot be exported; compile it without comm")

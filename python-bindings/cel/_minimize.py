"""Checks a problem and hands it to the runtime's solvers."""

import enum
import functools
import math
import numbers
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, copy, integer
from ._emit import Module, Slot
from ._errors import Error, error
from ._expression import Expression
from ._history import History
from ._objective import Objective, emit_objective, native
from ._parts import VARIABLE, Parts, slots
from ._rules import Rules
from ._stored import as_source

if TYPE_CHECKING:
    from os import PathLike

    from ._checkpoint import Checkpoint
    from ._native import Outcome

Bounds: TypeAlias = Mapping[str, tuple[ArrayLike | None, ArrayLike | None]]
_Step: TypeAlias = Callable[[int, float], bool] | None

METHODS = ("auto", "lbfgs", "cg", "fista", "primal-dual")  # As in CelMethod.
_SPELLINGS = {name.replace("-", ""): name for name in METHODS} | {
    "lbfgsb": "lbfgs",
    "conjugategradient": "cg",
    "conjugategradients": "cg",
}


class Stop(enum.IntEnum):
    """Why a solve ended, with the values of `CelStop` in C. The first two are successes."""

    CONVERGED = 0
    PRECISION_FLOOR = 1
    ITERATION_LIMIT = 2
    NON_FINITE_START = 3
    NO_DESCENT = 4
    CALLBACK = 5
    INTERRUPTED = 6
    SINGULAR = 7


@dataclass(frozen=True, eq=False)
class Iterate:
    """The point `x` and its value `fun` after `nit` iterations."""

    x: dict[str, Array] = field(repr=False)
    fun: float
    nit: int


@dataclass(frozen=True, eq=False)
class Result(Iterate):
    """The best point found, why the solver stopped, and its number of evaluations.

    `history` has an array for "fun" and for each recorded term, with a value for each iteration.
    """

    success: bool
    message: str
    nfev: int
    method: str
    history: dict[str, Array] = field(repr=False)
    stop: Stop
    _duals: list[Array] = field(repr=False)


Start: TypeAlias = Mapping[str, ArrayLike] | ArrayLike | Result


def minimize(
    f: Expression | Objective,
    x0: Start,
    *,
    bounds: Bounds | None = None,
    method: str | None = None,
    max_iterations: int = 1000,
    tolerance: float | None = None,
    callback: Callable[[Iterate], object] | None = None,
    history: bool | Mapping[str, Expression] = False,
    progress: bool = True,
    rules: Rules = None,
    checkpoint: "str | PathLike[str] | None" = None,
    checkpoint_interval: float = 60,
) -> Result:
    """Minimizes an expression or a compiled objective from the values `x0`, which it leaves alone.

    `x0` maps names to values. It may also be a lone variable's array, or an earlier result to go
    on from. `bounds` maps real variables to (lower, upper); each side is None, a scalar or an
    array. `method` is "lbfgs", "cg", "fista" or "primal-dual"; by default the objective's
    structure decides. `callback` gets an object with `x`, `fun` and `nit` after each iteration,
    and stops the solver by returning True or raising StopIteration. `history` is True to record
    each term of the objective, or a dict of scalar expressions to record. A progress bar is drawn
    on a terminal, unless `progress` is false. `rules` are as in `cel.compile`.

    With `checkpoint`, a folder, the point is saved there every `checkpoint_interval` seconds. A
    solve that finds one there goes on from it instead of `x0`, and one that ends removes it.
    """
    if isinstance(f, Objective):
        if rules:
            raise error("this objective is compiled already; give the rules to cel.compile")
        module, parts, f = f._module, f._parts, f._expression
    else:
        module, parameters = emit_objective(f, rules=rules)
        parts = Parts(module.text, parameters)

    def run() -> Result:
        saver = None
        if checkpoint is not None:
            from ._checkpoint import Checkpoint

            saver = Checkpoint(checkpoint, checkpoint_interval, module, parts)
        solve = Solve(module, parts, x0, bounds, max_iterations, tolerance, saver)
        records = History(history, f, solve.x, module.named, parts)
        solve.resume(method)
        result = solve.run(method, callback, records, progress)
        if saver and result.stop is not Stop.INTERRUPTED:
            saver.clear()
        return result

    return parts.together(run)


class Solve:
    """A checked problem, with the point that the solver will move."""

    def __init__(
        self,
        module: Module,
        parts: Parts,
        x0: Start,
        bounds: Bounds | None,
        max_iterations: int,
        tolerance: float | None = None,
        checkpoint: "Checkpoint | None" = None,
    ) -> None:
        self._parts, self._tolerance, self._checkpoint = parts, tolerance, checkpoint
        self._limit = min(integer(max_iterations, "max_iterations", 0), 2**62)
        if tolerance is not None and not (
            isinstance(tolerance, numbers.Real) and 0 <= tolerance < 1
        ):
            raise error(f"tolerance must be at least 0 and less than 1, not {tolerance!r}")
        self._duals: list[Array] = []
        if isinstance(x0, Result):
            self._duals = x0._duals
            x0 = x0.x
        if not isinstance(x0, Mapping):
            if len(module.variables) > 1:
                raise error(
                    f"x0 must map the variables {', '.join(map(repr, module.variables))} to "
                    f"values, not be a {type(x0).__name__}"
                )
            x0 = dict.fromkeys(module.variables, x0)
        self._done = 0
        start = zip(module.variables, module.arguments(dict(x0)), strict=True)
        self.x = {name: copy(array, array.dtype) for name, array in start}
        for name, array in self.x.items():
            if not np.isfinite(array).all():
                raise error(
                    f"the start of variable {name!r} is not finite: it holds NaN or infinity"
                )
        self._lower, self._upper = _bounds(module, {} if bounds is None else bounds)
        parts.check_alike(
            {
                "the iteration limit": self._limit,
                "the tolerance": tolerance,
                "which bounds are given": [x is not None for x in self._lower + self._upper],
                "having a checkpoint": checkpoint is not None,
            }
        )

    def resume(self, method: str | None) -> None:
        """Goes to the checkpoint's point, if it has one."""
        if self._checkpoint is None:
            return
        chosen = _method(method)
        self._parts.check_alike({"the method": chosen})
        self._checkpoint.restore(self.x, lambda: self._solve(chosen, 0, None)["fun"])
        if done := self._checkpoint.done:
            self._done, self._limit, self._duals = done, max(self._limit - done, 0), []

    def run(
        self,
        method: str | None = None,
        callback: Callable[[Iterate], object] | None = None,
        history: History | None = None,
        progress: bool = True,
    ) -> Result:
        from tqdm import tqdm

        chosen = _method(method)
        if callback is not None and not callable(callback):
            raise error(f"callback must be a function, not {type(callback).__name__}")
        parts, checkpoint = self._parts, self._checkpoint
        records = history or History(False, None, {}, (), parts)
        parts.check_alike({"the method": chosen})
        (watched,) = parts.any(callback is not None)

        def ask(iterate: Iterate) -> bool:
            try:
                answer = callback and callback(iterate)
            except StopIteration:
                return True
            return answer is True or answer is np.True_

        hidden = None if progress and parts.is_first else True
        with tqdm(total=self._limit, desc="minimize", disable=hidden) as bar:

            def observe(iteration: int, value: float) -> bool:
                records.record(value)
                bar.set_postfix_str(f"f={value:.7g}", refresh=False)
                bar.update()
                if not watched:
                    return False
                return ask(Iterate(parts.publish(self.x, True), value, self._done + iteration))

            def step(iteration: int, value: float) -> bool:
                wish = parts.together(lambda: observe(iteration, value))
                stop, due = parts.any(wish, bool(checkpoint and checkpoint.is_due()))
                if checkpoint and due:
                    checkpoint.save(self.x, iteration, value)
                return stop

            outcome = self._solve(chosen, self._limit, step)
            bar.total = outcome["nit"]
        used = METHODS[outcome["method"]]
        return Result(
            parts.publish(self.x, False),
            outcome["fun"],
            self._done + outcome["nit"],
            outcome["success"],
            outcome["message"],
            outcome["nfev"],
            used,
            records.finish(outcome["nit"], outcome["fun"]),
            Stop(outcome["stop"]),
            self._duals,
        )

    def _solve(self, method: str, limit: int, step: _Step) -> "Outcome":
        # Only the runtime sees the sign of a weight that is data.
        return self._call(method, limit, step) or self._solve("lbfgs", limit, step)

    def _call(self, method: str, limit: int, step: _Step) -> "Outcome | None":
        parts, structure = self._parts, self._parts.structure
        split = "penalty" in structure and method not in ("lbfgs", "cg")
        # Otherwise the structure describes only a part of what the solver sees.
        known = structure if split or "penalty" not in structure else frozenset()
        penalty = parts.program("penalty") if split else None
        # Proximal steps take one scale for each variable, so a lone one needs no diagonal.
        proximal = split or method in ("fista", "primal-dual")
        scaled = "least_squares" in known and limit and (len(self.x) > 1 or not proximal)

        fields = slots(penalty, VARIABLE) if penalty else {}
        wanted = [(s.shape, s.dtype) for name, s in fields.items() if name.startswith("cel.dual.")]
        if wanted == [(dual.shape, dual.dtype) for dual in self._duals]:
            self._duals = [dual.copy() for dual in self._duals]
        else:
            self._duals = [np.zeros(shape, dtype) for shape, dtype in wanted]
        program = parts.program("smooth" if split else "whole")
        diagonal = parts.program("diagonal") if scaled else None
        solve = functools.partial(
            native,
            program.minimize,
            list(self.x.values()),
            self._lower,
            self._upper,
            max_iterations=limit,
            tolerance=self._tolerance,
            callback=step,
            method=METHODS.index(method),
            quadratic="quadratic" in known,
            separable="separable" in known,
            penalty=penalty,
            diagonal=diagonal,
            duals=self._duals,
            needs_convex=method != "auto",
        )
        return parts.uninterrupted(solve)


def _method(name: str | None) -> str:
    if name is None:
        return "auto"
    found = _SPELLINGS.get(re.sub("[-_ ]", "", name.lower())) if isinstance(name, str) else None
    if found is None:
        raise error(f"the method is one of {', '.join(map(repr, METHODS[1:]))}, not {name!r}")
    return found


def _bounds(module: Module, bounds: Bounds) -> tuple[list[Array | None], list[Array | None]]:
    if not isinstance(bounds, Mapping):
        raise error(f"bounds must map variable names to pairs, not be a {type(bounds).__name__}")
    lower: dict[str, Array | None] = dict.fromkeys(module.variables)
    upper = lower.copy()
    for name, pair in bounds.items():
        if name not in module.variables:
            raise error(f"bounds were given for the unknown variable {name!r}")
        slot = module.variables[name]
        if slot.dtype.kind == "c":
            raise error(f"variable {name!r} is complex, so it cannot have bounds")
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise error(f"the bounds of {name!r} must be a pair (lower, upper)")
        low = lower[name] = _bound(pair[0], slot, f"the lower bound of {name!r}", math.inf)
        high = upper[name] = _bound(pair[1], slot, f"the upper bound of {name!r}", -math.inf)
        if low is not None and high is not None and (low > high).any():
            raise error(f"the lower bound of {name!r} exceeds its upper bound")
    return list(lower.values()), list(upper.values())


def _bound(value: ArrayLike | None, slot: Slot, what: str, infeasible: float) -> Array | None:
    if value is None:
        return None
    source = as_source(value, what)
    try:
        array = slot.broadcast(source)
    except Error:
        raise
    except ValueError:
        whole = slot.whole_shape
        raise error(f"{what} has shape {source.shape}, which does not fit {whole}") from None
    if np.isnan(array).any() or (array == infeasible).any():
        raise error(f"{what} holds NaN or {infeasible}")
    with np.errstate(over="ignore"):  # Beyond the range of float32 is no bound at all.
        return Slot(slot.shape, slot.dtype, what).fit(array)

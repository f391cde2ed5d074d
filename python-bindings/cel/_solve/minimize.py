"""Checks a problem and hands it to the runtime's solvers."""

import math
import numbers
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, NamedTuple, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._compile.devices import CPU, Placed, check_same, read_device
from .._compile.methods import METHODS, read_method
from .._compile.objective import Objective
from .._compile.parts import TYPES, Parts
from .._compile.program import emit_objective
from .._compile.rules import Rules
from .._core.arrays import Array, integer
from .._core.emit import Module, Slot
from .._core.errors import Error, error
from .._core.expression import Expression
from .._core.native import native
from .._core.stored import as_source
from .history import History
from .prox import Prox, proximal_map
from .result import Iterate as Iterate
from .result import Result as Result
from .result import Stop as Stop

if TYPE_CHECKING:
    from os import PathLike

    from tqdm import tqdm

    from .._native import Outcome, Solver
    from .checkpoint import Checkpoint

Bounds: TypeAlias = Mapping[str, tuple[ArrayLike | None, ArrayLike | None]]
_Step: TypeAlias = Callable[[int, float], bool] | None

Start: TypeAlias = Mapping[str, ArrayLike] | ArrayLike | Result


def minimize(
    f: Expression | Objective,
    x0: Start,
    *,
    device: object = None,
    bounds: Bounds | None = None,
    method: str | None = None,
    max_iterations: int = 1000,
    tolerance: float | None = None,
    callback: Callable[[Iterate], object] | None = None,
    history: bool | Mapping[str, Expression] = False,
    progress: bool = True,
    prox: Prox | None = None,
    rules: Rules = None,
    checkpoint: "str | PathLike[str] | None" = None,
    checkpoint_interval: float = 60,
) -> Result:
    """Minimizes an expression or a compiled objective from the values `x0`, which it leaves alone.

    `x0` maps names to values. It may also be a lone variable's array, or an earlier result to go
    on from. `bounds` maps real variables to (lower, upper); each side is None, a scalar or an
    array. `method` is "lbfgs", "cg", "fista", "primal-dual", "lm" or "gauss-newton"; by default
    the objective's structure decides. `callback` gets an object with `x`, `fun` and `nit` after
    each iteration, and stops the solver by returning True or raising StopIteration. `history` is
    True to record each term of the objective, or a dict of scalar expressions to record. A
    progress bar is drawn on a terminal, unless `progress` is false. `rules` are as in
    `cel.compile`, and so is `device`, which defaults to a compiled objective's or else the CPU.
    The solution stays on a GPU if the start was given there.

    `prox` maps variables to the proximal maps of further terms, or to denoisers. Each is called as
    `function(array, step)`, and returns an array.

    With `checkpoint`, a folder, the point is saved there every `checkpoint_interval` seconds. A
    solve that finds one there goes on from it instead of `x0`, and one that ends removes it.
    """
    if isinstance(f, Objective):
        if rules:
            raise error("this objective is compiled already; give the rules to cel.compile")
        check_same(device, f._device)
        module, parts, f = f._module, f._parts, f._expression
    else:
        module, parameters = emit_objective(f, rules=rules, fit=False)
        parts = Parts.of(module, parameters, CPU if device is None else read_device(device))

    def run() -> Result:
        saver = None
        if checkpoint is not None:
            from .checkpoint import Checkpoint

            saver = Checkpoint(checkpoint, checkpoint_interval, module, parts)
        solve = Solve(module, parts, x0, bounds, max_iterations, tolerance, saver, prox)
        records = History(history, f, solve.x, module.named, parts)
        solve.resume(method)
        result = solve.run(method, callback, records, progress)
        if saver and result.stop is not Stop.INTERRUPTED:
            saver.clear()
        return result

    return parts.together(run)


class _Arrays(NamedTuple):
    """What only some methods give."""

    duals: list[Array]
    stops: Array | None
    errors: list[Array]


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
        prox: Prox | None = None,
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
        device = parts.device
        self._keeps = device.keeps(x0.values())
        start = zip(module.variables, module.arguments(dict(x0), device.fit), strict=True)
        self.x: dict[str, Placed] = {name: device.copy(array) for name, array in start}
        for name, array in self.x.items():
            if not np.isfinite(np.asarray(array)).all():
                raise error(
                    f"the start of variable {name!r} is not finite: it holds NaN or infinity"
                )
        self._lower, self._upper = _bounds(module, {} if bounds is None else bounds)
        self._prox = (
            None if prox is None or prox == {} else proximal_map(parts, prox, self.x, self._keeps)
        )
        parts.check_alike(
            {
                "the iteration limit": self._limit,
                "the tolerance": tolerance,
                "which bounds are given": [x is not None for x in self._lower + self._upper],
                "having a checkpoint": checkpoint is not None,
            }
        )

    def will_fit(self, method: str | None) -> bool:
        """Whether the solve starts by Levenberg-Marquardt."""
        return self._solver(read_method(method)).problems is not None

    def resume(self, method: str | None) -> None:
        """Goes to the checkpoint's point, if it has one."""
        if self._checkpoint is None:
            return
        chosen = read_method(method)
        self._parts.check_alike({"the method": chosen})
        self._checkpoint.restore(self.x, lambda: self._solve(chosen, 0, None)[0]["fun"])
        if done := self._checkpoint.done:
            self._done, self._limit, self._duals = done, max(self._limit - done, 0), []

    def run(
        self,
        method: str | None = None,
        callback: Callable[[Iterate], object] | None = None,
        history: History | None = None,
        progress: bool = True,
    ) -> Result:
        chosen = read_method(method)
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

        with _bar(self._limit) if progress and parts.is_first else nullcontext() as bar:

            def observe(iteration: int, value: float) -> bool:
                records.record(value)
                if bar is not None:
                    bar.set_postfix_str(f"f={value:.7g}", refresh=False)
                    bar.update()
                if not watched:
                    return False
                return ask(Iterate(self._publish(True), value, self._done + iteration))

            def step(iteration: int, value: float) -> bool:
                wish = parts.together(lambda: observe(iteration, value))
                stop, due = parts.any(wish, bool(checkpoint and checkpoint.is_due()))
                if checkpoint and due:
                    checkpoint.save(self.x, iteration, value)
                return stop

            outcome, arrays = self._solve(chosen, self._limit, step)
            if bar is not None:
                bar.total = outcome["nit"]
        stop, message = Stop(outcome["stop"]), outcome["message"]
        stops = np.array(stop, np.uint8) if arrays.stops is None else arrays.stops
        if stops.size > 1 and (failures := np.count_nonzero(stops > Stop.PRECISION_FLOOR)):
            message += f" ({failures} of {stops.size} problems are not solved)"
        return Result(
            self._publish(False),
            outcome["fun"],
            self._done + outcome["nit"],
            outcome["success"],
            message,
            outcome["nfev"],
            METHODS[outcome["method"]],
            records.finish(outcome["nit"], outcome["fun"]),
            stop,
            stops,
            dict(zip(self.x, arrays.errors, strict=True)) if arrays.errors else None,
            arrays.duals,
            dict(zip(self.x, zip(self._lower, self._upper, strict=True), strict=True)),
            self._prox is not None,
        )

    def _give(self, array: Placed) -> Placed:
        """Brings it to the host, unless the start was on the device."""
        return array if self._keeps else np.asarray(array)

    def _publish(self, copy: bool) -> dict[str, Placed]:
        arrays = {name: self._give(array) for name, array in self.x.items()}
        return self._parts.publish(arrays, copy and self._keeps)

    def _solver(self, method: str) -> "Solver":
        return self._parts.solver(method, self._prox is not None)

    def _solve(self, method: str, limit: int, step: _Step) -> tuple["Outcome", _Arrays]:
        """The dual variables start from an earlier result's, if those fit."""
        parts, solver = self._parts, self._solver(method)
        device = parts.device
        rows = native(solver.describe_duals, parts.program)
        wanted = [(shape, np.dtype(TYPES[code])) for _, code, shape in rows]
        if wanted == [(dual.shape, dual.dtype) for dual in self._duals]:
            duals = [device.copy(dual) for dual in self._duals]
        else:
            duals = [device.zeros(shape, dtype) for shape, dtype in wanted]
        stops, errors = None, []
        if solver.problems is not None:
            stops = np.empty(solver.problems, np.uint8)
            errors = [device.empty(array.shape, array.dtype) for array in self.x.values()]
        lower, upper = (
            [x if x is None else device.fit(Slot(x.shape, x.dtype), x) for x in side]
            for side in (self._lower, self._upper)
        )
        # Ranks answer Ctrl-C at once while this compiles, and later only between iterations.
        parts.program(solver.main)
        outcome = parts.uninterrupted(
            lambda: native(
                solver.minimize,
                parts.program,
                list(self.x.values()),
                lower,
                upper,
                max_iterations=limit,
                tolerance=self._tolerance,
                callback=step,
                duals=duals,
                stops=stops,
                errors=errors,
                prox=self._prox,
            )
        )
        if METHODS[outcome["method"]] != "lm":
            stops, errors = None, []
        return outcome, _Arrays(list(map(self._give, duals)), stops, list(map(self._give, errors)))


def _bar(limit: int) -> "tqdm[NoReturn]":
    from tqdm import tqdm

    return tqdm(total=limit, desc="minimize", disable=None)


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
        sides = (len(pair),) if isinstance(pair, tuple | list) else getattr(pair, "shape", ())
        if sides != (2,):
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

"""Runs a reconstruction's solves, one after another, within one limit of iterations."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from ..._compile.devices import Device
from ..._compile.objective import Objective
from ..._core.arrays import Array
from ..._core.expression import Expression
from ..._solve.minimize import Iterate, Result, Stop, minimize

if TYPE_CHECKING:
    from tqdm import tqdm

_PLANNED = 400  # Enough iterations for every round in full, and for the last to settle.


class Solver:
    """Under a low `limit`, all solves are cut in proportion."""

    def __init__(self, limit: int, tolerance: float, bar: "tqdm[NoReturn]", device: Device) -> None:
        self._left, self._share, self._bar = limit, min(limit / _PLANNED, 1), bar
        self._tolerance, self._device = tolerance, device
        self._results: list[Result] = []
        self._interrupted: Result | None = None

    def compile(self, f: Expression) -> Objective:
        return Objective(f, device=self._device)

    def solve(
        self, objective: Objective, start: Mapping[str, Array], iterations: int | None = None
    ) -> dict[str, Array]:
        """Without `iterations`, it may take all that are left."""

        def advance(_: Iterate) -> None:
            self._bar.update()

        wanted = self._left if iterations is None else int(iterations * self._share)
        result = minimize(
            objective,
            start,
            max_iterations=min(wanted, self._left),
            tolerance=self._tolerance,
            callback=None if self._bar.disable else advance,
            progress=False,
        )
        self._left -= result.nit
        self._results.append(dataclasses.replace(result, x={}))
        if result.stop is Stop.INTERRUPTED:  # Later solves only pass the point on.
            self._left, self._interrupted = 0, self._results[-1]
        return result.x

    def result(self, x: dict[str, Array], constant: float) -> Result:
        """The last solve's value plus `constant`, and the counts of all."""
        results = self._results
        return dataclasses.replace(
            self._interrupted or results[-1],
            x=x,
            fun=results[-1].fun + constant,
            nit=sum(result.nit for result in results),
            nfev=sum(result.nfev for result in results),
            history={"fun": np.concatenate([r.history["fun"] for r in results]) + constant},
        )

"""What a solve gives back."""

import enum
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import error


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
    `stops` has a `Stop` for each of the independent problems that the method "lm" has solved; for
    the other methods the objective is one problem.
    """

    success: bool
    message: str
    nfev: int
    method: str
    history: dict[str, Array] = field(repr=False)
    stop: Stop
    stops: Array = field(repr=False)
    _errors: dict[str, Array] | None = field(repr=False)
    _duals: list[Array] = field(repr=False)
    _bounds: dict[str, tuple[Array | None, Array | None]] = field(repr=False)
    _has_prox: bool = field(repr=False)

    @property
    def converged(self) -> Array:
        """Whether each of the independent problems is solved."""
        return np.asarray(self.stops <= Stop.PRECISION_FLOOR)

    @property
    def standard_errors(self) -> dict[str, Array]:
        """An array like each variable. It is NaN at an active bound, and where a fit failed."""
        if self._errors is None:
            raise error(f"only the method 'lm' gives standard errors, and this was {self.method!r}")
        return self._errors

    def plot(self, axes: Any = None) -> Any:
        """Draws how far each entry of `history` was from its last value, and returns the axes."""
        if axes is None:
            from matplotlib import pyplot

            axes = pyplot.figure(layout="constrained").add_subplot()
        for name, values in self.history.items():
            iterations = np.arange(self.nit - len(values), self.nit) + 1
            distance = np.ma.masked_equal(abs(values - values[-1:]), 0)
            # A pair of dollar signs would start a formula.
            axes.plot(iterations, distance, label=name.replace("$", r"\$"))
        axes.set(xlabel="iteration", ylabel="distance from the last value", title=self.method)
        if any(np.ptp(values) > 0 for values in self.history.values() if len(values)):
            axes.set_yscale("log")
        axes.legend(axes.lines, [line.get_label() for line in axes.lines], fontsize="small")
        return axes

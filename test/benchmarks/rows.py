"""The benchmark's table: each row is a ratio of two measurements, with its target."""

import importlib
import pkgutil
import statistics
from collections.abc import Callable
from dataclasses import dataclass

import suites


@dataclass(frozen=True)
class Run:
    """One process."""

    contender: str  # a key of worker.CONTENDERS, or "module:function"
    problem: tuple  # a function in problems.py and its arguments, or that function's arguments
    threads: int = 2
    tuned: bool = True  # whether a peer gets the allocator settings
    cached: bool = False  # whether the code cache is warm
    needs: tuple[str, ...] = ()  # PyPI's packages; with any, it runs in the peers' environment
    packages: tuple[str, ...] = ()  # Debian's
    label: str = ""  # its name, if that is not the contender's

    @property
    def name(self) -> str:
        return self.label or self.contender.rpartition(":")[2]


@dataclass(frozen=True)
class Quantity:
    """`key` combined over the runs, by default to the least, times `scale`."""

    runs: tuple[Run, ...]
    key: str = "seconds"
    scale: float = 1
    combine: Callable[[list[float]], float] = min


@dataclass(frozen=True)
class Row:
    name: str
    label: str
    numerator: Quantity
    denominator: Quantity | float
    at_least: bool
    target: float


def ratio_rows(
    group: str, label: str, runs: tuple[Run, ...], least: float, mean: float, **higher: float
) -> list[Row]:
    """For runs that each compare CEL with its peers, and give "ratio" and everyone's "times".

    `higher` has the runs whose own target is above `least`.
    """

    def row(name, runs, target, combine=min):
        return Row(f"{group}/{name}", label, Quantity(runs, "ratio", 1, combine), 1.0, True, target)

    return [
        *(row(run.name, (run,), higher.get(run.name, least)) for run in runs),
        row("mean", runs, mean, statistics.geometric_mean),
        row("least", runs, least),
    ]


def table(quick: bool) -> list[Row]:
    names = (module.name for module in pkgutil.iter_modules(suites.__path__))
    modules = (importlib.import_module(f"suites.{name}") for name in names)
    return [row for module in modules if hasattr(module, "rows") for row in module.rows(quick)]

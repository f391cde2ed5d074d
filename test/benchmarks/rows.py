"""The benchmark's table: each row is a ratio of two measurements, with its target."""

import importlib
import pkgutil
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

    @property
    def name(self) -> str:
        return self.contender.rpartition(":")[2]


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


def table(quick: bool) -> list[Row]:
    names = (module.name for module in pkgutil.iter_modules(suites.__path__))
    modules = (importlib.import_module(f"suites.{name}") for name in names)
    return [row for module in modules if hasattr(module, "rows") for row in module.rows(quick)]

"""What the printer of loops needs from the translation of the function around them."""

import ast
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeAlias

from .._core.errors import Location
from .definition import Place
from .ir import Number, Printer
from .merging import Value, Variables
from .source import Statement

# A line of the explanation: its number, its place, the loops around it, and whether it is a loop.
Entry: TypeAlias = tuple[int, Location, int, bool]


class Context(Protocol):
    """What the functions inlined in one version share."""

    printer: Printer
    entries: dict[ast.stmt | ast.expr, Entry]
    # The values that loop bounds are computed from.
    bounds: list[str]

    def read(self, place: Place) -> Value: ...
    def watch(self, place: Place) -> None: ...


class Scope(Protocol):
    """One function's variables, and the means to print its statements. `Frame` implements it."""

    context: Context
    p: Printer
    depth: int
    # The printer's count when the function was entered.
    birth: int
    variables: Variables

    def block(self, statements: Iterable[Statement]) -> None: ...
    def assign(self, target: ast.expr, value: Value) -> None: ...
    def evaluate(self, node: ast.expr) -> Value: ...
    def listed(self, node: ast.expr) -> Value: ...
    def explained(self, node: ast.stmt, is_loop: bool) -> str: ...
    def condition(self, node: ast.expr) -> Number: ...
    def either(self, test: Number, yes: Callable[[], Value], no: Callable[[], Value]) -> Value: ...
    def scoped(self, body: Callable[[], None], outputs: Sequence[str]) -> Variables: ...

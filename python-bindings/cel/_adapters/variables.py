"""The variables of a field, and new variables for its tangents and cotangents."""

from collections.abc import Iterable, Sequence

from .._core.errors import error
from .._core.expression import Expression, Kind, topological
from .._core.leaves import variable


def variables_of(y: object) -> dict[str, Expression]:
    if not isinstance(y, Expression):
        raise error(f"expected an expression, not {type(y).__name__}")
    if y._kind is Kind.BOOL:
        raise error("expected a real or complex field, not a mask")
    return {x._attrs["name"]: x for x in topological([y]) if x._op == "variable"}


def variables_like(fields: Sequence[Expression], taken: Iterable[Expression]) -> list[Expression]:
    """A new variable for each field, whose name is longer than any under `taken`."""
    longest = max(len(x._attrs.get("name", "")) for x in topological(taken))
    stem = "direction".ljust(longest, "'")
    return [variable(f"{stem}{i}", y.shape, y.dtype) for i, y in enumerate(fields)]

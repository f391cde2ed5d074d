"""Stencils: a pointwise function of neighbours at fixed offsets, traced once."""

from collections.abc import Callable, Sequence
from typing import Any, overload

from .._core.arrays import integers
from .._core.errors import error
from .._core.expression import MAX_ELEMENTS, Expression, Operand, topological
from .._core.leaves import align, broadcast, common_shape, field

BOUNDARIES = ("zero", "periodic", "clamp", "reflect", "interior")


class _Neighbours(Expression):
    """What a stencil function gets for one input. Without an index, it is the centre."""

    def __init__(self, source: Expression, scope: object) -> None:
        super().__init__("tap", (source,), source.shape, source._kind, offsets=())
        self._scope = scope
        self._taps: dict[tuple[int, ...], Expression] = {}

    def __getitem__(self, index: Any) -> Expression:
        offsets = integers(index, "a stencil offset")
        if len(offsets) > self.ndim:
            raise error(f"{len(offsets)} offsets are too many for shape {self.shape}")
        if any(abs(offset) > MAX_ELEMENTS for offset in offsets):
            raise error(f"stencil offsets are at most 2**48 in size, not {offsets}")
        if offsets not in self._taps:
            tap = Expression("tap", self._operands, self.shape, self._kind, offsets=offsets)
            tap._scope = self._scope
            self._taps[offsets] = tap
        return self._taps[offsets]


@overload
def stencil(
    function: Callable[..., tuple[Operand, ...]],
    *fields: Operand,
    boundary: str | Sequence[str] = ...,
) -> tuple[Expression, ...]: ...
@overload
def stencil(
    function: Callable[..., Operand], *fields: Operand, boundary: str | Sequence[str] = ...
) -> Expression: ...
def stencil(
    function: Callable[..., Any], *fields: Operand, boundary: str | Sequence[str] = "zero"
) -> Expression | tuple[Expression, ...]:
    """Applies `function` at each point of the fields. A tuple of results gives a tuple of fields.

    In `function`, `u[i, j]` is the neighbour at those offsets along the last axes. Any other
    array or expression that it uses is broadcast to the grid and read at the centre.

    `boundary` is "zero", "periodic", "clamp", "reflect" or "interior", or one of these for each
    axis that the offsets address.
    """
    if not callable(function) or not fields:
        raise error("stencil takes a function and then at least one field")
    inputs = align([field(value) for value in fields])
    shape, scope = inputs[0].shape, object()
    if not shape:
        raise error("a stencil needs a field with at least one axis")
    neighbours = [_Neighbours(x, scope) for x in inputs]
    returned = function(*neighbours)
    several = isinstance(returned, tuple | list)
    if returned is None or (several and not returned):
        raise error("the stencil function returned nothing")
    outputs = [field(value) for value in (returned if several else [returned])]
    for output in outputs:
        if common_shape(output.shape, shape) != shape:
            raise error(f"the stencil function returned shape {output.shape} on a grid of {shape}")
    outputs = [broadcast(output, shape) for output in outputs]

    def is_inner(node: Expression) -> bool:
        return node._scope is scope and node._op != "tap"

    nodes = topological(outputs, is_inner)
    body = [node for node in nodes if is_inner(node) or node._op == "constant"]
    taps = [node for node in nodes if not is_inner(node) and node._op != "constant"]
    taps = taps or [neighbours[0]]
    sources = [tap._operands[0] if tap._scope is scope else tap for tap in taps]
    offsets = [tap._attrs["offsets"] if tap._scope is scope else () for tap in taps]
    boundaries = _boundaries(boundary, max(1, *map(len, offsets)), len(shape))
    zipped = Expression(
        "stencil_zip",
        sources,
        shape,
        outputs[0]._kind,
        offsets=[[0] * (len(boundaries) - len(offset)) + list(offset) for offset in offsets],
        boundaries=boundaries,
        taps=taps,
        body=body,
        outputs=outputs,
        name=getattr(function, "__name__", "function"),
    )
    results = tuple(
        Expression("result", (zipped,), shape, output._kind, index=i)
        for i, output in enumerate(outputs)
    )
    return results if several else results[0]


def offset_along(axis: int, rank: int, step: int) -> tuple[int, ...]:
    """The index of the neighbour `step` away along one axis."""
    return (step,) + (0,) * (rank - 1 - axis)


def _boundaries(boundary: object, addressed: int, rank: int) -> list[str]:
    names = list(boundary) if isinstance(boundary, tuple | list) else [boundary] * addressed
    for name in names:
        if name not in BOUNDARIES:
            raise error(f"a boundary is one of {', '.join(BOUNDARIES)}, not {name!r}")
    if not addressed <= len(names) <= rank:
        raise error(
            f"{len(names)} boundaries were given, for offsets along {addressed} of {rank} axes"
        )
    return [str(name) for name in names]

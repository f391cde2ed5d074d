"""Symbolic loop indices and array elements, and the stencil that a term over them computes."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._core import leaves
from .._core.expression import Expression
from .._lang.shapes import pad
from .._lang.stencil import stencil
from .ir import Unsupported


@dataclass(eq=False)
class Sweep:
    """A loop that runs along one axis of the result."""

    positions: range


@dataclass(frozen=True)
class Index:
    """A sweep's index plus `offset`, perhaps taken modulo `period` or clamped."""

    sweep: Sweep
    offset: int = 0
    period: int = 0
    low: float = -math.inf
    high: float = math.inf

    def __add__(self, step: object) -> "Index":
        if not isinstance(step, int | np.integer) or self != Index(self.sweep, self.offset):
            raise Unsupported("an index must be a loop's index plus an integer")
        return replace(self, offset=self.offset + int(step))

    __radd__ = __add__

    def __sub__(self, step: int) -> "Index":
        return self + -step

    def __mod__(self, period: int) -> "Index":
        return replace(self + 0, period=operator.index(period))

    @property
    def values(self) -> Any:
        values = np.array(self.sweep.positions) + self.offset
        return np.clip(values % self.period if self.period else values, self.low, self.high).astype(
            int
        )


@dataclass(eq=False)
class Grid:
    """An array. `pending` is what the current nest writes, and `read` what it has read."""

    content: Any
    is_written: bool = False
    pending: "tuple[tuple[Any, ...], Any] | None" = None
    read: "list[tuple[Any, ...]]" = field(default_factory=list)

    def __len__(self) -> int:
        return int(self.content.shape[0])


@dataclass(frozen=True)
class Read:
    """An element of an array, at indices that are integers or `Index` objects."""

    grid: Grid
    indices: tuple[Any, ...]


@dataclass(eq=False)
class Term:
    """A call that is deferred, as one of its operands is symbolic."""

    function: Callable[..., Any]
    operands: Sequence[Any]


def apply(function: Callable[..., Any], *operands: Any) -> Any:
    if any(isinstance(x, Term | Read | Index) for x in operands):
        return Term(function, operands)
    return function(*operands)


def locate(index: Index, size: int) -> tuple[int, str | None]:
    """The offset and the boundary that give these positions. None if any boundary will do."""
    wanted, here = index.values, np.array(index.sweep.positions)
    if len(wanted) and not -size <= wanted.min() <= wanted.max() < size:
        raise Unsupported(f"an index is out of bounds for an axis of size {size}")
    offset = (index.offset + size // 2) % size - size // 2 if index.period else index.offset
    there = here + offset
    for boundary, found in (
        (None, there),
        ("periodic", there % size),
        ("clamp", there.clip(0, size - 1)),
    ):
        if np.array_equal(found, wanted % size):
            return offset, boundary
    raise Unsupported("an index wraps or is clamped somewhere other than at the array's ends")


def build_stencil(place: tuple[Any, ...], value: Any, shape: tuple[int, ...]) -> Expression:
    """The stencil that computes `value` for every element, in or out of the sweeps."""
    sweeps = [index.sweep for index in place]
    shifts = [index.offset for index in place]
    taps: dict[Any, tuple[Any, tuple[int, ...]]] = {}
    boundaries: list[set[str]] = [set() for _ in shape]
    order: list[Term] = []

    def add_read(x: Read) -> None:
        content, axes = x.grid.content, [i.sweep for i in x.indices if isinstance(i, Index)]
        if len(x.indices) != content.ndim or axes != [s for s in sweeps if s in axes]:
            raise Unsupported(
                "an array must be indexed by the loops in the order of the result's axes"
            )
        content = content[tuple(slice(None) if isinstance(i, Index) else i for i in x.indices)]
        offsets, along = [0] * len(shape), [sweeps.index(sweep) for sweep in axes]
        moving = [i for i in x.indices if isinstance(i, Index)]
        fits = content.shape == tuple(shape[axis] for axis in along)
        for position, (axis, index) in enumerate(zip(along, moving, strict=True)):
            offset, boundary = locate(index, content.shape[position])
            offsets[axis], extra = offset - shifts[axis], content.shape[position] - shape[axis]
            if extra and boundary:
                raise Unsupported("an array that wraps or is clamped must have the result's shape")
            boundaries[axis] |= {boundary} if boundary else set()
            if extra > 0:
                start = min(max(offsets[axis], 0), extra)
                content = content[(slice(None),) * position + (slice(start, start + shape[axis]),)]
                offsets[axis] -= start
            elif extra:
                content = pad(content, [(0, -extra * (k == position)) for k in range(content.ndim)])
        key = (x.grid, *(i.sweep if isinstance(i, Index) else i for i in x.indices))
        if fits and key in sources:
            content = sources[key]
        else:
            content = sources[key] = leaves.broadcast(leaves.field(content), shape, along)
        taps[x] = content, tuple(offsets)

    def visit(x: Any) -> None:
        if isinstance(x, Index) and x not in taps:
            axis = sweeps.index(x.sweep)
            line = np.zeros(shape[axis])
            line[np.array(x.sweep.positions, int) + shifts[axis]] = x.values
            taps[x] = leaves.broadcast(leaves.field(line), shape, [axis]), (0,) * len(shape)
        elif isinstance(x, Read) and x not in taps:
            add_read(x)
        elif isinstance(x, Term) and x not in order:
            for operand in x.operands:
                visit(operand)
            order.append(x)

    sources: dict[Any, Expression] = {}
    visit(value)
    if any(len(kinds) > 1 for kinds in boundaries):
        raise Unsupported("one axis is both periodic and clamped")
    fields = list({id(content): content for content, _ in taps.values()}.values())
    if not fields:
        return leaves.broadcast(leaves.field(value), shape)

    def loop_body(*neighbours: Any) -> Any:
        around = dict(zip(map(id, fields), neighbours, strict=True))
        known: dict[int, Any] = {}

        def get(x: Any) -> Any:
            if isinstance(x, Read | Index):
                return around[id(taps[x][0])][taps[x][1]]
            return known.get(id(x), x)

        for term in order:
            known[id(term)] = term.function(*map(get, term.operands))
        return get(value)

    # Clamping keeps unused points finite, so that they put no NaN in the gradient.
    result: Expression = stencil(
        loop_body, *fields, boundary=[min(k, default="clamp") for k in boundaries]
    )
    return result

"""Runs a jitted loop nest once, on symbolic indices, to raise it to `cel.stencil_zip`.

A loop whose index addresses an assigned element sweeps the grid. Any other loop is unrolled, and
everything that involves no field is plain Python.
"""

import ast
import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._core import leaves as _leaves
from .._core.errors import Error, error
from .._core.expression import FUNCTIONS, Expression
from .._lang.pointwise import maximum, minimum, where
from .._lang.shapes import pad
from .._lang.stencil import stencil
from . import source
from .definition import Source
from .ir import Unsupported
from .merging import MISSING
from .module import look_up
from .source import Branch, Loop, Statement
from .translate import OPERATORS

MAX_STEPS = 20_000


@dataclass(eq=False)
class _Sweep:
    positions: range


@dataclass(frozen=True)
class _Index:
    """A sweep's index plus `offset`, perhaps wrapped into `period` or held within limits."""

    sweep: _Sweep
    offset: int = 0
    period: int = 0
    low: float = -math.inf
    high: float = math.inf

    def __add__(self, step: object) -> "_Index":
        if not isinstance(step, int | np.integer) or self != _Index(self.sweep, self.offset):
            raise Unsupported("an index must be a loop's index plus an integer")
        return replace(self, offset=self.offset + int(step))

    __radd__ = __add__

    def __sub__(self, step: int) -> "_Index":
        return self + -step

    def __mod__(self, period: int) -> "_Index":
        return replace(self + 0, period=operator.index(period))

    @property
    def values(self) -> Any:
        values = np.array(self.sweep.positions) + self.offset
        return np.clip(values % self.period if self.period else values, self.low, self.high).astype(
            int
        )


@dataclass(eq=False)
class _Grid:
    """An array. `pending` is what the current nest writes, and `read` what it has read."""

    content: Any
    is_written: bool = False
    pending: "tuple[tuple[Any, ...], Any] | None" = None
    read: "list[tuple[Any, ...]]" = field(default_factory=list)

    def __len__(self) -> int:
        return int(self.content.shape[0])


@dataclass(frozen=True)
class _Read:
    grid: _Grid
    indices: tuple[Any, ...]


@dataclass(eq=False)
class _Term:
    function: Callable[..., Any]
    operands: Sequence[Any]


def _apply(function: Callable[..., Any], *operands: Any) -> Any:
    if any(isinstance(x, _Term | _Read | _Index) for x in operands):
        return _Term(function, operands)
    return function(*operands)


def _locate(index: _Index, size: int) -> tuple[int, str | None]:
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


def _build(place: tuple[Any, ...], value: Any, shape: tuple[int, ...]) -> Expression:
    """The stencil that computes `value` for every element, in or out of the sweeps."""
    sweeps = [index.sweep for index in place]
    shifts = [index.offset for index in place]
    taps: dict[Any, tuple[Any, tuple[int, ...]]] = {}
    boundaries: list[set[str]] = [set() for _ in shape]
    order: list[_Term] = []

    def add_read(x: _Read) -> None:
        content, axes = x.grid.content, [i.sweep for i in x.indices if isinstance(i, _Index)]
        if len(x.indices) != content.ndim or axes != [s for s in sweeps if s in axes]:
            raise Unsupported(
                "an array must be indexed by the loops in the order of the result's axes"
            )
        content = content[tuple(slice(None) if isinstance(i, _Index) else i for i in x.indices)]
        offsets, along = [0] * len(shape), [sweeps.index(sweep) for sweep in axes]
        moving = [i for i in x.indices if isinstance(i, _Index)]
        fits = content.shape == tuple(shape[axis] for axis in along)
        for position, (axis, index) in enumerate(zip(along, moving, strict=True)):
            offset, boundary = _locate(index, content.shape[position])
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
        key = (x.grid, *(i.sweep if isinstance(i, _Index) else i for i in x.indices))
        if fits and key in sources:
            content = sources[key]
        else:
            content = sources[key] = _leaves.broadcast(_leaves.field(content), shape, along)
        taps[x] = content, tuple(offsets)

    def visit(x: Any) -> None:
        if isinstance(x, _Index) and x not in taps:
            axis = sweeps.index(x.sweep)
            line = np.zeros(shape[axis])
            line[np.array(x.sweep.positions, int) + shifts[axis]] = x.values
            taps[x] = _leaves.broadcast(_leaves.field(line), shape, [axis]), (0,) * len(shape)
        elif isinstance(x, _Read) and x not in taps:
            add_read(x)
        elif isinstance(x, _Term) and x not in order:
            for operand in x.operands:
                visit(operand)
            order.append(x)

    sources: dict[Any, Expression] = {}
    visit(value)
    if any(len(kinds) > 1 for kinds in boundaries):
        raise Unsupported("one axis is both periodic and clamped")
    fields = list({id(content): content for content, _ in taps.values()}.values())
    if not fields:
        return _leaves.broadcast(_leaves.field(value), shape)

    def loop_body(*neighbours: Any) -> Any:
        around = dict(zip(map(id, fields), neighbours, strict=True))
        known: dict[int, Any] = {}

        def get(x: Any) -> Any:
            if isinstance(x, _Read | _Index):
                return around[id(taps[x][0])][taps[x][1]]
            return known.get(id(x), x)

        for term in order:
            known[id(term)] = term.function(*map(get, term.operands))
        return get(value)

    # Clamping keeps unused points finite, so that they spoil no gradient.
    result: Expression = stencil(
        loop_body, *fields, boundary=[min(k, default="clamp") for k in boundaries]
    )
    return result


class _Tracer:
    def __init__(
        self, function: Source, variables: dict[str, Any], caller: "_Tracer | None"
    ) -> None:
        self.function, self.variables = function, variables
        self.root: _Tracer = caller.root if caller else self
        self.location, self.steps = function._location, 0
        self.sweeps: list[_Sweep] = []
        self.grids: list[_Grid] = []

    def wrap(self, value: Any) -> Any:
        if not isinstance(value, Expression | np.ndarray) or not value.ndim:
            return value
        found = [grid for grid in self.root.grids if grid.content is value]
        self.root.grids += [] if found else [_Grid(value)]
        return found[0] if found else self.root.grids[-1]

    def block(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            node = statement if isinstance(statement, ast.stmt) else statement.node
            self.root.location = self.function._location._replace(
                line=node.lineno, column=node.col_offset + 1
            )
            self.root.steps += 1
            if self.root.steps > MAX_STEPS:
                raise Unsupported(f"its loops unroll to more than {MAX_STEPS} statements")
            match statement:
                case Branch():
                    self.branch(statement)
                case Loop(ast.For() as node, _, None):
                    self.loop(statement, node)
                case ast.Assign(targets, value):
                    result = self.evaluate(value)
                    for target in targets:
                        self.assign(target, result)
                case ast.AugAssign(target, op, value):
                    self.assign(target, self.evaluate(ast.BinOp(target, op, value)))
                case ast.Expr(value):
                    self.evaluate(value)
                case ast.Pass():
                    pass
                case _:
                    raise Unsupported("this statement is not supported in a stencil")

    def branch(self, branch: Branch) -> None:
        test = self.evaluate(branch.test)
        if not isinstance(test, _Term | _Read | _Index):
            return self.block(branch.yes if test else branch.no)
        variables, grids = self.variables, list(self.root.grids)
        before, sides = [grid.pending for grid in grids], []
        for side in (branch.yes, branch.no):
            self.variables = dict(variables)
            self.block(side)
            sides.append((self.variables, [grid.pending for grid in grids]))
            for grid, pending in zip(grids, before, strict=True):
                grid.pending = pending
        self.variables = variables
        for name in branch.outputs:
            yes, no = (side[0].get(name, 0) for side in sides)
            variables[name] = _choose(test, yes, no)
        for grid, yes, no in zip(grids, sides[0][1], sides[1][1], strict=True):
            if yes is not no:
                place = (yes or no)[0]  # type: ignore[index]
                if yes and no and yes[0] != no[0]:
                    raise Unsupported("a nest writes two elements of one array")
                values = [x[1] if x else _Read(grid, place) for x in (yes, no)]
                grid.pending = place, _choose(test, *values)

    def loop(self, loop: Loop, node: ast.For) -> None:
        items, root = self.evaluate(node.iter), self.root
        addressing = {
            name.id
            for store in ast.walk(node)
            if isinstance(store, ast.Subscript) and isinstance(store.ctx, ast.Store)
            for name in ast.walk(store)
            if isinstance(name, ast.Name)
        }
        if getattr(node.target, "id", "") not in addressing:
            for item in items:
                self.assign(node.target, item)
                self.block(loop.body)
            return
        if not isinstance(items, range) or any(not name.startswith(".") for name in loop.carried):
            raise Unsupported("a loop over the grid needs a range, and must carry no variable")
        root.sweeps.append(_Sweep(items))
        self.assign(node.target, _Index(root.sweeps[-1]))
        self.block(loop.body)
        root.sweeps.pop()
        if not root.sweeps:
            root.commit()

    def commit(self) -> None:
        updates = []
        for grid in self.grids:
            if grid.pending:
                (place, value), shape = grid.pending, grid.content.shape
                if any(indices != place for indices in grid.read):
                    raise Unsupported("the nest reads elements that its other iterations write")
                inside = np.zeros(shape, bool)
                inside[np.ix_(*(index.values for index in place))] = True
                result = _build(place, value, shape)
                is_zero = isinstance(grid.content, np.ndarray) and not grid.content.any()
                if not inside.all():
                    result = inside * result if is_zero else where(inside, result, grid.content)
                updates.append((grid, result))
            grid.pending, grid.read = None, []
        for grid, result in updates:
            grid.content, grid.is_written = result, True

    def element(self, node: ast.Subscript) -> Any:
        owner = (
            self.element(node.value)
            if isinstance(node.value, ast.Subscript)
            else self.evaluate(node.value)
        )
        index = self.evaluate(node.slice)
        if not isinstance(owner, _Grid | _Read):
            return owner[index]
        read = owner if isinstance(owner, _Read) else _Read(owner, ())
        indices = index if isinstance(index, tuple) else (index,)
        if not all(isinstance(x, _Index | int | np.integer) for x in indices):
            raise Unsupported("an index must be an integer, or a loop's index plus an integer")
        return _Read(read.grid, read.indices + indices)

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.variables[target.id] = value
        elif isinstance(target, ast.Tuple):
            for item, part in zip(target.elts, value, strict=True):
                self.assign(item, part)
        else:
            read = self.element(target) if isinstance(target, ast.Subscript) else None
            place = read.indices if isinstance(read, _Read) else ()
            sweeps = [
                x.sweep for x in place if isinstance(x, _Index) and x == _Index(x.sweep, x.offset)
            ]
            if (
                not read
                or not len(sweeps) == len(place) == read.grid.content.ndim
                or sorted(sweeps, key=id) != sorted(self.root.sweeps, key=id)
            ):
                raise Unsupported("each axis of an assigned element needs a loop of its own")
            if read.grid.pending and read.grid.pending[0] != place:
                raise Unsupported("a nest writes two elements of one array")
            if any(
                _locate(x, size)[1] for x, size in zip(place, read.grid.content.shape, strict=True)
            ):
                raise Unsupported("an assigned index is negative")
            read.grid.pending = place, value

    def load(self, read: Any) -> Any:
        if not isinstance(read, _Read) or len(read.indices) < read.grid.content.ndim:
            return read
        grid = read.grid
        grid.read += [read.indices] if self.root.sweeps else []
        if grid.pending and grid.pending[0] == read.indices:
            return grid.pending[1]
        return (
            read if any(isinstance(x, _Index) for x in read.indices) else grid.content[read.indices]
        )

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                value = self.variables.get(name, MISSING)
                if value is MISSING and (value := look_up(self.function._find(name))) is MISSING:
                    raise Unsupported(f"`{name}` is not defined")
                return self.wrap(value)
            case ast.Tuple(items) | ast.List(items):
                return tuple(map(self.evaluate, items))
            case ast.Subscript():
                return self.load(self.element(node))
            case ast.Attribute(owner, name):
                x = self.evaluate(owner)
                if isinstance(x, _Grid) and name == "copy":
                    return functools.partial(self.copy, x)
                if isinstance(x, _Grid):
                    return float if name == "dtype" else getattr(x.content, name)
                return _apply(operator.attrgetter(name), x)
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                x, y = self.evaluate(left), self.evaluate(right)
                function = getattr(operator, OPERATORS[type(op)])
                kinds = {type(x), type(y)}
                moves = isinstance(op, ast.Add) or (
                    isinstance(op, ast.Sub | ast.Mod) and type(x) is _Index
                )
                return (
                    function(x, y) if moves and kinds == {_Index, int} else _apply(function, x, y)
                )
            case ast.UnaryOp(ast.Not(), operand):
                return _choose(self.evaluate(operand), False, True)
            case ast.UnaryOp(op, operand):
                return _apply(getattr(operator, OPERATORS[type(op)]), self.evaluate(operand))
            case ast.Compare(left, ops, others) if all(type(op) in OPERATORS for op in ops):
                sides = [self.evaluate(x) for x in (left, *others)]
                tests = (
                    _apply(getattr(operator, OPERATORS[type(op)]), x, y)
                    for op, x, y in zip(ops, sides, sides[1:], strict=False)
                )
                return functools.reduce(functools.partial(_apply, operator.and_), tests)
            case ast.BoolOp(op, values):
                both = operator.and_ if isinstance(op, ast.And) else operator.or_
                return functools.reduce(functools.partial(_apply, both), map(self.evaluate, values))
            case ast.IfExp(test, yes, no):
                return _choose(self.evaluate(test), self.evaluate(yes), self.evaluate(no))
            case ast.Call(callee, arguments, keywords):
                named = {x.arg or "": self.evaluate(x.value) for x in keywords}
                return self.call(
                    self.evaluate(callee), [self.evaluate(x) for x in arguments], named
                )
        raise Unsupported(f"`{ast.unparse(node)}` is not supported in a stencil")

    def copy(self, grid: _Grid) -> _Grid:
        self.root.grids.append(_Grid(grid.content))
        return self.root.grids[-1]

    def call(self, function: Any, values: list[Any], named: dict[str, Any]) -> Any:
        if isinstance(function, Source):
            bound = function._signature.bind(*values, **named)
            bound.apply_defaults()
            inner = _Tracer(function, dict(bound.arguments), self)
            inner.block(function._statements)
            return inner.variables.get(source.RESULT)
        name = getattr(function, "__name__", "")
        if name in ("empty", "zeros", "empty_like", "zeros_like"):
            return self.wrap(np.zeros(values[0].content.shape if "like" in name else values[0]))
        if function is np.copy:
            return self.copy(*values)
        if (
            function in (min, max)
            and len(values) == 2
            and {type(x) for x in values} == {_Index, int}
        ):
            index, limit = sorted(values, key=lambda x: type(x) is int)
            return (
                replace(index, high=min(limit, index.high))
                if function is min
                else replace(index, low=max(limit, index.low))
            )
        if not any(isinstance(x, _Term | _Read | _Index | Expression) for x in values):
            return function(*values, **named)
        if function in (min, max):
            return functools.reduce(
                functools.partial(_apply, minimum if function is min else maximum), values
            )
        name = {"abs": "absolute", "fabs": "absolute", "pow": "power", "float": "positive"}.get(
            name, name
        )
        name = "arc" + name[1:] if name[:4] in ("asin", "acos", "atan") else name
        if name not in FUNCTIONS or named:
            raise Unsupported(f"`{name}` has no derivative")
        return _apply(FUNCTIONS[name], *values)


def _choose(test: Any, yes: Any, no: Any) -> Any:
    if not isinstance(test, _Term | _Read | _Index | Expression):
        return yes if test else no
    return yes if yes is no else _apply(where, test, yes, no)


def raise_stencil(function: Source, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """What the function returns or, if that is None, the arrays that it writes."""
    tracer = _Tracer(function, {}, None)
    try:
        arguments = function._signature.bind(*given, **named).arguments
        grids = [tracer.wrap(x) for x in arguments.values()]
        result = tracer.call(
            function, [*map(tracer.wrap, given)], {k: tracer.wrap(x) for k, x in named.items()}
        )
    except Error:
        raise
    except (
        Unsupported,
        TypeError,
        ValueError,
        IndexError,
        AttributeError,
        RecursionError,
    ) as problem:
        name = function._function.__name__
        raise error(f"{name} is not a stencil loop: {problem}", tracer.location) from None
    if result is None:
        result = tuple(x for x in grids if isinstance(x, _Grid) and x.is_written)
        if not result:
            raise error(f"{function._function.__name__} writes no array", function._location)
        result = result[0] if len(result) == 1 else result

    def unwrap(x: Any) -> Any:
        return (
            tuple(map(unwrap, x))
            if isinstance(x, tuple)
            else x.content
            if isinstance(x, _Grid)
            else x
        )

    return unwrap(result)

"""Runs a jitted loop nest once, on symbolic indices, to raise it to `cel.stencil_zip`.

A loop whose index addresses an assigned element sweeps the grid. Any other loop is unrolled, and
everything that involves no field is plain Python.
"""

import ast
import functools
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.errors import Error, Location, error
from .._core.expression import FUNCTIONS, Expression
from .._lang.pointwise import maximum, minimum, where
from . import source
from .definition import Source
from .ir import Unsupported
from .merging import MISSING
from .module import look_up
from .source import Branch, Loop, Statement
from .symbolic import Grid, Index, Read, Sweep, Term, apply, build_stencil, locate
from .walk import Walk

MAX_STEPS = 20_000


class _Tracer(Walk):
    def __init__(
        self, function: Source, variables: dict[str, Any], caller: "_Tracer | None"
    ) -> None:
        self.function, self.variables = function, variables
        self.root: _Tracer = caller.root if caller else self
        self.location, self.steps = function._location, 0
        self.sweeps: list[Sweep] = []
        self.grids: list[Grid] = []

    def wrap(self, value: Any) -> Any:
        if not isinstance(value, Expression | np.ndarray) or not value.ndim:
            return value
        found = [grid for grid in self.root.grids if grid.content is value]
        self.root.grids += [] if found else [Grid(value)]
        return found[0] if found else self.root.grids[-1]

    def move_to(self, location: Location) -> None:
        self.root.location = location

    def execute(self, statement: Statement) -> None:
        self.root.steps += 1
        if self.root.steps > MAX_STEPS:
            raise Unsupported(f"its loops unroll to more than {MAX_STEPS} statements")
        super().execute(statement)

    def either(self, test: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
        if not isinstance(test, Term | Read | Index | Expression):
            return yes() if test else no()
        return _choose(test, yes(), no())

    def branch(self, branch: Branch) -> None:
        test = self.condition(branch.test)
        if not isinstance(test, Term | Read | Index):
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
                values = [x[1] if x else Read(grid, place) for x in (yes, no)]
                grid.pending = place, _choose(test, *values)

    def loop(self, loop: Loop) -> None:
        node, root = loop.node, self.root
        if not isinstance(node, ast.For) or loop.stop:
            raise Unsupported("a loop that may end early is not supported in a stencil")
        items = self.evaluate(node.iter)
        self.point_at(node)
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
        root.sweeps.append(Sweep(items))
        self.assign(node.target, Index(root.sweeps[-1]))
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
                result = build_stencil(place, value, shape)
                is_zero = isinstance(grid.content, np.ndarray) and not grid.content.any()
                if not inside.all():
                    result = inside * result if is_zero else where(inside, result, grid.content)
                updates.append((grid, result))
            grid.pending, grid.read = None, []
        for grid, result in updates:
            grid.content, grid.is_written = result, True

    def element(self, owner: Grid | Read, index: Any) -> Read:
        read = owner if isinstance(owner, Read) else Read(owner, ())
        indices = index if isinstance(index, tuple) else (index,)
        if not all(isinstance(x, Index | int | np.integer) for x in indices):
            raise Unsupported("an index must be an integer, or a loop's index plus an integer")
        return Read(read.grid, read.indices + indices)

    def store(self, owner: Any, index: Any, value: Any) -> None:
        read = self.element(owner, index) if isinstance(owner, Grid | Read) else None
        place = read.indices if read else ()
        sweeps = [x.sweep for x in place if isinstance(x, Index) and x == Index(x.sweep, x.offset)]
        if (
            not read
            or not len(sweeps) == len(place) == read.grid.content.ndim
            or sorted(sweeps, key=id) != sorted(self.root.sweeps, key=id)
        ):
            raise Unsupported("each axis of an assigned element needs a loop of its own")
        if read.grid.pending and read.grid.pending[0] != place:
            raise Unsupported("a nest writes two elements of one array")
        if any(locate(x, size)[1] for x, size in zip(place, read.grid.content.shape, strict=True)):
            raise Unsupported("an assigned index is negative")
        read.grid.pending = place, value

    def load(self, owner: Any, index: Any) -> Any:
        if not isinstance(owner, Grid | Read):
            return owner[index]
        read = self.element(owner, index)
        grid = read.grid
        if len(read.indices) < grid.content.ndim:
            return read
        grid.read += [read.indices] if self.root.sweeps else []
        if grid.pending and grid.pending[0] == read.indices:
            return grid.pending[1]
        return (
            read if any(isinstance(x, Index) for x in read.indices) else grid.content[read.indices]
        )

    def look_up(self, name: str) -> Any:
        value = self.variables.get(name, MISSING)
        if value is MISSING and (value := look_up(self.function._find(name))) is MISSING:
            raise Unsupported(f"`{name}` is not defined")
        return self.wrap(value)

    def attribute(self, owner: Any, name: str) -> Any:
        if not isinstance(owner, Grid):
            return apply(operator.attrgetter(name), owner)
        if name == "copy":
            return functools.partial(self.copy, owner)
        return float if name == "dtype" else getattr(owner.content, name)

    def operate(self, op: str, *operands: Any) -> Any:
        if op == "not_":
            return _choose(operands[0], False, True)
        function = getattr(operator, op)
        moves = op == "add" or (op in ("sub", "mod") and type(operands[0]) is Index)
        if op in ("is_", "is_not") or (moves and {*map(type, operands)} == {Index, int}):
            return function(*operands)
        return apply(function, *operands)

    def evaluate(self, node: ast.expr) -> Any:
        """No statement of a stencil can change a list."""
        return self.listed(node) if isinstance(node, ast.List) else super().evaluate(node)

    def copy(self, grid: Grid) -> Grid:
        self.root.grids.append(Grid(grid.content))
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
            and {type(x) for x in values} == {Index, int}
        ):
            index, limit = sorted(values, key=lambda x: type(x) is int)
            return (
                replace(index, high=min(limit, index.high))
                if function is min
                else replace(index, low=max(limit, index.low))
            )
        if not any(isinstance(x, Term | Read | Index | Expression) for x in values):
            return function(*values, **named)
        if function in (min, max):
            return functools.reduce(
                functools.partial(apply, minimum if function is min else maximum), values
            )
        name = {"abs": "absolute", "fabs": "absolute", "pow": "power", "float": "positive"}.get(
            name, name
        )
        name = "arc" + name[1:] if name[:4] in ("asin", "acos", "atan") else name
        if name not in FUNCTIONS or named:
            raise Unsupported(f"`{name}` has no derivative")
        return apply(FUNCTIONS[name], *values)


def _choose(test: Any, yes: Any, no: Any) -> Any:
    if not isinstance(test, Term | Read | Index | Expression):
        return yes if test else no
    return yes if yes is no else apply(where, test, yes, no)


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
        result = tuple(x for x in grids if isinstance(x, Grid) and x.is_written)
        if not result:
            raise error(f"{function._function.__name__} writes no array", function._location)
        result = result[0] if len(result) == 1 else result

    def unwrap(x: Any) -> Any:
        return (
            tuple(map(unwrap, x))
            if isinstance(x, tuple)
            else x.content
            if isinstance(x, Grid)
            else x
        )

    return unwrap(result)

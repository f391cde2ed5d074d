"""Prints `for` and `while`, once the types that they carry have settled."""

import ast

from . import library, source
from .arithmetic import index_math
from .casts import loaded
from .ir import BOOL, INT, Number, Unsupported, literal
from .library import Series
from .merging import MISSING, Variables, choose, common, flatten, print_yield, types_of, unflatten
from .scope import Scope
from .source import Loop

COUNTER = ".counter"


def print_loop(frame: Scope, loop: Loop) -> None:
    p, node = frame.p, loop.node
    location = p.location
    if isinstance(node, ast.While):
        return _LoopPrinter(frame, loop, None).print(loop.carried)
    listed = node.iter.elts if isinstance(node.iter, ast.List) else None
    iterable = frame.evaluate(node.iter) if listed is None else tuple(map(frame.evaluate, listed))
    p.location = location
    if isinstance(iterable, tuple):
        if loop.stop:
            raise Unsupported("a loop over a tuple cannot be left early")
        for item in iterable:
            frame.assign(node.target, item)
            frame.block(loop.body)
        return None

    series = library.series(p, iterable)
    frame.context.bounds += [series.lower.name, series.upper.name]
    # The index that a range ends on need not be carried, which would order the loop.
    name = node.target.id if isinstance(node.target, ast.Name) else ""
    is_range = isinstance(node.iter, ast.Call) and getattr(node.iter.func, "id", "") == "range"
    ends = (
        is_range and name in loop.carried and not (loop.stop or name in source.assigned(loop.body))
    )
    _LoopPrinter(frame, loop, series).print([x for x in loop.carried if not (ends and x == name)])
    if ends:
        frame.variables |= choose(
            p,
            p.test("slt", INT, series.lower.name, series.upper.name),
            lambda: {name: series.item(index_math(p, "sub", series.upper, 1))},
            lambda: {x: value for x, value in frame.variables.items() if x == name},
        )


class _LoopPrinter:
    def __init__(self, frame: Scope, loop: Loop, series: Series | None) -> None:
        self.frame, self.p, self.loop, self.series = frame, frame.p, loop, series
        self.location = self.p.location
        loops = frame.context.loops
        loops.setdefault(loop.node, (self.location, frame.depth))
        self.label = f"#{list(loops).index(loop.node)}"

    def iterate(self, state: Variables, index: str, outputs: list[str]) -> Variables:
        def body() -> None:
            self.frame.variables |= state
            if self.series and isinstance(self.loop.node, ast.For):
                self.frame.assign(self.loop.node.target, self.series.item(Number(INT, (index,))))
            self.frame.block(self.loop.body)

        self.frame.depth += 1
        after = self.frame.scoped(body, outputs)
        self.frame.depth -= 1
        self.p.location = self.location
        return after

    def print(self, carried: list[str]) -> None:
        p = self.p
        before = {x: self.frame.variables[x] for x in carried if x in self.frame.variables}
        patterns = {name: common(name, value, value) for name, value in before.items()}
        for attempt in range(12):
            names, index = [p.fresh() for _ in types_of(patterns)], p.fresh()
            lines: list[str] = []
            with p.into(lines):
                after = self.iterate(unflatten(patterns, names), index, carried)
            start = patterns if attempt else before
            wider = {
                name: common(name, start.get(name, MISSING), after[name], hopeful=not attempt)
                for name in carried
                if name in after
            }
            if wider == patterns:
                break
            patterns = wider
        else:
            raise Unsupported("the type of a variable keeps changing in this loop")

        inits = flatten(p, patterns, before)
        if self.series and not self.loop.stop:
            results = self.print_for(self.series, patterns, names, inits, index)
        else:
            results = self.print_while(patterns, names, inits, index)
        p.lines += lines
        if self.series and self.loop.stop:
            step = p.apply("addi", INT, index, p.constant(1, INT))
            print_yield(
                p, patterns | {COUNTER: Number(INT)}, after | {COUNTER: Number(INT, (step,))}
            )
        else:
            print_yield(p, patterns, after)
        p.lines.append(f"}} {p.loc(self.label)}")
        self.frame.variables |= unflatten(patterns, results)

    def print_for(
        self, series: Series, patterns: Variables, names: list[str], inits: list[str], index: str
    ) -> list[str]:
        one = self.p.constant(1, INT)
        head = f"scf.for {index} = {series.lower.name} to {series.upper.name} step {one}"
        if names:
            pairs = ", ".join(f"{name} = {init}" for name, init in zip(names, inits, strict=True))
            head += f" iter_args({pairs}) -> ({', '.join(types_of(patterns))})"
        return self.p.open(head, len(names))

    def print_while(
        self, patterns: Variables, names: list[str], inits: list[str], index: str
    ) -> list[str]:
        p, frame, node, series = self.p, self.frame, self.loop.node, self.series
        types = types_of(patterns)
        if series:
            names, inits, types = [*names, index], [*inits, series.lower.name], [*types, "index"]
        pairs = ", ".join(f"{name} = {init}" for name, init in zip(names, inits, strict=True))
        listed = ", ".join(types)
        results = p.open(f"scf.while ({pairs}) : ({listed}) -> ({listed})", len(names))

        def test() -> Number:
            if isinstance(node, ast.While):
                return frame.condition(node.test)
            assert series
            return Number(BOOL, (p.test("slt", INT, index, series.upper.name),))

        outer, frame.variables = frame.variables, frame.variables | unflatten(patterns, names)
        stopped = frame.variables[self.loop.stop] if self.loop.stop else literal(False)
        with p.into(p.lines):
            going = loaded(p, frame.either(stopped, lambda: literal(False), test))
        frame.variables, p.location = outer, self.location
        p.do(f"scf.condition({going.name})" + f" {', '.join(names)} : {listed}" * bool(names))
        arguments = ", ".join(f"{name}: {type}" for name, type in zip(names, types, strict=True))
        p.lines.append("} do {" + f" ^bb0({arguments}):" * bool(names))
        return results

"""Prints `for` and `while`, once the types and the arrays that they carry have settled."""

import ast

from . import arrays, elements, paths, source
from .arithmetic import index_math
from .casts import loaded
from .flags import any_of, name_of
from .ir import BOOL, INT, Array, Lines, Number, Unsupported, literal
from .merging import MISSING, Variables, choose, common, flatten, print_yield, types_of, unflatten
from .paths import TAG, Joint
from .scope import Scope
from .series import Series, series
from .source import RESULT, Loop

# A loop is printed once for each choice of its arrays, up to this many times.
MAX_COPIES = 8
COUNTER = ".counter"


def print_loop(frame: Scope, loop: Loop, copies: int = 1) -> None:
    """Chooses between arrays outside the loop, so that no access inside has to."""
    p, location, names = frame.p, frame.p.location, source.count_reads(loop.node)
    used = paths.arrays_in({name: x for name, x in frame.variables.items() if name in names})
    memory = elements.undecided(p, used.values())
    if not memory or (copies := copies * len(memory.options)) > MAX_COPIES:
        return _print_copy(frame, loop)

    def body() -> Variables:
        p.location = location
        return frame.scoped(lambda: print_loop(frame, loop, copies), loop.carried)

    values = range(len(memory.options))
    frame.variables |= elements.switch(p, memory.tag, values, body, paths.choose)


def _print_copy(frame: Scope, loop: Loop) -> None:
    p, node = frame.p, loop.node
    location = p.location
    if isinstance(node, ast.While):
        return _LoopPrinter(frame, loop, None).print(loop.carried)
    iterable = frame.listed(node.iter)
    p.location = location
    if isinstance(iterable, tuple):
        if loop.stop:
            raise Unsupported("a loop over a tuple cannot be left early")
        with p.within(loop=object()):
            for item in iterable:
                frame.assign(node.target, item)
                frame.block(loop.body)
        return None

    items = series(p, iterable)
    frame.context.bounds += [items.lower.name, items.upper.name]
    # The index that a range ends on need not be carried, which would order the loop.
    name = node.target.id if isinstance(node.target, ast.Name) else ""
    is_range = isinstance(node.iter, ast.Call) and getattr(node.iter.func, "id", "") == "range"
    ends = (
        is_range and name in loop.carried and not (loop.stop or name in source.assigned(loop.body))
    )
    _LoopPrinter(frame, loop, items).print([x for x in loop.carried if not (ends and x == name)])
    if ends:
        frame.variables |= choose(
            p,
            p.test("slt", INT, items.lower.name, items.upper.name),
            lambda: {name: items.item(index_math(p, "sub", items.upper, 1))},
            lambda: {x: value for x, value in frame.variables.items() if x == name},
        )


class _LoopPrinter:
    def __init__(self, frame: Scope, loop: Loop, series: Series | None) -> None:
        self.frame, self.p, self.loop, self.series = frame, frame.p, loop, series
        self.location = self.p.location
        self.label = frame.explained(loop.node, is_loop=True)
        self.joint = Joint(self.p)

    def offer_homes(self, before: Variables) -> None:
        """A variable's new arrays can replace its first, if nothing else can reach that."""
        frame, node = self.frame, self.loop.node
        others = {name: x for name, x in frame.variables.items() if name not in before}
        if isinstance(node, ast.For) and getattr(getattr(node.iter, "func", 0), "id", 0) != "range":
            others |= {name: frame.variables.get(name) for name in source.count_reads(node.iter)}
        if not all(map(paths.is_plain, frame.variables.values())):
            return
        shared = {k for x in paths.arrays_in(others).values() for k in arrays.memrefs(x.memory)}
        for name, x in before.items():
            if isinstance(x, Array) and x.memory.is_local and x.memory.name not in shared:
                is_own = x.memory.birth > frame.birth and x.memory.loop is self.p.setting.loop
                self.joint.homes[name] = [x.memory] if is_own and not x.memory.original else []

    def iterate(self, state: Variables, index: str, outputs: list[str]) -> Variables:
        """Prints the body for each way in which its variables may name arrays."""
        p, frame, joint = self.p, self.frame, self.joint
        inputs = self.loop.inputs - {RESULT}

        def body(k: int) -> None:
            frame.variables |= joint.enter(state, k, inputs)
            if self.series and isinstance(self.loop.node, ast.For):
                frame.assign(self.loop.node.target, self.series.item(Number(INT, (index,))))
            frame.block(self.loop.body)

        def copy(group: list[int]) -> Variables:
            p.location = self.location
            after = frame.scoped(lambda: body(group[0]), outputs)
            p.location = self.location
            return joint.leave(after)

        def copies(groups: list[list[int]]) -> Variables:
            if len(groups) == 1:
                return copy(groups[0])
            tests = [p.test("eq", INT, state[TAG].name, k) for k in groups[0]]
            here = name_of(p, any_of(p, tests))
            return choose(p, here, lambda: copy(groups[0]), lambda: copies(groups[1:]))

        if self.series:
            p.terms.ranges[index] = self.series.lower.name, self.series.upper.name
        frame.depth += 1
        after = copies(joint.groups(inputs))
        frame.depth -= 1
        return after

    def print(self, carried: list[str]) -> None:
        p, variables = self.p, self.frame.variables
        before = {x: variables[x] for x in carried if variables.get(x, MISSING) is not MISSING}
        before = paths.resolve_all(p, before)
        self.offer_homes(before)
        before = self.joint.leave(before)
        with p.within(loop=self):
            results = self.print_settled(carried, before)
        self.joint.reserve()
        variables |= self.joint.join(results)

    def print_settled(self, carried: list[str], before: Variables) -> Variables:
        p = self.p
        patterns = {name: common(name, value, value) for name, value in before.items()}
        for attempt in range(12):
            names, index = [p.fresh() for _ in types_of(patterns)], p.fresh()
            lines: Lines = []
            states = len(self.joint.states)
            with p.into(lines):
                after = self.iterate(unflatten(patterns, names), index, carried)
            start = patterns if attempt else before
            wider = patterns | {
                name: common(name, start.get(name, MISSING), value, hopeful=not attempt)
                for name, value in after.items()
            }
            if wider == patterns and states == len(self.joint.states):
                break
            patterns = wider
        else:
            raise Unsupported("the type of a variable keeps changing in this loop")

        inits = flatten(p, patterns, before)
        if self.series and not self.loop.stop:
            ends = self.series.lower.name, self.series.upper.name
            results = elements.open_for(p, index, *ends, patterns, names, inits)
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
        return unflatten(patterns, results)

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

        outer = frame.variables
        frame.variables = outer | self.joint.join(unflatten(patterns, names))
        stopped = frame.variables[self.loop.stop] if self.loop.stop else literal(False)
        with p.into(p.lines):
            going = loaded(p, frame.either(stopped, lambda: literal(False), test))
        frame.variables, p.location = outer, self.location
        p.do(f"scf.condition({going.name})" + f" {', '.join(names)} : {listed}" * bool(names))
        arguments = ", ".join(f"{name}: {type}" for name, type in zip(names, types, strict=True))
        p.lines.append("} do {" + f" ^bb0({arguments}):" * bool(names))
        return results

"""Arrays where paths meet, as after `u, v = v, u` or `x = x + 1` in a loop.

The passes tell arrays apart by their memrefs, so no branch or loop may yield one. Instead each
way in which the variables can name arrays is a state, and the paths pass on its number, the tag.
An array that is made on the way is copied to a home, which is allocated beforehand.
"""

import itertools
from collections.abc import Callable, Collection
from dataclasses import is_dataclass, replace
from typing import TypeAlias

from . import arrays, elements, merging
from .broadcasting import is_same
from .ir import BOOL, INT, Array, Axis, Memory, Number, Printer, Unsupported
from .merging import MISSING, Value, Variables, describe
from .terms import Term, is_older

TAG = ".tag"
# Each state of a loop has a copy of its body.
MAX_STATES = 8

# A variable's name, and then positions in tuples.
Path: TypeAlias = tuple[str, tuple[int, ...]]
State: TypeAlias = dict[Path, Array]


class _Hole:
    """Takes the place of an array among the values that are merged."""


HOLE = _Hole()


def _replace(value: Value, path: Path, rule: Callable[[Path, Value], Value]) -> Value:
    if not isinstance(value, tuple):
        return rule(path, value) if isinstance(value, Array | _Hole) else value
    items = tuple(_replace(x, (path[0], (*path[1], k)), rule) for k, x in enumerate(value))
    return MISSING if any(x is MISSING for x in items) else items


def _replace_all(variables: Variables, rule: Callable[[Path, Value], Value]) -> Variables:
    return {name: _replace(value, (name, ()), rule) for name, value in variables.items()}


def arrays_in(variables: Variables) -> State:
    found: State = {}
    _replace_all(variables, found.setdefault)
    return found


def resolve_all(p: Printer, variables: Variables) -> Variables:
    """Leaves alone those that may be unassigned, which must still be checked."""
    return _replace_all(variables, lambda _, x: x if x.memory.unset else arrays.resolve(p, x))


def is_plain(value: Value) -> bool:
    """Whether `arrays_in` finds all that it refers to."""
    if isinstance(value, tuple):
        return all(map(is_plain, value))
    return not is_dataclass(value) or isinstance(value, Number | Array)


def _rename(array: Array, rule: Callable[[str], str]) -> Array:
    """Changes the names of a view's sizes and positions."""

    def change(x: Number) -> Number:
        return x if (name := rule(x.name)) == x.name else Number(INT, (name,))

    axes = [
        Axis(
            k, change(size), start and change(start), rule(step) if isinstance(step, str) else step
        )
        for k, size, start, step in array.axes
    ]
    return replace(array, axes=tuple(axes), fixed=tuple((k, rule(at)) for k, at in array.fixed))


class Joint:
    """Where a branch ends or a loop repeats. Make it before any of their code is printed."""

    def __init__(self, p: Printer) -> None:
        self.p, self.mark, self.place = p, p.mark(), p.bookmark()
        self.states: list[State] = []
        self.homes: dict[str, list[Memory]] = {}
        # For a branch, the value of its condition on the side being printed.
        self.side = True
        self._sides: dict[Memory, set[bool]] = {}
        self._hoisted: dict[Term, str | None] = {}

    def _hoist(self, name: str) -> str | None:
        if is_older(name, self.mark):
            return name
        with self.p.back_at(self.place):
            return self.p.terms.rebuild(self.p.terms[name], self.mark, self.p.op, self._hoisted)

    def _find_home(self, name: str, memory: Memory, taken: set[str]) -> Memory:
        p = self.p
        for home in self.homes.setdefault(name, []):
            alike = (home.type, len(home.shape)) == (memory.type, len(memory.shape))
            sizes = zip(home.shape, memory.shape, strict=False)
            if alike and home.name not in taken and all(is_same(p, *pair) for pair in sizes):
                return home
        shape = [Number(INT, (x,)) for size in memory.shape if (x := self._hoist(size.name))]
        if len(shape) < len(memory.shape):
            raise Unsupported(
                f"{describe(name)} is an array that outlives the loop or branch that finds its size"
            )
        home = arrays.local(p, shape, memory.type)
        home.birth, home.loop = self.mark, self.place.setting.loop
        self.homes[name].append(home)
        return home

    def _settle(self, views: State) -> Variables:
        """Gives the tag, unless it is 0, and the sizes and positions that must be passed on."""
        p, state, numbers = self.p, dict[Path, Array](), dict[str, Value]()
        for path, view in views.items():
            while view.memory.tag and view.memory.birth > self.mark:
                tag, k = view.memory.tag, p.setting.decided.get(view.memory.tag)
                if k is None:
                    options = range(len(view.memory.options))
                    return dict(
                        elements.switch(
                            p, tag, options, lambda: self._settle(views), merging.choose
                        )
                    )
                if k in view.memory.unset:
                    break
                view = arrays.through(p, view, view.memory.options[k])
            else:
                state[path] = view
        taken = set[str]().union(*(arrays.memrefs(view.memory) for view in state.values()))
        moved: dict[Memory, Memory] = {}
        for path, view in state.items():
            memory = view.memory
            if memory.birth > self.mark and memory not in moved:
                if memory.original:
                    raise elements.refuse_view()
                moved[memory] = self._find_home(path[0], memory, taken)
                taken.add(moved[memory].name)
                self._sides.setdefault(moved[memory], set()).add(self.side)
                # The loops belong to the statement that made the array, if they compute it.
                with p.within(nest=memory.formula and memory.formula.place.setting.nest):
                    elements.assign(p, arrays.whole(moved[memory]), arrays.whole(memory))
            if view == arrays.whole(memory):
                state[path] = arrays.whole(moved.get(memory, memory))
            else:
                view = replace(view, memory=moved.get(memory, memory))
                state[path] = self._detach(path, view, numbers)
        if state not in self.states:
            if len(self.states) == MAX_STATES:
                raise Unsupported(f"variables name arrays in more than {MAX_STATES} ways here")
            self.states.append(state)
        k = self.states.index(state)
        return numbers | ({TAG: Number(INT, (p.constant(k, INT),))} if k else {})

    def _detach(self, path: Path, view: Array, numbers: Variables) -> Array:
        """A size or a position that cannot be computed beforehand becomes a variable."""
        hoisted = _rename(view, lambda name: self._hoist(name) or name)
        seen = [x[path] for x in self.states[1:] if path in x and x[path].memory is view.memory]
        # So does one that keeps changing, as after `a = a[1:]`, which would make endless states.
        is_moving = bool(seen) and hoisted not in seen
        keys = (f".{path}{k}" for k in itertools.count())

        def rule(name: str) -> str:
            key = next(keys)
            if is_older(name, self.mark) or (self._hoist(name) and not is_moving):
                return str(self._hoist(name))
            numbers[key] = Number(INT, (name,))
            return key

        return _rename(view, rule)

    def leave(self, variables: Variables) -> Variables:
        """At the end of a path: the same variables, with numbers in place of the arrays."""
        return _replace_all(variables, lambda *_: HOLE) | self._settle(arrays_in(variables))

    def reserve(self, condition: str | None = None) -> None:
        """Allocates the homes. A side that is not taken may have ruled out an absurd size."""
        p = self.p
        with p.back_at(self.place):
            for home, sides in self._sides.items():
                if home.birth != self.mark:
                    continue
                zero = p.constant(0, INT)
                sizes = [p.apply("maxsi", INT, x.name, zero) for x in home.shape]
                is_small = all(p.terms[x] in range(2**10) for x in sizes[:2])
                if condition and len(sides) == 1 and not is_small:
                    pair = (sizes[0], zero) if True in sides else (zero, sizes[0])
                    sizes[0] = p.apply("select", INT, condition, *pair)
                arrays.reserve(p, replace(home, shape=tuple(Number(INT, (x,)) for x in sizes)))

    def _attach(self, view: Array, variables: Variables) -> Array:
        return _rename(view, lambda name: variables[name].name if name in variables else name)

    def groups(self, live: Collection[str]) -> list[list[int]]:
        """The states, in sets that agree on these variables."""
        seen = [{path: x for path, x in state.items() if path[0] in live} for state in self.states]
        firsts = [seen.index(x) for x in seen]
        return [[k for k, x in enumerate(firsts) if x == first] for first in sorted({*firsts})]

    def enter(self, variables: Variables, k: int, live: Collection[str]) -> Variables:
        """Undoes `leave`, where the tag is known to be k, or to be in its group."""
        state = {path: x for path, x in self.states[k].items() if path[0] in live}
        return _replace_all(
            _own(variables),
            lambda path, _: self._attach(state[path], variables) if path in state else MISSING,
        )

    def join(self, variables: Variables) -> Variables:
        """Undoes `leave`, whatever the tag."""
        return _replace_all(_own(variables), lambda path, _: self._choice(path, variables))

    def _choice(self, path: Path, variables: Variables) -> Value:
        p = self.p
        found = [self._attach(x[path], variables) if path in x else None for x in self.states]
        if not (first := next(filter(None, found), None)):
            return MISSING
        if all(x == first for x in found):
            return first
        options, tag = [x or first for x in found], variables[TAG].name
        if any((x.type, len(x.axes)) != (first.type, len(first.axes)) for x in options):
            # Raised only if the variable is read.
            return Unsupported(f"{describe(path[0])} has another type or rank on some paths")
        shape = list(first.shape)
        for k, option in enumerate(options):
            for axis, size in enumerate(option.shape):
                if not is_same(p, size, shape[axis]):
                    here = p.test("eq", INT, tag, k)
                    name = p.apply("select", INT, here, size.name, shape[axis].name)
                    shape[axis] = Number(INT, (name,))
        memory = Memory(p.fresh(), "", first.type, tuple(shape), birth=p.mark())
        memory.tag, memory.options = tag, options
        memory.unset = [k for k, x in enumerate(found) if not x]
        return arrays.whole(memory)


def is_assigned(p: Printer, memory: Memory) -> str | None:
    """The name of whether a variable that stands for this memory has been, unless it must have."""
    result = None
    for k, option in enumerate(memory.options):
        if flag := p.constant(0, BOOL) if k in memory.unset else is_assigned(p, option.memory):
            flag = p.apply("ori", BOOL, flag, p.test("ne", INT, memory.tag, k))
            result = p.apply("andi", BOOL, result, flag) if result else flag
    return result


def _own(variables: Variables) -> Variables:
    return {name: x for name, x in variables.items() if name != TAG and not name.startswith(".(")}


def choose(
    p: Printer, condition: str, yes: Callable[[], Variables], no: Callable[[], Variables]
) -> Variables:
    """Prints a branch. Each side gives the variables that are wanted after it."""
    joint = Joint(p)

    def side(value: bool) -> Variables:
        joint.side = value
        return joint.leave(yes() if value else no())

    merged = merging.choose(p, condition, lambda: side(True), lambda: side(False))
    joint.reserve(condition)
    return joint.join(merged)


def either(p: Printer, condition: str, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
    return choose(p, condition, lambda: {".": yes()}, lambda: {".": no()})["."]

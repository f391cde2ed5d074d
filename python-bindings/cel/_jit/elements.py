"""Loads, stores, and the loops that operations on whole arrays become.

An operation gives a new array with a formula, and leaves a bookmark. A load from that array uses
the formula, which fuses the operations, unless something that it depends on may have changed. Only
then is the array allocated and filled, back at the bookmark.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from . import arrays
from .arrays import element_at, element_type, resolve, whole
from .broadcasting import Shape, check_fits, is_stretched, stretched
from .casts import convert, for_element
from .ir import BOOL, INT, Array, Formula, Lines, Memory, Number, Printer, Type, Unsupported, number
from .merging import Value, Variables, either, flatten, print_yield, types_of, unflatten

Indices: TypeAlias = Sequence[str]

# A formula is computed again for each use only up to this cost. An addition costs 1.
CHEAP = 8
COSTLY = CHEAP + 1


class _Overlap(Exception):
    """The loops would read an element that another of their iterations writes."""


def nest(
    p: Printer,
    shape: Shape,
    body: Callable[[Indices, Variables], Variables | None],
    start: Variables | None = None,
    outer: Indices = (),
) -> Variables:
    """Prints a loop for each axis. They carry the numbers of `start`, whose types must last."""
    start = start or {}
    if not shape:
        return body(outer, start) or {}
    # Like any loop's bound, the size is pinned until it keeps changing.
    p.terms[shape[0].name]
    patterns: Variables = {name: Number(x.type) for name, x in start.items()}
    names, index = [p.fresh() for _ in types_of(patterns)], p.fresh()
    inits = flatten(p, patterns, start)
    results = open_for(p, index, p.constant(0, INT), shape[0].name, patterns, names, inits)
    print_yield(p, patterns, nest(p, shape[1:], body, unflatten(patterns, names), [*outer, index]))
    p.lines.append(f"}} {'{jit.cold} ' * p.setting.is_cold}{p.loc(p.setting.nest)}")
    return unflatten(patterns, results)


def open_for(
    p: Printer,
    index: str,
    lower: str,
    upper: str,
    patterns: Variables,
    names: list[str],
    inits: list[str],
) -> list[str]:
    head = f"scf.for {index} = {lower} to {upper} step {p.constant(1, INT)}"
    if names:
        pairs = ", ".join(f"{name} = {init}" for name, init in zip(names, inits, strict=True))
        head += f" iter_args({pairs}) -> ({', '.join(types_of(patterns))})"
    return p.open(head, len(names))


def new(
    p: Printer,
    shape: Shape,
    type: Type,
    element: Callable[[Indices], Number],
    operands: Sequence[Array] = (),
    cost: int = 1,
) -> Array:
    """`element` must not fail, as it may run late, or never."""
    memory = arrays.local(p, shape, type)
    names = frozenset[str]().union(*(sources(x.memory) for x in operands))
    cost += sum(x.memory.formula.cost for x in operands if x.memory.formula)
    memory.formula = Formula(element, operands, names, cost, p.bookmark())
    return whole(memory)


def sources(memory: Memory) -> set[str]:
    """The names of the memories that a load from this one may read."""
    names = {memory.name, *(memory.formula.sources if memory.formula else ())}
    return names.union(*(sources(option.memory) for option in memory.options))


def as_view(p: Printer, original: Array, copy: Array) -> Array:
    """Lets a copy stand for a view, which it can for as long as neither array is written."""
    earlier = original.memory.original[0] if original.memory.original else ()
    copy.memory.original = frozenset({*arrays.memrefs(original.memory), *earlier}), len(p.writes)
    return copy


def refuse_view() -> Unsupported:
    return Unsupported("an array that is reshaped, or the like, is supported only for reading")


def keep(p: Printer, array: Array) -> Array:
    """Gives the array its memref, if it has none yet."""
    memory = array.memory
    if formula := memory.formula:
        memory.formula = None
        with p.back_at(formula.place):
            arrays.reserve(p, memory)
            sweep(p, formula.operands, lambda: _fill(p, whole(memory), formula.element))
    return array


def share(p: Printer, x: Value) -> None:
    """For a value whose elements will each be used several times."""
    if isinstance(x, tuple):
        for item in x:
            share(p, item)
    elif isinstance(x, Array) and x.memory.formula and x.memory.formula.cost > CHEAP:
        keep(p, x)


def _current_formula(p: Printer, memory: Memory) -> Formula | None:
    """In a later loop, the formula would be repeated, and could meet writes still to be printed."""
    formula = memory.formula
    if not formula or memory.loop is not p.setting.loop:
        return None
    writes = p.writes[formula.place.setting.time : p.setting.time]
    return formula if formula.sources.isdisjoint(writes) else None


def undecided(p: Printer, views: Iterable[Array]) -> Memory | None:
    """A memory that loads from these would have to choose for."""
    for view in views:
        memory = view.memory
        while memory.tag in p.setting.decided:
            memory = memory.options[p.setting.decided[memory.tag]].memory
        formula = _current_formula(p, memory)
        if found := memory if memory.tag else formula and undecided(p, formula.operands):
            return found
    return None


def switch(
    p: Printer,
    tag: str,
    values: Sequence[int],
    body: Callable[[], Value],
    branch: Callable[..., Value] = either,
) -> Value:
    """Prints `body` for each value of the tag."""

    def first() -> Value:
        with p.within(decided={**p.setting.decided, tag: values[0]}):
            return body()

    if len(values) == 1:
        return first()
    here = p.test("eq", INT, tag, values[0])
    return branch(p, here, first, lambda: switch(p, tag, values[1:], body, branch))


def unswitch(p: Printer, views: Sequence[Array], body: Callable[[], Value]) -> Value:
    """Prints `body` for each choice of the memrefs that these may be."""
    if memory := undecided(p, views):
        return switch(p, memory.tag, range(len(memory.options)), lambda: unswitch(p, views, body))
    return body()


def sweep(p: Printer, views: Sequence[Array], body: Callable[[], Value]) -> Value:
    """Prints loops over these arrays, with a slow copy if a size may turn out to be stretched."""

    def versions() -> Value:
        doubts: dict[object, tuple[str, str]] = {}
        lines: Lines = []
        with p.into(lines), p.within(doubts=doubts):
            result = body()

        def fast() -> Value:
            p.lines += lines
            return result

        def slow() -> Value:
            with p.within(is_cold=True):
                return body()

        tests = [p.test("eq", INT, *pair) for pair in doubts.values()]
        if not tests:
            return fast()
        return either(
            p, functools.reduce(functools.partial(p.apply, "andi", BOOL), tests), fast, slow
        )

    return unswitch(p, views, versions)


def for_each(
    p: Printer, views: Sequence[Array], shape: Shape, body: Callable[[Indices, Variables], None]
) -> None:
    sweep(p, views, lambda: nest(p, shape, body) or None)


def _places(p: Printer, element: Array) -> list[str]:
    """The operands of a load or a store, for each part."""
    memory = element.memory
    indices = [position for _, position in sorted(element.fixed)]
    parts = [] if memory.type.kind != "c" else [0, 1] if element.part is None else [element.part]
    lists = [[*indices, p.constant(part, INT)] for part in parts] or [indices]
    if memory.offset:
        total = memory.offset
        for index, stride in zip(indices, memory.strides, strict=True):
            total = p.apply("addi", INT, total, p.apply("muli", INT, index, stride))
        lists = [[p.apply("addi", INT, total, each[-1]) if parts else total] for each in lists]
    return [f"{memory.name}[{', '.join(each)}] : {memory.mlir}" for each in lists]


def _overlaps(p: Printer, element: Array, target: Array, moving: set[int]) -> bool:
    """An element that moves with the target is either the target, or is never written."""
    if element.memory.name != target.memory.name:
        return False
    read, written = dict(element.fixed), dict(target.fixed)
    return bool(target.memory.offset) or any(
        p.terms[read[k]] != p.terms[written[k]] for k in moving
    )


def load(p: Printer, element: Array) -> Number:
    element = resolve(p, element)
    if element.memory.tag:
        return number(unswitch(p, [element], lambda: load(p, element)))
    if element.memory.original:
        names, time = element.memory.original
        if not names.isdisjoint(p.writes[time : p.setting.time]):
            raise refuse_view()
        p.frozen |= set() if element.memory.loop is p.setting.loop else names
    if formula := _current_formula(p, element.memory):
        x = formula.element([position for _, position in sorted(element.fixed)])
        return x if element.part is None else Number(element.type, (x.parts[element.part],))
    if p.setting.target and _overlaps(p, element, *p.setting.target):
        raise _Overlap
    keep(p, element).memory.is_read = True
    parts = tuple(p.op(f"memref.load {place}") for place in _places(p, element))
    if element.type.kind == "b":
        parts = (p.test("ne", element_type(element.type), parts[0], 0),)
    return Number(element.type, parts)


def load_at(p: Printer, array: Array, indices: Indices) -> Number:
    return load(p, element_at(p, array, indices))


def value_of(p: Printer, view: Array) -> Array | Number:
    return view if view.axes else load(p, view)


def store(p: Printer, element: Array, x: Number) -> None:
    """Into an array that is new, or is inside `writing`."""
    parts = x.parts
    if x.type.kind == "b":
        parts = (p.cast("extui", x.name, BOOL, element_type(x.type)),)
    for part, place in zip(parts, _places(p, element), strict=True):
        p.do(f"memref.store {part}, {place}")


def _fill(p: Printer, target: Array, element: Callable[[Indices], Number]) -> None:
    moving = {axis.source for axis in target.axes if axis.source >= 0}

    def body(indices: Indices, _: Variables) -> None:
        place = element_at(p, target, indices)
        with p.within(target=(place, moving)):
            store(p, place, element(indices))

    nest(p, target.shape, body)


def writing(
    p: Printer, target: Array, read: Sequence[Array], body: Callable[[Array], object]
) -> None:
    """Prints `body`, which stores into the array that it is given."""
    written = set()

    def write() -> None:
        view = keep(p, resolve(p, target))
        if view.memory.is_read_only:
            return p.fail(ValueError, "assignment destination is read-only")
        if view.memory.original or view.memory.name in p.frozen:
            raise refuse_view()
        view.memory.is_written = True
        written.add(view.memory.name)
        body(view)

    sweep(p, [target, *read], write)
    p.writes += written


def _is_same_view(p: Printer, a: Array, b: Array) -> bool:
    def key(x: Array) -> object:
        axes = [(k, p.terms[n.name], at and p.terms[at.name], step) for k, n, at, step in x.axes]
        return axes, [(k, p.terms[at]) for k, at in x.fixed], x.part

    return a.memory is b.memory and key(a) == key(b)


def assign(p: Printer, target: Array, value: Value) -> None:
    """As if all of `value` were read before any of `target` is written."""
    if not isinstance(value, Array):
        x = for_element(p, number(value), target.type)
        return writing(p, target, [], lambda view: _fill(p, view, lambda _: x))
    if _is_same_view(p, value, target) and not target.memory.is_read_only:
        return None
    check_fits(p, value.shape, target.shape)

    def element(indices: Indices) -> Number:
        x = load(p, stretched(p, value, target.shape, indices))
        return convert(p, x, target.type, checked=False)

    def write(view: Array) -> None:
        lines: Lines = []
        try:
            with p.into(lines):
                _fill(p, view, element)
            p.lines += lines
        except _Overlap:
            between = arrays.allocate(p, target.shape, target.type)
            _fill(p, between, element)
            _fill(p, view, functools.partial(load_at, p, between))

    if is_stretched(p, value, target.shape):
        share(p, value)
    writing(p, target, [value], write)


def copy(p: Printer, array: Array) -> Array:
    result = arrays.allocate(p, array.shape, array.type)
    assign(p, result, array)
    return result

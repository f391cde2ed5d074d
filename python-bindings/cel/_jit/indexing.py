"""Reads and assigns subscripts: of tuples, and of arrays by slices, masks and arrays of indices."""

import functools
from collections.abc import Sequence

from . import arrays, broadcasting, creation, elements, merging, paths, reductions, ufuncs
from .casts import convert, for_element, to_index, truth
from .elements import Indices, load_at
from .ir import BOOL, I64, INT, Array, Number, Printer, Unsupported, literal, number
from .merging import Value, Variables


def _pick(p: Printer, items: tuple[Value, ...], index: Value) -> Value:
    if isinstance(index, slice):
        ends = [x and number(x).literal for x in (index.start, index.stop, index.step)]
        if ends.count(None) != [index.start, index.stop, index.step].count(None) or ends[2] == 0:
            raise Unsupported("a slice of a tuple must be literal")
        return items[slice(*ends)]
    k = to_index(p, index)
    if k.literal is not None and -len(items) <= k.literal < len(items):
        return items[k.literal]
    size, site = p.constant(len(items), INT), p.site(IndexError, "tuple index out of range")
    position = p.op(f"jit.index {k.name}, {size} site {site}", k.name, size)
    found = items[0] if items else literal(0)
    for i, item in enumerate(items[1:], 1):
        here = p.test("eq", INT, position, i)
        found = paths.either(p, here, lambda item=item: item, lambda found=found: found)  # type: ignore[misc]
    return found


def nonzero(p: Printer, a: Value) -> tuple[Array, ...]:
    if not arrays.as_array(a).axes:
        raise Unsupported("an array without axes has no indices")
    elements.share(p, a)
    count = convert(p, reductions.count_nonzero(p, a), INT)
    results = [arrays.allocate(p, [count], I64) for _ in a.axes]

    def step(indices: Indices, state: Variables) -> Variables:
        def append() -> Variables:
            at = arrays.checked_index(p, state[""], count, 0)
            for result, index in zip(results, indices, strict=True):
                elements.store(
                    p, arrays.item(p, result, at), convert(p, Number(INT, (index,)), I64)
                )
            return {"": Number(INT, (p.apply("addi", INT, at, p.constant(1, INT)),))}

        return merging.choose(p, truth(p, load_at(p, a, indices)), append, lambda: state)

    start = {"": to_index(p, literal(0))}
    elements.sweep(p, [a], lambda: elements.nest(p, a.shape, step, start)[""])
    return tuple(results)


def _check_mask(p: Printer, mask: Array, shape: Sequence[Number], first: int) -> str:
    """Gives whether it has that shape. NumPy also allows an empty axis, which selects nothing."""
    if len(mask.axes) > len(shape):
        raise Unsupported("a mask has more axes than the array")
    matches = p.constant(True, BOOL)
    for axis, (own, size) in enumerate(zip(mask.shape, shape, strict=False), first):
        message = f"boolean index did not match indexed array along axis {axis} of size {{0}}"
        same = p.test("eq", INT, own.name, size.name)
        fine = p.apply("ori", BOOL, same, p.test("eq", INT, own.name, 0))
        p.check(fine, size.name, INT, IndexError, message)
        matches = p.apply("andi", BOOL, matches, same)
    return matches


class _Selection:
    """NumPy's advanced indexing. Every index is checked when this is made."""

    def __init__(self, p: Printer, array: Array, given: Sequence[Value]) -> None:
        self.p, pieces = p, list[Value]()
        if any(x is None or x is Ellipsis or isinstance(x, tuple) for x in given):
            raise Unsupported("an array of indices can be combined only with integers and slices")
        for piece in given:
            if isinstance(piece, Array) and piece.type.kind == "b":
                _check_mask(p, piece, array.shape[len(pieces) :], len(pieces))
                pieces += nonzero(p, piece)
            elif isinstance(piece, Array) and piece.type.kind not in "iu":
                raise Unsupported("an array of indices must hold integers or booleans")
            else:
                pieces.append(piece)
        self.indices = {k: x for k, x in enumerate(pieces) if not isinstance(x, slice)}
        slices = tuple(slice(None) if k in self.indices else x for k, x in enumerate(pieces))
        self.view = arrays.subscript(p, array, slices)
        self.lists = [x for x in self.indices.values() if isinstance(x, Array)]
        if len(self.lists) > 1:
            message = "shape mismatch: indexing arrays could not be broadcast together with shapes"
            self.common = broadcasting.broadcast(
                p, [x.shape for x in self.lists], IndexError, message
            )
        else:
            self.common = list(self.lists[0].shape)
        for k, x in self.indices.items():
            if not isinstance(x, Array):
                arrays.checked_index(p, x, self.view.shape[k], k)
        elements.share(p, tuple(self.lists))
        elements.for_each(p, self.lists, self.common, self._check)
        # The new axes take the place of those indexed if these are adjacent, or else come first.
        first, last = min(self.indices), max(self.indices)
        self.at = first if last - first < len(self.indices) else 0
        rest = [x for k, x in enumerate(self.view.shape) if k not in self.indices]
        self.shape = [*rest[: self.at], *self.common, *rest[self.at :]]

    def _positions(self, indices: Indices) -> dict[int, str]:
        p, positions = self.p, {}
        for k, x in self.indices.items():
            if isinstance(x, Array):
                x = elements.load(p, broadcasting.stretched(p, x, self.common, indices))
                x = convert(p, x, INT, checked=False)
            positions[k] = arrays.checked_index(p, x, self.view.shape[k], k)
        return positions

    def _check(self, indices: Indices, _: Variables) -> None:
        self._positions(indices)

    def element(self, view: Array, indices: Indices) -> Array:
        end = self.at + len(self.common)
        chosen = self._positions(indices[self.at : end])
        rest = iter([*indices[: self.at], *indices[end:]])
        positions = [chosen.get(k) or next(rest) for k in range(len(view.axes))]
        return arrays.element_at(self.p, view, positions)


def _pieces(p: Printer, index: Value) -> tuple[Value, ...]:
    pieces = index if isinstance(index, tuple) else (index,)
    return tuple(elements.value_of(p, x) if isinstance(x, Array) else x for x in pieces)


def read(p: Printer, owner: Value, index: Value) -> Value:
    if isinstance(owner, tuple):
        return _pick(p, owner, index)
    if not isinstance(owner, Array):
        raise Unsupported(f"a {type(owner).__name__} cannot be indexed; pass an array")
    pieces = _pieces(p, index)
    if not any(isinstance(x, Array) for x in pieces):
        return elements.value_of(p, arrays.subscript(p, owner, pieces))
    chosen = _Selection(p, owner, pieces)
    return elements.new(
        p,
        chosen.shape,
        owner.type,
        lambda indices: elements.load(p, chosen.element(chosen.view, indices)),
        [owner, *chosen.lists],
        cost=4,
    )


def _scatter(p: Printer, owner: Array, pieces: Sequence[Value], value: Value) -> None:
    def detach(x: Value) -> Value:
        is_shared = isinstance(x, Array) and arrays.memrefs(owner.memory) & elements.sources(
            x.memory
        )
        return elements.copy(p, x) if is_shared else x

    chosen = _Selection(p, owner, [*map(detach, pieces)])
    if isinstance(value := detach(value), Array):
        broadcasting.check_fits(p, value.shape, chosen.shape)
    else:
        value = for_element(p, number(value), owner.type)

    def step(view: Array, indices: Indices, _: Variables) -> None:
        x = value
        if isinstance(x, Array):
            x = elements.load(p, broadcasting.stretched(p, x, chosen.shape, indices))
        elements.store(p, chosen.element(view, indices), convert(p, x, view.type, checked=False))

    sources = [x for x in (value, *chosen.lists) if isinstance(x, Array)]
    elements.writing(
        p,
        chosen.view,
        sources,
        lambda x: elements.nest(p, chosen.shape, functools.partial(step, x)),
    )


def write(p: Printer, owner: Value, index: Value, value: Value) -> None:
    if not isinstance(owner, Array):
        raise Unsupported("only an array's elements can be assigned")
    pieces = _pieces(p, index)
    if isinstance(value, tuple):
        value = creation.from_items(p, value, owner.type.dtype)
    if not any(isinstance(x, Array) for x in pieces):
        target = arrays.subscript(p, owner, pieces)
        if isinstance(value, Array) and value.axes and not target.axes:
            raise Unsupported("an array is assigned to one element")
        return elements.assign(p, target, value)
    mask, *others = pieces
    is_mask = not others and mask.type.kind == "b" and len(mask.axes) == len(owner.axes)
    if not is_mask or isinstance(value, Array) or owner.memory.offset:
        return _scatter(p, owner, pieces, value)
    matches = _check_mask(p, mask, owner.shape, 0)
    x = for_element(p, number(value), owner.type)

    def blend() -> None:
        elements.assign(p, owner, ufuncs.where(p, mask, x, owner))

    merging.either(p, matches, blend, lambda: None)


def unpack(p: Printer, array: Array, count: int) -> list[Value]:
    size = array.shape[0].name
    message = f"cannot unpack {{0}} values into {count}"
    p.check(p.test("eq", INT, size, count), size, INT, ValueError, message)
    return [read(p, array, literal(k)) for k in range(count)]

"""Prints expressions as one function of the `cel` dialect."""

import functools
import itertools
import math
import operator
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Array, as_array, check_fits, check_no_nan, fit
from .errors import Location, error
from .expression import MAX_OPERATIONS, Expression, Kind, Shape, check_operation_count, topological
from .stored import Source

_ELEMENTS = {"?": "i1", "i": "i32", "l": "i64", "f": "f32", "d": "f64"}
_ELEMENTS |= {"F": "complex<f32>", "D": "complex<f64>"}
_LEAVES = ("variable", "parameter", "data")
# Code for a mask's own lines is faster, but only a large model repays compiling for each mask.
_LONGEST_LISTED, _WORTH_LISTING = 1024, 1 << 22

# What follows the op's name, unless the node has a `syntax`. The default suits pointwise ops.
_DEFAULT = "{operands} : {last}"
_MAPS = " : {types} -> {result}"
_SYNTAX = {
    **dict.fromkeys(
        ("broadcast", "reduce", "reduce_max", "transpose"), "{operands} axes {axes}" + _MAPS
    ),
    **dict.fromkeys(("slice", "pad"), "{operands} starts {starts} strides {strides}" + _MAPS),
    **dict.fromkeys(("convert", "reshape"), "{operands}" + _MAPS),
    **dict.fromkeys(("ft", "ift"), "{operands} axes {axes}{centering} : {result}"),
    "compare": "{predicate} {operands} : {last}",
    "concat": "{operands} axis {axis}" + _MAPS,
    "contract": "{names[0]} axes {lhs_axes}, {names[1]} axes {rhs_axes}" + _MAPS,
    "convolve": "{operands} starts {starts}{wrapping}" + _MAPS,
    "keep_sign": "{operands} : {types}",
    "roll": "{operands} shifts {shifts} : {result}",
    "take": "{names[0]} at {names[1]} axis {axis}" + _MAPS,
}


@dataclass(frozen=True)
class Slot:
    """An array that compiled code reads or writes."""

    shape: Shape
    dtype: np.dtype[Any]
    description: str = "a result"

    def fit(self, value: object) -> Array:
        return fit(value, self.shape, self.dtype, self.description)

    def check(self, source: Source) -> Source:
        """Refuses what `fit` would, but reads nothing."""
        check_fits(source.shape, source.dtype, self.shape, self.dtype, self.description)
        return source

    def broadcast(self, value: object) -> Array:
        return np.broadcast_to(as_array(value, self.description), self.shape)

    @property
    def whole_shape(self) -> Shape:
        """The shape over all ranks."""
        return self.shape


@dataclass(frozen=True)
class Module:
    """A function's text and signature. Its arguments are the variables, then the parameters."""

    text: str
    variables: dict[str, Slot]
    parameters: dict[str, Slot]
    named: tuple[str, ...]  # The parameters that the user named, and so may bind.
    results: list[Slot]
    formal: frozenset[str] = frozenset()  # Variables that only stand for an adjoint's input.
    # The names of the arrays that coordinates are made from, and what the user calls those.
    coordinates: tuple[tuple[str, str], ...] = ()

    def check_coordinates(self, values: Mapping[str, object]) -> None:
        """Refuses NaN in those of these variables and parameters that give coordinates."""
        slots = self.variables | self.parameters if self.coordinates else {}
        for name, use in self.coordinates:
            if name in values and name in slots:
                what = slots[name].description
                check_no_nan(as_array(values[name], what), what, use)

    def arguments(
        self, values: dict[str, Any], fit: Callable[[Slot, object], Array] | None = None
    ) -> list[Array]:
        """The user's value for each variable, checked and in argument order."""
        if self.formal:
            values = {name: value for name, value in values.items() if name not in self.formal}
        if values.keys() != self.variables.keys():
            known = ", ".join(map(repr, self.variables)) or "none"
            for name in values:
                if name in self.named:
                    raise error(f"{name!r} is a parameter, not a variable; set it with bind")
                if name not in self.variables:
                    raise error(f"unknown variable {name!r}; the variables are: {known}")
            missing = next(name for name in self.variables if name not in values)
            raise error(f"variable {missing!r} has no value")
        if fit:
            return [fit(slot, values[name]) for name, slot in self.variables.items()]
        return [slot.fit(values[name]) for name, slot in self.variables.items()]


def emit(
    roots: Sequence[Expression], *, objective: bool, double: bool = False, fit: bool = True
) -> tuple[Module, dict[str, Array]]:
    """The module that computes `roots`, and the value of each of its parameters.

    With `double`, every variable is taken to be 64-bit. Without `fit`, the values stay as they
    were given, in any type and layout.
    """
    for root in roots:
        if root._scope is not None:
            raise error("a neighbour is used outside its stencil function", root._location)
    nodes = topological(roots)
    everything = list(itertools.islice(with_bodies(nodes), MAX_OPERATIONS + 1))
    check_operation_count(len(everything))
    leaves = [node for node in nodes if node._op in _LEAVES]
    printer = _Printer(_is_single(leaves) and not double)
    for node in everything:
        if "needs_double" in node._attrs and printer.dtypes[Kind.REAL] == np.float32:
            raise error(node._attrs["needs_double"], node._location)
    owners = _owners(leaves)
    printer.watched = {id(x) for node in everything for x in node._attrs.get("wrt", ())}
    formal = _formal(everything, roots)
    largest = max(math.prod(node.shape) for node in nodes)

    variables: dict[str, Slot] = {}
    parameters: dict[str, Slot] = {}
    values: dict[str, Array] = {}
    arguments: list[str] = []
    data: dict[int, str] = {}
    unused = (name for i in itertools.count() if (name := f"data{i}") not in owners)
    for leaf in sorted(leaves, key=lambda leaf: leaf._op != "variable"):
        array = leaf._attrs.get("array")
        if array is None and leaf._attrs["name"] in formal:
            printer.zeros(leaf)
            continue
        if leaf._op == "data" and id(array) in data:
            printer.names[id(leaf)] = data[id(array)]
            continue
        name = leaf._attrs.get("name") or next(unused)
        value = printer.names[id(leaf)] = f"%arg{len(arguments)}"
        dtype = printer.dtypes[leaf._kind]
        if not double:
            dtype = leaf._attrs.get("dtype", dtype)
        slot = Slot(leaf.shape, dtype, f"{leaf._op} {name!r}")
        if array is None:
            variables[name] = slot
            attributes = f"cel.variable = {quote(name)}"
            if dtype != printer.dtypes[leaf._kind]:
                printer.widen(leaf, _tensor(leaf.shape, dtype))
        else:
            parameters[name], values[name] = slot, array
            attributes = f"cel.parameter = {quote(name)}"
            if leaf._op == "data":
                data[id(array)] = value
                if leaf._kind is Kind.BOOL:
                    attributes += _promises(array, largest)
        arguments.append(f"{value}: {_tensor(leaf.shape, dtype)} {{{attributes}}} {_loc(leaf)}")

    for node in nodes:
        if node._op not in _LEAVES:
            printer.operation(node)
        printer.watch(node)
    types = ", ".join(printer.type(root) for root in roots)
    lines = [
        f"func.func @model({', '.join(arguments)}) -> ({types})"
        + (" attributes {cel.objective} {" if objective else " {"),
        *printer.lines,
        f"  return {', '.join(printer.names[id(r)] for r in roots)} : {types} {_loc(roots[0])}",
        f"}} {_loc(roots[0])}\n",
    ]
    if objective:
        results = [Slot((), np.dtype(np.float64)), *variables.values()]
    else:
        results = [Slot(root.shape, printer.dtypes[root._kind]) for root in roots]
    named = tuple(name for name in parameters if name in owners)
    uses = tuple(dict(x for node in everything for x in node._attrs.get("made_from", ())).items())
    module = Module("\n".join(lines), variables, parameters, named, results, formal, uses)
    return module, {name: parameters[name].fit(x) if fit else x for name, x in values.items()}


def _promises(mask: Array, largest_field: int) -> str:
    count = np.count_nonzero(mask)
    text = f", cel.count = {count}"
    is_line = mask.size in mask.shape and mask.size <= _LONGEST_LISTED
    if is_line and 0 < 2 * count <= mask.size and largest_field >= _WORTH_LISTING:
        text += f", cel.positions = array<i64: {', '.join(map(str, np.flatnonzero(mask)))}>"
    return text


def result_type(x: Expression) -> np.dtype[Any]:
    leaves = [node for node in topological([x]) if node._op in _LEAVES]
    return _Printer(_is_single(leaves)).dtypes[x._kind]


def with_bodies(nodes: Iterable[Expression]) -> Iterator[Expression]:
    """Each stencil and loop follows the nodes of its body."""
    for node in nodes:
        yield from with_bodies(node._attrs.get("body", ()))
        yield node


def _is_single(leaves: list[Expression]) -> bool:
    """Whether the widest variable, or without variables the widest array, is 32-bit."""
    dtypes = [leaf._attrs["dtype"] for leaf in leaves if leaf._op == "variable"]
    numeric = [leaf for leaf in leaves if leaf._kind in (Kind.REAL, Kind.COMPLEX)]
    given = [leaf for leaf in numeric if not leaf._attrs.get("derived")]
    dtypes = dtypes or [leaf._attrs["array"].dtype for leaf in given]
    return bool(dtypes) and all(dtype.char in "efF" for dtype in dtypes)


def _formal(nodes: list[Expression], roots: Sequence[Expression]) -> frozenset[str]:
    """The variables that occur only as the input of an adjoint, and so need no value."""
    if not any(node._attrs.get("linear") for node in nodes):
        return frozenset()
    variables = [node for node in nodes if node._op == "variable"]
    bits = {id(x): 1 << i for i, x in enumerate(variables)}
    needs = dict(bits)

    def union(fields: Iterable[Expression], sets: dict[int, int] = needs) -> int:
        return functools.reduce(operator.or_, (sets.get(id(x), 0) for x in fields), 0)

    for node in nodes:
        attrs = node._attrs
        if attrs.get("linear"):
            needs[id(node)] = union(attrs["of"]) & ~union(attrs["wrt"], bits) | union(
                attrs["along"]
            )
        elif node._op == "iterate":
            needs[id(node)] = union([*attrs["states"], *attrs["inputs"], *attrs["outputs"]])
        elif node._operands:
            needs[id(node)] = union(node._operands)
    needed = union(roots)
    return frozenset(x._attrs["name"] for x in variables if not needed & bits[id(x)])


def _owners(leaves: list[Expression]) -> dict[str, Expression]:
    owners: dict[str, Expression] = {}
    for leaf in leaves:
        if leaf._op != "data":
            first = owners.setdefault(leaf._attrs["name"], leaf)
            if first is not leaf:
                raise error(
                    f"the name {leaf._attrs['name']!r} belongs to both the {first._op} made at "
                    f"{first._location} and the {leaf._op} made at {leaf._location}"
                )
    return owners


class _Printer:
    def __init__(self, single: bool) -> None:
        self.dtypes: list[np.dtype[Any]] = [np.dtype(c) for c in ("?fFil" if single else "?dDil")]
        self.names: dict[int, str] = {}
        self.lines: list[str] = []
        self._fresh: Iterator[str] = (f"%{i}" for i in itertools.count())
        self._in_stencil = False
        self.watched: set[int] = set()

    def type(self, node: Expression) -> str:
        return _tensor(() if self._in_stencil else node.shape, self.dtypes[node._kind])

    def _define(self, node: Expression, text: str) -> None:
        name = self.names[id(node)] = next(self._fresh)
        self.lines.append(f"{'  ' * (1 + self._in_stencil)}{name} = cel.{text} {_loc(node)}")

    def widen(self, variable: Expression, narrow: str) -> None:
        argument = self.names[id(variable)]
        self._define(variable, f"convert {argument} : {narrow} -> {self.type(variable)}")

    def zeros(self, node: Expression) -> None:
        self._define(node, f"constant 0.0 : {self.type(node)}")

    def watch(self, node: Expression) -> None:
        """Keeps a computed field that a derivative is taken in from being simplified away."""
        if id(node) in self.watched and node._op != "watch":
            name = self.names[id(node)]
            if not name.startswith("%arg"):
                self._define(node, f"watch {name} : {self.type(node)}")

    def _derivative(self, node: Expression) -> None:
        groups = [node._attrs[key] for key in ("of", "wrt", "along")]
        of, wrt, along = (", ".join(self.names[id(x)] for x in group) for group in groups)
        types = " wrt ".join(", ".join(map(self.type, group)) for group in groups[:2])
        op = node._op + " linear" * node._attrs.get("linear", False)
        name = self.names[id(node)] = next(self._fresh)
        self.lines.append(
            f"  {name}:{len(node._attrs['outputs'])} = cel.{op} {of} wrt {wrt} along {along}"
            f" : {types} {_loc(node)}"
        )

    def operation(self, node: Expression) -> None:
        names = [self.names[id(operand)] for operand in node._operands]
        types = [self.type(operand) for operand in node._operands]
        if node._op == "constant":
            value = node._attrs["value"]
            imag = f" imag {_float(value.imag)}" if value.imag else ""
            self._define(node, f"constant {_float(value.real)}{imag} : {self.type(node)}")
        elif node._op == "result":
            self.names[id(node)] = f"{names[0]}#{node._attrs['index']}"
        elif node._op in ("jvp", "vjp"):
            self._derivative(node)
        elif node._op == "iterate":
            self._loop(node)
        elif node._op == "argument":
            raise error("a state or input is used outside its step function", node._location)
        elif node._op == "stencil_zip":
            self._stencil(node, ", ".join(names), ", ".join(types))
        else:
            template = node._attrs.get("syntax") or _SYNTAX.get(node._op, _DEFAULT)
            syntax = template.format(
                names=names,
                operands=", ".join(names),
                types=", ".join(types),
                last=types[-1],
                result=self.type(node),
                centering=" centered" if node._attrs.get("centered") else "",
                wrapping=" periodic" if node._attrs.get("periodic") else "",
                **node._attrs,
            )
            self._define(node, f"{node._op} {syntax}")

    def _loop(self, node: Expression) -> None:
        attrs = node._attrs
        parts = [str(attrs["steps"]), *([f"memory {attrs['memory']}"] if attrs["memory"] else [])]
        for key in ("states", "inputs", "captures"):
            if attrs[key]:
                names = ", ".join(self.names[id(x)] for x in attrs[key])
                parts.append(f"{key}({names} : {', '.join(map(self.type, attrs[key]))})")
        name = self.names[id(node)] = next(self._fresh)
        types = [_tensor(shape, self.dtypes[kind]) for shape, kind in attrs["results"]]
        self.lines.append(
            f"  {name}:{len(types)} = cel.iterate {' '.join(parts)} -> {', '.join(types)} {{"
        )
        outer, first = self.names, len(self.lines)
        self.names = {id(x): next(self._fresh) for x in attrs["arguments"]}
        arguments = (f"{self.names[id(x)]}: {self.type(x)} {_loc(x)}" for x in attrs["arguments"])
        self.lines.append(f"^bb0({', '.join(arguments)}):")
        for inner in attrs["body"]:
            self.operation(inner)
            self.watch(inner)
        self.lines.append(
            f"  cel.yield {', '.join(self.names[id(x)] for x in attrs['outputs'])}"
            f" : {', '.join(map(self.type, attrs['outputs']))} {_loc(node)}"
        )
        self.lines[first:] = ["  " + line for line in self.lines[first:]]
        self.lines.append(f"  }} {_loc(node)}")
        self.names = outer

    def _stencil(self, node: Expression, operands: str, types: str) -> None:
        taps, outputs = node._attrs["taps"], node._attrs["outputs"]
        name = self.names[id(node)] = next(self._fresh)
        self.lines.append(
            f"  {name}:{len(outputs)} = cel.stencil_zip {operands} offsets {node._attrs['offsets']}"
            f" boundaries [{', '.join(map(quote, node._attrs['boundaries']))}]"
            f" : {types} -> {', '.join(map(self.type, outputs))} {{"
        )
        outer, self._in_stencil = self.names, True
        self.names = {id(tap): next(self._fresh) for tap in taps}
        arguments = (f"{self.names[id(tap)]}: {self.type(tap)} {_loc(tap)}" for tap in taps)
        self.lines.append(f"  ^bb0({', '.join(arguments)}):")
        for inner in node._attrs["body"]:
            self.operation(inner)
        self.lines.append(
            f"    cel.yield {', '.join(self.names[id(output)] for output in outputs)}"
            f" : {', '.join(map(self.type, outputs))} {_loc(node)}\n  }} {_loc(node)}"
        )
        self.names, self._in_stencil = outer, False


def _tensor(shape: Shape, dtype: np.dtype[Any]) -> str:
    return f"tensor<{''.join(f'{extent}x' for extent in shape)}{_ELEMENTS[dtype.char]}>"


def _float(value: float) -> str:
    """An exact MLIR literal: it needs a decimal point, or bits if it is not finite."""
    if not math.isfinite(value):
        return "0x" + struct.pack(">d", value).hex().upper()
    text = repr(value)
    return text if "." in text else text.replace("e", ".0e")


_ESCAPES = [chr(b) if 32 <= b < 127 and chr(b) not in '"\\' else f"\\{b:02X}" for b in range(256)]


def quote(text: str) -> str:
    return '"' + text.encode(errors="replace").decode("latin-1").translate(_ESCAPES) + '"'


def _loc(node: Expression) -> str:
    where: Location = node._location
    return f"loc({quote(where.file)}:{where.line}:{where.column})"

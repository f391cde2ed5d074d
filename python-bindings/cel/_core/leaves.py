"""Variables, parameters, data and constants, and how operands come to a common type."""

import functools
import weakref
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .arrays import Array, as_array, copy, integers, kind_of
from .errors import error
from .expression import FUNCTIONS, MAX_RANK, Expression, Kind, Operand, Shape, implements
from .stored import as_source, is_in_a_file

_VARIABLE_TYPES = ("float32", "float64", "complex64", "complex128")


def variable(
    name: str, shape: int | Iterable[int] = (), dtype: DTypeLike = np.float64
) -> Expression:
    """An unknown field. `dtype` is float32, float64, complex64 or complex128."""
    _check_name(name)
    try:
        found = np.dtype(dtype).name
    except TypeError:
        found = repr(dtype)
    if found not in _VARIABLE_TYPES:
        raise error(f"a variable's dtype is one of {', '.join(_VARIABLE_TYPES)}, not {found}")
    exact = np.dtype(found)
    extents = integers(shape, "an extent")
    x = Expression("variable", (), extents, kind_of(exact), name=name, dtype=exact)
    live_variables[declaration(x)] = x
    return x


# A variable that is unpickled becomes the one here that was declared alike, if there is one.
live_variables: "weakref.WeakValueDictionary[object, Expression]" = weakref.WeakValueDictionary()


def declaration(x: Expression) -> object:
    return x._attrs["name"], x.shape, x._attrs["dtype"], x._location


def parameter(name: str, value: ArrayLike) -> Expression:
    """Named data, held by reference, that `objective.bind` replaces without compiling again."""
    _check_name(name)
    array = as_source(value, f"parameter {name!r}")
    return Expression("parameter", (), array.shape, kind_of(array.dtype), name=name, array=array)


def _check_name(name: object) -> None:
    if not (isinstance(name, str) and name and name.isprintable()):
        raise error(f"a name must be a non-empty string of printable characters, not {name!r}")


def constant(value: complex, shape: Shape, kind: Kind) -> Expression:
    return Expression("constant", (), shape, kind, value=value)


@implements("positive")
def field(value: Operand) -> Expression:
    """Any operand as an expression: a scalar is a constant, and an array in memory is copied."""
    if isinstance(value, Expression):
        return value
    if is_in_a_file(value):
        source = as_source(value, "an operand")
        if source.size and source.dtype != bool:
            return Expression("data", (), source.shape, kind_of(source.dtype), array=value)
    # xarray wraps the result of an operator, even an expression.
    if hasattr(value, "dims") and isinstance(wrapped := getattr(value, "data", None), Expression):
        return wrapped
    if _holds_expression(value, MAX_RANK):
        stacked: Expression = FUNCTIONS["stack"](value)
        return stacked
    if type(value) is int and value.bit_length() < 1024:
        value = float(value)
    array = as_array(value, "an operand")
    if array.ndim == 0 and not isinstance(value, np.ndarray):
        return constant(complex(array), (), kind_of(array.dtype))
    if array.size == 0:
        raise error(f"a field cannot be empty, but this array has shape {array.shape}")
    # Each look at a tensor or a subclass is a new array, which would be copied again.
    owner = value if type(value).__weakrefoffset__ else array
    return _mask(owner, array) if array.dtype == bool else _data(owner, array)


def _holds_expression(value: object, depth: int) -> bool:
    if depth < 0 or not isinstance(value, list | tuple):
        return isinstance(value, Expression)
    return any(_holds_expression(item, depth - 1) for item in value)


def _data(source: object, content: Array) -> Expression:
    kept = _snapshot(source, content)
    return Expression("data", (), kept.shape, kind_of(kept.dtype), array=kept)


# For each live source array, its latest copy of each shape that an expression still holds.
_snapshots: dict[int, "weakref.WeakValueDictionary[Shape, Array]"] = {}


def _snapshot(source: object, content: Array) -> Array:
    """A copy of `content`: the same one as last time, if `source` has not changed since."""
    if id(source) not in _snapshots:
        _snapshots[id(source)] = weakref.WeakValueDictionary()
        weakref.finalize(source, _snapshots.pop, id(source), None)
    copies = _snapshots[id(source)]
    kept = copies.get(content.shape)
    if kept is None or kept.dtype != content.dtype or not _same_bits(kept, content):
        kept = copies[content.shape] = copy(content, content.dtype)
    return kept


def _same_bits(a: Array, b: Array) -> bool:
    with np.nditer([a, b], ["external_loop", "buffered"], buffersize=1 << 16) as chunks:
        return all(x.tobytes() == y.tobytes() for x, y in chunks)


def _mask(source: object, whole: Array) -> Expression:
    """A bare mask, stored without its constant axes, and as 1-D factors if it has them."""
    mask = whole
    for axis in range(mask.ndim):
        first = mask.take([0], axis)
        if (mask == first).all():
            mask = first
    varying = {axis for axis, extent in enumerate(mask.shape) if extent > 1}
    lines = [np.asarray(mask.any(tuple(varying - {i}), keepdims=True)) for i in sorted(varying)]
    if len(lines) < 2 or not (functools.reduce(np.logical_and, lines) == mask).all():
        lines = [mask]
    return functools.reduce(
        lambda a, b: Expression("and", (a, b), a.shape, Kind.BOOL, pointwise=True, separable=True),
        [broadcast(_data(source, line), whole.shape) for line in lines],
    )


def factors(mask: Expression) -> list[Expression]:
    """The 1-D masks of a separable bare mask; otherwise the mask itself."""
    if mask._attrs.get("separable"):
        return [*factors(mask._operands[0]), mask._operands[1]]
    return [mask]


def broadcast(x: Expression, shape: Shape, axes: Sequence[int] | None = None) -> Expression:
    """Axis i of `x` becomes `axes[i]`; by default the last axes, as in NumPy."""
    if x.shape == shape:
        return x
    if x._op == "constant":
        return constant(x._attrs["value"], shape, x._kind)
    if axes is None:
        axes = range(len(shape) - x.ndim, len(shape))
    if x._op == "broadcast":
        x, axes = x._operands[0], [axes[axis] for axis in x._attrs["axes"]]
    return Expression("broadcast", (x,), shape, x._kind, axes=list(axes))


def convert(value: Operand, least: Kind) -> Expression:
    """`value`, widened to `least` if it is narrower. The conversion precedes any broadcast."""
    x = field(value)
    if x._kind >= least:
        return x
    if x._op == "constant":
        return constant(x._attrs["value"], x.shape, least)
    if x._op == "broadcast":
        return broadcast(convert(x._operands[0], least), x.shape, x._attrs["axes"])
    return Expression("convert", (x,), x.shape, least, pointwise=True)


def promote(values: Iterable[Operand], least: Kind = Kind.BOOL) -> list[Expression]:
    fields = [field(value) for value in values]
    kind = max([least, *(x._kind for x in fields)])
    return [convert(x, kind) for x in fields]


def common_shape(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    columns = [set(c) for c in zip(*((1,) * (rank - len(s)) + s for s in shapes), strict=True)]
    if any(len(column - {1}) > 1 for column in columns):
        raise error(f"shapes {' and '.join(map(str, shapes))} do not broadcast together")
    return tuple(max(column) for column in columns)


def align(fields: Sequence[Expression]) -> list[Expression]:
    shape = common_shape(*(x.shape for x in fields))
    return [broadcast(x, shape) for x in fields]

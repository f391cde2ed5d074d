"""The term graph that a model builds. Each node is one op of the `cel` dialect."""

from __future__ import annotations

import enum
import itertools
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any, NoReturn, ParamSpec, TypeAlias, TypeVar, Union

import numpy as np
from numpy.typing import ArrayLike

from .errors import error, user_location

MAX_OPERATIONS = 100_000
MAX_RANK = 32
MAX_ELEMENTS = 2**48

# Counting the operations under each new node would take quadratic time. So one node in 2,048 gets
# one of 512 marks, which its users inherit, and only a node with too many marks is counted.
_MARKS, _SLOTS = 512, 2**20
_MOST_MARKS = 1.25 * MAX_OPERATIONS * _MARKS / _SLOTS
_serials = itertools.count(1)


Shape: TypeAlias = tuple[int, ...]
Operand: TypeAlias = Union["Expression", ArrayLike]
P = ParamSpec("P")
R = TypeVar("R")


class Kind(enum.IntEnum):
    """An element type without its precision, which only the whole expression decides."""

    BOOL = 0
    REAL = 1
    COMPLEX = 2
    # Only the positions of `take` have these.
    INT32 = 3
    INT64 = 4

    def __str__(self) -> str:
        return self.name.lower()


# What operators, methods and NumPy's own functions call, by NumPy's name.
FUNCTIONS: dict[str, Callable[..., Any]] = {}


def implements(*names: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    def register(function: Callable[P, R]) -> Callable[P, R]:
        FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return register


def _dispatch(name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Calls by NumPy's name, with arguments that were written for NumPy."""
    import inspect

    if name not in FUNCTIONS:
        raise error(f"NumPy's {name} does not take an expression")
    kwargs = {k: v for k, v in kwargs.items() if v is not None or k not in ("dtype", "out")}
    try:
        return FUNCTIONS[name](*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(FUNCTIONS[name]).bind(*args, **kwargs)
        except TypeError as cause:
            raise error(f"this form of {name} does not take an expression: {cause}") from None
        raise


def _method(name: str) -> Callable[..., Expression]:
    return lambda *args, **kwargs: _dispatch(name, args, kwargs)


def _unary(name: str) -> Callable[[Expression], Expression]:
    return lambda self: FUNCTIONS[name](self)


def _binary(name: str) -> Callable[[Expression, Operand], Expression]:
    return lambda self, other: FUNCTIONS[name](self, other)


def _reflected(name: str) -> Callable[[Expression, Operand], Expression]:
    return lambda self, other: FUNCTIONS[name](other, self)


def _times(a: Operand, b: Operand) -> Expression:
    """`a * b`, which NumPy's and SciPy's matrix classes take for a matrix product."""
    from_matrices = _is_matrix(a) or _is_matrix(b)
    name = "matmul" if from_matrices and np.ndim(a) and np.ndim(b) else "multiply"
    product: Expression = FUNCTIONS[name](a, b)
    return product


def _is_matrix(value: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return isinstance(value, np.matrix) or bool(sparse and isinstance(value, sparse.spmatrix))


def _is_in_an_operator(frame: FrameType) -> bool:
    """Whether the call that entered this frame's package was an operator, or `dot`."""
    package = frame.f_globals["__package__"]
    while frame.f_back and frame.f_back.f_globals.get("__package__") == package:
        frame = frame.f_back
    names = ("dot", "mul", "matmul", "truediv", "lt", "le", "gt", "ge", "eq", "ne")
    return frame.f_code.co_name.strip("_") in names


class Expression:
    """A field computed from variables and data. It combines like a NumPy array.

    Make one with `cel.variable` or `cel.parameter`, and get its value with `cel.evaluate`.
    """

    __pandas_priority__ = 10_000  # So that pandas leaves its operators to the expression.

    def __init__(
        self, op: str, operands: Iterable[Expression], shape: Shape, kind: Kind, **attrs: Any
    ) -> None:
        if len(shape) > MAX_RANK or math.prod(shape) > MAX_ELEMENTS:
            raise error(
                f"a field has at most {MAX_RANK} axes and 2**48 elements, but this one has "
                f"{len(shape)} axes and {math.prod(shape)} elements"
            )
        if min(shape, default=1) < 1:
            raise error(f"a field cannot be empty, but this one has shape {shape}")
        self._op = op
        self._operands = tuple(operands)
        self._shape = shape
        self._kind = kind
        self._attrs = attrs
        self._location = user_location()
        # The stencil whose neighbours this depends on, while its function runs.
        self._scope: object = None
        for operand in self._operands:
            if operand._scope is not None:
                if not attrs.get("pointwise") or self._scope not in (None, operand._scope):
                    raise error(
                        "a stencil function may combine its own neighbours only pointwise, with "
                        "scalars or with arrays that broadcast to the grid"
                    )
                self._scope = operand._scope
        self._check_size()

    def _check_size(self) -> None:
        # Fibonacci hashing marks evenly, whatever the period of the loop that builds the model.
        slot = next(_serials) * 0x9E3779B97F4A7C15 % 2**64 * _SLOTS >> 64
        self._marks: int = 1 << slot if slot < _MARKS else 0
        for node in (*self._operands, *self._attrs.get("body", ())):
            self._marks |= node._marks
        if self._marks.bit_count() > _MOST_MARKS:
            check_operation_count(_count(topological([self])))
            self._marks = 0

    def __copy__(self) -> Expression:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple(FUNCTIONS["pickle"](self))

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """What `cel.evaluate` gives. In a larger expression, its widest variable decides."""
        dtype: np.dtype[Any] = FUNCTIONS["dtype"](self)
        return dtype

    @property
    def real(self) -> Expression:
        return _unary("real")(self)

    @property
    def imag(self) -> Expression:
        return _unary("imag")(self)

    @property
    def T(self) -> Expression:
        return _unary("transpose")(self)

    @property
    def mT(self) -> Expression:
        return self.swapaxes(-1, -2)

    def conj(self) -> Expression:
        return _unary("conjugate")(self)

    sum, mean, prod, var, std = (_method(name) for name in ("sum", "mean", "prod", "var", "std"))
    max, min, any, all = _method("max"), _method("min"), _method("any"), _method("all")
    cumsum, cumprod, trace = _method("cumsum"), _method("cumprod"), _method("trace")
    ravel, flatten, squeeze = _method("ravel"), _method("ravel"), _method("squeeze")
    swapaxes, diagonal = _method("swapaxes"), _method("diagonal")
    take, repeat, dot = _method("take"), _method("repeat"), _method("dot")
    clip, round, conjugate = _method("clip"), _method("round"), _method("conjugate")
    astype, copy, __round__ = _method("astype"), _method("copy"), _method("round")

    def to_dot(self) -> str:
        """The term graph, as Graphviz text."""
        return str(FUNCTIONS["to_dot"](self))

    def reshape(self, *shape: int | Iterable[int], order: str = "C") -> Expression:
        return self._call("reshape", shape[0] if len(shape) == 1 else shape, order)

    def transpose(self, *axes: int | Iterable[int]) -> Expression:
        return self._call("transpose", axes[0] if len(axes) == 1 else axes or None)

    def __getitem__(self, index: Any) -> Expression:
        return self._call("getitem", index)

    def _call(self, name: str, *args: Any, **kwargs: Any) -> Expression:
        result: Expression = FUNCTIONS[name](self, *args, **kwargs)
        return result

    __neg__, __pos__ = _unary("negative"), _unary("positive")
    __abs__, __invert__ = _unary("absolute"), _unary("invert")
    __add__, __radd__ = _binary("add"), _reflected("add")
    __sub__, __rsub__ = _binary("subtract"), _reflected("subtract")
    __truediv__, __rtruediv__ = _binary("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _binary("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _binary("remainder"), _reflected("remainder")
    __pow__, __rpow__ = _binary("power"), _reflected("power")
    __matmul__, __rmatmul__ = _binary("matmul"), _reflected("matmul")
    __and__, __rand__ = _binary("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _binary("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _binary("bitwise_xor"), _reflected("bitwise_xor")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")

    def __mul__(self, other: Operand) -> Expression:
        return _times(self, other)

    def __rmul__(self, other: Operand) -> Expression:
        return _times(other, self)

    def __eq__(self, other: Operand) -> Expression:  # type: ignore[override]
        return self._call("equal", other)

    def __ne__(self, other: Operand) -> Expression:  # type: ignore[override]
        return self._call("not_equal", other)

    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if "out" in kwargs:
            raise error("an expression cannot be stored in an array; write a = a + x, not a += x")
        if method == "outer":
            first, second = map(FUNCTIONS["positive"], inputs)
            return ufunc(first[(..., *[None] * second.ndim)], second, **kwargs)
        if method == "__call__":
            return _dispatch(ufunc.__name__, inputs, kwargs)
        return _dispatch(f"{ufunc.__name__}.{method}", inputs, {"axis": 0} | kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        return _dispatch(name, args, kwargs)

    def __len__(self) -> int:
        if not self._shape:
            raise error("a scalar has no length")
        return self._shape[0]

    def __iter__(self) -> Iterator[Expression]:
        return iter([self[i] for i in range(len(self))])

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise error("an expression cannot be changed; use cel.where or cel.concatenate")

    def __bool__(self) -> NoReturn:
        raise error(
            "an expression has no truth value; use cel.where, cel.maximum, &, | and ~ in place of "
            "if, max, and, or and not"
        )

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1)
        package = caller.f_globals.get("__package__")
        if package == "scipy.sparse" and _is_in_an_operator(caller):
            # SciPy leaves an operator to its operand only if that converts to a 0-d array of
            # objects. The `dot` of a COO array refuses just those, and calls `@` for others.
            return np.empty((1,) if caller.f_code.co_name == "dot" else (), object)
        if package == "scipy.sparse":
            raise error("a sparse matrix takes an expression only in operators and in dot")
        if package in ("numpy.ma", "pandas.core"):
            library = package.removesuffix(".core")
            raise error(f"{library} does not take an expression; apply np.asarray to its operand")
        self._refuse_value()

    def _refuse_value(self) -> NoReturn:
        raise error(
            "an expression has no value yet; get one with cel.evaluate, or join expressions with "
            "cel.stack"
        )

    __float__ = __complex__ = _refuse_value

    def __str__(self) -> str:
        return str(FUNCTIONS["formula"](self))

    def __repr__(self) -> str:
        return f"<cel.Expression {self._kind} {self._shape}: {self}>"


def topological(
    roots: Iterable[Expression], enter: Callable[[Expression], bool] = lambda _: True
) -> list[Expression]:
    """Each node after its operands, once. Operands are visited only where `enter` holds."""
    order: list[Expression] = []
    seen: set[int] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, finished = stack.pop()
        if finished:
            order.append(node)
        elif id(node) not in seen:
            seen.add(id(node))
            check_operation_count(len(seen))
            stack.append((node, True))
            if enter(node):
                stack.extend((operand, False) for operand in reversed(node._operands))
    return order


def _count(nodes: Iterable[Expression]) -> int:
    return sum(1 + _count(node._attrs.get("body", ())) for node in nodes)


def check_operation_count(count: int) -> None:
    if count > MAX_OPERATIONS:
        raise error(f"an expression has at most {MAX_OPERATIONS:,} operations; this one has more")

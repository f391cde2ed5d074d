"""Python's operators, on whatever compiled code can hold."""

import operator

import numpy as np

from . import products, ufuncs
from .arithmetic import binary, compare, unary
from .casts import loaded
from .ir import BOOL, FLOAT, INT, Array, Number, Printer, Unsupported, literal, number
from .merging import Value
from .series import Series
from .ufunc_rules import COMPARISONS, OPERATORS


def _equal(p: Printer, x: Value, y: Value) -> Number:
    """Of the items of two tuples."""
    result = compare(p, "eq", number(x), number(y))
    if result.literal is not None:
        return literal(bool(result.literal))
    return Number(BOOL, loaded(p, result).parts)


def _on_arrays(p: Printer, op: str, operands: tuple[Value, ...], out: Array | None) -> Value:
    x, y = operands[0], operands[-1]
    if op == "pow" and isinstance(x, Array) and isinstance(y, Number):
        # NumPy takes these short cuts, whose types and special values differ from the power's.
        if (y.type, y.literal) == (INT, 2):
            return ufuncs.apply(np.square, p, x, out=out)
        if (y.type, y.literal, x.type.kind) == (FLOAT, 0.5, "f"):
            return ufuncs.apply(np.sqrt, p, x, out=out)
    return ufuncs.apply(OPERATORS[op], p, *operands, out=out)


def apply(p: Printer, op: str, *operands: Value) -> Value:
    """`op` is a name in the `operator` module."""
    x, y = operands[0], operands[-1]
    if op == "not_":
        return Number(BOOL, (p.negate(x.name),)) if x.literal is None else literal(not x.literal)
    known = not any(isinstance(z, Number | Array | tuple | Series) for z in operands)
    if op in ("is_", "is_not"):
        if not (known or x is None or y is None):
            raise Unsupported("this comparison is not supported")
        return literal(getattr(operator, op)(x, y))
    if op in ("eq", "ne") and known:
        return literal(bool(getattr(operator, op)(x, y)))
    if op == "matmul":
        return products.matmul(p, x, y)
    if any(isinstance(z, Array) for z in operands):
        return _on_arrays(p, op, operands, None)
    if len(operands) == 1:
        return unary(p, op, number(x))
    if isinstance(x, tuple) and isinstance(y, tuple) and op in ("add", "eq", "ne"):
        if op == "add":
            return x + y
        result = literal(len(x) == len(y))
        for pair in zip(x, y, strict=False):
            result = binary(p, "and_", result, _equal(p, *pair))
        return binary(p, "xor", result, literal(op == "ne"))
    return (compare if op in COMPARISONS else binary)(p, op, number(x), number(y))


def update(p: Printer, op: str, old: Value, step: Value) -> Value:
    """`old += step` and its kin, which change an array in place."""
    if not isinstance(old, Array):
        return apply(p, op, old, step)
    if op == "matmul":
        raise Unsupported("`@=` is not supported")
    return _on_arrays(p, op, (old, step), old)

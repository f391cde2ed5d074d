"""Products of vectors and matrices."""

from collections.abc import Callable

import numpy as np

from . import arrays, broadcasting, creation, elements, reductions, ufuncs
from .arithmetic import binary
from .arrays import as_array
from .casts import convert, promote
from .elements import Indices, load_at
from .ir import INT, Number, Printer, Unsupported, literal, number
from .merging import Value, Variables
from .views import flattened


def matmul(p: Printer, a: Value, b: Value, /) -> Value:
    """Of vectors and matrices."""
    if not all(len(as_array(x).axes) in (1, 2) for x in (a, b)):
        raise Unsupported("a matrix product is compiled only for arrays of one or two axes")
    type, rows = promote(a.type, b.type), len(a.axes) - 1
    length = broadcasting.aligned(p, a.shape[-1], b.shape[0], [a.shape, b.shape])
    for x, other in ((a, b), (b, a)):
        if len(other.axes) == 2:
            elements.share(p, x)

    def element(indices: Indices) -> Number:
        def step(k: Indices, state: Variables) -> Variables:
            x = convert(p, load_at(p, a, [*indices[:rows], *k]), type)
            y = convert(p, load_at(p, b, [*k, *indices[rows:]]), type)
            return {"": binary(p, "add", state[""], binary(p, "mul", x, y))}

        return number(elements.nest(p, [length], step, {"": convert(p, literal(0), type)})[""])

    return reductions.result(p, [*a.shape[:-1], *b.shape[1:]], type, element, [a, b])


def _vdot(p: Printer, a: Value, b: Value, /) -> Value:
    a, b = (flattened(p, as_array(x)) for x in (a, b))
    return matmul(p, ufuncs.apply(np.conjugate, p, a) if a.type.kind == "c" else a, b)


def _outer(p: Printer, a: Value, b: Value) -> Value:
    a, b = (flattened(p, as_array(x)) for x in (a, b))
    return ufuncs.apply(np.multiply, p, arrays.subscript(p, a, (slice(None), None)), b)


def _trace(p: Printer, a: Value) -> Value:
    if len(as_array(a).axes) != 2:
        raise Unsupported("trace is compiled only for a matrix")
    return reductions.FUNCTIONS[np.sum](p, creation.diag(p, a))


def _cross(p: Printer, a: Value, b: Value) -> Value:
    if any(len(as_array(x).axes) != 1 or p.terms[x.shape[0].name] != 3 for x in (a, b)):
        raise Unsupported("cross is compiled only for vectors that are known to have 3 elements")
    x, y = ([load_at(p, z, [p.constant(k, INT)]) for k in range(3)] for z in (a, b))
    terms = (
        binary(p, "sub", binary(p, "mul", x[k - 2], y[k - 1]), binary(p, "mul", x[k - 1], y[k - 2]))
        for k in range(3)
    )
    return creation.from_items(p, tuple(terms))


FUNCTIONS: dict[object, Callable[..., Value]] = {
    np.matmul: matmul,
    np.dot: matmul,
    np.vdot: _vdot,
    np.outer: _outer,
    np.trace: _trace,
    np.cross: _cross,
}

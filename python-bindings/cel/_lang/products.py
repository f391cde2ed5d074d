"""Products of fields over named or paired axes."""

import re
from collections.abc import Sequence

import numpy as np

from .._core.arrays import Axes
from .._core.errors import error
from .._core.expression import Expression, Kind, Operand, implements
from .._core.leaves import broadcast, field, promote
from .linear import sum, tensordot
from .pointwise import conj
from .rearrange import diagonal, ravel
from .shapes import moveaxis, reshape, transpose
from .sparse import is_operator, sparse_matmul

Labels = list[str]


@implements("matmul")
def matmul(x1: Operand, x2: Operand) -> Expression:
    """The matrix product `x1 @ x2`, over the last two axes."""
    if is_operator(x1) or is_operator(x2):
        return sparse_matmul(x1, x2)
    a, b = promote((x1, x2))
    inner = max(b.ndim - 2, 0)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[inner]:
        raise error(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    if a.ndim > 2 and b.ndim > 2:
        return _total(a[..., None] * b[..., None, :, :], -2)
    product = tensordot(a, b, (-1, inner))
    return moveaxis(product, 0, -2) if a.ndim == 2 and b.ndim > 2 else product


def _total(terms: Expression, axes: Axes) -> Expression:
    """As in NumPy's products, booleans add up to whether any is true."""
    return sum(terms, axes) > 0 if terms._kind is Kind.BOOL else sum(terms, axes)


@implements("einsum")
def einsum(subscripts: str, *operands: Operand, optimize: object = False) -> Expression:
    """NumPy's `einsum` with a string of subscripts. Operands are contracted from left to right."""
    fields = promote(operands) if operands else []
    terms, output = _parse(subscripts, fields)
    extents: dict[str, int] = {}
    for x, labels in zip(fields, terms, strict=True):
        for label, extent in zip(labels, x.shape, strict=True):
            if extents.setdefault(label, 1) == 1:
                extents[label] = extent
            elif extent not in (1, extents[label]):
                raise error(f"subscript {label!r} has the extents {extents[label]} and {extent}")

    total: Expression | None = None
    held: Labels = []
    for i, (x, labels) in enumerate(map(_diagonals, fields, terms)):
        needed = set(output).union(*terms[i + 1 :])
        x, labels = _sum_out(x, labels, needed.union(held))
        if total is not None:
            joint = held + [label for label in labels if label not in held]
            x, labels = _spread(total, held, joint) * _spread(x, labels, joint), joint
        total, held = _sum_out(x, labels, needed)
    assert total is not None
    return transpose(total, [held.index(label) for label in output])


def _parse(subscripts: object, fields: Sequence[Expression]) -> tuple[list[Labels], Labels]:
    """Each axis under an ellipsis is labelled with its distance from the last of them."""
    term = r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"
    text = subscripts.replace(" ", "") if isinstance(subscripts, str) else "?"
    inputs, arrow, result = text.partition("->")
    given = inputs.split(",")
    if len(text) > 4096 or not all(re.fullmatch(term, part) for part in [*given, result]):
        raise error(f"einsum takes subscripts such as 'ij,...jk->...ik', not {subscripts!r:.60}")
    if len(given) != len(fields):
        raise error(f"the subscripts name {len(given)} operands, but {len(fields)} were given")

    def expand(part: str, count: int) -> Labels:
        before, dots, after = part.partition("...")
        return [*before, *(f"...{k}" for k in reversed(range(count if dots else 0))), *after]

    counts = [x.ndim - len(part.replace("...", "")) for part, x in zip(given, fields, strict=True)]
    terms = list(map(expand, given, counts))
    for part, labels, x in zip(given, terms, fields, strict=True):
        if len(labels) != x.ndim:
            raise error(f"the subscripts {part!r} do not fit shape {x.shape}")
    if not arrow:
        result = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    output = expand(result, max(counts))
    if max(counts) and "..." not in result:
        raise error(f"the output {result!r} of einsum lacks the '...' that its inputs have")
    if len(set(output)) < len(output) or not set(output) <= set().union(*terms):
        raise error(f"the output {result!r} of einsum repeats a subscript or has a new one")
    return terms, output


def _diagonals(x: Expression, labels: Labels) -> tuple[Expression, Labels]:
    for label in labels.copy():
        if labels.count(label) > 1:
            i = labels.index(label)
            j = labels.index(label, i + 1)
            x = diagonal(x, 0, i, j)
            labels = [*labels[:i], *labels[i + 1 : j], *labels[j + 1 :], label]
    return x, labels


def _sum_out(x: Expression, labels: Labels, needed: set[str]) -> tuple[Expression, Labels]:
    gone = [axis for axis, label in enumerate(labels) if label not in needed]
    return _total(x, gone) if gone else x, [label for label in labels if label in needed]


def _spread(x: Expression, labels: Labels, joint: Labels) -> Expression:
    """`x` with its axes where `joint` has them, and extent 1 on the others."""
    places = [joint.index(label) for label in labels]
    shape = tuple(x.shape[labels.index(label)] if label in labels else 1 for label in joint)
    order = sorted(range(x.ndim), key=places.__getitem__)
    return broadcast(transpose(x, order), shape, sorted(places))


@implements("outer")
def outer(a: Operand, b: Operand) -> Expression:
    """The matrix of all products of an element of `a` and one of `b`."""
    return ravel(a)[:, None] * ravel(b)


@implements("trace")
def trace(a: Operand, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Expression:
    """The sum of a diagonal."""
    return sum(diagonal(a, offset, axis1, axis2), -1)


@implements("vdot")
def vdot(a: Operand, b: Operand) -> Expression:
    """`sum(conj(a) * b)` over all elements. `cel.dot` is its real part."""
    a, b = field(a), field(b)
    return _total(conj(a) * reshape(b, a.shape), None)


@implements("dot")
def _dot(a: Operand, b: Operand) -> Expression:
    if (is_operator(a) or is_operator(b)) and {np.ndim(a), np.ndim(b)} <= {1, 2}:
        return sparse_matmul(a, b)
    a, b = field(a), field(b)
    return tensordot(a, b, (-1, max(b.ndim - 2, 0))) if a.ndim and b.ndim else a * b


@implements("inner")
def _inner(a: Operand, b: Operand) -> Expression:
    a, b = field(a), field(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements("kron")
def _kron(a: Operand, b: Operand) -> Expression:
    a, b = field(a), field(b)
    rank = max(a.ndim, b.ndim)
    a, b = (x[(None,) * (rank - x.ndim)] for x in (a, b))
    product = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return reshape(product, [m * n for m, n in zip(a.shape, b.shape, strict=True)])

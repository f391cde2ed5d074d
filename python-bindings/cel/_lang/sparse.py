"""Products with sparse matrices, as a gather, a product and a sum."""

from typing import Any

import numpy as np

from .._core.arrays import Array, as_array, is_sparse, is_tensor
from .._core.errors import error
from .._core.expression import Expression, Kind
from .._core.leaves import broadcast, convert, field
from .indexing import NOWHERE, gather
from .linear import sum
from .shapes import along, concatenate


def is_operator(value: Any) -> bool:
    """Whether it is a sparse matrix or vector, of SciPy or of PyTorch."""
    sparse = is_sparse(value) or (is_tensor(value) and "sparse" in str(value.layout))
    return sparse and value.ndim in (1, 2)


def sparse_matmul(a: Any, b: Any) -> Expression:
    """`a @ b`, where one of them is an operator."""
    on_left = is_operator(a)
    given, x = (_in_scipy(a), field(b)) if on_left else (_in_scipy(b), field(a))
    matrix = given.reshape(1, -1) if given.ndim == 1 else given if on_left else given.T
    axis = max(x.ndim - 1 - on_left, 0)
    if not x.ndim or x.shape[axis] != matrix.shape[1] or not matrix.shape[0]:
        left, right = (given.shape, x.shape) if on_left else (x.shape, given.shape)
        raise error(f"cannot multiply matrices of shapes {left} and {right}")
    if matrix.dtype.kind in "iu":  # Repeated entries add up, and must not wrap.
        matrix = matrix.tocoo(copy=True)
        matrix.data = matrix.data.astype(float)
    y = _apply(matrix.tocsr(), convert(x, Kind.REAL), axis)
    y = along(y, axis, 0) if given.ndim == 1 else y
    return y > 0 if given.dtype == bool and x._kind is Kind.BOOL else y


def _in_scipy(matrix: Any) -> Any:
    if not is_tensor(matrix):
        return matrix
    from scipy.sparse import coo_array  # type: ignore[import-untyped]

    entries = matrix.detach().to_sparse_coo().coalesce()
    if entries.dense_dim():
        entries = entries.to_dense().to_sparse()
    values, places = (as_array(x, "a sparse tensor") for x in (entries.values(), entries.indices()))
    return coo_array((values, tuple(places)), tuple(matrix.shape))


def _apply(matrix: Any, x: Expression, axis: int) -> Expression:
    """A CSR matrix along one axis. Rows of like length are padded to one block, as in ELLPACK."""
    lengths = np.diff(matrix.indptr).astype(np.int64)
    groups = _groups(lengths)
    blocks = [_block(matrix.indptr[rows], lengths[rows]) for rows in groups]
    # The place NOWHERE is the last.
    columns = np.append(matrix.indices, np.int64(NOWHERE))
    weights = np.append(matrix.data, np.uint8(0))
    totals = []
    for places, across in blocks:
        entries = gather(x, columns[places], axis)
        factors = broadcast(field(weights[places]), entries.shape, [axis, axis + 1])
        totals.append(sum(factors * entries, axis + across))
    y, order = concatenate(totals, axis), np.concatenate(groups)
    if np.array_equal(order, np.arange(len(lengths))):
        return y
    positions = np.full(len(lengths), NOWHERE)
    positions[order] = np.arange(len(order))
    return gather(y, positions, axis)


def _groups(lengths: Array) -> list[Array]:
    """Sets of rows that padding at most doubles. Empty rows may be in none."""
    if (int(lengths.max()) - 1) * len(lengths) <= 2 * lengths.sum() and lengths.mean() >= 0.5:
        return [np.arange(len(lengths))]
    bits = np.frexp(lengths)[1]
    return [np.flatnonzero(bits == count) for count in np.unique(bits[bits > 0])] or [np.array([0])]


def _block(starts: Array, lengths: Array) -> tuple[Array, int]:
    """The places of these rows' entries, with the longer side last, and the axis along a row."""
    steps = np.arange(max(lengths.max(), 1))[:, None]
    places = np.where(steps < lengths, starts + steps, NOWHERE)
    return (places, 0) if len(steps) <= len(lengths) else (places.T, 1)

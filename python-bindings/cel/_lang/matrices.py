"""Batches of small matrices, which are the last two axes of a field."""

import numbers

import numpy as np

from .._core.errors import error
from .._core.expression import Expression, Kind, Operand, Shape, implements
from .._core.leaves import broadcast, convert, field
from .linear import sum
from .pointwise import conj, sign, where
from .products import matmul
from .rearrange import swapaxes

_MOST_COLUMNS = 1024
_SYNTAX = "{operands} : {types} -> {result}"


def _check(value: Operand, name: str, square: bool) -> Expression:
    a = convert(value, Kind.REAL)
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        wanted = "square matrices" if square else "matrices"
        raise error(f"{name} takes {wanted} in the last two axes, not shape {a.shape}")
    if min(a.shape[-2:]) > _MOST_COLUMNS:
        raise error(
            f"{name} takes matrices whose shorter side is at most {_MOST_COLUMNS}, "
            f"not {a.shape[-2]} x {a.shape[-1]}"
        )
    return a


def _apply(op: str, shape: Shape, kind: Kind, *operands: Expression) -> Expression:
    return Expression(op, operands, shape, kind, syntax=_SYNTAX)


def _is_wide(a: Expression) -> bool:
    return a.shape[-2] < a.shape[-1]


@implements("linalg.inv")
def inv(a: Operand) -> Expression:
    """The inverse of each matrix. A singular one gives infinities or NaN."""
    a = _check(a, "inv", square=True)
    return _apply("inverse", a.shape, a._kind, a)


@implements("linalg.solve")
def solve(a: Operand, b: Operand) -> Expression:
    """The `x` with `a @ x = b`. As in NumPy, `b` is one vector, or else holds matrices."""
    a, b = _check(a, "solve", square=True), field(b)
    if not b.ndim or b.shape[max(b.ndim - 2, 0)] != a.shape[-1]:
        raise error(
            f"cannot solve matrices of shape {a.shape} for a right side of shape {b.shape}; "
            "give a batch of vectors as b[..., None]"
        )
    return matmul(inv(a), b)


def _hermitian(value: Operand, triangle: object, name: str) -> Expression:
    a = _check(value, name, square=True)
    if triangle not in ("L", "U"):
        raise error(f"UPLO is 'L' or 'U', not {triangle!r}")
    n = a.shape[-1]
    read = np.tri(n, k=-1, dtype=bool)
    part = where(read if triangle == "L" else read.T, a, 0)
    return part + conj(swapaxes(part, -1, -2)) + where(np.eye(n, dtype=bool), a.real, 0)


@implements("linalg.eigvalsh")
def eigvalsh(a: Operand, UPLO: str = "L") -> Expression:
    """The rising eigenvalues of Hermitian matrices, of which only one triangle is read."""
    a = _hermitian(a, UPLO, "eigvalsh")
    return _apply("eigenvalues", a.shape[:-1], Kind.REAL, a)


@implements("linalg.eigh")
def eigh(a: Operand, UPLO: str = "L") -> tuple[Expression, Expression]:
    """As `eigvalsh`, and the eigenvectors as columns. The largest element of each is positive."""
    a = _hermitian(a, UPLO, "eigh")
    vectors = _apply("eigenvectors", a.shape, a._kind, a)
    # Of elements that are equal to rounding, the first is chosen.
    size = abs(vectors) * (1 - 1e-4 * np.arange(a.shape[-1])[:, None])
    largest = sum(where(size == size.max(-2, keepdims=True), vectors, 0), -2, keepdims=True)
    return _apply("eigenvalues", a.shape[:-1], Kind.REAL, a), vectors * conj(sign(largest))


@implements("linalg.svdvals")
def svdvals(x: Operand) -> Expression:
    """The falling singular values of each matrix."""
    x = _check(x, "svdvals", square=False)
    tall = swapaxes(x, -1, -2) if _is_wide(x) else x
    return _apply("singular_values", (*x.shape[:-2], tall.shape[-1]), Kind.REAL, tall)


@implements("linalg.svd")
def _svd(a: Operand, full_matrices: bool = True, compute_uv: bool = True) -> Expression:
    if compute_uv:
        raise error(
            "singular vectors have no derivative where singular values repeat; "
            "use cel.linalg.svdvals or cel.linalg.shrink"
        )
    return svdvals(a)


def shrink(x: Operand, threshold: Operand) -> Expression:
    """Lowers the singular values of each matrix by its `threshold`, as far as 0."""
    x, given = _check(x, "shrink", square=False), convert(threshold, Kind.REAL)
    if given._kind is Kind.COMPLEX or (isinstance(threshold, numbers.Real) and not threshold >= 0):
        raise error("the threshold must be real and not negative")
    if _is_wide(x):
        return swapaxes(shrink(swapaxes(x, -1, -2), given), -1, -2)
    return _apply("shrink", x.shape, x._kind, x, broadcast(given, x.shape[:-2]))

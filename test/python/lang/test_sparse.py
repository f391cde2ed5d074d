"""Sparse matrices as operators, against SciPy's own products."""

import numpy as np
import pytest
import scipy.sparse as sp

import cel
from cel._core.expression import topological
from cel._testing import interpret
from support import assert_close, random

M, N = 23, 19


def matrix(kind, dtype=float):
    rng = np.random.default_rng(1)
    kept = {
        "even": (np.arange(N) - np.arange(M)[:, None]) % N < 3,
        "uneven": rng.random((M, N)) < 1 / (1 + np.arange(M)[:, None]) ** 1.5,
        "arrow": np.eye(M, N, dtype=bool) | (np.indices((M, N)).min(0) == 0),
        "one entry": np.arange(M * N).reshape(M, N) == 40,
        "full": np.ones((M, N), bool),
    }[kind]
    return kept * random((M, N), dtype)


@pytest.mark.parametrize("kind", ["even", "uneven", "arrow", "one entry", "full"])
@pytest.mark.parametrize(("entries", "dtype"), [(float, np.float32), (complex, np.complex128)])
def test_values_and_gradients(kind, entries, dtype):
    dense = matrix(kind, entries)
    shapes = {"v": N, "columns": (N, 5), "rows": (2, M)}
    point = {name: random(shape, dtype, 2) for name, shape in shapes.items()}
    v, columns, rows = (cel.variable(name, shape, dtype) for name, shape in shapes.items())
    A = sp.csr_array(dense)
    f = cel.norm2(A @ v - 1) + cel.norm2(A @ columns - 1) + cel.norm2(rows @ A - 1)
    value, gradient = cel.compile(f).value_and_grad(**point)

    r, s, t = dense @ point["v"] - 1, dense @ point["columns"] - 1, point["rows"] @ dense - 1
    tolerance, H = 1e3 * np.finfo(dtype).eps, dense.conj().T
    assert_close(value, sum(np.linalg.norm(residual) ** 2 for residual in (r, s, t)), tolerance)
    for name, expected in zip(shapes, (H @ r, H @ s, t @ H), strict=True):
        assert_close(gradient[name], 2 * expected, tolerance)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("family", ["array", "matrix"])
@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
def test_each_format_and_spelling(format, family):
    dense = matrix("uneven", complex)
    A = getattr(sp, f"{format}_{family}")(dense)
    point = {"x": random((N, 2)), "u": random(M), "w": random((M, N)) + 9, "s": random(())}
    x, u, w, s = (cel.variable(name, array.shape) for name, array in point.items())
    X, U, W, S = point.values()
    cases = [(y, dense @ X) for y in (A @ x, A.dot(x), cel.matmul(A, x), np.dot(A, x))]
    cases += [(y, U @ dense) for y in (u @ A, u.dot(A), np.matmul(u, A), A.T @ u)]
    cases += [(A + w, dense + W), (w - A, W - dense), (A / w, dense / W), (A * s, dense * S)]
    if family == "matrix":
        cases += [(A * x, dense @ X), (u * A, U @ dense)]
    else:
        cases += [(A * w, dense * W), (w * A, dense * W)]
    fields, expected = zip(*cases, strict=True)
    for found, wanted in zip(interpret(list(fields), **point), expected, strict=True):
        assert_close(found, wanted)


def test_odd_matrices_and_operands():
    x, X = cel.variable("x", (2, 3, 3)), random((2, 3, 3))
    repeated = sp.csr_array(([1.0, 2, 4], [2, 0, 2], [0, 3, 3, 3]), (3, 3))
    matrices = [
        repeated,
        sp.coo_array(([1, 2], ([0, 0], [1, 1])), (4, 3), dtype=np.int8),
        sp.csr_array(np.eye(3, dtype=bool)),
        sp.csr_array((2, 3)),
        sp.coo_array(np.array([0.0, 2, 3])),
    ]
    for A in matrices:
        left, right = cel.evaluate([A @ x, x @ A.T], x=X)
        assert_close(left, A.toarray() @ X)
        assert_close(right, X @ A.toarray().T)
    assert repeated.indices.tolist() == [2, 0, 2]
    assert interpret(matrices[2] @ (x > 0), x=X).tolist() == (X > 0).tolist()


def test_repeated_entries_of_a_narrow_type_do_not_wrap():
    A = sp.coo_array((np.uint8([200, 100]), ([0, 0], [1, 1])), (1, 2))
    assert interpret(A @ cel.variable("x", 2), x=np.ones(2)).tolist() == [300]
    assert A.data.tolist() == [200, 100]


def test_nan_reaches_only_the_rows_that_read_it():
    A, X = sp.csr_array(matrix("uneven")), random(N)
    X[[0, -1]] = np.nan
    np.testing.assert_allclose(cel.evaluate(A @ cel.variable("x", N), x=X), A @ X)


def test_tables_are_linear_in_the_entries():
    """One full row and one full column, and rows of every length in between."""
    n = 20_000
    lengths = n // np.arange(1, n + 1)
    columns = np.concatenate([np.arange(length) for length in lengths])
    A = sp.csr_array((np.ones(len(columns)), columns, np.append(0, np.cumsum(lengths))))
    nodes = topological([A @ cel.variable("x", n)])
    assert len(nodes) < 200
    assert sum(node.size for node in nodes if node._op == "data") < 10 * A.nnz


def test_a_misfit_is_reported_at_this_line():
    A, x = sp.csr_array(np.eye(3)), cel.variable("x", 4)
    for product in (lambda: A @ x, lambda: A.dot(x), lambda: x @ A):
        with pytest.raises(cel.Error, match=r"test_sparse.py:\d+:\d+: cannot multiply .* \(3, 3\)"):
            product()


def test_other_methods_refuse_an_expression():
    with pytest.raises(cel.Error, match="takes an expression only in operators and in dot"):
        sp.csr_array(np.eye(3)).multiply(cel.variable("x", 3))


def test_sparse_tensors():
    torch = pytest.importorskip("torch")
    dense, X = matrix("uneven"), random(N)
    for A in (torch.tensor(dense).to_sparse(), torch.tensor(dense).to_sparse_csr()):
        assert_close(interpret(A @ cel.variable("x", N), x=X), dense @ X)

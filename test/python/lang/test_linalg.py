"""Batches of small matrices, against NumPy, finite differences and the interpreter."""

import numpy as np
import pytest

import cel
from cel._testing import interpret
from support import assert_close, random

SHAPES = [(1, 1), (2, 2), (20, 3, 3), (2, 5, 7, 7), (1, 18, 18)]


def both(f, **point):
    """Compiled, and interpreted."""
    return cel.evaluate(f, **point), interpret(f, **point)


def like(a, name="a"):
    return cel.variable(name, a.shape, a.dtype)


def adjoint(a):
    return np.swapaxes(a, -1, -2).conj()


def with_singular_values(values, rows, dtype=float):
    u, v = (np.linalg.qr(random((n, len(values)), dtype, seed=n))[0] for n in (rows, len(values)))
    return (u * values) @ adjoint(v)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [float, complex])
def test_solve(shape, dtype):
    a, b = random(shape, dtype), random((*shape[:-1], 2), dtype, seed=1)
    a[..., 0, 0] *= shape[-1] == 1  # That needs pivoting.
    for x in both(np.linalg.solve(like(a), b), a=a):
        assert_close(x, np.linalg.solve(a, b), 1e-11)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [float, complex])
def test_eigh(shape, dtype):
    a = random(shape, dtype)
    values, vectors = np.linalg.eigh(a)
    largest = np.take_along_axis(vectors, abs(vectors).argmax(-2)[..., None, :], -2)
    ours = cel.linalg.eigh(like(a))
    for found in both(cel.concatenate([ours[0][..., None, :], ours[1]], -2), a=a):
        assert_close(found[..., 0, :], values)
        assert_close(found[..., 1:, :], vectors * abs(largest) / largest, 1e-10)


def test_hard_matrices_converge_in_single_precision():
    q = np.linalg.qr(random((12, 12)))[0]
    spectra = [[1] * 12, [0] * 12, [0] * 9 + [1] * 3, [-1, 1] * 6, 10.0 ** -np.arange(12)]
    a = np.array([q * s @ q.T * scale for s in spectra for scale in (1e-25, 1, 1e25)], np.float32)
    values, vectors = cel.evaluate(cel.linalg.eigh(like(a)), a=a)
    for matrix, w, v in zip(a.astype(float), values, vectors.astype(float), strict=True):
        assert np.all(np.diff(w) >= 0)
        assert abs(v.T @ v - np.eye(12)).max() < 1e-5
        assert abs(v * w @ v.T - matrix).max() <= 1e-5 * abs(matrix).max()


def test_nan_stays_in_its_own_matrix():
    a = random((9, 4, 4))
    a[3, 2, 1] = np.nan
    x = like(a)
    fields = [cel.linalg.eigvalsh(x), cel.linalg.svdvals(x), cel.linalg.shrink(x, 0.5)]
    for found in cel.evaluate([*fields, cel.linalg.inv(x)], a=a):
        assert np.isnan(found[3]).all()
        assert np.isfinite(np.delete(found, 3, 0)).all()


@pytest.mark.parametrize("shape", [(5, 1), (3, 8), (11, 30, 4)])
@pytest.mark.parametrize("dtype", [float, complex])
def test_singular_values_and_shrinking(shape, dtype):
    a = random(shape, dtype)
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    threshold = s.mean(-1) * 0.9
    for found in both(cel.linalg.svdvals(like(a)), a=a):
        assert_close(found, s)
    for found in both(cel.linalg.shrink(like(a), threshold), a=a):
        assert_close(found, u * np.maximum(s - threshold[..., None], 0)[..., None, :] @ vh)


def test_small_singular_values_keep_their_digits():
    values = 10.0 ** -np.arange(0, 14, 1.5)
    a = with_singular_values(values, 30)
    assert abs(cel.evaluate(cel.linalg.svdvals(like(a)), a=a) - values).max() < 1e-14


FUNCTIONS = {
    "solve": lambda a: cel.linalg.solve(a, np.arange(4.0)),
    "eigvalsh": lambda a: cel.linalg.eigvalsh(a, "U"),
    "eigenvectors": lambda a: cel.linalg.eigh(a)[1],
    "svdvals": lambda a: cel.linalg.svdvals(a[:, 1:]),
    "shrink": lambda a: cel.linalg.shrink(a[..., 1:], 1 + cel.abs(a[:, 0, 0]) / 4),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("dtype", [float, complex])
def test_gradients(name, dtype):
    a = random((3, 4, 4), dtype)
    y = FUNCTIONS[name](like(a))
    assert cel.check_gradient(cel.norm2(y - random(y.shape, seed=1)), a=a) < 1e-6


@pytest.mark.parametrize("name", FUNCTIONS)
def test_second_derivatives(name):
    a, step = random((2, 4, 4)), random((2, 4, 4), seed=2)
    x = like(a)
    y = FUNCTIONS[name](x)
    f = cel.norm2(y - random(y.shape, seed=1))
    ahead, behind = (interpret(cel.grad(f, x), a=a + h * step) for h in (1e-6, -1e-6))
    assert_close(interpret(cel.hvp(f, x, step), a=a), (ahead - behind) / 2e-6, 1e-6)


def test_derivatives_at_repeated_singular_values():
    a = 2 * np.eye(2)
    value, gradients = cel.compile(cel.penalties.nuclear(like(a))).value_and_grad(a=a)
    assert value == pytest.approx(4)
    assert_close(gradients["a"], np.eye(2))

    a, seed = np.diag([2.0, 2, 0]), np.arange(1.0, 10).reshape(3, 3)
    x = like(a)
    y = cel.linalg.shrink(x, 1)
    found, gradient = cel.evaluate([y, cel.vjp(y, x, seed)], a=a)
    assert_close(found, np.diag([1.0, 1, 0]))
    assert_close(gradient, [[1, 2.5, 1.5], [3.5, 5, 3], [3.5, 4, 0]])


def blocks(x, side):
    return [
        x[:, i : i + side, j : j + side]
        for i in range(0, x.shape[1], side)
        for j in range(0, x.shape[2], side)
    ]


@pytest.mark.parametrize(("dtype", "side"), [(np.float64, None), (np.complex64, 4), (float, 3)])
def test_the_solver_thresholds_exactly(dtype, side):
    data = random((5, 8, 8), dtype)
    x, expected = like(data, "x"), data.copy()
    for block in blocks(expected, side or 8):
        u, s, vh = np.linalg.svd(block.reshape(5, -1), full_matrices=False)
        block[...] = (u * np.maximum(s - 0.9 * (side or 8), 0) @ vh).reshape(block.shape)
    f = cel.norm2(x - data) / 2 + 0.9 * (side or 8) * cel.penalties.nuclear(x, block=side)
    result = cel.minimize(f, np.zeros_like(data))
    assert result.success
    assert result.method in ("fista", "primal-dual")
    assert_close(result.x["x"], expected, 1e-4)


def test_matrix_completion():
    truth = with_singular_values([9, 5], 30) @ np.linalg.qr(random((14, 2)))[0].T
    seen = np.random.default_rng(0).random(truth.shape) < 0.7
    x = like(truth, "x")
    f = cel.norm2(seen * (x - np.where(seen, truth, np.nan))) / 2 + 0.05 * cel.penalties.nuclear(x)
    result = cel.minimize(f, np.zeros_like(truth), max_iterations=2000)
    expected = np.zeros_like(truth)
    for _ in range(3000):
        u, s, vh = np.linalg.svd(np.where(seen, truth, expected), full_matrices=False)
        expected = u * np.maximum(s - 0.05, 0) @ vh
    assert result.success
    assert_close(result.x["x"], expected, 1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: cel.linalg.inv(x[0]), "square matrices in the last two axes, not shape .3, 4"),
        (lambda x: cel.linalg.svdvals(x[0, 0]), "takes matrices"),
        (lambda x: cel.linalg.solve(x[..., :3], x[..., 0]), "batch of vectors"),
        (lambda x: cel.linalg.eigh(x[..., :3], "X"), "UPLO"),
        (lambda x: cel.linalg.shrink(x, -1), "not negative"),
        (lambda x: np.linalg.svd(x), "svdvals"),
        (lambda x: cel.linalg.svdvals(cel.variable("y", (2000, 1025))), "at most 1024"),
        (lambda x: cel.penalties.nuclear(x, block=(2,)), "each of the 2 other axes"),
        (lambda x: cel.penalties.nuclear(x, None), "an axis on each side"),
    ],
)
def test_errors(call, message):
    with pytest.raises(cel.Error, match=message):
        call(cel.variable("x", (2, 3, 4)))

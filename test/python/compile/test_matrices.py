"""Products with dense matrices, against NumPy in f64."""

import numpy as np
import pytest

import cel
from cel._compile.objective import Objective
from support import assert_close, random
from test_planner import OTHER_CPUS


def check_least_squares(a, x, **options):
    residual = a.astype(complex) @ x - 1
    unknown = cel.variable("x", x.shape, x.dtype)
    objective = Objective(cel.norm2(a @ unknown - 1), **options)
    value, gradients = objective.value_and_grad(x=x)
    tolerance = 5e-6 if np.finfo(x.dtype).bits == 32 else 1e-12
    assert value == pytest.approx(np.linalg.norm(residual) ** 2, rel=tolerance)
    assert_close(gradients["x"], 2 * a.conj().T @ residual, tolerance)
    return objective, gradients["x"]


@pytest.mark.parametrize("cpu", ["", *OTHER_CPUS])
@pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.float64])
def test_a_matrix_is_read_once_and_never_copied(dtype, cpu):
    a, x = random((1003, 517), dtype), random(517, dtype, 1)
    objective, gradient = check_least_squares(a, x, threads=1, cpu=cpu)
    plan = objective.explain()
    # A row does not fit a cache that is scaled down.
    assert "for 1003 { map+sum map+sum map+sum }" in plan or "scale" in cpu
    assert "0 KiB prepared" in plan
    assert (check_least_squares(a, x, threads=3, cpu=cpu)[1] == gradient).all()


@pytest.mark.parametrize("shape", [(300_000, 20), (5000, 3), (390, 256), (7, 3000)])
def test_matrices_of_other_shapes(shape):
    check_least_squares(random(shape, np.float32), random(shape[1], np.float32, 1))


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize("rows", [4097, 8192, 20_011])
def test_a_long_contraction_is_summed_in_blocks(rows, dtype):
    objective, _ = check_least_squares(random((rows, 13), dtype), random((13, 35), dtype, 1))
    assert objective.explain().count("tile+sum") >= 2


@pytest.mark.parametrize("terms", [(70, 90), (2, 4100)])
def test_a_long_contraction_over_two_axes(terms):
    a, b = random((14, *terms), np.float32), random((*terms, 33), np.float32, 1)
    product = cel.tensordot(a, cel.variable("b", b.shape, b.dtype), 2)
    assert_close(cel.evaluate(product, b=b), np.tensordot(a.astype(float), b, 2), 5e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_a_product_ignores_what_a_mask_drops_even_nan(dtype):
    u, v = random((40, 16), dtype), random((16, 50), dtype, 1)
    mask = random((40, 50), seed=2) > 0
    mask[7] = mask[:, 33] = False
    residual = mask * (u @ v - 1)
    expected = {"u": 2 * residual @ v.conj().T, "v": 2 * u.conj().T @ residual}
    u[7, 3], v[5, 33] = np.nan, np.inf
    product = cel.variable("u", u.shape, dtype) @ cel.variable("v", v.shape, dtype)
    objective = cel.compile(cel.norm2(mask * (product - 1)))
    assert objective.explain().count("tile+sum") == 3
    for name, gradient in objective.value_and_grad(u=u, v=v)[1].items():
        assert_close(gradient, expected[name], 5e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("rows", [4096, 5003])
def test_factors_of_a_tall_matrix(rows, dtype):
    """One gradient sums over the rows, in blocks that fit a small cache."""
    a, b, data = random((rows, 3), dtype), random((3, 21), dtype, 1), random((rows, 21), dtype, 2)
    f = cel.norm2(cel.variable("a", a.shape, dtype) @ cel.variable("b", b.shape, dtype) - data)
    gradients = Objective(f, cpu=",cache=48").value_and_grad(a=a, b=b)[1]
    residual = 2 * (a @ b - data)
    assert_close(gradients["a"], residual @ b.conj().T, 1e-5)
    assert_close(gradients["b"], a.conj().T @ residual, 1e-5)

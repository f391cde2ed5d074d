"""Saddles, maxima and plateaus, where the gradient vanishes too."""

import numpy as np
import pytest
import scipy.optimize

import cel
from support import assert_close, random


@pytest.mark.parametrize("method", [None, "gauss-newton", "fista"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_bilinear_fit_leaves_zero(method, dtype):
    u, v = (cel.variable(name, 20, dtype) for name in "uv")
    data = cel.parameter("data", np.zeros((20, 20), dtype))
    objective = cel.compile(cel.norm2(u[:, None] * v - data))
    start = dict.fromkeys("uv", np.zeros(20))
    for unit, bounds in [(1, None), (1e-8, None), (1e8, None), (1, dict.fromkeys("uv", (0, None)))]:
        product = unit * abs(np.outer(random(20), random(20, seed=1)))
        objective.bind(data=product)
        result = cel.minimize(objective, start, method=method, bounds=bounds)
        assert result.success or method == "fista"
        assert_close(np.outer(*result.x.values()), product, 1e-3)


@pytest.mark.parametrize("size", [2, 1000])
@pytest.mark.parametrize("method", [None, "lbfgs"])
def test_a_quadratic_saddle_is_no_minimum(size, method):
    x = cel.variable("x", size)
    even = np.arange(size) % 2 == 0
    for f in (cel.sum(np.where(even, 1, -1) * x**2), -cel.norm2(x[1::2])):
        assert not cel.minimize(f, even * 1.0, method=method).success


def test_bounds_hold_a_quadratic_that_curves_down():
    x = cel.variable("x", 3)
    result = cel.minimize(-cel.norm2(x), np.zeros(3), bounds={"x": (-2, 2)})
    assert result.success and result.fun == -12


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("start", [0, np.pi])
def test_a_fit_leaves_a_maximum(dtype, start):
    phase = cel.variable("phase", 4, dtype)
    signs = np.array([1, -1, 1, -1.0])
    f = cel.norm2(cel.exp(1j * phase[:, None]) - signs[:, None] * np.ones(3))
    result = cel.minimize(f, np.full(4, start))
    assert result.method == "lm" and result.success
    assert_close(np.cos(result.x["phase"]), signs, 1e-5)


@pytest.mark.parametrize("method", [None, "gauss-newton"])
def test_a_plateau_is_no_minimum(method):
    times = np.linspace(0, 1, 12)
    data = 3 * np.exp(-2 * times) + 0.01 * random((20, 12))
    a, b = (cel.variable(name, 20, np.float32) for name in "ab")
    misfit = cel.norm2(a[:, None] * cel.exp(-times / b[:, None]) - data)
    objective = cel.compile(misfit + 0.01 * cel.penalties.smoothness(a))
    for first in 10.0 ** np.arange(7):
        result = cel.minimize(objective, {"a": np.ones(20), "b": np.full(20, first)}, method=method)
        assert result.success == (result.fun < 0.05)
        assert result.success or first > 1


def test_gauss_newton_goes_below_the_floor_of_its_normal_equations():
    t = np.linspace(1, 2, 50)
    matrix, data = np.vander(t, 5), np.sin(5 * t)
    p = cel.variable("p", 5, np.float32)
    result = cel.minimize(cel.norm2(matrix @ p - data), np.zeros(5), method="gauss-newton")
    assert result.fun < 1.05 * np.linalg.lstsq(matrix, data)[1][0]


def polynomial(degree, dtype, columns=()):
    """The misfit of a fit, and its excess over the least one, against the data's square."""
    t = np.linspace(0, 1, 50)
    matrix = np.vander(t, degree + 1).astype(dtype).astype(float)
    data = np.sin(np.add.outer(12 * t, random(columns) if columns else 0))
    p = cel.variable("p", (degree + 1, *columns), dtype)
    best = matrix @ np.linalg.lstsq(matrix, data)[0]
    return matrix @ p - data, p, lambda x: np.sum((matrix @ x - best) ** 2) / np.sum(data**2)


@pytest.mark.parametrize(("degree", "dtype", "allowed"), [(9, "f4", 1e-6), (14, "f8", 1e-13)])
@pytest.mark.parametrize("method", ["cg", "lbfgs"])
def test_an_ill_conditioned_fit_reaches_its_minimum(degree, dtype, allowed, method):
    residual, p, excess = polynomial(degree, dtype)
    result = cel.minimize(cel.norm2(residual), np.zeros(p.shape), method=method)
    assert result.success or dtype == "f4"
    assert not result.success or excess(result.x["p"]) < allowed


@pytest.mark.parametrize("degree", [7, 9])
def test_ill_conditioned_fits_with_bounds_or_a_link(degree):
    t = np.linspace(0, 1, 50)
    matrix, data = np.vander(t, degree + 1).astype("f4").astype(float), np.sin(12 * t)
    p, start = cel.variable("p", degree + 1, np.float32), np.zeros(degree + 1)
    result = cel.minimize(cel.norm2(matrix @ p - data), start, bounds={"p": (-2e3, 2e3)})
    best = scipy.optimize.lsq_linear(matrix, data, (-2e3, 2e3), method="bvls", max_iter=999)
    assert result.success
    assert np.sum((matrix @ result.x["p"] - data) ** 2) < 2 * best.cost + 1e-3

    def logistic(xp, z):
        return xp.sum(xp.logaddexp(z, 0) - (0.5 + 0.4 * data) * z)

    result, basis = cel.minimize(logistic(cel, matrix @ p), start), np.linalg.qr(matrix)[0]
    best = scipy.optimize.minimize(lambda c: logistic(np, basis @ c), start)
    assert not result.success or logistic(np, matrix @ result.x["p"]) < best.fun * (1 + 1e-5)


@pytest.mark.parametrize("method", ["cg", "lbfgs"])
def test_many_ill_conditioned_fits_are_no_false_success(method):
    residual, p, excess = polynomial(9, "f4", (40,))
    result = cel.minimize(cel.norm2(residual), np.zeros(p.shape), method=method)
    assert not result.success or excess(result.x["p"]) < 1e-4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [30, 300])
def test_a_valley_of_minima_is_not_followed(dtype, size):
    matrix, data = random((400, 8)) @ random((8, size), seed=1), random(400, seed=2)
    misfit = cel.compile(cel.norm2(matrix @ cel.variable("x", size, dtype) - data))
    for tolerance in (None, 0):
        result = cel.minimize(misfit, np.zeros(size), tolerance=tolerance)
        assert result.success
        assert_close(result.x["x"], np.linalg.lstsq(matrix, data, rcond=1e-6)[0], 1e-3)


def test_a_prox_does_not_stop_while_weak_elements_move():
    data, weights = random((40, 40)), np.repeat([1e-3, 1], 20)[:, None]
    x = cel.variable("x", data.shape, np.float32)
    f, prox = cel.norm2(weights * (x - data)), {"x": lambda v, step: v}
    assert not cel.minimize(f, 0 * data, prox=prox, max_iterations=100).success


def test_a_result_is_not_differentiated_with_other_parameters():
    x = cel.variable("x", 5)
    objective = cel.compile(cel.norm2(x - 1) + cel.parameter("w", 1.0) * cel.norm2(x))
    result = cel.minimize(objective, np.zeros(5))
    assert_close(cel.implicit_vjp(objective, result, np.ones(5))["w"], -1.25)
    objective.bind(w=9.0)
    with pytest.raises(cel.Error, match="as they were for the solve"):
        cel.implicit_vjp(objective, result, np.ones(5))


@pytest.mark.parametrize("weight", [1e-5, 1e-4, 1e-3])
@pytest.mark.parametrize("seed", range(4))
def test_an_ill_conditioned_lasso_is_no_false_success(seed, weight):
    t, single = np.linspace(0, 1, 60), lambda a: np.float32(a).astype(float)
    a = single(t[:, None] ** np.arange(8))
    y = single(np.sin(7 * t) + 0.01 * np.random.default_rng(seed).normal(size=60))
    # The positive and negative parts, with a last row whose square is nearly the penalty.
    rows, targets = np.r_[np.c_[a, -a], np.full((1, 16), 1e-5)], np.r_[y, -weight / 2e-5]
    parts = scipy.optimize.lsq_linear(rows, targets, (0, np.inf), method="bvls", tol=1e-18).x
    least = np.sum((a @ (parts[:8] - parts[8:]) - y) ** 2) + weight * parts.sum()
    x = cel.variable("x", 8, np.float32)
    f = cel.norm2(a @ x - y) + weight * cel.sum(abs(x))
    result = cel.minimize(f, np.zeros(8), max_iterations=20_000)
    assert result.success and result.fun < 1.005 * least


@pytest.mark.parametrize("seed", range(4))
def test_a_spectrum_of_decays_reaches_the_noise(seed):
    a = np.float32(np.exp(-np.linspace(0, 1, 60)[:, None] * np.logspace(0, 2, 40)))
    y = np.float32(a[:, 10] + a[:, 22] + 1e-3 * np.random.default_rng(seed).normal(size=60))
    f = cel.norm2(a @ cel.variable("x", 40, np.float32) - y)
    result = cel.minimize(f, np.zeros(40), bounds={"x": (0, None)}, max_iterations=5000)
    assert result.success and result.fun < 1.005 * scipy.optimize.nnls(a, y)[1] ** 2

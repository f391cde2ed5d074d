"""Success is earned: convex problems with known minima, in any units and from any start."""

import numpy as np
import pytest
import scipy.optimize

import cel
from convex_problems import FAMILIES, generate, judge, solve, unbounded
from support import assert_close, random


def test_no_success_is_false_and_nearly_all_succeed():
    problems = [generate(seed) for seed in range(8 * len(FAMILIES))]
    verdicts = [judge(problem, solve(problem)) for problem in problems]
    assert "false" not in verdicts
    assert verdicts.count("failed") <= 2


def test_nothing_succeeds_without_a_minimum():
    assert not [seed for seed in unbounded(21) if solve(generate(seed, False)).success]


@pytest.mark.parametrize("method", [None, "lbfgs", "fista"])
def test_overflow_is_no_minimum(method):
    x = cel.variable("x", 3, np.float32)
    for f in (cel.sum(x**3), 0.1 * cel.penalties.l1(x) - cel.sum(cel.sqrt(1 + x * x))):
        assert not cel.minimize(f, [-1, 1, 2], method=method).success


@pytest.mark.parametrize("method", [None, "lbfgs"])
def test_a_start_near_a_pole(method):
    counts, x = np.arange(1.0, 7), cel.variable("x", 6, np.float32)
    result = cel.minimize(cel.penalties.poisson(x, counts), [1e-12, 1, 1, 1, 1, 1], method=method)
    assert result.success
    assert_close(result.x["x"], counts, 1e-4)


@pytest.mark.parametrize("method", [None, "lbfgs"])
def test_an_infinite_slope_at_a_bound(method):
    x = cel.variable("x", 3)
    f = cel.norm2(cel.sqrt(x) - np.array([-0.1, 2, 3]))
    result = cel.minimize(f, np.ones(3), bounds={"x": (0, None)}, method=method)
    assert result.success or method
    assert not result.success or np.allclose(result.x["x"], [0, 4, 9], atol=1e-5)


def test_a_large_lasso_in_mixed_units_has_no_false_success():
    b, units = random(70_000), np.where(np.arange(70_000) % 2, 1, 1e-6)
    z = units * cel.variable("x", b.shape, np.float32)
    result = cel.minimize(cel.norm2(z - b) + cel.sum(abs(z)), 0 * b, max_iterations=30)
    right = b - b.clip(-0.5, 0.5)
    assert not result.success or np.allclose(units * result.x["x"], right, atol=1e-4)


def test_absolute_deviations_in_mixed_units():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(30, 3))
    b = A.sum(1) + 0.05 * rng.normal(size=30)
    dual = scipy.optimize.linprog(b, A_eq=A.T, b_eq=np.zeros(3), bounds=(-1, 1))
    residual = A * [1, 1e3, 1e6] @ cel.variable("x", 3) - b
    result = cel.minimize(cel.sum(abs(residual)), np.zeros(3))
    assert result.success
    assert result.fun == pytest.approx(-dual.fun, rel=1e-4)


@pytest.mark.parametrize(("n", "weight", "dtype"), [(256, 25.6, "f4"), (1000, 10, "f8")])
def test_strong_total_variation(n, weight, dtype):
    step, x = 1.0 * (np.arange(n) >= n // 2), cel.variable("x", n, dtype)
    result = cel.minimize(cel.norm2(x - step) + weight * cel.penalties.total_variation(x), step)
    assert result.success
    np.testing.assert_allclose(result.x["x"], weight / n + (1 - 2 * weight / n) * step, atol=1e-3)


@pytest.mark.parametrize("weight", [2, 30])
def test_total_variation_on_a_large_offset(weight):
    noisy, offset = np.repeat([0, 1, 0], 150) + 0.1 * random(450), 1e4

    def denoise(data, dtype):
        x = cel.variable("x", data.shape, dtype)
        return cel.minimize(cel.norm2(x - data) + weight * cel.penalties.total_variation(x), data)

    result, best = denoise(noisy + offset, np.float32), denoise(noisy, np.float64).x["x"]
    assert result.success
    assert abs(result.x["x"] - offset - best).max() < 2 * np.spacing(np.float32(offset))


def test_a_slight_slope_along_an_edge_is_no_minimum():
    problem = generate(501532)
    assert judge(problem, solve(problem)) != "false"

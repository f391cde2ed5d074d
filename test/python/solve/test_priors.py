"""Gauss-Newton, the user's own proximal maps, and the derivative of a solve."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize

import cel
from support import assert_close, random

A, B = random((60, 20)), random(60, seed=1)


@pytest.mark.parametrize("lower", [-np.inf, 0])
def test_gauss_newton_matches_scipy(lower):
    def residual(xp, x):
        return xp.tanh(A @ x / 4) - 0.3 * B

    f = cel.norm2(residual(cel, cel.variable("x", 20)))
    result = cel.minimize(f, np.ones(20), bounds={"x": (lower, None)}, method="gauss-newton")
    assert (result.method, result.success) == ("gauss-newton", True)
    assert result.nit < 40
    options = {"bounds": (lower, np.inf), "ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
    expected = scipy.optimize.least_squares(lambda x: residual(np, x), np.ones(20), **options)
    assert_close(result.x["x"], expected.x, 1e-5)


def test_gauss_newton_needs_squares():
    with pytest.raises(cel.Error, match="needs a weighted sum of squares"):
        cel.minimize(cel.sum(cel.cosh(cel.variable("x", 3))), np.ones(3), method="gauss-newton")


@pytest.fixture(scope="module")
def misfit():
    return cel.compile(cel.norm2(A @ cel.variable("x", 20) - B))


def shrink(x, step):
    return np.sign(x) * np.maximum(abs(x) - 8 * step, 0)


@pytest.mark.parametrize("lower", [None, 0])
def test_a_proximal_map_equals_its_penalty(misfit, lower):
    options = {"x0": np.ones(20), "bounds": {"x": (lower, None)}}
    result = cel.minimize(misfit, prox={"x": shrink}, **options)
    assert (result.method, result.success) == ("fista", True)
    x = result.x["x"]
    again = shrink(x - 0.01 * 2 * A.T @ (A @ x - B), 0.01)
    assert_close(x, again if lower is None else np.maximum(again, 0), 1e-6)
    assert 0 < np.count_nonzero(x) < 20


def test_a_failing_prox(misfit):
    with pytest.raises(ZeroDivisionError):
        cel.minimize(misfit, np.ones(20), prox={"x": lambda x, step: 1 / 0})
    with pytest.raises(cel.Error, match=r"prox of 'x' must return an .* has shape \(20,\), but"):
        cel.minimize(misfit, np.ones(20), prox={"x": lambda x, step: x[1:]})
    with pytest.raises(cel.Error, match="unknown variable 'y'"):
        cel.minimize(misfit, np.ones(20), prox={"y": shrink})
    assert not cel.minimize(misfit, np.ones(20), prox={"x": lambda x, step: x * np.nan}).success
    noise = np.random.default_rng(0).normal
    assert not cel.minimize(misfit, np.ones(20), prox={"x": lambda x, _: noise(x, 0.01)}).success


@pytest.fixture(scope="module")
def smoothed():
    x = cel.variable("x", 20)
    prior = cel.parameter("weight", 5.0) * cel.penalties.total_variation(x, epsilon=0.1)
    return cel.compile(cel.norm2(A @ x - cel.parameter("b", B)) + prior)


@pytest.mark.parametrize("lower", [None, 0])
def test_the_implicit_derivative_matches_differences(smoothed, lower):
    def solve(t):
        smoothed.bind(weight=5 + t, b=B + t * way)
        return cel.minimize(smoothed, np.zeros(20), bounds={"x": (lower, None)}, tolerance=0)

    way, cotangent = random(60, seed=2), random(20, seed=3)
    slope = cotangent @ (solve(1e-5).x["x"] - solve(-1e-5).x["x"]) / 2e-5
    gradients = cel.implicit_vjp(smoothed, solve(0), cotangent)
    assert gradients["weight"] + gradients["b"] @ way == pytest.approx(slope, rel=1e-5)


def test_only_a_smooth_minimum_has_a_derivative(smoothed):
    early = cel.minimize(smoothed, np.zeros(20), max_iterations=2)
    with pytest.raises(cel.Error, match="can be differentiated: reached the iteration limit"):
        cel.implicit_vjp(smoothed, early, np.ones(20))
    x = cel.variable("x", 3)
    f = cel.norm2(x - 1) + cel.parameter("weight", 1.0) * cel.penalties.l1(x)
    with pytest.raises(cel.Error, match="smooth that term with epsilon"):
        cel.implicit_vjp(f, cel.minimize(f, np.zeros(3)), np.ones(3))


def test_a_solve_as_a_layer_of_pytorch():
    torch = pytest.importorskip("torch")
    z, b = cel.variable("z", 3, complex), cel.parameter("b", np.zeros(3, complex))
    f = cel.norm2(z - b) + cel.parameter("weight", 1.0) * cel.norm2(z * cel.roll(z, 1))
    layer = cel.to_torch(f, ["weight", "b"], solve={"x0": np.zeros(3), "tolerance": 0})
    inputs = [torch.tensor(a, requires_grad=True) for a in (np.array(0.1), random(3, complex))]
    assert torch.autograd.gradcheck(layer.apply, inputs)


def test_the_plot_has_a_curve_for_each_term(smoothed):
    from matplotlib.figure import Figure

    result = cel.minimize(smoothed, np.zeros(20), history=True)
    axes = result.plot(Figure().add_subplot())
    assert [line.get_label() for line in axes.lines][::2] == ["fun", "weight * total_variation(x)"]
    assert axes.lines[0].get_ydata()[0] == result.history["fun"][0] - result.fun


@pytest.mark.parametrize("name", ["nlinv", "t2_mapping", "learn_weight"])
def test_each_example_beats_its_plain_answer(name):
    example = runpy.run_path(str(Path(__file__).parents[3] / "docs/examples" / f"{name}.py"))
    plain, better = example["main"](32)
    assert better < plain / 3

"""`cel.minimize` on problems whose answers are known."""

import io
import sys

import numpy as np
import pytest
import scipy.special

import cel
from support import assert_close

START = {"x": np.array([-1.2, 1.0, 0.5])}


@pytest.fixture(scope="module")
def rosenbrock():
    x = cel.variable("x", 3)
    return cel.compile(100 * cel.norm2(x[1:] - x[:-1] ** 2) + cel.norm2(1 - x[:-1]))


def test_converges_and_leaves_the_start_alone(rosenbrock):
    result = cel.minimize(rosenbrock, START)
    assert result.success
    assert 0 < result.nit <= result.nfev
    assert_close(result.x["x"], np.ones(3), 1e-4)
    assert result.fun == rosenbrock.value_and_grad(**result.x)[0]
    assert START["x"].tolist() == [-1.2, 1.0, 0.5]


@pytest.mark.parametrize("limit", [0, 3])
def test_the_iteration_limit_is_no_success(rosenbrock, limit):
    result = cel.minimize(rosenbrock, START, max_iterations=limit)
    assert (result.success, result.nit) == (False, limit)
    assert result.stop is cel.Stop.ITERATION_LIMIT


def test_bounds():
    x, y = cel.variable("x", (2, 3), np.float32), cel.variable("y", (), np.float32)
    target = np.array([[-5, 0.5, 5], [5, 5, -5]])
    bounds = {"x": (-1, [1, 2, np.inf]), "y": (None, 2)}
    f = cel.norm2(x - target) + (y - 3) ** 2
    result = cel.minimize(f, {"x": np.zeros((2, 3)), "y": 10}, bounds=bounds)
    assert result.success
    assert_close(result.x["x"], [[-1, 0.5, 5], [1, 2, -1]], 1e-3)
    assert result.x["y"] == 2
    assert cel.minimize((y - 3) ** 2, 0, bounds={"y": np.array([-1, 1])}).x["y"] == 1


def test_the_callback_sees_each_iterate_and_can_stop(rosenbrock):
    seen = []
    result = cel.minimize(rosenbrock, START, callback=lambda at: seen.append(at) or at.nit == 4)
    assert [at.nit for at in seen] == [1, 2, 3, 4]
    assert [at.fun for at in seen] == [rosenbrock.value_and_grad(**at.x)[0] for at in seen]
    assert (result.success, result.fun) == (False, seen[-1].fun)


def test_exceptions_in_the_callback(rosenbrock):
    assert cel.minimize(rosenbrock, START, callback=lambda _: next(iter(()))).nit == 1
    with pytest.raises(ZeroDivisionError):
        cel.minimize(rosenbrock, START, callback=lambda _: 1 / 0)
    assert cel.minimize(rosenbrock, START).success


@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize("progress", [False, True])
def test_the_progress_bar_needs_a_terminal(rosenbrock, monkeypatch, terminal, progress):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    cel.minimize(rosenbrock, START, progress=progress)
    assert bool(stream.getvalue()) == (terminal and progress)


def test_a_barrier():
    x = cel.variable("x")
    objective = cel.compile(x - cel.log(x))
    assert_close(cel.minimize(objective, {"x": 10}).x["x"], 1, 1e-4)
    failure = cel.minimize(objective, {"x": -1})
    assert not failure.success
    assert failure.stop is cel.Stop.NON_FINITE_START


def test_a_poisson_likelihood_with_counts_of_zero():
    counts, x = np.array([0.0, 3, 0, 5, 1]), cel.variable("x", 5)
    objective = cel.compile(cel.penalties.poisson(x, counts))
    value, gradient = objective.value_and_grad(x=counts)
    assert value == pytest.approx(np.sum(counts - scipy.special.xlogy(counts, counts)))
    assert_close(gradient["x"], [1, 0, 1, 0, 0])
    result = cel.minimize(objective, np.ones(5), bounds={"x": (0, None)})
    assert result.success
    assert_close(result.x["x"], counts, 1e-6)


def test_penalties_print_by_name():
    x = cel.variable("x", (3, 4))
    f = 2 * cel.penalties.total_variation(x) + cel.penalties.poisson(cel.exp(x), x)
    assert str(f) == "2 * total_variation(x) + poisson(exp(x), x)"


def test_a_complex_variable_and_a_negative_minimum():
    z = cel.variable("z", (), complex)
    result = cel.minimize(abs(z - (1 + 2j)) ** 2 - 5, {"z": 0})
    assert result.success
    assert_close([result.x["z"], result.fun], [1 + 2j, -5], 1e-6)


def test_a_large_f32_sum_is_exact():
    objective = cel.compile(cel.sum((cel.variable("x", 2**25, np.float32) - 1) ** 2))
    start = {"x": np.zeros(2**25, np.float32)}
    assert objective.value_and_grad(**start)[0] == 2**25
    result = cel.minimize(objective, start)
    assert result.success
    assert abs(result.x["x"] - 1).max() < 1e-5

"""Each method of `cel.minimize`, and the choice between them, against independent answers."""

import _thread
import threading

import numpy as np
import pytest
import scipy.optimize

import cel
from support import assert_close, random

A, B = random((30, 12)), random(30, seed=1)
IMAGE = np.pad(np.ones((6, 7)), ((3, 3), (2, 4))) + 0.2 * random((12, 13))


def zeros(*variables):
    return {x._attrs["name"]: np.zeros(x.shape) for x in variables}


def soft(z, threshold):
    return z * np.maximum(1 - threshold / np.maximum(abs(z), 1e-300), 0)


def differences(x):
    return np.stack([np.diff(x, axis=a, append=x.take([-1], a)) for a in range(x.ndim)])


def denoise(b, weight, *, isotropic=True, box=None):
    """Minimizes |x - b|^2 + weight TV(x) by Chambolle and Pock's accelerated method."""
    x = ahead = b
    y, tau = 0 * differences(b), 1.0
    for _ in range(2500):
        y = y + differences(ahead) / (4 * b.ndim * tau)
        y /= np.maximum(1, (np.linalg.norm(y, axis=0) if isotropic else abs(y)) / weight)
        divergence = sum(np.diff(part, axis=a, prepend=0) for a, part in enumerate(y))
        new = (x + tau * (2 * b + divergence)) / (1 + 2 * tau)
        new = np.clip(new, *box) if box else new
        theta = (1 + 2 * tau) ** -0.5
        x, ahead, tau = new, new + theta * (new - x), theta * tau
    return x


# Conjugate gradients


@pytest.fixture(scope="module")
def ridge():
    x = cel.variable("x", 12, np.float32)
    return cel.compile(cel.norm2(A @ x - cel.parameter("b", B)) + 0.1 * cel.norm2(x))


def ridge_answer(b):
    return np.linalg.solve(A.T @ A + 0.1 * np.eye(12), A.T @ b)


@pytest.mark.parametrize("method", [None, "CG", "L-BFGS", "fista", "primal_dual"])
def test_every_method_solves_a_quadratic(ridge, method):
    result = cel.minimize(ridge, {"x": np.ones(12)}, method=method)
    assert result.success
    assert result.method == (method or "cg").lower().replace("l-", "l").replace("_", "-")
    assert_close(result.x["x"], ridge_answer(B), 1e-4)
    assert result.fun == pytest.approx(ridge.value_and_grad(**result.x)[0], rel=1e-6)


def test_cg_ignores_units_and_follows_bind(ridge):
    counts = []
    for gain in (1e-8, 1e8, 1):
        ridge.bind(b=gain * B)
        result = cel.minimize(ridge, {"x": np.zeros(12)})
        assert_close(result.x["x"] / gain, ridge_answer(B), 1e-4)
        counts.append(result.nit)
    assert max(counts) <= min(counts) + 1 <= 16


@pytest.mark.parametrize("shape", [(30, 12), (12, 30)])
def test_cg_stays_at_the_minimiser_of_least_norm(shape):
    matrix, b = A.reshape(shape), B[: shape[0]]
    x = cel.variable("x", shape[1], np.float32)
    result = cel.minimize(cel.norm2(matrix @ x - b), zeros(x), tolerance=0, max_iterations=500)
    assert result.message.startswith("reached the precision floor")
    assert result.nit < 100
    assert_close(result.x["x"], np.linalg.lstsq(matrix, b)[0], 1e-5)


def test_cg_finds_no_minimum_where_there_is_none():
    x = cel.variable("x", 2)
    for f in (x[0] ** 2 - x[1] ** 2, x[0] ** 2 + x[1], x[0] + x[1]):
        result = cel.minimize(f, {"x": [1, 2]})
        assert (result.method, result.success) == ("cg", False)
        assert "no minimum" in result.message


def test_cg_scales_the_variables_of_any_quadratic():
    x, y = cel.variable("x", 12, np.float32), cel.variable("y", 12, np.float32)
    gap = x - 1e-5 * y
    f = cel.dot(x, A.T @ A @ x) - 2 * cel.dot(x, A.T @ B) + cel.dot(gap, 3 * gap)
    result = cel.minimize(f, zeros(x, y))
    assert (result.method, result.success) == ("cg", True)
    assert_close(1e-5 * result.x["y"], np.linalg.lstsq(A, B)[0], 1e-3)


def test_cg_takes_a_lone_scale_from_the_value_only_if_that_fits():
    x = cel.variable("x", 12, np.float32)
    form = cel.dot(x, A.T @ A @ x) - 2 * cel.dot(x, A.T @ B) + cel.parameter("c", 0.0)
    objective, counts = cel.compile(form), []
    for constant in (B @ B, -1, 1e-12, 1e30):
        objective.bind(c=constant)
        result = cel.minimize(objective, zeros(x))
        assert (result.method, result.success) == ("cg", True)
        assert_close(result.x["x"], np.linalg.lstsq(A, B)[0], 1e-4)
        counts.append(cel.minimize(objective, zeros(x), max_iterations=1).nfev)
    assert counts[0] == 3 < min(counts[1:])


@pytest.mark.parametrize("method", ["cg", "lbfgs"])
def test_the_diagonal_scales_unlike_elements(method):
    units = np.logspace(-5, 5, 12)
    x = cel.variable("x", 12, np.float32)
    result = cel.minimize(cel.norm2(A @ (x / units) - B), zeros(x), method=method)
    assert result.success
    assert result.nit < 40
    assert_close(result.x["x"] / units, np.linalg.lstsq(A, B)[0], 1e-4)


def test_the_diagonal_scales_a_nonlinear_fit():
    t = np.linspace(0, 4000, 50)
    p = cel.variable("p", 2, np.float32)
    result = cel.minimize(
        cel.norm2(p[0] * cel.exp(-p[1] * t) - 2e6 * np.exp(-1e-3 * t)),
        {"p": [1e6, 3e-3]},
        method="lbfgs",
    )
    assert (result.method, result.success) == ("lbfgs", True)
    np.testing.assert_allclose(result.x["p"], [2e6, 1e-3], rtol=1e-4)


def test_the_diagonal_is_that_of_the_jacobian():
    shape = (3, 4)
    maps, mask = random((2, *shape), complex), random((3, 1), seed=3) > -0.5

    def residuals(xp, ft, rho, v):
        return mask * ft(maps * rho * xp.exp(2j * v)), 0.3 * xp.diff(v), xp.sin(v)

    rho, v = cel.variable("rho", shape, complex), cel.variable("v", shape)
    f = sum(cel.norm2(r) for r in residuals(cel, lambda a: cel.ft(a, (1, 2)), rho, v))
    at = [random(shape, complex, seed=1), random(shape, seed=2)]
    found = [np.empty_like(a) for a in at]
    parts = cel.compile(f)._parts
    parts.solver("lbfgs")
    parts.program("diagonal").run(at, found)

    def flat(*point):
        parts = residuals(np, lambda a: np.fft.fft2(a, norm="ortho"), *point)
        return np.concatenate([part.ravel() for part in parts])

    steps = 1e-6 * np.eye(12).reshape(12, *shape)
    for which, diagonal in enumerate(found):
        moved = [flat(*(a + step * (i == which) for i, a in enumerate(at))) for step in steps]
        columns = (np.array(moved) - flat(*at)) / 1e-6
        assert_close(diagonal.real.ravel(), 2 * (abs(columns) ** 2).sum(1), 1e-4)


# FISTA


@pytest.fixture(scope="module")
def lasso():
    x = cel.variable("x", 12)
    return cel.compile(cel.norm2(A @ x - B) + cel.parameter("w", 8.0) * cel.sum(cel.abs(x)))


@pytest.mark.parametrize("lower", [None, 0])
@pytest.mark.parametrize("weight", [0, 1e3, 8])
def test_lasso_meets_its_conditions_with_exact_zeros(lasso, weight, lower):
    lasso.bind(w=weight)
    bounds = {"x": (lower, None)}
    result = cel.minimize(lasso, {"x": np.ones(12)}, bounds=bounds)
    assert (result.method, result.success) == ("fista", True)
    x = result.x["x"]
    step = soft(x - 2 * A.T @ (A @ x - B), weight)
    step = step if lower is None else np.maximum(step, 0)
    np.testing.assert_allclose(x, step, atol=1e-5)
    assert ((x == 0) == (step == 0)).all()
    assert result.fun == pytest.approx(lasso.value_and_grad(x=x)[0], rel=1e-12)


@pytest.mark.parametrize(("dtype", "gain"), [(np.complex64, 1e-6), (np.float64, 1e5)])
def test_wavelet_denoising_is_one_threshold(dtype, gain):
    b = gain * random((12, 13), dtype)
    x = cel.variable("x", b.shape, dtype)
    f = cel.norm2(x - b) + gain * cel.penalties.l1(cel.dwt(x, "db2", levels=2))
    result = cel.minimize(f, zeros(x))
    assert (result.method, result.success) == ("fista", True)
    assert result.nit < 5
    coefficients = soft(cel.evaluate(cel.dwt(b, "db2", levels=2)), gain / 2)
    assert_close(result.x["x"], cel.evaluate(cel.idwt(coefficients, "db2", levels=2)), 1e-5)


def test_weighted_groups_with_offsets_and_masked_nan():
    b, centre, weights = random((3, 8)), random((3, 8), seed=1), np.linspace(0, 6, 8)
    centre[:, 0] = np.nan
    x = cel.variable("x", b.shape)
    lengths = (weights > 0) * cel.sqrt(cel.sum(4 * (x - centre) ** 2, 0))
    result = cel.minimize(cel.norm2(x - b) + cel.dot(weights, lengths) / 2, zeros(x))
    assert (result.method, result.success) == ("fista", True)
    away = b - np.nan_to_num(centre)
    sizes = np.linalg.norm(away, axis=0)
    assert_close(result.x["x"], b - away + away * soft(sizes, weights / 2) / sizes, 1e-7)


def test_fista_with_a_smooth_part_that_is_not_quadratic():
    x = cel.variable("x", 4)
    counts = np.array([0.5, 2, 8, 30])
    f = cel.sum(x - counts * cel.log(x)) + 0.5 * cel.sum(abs(x - 3))
    result = cel.minimize(f, {"x": np.full(4, 50)})
    assert (result.method, result.success) == ("fista", True)
    assert_close(result.x["x"], [1, 3, 16 / 3, 20], 1e-5)
    assert cel.minimize(f, {"x": np.full(4, -1)}).message.startswith("non-finite start")


def test_unlike_variables_under_a_penalty():
    x, y = cel.variable("x", 12, np.float32), cel.variable("y", 12, np.float32)
    f = cel.norm2(x - B[:12]) + cel.norm2(x - 1e-4 * y) + 1e-4 * cel.penalties.l1(y)
    result = cel.minimize(f, zeros(x, y))
    assert (result.method, result.success) == ("fista", True)
    assert_close(1e-4 * result.x["y"], soft(B[:12], 1), 1e-4)


# The primal-dual method


@pytest.mark.parametrize(
    ("dtype", "isotropic", "box", "gain"),
    [
        (np.float64, True, None, 1),
        (np.float32, False, (0.1, 0.8), 1e-5),
        (np.complex64, True, None, 1e4),
    ],
)
def test_total_variation(dtype, isotropic, box, gain):
    b = IMAGE * np.exp(0.2j * np.arange(13)) if dtype is np.complex64 else IMAGE
    x = cel.variable("x", b.shape, dtype)
    penalty = cel.penalties.total_variation(x, isotropic=isotropic)
    bounds = box and {"x": tuple(gain * side for side in box)}
    result = cel.minimize(cel.norm2(x - gain * b) + 0.4 * gain * penalty, zeros(x), bounds=bounds)
    assert (result.method, result.message) == ("primal-dual", "converged")
    assert_close(result.x["x"] / gain, denoise(b, 0.4, isotropic=isotropic, box=box), 2e-3)


def test_momentum_backs_away_from_a_pole():
    counts = np.random.default_rng(0).poisson(20 * (IMAGE > 0.5) + 0.5)
    x = cel.variable("x", counts.shape, np.float32)
    f = cel.sum(x - counts * cel.log(x + 1e-3)) + 1e-4 * cel.penalties.total_variation(x)
    result = cel.minimize(f, {"x": np.full(x.shape, 5)}, bounds={"x": (0, None)})
    assert (result.method, result.success) == ("primal-dual", True)
    assert_close(result.x["x"], counts, 5e-3)


@pytest.mark.parametrize("ridge_weight", [0, 1e-7])
def test_least_absolute_deviations_match_a_linear_program(ridge_weight):
    x = cel.variable("x", 12)
    result = cel.minimize(cel.norm(A @ x - B, 1) + np.array(ridge_weight) * cel.norm2(x), zeros(x))
    dual = scipy.optimize.linprog(B, A_eq=A.T, b_eq=np.zeros(12), bounds=(-1, 1))
    assert (result.method, result.success) == ("primal-dual", True)
    assert result.fun == pytest.approx(-dual.fun, rel=1e-5)


@pytest.fixture(scope="module")
def sensing():
    mask = random(IMAGE.shape, seed=4) > 0
    mask[0, 0] = True
    x = cel.variable("x", IMAGE.shape, np.float32)
    fit = cel.norm2(mask * (cel.ft(x) - np.fft.fft2(IMAGE, norm="ortho")))
    edges = cel.hypot(cel.roll(x, 1, 0) - x, cel.roll(x, 1, 1) - x)
    return fit, 0.1 * cel.sum(edges), 0.02 * cel.sum(abs(x))


def test_two_penalties_beat_lbfgs_and_record_their_history(sensing):
    objective = cel.compile(sum(sensing))
    result = cel.minimize(objective, {"x": 0 * IMAGE}, history=True)
    assert (result.method, result.success) == ("primal-dual", True)
    assert result.fun < cel.minimize(objective, {"x": 0 * IMAGE}, method="lbfgs").fun
    total, *terms = result.history.values()
    assert (len(terms), len(total), total[-1]) == (3, result.nit, result.fun)
    assert_close(sum(terms), total, 1e-5)
    assert_close([term[-1] for term in terms], cel.evaluate(sensing, **result.x), 1e-4)
    assert (np.diff(total) < 1e-5 * result.fun).all()
    assert cel.minimize(objective, result).nit < result.nit / 5


# All of them


@pytest.mark.parametrize("method", ["lbfgs", "cg", "fista", "primal-dual"])
def test_stopping_keeps_the_best_point(ridge, lasso, method):
    objective, seen = (ridge if method in ("lbfgs", "cg") else lasso), []

    def press_control_c(at):
        seen.append(at)
        if at.nit == 3:
            raise KeyboardInterrupt

    result = cel.minimize(objective, {"x": np.ones(12)}, method=method, callback=press_control_c)
    assert (result.message, result.success, result.nit) == ("interrupted", False, 3)
    assert (result.x["x"] == seen[-1].x["x"]).all()
    values = [objective.value_and_grad(**at.x)[0] for at in seen]
    assert_close([at.fun for at in seen], values, 1e-5)
    assert_close(result.history["fun"], values, 1e-5)
    assert values == sorted(values, reverse=True)


@pytest.fixture(scope="module")
def slow():
    """Objectives on enough elements for several threads, which take many iterations."""
    x, b = cel.variable("x", 40000, np.float32), random(40000)
    fit = cel.norm2(cel.diff(x) - b[1:]) + cel.norm2(x[:1])
    return {
        "cg": fit,
        "fista": fit + 1e-6 * cel.sum(abs(x)),
        "primal-dual": fit + 1e-3 * cel.sum(abs(x[2:] - x[:-2])),
    }


@pytest.mark.parametrize("method", ["cg", "fista", "primal-dual"])
def test_any_thread_count_gives_the_same_bits_and_takes_a_signal(slow, method):
    objectives = [cel.compile(slow[method], threads=threads) for threads in (1, 3)]
    start = {"x": np.zeros(40000)}
    one, three = (cel.minimize(objective, start, max_iterations=8) for objective in objectives)
    assert (one.method, one.fun) == (method, three.fun)
    assert one.x["x"].tobytes() == three.x["x"].tobytes()

    def signal_soon(at):
        if at.nit == 8:
            threading.Thread(target=_thread.interrupt_main).start()

    options = {"max_iterations": 10**9, "tolerance": 0, "callback": signal_soon}
    result = cel.minimize(objectives[0], start, **options)
    assert result.message == "interrupted"
    assert result.fun <= one.fun * (1 + 1e-5)
    assert result.fun == pytest.approx(objectives[0].value_and_grad(**result.x)[0], rel=1e-4)


@pytest.mark.parametrize("method", ["lbfgs", "cg"])
def test_a_warm_start_is_quicker(method):
    x = cel.variable("x", IMAGE.shape)
    weight = cel.parameter("weight", 3.0)
    objective = cel.compile(cel.norm2(x - IMAGE) + weight * cel.penalties.smoothness(x))
    first = cel.minimize(objective, zeros(x), method=method)
    objective.bind(weight=3.0001)
    cold, warm = (cel.minimize(objective, x0, method=method) for x0 in (zeros(x), first.x))
    assert warm.message == "converged"
    assert warm.nit < 0.6 * cold.nit
    assert_close(warm.x["x"], cold.x["x"], 1e-6)


def test_a_callback_cannot_bind(lasso):
    start = {"x": np.ones(12)}
    before = lasso.value_and_grad(**start)[0]
    with pytest.raises(cel.Error, match="in the middle of a call"):
        cel.minimize(lasso, start, callback=lambda _: lasso.bind(w=99))
    assert lasso.value_and_grad(**start)[0] == before


def test_a_negative_weight_falls_back_to_lbfgs(lasso):
    lasso.bind(w=-1)
    assert cel.minimize(lasso, {"x": np.ones(12)}).method == "lbfgs"
    with pytest.raises(cel.Error, match="has a negative weight"):
        cel.minimize(lasso, {"x": np.ones(12)}, method="fista")
    lasso.bind(w=8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "newton"}, "the method is one of 'lbfgs', 'cg', 'fista', 'primal-dual', 'lm'"),
        ({"method": "cg"}, "conjugate gradients need a quadratic objective"),
        ({"history": "all"}, "history is True, False or a dict of fields, not str"),
        ({"history": {"x": cel.variable("x", 12)}}, "history of 'x' must be a real scalar"),
        ({"history": {"y": cel.variable("y")}}, "uses 'y', which the objective does not"),
    ],
)
def test_bad_options(lasso, options, message):
    with pytest.raises(cel.Error, match=f"test_methods.py.*{message}"):
        cel.minimize(lasso, {"x": np.ones(12)}, **options)


def test_cg_refuses_bounds(ridge):
    start, bounds = {"x": np.ones(12)}, {"x": (0, None)}
    assert cel.minimize(ridge, start, bounds=bounds).method == "lbfgs"
    with pytest.raises(cel.Error, match="conjugate gradients cannot keep to bounds"):
        cel.minimize(ridge, start, bounds=bounds, method="cg")


def test_the_runtime_refuses_parts_of_another_objective(ridge, lasso):
    x, options = (
        [np.ones(12, np.float32)],
        {"max_iterations": 1, "tolerance": None, "callback": None},
    )
    solvers = {"penalty": lasso._parts.solver("auto"), "diagonal": ridge._parts.solver("auto")}
    for part, solver in solvers.items():

        def programs(name, part=part):
            return lasso._parts.program(name) if name == part else ridge._program

        duals = [np.zeros(shape) for _, _, shape in solver.describe_duals(programs)]
        with pytest.raises(ValueError, match=f"the {part} is not from this objective"):
            solver.minimize(programs, x, [None], [None], duals=duals, **options)


def test_a_solve_compiles_only_what_it_runs():
    x = cel.variable("x", 20)
    objective = cel.compile(cel.norm2(x - 1) + cel.sum(abs(x)))
    cel.minimize(objective, np.zeros(20))
    compiled = dict(objective._parts._programs)
    assert set(compiled) == {"whole", "smooth", "penalty"}
    cel.minimize(objective, np.zeros(20), method="primal-dual")
    assert objective._parts._programs == compiled

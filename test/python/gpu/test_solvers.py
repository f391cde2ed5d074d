"""Each solver gives the CPU's answer on a GPU, and its iterations copy only scalars."""

import numpy as np
import pytest

import cel
from cel.penalties import smoothness, total_variation
from gpu import stand_in

SHAPE = (6, 5)
RNG = np.random.default_rng(0)
IMAGE = np.pad(np.ones((4, 3)), 1) + 0.1 * RNG.normal(size=SHAPE)
WEIGHTS = 10 ** RNG.uniform(-1, 1, SHAPE)
TIMES = np.linspace(0.1, 1, 6)
SIGNAL = 2 * np.exp(-TIMES / RNG.uniform(0.4, 0.8, (*SHAPE, 1)))
SIGNAL += 0.01 * RNG.normal(size=SIGNAL.shape)
ZEROS, ONES, BOX = np.zeros(SHAPE), np.ones(SHAPE), {"bounds": {"x": (0, 1)}}


@pytest.fixture(scope="module", autouse=True)
def driver():
    stand_in.load()


def problems(dtype):
    x, s = cel.variable("x", SHAPE, dtype), cel.variable("s", (), dtype)
    z, q = cel.variable("z", SHAPE, np.result_type(dtype, 1j)), cel.variable("q", 2, dtype)
    fit, start = cel.norm2(x - IMAGE), {"x": ZEROS}
    decay = z[..., None] * cel.exp(-TIMES / x[..., None]) - (1 + 1j) * SIGNAL
    mask = np.arange(36).reshape(6, 1, 6) % 7 > 0
    return {
        "cg": (cel.norm2(WEIGHTS * (x - IMAGE)) + 0.01 * smoothness(x), {"x": ONES}, {}),
        "complex": (cel.norm2(cel.ft(z) - IMAGE) + cel.norm2(s - z.real), {"z": ZEROS, "s": 1}, {}),
        "bounds": (fit + smoothness(x), start, BOX),
        "saddle": (
            cel.norm2(s * x - IMAGE) + 0.1 * (cel.norm2(x) + s**2),
            start | {"s": 0},
            {"method": "lbfgs"},
        ),
        "gauss-newton": (
            cel.norm2(cel.exp(x) - IMAGE - 1) + smoothness(x),
            start,
            {"method": "gauss-newton", "bounds": {"x": (None, 0.3)}},
        ),
        "fista": (fit + 0.1 * cel.sum(abs(WEIGHTS * x)), start, BOX),
        "primal-dual": (fit + 0.1 * total_variation(x), start, BOX),
        "deviations": (cel.sum(abs(x - IMAGE)) + 0.1 * total_variation(x), start, {}),
        "prox": (fit, start, {"prox": {"x": lambda a, step: np.maximum(a - 0.2 * step, 0)}}),
        "lm": (cel.norm2(mask * decay), {"z": ONES, "x": ONES}, {"bounds": {"x": (0.5, 2)}}),
        "valley": (cel.norm2(cel.exp(q[0] + q[1]) * TIMES - SIGNAL[0, 0]), {"q": [0, 0]}, {}),
    }


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, np.float32) for name in problems(float)), ("cg", float), ("lm", float)],
)
def test_a_method_agrees_with_the_cpu(name, dtype):
    f, start, options = problems(dtype)[name]
    expected = cel.minimize(f, start, **options)
    found = cel.minimize(f, start, device="cuda", **options)
    assert expected.success and found.success, found.message
    assert found.method == expected.method
    assert found.nit <= 2 * expected.nit + 3
    tolerance = 1e-3 if dtype is np.float32 else 1e-6
    assert found.fun == pytest.approx(expected.fun, rel=tolerance / 10)
    for key, x in expected.x.items():
        np.testing.assert_allclose(found.x[key], x, atol=tolerance, rtol=tolerance, strict=True)
        if found.method == "lm":
            errors = found.standard_errors[key], expected.standard_errors[key]
            np.testing.assert_allclose(*errors, rtol=10 * tolerance)


def test_a_fit_that_cannot_start_leaves_the_others_alone():
    x, data = cel.variable("x", SHAPE, np.float32), SIGNAL.copy()
    data[1, 2, 3] = np.nan
    f = cel.norm2(2 * cel.exp(-TIMES / x[..., None]) - data)
    expected, found = cel.minimize(f, ONES), cel.minimize(f, ONES, device="cuda")
    assert np.argwhere(~found.converged).tolist() == [[1, 2]]
    assert found.stops[1, 2] == found.stop == cel.Stop.NON_FINITE_START
    assert found.fun == pytest.approx(expected.fun, rel=1e-4)
    np.testing.assert_allclose(found.x["x"], expected.x["x"], rtol=1e-3)


def test_an_infinite_slope_at_a_bound_is_not_hidden():
    x = cel.variable("x", SHAPE, np.float32)
    f = cel.sum(cel.sqrt(x)) + smoothness(x)
    assert cel.minimize(f, ZEROS, device="cuda", **BOX).stop is cel.Stop.NON_FINITE_START


@pytest.mark.parametrize("method", ["cg", "lbfgs", "gauss-newton", "primal-dual", "lm"])
def test_an_iteration_copies_only_scalars_and_a_solve_repeats(method):
    rng = np.random.default_rng(1)
    x, data = cel.variable("x", (64, 64), np.float32), rng.uniform(1, 2, (64, 64))
    f = cel.norm2(cel.exp(x) - data) if method in ("lm", "gauss-newton") else cel.norm2(x - data)
    if method != "lm":
        f += total_variation(x) if method == "primal-dual" else 10 * smoothness(x)
    objective = cel.compile(f, device="cuda")

    def solve(limit):
        with stand_in.counting() as counts:
            result = cel.minimize(objective, 4 * data, method=method, max_iterations=limit)
        assert result.nit == limit
        return result.x["x"], counts

    first, _ = solve(3)
    (_, short), (again, long) = solve(2), solve(3)
    assert again.tobytes() == first.tobytes()
    assert long["modules"] == 0
    for way in ("to_host_bytes", "to_device_bytes"):
        assert 0 < long[way] - short[way] < first.nbytes / 4


def test_a_failed_launch_ends_the_solve_with_an_error():
    f, start, options = problems(np.float32)["bounds"]
    objective = cel.compile(f, device="cuda")
    with stand_in.counting() as counts:
        cel.minimize(objective, start, **options)
    stand_in.fail_launch(counts["launches"] // 2)
    try:
        with pytest.raises(cel.Error, match=r"cuda:0"):
            cel.minimize(objective, start, **options)
    finally:
        stand_in.clear_fault()


def test_a_solve_goes_on_from_its_checkpoint(tmp_path):
    f, start, options = problems(np.float32)["bounds"]
    options = options | {"device": "cuda", "checkpoint": tmp_path, "checkpoint_interval": 0}
    seen = []

    def interrupt(iterate):
        seen.append(iterate.nit)
        if len(seen) == 3:
            raise KeyboardInterrupt

    assert cel.minimize(f, start, callback=interrupt, **options).stop is cel.Stop.INTERRUPTED
    found = cel.minimize(f, start, callback=interrupt, **options)
    assert found.success and seen[:4] == [1, 2, 3, 3]
    assert found.fun == pytest.approx(cel.minimize(f, start, **BOX).fun, rel=1e-5)

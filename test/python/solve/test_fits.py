"""Levenberg-Marquardt on independent problems, against SciPy and against certified values."""

import re

import numpy as np
import pytest
import scipy.optimize

import cel
from support import assert_close, data_folder, random

TIMES = np.linspace(0.1, 3, 9)


def decay(xp, amplitude, rate):
    return amplitude[..., None] * xp.exp(-rate[..., None] * TIMES)


def fit_by_scipy(residual, start, **options):
    """The parameters and their standard errors."""
    tight = {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14, "jac": "3-point", "x_scale": "jac"}
    fit = scipy.optimize.least_squares(residual, start, **tight, **options)
    variance = 2 * fit.cost / (len(fit.fun) - len(start))
    return fit.x, np.sqrt(variance * np.diag(np.linalg.inv(fit.jac.T @ fit.jac)))


SHAPE = (7, 30)
SIGNAL = decay(np, 5 + random(SHAPE), 1 + 0.1 * random(SHAPE, seed=1)) + 0.05 * random((*SHAPE, 9))
START = {"a": np.ones(SHAPE), "r": np.full(SHAPE, 2)}


def compile_decays(threads):
    a, r = (cel.variable(name, SHAPE, np.float32) for name in "ar")
    signal, kept = cel.parameter("signal", SIGNAL), cel.parameter("kept", np.inf > SIGNAL)
    return cel.compile(cel.norm2(kept * (decay(cel, a, r) - signal)), threads=threads)


@pytest.fixture(scope="module")
def compiled():
    return compile_decays(3)


@pytest.fixture
def decays(compiled):
    compiled.bind(signal=SIGNAL, kept=np.inf > SIGNAL)
    return compiled


def test_each_voxel_matches_scipy_with_its_own_samples(decays):
    kept = random(SIGNAL.shape, seed=2) > -1
    kept[..., :4] = True
    decays.bind(kept=kept, signal=np.where(kept, SIGNAL, np.nan))
    result = cel.minimize(decays, START)
    assert (result.method, result.success, result.converged.shape) == ("lm", True, SHAPE)
    assert result.fun == pytest.approx(decays.value_and_grad(**result.x)[0], rel=1e-5)
    for at in zip(range(7), range(0, 30, 4), strict=False):
        x, errors = fit_by_scipy(lambda p, at=at: (decay(np, *p) - SIGNAL[at])[kept[at]], [1, 2])
        np.testing.assert_allclose([result.x[name][at] for name in "ar"], x, rtol=1e-4)
        np.testing.assert_allclose([result.standard_errors[n][at] for n in "ar"], errors, rtol=1e-3)


def test_a_bad_voxel_fails_alone_and_a_masked_one_does_not(decays):
    clean = cel.minimize(decays, START)
    signal, kept = SIGNAL.copy(), np.inf > SIGNAL
    signal[0, 1, 2], signal[3, 4], kept[5, 6] = np.nan, 0, False
    decays.bind(signal=signal, kept=kept)
    result = cel.minimize(decays, START)
    assert np.argwhere(~result.converged).tolist() == [[0, 1], [3, 4]]
    assert result.stops[0, 1] == cel.Stop.NON_FINITE_START
    assert not result.success
    assert "2 of 210" in result.message
    assert np.isfinite(result.fun)
    solved = np.isfinite(result.standard_errors["r"])
    assert np.argwhere(~solved).tolist() == [[0, 1], [3, 4], [5, 6]]
    assert (result.x["r"][solved] == clean.x["r"][solved]).all()


def test_bounds_hold_in_each_voxel(decays):
    upper = np.linspace(0.8, 1.2, 30)
    result = cel.minimize(decays, START, bounds={"r": (0, upper)})
    assert result.success
    held = result.x["r"] == upper.astype(np.float32)
    assert 50 < held.sum() < 160
    assert (np.isnan(result.standard_errors["r"]) == held).all()
    for at in [(0, 0), (3, 15), (6, 29)]:
        bounds = [-np.inf, 0], [np.inf, upper[at[1]]]
        x, _ = fit_by_scipy(lambda p, at=at: decay(np, *p) - SIGNAL[at], [1, 0.5], bounds=bounds)
        np.testing.assert_allclose([result.x[name][at] for name in "ar"], x, rtol=1e-4)


def test_the_bits_ignore_the_threads(decays):
    one, three = cel.minimize(compile_decays(1), START), cel.minimize(decays, START)
    assert (one.fun, one.nit) == (three.fun, three.nit)
    assert one.x["r"].tobytes() == three.x["r"].tobytes()


def test_stopping_and_resuming(decays, tmp_path):
    def press_control_c(at):
        if at.nit == 3:
            raise KeyboardInterrupt

    options = {"checkpoint": tmp_path, "checkpoint_interval": 0}
    early = cel.minimize(decays, START, callback=press_control_c, **options)
    assert (early.stop, early.nit, early.converged.any()) == (cel.Stop.INTERRUPTED, 3, False)
    assert early.fun == pytest.approx(decays.value_and_grad(**early.x)[0], rel=1e-5)
    assert cel.minimize(decays, START, max_iterations=2).stop is cel.Stop.ITERATION_LIMIT
    resumed = cel.minimize(decays, START, **options)
    assert resumed.success
    assert_close(resumed.x["r"], cel.minimize(decays, START).x["r"], 1e-4)


def test_poisson_errors_come_from_the_fisher_information():
    counts = np.random.default_rng(0).poisson(decay(np, np.full(40, 30), np.full(40, 1.5)))
    assert (counts == 0).any()
    theta = cel.variable("theta", (40, 2))
    mean = decay(cel, theta[:, 0], theta[:, 1])
    result = cel.minimize(cel.sum(mean - counts * cel.log(mean)), np.ones((40, 2)))
    assert (result.method, result.success, result.converged.shape) == ("lm", True, (40,))
    a, r = result.x["theta"].T
    mean = decay(np, a, r)
    J = np.stack([mean / a[:, None], -TIMES * mean], -1)
    assert abs(np.einsum("nt,ntk->nk", 1 - counts / mean, J)).max() < 1e-5
    covariance = np.linalg.inv(np.einsum("ntj,nt,ntk->njk", J, 1 / mean, J))
    assert_close(result.standard_errors["theta"], np.sqrt(np.einsum("nkk->nk", covariance)), 1e-6)


ROWS, COLUMNS = np.linspace(-30, 30, 21)[:, None], np.linspace(-30, 30, 19)
EXPONENTS = {
    "round": lambda p: -((ROWS - p) ** 2 + (COLUMNS + p) ** 2) / (18 * p**2),
    "oval": lambda p: -((ROWS - p) ** 2) / 9 - (COLUMNS * p) ** 2 / 4,
    # Each of these terms alone would overflow.
    "cancelling": lambda p: (ROWS * p / 30 + 10) ** 2 - (COLUMNS * p / 900 + 11) ** 2,
}


@pytest.mark.parametrize("name", EXPONENTS)
def test_an_exponential_of_terms_along_different_axes(name):
    def model(xp, p):
        return xp.exp(EXPONENTS[name](p[:, None, None]))

    truth = np.linspace(0.9, 1.1, 37)
    p = cel.variable("p", 37, np.float32)
    result = cel.minimize(cel.norm2(model(cel, p) - model(np, truth)), np.ones(37))
    assert result.method == "lm" and result.success
    assert_close(result.x["p"], truth, 1e-4)


@pytest.mark.parametrize("n", [1, 7, 16])
def test_a_dense_system_with_unknowns_on_bounds(n):
    A, data = random((40, n)) + 0.5, random((21, 40), seed=1)
    misfit = cel.norm2(cel.variable("x", (21, n)) @ A.T - data)
    result = cel.minimize(misfit, np.ones((21, n)), method="lm", bounds={"x": (0, None)})
    assert result.success
    for x, errors, y in zip(result.x["x"], result.standard_errors["x"], data, strict=True):
        best, miss = scipy.optimize.nnls(A, y)
        free = A[:, best > 0]
        variances = np.diag(np.linalg.inv(free.T @ free)) * miss**2 / (40 - free.shape[1])
        np.testing.assert_allclose(x, best, atol=1e-7)
        np.testing.assert_allclose(errors[best > 0], np.sqrt(variances), rtol=1e-6)


def test_a_last_step_without_an_evaluation_keeps_to_the_tolerance(decays):
    best = cel.minimize(decays, START, tolerance=0)
    for tolerance in (1e-2, 1e-3, 1e-4):
        result = cel.minimize(decays, START, tolerance=tolerance)
        assert result.success and result.fun == pytest.approx(best.fun, rel=tolerance)
        for name, x in best.x.items():
            allowed = tolerance * (abs(x) + 3 * best.standard_errors[name])
            assert (abs(result.x[name] - x) < 2 * allowed).all()


def complex_signal(xp, z, data):
    """A complex variable, with the problems on the last axis and a constant in the total."""
    return xp.sum(abs(z[0] * xp.exp(0.2 * z[1] * TIMES[:, None]) - data[0] - 2j) ** 2) / 3 + 7


def shuffled(xp, x, data):
    """Views, a matrix and a transform along inner axes, and sums in two steps."""
    u = xp.concatenate([xp.roll(x.T, 1, 1), x.T[:, ::-1] ** 3], 1) @ random((4, 9))
    misses = xp.fft.fft(u, norm="ortho") if xp is np else cel.ft(u, 1)
    return xp.sum(0.5 * xp.sum(abs(misses - data[0].T) ** 2, 0) + TIMES) + xp.sum(x[[1, 0, 1]] ** 2)


def robust(xp, x, data):
    """Neither squares nor a Poisson likelihood."""
    return xp.sum(xp.log1p((x[0] + x[1] * TIMES[:, None] - 0.3 * data[1]) ** 2))


@pytest.mark.parametrize("model", [complex_signal, shuffled, robust])
def test_any_separable_model_ends_where_its_gradient_vanishes(model):
    dtype, data = complex if model is complex_signal else float, random((2, 9, 20))
    objective = cel.compile(model(cel, cel.variable("x", (2, 20), dtype), data))
    result = cel.minimize(objective, np.full((2, 20), 0.1))
    assert (result.method, result.success, result.converged.shape) == ("lm", True, (20,))
    assert result.fun == pytest.approx(model(np, result.x["x"], data), rel=1e-12)
    assert abs(objective.value_and_grad(**result.x)[1]["x"]).max() < 1e-5


@pytest.mark.parametrize(
    "coupled",
    [
        lambda x: cel.norm2(x[1:] - x[:-1]),
        lambda x: cel.norm2(x - x.mean(0)),
        lambda x: cel.norm2(x - x[::-1]),
        lambda x: cel.norm2(x @ x.T),
        lambda x: cel.log(1 + cel.norm2(x)),
        lambda x: cel.norm2(x - cel.variable("shared")),
        lambda x: cel.max(x),
        lambda x: cel.penalties.l1(x),
    ],
)
def test_coupled_problems_are_refused(coupled):
    x = cel.variable("x", (20, 2))
    f = cel.norm2(cel.sin(x[:, 0] * x[:, 1]) - 0.5) + coupled(x)
    start = {"x": np.ones(x.shape)} | ({"shared": 0} if "shared" in str(f) else {})
    with pytest.raises(cel.Error, match="'lm' needs a smooth sum of independent problems"):
        cel.minimize(f, start, method="lm")


def test_a_lone_fit_with_a_valley_of_minima_or_no_signal():
    p = cel.variable("p", 2)
    valley = cel.minimize(cel.norm2(p[0] * p[1] * TIMES - 2 * TIMES - 0.1), [1, 1])
    assert (valley.method, valley.success) == ("lbfgs", True)
    with pytest.raises(cel.Error, match="only the method 'lm' gives standard errors"):
        _ = valley.standard_errors
    plateau = cel.minimize(cel.norm2(decay(cel, p[0], p[1]) - SIGNAL[0, 0]), [1, 1e5])
    assert plateau.stop is cel.Stop.SINGULAR


NIST = {
    "BoxBOD": lambda b, x: b[0] * (1 - cel.exp(-b[1] * x)),
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "Rat43": lambda b, x: b[0] / (1 + cel.exp(b[1] - b[2] * x)) ** (1 / b[3]),
}


@pytest.mark.parametrize("name", NIST)
def test_nist_from_both_starts(name):
    text = (data_folder("nist_strd") / f"{name}.dat").read_text()
    *starts, certified, errors = np.loadtxt(re.findall(r"(?m)^ +b\d+ =(.*)", text), unpack=True)
    y, x = np.loadtxt(text.splitlines()[60:], unpack=True)
    f = cel.norm2(NIST[name](cel.variable("b", len(errors)), x) - y)
    for start in starts:
        result = cel.minimize(f, start)
        assert (result.method, result.success) == ("lm", True)
        np.testing.assert_allclose(result.x["b"], certified, rtol=1e-6)
        np.testing.assert_allclose(result.standard_errors["b"], errors, rtol=1e-5)


def test_r2star_and_field_maps_match_scipy():
    nibabel, folder = pytest.importorskip("nibabel"), data_folder("multi_echo")
    files = sorted(folder.glob("*.nii*"), key=lambda file: file.name.lower())
    magnitude, phase = (nibabel.load(file).dataobj.get_unscaled() for file in files)
    signal, times = magnitude * np.exp(1j * phase), np.array([4e-3, 8e-3, 12e-3])

    def model(xp, s0, r2star, hertz):
        return s0[..., None] * xp.exp((2j * np.pi * hertz[..., None] - r2star[..., None]) * times)

    shape = signal.shape[:3]
    s0 = cel.variable("s0", shape, np.complex64)
    r2star, hertz = (cel.variable(name, shape, np.float32) for name in ("r2star", "hertz"))
    turn = np.angle(signal[..., 1] * signal[..., 0].conj())
    start = {
        "s0": signal[..., 0] * np.exp(-1j * turn),
        "r2star": np.full(shape, 30),
        "hertz": turn / (2 * np.pi * 4e-3),
    }
    result = cel.minimize(cel.norm2(model(cel, s0, r2star, hertz) - signal), start)
    assert result.converged.mean() > 0.999

    def unknowns(maps, at):
        return [maps["s0"][at].real, maps["s0"][at].imag, maps["r2star"][at], maps["hertz"][at]]

    for at in map(tuple, np.random.default_rng(0).integers(0, shape, (200, 3))):
        x, errors = fit_by_scipy(
            lambda p, at=at: (model(np, p[0] + 1j * p[1], *p[2:]) - signal[at]).view(float),
            unknowns(start, at),
        )
        assert (abs(unknowns(result.x, at) - x) < 1e-4 * abs(x) + 1e-3 * errors).all()
        np.testing.assert_allclose(unknowns(result.standard_errors, at), errors, rtol=1e-3)

"""The solver on compiled objectives, against answers found by other means."""

import os
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize

import cel
import models
import pca_problem
import sense_problem

needs_data = pytest.mark.skipif(not sense_problem.available(), reason="no data in CEL_TEST_DATA")


def test_a_large_sum_in_single_precision():
    x = cel.variable("x", (2**25,), np.float32)
    objective = cel.compile(cel.sum((x - 1) ** 2))
    start = {"x": np.zeros(x.shape, np.float32)}
    assert cel.minimize(objective, start, max_iterations=0).fun == 33554432
    result = cel.minimize(objective, start)
    assert result.message == "converged"
    assert result.x["x"].min() == result.x["x"].max() == 1


def test_a_logarithm_from_inside_and_outside_its_domain():
    x = cel.variable("x", (), np.float64)
    objective = cel.compile(x - cel.log(x))
    inside = cel.minimize(objective, {"x": 10.0})
    assert inside.success
    assert inside.x["x"] == pytest.approx(1, abs=1e-8)
    outside = cel.minimize(objective, {"x": -1.0})
    assert not outside.success
    assert "non-finite start" in outside.message


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_complex_scalar_with_a_negative_minimum(dtype):
    z = cel.variable("z", (), dtype)
    result = cel.minimize(cel.abs(z - (1 + 2j)) ** 2 - 5, {"z": 0})
    assert result.message == "converged"
    assert result.x["z"] == pytest.approx(1 + 2j)
    assert result.fun == pytest.approx(-5)


def test_variables_of_different_precisions():
    a, b = cel.variable("a", (3,), np.float32), cel.variable("b", (3,), np.complex128)
    f = cel.norm2(a - 2) + cel.norm2(b - 1000j * a) / 1e6
    result = cel.minimize(f, {"a": np.zeros(3), "b": np.zeros(3)})
    assert result.success
    np.testing.assert_allclose(result.x["b"], 2000j, rtol=1e-5)


def test_bounded_least_squares_matches_scipy():
    rng = np.random.default_rng(0)
    matrix, data = rng.normal(size=(60, 40)), rng.normal(size=60)
    lower = np.where(np.arange(40) % 3, -0.05, -np.inf)
    expected = scipy.optimize.lsq_linear(matrix, data, (lower, 0.1), method="bvls")
    assert 5 < np.count_nonzero(expected.active_mask) < 35
    x = cel.variable("x", (40,), np.float64)
    f = cel.norm2(cel.tensordot(matrix, x, 1) - data)
    result = cel.minimize(f, {"x": np.ones(40)}, bounds={"x": (lower, 0.1)})
    assert result.success
    np.testing.assert_allclose(result.x["x"], expected.x, atol=1e-6)


def phase_contrast(problem, gain=1.0, threads=None):
    """Data, and so rho, are multiplied by `gain`; the objective by its square."""
    rho = cel.variable("rho", problem.rho.shape, np.complex64)
    v = cel.variable("v", problem.velocity.shape, np.float32)
    data = gain * problem.data
    fit = models.phase_contrast(cel, rho, v, problem.encoding, problem.sens, problem.mask, data)
    mass = cel.norm2(cel.stencil(models.divergence, v[0], v[1], v[2], boundary="zero"))
    roughness = sum(cel.norm2(cel.diff(v, axis=axis)) for axis in models.SPACE)
    f = fit + cel.parameter("weight", gain**2) * (mass + 0.1 * roughness) + 0.01 * cel.norm2(rho)
    start = {"rho": gain * pca_problem.zero_filled(problem)[0], "v": np.zeros(v.shape)}
    return cel.compile(f, threads=threads), start


@pytest.fixture(scope="module")
def phantom():
    return pca_problem.generate((32, 32, 32))


@pytest.fixture(scope="module")
def solved(phantom):
    return cel.minimize(*phase_contrast(phantom))


def test_phase_contrast_reaches_its_minimum(solved):
    assert solved.success
    assert solved.fun == pytest.approx(252.051685, rel=1e-5)


@pytest.mark.parametrize("gain", [1000, 1e-4])
def test_phase_contrast_ignores_the_units_of_the_data(phantom, solved, gain):
    result = cel.minimize(*phase_contrast(phantom, gain))
    assert result.success
    assert result.fun == pytest.approx(solved.fun * gain**2, rel=1e-6)
    assert result.nfev < 1.3 * solved.nfev
    np.testing.assert_allclose(result.x["v"], solved.x["v"], atol=2e-3)


def test_a_solve_has_the_same_bits_on_any_number_of_threads(phantom):
    first, *others = (
        cel.minimize(*phase_contrast(phantom, threads=threads), max_iterations=10)
        for threads in (1, 3, 64)
    )
    for other in others:
        assert other.fun == first.fun
        assert all(other.x[name].tobytes() == x.tobytes() for name, x in first.x.items())


@needs_data
def test_sense_on_the_brain():
    data, mask, sens = sense_problem.load()
    x = cel.variable("x", mask.shape, np.complex64)
    kspace = cel.ft(sens * x, axes=(-2, -1), centered=True)
    f = cel.norm2(mask * kspace - data) + 0.01 * cel.norm2(x)
    result = cel.minimize(f, {"x": np.zeros(x.shape)})
    assert result.message == "converged"
    assert result.fun == pytest.approx(64.6800441, rel=1e-5)


@needs_data
def test_the_bounded_brain():
    folder, arrays = Path(os.environ["CEL_TEST_DATA"], "bounded_brain"), {}
    h5py = pytest.importorskip("h5py")
    for name in ("bound", "kspace", "mask"):
        with h5py.File(folder / f"{name}.h5") as file:
            arrays |= {key: value[()] for key, value in file.items()}
    x = cel.variable("x", (128, 128), np.float64)
    residual = 128 * cel.ft(x) - (arrays["re"] + 1j * arrays["im"])
    f = cel.norm2(arrays["mask"] * residual)
    f += 3000 * sum(cel.norm2(cel.roll(x, 1, axis) - x) for axis in (0, 1))
    bounds = arrays["lb"], arrays["ub"]
    result = cel.minimize(f, {"x": np.zeros(x.shape)}, bounds={"x": bounds})
    assert result.success
    assert result.fun == pytest.approx(3.5598442506e10, rel=1e-9)
    assert np.count_nonzero((result.x["x"] == bounds).any(0)) == 4186

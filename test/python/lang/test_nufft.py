"""`nufft`, against the direct sum."""

import numpy as np
import pytest
import scipy.io

import cel
from support import assert_close, data_folder, random


def matrix(k, shape):
    positions = (np.indices(shape).reshape(len(shape), -1).T - np.array(shape) // 2) / shape
    return np.exp(-2j * np.pi * k.reshape(-1, len(shape)) @ positions.T) / np.sqrt(np.prod(shape))


def trajectory(shape, count, seed=1):
    return np.random.default_rng(seed).uniform(-0.6, 0.6, (count, len(shape))) * shape


def distance(found, expected):
    return np.linalg.norm(found.ravel() - expected.ravel()) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("tolerance", "dtype"),
    [(t, np.complex64) for t in (1e-2, 1e-4, 1e-6)] + [(t, complex) for t in (1e-3, 1e-9, 1e-12)],
)
@pytest.mark.parametrize("shape", [(101,), (17, 24), (9, 7, 10)])
def test_both_directions_meet_the_tolerance(shape, tolerance, dtype):
    """The second image is the hardest: one corner of the field of view."""
    point = random((2, *shape), dtype)
    point[1] = np.arange(point[1].size).reshape(shape) == 0
    k, x = trajectory(shape, 301), cel.variable("x", point.shape, dtype)
    y, seed, exact = cel.nufft(x, k, tolerance), random((2, 301), dtype, 2), matrix(k, shape)
    forward, back = cel.evaluate([y, cel.adjoint(y, x, seed)], x=point)
    assert forward.dtype == dtype
    for found, image in zip(forward, point, strict=True):
        assert distance(found, exact @ image.ravel()) < tolerance
    assert distance(back, seed @ exact.conj()) < tolerance


@pytest.mark.parametrize("shape", [(1,), (2,), (8, 5), (3, 1, 4)])
def test_whole_frequencies_give_the_centred_transform(backend, shape):
    x = random(shape, complex)
    k = np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) // 2
    expected = np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(x), norm="ortho"))
    for turns in (0, -3):
        y = cel.nufft(x, k + turns * np.array(shape), 1e-10)
        assert_close(backend.evaluate(y), expected, 1e-10)


def test_a_value_and_a_slope_by_hand(backend):
    k = 3 * np.array([[0.25], [1.25], [-0.75], [0.5], [-0.5], [1 / 3]])
    found = backend.evaluate(cel.nufft([1, 2, 3], k, 1e-9) * 3**0.5)
    assert_close(found, [2 - 2j] * 3 + [-2, -2, -(3**0.5) * 1j], 1e-9)
    k = cel.variable("k", 1)
    f = abs(cel.nufft([1, 2j, 3], 3 * k, 1e-9) * 3**0.5 - (1 + 1j)) ** 2
    value, gradients = backend.value_and_grad(f, k=[0.25])
    assert (value, gradients["k"][0]) == pytest.approx((2, 16 * np.pi), 1e-7)


def test_a_variable_trajectory_keeps_its_digits_in_float32():
    x, at = random(1000, np.complex64), trajectory((1000,), 50).astype(np.float32)
    found = cel.evaluate(cel.nufft(x, cel.variable("k", at.shape, np.float32), 1e-6), k=at)
    assert distance(found, matrix(at.astype(float), x.shape) @ x) < 1e-6


@pytest.mark.parametrize("coils", [1, 4])
def test_derivatives_in_the_trajectory(coils):
    x, k = cel.variable("x", (coils, 6, 7), complex), cel.variable("k", (5, 4, 2))
    f = cel.norm2(cel.nufft(x, k, 1e-11) - random((coils, 5, 4)))
    point = {"x": random(x.shape, complex), "k": 3 * random(k.shape)}
    assert cel.check_gradient(f, **point) < 1e-6
    assert cel.check_gradient(cel.norm2(cel.grad(f, x)), **point) < 1e-6


@pytest.mark.parametrize("frames_first", [True, False])
def test_frames_with_trajectories_of_their_own(backend, frames_first):
    x, k = random((3, 4, 8, 9), complex), trajectory((8, 9), 60).reshape(3, 20, 2)
    expected = np.stack([x[i].reshape(4, -1) @ matrix(k[i], (8, 9)).T for i in range(3)])
    if frames_first:
        y = cel.nufft(x, k, 1e-8, batch=1)
    else:
        y = cel.nufft(x.swapaxes(0, 1), k[None], 1e-8, batch=2).swapaxes(0, 1)
    assert_close(backend.evaluate(y), expected, 1e-8)


def test_a_trajectory_that_is_bound_again_is_sorted_again():
    point, (first, second) = (
        random((12, 10), complex),
        trajectory((12, 10), 10_000).reshape(2, -1, 2),
    )
    x, data = cel.variable("x", point.shape, complex), random(5000, complex)
    objective = cel.compile(cel.norm2(cel.nufft(x, cel.parameter("k", first), 1e-6) - data))
    assert "sort" in objective.explain()
    for k in (first, second):
        exact = matrix(k, point.shape)
        expected = 2 * (exact @ point.ravel() - data) @ exact.conj()
        assert distance(objective.value_and_grad(x=point)[1]["x"], expected) < 1e-6
        objective.bind(k=second)


def test_a_measured_spiral_scan():
    folder = data_folder("spiral")
    samples = scipy.io.loadmat(folder / "kspace.mat")["dat"].transpose(2, 0, 1)
    path = 0.384 * np.load(folder / "trajectory.npy")
    maps = np.fromfile(folder / "maps.cfl", np.complex64).reshape(-1, 192, 192).swapaxes(1, 2)
    x = cel.variable("x", (192, 192), np.complex64)
    model = cel.nufft(maps * x, np.stack([path.real, path.imag], -1))
    f = cel.norm2(model - samples / abs(samples).max()) + 0.01 * cel.norm2(x)
    # The minimum that FINUFFT and SciPy find.
    assert abs(cel.minimize(f, np.zeros(x.shape), progress=False).fun - 20.838237) < 1e-3


def test_density_of_repeated_samples():
    k = np.array([[-2], [-1], [0], [0], [0], [1]])
    weights = cel.density_compensation(k, 4)
    assert_close(weights, np.array([3, 3, 1, 1, 1, 3]) / 3, 2e-4)


def test_density_with_no_axis_left_for_samples():
    with pytest.raises(cel.Error, match=r"batch=2 leaves no axis of samples .* \(3, 9, 2\)"):
        cel.density_compensation(np.zeros((3, 9, 2)), (4, 4), batch=2)


def test_density_compensation_inverts_a_radial_scan():
    n, angles = 32, np.linspace(0, np.pi, 60, endpoint=False)[:, None]
    radii = np.arange(-n, n) / 2
    k = np.stack([radii * np.cos(angles), radii * np.sin(angles)], -1)
    image = np.exp(-((np.indices((n, n)) - 14) ** 2).sum(0) / 20)
    x = cel.variable("x", (n, n), complex)
    y = cel.nufft(x, k)
    found = cel.evaluate(cel.adjoint(y, x, cel.density_compensation(k, (n, n)) * y), x=image)
    assert distance(found, image) < 0.03


@pytest.mark.parametrize(
    ("reach", "guess"), [(0.5, "cycles per pixel"), (np.pi, "radians per pixel"), (64, "other")]
)
def test_a_trajectory_in_other_units(reach, guess):
    k = np.linspace(-reach, reach, 600).reshape(-1, 2)
    with pytest.warns(UserWarning, match=f"{guess}.*expected cycles across .* reach 32") as caught:
        cel.nufft(cel.variable("x", (64, 64)), k)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("k", "options", "message"),
    [
        ([[0, 1], [2, np.nan]], {}, r"trajectory must be finite, but there is NaN at index \(1, 1"),
        (np.zeros((2, 9)), {}, r"shape \(2, 9\) does not fit .* \(3, 4, 5\).*components last"),
        (np.zeros((9, 2), complex), {}, "must be real, not complex; pass the real part"),
        (np.full(9, 1j), {}, "must be real, not complex; stack the real and imaginary parts"),
        (np.zeros((9, 2)), {"batch": 1}, r"first axes of the trajectory, \(9,\), must be"),
        (np.zeros((9, 2)), {"tolerance": 1e-7}, "float32 cannot meet the tolerance 1e-07"),
        (np.zeros((9, 2)), {"tolerance": 1e-13}, "from 1e-12 to 0.1, not 1e-13"),
        (np.zeros((9, 2)), {"tolerance": np.nan}, "from 1e-12 to 0.1, not nan"),
    ],
)
def test_refusals(k, options, message):
    with pytest.raises(cel.Error, match=message):
        cel.nufft(cel.variable("x", (3, 4, 5), np.complex64), k, **options)


def test_a_tolerance_is_checked_against_the_whole_model():
    y = cel.nufft(np.ones(4), np.zeros((3, 1)), 1e-9)
    with pytest.raises(cel.Error, match="float32 cannot meet the tolerance 1e-09"):
        cel.compile(cel.norm2(y * cel.variable("gain", (), np.float32)))


def test_a_flat_third_component_is_pointed_out():
    with pytest.raises(cel.Error, match=r"for a 2-D scan, pass k\[\.\.\., :2\]"):
        cel.nufft(np.ones((8, 8)), np.zeros((9, 3)))
    k = np.random.default_rng(0).uniform(-16, 16, (900, 3)) * [1, 1, 0]
    with pytest.warns(Warning, match="third component is all zero"):
        cel.nufft(np.ones((4, 32, 32)), k)

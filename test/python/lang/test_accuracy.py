"""Values and derivatives at exact points and in the tails, where a shortcut would show."""

import numpy as np
import pytest
import scipy.signal

import cel
from cel._testing import mlir
from support import assert_close, random

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
both_precisions = pytest.mark.parametrize("real", [np.float32, np.float64])


def evaluate(function, *arrays):
    names = dict(zip("ab", arrays, strict=False))
    return cel.evaluate(
        function(*(cel.variable(k, a.shape, a.dtype) for k, a in names.items())), names
    )


def slope(function):
    return lambda x: cel.jvp(function(x), x, 1)


def gradient(function):
    return lambda x: cel.grad(cel.sum(function(x).real), x)


@both_precisions
def test_exact_points(real):
    tens, twos = 10.0 ** np.arange(11 if real is np.float32 else 23), 2.0 ** np.arange(-120, 120)
    for function, x in [
        (np.log10, tens),
        (np.log2, twos),
        (np.exp2, np.arange(-120, 120)),
        (lambda x: 10**x, np.log10(tens)),
        (np.cbrt, np.arange(-250, 250) ** 3),
        (lambda x: x**0.5, np.arange(500) ** 2),
        (lambda x: x**-2, twos[80:160]),
        (lambda x: np.hypot(3 * x, 4 * x), np.arange(500)),
        (lambda x: np.round(x, -2), np.arange(0, 90_000, 50)),
    ]:
        exact = function(x.astype(np.longdouble)).astype(real)
        np.testing.assert_array_equal(evaluate(function, x.astype(real)), exact)


@pytest.mark.parametrize("function", [np.exp, np.log])
def test_exp_and_log_over_all_of_f32(function):
    ends = np.float32([0, 1, 2**-149, 2**-126, 87.33655, 88.72284, 103.97208, np.inf])
    near = ends.view(np.uint32)[:, None] + np.arange(-3, 4)
    bits = np.r_[np.arange(0, 2**31, 20_011), near.ravel()].astype(np.uint32)
    x = np.r_[bits, bits | 2**31].view(np.float32)
    found, exact = evaluate(function, x), function(x.astype(float))
    rounded = exact.astype(np.float32)
    plain = np.isfinite(rounded) & (exact != 0) & (exact != 1)
    np.testing.assert_array_equal(found[~plain], rounded[~plain])
    assert (abs(found - exact) / np.spacing(abs(rounded)))[plain].max() < 1.5


@both_precisions
@pytest.mark.parametrize("function", [np.floor_divide, np.remainder, np.fmod])
def test_remainders_are_numpys(real, function):
    values = [0, 0.1, 0.3, 0.5, 1, 2, 3, 7, 2 * np.pi, 1e7, 1e10, 1e30, 1e-30, np.inf, np.nan]
    values += list(np.exp(8 * random(40)))
    a, b = (x.astype(real) for x in np.meshgrid(*2 * [np.r_[values, np.negative(values)]]))
    np.testing.assert_array_equal(evaluate(function, a, b), function(a, b))


def test_slopes_of_a_remainder():
    a, b = cel.variable("a", 3), cel.variable("b", 3)
    _, slopes = cel.compile(cel.sum(a % b)).value_and_grad(a=[7.5, -7.5, 1], b=[2, 2, 0.1])
    assert (slopes["a"].tolist(), slopes["b"].tolist()) == ([1, 1, 1], [-3, 4, -9])


TAILS = {
    "tanh": (np.tanh, lambda x: np.cosh(x) ** -2, [0, 1e-20, -9, 20, 40, 1e4]),
    "arcsinh": (np.arcsinh, lambda x: (x * x + 1) ** -0.5, [0, 1e-20, 3, -1e25]),
    "arccosh": (np.arccosh, lambda x: (x * x - 1) ** -0.5, [1 + 2**-20, 3, 1e25]),
    "arctanh": (np.arctanh, lambda x: 1 / (1 - x * x), [0, 1 - 2**-20]),
    "cbrt": (np.cbrt, lambda x: abs(x) ** (-2 / 3) / 3, [0, -8, 1e-30, 1e30]),
    "log10": (np.log10, lambda x: 1 / (x * np.log(10)), [1e-30, 1e30]),
    "x**-2": (lambda x: x**-2, lambda x: -2 * x**-3, [1e-10, 1e12]),
    "x**-5": (lambda x: x**-5, lambda x: -5 * x**-6, [1e-6, 1e6]),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), lambda x: 0.25 / np.cosh(x / 2) ** 2, [-40, 0, 80]),
    "softplus": (lambda x: np.logaddexp(x, 0), lambda x: 1 / (1 + np.exp(-x)), [-80, 0, 80, 1e9]),
}


@both_precisions
@pytest.mark.parametrize("mode", [slope, gradient])
@pytest.mark.parametrize("name", TAILS)
def test_slopes_in_the_tails(real, mode, name):
    function, derivative, points = TAILS[name]
    x = np.array(points, real)
    expected = derivative(x.astype(np.longdouble)).astype(real)
    np.testing.assert_allclose(evaluate(mode(function), x), expected, 50 * np.finfo(real).eps)


def test_complex_tails():
    z = np.array([20 + 1j, -30 + 2j, 0.5 + 1.5j, 1.5 - 0.2j])
    np.testing.assert_allclose(evaluate(slope(np.tanh), z), np.cosh(z) ** -2, 1e-14)
    z = np.array([1 + 1e-10 + 1e-10j, 1 - 1e-12j, 1e200 + 1e200j, 1e-200j])
    np.testing.assert_allclose(evaluate(np.log, z), np.log(z), 1e-14)
    assert not evaluate(lambda z: 1 / z, np.array([np.inf, complex(1, -np.inf)])).any()
    z = np.array([800, -800], complex)
    for function in (np.exp, np.sinh, np.cosh):
        np.testing.assert_array_equal(evaluate(function, z), function(z))


@pytest.mark.parametrize("mode", [slope, lambda function: lambda z: gradient(function)(z).conj()])
def test_complex_slopes_far_from_zero(mode):
    z = np.array([-30 + 1j, -200 - 3j, -1.5 + 2j, 0.5j, 2.5 + 0.1j, 1e9 + 3j, 1 - 1e12j])
    np.testing.assert_allclose(evaluate(mode(np.expm1), z[:5]), np.exp(z[:5]), 1e-14)
    np.testing.assert_allclose(evaluate(mode(np.arctanh), z), 1 / (1 - z * z), 1e-14)
    np.testing.assert_allclose(evaluate(mode(np.arctan), z), 1 / (1 + z * z), 1e-14)


@pytest.mark.parametrize("function", [np.arctan, np.arctanh])
def test_inverse_tangents_on_their_cuts_and_at_infinity(function):
    parts = [0.0, -0.0, 0.5, 3, -3, 1e200, np.inf, -np.inf]
    z = np.array([complex(a, b) for a in parts for b in parts])
    np.testing.assert_allclose(evaluate(function, z), function(z), 1e-14)


@both_precisions
def test_equal_products_cancel(real):
    a = random(999, real)
    assert not evaluate(lambda a, b: cel.sqrt(a * a - b * b), a, a.copy()).any()


@pytest.mark.parametrize("epsilon", [1e-3, cel.parameter("epsilon", 1e-3)])
@pytest.mark.parametrize("size", [0, 1e-12, 1e-7, 1e-3, 10])
def test_smoothed_lengths(size, epsilon):
    x = size * random(300, np.float32)
    for penalty, t in (cel.penalties.l1, x), (cel.penalties.total_variation, np.diff(x)):
        expected = np.sum(t.astype(float) ** 2 / (np.hypot(t, 1e-3, dtype=float) + 1e-3))
        found = evaluate(lambda x, penalty=penalty: penalty(x, epsilon=epsilon), x)
        assert found == pytest.approx(expected, 1e-5, 0)


def bell(*shape):
    squares = sum((i - n // 2) ** 2 for i, n in zip(np.indices(shape), shape, strict=True))
    return np.exp(-squares / 2) / np.exp(-squares / 2).sum()


@both_precisions
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("kernel", [bell(7, 7), bell(31)])
def test_a_convolution_keeps_its_sign(real, mode, kernel):
    """In each item of a batch, and an item that has both signs keeps both."""
    x = np.zeros((2, *[48] * kernel.ndim), real)
    x[(slice(None), *[20] * kernel.ndim)] = 1e4
    x[(1, *[30] * kernel.ndim)] = -1e4
    y = evaluate(lambda x, k: cel.convolve(x, k, mode), x, kernel.astype(real))
    expected = [scipy.signal.convolve(item, kernel, mode, "direct") for item in x]
    assert y[0].min() > 0
    assert_close(y, expected, 20 * np.finfo(real).eps)


@both_precisions
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_a_mask_is_dilated_exactly(real, mode):
    x, disc = np.zeros((30, 41), real), bell(7, 8) > 1e-3
    x[2, 3] = x[17, 20] = 1
    for kernel in disc, disc * bell(7, 8):
        found = evaluate(lambda x, kernel=kernel: cel.convolve(x > 0, kernel, mode) > 0, x)
        np.testing.assert_array_equal(found, scipy.signal.convolve2d(x, kernel, mode) > 0)


def test_a_tap_of_zero_has_its_slope_over_a_mask():
    mask = np.arange(50) % 40 == 0
    found = evaluate(gradient(lambda kernel: cel.convolve(mask, kernel)), np.zeros(30))
    assert_close(found, np.full(30, 2.0))


def test_a_likelihood_of_a_convolution():
    truth, kernel = np.zeros((32, 32)), bell(9, 9)
    truth[8, 8], truth[20, 22] = 1e4, 300
    counts = np.random.default_rng(1).poisson(scipy.signal.convolve2d(truth, kernel, "same"))
    model = cel.convolve(cel.variable("x", truth.shape, np.float32), kernel, "same")
    value, slopes = cel.compile(cel.sum(model - counts * cel.log(model))).value_and_grad(x=truth)
    mean = scipy.signal.convolve2d(truth, kernel, "same")
    assert value == pytest.approx(np.sum(mean - scipy.special.xlogy(counts, mean)), 1e-4)
    assert np.isfinite(slopes["x"]).all()


@both_precisions
@pytest.mark.parametrize("back", [cel.adjoint, cel.vjp])
def test_richardson_lucy(real, back):
    truth, kernel, u = np.zeros((32, 32)), bell(7, 7), np.ones((32, 32))
    truth[8, 8], truth[20, 22] = 1e4, 300
    counts = np.random.default_rng(1).poisson(scipy.signal.convolve2d(truth, kernel, "same"))
    x, expected = cel.variable("x", u.shape, real), u
    model = cel.convolve(x, kernel, "same")[1:]
    step = x * back(model, x, counts[1:] / model)
    for _ in range(5):
        u = cel.evaluate(step, x=u)
        mean = scipy.signal.convolve2d(expected, kernel, "same")
        ratio = np.divide(counts, mean, out=np.zeros(u.shape), where=counts > 0)
        expected = expected * scipy.signal.correlate2d(ratio, kernel, "same")
    assert u.min() >= 0
    assert_close(u, expected, 1000 * np.finfo(real).eps)


def test_an_adjoint_keeps_only_a_sign_that_it_has():
    x, kernel, u = cel.variable("x", 64), bell(31), 1e4 * (np.arange(64) == 9)
    y, back = cel.convolve(x, kernel, "same"), np.correlate(u, kernel, "same")
    cases = [(y, back), (-y, -back), (y - x, back - u), (y - 2 * y, -back)]
    found = cel.evaluate([cel.adjoint(field, x, u) for field, _ in cases])
    assert found[0].min() >= 0
    assert_close(found, [expected for _, expected in cases])
    z = cel.variable("z", 64)
    assert_close(cel.evaluate(cel.adjoint(y - z, (x, z), u)), [back, -u])
    assert_close(
        cel.evaluate(cel.adjoint(cel.adjoint(y, x, z), z, u)), np.convolve(u, kernel, "same")
    )
    of_kernel = cel.adjoint(lambda k: cel.convolve(u, k, "same"), kernel, u)
    assert cel.evaluate(of_kernel).min() >= 0
    assert_close(cel.evaluate(of_kernel), 1e8 * (np.arange(31) == 15))


def test_a_convolution_is_still_linear():
    x, kernel, u = cel.variable("x", 64), bell(31), random(64)
    y = cel.convolve(x, kernel, "same")
    assert_close(cel.evaluate(cel.adjoint(y, x, u)), np.correlate(u, kernel, "same"))
    f = cel.norm2(y - u) + cel.norm2(x)
    assert "keep_sign" not in cel._native.run_passes(mlir(f), "cel-expand")
    assert cel.minimize(f, {"x": u}).method == "cg"


W = np.array([2.0, 3.0])
# Smooth functions of a length, with the diagonal of the Hessian at 0.
CURVED = {
    "scaled norm": (lambda x: (cel.norm(x) / 0.5) ** 2, [8, 8]),
    "weighted abs": (lambda x: cel.norm2(W * abs(x)), [8, 18]),
    "cos": (lambda x: cel.sum(cel.cos(abs(W * x))), [-4, -9]),
    "parameter power": (lambda x: cel.sum(abs(x) ** cel.parameter("p", 2.0)), [2, 2]),
    "fair": (lambda x: cel.sum(abs(x) - cel.log1p(abs(x))), [1, 1]),
    "spectrum": (lambda x: cel.sum(cel.cosh(abs(cel.ft(x)))), [1, 1]),
    "rows": (lambda x: cel.sum(cel.log1p((2 * cel.norm(x[:, None], axis=1)) ** 2)), [8, 8]),
    "rms": (lambda x: cel.cos(cel.sqrt(cel.mean(abs(x) ** 2))), [-0.5, -0.5]),
    "two lengths": (lambda x: cel.sum(abs(x) * abs(W * x)), [4, 6]),
    "clipped": (lambda x: cel.norm2(cel.clip(abs(x), 0, 1)), [2, 2]),
    "cube": (lambda x: cel.sum(abs(x) ** 3), [0, 0]),
    "in a loop": (lambda x: cel.iterate(lambda s: s + cel.norm2(W * abs(x)), 0.0, 3), [24, 54]),
}


@pytest.mark.parametrize("dtype", [np.float32, complex])
@pytest.mark.parametrize("name", CURVED)
def test_curvature_where_a_length_is_zero(name, dtype):
    function, diagonal = CURVED[name]
    x = cel.variable("x", 2, dtype)
    f, v = function(x), random(2, dtype)
    products = [
        cel.hvp(f, x, v),
        cel.vjp(cel.grad(f, x), x, v),
        cel.grad(cel.jvp(f, x, v), x),
    ]
    for product in cel.evaluate(products, x=np.zeros(2)):
        np.testing.assert_allclose(product, diagonal * v, 1e-5)
    _, slopes = cel.compile(cel.dot(cel.grad(f, x), v)).value_and_grad(x=np.zeros(2))
    np.testing.assert_allclose(slopes["x"], diagonal * v, 1e-5)


def test_curvature_of_ops_that_hide_a_smooth_function():
    x = cel.variable("x", 2)
    for f in cel.norm2(cel.sign(x) * abs(x)), cel.norm2(cel.maximum(x, -x)):
        assert cel.evaluate(cel.hvp(f, x, 1), x=[0, 0]).tolist() == [2, 2]


@both_precisions
@pytest.mark.parametrize(("function", "factor"), [(np.arcsin, 1), (np.arccos, -1), (np.arctanh, 2)])
def test_curvature_near_zero(real, function, factor):
    x = np.array([1e-30, -1e-12, 1e-8], real)
    np.testing.assert_allclose(evaluate(slope(slope(function)), x), factor * x, 1e-6)


@pytest.mark.parametrize("power", [0.5, 1, 1.5])
def test_a_kink_still_has_the_slope_zero(power):
    x = cel.variable("x", 2)
    f = cel.sum(abs(x) ** power)
    for slopes in cel.grad(f, x), cel.stack([cel.jvp(f, x, e) for e in np.eye(2)]):
        value, _ = cel.compile(cel.norm2(slopes)).value_and_grad(x=[0, 1])
        assert value == power**2

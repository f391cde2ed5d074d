"""`interpolate`, against SciPy."""

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

import cel
from support import assert_close, random

MODES = {"zero": "grid-constant", "clamp": "nearest", "reflect": "mirror", "periodic": "grid-wrap"}


def points(shape, out, seed=1):
    """Some lie well outside the grid."""
    rng = np.random.default_rng(seed)
    return np.stack([rng.uniform(-n - 2, 2 * n + 2, out) for n in shape])


@pytest.mark.parametrize("boundary", MODES)
@pytest.mark.parametrize("order", [1, 3])
def test_values(backend, order, boundary):
    shapes = [(19,), (1,), (2, 1), (17, 21), (5, 6, 7)]
    fields, expected = [], []
    for shape in shapes:
        x, c = random(shape), points(shape, (3, 37))
        for given in (c, cel.parameter(str(shape), c)):
            fields.append(cel.interpolate(x, given, order, boundary))
            expected.append(map_coordinates(x, c, order=order, mode=MODES[boundary]))
    for found, wanted in zip(backend.evaluate(fields), expected, strict=True):
        # SciPy cuts a spline off 12 points beyond the edge.
        assert_close(found, wanted, 1e-12 if order == 1 else 1e-6)


def test_the_slopes_at_the_points_and_edges_of_a_clamped_line(backend):
    u, c = cel.variable("u", 4), cel.variable("c", (1, 5))
    point = {"u": np.arange(0.0, 8, 2), "c": np.array([[1, 1.5, 2, 3, 4.5]])}
    y = cel.interpolate(u, c, boundary="clamp")
    assert_close(backend.evaluate(y, **point), [2, 3, 4, 6, 6])
    gradients = backend.value_and_grad(cel.sum(y), **point)[1]
    assert_close(gradients["u"], [0, 1.5, 1.5, 2])
    assert_close(gradients["c"], [[2, 2, 2, 1, 0]])


@pytest.mark.parametrize("boundary", MODES)
@pytest.mark.parametrize("order", [1, 3])
def test_first_and_second_derivatives_in_both_arguments(order, boundary):
    x, c = cel.variable("x", (9, 11), complex), cel.variable("c", (2, 29))
    f = cel.norm2(cel.interpolate(x, c, order, boundary) - random(29))
    point = {"x": random(x.shape, complex), "c": points(x.shape, 29) / 2}
    assert cel.check_gradient(f, **point) < 1e-6
    slopes = cel.grad(f)
    assert cel.check_gradient(cel.norm2(slopes["x"]) + cel.norm2(slopes["c"]), **point) < 1e-6


@pytest.mark.parametrize("channels", [3, 8])
def test_frames_with_coordinates_of_their_own(backend, channels):
    x, c = random((4, channels, 9, 11)), points((9, 11), (4, 5, 6)) / 2
    y = cel.interpolate(cel.variable("x", x.shape), c, batch=1)
    expected = [
        [map_coordinates(plane, c[:, i], order=1, mode="grid-constant") for plane in frame]
        for i, frame in enumerate(x)
    ]
    assert_close(backend.evaluate(y, x=x), expected)
    seed = random(y.shape, seed=2)
    back = backend.evaluate(cel.adjoint(y, "x", seed))
    assert np.vdot(back, x) == pytest.approx(np.vdot(seed, expected))


def test_coordinates_may_be_a_list_that_broadcasts(backend):
    x, shift = random((6, 7)), cel.variable("shift")
    y = cel.interpolate(x, [np.arange(6)[:, None] + shift, np.arange(7)], boundary="periodic")
    assert_close(backend.evaluate(y, shift=2), np.roll(x, -2, 0))
    assert backend.evaluate(cel.interpolate(x, (2, 3.5))) == pytest.approx(x[2, 3:5].mean())


@pytest.mark.parametrize("boundary", MODES)
def test_wild_coordinates_stay_in_bounds(backend, boundary):
    x, c = cel.variable("x", (20, 20), np.float32), cel.variable("c", (2, 24), np.float32)
    at = np.full(c.shape, 3.0)
    at[:, 1:7] = [1e9, -1e9, 3e38, -3e38, np.inf, np.nan]
    y = cel.interpolate(x, cel.where(c == 7, 0, c), boundary=boundary)  # Lets the NaN through.
    found = backend.evaluate(y, x=np.ones(x.shape), c=at)
    assert_close(found[:5], [1] + [boundary != "zero"] * 4)
    assert np.isnan(found[6]) and (found[7:] == 1).all()
    gradient = backend.value_and_grad(cel.sum(y), x=np.ones(x.shape), c=at)[1]["x"]
    assert gradient[3, 3] == 18


SAMPLERS = {
    "the coordinates": lambda x, c: cel.interpolate(x, [np.arange(2) + c[0], 0.5 * c[1]]),
    "the trajectory": lambda x, c: cel.nufft(x, c),
    "the angles": lambda x, c: cel.ct.project(x, cel.ct.Parallel(c.ravel(), 5)),
    "the offset": lambda x, c: cel.ct.project(x, cel.ct.Parallel(range(4), 5, offset=c.ravel())),
}


@pytest.mark.parametrize("use", SAMPLERS)
def test_nan_in_later_coordinates_is_named(use):
    x, good = cel.variable("x", (4, 4)), np.ones((2, 2))
    bad, image = np.array([[1, 1], [np.nan, 1]]), np.ones(x.shape)
    y = SAMPLERS[use](x, cel.variable("c", (2, 2)) + cel.parameter("p", good))
    message = rf"NaN in {use}, from %s at index \(1, 0\)"
    with pytest.raises(cel.Error, match=message % "variable 'c'"):
        cel.evaluate(y, x=image, c=bad)
    objective = cel.compile(cel.norm2(y))
    value = objective.value_and_grad(x=image, c=good)[0]
    with pytest.raises(cel.Error, match=message % "variable 'c'") as caught:
        objective.value_and_grad(x=image, c=bad)
    assert str(caught.value).startswith(__file__)
    with pytest.raises(cel.Error, match=message % "parameter 'p'"):
        objective.bind(p=bad)
    assert objective.value_and_grad(x=image, c=good)[0] == value
    assert np.isnan(objective.value_and_grad(x=np.nan * image, c=good)[0])
    with pytest.raises(cel.Error, match=message % "data"):
        SAMPLERS[use](x, cel.variable("c", (2, 2)) + bad)


def test_nan_that_is_masked_is_no_coordinate():
    at = np.array([[1.5, np.nan]])
    y = cel.interpolate(np.arange(4), np.isfinite(at) * cel.variable("c", at.shape))
    assert cel.evaluate(y, c=at).tolist() == [1.5, 0]


def test_the_result_has_the_precision_of_the_field():
    assert cel.interpolate(np.ones(5, np.float32), [[0.5]], order=3).dtype == np.float32


def test_it_is_linear_in_the_field_alone():
    x, c = cel.variable("x", 5), cel.variable("c", (1, 3))
    with pytest.raises(cel.Error, match="nonlinear"):
        cel.adjoint(cel.interpolate(x, c), c)


def test_a_registration_finds_its_shift():
    grid = np.indices((24, 24))
    blob = np.exp(-((grid - 12.0) ** 2).sum(0) / 30)
    fixed = map_coordinates(blob, grid + np.array([1.3, -0.6])[:, None, None], mode="mirror")
    shift = cel.variable("shift", (2, 1, 1))
    f = cel.norm2(cel.interpolate(blob, grid + shift, 3, "reflect") - fixed)
    result = cel.minimize(f, np.zeros(shift.shape), progress=False)
    assert_close(result.x["shift"].ravel(), [1.3, -0.6], 1e-4)


@pytest.mark.parametrize("method", ["auto", "lbfgs", "gauss-newton"])
def test_a_complex_image_is_found_from_its_samples(method):
    truth, c = random((5, 6), complex), np.random.default_rng(0).uniform(-0.5, 5.5, (2, 600))
    x = cel.variable("x", truth.shape, complex)
    f = cel.norm2(cel.interpolate(x, c) - cel.evaluate(cel.interpolate(truth, c)))
    assert_close(cel.minimize(f, 0 * truth, method=method, progress=False).x["x"], truth, 1e-4)


def test_a_time_loop_carries_a_field_along():
    u, speed = cel.variable("u", (6, 17)), cel.variable("speed", (2, 1, 1))
    places = np.indices(u.shape) - speed
    last = cel.iterate(lambda v: cel.interpolate(v, places, boundary="periodic"), u, 4)
    point = {"u": random(u.shape), "speed": np.reshape([1.0, -2], speed.shape)}
    assert_close(cel.evaluate(last, **point), np.roll(point["u"], (4, -8), (0, 1)))
    point["speed"] += 0.3
    assert cel.check_gradient(cel.norm2(last - random(u.shape, seed=1)), **point) < 1e-6


@pytest.mark.parametrize(
    ("coordinates", "options", "message"),
    [
        ([[1, np.nan], [0, 0]], {}, r"coordinates must be finite, but there is NaN at index \(1,"),
        (cel.parameter("c", [[np.inf]]), {}, "must be finite, but there is inf"),
        (np.zeros((7, 2)), {}, r"shape \(7, 2\) do not fit a field of shape \(4, 5\).*first"),
        (np.zeros(7), {}, r"for one axis, pass \[coordinates\]"),
        ([[1j]], {}, "must be real"),
        ([np.zeros(2), np.zeros(3)], {}, "do not broadcast"),
        ([[1]], {"order": 2}, r"1 \(linear\) or 3 \(cubic\), not 2"),
        ([[1]], {"boundary": "mirror"}, "one of zero, clamp, reflect, periodic.*'reflect' here"),
        (np.zeros((1, 3, 2)), {"batch": 1}, r"first axes of the coordinates, \(3,\), must be"),
    ],
)
def test_refusals(coordinates, options, message):
    with pytest.raises(cel.Error, match=message):
        cel.interpolate(cel.variable("x", (4, 5)), coordinates, **options)

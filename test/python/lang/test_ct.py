"""`cel.ct`, against line integrals that are known in closed form."""

import numpy as np
import pytest

import cel
from support import assert_close, random

PIXEL, WIDTH = 0.5, 1.6
CENTRE = np.array([0.7, -1.5, 2.0])
DIVERGING = {"source": 40, "detector": 25, "spacing": 0.7}


def scan(kind, angles, offset=0.4):
    if kind == "parallel":
        return cel.ct.Parallel(angles, 61, spacing=0.45, offset=offset, pixel=PIXEL), (36, 41)
    if kind == "fan":
        return cel.ct.Fan(angles, 61, offset=offset, pixel=PIXEL, **DIVERGING), (41, 36)
    options = {"offset": offset, "row_offset": -0.3, "pixel": PIXEL}
    return cel.ct.Cone(angles, (31, 61), **options, **DIVERGING), (25, 36, 33)


def blob(shape):
    grid = (np.moveaxis(np.indices(shape), 0, -1) - (np.array(shape) - 1) / 2) * PIXEL
    return np.exp(-((grid - CENTRE[-len(shape) :]) ** 2).sum(-1) / (2 * WIDTH**2))


def integrals(kind, angles):
    """A Gaussian's integral along a line follows from that line's distance."""
    sin, cos = (f(angles)[:, None, None, None] for f in (np.sin, np.cos))
    up, rows, columns = np.eye(3)
    along, across = cos * rows - sin * columns, sin * rows + cos * columns
    bins = (np.arange(61)[:, None] - 30) * (0.45 if kind == "parallel" else 0.7) + 0.4
    height = (np.arange(31)[:, None, None] - 15) * 0.7 - 0.3 if kind == "cone" else 0
    end = 25 * along + bins * across + height * up
    step = along if kind == "parallel" else end + 40 * along
    centre = CENTRE * [kind == "cone", 1, 1]
    gap = np.linalg.norm(np.cross(centre - end, step), axis=-1) / np.linalg.norm(step, axis=-1)
    return np.squeeze(np.sqrt(2 * np.pi) * WIDTH * np.exp(-(gap**2) / (2 * WIDTH**2)))


def test_sums_by_hand(backend):
    beam = cel.ct.Parallel([0, np.pi / 2], 2)
    image, seed = np.arange(16.0).reshape(4, 4), np.array([[1.0, 2], [10, 20]])
    y = cel.variable("y", (2, 2))
    back = cel.ct.back_project(y, beam, (4, 4))
    found = backend.evaluate([cel.ct.project(image, beam), back, cel.vjp(back, y, image)], y=seed)
    assert_close(found[0], [[28, 32], [22, 38]])
    assert_close(found[1], [[0, 1, 2, 0], [10, 11, 12, 10], [20, 21, 22, 20], [0, 1, 2, 0]])
    assert_close(found[2], found[0])


@pytest.mark.parametrize("kind", ["parallel", "fan", "cone"])
def test_line_integrals_and_the_matched_adjoint(kind):
    angles = np.array([0, 0.4, np.pi / 4, 1.3, 2.4, 3.9, -1.0])
    beam, shape = scan(kind, angles)
    image, seed = random(shape), random(beam.shape, seed=1)
    fields = [cel.ct.project(x, beam) for x in (blob(shape), image)]
    smooth, rough, back = cel.evaluate([*fields, cel.ct.back_project(seed, beam, shape)])
    assert_close(smooth, integrals(kind, angles), 0.025)
    assert np.vdot(back, image) == pytest.approx(np.vdot(seed, rough), 1e-12)


@pytest.mark.parametrize("kind", ["parallel", "fan", "cone"])
def test_derivatives_in_angles_and_offsets(kind):
    angles, offset = cel.variable("angles", 3), cel.variable("offset", 3)
    beam, shape = scan(kind, angles, offset)
    x = cel.variable("x", shape)
    f = cel.norm2(cel.ct.project(x, beam) - integrals(kind, np.array([0.3, 2, 4])))
    point = {"x": blob(shape), "angles": np.array([0.21, 1.87, 4.33]), "offset": random(3)}
    assert cel.check_gradient(f, **point) < 1e-4


@pytest.mark.parametrize(
    ("kind", "arc"),
    [("parallel", 1), ("parallel", 1.4), ("parallel", 2), ("fan", 2), ("fan", 1.3), ("cone", 2)],
)
def test_filtered_back_projection(kind, arc):
    angles = np.linspace(1, 1 + arc * np.pi, 90, endpoint=False)
    beam, shape = scan(kind, angles)
    assert_close(cel.evaluate(cel.ct.fbp(integrals(kind, angles), beam, shape)), blob(shape), 0.03)


@pytest.mark.parametrize("offset", [-14, 13.3])
@pytest.mark.parametrize("fan", [{}, {"source": 200, "detector": 10}])
def test_filtered_back_projection_of_a_half_fan(fan, offset):
    beam = (cel.ct.Fan if fan else cel.ct.Parallel)(
        np.arange(360) * np.pi / 180, 40, offset=offset, **fan
    )
    rows, columns = np.ogrid[:64, :64]
    image = np.exp(-((rows - 36) ** 2 + (columns - 25) ** 2) / 100)
    found = cel.evaluate(cel.ct.fbp(cel.ct.project(image, beam), beam, (64, 64)))
    in_view = np.hypot(rows - 31.5, columns - 31.5) < 29
    assert_close(found[in_view], image[in_view], 0.02)


@pytest.mark.parametrize("slices", [2, 8])
def test_slices(slices):
    beam, shape = scan("fan", np.array([0.2, 1.1, 2.0]))
    x, gains = cel.variable("x", (slices, *shape), np.float32), np.arange(slices)[:, None, None]
    y = cel.ct.project(x, beam)
    one = cel.ct.project(blob(shape), beam)
    expected = cel.evaluate([gains * one, gains * cel.ct.back_project(one, beam, shape)])
    found = cel.evaluate([y, cel.adjoint(y, x, y)], x=gains * blob(shape))
    for ours, wanted in zip(found, expected, strict=True):
        assert_close(ours, wanted, 1e-5)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: cel.ct.Parallel([0, np.nan], 4), "angles must be finite, but there is NaN"),
        (lambda: cel.ct.Parallel(0.5, 4), "one angle for each view"),
        (lambda: cel.ct.Parallel([0], 4, spacing=0), "the spacing must be a positive number"),
        (lambda: cel.ct.Parallel([0], 4, offset=[1, 2]), "one for each of the 1 views"),
        (lambda: cel.ct.Cone([0], 4, source=9, detector=9), r"\(rows, columns\)"),
        (lambda: cel.ct.project(np.ones(3), cel.ct.Parallel([0], 4)), "projects 2 axes"),
        (lambda: cel.ct.project(np.ones((3, 3)), [0]), "not list"),
        (lambda: cel.ct.project(cel.ct.Parallel([0], 4), np.ones((3, 3))), "a beam is a"),
        (
            lambda: cel.ct.project(np.ones((30, 30)), cel.ct.Fan([0], 4, source=9, detector=0)),
            "the source, at 9 from the axis, lies inside",
        ),
        (
            lambda: cel.ct.fbp(np.ones((4, 1)), cel.ct.Parallel([0], 4), (3, 3)),
            r"shape \(4, 1\) does not fit this beam.*\(1, 4\)",
        ),
        (lambda: cel.ct.fbp(np.ones((1, 4)), cel.ct.Parallel([0], 4), (3, 3), "x"), "one of ramp"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(cel.Error, match=message):
        build()


@pytest.mark.parametrize("kind", ["parallel", "fanflat"])
def test_against_astra(kind):
    astra = pytest.importorskip("astra")
    angles, image = np.linspace(0.1, 6, 9), blob((40, 40))
    if kind == "parallel":
        beam, model, distances = cel.ct.Parallel(angles, 60, spacing=1.2), "linear", ()
    else:
        beam = cel.ct.Fan(angles, 60, source=70, detector=30, spacing=1.2)
        model, distances = "line_fanflat", (70, 30)
    geometry = astra.create_proj_geom(kind, 1.2, 60, angles, *distances)
    theirs = astra.create_sino(
        image, astra.create_projector(model, geometry, astra.create_vol_geom(40))
    )
    found = cel.evaluate(cel.ct.project(image[::-1], beam))
    assert_close(found, theirs[1], 1e-4 if kind == "parallel" else 0.1)


def test_degrees_are_noticed():
    with pytest.warns(UserWarning, match="seem to be in degrees; expected radians"):
        cel.ct.Parallel(np.arange(180), 4)

"""`window_sum`, which the compiler knows only by its axis rule."""

import numpy as np
import pytest
from scipy.ndimage import uniform_filter1d

import cel
from support import assert_close, random

CASES = [
    (1, 1, "valid"),
    (4, 1, "valid"),
    (3, 3, "valid"),
    (2, 5, "valid"),
    (4, 1, "same"),
    (5, 2, "same"),
    (40, 1, "same"),
    (4, 1, "periodic"),
    (25, 1, "periodic"),
]


def expected(x, width, axis, stride, mode):
    if mode == "valid":
        sums = np.lib.stride_tricks.sliding_window_view(x, width, axis).sum(-1)
    else:
        boundary = "wrap" if mode == "periodic" else "constant"
        sums = width * uniform_filter1d(x, width, axis, mode=boundary)
    return np.take(sums, range(0, sums.shape[axis], stride), axis)


@pytest.mark.parametrize(("width", "stride", "mode"), CASES)
@pytest.mark.parametrize("axis", [0, 1])
def test_value_and_adjoint(backend, axis, width, stride, mode):
    point = random((11, 21), complex)
    x = cel.variable("x", point.shape, complex)
    y = cel.window_sum(x, width, axis, stride, mode)
    cotangent = random(y.shape, complex, 1)
    value = backend.evaluate(y, x=point)
    assert_close(value, expected(point, width, axis, stride, mode))
    back = backend.evaluate(cel.adjoint(y, x, cotangent))
    assert np.vdot(back, point) == pytest.approx(np.vdot(cotangent, value))


def test_it_shares_a_kernel_with_its_neighbours():
    x = cel.variable("x", (40, 64))
    text = cel.compile(cel.norm2(cel.window_sum(2 * x + 1, 4, stride=4) - 1)).explain()
    assert text.count("  map: ") == 1


def test_what_no_window_reads_adds_nothing_even_nan(backend):
    x, point = cel.variable("x", 9), np.array([4, 4, np.nan, 4, 4, -1, 4, 4, np.nan])
    f = cel.sum(cel.window_sum(x * cel.sqrt(x), 2, stride=3))
    assert_close(backend.value_and_grad(f, x=point)[1]["x"], [3, 3, 0] * 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": 9}, "a window of 9 does not fit in an axis of 8"),
        ({"width": 0}, "the width must be at least 1"),
        ({"width": 2000, "mode": "same"}, "at most 1024"),
        ({"width": 2, "mode": "full"}, "one of valid, same, periodic"),
        ({"width": 2, "mode": "periodic", "stride": 2}, "has stride 1"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(cel.Error, match=message):
        cel.window_sum(cel.variable("x", 8), **options)

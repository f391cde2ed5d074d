"""Convolutions that mix channels, against SciPy and finite differences."""

import functools

import numpy as np
import pytest
from scipy import ndimage, signal

import cel
from support import Batch, assert_close, batch_tests, random

MODES = ("full", "same", "valid", "periodic")
# The shapes of x and of the kernel. The last three kernels need transforms.
SHAPES = [
    ((3, 11), (2, 3, 4)),
    ((2, 2, 5, 6), (3, 2, 3, 2)),
    ((1, 3, 4, 5), (1, 1, 2, 1, 3)),
    ((2, 3, 71), (2, 3, 66)),
    ((2, 10, 13), (3, 2, 9, 8)),
    ((2, 1, 5, 7, 6), (2, 1, 4, 5, 4)),
]
# Every mode in one dimension, and two of them in each other.
CHOSEN = [
    (s, mode) for i, s in enumerate(SHAPES) for mode in (MODES[i % 2 :: 2] if i % 3 else MODES)
]


def reference(x, kernel, mode):
    def one(u, taps):
        if mode != "periodic":
            return signal.convolve(u, taps, mode, "direct")
        return ndimage.convolve(u, taps, mode="wrap", origin=[m % 2 - 1 for m in taps.shape])

    if x.ndim >= kernel.ndim:
        return np.array([reference(item, kernel, mode) for item in x])
    return np.array([sum(map(one, x, row)) for row in kernel])


def case(shapes, mode, dtypes=(float, float)):
    model = functools.partial(cel.convolve, mode=mode, channels=True)
    inputs = list(map(random, shapes, dtypes, (0, 1)))
    return model, functools.partial(reference, mode=mode), inputs


CASES = {f"{shapes[1]} {mode}": case(shapes, mode) for shapes, mode in CHOSEN}
CASES |= {
    "complex": case(SHAPES[0], "same", (complex, complex)),
    "complex kernel": case(SHAPES[0], "periodic", (float, complex)),
    "complex, long": case(SHAPES[3], "valid", (complex, complex)),
    "complex field, long": case(SHAPES[3], "periodic", (complex, float)),
    "one tap": case(((3, 4, 5), (2, 3, 1, 1)), "same"),
    "wider than the field": case(((2, 3), (2, 2, 6)), "same"),
    "wider than the field, long": case(((2, 7), (2, 2, 70)), "same"),
}


@pytest.fixture(scope="module")
def batch(backend):
    return Batch(backend, CASES)


test_value, test_gradient = batch_tests(CASES)


def test_a_positive_blur_has_a_logarithm():
    point, kernel = np.zeros((2, 300), np.float32), abs(random((3, 2, 70)))
    point[:, 5] = 1e6
    y = cel.convolve(cel.variable("x", point.shape, point.dtype), kernel, channels=True)
    found = cel.evaluate(y, x=point)
    assert_close(found, reference(point, kernel, "full"), 1e-5)
    assert found.min() > 0


def test_a_mask_is_exactly_zero_out_of_reach():
    mask, kernel = random((2, 400)) > 2.5, abs(random((2, 2, 70)))
    kernel[0, 1] = 0
    found = cel.evaluate(cel.convolve(mask, kernel, "same", channels=True) > 0)
    np.testing.assert_array_equal(found, reference(1.0 * mask, kernel, "same") > 0)


@pytest.mark.parametrize("taps", [1, 3, 70])
def test_it_prints_as_a_call(taps):
    x, k = cel.variable("x", (2, 80)), cel.variable("k", (3, 2, taps))
    assert str(cel.convolve(x, k, channels=True)) == "convolve(x, k)"
    assert (str(x), str(k)) == ("x", "k")


@pytest.mark.parametrize("shapes", [((3, 8), (2, 3)), ((3, 8), (3, 2, 2)), ((8, 8), (1, 1, 3, 3))])
def test_shapes_that_do_not_fit_are_named(shapes):
    with pytest.raises(cel.Error, match=r"test_layers.py.*\(out, in, \*taps\), not") as caught:
        cel.convolve(*map(np.ones, shapes), channels=True)
    assert f"{shapes[0]} and {shapes[1]}" in str(caught.value)

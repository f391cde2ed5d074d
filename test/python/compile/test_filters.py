"""Convolutions on half of a spectrum or in blocks, and stacks of patches."""

import re

import numpy as np
import pytest
from scipy import signal

import cel
from support import assert_close, random
from test_planner import check


def transformed(objective):
    count = re.search(r"one-axis transforms: ([\d,]+) a call", objective.explain())[1]
    return int(count.replace(",", ""))


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((16, 12), (0, 1)), ((9, 7, 5), (0, 1, 2)), ((3, 10, 35), (1, 2)), ((12, 4, 9), (2, 0))],
)
def test_a_filter_between_rfftn_and_irfftn(shape, axes, norm):
    """The filter is not Hermitian where NumPy assumes so."""
    point = random(shape)
    response = random(np.fft.rfftn(point, axes=axes).shape[-2:], complex)

    def blur(x):
        spectrum = response * np.fft.rfftn(x, axes=axes, norm=norm)
        return np.fft.irfftn(spectrum, [shape[axis] for axis in axes], axes, norm)

    x = cel.variable("x", shape)
    assert_close(cel.evaluate(blur(x), x=point), blur(point))
    objective = check(cel.sum(cel.cos(blur(x))), {"x": point})
    assert transformed(objective) < 0.85 * 4 * len(axes) * point.size


@pytest.mark.parametrize("n", [1, 2, 3, 8, 11, 20])
def test_irfftn_of_any_spectrum(n):
    point = random((5, 6), complex)
    y = np.fft.irfftn(cel.variable("z", point.shape, complex), (4, n), (0, 1))
    assert_close(cel.evaluate(y, z=point), np.fft.irfftn(point, (4, n), (0, 1)))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("shape", [(24, 30), (19, 20), (3, 16, 27)])
def test_an_unknown_kernel_needs_half_of_each_spectrum(shape, mode):
    point = {"x": random(shape), "k": random((7, 6), seed=1)}
    y = cel.convolve(cel.variable("x", shape), cel.variable("k", (7, 6)), mode)
    kernel = point["k"].reshape((1,) * (len(shape) - 2) + (7, 6))
    assert_close(cel.evaluate(y, **point), signal.convolve(point["x"], kernel, mode))
    assert " 0 pruned" not in check(cel.sum(cel.cos(y)), point).explain()


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(
    ("shape", "taps", "mode"),
    [((20_011,), 28, "full"), ((2, 17_000), 33, "same"), ((70_000,), 130, "valid")],
)
def test_a_long_signal_is_convolved_in_blocks(shape, taps, mode, dtype):
    point = {"x": random(shape, dtype), "k": random(taps, dtype, 1)}
    y = cel.convolve(cel.variable("x", shape, dtype), cel.variable("k", taps, dtype), mode)
    expected = np.apply_along_axis(np.convolve, -1, point["x"], point["k"], mode)
    assert_close(cel.evaluate(y, **point), expected)
    objective = check(cel.norm2(y - 1), point)
    assert max(map(int, re.findall(r"ift(\d+)", objective.explain()))) in (256, 1024)
    assert transformed(objective) < (7 if dtype is complex else 3.5) * expected.size


def test_a_long_deconvolution_is_solved():
    truth, kernel = random(20_000), 0.6 ** np.arange(40)
    x = cel.variable("x", truth.shape)
    f = cel.norm2(cel.convolve(x, kernel) - np.convolve(truth, kernel))
    result = cel.minimize(f, np.zeros(truth.shape))
    assert result.success
    assert_close(result.x["x"], truth, 1e-4)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(
    "cut",
    [
        lambda x, i, j: x[i : i + 5, j : j + 19],
        lambda x, i, j: x[i + 9 : i : -2, j : j + 7 : 3],
        lambda x, i, j: x[i, j : j + 3],
    ],
)
def test_a_stack_of_patches_is_one_lookup(cut, axis):
    point, corners = random((30, 41), complex), np.random.default_rng(0).integers(20, size=(40, 2))

    def patches(x):
        return np.stack([cut(x, i, j) for i, j in corners], axis)

    y, expected = patches(cel.variable("x", point.shape, complex)), patches(point)
    assert (cel.evaluate(y, x=point) == expected).all()
    objective = check(cel.norm2(y * random(expected.shape) - 1), {"x": point})
    assert "scatter" in objective.explain()

"""Real transforms run at half their length, and agree with NumPy."""

import re

import numpy as np
import pytest

import cel
from planned import check
from support import assert_close, random

SHAPES = [(16,), (18,), (2 * 37,), (1 << 14,), (10_000,), (5, 32), (9, 46), (20, 3, 24), (24, 7)]


@pytest.mark.parametrize("shape", SHAPES)
def test_both_directions(shape):
    x = random(shape)
    assert_close(cel.evaluate(np.fft.rfftn(cel.variable("x", shape)), x=x), np.fft.rfftn(x))
    # No real field has this spectrum, so the imaginary parts that irfftn drops are not 0.
    h, axes = random(np.fft.rfftn(x).shape, complex), range(len(shape))
    back = np.fft.irfftn(cel.variable("h", h.shape, complex), shape, tuple(axes))
    assert_close(cel.evaluate(back, h=h), np.fft.irfftn(h, shape, tuple(axes)))


@pytest.mark.parametrize("shape", [(64,), (12, 40), (40, 9), (6, 10, 32)])
@pytest.mark.parametrize("cpu", [",bits=256", ",bits=512"])
def test_gradients(shape, cpu):
    x, axes = cel.variable("x", shape, np.float32), tuple(range(len(shape)))
    h = np.fft.rfftn(x)[..., 1:]
    y = np.fft.irfftn(h * cel.abs(h), shape, axes)[..., 1:-2]
    plan = check(cel.sum(cel.tanh(y / x.size)), {"x": random(shape, np.float32)}, cpu=cpu).explain()
    assert bool(re.search(rf"ft{shape[-1] // 2}\b", plan)) == (shape[-1] % 2 == 0)


@pytest.mark.parametrize("shape", [(2 * 3**7 * 5**3,), (2, 30 * 17 * 19 * 31)])
def test_long_lines_need_no_long_tables(shape):
    x, weights = random(shape), random((*shape[:-1], shape[-1] // 2 + 1), complex)
    spectrum = np.fft.rfft(cel.variable("x", shape), norm="ortho")
    assert_close(cel.evaluate(spectrum, x=x), np.fft.rfft(x, norm="ortho"))
    objective = cel.compile(cel.sum(cel.real(spectrum * weights)))
    expected = np.fft.fft(weights, shape[-1], norm="ortho").real
    assert_close(objective.value_and_grad(x=x)[1]["x"], expected)


@pytest.mark.parametrize("n", [10_000, 3**9])
def test_a_filter_of_a_long_real_line(n):
    x, response = random(n), random(n, complex)
    y = cel.real(cel.ift(response * cel.ft(cel.variable("x", n))))
    assert_close(cel.evaluate(y, x=x), np.fft.ifft(response * np.fft.fft(x)).real)


@pytest.mark.parametrize("shape", [(18, 20), (7, 9, 16), (11, 15)])
@pytest.mark.parametrize("half", [False, True])
def test_a_filter_and_its_adjoint_share_their_response(shape, half):
    x, axes = cel.variable("x", shape), tuple(range(len(shape)))
    response = random(shape, complex)
    if half:
        y = np.fft.irfftn(response[..., : shape[-1] // 2 + 1] * np.fft.rfftn(x), shape, axes)
    else:
        y = cel.real(cel.ift(3 * response * cel.ft(x)))
    for cpu in ["", ",scale=4096"]:
        check(cel.sum(cel.tanh(y)), {"x": random(shape)}, cpu=cpu)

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

"""Fields with a short last axis, whose channels the planner parts and joins."""

import numpy as np
import pytest

import cel
from support import random
from test_planner import OTHER_CPUS, SEEDS, check

TYPES = (np.float32, np.complex64, np.float64, np.complex128)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_model_of_channels(seed):
    rng = np.random.default_rng(seed)
    pixels = tuple(int(n) for n in rng.choice([9, 16, 23, 48], rng.integers(1, 4)))
    shape = (*pixels, int(rng.choice([2, 3, 3, 4, 5, 8])), *(1,) * (seed % 5 == 0))
    channel = len(pixels)
    x = cel.variable("x", shape, TYPES[seed % 4])
    data, mask = random(shape, x.dtype, seed), random(shape, seed=seed + 1) > 0
    axis = int(rng.integers(channel))
    steps = [
        lambda y: cel.sin(cel.real(y)) * y,
        lambda y: mask * (y - data),
        lambda y: cel.roll(y, 1, axis) - y,
        lambda y: cel.flip(y, channel) * data,
        lambda y: y / cel.sqrt(1 + cel.sum(abs(y) ** 2, axis=channel, keepdims=True)),
        lambda y: cel.ft(y, axes=(axis,)),
        lambda y: cel.ft(y, axes=tuple(range(channel))),
    ]
    y = x
    for step in rng.choice(len(steps), 3):
        y = steps[step](y)
    f = cel.norm2(y - data) + cel.norm2(cel.diff(cel.take(x, 1, channel), axis=axis))
    cpu = ["", "", *OTHER_CPUS][seed // 4 % (2 + len(OTHER_CPUS))]
    check(f, {"x": random(shape, x.dtype, seed + 2)}, cpu=cpu)


def test_colour_needs_no_gather():
    x = cel.variable("x", (40, 64, 3), np.float32)
    f = cel.sum(cel.sqrt(cel.diff(x, axis=0) ** 2 + 1)) + cel.norm2(x - random(x.shape))
    passes = "cel-gradient-pipeline,plan-pipeline{vector-bits=512}"
    kernels = cel._native.run_passes(cel._testing.mlir(f), passes)
    assert "vector.shuffle" in kernels
    assert "vector.gather" not in kernels and "vector.scatter" not in kernels

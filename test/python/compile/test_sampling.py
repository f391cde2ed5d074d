"""The plans of models that sample a grid, against the interpreter."""

import os
import re

import numpy as np
import pytest

import cel
from cel._compile.objective import Objective
from planned import check
from random_models import MatrixModel, SampledModel
from support import random

SEEDS = int(os.environ.get("CEL_TEST_SEEDS", "24"))
# With a scale, small models sort their samples and are cut into chunks.
LARGE = ",bits=256,scale=4096"
OPTIONS = [{"cpu": LARGE}, {}, {"cpu": ",bits=512,scale=4096"}, {"plan": False}, {"cpu": "x86-64"}]


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("kind", [SampledModel, MatrixModel])
def test_random_objective(kind, seed):
    model = kind(seed, max_size=2000)
    check(model.objective, model.point, threads=1 + seed % 3, **OPTIONS[seed % len(OPTIONS)])


def sense(shape, coils, frames=()):
    k = np.random.default_rng(0).normal(0, 0.2, (*frames, 6, 50, len(shape))) * shape
    x = cel.variable("x", (*frames, 1, *shape), np.complex64)
    y = cel.nufft(random((coils, *shape), complex) * x, k, 1e-3, batch=len(frames))
    weights = random(y.shape[-2:]) ** 2
    return cel.norm2(weights * (y - random(y.shape, complex))), {"x": random(x.shape, x.dtype)}


@pytest.mark.parametrize(
    ("shape", "coils", "frames"),
    [
        ((16, 13), 1, ()),
        ((16, 13), 11, ()),
        ((9, 8), 8, (3,)),
        ((6, 5, 9), 1, ()),
        ((6, 2, 7), 8, ()),
    ],
)
def test_a_spread_in_slabs_has_the_same_bits_on_any_threads(shape, coils, frames):
    f, point = sense(shape, coils, frames)
    objective = check(f, point, cpu=LARGE, threads=1)
    assert "sort" in objective.explain()
    value, gradients = Objective(f, cpu=LARGE, threads=3).value_and_grad(**point)
    assert value == objective.value_and_grad(**point)[0]
    assert np.array_equal(gradients["x"], objective.value_and_grad(**point)[1]["x"])


@pytest.mark.parametrize("channels", [1, 8])
def test_sorted_samples_that_miss_the_grid(channels):
    x, c = (
        cel.variable("x", (channels, 3, 2, 4), np.float32),
        cel.variable("c", (3, 200), np.float32),
    )
    f = cel.norm2(cel.interpolate(x, c, order=3) - 1)
    point = {"x": random(x.shape, x.dtype), "c": 9 * random(c.shape, c.dtype) ** 3}
    assert "sort" in check(f, point, cpu=LARGE).explain()


@pytest.mark.parametrize(
    ("shape", "dtype", "order"),
    [((5,), complex, 1), ((5,), float, 3), ((4, 6), np.float32, 1), ((2, 3, 3), np.complex64, 1)],
)
def test_many_samples_in_each_cell(shape, dtype, order):
    x = cel.variable("x", (2, *shape), dtype)
    c = 2 + 4 * random((len(shape), 1801))
    check(cel.norm2(cel.interpolate(x, c, order) - 1), {"x": random(x.shape, dtype)})


def test_the_grids_of_many_coils_take_turns():
    def measure(coils):
        x = cel.variable("x", (64, 64), np.complex64)
        y = cel.nufft(random((coils, 64, 64), complex) * x, 20 * random((300, 2)))
        return count_kibibytes(Objective(cel.norm2(y - 1), cpu=",bits=256,scale=4096"))

    assert measure(32) < 1.2 * measure(16)


def count_kibibytes(objective):
    sizes = re.search(
        r"up to ([\d.]+) (.)iB prepared, ([\d.]+) (.)iB temporary", objective.explain()
    )
    return sum(float(sizes[i]) * {"K": 1, "M": 1024}[sizes[i + 1]] for i in (1, 3))


def test_a_projection_stores_no_matrix():
    x, angles = cel.variable("x", (128, 128), np.float32), cel.variable("angles", 90, np.float32)
    beam = cel.ct.Fan(angles, 200, source=400, detector=100)
    # One number for each point along each ray would take 9,000 KiB.
    assert count_kibibytes(cel.compile(cel.norm2(cel.ct.project(x, beam) - 1))) < 1000

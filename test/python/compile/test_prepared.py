"""Large data is not held a second time, where that would save no time."""

import re

import numpy as np
import pytest

import cel
from planned import check
from support import random

# Each model has the plan of one that is this many times as large.
LARGE = ",bits=256,scale=1024"


def prepared_bytes(objective):
    number, unit = re.search(r"([\d.]+) (KiB|MiB) prepared", objective.explain()).groups()
    return float(number) * (2**10 if unit == "KiB" else 2**20)


@pytest.mark.parametrize("shape", [(12, 64, 48), (9, 45, 50), (11, 27, 35)])
def test_real_data_is_transposed_beside_its_transforms(shape):
    x, data = cel.variable("x", shape, complex), random(shape)
    f = cel.norm2(cel.abs(cel.ft(cel.exp(x), (1, 2))) - cel.parameter("data", data))
    point = {"x": random(shape, complex)}
    objective = check(f, point, cpu=LARGE)
    assert prepared_bytes(objective) < data.nbytes / 4
    assert prepared_bytes(check(f, point, cpu=",bits=256")) >= data.nbytes
    objective.bind(data=2 * data)
    expected = np.abs(np.fft.fft2(np.exp(point["x"]), norm="ortho")) - 2 * data
    assert objective.value_and_grad(**point)[0] == pytest.approx(np.sum(expected**2))


@pytest.mark.parametrize("shape", [(5, 64, 48), (3, 45, 50)])
def test_data_that_the_adjoint_reads_too(shape):
    x, response = cel.variable("x", shape[1:]), random(shape[1:])
    lit = cel.cos(x + random(shape))
    blurred = cel.real(cel.ift(response * cel.ft(lit, (1, 2)), (1, 2)))
    check(cel.sum(cel.tanh(blurred)), {"x": random(shape[1:])}, cpu=LARGE)


@pytest.mark.parametrize("patches", [(32, 16, 16), (31, 15, 16)])
def test_a_gather_and_its_adjoint_share_their_positions(patches):
    x = cel.variable("x", 701)
    positions = np.random.default_rng(0).integers(0, 701, patches)
    objective = check(cel.sum(cel.cos(x[positions])), {"x": random(701)}, cpu=LARGE)
    assert prepared_bytes(objective) < positions.size

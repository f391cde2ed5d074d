"""Compiled code against the interpreter, whatever the planner and the target decide."""

import os
import platform

import numpy as np
import pytest
from cel._objective import Objective
from cel._testing import interpret, interpret_value_and_grad
from random_models import Model

# A longer search: CEL_TEST_SEEDS=1000 pytest test/python/test_planner.py
SEEDS = int(os.environ.get("CEL_TEST_SEEDS", "24"))
OTHER_CPUS = ("haswell", "x86-64") if platform.machine() == "x86_64" else ("",)


def check(f, point, **options):
    tolerance = 2e-4 if any(np.finfo(x.dtype).bits == 32 for x in point.values()) else 1e-10
    value, gradients = Objective(f, **options).value_and_grad(**point)
    assert value == pytest.approx(float(interpret(f, **point)), rel=tolerance)
    for name, expected in interpret_value_and_grad(f, **point)[1].items():
        error = np.linalg.norm(gradients[name] - expected)
        assert error <= tolerance * (np.linalg.norm(expected) + 1), name


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_objective(seed):
    model = Model(seed, max_size=60_000 if seed % 4 == 0 else 6000)
    check(model.objective, model.point, threads=1 + seed % 3)
    other = [{"plan": False}, *({"cpu": cpu} for cpu in OTHER_CPUS)]
    check(model.objective, model.point, **other[seed % len(other)])

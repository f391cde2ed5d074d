"""Checks a compiled objective against the interpreter."""

import numpy as np
import pytest

from cel._compile.objective import Objective
from cel._testing import interpret, interpret_value_and_grad


def check(f, point, **options):
    tolerance = 2e-4 if any(np.finfo(x.dtype).bits == 32 for x in point.values()) else 1e-10
    objective = Objective(f, **options)
    value, gradients = objective.value_and_grad(**point)
    assert value == pytest.approx(float(interpret(f, **point)), rel=tolerance)
    for name, expected in interpret_value_and_grad(f, **point)[1].items():
        error = np.linalg.norm(gradients[name] - expected)
        assert error <= tolerance * (np.linalg.norm(expected) + 1), name
    return objective

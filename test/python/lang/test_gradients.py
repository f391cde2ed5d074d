"""Conventions of the gradient, at the inputs where other tools go wrong."""

import numpy as np
import pytest

import cel
from support import assert_close, random

# Model, point, value, gradient.
CASES = {
    "squared norm at its zero": (lambda x: cel.norm(x - [1, 2]) ** 2, [1, 2], 0, [0, 0]),
    "norm at 0": (cel.norm, [0, 0], 0, [0, 0]),
    "norm": (cel.norm, [3, 4], 5, [0.6, 0.8]),
    "flat TV": (cel.penalties.total_variation, np.ones((3, 4)), 0, np.zeros((3, 4))),
    "untaken branch": (lambda x: cel.where(x < 1, x, cel.sqrt(x)).sum(), [0, 4], 2, [1, 0.25]),
    "NaN branch": (lambda x: cel.where(x > 0, cel.log(x), x).sum(), [-1, 1], -1, [1, 1]),
    "complex": (lambda z: abs(z) ** 2, 1 + 2j, 5, 2 + 4j),
    "complex square at 0": (lambda z: cel.real(z**2), 0j, 0, 0),
    "real through ft": (lambda x: cel.norm2(cel.ft(x)), [1, 2, 3], 14, [2, 4, 6]),
    "abs at 0": (lambda x: abs(x).sum(), [0, -2], 2, [0, -1]),
    "angle at 0": (lambda z: cel.angle(z) + abs(z), 0j, 0, 0),
    "tie": (lambda x: cel.maximum(x[0], x[1]), [2, 2], 2, [0.5, 0.5]),
    "tie in max": (cel.max, [3, 1, 3, 3], 3, [1 / 3, 0, 1 / 3, 1 / 3]),
    "product with a zero": (cel.prod, [2, 0, 3], 0, [0, 6, 0]),
    "flat std": (cel.std, [2, 2], 0, [0, 0]),
    "3-norm at 0": (lambda x: cel.norm(x, 3), [0, 0], 0, [0, 0]),
    "logaddexp at a tie": (lambda x: cel.logaddexp(*x), [0, 0], np.log(2), [0.5, 0.5]),
    "unused part": (lambda x: (x > 0).sum(), [2, -1], 1, [0, 0]),
}


@pytest.fixture(scope="module")
def results(backend):
    points = {name: np.asarray(case[1]) * 1.0 for name, case in CASES.items()}
    terms = [CASES[k][0](cel.variable(k, x.shape, x.dtype)) for k, x in points.items()]
    values = dict(zip(CASES, backend.evaluate(terms, **points), strict=True))
    return values, backend.value_and_grad(sum(terms), **points)[1]


@pytest.mark.parametrize("name", CASES)
def test_case(results, name):
    assert_close(results[0][name], CASES[name][2])
    assert_close(results[1][name], CASES[name][3])


def test_data_outside_the_mask_adds_a_constant(backend):
    x, data, mask = random((6, 8), complex), random((6, 8), complex, 1), random((6, 1)) > 0
    f = cel.norm2(mask * cel.ft(cel.variable("x", x.shape, complex)) - data)
    value, gradient = backend.value_and_grad(f, x=x)
    residual = mask * np.fft.fftn(x, norm="ortho") - data
    assert_close(value, np.sum(abs(residual) ** 2))
    assert_close(gradient["x"], 2 * np.fft.ifftn(mask * residual, norm="ortho"))


def test_shared_subexpressions_do_not_multiply(backend):
    start = np.array([0.3, 1.1, 2.0])
    y, value, slope = cel.variable("y", 3), start, 1
    for _ in range(60):
        y = cel.sin(y) + cel.cos(y) * y
        slope = slope * (2 * np.cos(value) - np.sin(value) * value)
        value = np.sin(value) + np.cos(value) * value
    total, gradient = backend.value_and_grad(y.sum(), y=start)
    assert_close(total, value.sum())
    assert_close(gradient["y"], slope, 1e-9)


def test_broadcast_scalar_on_many_threads():
    objective = cel.compile(cel.broadcast_to(cel.variable("s"), 2000).sum(), threads=8)
    assert {float(objective.value_and_grad(s=1)[1]["s"]) for _ in range(50)} == {2000}


def test_check_gradient_tells_right_from_wrong():
    x, z = cel.variable("x", 5, np.float32), cel.variable("z", (), np.complex64)
    smooth = cel.norm2(cel.sin(x) * z - 1)
    assert cel.check_gradient(smooth, x=random(5), z=1 + 2j) < 1e-8
    compiled = cel.compile(cel.norm2(cel.sin(x)) / cel.parameter("p", 0.0))
    compiled.bind(p=2)
    assert cel.check_gradient(compiled, {"x": random(5)}) < 1e-8
    # The gradient of a step is 0, which finite differences across it contradict.
    assert cel.check_gradient((x > 0).sum() + x[1], x=[0, 1, 1, 1, 1]) > 0.5

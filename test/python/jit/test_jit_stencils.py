"""A jitted stencil loop inside an objective."""

import math

import numpy as np
import pytest

import cel
from cel._testing import mlir
from random_loops import define

RNG = np.random.default_rng(0)
WEIGHTS = RNG.standard_normal((3, 3))


@cel.jit
def laplacian(u, out):
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            out[i, j] = u[i - 1, j] + u[i + 1][j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]


@cel.jit
def wrapped(u):
    n, m = u.shape
    out = np.empty_like(u)
    for i in range(n):
        for j in range(m):
            out[i, j] = u[i - 1, j] * u[(i + 1) % n, min(j + 1, m - 1)] + math.sin(u[i, j]) + j
    return out


@cel.jit
def soft(x, level):
    return x - level if x > level else 0.1 * x


@cel.jit
def valid_then_threshold(u):
    out = np.zeros((u.shape[0] - 2, u.shape[1] - 2))
    for y in range(len(out)):
        for x in range(out.shape[1]):
            for dy in range(3):
                for dx in range(3):
                    out[y, x] += WEIGHTS[dy, dx] * u[y + dy, x + dx]
    for y in range(1, len(out)):
        for x in range(out.shape[1]):
            if out[y, x] < 1:
                out[y, x] = soft(out[y, x], 0.2) * u[0, x]
    return out


@cel.jit
def gated(u, low=None):
    out = np.zeros_like(u)
    for i in range(u.shape[:1][0]):
        for j in range(u.shape[1]):
            x: float = u[i, j]
            if (low is None or x > low) and (-0.5 < x < 0.5 or not x < 1):
                out[i, j] = x * x
    return out


def with_output(u):
    out = np.full(u.shape, 0.5)
    result = laplacian(u, out)
    return out if result is None else result


@pytest.mark.parametrize("function", [with_output, wrapped, valid_then_threshold, gated])
def test_value_and_gradient_match_the_loop(function):
    u, direction = RNG.standard_normal((2, 7, 9))
    field = function(cel.variable("u", u.shape))
    np.testing.assert_allclose(cel.evaluate(field, u=u), function(u), atol=1e-12)
    _, gradient = cel.compile(cel.norm2(field)).value_and_grad(u=u)
    ahead, behind = (np.sum(function(u + h * direction) ** 2) for h in (1e-6, -1e-6))
    assert np.vdot(gradient["u"], direction) == pytest.approx((ahead - behind) / 2e-6, rel=1e-6)


def test_it_is_one_stencil():
    field = laplacian(cel.variable("u", (5, 6)), np.zeros((5, 6)))
    assert mlir(field, objective=False).count("cel.stencil_zip") == 1


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("out[i] = out[i - 1] + u[i]", "elements that its other iterations write"),
        ("out[i] = u[2 * i - i]", "a loop's index plus an integer"),
        ("out[i] = u[i + 1]", "out of bounds"),
        ("out[i] = out[i - 1] = u[i]", "two elements of one array"),
    ],
)
def test_other_loops_are_refused(statement, reason):
    f = cel.jit(define(f"def f(u, out):\n    for i in range(1, 8):\n        {statement}\n"))
    with pytest.raises(cel.Error, match=rf">:\d:\d+: f is not a stencil loop: .*{reason}"):
        f(cel.variable("u", 8), np.zeros(8))

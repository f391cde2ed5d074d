"""Squared NUFFT residuals in the Toeplitz form, against the direct sum."""

import numpy as np
import pytest

import cel
from cel import _native
from cel._compile.program import emit_objective
from cel._testing import _interpret, mlir
from support import assert_close, random

ALWAYS = (
    "cel-expand{keep-contractions},cse,canonicalize,cse,cel-embed-toeplitz{always},canonicalize"
)


def is_embedded(f, passes="cel-gradient-pipeline"):
    return "cel.interpolate" not in _native.run_passes(mlir(f), passes)


def embedded(f, passes=ALWAYS, **point):
    """The value and the gradients, on the interpreter."""
    assert is_embedded(f, passes)
    return _interpret(*emit_objective(f), point, passes + ",cel-gradient-pipeline")


def exact(x, k):
    """The transform of each frame of `x`, which is (frames, coils, *image), as a contraction."""
    shape = x.shape[2:]
    positions = (np.indices(shape).reshape(len(shape), -1).T - np.array(shape) // 2) / shape
    waves = np.exp(-2j * np.pi * k @ positions.T) / np.sqrt(np.prod(shape))
    return cel.einsum("tcp,tsp->tcs", x.reshape(*x.shape[:2], -1), waves)


def test_a_product_by_hand():
    x, k = cel.variable("x", 3, complex), np.array([[0], [0.75], [1.5]])
    f = cel.norm2(np.sqrt([1, 2, 0.5]) * cel.nufft(x, k, 1e-2)) * 1.5
    assert_close(embedded(f, x=[1, 0, 2j])[1], [3.5 - 1j, 4.5 + 3j, -0.5 + 7j], 1e-10)


RESIDUALS = {
    "plain": lambda y: y,
    "data first": lambda y: random(y.shape, complex) - y,
    "by coil": lambda y: (y + 2) / (2j + random((y.shape[1], 1))) - 1,
    "by frame": lambda y: -(random((len(y), 1, y.shape[2]), complex) * y - random(y.shape)),
    "holes": lambda y: (KEPT := random(y.shape) > 0) * (y - np.where(KEPT, 1j, np.nan)),
}
BASIS = random((5, 2), complex, 3)
FRAMES = {
    "none": lambda c: cel.concatenate([c, c * c, c[:1]]),
    "tensordot": lambda c: cel.tensordot(BASIS, c, 1),
    "einsum": lambda c: cel.einsum("k...,tk->t...", c, BASIS.real),
    "last": lambda c: cel.moveaxis(cel.moveaxis(c, 0, -1) @ BASIS.T, -1, 0),
    "sum": lambda c: cel.sum(BASIS.reshape(5, 2, *[1] * (c.ndim - 1)) * c, 1),
}


@pytest.mark.parametrize("frames", FRAMES)
@pytest.mark.parametrize("residual", RESIDUALS)
def test_against_the_direct_sum(residual, frames):
    case = list(RESIDUALS).index(residual) + list(FRAMES).index(frames)
    shape, is_shared = [(7,), (4, 5), (1, 3), (2, 3, 2)][case % 4], case % 3 == 0
    k = np.random.default_rng(0).uniform(-3, 3, (1 if is_shared else 5, 6, len(shape)))
    c = cel.variable("c", (2, *shape), complex)
    images = random((3, *shape), complex) * FRAMES[frames](c)[:, None]
    point = random(c.shape, complex, 1)
    f = cel.norm2(RESIDUALS[residual](cel.nufft(images, k, 1e-2, batch=1)))
    # A solver's programs have their contractions expanded.
    value, gradient = embedded(f, ALWAYS if case % 2 else "cel-expand," + ALWAYS, c=point)
    wanted = cel.norm2(RESIDUALS[residual](exact(images, k)))
    expected = _interpret(*emit_objective(wanted), {"c": point}, "cel-gradient-pipeline")
    assert value == pytest.approx(expected[0], 1e-6)
    assert_close(gradient, expected[1], 1e-6)


def subspace(frames, dtype, samples=40):
    rng = np.random.default_rng(0)
    k = rng.normal(0, 6, (frames, samples, 2))
    basis = np.linalg.qr(random((frames, 3), complex))[0]
    c = cel.variable("c", (3, 30, 32), dtype)
    return random((8, 30, 32), complex) * cel.tensordot(basis, c, 1)[:, None], k


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.complex64, 1e-5), (complex, 1e-6)])
def test_a_subspace_model_gets_the_form_by_itself(dtype, tolerance):
    images, k = subspace(100, dtype)
    data, point = random((100, 8, 40), complex), random((3, 30, 32), dtype, 1)
    f = cel.norm2(cel.nufft(images, k, batch=1) - data)
    assert is_embedded(f)
    value, gradients = cel.compile(f).value_and_grad(c=point)
    expected, wanted = cel.compile(cel.norm2(exact(images, k) - data)).value_and_grad(c=point)
    assert value == pytest.approx(expected, tolerance)
    assert_close(gradients["c"], wanted["c"], tolerance)


def test_data_that_is_bound_again_is_gridded_again():
    images, k = subspace(100, np.complex64, 100)
    truth = random((3, 30, 32), np.complex64, 1)
    data = cel.evaluate(cel.nufft(images, k, 1e-6, batch=1), c=truth)
    f = cel.norm2(cel.nufft(images, k, batch=1) - cel.parameter("data", 0 * data))
    assert is_embedded(f)
    objective = cel.compile(f)
    objective.value_and_grad(c=truth)
    objective.bind(data=data)
    result = cel.minimize(objective, 0 * truth, progress=False)
    assert result.success
    assert_close(result.x["c"], truth, 1e-3)


def test_near_misses():
    images, k = subspace(100, np.complex64)
    y = cel.nufft(images, k, batch=1)
    few = cel.nufft(*subspace(4, np.complex64), batch=1)
    moving = cel.nufft(images, k + cel.variable("shift", 2, np.float32), batch=1)
    assert is_embedded(cel.norm2(y))
    assert not is_embedded(cel.norm2(few))
    assert not is_embedded(cel.norm2(moving))
    assert not is_embedded(cel.norm2(y) + cel.sum(abs(y)))
    assert not is_embedded(cel.norm2(abs(y) - 1))
    assert not is_embedded(cel.norm2(cel.nufft(images, k, 1e-6, batch=1)))

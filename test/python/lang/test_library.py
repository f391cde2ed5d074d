"""Convolution, wavelets and penalties against SciPy, NumPy and their defining properties."""

from functools import partial

import numpy as np
import pytest
from scipy import signal, special

import cel
from cel import penalties
from support import Batch, Interpreter, assert_close, batch_tests, random


def convolved(x, kernel, mode):
    kernel = kernel.reshape((1,) * (x.ndim - kernel.ndim) + kernel.shape)
    if mode == "periodic":
        x, mode = np.pad(x, [(m // 2, (m - 1) // 2) for m in kernel.shape], "wrap"), "valid"
    return signal.convolve(x, kernel, mode, "direct")


def differences(x, axes):
    return np.array([np.diff(x, axis=axis, append=x.take([-1], axis)) for axis in axes])


def squared_divergence(v, back):
    padded = np.pad(v, [(0, 0)] * (v.ndim - 2) + [(1, 1)] * 2)
    parts = (np.roll(padded[k], -1, k - 2) - np.roll(padded[k], back, k - 2) for k in (0, 1))
    return np.sum(sum(parts)[..., 1:-1, 1:-1] ** 2)


def haar(x):
    """Two levels on five samples, written out."""
    a, b = (x[0] + x[1]) / 2**0.5, (x[2] + x[3]) / 2**0.5
    details = np.array([a - b, x[0] - x[1], x[2] - x[3]]) / 2**0.5
    return np.array([(a + b) / 2**0.5, x[4], *details])


def db2(x):
    h = np.array([1 + 3**0.5, 3 + 3**0.5, 3 - 3**0.5, 1 - 3**0.5]) / 32**0.5
    windows = np.array([np.roll(x, 1 - 2 * k)[:4] for k in range(len(x) // 2)])
    return np.concatenate([windows @ h, windows @ (h[::-1] * [1, -1, 1, -1])])


X, Z = random((2, 5, 7)), random((5, 7), complex)
CASES = {
    "haar": (partial(cel.dwt, levels=2), haar, [random(5)]),
    "db2": (partial(cel.dwt, wavelet="db2"), db2, [random(10, complex)]),
    "norm2 along an axis": (partial(cel.norm2, axis=0), lambda z: np.sum(abs(z) ** 2, 0), [Z]),
    "dot": (cel.dot, lambda x, z: np.sum(x * z).real, [X, Z]),
    "complex dot": (cel.dot, lambda a, b: np.vdot(a, b).real, [Z, Z**2]),
    "tikhonov": (penalties.tikhonov, lambda z: np.sum(abs(z) ** 2), [Z]),
    "smoothness": (penalties.smoothness, lambda z: np.sum(abs(differences(z, (0, 1))) ** 2), [Z]),
    "l1": (penalties.l1, lambda z: abs(z).sum(), [Z]),
    "smooth l1": (
        partial(penalties.l1, epsilon=0.3),
        lambda z: np.sum(np.hypot(abs(z), 0.3) - 0.3),
        [Z],
    ),
    "huber": (partial(penalties.huber, delta=0.8), lambda z: special.huber(0.8, abs(z)).sum(), [Z]),
    "isotropic": (
        partial(penalties.total_variation, axes=(1, 2)),
        lambda x: np.linalg.norm(differences(x, (1, 2)), axis=0).sum(),
        [X],
    ),
    "anisotropic": (
        partial(penalties.total_variation, isotropic=False),
        lambda z: abs(differences(z, (0, 1))).sum(),
        [Z],
    ),
    "central mass": (penalties.mass_conservation, partial(squared_divergence, back=1), [X]),
    "forward mass": (
        partial(penalties.mass_conservation, form="forward"),
        partial(squared_divergence, back=0),
        [random((2, 3, 4, 5))],
    ),
}
for mode in ("full", "same", "valid", "periodic"):
    pair = partial(cel.convolve, mode=mode), partial(convolved, mode=mode)
    CASES[f"{mode} by stencil"] = (*pair, [X, random((2, 3), complex)])
    CASES[f"{mode} by transform"] = (*pair, [random((2, 6, 9)), random((5, 6))])
for size in (9, 40):
    pair = partial(cel.convolve, mode="same"), partial(convolved, mode="same")
    CASES[f"kernel of {size} on 4"] = (*pair, [random(4, complex), random(size)])


@pytest.fixture(scope="module")
def batch(backend):
    return Batch(backend, CASES)


test_value, test_gradient = batch_tests(CASES)


def check_orthogonal(backend, x, **options):
    spectrum = cel.dwt(cel.variable("x", x.shape, x.dtype), **options)
    y, back = backend.evaluate([spectrum, cel.idwt(spectrum, **options)], x=x)
    assert_close(np.linalg.norm(y), np.linalg.norm(x))
    assert_close(back, x)


@pytest.mark.parametrize("order", range(1, 11))
@pytest.mark.parametrize("shape", [(1,), (2,), (37,), (6, 11)])
def test_wavelets_are_orthogonal_at_any_size(order, shape):
    check_orthogonal(Interpreter, random(shape), wavelet=f"db{order}", levels=10**9)


def test_wavelets_over_some_axes(backend):
    check_orthogonal(backend, random((7, 2, 18), complex), wavelet="db2", levels=2, axes=(2, 0))


@pytest.mark.parametrize("order", range(1, 11))
def test_details_vanish_on_polynomials(order):
    x, t = cel.variable("x", 64), np.linspace(-1, 1, 64)
    details = Interpreter.evaluate(cel.dwt(x, f"db{order}"), x=t ** (order - 1))[32:]
    assert abs(details[order // 2 : 32 - order // 2]).max() < 1e-12

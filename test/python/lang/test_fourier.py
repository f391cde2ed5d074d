"""Fourier transforms against NumPy's."""

import numpy as np
import pytest

import cel
from support import Batch, Compiler, assert_close, batch_tests, random


def case(shape, axes=None, *, centered=False, inverse=False, dtype=complex):
    def model(x):
        return (cel.ift if inverse else cel.ft)(x, axes, centered=centered)

    def reference(x):
        transform = np.fft.ifftn if inverse else np.fft.fftn
        if not centered:
            return transform(x, axes=axes, norm="ortho")
        return np.fft.fftshift(transform(np.fft.ifftshift(x, axes), axes=axes, norm="ortho"), axes)

    return model, reference, [random(shape, dtype)]


def check_values(backend, cases):
    batch = Batch(backend, cases)
    for name in cases:
        batch.check_value(name)


@pytest.mark.parametrize("first", range(1, 41, 10))
@pytest.mark.parametrize("centered", [False, True])
def test_every_short_length(backend, first, centered):
    lengths = range(first, first + 10)
    check_values(backend, {n: case((n, 3), [0], centered=centered) for n in lengths})


@pytest.mark.parametrize("length", [97, 230, 243, 1009, 1024, 2 * 3 * 5 * 7 * 11, 4099, 2**16])
def test_long_lengths(length):
    single = {"centered": True, "inverse": True, "dtype": np.complex64}
    check_values(Compiler, {"alone": case(length)})
    check_values(Compiler, {"rows": case((3, length), [1], **single)})


RANKS = {
    "rank 1, real": case(12, dtype=float),
    "rank 2, centred": case((6, 9), centered=True),
    "rank 2, inverse": case((18, 20), inverse=True),
    "rank 3": case((3, 17, 19)),
    "rank 3, middle axis": case((3, 10, 5), [-2], centered=True, inverse=True),
    "rank 4, unit axes": case((1, 4, 1, 6), centered=True),
    "rank 4, unordered axes": case((4, 3, 5, 2), [2, 0], dtype=float),
    "rank 5": case((2, 3, 4, 5, 6), inverse=True),
    "rank 5, batched": case((2, 3, 7, 4, 8), [2, 3, 4], centered=True),
}


@pytest.fixture(scope="module")
def batch(backend):
    return Batch(backend, RANKS)


test_value, test_gradient = batch_tests(RANKS)


def test_centred_impulse_has_no_phase(backend):
    spectrum = backend.evaluate(cel.ft(cel.variable("x", 5), centered=True), x=[0, 0, 1, 0, 0])
    assert_close(spectrum, np.full(5, 5**-0.5))


def test_inner_product(backend):
    x, y = (random((3, 17, 19), complex, seed) for seed in (1, 2))
    f = cel.dot(cel.ft(cel.variable("x", x.shape, complex)), y)
    value, gradient = backend.value_and_grad(f, x=x)
    assert_close(np.vdot(x, gradient["x"]).real, value)

"""Whitening and coil compression, against their definitions."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import cel
from cel._mri.blas import serial_blas
from cel._mri.coils import coil_matrix, covariance, mix
from support import assert_close, random


def test_whitening_decorrelates_noise_and_keeps_the_energy():
    noise = 1e-6 * random((5, 5), complex) @ random((5, 400), complex, seed=1)
    kspace = np.asfortranarray(random((2, 5, 6, 7), complex, seed=2))
    matrix = coil_matrix(kspace, noise, axis=1)
    white = mix(matrix, noise)
    spread = white @ white.conj().T
    assert_close(spread / spread[0, 0], np.eye(5), 1e-4)
    mixed = mix(matrix, kspace, 1)
    assert_close(mixed, np.einsum("dc,fcxy->fdxy", matrix, kspace))
    assert np.linalg.norm(mixed) == pytest.approx(np.linalg.norm(kspace), rel=1e-5)
    assert mixed.strides[2] < mixed.strides[3]


def test_compression_keeps_the_leading_singular_values():
    kspace = random((6, 200, 130), complex) * np.arange(1, 7)[:, None, None]
    rows = kspace.reshape(6, -1)
    assert_close(covariance(kspace), rows @ rows.conj().T)
    kept = mix(coil_matrix(kspace, count=2), rows)
    assert_close(np.linalg.norm(kept, axis=1), np.linalg.svd(rows, compute_uv=False)[:2], 1e-6)


def test_noise_that_says_little_does_no_harm():
    kspace, noise = random((4, 8, 8), complex), random((4, 64), complex, seed=1)
    assert coil_matrix(kspace, 0 * noise, 9) is None
    few = coil_matrix(kspace, noise[:, :3])
    assert_close(few, np.diag(np.diag(few)))
    kspace[2] = noise[2] = 0
    assert np.linalg.svd(mix(coil_matrix(kspace, noise), kspace.reshape(4, -1)))[1][2] > 5


@pytest.mark.parametrize(
    ("noise", "message"),
    [(np.ones((9, 2)), r"for 2 coils .* not \(9, 2\)"), (np.full((2, 9), np.nan), "holds NaN")],
)
def test_bad_noise(noise, message):
    with pytest.raises(cel.Error, match=message):
        coil_matrix(np.ones((2, 4, 4)), noise)


def test_blas_is_serial_in_any_thread_and_gets_its_threads_back():
    def threads():
        return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    def inside(_):
        with serial_blas():
            time.sleep(0.01)
            return threads()

    before = threads()
    with ThreadPoolExecutor(3) as pool:
        assert {inside(None), *pool.map(inside, range(6))} == {1}
    assert threads() == before

"""Indexing, joining, padding, sums and products against NumPy and finite differences."""

import numpy as np
import pytest

from support import Batch, batch_tests, random

MATRIX = random((5, 3), seed=9)
CHOSEN = random((3, 4, 5), seed=8) > 0
SHUFFLED = np.random.default_rng(0).integers(-60, 60, (7, 9))

# Each line runs on expressions and on arrays.
FORMULAS = """
x[1]
x[-1, 2, np.int64(3)]
x[:, 1:3]
x[..., ::2]
x[::-1, ..., 3::-2]
z[1:, -2:0:-1, -100:100:3]
x[None, 1, :, None, ..., None]
x[:, 2:3:7, -1]
x[...]
s[None]
x[:, None] * x[None]
(x > 0)[::-1, 1]
sum(x)
x.T
z.transpose(1, 2, 0)
m.transpose(x, (0, -1, 1))
m.moveaxis(x, 0, -1)
m.moveaxis(z, (0, 1), (2, 0))
x.reshape(6, -1)
m.reshape(z, -1)
m.broadcast_to(x[:, :1], (2, 3, 4, 5))
m.broadcast_to(s, 7)
m.flip(x)
m.flip(z, 1)
m.roll(x, 7)
m.roll(z, -1, 1)
m.roll(x, (1, 8, 2), (0, 2, 2))
m.roll(x, 2, (0, 1))
m.concatenate([x, z[:, :1], np.ones((3, 2, 5))], 1)
m.concatenate([x, v], None)
m.concatenate([v])
m.stack([x, z, 2 * x], -2)
m.stack([s, 1, v[0]])
np.stack([v > 0, v > 1])
m.diff(x)
m.diff(z, 2, 1)
m.diff(x, 0)
m.diff(x, axis=0, prepend=0, append=x[:2])
m.diff(v > 0)
m.pad(x, 1)
m.pad(z, ((0, 2), (1, 0), (3, 1)))
m.pad(a, (1, 2), constant_values=((1.5, 0), (2, 3)))
m.pad(a, (2, 1), "edge")
m.pad(a, ((1, 3), (0, 2)), "reflect")
m.pad(v, (9, 13), "reflect")
m.pad(v[:1], 2, "reflect")
m.pad(v, (11, 6), "symmetric")
m.pad(v, (7, 11), "wrap")
m.sum(z)
m.sum(x, 1)
x.sum((0, -1), keepdims=True)
m.sum(x, ())
np.sum(x, axis=2)
m.sum(x > 0) * s
m.mean(z)
x.mean(-1, keepdims=True) - x
m.tensordot(MATRIX.T, v, 1)
m.tensordot(MATRIX, z, 1)
m.tensordot(x, a)
m.tensordot(v, a, 0)
m.tensordot(x, z, ([2, 0], [2, 0]))
m.tensordot(z, MATRIX, (0, 1))
v @ v
a @ v
MATRIX.T @ a.T
z @ MATRIX
a.T @ x
v[:4] @ z
m.matmul(x, z.transpose(0, 2, 1))
np.linalg.norm(z)
np.linalg.norm(z, axis=1)
np.linalg.norm(x, axis=(0, 2), keepdims=True)
np.linalg.norm(a, "fro")
np.linalg.norm(z, 1, -1)
np.linalg.norm(v, 3)
np.linalg.norm(z, np.inf, 1, True)
np.linalg.norm(v, -np.inf) + np.linalg.norm(v, 0) + np.linalg.norm(v, 0.5)
np.linalg.norm(a, 1) + np.linalg.norm(x, np.inf, (2, 0))
x[[2, 0, 0]]
z[:, [3, 1], 1:]
x[[0, 1], :, [[4], [-1]]]
x[1, :, [0, 2]]
x[None, ..., [0, 2], np.array(1)]
z[CHOSEN]
x[:, CHOSEN[0]]
x[CHOSEN[..., 0], ::2]
(x > 0).ravel()[SHUFFLED]
m.take(z, SHUFFLED)
m.stack([x, 2 * x], -1).reshape(1, 60, 2)[:, SHUFFLED]
x.take(2, 1)
z.reshape((5, 12), order="F")
x[:1, :, None].squeeze()
m.expand_dims(a, (0, -1)).squeeze(0)
x.swapaxes(0, -1).mT.flatten()
m.hstack([v, s, 2.0])
m.hstack([a, m.vstack([v, a[1:]])])
m.split(x, 2, 1)[1] * m.split(z, [1, 3], 1)[1]
m.tile(a, (2, 1, 3))
m.repeat(z, 2, 1)
v.repeat([1, 0, 3, 2, 1])
m.diagonal(x, -1, 2, 1)
np.diag(v, -2) + m.trace(a, 1)
np.tril(x, 1) + 2 * np.triu(x)
np.rot90(z, 3, (2, 0))
np.flipud(a) - 2 * np.fliplr(a)
m.stack(np.gradient(x, 0.5, 2, axis=(0, 2)))
m.pad(a, 2, "mean") + m.pad(a, 2, "maximum")
m.max(x)
x.min((0, 2), keepdims=True)
np.ptp(x, 1)
(x > 1).any(0) ^ m.all(a * x > -1, 0)
np.count_nonzero(x > 0, 1) * s
m.prod(z, (0, 2))
(v * np.array([1, 0, 1, 1, 1])).prod(keepdims=True) + v.prod()
m.cumsum(z, 2)
x.cumsum()
m.cumprod(z, -1)
m.var(z, 1, ddof=1)
x.std(keepdims=True)
np.average(x, 2, v * v)
np.add.reduce(x) + np.maximum.reduce(x) + np.add.accumulate(a)
np.subtract.outer(v, a)
m.einsum("ijk,jk->i", z, a)
m.einsum("...k,kl,l...", x[:, :1], MATRIX, z[..., 0])
m.einsum("iji->j", x[:, :, :3])
m.einsum("ba,c", a, v)
m.einsum("ijk,,k->kj", x, s, v)
m.outer(v, a)
m.sum([[s, 1], (v[0], v[1])], 0)
m.vdot(z, x)
np.dot(a.T, z) + x.dot(v).sum()
np.inner(x, a)
np.kron(a, v)
np.convolve(v[:2], v, "same")
np.fft.fftshift(z) + 2 * np.fft.ifftshift(z, 2)
np.fft.fft(z, 7, 1)
np.fft.ifft2(x, norm="ortho") + np.fft.fftn(z, norm="forward")
np.fft.rfft2(x)
np.fft.irfft(z)
np.fft.irfftn(z, (3, 7), (0, 2))
"""
LINES = FORMULAS.strip().splitlines()


@pytest.fixture(scope="module")
def batch(backend):
    inputs = {
        "x": random((3, 4, 5)),
        "z": random((3, 4, 5), complex, 1),
        "a": random((4, 5), seed=2),
        "v": random(5, seed=3),
        "s": random((), seed=4),
    }
    return Batch.of_lines(backend, LINES, inputs, globals())


test_value, test_gradient = batch_tests(LINES)

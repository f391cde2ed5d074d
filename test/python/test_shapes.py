"""Indexing, joining, padding, sums and products against NumPy and finite differences."""

import numpy as np  # noqa: F401  # The formulas use it.
import pytest

from support import Batch, batch_tests, random

MATRIX = random((5, 3), seed=9)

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

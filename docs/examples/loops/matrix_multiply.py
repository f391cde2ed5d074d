"""The textbook matrix product. The compiler finds the tiles, and no library is called."""

import numpy as np

import cel


@cel.jit
def multiply(a, b, out):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            out[i][j] = 0
            for k in range(a.shape[1]):
                out[i][j] += a[i][k] * b[k][j]


def generate(n=2048):
    a, b = np.random.default_rng(0).standard_normal((2, n, n), np.float32)
    return a, b, np.zeros((n, n), np.float32)


def with_numpy(a, b, out):
    np.matmul(a, b, out=out)


if __name__ == "__main__":
    a, b, out = generate(1024)
    multiply(a, b, out)
    assert np.allclose(out, a @ b, atol=1e-3)
    print(multiply.explain(a, b, out))

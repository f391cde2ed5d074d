"""Adds two long vectors. Memory is the limit, so all that helps is to use every core."""

import numpy as np

import cel


@cel.jit
def add(a, b, out):
    for i in range(len(out)):
        out[i] = a[i] + b[i]


def generate(n=1 << 24):
    rng = np.random.default_rng(0)
    return rng.random(n, np.float32), rng.random(n, np.float32), np.zeros(n, np.float32)


def with_numpy(a, b, out):
    np.add(a, b, out=out)


if __name__ == "__main__":
    a, b, out = generate()
    add(a, b, out)
    assert np.array_equal(out, a + b)
    print(add.explain(a, b, out))

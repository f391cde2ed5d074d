"""Models that reach each kind of instruction and library call that kernels hold.

As a script, it checks them against NumPy and the interpreter on whatever CPU runs it.
"""

import math

import numpy as np

import cel
from cel._compile.objective import Objective
from cel._testing import interpret_value_and_grad

UNARY = "exp expm1 log log2 log10 log1p cbrt sqrt sin cos tan sinh cosh tanh arcsin arccos arctan"


def model(real):
    """An objective of one real vector, and a point for it."""
    rng = np.random.default_rng(0)
    x = cel.variable("x", 664, real)
    f = sum(cel.sum(getattr(np, name)(x)) for name in UNARY.split())
    f += cel.sum(x**x + np.arctan2(x, 2) + np.hypot(x, 1) + x % 0.3 + cel.sin(1e4 * x) / 1e4)
    # A long line with a large prime factor, a masked plane, a gather, a stencil and a product.
    f += cel.norm2(abs(cel.ft(x)) - 1)
    image = x[:640].reshape(20, 32)
    f += cel.norm2((rng.random((20, 32)) < 0.4) * cel.ft(image) - 1)
    f += cel.norm2(x[rng.integers(0, 664, 99)]) + cel.penalties.total_variation(image, epsilon=0.1)
    f += cel.norm2(image @ rng.random((32, 24))) / 1000
    return f, rng.uniform(0.1, 0.9, 664).astype(real)


def check(f, x, value, gradient):
    expected, slopes = interpret_value_and_grad(f, x=x)
    tolerance = 1e3 * np.finfo(x.dtype).eps
    assert abs(value - expected) < tolerance * expected
    assert np.linalg.norm(gradient - slopes["x"]) < tolerance * np.linalg.norm(slopes["x"])


@cel.jit(strict=True)
def mixed(x, out):
    for i in range(len(x)):
        out[i] = math.sin(float(x[i])) + np.exp(x[i])


if __name__ == "__main__":
    for real in (np.float32, np.float64):
        f, x = model(real)
        value, gradients = Objective(f).value_and_grad(x=x)
        check(f, x, value, gradients["x"])
        mixed(x, out := np.zeros(len(x)))
        assert np.allclose(out, np.sin(x) + np.exp(x))
    print("ok")

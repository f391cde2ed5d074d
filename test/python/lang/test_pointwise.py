"""Elementwise functions against NumPy, and their gradients against finite differences."""

import numpy as np
import pytest

import cel
from support import Batch, assert_close, batch_tests, random

SHAPE = (3, 19)
ANY = "abs angle conj cos cosh exp imag real sign sin sinh square arccos arcsin arcsinh arctan"
ANY += " arctanh expm1 log1p tan tanh exp2 negative sinc"
REAL = "ceil floor"
POSITIVE = "log log2 log10 reciprocal sqrt"
BINARY = "add arctan2 divide hypot logaddexp maximum minimum multiply power subtract"
MASK, DATA = random(SHAPE, seed=5) > 0, random(SHAPE[1], seed=6)
ROWS, COLUMNS = np.array([[True], [False], [True]]), DATA > 0

# Each line runs on expressions and on arrays. x and y are real, z and w complex, and p positive.
FORMULAS = """
x + y
x - z
z * w
x * z
x / p
z / w
-z
+x
abs(z)
2 - x
2.5j * x
1e-05 / p
x + 10**20 / 1e20
x**2
x**3
z**2
p**-1.5
2**x
p**z
z**w
z.conj() * z.real + z.imag
DATA - x
DATA / p
x * DATA[::-1]
DATA.astype(np.complex64) * x
np.float32(3) * x
np.array(2.0) ** x
x * [[1], [2], [3]]
np.arange(19) * z
np.exp(x) + np.maximum(DATA, y)
MASK * z
x * MASK
ROWS * x
(ROWS & COLUMNS) * z
MASK * x[0]
np.ones(SHAPE, bool) * x
np.zeros(SHAPE, bool) * x + y
(ROWS & COLUMNS) + x
True * x
(x > y) * z
1 - (x < 0) + y
x < y
x <= DATA
DATA > x
0 >= x
m.maximum(x, 0) == 0
m.maximum(x, 0) != x
MASK * z == z
MASK * z != z
(x > 0) & MASK
(ROWS & COLUMNS) | (x > 0)
(x > 0) ^ (y > 0)
(x > 0) == (y > 0)
(x > 0) * (y > 0) + MASK
~(x > 0)
m.where(x > y, z, DATA)
m.where(MASK, 1, x)
m.where(x > 0, y > 0, MASK)
m.clip(x, -0.3, DATA**2)
m.clip(x, None, 0.2)
m.maximum(x, -np.inf)
m.arccosh(1 + p)
m.arccosh(z)
m.cbrt(x)
m.sinc(0.1 * x) + m.sinc(0 * x)
m.expm1(1e-9 * w)
m.tanh(z + 500)
m.logaddexp(x + 1000, y + 1000) / 1000
m.round(3 * z) + m.round(x, 1) + np.trunc(3 * y)
m.round(0 * x + np.arange(19) / 2 - 4)
(5 * x) % p + 3 % p + (5 * x) // p + m.mod(x, -0.25)
m.angle(z, deg=True) + np.rad2deg(x)
np.heaviside(MASK * x, 0.5)
m.where(MASK * x, y, 2)
np.logical_and(MASK * x, y > 0) | np.logical_not(MASK * z)
x.clip(min=0.1) + np.clip(y, max=0.2)
m.isnan(m.where(MASK, x, np.nan)) ^ m.isinf(m.where(ROWS, z, np.inf))
m.isfinite(m.where(MASK, z, -np.inf))
x.astype(complex) + (x > 0).astype(float) + np.ones_like(y) + np.zeros_like(z)
"""
LINES = [
    *FORMULAS.strip().splitlines(),
    *(f"m.{name}({operand})" for name in ANY.split() for operand in "xz"),
    *(f"m.{name}(x)" for name in REAL.split()),
    *(f"m.{name}({operand})" for name in POSITIVE.split() for operand in "pz"),
    *(f"m.{name}(p, y)" for name in BINARY.split()),
]


@pytest.fixture(scope="module", params=["f32", "f64"])
def batch(request, backend):
    real, complex_ = "fF" if request.param == "f32" else "dD"
    x, y = (0.9 * np.sin(random(SHAPE, real, seed)) for seed in (1, 2))
    z, w = random(SHAPE, complex_, 3), random(SHAPE, complex_, 4)
    inputs = {"x": x, "y": y, "z": z, "w": w, "p": 1.2 + x}
    return Batch.of_lines(backend, LINES, inputs, globals())


test_value, test_gradient = batch_tests(LINES)


def test_complex_log1p_is_accurate_near_zero(backend):
    z = 1e-9 * random(5, complex)
    assert_close(backend.evaluate(cel.log1p(cel.variable("z", 5, complex)), z=z), z - z * z / 2)


def test_both_sides_of_each_branch_cut(backend):
    cuts = np.array([complex(x, y) for x in (2, -2, 0.5) for y in (0.0, -0.0)])
    cuts = np.concatenate([cuts, [complex(z.imag, z.real) for z in cuts]])
    names = ["arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh", "log", "sqrt"]
    z = cel.variable("z", cuts.shape, complex)
    values = backend.evaluate([getattr(cel, name)(z) for name in names], z=cuts)
    for name, value in zip(names, values, strict=True):
        np.testing.assert_allclose(value, getattr(np, name)(cuts), atol=1e-14, err_msg=name)


def test_a_mask_drops_nan(backend):
    x = cel.variable("x", 3)
    mask, data = np.array([True, False, True]), np.array([1.0, np.nan, 2.0])
    value, gradient = backend.value_and_grad(cel.norm2(mask * (x - data)), x=[2, 5, 5])
    assert value == 10
    assert gradient["x"].tolist() == [2, 0, 6]

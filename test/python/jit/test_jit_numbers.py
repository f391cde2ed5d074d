"""`cel.jit` gives Python's numbers: their types, all their bits, and their special values."""

import cmath
import copy
import itertools
import math
import warnings

import numpy as np
import pytest

import cel
from random_loops import define, same

RNG = np.random.default_rng(0)


def agree(text, *calls, strict=True):
    """Checks each call's result and arrays exactly, and returns the last one's explanation."""
    function = cel.jit(define(text), strict=strict)
    for arguments in calls:
        ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
        with np.errstate(all="ignore"):
            found, expected = function(*ours), function.py_func(*theirs)
        assert same((found, *ours), (expected, *theirs)), (found, expected)
    return function.explain(*ours)


MERGES = """
def f(a):
    n, t, least, last = 0, 0.0, 1e30, -1
    for i in range(len(a)):
        if a[i] > 50:
            n = t = last = a[i]
        else:
            n += 1
        t += 0.1
        least = min(least, a[i] * 0.5) if a[i] else least
    x = a[0]
    chosen = 100 if x > 95 else x
    return (n, t, least, least / 3, last * 3, min(x, 100) * 3, max(0.1, x) * 3, chosen * 3,
            -chosen, (x or 7) * 30, np.abs(chosen), (x > 5 or len(a) > 1) + True, early(x) * 3)

@cel.jit
def early(x):
    if x == 0:
        return 100
    return x
"""


@pytest.mark.parametrize("dtype", ["u1", "i1", "i4", "i8", "f4", "f8"])
def test_a_number_has_the_type_of_the_path_that_it_took(dtype):
    arrays = [np.zeros(300, dtype) for _ in range(3)]
    arrays[1][0], arrays[2][0] = 90, 120
    agree(MERGES, *([a] for a in arrays))


def test_a_python_integer_beside_an_int64_does_not_wrap():
    text = "def f(a, n):\n    return (a[0] if a[0] else n) * 2**40\n"
    with pytest.warns(cel.JitWarning, match="64 bits"):
        agree(text, (np.array([2**40]), 3), (np.array([0]), 2**40), strict=False)


def test_an_integer_beside_a_float_keeps_its_digits():
    text = "def f(a):\n    return min(math.inf, a[0]), (int(a[0]) or 0.5) * 3\n"
    with pytest.warns(cel.JitWarning, match="53 bits"):
        agree(text, [np.array([2**40])], [np.array([2**60 + 1])], strict=False)


@pytest.mark.parametrize(
    "step",
    [
        "s += a[i]",
        "s = s + 1 + a[i]",
        "if a[i] > 3: s += a[i]",
        "s = max(s, a[i])",
        "s = max(a[i], s)",
        "if a[i] > s: s = a[i]",
    ],
)
def test_what_starts_as_a_literal_is_still_a_reduction(step):
    text = f"def f(a):\n    s = 0\n    for i in range(len(a)):\n        {step}\n    return s\n"
    arrays = np.zeros(0), np.zeros(999), -np.ones(999), RNG.integers(9, size=200_000)
    # With floats in that order, a NaN would take over until the next iteration.
    dtype = "i4" if "max(a[i], s)" in step else "f4"
    explanation = agree(text, *([a.astype(dtype)] for a in arrays))
    assert "a reduction" in explanation and "vectorised" in explanation
    assert "serial" not in explanation


HASHES = {
    "fnv-1a": "h = ((h ^ int(x)) * 0x100000001B3) & 0xFFFFFFFFFFFFFFFF",
    "fnv-1": "h *= 0x100000001B3; h %= 2**64; h ^= int(x)",
    "lcg": "h = (6364136223846793005 * h + 1442695040888963407) % (1 << 64)",
    "java": "h = (h * 0x5DEECE66D + 11) & (2**48 - 1)",
    "xorshift": "h ^= (h << 13) & M; h ^= h >> 7; h = (h ^ h << 17) & M",
    "splitmix": "h = (h + 0x9E3779B97F4A7C15) & M; h = (h ^ h >> 30) * 0xBF58476D1CE4E5B9 & M",
    "rotation": "h = ((h << 63) | (h >> 1)) + ~int(x) & M",
    "high bits": "h = (h * 0x2545F4914F6CDD1D >> 32) & 0xFFFFFFFF",
    "branch": "h = (h * 33 if x % 2 else -h * 2**61) & M",
}


@pytest.mark.parametrize("name", HASHES)
def test_hashes_are_compiled(name):
    text = f"""
M = 2**64 - 1
def f(data, h, state, out):
    h ^= int(state[0])
    for i, x in enumerate(data):
        {HASHES[name]}
        out[i] += h % 1000 + (h >> 11) / 2**53 + h // 2**60 + (h > 2**63) + min(h, 5)
    state[0] = h
    return h
"""
    data, state = np.arange(40, dtype="u1"), np.array([2**64 - 5], "u8")
    agree(text, *((data, h, state, np.zeros(40)) for h in (1, 0xCBF29CE484222325)))


def test_a_mask_may_be_an_argument():
    text = "def f(x, m, mask):\n    return (x * 0x5DEECE66D + 11) % m, x * x & mask\n"
    agree(text, (2**47 - 3, 2**48, 2**64 - 1), (2**47 - 3, 2**40, 2**50 - 1), (5, 7, -2))


def test_a_mask_after_the_loop_is_enough():
    text = """
def f(data):
    h = 0xCBF29CE484222325
    for x in data:
        h = h * 31 + int(x)
    return h & 0xFFFFFFFF
"""
    agree(text, [np.arange(99)])


@pytest.mark.parametrize(
    "value", ["n * n % (2**61 - 1)", "n * n >> 70", "(n << 70) // n**2", "int(1e10 * n) % 9"]
)
@pytest.mark.parametrize(
    "view", [lambda a: a, lambda a: a[::-2], lambda a: a.reshape(2, -1).T[:, 0]]
)
def test_an_overflow_after_writes_ends_in_pythons_result(value, view):
    text = f"""
def f(a, b, source):
    for i in range(len(a)):
        a[i] += 1
        n = int(source[i])
        b[i] = {value}
"""
    function, source = cel.jit(define(text)), np.full(5000, 2**20)
    source[2000] = 2**50
    ours, theirs = np.zeros((2, 2, 5000), int)
    with pytest.warns(cel.JitWarning, match="64"):
        function(view(ours[0]), ours[1], source)
    function.py_func(view(theirs[0]), theirs[1], source)
    assert np.array_equal(ours, theirs)
    assert "overwrites in `a`, as" in function.explain(view(ours[0]), ours[1], source)


def test_small_updates_of_a_large_array_are_undone_too():
    text = """
def f(a, start, stop, x):
    for i in range(start, stop):
        a[i] += 1
        a[-1 - i % 2] += i % 5
    return int(x) % 7
"""
    function = cel.jit(define(text), symbolic=["start", "stop"])
    ours, theirs = np.zeros((2, 2**23), "i2")
    # Enough calls that copying gives way to a journal, and then more stores than that can hold.
    calls = [(k, k + 5, 1.0) for k in range(300)] + [(7, 30, 1e30), (0, 20_000, 1e30), (0, 9, 2.0)]
    with pytest.warns(cel.JitWarning, match="64"):
        for call in calls:
            assert function(ours, *call) == function.py_func(theirs, *call)
    assert np.array_equal(ours, theirs)


def test_a_counter_needs_no_copy():
    text = """
def f(a):
    n = 0
    while a[0] > 0:
        a[0] -= 1
        n += 2
    return n
"""
    assert "overwrites in" not in agree(text, [np.array([5])])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_equal_products_cancel(dtype):
    text = """
def f(x, y, z, v, out):
    for i in range(len(x)):
        out[0, i] = x[i] * x[i] - y[i] * y[i]
        square = x[i] * x[i]
        out[1, i] = y[i] * -y[i] + square
        out[2, i] = square
        out[3, i] = (z[i] * z[i].conjugate()).imag
        out[4, i] = x[i] * 0.1 + y[i] > y[i] * 1.1
        dot = 0.0
        for k in range(2):
            dot += v[i, 0, k] * v[i, 1, k]
        out[5, i] = dot
    area = cross = 0.0
    for i in range(len(x)):
        out[2, i] -= y[i] * y[i]
        area += x[i] * y[i]
        area -= y[i] * x[i]
        cross += x[i] * z[i].imag - y[i] * z[i].imag
    return area, cross
"""
    x, w = RNG.random((2, 500)).astype(dtype)
    v = np.array([[x, w], [-w, x]]).transpose(2, 0, 1).copy()
    agree(text, (x, x.copy(), x + 1j * w, v, np.ones((6, 500), dtype)))


REALS = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.0, -3.0, math.inf, -math.inf, math.nan]
FAR = [89.0, -104.0, 710.0, -800.0, 1e30, 1e-30, 1e-310, 1.7e308, -1.7e308]
UNARY = [
    "sqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "sinh",
    "cosh", "tanh", "cbrt", "fabs", "asin", "acos", "atan", "asinh", "acosh", "atanh", "isnan",
    "isinf", "isfinite",
]  # fmt: skip
OPERATORS = [
    *(f"x {op} y" for op in ("+", "-", "*", "/", "==")),
    *["x * 2.0", "0.5 * x", "x / 2", "1 / x", "x + 1.0", "1.0 - x", "x * y.real", "x / y.imag"],
    *["-x", "abs(x)", "x**1", "x**2", "x**3", "x**4", "x**5", "x.conjugate()"],
]
REAL_OPERATORS = ["x**0.5", "x**-1", "x**-0.5", "x**0", "x**y", "2**x", "x // y", "x % y"]
REAL_OPERATORS += ["min(x, y)", "max(x, y)", "x < y"]


def _values(kind):
    if kind == "f":
        return REALS + FAR
    parts = [0.0, -0.0, 1.0, -2.0, 89.0, 710.0, math.inf, -math.inf, math.nan]
    return [complex(*pair) for pair in itertools.product(parts, parts)]


def _differ(found, expected, tolerance):
    """Where a part is not close, or is a zero or an infinity of another sign."""
    wrong = False
    for x, y in ((np.real(found), np.real(expected)), (np.imag(found), np.imag(expected))):
        tiny = np.finfo(y.dtype).tiny if y.dtype.kind == "f" else 0
        wrong |= ~np.isclose(x, y, tolerance, tiny, equal_nan=True)
        wrong |= (y == 0) & (x == 0) & (np.signbit(x) != np.signbit(y))
    return wrong


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_special_values_are_numpys(dtype):
    expressions = [*OPERATORS, "np.exp(x)", "np.abs(x)", "np.square(x)", "np.angle(x)"]
    if dtype[0] == "f":
        expressions += REAL_OPERATORS
        expressions += [f"np.{x}(x)" for x in (*UNARY, "floor", "ceil", "trunc", "rint", "sign")]
        expressions += [f"np.{x}(x, y)" for x in ("atan2", "hypot", "copysign", "fmod", "power")]
        # Which zero these give depends on NumPy's build.
        expressions += [f"{x} + 0" for x in ("np.minimum(x, y)", "np.maximum(x, y)")]
        expressions += ["np.clip(x, -1, y) + 0", "np.power(x, 0.5)", "np.power(x, 2)"]
    with np.errstate(all="ignore"):
        values = np.array(_values(dtype[0])).astype(dtype)
    a, b = (x.ravel() for x in np.meshgrid(values, values[:: 1 if dtype[0] == "f" else 4]))
    body = "".join(f"        out[{k}, i] = {x}\n" for k, x in enumerate(expressions))
    text = f"def f(a, b, out):\n    for i in range(len(a)):\n        x, y = a[i], b[i]\n{body}"
    function = cel.jit(define(text), strict=True)
    found, expected = np.zeros((2, len(expressions), len(a)), dtype)
    with np.errstate(all="ignore"):
        function(a, b, found)
        function.py_func(a, b, expected)
        wrong = _differ(found, expected, 30 * np.finfo(dtype).eps)
    examples = {
        expressions[k]: f"{a[i]}, {b[i]}: {found[k, i]}, not {expected[k, i]}"
        for k, i in np.argwhere(wrong)
    }
    assert not examples, "\n".join(map(str, examples.items()))


def _outcome(function, *arguments):
    try:
        return np.complex128(function(*arguments))
    except (ArithmeticError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize("kind", "fc")
def test_special_values_and_exceptions_are_pythons(kind):
    expressions = [*OPERATORS, "cmath.exp(x)", "cmath.phase(x)"]
    if kind == "f":
        expressions += [*REAL_OPERATORS, "round(x)", "int(x)"]
        others = ["erf", "erfc", "gamma", "lgamma", "floor", "ceil", "trunc", "radians", "degrees"]
        expressions += [f"math.{x}(x)" for x in (*UNARY, *others)]
        others = ["atan2", "hypot", "copysign", "fmod", "pow", "log"]
        expressions += [f"math.{x}(x, y)" for x in others]
    body = "".join(f"    if k == {k}: r = complex({x})\n" for k, x in enumerate(expressions))
    function = cel.jit(define(f"def f(k, x, y):\n    r = 0j\n{body}    return r\n", cmath=cmath))
    values, examples = _values(kind), {}
    assert "compiled" in function.explain(0, values[0], values[0])
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for k, expression in enumerate(expressions):
            others = values[:: 1 if kind == "f" else 7] if "y" in expression else values[:1]
            for x, y in itertools.product(values, others):
                found, expected = (_outcome(f, k, x, y) for f in (function, function.py_func))
                raised = isinstance(found, type) or isinstance(expected, type)
                if found is not expected if raised else _differ(found, expected, 1e-14):
                    examples.setdefault(expression, []).append(f"{x}, {y}: {found}, not {expected}")
    assert not examples, "\n".join(f"{k}: {v[:4]}" for k, v in examples.items())

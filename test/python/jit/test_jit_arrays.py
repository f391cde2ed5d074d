"""`cel.jit` gives NumPy's results for whole arrays and slices, and fuses their loops."""

import copy
import itertools
import sys
import types

import numpy as np
import pytest

import cel
from everyday import CALLS
from random_loops import define

RNG = np.random.default_rng(0)


def check(function, *arguments, rtol=0.0, **options):
    """Checks the results and every array, and returns the jitted function."""
    jitted = cel.jit(function, strict=True, **options)
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    with np.errstate(all="ignore"):
        results = [x if type(x) is tuple else (x,) for x in (jitted(*ours), function(*theirs))]
    for k, (x, y) in enumerate(zip((*results[0], *ours), (*results[1], *theirs), strict=True)):
        assert type(x) is type(y), k
        if rtol and np.asarray(y).dtype.kind in "fc":
            np.testing.assert_allclose(x, y, rtol, rtol, err_msg=f"result {k}", strict=True)
        else:
            np.testing.assert_array_equal(x, y, f"result {k}", strict=True)
    return jitted


def function_of(parameters, body):
    return define(f"def f({parameters}):\n    " + body.replace("\n", "\n    ") + "\n")


def count_temporaries(jitted, *arguments):
    return jitted._translate(arguments)[0].text().count("memref.alloc")


@pytest.mark.parametrize("name", CALLS)
def test_everyday_functions(name):
    function, arguments = CALLS[name]
    check(function, *arguments, rtol=1e-6)


@pytest.mark.parametrize("name", ["diffuse", "softmax", "gauss", "kmeans", "find_peaks"])
def test_everyday_functions_with_symbolic_sizes(name):
    function, arguments = CALLS[name]
    check(function, *arguments, rtol=1e-6, symbolic=function.__code__.co_varnames[: len(arguments)])


@pytest.mark.parametrize(
    ("body", "temporaries"),
    [
        ("a[1:-1] = 2 * b[2:] - b[:-2] / np.sqrt(b[1:-1])", 0),
        ("a += a * b.T", 0),
        ("a[1:, 2:] = np.where(b[1:, 2:] > 0.5, a[1:, 2:], -1)", 0),
        ("for i in range(1, 9):\n    a[i] -= a[i, 0] * a[i - 1]", 0),
        ("d = a - b\nreturn np.sum(d * d), np.abs(d).max(), d[0] @ d[1], (a > b).mean()", 0),
        ("a[0] = b @ b[1] + b.sum(axis=0)", 0),
        ("a[a > 0.5] = 0", 0),
        ("for _ in range(5):\n    a[1:] = b[:-1] + 1\n    a, b = b, a", 0),
        ("x = a.copy()\nfor _ in range(5):\n    x = x * 0.5 + b\nreturn x", 1),
        ("return (a + b) * (a - b)", 1),
        ("a[1:] = a[:-1] + 1", 1),
        ("a += a.T", 1),
        ("a -= a[0]", 1),
        ("a[0] = a @ a[0]", 1),
        ("d = a + 1\na[0, 0] = 7\nb[:] = d", 1),
        ("d = a + 1\nfor i in range(9):\n    b[i] = d[0]\n    a[0] = i", 1),
        ("e = np.exp(b)\na[:] = e / e.sum()", 1),
    ],
)
def test_a_temporary_is_made_only_where_it_is_needed(body, temporaries):
    a, b = RNG.random((2, 9, 9))
    assert (
        count_temporaries(check(function_of("a, b", body), a, b, rtol=1e-12), a, b) == temporaries
    )


def test_slices_are_pythons():
    f = cel.jit(lambda a, i, j, k: (a[i:j:k], a[i::k] + 0, a[:j:k][::k]), symbolic=[*"aijk"])
    ends = [*range(-7, 8), 2**40, -(2**40)]
    for n, i, j, k in itertools.product((0, 1, 5), ends, ends, (1, 2, 9, -1, -3, -(2**40))):
        a = np.arange(n)
        assert [x.tolist() for x in f(a, i, j, k)] == [x.tolist() for x in f.py_func(a, i, j, k)]
    ends = ["", "0", "2", "-1", "-3", "9", "-9"]
    slices = [":".join(x) for x in itertools.product(ends, ends, ("1", "-2"))]
    f = cel.jit(function_of("a", f"return {', '.join(f'a[{x}]' for x in slices)}"), symbolic="a")
    for a in map(np.arange, (0, 1, 2, 5, 12)):
        assert [x.tolist() for x in f(a)] == [x.tolist() for x in f.py_func(a)]


def test_symbolic_sizes_broadcast_or_raise():
    f = cel.jit(
        function_of("a, b, out", "out[:] = a * b\nreturn (a + b).sum()"), symbolic=["a", "b"]
    )
    shapes = [(3, 4), (1, 4), (3, 1), (1, 1), (2, 4), (3, 0)]
    for first, second in itertools.product(shapes, shapes):
        a, b, outcomes = RNG.integers(9, size=first), RNG.integers(9, size=second), []
        for candidate in (f, f.py_func):
            out = np.zeros((3, 4))
            try:
                outcomes.append((candidate(a, b, out), out.tolist()))
            except ValueError as error:
                assert "broadcast" in str(error)
                outcomes.append(out.tolist())
        assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("a + b", ValueError, r"could not be broadcast together with shapes \(3,4\) \(5,\)"),
        ("a[0] = b", ValueError, r"input array from shape \(5,\) into shape \(4,\)"),
        ("a[:1] += a", ValueError, "broadcast"),
        ("a @ b", ValueError, "not aligned|mismatch"),
        ("a[:0].max()", ValueError, "zero-size array to reduction operation maximum"),
        ("a[:, :0].argmin(1)", ValueError, "argmin of an empty sequence"),
        ("x, y = b", ValueError, "unpack"),
        ("b[:: b[0]]", ValueError, "step cannot be zero"),
        ("np.arange(0, 5, int(b[0]))", ZeroDivisionError, "division by zero"),
        (
            "for i in range(9):\n    a[:, 1:] *= 2\n    a[0] = b[i : i + 3] * 0",
            ValueError,
            "broadcast",
        ),
        ("b.reshape(2, -1)", ValueError, "cannot reshape array of size 5"),
        ("b ** (b - 1)", ValueError, "negative integer powers"),
        ("b.astype(np.uint8)[:0] + 300", OverflowError, "300 out of bounds for uint8"),
        ("(a * 2)[3]", IndexError, "index 3 is out of bounds for axis 0 with size 3"),
        ("a[:, b] = 1", IndexError, "index 4 is out of bounds for axis 1 with size 4"),
        ("a[b > 0] = 1", IndexError, "boolean index did not match"),
        ("if b[0]:\n    c = a + 1\nif b[0]:\n    c = a\nc[0] = 1", UnboundLocalError, "'c'"),
    ],
)
def test_exceptions_are_numpys(body, error, message):
    function = function_of("a, b", body)
    for candidate in (function, cel.jit(function, strict=True)):
        with pytest.raises(error, match=message):
            candidate(a := np.zeros((3, 4)), np.arange(5))
        assert not a.any()


UFUNCS = """add subtract multiply divide floor_divide mod fmod power float_power negative positive
    abs sign square reciprocal sqrt exp log1p floor rint minimum maximum fmin fmax gcd lcm
    left_shift bitwise_xor invert logical_and logical_xor logical_not less not_equal isnan isfinite
    signbit heaviside logaddexp logaddexp2 deg2rad degrees hypot arctan2 copysign conjugate"""


@pytest.mark.parametrize("dtypes", ["bb", "Bh", "??", "ff", "ld", "LL"])
def test_ufuncs_of_arrays_and_of_numbers(dtypes):
    values = np.array([0, 1, 2, 3, 7, 100, -1, -2, -7, -128])
    extra = [0.5, -2.5, -0.0, np.inf, -np.inf, np.nan]
    samples = (np.array([*values, *extra] if t in "fd" else values).astype(t) for t in dtypes)
    a, b = (x.ravel() for x in np.meshgrid(*samples))
    calls = ["np.round({0})", "np.round({0} / 7, 2)", "np.round({0} * 7.0, -1)"]
    calls += ["np.clip({0}, -1, 300)", "np.divmod({0}, {1})[1]", "{0} ** 2", "{0} ** 0.5"]
    for name in UFUNCS.split():
        calls.append(f"np.{name}({', '.join(['{0}', '{1}'][: getattr(np, name).nin])})")
    valid = []
    for call in calls:
        try:
            with np.errstate(all="ignore"):
                dtype = eval(call.format("a", "b")).dtype
        except (TypeError, ValueError, OverflowError):
            continue
        if dtype != np.float16 and ("reciprocal" not in call or dtype.kind == "f"):
            valid += [call.format("a", "b"), call.format("a[13]", "b[24]")]
    check(function_of("a, b", f"return {', '.join(valid)}"), a, b, rtol=1e-6)


def test_ufuncs_of_pythons_numbers():
    body = """return (np.round(x), np.round(x, 1), np.round(n), np.mod(n, 4), np.mod(x, -2),
        np.add(n, True), np.less(n, x), np.power(2, -n), np.clip(n, 0, 3), np.fmod(n, 4),
        round(np.float64(x), 1), math.gcd(n, 12), np.iinfo(np.int8).max,
        np.finfo(np.float32).eps)"""
    check(function_of("x, n", body), 2.25, -9)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "f4", "f8", "c8"])
def test_reductions(dtype):
    a = RNG.integers(0, 200, (3, 4, 5)).astype(dtype)
    names = ["sum", "mean", "std", "any", "all"]
    names += ["min", "max", "argmin", "argmax"] * (dtype != "c8")
    calls = [f"a.{name}({axis})" for name in names for axis in ("", "1")]
    calls += ["np.sum(a, axis=(0, -1), keepdims=True)", "a[:, :0].sum(1)", "a[0, :, :2].prod(1)"]
    calls += ["np.var(a, 0, ddof=1)", "a.cumsum(1)", "np.cumsum(a)", "np.count_nonzero(a)"]
    calls += ["a[0] @ a[1].T", "np.vdot(a, a)", "np.outer(a[0, 0], a[1, 1])", "np.trace(a[0])"]
    calls += [
        "np.linalg.norm(a)",
        "np.linalg.norm(a[0], 1, axis=1)",
        "sum(a[0, 0])",
        "any(a[0, 0])",
    ]
    check(function_of("a", f"return {', '.join(calls)}, sum(a[0, 0, :0])"), a, rtol=1e-5)


def test_nan_is_numpys_extreme_but_not_pythons():
    a = np.array([1, np.nan, 5, np.nan, -np.inf] * 30)
    check(lambda a: (a.max(), a.min(), a.argmax(), a.argmin(), max(a), min(a), max(a[1:])), a)


def test_a_long_sum_of_singles_is_as_accurate_as_numpys():
    a = np.broadcast_to(np.float32(0.1), 2**24)
    assert cel.jit(lambda a: a.mean(), strict=True)(a) == np.float32(0.1)


def test_other_functions_of_arrays():
    body = """return (a[k], a[:, k], a[k, k], a[k[:, None], 1, k], a[k, :, 0], a[a > 0.5],
        a[0][k > 0], np.where(k)[0], a[None, ..., None, 1], a.transpose(1, 0, 2), np.flip(a, 1),
        a.reshape(-1, 3) + 0, a.flatten(), np.diff(a), np.roll(k, -4), np.diag(k), np.eye(2, 3),
        np.concatenate((a, a[:, :1]), 1), np.hstack([k, a[0, 0]]), np.vstack((k, k)),
        np.arange(0.1, 2, 0.3), np.arange(a[0, 0, 0], 4), np.arange(-1.0), np.float32(a),
        np.arange(7, 0, -2), np.linspace(0, 1, 7), np.linspace(1, 2, 3, endpoint=False),
        np.array([[1, 2.5], [k[0], True]]), np.array((k, k), np.int8), np.cross(k, a[0, 0]))"""
    check(function_of("a, k", body), RNG.random((3, 3, 3)), np.array([2, 0, -1]))
    body = """a[k] += 1\nk[k] = k[::-1]\na[a > 1.5] *= 2\na[0, 0] = 1, 2, 3
a[1, 0] = [k[0], 0.5, 3]\nnp.multiply(a[1], 2, a[2])\nnp.sqrt(a[0], out=a[0].T)
k[k[:0] > 0] = 9"""
    check(function_of("a, k", body), RNG.random((3, 3, 3)), np.array([2, 2, -3]))


REBINDINGS = {
    "swap": "for i in range(n):\n    u[0] += v[1]\n    u, v = v, u\nu[2] = -1\nreturn u, v",
    "new": "old = u\nfor i in range(n):\n    old, u = u, u + v\n    old[0] = i\nreturn u, old",
    "aliased": "u = v = u * 2\nfor i in range(n):\n    u += 1\n    v = v + u\nreturn u, v",
    "still used": "x = y = u * 2\nfor i in range(n):\n    x = x + y\nreturn x, y",
    "iterated": "x = u * 2\nfor item in x:\n    x = x[::-1] + item\nreturn x",
    "views": "x = u[:2]\nfor i in range(n):\n    if v[i] > 0.3:\n        x = v[i:]\nreturn x",
    "shrinking": "while len(u) > n:\n    u[0] = len(u)\n    u = u[1:]\nreturn u",
    "results": "if n == 1:\n    return u\nif n == 2:\n    return u + v\nreturn np.zeros(n)[1:]",
    "guarded": "x = np.zeros((n * 2**20, n * 2**20)) if n < 1 else np.ones((1, 1))\nreturn x",
    "picked": "for i in range(n):\n    (u, v)[i % 2][i] = -i",
}


@pytest.mark.parametrize("name", REBINDINGS)
def test_a_variable_may_name_different_arrays(name):
    function = function_of("u, v, n", REBINDINGS[name])
    jitted = cel.jit(function, strict=True, symbolic="n")
    for n in range(5):
        outcomes = []
        for candidate in (jitted, function):
            u, v = np.random.default_rng(n).random((2, 6))
            results = x if type(x := candidate(u, v, n)) is tuple else (x,)
            pairs = itertools.combinations([*results, u, v], 2)
            sharing = [(x is y, np.shares_memory(x, y)) for x, y in pairs]
            outcomes.append((sharing, [np.asarray(x).tolist() for x in (*results, u, v)]))
        assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("b = a.ravel()\nb[0] = 5\nreturn a", "only for reading"),
        ("b = a.ravel()\na[0] = 5\nreturn b[0]", "only for reading"),
        ("b = a.ravel()\nfor i in range(3):\n    a[0] = b[0] + 1\nreturn a", "only for reading"),
        ("for i in range(3):\n    a = np.ones((i, 2))\nreturn a", "outlives the loop"),
        ("for i in range(3):\n    a = a / 2\nreturn a", "another type or rank"),
        ("return np.sqrt(a.astype(np.uint8))", "float16"),
    ],
)
def test_the_rest_runs_in_the_interpreter(body, reason):
    function = function_of("a", body)
    with pytest.warns(cel.JitWarning, match=reason):
        assert np.array_equal(
            cel.jit(function)(np.ones((2, 2), int)), function(np.ones((2, 2), int))
        )


def test_statements_that_become_loops_are_explained():
    def f(a, b):
        n = len(a)
        for _ in range(3):
            b[1 : n - 1] = a[2:] + a[:-2]
            a, b = b, a
        return a.sum()

    _, loop, statement, total = cel.jit(f).explain(*np.ones((2, 1000))).splitlines()
    assert "for _ in range(3): serial" in loop
    assert "b[1:n - 1] = a[2:] + a[:-2]: parallel; vectorised" in statement
    assert "return a.sum(): a reduction" in total


def test_numbas_prange_is_a_range(monkeypatch):
    prange = type("prange", (), {"__new__": lambda cls, *bounds: range(*bounds)})
    monkeypatch.setitem(sys.modules, "numba", types.SimpleNamespace(prange=prange))
    text = "def f(a):\n    for i in prange(1, len(a)):\n        a[i] = i\n"
    check(define(text, prange=prange), np.zeros(9))

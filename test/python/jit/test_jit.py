"""`cel.jit` gives the interpreter's results for the statements that it compiles."""

import copy
import math

import numpy as np
import pytest

import cel
from random_loops import define

RNG = np.random.default_rng(0)


def agree(text, *arguments, rtol=1e-5, **options):
    """Checks the result and every array, and returns the explanation."""
    function = cel.jit(define(text), strict=True, **options)
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    with np.errstate(all="ignore"):
        found, expected = function(*ours), function.py_func(*theirs)
    results = [x if isinstance(x, tuple) else (x,) for x in (found, expected)]
    for x, y in zip((*results[0], *ours), (*results[1], *theirs), strict=True):
        assert type(x) is type(y)
        if np.asarray(y).dtype.kind in "fc":
            np.testing.assert_allclose(x, y, rtol=rtol, atol=rtol, strict=True)
        else:
            np.testing.assert_array_equal(x, y, strict=True)
    return function.explain(*ours)


def test_a_histogram_stays_serial():
    @cel.jit
    def count(y, n):
        for i in range(n):
            y[i % 4] += 1

    count(y := np.zeros(4), 10000)
    assert y.tolist() == [2500] * 4
    assert "serial, as iterations may share an element of `y`" in count.explain(y, 10000)


def test_the_last_write_wins():
    @cel.jit
    def last(h):
        for i in range(1000):
            h[0] = i

    last(h := np.zeros(1))
    assert h[0] == 999
    assert "several iterations write one element of `h`" in last.explain(h)


@pytest.mark.parametrize(
    "views",
    [
        lambda x: (x, x),
        lambda x: (x[:-1], x[1:]),
        lambda x: (x[1:], x[:-1]),
        lambda x: (x[::-1], x),
        lambda x: (x[::2], x[1::2]),
        lambda x: (x[:-200], x[200:]),
        lambda x: (x, np.lib.stride_tricks.as_strided(x, strides=(0,))),
    ],
)
def test_overlapping_views(views):
    @cel.jit(strict=True)
    def step(a, b):
        for i in range(len(a)):
            b[i] = a[i] // 2 + i

    ours, theirs = np.arange(100_000), np.arange(100_000)
    step(*views(ours))
    step.py_func(*views(theirs))
    assert np.array_equal(ours, theirs)


@pytest.mark.parametrize("symbolic", [(), ("a", "n")])
def test_an_index_past_the_end_stops_where_the_interpreter_does(symbolic):
    @cel.jit(symbolic=symbolic)
    def fill(a, n):
        for i in range(n):
            a[i] = 1

    memory = np.zeros(300_000)
    with pytest.raises(IndexError, match=r"test_jit.py:\d+:13: index 200000 is out of bounds"):
        fill(memory[100:200_100], 200_050)
    assert memory.sum() == 200_000 == memory[100:200_100].sum()
    fill(memory[:100], 100)
    assert memory.sum() == 200_100


@pytest.mark.parametrize("bad", [500, -501, 2**62])
def test_an_indirect_index_is_checked(bad):
    @cel.jit
    def scatter(out, where):
        for i in range(len(where)):
            out[where[i]] = math.sqrt(i)

    memory, where = np.zeros(1500), RNG.integers(-500, 500, 100_000)
    where[77_777] = bad
    with pytest.raises(IndexError, match=f"index {bad} is out of bounds for axis 0 with size 500"):
        scatter(memory[500:1000], where)
    assert not memory[:500].any() and not memory[1000:].any()


PROGRAMS = {
    "jumps": """
def f(a, n):
    total = 0.0
    for i in range(n):
        if a[i, 0] < -1:
            continue
        for j in range(a.shape[1] - 1, -1, -2):
            if a[i][j] > 2.2:
                break
            if a[i][j] < -3.1:
                return total, i
            total += a[i][j]
        else:
            a[i, -1] = total
    return total, i + j
""",
    "while": """
def f(a, n):
    for i in range(n):
        for j in range(len(a[i])):
            z, k = 0j, 0
            while k < 9 and z.real * z.real + z.imag**2 < 4:
                z, k = z * z + complex(a[i, j], 0.25), k + 1
            a[i, j] = k
""",
    "locals": """
def f(a, n, scale=2.0):
    rows, columns = a.shape
    out = np.zeros((rows, 3), np.float32)
    for i, row in enumerate(a):
        window = np.empty(4)
        for k in range(4):
            window[k] = row[k] if row[k] > 0 else -scale * row[-k]
        for x, y in zip(window, reversed(row[2:9:2])):
            out[i, 1] += np.sqrt(x) * y
        out[i, 2:] = i
    return out
""",
    "triangle": """
def f(a, n):
    d = np.zeros((n, n))
    for i in range(n):
        for j in range(i):
            s = 0.0
            for k in range(a.shape[1]):
                s += (a[i, k] - a[j, k]) ** 2
            d[i, j] = d[j, i] = math.sqrt(s)
    return d
""",
    "elimination": """
def f(a, n):
    for k in range(n):
        a[k, k] += 100
        for i in range(k + 1, n):
            factor = a[i, k] / a[k, k]
            for j in range(k, n):
                a[i, j] -= factor * a[k, j]
""",
    "periodic": """
def f(a, n):
    out = np.empty_like(a)
    m = a.shape[1]
    for i in range(n):
        for j in range(m):
            out[i, j] = a[i - 1, j] + a[i, j - 1] + a[i, (j + 1) % m] + a[max(i - 1, 0), j]
    return out
""",
    "reductions": """
def f(a, n):
    count, bits, low, high, where = 0, 0, math.inf, -math.inf, -1
    for i in range(n):
        for x in a[i]:
            count += x > 0
            bits ^= int(1000 * x)
            low = min(low, x)
            if x > high:
                high, where = x, i
    return count, bits, low, high, where
""",
    "columns": """
def f(a, n):
    sums, gram = np.zeros(a.shape[1]), np.zeros((40, 40))
    for i in range(1, n):
        for j in range(a.shape[1]):
            a[i, j] += a[i - 1, j] / 2
            sums[j] += a[i, j]
    for k in range(n):
        for i in range(40):
            for j in range(40):
                gram[i, j] += a.T[i, k] * a[k, j]
    return sums, gram
""",
}


@pytest.mark.parametrize("symbolic", [(), ("a", "n")])
@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name, symbolic):
    agree(PROGRAMS[name], RNG.standard_normal((70, 101)), 70, rtol=1e-9, symbolic=symbolic)


@pytest.mark.parametrize("order", ["ijk", "ikj", "kji"])
@pytest.mark.parametrize(
    ("shape", "options"),
    [((50, 1100, 131), {}), ((203, 77, 1100), {"symbolic": list("abc"), "cpu": "x86-64"})],
)
def test_every_order_of_a_matrix_product_is_tiled(order, shape, options):
    sizes = {"i": "len(a)", "j": "c.shape[1]", "k": "len(b)"}
    loops = [f"{'    ' * (n + 1)}for {x} in range({sizes[x]}):\n" for n, x in enumerate(order)]
    text = f"def f(a, b, c):\n{''.join(loops)}{'    ' * 4}c[i, j] += a[i, k] * b[k, j]\n"
    f = cel.jit(define(text), strict=True, **options)
    a, b = RNG.integers(-9, 9, shape[:2]).astype("f4"), RNG.integers(-9, 9, shape[1:]).astype("f4")
    f(a, b, c := np.ones(shape[::2], "f4"))
    assert np.array_equal(c, a @ b + 1)
    for step in ("for registers", "for the cache", "packs", "vectorised", "threaded"):
        assert step in f.explain(a, b, c)


def test_sums_have_the_same_bits_on_any_number_of_threads():
    def total(a):
        s = 0.0
        for i in range(len(a)):
            s += a[i] * a[i] - a[i]
        return s

    a = RNG.random(3_000_001, np.float32)
    for symbolic in ((), "a"):
        versions = [cel.jit(total, threads=n, symbolic=symbolic) for n in (1, 2, 7, 64)]
        assert "threaded" in versions[1].explain(a)
        (value,) = {f(a) for f in versions for _ in range(5)}
        assert type(value) is np.float32
        assert value == pytest.approx((a * a - a).sum(dtype=float), rel=1e-5)


EXPRESSIONS = [
    *(f"x {op} y" for op in ["+", "-", "*", "/", "//", "%", "<", "==", ">=", "<<", ">>", "&", "^"]),
    *["x // 3", "x % -3", "7 - x", "x * 0.1", "x**2", "-x", "~x", "abs(x)", "x > 300", "x != -1"],
    *["not x", "x / 2j", "np.float32(x.real)", "np.minimum(x, y)", "np.exp(x / 100)", "x.imag"],
    "np.sign(y)",
]


def _samples(dtype):
    dtype = np.dtype(dtype)
    values = [0, 1, 2, 3, 7, 100, -1, -2, -7]
    if dtype.kind in "iu":
        ends = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
        return np.concatenate([np.array(values).astype(dtype), ends])
    if dtype.kind == "c":
        return (np.array(values[1:]) * (1 + 0.5j) - 0.25j).astype(dtype)
    return np.array([*values, 0.3, -2.5, np.inf, np.nan], dtype)


@pytest.mark.parametrize(
    "types", ["bb", "BB", "ii", "LL", "lL", "hB", "??", "ff", "di", "Ff", "DD"]
)
def test_numpy_scalars_promote_and_wrap(types):
    a, b = (x.ravel() for x in np.meshgrid(*map(_samples, types)))
    valid = {}
    for expression in EXPRESSIONS:
        try:
            with np.errstate(all="ignore"):
                sample = np.asarray(eval(expression, {"np": np, "x": a[1], "y": b[1]}))
        except (TypeError, OverflowError):
            continue
        if (
            "F" not in types.upper().replace("D", "F")
            or a.dtype.kind != "c"
            or not any(x in expression for x in ("<", ">", "minimum", "sign"))
        ):
            valid[expression] = np.zeros(len(a), sample.dtype)
    outputs = ", ".join(f"o{k}" for k in range(len(valid)))
    body = "".join(f"        o{k}[i] = {expression}\n" for k, expression in enumerate(valid))
    text = (
        f"def f(a, b, {outputs}):\n    for i in range(len(a)):\n        x, y = a[i], b[i]\n{body}"
    )
    text += f"    x, y = a[1], b[1]\n    return {', '.join(valid)}\n"
    agree(text, a, b, *valid.values())


@pytest.mark.parametrize(("x", "y"), [(7, 2), (-7, 2), (7, -3), (-7.5, 2.0), (True, 3), (2.5, -4)])
def test_python_scalars(x, y):
    results = "x + y, x / y, x // y, x % y, x**2, 2 ** abs(y), round(x), math.floor(x / y), x < y"
    agree(f"def f(x, y):\n    return {results}, divmod(x, y)[0], math.hypot(x, y)\n", x, y)


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("x[i] = 1 // (i - 40)", ZeroDivisionError, "integer division"),
        ("x[i] = 1.0 / (i - 40)", ZeroDivisionError, "division by zero"),
        ("x[i] = math.sqrt(40 - i)", ValueError, "math domain error"),
        ("x[i] = math.exp(20.0 * i)", OverflowError, "math range error"),
        ("a[i] = i + 200", OverflowError, "Python integer 256 out of bounds for uint8"),
        ("a[i] = int(x[i] * math.nan)", ValueError, "cannot convert float NaN"),
        ("fixed[i] = 1", ValueError, "read-only"),
        ("assert i < 40, 'too far'", AssertionError, "too far"),
        ("if i == 40: raise KeyError('{forty}')", KeyError, "{forty}"),
        ("x[i] = len(np.zeros(40 - i))", ValueError, "negative dimensions"),
        ("x[i] = len(range(0, 5, i))", ValueError, "must not be zero"),
        ("for j in range(i): pass\n        x[i] = j", UnboundLocalError, "'j'"),
        ("x[i] = np.empty(2**50)[i]", MemoryError, "allocate"),
    ],
)
def test_exceptions_are_the_interpreters(statement, error, message):
    function = define(f"def f(a, x, fixed):\n    for i in range(100):\n        {statement}\n")
    for candidate in (function, cel.jit(function, strict=True)):
        with pytest.raises(error, match=message):
            candidate(np.zeros(100, np.uint8), np.zeros(100), np.broadcast_to(0.0, 100))


def test_components_inline_and_keep_symbolic_sizes():
    @cel.jit
    def distance(x, y):
        count = 0
        for w in range(len(x)):
            count += cel.popcount(x[w] ^ y[w])
        return count

    @cel.jit(strict=True, symbolic=["a.shape[0]", "b.shape[0]", "out"])
    def table(metric, a, b, out):
        for i in range(len(a)):
            for j in range(len(b)):
                out[i, j] = metric(a[i], b[j])

    for n, m in ((5, 300), (200, 77), (0, 3), (1500, 1100)):
        a, b = (RNG.integers(2**64, size=(k, 3), dtype=np.uint64) for k in (n, m))
        table(distance, a, b, out := np.zeros((n, m), np.uint8))
        assert np.array_equal(out, np.bitwise_count(a[:, None] ^ b).sum(-1))
    assert len(table._state[0]) == 1
    assert "vectorised" in table.explain(distance, a, b, out)
    assert distance.py_func(a[0], b[0]) == out[0, 0]


def test_what_is_rounded_to_an_integer_is_not_fused():
    text = """
def f(rgb, grey):
    for i in range(len(grey)):
        grey[i] = 0.3 * rgb[i, 0] + 0.6 * rgb[i, 1] + 0.1 * rgb[i, 2]
"""
    agree(text, RNG.integers(256, size=(4000, 3), dtype=np.uint8), np.zeros(4000, np.uint8))

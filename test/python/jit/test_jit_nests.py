"""Nests that the passes restructure keep the interpreter's floats, ties and exceptions."""

import ctypes
import mmap

import numpy as np
import pytest

import cel
from random_loops import define
from test_jit import agree

RNG = np.random.default_rng(0)


def test_a_wavefront_keeps_every_bit():
    text = """
def f(a):
    for i in range(1, len(a) - 1):
        for j in range(1, a.shape[1] - 1):
            a[i, j] = (a[i - 1, j + 1] + a[i, j - 1] + a[i + 1, j - 1] + a[i, j + 1]) / 4.1
"""
    assert "wavefront" in agree(text, RNG.random((23, 50)), rtol=0)
    for columns in (2, 5, 14):
        assert "wavefront" in agree(text, RNG.random((9, columns)), rtol=0, symbolic="a")


@pytest.mark.parametrize("test", ["<", "<=", ">", ">="])
@pytest.mark.parametrize("first", [0.5, np.nan])
def test_a_search_keeps_ties_and_nan(test, first):
    text = f"""
def f(x):
    best, at = x[0], 0
    for i in range(len(x)):
        if x[i] {test} best:
            best, at = x[i], i
    return best, at
"""
    x = RNG.choice([0.0, -0.0, 0.5, 1.0, np.nan], 3001, p=[0.001, 0.001, 0.9, 0.002, 0.096])
    x[0] = first
    assert "screened" in agree(text, x, rtol=0)


HISTOGRAM = """
def f(x, weights, bins):
    for i in range(len(x)):
        bins[int(x[i])] += weights[i]
"""


def test_an_indexed_sum_has_the_same_bits_on_any_number_of_threads():
    x, weights = 20 * RNG.random(200_000) - 10, RNG.random(200_000)
    results = set()
    for threads in (1, 2, 7):
        f = cel.jit(define(HISTOGRAM), strict=True, threads=threads)
        f(x, weights, bins := np.ones(25))
        results.add(bins.tobytes())
    assert "copies of `bins`; threaded" in f.explain(x, weights, bins) and len(results) == 1
    np.testing.assert_allclose(bins, 1 + np.bincount(x.astype(int) % 25, weights), 1e-12)


@pytest.mark.parametrize(
    ("bad", "error"), [(25.0, IndexError), (3e9, IndexError), (np.nan, ValueError)]
)
def test_an_indexed_sum_still_raises(bad, error):
    x = RNG.random(200_000)
    x[150_000] = bad
    with pytest.raises(error):
        cel.jit(define(HISTOGRAM), strict=True)(x, x, np.zeros(25))


def test_a_guarded_position_needs_no_check_and_an_unguarded_one_keeps_it():
    text = """
def f(table, x, out):
    for i in range(len(x)):
        t = x[i]
        if 0 <= t {} len(table) - 1:
            k = int(t)
            out[i] = table[k] + (t - k) * (table[k + 1] - table[k])
"""
    x = np.r_[RNG.uniform(-3, 12, 100), np.nan, np.inf, -0.0, 9.0]
    for dtype in ("f8", "f4", "i2"):
        table = (99 * RNG.random(10)).astype(dtype)
        notes = agree(text.format("<"), table, x, np.zeros_like(x), rtol=0, cpu=",bits=256")
        assert "vectorised" in notes
    with pytest.raises(IndexError, match="index 10"):
        cel.jit(define(text.format("<=")), strict=True)(RNG.random(10), x, np.zeros_like(x))


@pytest.mark.parametrize("offset", range(4))
def test_overlapping_vectors_update_each_element_once(offset):
    text = "def f(a, b):\n    for i in range(len(a)):\n        a[i] += b[i]\n"
    for size in (0, 7, 8, 9, 200, 203):
        memory = np.ones(size + 8)
        f = cel.jit(define(text), strict=True, symbolic=list("ab"))
        f(memory[offset : offset + size], np.full(size, 2.0))
        assert memory.tolist() == [1] * offset + [3] * size + [1] * (8 - offset)


@pytest.mark.parametrize("dtype", ["u1", "i2"])
def test_narrow_elements_under_masks_and_strides(dtype):
    text = """
def f(rgb, out):
    for i in range(len(out)):
        if rgb[i, 2] > 100:
            out[i] = rgb[i, 0] // 2
"""
    rgb = RNG.integers(0, 200, (301, 3)).astype(dtype)
    assert "vectorised" in agree(text, rgb, np.ones(301, dtype), cpu="x86-64")


@pytest.mark.parametrize(
    "nest",
    [
        """
    for i in range(len(out)):
        for j in range(out.shape[1]):
            for k in range(n):
                out[i, j] += a[i, 0] * a[k, j]""",
        """
    for i in range(n):
        total = a[i, 0]
        for k in range(i):
            total += a[i, k // 16] * x[k]
        x[i] = total""",
    ],
)
def test_no_load_runs_ahead_of_its_check(nest):
    """The array ends at a page that cannot be read."""
    memory = mmap.mmap(-1, 9 * mmap.PAGESIZE)
    whole = np.frombuffer(memory, np.float64)
    guard = ctypes.c_void_p(whole.ctypes.data + 8 * mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    a = whole[mmap.PAGESIZE - 100 * 40 : mmap.PAGESIZE].reshape(100, 40)
    f = cel.jit(
        define(f"def f(a, sizes, out, x):\n    n = int(sizes[0]) + 64{nest}\n"), strict=True
    )
    with pytest.raises(IndexError, match="index 100"):
        f(a, np.array([200], np.uint8), np.zeros((40, 40)), np.zeros(400))


def test_a_time_loop_of_one_tile_is_still_called_serial():
    @cel.jit
    def heat(a, b, steps):
        for _ in range(steps):
            for i in range(1, len(a) - 1):
                b[i] = (a[i - 1] + a[i] + a[i + 1]) / 3
            for i in range(1, len(a) - 1):
                a[i] = (b[i - 1] + b[i] + b[i + 1]) / 3

    a, b = np.zeros((2, 1 << 22))
    _, steps, *sweeps = heat.explain(a, b, 9).splitlines()
    assert "runs 9 steps at a time" in steps and "parallel" not in steps
    assert not any("too little work" in line for line in sweeps)


@pytest.mark.parametrize(
    ("count", "value"),
    [
        ("m", "a[i, abs(j - 1)] + a[i, j]"),
        ("m // 2", "a[i, max(2 * j - 1, 0)] + a[i, min(2 * j + 2, m - 1)]"),
        ("m // 2", "a[max(i - 3, 0), max(2 * j - 1, 0)] + a[i, (2 * j + m // 2) % m]"),
    ],
)
@pytest.mark.parametrize(("dtype", "width"), [("f4", 130), ("u1", 41), ("i2", 521)])
def test_mirrored_and_clamped_indices_are_proved_on_lanes(count, value, dtype, width):
    text = f"""
def f(a, b):
    n, m = a.shape
    for i in range(n):
        for j in range({count}):
            b[i, j] = {value}
"""
    a = RNG.integers(0, 100, (9, width)).astype(dtype)
    agree(text, a, np.zeros_like(a))


def test_the_chunks_of_a_banded_product_are_proved_apart():
    text = """
def f(a, b):
    for i in range(len(a)):
        for j in range(max(i - 20, 0), i):
            for k in range(i):
                b[j, i] += a[k, i] * a[k, j]
"""
    assert "threaded" in agree(text, *RNG.integers(0, 9, (2, 203, 203)))

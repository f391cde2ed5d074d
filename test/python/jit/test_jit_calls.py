"""When `cel.jit` compiles, when it does not, and how its functions behave as Python objects."""

import os
import pickle
import runpy
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import cel
from random_loops import define


@cel.jit
def scale(a, n, factor=2.0, *, shift=0):
    """Scales the first n."""
    for i in range(n):
        a[i] = a[i] * factor + shift


def run(program, **environment):
    variables = {**os.environ, "PYTHONPATH": str(Path(cel.__file__).parents[1]), **environment}
    command = [sys.executable, "-W", "error", "-c", program]
    return subprocess.run(command, env=variables, text=True, capture_output=True, timeout=100)


def test_it_is_called_like_the_function():
    a = np.ones(3)
    scale(a, 3)
    scale(n=2, a=a, shift=1)
    pickle.loads(pickle.dumps(scale))(a, 1, 3.0)
    assert a.tolist() == [15, 5, 2]
    assert scale.__doc__ == "Scales the first n."
    with pytest.raises(TypeError, match="missing a required argument: 'n'"):
        scale(a)
    assert cel.jit(lambda x, y=2: x * y, strict=True)(4) == 8


def test_changing_sizes_become_symbolic_and_other_scalars_never_matter():
    f = cel.jit(scale.py_func)
    assert "these sizes" in f.explain(np.ones(50), 50)
    for n in range(50, 90):
        f(a := np.ones(n + 1), n, float(n), shift=n)
        assert a.tolist() == [2 * n] * n + [1]
    assert len(f._state[0]) == 3
    assert "symbolic sizes" in f.explain(np.ones(500), 500)


def test_globals_and_captured_variables_are_read_at_each_call():
    text = "def f(i):\n    return TABLE[i] * GAIN + COUNT\n"
    function = define(text, TABLE=np.arange(3.0), GAIN=2.0, COUNT=1)
    f = cel.jit(function, strict=True)
    assert f(2) == 5
    function.__globals__["TABLE"][2] = 10
    function.__globals__["GAIN"] = 3.0
    assert f(2) == 31 and len(f._state[0]) == 1
    function.__globals__["COUNT"] = 2
    assert f(2) == 32

    inner = cel.jit(lambda x: x + 1)
    outer = cel.jit(lambda x: 2 * inner(x), strict=True)
    assert outer(1) == 4
    inner = cel.jit(lambda x: x + 2)
    assert outer(1) == 6


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("total += [i][0]", r"`\[i\]` is not supported"),
        ("total += np.median(a)", "a call of `np.median` is not supported$"),
        ("total += float(a[i : i + 1].any()) if a[:1] else 0", "a whole array is used as a number"),
        ("total += f(a[:0]) if i else 0", "a call of `f` is not supported; decorate"),
        ("total += (i + 2**70) % 3", "a Python integer needs more than 64 bits"),
    ],
)
def test_other_code_runs_in_the_interpreter_with_one_warning(statement, reason):
    lines = [
        "def f(a):",
        "total = 0",
        "for i in range(len(a)):",
        f"    {statement}",
        "return total",
    ]
    function = define("\n    ".join(lines) + "\n")
    f = cel.jit(function)
    with pytest.warns(
        cel.JitWarning, match=rf">:4:\d+: f runs in the interpreter: {reason}"
    ) as seen:
        warnings.simplefilter("always")
        for a in (np.arange(3), np.arange(3), np.arange(5.0)):
            assert f(a) == function(a)
    assert [warning.lineno for warning in seen] == [4]
    assert "interpreter" in f.explain(a)
    with pytest.raises(cel.Error, match=rf">:4:\d+: f cannot be compiled: {reason}"):
        cel.jit(function, strict=True)(a)


@pytest.mark.parametrize(
    ("a", "reason"),
    [([1.0, 2.0], "of type list"), (np.ones(2, np.float16), "float16"), (np.ones(2, ">f8"), ">f8")],
)
def test_other_arguments_do_too(a, reason):
    with pytest.warns(cel.JitWarning, match=reason):
        cel.jit(scale.py_func)(a, 2)
    assert a[0] == 2


def test_python_integers_never_wrap():
    def factorial(n, log):
        product = 1
        for i in range(2, n + 1):
            product *= i
            if log is not None:
                log[0] = i
        return product

    f = cel.jit(factorial)
    assert f(20, None) == factorial(20, None)
    with pytest.warns(cel.JitWarning, match="more than 64 bits"):
        assert f(25, None) == factorial(25, None)
    assert f(25, np.zeros(1)) == factorial(25, None)
    with pytest.raises(OverflowError, match="more than 64 bits"):
        cel.jit(factorial, strict=True)(25, None)


def test_bad_options_are_refused():
    with pytest.raises(cel.Error, match="threads must be"):
        cel.jit(threads=0)
    with pytest.raises(cel.Error, match="not 'b'"):
        cel.jit(symbolic="b")(scale.py_func)
    with pytest.raises(cel.Error, match="takes a Python function"):
        cel.jit(len)


def test_python_threads_share_a_function():
    f, arrays = cel.jit(scale.py_func), np.ones((8, 400_000))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: f(arrays[k], 400_000 - k, float(k)), range(8)))
    assert [row.sum() for row in arrays] == [k * (400_000 - k) + k for k in range(8)]


PROGRAM = """
import cel, numpy as np
@cel.jit
def f(a):
    for i in range(len(a)):
        a[i] = i
f(a := np.zeros(9))
print(a.sum(), f.explain(a))
"""


def test_code_is_kept_on_disk(tmp_path):
    first = run(PROGRAM, CEL_CACHE_DIR=str(tmp_path))
    assert first.stdout.startswith("36.0") and "line 5" in first.stdout, first.stderr
    (entry,) = tmp_path.glob("llvmcache-*")
    inode = entry.stat().st_ino
    assert "line 6" in run("\n" + PROGRAM, CEL_CACHE_DIR=str(tmp_path)).stdout
    assert [x.stat().st_ino for x in tmp_path.glob("llvmcache-*")] == [inode]


def test_it_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("CEL_DISABLE_JIT", "1")
    f = cel.jit(lambda a: sorted(a), strict=True)
    assert f([2, 1]) == [1, 2]
    assert "CEL_DISABLE_JIT" in f.explain([])


def test_a_signal_stops_a_long_loop():
    result = run("""
import signal, cel, numpy as np
def endless(a, n):
    while a[0] > 1:
        a[1] = (a[1] + 1) % 1000
def counted(a, n):
    for i in range(n):
        a[1] = a[1] * 3 + 1
def bound_by_data(a, n):
    for i in range(a[0]):
        a[1] = a[1] * 3 + 1
def sweeps(a, n):
    for step in range(a[0]):
        for i in range(2, len(a)):
            a[i] += a[i - 1]
def threaded(a, n):
    s = 0.0
    for i in range(n):
        s += 1 / (i + 1.0)
    return s
signal.signal(signal.SIGALRM, signal.default_int_handler)
for function in (endless, counted, bound_by_data, sweeps, threaded):
    f = cel.jit(function, strict=True, symbolic=["a", "n"])
    f.explain(a := np.full(10**6, 2**60), 2**60)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        f(a, 2**60)
    except KeyboardInterrupt:
        print("stopped")
""")
    assert result.stdout.split() == ["stopped"] * 5, result.stderr


def test_loops_that_may_end_early_are_explained():
    def f(a):
        for i in range(len(a)):
            while a[i] > 1:
                a[i] *= 0.5
        for i in range(len(a)):
            if a[i] < 0:
                break
            a[i] = 0

    lines = cel.jit(f, strict=True).explain(np.ones(64)).splitlines()
    assert "while a[i] > 1: serial" in lines[2]
    assert ("vectorised" in lines[1]) == ("runs inside each lane" in lines[2])
    assert "serial, as each iteration decides" in lines[3]


@pytest.mark.parametrize(
    "example",
    sorted((Path(__file__).parents[3] / "docs/examples/loops").glob("*.py")),
    ids=lambda path: path.stem,
)
def test_examples(example, capsys):

    with warnings.catch_warnings(action="error"):
        runpy.run_path(str(example), run_name="__main__")
    assert "vectorised" in capsys.readouterr().out


def test_an_unknown_cpu_is_an_error_at_the_call():
    @cel.jit(cpu="nonsense")
    def first(a):
        return a[0]

    with pytest.raises(cel.Error, match=f"{__file__}:.*unknown CPU 'nonsense'"):
        first(np.ones(3))

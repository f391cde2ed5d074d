"""`cel.jit` compiles the function that Python would run, here or in another process."""

import copy
import functools
import importlib
import linecache
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest

import cel
from random_loops import define

TEXT = "import cel\ndef g(x, y=1):\n    return x + y\ndef f(x):\n    return x + 1\n"


@pytest.fixture
def module(tmp_path, monkeypatch):
    (tmp_path / "edited.py").write_text(TEXT)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield importlib.import_module("edited")
    del sys.modules["edited"]


def edit(module, text):
    with open(module.__file__, "w") as file:
        file.write(text)


@pytest.mark.parametrize("new", ["x + 1000", "x - 1", "x + 1.0", "x + True", "1 + x + 0", "x +"])
def test_an_edited_function_is_not_mistaken_for_the_old_one(module, new):
    edit(module, TEXT.replace("x + 1", new))
    with pytest.warns(cel.JitWarning, match="source has changed|source is not available"):
        assert repr(cel.jit(module.f)(1)) == "2"
    module.g = cel.jit(module.f)
    with pytest.raises(cel.Error, match="source"):
        cel.jit(lambda x: module.g(x), strict=True)(1)


def test_other_edits_do_not_matter(module):
    edit(module, "def f(x):\n    return 5\n\n" + TEXT)
    assert cel.jit(module.f, strict=True)(1) == 2


def test_a_reloaded_module_gives_each_function_its_own_text(module):
    old = cel.jit(module.f, strict=True)
    edit(module, TEXT.replace("x + 1", "x + 1000"))
    new = cel.jit(importlib.reload(module).f, strict=True)
    caller = cel.jit(lambda x: 2 * old(x), strict=True)
    assert (old(1), new(1), caller(1)) == (2, 1001, 4)
    # As IPython's autoreload does.
    old.py_func.__code__ = new.py_func.__code__
    assert (caller(1), old(1)) == (2002, 1001)


def test_defaults_are_read_at_each_call(module):
    inner = cel.jit(module.g, strict=True)
    outer = cel.jit(lambda x: inner(x), strict=True)
    assert (inner(1), outer(1)) == (2, 2)
    module.g.__defaults__ = (5,)
    assert (inner(1), outer(1)) == (6, 6)


def test_lambdas_that_share_a_line():
    functions = [lambda x: x + 1, lambda x: x + 2, (lambda k: lambda x: x + k)(3), lambda x: 9]
    assert [cel.jit(f, strict=True)(0) for f in functions] == [1, 2, 3, 9]


def test_a_wrapper_is_not_mistaken_for_what_it_wraps():
    inner = cel.jit(lambda x: x + 1)
    inner(1)

    @functools.wraps(inner)
    def wrapper(x):
        assert x > 0
        return 10 * inner(x)

    assert cel.jit(wrapper, strict=True)(1) == 20


def test_names_may_be_hidden_or_rebound_later(monkeypatch):
    f = cel.jit(define("def f(x):\n    return abs(x) + math.sqrt(4 * x * x)\n"), strict=True)
    assert f(-1.0) == 3
    f.py_func.__globals__["abs"] = cel.jit(lambda x: 1000)
    assert f(-1.0) == 1002
    del f.py_func.__globals__["abs"]
    monkeypatch.setattr(math, "sqrt", math.fabs)
    assert f(-1.0) == 5


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14")
def test_annotations_are_not_evaluated():
    assert cel.jit(define("def f(a: Unknown) -> Unknown:\n    return 2 * a\n"), strict=True)(1) == 2


@cel.jit(strict=True)
def total(a):
    s = 0.0
    for i in range(len(a)):
        s += a[i]
    return s


class Tagged(np.ndarray):
    unit = "mm"


def test_arrays_from_files_are_compiled(tmp_path):
    a = np.arange(100.0)
    marked = a.dtype.newbyteorder("<" if sys.byteorder == "little" else ">")
    (tmp_path / "a").write_bytes(b"odd" + a.tobytes())
    for array in (
        a.view(marked),
        a.astype("i4").view(np.dtype("i4").newbyteorder(marked.byteorder)),
        np.frombuffer(a.tobytes(), marked),
        np.memmap(tmp_path / "a", marked, "r", offset=3),
        a.view(Tagged),
    ):
        assert total(array) == 4950
    with pytest.raises(cel.Error, match="MaskedArray"):
        total(np.ma.masked_less(a, 50))


@pytest.mark.parametrize("method", ["__mul__", "sum", "__array_ufunc__"])
def test_subclasses_keep_their_own_arithmetic(method):
    def f(a):
        return (a * a).sum()

    own = type("Own", (np.ndarray,), {method: lambda *_, **__: np.float64(7)})
    with pytest.raises(cel.Error, match="Own"):
        cel.jit(f, strict=True)(np.ones(4).view(own))
    with pytest.raises(cel.Error, match="Mapped"):
        cel.jit(f, strict=True)(np.ones(4).view(type("Mapped", (np.memmap, own), {})))


def test_a_threaded_sum_after_a_serial_one():
    def f(small, big):
        s = t = 0.0
        for i in range(len(small)):
            s += small[i]
        for i in range(len(big)):
            t += big[i]
        return s, t

    assert cel.jit(f, strict=True)(np.ones(64), np.ones(10**6)) == (64, 10**6)


def test_it_pickles_whether_or_not_it_has_a_name():
    assert pickle.loads(pickle.dumps(total)) is total is copy.deepcopy(total)
    gain = np.array([3.0])
    closure = cel.jit(lambda a: gain[0] * total(a), strict=True, threads=1)
    data = pickle.dumps([closure, cel.jit(total.py_func)])
    linecache.clearcache()
    first, second = pickle.loads(data)
    assert (first(np.ones(4)), second(np.ones(4))) == (12, 4)
    with pytest.raises(cel.Error, match="of type list"):
        first([1.0])


SCRIPT = """
import cloudpickle, multiprocessing, subprocess, sys, cel
GAIN = 2.0
@cel.jit
def inner(x):
    return GAIN * x
@cel.jit(strict=True)
def outer(x):
    return inner(x) + 1
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(outer, [1.0]), flush=True)
worker = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(2.0))"
subprocess.run([sys.executable, "-c", worker], input=cloudpickle.dumps(outer))
"""


def test_it_reaches_workers_that_cannot_read_its_source(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", cel.__path__[0] + "/..")
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], text=True, capture_output=True, timeout=100
    )
    assert result.stdout.split() == ["[3.0]", "5.0"], result.stderr

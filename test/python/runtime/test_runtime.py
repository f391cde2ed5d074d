"""The native module's checks, and the runtime as a guest in a Python process."""

import gc
import multiprocessing
import os
import signal
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cel
from cel import _native, _testing

SIZE = 50_000


def quartic():
    x = cel.variable("x", (SIZE,), np.float64)
    return cel.sum((x - cel.parameter("target", np.linspace(1, 2, SIZE))) ** 4)


def check_value(objective, at):
    value, _ = objective.value_and_grad(x=np.full(SIZE, at))
    assert value == pytest.approx(np.sum((at - np.linspace(1, 2, SIZE)) ** 4))


@pytest.fixture(scope="module")
def objective():
    return cel.compile(quartic(), threads=2)


@pytest.fixture
def program():
    return _native.Program(_testing.mlir(quartic()), 2)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros(SIZE, np.float32), "'target' is float32; expected an array of float64"),
        (np.zeros(SIZE, ">f8"), "'target' is >f8; expected an array of float64"),
        ([0.0], "'target' is list; expected an array of float64"),
        (np.zeros((1, SIZE)), r"has shape \(1, 50000\); expected \(50000,\)"),
        (np.zeros(2 * SIZE)[::2], "is not contiguous"),
    ],
)
def test_a_parameter_must_fit_exactly(program, array, message):
    with pytest.raises(_native.Error, match=message):
        program.bind("target", array)


def test_results_must_be_writable_and_separate(program):
    x, value, gradient = np.zeros(SIZE), np.zeros(()), np.zeros(SIZE)
    with pytest.raises(_native.Error, match="parameter 'target' is not bound"):
        program.run([x], [value, gradient])
    program.bind("target", np.ones(SIZE))
    with pytest.raises(_native.Error, match="got 1 result arrays; expected 2"):
        program.run([x], [value])
    with pytest.raises(_native.Error, match="overlaps variable 'x'"):
        program.run([x], [value, x])
    x.flags.writeable = False
    with pytest.raises(_native.Error, match="is read-only"):
        program.run([gradient], [value, x])
    program.run([x], [value, gradient])
    assert value == SIZE


def test_an_array_lives_as_long_as_it_is_bound(program):
    array = np.ones(SIZE)
    reference = weakref.ref(array)
    program.bind("target", array)
    del array
    gc.collect()
    assert reference() is not None
    program.bind("target", np.ones(SIZE))
    assert reference() is None


@pytest.mark.parametrize("size", [1, 70_000, 3 << 20])
def test_live_results_are_aligned_and_separate(size):
    _native.empty(size)
    first, second = _native.empty(size), _native.empty(size)
    assert first.ctypes.data % 64 == second.ctypes.data % 64 == 0
    assert not np.shares_memory(first, second)


def test_a_result_that_cannot_fit_is_refused():
    with pytest.raises(_native.Error, match=r"needs 1\.0 PiB"):
        _native.empty(2**50)


def test_several_python_threads(objective):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda at: check_value(objective, at), np.arange(100.0)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child(objective):
    check_value(objective, 0.0)
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=check_value, args=(objective, 3.0), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_ctrl_c_keeps_the_best_point(objective):
    def press(iterate):
        if iterate.nit == 3:
            os.kill(os.getpid(), signal.SIGINT)

    start = {"x": np.zeros(SIZE)}
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        result = cel.minimize(objective, start, method="lbfgs", callback=press)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (result.message, result.success, result.nit) == ("interrupted", False, 3)
    assert result.fun == cel.minimize(objective, start, method="lbfgs", max_iterations=3).fun
    assert objective.value_and_grad(**result.x)[0] == result.fun


def test_a_callback_may_evaluate_and_may_raise(objective):
    def fail(iterate):
        assert objective.value_and_grad(**iterate.x)[0] == iterate.fun
        raise LookupError("from the callback")

    with pytest.raises(LookupError, match="from the callback"):
        cel.minimize(objective, {"x": np.zeros(SIZE)}, method="lbfgs", callback=fail)
    check_value(objective, 0.0)

"""Calling a compiled objective: arguments, results and binding."""

import tracemalloc

import numpy as np
import pytest

import cel
from support import assert_close, random


def test_each_gradient_has_its_variables_type():
    names = {"self": np.float32, 'a "b" \\ é': np.complex64, "f": np.float64}
    f = sum(cel.norm2(cel.variable(name, 3, dtype)) for name, dtype in names.items())
    value, gradients = cel.compile(f).value_and_grad(**dict.fromkeys(names, (1, 2, 3)))
    assert (type(value), value) == (float, 42)
    assert {name: array.dtype for name, array in gradients.items()} == names
    assert all(array.tolist() == [2, 4, 6] for array in gradients.values())


def test_evaluate_gives_the_expressions_types():
    x = cel.variable("x", 2, np.float32)
    results = cel.evaluate((x, x, x * 1j, x > 1, x.sum()), x=[1, 2])
    assert [array.dtype.char for array in results] == list("ffF?f")
    assert [array.tolist() for array in results] == [[1, 2], [1, 2], [1j, 2j], [False, True], 3]


def test_evaluate_without_variables_has_the_precision_of_its_data():
    result = cel.evaluate(cel.sqrt(np.array([4, 9], np.float32)))
    assert (result.dtype, result.tolist()) == (np.float32, [2, 3])


@pytest.fixture(scope="module")
def objective():
    return cel.compile(cel.norm2(cel.variable("x", (6, 10)) - 1))


def test_any_layout_is_accepted(objective):
    x = random((6, 10))
    unaligned = np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(x.shape)
    read_only = np.frombuffer(x.tobytes()).reshape(x.shape)
    strided = np.repeat(x, 2, 1)[:, ::2]
    for same in (np.asfortranarray(x), strided, x.astype(">f8"), unaligned, read_only, x.tolist()):
        assert_close(objective.value_and_grad(x=same)[1]["x"], 2 * (x - 1))


def test_results_outlive_later_calls(objective):
    kept = [objective.value_and_grad(x=np.full((6, 10), i))[1]["x"] for i in range(5)]
    assert [array[0, 0] for array in kept] == [-2, 0, 2, 4, 6]


def test_explain_and_profile(objective):
    assert objective.explain().strip()
    rows = objective.profile(x=random((6, 10)))
    assert rows
    assert all(row.kernel and row.calls > 0 and row.seconds >= 0 for row in rows)


def test_arrays_that_fit_are_not_copied(monkeypatch):
    data, x = np.ones(2**20, np.float32), np.zeros(2**20, np.float32)
    monkeypatch.setattr("cel._core.arrays.copy", None)
    f = cel.norm2(cel.variable("x", x.shape, x.dtype) - cel.parameter("data", data))
    objective = cel.compile(f)
    tracemalloc.start()  # It sees NumPy's allocations, but not the results.
    value, _ = objective.value_and_grad(x=x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert value == 2**20
    assert peak < x.nbytes / 10


def test_bare_arrays_are_copied_and_parameters_are_rebound():
    bare, named, mask = np.ones(4), np.ones(4), np.ones(4, bool)
    x = cel.variable("x", 4)
    spectrum = cel.ft(cel.parameter("self", named))
    f = cel.dot(x, bare) + cel.norm2(spectrum) * cel.sum(cel.parameter("mask", mask) * x)
    bare[:], named[:] = 100, 2
    objective = cel.compile(f)
    assert_close(objective.value_and_grad(x=np.ones(4))[0], 4 + 16 * 4)

    named[:] = 3
    objective.bind(self=named, mask=[True, False, False, False])
    assert_close(objective.value_and_grad(x=np.ones(4))[0], 4 + 36)

    with pytest.raises(cel.Error, match="'mask' is bool, but was given real values"):
        objective.bind(self=np.zeros(4), mask=np.ones(4))
    assert_close(objective.value_and_grad(x=np.ones(4))[0], 4 + 36)

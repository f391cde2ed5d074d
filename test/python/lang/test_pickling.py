"""Copies of expressions, objectives, results and adapters, here and in other processes."""

import copy
import multiprocessing
import operator
import pickle

import numpy as np
import pytest

import cel
from cel._testing import interpret
from support import assert_close, random

x, ONES = cel.variable("x", 3), np.ones(3)


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


def cloudpickled(thing):
    return pickle.loads(pytest.importorskip("cloudpickle").dumps(thing))


each_copy = pytest.mark.parametrize("again", [copy.copy, copy.deepcopy, pickled, cloudpickled])
each_deep_copy = pytest.mark.parametrize("again", [copy.deepcopy, pickled, cloudpickled])


def weighted(dtype=float):
    return cel.parameter("w", 1.0) * cel.norm2(cel.variable("x", 3, dtype))


def value(objective):
    return objective.value_and_grad(x=ONES)[0]


@each_deep_copy
def test_a_deep_expression_keeps_its_shared_terms(again):
    y, expected = x, ONES
    for _ in range(1500):
        y, expected = cel.sin(y) * 0.5 + y, np.sin(expected) * 0.5 + expected
    assert str(cel.ir.emit(again(y))) == str(cel.ir.emit(y))
    assert_close(interpret(again(y), x=ONES), expected)


@each_deep_copy
def test_stencils_loops_and_derivatives(again):
    def step(u):
        for _ in range(400):
            u = cel.sin(u)
        return cel.stencil(lambda u: u[1] - u * x, u) + cel.grad(cel.norm2, u)

    y = cel.iterate(step, x[[2, 0, 1]] * (ONES > 0), 2) + cel.hvp(cel.sum(x**3), x, ONES)
    assert str(cel.ir.emit(again(y))) == str(cel.ir.emit(y))


@each_deep_copy
def test_derivatives_that_wait_for_their_direction(again):
    y = 3 * x
    products = [cel.jvp(y, x), cel.vjp(y, x), cel.adjoint(y, x), cel.gauss_newton(y, x)]
    products += [cel.hvp(cel.norm2(y), x), cel.grad(cel.norm2)]
    found = interpret([product(ONES) for product in again(products)], x=ONES)
    assert_close(found, np.outer([3, 3, 3, 9, 18, 2], ONES))


@each_deep_copy
def test_what_is_copied_together_belongs_together(again):
    p = cel.parameter("p", 2.0)
    inner = p * x
    inner, f, p = again((inner, cel.norm2(inner), p))
    assert_close(interpret(cel.grad(f, inner), x=ONES), 4 * ONES)
    assert_close(interpret(cel.grad(f, p), x=ONES), 12)


@each_copy
def test_a_copy_has_the_variables_of_the_original(again):
    f = cel.norm2(x)
    assert_close(interpret(cel.grad(again(f) + again(f) + f, x), x=ONES), 6 * ONES)


@each_copy
def test_an_objective_is_copied_as_it_is_bound_now(again):
    original = cel.compile(weighted(), threads=1)
    original.bind(w=2)
    other = again(original)
    assert value(other) == 6
    other.bind(w=3)
    assert (value(original), value(other)) == (6, 9)
    original.bind(w=4)
    assert (value(original), value(other)) == (12, 9)
    assert other.explain() == original.explain()
    found = cel.minimize(other, {"x": ONES}, history=True, bounds={"x": (1, 2)})
    assert again(found).fun == 9


@each_deep_copy
def test_a_deep_copy_has_its_own_arrays(again):
    data = np.zeros(3)
    other = again(cel.compile(cel.norm2(x - cel.parameter("data", data))))
    data += 5
    assert value(other) == 3


def test_rules_travel_with_the_objective(tmp_path):
    rules = tmp_path / "rules.pdll"
    rules.write_text("Pattern => replace op<cel.sin>(x: Value) with x;")
    saved = pickle.dumps(cel.compile(cel.sum(cel.sin(x)), rules=iter([rules])))
    rules.unlink()
    assert value(pickle.loads(saved)) == 3


@each_copy
def test_a_result_goes_on(again):
    f = cel.norm2(x - [1, 2, 4]) + cel.penalties.total_variation(x)
    first = cel.minimize(f, {"x": ONES}, max_iterations=3)
    np.testing.assert_equal(cel.minimize(f, again(first)).x, cel.minimize(f, first).x)


@each_copy
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scipy_functions(again, dtype):
    function = cel.to_scipy(cel.compile(weighted(dtype)))
    function.objective.bind(w=2)
    other = again(function)
    assert other(ONES)[0] == 6
    other.objective.bind(w=3)
    assert (function(ONES)[0], other(ONES)[0]) == (6, 9)


@each_copy
def test_linear_operators(again):
    z, matrix = cel.variable("z", 3, complex), random((2, 3), complex)
    for y, values in (
        (matrix @ x, {}),
        (matrix @ z, {}),
        (z.conj() * x, {"x": 2 * ONES, "as_real": True}),
    ):
        made = cel.to_linear_operator(y, **values)
        for original in (made, made.H, made.H @ made):
            vector = random(original.shape[1])
            np.testing.assert_equal(again(original) @ vector, original @ vector)


@each_copy
def test_torch_functions(again):
    torch = pytest.importorskip("torch")
    objective, at = cel.compile(weighted()), torch.ones(3, dtype=torch.float64)
    function = cel.to_torch(objective)
    objective.bind(w=2)
    assert torch.func.hessian(function.apply)(at).trace() == 12
    other = again(function)
    objective.bind(w=5)
    assert (other.apply(at), torch.func.hessian(other.apply)(at).trace()) == (6, 12)
    assert again(cel.to_torch(3 * x).apply)(at).tolist() == [3, 3, 3]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_worker_processes(method):
    """The parent has compiled, and run on threads, before they start."""
    wide = cel.variable("x", 1 << 16)
    objective = cel.compile(cel.parameter("w", 1.0) * cel.norm2(wide), threads=2)
    objective.bind(w=2)
    call = operator.methodcaller("value_and_grad", x=np.ones(wide.shape))
    assert call(objective)[0] == 2 << 16
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply_async(call, [objective]).get(120)[0] == 2 << 16
        doubled = pool.apply_async(operator.add, [x, x]).get(120)
    assert_close(interpret(doubled + x, x=ONES), 3 * ONES)

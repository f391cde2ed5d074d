"""The models and kernels that `tools/dev bench gallery loops` times, at their small sizes."""

import pytest

import cel
from cel import _testing
from gallery import MODELS, build
from gallery.libraries import Cel
from suites.gallery import difference
from suites.loop_kernels import KERNELS
from suites.loops import agree, answer


@pytest.mark.parametrize("name", MODELS)
def test_model(name):
    problem = build(name, small=True)
    f = Cel().expression(problem.loss, problem.variables, problem.data)
    value, gradients = cel.compile(f).value_and_grad(**problem.variables)
    right, right_gradients = _testing.interpret_value_and_grad(f, **problem.variables)
    error = difference({"value": value, **gradients}, {"value": right, **right_gradients})
    assert error < (1e-12 if MODELS[name].double else 1e-4)


@pytest.mark.parametrize("name", KERNELS)
def test_kernel(name):
    function, make, _, small_size = KERNELS[name]
    arguments = make(small_size)
    assert agree(answer(cel.jit(function, strict=True), arguments), answer(function, arguments))

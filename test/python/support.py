"""What the tests share: random inputs, finite differences, and checks of many cases at once."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest

import cel
from cel import _testing

ROOT = Path(__file__).parents[2]


def random(shape, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return np.asarray(values, dtype)


def assert_close(actual, expected, tolerance=1e-12):
    """The error is measured against the largest element."""
    assert np.shape(actual) == np.shape(expected)
    actual, expected = np.asarray(actual, complex), np.asarray(expected, complex)
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


def example(name):
    return runpy.run_path(str(ROOT / "docs/examples" / name))


def data_folder(name):
    if "CEL_TEST_DATA" not in os.environ:
        pytest.skip("CEL_TEST_DATA is not set")
    return Path(os.environ["CEL_TEST_DATA"]) / name


class Interpreter:
    evaluate = staticmethod(_testing.interpret)
    value_and_grad = staticmethod(_testing.interpret_value_and_grad)


class Compiler:
    evaluate = staticmethod(cel.evaluate)

    @staticmethod
    def value_and_grad(f, /, **variables):
        return cel.compile(f).value_and_grad(**variables)


class Batch:
    """Many cases in one program, as compiling costs more than running.

    A case is (model, reference, inputs): the model takes variables and the reference arrays.
    """

    def __init__(self, backend, cases):
        self.backend, self.cases = backend, cases
        self.inputs, self.fields = {}, {}
        for name, (model, _, inputs) in cases.items():
            named = {f"{name} {i}": array for i, array in enumerate(inputs)}
            self.inputs |= named
            self.fields[name] = model(
                *(cel.variable(k, a.shape, a.dtype) for k, a in named.items())
            )
        self.values = self.gradients = None
        self.single = all(array.dtype.char in "fF" for array in self.inputs.values())

    @classmethod
    def of_lines(cls, backend, lines, inputs, scope):
        """Cases from lines of Python over `inputs`, in which `m` is `cel` and then NumPy."""
        cases = {}
        for line in lines:
            used = [name for name in inputs if name in compile(line, line, "eval").co_names]
            source = f"lambda {', '.join(used)}: {line}"
            functions = (eval(source, {**scope, "m": module}) for module in (cel, np))
            cases[line] = (*functions, [inputs[name] for name in used])
        return cls(backend, cases)

    def check_value(self, name):
        if self.values is None:
            arrays = self.backend.evaluate(list(self.fields.values()), **self.inputs)
            self.values = dict(zip(self.fields, arrays, strict=True))
        _, reference, inputs = self.cases[name]
        expected = np.asarray(reference(*inputs))
        assert self.values[name].dtype.kind == expected.dtype.kind
        assert_close(self.values[name], expected, 2e-6 if self.single else 1e-12)

    def check_gradient(self, name):
        """Compares with central differences of the NumPy reference, in f64."""
        if self.gradients is None:
            f = sum(cel.dot(random(y.shape, complex), y) for y in self.fields.values())
            _, self.gradients = self.backend.value_and_grad(f, **self.inputs)
        _, reference, inputs = self.cases[name]
        point = [array.astype(np.result_type(array, float)) for array in inputs]
        weights = random(self.fields[name].shape, complex)
        for i, array in enumerate(point):
            gradient = self.gradients[f"{name} {i}"]
            assert gradient.dtype.kind == array.dtype.kind
            direction = random(array.shape, array.dtype, seed=1)
            up, down = (
                np.vdot(weights, reference(*point[:i], array + h * direction, *point[i + 1 :])).real
                for h in (1e-6, -1e-6)
            )
            scale = np.linalg.norm(gradient) + np.linalg.norm(weights)
            error = abs(np.vdot(gradient, direction).real - (up - down) / 2e-6)
            assert error <= (1e-5 if self.single else 1e-7) * scale


def batch_tests(names):
    """A test of the value and one of the gradient, for each case of the module's `batch`."""

    def test_value(batch, name):
        batch.check_value(name)

    def test_gradient(batch, name):
        batch.check_gradient(name)

    return map(pytest.mark.parametrize("name", names), (test_value, test_gradient))

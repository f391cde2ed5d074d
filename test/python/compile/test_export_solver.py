"""An exported solver, called as C would call it, against `cel.minimize`."""

import ctypes
import subprocess
from ctypes import byref, c_char_p, c_double, c_int, c_int64, c_void_p

import numpy as np
import pytest

import cel
from cel._compile.methods import METHODS
from support import random

CALLBACK = ctypes.CFUNCTYPE(c_int, c_void_p, c_int64, c_double)


def record(**members):
    return type("Record", (ctypes.Structure,), {"_fields_": list(members.items())})


Options = record(
    size=c_int64, limit=c_int64, tolerance=c_double, lower=c_void_p, upper=c_void_p,
    callback=CALLBACK, user=c_void_p,
)  # fmt: skip
Extras = record(
    size=c_int64, method=c_int, warm=c_int, stops=c_void_p, errors=c_void_p, prox=c_void_p,
    user=c_void_p,
)  # fmt: skip
Result = record(
    stop=c_int, success=c_int, message=c_char_p, value=c_double, nit=c_int64, nfev=c_int64
)


class Solver:
    """For an objective of one variable, `x`."""

    def __init__(self, objective, folder, method=None):
        objective.export(folder, name="model", method=method)
        lib = folder / "runtime/lib"
        flags = [f"-L{lib}", f"-Wl,-rpath,{lib}", "-Wl,--no-undefined", "-lCELRuntime", "-lm"]
        link = ["clang-22", "-shared", "model.o", *flags, "-o", "model.so"]
        subprocess.run(link, check=True, cwd=folder)
        self.c, self.handle = ctypes.CDLL(folder / "model.so"), c_void_p()
        self.c.celLastError.restype = c_char_p
        plan = ctypes.c_char.in_dll(self.c, "model_solver")
        self.check(self.c.celSolverCreate(byref(plan), byref(self.handle)))
        self.data = bytes(folder / "model.data")

    def check(self, status):
        if status:
            raise RuntimeError(self.c.celLastError().decode())

    def load(self):
        self.check(self.c.celSolverLoad(self.handle, self.data))
        return self

    def bind(self, name, array):
        size = c_int64(array.nbytes)
        self.check(self.c.celSolverBind(self.handle, name.encode(), array.ctypes, size))

    def minimize(self, start, lower=None, callback=None, **members):
        x, result = np.array(start, float), Result()
        options, extras = Options(ctypes.sizeof(Options)), Extras(ctypes.sizeof(Extras), **members)
        if lower is not None:
            bounds = pointers(lower)
            options.lower = bounds.ctypes.data
        if callback:
            options.callback = CALLBACK(lambda _, iteration, value: callback(iteration) or 0)
        arguments = pointers(x).ctypes, byref(options), byref(extras), byref(result)
        self.check(self.c.celSolverMinimize(self.handle, *arguments))
        return x, METHODS[extras.method], result


def pointers(array):
    return np.array([array.ctypes.data])


def assert_same(found, expected):
    x, method, result = found
    assert (method, result.stop) == (expected.method, expected.stop)
    assert (result.nit, result.nfev, result.value) == (expected.nit, expected.nfev, expected.fun)
    assert np.array_equal(x, expected.x["x"])


x, DATA, START = cel.variable("x", 24), random((24,)), np.zeros(24)


def test_bounds_rule_out_conjugate_gradients(tmp_path):
    objective = cel.compile(cel.norm2(np.arange(1, 25) ** 2 * x - DATA) + cel.norm2(cel.diff(x)))
    solver = Solver(objective, tmp_path)
    with pytest.raises(RuntimeError, match="is not bound"):
        solver.minimize(START)
    free, bounded = solver.load().minimize(START), solver.minimize(START, lower=START)
    assert (free[1], bounded[1]) == ("cg", "lbfgs")
    assert_same(free, cel.minimize(objective, START))
    assert_same(bounded, cel.minimize(objective, START, bounds={"x": (0, None)}))


def test_a_penalty_with_new_weights(tmp_path):
    weight = cel.parameter("weight", 0.5)
    objective = cel.compile(cel.norm2(x - DATA) + weight * cel.penalties.total_variation(x))
    solver, first = Solver(objective, tmp_path).load(), cel.minimize(objective, START)
    assert first.method == "primal-dual"
    assert_same(solver.minimize(START), first)
    assert_same(solver.minimize(START), first)

    solver.bind("weight", larger := np.array(0.6))
    objective.bind(weight=larger)
    assert_same(solver.minimize(first.x["x"], warm=1), cel.minimize(objective, first))

    solver.bind("weight", negative := np.array(-0.01))
    objective.bind(weight=negative)
    fallback = cel.minimize(objective, DATA)
    assert fallback.method == "lbfgs"
    assert_same(solver.minimize(DATA), fallback)

    def bind_meanwhile(_):
        with pytest.raises(RuntimeError, match="in the middle of a solve"):
            solver.bind("weight", larger)
        return 1

    assert solver.minimize(DATA, callback=bind_meanwhile)[2].stop == cel.Stop.CALLBACK


def test_a_batch_of_fits(tmp_path):
    data = 2 + random((24, 3)) / 4
    data[5] = np.nan
    objective = cel.compile(cel.norm2(cel.exp(x)[:, None] - data))
    solver, expected = Solver(objective, tmp_path).load(), cel.minimize(objective, START)
    assert solver.c.celSolverNumProblems(solver.handle) == 24
    assert [solver.c.celSolverNumFields(solver.handle, role) for role in range(3)] == [1, 1, 0]
    stops, errors = np.empty(24, np.uint8), np.empty(24)
    table = pointers(errors)
    assert_same(solver.minimize(START, stops=stops.ctypes.data, errors=table.ctypes.data), expected)
    assert np.array_equal(stops, expected.stops) and stops[5] == cel.Stop.NON_FINITE_START
    assert np.array_equal(errors, expected.standard_errors["x"], equal_nan=True)


def test_a_fit_with_no_unique_minimum_goes_on_by_lbfgs(tmp_path):
    p, times = cel.variable("x", 2), np.linspace(0, 1, 8)
    objective = cel.compile(cel.norm2(p[0] * p[1] * times - 2 * times - 0.1))
    iterations = []
    found = Solver(objective, tmp_path).load().minimize([1, 1], callback=iterations.append)
    assert found[1] == "lbfgs" and iterations == list(range(1, found[2].nit + 1))
    assert_same(found, cel.minimize(objective, [1, 1]))


def test_a_method_that_is_asked_for(tmp_path):
    objective = cel.compile(cel.norm2(cel.exp(x) - 2) + cel.norm2(cel.diff(x)))
    with pytest.raises(cel.Error, match=f"{__file__}.*conjugate gradients need a quadratic"):
        objective.export(tmp_path, method="cg")
    assert not any(tmp_path.iterdir())
    found = Solver(objective, tmp_path, "Gauss_Newton").load().minimize(START)
    assert_same(found, cel.minimize(objective, START, method="gauss-newton"))


def test_a_time_loop_with_a_penalty(tmp_path):
    """A schedule's segments are linked into a program, and that into the solver."""
    final = cel.iterate(lambda u: u + 0.1 * cel.sin(cel.roll(u, 1)), x, 5)
    objective = cel.compile(cel.norm2(final - DATA) + 0.1 * cel.sum(abs(x)))
    expected = cel.minimize(objective, START)
    assert expected.method == "fista"
    assert_same(Solver(objective, tmp_path).load().minimize(START), expected)

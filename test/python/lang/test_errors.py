"""Each mistake raises cel.Error, with its cause, at the line that made it."""

import operator
import re

import numpy as np
import pytest

import cel

x, z = cel.variable("x", (3, 4)), cel.variable("z", 4, complex)
weight = cel.parameter("weight", 1.0)
f = weight * cel.norm2(x) + cel.norm2(z)
point = {"x": np.ones((3, 4)), "z": np.ones(4)}


def escaped_neighbour():
    seen = []
    cel.stencil(lambda u: seen.append(u) or u, x)
    return seen[0]


def check(mistake, message, *args):
    with pytest.raises(cel.Error, match=re.escape(message)) as caught:
        mistake(*args)
    assert isinstance(caught.value, ValueError)
    assert str(caught.value).startswith(f"{__file__}:{mistake.__code__.co_firstlineno}:")


BUILDING = [
    (lambda: cel.variable("", 3), "a name must be a non-empty string"),
    (lambda: cel.variable("a\0b", 3), "printable characters"),
    (lambda: cel.variable("a", 3, int), "not int64"),
    (lambda: cel.variable("a", 3, "float33"), "not 'float33'"),
    (lambda: cel.variable("a", (3, 0)), "cannot be empty"),
    (lambda: cel.variable("a", 2.5), "an extent must be an integer, not float"),
    (lambda: cel.variable("a", (2**30, 2**30)), "2**48 elements"),
    (lambda: cel.variable("a", (1,) * 33), "at most 32 axes"),
    (lambda: cel.parameter("a", "text"), "parameter 'a' must be a number"),
    (lambda: cel.parameter("a", x), "no value yet"),
    (lambda: x + np.ones(3), "shapes (3, 4) and (3,) do not broadcast"),
    (lambda: np.ones(3) * x, "shapes (3,) and (3, 4) do not broadcast"),
    (lambda: np.ones(3, bool) * x, "shapes (3,) and (3, 4) do not broadcast"),
    (lambda: x * np.ones(0, bool), "cannot be empty"),
    (lambda: x + None, "not NoneType"),
    (lambda: x + [[1], [2, 3]], "is not an array"),  # noqa: RUF005
    (lambda: x * np.ma.masked_all(4), "masked array"),
    (lambda: np.array([x, x]), "cel.stack"),
    (lambda: operator.iadd(np.ones((3, 4)), x), "not a += x"),
    (lambda: np.sort(x), "NumPy's sort does not take an expression"),
    (lambda: np.emath.sqrt(x), "NumPy's lib.scimath.sqrt does not take an expression"),
    (lambda: np.sum(x, initial=1), "this form of sum"),
    (lambda: 1 if x > 0 else 0, "no truth value"),
    (lambda: max(x, 0), "no truth value"),
    (lambda: float(weight), "cel.evaluate"),
    (lambda: len(weight), "a scalar has no length"),
    (lambda: operator.setitem(x, 0, 1), "cannot be changed"),
    (lambda: z < 1, "a comparison takes real values"),
    (lambda: cel.maximum(x, 1j), "maximum takes real values"),
    (lambda: cel.floor(z), "floor takes real values"),
    (lambda: z.max(), "max takes real values"),
    (lambda: z.astype(float), "would drop an imaginary part"),
    (lambda: x.astype(int), "not int64"),
    (lambda: x.squeeze(0), "cannot squeeze axes (0,) of shape (3, 4)"),
    (lambda: cel.split(x, 2), "cannot split an extent of 3 into 2"),
    (lambda: cel.repeat(x, [1, 2], 0), "2 repeats do not fit an extent of 3"),
    (lambda: cel.einsum("ij,j->k", x, z), "repeats a subscript or has a new one"),
    (lambda: cel.einsum("ij,i", x, z), "subscript 'i' has the extents 3 and 4"),
    (lambda: cel.einsum("i", x), "the subscripts 'i' do not fit shape (3, 4)"),
    (lambda: cel.einsum("i+j", x), "takes subscripts such as"),
    (lambda: cel.einsum("ij,j", x), "name 2 operands, but 1 were given"),
    (lambda: np.fft.fft(x, norm="unit"), "not 'unit'"),
    (lambda: x & (x > 0), "& takes boolean values"),
    (lambda: x[3], "index 3 is out of range for axis 0 with extent 3"),
    (lambda: x[0, 0, 0], "3 indices are too many for shape (3, 4)"),
    (lambda: x[..., ...], "only one ellipsis"),
    (lambda: x[2:2], "cannot be empty"),
    (lambda: x[::0], "step cannot be zero"),
    (lambda: x[[0, 3]], "index 3 is out of range for an axis with extent 3"),
    (lambda: x[[0.5]], "integers or booleans, not float64"),
    (lambda: x[np.ones(4, bool)], "a boolean index of shape (4,) does not fit (3,)"),
    (lambda: x[np.zeros(3, bool)], "selects nothing"),
    (lambda: x[[0, 1], [0, 1, 2]], "do not broadcast"),
    (lambda: x[x > 0], "multiply by a boolean mask"),
    (lambda: cel.ft(x, 2), "axis 2 is out of range for a field with 2 axes"),
    (lambda: cel.ft(x, (1, -1)), "name an axis twice"),
    (lambda: x.sum(0.5), "an axis must be an integer"),
    (lambda: x.reshape(5, -1), "cannot reshape (3, 4) to (5, -1)"),
    (lambda: x.transpose(0), "needs all 2 axes"),
    (lambda: cel.moveaxis(x, (0, 1), 0), "2 sources and 1 destinations"),
    (lambda: cel.broadcast_to(x, 4), "cannot broadcast (3, 4) to (4,)"),
    (lambda: cel.roll(x, (1, 2, 3), (0, 1)), "3 shifts and 2 axes"),
    (lambda: cel.stack([]), "at least one field"),
    (lambda: cel.stack([x, z]), "cannot stack shapes (3, 4) and (4,)"),
    (lambda: cel.concatenate([x, x.T]), "cannot concatenate (3, 4) and (4, 3)"),
    (lambda: cel.pad(x, -1), "at least 0"),
    (lambda: cel.pad(x, (1, 2, 3)), "does not fit (2, 2)"),
    (lambda: cel.pad(x, 1, "median"), "not 'median'"),
    (lambda: cel.pad(x, 10**12, "wrap"), "at most 100,000 operations"),
    (lambda: cel.tensordot(x, x, 1), "cannot contract axes [1] of (3, 4) with axes [0] of (3, 4)"),
    (lambda: x @ x, "cannot multiply matrices of shapes (3, 4) and (3, 4)"),
    (lambda: cel.norm(x, 2), "ord=2 over 2 axes is not supported"),
    (lambda: cel.convolve(z, x), "cannot convolve shape (4,)"),
    (lambda: cel.convolve(z, np.ones(5), "valid"), "must fit in the field"),
    (lambda: cel.dwt(x, "sym4"), "not 'sym4'"),
    (lambda: cel.penalties.huber(x, -1), "delta must be finite and not negative"),
    (lambda: cel.penalties.mass_conservation(x), "not (3, 4)"),
    (lambda: cel.penalties.total_variation(x, 5), "axis 5 is out of range"),
    (lambda: cel.stencil(x, abs), "a function and then at least one field"),
    (lambda: cel.stencil(lambda u: None, x), "returned nothing"),
    (lambda: cel.stencil(lambda u: u[0, 0, 1], x), "3 offsets are too many"),
    (lambda: cel.stencil(lambda u: u[1:], x), "offset must be an integer, not slice"),
    (lambda: cel.stencil(lambda u: u[1], x, boundary="wrap"), "not 'wrap'"),
    (lambda: cel.stencil(lambda u: u[1, 1], x, boundary=["zero"]), "1 boundaries were given"),
    (lambda: cel.stencil(lambda u: cel.ft(u[1]), x), "only pointwise"),
    (lambda: cel.stencil(lambda u: u[1] * x, z), "broadcast to the grid"),
    (lambda: cel.stencil(lambda u: cel.stencil(lambda v: u[1] * v[1], x), x), "its own neighbours"),
    (lambda: cel.compile(x), "must be a scalar, not shape (3, 4)"),
    (lambda: cel.compile(z.sum()), "must be real, not complex"),
    (lambda: cel.compile(1.0), "must be an expression, not float"),
    (lambda: cel.compile(weight), "depends on no variable"),
    (lambda: cel.compile(f + cel.variable("x")), "the name 'x' belongs to both the variable made"),
    (lambda: cel.compile(f + cel.variable("weight")), "both the parameter made"),
    (lambda: cel.compile(f, threads=0), "threads must be at least 1"),
    (lambda: cel.compile(f, threads=10**9), "threads must be at most"),
    (lambda: cel.evaluate(x), "variable 'x' has no value"),
    (lambda: cel.evaluate([]), "nothing to evaluate"),
]

CALLING = [
    (lambda g: g.value_and_grad(x=point["x"]), "variable 'z' has no value"),
    (lambda g: g.value_and_grad(**point, y=1), "unknown variable 'y'; the variables are: 'x', 'z'"),
    (lambda g: g.value_and_grad(**point, weight=1), "set it with bind"),
    (lambda g: g.value_and_grad(x=np.ones(4), z=point["z"]), "(3, 4), but was given shape (4,)"),
    (lambda g: g.value_and_grad(x=point["x"] * 1j, z=point["z"]), "real, but was given complex"),
    (lambda g: g.bind(x=1), "unknown parameter 'x'; the parameters are: 'weight'"),
    (lambda g: g.bind(weight=[1, 2]), "parameter 'weight' has shape ()"),
    (lambda g: g.bind(weight=1j), "parameter 'weight' is real"),
    (lambda g: cel.minimize(g, point["x"]), "x0 must map the variables 'x', 'z' to values"),
    (lambda g: cel.minimize(g, point | {"z": [1, 2, 3, np.nan]}), "'z' is not finite"),
    (lambda g: cel.minimize(g, point, max_iterations=-1), "max_iterations must be at least 0"),
    (lambda g: cel.minimize(g, point, tolerance=np.nan), "tolerance must be"),
    (lambda g: cel.minimize(g, point, callback=1), "callback must be a function"),
    (lambda g: cel.minimize(g, point, bounds=(0, 1)), "bounds must map variable names to pairs"),
    (lambda g: cel.minimize(g, point, bounds={"y": (0, 1)}), "unknown variable 'y'"),
    (lambda g: cel.minimize(g, point, bounds={"z": (0, 1)}), "'z' is complex"),
    (lambda g: cel.minimize(g, point, bounds={"x": 0}), "must be a pair"),
    (lambda g: cel.minimize(g, point, bounds={"x": (1, 0)}), "exceeds its upper bound"),
    (lambda g: cel.minimize(g, point, bounds={"x": (np.nan, 1)}), "holds NaN"),
    (lambda g: cel.minimize(g, point, bounds={"x": (np.inf, None)}), "holds NaN or inf"),
    (lambda g: cel.minimize(g, point, bounds={"x": (0, np.ones(3))}), "does not fit (3, 4)"),
]


@pytest.mark.parametrize(("mistake", "message"), BUILDING, ids=[m for _, m in BUILDING])
def test_building(mistake, message):
    check(mistake, message)


@pytest.fixture(scope="module")
def objective():
    return cel.compile(f)


@pytest.mark.parametrize(("mistake", "message"), CALLING, ids=[m for _, m in CALLING])
def test_calling(objective, mistake, message):
    check(mistake, message, objective)
    assert objective.value_and_grad(**point)[0] == 16


def test_a_neighbour_cannot_leave_its_stencil():
    with pytest.raises(cel.Error, match="outside its stencil function"):
        cel.evaluate(2 * escaped_neighbour())

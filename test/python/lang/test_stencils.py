"""Stencils against shifted copies of `np.pad`, and their adjoints."""

import numpy as np
import pytest

import cel
from support import Batch, batch_tests, random

MODES = {"zero": "constant", "periodic": "wrap", "clamp": "edge", "reflect": "reflect"}
MODES["interior"] = "constant"
WEIGHTS = random(7, seed=8)


def reference(function, arrays, boundary):
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    inside = np.ones(shape, bool)

    class Neighbours:
        def __init__(self, array):
            self.array = np.broadcast_to(array, shape)

        def __getitem__(self, index):
            result = self.array
            for axis, offset in enumerate(np.atleast_1d(index), -np.size(index)):
                name = boundary if isinstance(boundary, str) else boundary[axis]
                positions = np.arange(shape[axis]) + offset
                widths = np.zeros((len(shape), 2), int)
                widths[axis] = abs(offset)
                result = np.pad(result, widths, MODES[name]).take(positions + abs(offset), axis)
                if name == "interior":
                    np.moveaxis(inside, axis, -1)[...] &= np.isin(positions, range(shape[axis]))
            return result

    return function(np, *map(Neighbours, arrays)) * inside


def case(function, boundary, *inputs):
    def model(*fields):
        return cel.stencil(lambda *taps: function(cel, *taps), *fields, boundary=boundary)

    return model, lambda *arrays: reference(function, arrays, boundary), inputs


def wide(m, u):
    return 2 * u[-3] - 3 * u[0] + 4 * u[2]


def nonlinear(m, u, v):
    return m.sin(u[1, -1]) * v[0, 2] + u[-2, 0] ** 2 + 1


def upwind(m, u):
    return m.where(u[0] > 0, u[0] - u[-1], u[1] - u[0]) * m.maximum(u[0], -0.5)


def divergence(m, x, y, z):
    return x[1, 0, 0] - x[-1, 0, 0] + y[0, 1, 0] - y[0, -1, 0] + z[0, 0, 1] - z[0, 0, -1]


def captures(u, scale, field):
    weight = cel.parameter("weight", 1.5)
    return cel.stencil(lambda t: scale * t[1] + WEIGHTS * t[-1] * field - weight * t, u)


def captures_reference(u, scale, field):
    padded = np.pad(u, ((0, 0), (1, 1)))
    return scale * padded[:, 2:] + WEIGHTS * padded[:, :-2] * field - 1.5 * u


def several(z):
    a, b, c, d = cel.stencil(lambda t: (t[1] * 1j, abs(t[-1]), t[1].real > 0, 2), z)
    return cel.stack([a, b, c, d])


def several_reference(z):
    padded = np.pad(z, 1)
    return np.stack([padded[2:] * 1j, abs(padded[:-2]), padded[2:].real > 0, np.full(len(z), 2)])


GRID, OTHER = random((2, 6, 19)), random((6, 19), complex, 1)
CASES = {
    "upwind": case(upwind, "periodic", random(37)),
    "divergence": case(divergence, "zero", *random((3, 4, 5, 18))),
    "per axis": case(nonlinear, ("reflect", "periodic"), GRID, OTHER),
    "per axis with interior": case(nonlinear, ("interior", "clamp"), GRID, OTHER),
    "four axes": case(lambda m, u: u[1, 0, -1, 1] * u[-1], "clamp", random((3, 2, 4, 5))),
    "captured": (captures, captures_reference, (random((3, 7)), random(()), random((3, 1)))),
    "tuple": (several, several_reference, (random(9, complex),)),
}
for name in MODES:
    CASES[f"{name} nonlinear"] = case(nonlinear, name, GRID, OTHER)
    CASES |= {f"{name} on {n}": case(wide, name, random(n, seed=n)) for n in (1, 2, 3, 21)}


@pytest.fixture(scope="module")
def batch(backend):
    return Batch(backend, CASES)


test_value, test_gradient = batch_tests(CASES)


def test_central_difference_by_boundary(backend):
    u = cel.variable("u", 4)
    fields = [cel.stencil(lambda u: u[1] - u[-1], u, boundary=name) for name in MODES]
    assert [array.tolist() for array in backend.evaluate(fields, u=[1, 2, 4, 8])] == [
        [2, 3, 6, -4],
        [-6, 3, 6, -3],
        [1, 3, 6, 4],
        [0, 3, 6, 0],
        [0, 3, 6, 0],
    ]


def test_adjoints_on_tiny_grids(backend):
    def three(u):
        return 2 * u[-1] - 3 * u[0] + 4 * u[1]

    a, b, c = cel.variable("a", 2), cel.variable("b", 2), cel.variable("c", 3)
    f = (
        cel.dot(cel.stencil(three, a), [1, 10])
        + cel.dot(cel.stencil(three, b, boundary="periodic"), [1, 10])
        + cel.dot(cel.stencil(lambda u: u[1] - u[0], c, boundary="clamp"), [1, 2, 3])
    )
    _, gradient = backend.value_and_grad(f, a=[0, 0], b=[0, 0], c=[0, 0, 0])
    assert gradient["a"].tolist() == [17, -26]
    assert gradient["b"].tolist() == [57, -24]
    assert gradient["c"].tolist() == [-1, -1, 2]

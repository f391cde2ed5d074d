"""Time loops that ranks divide along a batch axis: `python loops_on_ranks.py CASE`."""

import numpy as np
import pytest

import cel
from cel._testing import interpret_value_and_grad
from gallery import build, libraries
from on_ranks import WORLD, check_minimum, distance, run_case
from support import random


def check(f, point, tolerance=1e-10):
    """Against the interpreter, which knows nothing of ranks."""
    objective = cel.compile(f, comm=WORLD)
    expected, wanted = interpret_value_and_grad(f, **point)
    for _ in range(2):
        value, gradients = objective.value_and_grad(**point)
        assert value == pytest.approx(expected, rel=tolerance)
        for name in point:
            assert distance(gradients[name], wanted[name]) < tolerance, name
    return objective


def survey():
    """Two shots, so a third rank has none. Each rank keeps checkpoints of its own shots."""
    problem = build("fwi", small=True)
    f = libraries.Cel().expression(problem.loss, problem.variables, problem.data)
    text = check(f, problem.variables, 1e-4).explain()
    assert WORLD.allgather("checkpoints" in text) == [True, True, False][: WORLD.size]


def shared_and_summed():
    """A state that all items share, a sum over them, and variables of every kind of operand."""
    first, gain = cel.variable("first", (7, 5)), cel.variable("gain")
    drive, envelope = cel.variable("drive", (6, 2)), cel.variable("envelope", (7, 1))

    def step(state, row):
        u, e, energy = state
        u = cel.sin(gain * cel.roll(u, 1, 0) + e * row[0]) + row[1]
        return (u, 0.9 * cel.roll(e, 1, 0), energy + cel.norm2(u) + gain), (u[2], cel.sum(e))

    (u, e, energy), (traces, levels) = cel.iterate(step, (first, envelope, gain), 6, inputs=drive)
    f = cel.norm2(traces - random((6, 5))) + energy**2 + cel.norm2(levels) + cel.norm2(u * e)
    names = {"first": first, "gain": gain, "drive": drive, "envelope": envelope}
    check(f, {name: random(x.shape, seed=i) for i, (name, x) in enumerate(names.items())})


def in_a_row():
    """A transform across the batch lies between two loops, and the second has one inside."""
    x = cel.variable("x", (4, 9), complex)
    taken = np.random.default_rng(0).integers(9, size=9)
    data = cel.iterate(lambda u: cel.roll(u, 1, 1), cel.ft(random((4, 9), complex)), 3)

    def outer(u):
        return cel.iterate(lambda v: 0.5 * v + 0.25 * cel.ft(v, axes=1), u, 2)[:, taken]

    u = cel.iterate(lambda u: u + 0.2 * cel.roll(u, 1, 1), x, 4)
    f = cel.norm2(cel.iterate(outer, cel.ft(u, axes=0), 3) - data) + cel.norm2(x)
    objective = check(f, {"x": random((4, 9), complex, 1)})
    check_minimum(objective, f, {"x": np.zeros((4, 9))})
    with pytest.raises(cel.Error, match=r"loops_on_ranks\.py:\d+.*memory"):
        cel.compile(cel.norm2(cel.iterate(cel.sin, x, 13, memory=10)), comm=WORLD)


if __name__ == "__main__":
    run_case(globals())

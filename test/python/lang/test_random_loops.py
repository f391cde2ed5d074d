"""Seeded random loops, compiled, against the same steps unrolled on the interpreter."""

import re

import numpy as np
import pytest

import cel
from cel import _testing
from support import assert_close, random

SHAPE = (33, 40)  # Enough for patches.


def unroll(step, state, steps, inputs, memory=None):
    outputs = []
    for t in range(steps):
        state, output = step(state, inputs[t])
        outputs.append(output)
    return state, tuple(map(cel.stack, zip(*outputs, strict=True)))


def random_step(seed, c, iterate, depth):
    """Picks alike on each call, and often passes fields on untouched, to share memory."""

    def step(states, row):
        rng = np.random.default_rng(seed)
        fields = [*states, c]

        def pick():
            return fields[rng.integers(len(fields))]

        def source():
            i, j = rng.integers(30, size=2)
            return cel.pad(row.reshape(2, 1), ((i, 31 - i), (j, 39 - j)))

        def inner():
            body = random_step(seed + 1000, pick(), iterate, depth + 1)
            return iterate(body, (pick(), pick()), 2, inputs=cel.stack([row, -row]))[0][0]

        boundary = rng.choice(["zero", "periodic", "clamp", "reflect", "interior"])
        moves = [
            lambda: -pick(),
            lambda: pick() * cel.cos(c),
            lambda: cel.sin(pick()) - pick(),
            lambda: pick() + source(),
            lambda: cel.tanh(pick()) * pick() - source() + pick(),
            lambda: cel.stencil(lambda u: u[1, 0] - u[0, -1], pick(), boundary=boundary) - pick(),
            lambda: pick() * row[0] + cel.mean(pick(), axis=0),
            lambda: inner() if depth == 0 else pick(),
        ]
        for _ in range(4):
            fields.append(moves[rng.integers(len(moves))]())
        following = [fields[-1], *(pick() for _ in states[1:])]
        return tuple(following), (pick()[::9, 3], pick() if rng.random() < 0.3 else row)

    return step


def model(seed, iterate, memory=None):
    rng = np.random.default_rng(seed)
    u, c = cel.variable("u", SHAPE), cel.variable("c", SHAPE)
    w = cel.variable("w", (rng.integers(1, 8), 2))
    states = tuple([u, c, 0 * u, u * c][i] for i in rng.integers(4, size=rng.integers(1, 4)))
    step = random_step(seed, c, iterate, 0)
    last, outputs = iterate(step, states, len(w), inputs=w, memory=memory)
    used = [x for x in (*last, *outputs) if rng.random() < 0.6] or [last[0]]
    point = {x._attrs["name"]: random(x.shape, seed=i) / 2 for i, x in enumerate((u, c, w))}
    return sum(cel.sum(cel.sin(x)) for x in (u, c, w, *used)), point


def compile_with_least_memory(seed):
    try:
        return cel.compile(model(seed, cel.iterate, 1)[0])
    except cel.Error as refusal:
        least = int(re.search(r"needs at least (\d+)", str(refusal))[1])
    return cel.compile(model(seed, cel.iterate, least * (1 + seed % 2 / 2))[0])


@pytest.mark.parametrize("seed", range(8))
def test_a_loop_equals_its_steps_unrolled(seed):
    f, point = model(seed, unroll)
    expected, gradients = _testing.interpret_value_and_grad(f, **point)
    objective = compile_with_least_memory(seed)
    for _ in range(2):
        value, found = objective.value_and_grad(**point)
        assert_close(value, expected, 1e-10)
        for name, gradient in gradients.items():
            assert_close(found[name], gradient, 1e-10)

"""Time loops, against Python's own loop over NumPy arrays and finite differences."""

import collections

import numpy as np
import pytest

import cel
from cel import _testing
from support import Batch, assert_close, batch_tests, random


class NumPy:
    """What the cases need of `cel`, on arrays."""

    def __getattr__(self, name):
        return getattr(np, name)

    @staticmethod
    def iterate(step, state, steps, inputs=None, memory=None):
        outputs = []
        for t in range(steps):
            row = tuple(x[t] for x in inputs) if isinstance(inputs, tuple) else None
            new = step(state) if inputs is None else step(state, row or inputs[t])
            if isinstance(new, tuple) and (not isinstance(state, tuple) or type(new[0]) is tuple):
                new, output = new
                outputs.append(output)
            state = new
        if outputs and isinstance(outputs[0], tuple):
            return state, tuple(map(np.stack, zip(*outputs, strict=True)))
        return (state, np.stack(outputs)) if outputs else state

    @staticmethod
    def ft(x):
        return np.fft.fftn(x, norm="ortho")

    @staticmethod
    def ift(x):
        return np.fft.ifftn(x, norm="ortho")


def laplacian(m, u):
    return sum(m.roll(u, s, axis) - u for s in (1, -1) for axis in range(u.ndim))


def wave(m, u, c, w, memory=None):
    def step(state, pulse):
        now, before = state
        source = m.pad(pulse.reshape(1, 1), ((3, 8), (7, 12)))
        following = 2 * now - before + 0.1 * m.tanh(c) ** 2 * laplacian(m, now) + source
        return (following, now), following[1, ::3]

    return m.iterate(step, (u, 0 * u), len(w), inputs=w, memory=memory)[1]


def absorbing(m, u, c, w, memory=None):
    """The adjoint needs three of the four states, but only through `force`."""

    def step(state, pulse):
        now, before, p, q = state
        force = laplacian(m, now) + m.roll(p, 1, 0) - m.roll(q, -1, 1)
        after = 1.9 * now - 0.9 * before + 0.1 * m.sin(c) * force + pulse
        p, q = 0.8 * p + 0.1 * m.roll(after, -1, 0), 0.7 * q - 0.1 * after
        return (after, now, p, q), after[1, ::3]

    state, traces = m.iterate(step, (u, u, u / 2, 0 * u), len(w), inputs=w, memory=memory)
    return traces * state[2].mean()


def receivers_before_the_step(m, u, c):
    def step(state):
        now, before = state
        return (1.9 * now - 0.95 * m.cos(c) * before + 0.1 * laplacian(m, now), now), now[::5, 2]

    return m.iterate(step, (u, c), 9, memory=27_000)[1]


def two_loops(m, u, c):
    first = m.iterate(lambda u: m.sin(u) * c, u, 4)
    return m.iterate(lambda v: v * m.cos(first) + c, m.exp(first), 3) + first


def nested(m, u, c):
    def outer(u):
        u = m.iterate(lambda v: m.sin(v) * m.cos(c) + 0.1 * u, 0.5 * u, 5, memory=22_000)
        return u + 1, u.sum()

    last, sums = m.iterate(outer, u, 6, memory=22_000)
    return last * sums.sum()


def shots(m, u, w):
    def shot(_, start):
        return (), m.iterate(lambda v: m.tanh(v + u), start * u, 3)[0]

    return m.iterate(shot, (), len(w), inputs=w)[1]


def split_step(m, z, u):
    return m.iterate(lambda z: m.ift(m.ft(z * m.exp(0.1j * abs(z) ** 2)) * m.exp(1j * u)), z, 5)


def flags(m, u):
    def step(state):
        u, seen = state
        seen = seen | (u > 1)
        return m.where(seen, 0.5 * u, 1.5 * u), seen

    return m.iterate(step, (u, u > 2), 4)[0]


def several_of_each(m, u, c, w):
    def step(u, row):
        return u * row[0] + row[1], (u, (u * c).sum(axis=0))

    last, (before, sums) = m.iterate(step, u, len(w), inputs=(w, w[:, None, None] * c))
    return last + before.sum(axis=0) * sums.sum(axis=0)


def swap(m, u, c):
    a, b = m.iterate(lambda s: (s[1], s[0]), (u, c), 3)
    return a * m.sin(b)


def patched(m, u, c, w, late, memory=None):
    """Large enough for its sources and receivers to be added in place."""
    u, c = (m.concatenate([x, 2 * x, -x, x, x]) for x in (u, c))

    def step(state, pulse):
        now, before = state
        following = 1.9 * now - m.cos(c) * before - m.pad(pulse.reshape(1, 1), ((3, 56), (7, 12)))
        following += 0.1 * laplacian(m, now) + m.pad(pulse * c[:2, :3], ((58, 0), (1, 16)))
        read = following if late else now
        return (following, now), read[::-7, 3] * read[5:50:5, 2]

    return m.iterate(step, (u, 0 * u), len(w), inputs=w, memory=memory)[1]


def leapfrog(m, u, c):
    def step(state):
        now, before = state
        return 0.1 * c * laplacian(m, now) - before, now

    return m.stack(m.iterate(step, (u, c), 5))


U, C, W, S = random((12, 20)), random((12, 20), seed=2), random(11, seed=3), np.array(0.7)
Z, MASK = random((12, 20), complex, seed=4), random((12, 1), seed=5) > 0
MODELS = {
    "no steps": (lambda m, u, c: m.iterate(lambda u: u * c, u, 0) + 0 * c, U, C),
    "one step": (lambda m, u, c: m.iterate(lambda u: m.sin(u) * c, u, 1), U, C),
    "scalar": (lambda m, s: m.iterate(lambda x: m.cos(x) * s, s, 50, memory=2500), S),
    "scalar capture": (lambda m, u, s: m.iterate(lambda u: m.sin(s * u), u, 7), U, S),
    "fixed start": (lambda m, c: m.iterate(lambda u: m.sin(u) + c, U, 6), C),
    "fixed loop": (lambda m, c: c * m.iterate(m.sin, U, 6), C),
    "state ignored": (lambda m, u, c: m.iterate(lambda _: c * c, u, 3) + u, U, C),
    "identity": (lambda m, u: m.iterate(lambda u: u, u, 3), U),
    "mask": (lambda m, u: m.iterate(lambda u: m.cos(MASK * u), u, 3), U),
    "sums": (lambda m, u: m.iterate(lambda u: u / m.sqrt((u * u).mean()) + u[0], u, 4), U),
    "every state": (lambda m, u: m.iterate(lambda u: (m.sin(u),) * 2, u, 5)[1], U),
    "turns complex": (lambda m, u: m.iterate(lambda u: m.ft(u) * C, u, 3), U),
    "wave": (wave, U, C, W),
    "receivers before the step": (receivers_before_the_step, U, C),
    "absorbing": (absorbing, U, C, random(11)),
    "absorbing complex": (absorbing, Z, C, random(9)),
    "leapfrog": (leapfrog, U, C),
    "patched early": (lambda *x: patched(*x, late=False), U, C, W),
    "patched late": (lambda *x: patched(*x, late=True), U, C, W),
    "patched complex": (lambda *x: patched(*x, late=True), Z, C, W),
    "two loops": (two_loops, U, C),
    "nested": (nested, U, C),
    "shots": (shots, U, W),
    "split step": (split_step, Z, U),
    "flags": (flags, U),
    "several of each": (several_of_each, U, C, W),
    "swap": (swap, U, C),
}


@pytest.fixture(scope="module")
def batch(backend):
    def bind(model, module):
        return lambda *inputs: model(module, *inputs)

    return Batch(
        backend, {name: (bind(f, cel), bind(f, NumPy()), x) for name, (f, *x) in MODELS.items()}
    )


test_value, test_gradient = batch_tests(MODELS)


def variables(dtype=np.float64, **arrays):
    return [cel.variable(name, array.shape, dtype) for name, array in arrays.items()]


def test_any_budget_and_thread_count_give_the_same_bits():
    point = {"u": U, "c": C / 9, "w": random(60)}
    inputs, seen, plans = variables(np.float32, **point), set(), set()
    for memory, threads in [(None, 1), (None, 2), (130_000, 3), (180_000, 2), (300_000, 1)]:
        objective = cel.compile(cel.norm2(patched(cel, *inputs, True, memory)), threads=threads)
        plans |= {line for line in objective.explain().splitlines() if "checkpoints" in line}
        for _ in range(2):
            value, gradient = objective.value_and_grad(**point)
            seen.add((value, *(g.tobytes() for g in gradient.values())))
    assert (len(seen), len(plans)) == (1, 4)


def test_a_history_holds_only_what_the_adjoint_needs():
    point = {"u": U, "c": C, "w": random(60)}
    inputs, seen, plans = variables(**point), set(), []
    # The second budget has room for two fields a step, of the three that a step writes.
    for memory in [None, 2 * 60 * U.nbytes, 40 * U.nbytes]:
        objective = cel.compile(cel.norm2(absorbing(cel, *inputs, memory)))
        plans.append("with 60 checkpoints" in objective.explain())
        for _ in range(2):
            value, gradient = objective.value_and_grad(**point)
            seen.add((value, *(g.tobytes() for g in gradient.values())))
    assert (len(seen), plans) == (1, [True, True, False])


@pytest.mark.parametrize(("steps", "memory"), [(100, 1500), (100, 2200), (300, 4000), (37, 10**6)])
def test_steps_taken_are_the_fewest_possible(steps, memory):
    x = cel.variable("x")
    objective = cel.compile(cel.iterate(cel.sin, x, steps, memory=memory))
    slots = int(objective.explain().split(" checkpoints")[0].split()[-1])
    # cost[n] is the fewest steps that visit n states backwards, by dynamic programming.
    cost = np.arange(steps + 1) * np.arange(-1, steps) // 2
    for _ in range(slots - 1):
        fewer = cost.copy()
        for n in range(2, steps + 1):
            cost[n] = (np.arange(1, n) + cost[1:n] + fewer[n - 1 : 0 : -1]).min()
    calls = {row.kernel.split(".")[0]: row.calls for row in objective.profile(x=1.0)}
    assert (calls["step"], calls["step_back"]) == (cost[steps] + 1, steps)
    assert f"{calls['step']:,} steps in all" in objective.explain()


def test_the_program_does_not_grow_with_the_steps():
    u, c = variables(u=U, c=C)

    def lowered(steps):
        f = cel.norm2(cel.iterate(lambda u: cel.sin(u) * c, u, steps))
        return cel._native.run_passes(_testing.mlir(f), "cel-pipeline")

    assert abs(len(lowered(10**9)) - len(lowered(10))) < 100


def test_parameters_are_bound_again():
    u, gain = cel.variable("u", U.shape), cel.parameter("gain", C)
    wavelet = cel.parameter("wavelet", W)

    def model(m, u, gain, wavelet):
        step = lambda u, w: m.sin(u) * m.cos(m.roll(gain, 1, 0)) + w  # noqa: E731
        return (m.iterate(step, u, len(W), inputs=wavelet) * gain).sum()

    objective = cel.compile(model(cel, u, gain, wavelet))
    for arrays in [(C, W), (-C / 2, W), (-C / 2, W[::-1])]:
        objective.bind(gain=arrays[0], wavelet=arrays[1])
        assert_close(objective.value_and_grad(u=U)[0], model(NumPy(), U, *arrays))


def test_arguments_are_left_alone():
    u, c = variables(u=U, c=C)
    given = {"u": U.copy(), "c": C.copy()}
    last = cel.evaluate(cel.iterate(lambda s: (s[0] + s[1], s[1] * 2), (u, c), 3), **given)
    assert_close(last, (U + 7 * C, 8 * C))
    assert_close((given["u"], given["c"]), (U, C), 0)


def test_a_dropped_element_contributes_nothing(backend):
    x = cel.variable("x", 2)
    f = cel.iterate(lambda u: cel.sqrt(u) * u, x, 3)[0]
    assert_close(backend.value_and_grad(f, x=[1, -1])[1]["x"], [1.5**3, 0])


def test_a_scalar_gradient_is_summed_in_double_precision():
    s = cel.variable("s", (), np.float32)
    f = cel.iterate(lambda x: x + 0.1 * s, 0.0, 200_000)
    assert cel.compile(f).value_and_grad(s=0)[1]["s"] == pytest.approx(20_000, rel=1e-6)


def test_forms_of_state():
    State = collections.namedtuple("State", "x v")
    named = cel.iterate(lambda s: State(s.x + s.v, s.v), State(0.0, 2.0), 4)
    spread = cel.iterate(lambda x, v, a: (x + v, v + a), (0.0, 0.0), 3, inputs=[1, 2, 3])
    reset = cel.iterate(lambda u: 1, np.zeros(2), 1)
    x, x2, v2, ones = cel.evaluate([named.x, *spread, reset])
    assert (x, x2, v2, list(ones)) == (8, 4, 6, [1, 1])
    assert str(spread[1]) == "iterate(<lambda>, (0, 0), 3)[1]"
    assert all(f'label="{name}' in cel.to_dot(spread) for name in ("iterate", "state", "input"))


def test_derivatives_as_expressions(backend):
    u, c, w = variables(u=U, c=C, w=W)
    traces, v = wave(cel, u, c, w, 60_000), random(U.shape, seed=7)
    f, point = cel.sum(cel.sin(traces)), {"u": U, "c": C, "w": W}
    fields = [traces, cel.grad(f, c), cel.jvp(traces, c, v), cel.hvp(f, c, v)]
    fields += [cel.gauss_newton(traces, c, v), cel.grad(cel.dot(cel.grad(f, c), v), c)]
    objective = cel.compile(cel.dot(cel.grad(f, c), v))
    up, (_, _, forward, second, gauss_newton, twice), down = (
        backend.evaluate(fields, **{**point, "c": C + h * v}) for h in (1e-6, 0, -1e-6)
    )
    assert_close(forward, (up[0] - down[0]) / 2e-6, 1e-7)
    assert_close(second, (up[1] - down[1]) / 2e-6, 1e-7)
    assert_close(twice, second, 1e-11)
    assert_close(objective.value_and_grad(**point)[1]["c"], second, 1e-11)
    assert_close(np.vdot(v, gauss_newton), np.vdot(forward, forward))


def test_a_derivative_inside_the_step(backend):
    u, c = variables(u=U, c=C)

    def step(u):
        energy = cel.sum(cel.sin(u * c**2))
        return u - 0.1 * cel.grad(energy, u) + 0.1 * cel.grad(energy, c)

    def by_hand(u):
        return u + 0.1 * cel.cos(u * c**2) * (2 * u * c - c**2)

    ours, theirs = (
        backend.value_and_grad(cel.norm2(cel.iterate(g, u, 3)), u=U, c=C) for g in (step, by_hand)
    )
    assert_close(ours[0], theirs[0])
    assert_close(ours[1]["c"], theirs[1]["c"])


def test_the_adjoint_of_a_linear_loop(backend):
    (u,) = variables(u=U)
    _, traces = cel.iterate(lambda u: (u + C * laplacian(cel, u) / 9, u[0]), u, 8)
    y = random(traces.shape, seed=8)
    forward, back = backend.evaluate([traces, cel.adjoint(traces, u, y)], u=U)
    assert_close(np.vdot(forward, y), np.vdot(U, back))
    with pytest.raises(cel.Error, match="'sin' here is nonlinear"):
        cel.adjoint(cel.iterate(cel.sin, u, 2), u)
    with pytest.raises(cel.Error, match="a state of this loop brings in a fixed term"):
        cel.adjoint(cel.iterate(lambda v: v + u, C, 2), u)


def test_an_adjoint_inside_the_step(backend):
    (u,) = variables(u=U)
    back = cel.adjoint(C * cel.roll(u, 1), u)
    outside = cel.iterate(lambda v: v - back(v), U, 3)
    inside = cel.iterate(lambda v: cel.adjoint(lambda x: cel.roll(x, 1) * v, v, C), U, 3)
    expected = [
        NumPy.iterate(lambda v: v - np.roll(C * v, -1), U, 3),
        NumPy.iterate(lambda v: np.roll(C * v, -1), U, 3),
    ]
    assert_close(backend.evaluate([outside, inside]), expected)


def escape(u):
    kept = []
    cel.iterate(lambda v: kept.append(v) or v, u, 2)
    return cel.evaluate(kept[0])


def nest(u, depth):
    return cel.iterate(lambda v: nest(v, depth - 1), u, 1) if depth else u


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda u: cel.iterate(u, cel.sin, 3), "iterate takes a step function, a state and"),
        (lambda u: cel.iterate(cel.sin, u, -1), "steps must be at least 0, not -1"),
        (lambda u: cel.iterate(cel.sin, u, 2.5), "steps must be an integer, not float"),
        (lambda u: cel.iterate(cel.sin, u, 2**31), "steps must be at most 2,147,483,647"),
        (lambda u: cel.iterate(cel.sin, u, 2, memory="2GB"), "number of bytes, not '2GB'"),
        (lambda u: cel.iterate(cel.sin, u, 2, memory=np.nan), "number of bytes, not nan"),
        (lambda u: cel.iterate(cel.sin, {"u": u}, 2), "tuple of fields, not dict"),
        (lambda u: cel.iterate(cel.sin, (u, (u, u)), 2), "not tuple inside a tuple"),
        (lambda u: cel.iterate(lambda u: None, u, 2), "the step function returned nothing"),
        (lambda u: cel.iterate(lambda u: u[1:], u, 2), r"\(4,\), but the step gave it \(3,\)"),
        (lambda u: cel.iterate(lambda s: s[0], (u, u), 2), "tuple of 2, but the step returned one"),
        (lambda u: cel.iterate(lambda u: (u, u, u), u, 2), "one field, but the step returned a"),
        (lambda u: cel.iterate(lambda u: (u, u), u, 0), "outputs needs at least one step"),
        (lambda u: cel.iterate(lambda u, t: u, u, 2), "must take the state alone"),
        (lambda u: cel.iterate(lambda u: u, u, 4, inputs=u), "take the state and a row"),
        (lambda u: cel.iterate(cel.hypot, u, 3, inputs=u), r"each of 3 steps, not shape \(4,\)"),
        (lambda u: cel.iterate(lambda s: s, (), 3), "neither a state nor an output"),
        (lambda u: nest(u, 17), "loops nest at most 16 deep"),
        (escape, "a state or input is used outside its step function"),
        (
            lambda u: cel.compile(cel.iterate(cel.sin, u, 9, memory=100).sum()),
            r"a memory budget of 100 bytes is too small .* needs at least \d+",
        ),
        (
            lambda u: cel.compile(
                cel.norm(cel.iterate(lambda u: (u, u * np.ones((2**14, 1))), u, 2**30)[1][:: 2**20])
            ).value_and_grad(u=np.ones(4)),
            "needs .* of memory, but this process can have only",
        ),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(cel.Error, match=rf"test_iterate\.py:\d+:\d+: .*{message}"):
        mistake(cel.variable("u", 4))

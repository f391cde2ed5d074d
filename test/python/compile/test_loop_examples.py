"""Time loops in use: the manual's inversions, solvers, Ctrl-C and object files."""

import re
import runpy
import signal

import numpy as np
import pytest

import cel
from support import ROOT, assert_close, random
from test_export import Exported


@pytest.mark.parametrize(("name", "most"), [("wave_speed.py", 30), ("burgers.py", 3)])
def test_the_inversion_recovers_the_truth(name, most, capsys):
    runpy.run_path(str(ROOT / "docs/examples" / name))["main"]()
    assert float(re.search(r"(\S+)% of the error", capsys.readouterr().out)[1]) < most


def blur(u):
    return u + 0.1 * cel.stencil(lambda u: u[-1] - 2 * u[0] + u[1], u)


def test_a_loop_under_a_penalty_with_kinks():
    x, data = cel.variable("x", 30), random(30)
    looped, unrolled = (
        cel.minimize(cel.norm2(y - data) + cel.sum(abs(x)), {"x": np.zeros(30)})
        for y in (cel.iterate(blur, x, 3), blur(blur(blur(x))))
    )
    assert looped.success
    assert looped.fun == pytest.approx(unrolled.fun, rel=1e-5)


@pytest.mark.parametrize("step", [lambda s: (cel.sin(s[1]), s[0]), lambda s: (s[1], s[0])])
def test_control_c_stops_a_long_loop(step):
    x = cel.variable("x")
    objective = cel.compile(cel.iterate(step, (x, 1.0), 2**31 - 1)[1])
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(2):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                objective.value_and_grad(x=1)
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_an_object_file_holds_a_loop(tmp_path):
    x, gain = cel.variable("x", 2000), cel.parameter("gain", random(2000, seed=1))

    def step(u, pulse):
        return cel.sin(blur(u)) * gain + cel.pad(pulse[None], (7, 1992)), u[::100]

    objective = cel.compile(cel.norm2(cel.iterate(step, x, 30, inputs=random(30), memory=2e5)[1]))
    objective.export(tmp_path / "loop")
    exported = Exported(tmp_path / "loop", "loop")
    exported.load(tmp_path / "loop/loop.data")
    value, gradients = objective.value_and_grad(x=random(2000))
    for found, expected in zip(exported.run(random(2000)), (value, gradients["x"]), strict=True):
        assert_close(found, expected)

"""The gradient through a long run of the 3-D wave equation, under a memory budget."""

import os
import statistics
import sys
from pathlib import Path

import numpy as np

import cel
from cel._compile.devices import CPU
from cel._compile.program import emit_fields, run
from measuring import check, resident_bytes, seconds
from rows import Quantity, Row, Run

BUDGET = 2e9
DT = 0.4


def laplacian(u):
    faces = u[1, 0, 0] + u[-1, 0, 0] + u[0, 1, 0] + u[0, -1, 0] + u[0, 0, 1] + u[0, 0, -1]
    return faces - 6 * u[0, 0, 0]


def wavelet(steps):
    phase = (np.pi * (np.arange(steps) * DT / 10 - 1)) ** 2
    return (1 - 2 * phase) * np.exp(-phase)


def record(speed, steps, memory):
    """What a plane of receivers records of a point source."""
    n = speed.shape[0]

    def step(state, pulse):
        now, before = state
        following = 2 * now - before + (DT * speed) ** 2 * cel.stencil(laplacian, now)
        following += cel.pad(pulse.reshape(1, 1, 1), (n // 2, n - 1 - n // 2))
        return (following, now), following[n // 2 + 4, ::4, ::4]

    rest = cel.broadcast_to(0.0, speed.shape)
    return cel.iterate(step, (rest, rest), steps, inputs=wavelet(steps), memory=memory)[1]


def record_in_numpy(speed, steps):
    n, traces = len(speed), []
    now, before = np.zeros((2, n + 2, n + 2, n + 2), np.float32)
    for pulse in wavelet(steps):
        near = sum(np.roll(now, s, axis) for s in (1, -1) for axis in range(3)) - 6 * now
        now, before = 2 * now - before + np.pad((DT * speed) ** 2, 1) * near, now
        now[(n // 2 + 1,) * 3] += pulse
        traces.append(now[n // 2 + 5, 1:-1:4, 1:-1:4].copy())
    return np.array(traces)


def wave(n, steps, *, threads):
    """Times forward runs and gradients in turn, so that both meet the same noise."""
    speed = cel.variable("speed", (n, n, n), np.float32)
    bump = np.exp(-sum((x / n - 0.5) ** 2 for x in np.ogrid[:n, :n, :n]) / 0.03)
    point = (1 + 0.1 * bump).astype(np.float32)
    traces = record(speed, steps, BUDGET)
    module, parameters = emit_fields(traces)
    program = CPU.load(module, parameters, threads)

    def forward(speed):
        return run(module, program, module.arguments({"speed": speed}))[0]

    check("the first traces", forward(point)[:30], record_in_numpy(point, 30))
    data = forward(1 + 0.11 * bump)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    objective = cel.compile(cel.norm2(traces - data), threads=threads)
    value, gradient = objective.value_and_grad(speed=point)
    peak = resident_bytes("VmHWM")

    def misfit(speed):
        return np.sum((forward(speed) - data) ** 2, dtype=np.float64)

    check("the misfit", value, misfit(point))
    slope = (misfit(point + 2e-4 * bump) - misfit(point - 2e-4 * bump)) / 4e-4
    if not abs(np.vdot(gradient["speed"], bump) / slope - 1) < 5e-3:
        sys.exit("the gradient differs from finite differences")
    times = [
        (seconds(lambda: forward(point)), seconds(lambda: objective.value_and_grad(speed=point)))
        for _ in range(3)
    ]
    forward_seconds, gradient_seconds = map(statistics.median, zip(*times, strict=True))
    return {"forward": forward_seconds, "seconds": gradient_seconds, "gigabytes": peak / 1e9}


def compiling(n, few, many, *, threads):
    os.environ["CEL_CACHE_DIR"] = ""
    speed = cel.variable("speed", (n, n, n), np.float32)
    models = [cel.norm2(record(speed, steps, BUDGET)) for steps in (few, many)]
    times = [[seconds(lambda f=f: cel.compile(f, threads=threads)) for f in models] for _ in "123"]
    return dict(zip(("few", "many"), map(min, zip(*times, strict=True)), strict=True))


def rows(quick: bool) -> list[Row]:
    n, steps = (32, 100) if quick else (128, 1000)
    run = (Run("suites.time_loops:wave", (n, steps)),)
    build = (Run("suites.time_loops:compiling", (n, steps // 10, steps * 100)),)
    return [
        Row("loop/cost", "gradient / forward", Quantity(run), Quantity(run, "forward"), False, 6),
        Row("loop/memory", "peak GB", Quantity(run, "gigabytes"), 1, False, BUDGET / 1e9),
        Row(
            "loop/compile",
            "1000 times the steps",
            Quantity(build, "many"),
            Quantity(build, "few"),
            False,
            1.5,
        ),
    ]

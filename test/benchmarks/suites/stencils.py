"""The wave and Burgers steps of Hückelheim and others, and their adjoints."""

import ctypes
import os
from pathlib import Path

import numpy as np

from contender import compile_fields
from measuring import check, median_seconds
from problems import noise
from rows import Quantity, Row, Run
from yardsticks import aligned, load_library

WAVE_D, BURGERS_C, BURGERS_D = 0.1, 0.2, 0.1


def wave(xp, u, before, c):
    across = u[1, 0, 0] + u[-1, 0, 0] + u[0, 1, 0] + u[0, -1, 0] + u[0, 0, 1] + u[0, 0, -1]
    return 2 * u[0, 0, 0] - before[0, 0, 0] + WAVE_D * c[0, 0, 0] * (across - 6 * u[0, 0, 0])


def burgers(xp, u):
    upwind = xp.maximum(u[0], 0) * (u[0] - u[-1]) + xp.minimum(u[0], 0) * (u[1] - u[0])
    return u[0] - BURGERS_C * upwind + BURGERS_D * (u[1] + u[-1] - 2 * u[0])


# Each body, its rank, its fields, and how many of the first fields get an adjoint.
KERNELS = {"wave": (wave, 3, 3, 2), "burgers": (burgers, 1, 1, 1)}


class Interior:
    """An array's neighbours, for all points but the outermost."""

    def __init__(self, x):
        self.x = x

    def __getitem__(self, offsets):
        windows = zip(np.atleast_1d(offsets), self.x.shape, strict=True)
        return self.x[tuple(slice(1 + k, n - 1 + k) for k, n in windows)]


def step(xp, kernel, fields):
    return xp.pad(KERNELS[kernel][0](xp, *map(Interior, fields)), 1)


def inputs(kernel, n):
    """The fields, and the seed of the adjoint."""
    _, rank, count, _ = KERNELS[kernel]
    rng = np.random.default_rng(0)
    *fields, seed = (noise(rng, (n,) * rank, np.float32) for _ in range(count + 1))
    return fields, seed


def scatter_call(kernel, fields, seed, atomic):
    """A call that adds the adjoint to its arrays, and those arrays."""
    function = getattr(load_library(Path(__file__).with_name("scatter.cpp")), f"{kernel}Adjoint")
    results = [aligned(np.zeros_like(seed)) for _ in range(KERNELS[kernel][3])]
    arrays = [a.ctypes for a in (fields[-1], seed, *results)]
    return lambda: function(atomic, ctypes.c_long(len(seed)), *arrays), results


def time_adjoint(call, kernel, fields, seed):
    """Compares with the serial scatter, so that every contender has a second opinion."""
    reference, expected = scatter_call(kernel, fields, seed, False)
    reference()
    for found, wanted in zip(call(), expected, strict=True):
        check("the adjoint", found, wanted)
    call()
    seconds = median_seconds(call)
    # One field and the seed are read, and each result is written.
    return {"seconds": seconds, "GB/s": 1e-9 * (2 + len(expected)) * seed.nbytes / seconds}


def scatter(kernel, n, threads):
    """The time leaves out the clearing of the results, which a scatter also needs."""
    fields, seed = inputs(kernel, n)
    call, results = scatter_call(kernel, fields, seed, threads > 1)
    return time_adjoint(lambda: (call(), results)[1], kernel, fields, seed)


def jax_adjoint(kernel, n, threads):
    import jax

    def adjoint(fields, seed, active=KERNELS[kernel][3]):
        forward = lambda *x: step(jax.numpy, kernel, [*x, *fields[active:]])  # noqa: E731
        return jax.vjp(forward, *fields[:active])[1](seed)

    arrays = inputs(kernel, n)
    compiled, placed = jax.jit(adjoint), jax.device_put(arrays)
    return time_adjoint(lambda: jax.block_until_ready(compiled(*placed)), kernel, *arrays)


def cel_step(kernel, fields):
    import cel

    named = {f"x{i}": a for i, a in enumerate(fields)}
    x = [cel.variable(name, a.shape, a.dtype) for name, a in named.items()]
    body = KERNELS[kernel][0]
    return cel.stencil(lambda *taps: body(cel, *taps), *x, boundary="interior"), x, named


def cel_adjoint(kernel, n, threads):
    import cel

    fields, seed = inputs(kernel, n)
    y, x, named = cel_step(kernel, fields)
    adjoint = cel.vjp(y, x[: KERNELS[kernel][3]], cel.variable("seed", seed.shape, seed.dtype))
    call = compile_fields(adjoint, named | {"seed": seed}, threads)
    return time_adjoint(call, kernel, fields, seed)


def time_forward(call, fields):
    check("the step", call(), step(np, "wave", fields))
    call()
    return {"seconds": median_seconds(call)}


def cel_forward(n, threads):
    fields, _ = inputs("wave", n)
    y, _, named = cel_step("wave", fields)
    call = compile_fields(y, named, threads)
    return time_forward(lambda: call()[0], fields)


def devito_forward(n, threads):
    """Its own clock, around the loops alone, after its autotuner has chosen block sizes."""
    os.environ |= {"DEVITO_LANGUAGE": "openmp", "DEVITO_LOGGING": "ERROR"}
    import devito

    fields, _ = inputs("wave", n)
    grid = devito.Grid((n,) * 3, extent=(n - 1,) * 3)
    u = devito.TimeFunction(name="u", grid=grid, space_order=2, time_order=2)
    c = devito.Function(name="c", grid=grid)
    u.data[1], u.data[0], c.data[:] = fields
    update = 2 * u - u.backward + WAVE_D * c * u.laplace
    operator = devito.Operator(devito.Eq(u.forward, update, subdomain=grid.interior))
    operator.apply(time_m=1, time_M=1)
    check("the step", np.array(u.data[2]), step(np, "wave", fields))
    tuned = operator.arguments(time_m=1, time_M=200, autotune=("basic", "preemptive"))
    blocks = {name: size for name, size in tuned.items() if "_blk" in name}
    runs = (operator.apply(time_m=1, time_M=1, **blocks) for _ in range(40))
    return {"seconds": float(np.median([sum(s.time for s in run.values()) for run in runs]))}


def triad(n, threads):
    x, y, result = (aligned(np.full(n, value, np.float32)) for value in (1, 2, 0))
    function = load_library(Path(__file__).with_name("scatter.cpp")).triad
    seconds = median_seconds(lambda: function(ctypes.c_long(n), x.ctypes, y.ctypes, result.ctypes))
    check("the triad", result, x + 3 * y)
    return {"GB/s": 1e-9 * 3 * x.nbytes / seconds}


def rows(quick: bool) -> list[Row]:
    def of(function, *arguments, key="seconds", **options):
        return Quantity((Run(f"suites.stencils:{function}", arguments, **options),), key)

    side = 64 if quick else 256
    stream, table = of("triad", side**3, key="GB/s"), []
    for kernel, n in (("wave", side), ("burgers", side**3)):
        cel, rate = (of("cel_adjoint", kernel, n, key=key) for key in ("seconds", "GB/s"))
        for name, peer, target in (
            ("atomics", of("scatter", kernel, n), 2),
            ("serial", of("scatter", kernel, n, threads=1), 1),
            ("jax", of("jax_adjoint", kernel, n, needs=("jax",)), 2),
        ):
            table.append(Row(f"stencil/{kernel}/{name}", f"{name} / CEL", peer, cel, True, target))
        table.append(Row(f"stencil/{kernel}/stream", "CEL / triad", rate, stream, True, 0.7))
    forward = of("devito_forward", side, needs=("devito",)), of("cel_forward", side)
    return [*table, Row("stencil/wave/forward", "Devito / CEL", *forward, True, 1)]

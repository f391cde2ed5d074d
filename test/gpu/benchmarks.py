"""Times value and gradient on a GPU beside JAX, PyTorch and `torch.compile`.

Inputs and gradients stay on the device, and each call is timed until the device is idle.
"""

import contextlib
import functools
import itertools
import math
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import cel
from gallery import MODELS, build, libraries
from measuring import seconds
from suites.gallery import difference

from .checking import Check, Checker
from .plans import phase_contrast_problem

PHASE_CONTRAST = "phase_contrast"
TARGETS = {PHASE_CONTRAST: 5, "gallery": 2}


def prepare_cel(problem, device):
    import torch

    f = libraries.Cel().expression(problem.loss, problem.variables, problem.data)
    point = {name: torch.from_numpy(a).to(device) for name, a in problem.variables.items()}
    return functools.partial(cel.compile(f, device=device).value_and_grad, **point)


def prepare_jax(problem, device):
    # JAX would otherwise take most of the memory, and fall back to the CPU with only a warning.
    os.environ |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "JAX_PLATFORMS": device}
    return libraries.Jax().prepare(problem.loss, problem.variables, problem.data)


def prepare_torch(library, problem, device):
    xp = library()
    xp.from_numpy = lambda a: xp.as_tensor(a, device=device)
    xp.arange = functools.partial(xp.library.arange, device=device)
    run = xp.prepare(problem.loss, problem.variables, problem.data)
    return lambda: (run(), getattr(xp.library, device).synchronize())[0]


CONTENDERS = {
    "CEL": prepare_cel,
    "JAX": prepare_jax,
    "PyTorch": functools.partial(prepare_torch, libraries.Torch),
    "torch.compile": functools.partial(prepare_torch, libraries.Inductor),
}


# What this process has prepared to be timed.
prepared = []


def prepare(contender, name, small=False, device="cuda"):
    """Compiles, and gives the value, or None if the model is not written for the contender."""
    prepared.clear()
    if name == PHASE_CONTRAST:
        problem = phase_contrast_problem(16 if small else 128)[0]
    else:
        problem = build(name, small)
    if "torch" in contender.lower() and "torch" not in problem.peers:
        return None
    prepared.append(CONTENDERS[contender](problem, device))
    value, gradients = prepared[0]()
    if contender == "CEL":
        right, wanted = libraries.Cel().prepare(problem.loss, problem.variables, problem.data)()
        found = {key: np.asarray(gradient) for key, gradient in gradients.items()}
        error = difference(found | {"value": value}, wanted | {"value": right})
        assert error < 2e-3, f"it differs from the CPU by {error:.1e}"
    return float(value)


def measure():
    run = prepared.pop()
    times = [seconds(run) for _ in range(3)]
    while sum(times) < 0.3:
        times.append(seconds(run))
    return statistics.median(times)


def collect(deadline, jobs, names=(PHASE_CONTRAST, *MODELS), options=()):
    """Times by model and contender: NaN if it failed, and infinity if it has no such model.

    Compiling takes far longer than timing, so a batch compiles at once, and is timed in turn.
    """
    times, batch_size = {name: {} for name in names}, max(jobs // len(CONTENDERS), 1)

    def attempt(checker, name, who, function, *arguments):
        status, seen = checker.run(Check(name, None, function, arguments))
        if status != "ok":
            print(f"{who} fails on {name}: {seen.splitlines()[0]}\n", end="", flush=True)
        return seen if status == "ok" else math.nan

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(jobs) as pool:
        checkers = [stack.enter_context(Checker(120)) for _ in range(batch_size * len(CONTENDERS))]
        for first in range(0, len(names), batch_size):
            if time.monotonic() > deadline:
                break
            pairs = itertools.product(names[first : first + batch_size], CONTENDERS)
            runs = dict(zip(pairs, checkers, strict=False))
            futures = {
                (name, who): pool.submit(attempt, checker, name, who, prepare, who, name, *options)
                for (name, who), checker in runs.items()
            }
            values = {pair: future.result() for pair, future in futures.items()}
            for (name, who), value in values.items():
                if value is None or math.isnan(value):
                    times[name][who] = math.inf if value is None else math.nan
                # The peers may round products to TF32.
                elif abs(value / values[name, "CEL"] - 1) > 2e-2:
                    print(f"{who} gives {value} for {name}, and CEL {values[name, 'CEL']}")
                    times[name][who] = math.nan
                else:
                    times[name][who] = attempt(runs[name, who], name, who, measure)
    return times


def speedup(row):
    """Over the fastest peer that ran. It is NaN if none did, or if CEL did not."""
    peers = [t for who, t in row.items() if who != "CEL" and math.isfinite(t)]
    return min(peers, default=math.nan) / row.get("CEL", math.nan)


def report(times):
    """Prints the times, and returns whether both targets are met."""

    def cell(row, who):
        if who not in row:
            return "not reached"
        return {"nan": "failed", "inf": ""}.get(str(row[who]), f"{1e3 * row[who]:.3f}")

    print(f"{'milliseconds':28}", *(f"{who:>13}" for who in CONTENDERS), " peer / CEL")
    for name, row in times.items():
        print(
            f"{name:28}", *(f"{cell(row, who):>13}" for who in CONTENDERS), f"{speedup(row):11.2f}"
        )
    gallery = [speedup(row) for name, row in times.items() if name != PHASE_CONTRAST]
    found = {
        PHASE_CONTRAST: speedup(times[PHASE_CONTRAST]),
        "gallery": np.exp(np.log(gallery).mean()),
    }
    for name, target in TARGETS.items():
        print(f"{name}: {found[name]:.2f} times the fastest peer; the target is {target}")
    return all(found[name] >= target for name, target in TARGETS.items())

"""Value and gradient of the gallery's models, beside JAX, PyTorch and `torch.compile`."""

import math
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from gallery import MODELS, build, libraries
from launcher import STORE, launch
from measuring import seconds
from rows import Quantity, Row, Run, ratio_rows

LEAST_SECONDS = 0.6


def measure(xp, problem, quick, rival=math.inf):
    """The answer by name, the median time, and the time to the end of the first call."""
    start = time.perf_counter()
    run = xp.prepare(problem.loss, problem.variables, problem.data)
    value, gradients = run()
    first = time.perf_counter() - start
    times = [seconds(run), seconds(run)]
    # More calls could not make so slow a peer the fastest.
    if not quick and min(times) < 2 * rival:
        del times[0]
        while len(times) < 5 or sum(times) < LEAST_SECONDS:
            times.append(seconds(run))
    return {"value": float(value), **xp.arrays(gradients)}, statistics.median(times), first


def peers(name, quick, folder, threads):
    """Gives each peer's time, and saves its answer in the folder."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(STORE / "inductor")
    problem, times = build(name, quick), {}

    def record(peer, xp):
        rival = min(times.values(), default=math.inf)
        answer, times[peer], _ = measure(xp, problem, quick, rival)
        np.savez(Path(folder, peer), **answer)

    record("JAX", libraries.Jax())
    if "torch" in problem.peers:
        if not quick:  # It takes many seconds to compile, at any size.
            try:
                record("torch.compile", libraries.Inductor())
            except Exception as cause:
                print(f"torch.compile fails on {name}: {cause}".splitlines()[0], file=sys.stderr)
        record("PyTorch", libraries.Torch())
    return times


def difference(ours, theirs):
    """The largest relative difference, in the value or in a gradient."""
    norm = np.linalg.norm
    return np.max([norm(ours[name] - right) / norm(right) for name, right in theirs.items()])


def compare(name, quick, threads):
    ours, median, first = measure(libraries.Cel(), build(name, quick), quick)
    with tempfile.TemporaryDirectory() as folder:
        run = Run("suites.gallery:peers", (name, quick, folder), threads, packages=("g++",))
        times = launch(run, Path(folder), profile=False)
        error = np.min([difference(ours, np.load(Path(folder, f"{peer}.npz"))) for peer in times])
    # In f32, one ReLU that rounds to its other side moves the network's gradient by 6e-4.
    if not error < (1e-10 if MODELS[name].double else 2e-3):
        sys.exit(f"{name} differs from the nearest peer by {error:.1e}")
    return {
        "ratio": min(times.values()) / median,
        "times": {"CEL": median, **times},
        "compile_seconds": first - median,
    }


def rows(quick):
    runs = tuple(Run("suites.gallery:compare", (name, quick), label=name) for name in MODELS)
    compiling = Quantity(runs, "compile_seconds", combine=max)
    return [
        *ratio_rows("gallery", "peer / CEL", runs, least=2, mean=4),
        Row("gallery/compile", "slowest compile / 1 s", compiling, 1.0, False, 3),
    ]

"""Value and gradient of the gallery's models, beside JAX, PyTorch and `torch.compile`."""

import math
import os
import pkgutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

from cel._compile.peaks import measure_peaks
from gallery import MODELS, build, libraries
from gallery.memory import working_bytes
from gallery.work import least_work
from launcher import STORE, launch
from measuring import has_avx512, seconds
from rows import Quantity, Row, Run, ratio_rows

LEAST_SECONDS = 0.6
AVX2 = "x86-64-v3"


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


def peers(function, arguments, threads):
    """The launcher starts this function, and so the one that it names, in the peers' Python."""
    return pkgutil.resolve_name(function)(*arguments)


def among_peers(function, *arguments, **options):
    name = f"{function.__module__}:{function.__name__}"
    with tempfile.TemporaryDirectory() as cache:
        return launch(Run("suites.gallery:peers", (name, arguments), **options), Path(cache), False)


def time_peers(name, quick, folder):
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


def compare(name, quick, other_cpu, threads):
    """With `other_cpu`, CEL is also timed with code for that CPU."""
    problem, double = build(name, quick), MODELS[name].double
    ours, median, first = measure(libraries.Cel(), problem, quick)
    flops, moved = least_work(name, problem)
    peaks = measure_peaks(threads)
    limit, bound = peaks.limit(flops, moved, double)
    facts = {"share": limit / median, "bound": bound, "least_flops": flops, "least_bytes": moved}
    answers, times = [ours], {"CEL": median}
    if other_cpu:
        with mock.patch.dict(os.environ, CEL_CPU=other_cpu):
            answer, times[f"CEL for {other_cpu}"], _ = measure(libraries.Cel(), problem, quick)
        answers.append(answer)
    with tempfile.TemporaryDirectory() as folder:
        theirs = among_peers(time_peers, name, quick, folder, threads=threads, packages=("g++",))
        right = [np.load(Path(folder, f"{peer}.npz")) for peer in theirs]
        error = np.max([np.min([difference(a, b) for b in right]) for a in answers])
    # In f32, one ReLU that rounds to its other side moves the network's gradient by 6e-4.
    if not error < (1e-10 if double else 2e-3):
        sys.exit(f"{name} differs from the nearest peer by {error:.1e}")
    ratios = (min(theirs.values()) / time for time in times.values())
    return {
        **dict(zip(("ratio", "other_ratio"), ratios, strict=False)),
        "times": times | theirs,
        "compile_seconds": first - median,
        "facts": facts | {"peaks": peaks._asdict()},
    }


def weigh(name, quick, threads):
    """Nothing is timed, so the two processes run at once."""
    with ThreadPoolExecutor() as pool:
        # The allocator settings never give memory back, which would overstate JAX's needs.
        peer = pool.submit(among_peers, working_bytes, "Jax", name, quick, tuned=False)
        found = {"CEL": working_bytes("Cel", name, quick), "JAX": peer.result()}
    return {"ratio": found["CEL"] / found["JAX"], "facts": {"bytes": found}}


def rows(quick):
    def each(function, *options):
        return tuple(
            Run(f"suites.gallery:{function}", (n, quick, *options), label=n) for n in MODELS
        )

    other_cpu, mean = AVX2 if has_avx512() else "", statistics.geometric_mean
    runs = each("compare", other_cpu)
    compiling = Quantity(runs, "compile_seconds", combine=max)
    memory = Quantity(each("weigh"), "ratio", combine=mean)
    warps = {name: 4 for name in MODELS if name.startswith("registration")}
    table = [
        *ratio_rows("gallery", "peer / CEL", runs, least=2, mean=4, **warps),
        Row("gallery/compile", "slowest compile / 1 s", compiling, 1.0, False, 3),
        Row("gallery/memory", "CEL / JAX", memory, 1.0, False, 0.5),
    ]
    for name, combine, target in (("mean", mean, 4), ("least", min, 2)) if other_cpu else ():
        ratio = Quantity(runs, "other_ratio", combine=combine)
        table.append(Row(f"gallery/avx2/{name}", "peer / CEL for AVX2", ratio, 1.0, True, target))
    return table

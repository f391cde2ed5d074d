"""`cel.jit` beside the better of serial and threaded Numba, on the kernels of loop_kernels.py."""

import math
import os
import sys
import time
import types

import numpy as np

import cel
from measuring import seconds
from rows import Run, ratio_rows
from suites.loop_kernels import KERNELS

# Long enough for the threads of the last contender to stop spinning.
TURN_SECONDS = 0.25


def copied(arguments):
    return [x.copy() if isinstance(x, np.ndarray) else x for x in arguments]


def answer(function, arguments):
    function(*(fresh := copied(arguments)))
    return fresh


def agree(ours, theirs):
    return all(np.allclose(x, y, 1e-9, 1e-9) for x, y in zip(ours, theirs, strict=True))


def best_seconds(function, arguments, duration):
    fresh, best, end = copied(arguments), math.inf, time.perf_counter() + duration
    while best == math.inf or time.perf_counter() < end:
        for x, original in zip(fresh, arguments, strict=True):
            if isinstance(x, np.ndarray):
                x[...] = original
        best = min(best, seconds(lambda: function(*fresh)))
    return best


def compare(name, quick, threads):
    os.environ["NUMBA_NUM_THREADS"] = str(threads)
    import numba

    function, make, size, small_size = KERNELS[name]
    arguments = make(small_size if quick else size)
    rivals = {"CEL": cel.jit(function, strict=True), "Numba": numba.njit(function, fastmath=True)}
    if "prange" in function.__code__.co_names:
        scope = function.__globals__ | {"prange": numba.prange}
        marked = types.FunctionType(function.__code__, scope)
        rivals["prange"] = numba.njit(marked, fastmath=True, parallel=True)
    answers = {label: answer(rival, arguments) for label, rival in rivals.items()}
    if not agree(answers["CEL"], answers["Numba"]):
        sys.exit(f"{name} differs from serial Numba's")
    times = dict.fromkeys(rivals, math.inf)
    for label in [*rivals] * 2:
        turn = best_seconds(rivals[label], arguments, 0 if quick else TURN_SECONDS)
        times[label] = min(times[label], turn)
    peer = min(best for label, best in times.items() if label != "CEL")
    return {"ratio": peer / times["CEL"], "times": times}


def rows(quick):
    runs = tuple(
        Run("suites.loops:compare", (name, quick), tuned=False, needs=("numba",), label=name)
        for name in KERNELS
    )
    return ratio_rows("loops", "Numba / CEL", runs, least=0.9, mean=1.8)

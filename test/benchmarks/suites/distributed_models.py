"""Ranks against threads, on a time loop with a batch of shots and on a stencil with no batch."""

import json
import statistics
import sys

import numpy as np

from gallery import build, libraries
from gallery.problem import Problem, total_variation
from measuring import check, seconds
from suites.distributed import run_on_ranks


def denoising(quick: bool) -> Problem:
    def loss(xp, x, noisy):
        return xp.norm2(x - noisy) + 0.1 * total_variation(xp, x, range(3))

    shape = (51, 62, 57) if quick else (201, 250, 230)
    x, noisy = np.random.default_rng(0).random((2, *shape), np.float32)
    return Problem(loss, {"x": x}, {"noisy": noisy})


def cel(name: str, quick: bool, ranks: int, threads: int) -> dict[str, float]:
    return run_on_ranks("suites.distributed_models", name, int(quick), threads, ranks)


def _measure(name: str, quick: int, threads: int, ranks: int) -> None:
    comm = None
    if ranks > 1:
        from mpi4py.MPI import COMM_WORLD as comm
    xp = libraries.Cel()
    problem = denoising(quick) if name == "denoising" else build(name, quick)
    f = xp.expression(problem.loss, problem.variables, problem.data)
    objective = xp.compile(f, threads=threads, comm=comm, gather=False)
    point = {key: problem.variables[key][index].copy() for key, index in objective.shares.items()}

    def run():
        return objective.value_and_grad(**point)

    value, gradients = run()
    expected, wanted = xp.compile(f, threads=threads).value_and_grad(**problem.variables)
    check("value", value, expected)
    for key, index in objective.shares.items():
        check(key, gradients[key], wanted[key][index])
    run()
    median = statistics.median(seconds(run) for _ in range(31))
    if found := comm.gather(median) if comm else [median]:
        print(json.dumps({"seconds": max(found)}))


if __name__ == "__main__":
    _measure(sys.argv[1], *map(int, sys.argv[2:]))

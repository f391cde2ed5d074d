"""Ranks of this machine against one process."""

import json
import mmap
import os
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np

import models
from contender import Cel
from measuring import check, resident_bytes, seconds
from mpirun import ENVIRONMENT, mpirun
from rows import Quantity, Row, Run


def rows(quick: bool) -> list[Row]:
    def pca(shape, coils, sampling, penalised) -> tuple:
        shape = tuple(n // 4 for n in shape) if quick else shape
        return "phase_contrast", shape, coils, sampling, penalised

    def of(problem: tuple, ranks: int, key: str = "seconds") -> Quantity:
        threads = 2 if ranks == 1 else 1
        return Quantity((Run("suites.distributed:cel", (problem, ranks), threads),), key)

    table = []
    for name, problem in (
        ("pca", pca((128, 128, 128), 8, "last", False)),
        ("penalties", pca((96, 120, 80), 8, "last", True)),
        ("mask3d", pca((96, 120, 80), 8, "3d", True)),
        ("mask3d-32-coils", pca((80, 96, 64), 32, "3d", True)),
    ):
        speed = of(problem, 1), of(problem, 2)
        memory = of(problem, 4, "bytes"), of(problem, 1, "bytes")
        table.append(Row(f"mpi/{name}/speed", "2 threads / 2 ranks", *speed, True, 0.85))
        table.append(Row(f"mpi/{name}/memory", "rank of 4 / process", *memory, False, 0.35))
    for name in ("fwi", "denoising"):
        speed = (
            Quantity((Run("suites.distributed_models:cel", (name, quick, ranks), 3 - ranks),))
            for ranks in (1, 2)
        )
        table.append(Row(f"mpi/{name}/speed", "2 threads / 2 ranks", *speed, True, 0.85))
    return table


def cel(problem: list, ranks: int, threads: int) -> dict[str, float]:
    """One process does not use MPI."""
    from launcher import inputs

    folder = inputs((problem[0], tuple(problem[1]), *problem[2:]))
    return run_on_ranks("suites.distributed", folder, threads, ranks)


def run_on_ranks(module: str, *arguments: object) -> dict[str, float]:
    """Runs a module that prints its figures. The last argument is the number of ranks."""
    command, ranks = [sys.executable, "-m", module, *map(str, arguments)], arguments[-1]
    process = subprocess.run(
        command if ranks == 1 else mpirun(ranks) + command,
        cwd=Path(__file__).parents[1],
        env=os.environ | ENVIRONMENT,
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(process.stdout)


def _measure(folder: Path, threads: int, ranks: int) -> None:
    import cel

    comm = None
    if ranks > 1:
        from mpi4py.MPI import COMM_WORLD as comm
    variables, data, expected = (
        {file.stem: np.load(file, "r") for file in (folder / group).glob("*.npy")}
        for group in ("variables", "data", "expected")
    )
    # Pages of the compiler's code are no one's arrays.
    cel.compile(cel.norm2(cel.ft(cel.variable("x", (8, 8)))), comm=comm)
    before = resident_bytes("VmRSS")
    model = getattr(models, (folder / "model").read_text())
    f = Cel(model, variables, data, threads).expression()
    objective = cel.compile(f, threads=threads, comm=comm, gather=False)
    point = {name: np.array(variables[name][index]) for name, index in objective.shares.items()}
    # Copying a share out of a file also maps its neighbours' pages. Those in use come back.
    for array in [*variables.values(), *data.values()]:
        array.base.madvise(mmap.MADV_DONTNEED)

    def run():
        return objective.value_and_grad(**point)

    for _ in range(3):
        run()
    held = resident_bytes("VmRSS") - before
    value, gradients = run()
    check("value", value, expected["value"])
    for name, index in objective.shares.items():
        check(name, gradients[name], expected[name][index])
    median = statistics.median(seconds(run) for _ in range(31))
    found = comm.gather((median, held)) if comm else [(median, held)]
    if found:
        print(json.dumps(dict(zip(("seconds", "bytes"), np.max(found, 0), strict=True))))


if __name__ == "__main__":
    _measure(Path(sys.argv[1]), *map(int, sys.argv[2:]))

"""The runtime's overhead, the verifier's speed, and simulated efficiency on more cores."""

import json
import re
import subprocess
import sys

import numpy as np

import models
from contender import Cel
from launcher import ROOT, inputs
from measuring import check
from rows import Quantity, Row, Run

DEPTH = 8
# For one core to see another's counter change. Generous, even across sockets.
SIGNAL_SECONDS = 1e-6


def native(*arguments) -> dict[str, float]:
    build = ["cmake", "--build", ROOT / "build", "--target", "avop-bench"]
    subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
    command = [ROOT / "build/bin/avop-bench", *map(str, arguments)]
    return json.loads(subprocess.check_output(command))


def overhead(phases: int, width: int, dispatcher: bool, threads: int) -> dict[str, float]:
    return native("overhead", threads - dispatcher, phases, width, int(dispatcher))


def verifier(cores: int, operations: int, threads: int) -> dict[str, float]:
    return native("verify", cores, operations)


def replay(ops: list[tuple[str, int]], seconds, cores: int) -> float:
    """When a stream of ("run" or "nop", core) ends, if each run starts as soon as it may."""
    finished = [[0.0] * (DEPTH + 1) for _ in range(cores)]
    durations = iter(seconds)
    for kind, core in ops:
        time = finished[core][-1]
        if kind == "run":
            others = (times[-1 - DEPTH] for times in finished if times is not finished[core])
            time = max(time, max(others, default=0) + SIGNAL_SECONDS) + next(durations)
        finished[core].append(time)
    if next(durations, None) is not None:
        sys.exit("the schedule has fewer runs than were timed")
    return max(times[-1] for times in finished)


def simulation(problem: tuple, threads: int) -> dict[str, float]:
    """Times each operation on one thread, and replays those times in real schedules."""
    from cel import _native, _testing

    folder = inputs(problem)
    variables, data = (
        {file.stem: np.load(file) for file in (folder / group).glob("*.npy")}
        for group in ("variables", "data")
    )
    contender = Cel(getattr(models, (folder / "model").read_text()), variables, data, threads)
    contender.compile()
    check("value", contender.run()[0], np.load(folder / "expected/value.npy"))
    traces = [_testing.trace(contender.objective, **variables) for _ in range(5)]
    seconds = np.median([[event.seconds for event in trace] for trace in traces], axis=0)

    plan = _testing.streams(contender.expression(), cores=None)
    efficiencies = {}
    for cores in (2, 10, 64):
        text = _native.run_passes(plan, f"avop-schedule{{cores={cores} depth={DEPTH}}}")
        stream = text[text.index("avop.stream @evaluate") :]
        ops = [(kind, int(core)) for kind, core in re.findall(r"\.(run|nop) .*core (\d+)", stream)]
        efficiencies[f"on {cores}"] = seconds.sum() / (cores * replay(ops, seconds, cores))
    return efficiencies


def rows(quick: bool) -> list[Row]:
    def against_openmp(name: str, *arguments) -> Row:
        run = (Run("suites.avops:overhead", arguments),)
        theirs = Quantity(run, "openmp_seconds")
        return Row(f"avops/{name}", "CEL / omp parallel for", Quantity(run), theirs, False, 1.05)

    def verified(cores: int, operations: int) -> Quantity:
        return Quantity(
            (Run("suites.avops:verifier", (cores, operations // (10 if quick else 1))),)
        )

    def simulated(name: str, cores: int, shape: tuple, *options) -> Row:
        problem = ("phase_contrast", tuple(n // (4 if quick else 1) for n in shape), 8, *options)
        run = Run("suites.avops:simulation", (problem,), threads=1)
        share = Quantity((run,), f"on {cores}")
        return Row(f"avops/simulated/{name}{cores}", "SIMULATED efficiency", share, 1, True, 0.5)

    million = verified(10, 10**6)
    return [
        against_openmp("overhead", 1, 1024, False),
        against_openmp("overhead-phases", 16, 64, False),
        against_openmp("overhead-dispatcher", 16, 64, True),
        Row("avops/verify", "seconds", million, 1, False, 2),
        Row("avops/verify-64-cores", "seconds", verified(64, 10**6), 1, False, 2),
        Row(
            "avops/verify-linear", "ten million / million", verified(10, 10**7), million, False, 12
        ),
        *(simulated("pca-", cores, (128, 128, 128), "last", False) for cores in (10, 64)),
        *(simulated("3d-", cores, (96, 120, 80), "3d", True) for cores in (10, 64)),
    ]

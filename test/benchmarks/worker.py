"""Checks and times one contender on one problem, in a process of its own; prints JSON."""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np

import models
from contender import Cel, CelField, CelUnpruned
from peers import Jax, Torch
from yardsticks import Fftw, HandTuned

CONTENDERS = {c.__name__: c for c in (Cel, CelField, CelUnpruned, Fftw, HandTuned, Jax, Torch)}
TOLERANCE = 1e-4


def resident_bytes(field: str) -> int:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status[field].split()[0])


def seconds(call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def median_seconds(call) -> float:
    """Of at least five calls and one second."""
    times = []
    while len(times) < 5 or sum(times) < 1:
        times.append(seconds(call))
    return statistics.median(times)


def check(name: str, found, expected) -> None:
    if np.shape(found) != np.shape(expected):
        sys.exit(f"{name} has shape {np.shape(found)}, but NumPy's has {np.shape(expected)}")
    error = np.linalg.norm(np.asarray(found) - expected) / np.linalg.norm(expected)
    if not error < TOLERANCE:
        sys.exit(f"{name} differs from NumPy's by {error:.1e}")


def load(folder: Path, mmap_mode=None) -> dict[str, np.ndarray]:
    return {file.stem: np.load(file, mmap_mode) for file in sorted(folder.glob("*.npy"))}


def measure(contender: str, threads: int, folder: str, profile: bool) -> dict[str, float]:
    model = getattr(models, Path(folder, "model").read_text())
    variables, data = load(Path(folder, "variables")), load(Path(folder, "data"))
    instance = CONTENDERS[contender](model, variables, data, threads)

    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    loaded = resident_bytes("VmRSS")
    compile_seconds = seconds(instance.compile)
    for _ in range(2):
        instance.run()
    working_bytes = resident_bytes("VmHWM") - loaded

    results = instance.results()
    for name, expected in load(Path(folder, "expected"), "r").items():
        check(name, results.pop(name), expected)
    median = median_seconds(instance.run)
    if profile and isinstance(instance, Cel):
        print(instance.describe(), file=sys.stderr)
    return {"seconds": median, "compile_seconds": compile_seconds, "bytes": working_bytes}


def measure_denoising(threads: int, side: int, profile: bool) -> dict[str, float]:
    """The whole process's peak. The inputs are too large to store or to check in full."""
    from problems import huber_gradient, noise

    x, data = noise(np.random.default_rng(0), (2, side, side, side), np.float32)
    instance = Cel(models.denoising, {"x": x}, {"data": data}, threads)
    instance.compile()
    gradient = instance.results()["x"]
    peak = resident_bytes("VmHWM")
    # A slab's gradient is right except on the plane where it was cut.
    for slab, kept in ((np.s_[:3], np.s_[:2]), (np.s_[-3:], np.s_[-2:])):
        expected = 2 * (x[slab] - data[slab]) + huber_gradient(x[slab])
        check("x", gradient[kept], expected[kept])
    if profile:
        print(instance.objective.explain(), file=sys.stderr)
    return {"bytes": peak}


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    print(json.dumps((measure if "folder" in request else measure_denoising)(**request)))

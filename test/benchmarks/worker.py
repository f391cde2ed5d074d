"""Checks and times one contender on one problem, in a process of its own; prints JSON."""

import json
import pkgutil
import sys
from pathlib import Path

import numpy as np

import models
from contender import Cel, CelField, CelUnpruned
from measuring import check, median_seconds, reset_peak, resident_bytes, seconds
from peers import Jax, Torch
from yardsticks import Fftw, HandTuned

CONTENDERS = {c.__name__: c for c in (Cel, CelField, CelUnpruned, Fftw, HandTuned, Jax, Torch)}


def load(folder: Path, mmap_mode=None) -> dict[str, np.ndarray]:
    return {file.stem: np.load(file, mmap_mode) for file in sorted(folder.glob("*.npy"))}


def measure(contender: str, threads: int, folder: str, profile: bool) -> dict[str, float]:
    model = getattr(models, Path(folder, "model").read_text())
    variables, data = load(Path(folder, "variables")), load(Path(folder, "data"))
    instance = CONTENDERS[contender](model, variables, data, threads)

    reset_peak()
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


def call(function: str, arguments: list, threads: int) -> dict[str, float]:
    return pkgutil.resolve_name(function)(*arguments, threads=threads)


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    print(json.dumps((measure if "folder" in request else call)(**request)))

"""Runs checks in other processes, since a fault spoils every later call of its process."""

import contextlib
import ctypes
import functools
import itertools
import os
import threading
from collections.abc import Callable
from typing import NamedTuple

from tqdm import tqdm

from differential.runner import Case, Runner
from differential.sandbox import Failure
from differential.trial import Trial
from gallery import MODELS

from . import agreement, plans, stand_in

# The shared memory of a block, by the target whose plans are assembled with it.
SHARED_BYTES = {"sm_75": 48 << 10, "sm_90": 227 << 10}
GROUPS = ("programs", "gallery", "solvers", "ptxas", "traffic")
HANG_SECONDS = 900


class Check(NamedTuple):
    name: str
    # That of the stand-in, or None for the machine's GPU.
    shared_bytes: int | None
    # None for a program of test/differential, whose one argument is its case.
    function: Callable | None
    arguments: tuple

    def __str__(self):
        return self.name + (f" at {self.shared_bytes >> 10} KB" if self.shared_bytes else "")


def name_gpu():
    """None if there is no GPU. This loads the driver, so it is for a process of its own."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    name = ctypes.create_string_buffer(256)
    if hasattr(driver, "standInCount") or driver.cuInit(0) or driver.cuDeviceGetName(name, 256, 0):
        return None
    return name.value.decode()


def checks_of(group, seeds=(), has_gpu=False):
    devices = [None] if has_gpu else list(SHARED_BYTES.values())
    if group == "programs":
        for seed in seeds:
            device, index = devices[seed // 2 % len(devices)], seed // 2
            if seed % 2:
                yield Check(f"programs/{seed}", device, agreement.random_model, (index,))
            else:
                yield Check(f"programs/{seed}", device, None, (Case.of(index, "tiny"),))
    if group == "gallery":
        for device, name in itertools.product(devices, MODELS):
            scale = 1 if device == devices[-1] else agreement.SCALES[-1]
            yield Check(f"gallery/{name}", device, agreement.gallery_model, (name, scale))
    if group == "solvers":
        for device, *options in itertools.product(
            devices, agreement.SOLVES, ("float32", "float64")
        ):
            yield Check("/".join([group, *options]), device, agreement.solve, tuple(options))
    if group == "ptxas" and plans.find_ptxas():
        for (target, device), name in itertools.product(SHARED_BYTES.items(), MODELS):
            yield Check(f"ptxas/{name}/{target}", device, plans.gallery_kernels, (name, target))
    if group == "traffic":
        yield Check("traffic/phase_contrast", SHARED_BYTES["sm_90"], plans.phase_contrast, ())


class Worker(Trial):
    def __init__(self, shared_bytes, reference):
        if shared_bytes:
            os.environ["STAND_IN_SHARED_BYTES"] = str(shared_bytes)
            stand_in.load()
        # Its usual lock is a semaphore, which a process that is killed would leak.
        tqdm.set_lock(threading.RLock())
        super().__init__(reference, "cuda")

    def apply(self, function, *arguments):
        return function(*arguments)


class Checker(contextlib.ExitStack):
    """Keeps a process for each device, until a check fails in it."""

    def __init__(self, hang_seconds=HANG_SECONDS):
        super().__init__()
        self.runners, self.hang_seconds = {}, hang_seconds

    def run(self, check):
        """Gives "ok", "failed", or why a program says nothing, and then what was seen."""
        if check.shared_bytes not in self.runners:
            trial = functools.partial(Worker, check.shared_bytes)
            runner = Runner("interpreter", hang_seconds=self.hang_seconds, trial=trial)
            self.runners[check.shared_bytes] = self.enter_context(contextlib.closing(runner))
        runner = self.runners[check.shared_bytes]
        if not check.function:
            outcome = runner.run(*check.arguments)
            if outcome.failed:
                return "failed", f"{outcome.kind}: {outcome.detail}\n{outcome.program}"
            return outcome.kind, outcome.detail
        try:
            return "ok", runner.sandbox.call("apply", check.function, *check.arguments)
        except Failure as failure:
            runner.close()
            return "failed", ": ".join(failure.args)

"""Checks of full-size plans, which need the stand-in's counts and NVIDIA's assembler."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

import cel
import models
import problems
from gallery import build
from gallery.libraries import Cel
from gallery.problem import Problem

from . import stand_in
from .agreement import answer, within

MOST_LAUNCHES, MOST_BYTES, MOST_SPILLED = 10, 1.5e9, 256
REGISTERS_PER_BLOCK, MOST_THREADS = 65536, 1024


class Assembled(NamedTuple):
    name: str
    spilled: int
    registers: int


def find_ptxas():
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    return shutil.which("ptxas") or shutil.which("ptxas", path=toolkit)


def assemble(file, target):
    command = [find_ptxas(), "-v", f"-arch={target}", file, "-o", file.with_suffix(".cubin")]
    result = subprocess.run(command, capture_output=True, text=True)
    assert not result.returncode, f"ptxas refuses the module for {target}: {result.stderr}"
    pattern = r"entry function '(.*?)'.*?(\d+) bytes spill stores.*?Used (\d+) registers"
    found = re.findall(pattern, result.stderr, re.DOTALL)
    kernels = [Assembled(name, int(spilled), int(used)) for name, spilled, used in found]
    headers = dict(re.findall(r"\.entry ([\w$]+)([^{]*)", file.read_text()))
    assert len(kernels) == len(headers), f"ptxas's report was not understood: {result.stderr}"
    for kernel in kernels:
        fits = (
            "ntid" in headers[kernel.name] or kernel.registers * MOST_THREADS <= REGISTERS_PER_BLOCK
        )
        assert fits, f"{kernel.name} has {kernel.registers} registers, and no bound on its threads"
    return kernels


@contextlib.contextmanager
def assembling(target):
    """Gives a list that holds, after the block, the kernels that were loaded in it."""
    kernels = []
    with tempfile.TemporaryDirectory() as folder:
        with mock.patch.dict(os.environ, STAND_IN_DUMP=folder):
            yield kernels
        if find_ptxas():
            kernels += (k for file in Path(folder).glob("*.ptx") for k in assemble(file, target))
            assert kernels, "no kernel was loaded"


def summarise(kernels):
    spilled, registers = max(k.spilled for k in kernels), max(k.registers for k in kernels)
    return f"{len(kernels)} kernels, with up to {registers} registers and {spilled} bytes spilled"


def compile_problem(problem):
    return cel.compile(
        Cel().expression(problem.loss, problem.variables, problem.data), device="cuda"
    )


def gallery_kernels(name, target, small=False):
    with assembling(target) as kernels:
        compile_problem(build(name, small))
    return summarise(kernels)


def phase_contrast_problem(size=128, coils=8):
    """The problem, and NumPy's answer."""
    scan = problems.phase_contrast((size,) * 3, coils, "last", penalised=False)
    return Problem(models.phase_contrast, scan.variables, scan.data), scan.expected


def phase_contrast(size=128, coils=8):
    """The limits are those of the default size."""
    problem, expected = phase_contrast_problem(size, coils)
    with assembling("sm_90") as kernels:
        objective = compile_problem(problem)
    # The first call also prepares the parameters.
    answer(objective, problem.variables)
    with stand_in.counting() as counts:
        found = answer(objective, problem.variables)
    seen = (
        f"{within(1e-3, found, expected | {'value': np.array(expected['value'])})}; "
        f"{counts['launches']} launches move {counts['distinct_bytes'] / 1e9:.2f} GB, "
        f"in accesses of {counts['global_bytes'] / 1e9:.2f} GB; "
        + (summarise(kernels) if kernels else "spills are unknown without ptxas")
    )
    assert counts["launches"] <= MOST_LAUNCHES, f"over {MOST_LAUNCHES} launches: {seen}"
    assert counts["distinct_bytes"] < MOST_BYTES, f"over {MOST_BYTES / 1e9} GB: {seen}"
    assert all(k.spilled < MOST_SPILLED for k in kernels), f"too much is spilled: {seen}"
    return seen

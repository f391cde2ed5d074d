"""Compares one program after another with the reference. It runs in a sandbox."""

import gc
import math
import os
import pkgutil

import numpy as np

from . import compiled, inputs, shrinking
from .generator import Generator


def distance(found, wanted):
    """The largest relative error, and where it is."""
    worst = 0.0, ""
    for name, right in wanted.items():
        got = np.asarray(found[name])
        if got.shape != right.shape or (got.dtype.kind == "c") != (right.dtype.kind == "c"):
            return math.inf, f"{name} is {got.dtype}{got.shape}, not {right.dtype}{right.shape}"
        error = np.abs(got - right * 1.0).max() / max(np.abs(right).max(), 0.1)
        worst = max(worst, (math.inf if np.isnan(error) else float(error), name))
    return worst


class Trial:
    """`generate` or `load` sets the program and what it should give, and `judge` compiles it."""

    def __init__(self, reference, device="cpu"):
        os.environ["CEL_CACHE_DIR"] = ""
        self.reference, self.device = pkgutil.resolve_name(reference), device
        gc.freeze()

    def generate(self, seed, size, cpu):
        inputs.normal.cache_clear()
        reference = self.reference()
        self.program = Generator(seed, size, reference).program(cpu)
        self.wanted = reference.results(self.program)
        return self.program

    def load(self, program):
        self.program, self.wanted = program, self.expected(program)

    def expected(self, program, noise=0.0):
        return self.reference(noise).run(program.lines).results(program)

    def simpler(self, program):
        return shrinking.simpler(program, self.reference().run(program.lines))

    def judge(self):
        """Gives "ok", "unstable" or "mismatch", and a detail."""
        gc.collect()  # A scope is a cycle, and holds large arrays.
        tolerance, noise = (1e-3, 3e-7) if self.program.single else (1e-9, 1e-14)
        if not all(np.isfinite(a).all() for a in self.wanted.values()):
            return "unstable", "the reference is not finite"
        error, where = distance(compiled.results(self.program, self.device), self.wanted)
        detail = f"{where} by {error:.2g}"
        if error <= tolerance:
            return "ok", detail
        shaken, _ = distance(self.expected(self.program, noise), self.wanted)
        return "unstable" if shaken > tolerance / 10 else "mismatch", detail

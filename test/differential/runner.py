"""Turns a seed into a case, and a case into an outcome, shrinking the program if it fails."""

import dataclasses
import functools
import importlib.util
import time

from numpy._core._multiarray_umath import __cpu_features__

from .program import Program
from .sandbox import CONTEXT, Failure, Sandbox
from .trial import Trial

REFERENCES = {
    "peers": "differential.peers:Peers",
    "interpreter": "differential.interpreted:Interpreted",
}
CPUS = {"host": "", "x86-64-v3": "x86-64-v3", "x86-64": "x86-64", "512-bit": ",bits=512"}
# Seeds go round these cycles, whose lengths are coprime, so the shares hold in any long run.
SIZE_CYCLE = ["tiny", "medium", "tiny", "tiny"] * 5
SIZE_CYCLE[-1] = "large"
CPU_CYCLE = ["x86-64-v3", "host", "x86-64-v3", "x86-64", "x86-64-v3", "512-bit", "x86-64-v3"]
# The planner's size thresholds are divided by these, so small programs take large ones' paths.
SCALE_CYCLES = {"tiny": (1, 1024, 16384), "medium": (1, 16, 256), "large": (1, 1, 8)}
# An ill-conditioned program, and one that is too slow on the reference, say nothing about CEL.
PASSING = ("ok", "unstable", "no reference")


def best_reference():
    return "peers" if all(map(importlib.util.find_spec, ("torch", "pywt"))) else "interpreter"


def host_runs(cpu):
    return cpu != "x86-64-v3" or (__cpu_features__["AVX2"] and __cpu_features__["FMA3"])


@dataclasses.dataclass(frozen=True)
class Case:
    seed: int
    size: str
    cpu: str
    scale: int

    @classmethod
    def of(cls, seed, size=None, cpu=None, scale=None):
        """The seed chooses whatever is not given."""
        usual = CPU_CYCLE[seed % len(CPU_CYCLE)]
        cpu = cpu or (usual if host_runs(usual) else "host")
        size = size or SIZE_CYCLE[seed % len(SIZE_CYCLE)]
        return cls(seed, size, cpu, scale or SCALE_CYCLES[size][seed % 3])

    @property
    def target(self):
        return CPUS[self.cpu] + (f",scale={self.scale}" if self.scale > 1 else "")

    def __str__(self):
        choices = f"--size {self.size} --cpu {self.cpu} --scale {self.scale}"
        return f"--first {self.seed} --count 1 {choices}"


@dataclasses.dataclass(frozen=True)
class Outcome:
    case: Case
    kind: str
    detail: str
    program: Program | None = None

    @property
    def failed(self):
        return self.kind not in PASSING

    def __str__(self):
        return f"{self.case}: {self.kind}: {self.detail}\n{self.program or ''}".rstrip()


class Runner:
    """Programs share a process until one fails, as a new process costs more than most programs."""

    def __init__(self, reference, shrink_seconds=15, hang_seconds=120, trial=Trial):
        name = REFERENCES[reference]
        CONTEXT.set_forkserver_preload([Trial.__module__, name.partition(":")[0]])
        self.sandbox = Sandbox(functools.partial(trial, name), hang_seconds)
        self.shrink_seconds = shrink_seconds

    def close(self):
        self.sandbox.close()

    def run(self, case):
        try:
            program = self.sandbox.call("generate", case.seed, case.size, case.target)
        except Failure as failure:
            kind, detail = failure.args
            return Outcome(case, "no reference" if kind == "hang" else f"reference {kind}", detail)
        outcome = Outcome(case, *self.judge(), program)
        if outcome.failed and outcome.kind != "hang":
            return self.shrink(outcome)
        return outcome

    def judge(self):
        try:
            kind, detail = self.sandbox.call("judge")
        except Failure as failure:
            kind, detail = failure.args
        if kind not in PASSING:
            self.sandbox.close()  # Wrong code may have damaged the heap.
        return kind, detail

    def shrink(self, outcome):
        end = time.monotonic() + self.shrink_seconds
        untried = self.sandbox.call("simpler", outcome.program) if self.shrink_seconds else []
        while untried and time.monotonic() < end:
            program = untried.pop(0)
            try:
                self.sandbox.call("load", program)
            except Failure:  # The change made the program invalid.
                continue
            kind, detail = self.judge()
            if kind == outcome.kind:
                outcome = Outcome(outcome.case, kind, detail, program)
                untried = self.sandbox.call("simpler", program)
        return outcome

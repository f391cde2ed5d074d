"""Each kernel's measured time, beside the work and the lines that the plan gives for it."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from .peaks import measure_peaks

_SEGMENT = re.compile(r" *(\S+):")
_KERNEL = re.compile(
    r" +(?P<name>\S+): [^;]*; (?:(?P<calls>\d+) calls?|\d+ blocks? of \d+ threads), "
    r"up to (?P<size>\S+) (?P<unit>[KM])iB moved[^;]*, (?P<flops>\S+) flops(?:; at (?P<lines>.*))?"
)


class _Timing(NamedTuple):
    kernel: str
    calls: int
    seconds: float


class KernelTime(_Timing):
    """The tuple (kernel, calls, seconds). Its other attributes also cover all of the calls.

    The machine's limit is measured when `share` or `bound` is first read. A GPU's is not, so
    there they are NaN and empty.
    """

    lines = ""
    flops = 0.0
    bytes = 0.0
    _threads: int | None = 1
    _busy, _double = 1, False

    def _limit(self) -> tuple[float, str]:
        if self._threads is None:
            return math.nan, ""
        return measure_peaks(self._threads).limit(self.flops, self.bytes, self._double)

    @property
    def share(self) -> float:
        """The least time that the machine needs for this work, over the time that it took."""
        return self._limit()[0] * self._busy / self.seconds if self.seconds else 0.0

    @property
    def bound(self) -> str:
        """What sets that least time: "flops" or "memory"."""
        return self._limit()[1]


class Profile(list[KernelTime]):
    """A list that prints as a table."""

    def __repr__(self) -> str:
        width = max(len(name) for name in ["kernel", *(row.kernel for row in self)])
        total = sum(row.seconds for row in self) or 1
        lines = [f"{'kernel':{width}}   calls  thread ms  of all  of the limit  lines"]
        lines += (
            f"{row.kernel:{width}} {row.calls:7} {1e3 * row.seconds:10.3f} "
            f"{row.seconds / total:7.0%} {f'{row.share:.0%}' if row.bound else '':>6} "
            f"{row.bound:6}  {row.lines}".rstrip()
            for row in self
        )
        return "\n".join(lines)


def annotate(
    timings: Iterable[tuple[str, int, float]], plan: str, threads: int | None, double: bool
) -> Profile:
    """`plan` is the text of `explain`, and a GPU has no `threads`. The slowest comes first."""
    listed, prefix = {}, ""
    for line in plan.split("\n"):
        if segment := _SEGMENT.fullmatch(line):
            prefix = f"{segment[1]}."
        elif kernel := _KERNEL.fullmatch(line):
            listed[prefix + kernel["name"]] = kernel

    rows = [KernelTime(*timing) for timing in timings]
    for row in rows:
        row._threads, row._double = threads, double
        if kernel := listed.get(row.kernel):
            calls = int(kernel["calls"] or 1)  # On a GPU, one launch runs all the blocks.
            runs, unit = row.calls / calls, 2**10 if kernel["unit"] == "K" else 2**20
            row.flops, row.bytes = (
                runs * float(kernel["flops"]),
                runs * float(kernel["size"]) * unit,
            )
            row.lines, row._busy = kernel["lines"] or "", min(threads or 1, calls)
    return Profile(sorted(rows, key=lambda row: -row.seconds))

"""How fast this machine computes and moves memory, as measured with two small programs."""

import functools
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.expression import Expression
from .._core.leaves import variable
from .._core.native import native
from .devices import CPU
from .program import emit_fields

# Enough independent multiply-adds to hide their latency, and few enough for 16 registers.
_CHAINS, _LINKS = 10, 16
_STREAM_BYTES = 64 << 20


class Peaks(NamedTuple):
    flops: float  # A second, in f32.
    bytes: float  # A second, read and written.

    def limit(self, flops: float, moved: float, double: bool) -> tuple[float, str]:
        """The least seconds for this work, and what sets them."""
        return max((flops * (1 + double) / self.flops, "flops"), (moved / self.bytes, "memory"))


def _aligned(count: int) -> Array:
    """Unlike `empty`, this gives its memory back."""
    raw = np.empty(4 * count + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][: 4 * count].view(np.float32)


def _least_seconds(y: Expression, threads: int, calls: int) -> float:
    program = CPU.load(*emit_fields(y), threads)
    argument, result = _aligned(y.size), _aligned(y.size)
    argument.fill(0.5)
    # Timed as kernels are, which leaves out waking the threads.
    profiles = (native(program.profile, [argument], [result]) for _ in range(calls))
    return min(sum(seconds for *_, seconds in rows) for rows in profiles) / threads


@functools.cache
def measure_peaks(threads: int) -> Peaks:
    x = variable("x", min(threads, 32) << 18, np.float32)
    chains = [x + k for k in range(1, _CHAINS + 1)]
    for _ in range(_LINKS):
        chains = [y * x + x for y in chains]
    flops = x.size * (2 * _CHAINS * (_LINKS + 1) - 1)
    computing = _least_seconds(functools.reduce(Expression.__add__, chains), threads, 20)
    moving = _least_seconds(2 * variable("x", _STREAM_BYTES // 4, np.float32), threads, 8)
    return Peaks(flops / computing, 2 * _STREAM_BYTES / moving)

"""How every contender is checked, timed and weighed."""

import statistics
import sys
import time
from pathlib import Path

import numpy as np

TOLERANCE = 1e-4


def resident_bytes(field: str) -> int:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status[field].split()[0])


def reset_peak() -> None:
    """VmHWM starts again from the present size."""
    Path("/proc/self/clear_refs").write_text("5")


def has_avx512() -> bool:
    return "avx512f" in Path("/proc/cpuinfo").read_text()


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

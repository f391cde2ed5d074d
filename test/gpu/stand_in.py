"""Loads the stand-in driver into this process, and reads its counts."""

import contextlib
import ctypes
import functools
from collections import Counter
from pathlib import Path

LIBRARY = Path(__file__).parents[2] / "build/test/gpu/libcuda.so.1"
COUNTS = (
    *("launches", "graph_launches", "modules", "waits", "allocations", "live_bytes"),
    *("instructions", "global_bytes", "distinct_bytes", "shared_bytes"),
    *(
        f"{kind}_{unit}"
        for kind in ("to_device", "to_host", "on_device", "fill")
        for unit in ("copies", "bytes")
    ),
)


@functools.cache
def load():
    """Once this is called, whatever opens libcuda.so.1 in this process gets the stand-in."""
    library = ctypes.CDLL(str(LIBRARY))
    library.standInCount.restype = ctypes.c_uint64
    library.standInLastError.restype = ctypes.c_char_p
    library.standInFailLaunch.argtypes = [ctypes.c_uint64]
    return library


def count(name):
    """The total so far. What kernels do is counted when they run, which needs a wait."""
    if name not in COUNTS:
        raise KeyError(name)
    return load().standInCount(name.encode())


@contextlib.contextmanager
def counting():
    """Gives a mapping that holds, after the block, what the block added to each count."""
    before = {name: count(name) for name in COUNTS}
    added = Counter()
    yield added
    added.update({name: count(name) - before[name] for name in COUNTS})


def last_error():
    return load().standInLastError().decode()


def clear_fault():
    """A fault fails every later call, as on a GPU, until this is called."""
    load().standInClearFault()


def fail_launch(after=0):
    """Makes a launch fail when it runs, after the given number of good ones."""
    load().standInFailLaunch(after)

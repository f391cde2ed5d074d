"""Checks the CUDA back end, on the GPU if there is one and otherwise on the stand-in driver.

  programs  random programs, against the CPU
  gallery   each gallery model at its small size, against the CPU
  solvers   each solver in both precisions, against the CPU
  ptxas     each full-size gallery model's kernels for sm_75 and sm_90, if ptxas is installed
  traffic   the launches, bytes and spills of the phase-contrast model, counted by the stand-in
  bench     times beside JAX, PyTorch and torch.compile, only on a GPU

The stand-in has 48 KB of shared memory for half of the random programs and 227 KB for the rest,
and runs the gallery and the solvers with each. Any failure makes the status 1.
"""

import argparse
import collections
import math
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from . import benchmarks, bundle
from .checking import GROUPS, Checker, checks_of, name_gpu
from .plans import find_ptxas


def parse_options():
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "tools/dev gpu-check", None, __doc__, formatter_class=formatter
    )
    add = parser.add_argument
    add("names", nargs="*", help="groups, or checks such as gallery/tgv (default: all)")
    add("--count", type=int, default=1000, help="how many random programs (default: 1000)")
    add("--first", type=int, default=0, help="the first one's number (default: 0)")
    cores = min(len(os.sched_getaffinity(0)), 12)
    add("--jobs", type=int, default=cores, help="default: one for each core, up to 12")
    add("--minutes", type=float, default=math.inf, help="start no benchmark after this long")
    add("--stand-in", action="store_true", help="use the stand-in even if there is a GPU")
    add(
        "--bundle",
        type=Path,
        metavar="DIR",
        help="write a folder that `python3 DIR` runs elsewhere",
    )
    return parser, parser.parse_args()


def run_checks(checks, jobs):
    """Prints each result but those of random programs that pass. Returns whether all pass."""
    # The slowest come last in the list, and must start first.
    waiting, tallies = reversed(checks), collections.defaultdict(collections.Counter)

    def work():
        with Checker() as checker:
            for check in waiting:
                status, seen = checker.run(check)
                group = check.name.partition("/")[0]
                tallies[group][status] += 1
                if status == "failed" or group != "programs":
                    print(f"{status:7}{check}: {seen}\n", end="", flush=True)

    with ThreadPoolExecutor(jobs) as pool:
        try:
            for job in [pool.submit(work) for _ in range(jobs)]:
                job.result()
        finally:
            collections.deque(waiting, maxlen=0)  # After Ctrl-C, leave the jobs nothing to do.
    for group, tally in tallies.items():
        print(f"{group}:", ", ".join(f"{count} {status}" for status, count in tally.most_common()))
    return not any(tally["failed"] for tally in tallies.values())


def main():
    parser, options = parse_options()
    if options.bundle:
        return bundle.write(options.bundle)
    deadline = time.monotonic() + 60 * options.minutes
    with ProcessPoolExecutor(1) as pool:
        gpu = None if options.stand_in else pool.submit(name_gpu).result()

    seeds = range(options.first, options.first + options.count)
    known = [check for group in GROUPS for check in checks_of(group, seeds, bool(gpu))]
    names, chosen = options.names or [*GROUPS, "bench"], []
    for name in dict.fromkeys(names):
        found = [check for check in known if f"{check.name}/".startswith(f"{name}/")]
        if not found and name not in (*GROUPS, "bench"):
            parser.error(f"no check is named {name}")
        chosen += found

    print(
        f"Running on {gpu}." if gpu else "Running on the stand-in driver, not on a GPU.", flush=True
    )
    if "ptxas" in names and not find_ptxas():
        print("ptxas is not installed, so no kernel is assembled.")
    if "bench" in names and not gpu:
        print("The benchmarks need a GPU, so nothing is timed.")
    # Threads that spin would take the cores from the other jobs.
    os.environ |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}
    passed = run_checks(chosen, options.jobs)
    if "bench" in names and gpu:
        passed &= benchmarks.report(benchmarks.collect(deadline, options.jobs))
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())

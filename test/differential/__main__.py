"""Compiles random programs and compares them with a reference. Each failure is shrunk and printed
with the options that repeat it, and makes the status 1."""

import argparse
import collections
import contextlib
import itertools
import math
import os
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from .builder import SIZES
from .runner import CPUS, REFERENCES, Case, Runner, best_reference, host_runs


def parse_options():
    parser = argparse.ArgumentParser("tools/dev soak", description=__doc__)
    add = parser.add_argument
    add("--count", type=int, help="how many programs (default: 200, unless a time is given)")
    limit = parser.add_mutually_exclusive_group().add_argument
    limit("--seconds", type=float, default=math.inf, help="start no program after this long")
    limit("--minutes", type=float)
    add(
        "--first", type=int, default=random.randrange(10**9), help="the first seed (default: fresh)"
    )
    add("--size", choices=SIZES, help="default: 70%% tiny, 25%% medium and 5%% large")
    add("--cpu", choices=CPUS, help="default: x86-64-v3 for four seeds in seven")
    add("--scale", type=int, help="divide the planner's size thresholds (default: by the seed)")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="default: one for each core")
    add("--reference", choices=REFERENCES, default="peers", help="default: PyTorch and PyWavelets")
    add(
        "--shrink", type=float, default=15, metavar="SECONDS", help="for each failure (default: 15)"
    )
    add("--show", action="store_true", help="print every program")
    options = parser.parse_args()
    if not host_runs(options.cpu):
        parser.error(f"this machine cannot run code for {options.cpu}")
    if options.minutes is not None:
        options.seconds = 60 * options.minutes
    if options.count is None and options.seconds == math.inf:
        options.count = 200
    return options


def switch_to_peers():
    """Starts again in the benchmarks' environment, with its allocator settings."""
    from launcher import ALLOCATOR, peer_python

    python = peer_python(("PyWavelets",))
    if python == sys.executable:
        sys.exit(f"{python} lacks PyTorch or PyWavelets; try --reference interpreter")
    os.execve(python, [python, "-m", __package__, *sys.argv[1:]], os.environ | ALLOCATOR)


def soak(options):
    """The outcomes so far, when the seeds or the time run out or at Ctrl-C."""
    seeds = itertools.islice(itertools.count(options.first), options.count)
    end, stop, outcomes = time.monotonic() + options.seconds, threading.Event(), []

    def work():
        with contextlib.closing(Runner(options.reference, options.shrink)) as runner:
            for seed in seeds:
                outcome = runner.run(Case.of(seed, options.size, options.cpu, options.scale))
                outcomes.append(outcome)
                if outcome.failed or options.show:
                    print(f"{outcome}\n", end="", flush=True)
                if len(outcomes) % 500 == 0:
                    print(f"{len(outcomes)} programs so far", flush=True)
                if stop.is_set() or time.monotonic() > end:
                    return

    with ThreadPoolExecutor(options.jobs) as pool, contextlib.suppress(KeyboardInterrupt):
        try:
            for job in [pool.submit(work) for _ in range(options.jobs)]:
                job.result()
        finally:
            stop.set()
    return outcomes


def summarise(outcomes):
    for field in ("size", "cpu", "scale"):
        groups = collections.defaultdict(list)
        for outcome in outcomes:
            groups[getattr(outcome.case, field)].append(outcome)
        for value, group in sorted(groups.items()):
            print(f"{field:6}{value:<10}{tally(group)}")
    print(f"{'all':16}{tally(outcomes)}")
    if failed := sorted(outcome.case.seed for outcome in outcomes if outcome.failed):
        print("Failing seeds:", *failed)


def tally(outcomes):
    counts = collections.Counter(outcome.kind for outcome in outcomes).most_common()
    return f"{len(outcomes):6}: " + ", ".join(f"{count} {kind}" for kind, count in counts)


def main():
    options = parse_options()
    if options.reference == "peers" and best_reference() != "peers":
        switch_to_peers()
    # Threads that spin would take the cores from the other jobs.
    os.environ |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}
    print(f"Seeds from {options.first}, against the {options.reference}", flush=True)
    outcomes = soak(options)
    summarise(outcomes)
    return int(any(outcome.failed for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())

"""What a profile says of each kernel, beyond its time."""

import pickle
import re

import numpy as np
import pytest

import cel
from cel._compile import peaks, profile

PLAN = """\
rank 0 of 2 holds:
loop of 30 steps, with 30 checkpoints, so 30 steps in all:
  step:
    evaluate, on each call:
      map: 3 x for 16 { ft128 map }; 16 calls, up to 2.0 MiB moved, 266 KiB for each core, \
1.25e+09 flops; at model.py:12,14-16 a; at b, 7 flops.py:3
    buffers: up to 0 KiB prepared, 0 KiB temporary before reuse
after:
  evaluate, on each call:
    map: map; 1 call, up to 1000 KiB moved, 0 flops
"""
TIMINGS = [("after.map", 1, 0.002), ("step.map", 480, 1.5), ("unlisted", 1, 0.0)]


@pytest.fixture
def machine(monkeypatch):
    monkeypatch.setattr(profile, "measure_peaks", lambda threads: peaks.Peaks(1e11, 1.024e9))


@pytest.mark.parametrize("double", [False, True])
def test_the_plan_gives_the_work_of_all_calls(machine, double):
    step, after, unlisted = profile.annotate(TIMINGS, PLAN, 2, double)
    assert (step.flops, step.bytes) == (30 * 1.25e9, 60 * 2**20)
    assert step.lines == "model.py:12,14-16 a; at b, 7 flops.py:3"
    assert (step.share, step.bound) == (pytest.approx(1 if double else 0.5), "flops")
    # Its one call runs on one thread.
    assert (after.share, after.bound, after.lines) == (pytest.approx(0.5), "memory", "")
    assert (unlisted.share, unlisted.lines) == (0, "")


def test_it_is_a_list_of_triples_that_prints_as_a_table(machine):
    rows = profile.annotate(TIMINGS, PLAN, 2, False)
    assert rows == [TIMINGS[i] for i in (1, 0, 2)]
    assert rows[1]._asdict() == {"kernel": "after.map", "calls": 1, "seconds": 0.002}
    assert str(pickle.loads(pickle.dumps(rows))) == str(rows)
    assert re.search(r"\nstep.map +480 +1500.000 +100% +50% flops +model.py:12,", str(rows))
    assert str(profile.Profile()).startswith("kernel")


def test_the_peaks_are_measured_once():
    found = peaks.measure_peaks(1)
    assert min(found) > 0
    assert peaks.measure_peaks(1) is found


def test_a_model_has_its_flops_and_lines():
    a = cel.variable("a", (64, 48), np.float32)
    product = a @ np.ones((48, 32))
    rows = cel.compile(cel.norm2(product)).profile(a=np.ones(a.shape))
    assert sum(row.flops for row in rows) == pytest.approx(4 * 64 * 48 * 32, rel=0.2)
    assert sum(row.bytes for row in rows) >= 2 * 4 * a.size
    assert f"test_profile.py:{product._location.line}" in str(rows)


def test_a_time_loop_counts_every_step():
    def flops(steps):
        x = cel.variable("x", 64)
        rows = cel.compile(cel.sum(cel.iterate(cel.sin, x, steps))).profile(x=np.ones(64))
        return sum(row.flops for row in rows if row.kernel.startswith("step_back."))

    assert flops(30) == pytest.approx(3 * flops(10))
    assert flops(10) >= 640

"""The compiled streams of a job's ranks, with their transfers damaged. None of this needs MPI."""

import functools
import re
from typing import NamedTuple

import numpy as np
import pytest

import cel
from cel import _native, _testing
from compiled_streams import KERNEL, Box, mask_of, phase_contrast, refusal
from support import random

RANKS = 3
START = re.compile(r"(%\w+) = avop\.(\w+) (?:\w+ (\d+) tag (\d+))?.*<\w+ (@\w+) ")


def slopes(shape):
    x = cel.variable("x", shape)
    return cel.sum(cel.stencil(lambda u: cel.cosh(u[1, 0] + u[0, 1] - u[-1, 0] * u[0, -1]), x)), {}


def volume(shape):
    x = cel.variable("x", shape, np.complex64)
    return cel.norm2(mask_of(shape) * (cel.ft(x) - random(shape, complex))), {}


@pytest.fixture(
    params=[(slopes, (30, 16)), (phase_contrast, (6, 8, 25)), (volume, (13, 10, 11))],
    ids=["halos", "phase contrast", "transposes"],
)
def case(request):
    return request.param


class Transfer(NamedTuple):
    kind: str
    peer: int
    tag: str | None
    buffer: str  # For an all-reduce, that of the sums.
    start: int
    wait: int


class Job:
    """Each rank's module as lines, without the kernels' bodies, which are slow to parse."""

    def __init__(self, model, shape, cores):
        self.ranks = []
        for rank in range(RANKS):
            passes = (
                f"cel-gradient-pipeline,cel-distribute{{ranks={RANKS} rank={rank}}},"
                f"cel-gradient-pipeline,plan-pipeline,avop-map-memory,avop-schedule{{cores={cores}}}"
            )
            text = _native.run_passes(_testing.mlir(model(shape)[0]), passes)
            text = KERNEL.sub(r"func.func @\1(\2) { return }\n", text[text.index("module ") :])
            self.ranks.append(text.splitlines())

    def transfers(self, rank, *kinds):
        lines = [line.strip() for line in self.ranks[rank]]
        found = [
            Transfer(m[2], int(m[3] or -1), m[4], m[5], i, lines.index(f"avop.wait {m[1]}", i))
            for i, m in enumerate(map(START.match, lines))
            if m and m[2] in kinds
        ]
        assert found
        return found

    def runs(self, rank, access):
        return [i for i, x in enumerate(self.ranks[rank]) if "avop.run" in x and access in x]

    def refusal(self, changed):
        ranks = dict(enumerate(self.ranks)) | changed
        return refusal("\n".join(line for lines in ranks.values() for line in lines)) or ""


job_of = functools.cache(Job)


def moved(lines, after, *indices):
    """Those lines go, in the order given, just after the line `after`."""
    order = [i for i in range(len(lines)) if i not in indices]
    place = order.index(after) + 1
    return [lines[i] for i in [*order[:place], *indices, *order[place:]]]


@pytest.mark.parametrize("cores", [1, 2])
def test_the_job_as_compiled_passes(case, cores):
    assert job_of(*case, cores).refusal({}) == ""


def test_a_missing_wait_is_refused(case):
    job = job_of(*case, 2)
    lines = job.ranks[1]
    for transfer in job.transfers(1, "send", "signal", "all_reduce"):
        error = job.refusal({1: lines[: transfer.wait] + lines[transfer.wait + 1 :]})
        assert f"'avop.{transfer.kind}' op has no wait" in error


def test_a_wait_after_the_reads_is_refused(case):
    job = job_of(*case, 2)
    for transfer in job.transfers(1, "signal", "all_reduce"):
        last = job.runs(1, f"read {transfer.buffer} ")[-1]
        error = job.refusal({1: moved(job.ranks[1], last, transfer.wait)})
        assert re.search(f"hazard: .* reads .* of {transfer.buffer}\n.*until its wait", error)


def test_a_buffer_that_is_reused_early_is_refused(case):
    """It is written once more: just before the send's wait, or harmlessly before any send."""
    job = job_of(*case, 1)
    lines = job.ranks[1]
    for send in job.transfers(1, "send"):
        size = re.search(rf"avop.buffer {send.buffer} .*?bytes (\d+)", "\n".join(lines))[1]
        kernel = f"func.func @refill(%b: memref<{size}xi8>) {{ return }}"
        run = f"avop.run @refill [] core 0 [{Box('write', send.buffer[1:], 0, (int(size),), (1,))}]"
        first = min(t.start for t in job.transfers(1, "send") if t.buffer == send.buffer)
        safe, error = (
            job.refusal({1: [lines[0], kernel, *lines[1:at], run, *lines[at:]]})
            for at in (first, send.wait)
        )
        assert safe == ""
        assert re.search(f"hazard: .* writes .* of {send.buffer}\n.*avop.send.*its wait", error)


def test_crossed_sends_are_refused(case):
    """Two ranks each see their send through before they signal. Either alone may."""
    job = job_of(*case, 1)

    def ends(rank, kind):
        return {t.tag: t for t in job.transfers(rank, kind) if t.peer == 1 - rank}

    sends, signals = ([ends(rank, kind) for rank in (0, 1)] for kind in ("send", "signal"))
    # The first message each way, as a later one's wait may already follow a signal.
    first = [next(iter(found)) for found in sends]
    changed = {}
    for rank in (0, 1):
        send, signal = sends[rank][first[rank]], signals[rank][first[1 - rank]]
        late = [signal.start] if signal.start < send.start else []
        changed[rank] = moved(job.ranks[rank], send.start, send.wait, *late)
        assert job.refusal({rank: changed[rank]}) == ""
    assert "on rank 0, deadlock: it waits for the send to rank 1" in job.refusal(changed)


def test_a_send_to_the_wrong_rank_is_refused(case):
    job = job_of(*case, 1)
    for send in job.transfers(1, "send"):
        lines = list(job.ranks[1])
        wrong = f"send to {(send.peer + 1) % RANKS}"
        lines[send.start] = lines[send.start].replace(f"send to {send.peer}", wrong)
        assert re.search("has no match|second of its kind|but its match", job.refusal({1: lines}))

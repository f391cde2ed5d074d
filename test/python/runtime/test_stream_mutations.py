"""Compiled streams, damaged in small ways. The verifier must refuse exactly those that can race."""

import functools
import random
import re
import subprocess
from collections import Counter

import numpy as np
import pytest

import cel
from cel import _testing
from compiled_streams import (
    compiled,
    denoising,
    functions,
    module,
    phase_contrast,
    refusal,
    sense,
    stream,
)
from support import ROOT

DEPTH = 8
CASES = [(sense, (96, 100), 3), (phase_contrast, (18, 20, 35), 2), (denoising, (21, 50, 67), 4)]


class Judge:
    """Marks every byte of every box, and holds each pair of operations against the contract."""

    def __init__(self, program):
        self.buffers = program.buffers
        self.find_bits = functools.cache(self.find_bits)
        self.clash = functools.cache(self.clash)

    def find_memory(self, box):
        role = self.buffers[box.buffer].role
        return role if role in ("prepared", "temporary") else box.buffer

    def find_bits(self, box):
        base = self.buffers[box.buffer].offset
        return int.from_bytes(
            np.packbits(box.paint(base + box.end, base), bitorder="little"), "little"
        )

    def clash(self, some, others):
        return any(
            "write" in (a.mode, b.mode)
            and self.buffers[a.buffer].role != "local"
            and self.find_memory(a) == self.find_memory(b)
            and self.find_bits(a) & self.find_bits(b)
            for a in some
            for b in others
        )

    def can_race(self, ops):
        for i, first in enumerate(ops):
            behind = 0
            for later in ops[i + 1 :]:
                behind += later.core == first.core
                if behind == DEPTH:
                    break
                if later.core != first.core and self.clash(first.boxes, later.boxes):
                    return True
        return False


def pick_run(rng, ops):
    return rng.choice([i for i, op in enumerate(ops) if op.kernel])


def drop_a_no_op(rng, ops, program):
    del ops[rng.choice([i for i, op in enumerate(ops) if not op.kernel])]


def move_along_the_stream(rng, ops, program):
    i = pick_run(rng, ops)
    ops.insert(max(0, i + rng.choice([-9, -4, -2, -1, 1, 2, 4, 9])), ops.pop(i))


def move_to_another_core(rng, ops, program):
    i = pick_run(rng, ops)
    ops[i] = ops[i]._replace(core=rng.choice(sorted({op.core for op in ops} - {ops[i].core})))


def widen_a_box(rng, ops, program):
    while True:
        i = pick_run(rng, ops)
        j, box = rng.choice(list(enumerate(ops[i].boxes)))
        *outer, run = box.sizes
        wider = box._replace(offset=box.offset - rng.randint(0, 1), sizes=(*outer, run + 1))
        fits = wider.offset >= 0 and wider.end <= program.buffers[box.buffer].bytes
        if fits and (not outer or run < box.strides[-2]):
            ops[i] = ops[i]._replace(boxes=(*ops[i].boxes[:j], wider, *ops[i].boxes[j + 1 :]))
            return


@pytest.mark.parametrize(
    "mutate", [drop_a_no_op, move_along_the_stream, move_to_another_core, widen_a_box]
)
def test_every_mutation_that_can_race_is_refused(mutate):
    rng, verdicts = random.Random(0), Counter()
    for case in CASES:
        program = compiled(*case)
        judge = Judge(program)
        *prepares, (head, original) = program.streams.items()
        assert not judge.can_race(original)
        # The kernels' bodies take most of the time to parse, and hazards do not depend on them.
        stubs = {name: (arguments, "return") for name, (arguments, _) in program.kernels.items()}
        rest = module(program.declarations, functions(stubs), *(stream(s, h) for h, s in prepares))
        for _ in range(50):
            ops = list(original)
            mutate(rng, ops, program)
            error = refusal(module([rest], stream(ops, head)))
            if error and "hazard" not in error:
                assert re.search("nothing has written|shares memory", error)
                continue
            verdicts[bool(error)] += 1
            assert bool(error) == judge.can_race(ops), error
    assert verdicts[True] >= 10
    if mutate is drop_a_no_op:
        assert verdicts[False] == 0, "the scheduler inserted a no-op that nothing needs"
    else:
        assert verdicts[False] >= 3


def test_a_hazard_is_reported_at_the_lines_that_made_it():
    x = cel.variable("x", (256, 256), np.complex64)
    rows = cel.sin(cel.abs(cel.ft(x, axes=1)))
    f = cel.sum(cel.abs(cel.ft(rows, axes=0)))
    first = test_a_hazard_is_reported_at_the_lines_that_made_it.__code__.co_firstlineno

    passes = ["--cel-gradient-pipeline", "--plan-pipeline", "--avop-map-memory"]
    options = [*passes, "--avop-schedule=cores=2", "--mlir-print-debuginfo"]
    command = [ROOT / "build/bin/cel-opt", *options]
    text = subprocess.check_output(command, input=_testing.mlir(f), text=True)
    assert refusal(text) is None
    place = re.escape(__file__) + r":(\d+):\d+: "
    access = r"operation \d+ \(@\w+ on core (\d)\) (read|write)s bytes \[\d+, \d+\) of @\w+"
    report = refusal(re.sub(r"avop\.nop .*", "", text, count=1))
    found = re.fullmatch(f"{place}hazard: {access}\n{place}while {access}; no-ops .*: 1", report)
    assert found, report
    later, later_core, _, earlier, earlier_core, _ = found.groups()
    assert (int(earlier), int(later)) == (first + 2, first + 3)
    assert later_core != earlier_core

"""The verifier and scheduler against a search of every interleaving."""

import itertools
import random
import re
from typing import NamedTuple

import pytest

from cel import _native

SIZE = 96
# @late takes over the last third of @early's memory.
BASES = {"early": 0, "late": 64, "result": 1000}


class Box(NamedTuple):
    mode: str
    buffer: str
    offset: int
    sizes: list
    strides: list

    def addresses(self):
        start = BASES[self.buffer] + self.offset
        steps = [range(0, n * s, s) for n, s in zip(self.sizes, self.strides, strict=True)]
        return {start + sum(step) for step in itertools.product(*steps)}

    def __str__(self):
        return (
            f"#avop.box<{self.mode} @{self.buffer} at {self.offset}"
            f" sizes {self.sizes} strides {self.strides}>"
        )


class Op(NamedTuple):
    """A no-op if it has no boxes."""

    core: int | None
    boxes: tuple = ()


def any_box(rng, mode, buffer):
    sizes, strides, span = [], [], 1
    for _ in range(rng.randint(1, 3)):
        size, stride = rng.randint(1, 4), span + rng.choice([0, 0, 1, 2, 3, 5, 8])
        if span + (size - 1) * stride <= SIZE:
            sizes, strides, span = [size, *sizes], [stride, *strides], span + (size - 1) * stride
    return Box(mode, buffer, rng.randint(0, SIZE - span), sizes, strides)


def slice_box(rng, mode, buffer):
    """A block of a 4 x 4 x 4 array."""
    bounds = [sorted(rng.sample(range(5), 2)) for _ in range(3)]
    offset = sum(low * stride for (low, _), stride in zip(bounds, [16, 4, 1], strict=True))
    return Box(mode, buffer, offset, [high - low for low, high in bounds], [16, 4, 1])


def random_runs(rng, count, make_box):
    """Each temporary is first written in full, so that every read is allowed."""
    ops = []
    for buffer in ["early", "late"]:
        for i in range(count // 2):
            box = make_box(rng, rng.choice(["read", "write"]), buffer)
            if i == 0:
                box = Box("write", buffer, 0, [SIZE], [1])
            extra = (make_box(rng, "write", "result"),) if rng.random() < 0.2 else ()
            ops.append(Op(None, (box, *extra)))
    return ops


def module(ops, cores=None, depth=None):
    lines = [
        f"avop.buffer @early temporary bytes {SIZE} at 0",
        f"avop.buffer @late temporary bytes {SIZE} at 64",
        "avop.buffer @result result bytes 2000 : tensor<2000xi1>",
        "func.func @k1(%a: memref<1xi8>) { return }",
        "func.func @k2(%a: memref<1xi8>, %b: memref<1xi8>) { return }",
        f"avop.stream @s cores {cores} depth {depth} {{" if cores else "avop.stream @s {",
    ]
    for op in ops:
        core = f"core {op.core}" if cores else ""
        boxes = ", ".join(map(str, op.boxes))
        lines.append(
            f"avop.run @k{len(op.boxes)} [] {core} [{boxes}]" if boxes else f"avop.nop {core}"
        )
    return "\n".join([*lines, "}"])


def verifier_accepts(ops, cores, depth):
    try:
        _native.run_passes(module(ops, cores, depth), "avop-verify")
    except _native.Error as error:
        if "hazard" not in str(error):
            raise
        return False
    return True


def can_race(ops, cores, depth):
    """Visits every reachable state, and looks for a clash between the ops that may run in it."""
    queues = [[i for i, op in enumerate(ops) if op.core == c] for c in range(cores)]
    earlier = [[sum(j < i for j in queue) for queue in queues] for i in range(len(ops))]
    used = [set().union(*(b.addresses() for b in op.boxes)) for op in ops]
    written = [set().union(*(b.addresses() for b in op.boxes if b.mode == "write")) for op in ops]
    stack, seen = [(0,) * cores], set()
    while stack:
        done = stack.pop()
        heads = [queue[n] for queue, n in zip(queues, done, strict=True) if n < len(queue)]
        running = [i for i in heads if all(done[c] >= earlier[i][c] - depth for c in range(cores))]
        assert running or not heads, "deadlock"
        if any(written[i] & used[j] for i, j in itertools.permutations(running, 2)):
            return True
        after = {tuple(n + (c == ops[i].core) for c, n in enumerate(done)) for i in running}
        stack.extend(after - seen)
        seen |= after
    return False


def schedule(runs, cores, depth):
    text = _native.run_passes(module(runs), f"avop-schedule{{cores={cores} depth={depth}}}")
    remaining = iter(runs)
    return [
        Op(int(core), next(remaining).boxes if kind == "run" else ())
        for kind, core in re.findall(r"avop\.(run|nop) .*core (\d+)", text)
    ]


def test_verifier_agrees_with_the_search():
    rng = random.Random(0)
    verdicts = []
    for _ in range(400):
        cores, depth = rng.randint(2, 3), rng.randint(1, 3)
        ops = random_runs(rng, rng.choice([4, 6, 8]), any_box)
        for _ in range(rng.randint(0, 6)):
            ops.insert(rng.randint(0, len(ops)), Op(None))
        ops = [op._replace(core=rng.randrange(cores)) for op in ops]
        for i in reversed(range(len(ops))):
            if ops[i].boxes and ops[i].boxes[0].sizes == [SIZE]:
                ops[i + 1 : i + 1] = [Op(ops[i].core)] * depth
        verdicts.append(verifier_accepts(ops, cores, depth))
        assert verdicts[-1] != can_race(ops, cores, depth), module(ops, cores, depth)
    assert 80 < sum(verdicts) < 320


@pytest.mark.parametrize("same_strides", [False, True])
def test_overlap_is_exact(same_strides):
    rng = random.Random(1)
    verdicts = []
    while len(verdicts) < 400:
        first, second = (any_box(rng, "write", "early") for _ in range(2))
        if same_strides:
            sizes = [rng.randint(1, size) for size in first.sizes]
            second = second._replace(sizes=sizes, strides=first.strides)
        a, b = first.addresses(), second.addresses()
        if min(a) < max(b) < SIZE and min(b) < max(a):
            ops = [Op(0, (first,)), Op(1, (second,))]
            verdicts.append(verifier_accepts(ops, 2, 1))
            assert verdicts[-1] == a.isdisjoint(b), module(ops, 2, 1)
    assert 80 < sum(verdicts) < 320


@pytest.mark.parametrize("make_box", [any_box, slice_box])
def test_unwritten_bytes_are_found_exactly(make_box):
    rng = random.Random(5)
    verdicts = []
    for _ in range(500):
        writes = [make_box(rng, "write", "early") for _ in range(rng.randint(1, 30))]
        read = make_box(rng, "read", "early")
        missing = read.addresses().difference(*(box.addresses() for box in writes))
        text = module([Op(0, (box,)) for box in [*writes, read]], 1, 1)
        verdicts.append(not missing)
        if not missing:
            _native.run_passes(text, "avop-verify")
            continue
        with pytest.raises(_native.Error, match="nothing has written") as error:
            _native.run_passes(text, "avop-verify")
        begin, end = map(int, re.search(r"\[(\d+), (\d+)\)", str(error.value)).groups())
        assert begin < end
        assert missing.issuperset(range(begin, end)), text
    assert 100 < sum(verdicts) < 400


def test_long_streams_on_many_cores():
    """Too long to search. The last operation writes again what one of the others wrote."""
    rng, cores, depth, verdicts = random.Random(6), 64, 10, []
    for _ in range(24):
        rows = rng.randint(1, 2)
        cells = [Box("write", "result", i, [rows], [1000]) for i in range(rng.randint(700, 1000))]
        ops = [Op(rng.randrange(cores), (cell,)) for cell in cells]
        i = rng.randrange(len(ops))
        behind = sum(op.core == ops[i].core for op in ops[i + 1 :])
        ops.append(ops[i]._replace(core=(ops[i].core + 1) % cores))
        verdicts.append(verifier_accepts(ops, cores, depth))
        assert verdicts[-1] == (behind >= depth)
    assert set(verdicts) == {True, False}


@pytest.mark.parametrize("make_box", [any_box, slice_box])
def test_schedules_cannot_race(make_box):
    rng = random.Random(2)
    for _ in range(60):
        cores, depth = rng.randint(2, 4), rng.randint(1, 3)
        ops = schedule(random_runs(rng, 14, make_box), cores, depth)
        assert not can_race(ops, cores, depth)
        assert verifier_accepts(ops, cores, depth)


def test_every_no_op_between_slices_is_needed():
    rng = random.Random(3)
    dropped = 0
    for _ in range(20):
        ops = schedule(random_runs(rng, 12, slice_box), 3, 2)
        for i in (i for i, op in enumerate(ops) if not op.boxes):
            assert not verifier_accepts(ops[:i] + ops[i + 1 :], 3, 2), module(ops, 3, 2)
            dropped += 1
    assert dropped > 50


def move_to_another_core(rng, op):
    return op._replace(core=(op.core + rng.randint(1, 2)) % 3)


def widen_box(rng, op):
    box = op.boxes[0]
    return op._replace(boxes=(box._replace(sizes=[SIZE - box.offset], strides=[1]), *op.boxes[1:]))


def turn_into_write(rng, op):
    return op._replace(boxes=tuple(box._replace(mode="write") for box in op.boxes))


@pytest.mark.parametrize("mutate", [move_to_another_core, widen_box, turn_into_write])
def test_mutations_are_caught_exactly_when_they_race(mutate):
    rng = random.Random(4)
    verdicts = []
    for _ in range(12):
        ops = schedule(random_runs(rng, 10, slice_box), 3, 2)
        for i in (i for i, op in enumerate(ops) if op.boxes):
            mutant = [*ops[:i], mutate(rng, ops[i]), *ops[i + 1 :]]
            verdicts.append(verifier_accepts(mutant, 3, 2))
            assert verdicts[-1] != can_race(mutant, 3, 2), module(mutant, 3, 2)
    assert set(verdicts) == {True, False}

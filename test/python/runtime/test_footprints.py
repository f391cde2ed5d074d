"""The footprint proof on compiled kernels, against the addresses that they really use."""

import random
import re
from collections import Counter

import numpy as np
import pytest

from cel import _native
from compiled_streams import (
    Box,
    bytes_buffer,
    compiled,
    denoising,
    functions,
    module,
    phase_contrast,
    refusal,
    sense,
    stream,
)

ACCESS = re.compile(
    r"(?:memref|vector)\.(\w*(?:load|store)|gather|scatter) (?:%\w+, )?%arg(\d+)\[(%\w+)\]"
    r"(?: \[(%\w+)\])?(?:, (%\w+))?.* : (memref<(\d+)x[fi](\d+)>)(?:, (vector<(\d+)x\w+>))?"
)


def mark(line, shadow):
    """Sets the elements of a memref of bytes that the access on `line` touches."""
    kind, _, at, lanes, mask, _, size, _, first_vector, width = ACCESS.search(line).groups()
    target, flags = f"%{shadow}[{at}]", f"vector<{width or 1}xi8>"
    ones = f"%{shadow}.{random.getrandbits(64):x}"
    if lanes:
        store = f"scatter {target}[{lanes}], {mask}, {ones} : $, {first_vector}, vector<{width}xi1>"
    elif kind.startswith("masked"):
        store = f"maskedstore {target}, {mask}, {ones} : $, vector<{width}xi1>"
    else:
        assert kind in ("load", "store")
        store = f"store {ones}, {target} : $"
    store = store.replace("$", f"memref<{size}xi8>")
    return f"{ones} = arith.constant dense<1> : {flags}\nvector.{store}, {flags}\n"


class Kernel:
    """One kernel and its operations, with a buffer of its own for each argument."""

    def __init__(self, program, name, rng):
        self.name, self.library = name, program.library
        self.arguments, body = program.kernels[name]
        self.lines = body.splitlines(keepends=True)
        ops = [op for op in program.ops if op.kernel == name]
        self.sizes = [program.buffers[box.buffer].bytes for box in ops[0].boxes]
        self.ops = [
            op._replace(
                core=0, boxes=[b._replace(buffer=f"{name}.{i}") for i, b in enumerate(op.boxes)]
            )
            for op in ops
        ]
        self.chosen = rng.choice([0, len(ops) // 2, len(ops) - 1])
        self.op = self.ops[self.chosen]
        # The lines that use each box, and the bytes in its elements.
        self.users, self.units = {}, {}
        for number, line in enumerate(self.lines):
            if found := ACCESS.search(line):
                box = int(found[2]) - len(self.op.indices)
                self.users.setdefault(box, []).append(number)
                self.units[box] = int(found[8]) // 8
        # For each box, a probe of all its accesses and a probe of one.
        self.probes = [
            (box, lines)
            for box, every in self.users.items()
            for lines in (every, [rng.choice(every)])
        ]

    def instrument(self):
        """Buffers, a kernel and an operation that fill one result for each probe."""
        lines, arguments, sizes = list(self.lines), self.arguments, list(self.sizes)
        for i, (box, numbers) in enumerate(self.probes):
            sizes.append(self.sizes[box] // self.units[box])
            arguments += f", %shadow{i}: memref<{sizes[-1]}xi8>"
            for number in numbers:
                lines[number] += mark(self.lines[number], f"shadow{i}")
        boxes = [Box("write", f"{self.name}.{i}", 0, (n,), (1,)) for i, n in enumerate(sizes)]
        return {self.name: (arguments, "".join(lines))}, self.op._replace(boxes=boxes)

    def refusal(self, box=None, boxed=None, lines=None):
        boxes = list(self.op.boxes)
        if boxed:
            boxes[box] = boxed
        ops = [
            *self.ops[: self.chosen],
            self.op._replace(boxes=boxes),
            *self.ops[self.chosen + 1 :],
        ]
        buffers = (
            bytes_buffer(b.buffer, "result" if b.mode == "write" else "variable", size)
            for b, size in zip(self.op.boxes, self.sizes, strict=True)
        )
        kernel = {self.name: (self.arguments, "".join(lines or self.lines))}
        return refusal(module(buffers, self.library, functions(kernel), stream(ops)))


def observe(kernels):
    """For each kernel and each of its probes, the addresses of the bytes touched."""
    bodies, ops = zip(*(kernel.instrument() for kernel in kernels), strict=True)
    arrays = [[_native.empty(box.sizes[0]).view(bool) for box in op.boxes] for op in ops]
    buffers = [bytes_buffer(box.buffer, "result", box.sizes[0]) for op in ops for box in op.boxes]
    text = module(buffers, kernels[0].library, *map(functions, bodies), stream(ops))
    results = [array for row in arrays for array in row]
    for array in results:
        array[:] = False
    _native.Program(text, 1).run([], results)
    for kernel, row in zip(kernels, arrays, strict=True):
        shadows = zip(kernel.probes, row[len(kernel.sizes) :], strict=True)
        yield [np.flatnonzero(shadow.repeat(kernel.units[box])) for (box, _), shadow in shadows]


def narrow(rng, box):
    axis = rng.randrange(len(box.sizes))
    sizes = tuple(n - (k == axis) for k, n in enumerate(box.sizes))
    return box._replace(offset=box.offset + rng.randint(0, 1) * box.strides[axis], sizes=sizes)


def shift(line, elements):
    at = ACCESS.search(line)[3]
    moved = f"%moved = affine.apply affine_map<(i) -> (i + {elements})>({at})\n"
    return moved + line.replace(f"[{at}]", "[%moved]", 1)


@pytest.mark.parametrize(
    "case", [(sense, (45, 70), 1), (phase_contrast, (6, 20, 35), 1), (denoising, (21, 50, 67), 1)]
)
def test_narrowed_boxes_and_shifted_accesses_are_refused(case):
    rng, verdicts = random.Random(0), Counter()
    program = compiled(*case)
    kernels = [Kernel(program, name, rng) for name in program.kernels]
    for kernel, touched in zip(kernels, observe(kernels), strict=True):
        for (box, numbers), addresses in zip(kernel.probes, touched, strict=True):
            declared, size = kernel.op.boxes[box], kernel.sizes[box]
            assert declared.paint(size)[addresses].all()
            if numbers is kernel.users[box]:
                narrower = narrow(rng, declared)
                error = kernel.refusal(box, narrower)
                strays = not narrower.paint(size)[addresses].all()
            else:
                lines, elements = list(kernel.lines), rng.choice([-17, -1, 1, 17])
                lines[numbers[0]] = shift(lines[numbers[0]], elements)
                error = kernel.refusal(lines=lines)
                moved = addresses + elements * kernel.units[box]
                strays = not np.isin(moved, np.flatnonzero(declared.paint(size))).all()
                # The other operations run the same line, and were not observed.
                if error and f"in operation {kernel.chosen} " not in error:
                    continue
            assert not error or "footprint" in error, error
            assert error or not strays
            verdicts["stray" if strays else "false alarm" if error else "proved"] += 1
    assert verdicts["stray"] > 10
    assert verdicts["proved"] > verdicts["false alarm"], verdicts

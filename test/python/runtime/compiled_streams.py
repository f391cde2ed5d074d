"""Takes compiled programs apart, so that tests can change them and put them back together."""

import functools
import re
from typing import NamedTuple

import numpy as np

import cel
import models
from cel import _native, _testing
from support import random

BUFFER = re.compile(r'avop\.buffer @(\w+) (\w+) (?:label "(.*?)" )?bytes (\d+)(?: at (\d+))?')
BOX = re.compile(r"<(\w+) @(\w+) at (\d+) sizes \[(.*?)\] strides \[(.*?)\]>")
OP = re.compile(r"avop\.(?:nop|run @(\w+) \[(.*?)\]) core (\d+)(.*)")
KERNEL = re.compile(r"^  func\.func @(\w+)\((.*)\) \{\n((?:   .*\n)*)  \}\n", re.MULTILINE)


def numbers(text):
    return tuple(int(n) for n in re.findall(r"-?\d+", text or ""))


class Buffer(NamedTuple):
    role: str
    label: str | None
    bytes: int
    offset: int


class Box(NamedTuple):
    mode: str
    buffer: str
    offset: int
    sizes: tuple
    strides: tuple

    @property
    def end(self):
        return self.offset + int(np.dot(np.subtract(self.sizes, 1), self.strides)) + 1

    def paint(self, length, base=0):
        """Which of `length` bytes it covers, if its buffer starts at `base`."""
        covered = np.zeros(length, bool)
        np.ndarray(self.sizes, bool, covered, base + self.offset, self.strides)[...] = True
        return covered

    def __str__(self):
        shape = f"sizes {list(self.sizes)} strides {list(self.strides)}"
        return f"#avop.box<{self.mode} @{self.buffer} at {self.offset} {shape}>"


class Op(NamedTuple):
    core: int
    kernel: str | None = None  # None for a no-op
    indices: tuple = ()
    boxes: tuple = ()

    def __str__(self):
        if not self.kernel:
            return f"avop.nop core {self.core}"
        boxes = ", ".join(map(str, self.boxes))
        return f"avop.run @{self.kernel} {list(self.indices)} core {self.core} [{boxes}]"


def parse_op(kernel, indices, core, rest):
    boxes = (
        Box(mode, buffer, int(offset), numbers(sizes), numbers(strides))
        for mode, buffer, offset, sizes, strides in BOX.findall(rest)
    )
    return Op(int(core), kernel or None, numbers(indices), tuple(boxes))


class Program:
    def __init__(self, text):
        self.declarations = re.findall(r"avop\.buffer .*", text)
        self.buffers = {
            name: Buffer(role, label, int(size), int(offset or 0))
            for name, role, label, size, offset in BUFFER.findall(text)
        }
        self.kernels = {name: (arguments, body) for name, arguments, body in KERNEL.findall(text)}
        self.library = re.findall(r"(?:memref\.global|func\.func private) .*", text)
        # Keyed by their first lines. The evaluation is last.
        self.streams = {
            head: [parse_op(*op) for op in OP.findall(body)]
            for head, body in re.findall(r"(avop\.stream .*?\{)(.*?)\}", text, re.DOTALL)
        }
        self.ops = [op for ops in self.streams.values() for op in ops if op.kernel]
        assert len(self.ops) == text.count("avop.run")
        assert self.kernels.keys() >= {op.kernel for op in self.ops}


def module(*parts):
    return "\n".join(str(line) for part in parts for line in part)


def functions(kernels):
    return [f"func.func @{name}({args}) {{\n{body}}}" for name, (args, body) in kernels.items()]


def stream(ops, head="avop.stream @evaluate cores 1 depth 1 {"):
    return [head, *ops, "}"]


def bytes_buffer(name, role, size):
    return f"avop.buffer @{name} {role} bytes {size} : tensor<{size}xi1>"


def refusal(text):
    """Why the verifier refuses a module, or None."""
    try:
        _native.run_passes(text, "avop-verify")
    except _native.Error as error:
        return str(error)
    return None


def mask_of(shape):
    return random(shape, seed=2) > 0.5


def sense(shape, coils=4):
    sens, data = (random((coils, *shape), np.complex64, seed) for seed in (3, 4))
    x = cel.variable("x", shape, np.complex64)
    return models.sense(cel, x, sens, mask_of(shape), data), {"x": random(shape, np.complex64)}


def phase_contrast(shape, coils=2):
    point = {"rho": random(shape, np.complex64), "v": random((3, *shape), np.float32)}
    f = models.penalised_phase_contrast(
        cel,
        *(cel.variable(name, a.shape, a.dtype) for name, a in point.items()),
        moments=random((4, 3), np.float32),
        sens=random((coils, *shape), np.complex64, 3),
        mask=mask_of((*shape[:2], 1)),
        data=random((4, coils, *shape), np.complex64, 4),
    )
    return f, point


def denoising(shape):
    x = cel.variable("x", shape, np.float64)
    return models.denoising(cel, x, random(shape, seed=1)), {"x": random(shape)}


@functools.cache
def compiled(model, shape, cores):
    return Program(_testing.streams(model(shape)[0], cores=cores))

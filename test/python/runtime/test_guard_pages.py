"""Compiled kernels at awkward sizes, with a page that faults next to every buffer."""

import ctypes
import faulthandler
import mmap
import multiprocessing
import os

import numpy as np
import pytest

import cel
from cel import _native, _testing
from cel._compile.objective import Objective
from cel._compile.program import emit_objective
from compiled_streams import (
    Program,
    bytes_buffer,
    denoising,
    functions,
    module,
    phase_contrast,
    sense,
    stream,
)
from random_models import Model
from support import random

SEEDS = int(os.environ.get("CEL_TEST_SEEDS", "24")) // 4


def guarded(size, at_end):
    """Bytes that end or begin at a page without access. As floats they are NaN."""
    pages = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, pages + 2 * mmap.PAGESIZE), np.uint8)
    memory[:] = 0xFF
    for guard in (0, mmap.PAGESIZE + pages):
        address = ctypes.c_void_p(memory.ctypes.data + guard)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return memory[mmap.PAGESIZE + at_end * (pages - size) :][:size]


def survives(function, *arguments):
    child = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    child.start()
    child.join()
    return child.exitcode == 0


def check(f, point):
    """Hands every buffer to the caller, scratch included, and runs all streams as one."""
    program = Program(_testing.streams(f, cores=1))
    roles = {
        name: "variable" if buffer.role in ("variable", "parameter") else "result"
        for name, buffer in program.buffers.items()
    }
    buffers = (bytes_buffer(name, roles[name], b.bytes) for name, b in program.buffers.items())
    text = module(buffers, program.library, functions(program.kernels), stream(program.ops))
    exposed = _native.Program(text, 1)
    given = point | emit_objective(f)[1]
    value, gradients = Objective(f, threads=1, cpu=",bits=512").value_and_grad(**point)

    for at_end in (False, True):
        arrays = {name: guarded(b.bytes, at_end) for name, b in program.buffers.items()}
        for name, buffer in program.buffers.items():
            if roles[name] == "variable":
                arrays[name][:] = np.frombuffer(given[buffer.label].tobytes(), np.uint8)
        exposed.run(
            *(
                [arrays[name].view(bool) for name in arrays if roles[name] == role]
                for role in ("variable", "result")
            )
        )
        # Scratch starts as NaN here and as zero there, so equal bits show that it is not used.
        found = [
            arrays[name].tobytes() for name, b in program.buffers.items() if b.role == "result"
        ]
        assert found == [np.asarray(a).tobytes() for a in (value, *gradients.values())]


def packed_samples(shape):
    x = cel.variable("x", shape, np.complex64)
    residual = cel.ft(x, axes=(1, 2)) - random(shape, np.complex64, 1)
    f = cel.norm2(cel.parameter("mask", random(shape[1:]) > -2) * residual)
    return f, {"x": random(shape, np.complex64)}


def colours(shape):
    x = cel.variable("x", shape, np.float32)
    return cel.sum(cel.cosh(cel.diff(x, axis=0))), {"x": random(shape, np.float32)}


def matrix(shape):
    x = cel.variable("x", shape[1:], np.float32)
    return cel.norm2(random(shape[:2]) @ x - 1), {"x": random(x.shape, np.float32)}


def indexed(shape):
    x, indices = cel.variable("x", shape, np.float32), np.arange(333) ** 3 % shape[0]
    return cel.sum(cel.cosh(x[indices])), {"x": random(shape, np.float32)}


def random_model(seed):
    model = Model(1000 + seed)
    return model.objective, model.point


pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.mark.parametrize(
    ("model", "size"),
    [
        (sense, (33, 17)),
        (phase_contrast, (3, 5, 15)),
        (denoising, (2, 3, 17)),
        (denoising, (19, 47, 65)),
        (colours, (5, 21, 3)),
        (matrix, (801, 259)),
        (matrix, (4099, 13, 19)),
        (indexed, (101,)),
        (indexed, (101, 19)),
        (packed_samples, (25, 150, 150)),
        *((random_model, seed) for seed in range(SEEDS)),
    ],
)
def test_kernels_keep_to_their_buffers(model, size):
    assert survives(lambda: check(*model(size)))


@pytest.mark.parametrize(("at_end", "offset"), [(False, -1), (True, 100)])
def test_one_byte_too_far_would_be_noticed(at_end, offset):
    def read(at):
        faulthandler.disable()
        array = guarded(100, at_end)
        ctypes.string_at(array.ctypes.data + at, 1)

    assert survives(read, 0)
    assert not survives(read, offset)

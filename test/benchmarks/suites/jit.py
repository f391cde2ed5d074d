"""`cel.jit` beside Numba, untuned C++ and NumPy, on the kernels of docs/examples/loops."""

import ctypes
import importlib
import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

from measuring import check, median_seconds, seconds
from rows import Quantity, Row, Run

HERE = Path(__file__).parent

# The example, its function, the argument that holds the answer, and a quick size.
KERNELS = {
    "add": ("vector_add", "add", 2, (1 << 18,)),
    "matmul": ("matrix_multiply", "multiply", 2, (256,)),
    "spmv": ("optical_flow", "multiply", 3, ((96, 128),)),
    "backprop": ("backpropagation", "adjust", 2, ((256, 256),)),
    "seams": ("seam_carving", "carve", 1, ((90, 160), 20)),
    "speech": ("speech", "decode", 5, (200,)),
}


def _example(kernel):
    sys.path.append(str(HERE.parents[2] / "docs/examples/loops"))
    return importlib.import_module(KERNELS[kernel][0])


def _measure(kernel, quick, function):
    example, (_, _, answer, small) = _example(kernel), KERNELS[kernel]
    arguments, expected = (example.generate(*small if quick else ()) for _ in range(2))
    first = seconds(lambda: function(*arguments))
    example.with_numpy(*expected)
    check(kernel, arguments[answer], expected[answer])
    # A run of seconds is its own average.
    rest = median_seconds if first < 1 else seconds
    return {"seconds": rest(lambda: function(*arguments)), "first_seconds": first}


def cel(kernel, quick, threads):
    times = _measure(kernel, quick, getattr(_example(kernel), KERNELS[kernel][1]))
    return times | {"compile_seconds": max(times["first_seconds"] - times["seconds"], 0)}


def numba(kernel, quick, threads):
    os.environ["NUMBA_NUM_THREADS"] = str(threads)
    peers = importlib.import_module("suites.jit_numba").define(_example(kernel))
    peers[kernel](*_example(kernel).generate(*KERNELS[kernel][3]))
    return _measure(kernel, quick, peers[kernel])


def numpy(kernel, quick, threads):
    # OpenBLAS reads these as it loads, and they would keep it from its best kernels.
    forced = [os.environ.pop(name, None) for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")]
    if any(forced):
        os.execv(sys.executable, sys.orig_argv)
    return _measure(kernel, quick, _example(kernel).with_numpy)


def cpp(kernel, quick, threads):
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O3", "-march=native", "-shared", "-fPIC", "-o", f"{folder}/loops.so"]
        subprocess.run(["clang++-22", *flags, HERE / "jit_untuned.cpp"], check=True)
        function = getattr(ctypes.CDLL(f"{folder}/loops.so"), kernel)
    example = _example(kernel)

    def call(*arrays):
        sizes = np.array([size for array in arrays for size in array.shape])
        constants = [example.BLUR.ctypes] if kernel == "seams" else []
        function(sizes.ctypes, *(array.ctypes for array in arrays), *constants)

    if kernel == "matmul" and not quick:
        # It takes about a minute, and every row costs the same, so time a sixteenth of them.
        a, b, out = example.generate()
        rows = len(a) // 16
        time = seconds(lambda: call(a[:rows], b, out[:rows]))
        check(kernel, out[:rows], a[:rows] @ b)
        return {"seconds": 16 * time}
    return _measure(kernel, quick, call)


def overhead(threads):
    example = _example("add")
    a, b, out = example.generate(16)
    example.add(a, b, out)
    check("add", out, a + b)
    calls = timeit.repeat(lambda: example.add(a, b, out), number=20_000, repeat=5)
    return {"seconds": float(np.median(calls)) / 20_000}


def rows(quick):
    def times(contender, kernels, key="seconds", combine=min):
        needs = ("numba",) if contender == "numba" else ()
        runs = (Run(f"suites.jit:{contender}", (kernel, quick), needs=needs) for kernel in kernels)
        return Quantity(tuple(runs), key, combine=combine)

    def mean(values):
        return float(np.exp(np.mean(np.log(values))))

    def versus(name, peer, label, kernels, target):
        sides = (times(contender, kernels, combine=mean) for contender in (peer, "cel"))
        return Row(f"jit/{name}", f"{label} / CEL", *sides, True, target)

    compiling = times("cel", KERNELS, "compile_seconds", max)
    call = Quantity((Run("suites.jit:overhead", ()),))
    return [
        *(versus(f"kernel/{kernel}", "numba", "Numba", [kernel], 0.9) for kernel in KERNELS),
        versus("mean/numba", "numba", "Numba", KERNELS, 1.5),
        versus("mean/c++", "cpp", "C++", KERNELS, 3),
        versus("mean/numpy", "numpy", "NumPy", KERNELS, 1),
        versus("openblas", "numpy", "OpenBLAS", ["matmul"], 0.5),
        Row("jit/compile", "slowest compile / 1 s", compiling, 1.0, False, 1),
        Row("jit/call", "cached call / 5 us", call, 5e-6, False, 1),
    ]

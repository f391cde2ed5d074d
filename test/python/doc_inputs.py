"""The files that a page takes for granted, made in its folder by the function `for_PAGE`.

What a function returns counts as printed, so the page may quote it.
"""

import gzip
import runpy
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import cel
import pca_problem
import raw_data
from cel import _native
from gpu import stand_in
from support import ROOT, random


def for_gpu():
    shutil.copytree(ROOT / "test/Integration", "test/Integration")
    stand_in.load()


def for_architecture():
    shutil.copytree(ROOT / "test/Integration", "test/Integration")
    shape = (128, 128, 128)
    zeros = np.zeros((4, 8, *shape), np.complex64)  # Never touched, so it takes no memory.
    scan = SimpleNamespace(
        sens=cel.parameter("sens", zeros[0]),
        data=cel.parameter("data", zeros),
        mask=pca_problem.masks(shape, 0.25, np.random.default_rng(0)),
        encoding=pca_problem.ENCODINGS["balanced"],
    )
    f = runpy.run_path(str(ROOT / "docs/examples/phase_contrast.py"))["model"](scan)
    module = str(cel.ir.emit(f))
    # The page's plan is for AVX-512, which this CPU may lack. The module holds it as a string.
    command = [ROOT / "build/bin/cel-opt", "--cel-pipeline=cpu=x86-64-v4 cores=2"]
    return subprocess.check_output(command, input=module, text=True).replace(r"\0A", "\n")


HAZARD = """
avop.buffer @t temporary bytes 8
func.func @columns(%t: memref<8xi8>) { return }
func.func @rows(%t: memref<8xi8>) { return }
avop.stream @s cores 2 depth 2 {
  avop.run @columns [] core 0 [#avop.box<write @t at 0 sizes [8] strides [1]>] loc("model.py":3:1)
  avop.nop core 0
  avop.run @rows [] core 1 [#avop.box<read @t at 4 sizes [4] strides [1]>] loc("model.py":7:2)
}"""
OVERRUN = """
avop.buffer @x variable bytes 64 : tensor<16xf32>
func.func @k(%i: index, %x: memref<16xf32>) {
  %v = vector.load %x[%i] : memref<16xf32>, vector<4xf32> loc("model.py":9:1)
  return
}
avop.stream @s {
  avop.run @k [0] [#avop.box<read @x at 0 sizes [16] strides [1]>]
  avop.run @k [5] [#avop.box<read @x at 16 sizes [16] strides [1]>] loc("model.py":9:1)
}"""


def for_avops():
    messages = []
    for text in (HAZARD, OVERRUN):
        with pytest.raises(_native.Error) as error:
            _native.Program(text, 2)
        messages.append(str(error.value))
    return "\n".join(messages)


def for_deploying():
    outputs = shutil.ignore_patterns("build", "exported")
    shutil.copytree(ROOT / "docs/examples", "docs/examples", ignore=outputs)
    Path("build").mkdir()
    Path("build/lib").symlink_to(ROOT / "build/lib")
    kspace = "docs/examples/deploy/KSPACE.npy"
    np.save(kspace, random((3, 22, 28), complex))
    runpy.run_path("docs/examples/deploy/export.py")["main"](kspace, ".")
    x = cel.variable("x", 20)
    f = cel.norm2(x - random(20)) + cel.penalties.total_variation(x)
    cel.compile(f).export(".", name="tv")
    Path("context.h").write_text("""
        #include "tv.h"
        double x[20];
        void *variables[] = {x};
        CelMinimizeResult result;""")


def for_mri():
    maps = np.exp(1j * np.arange(2)[:, None, None] * np.linspace(0, 1, 16)) * np.ones((16, 1))
    images = maps * random((16, 16))
    cel.io.save("maps.cfl", maps.T[:, :, None])
    cel.io.save("kspace.cfl", raw_data.centred(images).T[:, :, None])
    cel.io.save("cine.cfl", raw_data.centred(images).T[:, :, None, :, None, None] * [1, 0.9])
    lines = raw_data.oversampled(images)
    raw_data.write("scan.h5", (16, 16), [raw_data.line(lines[:, y], y) for y in range(16)])


def for_scans():
    maps = np.exp(1j * np.arange(2)[:, None, None] * np.linspace(0, 1, 16)) * np.ones((16, 1))
    images = maps * np.outer(np.hanning(16), np.hanning(16))
    np.save("stack.npy", [raw_data.centred(images)] * 3)
    wide, lines = raw_data.oversampled(images), []
    for counter, height in enumerate([6, 0, 12]):
        place = {"Sli": counter, "position": (0, 0, height)}
        lines += [raw_data.readout(wide[:, y], y, **place) for y in range(2, 16)]
    noise = raw_data.readout(random((2, 256), complex), 0, "NOISEADJSCAN")
    raw_data.write_siemens("meas.dat", (16, 16), [noise, *lines])


def for_flow():
    scan = pca_problem.generate((8, 8, 8), coils=2, fraction=1)
    np.save("kspace.npy", np.fft.fftshift(scan.data, (2, 3, 4)))


def for_solve_command():
    cel.io.save("data.mat", {"y": random((6, 5))})


def for_rules():
    Path("mine.pdll").write_text("Pattern => replace op<cel.log>(op<cel.exp>(x: Value)) with x;")
    shutil.copy(ROOT / "test/Integration/pipeline.mlir", "model.mlir")


def for_runtime():
    f = cel.norm2(cel.variable("x", 4) - cel.parameter("data", np.ones(4)))
    cel.compile(f).export(".", name="fit")
    Path("context.h").write_text("""
        #include "fit.h"
        const CelProgram *program = &fit_program;
        double x[4], data[4], gradient[4];""")


def for_similarity():
    records = "#FPS1\nff03\tten\n7f00\tseven\n0f00\tfour\n"
    Path("compounds.fps").write_text(records)
    Path("targets.fps").write_text(records)
    Path("queries.fps.gz").write_bytes(gzip.compress(records.encode()))


def for_sampling_examples():
    shutil.copytree(ROOT / "docs/examples", "docs/examples")

"""`objective.export`, and C programs built from what it writes."""

import ctypes
import re
import runpy
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.image import imread

import cel
import sense_problem
from support import ROOT, assert_close, data_folder, random

EXAMPLE = ROOT / "docs/examples/deploy"


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


class Exported:
    """An exported program in a shared library of its own, called as C would call it."""

    def __init__(self, folder, name):
        lib = folder / "runtime/lib"
        flags = [f"-L{lib}", f"-Wl,-rpath,{lib}", "-Wl,--no-undefined", "-lCELRuntime", "-lm"]
        run("clang-22", "-shared", folder / f"{name}.o", *flags, "-o", folder / f"{name}.so")
        self.c = ctypes.CDLL(folder / f"{name}.so")
        self.c.celLastError.restype = ctypes.c_char_p
        self.instance = ctypes.c_void_p()
        program = ctypes.c_char.in_dll(self.c, f"{name}_program")
        self.check(self.c.celInstanceCreate(ctypes.byref(program), ctypes.byref(self.instance)))

    def check(self, status):
        if status:
            raise RuntimeError(self.c.celLastError().decode(errors="replace"))

    def load(self, path):
        self.check(self.c.celInstanceLoad(self.instance, bytes(path)))

    def run(self, *variables):
        results = [np.empty(()), *map(np.empty_like, variables)]
        pointers = (np.array([a.ctypes.data for a in arrays]) for arrays in (variables, results))
        self.check(self.c.celInstanceRun(self.instance, *(p.ctypes for p in pointers)))
        return results


def fit(shape=(6, 10), name="weight"):
    x = cel.variable("x", shape)
    residual = (random(shape, seed=1) > 0) * (cel.sin(x) - random(shape, seed=2))
    return cel.compile(cel.parameter(name, 2.0) * cel.norm2(residual))


@pytest.mark.parametrize("options", [{}, {"cpu": "x86-64", "threads": 3}])
@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_the_object_computes_what_the_objective_does(tmp_path, real, options):
    shape, name = (12, 17), '*/ "λ" ??/'
    z0, v0 = random(shape, np.result_type(real, 1j)), random(shape, real, seed=1)
    z, v = cel.variable("z", shape, z0.dtype), cel.variable(name, shape, real)
    mask = (np.arange(12) % 3 == 0)[:, None]
    misfit = mask * (cel.ft(z * cel.exp(1j * v)) - random(shape, complex, seed=2))
    scale = cel.parameter("a scale", np.ones(shape))
    objective = cel.compile(cel.norm2(misfit) + cel.parameter("w", 1.0) * cel.norm2(scale * v))
    objective.bind(w=0.25, **{"a scale": random(shape[::-1], seed=3).T})
    objective.export(tmp_path / "new/2 scans", **options)

    exported = Exported(tmp_path / "new/2 scans", "model_2_scans")
    exported.load(tmp_path / "new/2 scans/model_2_scans.data")
    value, gradients = objective.value_and_grad(z=z0, **{name: v0})
    actual = exported.run(*({"z": z0, name: v0}[key] for key in gradients))
    for got, expected in zip(actual, [value, *gradients.values()], strict=True):
        assert_close(got, expected, 20 * np.finfo(real).eps)


def test_the_mlir_file_gives_the_same_object(tmp_path):
    fit().export(tmp_path, name="fit", threads=2)
    solver = tmp_path / "solver.mlir"
    run(ROOT / "build/bin/cel-opt", "--cel-build-solver", tmp_path / "fit.mlir", "-o", solver)
    translate = [ROOT / "build/bin/cel-translate", "--name=fit", "--cores=2", solver]
    header = run(*translate, "--mlir-to-c-header")
    assert "fit_solver" in header and (tmp_path / "fit.h").read_text() == header
    run(*translate, "--mlir-to-object", "-o", tmp_path / "again.o")
    assert (tmp_path / "again.o").read_bytes() == (tmp_path / "fit.o").read_bytes()


def test_another_architecture_gets_no_runtime(tmp_path):
    fit().export(tmp_path, name="fit", triple="aarch64-linux-gnu", cpu="neoverse-n1")
    suffixes = sorted({file.suffix for file in tmp_path.iterdir()})
    assert suffixes == [".cmake", ".data", ".h", ".mlir", ".o"]
    assert re.search(r"fmul\s+v\d+\.2d", run("llvm-objdump-22", "-d", tmp_path / "fit.o"))


def test_a_bad_data_file_binds_nothing(tmp_path):
    fit().export(tmp_path, name="fit")
    fit(shape=(10, 6)).export(tmp_path, name="shaped")
    fit(name="gain").export(tmp_path, name="named")
    exported, x = Exported(tmp_path, "fit"), random((6, 10))
    with pytest.raises(RuntimeError, match="is not bound"):
        exported.run(x)
    exported.load(tmp_path / "fit.data")
    before = exported.run(x)[0]

    other = fit()
    other.bind(weight=5)
    other.export(tmp_path, name="other")
    whole = (tmp_path / "other.data").read_bytes()
    (tmp_path / "long.data").write_bytes(whole + b"\n")
    for file, message in {
        "missing.data": "No such file",
        "fit.h": "expected a .data file",
        "runtime": "expected a .data file",
        "shaped.data": r"parameter 'data\d' has another type or shape",
        "named.data": "the program has no parameter 'gain'",
        "long.data": "the file goes on after its last parameter",
    }.items():
        with pytest.raises(RuntimeError, match=f"{file}: {message}"):
            exported.load(tmp_path / file)
    for length in range(8, len(whole)):
        (tmp_path / "short.data").write_bytes(whole[:length])
        with pytest.raises(RuntimeError, match="the file is truncated"):
            exported.load(tmp_path / "short.data")
    assert exported.run(x)[0] == before
    exported.load(tmp_path / "other.data")
    assert exported.run(x)[0] == pytest.approx(2.5 * before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "../x"}, "invalid name '../x'; expected a C identifier"),
        ({"name": "x" * 300}, "at most 128 characters"),
        ({"name": ""}, "name must be a non-empty line of text"),
        ({"cpu": 3}, "cpu must be a non-empty line of text, not 3"),
        ({"cpu": "znver4", "triple": "aarch64"}, "unknown CPU 'znver4' for aarch64"),
        ({"triple": "riscv64-linux-gnu"}, "unsupported triple 'riscv64-linux-gnu'"),
        ({"threads": 0}, "threads must be at least 1"),
    ],
)
def test_bad_options_write_nothing(tmp_path, options, message):
    with pytest.raises(cel.Error, match=f"{re.escape(__file__)}:.*{message}"):
        fit().export(tmp_path / "out", **options)
    assert not any(tmp_path.iterdir())


def test_a_file_in_the_way(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(cel.Error, match="out: cannot create it: File exists"):
        fit().export(tmp_path / "out")
    assert (tmp_path / "out").read_text() == "mine"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("suffix", [".h", ".data", ".mlir", ".cmake", ".o"])
def test_a_file_of_the_users_is_kept(tmp_path, suffix):
    (tmp_path / f"fit{suffix}").write_text("mine")
    with pytest.raises(cel.Error, match=f"fit{suffix}: was not written by CEL"):
        fit().export(tmp_path, name="fit")
    assert list(contents(tmp_path).values()) == [b"mine"]


def test_an_export_replaces_the_last_one_whole_or_not_at_all(tmp_path):
    fit().export(tmp_path, name="fit")
    (tmp_path / "fit.data").unlink()
    (tmp_path / "fit.data").symlink_to("/dev/full")
    before = contents(tmp_path)
    with pytest.raises(cel.Error, match=r"fit\.data: cannot write it: No space"):
        fit(name="gain").export(tmp_path, name="fit")
    assert contents(tmp_path) == before
    (tmp_path / "fit.data").unlink()
    fit(name="gain").export(tmp_path, name="fit")
    assert "gain" in (tmp_path / "fit.h").read_text()


def test_no_folder_of_the_author_is_named(tmp_path):
    fit(name='loc("a/b":1:2) loc(').export(tmp_path, name="fit")
    assert not [file for file in tmp_path.glob("fit.*") if bytes(ROOT) in file.read_bytes()]
    text = (tmp_path / "fit.mlir").read_text()
    assert 'loc("test_export.py":' in text and "a/b" in text


def test_no_folder_of_a_rule_is_named(tmp_path):
    rule = tmp_path / "private/rules.pdll"
    rule.parent.mkdir()
    rule.write_text("Pattern Drop => replace op<cel.sin>(x: Value) with x;")
    x = cel.variable("x", 20)
    cel.compile(cel.norm2(cel.sin(x) - 1), rules=rule).export(tmp_path, name="fit")
    text = (tmp_path / "fit.mlir").read_text()
    assert "rules.pdll" in text and "private" not in text


def test_no_system_header_is_hidden(tmp_path):
    fit().export(tmp_path / "features")
    assert [file.name for file in tmp_path.glob("features/*.h")] == ["model_features.h"]
    with pytest.raises(cel.Error, match=r"would hide the system's <signal\.h>"):
        fit().export(tmp_path, name="signal")


SOLVE = """
#include "cel-c/Solvers.h"
#include "tv.h"
#include <stdio.h>

int main(int argc, char **argv) {
  static double x[TV_VARIABLE_x_BYTES / sizeof(double)];
  void *variables[] = {x};
  CelInstance *smooth;
  CelMinimizeResult result;
  CelStructure parts = {sizeof parts, CEL_METHOD_AUTOMATIC, TV_QUADRATIC, TV_SEPARABLE};
  if (celInstanceCreate(&tv_smooth_program, &smooth) || celInstanceLoad(smooth, argv[1]) ||
      celInstanceCreate(&tv_penalty_program, &parts.penalty) ||
      celInstanceLoad(parts.penalty, argv[1]) ||
      celInstanceSolve(smooth, variables, NULL, &parts, &result))
    return fputs(celLastError(), stderr), 1;
  for (int i = 0; i < TV_VARIABLE_x_EXTENT0; ++i)
    printf("%.17g ", x[i]);
}
"""


def test_an_exact_penalty_is_solved_from_c(tmp_path):
    x, step = cel.variable("x", (20,)), np.repeat([0.0, 1.0], 10)
    f = cel.norm2(x - step) + cel.parameter("weight", 2.0) * cel.penalties.total_variation(x)
    cel.compile(f).export(tmp_path, name="tv")
    (tmp_path / "main.c").write_text(SOLVE)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\n"
        "project(Denoise C)\ninclude(tv.cmake)\nadd_executable(denoise main.c)\n"
        "target_link_libraries(denoise tv::program)\n"
    )
    build = build_with_cmake(tmp_path, tmp_path / "build")
    solution = np.array(run(build / "denoise", tmp_path / "tv.data").split(), float)
    # Each level moves towards the other by the weight over twice its length.
    assert_close(solution, np.repeat([0.1, 0.9], 10), 1e-4)


FIT = """
#include "cel-c/Solvers.h"
#include "maps.h"
#include "joint.h"
#include <stdio.h>

int main(void) {
  static double x[3], errors[3];
  static unsigned char stops[3];
  void *variables[] = {x}, *errorArrays[] = {errors};
  CelInstance *fit, *joint;
  CelMinimizeResult result;
  CelStructure parts = {sizeof parts}, normal = {sizeof normal};
  parts.stops = stops;
  parts.errors = errorArrays;
  if (celInstanceCreate(&maps_fit_program, &fit) || celInstanceLoad(fit, "maps.data") ||
      celInstanceCreate(&maps_step_program, &parts.step) ||
      celInstanceSolve(fit, variables, NULL, &parts, &result))
    return fputs(celLastError(), stderr), 1;
  printf("%.17g %.17g %d %d ", x[2], errors[2], stops[1], stops[2]);

  static double z[20];
  variables[0] = z;
  if (celInstanceCreate(&joint_program, &joint) || celInstanceLoad(joint, "joint.data") ||
      celInstanceCreate(&joint_normal_program, &normal.normal) ||
      celInstanceLoad(normal.normal, "joint.data") ||
      celInstanceSolve(joint, variables, NULL, &normal, &result))
    return fputs(celLastError(), stderr), 1;
  printf("%.17g %d %d", z[7], result.success, normal.method == CEL_METHOD_GAUSS_NEWTON);
}
"""


def test_second_order_methods_from_c(tmp_path, monkeypatch):
    x, z = cel.variable("x", 3), cel.variable("z", 20)
    data = np.array([[1, 3], [np.nan, 1], [3, 5]])
    cel.compile(cel.norm2(cel.exp(x)[:, None] - data)).export(tmp_path, name="maps")
    joint = cel.compile(cel.norm2(cel.exp(z) - 2) + cel.norm2(cel.diff(z)))
    joint.export(tmp_path, name="joint", method="gauss-newton")
    (tmp_path / "main.c").write_text(FIT)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\n"
        "project(Fit C)\ninclude(maps.cmake)\ninclude(joint.cmake)\nadd_executable(fit main.c)\n"
        "target_link_libraries(fit maps::program joint::program)\n"
    )
    build = build_with_cmake(tmp_path, tmp_path / "build")
    monkeypatch.chdir(tmp_path)
    expected = [np.log(4), 1 / 4, cel.Stop.NON_FINITE_START, cel.Stop.CONVERGED, np.log(2), 1, 1]
    assert_close(np.array(run(build / "fit").split(), float), np.array(expected), 1e-6)


def build_with_cmake(source, build, *options):
    run("cmake", "-S", source, "-B", build, "-GNinja", "-DCMAKE_C_COMPILER=clang-22", *options)
    run("cmake", "--build", build)
    return build


def reconstruct(kspace, folder):
    """Builds the manual's C program from a folder that has been moved, and returns its minimum."""
    runpy.run_path(str(EXAMPLE / "export.py"))["main"](kspace, folder / "first")
    exported = shutil.move(folder / "first", folder / "a vendor's")
    strict = "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror -pedantic-errors"
    build = build_with_cmake(EXAMPLE, folder / "build", strict, f"-DEXPORTED={exported}")
    assert not re.search("libLLVM|libMLIR|libpython|libomp", run("ldd", build / "reconstruct"))
    report = run(build / "reconstruct", exported / "brain.data", folder / "brain.pgm")
    assert imread(folder / "brain.pgm").shape == np.load(kspace).shape[1:]
    return float(re.match(r"f = (\S+)", report)[1])


def test_the_c_example_on_the_brain(tmp_path):
    minimum = reconstruct(data_folder("brain8") / "cartesian_ksp.npy", tmp_path)
    assert minimum == pytest.approx(64.6800441, rel=1e-5)


def test_the_c_example_on_noise(tmp_path):
    kspace = random((3, 22, 28), complex) * (random((22, 1), seed=1) > -0.5)
    np.save(tmp_path / "kspace.npy", kspace)
    _, expected = sense_problem.minimiser(*sense_problem.calibrate(kspace))
    assert reconstruct(tmp_path / "kspace.npy", tmp_path) == pytest.approx(expected, rel=1e-5)

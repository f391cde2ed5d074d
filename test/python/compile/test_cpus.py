"""Generated code on emulated CPUs that really lack the wider instructions."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cel
import every_function
from cel._cli import main
from cel._compile.objective import Objective
from differential.runner import host_runs
from raw_data import centred
from support import ROOT, data_folder

HERE = Path(__file__).parent
ARM = "aarch64-linux-gnu"
both_precisions = pytest.mark.parametrize("real", [np.float32, np.float64])
# `tools/dev` installs these with apt, but not with conda.
needs_qemu = pytest.mark.skipif(
    not (shutil.which("qemu-x86_64") and shutil.which("cc", path=os.defpath)),
    reason="needs qemu-user and the system's cc",
)
needs_arm = pytest.mark.skipif(
    not (shutil.which("qemu-aarch64") and Path(f"/usr/{ARM}/include/c++").is_dir()),
    reason="needs qemu-user and the AArch64 libraries",
)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, **options)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    return done.stdout


# NumPy's wheels need SSE4.2, so the baseline itself is left to the exported programs.
@needs_qemu
@pytest.mark.parametrize("cpu", ["Haswell", "Nehalem"])
def test_the_package(cpu):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "build/python"), "CEL_CPU": ""}
    environment.pop("OPENBLAS_CORETYPE", None)
    command = ["qemu-x86_64", "-cpu", cpu, sys.executable, every_function.__file__]
    assert run(*command, env=environment) == b"ok\n"


@pytest.fixture(scope="module")
def arm_runtime(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    # In this folder, lit has left a build that is up to date.
    build = ROOT / "build/test/Export/Output/aarch64.mlir.tmp.runtime"
    toolchain = ["--toolchain", ROOT / f"cmake/{ARM}.cmake"]
    run("cmake", "-S", ROOT, "-B", build, "-G", "Ninja", "-DCEL_RUNTIME_ONLY=ON", *toolchain)
    run("cmake", "--build", build)
    run("cmake", "--install", build, "--prefix", folder)
    return folder


def check_exported(folder, real, emulator, runtime, triple, cpu):
    f, x = every_function.model(real)
    cel.compile(f).export(folder, name="model", triple=triple, cpu=cpu)
    # conda-forge's compilers link against their own glibc, whose libmvec may lack functions.
    native = ["env", f"PATH={os.defpath}", "cc"]
    compiler = ["clang-22", f"--target={ARM}", "-fuse-ld=lld"] if triple == ARM else native
    flags = ["-I.", f"-I{runtime}/include"]
    flags += [f"-L{runtime}/lib", f"-Wl,-rpath,{runtime}/lib", "-lCELRuntime", "-lm"]
    run(*compiler, HERE / "run_objective.c", "model.o", *flags, "-o", "model", cwd=folder)
    output = run(*emulator, "./model", input=x.tobytes(), cwd=folder)
    every_function.check(f, x, np.frombuffer(output[:8])[0], np.frombuffer(output[8:], real))


@needs_qemu
@both_precisions
@pytest.mark.parametrize(
    ("cpu", "emulated"),
    [("x86-64", "Opteron_G1"), ("sandybridge", "SandyBridge"), ("x86-64-v3", "Haswell")],
)
def test_an_object_for_x86(tmp_path, real, cpu, emulated):
    emulator = ["qemu-x86_64", "-cpu", emulated]
    check_exported(tmp_path, real, emulator, tmp_path / "runtime", "x86_64-linux-gnu", cpu)


@needs_arm
@both_precisions
def test_an_object_for_arm(tmp_path, real, arm_runtime):
    emulator = ["qemu-aarch64", "-L", f"/usr/{ARM}", "-cpu", "cortex-a53"]
    check_exported(tmp_path, real, emulator, arm_runtime, ARM, None)


@both_precisions
def test_an_object_for_avx512(tmp_path, real):
    """No emulator has it, so this checks its registers, and that the library has its calls."""
    cel.compile(every_function.model(real)[0]).export(tmp_path, name="model", cpu="x86-64-v4")
    code = run("llvm-objdump-22", "-dr", tmp_path / "model.o").decode()
    calls = set(re.findall(r"_ZGV\w+", code))
    assert "%zmm31" in code and len(calls) > 15
    assert all(name.startswith("_ZGVeN") for name in calls)
    assert all(hasattr(ctypes.CDLL("libmvec.so.1"), name) for name in calls)


@both_precisions
def test_the_plan_for_avx512(real):
    f, x = every_function.model(real)
    value, gradients = Objective(f, cpu=",bits=512").value_and_grad(x=x)
    every_function.check(f, x, value, gradients["x"])


def test_a_scan_of_332_lines_for_avx2(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CEL_CPU", "x86-64-v3" if host_runs("x86-64-v3") else ",bits=256")
    kspace = np.pad(np.load(data_folder("brain16") / "brain_ksp.npy"), [(0, 0), (102, 102), (0, 0)])
    np.save("k.npy", kspace)
    main(["sense", "k.npy", "x.npy"])
    truth = np.linalg.norm(centred(kspace.conj()), axis=0)
    tissue = truth > 0.2 * truth.max()
    assert np.linalg.norm((abs(np.load("x.npy")) - truth)[tissue]) < 0.05 * np.linalg.norm(truth)


def test_the_environment_names_a_cpu(monkeypatch):
    monkeypatch.setenv("CEL_CPU", "pentium9")
    with pytest.raises(cel.Error, match="unknown CPU 'pentium9'"):
        cel.evaluate(cel.variable("x"), x=1)

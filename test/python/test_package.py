"""What an installed package needs from its machine, and how it lives with other libraries.

tools/check-release runs this file alone against the wheel, so it imports no other test file.
"""

import ctypes.util
import importlib.metadata
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cel

PACKAGE = Path(cel.__file__).parent

SOLVE = """
import cel, numpy as np
x = cel.variable("x", (256, 256))
objective = cel.compile(cel.norm2(cel.ft(x - 3)), threads=2)
assert np.allclose(cel.minimize(objective, {"x": np.zeros(x.shape)}).x["x"], 3)
"""

# Each library that the wheel carries, and a holder of its copyright.
HOLDERS = {
    "ConvertUTF": "Unicode",
    "LLVM": "University of Illinois",
    "libomp": "University of Illinois",
    "nanobind": "Wenzel Jakob",
    "robin-map": "Goetghebuer-Planchon",
    "xxHash": "Yann Collet",
    "zlib": "Mark Adler",
    "zstd": "Yann Collet",
}

# Each starts its own threads, which is when a second OpenMP runtime would abort.
NEIGHBOURS = {
    "libomp": """
import ctypes
omp, seen = ctypes.CDLL("libomp.so.5"), set()
body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: seen.add(omp.omp_get_thread_num()))
omp.GOMP_parallel(body, None, 2, 0)
assert seen == {0, 1}
""",
    "torch": """
import torch
a = torch.ones(600, 600)
assert (a @ a)[0, 0] == 600 and (a + a).sum() == 720000
""",
    "jax": """
import jax
assert jax.jit(jax.grad(lambda a: (a @ a).sum()))(jax.numpy.ones((300, 300)))[0, 0] == 600
""",
    "numba": """
import numba
@numba.njit(parallel=True)
def total(n):
    s = 0
    for i in numba.prange(n):
        s += i
    return s
assert total(1000) == 499500
""",
    "mkl_fft": """
import mkl_fft, numpy
assert mkl_fft.fftn(numpy.ones((1024, 1024), complex))[0, 0] == 2**20
""",
}


def python(code):
    environment = {**os.environ, "PYTHONPATH": str(PACKAGE.parent), "OMP_NUM_THREADS": "2"}
    environment.pop("KMP_DUPLICATE_LIB_OK", None)
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_solve_loads_no_llvm_and_no_system_openmp():
    files = python(SOLVE + "print(open('/proc/self/maps').read())")
    assert "celomp" in files
    assert not [name for name in ("libLLVM", "libMLIR", "libomp", "libz3") if name in files]


def test_importing_loads_nothing_heavy():
    modules = python("import cel, sys; print(*sys.modules)").split()
    assert not {"cel._native", "h5py", "matplotlib", "scipy", "torch", "tqdm"} & {*modules}


def test_the_package_is_typed():
    assert (PACKAGE / "py.typed").is_file() and (PACKAGE / "_native.pyi").is_file()


def test_the_command_and_the_runtime_have_one_version():
    name, version = python("from cel._cli import main; main(['--version'])").split()
    config = (PACKAGE / ".runtime/lib/cmake/CEL/CELConfigVersion.cmake").read_text()
    assert name == "cel" and f'set(PACKAGE_VERSION "{version}")' in config


@pytest.fixture
def wheel():
    for found in importlib.metadata.distributions(name="cel", path=[str(PACKAGE.parent)]):
        return found
    pytest.skip("this cel is not from a wheel")


def test_the_wheel_states_its_version_and_its_glibc(wheel):
    assert wheel.version == cel.__version__
    assert re.findall(r"Tag: \w+-\w+-(\w+)", wheel.read_text("WHEEL")) == ["manylinux_2_36_x86_64"]


@pytest.mark.parametrize("library", HOLDERS)
def test_the_wheel_has_the_licence_of(wheel, library):
    assert HOLDERS[library] in wheel.read_text(f"licenses/{library}/LICENSE")


def test_rules_compile(tmp_path):
    rules = tmp_path / "swap.pdll"
    rules.write_text("Pattern Swap => replace op<cel.sin>(x: Value) with x;")
    x = cel.variable("x", (3,))
    objective = cel.compile(cel.sum(cel.sin(x)), rules=rules)
    assert objective.value_and_grad(x=np.arange(3.0))[0] == 3


def test_an_export_brings_its_runtime(tmp_path):
    cel.compile(cel.norm2(cel.variable("x", (3,)))).export(tmp_path, name="small")
    assert (tmp_path / "runtime/include/cel-c/Runtime.h").is_file()
    assert (tmp_path / "runtime/lib/cmake/CEL/CELConfig.cmake").is_file()
    assert "LLVM Exceptions" in (tmp_path / "runtime/share/licenses/CEL/LICENSE").read_text()
    assert "Copyright" in (tmp_path / "runtime/share/licenses/libomp/LICENSE").read_text()
    library = str(tmp_path / "runtime/lib/libCELRuntime.so")
    assert python(f"import ctypes; print(ctypes.CDLL({library!r}).celDefaultThreads())") == "2\n"


@pytest.mark.parametrize("first", ["cel", "neighbour"])
@pytest.mark.parametrize("name", NEIGHBOURS)
def test_a_neighbour_works_in_either_order(name, first):
    if not (
        ctypes.util.find_library("omp") if name == "libomp" else importlib.util.find_spec(name)
    ):
        pytest.skip(f"{name} is not installed")
    turns = [SOLVE, NEIGHBOURS[name]]
    python("".join(2 * (turns if first == "cel" else turns[::-1])))

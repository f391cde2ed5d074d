"""The models and kernels that `tools/dev bench gallery loops` times, at their small sizes."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cel
from cel import _testing
from chart import draw_gallery
from gallery import MODELS, build
from gallery.libraries import Cel
from gallery.work import least_work
from suites import gallery
from suites.gallery import difference
from suites.loop_kernels import KERNELS
from suites.loops import agree, answer
from support import ROOT


@pytest.mark.parametrize("name", MODELS)
def test_model(name):
    problem = build(name, small=True)
    f = Cel().expression(problem.loss, problem.variables, problem.data)
    value, gradients = cel.compile(f).value_and_grad(**problem.variables)
    right, right_gradients = _testing.interpret_value_and_grad(f, **problem.variables)
    error = difference({"value": value, **gradients}, {"value": right, **right_gradients})
    assert error < (1e-12 if MODELS[name].double else 1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_each_model_has_its_least_work(name):
    problem = build(name, small=True)
    flops, moved = least_work(name, problem)
    unknown = sum(a.nbytes for a in problem.variables.values())
    assert flops > sum(a.size for a in problem.variables.values())
    assert 2 * unknown < moved <= 2 * unknown + sum(a.nbytes for a in problem.data.values())


@pytest.mark.parametrize("wide", [False, True])
def test_only_a_host_with_avx512_has_rows_for_avx2(monkeypatch, wide):
    monkeypatch.setattr(gallery, "has_avx512", lambda: wide)
    rows = {row.name: row for row in gallery.rows(quick=True)}
    assert ("gallery/avx2/mean" in rows) == wide
    assert rows["gallery/ct"].numerator.runs[0].problem[-1] == ("x86-64-v3" if wide else "")


def test_a_model_is_compared_on_two_cpus_and_drawn(monkeypatch, tmp_path):
    def interpreter(function, name, quick, folder, **options):
        problem = build(name, quick)
        f = Cel().expression(problem.loss, problem.variables, problem.data)
        value, gradients = _testing.interpret_value_and_grad(f, **problem.variables)
        np.savez(Path(folder, "peer"), value=value, **gradients)
        return {"peer": 1.0}

    def compile(f, original=cel.compile):
        cpus.append(os.environ.get("CEL_CPU"))
        return original(f)

    cpus, usual = [], os.environ.get("CEL_CPU")
    monkeypatch.setattr(gallery, "among_peers", interpreter)
    monkeypatch.setattr(cel, "compile", compile)
    found = gallery.compare("tgv", True, "x86-64", threads=1)
    assert [*cpus, os.environ.get("CEL_CPU")] == [usual, "x86-64", usual]
    assert found["ratio"] == 1 / found["times"]["CEL"]
    assert found["other_ratio"] == 1 / found["times"]["CEL for x86-64"]
    assert found["facts"]["share"] > 0

    measurement = {"name": "tgv", "amount": 3.21, "times": found["times"], **found["facts"]}
    draw_gallery([{"measurements": [measurement]}], tmp_path / "gallery.svg")
    assert "3.2" in (tmp_path / "gallery.svg").read_text()


WEIGHED = """
import sys
import numpy as np
from gallery import libraries, memory, problem

@problem.model
def sized(rng, small):
    arrays = {"x": np.ones(2**22)}, {"y": rng.random(2**22)}
    return problem.Problem(lambda xp, x, y: xp.norm2(x - y), *arrays)

class Wasteful:
    name = "wasteful"

    def prepare(self, loss, variables, data):
        x, y = variables["x"].copy(), data["y"].copy()
        np.ones(7 * x.size, x.dtype)
        Wasteful.compiler, table = x.copy(), np.tile(y, 2)
        return lambda: (np.tile(x, 3), y, table)

libraries.Wasteful = Wasteful
print(memory.working_bytes(sys.argv[1], "sized", False) / 2**24)
"""


@pytest.mark.parametrize(("library", "arrays"), [("Cel", 1), ("Jax", 1), ("Wasteful", 2 + 3)])
def test_memory_counts_tables_and_results_but_not_inputs_or_compiling(library, arrays):
    if library == "Jax":
        pytest.importorskip("jax")
    path = os.pathsep.join(str(ROOT / folder) for folder in ("build/python", "test/benchmarks"))
    command = [sys.executable, "-c", WEIGHED, library]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path})
    assert float(printed) == pytest.approx(arrays, abs=0.4)


@pytest.mark.parametrize("name", KERNELS)
def test_kernel(name):
    function, make, _, small_size = KERNELS[name]
    arguments = make(small_size)
    assert agree(answer(cel.jit(function, strict=True), arguments), answer(function, arguments))

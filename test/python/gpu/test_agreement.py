"""A short run of `tools/dev gpu-check`, on the stand-in driver."""

import math

import numpy as np
import pytest

import cel
from gpu import agreement, benchmarks, plans, stand_in
from gpu.checking import SHARED_BYTES, Check, Checker, checks_of

SMALL, LARGE = SHARED_BYTES.values()
CHECKS = [*checks_of("programs", range(40)), *checks_of("gallery")]
# The solvers' own kernels use little shared memory, so each precision has one size.
CHECKS += [c for c in checks_of("solvers") if ("float32" in c.name) == (c.shared_bytes == SMALL)]


@pytest.fixture(scope="module")
def checker():
    with Checker() as checker:
        yield checker


@pytest.mark.parametrize("check", CHECKS, ids=str)
def test_the_gpu_agrees_with_the_cpu(checker, check):
    status, seen = checker.run(check)
    assert status == "ok", f"tools/dev gpu-check {check.name}: {seen}"


@pytest.mark.skipif(not plans.find_ptxas(), reason="ptxas is not installed")
@pytest.mark.parametrize("target", SHARED_BYTES)
def test_ptxas_accepts_the_kernels(checker, target):
    arguments = ("ptychography", target, True)
    status, seen = checker.run(Check("", SHARED_BYTES[target], plans.gallery_kernels, arguments))
    assert status == "ok", seen


def test_phase_contrast_keeps_to_its_limits(checker):
    status, seen = checker.run(Check("", LARGE, plans.phase_contrast, (32, 2)))
    assert status == "ok", seen


def with_a_failed_launch():
    stand_in.fail_launch()
    return agreement.gallery_model("tgv")


def with_a_wrong_gradient():
    x = cel.variable("x", (5,))
    found, wanted = (
        agreement.answer(cel.compile(cel.norm2(x), device=d), {"x": np.ones(5)})
        for d in ("cuda", "cpu")
    )
    found["x"][3] += 1e-6
    return agreement.within(1e-9, found, wanted)


@pytest.mark.parametrize(
    "function, message",
    [(with_a_failed_launch, "a planted fault"), (with_a_wrong_gradient, "x differs")],
)
def test_a_fault_fails_its_check_and_no_other(checker, function, message):
    status, seen = checker.run(Check("", SMALL, function, ()))
    assert status == "failed" and message in seen
    assert checker.run(Check("", SMALL, agreement.gallery_model, ("tgv",)))[0] == "ok"


@pytest.mark.parametrize(
    "row, is_met, printed",
    [
        ({"CEL": 1, "JAX": 3, "PyTorch": math.inf, "torch.compile": math.nan}, True, "3.00 times"),
        ({"CEL": 1, "JAX": 3, "PyTorch": 4, "torch.compile": 1.5}, False, "1.50 times"),
        ({"CEL": math.nan, "JAX": 3, "PyTorch": 4, "torch.compile": 5}, False, "failed"),
        ({}, False, "not reached"),
    ],
)
def test_benchmarks_are_judged_against_the_fastest_peer(capsys, row, is_met, printed):
    fast = dict.fromkeys(benchmarks.CONTENDERS, 6) | {"CEL": 1}
    assert benchmarks.report({"phase_contrast": fast, "tgv": row}) == is_met
    assert printed in capsys.readouterr().out


def test_the_contenders_are_compared_and_timed_on_the_cpu(monkeypatch):
    pytest.importorskip("jax")
    pytest.importorskip("torch")
    monkeypatch.delitem(benchmarks.CONTENDERS, "torch.compile")
    times = benchmarks.collect(math.inf, 1, ["phase_contrast"], options=(True, "cpu"))
    assert [0 < seconds < 10 for seconds in times["phase_contrast"].values()] == [True] * 3

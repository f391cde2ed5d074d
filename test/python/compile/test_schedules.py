"""Schedules that are set by hand give the right numbers, and the passes keep what is set."""

import itertools

import numpy as np
import pytest

import cel
from cel import _native
from cel._testing import mlir
from random_models import ProductModel
from support import assert_close, random

STAGES = (
    "cel-set-target{scale=256},cel-gradient-pipeline,cel-expand,cse,canonicalize,"
    "func.func(plan-split-transforms,plan-expand-primes,plan-form-stages)"
)
SCHEDULE = [
    "plan-choose-lanes",
    "plan-pack-samples",
    "plan-hoist-prepare",
    "plan-fuse-loops",
    "plan-assign-layouts",
    "plan-overwrite-tiles",
    "plan-choose-radices",
    "plan-assign-memory",
    "plan-tune-kernels",
]


def run(text, like, *variables, threads=2):
    result = np.empty_like(like)
    _native.Program(text, threads).run(variables, [result])
    return result


def edit(field, old, new):
    text = _native.run_passes(mlir(field, objective=False), STAGES)
    assert old in text
    return text.replace(old, f"{old} {new}")


@pytest.mark.parametrize("radices", [[60], [2, 30], [30, 2], [5, 3, 4], [2, 3, 2, 5]])
def test_radices(radices):
    x = random((60, 19), complex)
    field = cel.ft(cel.variable("x", x.shape, complex), 0)
    text = edit(field, "sweep [60, 19]", f"radices {radices}")
    assert_close(run(text, x, x), np.fft.fft(x, axis=0, norm="ortho"))


@pytest.mark.parametrize(
    "clauses",
    [
        "lanes 2 registers [1, 20, 8]",
        "lanes 2 registers [7, 20, 24]",
        "lanes 0 registers [16, 20, 3]",
    ],
)
def test_register_tiles(clauses):
    a, b = random((23, 20)), random((20, 37), seed=1)
    field = cel.variable("a", a.shape) @ cel.variable("b", b.shape)
    assert_close(run(edit(field, "contraction [23, 20, 37]", clauses), a @ b, a, b), a @ b)


TILES = """
!b = memref<45x43xf64>
!t = tensor<45x43xf64>
func.func @f(%x: !b {{cel.variable = "x"}}, %y: !b {{plan.result}}) attributes {{plan.width = 4}} {{
  %squares = plan.alloc : !b
  plan.loop {extent} by {outer} chunks 2 {{
  ^bb0(%outer: index):
    plan.loop {extent} by {inner} within %outer {{
    ^bb0(%tile: index):
      plan.stage map [45, 43][%tile] on [{axis}] halo [4] {lanes} {{
        %0 = plan.read %x : !b -> !t
        %1 = cel.mul %0, %0 : !t
        plan.write %1, %squares : !t, !b
      }}
      plan.stage map [45, 43][%tile] on [{axis}] {lanes} {{
        %0 = plan.read %squares : !b -> !t
        %1 = cel.window_sum %0 axis {axis} width 6 offset -4 stride 1 dilation 1 : !t -> !t
        plan.write %1, %y : !t, !b
      }}
    }}
  }}
  return
}}"""


@pytest.mark.parametrize("lanes", ["", "lanes 0", "lanes 1", "order [1, 0]"])
@pytest.mark.parametrize(("axis", "outer", "inner"), [(0, 24, 4), (0, 16, 16), (1, 24, 8)])
def test_nested_and_overlapping_tiles(axis, outer, inner, lanes):
    x = random((45, 43))
    text = TILES.format(extent=x.shape[axis], outer=outer, inner=inner, axis=axis, lanes=lanes)
    sums = np.apply_along_axis(lambda line: np.convolve(line, np.ones(6))[1:-4], axis, x * x)
    assert_close(run(text, x, x), sums)


@pytest.mark.parametrize("tile", [1, 7, 16])
def test_sums_within_tiles(tile):
    x = random((45, 43))
    text = """func.func @f(%x: memref<45x43xf64> {cel.variable = "x"},
        %y: memref<43xf64> {plan.result}) attributes {plan.width = 4} {
      plan.loop 45 by TILE chunks 3 {
      ^bb0(%tile: index):
        plan.stage map [45, 43][%tile] on [0] order [1, 0] {
          %0 = plan.read %x : memref<45x43xf64> -> tensor<45x43xf64>
          plan.accumulate %0, %y axes [0] : tensor<45x43xf64>, memref<43xf64>
        }
      }
      return
    }""".replace("TILE", str(tile))
    assert_close(run(text, x[0], x), x.sum(0))


@pytest.mark.parametrize("seed", range(6))
def test_a_finished_schedule_is_kept(seed):
    """Every pass runs a second time, on text that was printed and parsed."""
    text = _native.run_passes(mlir(ProductModel(seed, max_size=3000).objective), STAGES)
    passes = [f"func.func({name})" for name in SCHEDULE]
    plans = list(itertools.accumulate(passes, _native.run_passes, initial=text))
    assert _native.run_passes(plans[-1], ",".join(passes)) == plans[-1]
    assert plans[-1] != plans[0]


@pytest.mark.parametrize(
    ("machine", "present", "absent"),
    [
        ("vector_bits = 128", "vector<4xf32>", "vector<16xf32>"),
        ("shared_cache_bytes = 1024", "nontemporal", "never"),
        ("math_bits = 0", "@tanf", "@_ZGV"),
    ],
)
def test_a_module_keeps_its_own_machine(machine, present, absent):
    model = mlir(cel.tan(cel.variable("x", 4096, np.float32)), objective=False)
    text = f"module attributes {{target.machine = #target.machine<{machine}>}} {{\n{model}}}"
    usual, own = (_native.run_passes(t, "cel-pipeline{cpu=x86-64-v4}") for t in (model, text))
    assert present in own and absent not in own and present not in usual

"""Each kind of kernel that a GPU has, at awkward sizes, against the interpreter."""

import itertools
import re

import numpy as np
import pytest

import cel
from cel import _native, _testing
from cel._compile.objective import Objective
from gpu import stand_in
from support import assert_close, random

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def driver():
    stand_in.load()
    yield
    stand_in.clear_fault()


def check(loss, scale=4096, **point):
    """Returns the plan."""
    f = loss(**{name: cel.variable(name, a.shape, a.dtype) for name, a in point.items()})
    objective = Objective(f, device="cuda", cpu=f",scale={scale}")
    value, gradients = objective.value_and_grad(**point)
    expected = _testing.interpret_value_and_grad(f, **point)
    assert value == pytest.approx(expected[0], rel=1e-11)
    for name, gradient in gradients.items():
        assert_close(gradient, expected[1][name], 1e-11)
    return objective.explain()


def misfit(y):
    return cel.norm2(y - random(y.shape, y.dtype, seed=9))


@pytest.mark.parametrize("count", [64, 65, 259])
def test_a_scatter_is_sorted(count):
    places = RNG.integers(0, 40, count)
    assert "spread" in check(lambda x: misfit(x[places]), x=random(40, complex))


def test_a_scatter_along_a_middle_axis():
    places = RNG.integers(0, 11, (6, 7))
    assert "search" in check(lambda x: misfit(x[:, places]), x=random((2, 11, 3)))


@pytest.mark.parametrize("shape", [(1001,), (3, 337)])
def test_a_histogram_has_private_copies(shape):
    places = RNG.integers(0, 7, shape)
    plan = check(lambda x: misfit(x[places]), scale=1, x=random(7))
    assert "scatter" in plan and "search" not in plan


@pytest.mark.parametrize("shape", [(2, 9), (2, 7, 10), (1, 3, 4, 5)])
def test_each_cell_of_a_nufft_gathers_its_samples(shape):
    k = RNG.uniform(-6, 6, (5, 9, len(shape) - 1))
    assert "search" in check(lambda x: misfit(cel.sin(cel.nufft(x, k))), x=random(shape, complex))


@pytest.mark.parametrize("order", [1, 3])
def test_positions_that_vary_and_miss_the_grid(order):
    def loss(x, places):
        return misfit(cel.interpolate(x, places, order))

    assert "search" in check(loss, x=random((9, 11)), places=RNG.uniform(-4, 14, (2, 6, 7)))


def test_tomography_stores_no_matrix():
    beam = cel.ct.Fan(np.arange(77) * np.pi / 39, 61, source=90, detector=60)
    plan = check(lambda x: misfit(cel.ct.project(x, beam)), x=random((70, 70)))
    assert "spread" in plan and "search" not in plan


def test_a_thread_owns_a_column_of_a_cone_beam():
    beam = cel.ct.Cone(np.arange(27) * np.pi / 13, (15, 22), source=30, detector=20, spacing=0.9)
    plan = check(lambda x: misfit(cel.ct.project(x, beam)), x=random((7, 9, 10)))
    assert "spread" in plan and "search" not in plan
    beam = cel.ct.Cone(np.arange(360) * np.pi / 180, (256, 256), source=768, detector=256)
    x = cel.variable("x", (256, 256, 256), np.float32)
    assert least_threads(cel.norm2(cel.ct.project(x, beam) - 1)) >= 1 << 16


@pytest.mark.parametrize("sizes", [(16, 16, 16), (13, 21, 37), (3, 50, 9), (67, 9, 5)])
@pytest.mark.parametrize("dtype", [float, complex])
def test_a_thread_holds_a_tile_of_a_product(sizes, dtype):
    a, b = random(sizes[:2], dtype), random(sizes[1:], dtype, seed=1)
    assert "tile" in check(lambda a, b: misfit(a @ b), a=a, b=b)


def least_threads(f):
    """Of the kernels that go through a megabyte."""
    plan = cel.compile(f, device="cuda").explain().partition("evaluate")[2]
    launches = re.findall(r"(\d+) blocks? of (\d+) threads, up to [\d.]+ MiB", plan)
    return min(int(blocks) * int(threads) for blocks, threads in launches)


def zoomed(x):
    return cel.interpolate(x, [0.7 * index for index in np.indices(x.shape, sparse=True)])


@pytest.mark.parametrize(
    ("shape", "model"),
    [
        ((512, 512), zoomed),
        ((92, 40, 60, 2), lambda x: x / cel.sqrt(cel.mean(x**2, (0, 1, 2), keepdims=True))),
        ((8, 16, 64, 64), lambda x: x / cel.sqrt(cel.mean(x**2, (0, 2, 3), keepdims=True))),
        ((256, 128, 200), lambda x: cel.sum(abs(cel.ft(x, (0,))), 2)),
        ((900, 800), lambda x: cel.sqrt(cel.sum(wrapped(x) ** 2, 0))),
    ],
)
def test_large_kernels_have_many_threads(shape, model):
    assert least_threads(cel.norm2(model(cel.variable("x", shape)) - 1)) >= 4096


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 3), (1, 3), (0,)])
@pytest.mark.parametrize("scale", [1, 64])
def test_long_sums_to_few_elements(axes, scale):
    check(lambda x: misfit(cel.sum(cel.sin(x), axes)), scale, x=random((37, 5, 11, 3)))


def costly(x):
    for _ in range(6):
        x = cel.sin(x) + cel.exp(x / 8)
    return x


def wrapped(x):
    return sum(cel.roll(x, shift, axis) for shift in (-2, 1) for axis in (0, 1)) - x


def cut_off(x):
    return cel.pad(x[1:, 2:], ((0, 1), (2, 0))) + cel.pad(x[:-1], ((1, 0), (0, 0))) - x


@pytest.mark.parametrize("shape", [(32, 64), (23, 45)])
@pytest.mark.parametrize("stencil", [wrapped, cut_off])
def test_a_stencil_shares_a_tile_with_its_adjoint(shape, stencil):
    plan = check(lambda x: cel.sum(costly(stencil(x))), x=random(shape))
    assert re.search(r"for \d+ { for \d+ { map\+sum map", plan)


def test_the_buffers_of_a_tile_are_told_apart():
    """Those of a colour image lie at distances that are no multiple of a row."""
    u, image = cel.variable("u", (2, 480, 640), np.float32), np.ones((3, 480, 640), np.float32)
    f = cel.penalties.l1(cel.interpolate(image, u) - image, 0.01)
    f += cel.penalties.total_variation(u, (1, 2), epsilon=0.01)
    assert "map+interpolate+sum map" in cel.compile(f, device="cuda").explain()


@pytest.mark.parametrize(
    "loss",
    [
        lambda x: cel.sum(costly(wrapped(x))),
        lambda x: misfit(cel.ft(x)),
        lambda x: misfit(x @ random((64, 24))),
    ],
)
def test_a_race_in_any_loop_of_a_compiled_kernel_is_refused(loss):
    """Each loop in turn is given a second iteration for every one that it had."""
    f = loss(cel.variable("x", (32, 64)))
    text = _testing.streams(f, cores=1, machine="block-bytes=49152 scale=64")
    _native.run_passes(text, "avop-verify")
    loops = [*re.finditer(r"(avop.forall (?:grid|threads) \[)(.+\n *\^bb0\()(?=%)", text)]
    accepted = 0
    for loop in loops:
        planted = f"{text[: loop.start()]}{loop[1]}2, {loop[2]}%twice: index, {text[loop.end() :]}"
        try:
            _native.run_passes(planted, "avop-verify")
            accepted += 1
        except _native.Error as error:
            assert "race: " in str(error)
    # A loop that only adds to each thread's own total cannot race.
    assert accepted <= text.count("func.func @total") < len(loops)


STEPS = (
    "cel-set-target{block-bytes=49152 scale=4096},cel-gradient-pipeline,cel-expand",
    *(
        f"func.func(plan-{name})"
        for name in ("split-transforms", "sort-samples", "form-stages", "hoist-prepare")
    ),
    *(f"func.func(plan-{name})" for name in ("choose-radices", "form-blocks", "assign-memory")),
    *("convert-plan-to-avop", "cel-backend-pipeline", "cel-emit-ptx"),
)


def test_every_step_prints_and_parses():
    x = cel.variable("x", (24, 32))
    terms = costly(wrapped(x)), cel.ft(x), x @ random((32, 40)), x[RNG.integers(0, 24, (9, 11))]
    text = _testing.mlir(sum(map(misfit, terms)))
    texts = list(itertools.accumulate(STEPS, _native.run_passes, initial=text))
    for word in ("plan.search", "blocks periodic", "registers [", "avop.forall", ".entry"):
        assert any(word in text for text in texts)

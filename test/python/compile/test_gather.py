"""Indexing by arrays, against NumPy's `take` and `add.at`."""

import numpy as np
import pytest

import cel
from cel._compile.objective import Objective
from random_models import IndexedModel
from support import assert_close, random
from test_planner import OTHER_CPUS, SEEDS, check

RNG = np.random.default_rng(0)
EXTENT = 203
INDICES = {
    "shuffled": RNG.permutation(EXTENT),
    "few": RNG.integers(EXTENT, size=41),
    "increasing": np.flatnonzero(RNG.random(EXTENT) < 0.4),
    "repeated": RNG.integers(EXTENT, size=3001),
    "skewed": np.minimum(RNG.zipf(1.3, 5000), EXTENT - 1),
    "clipped": np.minimum(RNG.permutation(240), EXTENT - 1),
    "two values": 7 * RNG.integers(2, size=900),
}


def scatter(values, indices, shape, axis):
    total = np.zeros(shape, values.dtype)
    np.add.at(total, (slice(None),) * axis + (indices,), values)
    return total


def check_take(x, indices, axis, **options):
    unknown = cel.variable("x", x.shape, x.dtype)
    taken = np.take(x, indices, axis)
    assert (cel.evaluate(cel.take(unknown, indices, axis), x=x) == taken).all()
    data = random(taken.shape, x.dtype, 1)
    objective = Objective(cel.norm2(cel.take(unknown, indices, axis) - data), **options)
    value, gradients = objective.value_and_grad(x=x)
    residual = (taken - data).astype(complex)
    tolerance = 2e-6 if np.finfo(x.dtype).bits == 32 else 1e-12
    assert value == pytest.approx(np.linalg.norm(residual) ** 2, rel=tolerance)
    assert_close(gradients["x"], scatter(2 * residual, indices, x.shape, axis), tolerance)
    return gradients["x"]


@pytest.mark.parametrize("name", INDICES)
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((EXTENT,), np.float32), ((EXTENT, 19), np.float64), ((3, EXTENT), np.complex64)],
)
def test_value_and_gradient(shape, dtype, name):
    check_take(random(shape, dtype), INDICES[name], shape.index(EXTENT))


@pytest.mark.parametrize("cpu", OTHER_CPUS)
def test_other_cpus(cpu):
    check_take(random((2, EXTENT, 3), np.complex64), INDICES["skewed"], 1, cpu=cpu)


@pytest.mark.parametrize(
    ("shape", "table"),
    [
        ((EXTENT,), (7, 5, 19)),
        ((3, EXTENT), (37, 4)),
        ((EXTENT, 17), (2, 33)),
        ((EXTENT,), (701, 503)),
    ],
)
def test_indices_with_several_axes(shape, table):
    """The last table is large enough to be copied into the planner's layout."""
    check_take(random(shape), RNG.integers(EXTENT, size=table), shape.index(EXTENT))


def test_a_million_indices_give_the_same_bits_on_any_threads():
    x, indices = random(300_000, np.float32), RNG.integers(300_000, size=1_000_000)
    assert (check_take(x, indices, 0, threads=1) == check_take(x, indices, 0, threads=3)).all()


def test_an_element_that_is_read_often_keeps_its_digits():
    """A million terms, added one by one in f32, would lose three digits."""
    indices = np.concatenate([RNG.permutation(500_000), np.zeros(1_000_000, int)])
    x = cel.variable("x", 500_000, np.float32)
    gradient = cel.evaluate(cel.grad(cel.sum(0.1 * x[indices]), x), x=np.zeros(500_000))
    assert_close(gradient, 0.1 * np.bincount(indices), 1e-6)


def test_an_axis_longer_than_f32_can_number():
    extent = 2**24 + 101
    indices = extent - 1 - RNG.permutation(100)
    check_take(random(extent, np.float32), indices, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_overlapping_patches(dtype):
    """Rows of neighbouring positions are added as whole vectors, up to the last element."""
    starts = np.append(RNG.integers(EXTENT - 37, size=900), EXTENT - 37)
    check_take(random(EXTENT, dtype), starts[:, None] + np.arange(37), 0)


def test_what_is_not_selected_adds_nothing_even_nan(backend):
    values = -np.ones(EXTENT)
    values[INDICES["few"]] = 4
    values[np.flatnonzero(values < 0)[::2]] = np.nan
    x = cel.variable("x", EXTENT)
    value, gradients = backend.value_and_grad(cel.sum((cel.sqrt(x) * x)[INDICES["few"]]), x=values)
    assert value == 8 * len(INDICES["few"])
    assert_close(gradients["x"], 3 * np.bincount(INDICES["few"], minlength=EXTENT))


def test_hessian_product(backend):
    indices, point, direction = INDICES["skewed"], random(EXTENT), random(EXTENT, seed=1)
    x = cel.variable("x", EXTENT)
    product = backend.evaluate(cel.hvp(cel.sum(cel.cosh(x[indices])), x, direction), x=point)
    assert_close(product, np.bincount(indices, minlength=EXTENT) * np.cosh(point) * direction)


def test_adjoint_sums_by_label(backend):
    indices = INDICES["repeated"]
    x, values = cel.variable("x", EXTENT), random(len(indices))
    totals = backend.evaluate(cel.adjoint(x[indices], x, values))
    assert_close(totals, np.bincount(indices, values, EXTENT))


def test_least_squares_uses_conjugate_gradients():
    indices = INDICES["repeated"]
    x, data = cel.variable("x", EXTENT), random(len(indices))
    result = cel.minimize(cel.norm2(x[indices] - data), {"x": np.zeros(EXTENT)}, tolerance=1e-10)
    assert result.method == "cg"
    assert_close(result.x["x"], np.bincount(indices, data) / np.bincount(indices), 1e-8)


def test_in_a_time_loop():
    """Neighbours on a graph, with receivers at scattered nodes."""
    neighbours, receivers = RNG.integers(EXTENT, size=(3, EXTENT)), INDICES["few"]

    def step(u):
        u = 0.4 * np.sin(u[neighbours].sum(0))
        return u, u[receivers]

    def unrolled(u):
        total = 0
        for _ in range(5):
            u, trace = step(u)
            total += (trace**2).sum()
        return total

    x, point, direction = cel.variable("x", EXTENT), random(EXTENT), random(EXTENT, seed=1)
    value, gradients = cel.compile(cel.norm2(cel.iterate(step, x, 5)[1])).value_and_grad(x=point)
    assert value == pytest.approx(unrolled(point), rel=1e-12)
    slope = unrolled(point + 1e-20j * direction).imag / 1e-20
    assert gradients["x"] @ direction == pytest.approx(slope, rel=1e-10)


# The last three have strided reads of a blocked layout, and a reshape before a contraction.
@pytest.mark.parametrize("seed", sorted({*range(SEEDS), 154, 249, 283}))
def test_random_objective(seed):
    model = IndexedModel(seed, max_size=30_000 if seed % 4 == 0 else 3000)
    options = [{}, {}, {"plan": False}, *({"cpu": cpu} for cpu in OTHER_CPUS)]
    check(model.objective, model.point, **options[seed % len(options)])


def test_least_squares_over_a_complex_gather():
    index, truth = np.random.default_rng(0).integers(0, 64, 100), random(64, complex)
    x = cel.variable("x", 64, np.complex64)
    result = cel.minimize(cel.norm2(cel.ft(x)[index] - truth[index]), {"x": np.zeros(64)})
    assert result.fun < 1e-6

"""Compiled code against the interpreter, whatever the planner and the target decide."""

import os

import numpy as np
import pytest

import cel
from cel._compile.objective import Objective
from cel._core.arrays import empty
from cel._testing import mlir
from planned import check
from random_models import Model, ProductModel

# A longer search: CEL_TEST_SEEDS=1000 pytest test/python/compile/test_planner.py
SEEDS = int(os.environ.get("CEL_TEST_SEEDS", "24"))
# Plans for each width of vector, and those of large models, run on any host.
WIDE = ",bits=512"
OTHER_CPUS = ("x86-64", ",bits=256", WIDE, ",scale=1024", WIDE + ",scale=4096")


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_objective(seed):
    model = Model(seed, max_size=60_000 if seed % 4 == 0 else 6000)
    check(model.objective, model.point, threads=1 + seed % 3)
    other = [{"plan": False}, *({"cpu": cpu} for cpu in OTHER_CPUS)]
    check(model.objective, model.point, **other[seed % len(other)])


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_random_products(seed):
    model = ProductModel(seed, max_size=3000)
    check(model.objective, model.point, cpu=["", *OTHER_CPUS][seed % (1 + len(OTHER_CPUS))])


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("shape", [(3, 48, 40), (100, 36)])
def test_samples_are_packed_without_avx512(dtype, shape):
    rng = np.random.default_rng(0)
    x, mask = cel.variable("x", shape, dtype), rng.random(shape) < 0.4
    data = np.where(mask, noise(rng, shape), np.nan).astype(dtype)
    f = cel.norm2(mask * (cel.ft(x, (-2, -1)) - data))
    point = {"x": noise(rng, shape).astype(dtype)}
    assert "pack" in check(f, point, cpu=",bits=256,scale=16384").explain()


def test_a_scale_gives_a_small_model_the_plan_of_a_large_one():
    rng = np.random.default_rng(0)
    x, mask = cel.variable("x", (48, 40), np.complex64), rng.random((48, 40)) < 0.3
    f, point = cel.norm2(mask * (cel.ft(x) - noise(rng, x.shape))), {"x": noise(rng, x.shape)}
    assert "pack" not in check(f, point, cpu=WIDE).explain()
    assert "pack" in check(f, point, cpu=WIDE + ",scale=1024").explain()


@pytest.mark.parametrize("cpu", [",bits=100", ",scale=0", ",lanes=4", "x86-64,"])
def test_a_bad_option_of_the_cpu(cpu):
    with pytest.raises(cel.Error, match=r"unknown option .* of the CPU"):
        Objective(cel.norm2(cel.variable("x", 2)), cpu=cpu)


def noise(rng, shape, dtype=np.complex64):
    a = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    return (a if np.dtype(dtype).kind == "c" else a.real).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "filter_shape", "axes"),
    [
        ((16, 12), (16, 12), (0, 1)),
        ((9, 7, 5), (9, 7, 5), (0, 1, 2)),
        ((3, 10, 37), (10, 37), (1, 2)),
        ((12, 4, 6), (1, 4, 6), (0, 2)),
    ],
)
def test_real_convolution_on_half_the_spectrum(shape, filter_shape, axes):
    rng = np.random.default_rng(0)
    x = cel.variable("x", shape, np.float64)
    blurred = cel.real(cel.ift(noise(rng, filter_shape) * cel.ft(x, axes=axes), axes=axes))
    f = cel.norm2(blurred - noise(rng, shape, np.float64))
    assert " 0 pruned" not in check(f, {"x": noise(rng, shape, np.float64)}).explain()


@pytest.mark.parametrize("sampled", [(0, 1), (1, 2), (0, 1, 2)])
def test_separable_mask_prunes_lines(sampled):
    rng = np.random.default_rng(1)
    shape = (20, 24, 36)
    mask = np.ones((), bool)
    for axis, n in enumerate(shape):
        mask = np.multiply.outer(mask, rng.permutation(n) < (n // 3 if axis in sampled else n))
    x = cel.variable("x", shape, np.complex64)
    f = cel.norm2(mask * cel.ft(noise(rng, (3, *shape)) * x, axes=(1, 2, 3)) - noise(rng, shape))
    assert " 0 pruned" not in check(f, {"x": noise(rng, shape)}).explain()


@pytest.mark.parametrize("transformed", [False, True])
def test_lookups_along_two_axes_of_a_prefetched_array(transformed):
    rng = np.random.default_rng(2)
    shape = (21, 24, 33)
    x, y = cel.variable("x", shape, complex), noise(rng, shape)
    planes, columns = rng.random((21, 1, 1)) < 0.4, rng.random(33) < 0.5
    if transformed:
        f = cel.dot(cel.real(cel.ift((planes & columns) * cel.ft(x, 1), 1)), y)
    else:
        f = cel.norm2(x[np.flatnonzero(planes)][..., np.flatnonzero(columns)])
    check(f, {"x": noise(rng, shape)}, cpu=",scale=256")


@pytest.mark.parametrize("seed", range(SEEDS // 3))
def test_code_for_the_lines_of_a_mask(seed, monkeypatch):
    monkeypatch.setattr("cel._core.emit._WORTH_LISTING", 0)
    rng = np.random.default_rng(seed)
    rank, dtype = 2 + seed % 2, (np.complex64, complex)[seed // 2 % 2]
    shape = tuple(rng.choice([7, 12, 20, 37, 45] + [96, 270] * (rank == 2), rank).tolist())
    sampled = rng.permutation(rank)[: rng.integers(1, rank + 1)]
    mask = np.ones((), bool)
    for axis, n in enumerate(shape):
        kept = rng.integers(1, n // 2) if axis in sampled else n
        mask = np.multiply.outer(mask, rng.permutation(n) < kept)
    x = cel.variable("x", shape, dtype)
    spectrum = cel.ft(noise(rng, (2, *shape)) * x, range(-rank, 0), centered=bool(rng.integers(2)))
    f = cel.norm2(mask * spectrum - noise(rng, shape))
    if rng.integers(2):
        f += cel.sum(cel.cos(cel.where(mask, cel.real(x), 2 * cel.imag(x))))
    assert "cel.positions" in mlir(f)
    check(f, {"x": noise(rng, shape, dtype)}, cpu=rng.choice(["", "", *OTHER_CPUS]).item())


def test_large_coil_model_with_slices_last():
    """Its samples are packed under known lines, and its gradient overwrites its transposed copy."""
    rng = np.random.default_rng(5)
    shape, plane = (48, 64, 180), (1, 2)
    x, maps = noise(rng, shape), noise(rng, (24, 48, 64, 1))
    data = noise(rng, (24, 48, 1, 1)) * noise(rng, shape)
    mask = np.outer(rng.permutation(48) < 12, rng.permutation(64) < 20)[..., None]
    f = cel.norm2(mask * (cel.ft(maps * cel.variable("x", shape, x.dtype), axes=plane) - data))
    objective = Objective(f, cpu=WIDE)
    assert "cel.positions" in mlir(f) and "pack" in objective.explain()
    assert " copy }; 64 calls" in objective.explain()
    value, gradient = objective.value_and_grad(x=x)
    residual = mask * (np.fft.fftn(maps * x, axes=plane, norm="ortho") - data)
    assert value == pytest.approx(np.sum(abs(residual) ** 2, dtype=float), rel=1e-5)
    expected = 2 * (maps.conj() * np.fft.ifftn(residual, axes=plane, norm="ortho")).sum(0)
    np.testing.assert_allclose(gradient["x"], expected, atol=2e-4)


@pytest.mark.parametrize(("shape", "centered"), [((24, 150, 162), True), ((1, 750, 810), False)])
def test_large_data_follows_its_rebound_mask(shape, centered):
    """Large enough for only the measured samples to be stored."""
    rng = np.random.default_rng(2)
    plane = (-2, -1)
    x, data = noise(rng, shape), noise(rng, shape)
    spectrum = cel.ft(cel.variable("x", shape, np.complex64), axes=plane, centered=centered)
    mask = cel.parameter("mask", np.zeros(shape[1:], bool))
    objective = Objective(cel.norm2(mask * (spectrum - data)), cpu=WIDE)
    assert "pack" in objective.explain()

    def transform(a, fft):
        shift = np.array(shape[1:]) // 2 * centered
        return np.roll(fft(np.roll(a, -shift, plane), norm="ortho"), shift, plane)

    for density in (0.1, 1, 0.5):
        kept = rng.random(shape[1:]) < density
        objective.bind(mask=kept)
        value, gradient = objective.value_and_grad(x=x)
        residual = kept * (transform(x.astype(complex), np.fft.fft2) - data)
        assert value == pytest.approx(np.sum(np.abs(residual) ** 2), rel=1e-6)
        np.testing.assert_allclose(gradient["x"], 2 * transform(residual, np.fft.ifft2), atol=1e-4)


@pytest.mark.parametrize(("cpu", "offset"), [("", 0), ("", 1), (OTHER_CPUS[0], 4)])
def test_stencil_beyond_the_caches(cpu, offset):
    """It goes band by band, and streams its result wherever the caller's array is aligned."""
    x = np.random.default_rng(6).random((70, 250, 512), np.float32)
    v = cel.variable("x", x.shape, x.dtype)
    f = cel.norm2(cel.roll(v, 1, 0) - v) + cel.norm2(cel.diff(v, axis=1))
    room = empty((x.size + offset,), x.dtype)
    value, gradient = np.zeros(()), room[offset:].reshape(x.shape)
    Objective(f, cpu=cpu)._program.run([x], [value, gradient])
    across, down = np.roll(x, 1, 0) - x, np.diff(x, axis=1)
    assert value == pytest.approx(sum(np.sum(d**2, dtype=float) for d in (across, down)), rel=1e-6)
    expected = (
        np.roll(across, -1, 0) - across - np.diff(np.pad(down, [(0, 0), (1, 1), (0, 0)]), axis=1)
    )
    assert abs(gradient - 2 * expected).max() < 1e-5


def test_a_plan_beyond_memory_is_refused_with_its_size():
    x = cel.variable("x", (16384, 16384, 16384), np.complex64)
    with pytest.raises(cel.Error, match=r"needs .* (TiB|GiB)"):
        cel.compile(cel.sum(cel.abs(cel.ft(x))))


def test_a_deep_shared_expression_compiles():
    y = cel.variable("x", (50,), np.float64)
    for _ in range(60):
        y = cel.sin(y) + cel.cos(y) * y
    check(cel.sum(y), {"x": np.linspace(0.5, 1.5, 50)})


@pytest.mark.parametrize("centered", [False, True])
def test_long_lone_transforms(centered):
    rng = np.random.default_rng(3)
    arrays = {f"x{n}": noise(rng, shape) for n, shape in enumerate([4096, (2, 1125), 1009])}
    fields = [
        cel.ift(cel.variable(name, a.shape, a.dtype), axes=-1, centered=centered)
        for name, a in arrays.items()
    ]
    for found, a in zip(cel.evaluate(fields, **arrays), arrays.values(), strict=True):
        shift = a.shape[-1] // 2 * centered
        expected = np.roll(np.fft.ifft(np.roll(a, -shift, -1), norm="ortho"), shift, -1)
        np.testing.assert_allclose(found, expected, atol=5e-6)


@pytest.mark.parametrize("axes", [(1, 2), (0, 2), (0, 1)])
def test_large_sum_to_a_few_elements(axes):
    x = np.random.default_rng(4).random((30, 50, 70), np.float32)
    found = cel.evaluate(cel.sum(cel.variable("x", x.shape, x.dtype), axis=axes), x=x)
    np.testing.assert_allclose(found, x.sum(axes, np.float64), rtol=1e-6)


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_stencil_with_a_core_and_remainders(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(3, 12, seed % 3), rng.integers(60, 140) * (300 if seed % 6 == 0 else 1))
    boundaries = tuple(rng.choice(["zero", "periodic", "clamp", "reflect", "interior"], len(shape)))
    a, b, c = (tuple(map(int, rng.integers(-2, 3, len(shape)))) for _ in range(3))
    x = noise(rng, shape, rng.choice([np.float32, np.complex128]))
    field = cel.variable("x", x.shape, x.dtype)
    y = cel.stencil(lambda u: u[a] * u[b] + u[c], field, boundary=boundaries)
    check(cel.norm2(y - 1), {"x": x}, cpu=("", *OTHER_CPUS)[seed % 4 % 3])


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_contraction_in_register_tiles(seed):
    rng = np.random.default_rng(seed)
    m, k, n = rng.integers(24, 70, 3)
    dtype = (np.float32, np.complex64, np.float64)[seed % 3]
    point = {"a": noise(rng, (2, m, k)[seed % 2 :], dtype), "b": noise(rng, (k, n), dtype)}
    a, b = (cel.variable(name, x.shape, x.dtype) for name, x in point.items())
    f = cel.norm2(a @ b - noise(rng, (m, n), dtype))
    assert "tile" in check(f, point, cpu=("", *OTHER_CPUS)[seed % 4]).explain()


@pytest.mark.parametrize("step", [-1, 2, 3, 4, -5, 9])
@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_strided_rows(step, dtype):
    rng = np.random.default_rng(5)
    x = noise(rng, (3, 331), dtype)
    rows = cel.variable("x", x.shape, x.dtype)[:, 1:][:, ::step]
    check(cel.norm2(rows * rows - noise(rng, rows.shape, dtype)), {"x": x})


@pytest.mark.parametrize("shape", [(12, 20), (7, 48), (5, 3, 33)])
def test_reshaped_lanes_cross_rows(shape):
    x = noise(np.random.default_rng(7), shape, np.float32)
    found = cel.evaluate(cel.roll(cel.variable("x", shape, x.dtype), 1), x=x)
    np.testing.assert_array_equal(found, np.roll(x, 1))


@pytest.mark.parametrize("cpu", ["", *OTHER_CPUS])
def test_sine_and_cosine_at_every_scale(cpu):
    """Small and large angles share vectors, and take different paths."""
    rng = np.random.default_rng(6)
    x = np.float32(rng.uniform(-1, 1, 20_000) * 10 ** rng.uniform(-6, 7, 20_000))
    x[:5000] = np.arange(5000) * np.pi / 2
    f = cel.sum(cel.sin(cel.variable("x", x.shape, x.dtype)))
    cosine = Objective(f, cpu=cpu).value_and_grad(x=x)[1]["x"]
    np.testing.assert_allclose(cosine, np.cos(np.float64(x)), rtol=2e-7, atol=1e-12)
    sine = cel.evaluate(cel.sin(cel.variable("x", x.shape, x.dtype)), x=x)
    np.testing.assert_allclose(sine, np.sin(np.float64(x)), rtol=2e-7, atol=1e-12)


def random_view(rng, y):
    axis, n = int(rng.integers(y.ndim)), int(rng.integers(1, 5))
    views = [
        lambda: y[(slice(None),) * axis + (slice(None, None, int(rng.choice([-3, -1, 2, 3]))),)],
        lambda: cel.roll(y, n, axis if n % 2 else None),
        lambda: cel.pad(y, [(n, 1)] * y.ndim, mode=rng.choice(["constant", "edge", "wrap"])),
        lambda: cel.reshape(y, y.shape[::-1]),
        lambda: cel.transpose(y),
        lambda: cel.dwt(y, "db2", axes=axis),
        lambda: cel.concatenate([y, cel.sin(y)], axis),
    ]
    return views[rng.integers(len(views))]()


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_chain_of_views(seed):
    """Their indices are what the footprint proof finds hardest."""
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(2, 20, seed % 3), rng.choice([3, 20, 48, 97, 128]))
    x = noise(rng, shape, rng.choice([np.float32, np.complex64, np.float64]))
    y = cel.variable("x", x.shape, x.dtype)
    for _ in range(3):
        y = random_view(rng, y)
    check(
        cel.norm2(y - noise(rng, y.shape, x.dtype)), {"x": x}, cpu=("", *OTHER_CPUS)[seed % 5 % 3]
    )

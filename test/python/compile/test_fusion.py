"""The plans of large models, on small ones: sliding loops, register tiles and partial sums."""

import numpy as np
import pytest

import cel
from planned import check
from support import assert_close, random

# Each host can run these, and they divide the planner's thresholds.
NARROW, WIDE = ",bits=256,scale=256", ",bits=512,scale=256"
SHIFTS = [
    lambda x, k, axis: cel.roll(x, k, axis),
    lambda x, k, axis: cel.stencil(lambda u: u[(k, 0) if axis == 0 else (0, k)], x),
]


def variables(**point):
    return [cel.variable(name, a.shape, a.dtype) for name, a in point.items()], point


def same_bits(f, point, cpu):
    """Checks `f` and returns its plan."""
    one, three = (check(f, point, cpu=cpu, threads=n) for n in (1, 3))
    (a, ga), (b, gb) = one.value_and_grad(**point), three.value_and_grad(**point)
    assert a == b
    assert all(np.array_equal(ga[name], gb[name]) for name in ga)
    return one.explain()


@pytest.mark.parametrize("seed", range(8))
def test_chains_of_stencils_slide(seed):
    rng = np.random.default_rng(seed)
    shape = int(rng.integers(300, 400)), int(rng.integers(20, 45))
    (x,), point = variables(x=random(shape, seed=seed))
    f, y = 0, x
    for _ in range(1 + seed % 3):
        shift = SHIFTS[(seed // 2 + rng.integers(2) * (seed > 3)) % 2]
        rows, columns = (int(k) for k in rng.choice([-2, -1, 1, 2], 2))
        y = cel.tanh(shift(y, rows, 0) - 0.5 * shift(y, columns, 1) + cel.exp(0.1 * y))
        f = f + cel.sum(cel.sqrt(1 + y**2))
    assert "sliding" in same_bits(f, point, (NARROW, WIDE)[seed % 2])


def test_a_field_that_is_also_a_result_has_no_halo():
    data = random((300, 40))
    y = cel.tanh(cel.variable("x", data.shape))
    got = cel.evaluate([y, cel.exp(cel.roll(y, 1, 0)) + y], x=data)
    assert_close(got[0], np.tanh(data))
    assert_close(got[1], np.exp(np.roll(np.tanh(data), 1, 0)) + np.tanh(data))


def layer(x, w):
    (_, h, n), padded = x.shape, cel.pad(x, ((0, 0), (1, 1), (1, 1)))
    return sum(
        cel.einsum("oc,cyx->oyx", w[:, :, i, j], padded[:, i : i + h, j : j + n])
        for i, j in np.ndindex(3, 3)
    )


@pytest.mark.parametrize(
    ("channels", "shape", "dtype", "cpu"),
    [
        ((3, 7, 1), (150, 21), np.float32, NARROW),
        ((1, 13, 2), (9, 70), np.float64, WIDE),
        ((5, 4), (17, 19), np.complex64, NARROW),
    ],
)
def test_convolutions_with_channels(channels, shape, dtype, cpu):
    pairs = enumerate(zip(channels[1:], channels, strict=False))
    weights = {f"w{k}": 0.2 * random((*pair, 3, 3), dtype, seed=k) for k, pair in pairs}
    (y, *ws), point = variables(x=random((channels[0], *shape), dtype, seed=9), **weights)
    for w in ws:
        y = layer(y, w)
        y = y * cel.exp(-cel.abs(y))
    assert "tile" in same_bits(cel.norm2(y - 0.1), point, cpu)


def test_an_infinite_weight_stays_out_of_the_padding():
    w, x = np.ones((2, 6, 5)), cel.variable("x", (5, 20))
    w[1, 0, 0] = np.inf
    f = sum(cel.pad(cel.parameter(f"w{k}", w[k]) @ x, ((0, 0), (k, 1 - k))) for k in (0, 1))
    got = cel.evaluate(f, x=np.ones((5, 20)))
    assert got[0, 0] == 5
    assert np.isinf(got[0, 1:]).all()


@pytest.mark.parametrize(("rows", "rank", "bands"), [(2001, 17, 37), (2500, 13, 46), (777, 17, 50)])
@pytest.mark.parametrize("cpu", [",bits=256,scale=16", ",bits=512,scale=16"])
def test_a_residual_of_tall_matrices_stays_in_its_loop(rows, rank, bands, cpu):
    (a, s), point = variables(
        a=random((rows, rank), np.float32), s=random((rank, bands), np.float32)
    )
    f = cel.norm2(a @ s - random((rows, bands), np.float32, seed=2))
    assert any(line.count("tile") == 3 for line in same_bits(f, point, cpu).splitlines())


def test_so_does_that_of_a_wide_factor_whose_gradient_fills_the_cache():
    (a, s), point = variables(a=random((1024, 32), np.float32), s=random((32, 500), np.float32))
    f = cel.norm2(a @ s - random((1024, 500), np.float32, seed=2))
    plan = same_bits(f, point, ",bits=256,cache=1024,scale=16")
    assert any(line.count("tile") == 3 for line in plan.splitlines())
    # Both gradients are outer products, for which the small factor is transposed.
    assert "transpose" in plan


@pytest.mark.parametrize("extent", [256, 250])
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_dense_lookups_share_a_loop_with_their_adjoint(extent, dtype):
    rng = np.random.default_rng(0)
    positions = rng.integers(0, extent, (37, 19, 29))
    positions[::2] = (positions[::2, :, :1] + np.arange(29)) % extent
    (x,), point = variables(x=random(extent, dtype))
    f = cel.norm2(cel.sum(random(positions.shape, dtype, seed=1) * x[positions], 2) - 1)
    plan = same_bits(f, point, NARROW)
    assert any("map+sum" in line and "scatter" in line for line in plan.splitlines())


@pytest.mark.parametrize("bins", [(2, 2), (1, 3), (4, 2)])
def test_binning_after_a_filter(bins):
    (x,), point = variables(x=random((3, 48, 72), np.float32))
    blurred = cel.real(cel.ift(random((48, 72), np.complex64) * cel.ft(x, (1, 2)), (1, 2)))
    binned = cel.sum(blurred.reshape(3, -1, bins[0], 72 // bins[1], bins[1]), (2, 4))
    check(cel.norm2(binned - 1), point, cpu=NARROW)


def test_a_thin_layers_weights_get_register_tiles():
    (w,), point = variables(w=random((5, 3, 3, 3)))
    y = cel.convolve(random((2, 3, 41, 53)), w, "same", channels=True)
    assert "tile" in same_bits(cel.norm2(cel.tanh(y / 8)), point, ",bits=256")

"""Seeded random programs in f64, against NumPy's finite differences and PyTorch's autograd."""

import functools
import os
import types

import numpy as np
import pytest

import cel
from support import assert_close, random

SEEDS = range(int(os.environ.get("CEL_TEST_PROGRAMS", "8")))
BOUNDARIES = ("zero", "periodic", "clamp", "reflect", "interior")
MODES = {"periodic": "wrap", "clamp": "edge", "reflect": "reflect"}

# Each step keeps the shape, and values of about 1. a and b are earlier fields, r and s are real
# parts of them, d is data, k an axis and n a small integer.
STEPS = """
a * b
a - 0.5 * b + d
a / (2 + m.abs(b))
m.conj(a) * m.exp(1j * r)
m.sin(r) * a + m.cos(s)
m.tanh(0.3 * a) + m.tan(0.1 * b)
m.arcsinh(r) + m.arctan(s) + m.arcsin(0.5 * m.tanh(r))
m.arccos(0.1 * a) * m.arctanh(0.1 * b)
m.log1p(r * r) - m.expm1(0.2 * a)
m.sqrt(a + 10) * m.log(b + 10j)
m.abs(a + d) ** 1.5 + (2 + s * s) ** (0.3 * r)
m.angle(a + d) + m.arctan2(r, 1 + s * s)
m.where(r > d.real, a + 0j, b * b + 0j)
m.maximum(r, d.real) - m.minimum(s, d.imag)
m.clip(r + d.real, -0.5, 0.7)
m.logaddexp(r, s)
(d.real > 0) * a + d
m.roll(a, n, k) - m.flip(b, (k,))
m.sum(a, k, keepdims=True) / 4 - b
m.amax(r + d.real, k, keepdims=True) + a
m.cumsum(a, k) / 3
m.prod(1 + 0.2 * a, k, keepdims=True) * b
m.reshape(m.swapaxes(a, 0, k), a.shape)
m.concatenate([a[1:] + 0j, b[:1] + 0j], 0)
m.stack([a + 0j, d], -1)[..., 0] * m.mean(b)
m.einsum("ijk,ijl,mjl->mjk", a + 0j, d, b + 0j) / 20
(a + 0j) @ m.swapaxes(d, 1, 2) @ d / 20
a[:, order]
ft(a, (k,), n > 0)
ft(a * d, (0, 1, 2), False)
pair(a, b, (n, -1), boundary)
"""


def pair(m, a, b, offset, boundary):
    """The stencil `a[offset] * b[1, 0]`, by indexing."""

    def tap(u, shifts):
        for axis, shift in enumerate(shifts, 1):
            wanted = np.arange(u.shape[axis]) + shift
            sources = np.pad(np.arange(u.shape[axis]), 3, MODES.get(boundary, "edge"))[wanted + 3]
            u = u[(slice(None),) * axis + (sources,)]
            if boundary not in MODES:
                u = u * m.asarray((sources == wanted).reshape([-1] + [1] * (2 - axis)))
        return u

    return tap(a, offset) * tap(b, (1, 0))


def centred(m, a, axes, centered):
    if not centered:
        return m.fft.fftn(a, None, axes, "ortho")
    return m.fft.fftshift(centred(m, m.fft.ifftshift(a, axes), axes, False), axes)


def scope_of(m):
    if m is not cel:
        return {"m": m, "ft": functools.partial(centred, m), "pair": functools.partial(pair, m)}

    def zipped(a, b, offset, boundary):
        return cel.stencil(lambda a, b: a[offset] * b[1, 0], a, b, boundary=boundary)

    return {"m": types.SimpleNamespace(**vars(cel), amax=cel.max), "ft": cel.ft, "pair": zipped}


def program(seed, m, x, z):
    rng, fields = np.random.default_rng(seed), [x, z]
    data = getattr(m, "asarray", np.asarray)
    for step in rng.choice(STEPS.strip().splitlines(), 10):
        a, b = fields[-1], fields[rng.integers(len(fields))]
        names = {"a": a, "b": b, "r": m.real(a), "s": m.real(b)}
        names |= {"k": int(rng.integers(3)), "n": int(rng.integers(-3, 4))}
        names |= {"d": data(random(x.shape, complex, rng.integers(999)))}
        names |= {"order": rng.integers(x.shape[1], size=x.shape[1])}
        y = eval(str(step), scope_of(m) | names | {"boundary": str(rng.choice(BOUNDARIES))})
        fields.append(y / m.sqrt(1 + m.real(y * m.conj(y)) / 9))
    return sum(
        m.sum(m.real(y * data(random(x.shape, complex, 1)))) for y in (*fields[:2], fields[-1])
    )


def inputs(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(int(rng.choice(extents)) for extents in ([2, 3], [1, 2, 5, 8], [3, 16, 19]))
    return [random(shape, dtype, seed + i) for i, dtype in enumerate((float, complex) * 2)]


@functools.cache
def compiled(seed):
    """The value, the gradients, and the Hessian's product with the directions."""
    x0, z0, dx, dz = inputs(seed)
    x, z = cel.variable("x", x0.shape), cel.variable("z", z0.shape, complex)
    f = program(seed, cel, x, z)
    value, gradient = cel.compile(f).value_and_grad(x=x0, z=z0)
    return value, [gradient["x"], gradient["z"]], cel.hvp(f, (x, z), (dx, dz))


@pytest.mark.parametrize("seed", SEEDS)
def test_against_finite_differences(seed):
    x, z, dx, dz = inputs(seed)
    value, (gx, gz), _ = compiled(seed)
    up, middle, down = (program(seed, np, x + h * dx, z + h * dz) for h in (1e-6, 0, -1e-6))
    assert value == pytest.approx(middle, rel=1e-10)
    slope = np.vdot(gx, dx) + np.vdot(gz, dz).real
    assert slope == pytest.approx((up - down) / 2e-6, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_against_pytorch(seed):
    torch = pytest.importorskip("torch")
    x0, z0, dx, dz = inputs(seed)
    _, gradients, product = compiled(seed)
    point = [torch.tensor(a, requires_grad=True) for a in (x0, z0)]
    first = torch.autograd.grad(program(seed, torch, *point), point, create_graph=True)
    slope = sum(
        (g.conj() * torch.tensor(d)).real.sum() for g, d in zip(first, (dx, dz), strict=True)
    )
    second = torch.autograd.grad(slope, point, materialize_grads=True)
    ours = [*gradients, *cel.evaluate(product, x=x0, z=z0)]
    for actual, expected in zip(ours, [*first, *second], strict=True):
        assert_close(actual + 1, expected.numpy(force=True) + 1, 1e-10)

"""Linear maps and their least-squares gradients, at the sizes of scanners, cameras and sound."""

import functools

import numpy as np
import pytest

import cel
from cel._compile.objective import Objective
from differential.runner import host_runs
from support import assert_close

SHAPES = [(332,), (44_100,), (4099,), (332, 640), (127, 257), (4096, 16), (1080, 1920)]
# Fields are compiled for the host, so a host with wider vectors covers two classes of CPU.
OBJECTIVE_CPU = "x86-64-v3" if host_runs("x86-64-v3") else ""


def ft(x):
    return np.fft.fftn(x, norm="ortho")


def ift(x):
    return np.fft.ifftn(x, norm="ortho")


def centred(transform):
    return lambda x: np.fft.fftshift(transform(np.fft.ifftshift(x)))


def rfft(x):
    return np.fft.rfftn(x, norm="ortho")


def irfft(x):
    return np.fft.irfftn(x[..., : x.shape[-1] // 2 + 1], x.shape, range(x.ndim), "ortho")


def widened(y, shape):
    return np.pad(y, [(0, n - m) for n, m in zip(shape, y.shape, strict=True)])


def irfft_adjoint(y):
    """Each frequency but 0 and Nyquist's stands for two."""
    n = y.shape[-1]
    return widened(rfft(y) * (1 + (2 * np.arange(n // 2 + 1) % n > 0)), y.shape)


def taps(rank):
    steps = np.eye(rank, dtype=int)
    return [(-2.0, 0 * steps[0]), (0.75, steps[0]), (1.5, -steps[-1]), (0.5, 2 * steps[-1])]


def stencil(x, sign=1):
    """With zeros outside, the adjoint has the opposite offsets."""
    if isinstance(x, cel.Expression):
        return cel.stencil(lambda u: sum(c * u[tuple(k)] for c, k in taps(x.ndim)), x)
    padded, inside, axes = np.pad(x, 2), (slice(2, -2),) * x.ndim, tuple(range(x.ndim))
    return sum(c * np.roll(padded, -sign * k, axes)[inside] for c, k in taps(x.ndim))


def sums(x):
    """Along the first axis and along the last. It is its own adjoint."""
    return x + sum(np.sum(x, k, keepdims=True) / x.shape[k] ** 0.5 for k in (0, -1))


def maps(name, shape, kind):
    """The map in CEL, the same in NumPy, and its adjoint."""
    if name == "rfft" and kind == "c":
        return irfft, irfft, irfft_adjoint
    return {
        "plain": (cel.ft, ft, ift),
        "centred": (functools.partial(cel.ft, centered=True), centred(ft), centred(ift)),
        "masked": (cel.ft, ft, ift),
        "rfft": (rfft, rfft, lambda y: ift(widened(y, shape))),
        "stencil": (stencil, stencil, functools.partial(stencil, sign=-1)),
        "sums": (sums, sums, sums),
    }[name]


@functools.lru_cache(1)
def noise(shape):
    """Three planes that are exact in f32, so that one reference serves both precisions."""
    return np.random.default_rng(0).standard_normal((3, *shape), np.float32).astype(float)


def check(name, shape, kind):
    a, b, c = noise(shape)
    point = a + 1j * b if kind == "c" else a
    model, forward, adjoint = maps(name, shape, kind)
    field = forward(point)
    corner = tuple(map(slice, field.shape))
    data = (c - 1j * a if field.dtype.kind == "c" else c)[corner]
    # Either a third of the rows, or weights that keep the rewriter from cancelling the transforms.
    rows = c.reshape(len(c), -1)[:, 0].reshape(-1, *[1] * (len(shape) - 1))
    weights = rows > 0.4 if name == "masked" else b[corner]
    residual = weights * (field - data)
    gradient = 2 * adjoint(weights * residual)
    shown = weights if name == "masked" else 1

    for dtype, tolerance in zip("FD" if kind == "c" else "fd", (1e-5, 1e-12), strict=True):
        x = cel.variable("x", shape, dtype)
        found = cel.evaluate(shown * model(x), x=point)
        assert found.real.dtype == np.finfo(dtype).dtype
        assert_close(found, shown * field, tolerance)
        objective = Objective(cel.norm2(weights * (model(x) - data)), cpu=OBJECTIVE_CPU)
        value, found = objective.value_and_grad(x=point)
        assert value == pytest.approx(np.vdot(residual, residual).real, rel=tolerance)
        assert_close(found["x"], gradient if kind == "c" else gradient.real, tolerance)


@pytest.mark.parametrize("name", ["plain", "centred", "masked", "rfft", "stencil", "sums"])
@pytest.mark.parametrize("kind", "rc")
@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: "x".join(map(str, shape)))
def test_both_precisions(shape, kind, name):
    check(name, shape, kind)


def test_a_square_real_transform():
    check("rfft", (1024, 1024), "r")

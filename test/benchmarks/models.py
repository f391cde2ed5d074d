"""The benchmarks' models, each written once: `xp` is `cel`, or a namespace from peers.py."""

import numpy as np

SPACE = (-3, -2, -1)
MASS, SMOOTH, RIDGE = 1.0, 0.1, 0.01
PENALTY, KNEE, TV_FLOOR = 0.05, 0.5, 1e-4


def phase_contrast(xp, rho, v, moments, sens, mask, data):
    images = rho * xp.exp(1j * xp.tensordot(moments, v, 1))
    return xp.norm2(mask * xp.ft(sens * images[:, None], axes=SPACE) - data)


def divergence(x, y, z):
    return x[1, 0, 0] - x[-1, 0, 0] + y[0, 1, 0] - y[0, -1, 0] + z[0, 0, 1] - z[0, 0, -1]


def penalised_phase_contrast(xp, rho, v, **measurements):
    mass = xp.norm2(xp.stencil(divergence, v[0], v[1], v[2], boundary="zero"))
    roughness = sum(xp.norm2(xp.diff(v, axis=axis)) for axis in SPACE)
    fit = phase_contrast(xp, rho, v, **measurements)
    return fit + MASS * mass + SMOOTH * roughness + RIDGE * xp.norm2(rho)


def sense(xp, x, sens, mask, data):
    steps = [xp.roll(x, -1, axis) - x for axis in (0, 1)]
    slope = xp.sqrt(sum(xp.real(d) ** 2 + xp.imag(d) ** 2 for d in steps) + TV_FLOOR)
    kspace = xp.ft(sens * x, axes=(-2, -1), centered=True)
    return xp.norm2(mask * kspace - data) + PENALTY * xp.sum(slope)


def huber_penalty(xp, x):
    def huber(d):
        return xp.where(xp.abs(d) < KNEE, d * d / 2, KNEE * (xp.abs(d) - KNEE / 2))

    return PENALTY * sum(xp.sum(huber(xp.diff(x, axis=axis))) for axis in SPACE)


def deconvolution(xp, x, otf, data):
    return xp.norm2(xp.real(xp.ift(otf * xp.ft(x))) - data) + huber_penalty(xp, x)


def denoising(xp, x, data):
    return xp.norm2(x - data) + huber_penalty(xp, x)


def phase_retrieval(xp, x, magnitude):
    padded = xp.pad(x, [(0, n) for n in x.shape])
    return xp.norm2(xp.abs(xp.ft(padded)) - magnitude)


def transform(xp, x):
    """A field, not an objective."""
    return xp.ft(x)


def real_transform(xp, x):
    """Also a field."""
    return np.fft.rfftn(x, norm="ortho")

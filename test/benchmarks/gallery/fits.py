"""Models with matrices, networks, waves and fits."""

import numpy as np

from .problem import Problem, model


@model
def unmixing(rng, small):
    """Non-negative factors of a hyperspectral cube, with abundances that sum to about one."""
    pixels, bands, rank = (64, 20, 3) if small else (307 * 307, 162, 12)

    def loss(xp, abundances, spectra, cube):
        return xp.norm2(abundances @ spectra - cube) + xp.norm2(xp.sum(abundances, 1) - 1)

    variables = {"abundances": rng.random((pixels, rank)), "spectra": rng.random((rank, bands))}
    data = {"cube": rng.random((pixels, bands))}
    return Problem(loss, variables, data)


@model(name="cnn-training", training=True)
@model
def cnn(rng, small, training=False):
    """A regulariser of three 3 x 3 layers and 16 channels; in training its weights are unknown."""
    n = 16 if small else 512

    def loss(xp, x, w1, w2, w3, image):
        hidden = xp.maximum(xp.layer(x[None], w1), 0)
        hidden = xp.maximum(xp.layer(hidden, w2), 0)
        return xp.norm2(x - image) + xp.norm2(xp.layer(hidden, w3))

    channels = {"w1": (16, 1), "w2": (16, 16), "w3": (1, 16)}
    weights = {name: 0.2 * rng.standard_normal((*c, 3, 3)) for name, c in channels.items()}
    variables, data = {"x": rng.random((n, n))}, {"image": rng.random((n, n))}
    (variables if training else data).update(weights)
    return Problem(loss, variables, data)


@model
def fwi(rng, small):
    """2-D acoustic waveform inversion: eighth order in space, a PML, and four shots at once."""
    shots, h, w, steps, rim = (2, 24, 32, 30, 4) if small else (4, 96, 192, 300, 16)
    second = [-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560]
    first = [0, 4 / 5, -1 / 5, 4 / 105, -1 / 280]
    dt = 0.3

    def laplacian(u):
        ring = (second[k] * (u[k, 0] + u[-k, 0] + u[0, k] + u[0, -k]) for k in range(1, 5))
        return 2 * second[0] * u[0, 0] + sum(ring)

    def down(u):
        return sum(first[k] * (u[k, 0] - u[-k, 0]) for k in range(1, 5))

    def across(u):
        return sum(first[k] * (u[0, k] - u[0, -k]) for k in range(1, 5))

    def loss(xp, speed, sz, sx, sources, wavelet, rest, traces):
        def step(state, pulse):
            now, before, pz, px = state
            force = xp.stencil(laplacian, now) + xp.stencil(down, pz) + xp.stencil(across, px)
            force = speed**2 * force - sz * sx * now + pulse * sources
            damping = dt * (sz + sx) / 2
            after = (2 * now - (1 - damping) * before + dt**2 * force) / (1 + damping)
            pz = (1 - dt * sz) * pz + dt * (sx - sz) * xp.stencil(down, after)
            px = (1 - dt * sx) * px + dt * (sz - sx) * xp.stencil(across, after)
            return (after, now, pz, px), after[:, rim + 1, rim:-rim]

        return xp.norm2(xp.scan(step, (rest,) * 4, wavelet)[1] - traces)

    def layer(n):
        return 0.5 * (np.maximum(abs(np.arange(n) - (n - 1) / 2) - (n / 2 - rim), 0) / rim) ** 2

    sources = np.zeros((shots, h, w))
    sources[range(shots), rim + 2, np.linspace(rim + 2, w - rim - 3, shots).astype(int)] = 1
    phase = (np.pi * (np.arange(steps) * dt / 10 - 1)) ** 2
    data = {"sz": layer(h)[:, None], "sx": layer(w), "sources": sources, "rest": 0 * sources}
    data["wavelet"] = (1 - 2 * phase) * np.exp(-phase)
    data["traces"] = 0.01 * rng.standard_normal((steps, shots, w - 2 * rim))
    return Problem(loss, {"speed": 1 + 0.2 * rng.random((h, w))}, data, ("jax",))


@model
def spots(rng, small):
    """Localisation microscopy: a Gaussian and a background for each of many small windows."""
    count, width = (20, 11) if small else (100_000, 11)

    def loss(xp, theta, grid, counts):
        y, x, sigma, photons, background = (theta[:, k, None, None] for k in range(5))
        distance2 = (grid[:, None] - y) ** 2 + (grid - x) ** 2
        mean = photons / (2 * np.pi * sigma**2) * xp.exp(-distance2 / (2 * sigma**2)) + background
        return xp.sum(mean - counts * xp.log(mean))

    theta = np.array([5, 5, 1.3, 1000, 10]) * rng.uniform(0.8, 1.2, (count, 5))
    data = {"grid": np.arange(float(width)), "counts": rng.poisson(15, (count, width, width)) * 1.0}
    return Problem(loss, {"theta": theta}, data)


@model(name="long_signal-f64", double=True)
@model
def long_signal(rng, small):
    """Sparse spikes under a known response of 257 taps."""
    n = 1000 if small else 4_000_000

    def loss(xp, x, response, trace):
        return xp.norm2(xp.convolve(x, response) - trace) + 0.1 * xp.sum(xp.sqrt(x**2 + 1e-4))

    data = {"response": np.exp(-np.arange(257) / 40) / 40, "trace": rng.random(n - 256)}
    return Problem(loss, {"x": rng.standard_normal(n)}, data)

"""Models of coherent, incoherent and medical imaging."""

import functools

import numpy as np

from .problem import PLANE, Problem, model, noise, radius2, step_along, total_variation


def filtered(xp, x, response, axes, half=True):
    """A real convolution by rfftn, as is usual. Unless `half`, CEL alone gets whole spectra."""
    if xp.name == "cel" and not half:
        return xp.real(xp.ift(response * xp.ft(x, axes), axes))
    spectrum = response[..., : x.shape[-1] // 2 + 1] * xp.rfftn(x, axes)
    return xp.irfftn(spectrum, [x.shape[axis] for axis in axes], axes)


# Coherent imaging


@model(name="ptychography-slices", slices=True)
@model
def ptychography(rng, small, slices=False):
    """Object and probe from overlapping far-field patterns, on a jittered raster."""
    side, width = (5, 16) if small else (16, 128)
    pitch = width // 5
    n = side * pitch + width
    raster = pitch * np.indices((side, side)).reshape(2, -1)
    top, left = raster + rng.integers(0, pitch // 2, raster.shape)
    rows = top[:, None, None] + np.arange(width)[:, None]
    columns = left[:, None, None] + np.arange(width)

    def loss(xp, sample, probe, amplitude):
        if slices and xp.name == "cel":  # A peer is faster with the index arrays.
            corners = zip(top, left, strict=True)
            patches = xp.stack([sample[i : i + width, j : j + width] for i, j in corners])
        else:
            patches = sample[rows, columns]
        return xp.norm2(xp.abs(xp.ft(probe * patches, PLANE)) - amplitude)

    variables = {"sample": noise(rng, n, n), "probe": noise(rng, width, width)}
    data = {"amplitude": rng.random((side**2, width, width))}
    return Problem(loss, variables, data)


@model(name="multislice-f64", double=True)
@model
def multislice(rng, small):
    """Diffraction tomography by beam propagation: two transforms for each slice, in a loop."""
    n, depth, angles = (16, 4, 2) if small else (256, 32, 4)

    def loss(xp, index, incident, propagator, amplitude):
        def step(wave, layer):
            return xp.ift(propagator * xp.ft(wave, PLANE), PLANE) * xp.exp(1j * layer)

        return xp.norm2(xp.abs(xp.fold(step, incident, index)) - amplitude)

    data = {
        "incident": np.exp(1j * rng.random((angles, n, n))),
        "propagator": np.exp(-3j * radius2(n, n)),
        "amplitude": rng.random((angles, n, n)),
    }
    variables = {"index": 0.1 * rng.random((depth, n, n))}
    return Problem(loss, variables, data)


# Incoherent imaging


@model(name="poisson-fftn", half=False)
@model
def poisson(rng, small, half=True):
    """3-D deconvolution under the likelihood that Richardson-Lucy maximises."""
    shape, axes = (8, 16, 16) if small else (64, 256, 256), (0, 1, 2)

    def loss(xp, x, otf, counts):
        mean = filtered(xp, x, otf, axes, half) + 0.1
        return xp.sum(mean - counts * xp.log(mean))

    psf = np.exp(-radius2(*shape) / 2e-3)
    data = {"otf": np.fft.fftn(psf / psf.sum()), "counts": rng.poisson(5, shape).astype(float)}
    return Problem(loss, {"x": 1 + rng.random(shape)}, data)


@model(name="structured-fftn", half=False)
@model
def structured_illumination(rng, small, half=True):
    """Nine fringe patterns of unknown phase, a blur, and a camera with pixels twice as large."""
    n = 16 if small else 512

    def loss(xp, x, phases, carrier, otf, frames):
        lit = x * (1 + 0.8 * xp.cos(carrier + phases[:, None, None]))
        blurred = filtered(xp, lit, otf, PLANE, half)
        return xp.norm2(xp.sum(blurred.reshape(9, n, 2, n, 2), (2, 4)) - frames)

    rows, columns = np.indices((2 * n, 2 * n))
    angles = np.repeat(np.arange(3) * np.pi / 3, 3)[:, None, None]
    data = {
        "carrier": (1.2 * (rows * np.cos(angles) + columns * np.sin(angles))) % (2 * np.pi),
        "otf": np.exp(-40 * radius2(2 * n, 2 * n)),
        "frames": rng.random((9, n, n)),
    }
    variables = {"x": rng.random((2 * n, 2 * n)), "phases": 6 * rng.random(9)}
    return Problem(loss, variables, data)


@model
def blind_deconvolution(rng, small):
    """An image and a 15 x 15 kernel, which a softmax keeps positive and of unit sum."""
    h, w = (32, 48) if small else (1024, 1536)

    def loss(xp, x, logits, image):
        kernel = xp.exp(logits) / xp.sum(xp.exp(logits))
        return xp.norm2(xp.convolve(x, kernel) - image) + 0.01 * total_variation(xp, x, PLANE)

    variables = {"x": rng.random((h, w)), "logits": rng.standard_normal((15, 15))}
    data = {"image": rng.random((h - 14, w - 14)) / 2}
    return Problem(loss, variables, data)


@model
def demosaicing(rng, small):
    """A colour image (H, W, 3), a 5 x 5 blur, a colour matrix, a Bayer filter and vectorial TV."""
    h, w = (16, 24) if small else (1024, 1536)

    def loss(xp, x, psf, mixing, bayer, raw):
        blurred = xp.blur_colours(x, psf)
        slope2 = xp.sum(step_along(xp, x, 0) ** 2 + step_along(xp, x, 1) ** 2, -1)
        fit = xp.norm2(xp.sum(bayer * (blurred @ mixing), -1) - raw)
        return fit + 0.01 * xp.sum(xp.sqrt(slope2 + 1e-4))

    bayer = np.eye(3)[np.tile([[0, 1], [1, 2]], (h // 2, w // 2))]
    data = {"mixing": np.eye(3) + 0.1, "bayer": bayer, "raw": rng.random((h, w))}
    data["psf"] = np.outer(*2 * [np.array([1, 4, 6, 4, 1]) / 16])
    return Problem(loss, {"x": rng.random((h, w, 3))}, data)


@model(name="tgv-f64", double=True)
@model
def tgv(rng, small):
    """Denoising by second-order total generalised variation, smoothed."""
    n = 16 if small else 2048

    def loss(xp, u, v, image):
        d = functools.partial(step_along, xp)
        first = (d(u, 0) - v[0]) ** 2 + (d(u, 1) - v[1]) ** 2
        second = d(v[0], 0) ** 2 + d(v[1], 1) ** 2 + (d(v[0], 1) + d(v[1], 0)) ** 2 / 2
        penalty = xp.sum(xp.sqrt(first + 1e-4)) + 2 * xp.sum(xp.sqrt(second + 1e-4))
        return xp.norm2(u - image) + 0.1 * penalty

    variables = {"u": rng.random((n, n)), "v": rng.random((2, n, n))}
    return Problem(loss, variables, {"image": rng.random((n, n))})


# Medical imaging


@model(name="registration-8px", reach=8)
@model(name="registration-2px", reach=2)
def registration(rng, small, reach):
    """A dense displacement of up to `reach` pixels."""
    n = 24 if small else 1024

    def loss(xp, shift, moving, fixed):
        bending = sum(xp.norm2(step_along(xp, shift, axis)) for axis in PLANE)
        return xp.norm2(xp.warp(moving, shift) - fixed) + 0.01 * bending

    whole = rng.integers(-reach, reach, (2, n, n))  # Keeps clear of the interpolant's kinks.
    variables = {"shift": whole + rng.uniform(0.05, 0.95, (2, n, n))}
    data = {"moving": np.exp(-50 * np.fft.fftshift(radius2(n, n))) + rng.random((n, n))}
    data["fixed"] = rng.random((n, n))
    return Problem(loss, variables, data)


@model
def ct(rng, small):
    """Parallel beams by Joseph's method, from tables of pixels and weights."""
    n, views = (16, 6) if small else (256, 90)
    centred = np.arange(n) - (n - 1) / 2
    pixels, weights = [], []
    for angle in np.arange(views) * np.pi / views:
        steep = abs(np.cos(angle)) < abs(np.sin(angle))
        major, minor = (np.sin(angle), np.cos(angle))[:: 1 if steep else -1]
        crossing = (centred[:, None] - minor * centred) / major + (n - 1) / 2
        near = np.floor(crossing).astype(int) + np.arange(2)[:, None, None]
        weights.append((1 - abs(crossing - near)) * (near >= 0) * (near < n) / abs(major))
        near = near.clip(0, n - 1)
        pixels.append(near * n + np.arange(n) if steep else np.arange(n) * n + near)

    def loss(xp, x, pixels, weights, sinogram):
        projected = xp.sum(weights * x.reshape(-1)[pixels], (1, 3))
        return xp.norm2(projected - sinogram) + 0.1 * total_variation(xp, x, PLANE)

    data = {"pixels": np.array(pixels), "weights": np.array(weights)}
    data["sinogram"] = rng.random((views, n))
    return Problem(loss, {"x": rng.random((n, n))}, data)


@model
def subspace_mri(rng, small):
    """T2 shuffling: four coefficient images, expanded to 64 echoes after the transform."""
    n, coils, echoes = (16, 2, 8) if small else (160, 8, 64)

    def loss(xp, coefficients, basis, sens, mask, kspace):
        spectra = xp.ft(sens * coefficients[:, None], PLANE)
        return xp.norm2(mask * xp.einsum("ek,kcyx->ecyx", basis, spectra) - kspace)

    mask = rng.random((echoes, 1, n, n)) < 0.05
    data = {"basis": noise(rng, echoes, 4), "sens": noise(rng, coils, n, n), "mask": mask}
    data["kspace"] = mask * noise(rng, echoes, coils, n, n)
    return Problem(loss, {"coefficients": noise(rng, 4, n, n)}, data)

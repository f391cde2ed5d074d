"""Inputs for each model, with the answers from NumPy that every contender must match.

Arrays are single precision and in the user's layout. Time does not depend on their values, so
they are noise, which is quick to make, except for the masks and the in-vivo SENSE data.
"""

from dataclasses import dataclass, field

import numpy as np

import models
import pca_problem
import sense_problem

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Problem:
    model: str  # a function in models.py
    variables: Arrays
    data: Arrays = field(default_factory=dict)
    expected: Arrays = field(default_factory=dict)  # "value", then a gradient for each variable


def noise(rng, shape, dtype=np.complex64) -> np.ndarray:
    """Uniform in [-1, 1), in each part."""
    result = np.empty(shape, dtype)
    parts = result.view(np.float32)
    rng.random(dtype=np.float32, out=parts)
    parts *= 2
    parts -= 1
    return result


def norm2(a: np.ndarray) -> float:
    return float(np.sum(np.abs(a) ** 2, dtype=np.float64))


def _mask(rng, shape, sampling: str) -> np.ndarray:
    """Of shape (encodings or 1, 1, ...), with extent 1 along the readout."""
    if sampling == "3d":
        return rng.random((4, 1, *shape)) < 0.25
    if sampling == "separable":
        rows, columns = (rng.permutation(n) < n // 4 for n in shape[:2])
        return np.outer(rows, columns)[None, None, :, :, None]
    readout = ("first", "middle", "last").index(sampling)
    plane = shape[:readout] + shape[readout + 1 :]
    return np.moveaxis(pca_problem.masks(plane, 0.25, rng), -1, 2 + readout)


def phase_contrast(shape, coils: int, sampling: str, penalised: bool) -> Problem:
    """`sampling` is the readout's place ("first", "middle", "last"), "3d" or "separable"."""
    rng = np.random.default_rng(0)
    rho, v = noise(rng, shape), noise(rng, (3, *shape), np.float32)
    moments = pca_problem.ENCODINGS["balanced"].astype(np.float32)
    sens, mask = noise(rng, (coils, *shape)), _mask(rng, shape, sampling)
    data = noise(rng, (4, coils, *shape))
    data *= mask

    # One encoding at a time, to bound memory; the penalties are counted with the first.
    weights = pca_problem.Weights(*(models.MASS, models.SMOOTH, models.RIDGE) * penalised)
    totals = [0, 0, 0]
    for g in range(4):
        part = pca_problem.Problem(
            data[g, None], mask[g % len(mask)], sens, moments[g, None], rho, v, vessels=None
        )
        terms = pca_problem.objective(part, pca_problem.Weights() if g else weights, rho, v)
        totals = [total + term for total, term in zip(totals, terms, strict=True)]
    return Problem(
        "penalised_phase_contrast" if penalised else "phase_contrast",
        {"rho": rho, "v": v},
        {"moments": moments, "sens": sens, "mask": mask, "data": data},
        dict(zip(("value", "rho", "v"), totals, strict=True)),
    )


def sense(shape, in_vivo: bool) -> Problem:
    rng = np.random.default_rng(0)
    if in_vivo:
        data, mask, sens = sense_problem.load()
        data, sens = data.astype(np.complex64), sens.astype(np.complex64)
    else:
        mask = rng.random(shape) < 0.125
        data, sens = mask * noise(rng, (8, *shape)), noise(rng, (8, *shape))
    x = noise(rng, mask.shape)
    residual = mask * sense_problem.centred(sens * x) - data
    steps = [np.roll(x, -1, axis) - x for axis in (0, 1)]
    slope = np.sqrt(sum(np.abs(d) ** 2 for d in steps) + models.TV_FLOOR)
    gradient = 2 * (sens.conj() * sense_problem.centred(residual, np.fft.ifftn)).sum(0)
    for axis, d in enumerate(steps):
        gradient += models.PENALTY * (np.roll(d / slope, 1, axis) - d / slope)
    expected = {"value": norm2(residual) + models.PENALTY * slope.sum(), "x": gradient}
    return Problem("sense", {"x": x}, {"sens": sens, "mask": mask, "data": data}, expected)


def huber_gradient(x: np.ndarray) -> np.ndarray:
    slopes = (np.diff(x, axis=axis).clip(-models.KNEE, models.KNEE) for axis in range(3))
    return -models.PENALTY * sum(
        np.diff(slope, axis=axis, prepend=0, append=0) for axis, slope in enumerate(slopes)
    )


def deconvolution(shape) -> Problem:
    rng = np.random.default_rng(0)
    x, data, psf = noise(rng, (3, *shape), np.float32)
    otf = np.fft.fftn(psf, norm="ortho")
    residual = np.fft.ifftn(otf * np.fft.fftn(x)).real - data
    expected = {
        "value": norm2(residual) + models.huber_penalty(np, x),
        "x": 2 * np.fft.ifftn(otf.conj() * np.fft.fftn(residual)).real + huber_gradient(x),
    }
    return Problem("deconvolution", {"x": x}, {"otf": otf, "data": data}, expected)


def phase_retrieval(shape) -> Problem:
    rng = np.random.default_rng(0)
    x, padded = noise(rng, shape), [2 * n for n in shape]
    magnitude = np.abs(noise(rng, padded)) / 2
    spectrum = np.fft.fft2(x.astype(complex), padded, norm="ortho")
    residual = np.abs(spectrum) - magnitude
    back = np.fft.ifft2(residual * spectrum / np.abs(spectrum), norm="ortho")
    expected = {"value": norm2(residual), "x": 2 * back[: shape[0], : shape[1]]}
    return Problem("phase_retrieval", {"x": x}, {"magnitude": magnitude}, expected)


def transform(shape) -> Problem:
    x = noise(np.random.default_rng(0), shape)
    return Problem("transform", {"x": x}, expected={"value": np.fft.fftn(x, norm="ortho")})


def real_transform(shape) -> Problem:
    x = noise(np.random.default_rng(0), shape, np.float32)
    return Problem("real_transform", {"x": x}, expected={"value": np.fft.rfftn(x, norm="ortho")})

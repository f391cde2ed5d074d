"""The smooth phase of an image, which the coils and the field give to all encodings alike."""

import numpy as np
import scipy  # type: ignore[import-untyped]

from ..._core.arrays import Array
from ..blas import serial_blas
from .polynomial import Polynomials, least_squares

_DEGREE, _SAMPLES = 5, 10_000
_BLURS = 1.5, 3, 6  # In voxels.


def smooth_phase(image: Array) -> Array:
    """As phasors. A blur alone would bend the phase at the object's surface and the grid's.

    Any noise left in it goes into the velocity, so the blur is as wide as the image bears out.
    """
    with serial_blas():
        trend = np.exp(1j * _polynomial(image).astype(np.float32))
    rest = image / trend
    blurred = (_cross_validated(rest, blur) for blur in _BLURS)
    return np.asarray(trend * np.exp(1j * np.angle(min(blurred, key=lambda x: x[0])[1])))


def _cross_validated(image: Array, blur: float) -> tuple[float, Array]:
    """The error in predicting each voxel's phase from the others, and the blurred image."""
    blurred = scipy.ndimage.gaussian_filter(image, blur, mode="constant")
    others = blurred - image * (2 * np.pi * blur**2) ** (-image.ndim / 2)
    return float(((abs(image) * np.angle(image * others.conj())) ** 2).sum(dtype=float)), blurred


def _polynomial(image: Array) -> Array:
    """Fitted to the steps between neighbours, which need no unwrapping."""
    polynomials = Polynomials(image.shape, _DEGREE)
    chosen = np.random.default_rng(0).permutation(image.size)[:_SAMPLES]
    voxels = np.transpose(np.unravel_index(chosen, image.shape))
    rows, steps = [], []
    for offset in np.eye(3, dtype=int):
        start = voxels[(voxels + offset < image.shape).all(axis=1)]
        a, b = image[*start.T], image[*(start + offset).T]
        weight = np.minimum(abs(a), abs(b))
        slopes = polynomials.basis(start + offset) - polynomials.basis(start)
        rows.append(weight[:, None] * slopes)
        steps.append(weight * np.angle(b * a.conj()))
    coefficients = least_squares(np.concatenate(rows), np.concatenate(steps)[:, None])
    return np.asarray(polynomials.on_grid(coefficients)[0])

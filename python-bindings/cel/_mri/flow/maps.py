"""Coil maps as polynomials, whose coefficients are fitted along with the images.

ESPIRiT's maps are periodic, so they are wrong at a face that the object crosses. Undersampling
folds that error into the flow, as it does the error that a small calibration region leaves.
"""

import functools
import math

import numpy as np
import scipy  # type: ignore[import-untyped]

from ..._core.arrays import Array
from ..._core.leaves import parameter, variable
from ..._lang.linear import norm2, tensordot
from ..blas import serial_blas

_TERMS = 16  # Along each axis.
_BLUR = 1 / 16  # Of the field of view, for the start.
_GAUGE = 2  # The weight that holds their norm near 1, for each frame and unit of noise.
_KNEE, _DECAY = 2, 5  # Beyond that degree, a coefficient's size falls as this power of it.


def coarse_maps(coil_images: Array) -> Array:
    """Blurred coil images, normalized. An echo that is off centre would otherwise blur away."""
    images = coil_images / (abs(coil_images).max() or 1)
    for axis, n in enumerate(images.shape[1:], 1):
        lines = np.moveaxis(images, axis, -1)
        slope = np.angle((lines[..., 1:] * lines[..., :-1].conj()).sum(dtype=complex))
        lines *= np.exp(-1j * slope * np.arange(n))
        images = scipy.ndimage.gaussian_filter1d(images, _BLUR * n, axis, mode="constant")
    return np.asarray(images / (np.linalg.norm(images, axis=0) + 1e-30))


class SmoothMaps:
    """`expression` is in the coefficients `maps`, which have a `start` and a `penalty`."""

    def __init__(self, start: Array) -> None:
        space = start.shape[1:]
        with serial_blas():
            self._bases = [_orthonormal(n, min(n, _TERMS)) for n in space]
            self.start = functools.reduce(_contract, self._bases, start)
        terms = self.start.shape[1:]
        squares = functools.reduce(np.add.outer, (np.arange(n) ** 2 for n in terms))
        shares = (1 + squares / _KNEE**2) ** -_DECAY
        self._variance = shares / shares.sum() * start[0].size / len(start)

        own, ones = variable("maps", self.start.shape, np.complex64), np.ones(terms, np.float32)
        self.expression = own * parameter("unit", ones)
        for basis in self._bases:
            self.expression = tensordot(self.expression, basis, (1, 1))
        # Maps that grew would shrink the images, and so slip from under their penalty.
        drift = parameter("gauge", 0.0) * norm2(norm2(self.expression, 0) - 1)
        self.penalty = norm2(parameter("weight", ones) * own) + drift

    def weights(self, images: Array, noise: float) -> dict[str, Array]:
        """The parameters' values. In that `unit`, all coefficients have the same curvature."""
        stiffness = (noise**2 / self._variance).astype(np.float32)
        unit = ((abs(images) ** 2).sum(axis=(0, 1)).mean() + stiffness) ** -0.5
        gauge = np.array(_GAUGE * noise**2 * math.prod(images.shape[:2]))
        return {"unit": unit, "weight": unit * np.sqrt(stiffness), "gauge": gauge}

    def on_grid(self, coefficients: Array) -> Array:
        with serial_blas():
            return functools.reduce(_contract, (basis.T for basis in self._bases), coefficients)


def _contract(x: Array, matrix: Array) -> Array:
    """Over the axis after the coils'. The new axis comes last."""
    return np.tensordot(x, matrix, (1, 0))


def _orthonormal(points: int, terms: int) -> Array:
    legendre = np.polynomial.legendre.legvander(np.linspace(-1, 1, points), terms - 1)
    return np.linalg.qr(legendre)[0].astype(np.float32)

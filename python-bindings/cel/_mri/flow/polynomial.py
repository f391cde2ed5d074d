"""Polynomials on a grid whose axes each run from -1 to 1."""

import itertools

import numpy as np

from ..._core.arrays import Array


class Polynomials:
    """Those up to a total degree. Coefficients are (terms, components), by rising degree.

    Leaving out the last coefficients sets them to 0.
    """

    def __init__(self, shape: tuple[int, ...], degree: int) -> None:
        powers = itertools.product(*(range(min(n, degree + 1)) for n in shape))
        self.powers = np.array(sorted((p for p in powers if sum(p) <= degree), key=sum))
        self._axes = [np.vander(np.linspace(-1, 1, n), degree + 1, increasing=True) for n in shape]

    def basis(self, voxels: Array) -> Array:
        """(voxels, terms), for indices of shape (voxels, 3)."""
        x, y, z = (a[i][:, p] for a, i, p in zip(self._axes, voxels.T, self.powers.T, strict=True))
        return np.asarray(x * y * z)

    def on_grid(self, coefficients: Array) -> Array:
        """(components, *space)."""
        values = np.zeros((*(axis.shape[1] for axis in self._axes), coefficients.shape[1]))
        values[*self.powers[: len(coefficients)].T] = coefficients
        for axis in self._axes:
            values = np.einsum("a...,xa->...x", values, axis)
        return values


def least_squares(basis: Array, values: Array) -> Array:
    """By the normal equations, as there are few terms and many rows."""
    return np.asarray(np.linalg.lstsq(basis.T @ basis, basis.T @ values, rcond=1e-10)[0])

"""Linear combinations of a scan's coils, which whiten its noise or reduce their number.

`coil_matrix` gives one matrix for both, and `mix` applies it to k-space and to maps alike.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, as_array, integer
from .._core.errors import error
from .blas import serial_blas

_QUIETEST = 1e-6  # The least variance that a combination of coils is taken to have, of the most.
_BLOCK = 1 << 17


class Combination(NamedTuple):
    matrix: Array  # From the scan's coils to the new ones.
    inverse: Array  # Back, for the signal that those keep.


def coil_matrix(
    kspace: Array, noise: ArrayLike | None = None, count: int | None = None, axis: int = 0
) -> Array | None:
    """Whitens by `noise` and then compresses to `count` coils; None if that changes nothing.

    The coils of `kspace` are along `axis`. Whitening keeps its energy, so weights keep their sense.
    """
    combination = combine([np.moveaxis(kspace, axis, 0)], noise, count)
    return None if combination is None else combination.matrix


def combine(
    frames: Sequence[Array], noise: ArrayLike | None, count: int | None
) -> Combination | None:
    """As `coil_matrix`, for frames whose coils lead."""
    coils = len(frames[0])
    count = coils if count is None else min(integer(count, "the number of coils", 1), coils)
    white = None if noise is None else whitening(noise, coils)
    if white is None and count == coils:
        return None
    with serial_blas():
        signal = np.sum([covariance(frame) for frame in frames], axis=0)
        matrix = np.eye(coils) if white is None else white
        mixed = matrix @ signal @ matrix.conj().T
        if (energy := np.trace(mixed).real) > 0:
            matrix = matrix * np.sqrt(np.trace(signal).real / energy)
        inverse = np.linalg.inv(matrix)
        if count < coils:
            strongest = np.linalg.eigh(mixed)[1][:, : -count - 1 : -1]
            matrix, inverse = strongest.conj().T @ matrix, inverse @ strongest
    return Combination(matrix.astype(np.complex64), inverse.astype(np.complex64))


def whitening(noise: ArrayLike, coils: int) -> Array | None:
    """Gives `noise`, of shape (coils, *samples), the covariance 1. None if it is all zeros."""
    samples = as_array(noise, "the noise")
    if samples.ndim < 2 or len(samples) != coils:
        raise error(f"noise for {coils} coils has the shape (coils, samples), not {samples.shape}")
    if not np.isfinite(samples).all():
        raise error("the noise holds NaN or infinity")
    if not (measured := np.count_nonzero(samples.any(axis=0))):
        return None
    with serial_blas():
        spread = covariance(samples) / measured
        if measured < 4 * coils:  # Correlations from so few samples would add noise.
            spread = np.diag(np.diag(spread))
        values, vectors = np.linalg.eigh(spread)
        deviations = np.sqrt(np.maximum(values, _QUIETEST * values[-1]))
        return np.asarray(vectors / deviations @ vectors.conj().T)


def covariance(array: Array, axis: int = 0) -> Array:
    """The sum of c c^H over the vectors c along `axis`, in double precision."""
    array = np.moveaxis(array, axis, 0)
    if array.size > _BLOCK and array[0].size > 1:  # In halves, so that the copy stays small.
        outer = max(range(1, array.ndim), key=lambda a: (array.shape[a] > 1, array.strides[a]))
        first, second = map(covariance, np.array_split(array, 2, outer))
        return np.asarray(first + second)
    rows = array.astype(np.complex128).reshape(len(array), -1)
    with serial_blas():
        return np.asarray(rows @ rows.conj().T)


def mix(matrix: Array | None, array: Array, axis: int = 0) -> Array:
    """`matrix` times each vector along `axis`. The other axes keep their order in memory."""
    if matrix is None:
        return array
    array = np.moveaxis(array, axis, 0)
    order = [0, *sorted(range(1, array.ndim), key=lambda a: -abs(array.strides[a]))]
    with serial_blas():
        mixed = np.tensordot(matrix, array.transpose(order), 1)
    return np.moveaxis(mixed.transpose(np.argsort(order)), 0, axis)

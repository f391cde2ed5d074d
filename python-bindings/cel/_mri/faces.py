"""Objects that cross the grid's faces, or fold over them.

ESPIRiT's maps are periodic, but the coils see one side of such a face otherwise than the other.
The signal there takes two sets of maps, whose images then make one.
"""

import numpy as np

from .._core.arrays import Array

NEAR_ONE = 0.8  # An eigenvalue over this calls for a second set.
_POINTS = 12  # That are tried along each side of a face.
_BLUR = 2.4  # How far an edge spreads in the coarse images, in their voxels.
_OF_INSIDE, _OF_PEAK = 0.2, 0.01  # Less signal at a face is only the blur of what lies within.


def crosses_a_face(correlation: Array, coarse: Array) -> bool:
    """From the spectra of ESPIRiT's matrices, and of coarse coil images that peak near 1."""
    for axis in np.flatnonzero(np.array(correlation.shape[-3:]) > 1).tolist():
        reach = min(_BLUR / coarse.shape[1 + axis], 0.25)
        face, *sides = (np.linalg.norm(_plane(coarse, axis, d), axis=0) for d in (0, reach, -reach))
        if (filled := face > np.maximum(_OF_INSIDE * np.maximum(*sides), _OF_PEAK)).any():
            matrices = _plane(correlation, axis, 0)[..., filled]
            if np.linalg.eigvalsh(matrices.T)[:, -2].max() > NEAR_ONE:
                return True
    return False


def _plane(spectrum: Array, axis: int, depth: float) -> Array:
    """The image of the last three axes, at some points of a plane across `axis`.

    Its `depth` is the distance from the face, in fields of view.
    """
    for a, n in enumerate(spectrum.shape[-3:]):
        places = [0.5 + depth] if a == axis or n == 1 else np.arange(_POINTS) / _POINTS
        turns = np.outer(np.arange(n) - n // 2, places)
        spectrum = np.tensordot(spectrum, np.exp(2j * np.pi * turns), (-3, 0))
    return spectrum


def merged(images: Array, maps: Array) -> Array:
    """The root sum of squares of (frames, sets, *space), for `maps` of (sets, coils, *space).

    As with one set, the phase is that which one fixed combination of the coils sees.
    """
    combination = maps[0].sum(axis=tuple(range(1, maps.ndim - 1))).conj()
    views = np.einsum("c,sc...->s...", combination, maps)
    views *= np.exp(-1j * np.angle(views[0]))  # A voxel with one set keeps its phase.
    phase = np.exp(1j * np.angle((images * views).sum(axis=1)))
    return np.asarray(np.hypot(abs(images[:, 0]), abs(images[:, 1])) * phase)[:, None]

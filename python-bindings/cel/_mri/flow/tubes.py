"""Unwraps straight vessels whose boundary layer is too thin for the voxels, as in pulsatile flow.

Neighbours there differ by more than venc. But the voxels of a round vessel lie at many distances
from its wall, so in the order of their depth they follow its profile in far smaller steps.
"""

import numpy as np
import scipy  # type: ignore[import-untyped]

from ..._core.arrays import Array
from .encoding import Encoding
from .polynomial import Polynomials, least_squares

_STEP = 0.75  # In venc. With any larger one, the order is not that of a profile.
_CLEAR = 3  # Times the noise.
_OUTSIDE = 1.5  # Voxels around the lumen, which hold its slowest blood.
_BLURS = 0.6, 0.4, 0.3, 0.2, 0.2, 0.15, 0.15, 0.1, 0.1, 0.1  # Of the profile, in voxels.
_SAMPLES, _DAMPING = 4000, 0.03


def unwrap_tube(
    lumen: Array, vectors: Array, magnitude: Array, encoding: Encoding, noise: float
) -> None:
    """Adds wraps to `vectors`, of (*space, components), if they are continuous in depth."""
    if lumen.all() or np.linalg.norm(vectors[lumen], axis=1).max() < _STEP:
        return
    distance = scipy.ndimage.distance_transform_edt
    depth = np.where(lumen, distance(lumen) - 0.5, 0.5 - distance(~lumen))
    near = depth > -_OUTSIDE
    voxels, values = np.argwhere(near), vectors[near].T[None]
    phasors = encoding.phasors(values)[0]
    changes = magnitude[near] * (phasors[1:] / phasors[0] - 1)  # Static tissue cancels.
    basis = Polynomials(lumen.shape, 2).basis(voxels)
    levels = _levels(basis, depth[near], np.concatenate([changes.real, changes.imag]).T)

    order = np.argsort(-levels, kind="stable")
    order = order[magnitude[near][order] > _CLEAR * noise]
    steps = encoding.wrap(np.diff(values[..., order], prepend=0))
    if not order.size or np.linalg.norm(steps, axis=1).max() >= _STEP:
        return
    wraps = np.round(steps.cumsum(-1) - values[..., order])[0].T
    # One wrap for a whole lumen rests only on its slip at the wall, which the cuts judge better.
    if len(np.unique(wraps[lumen[near][order]], axis=0)) > 1:
        vectors[*voxels[order].T] += wraps


def _levels(basis: Array, depth: Array, values: Array) -> Array:
    """The quadric that `values` are most nearly a function of, by Gauss-Newton steps.

    It starts as the squared radius, and rises by about 1 for each voxel at the wall.
    """
    radius = depth.max() + 0.5
    chosen = np.random.default_rng(0).permutation(len(basis))[:_SAMPLES]
    terms, values = basis[chosen], values[chosen]
    coefficients = least_squares(terms, (radius - depth[chosen, None]) ** 2 / (2 * radius))[:, 0]
    for blur in _BLURS:
        levels = terms @ coefficients
        profile, slope = _profile(levels, values, blur)
        # A change that only relabels the levels must not count.
        free = terms - _profile(levels, terms, blur)[0]
        jacobian = (slope[..., None] * free[:, None]).reshape(values.size, -1)
        sizes = np.linalg.norm(terms, axis=0) * np.sqrt((slope**2).sum(axis=1).mean())
        rows = np.concatenate([jacobian, np.diag(_DAMPING * sizes)])
        residual = np.pad((values - profile).ravel(), (0, len(sizes)))
        coefficients += least_squares(rows, residual[:, None])[:, 0]
    return np.asarray(basis @ coefficients)


def _profile(levels: Array, values: Array, blur: float) -> tuple[Array, Array]:
    """The local mean of each column of `values` at each level, and its slope."""
    width = max(blur / 4, np.ptp(levels) / _SAMPLES)
    bins = np.round((levels - levels.min()) / width).astype(int) + 1
    sums = np.zeros((bins.max() + 2, values.shape[1] + 1))
    np.add.at(sums, bins, np.column_stack([values, np.ones(len(bins))]))
    sums = scipy.ndimage.gaussian_filter1d(sums, 4, 0, mode="constant")
    means = sums[:, :-1] / np.maximum(sums[:, -1:], 1e-9)
    return means[bins], (means[bins + 1] - means[bins - 1]) / (2 * width)

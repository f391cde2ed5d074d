"""Makes one fully sampled block from those of interleaved frames, (frames, coils, *space)."""

import numpy as np

from .._core.arrays import Array
from .coils import coil_matrix, mix

_MOST_PATTERNS = 16  # More than these average their changes out.
_COILS, _STEPS = 8, 12
_WIDEST_GAINS = 30  # A fit whose gains differ by more has failed.


def merge(stack: Array) -> tuple[Array, float]:
    """Each sample's mean over the frames that measured it, and their relative distance from it."""
    measured = stack.any(axis=1, keepdims=True)
    mean = stack.sum(axis=0) / measured.sum(axis=0)
    return mean, float(np.linalg.norm(stack - measured * mean) / np.linalg.norm(stack))


def levelled(stack: Array) -> Array:
    """Undoes a change of gain and phase between the frames, as from one echo to the next.

    A step of phase that a shift of the image would give cannot be told from that shift.
    """
    stack = stack[stack.reshape(len(stack), -1).any(axis=1)]
    measured = stack.any(axis=1, keepdims=True)
    patterns, pattern_of = np.unique(measured, axis=0, return_inverse=True)
    if not 1 < len(patterns) <= _MOST_PATTERNS:
        return stack
    pattern_of = pattern_of.ravel()
    parts = np.array([stack[pattern_of == i].sum(axis=0) for i in range(len(patterns))])
    parts /= measured.sum(axis=0) * abs(stack).max()
    shares = np.array([np.count_nonzero(pattern) for pattern in patterns]) / patterns.sum()
    gains = _fit(_patches(mix(coil_matrix(parts, None, _COILS, 1), parts, 1)), shares)
    if not abs(gains).max() < _WIDEST_GAINS * abs(gains).min():
        return stack
    return np.asarray(stack * gains[pattern_of].reshape(-1, *[1] * (stack.ndim - 1)))


def _patches(parts: Array) -> Array:
    """Small ones, as (parts, patches, samples); of a volume, only some."""
    is_volume = sum(n > 1 for n in parts.shape[2:]) == 3
    window = [parts.shape[1], *(min(n, 3 if is_volume else 4) for n in parts.shape[2:])]
    views = np.lib.stride_tricks.sliding_window_view(parts, window, tuple(range(1, parts.ndim)))
    # An odd stride still meets every phase of the interleaving.
    return views.reshape(len(parts), -1, np.prod(window))[:, :: 7 if is_volume else 1]


def _fit(patches: Array, shares: Array) -> Array:
    """The gains that leave the least rank in the summed patches, to which ghosts would add.

    Reweighted least squares lowers the log-determinant, with the gains' geometric mean held at 1.
    """
    gains = np.ones(len(patches), complex)
    for step in range(_STEPS):
        total = np.tensordot(gains, patches, 1)
        values, vectors = np.linalg.eigh(total.conj().T @ total)
        floor = max(0.1 * 0.4**step, 1e-4) * values[-1] + 10 * abs(values[len(values) // 4])
        rows = (patches @ (vectors / np.sqrt(values + floor))).reshape(len(patches), -1)
        gains = np.linalg.lstsq(rows.conj() @ rows.T, shares / gains.conj())[0]
        if not gains.all():
            break
        gains /= np.exp(shares @ np.log(abs(gains)))
    return gains

"""The noise in a phase-contrast scan, from its own samples."""

import functools
import itertools
import math

import numpy as np
import scipy  # type: ignore[import-untyped]

from ..._core.arrays import Array

_QUIETEST = 0.1  # The share of the volume that is taken to hold no edges.
_FEWEST = 256  # Samples that two encodings must share for their difference to count.
_ORDER = 8  # Of the differences along a readout.


def estimate_noise(kspace: Array) -> float:
    """The standard deviation of a complex sample of (encodings, coils, *space).

    Edges only add to an estimate, so the least is kept. Static tissue cancels in the difference
    of two encodings, which matters where texture or aliasing leaves no part of an image quiet.
    """
    peak = float(abs(kspace).max())
    kspace = kspace / peak  # Its squares must stay within single precision.
    masks = np.asarray(kspace.any(axis=1))
    estimates = [_quiet_level(kspace[0], masks[0])]
    for other, mask in zip(kspace[1:], masks[1:] & masks[0], strict=True):
        if np.count_nonzero(mask) >= _FEWEST:
            estimates.append(_quiet_level(other - kspace[0], mask) / 2**0.5)
    return peak * min(estimates)


def noise_along_readouts(kspace: Array, trajectory: Array) -> float:
    """The same for (encodings, coils, *samples), at the places (encodings, *samples, d).

    It takes the outer half of the samples. Where a readout is oversampled, their signal cancels in
    high differences along it, as that of static tissue does between encodings on one trajectory.
    """
    measured: Array = np.asarray(kspace.any(axis=1))
    radii = np.linalg.norm(trajectory[0], axis=-1)
    outer = measured[0] & (radii >= np.median(radii[measured[0]]))
    first = kspace[0].astype(np.complex128)
    fields = [np.where(outer, first, np.nan)]
    for other, path, mask in zip(kspace[1:], trajectory[1:], measured[1:], strict=True):
        shared = outer & mask & (path == trajectory[0]).all(axis=-1)
        if np.count_nonzero(shared) >= _FEWEST:
            fields.append(np.where(shared, other - first, np.nan) / 2**0.5)
    variances = [np.nanmean(abs(field) ** 2) for field in fields]
    for field, axis in itertools.product(fields, range(1, first.ndim)):
        power = abs(np.diff(field, _ORDER, axis)) ** 2
        if np.count_nonzero(np.isfinite(power)) >= _FEWEST:
            variances.append(np.nanmean(power) / math.comb(2 * _ORDER, _ORDER))
    return math.sqrt(min(variances))


def _quiet_level(kspace: Array, mask: Array) -> float:
    """The deviation of the noise that would explain the quiet parts of high-passed coil images."""
    squares = [np.fft.fftshift(np.fft.fftfreq(n)) ** 2 for n in mask.shape]
    radius2 = functools.reduce(np.add.outer, squares)
    # Flat over the outer half of the samples, and smooth within, so that edges stay local.
    window = mask * np.minimum(radius2 / (np.median(radius2[mask]) or 1), 1).astype("f") ** 2
    if not window.any():
        return 0.0
    power = sum(abs(scipy.fft.ifftn(window * coil, norm="ortho")) ** 2 for coil in kspace)
    width = 3 if min(mask.shape) > 1 else 5
    local = scipy.ndimage.uniform_filter(power, width, mode="wrap")
    # Noise alone would give a gamma distribution. Sampling and the window correlate neighbours.
    spectrum = window.astype(float) ** 2
    correlation = abs(scipy.fft.ifftn(spectrum) / spectrum.mean()) ** 2
    for _ in range(2):
        correlation = scipy.ndimage.uniform_filter(correlation, width, mode="wrap")
    shape = len(kspace) / correlation[0, 0, 0]
    expected = scipy.special.gammaincinv(shape, _QUIETEST) / shape * len(kspace) * spectrum.mean()
    return float(np.sqrt(max(np.quantile(local, _QUIETEST), 0) / expected))

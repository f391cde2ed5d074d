"""A first estimate, from images of the encodings, in which wraps do no harm."""

from typing import NamedTuple

import numpy as np
import scipy  # type: ignore[import-untyped]

from ..._core.arrays import Array
from ..blas import serial_blas
from .background import fit_background
from .encoding import Encoding
from .measurement import Measurement
from .penalty import SPACE
from .unwrap import unwrapped

# Air is fainter than this share of the noise, or than what undersampling leaves there.
_FAINTEST_OF_NOISE, _FAINTEST_IF_UNDERSAMPLED = 0.7, 0.02
_BRIGHTEST_GHOST = 0.3


class Start(NamedTuple):
    """`tissue` is False in air. `background` is None if none was sought, or for the `refusal`."""

    image: Array
    velocity: Array
    background: Array | None
    refusal: str | None
    tissue: Array


def find_start(
    scan: Measurement,
    encoding: Encoding,
    smooth: Array,
    noise: float,
    *,
    background: bool,
    unwrap: bool,
) -> Start:
    """The `smooth` images settle the wraps and what is static. The start itself keeps the noise.

    Otherwise the first weights would take what the denoising has flattened for certain.
    """
    raw = scan.restore(smooth)
    magnitude = abs(smooth).mean(axis=1, keepdims=True)
    signal = scan.coverage * magnitude
    least = max(_FAINTEST_OF_NOISE * noise, 0 if scan.is_full else _FAINTEST_IF_UNDERSAMPLED)
    # A faint voxel on its own is noise.
    block = [1, 1, *(min(n, 2) for n in signal.shape[2:])]
    tissue = (scipy.ndimage.grey_opening(signal, block) > least) | (signal > 3 * least)
    guide, velocity = encoding.decode(smooth), encoding.decode(raw)
    found, refusal = None, None
    if background:
        mean = signal.mean(axis=(0, 1))
        deviation = np.where(mean > 1.4 * least, noise / np.pi / np.maximum(mean, least), np.inf)
        with serial_blas():
            fit = fit_background(guide, velocity, deviation)
        found, refusal = (None, fit) if isinstance(fit, str) else (fit, None)
    offset = 0 if found is None else found
    guide = tissue * encoding.wrap(guide - offset)
    if unwrap:
        guide = unwrapped(guide, abs(smooth), encoding, scan.spacing, noise)
    velocity = guide + encoding.wrap(velocity - offset - guide)
    # A faint voxel's phase may be anything, and would be kept as an edge.
    around = [scipy.ndimage.uniform_filter(signal**2 * x, 3, axes=SPACE) for x in (guide, 1)]
    local = around[0] / np.maximum(around[1], least**2 / 10)
    velocity = tissue * np.where(signal > 2.5 * least, velocity, local)
    return Start(encoding.image(raw, velocity + offset), velocity, found, refusal, tissue)


def ghosts(scan: Measurement, image: Array) -> Array:
    """Where a fitted image shows air after all. Interleaving leaves ghosts whose mean is faint."""
    signal = scan.coverage * image
    faintest = 0 if scan.is_full else _FAINTEST_IF_UNDERSAMPLED
    return np.asarray((abs(signal.mean(axis=0)) < faintest) & (abs(signal) < _BRIGHTEST_GHOST))

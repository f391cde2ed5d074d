"""Finds a window, such as Hamming's, that k-space has been multiplied by.

A scanner's noise is white, so the spectrum of the noise in the quiet parts of images is the
window's square. Dividing by the window makes the noise white again, and the walls sharp.
"""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np
import scipy  # type: ignore[import-untyped]

from ..._core.arrays import Array
from .polynomial import least_squares

_SPACE = (-3, -2, -1)
_SAMPLES = 20_000  # A larger grid is thinned for the fits.
_FEWEST = 400
_CENTRE = 0.3  # Within this share of the highest frequency, even a quiet part has signal.
_DEGREES = 1, 2, 3, 5
_QUIET = 2  # The most local power that is noise alone, against that of the quietest tenth.
_EVEN = 1.27  # How far the power of noise may differ between places or channels.
_SHALLOWEST = 0.75  # A window is left alone if it is above this in three quarters of the samples.
# It must fall below these at one of its ends. Missing samples spread signal, which falls too.
_HIGHEST_END, _HIGHEST_IF_PARTIAL, _HIGHEST_IF_ALIASED = 0.75, 0.5, 0.3
_ALIASED = 0.75  # With a smaller share of the samples, signal is spread over all of an image.
_LEAST_NOISE = 1e-3  # Of the samples' root mean square. Anything less may be a trace of signal.


def estimate_window(kspace: Array) -> Array | None:
    """For k-space of (encodings, coils, *space). It is 1 in the centre, or None if it is flat."""
    masks = np.asarray(kspace.any(axis=1))
    mask = masks[0]
    channels = (kspace if (masks == mask).all() else kspace[0]).reshape(-1, *mask.shape)
    radius2 = functools.reduce(np.add, _squares(mask.shape, between=False))
    outer = np.flatnonzero(mask & (radius2 > _CENTRE**2))
    if len(channels) < 2 or len(outer) < _FEWEST or not mask[radius2 <= _CENTRE**2].any():
        return None
    points = np.unravel_index(np.random.default_rng(0).permutation(outer)[:_SAMPLES], mask.shape)
    weak, window = _weakest(channels), np.ones(mask.shape, np.float32)
    # A steep window leaks into its own estimate, but what is left of it no longer does.
    for _ in range(5):
        spectrum, local = _noise_spectrum(weak / window, mask)
        window = _fitted(np.log(spectrum[points] * window[points] ** 2 + 1e-30) / 2, points, mask)
        if np.quantile(window[points], 0.25) > _SHALLOWEST:
            return None
    return window if _is_noise(local, mask) and _is_rounded(window, mask) else None


def _weakest(channels: Array) -> Array:
    """The sums of coils and encodings with the least signal, in units of a typical sample.

    By Tyler's estimate of scatter, in which a bright vessel cannot outweigh the static tissue.
    """
    middle = (slice(max(n // 2 - 10, 0), n // 2 + 10) for n in channels.shape[1:])
    block = channels[:, *middle].astype(np.complex128)
    voxels = scipy.fft.ifftn(block, axes=_SPACE, norm="ortho").reshape(len(block), -1)
    unit = np.linalg.norm(voxels) / math.sqrt(channels.size)
    lengths = np.ones(voxels.shape[1])
    for _ in range(6):
        strengths, vectors = np.linalg.eigh(voxels / lengths @ voxels.conj().T)
        strengths = np.maximum(strengths / strengths[-1], 1e-9)
        lengths = (abs(vectors.conj().T @ voxels) ** 2 / strengths[:, None]).sum(axis=0)
        lengths += 1e-9 * lengths.max()
    rows = vectors.conj().T[: np.clip(len(channels) // 2, 2, 4)] / unit
    return np.tensordot(rows.astype(np.complex64), channels, 1)


def _noise_spectrum(channels: Array, mask: Array) -> tuple[Array, Array]:
    """The power spectrum of the quiet parts of the images, and their local power."""
    blur = functools.partial(scipy.ndimage.gaussian_filter, mode="wrap", axes=_SPACE)
    images = scipy.fft.ifftn(channels, axes=_SPACE, norm="ortho")
    local = blur(abs(images) ** 2, 1.5 if min(mask.shape) > 1 else 2.5)
    level = np.quantile(local, 0.1, axis=_SPACE).min()
    quiet = blur((local <= _QUIET * level).astype(np.float32), 1)
    power, spread = (
        (abs(scipy.fft.fftn(x, axes=_SPACE, norm="ortho")) ** 2).sum(axis=0)
        for x in (quiet * images, quiet)
    )
    # Cutting those parts out spreads each sample over its neighbours, measured or not.
    white = scipy.fft.ifftn(scipy.fft.fftn(spread) * scipy.fft.fftn(mask)).real
    return power / np.maximum(white, 1e-6 * white.max()), local


def _fitted(logarithms: Array, points: tuple[Array, ...], mask: Array) -> Array:
    """The simplest smooth window that has these logarithms at the points, but for its scale."""
    best: tuple[float, Array, list[Array]] = math.inf, np.zeros(0), []
    for terms in _families(mask):
        basis = np.stack([np.broadcast_to(term, mask.shape)[points] for term in terms], axis=1)
        kept = np.ones(len(basis), bool)
        for _ in range(2):  # What signal is left makes outliers.
            sizes = least_squares(basis[kept].astype(float), logarithms[kept])
            misses = logarithms - basis @ sizes
            limit = 4.5 * np.median(abs(misses))
            kept = abs(misses) <= limit
        # Bayesian information, with a higher price on terms, as neighbours are not independent.
        score = len(basis) * math.log(np.minimum(misses**2, limit**2).mean() + 1e-30)
        if (score := score + 2 * len(terms) * math.log(len(basis))) < best[0]:
            best = score, sizes, terms
    total = np.zeros(mask.shape, np.float32)
    for size, term in zip(best[1][1:].tolist(), best[2][1:], strict=True):
        total += size * term
    return np.exp(np.clip(total, -20, 1))


def _families(mask: Array) -> Iterator[list[Array]]:
    """The terms of even polynomials, along each axis or in the radius. The first is constant."""
    one = np.ones((), np.float32)
    yield [one]
    for between, degree in itertools.product((False, True), _DEGREES):
        squares = _squares(mask.shape, between=between)
        for arguments in (squares, [functools.reduce(np.add, squares)]):
            yield [one, *(x**power for x in arguments for power in range(1, degree + 1))]


def _squares(shape: tuple[int, ...], *, between: bool) -> list[Array]:
    """Of each axis's frequencies, from -1 to 1. A symmetric window may peak `between` samples."""
    lines = (2 * (np.arange(n) - ((n - 1) / 2 if between else n // 2)) / n for n in shape)
    return [(x**2).astype(np.float32) for x in np.ix_(*lines) if x.size > 1]


def _is_noise(local: Array, mask: Array) -> bool:
    """Noise is as loud in every place and channel. Aliasing is even too, but only in space."""
    levels = np.sort(np.quantile(local, 0.1, axis=_SPACE))
    if levels[0] < _LEAST_NOISE**2:
        return False
    if mask.mean() < _ALIASED:
        return len(levels) > 2 and bool(levels[2] < _EVEN * levels[0])
    is_even = np.quantile(local, 0.4, axis=_SPACE).min() < _EVEN * levels[0]
    return bool(is_even or levels[1] < _EVEN * levels[0])


def _is_rounded(window: Array, mask: Array) -> bool:
    """A window falls most in the outer half of each axis, whereas a signal does near the centre."""
    falls = []
    for axis, centre in enumerate(n // 2 for n in mask.shape):
        line = window[tuple(slice(None) if a == axis else n // 2 for a, n in enumerate(mask.shape))]
        measured = np.flatnonzero(mask.any(axis=tuple({0, 1, 2} - {axis})))
        end = max(measured[[0, -1]], key=lambda i: abs(i - centre))
        falls.append(line[[(centre + end) // 2, end]] / line[centre])
    halfway, ends = np.transpose(falls)
    if_missing = _HIGHEST_IF_ALIASED if mask.mean() < _ALIASED else _HIGHEST_IF_PARTIAL
    highest = _HIGHEST_END if mask.all() else if_missing
    return bool(ends.min() < highest and (halfway > 0.95 * ends**0.375).all())

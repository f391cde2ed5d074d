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
_SMOOTH = 2  # In voxels. A narrower blur would fit the noise beyond the centre.
_QUIET = 2  # The most local power that is noise alone, against that of the quietest tenth.
_EVEN = 1.27  # How far the power of noise may differ between channels.
_FALL = 5  # Of the power, over about an octave. A sharp edge in a slice gives 8.
_SHALLOWEST = 0.75  # A window is left alone if it is above this in three quarters of the samples.
# It must fall below these at one of its ends. Missing samples spread signal, which falls too.
_HIGHEST_END, _HIGHEST_IF_PARTIAL, _HIGHEST_IF_ALIASED = 0.75, 0.5, 0.3
_ALIASED = 0.75  # With a smaller share of the samples, signal is spread over all of an image.
_LEAST_NOISE = 1e-3  # Of the samples' root mean square. Anything less may be a trace of signal.

_blur = functools.partial(scipy.ndimage.gaussian_filter, mode="wrap", axes=_SPACE)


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
    sums, window = _strongest_and_weakest(channels), np.ones(mask.shape, np.float32)
    # A steep window leaks into its own estimate, but what is left of it no longer does.
    for _ in range(5):
        spectrum, levels = _noise_spectrum(_residuals(sums / window), mask)
        window = _fitted(np.log(spectrum[points] * window[points] ** 2 + 1e-30) / 2, points, mask)
        if np.quantile(window[points], 0.25) > _SHALLOWEST:
            return None
    is_found = _is_noise(levels, sums[0] / window, mask) and _is_rounded(window, mask)
    return window if is_found else None


def _strongest_and_weakest(channels: Array) -> Array:
    """The sum of coils and encodings with the most signal, and then a few with the least.

    By Tyler's estimate of scatter, in which a bright vessel cannot outweigh the static tissue.
    They are in units of a typical sample.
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
    count = min(np.clip(len(channels) // 2, 3, 4), len(channels) - 1)
    rows = vectors.conj().T[[-1, *range(count)]] / unit
    return np.tensordot(rows.astype(np.complex64), channels, 1)


def _residuals(sums: Array) -> Array:
    """The images of the weak sums, less the strong one times a smooth factor.

    Coils and eddy currents vary in space, so no one sum cancels the tissue everywhere.
    """
    images = scipy.fft.ifftn(sums, axes=_SPACE, norm="ortho")
    strong, weak = images[0], images[1:]
    factors = _blur(weak * strong.conj(), _SMOOTH) / (_blur(abs(strong) ** 2, _SMOOTH) + 1e-30)
    return np.asarray(weak - factors * strong)


def _noise_spectrum(images: Array, mask: Array) -> tuple[Array, Array]:
    """The power spectrum of the quiet parts of the images, and the level of each one's quietest."""
    local = _blur(abs(images) ** 2, 1.5 if min(mask.shape) > 1 else 2.5)
    levels = np.sort(np.quantile(local, 0.1, axis=_SPACE))
    quiet = _blur((local <= _QUIET * levels[0]).astype(np.float32), 1)
    power, spread = (
        (abs(scipy.fft.fftn(x, axes=_SPACE, norm="ortho")) ** 2).sum(axis=0)
        for x in (quiet * images, quiet)
    )
    # Cutting those parts out spreads each sample over its neighbours, measured or not.
    white = scipy.fft.ifftn(scipy.fft.fftn(spread) * scipy.fft.fftn(mask)).real
    return power / np.maximum(white, 1e-6 * white.max()), levels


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


def _is_noise(levels: Array, signal: Array, mask: Array) -> bool:
    """Whether the quiet parts hold noise, and not a trace of the `signal`, which is unfiltered.

    Noise is as loud in every channel. Failing that, a trace would have lent its own spectrum to the
    window, so the signal would no longer fall as that of an object with edges does.
    """
    if levels[0] < _LEAST_NOISE**2:
        return False
    if len(levels) > 2 and levels[2] < _EVEN * levels[0]:
        return True
    radius, power = np.sqrt(sum(_squares(mask.shape, between=False)))[mask], abs(signal[mask]) ** 2
    inner, outer = power[(radius > _CENTRE) & (radius < 2 * _CENTRE)], power[radius > 0.8]
    if mask.mean() < _ALIASED or not (inner.size and outer.size):
        return False
    return bool(inner.mean() > _FALL * (outer.mean() - _QUIET * levels[0]))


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

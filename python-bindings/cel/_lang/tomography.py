"""Projections by Joseph's method (1982), and filtered back-projection."""

import builtins
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._core.arrays import Array, integers
from .._core.errors import error
from .._core.expression import Expression, Kind, Operand, Shape
from .._core.leaves import constant, convert
from .beams import Beam, check_beam
from .derivatives import vjp
from .elementary import floor
from .linear import ft, ift, sum
from .pointwise import cos, sin, sqrt, where
from .sampling import LINEAR, NEAREST, Taps, as_field, sample, table
from .shapes import moveaxis, pad, stack

_WINDOWS: dict[str, Callable[[Array], Array]] = {
    "ramp": np.ones_like,
    "shepp-logan": np.sinc,
    "hann": lambda frequencies: np.cos(np.pi * frequencies) ** 2,
}
# A gap between views that is this many times their mean is not part of the scan.
_WIDEST_GAP = 8
# The angle, in radians, over which the ends of a short scan fade out.
_FADE = 0.3


def project(x: Operand, beam: Beam) -> Expression:
    """The integral of `x` along each ray. Any axes before the image's come first in the result."""
    beam, x = check_beam(beam), convert(x, Kind.REAL)
    shape = beam._check_image(x.shape)
    first, side = x.ndim - len(shape), max(shape[-2:])
    angles = beam._by_view(as_field(beam._angles))
    across, bins = (sin(angles), cos(angles)), as_field(beam._locate_bins(-1))
    # Each pair is (row, column). A ray leaves `start` in the direction `step`.
    start = [bins * part + (n - 1) / 2 for part, n in zip(across, shape[-2:], strict=True)]
    step = [across[1], -across[0]]
    spread = beam._pixel / beam._source
    if spread:
        step = [part + spread * bins * other for part, other in zip(step, across, strict=True)]

    # It crosses one plane of the image after another: rows, or columns if that is more of them.
    turned = abs(step[1]) > abs(step[0])
    major, minor = where(turned, step[1], step[0]), where(turned, step[0], step[1])
    entry = where(turned, start[1], start[0])
    planes = table(np.arange(side, dtype=float).reshape(-1, *[1] * len(beam.shape)))
    slope = minor / major
    taps = [
        Taps(convert(turned, Kind.REAL), constant(0j, (), Kind.REAL), NEAREST),
        _find_taps(where(turned, start[0], start[1]) - entry * slope + 1 + planes * slope),
    ]
    squared = step[0] ** 2 + step[1] ** 2
    if len(shape) == 3:
        height, rise = as_field(beam._locate_bins(0)), spread / major
        taps.insert(1, _find_taps(height * (1 - entry * rise + planes * rise) + (shape[0] + 1) / 2))
        squared = squared + (spread * height) ** 2
    square = pad(x, [(0, 0)] * (x.ndim - 2) + [(0, side - n) for n in shape[-2:]])
    both = stack([moveaxis(square, axis, first) for axis in (-2, -1)], first + 1)
    lengths = beam._pixel * sqrt(squared) / abs(major)
    return sum(_sample_items(both, taps, first, beam.shape, beam), first) * lengths


def _find_taps(beyond: Expression) -> Taps:
    """For linear interpolation at `beyond - 1`."""
    last = floor(beyond)
    return Taps(last, beyond - last, LINEAR)


def _sample_items(
    x: Expression, taps: list[Taps], axis: int, shape: Shape, beam: Beam
) -> Expression:
    """Samples of this shape from each item along `axis`, which is the first axis of the taps."""
    whole = (*[1] * axis, x.shape[axis], *shape)
    return sample(x, taps, whole, axis + 1, periodic=False, made_from=beam._made_from)


def back_project(y: Operand, beam: Beam, shape: Iterable[int]) -> Expression:
    """The exact adjoint of `project`, for an image of this shape."""
    y = convert(y, Kind.REAL)
    whole = (*check_beam(beam)._check_sinogram(y.shape), *_image_shape(beam, shape))
    image: Expression = vjp(lambda x: project(x, beam), constant(0j, whole, y._kind), y)
    return image


def _image_shape(beam: Beam, shape: Iterable[int]) -> Shape:
    extents = integers(shape, "an extent")
    if beam._check_image(extents) != extents:
        raise error(
            f"this beam projects {len(beam.shape)} axes, not the shape {extents}; leave out those "
            "that come before the views in the sinogram"
        )
    return extents


def fbp(y: Operand, beam: Beam, shape: Iterable[int], window: str = "ramp") -> Expression:
    """Filtered back-projection onto an image of this shape; for a cone beam, Feldkamp's method.

    `window` is "ramp", "shepp-logan" or "hann", in order of less noise and more blur.
    """
    y = convert(y, Kind.REAL)
    first = len(check_beam(beam)._check_sinogram(y.shape))
    shape = _image_shape(beam, shape)
    if not isinstance(window, str) or window not in _WINDOWS:
        raise error(f"the window of fbp is one of {', '.join(_WINDOWS)}, not {window!r}")
    if any(isinstance(x, Expression) for x in (beam._angles, *beam._offsets)):
        raise error("fbp needs angles and offsets that are arrays, not expressions")
    spread = beam._pixel / beam._source
    bins = [beam._locate_bins(axis) for axis in range(len(beam._bins))]
    pitches = [spacing / beam._magnification for spacing in beam._spacings]
    weights = _weigh_views(beam._by_view(beam._angles), spread, bins[-1])
    secants = sqrt(builtins.sum((table(spread * own) ** 2 for own in bins), 1))
    # Filtering spreads a row past the short side of an offset detector, where the image has pixels.
    step = pitches[-1] / beam._pixel
    lean = int((bins[-1][..., 0] + bins[-1][..., -1]).mean() / step)
    lean = min(max(lean, -y.shape[-1]), y.shape[-1])
    weighted = y * (table(weights / pitches[-1]) / secants)
    filtered = _filter(
        pad(weighted, [(0, 0)] * (y.ndim - 1) + [(max(lean, 0), max(-lean, 0))]), window
    )
    bins[-1] = bins[-1] - max(lean, 0) * step

    def along(axis: int) -> Expression:
        centred = np.arange(shape[axis]) - (shape[axis] - 1) / 2
        return table(centred.reshape(-1, *[1] * (-1 - axis)))

    def by_view(values: Any) -> Expression:
        return table(values.reshape(-1, *[1] * len(shape)))

    sines, cosines = by_view(np.sin(beam._angles)), by_view(np.cos(beam._angles))
    depth = along(-2) * cosines - along(-1) * sines
    scale = 1 / (1 + spread * depth) if spread else 1
    places = [along(-3)] if len(shape) == 3 else []
    places.append(along(-2) * sines + along(-1) * cosines)
    taps = []
    for place, own, pitch in zip(places, bins, pitches, strict=True):
        edge = by_view(own.reshape(len(own), -1)[:, 0])
        taps.append(_find_taps((place * scale - edge) * (beam._pixel / pitch) + 1))
    return sum(_sample_items(filtered, taps, first, shape, beam) * scale**2, first)


def _weigh_views(angles: Array, spread: float, bins: Array) -> Array:
    """The angle that each ray stands for. A line that is measured twice shares its weight."""
    turns, views, counts = np.unique(angles % (2 * np.pi), False, True, True)
    gaps = np.diff(turns, append=turns[0] + 2 * np.pi)
    widest = gaps.argmax()
    usual = (2 * np.pi - gaps[widest]) / (len(gaps) - 1) if len(gaps) > 1 else np.pi
    own, opposite = _fade_edges(bins)
    if gaps[widest] > min(_WIDEST_GAP * usual, 0.99 * np.pi):
        begin, gaps[widest] = turns[widest] + gaps[widest] - usual / 2, usual
        arc = gaps.sum()

        # Smooth weights for a short scan, after Noo, Defrise, Clackdoyle and Kudo (2002).
        def fade(angles: Array) -> Any:
            done = (angles - begin) % (2 * np.pi)
            return np.sin(np.pi / 2 * np.clip(np.minimum(done, arc - done) / _FADE, 0, 1)) ** 2

        own = own * fade(angles)
        opposite = opposite * fade(angles + np.pi - 2 * np.arctan(spread * bins))
    share = own / (own + opposite)
    weights: Array = ((gaps + np.roll(gaps, 1)) / 2 / counts)[views].reshape(angles.shape) * share
    return weights


def _fade_edges(bins: Array) -> tuple[Array, Array]:
    """How much each ray counts, and the opposite one, which an offset detector may miss."""
    low, high = bins[..., 0].max(), bins[..., -1].min()
    overlap = max(2 * min(-low, high), 1)

    def fade(at: Array) -> Any:
        inside = np.clip(np.minimum(at - low, high - at) / overlap, 0, 1)
        return np.sin(np.pi / 2 * inside) ** 2 + 1e-9

    return fade(bins), fade(-bins)


def _filter(y: Expression, window: str) -> Expression:
    """Convolves the last axis with the band-limited ramp, sampled in space to keep its mean."""
    count = y.shape[-1]
    length = 1 << (2 * count - 1).bit_length()
    lags = np.minimum(np.arange(length), length - np.arange(length))
    ramp = np.where(lags == 0, 0.25, -(lags % 2) / (np.pi * np.maximum(lags, 1)) ** 2)
    response = np.fft.fft(ramp).real * _WINDOWS[window](np.fft.fftfreq(length))
    padded = pad(y, [(0, 0)] * (y.ndim - 1) + [(0, length - count)])
    filtered = ift(table(response) * ft(padded, -1), -1)[..., :count]
    return filtered if y._kind is Kind.COMPLEX else filtered.real

"""What central k-space tells: the block to calibrate from, and an image's level and phase."""

import functools
import itertools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.errors import error
from .._io.dimensions import Box
from .blas import serial_blas
from .inputs import memory_order, reorder
from .interleaved import levelled, merge

# Samples along each axis: the most and the least to calibrate from, and the most for the level.
REGION, SMALLEST, _BRIGHTNESS_WIDTH = 24, 8, 32
_AGREEMENT = 0.15  # How far frames may be from their mean, for it to stand for them.
_WORTH_MIXING = 1.5  # How many times as large their common block must be.
_MARGIN = 3  # Samples between an echo and the edge of a block that holds it.
_CONTRASTS, _FAINTEST_CONTRAST = 4, 0.03


def amplitude(kspace: Array) -> Array:
    """The largest real or imaginary part among the coils, which lead. It is 0 if unmeasured."""
    order = memory_order(kspace, kspace.ndim - 1)
    dtype = np.result_type(kspace, np.complex64)
    real = np.finfo(dtype).dtype
    coils = (np.ascontiguousarray(coil.transpose(order), dtype).view(real) for coil in kspace)
    found = abs(next(coils))
    spare = np.empty_like(found)
    for coil in coils:
        np.maximum(found, np.abs(coil, out=spare), out=found)
    peaks = np.maximum(found[..., 0::2], found[..., 1::2])
    if not np.isfinite(peaks.max()):
        raise error("k-space holds NaN or infinity")
    return np.asarray(peaks.transpose(np.argsort(order)))


def _echo(sizes: Array) -> list[int]:
    """A peak at the very edge is no echo, but that of k-space that is not centred."""
    inner = sizes[tuple(slice(n // 8, n - n // 8) for n in sizes.shape)]
    peak = np.unravel_index(inner.argmax(), inner.shape)
    return [int(i) + n // 8 for i, n in zip(peak, sizes.shape, strict=True)]


def _find_box(sizes: Array, width: int) -> Box:
    """The best fully sampled block of up to `width` samples a side, given their amplitudes.

    The echo may have moved from the centre along some axes, and the full lines along fewer.
    """
    choices = [dict.fromkeys((n // 2, i)) for i, n in zip(_echo(sizes), sizes.shape, strict=True)]
    boxes = [_grow(sizes, seed, width) for seed in itertools.product(*choices)]
    return max(boxes, key=lambda box: _merit(box, sizes))


def _merit(box: Box, sizes: Array) -> tuple[bool, float]:
    """The roots keep one spike from outweighing an echo."""
    return _is_usable(box, sizes.shape), float(np.sqrt(sizes[box]).sum())


def _grow(sizes: Array, seed: tuple[int, ...], width: int) -> Box:
    """Adds a face at a time."""
    if not sizes[seed]:
        return tuple(slice(i, i) for i in seed)
    box = [slice(i, i + 1) for i in seed]
    faces = [(axis, side) for side in (0, 1) for axis in range(sizes.ndim)]
    while faces:
        axis, side = face = faces.pop(0)
        start, stop = box[axis].start - (1 - side), box[axis].stop + side
        if start >= 0 and stop <= min(sizes.shape[axis], start + width):
            plane = slice(stop - 1, stop) if side else slice(start, start + 1)
            if sizes[(*box[:axis], plane, *box[axis + 1 :])].all():
                box[axis] = slice(start, stop)
                faces.append(face)
    return tuple(box)


def _extents(box: Box) -> list[int]:
    return [side.stop - side.start for side in box]


def _is_usable(box: Box, shape: tuple[int, ...], least: int = SMALLEST) -> bool:
    return all(m >= min(n, least) for m, n in zip(_extents(box), shape, strict=True))


def _margins(box: Box, sizes: Array) -> list[int]:
    return [min(i - s.start, s.stop - 1 - i) for i, s in zip(_echo(sizes), box, strict=True)]


def _holds_the_echo(box: Box, sizes: Array) -> bool:
    margins = zip(_margins(box, sizes), sizes.shape, strict=True)
    return all(margin >= _MARGIN or n <= SMALLEST for margin, n in margins)


class Calibration(NamedTuple):
    blocks: Array  # (blocks, coils, *space): fully sampled, and between them spanning the frames'.
    has_echo: bool  # Without it, they show the object's edges but not its inside.


def calibration(
    frames: Sequence[Array], sizes: Sequence[Array], contrasts: Sequence[Hashable] | None = None
) -> Calibration:
    """Of frames of shape (coils, *space), whose amplitudes are `sizes`.

    A block of samples from several frames is true to the coils only if those show the same image.
    So frames fill each other's gaps only if they are seen to agree or if they must, and then first
    those with the same label in `contrasts`.
    """
    numbers, shape = range(len(frames)), sizes[0].shape
    groupings = (
        tuple(tuple(i for i in numbers if labels[i] == x) for x in dict.fromkeys(labels))
        for labels in (numbers, contrasts or numbers, [0] * len(frames))
    )
    best = None
    for groups in dict.fromkeys(groupings):
        unions = [functools.reduce(np.maximum, (sizes[i] for i in group)) for group in groups]
        box, union = max(((_find_box(u, REGION), u) for u in unions), key=lambda x: _merit(*x))
        least = 0 if best is None else _WORTH_MIXING * best.blocks[0, 0].size
        if not _is_usable(box, shape) or union[box].size < least:
            continue
        full = [group for group, u in zip(groups, unions, strict=True) if u[box].all()]
        stacks = (np.array([frames[i][:, *box].copy() for i in g], np.complex128) for g in full)
        means = [merge(stack if best else levelled(stack)) for stack in stacks]
        if best is None or all(spread < _AGREEMENT for _, spread in means):
            blocks = _strongest(np.array([mean for mean, _ in means]))
            best = Calibration(blocks, _holds_the_echo(box, union))
    if best is None:
        raise _too_small(box, shape, SMALLEST)
    return best


def has_calibration(sizes: Sequence[Array], least: int = SMALLEST) -> bool:
    """Whether frames with these amplitudes fill a centre of `least` samples a side between them."""
    union = functools.reduce(np.maximum, sizes)
    return _is_usable(_find_box(union, REGION), union.shape, least)


def steadiest(sizes: Sequence[Array], is_reference: Sequence[bool]) -> list[int]:
    """The frames of a flow scan to calibrate from.

    Interleaved frames turn what changes between them into ghosts, and the reference changes least.
    """
    chosen = np.flatnonzero(is_reference).tolist()
    is_interleaved = not any(has_calibration([own]) for own in sizes)
    is_enough = is_interleaved and has_calibration([sizes[i] for i in chosen])
    return list(chosen if is_enough else range(len(sizes)))


def check_calibration(sizes: Sequence[Array], least: int) -> None:
    if not has_calibration(sizes, least):
        union = functools.reduce(np.maximum, sizes)
        raise _too_small(_find_box(union, REGION), union.shape, least)


def _too_small(box: Box, shape: tuple[int, ...], least: int) -> Exception:
    shown = " x ".join(str(m) for m, n in zip(_extents(box), shape, strict=True) if n > 1)
    return error(
        f"the fully sampled centre of k-space is {shown}, but estimating coil maps needs "
        f"{least} along each axis; give the maps, or centre the k-space"
    )


def _strongest(blocks: Array) -> Array:
    """The leading principal components, at a size near 1. Any sum of frames has their coils."""
    blocks /= abs(blocks).max()
    if len(blocks) == 1:
        return blocks
    _, strengths, rows = np.linalg.svd(blocks.reshape(len(blocks), -1), full_matrices=False)
    count = min(int(np.count_nonzero(strengths > _FAINTEST_CONTRAST * strengths[0])), _CONTRASTS)
    return np.reshape(strengths[:count, None] * rows[:count], (count, *blocks.shape[1:]))


def brightness(kspace: Array, sizes: Array) -> float:
    """The level of bright tissue in the image of (coils, *space), whose amplitudes are `sizes`.

    As in `bart pics`, it is the 90th percentile of a coarse root sum of squares, or the peak if
    that stands far above it.
    """
    if not (unit := float(sizes.max())):
        return 0.0
    box = _find_box(sizes, _BRIGHTNESS_WIDTH)
    if not _is_usable(box, sizes.shape):
        half = _BRIGHTNESS_WIDTH // 2
        box = tuple(slice(max(i - half, 0), i + half) for i in _echo(sizes))
    block = kspace[:, *box].astype(np.complex128) / unit
    images = np.fft.ifftn(block, axes=range(1, block.ndim), norm="forward")
    # Skipped lines fold the image, which spreads its energy over the copies.
    measured = np.count_nonzero(sizes[box]) / sizes[box].size
    coarse = np.linalg.norm(images, axis=0) * (unit / np.sqrt(sizes.size * measured))
    median, high, peak = np.percentile(coarse, (50, 90, 100))
    return float(high if peak - high < 2 * (high - median) else peak)


def coarse_phase(kspace: Array, sizes: Array, maps: Array) -> Array:
    """Phasors of a blurred image of (coils, *space), or ones without a block around the echo."""
    box = _find_box(sizes, REGION)
    if not (_is_usable(box, sizes.shape) and _holds_the_echo(box, sizes)):
        return np.ones(sizes.shape, np.complex64)
    sides = list(zip(_echo(sizes), np.maximum(_margins(box, sizes), 0), sizes.shape, strict=True))
    block = kspace[:, *(slice(i - m, i + m + 1) for i, m, _ in sides)] / sizes.max()
    # A triangle's transform is never negative, so it turns no dim tissue beside a bright spot.
    waves = [
        waves_of(n, np.arange(i - m, i + m + 1) - n // 2) * np.bartlett(2 * m + 3)[1:-1].astype("f")
        for i, m, n in sides
    ]
    order = memory_order(maps, sizes.ndim)
    image = np.zeros(np.take(sizes.shape, order), np.complex64)
    with serial_blas():
        for coil, sensitivity in zip(block.astype(np.complex64), maps, strict=True):
            coil = reorder(coil, order)
            for axis in order:
                coil = np.tensordot(coil, waves[axis], (0, 1))
            image += coil * reorder(sensitivity, order).conj()
    length = abs(image)
    return reorder(np.where(length > 0, image / np.maximum(length, 1e-37), 1), np.argsort(order))


def waves_of(points: int, frequencies: Array) -> Array:
    """The centred inverse Fourier transform from a few frequencies to all points."""
    turns = np.outer(np.arange(points) - points // 2, frequencies) / points
    return np.asarray(np.exp(2j * np.pi * turns), np.complex64)

"""Which samples of a grid were measured, and whether they can give an image."""

from collections.abc import Sequence

import numpy as np

from .._core.arrays import Array
from .._core.errors import error
from .centre import SMALLEST, amplitude

_ROUNDOFF = 2e-6  # Of the peak: the most that transforms in single precision leave in a gap.
_CLIFF = 50  # The spectrum of an object in the field of view falls less in one step.
_BY_CHANCE = 0.01  # The share of measured samples that may happen to be that small.
_HOLE = 8  # How many times as wide as any other a gap at the centre must be, to be no accident.
_FEW = 12  # Fewer random lines than this may all happen to fall on one side of the centre.
_SHORT = 0.6  # Of the samples of a typical frame.


def roundoff(sizes: Array) -> Array | None:
    """Where these amplitudes are only what a Fourier transform and its inverse made of zeros.

    Such samples are tiny, and lie right beside far larger ones, which the faint outskirts of a
    noiseless simulation do not. Whole lines are judged first, to keep the ends of measured ones.
    """
    limit = _ROUNDOFF * sizes.max()
    suspects = (sizes <= limit) & (sizes > 0)
    if not suspects.any():
        return None
    found = np.zeros_like(suspects)
    for axis, n in enumerate(sizes.shape):
        others = tuple({*range(sizes.ndim)} - {axis})
        planes = sizes.max(others, keepdims=True)
        if np.ptp(np.flatnonzero(planes > limit)) + 1 < min(n, SMALLEST):
            return None  # It is the spectrum of something uniform.
        for peaks in (planes, sizes.max(axis, keepdims=True)):
            if _is_cut_off(peaks, gaps := (peaks <= limit) & (peaks > 0), limit):
                found |= gaps & suspects
    rest = suspects & ~found
    if rest.mean() > _BY_CHANCE and _is_cut_off(sizes, rest, limit):
        found = suspects
    return found if found.any() else None


def _is_cut_off(sizes: Array, gaps: Array, limit: float) -> bool:
    """Whether most steps into the `gaps`, from sizes over `limit`, are cliffs."""
    steps = cliffs = 0
    for axis in range(sizes.ndim):
        lines, inside = np.moveaxis(sizes, axis, 0), np.moveaxis(gaps, axis, 0)
        for low, high in (np.s_[1:, :-1], np.s_[:-1, 1:]):
            edge = inside[low] & (lines[high] > limit)
            steps += int(edge.sum())
            cliffs += int((lines[high][edge] > _CLIFF * lines[low][edge]).sum())
    return 2 * cliffs > steps


def without_roundoff(kspace: Array, rank: int) -> tuple[Array, Array]:
    """Frames of (coils, `rank` axes of space) with 0 where unmeasured, and their amplitudes.

    K-space is copied only if it changes.
    """
    frames, found, cleared = kspace.shape[: -rank - 1], [], kspace
    for index in np.ndindex(frames):
        found.append(sizes := amplitude(kspace[index]))
        if (gaps := roundoff(sizes)) is not None:
            cleared = kspace.copy("K") if cleared is kspace else cleared
            np.copyto(cleared[index], 0, where=gaps)
            sizes[gaps] = 0
    return cleared, np.stack(found).reshape(*frames, *found[0].shape) if frames else found[0]


def missed_centre(sizes: Array) -> str | None:
    """How the samples miss the centre of k-space, if they do, and not just by skipping lines."""
    for axis, n in enumerate(sizes.shape):
        places = np.flatnonzero(sizes.any(tuple({*range(sizes.ndim)} - {axis})))
        if n < SMALLEST or not len(places) or n // 2 in places:
            continue
        steps, after = np.diff(places), int(np.searchsorted(places, n // 2))
        if after in (0, len(places)):
            is_near = abs(places - n // 2).min() <= n // 4
            if is_near and len(places) < _FEW and len({*steps}) > 1:
                continue
            span = f"lines {places[0]} to {places[-1]} of {n}"
            return f"has samples only in {span}, which stop short of the centre of k-space"
        if len(places) >= SMALLEST and steps[after - 1] > _HOLE * np.sort(steps)[-2]:
            span = f"lines {places[after - 1] + 1} to {places[after] - 1} of {n}"
            return f"lacks {span}, which hold the centre of k-space"
    return None


def check_coverage(
    sizes: Array, names: Sequence[str], *, joined: bool, fills_in: bool = False
) -> None:
    """Refuses frames, given by their amplitudes, that miss the centre. Empty ones pass.

    Frames that are `joined` may take turns at it. Even then the last may not be cut short before
    it, unless the model `fills_in` what a frame lacks from the others.
    """
    counts = np.array([np.count_nonzero(own) for own in sizes])
    suspects = np.flatnonzero(counts)
    if joined and len(suspects) > 1 and missed_centre(sizes.max(axis=0)) is None:
        if fills_in or counts[suspects[-1]] > _SHORT * np.median(counts[suspects[:-1]]):
            return
        suspects = suspects[-1:]
    for number in suspects.tolist():
        if fault := missed_centre(sizes[number]):
            raise error(f"{names[number]} {fault}")

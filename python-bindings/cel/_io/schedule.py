"""What the counters of a scan's readouts, and their order, tell that its header may not."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array

_AGREEMENT = 0.1  # How far two measurements of a central line may be apart, in one scan.
_OVERSCAN = 1 / 16  # The least share of k-space that a partial Fourier scan takes past the centre.
_ENOUGH_LINES, _ENOUGH_SPOKES = 1 / 2, 3 / 4


def is_separate(
    heads: Array, declared: bool | None, fetch: Callable[[Array], Iterable[Array]]
) -> bool:
    """Whether calibration-only lines are of another scan, given what the header has `declared`.

    Embedded ones fill gaps between the imaging lines of their frames. Some writers also repeat
    those lines, which is believed only of a header that says so, and if the samples agree.
    """
    image, extra = heads[heads["image"]], heads[heads["reference"] & ~heads["image"]]
    if declared or not (len(image) and len(extra)):
        return bool(declared)
    if not np.isin(*_labels(extra, image, "frame")).any():
        return True
    places = _labels(extra, image, "frame", "line")
    _, own, theirs = np.intersect1d(*places, return_indices=True)
    if declared is None:
        lines = image["line"]
        within = (lines.min(axis=0) <= extra["line"]) & (extra["line"] <= lines.max(axis=0))
        return bool(len(own) or not within.all(axis=1).any())
    if not len(own):
        return False
    i = abs(extra["line"][own] - np.median(extra["line"], axis=0)).sum(axis=1).argmin()
    (first,), (second,) = fetch(extra[own[i : i + 1]]), fetch(image[theirs[i : i + 1]])
    if first.shape != second.shape:
        return True
    with np.errstate(all="ignore"):  # Damaged samples are reported when they are read.
        strong = abs(second) >= abs(second).max() / 2
        return bool(abs(first - second)[strong].sum() > _AGREEMENT * abs(second)[strong].sum())


def _labels(first: Array, second: Array, *fields: str) -> tuple[Array, Array]:
    """A number for each head, which those that agree in `fields` share."""
    rows = np.hstack([np.concatenate([first[field], second[field]]) for field in fields])
    labels = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
    return labels[: len(first)], labels[len(first) :]


class Interruption(NamedTuple):
    frame: tuple[int, ...]  # The counters of the frame in which the file ends.
    measured: int
    planned: int
    is_usable: bool  # Whether only outer lines are missing, as in a partial Fourier scan.


def find_interruption(heads: Array, offsets: Array | None) -> Interruption | None:
    """Whether the last frame breaks off a series of readouts that another frame went on with.

    On a grid, `offsets` are the lines' distances from the centre, as shares of the matrix.
    """
    labels = np.unique(heads["frame"], axis=0, return_inverse=True)[1].ravel()
    frames = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
    last = frames[labels[-1]]
    counters, count = tuple(heads["frame"][-1].tolist()), len(last)
    earlier = [frame for frame in frames if frame[-1] < last[0]]
    if offsets is None:
        lengths = {len(frame) for frame in earlier}
        if len(lengths) != 1 or (planned := lengths.pop()) <= count:
            return None
        return Interruption(counters, count, planned, count >= _ENOUGH_SPOKES * planned)

    def starts_alike(frame: Array) -> bool:
        return np.array_equal(offsets[frame[:count]], offsets[last])

    if any(len(frame) == count and starts_alike(frame) for frame in earlier):
        return None  # It is a pattern of its own, such as a keyhole.
    whole = max(filter(starts_alike, frames), key=len)
    lines, firsts = np.unique(offsets[whole], axis=0, return_index=True)
    if not len(missing := lines[firsts >= count]):
        return None
    measured = len(lines) - len(missing)
    is_usable = measured >= _ENOUGH_LINES * len(lines)
    is_usable = is_usable and abs(missing).max(axis=1).min() >= _OVERSCAN
    return Interruption(counters, measured, len(lines), bool(is_usable))

"""What the samples themselves tell of a scan."""

import math
from collections.abc import Iterator

import numpy as np

from .._core.arrays import Array
from .._core.stored import Stored
from .._io.dimensions import COIL, MAPS, RANK, SLICE

# The greatest magnitude along an axis, against that of its weakest part, where there is a signal;
# and against that at its ends, where there is no peak.
_STEEP, _FLAT, _FLAT_IF_SHORT = 4, 1.4, 2
_PEAKED_COILS, _MOST_COILS = 8, 64


def measured_frames(samples: Stored) -> Iterator[tuple[int, Array]]:
    """The slice and the samples, as (x, y, z, coil), of each frame that is not all zeros."""
    for backwards in np.ndindex(*samples.shape[:COIL:-1]):
        point = backwards[::-1]
        if (frame := samples[(..., *point)]).any():
            yield point[SLICE - MAPS], frame


def has_signal(samples: Stored) -> bool:
    return bool(_central_line(samples, 0).any()) or any(True for _ in measured_frames(samples))


def _central_line(samples: Stored, axis: int) -> Array:
    """Of the first frame, as (samples, coils)."""
    space = (slice(None) if a == axis else samples.shape[a] // 2 for a in range(COIL))
    return samples[(*space, slice(None), *[0] * (RANK - MAPS))]


def find_misfit(kspace: Stored, *, labelled: bool) -> str | None:
    """Why this cannot be a centred grid, going by its first slice, or None if it may be.

    The signal of an object falls away from the centre along every axis of a grid, but not along
    spokes, interleaves, slices or coils. Where it falls along none, as noise does, nothing is said.
    Unless the axes are `labelled` by the file, those short enough to be coils need more proof.
    """
    if not labelled:  # Three lines settle most arrays, which spares a pass over a large volume.
        lines = [abs(_central_line(kspace, axis)).max(axis=1) for axis in range(COIL)]
        lines.append(abs(_central_line(kspace, 0)).max(axis=0))
        clear = all(
            len(line) == 1 or line.max() > _STEEP * _ends(line).max() for line in lines[:COIL]
        )
        if clear and _judge(lines, labelled) is None:
            return None
    profiles, samples = _profiles(kspace), math.prod(kspace.shape[:MAPS])
    # Each entry must be the greatest of many samples, or else noise alone could look steep.
    steady = (line[line > 0] for line in profiles[:COIL] if 16 * len(line) <= samples)
    steep = any(line.max() > _STEEP * np.percentile(line, 25) for line in steady)
    return _judge(profiles, labelled) if steep else None


def _judge(profiles: list[Array], labelled: bool) -> str | None:
    space = {"xyz"[axis]: line for axis, line in enumerate(profiles[:COIL]) if len(line) > 1}
    longest = max(map(len, profiles[:COIL]))
    for name, line in space.items():
        size, peak = len(line), line.argmax()
        if labelled:  # The median passes over a spike, which no flag could settle here.
            fits = size < 16 or line.max() > _FLAT * np.median(_ends(line))
        elif size <= min(_MOST_COILS, longest // 2):
            central = abs(peak - size // 2) <= size // 8
            fits = central and (size < 8 or line.max() > _FLAT_IF_SHORT * _ends(line).max())
        else:
            fits = size < 8 or line.max() > _FLAT * _ends(line).max()
        if not fits:
            return f"its signal does not peak in the middle of {name}, as centred k-space does"
    coils = profiles[COIL]
    middle = coils[len(coils) // 2]
    if not labelled and len(coils) >= 8 and middle > _PEAKED_COILS * _ends(coils).max() > 0:
        return "its signal peaks in the middle of the coils, as if they were an axis of k-space"
    return None


def _profiles(kspace: Stored) -> list[Array]:
    """The greatest magnitude at each place along x, y, z and the coils."""
    profiles, first = [np.zeros(n) for n in kspace.shape[:MAPS]], None
    for section, frame in measured_frames(kspace):
        if first not in (None, section):
            break
        first, magnitude = section, abs(frame)
        for axis, line in enumerate(profiles):
            np.maximum(line, magnitude.max(tuple({*range(MAPS)} - {axis})), out=line)
    return profiles


def _ends(line: Array) -> Array:
    count = max(len(line) // 8, 1)
    return np.concatenate([line[:count], line[-count:]])


def central_runs(mask: Array) -> list[int]:
    """How many samples in a row are measured through the centre, along each axis."""
    centre, runs = [n // 2 for n in mask.shape], []
    for axis, middle in enumerate(centre):
        line = mask[(*centre[:axis], slice(None), *centre[axis + 1 :])]
        sides = (np.cumprod(side).sum() for side in (line[middle:], line[middle::-1]))
        runs.append(max(int(sum(sides)) - 1, 0))
    return runs

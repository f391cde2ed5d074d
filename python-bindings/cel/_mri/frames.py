"""Goes through a scan's frames, each with its coil maps."""

from collections.abc import Iterator

import numpy as np

from .._arrays import Array
from .._errors import error
from .dimensions import COIL, MAPS, SLICE, Index, at
from .espirit import espirit
from .inputs import average
from .scan import Scan


def frames(scan: Scan, whole: int | None = None) -> Iterator[tuple[Index, Array, Array]]:
    """The index, k-space and maps of each frame that holds samples. Axis `whole` is not split."""
    if scan.maps is not None and (sets := scan.maps.shape[MAPS]) > 1:
        raise error(f"its maps are {sets} sets; make one, as ecalib -m1 does")
    extents = [1 if a <= COIL or a == whole else n for a, n in enumerate(scan.shape)]
    estimate: tuple[int, Array] | None = None
    for backwards in np.ndindex(*extents[::-1]):  # Slices change last, so maps are made once.
        point = backwards[::-1]
        index = tuple(slice(None) if a <= COIL or a == whole else i for a, i in enumerate(point))
        if not (kspace := scan.kspace[index]).any():
            continue
        if scan.maps is not None:
            yield index, kspace, np.moveaxis(scan.maps[(..., *point[MAPS:])], COIL, 0)
            continue
        if estimate is None or estimate[0] != point[SLICE]:
            estimate = point[SLICE], _estimated(scan, point[SLICE])
        yield index, kspace, estimate[1]


def _estimated(scan: Scan, section: int) -> Array:
    """One slice's maps, from the mean of its frames, as interleaved ones fill the centre."""
    source = (scan.kspace if scan.calibration is None else scan.calibration)[at({SLICE: section})].T
    stack = source.reshape(-1, *source.shape[-MAPS:]).transpose(0, 1, 4, 3, 2)
    return espirit(stack[0] if len(stack) == 1 else average(stack))

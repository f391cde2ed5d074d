"""Opens the files of a scan and of its maps, whose samples are checked as they are read."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._core.arrays import Array, is_ordinary
from .._core.errors import error
from .._core.stored import Stored
from .._io import ismrmrd, readouts, siemens
from .._io.dimensions import COIL, MAPS, Box
from .._io.files import format_of, open_stored, split_name
from .._io.formats import choose, library
from .._io.geometry import Geometry
from .._io.readouts import Readouts
from .layouts import Layout, named_layout, usual_layout
from .sampling import has_signal


def checked(argument: str, source: Stored) -> Stored:
    def read(box: Box) -> Array:
        part = source[box]
        if not is_ordinary(part) and (bad := ~np.isfinite(part)).any():
            first = np.unravel_index(bad.argmax(), bad.shape)
            offsets = iter(map(int, first))
            place = tuple(s.start + next(offsets) if isinstance(s, slice) else s for s in box)
            what = "NaN" if np.isnan(part[first]) else "infinity"
            raise error(f"{argument}: holds {what} at {place}")
        return part

    return Stored(source.shape, source.dtype, read)


def open_array(argument: str) -> Stored:
    file, name = split_name(argument)
    found = open_stored(file, name, allow_nan=True)
    if not found.size:
        raise error(f"{argument}: holds no samples, as its shape is {found.shape}")

    def read(box: Box) -> Array:
        # The pages of a memory map stay resident while it is open, so each read makes its own.
        return np.array(open_stored(file, name, allow_nan=True)[box])

    lazy = isinstance(found, Stored)
    return checked(argument, Stored(found.shape, found.dtype, read if lazy else found.__getitem__))


def open_readouts(file: Path, name: str | None) -> Readouts | None:
    """None unless `name` is k-space that is assembled from raw data."""
    if name is not None and name.endswith(("noise", "trajectory")):
        return None
    if format_of(file) == ".dat":
        choose(readouts.NAMES, name or "kspace")
        return siemens.open_readouts(file)
    if format_of(file) == ".h5":
        with library("h5py").File(file, "r") as root:
            if (chosen := (name or "kspace").lstrip("/")) in ismrmrd.names(root):
                return ismrmrd.open_readouts(root, chosen)
    return None


def fastmri_geometry(file: Path, name: str | None) -> Geometry | None:
    """None unless `name` is the k-space of a fastMRI file."""
    if format_of(file) != ".h5" or name not in (None, "kspace", "/kspace"):
        return None
    with library("h5py").File(file, "r") as root:
        return Geometry(ismrmrd.fastmri_voxel_size(root)) if ismrmrd.is_fastmri(root) else None


def check_signal(argument: str, samples: Stored) -> None:
    if not has_signal(samples):
        raise error(f"{argument}: holds only zeros")


def space_of_maps(
    argument: str, axes: str | None, coils: int, *, is_raw: bool
) -> Sequence[int] | None:
    """None if their shape alone does not tell."""
    shape, kind = open_array(argument).shape, format_of(split_name(argument)[0])
    layout: Layout
    if axes is not None:
        layout = named_layout(argument, shape, axes, "--maps-axes")
    elif kind == ".cfl" or (len(shape) > COIL and shape[2:4] == (1, coils)):
        layout = range(len(shape))
    elif is_raw or len(shape) > MAPS:
        return None
    else:
        layout = usual_layout(argument, shape, kind, False)
    sizes = dict(zip(layout, shape, strict=True))
    if sizes.get(COIL, 1) != coils:
        return None
    return [sizes.get(axis, 1) for axis in range(COIL)]

"""A flow as a picture, and as files for ParaView.

Here a velocity has the axes (frame, component, x, y, z), and a magnitude (frame, x, y, z).
"""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ..._core.arrays import Array
from ..._core.errors import error
from ..._io.drafts import unused_name
from ..._io.files import guarded, make_folder, replace, replace_all
from ..._io.formats import library
from .rate import through_axis

VTK_SUFFIXES = (".vti", ".pvd")


def draw(file: Path, magnitude: Array, velocity: Array, spacing: Sequence[float]) -> None:
    """Along each axis: the middle slice of the image, over the peak speed in bright voxels."""
    from matplotlib.figure import Figure

    bright = magnitude > 0.2 * np.percentile(magnitude, 99)
    peak = (np.linalg.norm(velocity, axis=1) * bright).max(axis=0)
    magnitude = magnitude.max(axis=0)
    views = [a for a in range(3) if 1 not in np.delete(peak.shape, a)] or [2]
    figure = Figure(figsize=(1.5 + 3.2 * len(views), 6.8), layout="constrained")
    top, bottom = figure.subplots(
        2, len(views), squeeze=False, subplot_kw={"xticks": [], "yticks": []}
    )
    for above, below, axis in zip(top, bottom, views, strict=True):
        aspect = float(np.divide(*np.delete(spacing, axis)))
        middle = magnitude.take(magnitude.shape[axis] // 2, axis)
        above.set_title(f"Along {'xyz'[axis]}")
        tissue = above.imshow(middle, "gray", aspect=aspect, vmin=0, vmax=magnitude.max())
        blood = below.imshow(peak.max(axis), "inferno", aspect=aspect, vmin=0, vmax=peak.max())
    figure.colorbar(tissue, ax=top, label="Magnitude, middle slice", shrink=0.9)
    figure.colorbar(blood, ax=bottom, label="Peak speed, cm/s", shrink=0.9)
    replace(file, lambda draft: figure.savefig(draft, dpi=120))


def check_vtk(file: Path, frames: int) -> None:
    if file.suffix not in VTK_SUFFIXES:
        raise error(f"--vtk must name a .vti or .pvd file, not {file}")
    if file.suffix == ".vti" and frames > 1:
        raise error(f"{file}: holds one frame, but the scan has {frames}; name a .pvd file")
    guarded(file, "write", lambda: library("pyevtk"))


def write_vtk(file: Path, magnitude: Array, velocity: Array, spacing: Sequence[float]) -> None:
    """One frame as a .vti file, or a .pvd file that lists those in a new folder beside it."""

    def write_frame(frame: int, draft: Path) -> None:
        vector = velocity[frame]
        if len(vector) == 1:
            axis = through_axis(vector.shape[1:])
            vector = np.pad(vector, [(axis, 2 - axis), (0, 0), (0, 0), (0, 0)])
        fields = {
            "velocity": tuple(map(np.asfortranarray, vector)),
            "magnitude": np.asfortranarray(magnitude[frame]),
        }
        stem, sizes = str(draft.with_suffix("")), tuple(map(float, spacing))
        library("pyevtk.hl").imageToVTK(stem, spacing=sizes, pointData=fields)

    if file.suffix == ".vti":
        return replace(file, partial(write_frame, 0))
    # The library writes names into XML as they are, and only in ASCII.
    folder = unused_name(file.with_name(re.sub(r"[^\w-]", "_", file.stem, flags=re.ASCII)))
    parts = [folder / f"frame-{frame}.vti" for frame in range(len(velocity))]

    def write_index(draft: Path) -> None:
        index = library("pyevtk.vtk").VtkGroup(str(draft.with_suffix("")))
        for frame, part in enumerate(parts):
            index.addFile(str(draft.parent / folder.name / part.name), frame)
        index.save()

    make_folder(folder)
    writers = {part: partial(write_frame, frame) for frame, part in enumerate(parts)}
    return replace_all({**writers, file: write_index})

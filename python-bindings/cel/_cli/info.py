"""`cel info`."""

import argparse
import functools
from argparse import Namespace
from pathlib import Path

import numpy as np

from .._core.arrays import Array
from .._io.dimensions import COIL, MAPS, RANK, SLICE, at
from .._io.files import format_of, guarded, open_stored, split_name
from .._io.geometry import Geometry
from .._io.nifti import read_geometry
from .._mri.layouts import spell
from .._mri.measured import missed_centre, without_roundoff
from .._mri.sampling import central_runs, measured_frames
from .._mri.scan import Scan
from .scans import add_axes

_UNEVEN = 0.9  # Frames that have less of the fullest one's samples are worth a word.
_TOWARDS = (("left", "right"), ("posterior", "anterior"), ("inferior", "superior"))


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a scan or a NIfTI image: FILE or FILE:NAME")
    add_axes(parser)
    parser.set_defaults(run=run)


def run(options: Namespace) -> None:
    file, name = split_name(options.file)
    rows = _describe_image(file, name) if format_of(file) == ".nii" else None
    if rows is None:
        rows = _describe_scan(_open(options))
    for label, text in rows.items():
        print(f"{label:<13}{text}")


def _open(options: Namespace) -> Scan:
    """As `cel sense` reads it, unless only `cel flow` can."""
    read = functools.partial(Scan, options.file, axes=options.axes, trajectory=options.trajectory)
    scan = read(encoded=None)
    if scan.assumption and scan.shape[2] > 1 and scan.shape[COIL] in (2, 4) and scan.objection():
        flow = read(encoded=True)
        if flow.assumption and not flow.objection():
            flow.assumption = f"for cel flow, {flow.assumption}, which cel sense needs"
            return flow
    return scan


def _describe_image(file: Path, name: str | None) -> dict[str, str] | None:
    """None if the file is complex, as it is then taken for k-space."""
    if (image := open_stored(file, name, allow_nan=True)).dtype.kind == "c":
        return None
    geometry = Geometry(*guarded(file, "read", lambda: read_geometry(file)))
    rows = {
        "Format": f"NIfTI image, loaded as {image.dtype}",
        "Shape": " x ".join(map(str, image.shape)),
    }
    return rows | _describe_geometry(geometry, image.shape)


def _describe_scan(scan: Scan) -> dict[str, str]:
    axes = (f"{spell([a])} {n}" for a, n in enumerate(scan.grid) if n > 1 and a != COIL)
    noise = "no noise scan" if scan.noise is None else f"{scan.noise.shape[1]} samples of noise"
    separate = ", and a separate calibration scan" * (scan.calibration is not None)
    sampling, fault = _describe_sampling(scan)
    rows = {"Format": scan.format, "Axes": ", ".join(axes), "Sampling": sampling}
    rows["Coils"] = f"{scan.shape[COIL]}, with {noise}{separate}"
    rows |= _describe_geometry(scan.geometry, scan.volume_shape)
    if (order := scan.geometry.slice_order) is not None:
        rows["Slice order"] = " ".join(map(str, order))
    if remark := scan.objection() or fault:
        rows["Problem"] = remark
    elif notes := scan.notes():
        rows["Note"] = "; ".join(notes)
    return rows


def _describe_trajectory(scan: Scan, trajectory: Array) -> str:
    counts = [np.count_nonzero(frame.any(axis=COIL)) for _, frame in measured_frames(scan.kspace)]
    samples = " x ".join(str(n) for n in scan.shape[:COIL] if n > 1)
    reach = np.linalg.norm(trajectory, axis=COIL).max()
    text = f"off the grid, {samples} samples out to {reach:.4g} cycles"
    text += f", or {np.mean(counts) / np.prod(scan.grid[:COIL]):.3g} for each voxel"
    if np.prod(scan.shape[MAPS:]) > 1:
        first = trajectory[at(dict.fromkeys(range(MAPS, RANK), 0))]
        shared = (trajectory == first).all()
        text += "; the frames share it" if shared else "; the frames have their own trajectories"
    return text


def _describe_sampling(scan: Scan) -> tuple[str, str | None]:
    """Also the first frame, if any, that cannot be solved alone."""
    if scan.trajectory is not None:
        return _describe_trajectory(scan, scan.trajectory), None
    shares, fault = [], None
    union, first = np.zeros(scan.shape[:COIL], bool), None
    for place, frame in measured_frames(scan.kspace):
        mask = without_roundoff(np.moveaxis(frame, COIL, 0), COIL)[1] != 0
        shares.append(mask.mean())
        if fault is None and (missed := missed_centre(mask)):
            fault = f"{scan.frame_name(place)} {missed}, so it gives no image on its own"
        if first in (None, place[SLICE]):
            union, first = union | mask, place[SLICE]
    share, count = np.mean(shares), len(shares)
    text = "full" if share == 1 else f"{share:.1%}, or {1 / share:.3g} times undersampled"
    if share < 1:
        runs = (str(run) for run, n in zip(central_runs(union), union.shape, strict=True) if n > 1)
        text += f", with {' x '.join(runs)} in a row through the centre"
    if min(shares) < _UNEVEN * max(shares):
        text += f"; frames have from {min(shares):.1%} to {max(shares):.1%}"
    if count < (total := int(np.prod(scan.shape[MAPS:]))):
        text += f"; {total - count} of {total} frames are empty"
    return text, fault


def _describe_geometry(geometry: Geometry, shape: tuple[int, ...]) -> dict[str, str]:
    rows = {"Voxel size": "unknown", "Orientation": "unknown"}
    if geometry.voxel_size is not None:
        rows["Voxel size"] = " x ".join(f"{size:.4g}" for size in geometry.voxel_size) + " mm"
    if (affine := geometry.affine) is not None:
        parts = []
        for name, direction in zip("xyz", affine[:3, :3].T, strict=True):
            nearest = abs(direction).argmax()
            parts.append(f"{name} to {_TOWARDS[nearest][int(direction[nearest] > 0)]}")
        rows["Orientation"] = ", ".join(parts)
        centre = affine @ [*(n // 2 for n in (*shape, 1, 1)[:3]), 1]
        rows["Centre"] = "{:z.1f} right, {:z.1f} anterior, {:z.1f} superior, in mm".format(*centre)
    return rows

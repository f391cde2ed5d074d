"""`cel flow`."""

import argparse
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .._arrays import Array
from .._errors import error
from .._files import format_of, replace
from .._options import add_weight, positive, unused_name
from .command import add_scan, open_scan, report, solve_and_write
from .flow import ENCODINGS, MASS, SMOOTH, flow
from .frames import frames
from .inputs import L2
from .scan import Scan


def declare(parser: argparse.ArgumentParser) -> None:
    add_scan(parser, "the velocity to write, in cm/s")
    add = parser.add_argument
    add("--venc", type=positive, required=True, metavar="V", help="the aliasing speed, in cm/s")
    add("--encoding", choices=ENCODINGS, required=True, help="the four-point scheme")
    add_weight(parser, "--mass", MASS, "the velocity's squared divergence")
    add_weight(parser, "--smooth", SMOOTH, "the velocity's squared differences")
    add_weight(parser, "--l2", L2, "the image's squared norm")
    add("--image", type=Path, metavar="FILE", help="also write the image")
    add("--picture", type=Path, metavar="PNG", help="a view of the flow (default: a new OUT.png)")
    parser.set_defaults(run=run)


def run(options: Namespace) -> None:
    if format_of(options.out) == ".png":
        raise error(f"{options.out}: a picture cannot hold velocities; name it with --picture")
    stem = Path(options.out.name.removesuffix(".gz")).stem
    picture = options.picture or unused_name(options.out.parent / f"{stem}.png")
    if format_of(picture) != ".png":
        raise error(f"--picture must name a .png file, not {picture}")
    outputs = [options.out, picture, *([options.image] if options.image else [])]
    scan = open_scan(options, outputs, encoded=True)
    axis = scan.encoding_axis()
    image, velocity = scan.empty(np.complex64, {axis: 1}), scan.empty(np.float32, {axis: 3})

    def solve_frames() -> None:
        for index, kspace, maps in frames(scan, whole=axis):
            result = flow(
                kspace.transpose(4, 3, 0, 1, 2),
                maps,
                venc=options.venc,
                encoding=options.encoding,
                voxel_size=scan.geometry.voxel_size or (1.0, 1.0, 1.0),
                mass=options.mass,
                smooth=options.smooth,
                l2=options.l2,
                max_iterations=options.iterations,
            )
            image[index] = result.x["image"][..., None, None]
            velocity[index] = np.moveaxis(result.x["velocity"], 0, -1)[:, :, :, None]
            report(result)

    writers: dict[Path, Callable[[Path], None]] = {
        options.out: lambda file: scan.save(file, velocity, components=axis),
        picture: lambda file: _draw(file, image, np.linalg.norm(velocity, axis=axis), scan),
    }
    if options.image:
        writers[options.image] = lambda file: scan.save(file, image)
    solve_and_write(scan, solve_frames, image, writers)


def _draw(file: Path, image: Array, speed: Array, scan: Scan) -> None:
    """Along each axis: the middle slice of the image, over the peak speed in bright voxels."""
    from matplotlib.figure import Figure

    magnitude = abs(image).reshape(*image.shape[:3], -1)
    bright = magnitude > 0.2 * np.percentile(magnitude, 99)
    peak = (speed.reshape(magnitude.shape) * bright).max(axis=3)
    magnitude, sizes = magnitude.max(axis=3), scan.geometry.voxel_size or (1.0, 1.0, 1.0)
    views = [a for a in range(3) if 1 not in np.delete(peak.shape, a)] or [2]
    figure = Figure(figsize=(1.5 + 3.2 * len(views), 6.8), layout="constrained")
    top, bottom = figure.subplots(
        2, len(views), squeeze=False, subplot_kw={"xticks": [], "yticks": []}
    )
    for above, below, axis in zip(top, bottom, views, strict=True):
        aspect = float(np.divide(*np.delete(sizes, axis)))
        middle = magnitude.take(magnitude.shape[axis] // 2, axis)
        above.set_title(f"Along {'xyz'[axis]}")
        tissue = above.imshow(middle, "gray", aspect=aspect, vmin=0, vmax=magnitude.max())
        blood = below.imshow(peak.max(axis), "inferno", aspect=aspect, vmin=0, vmax=peak.max())
    figure.colorbar(tissue, ax=top, label="Magnitude, middle slice", shrink=0.9)
    figure.colorbar(blood, ax=bottom, label="Peak speed, cm/s", shrink=0.9)
    replace(file, lambda draft: figure.savefig(draft, dpi=120))

"""`cel flow`."""

import argparse
import csv
import itertools
import math
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.errors import error
from .._io.dimensions import COIL, PHASE, RANK, REPETITION, SLICE, Index
from .._io.drafts import unused_name
from .._io.files import format_of, replace
from .._mri.flow.encoding import SCHEMES
from .._mri.flow.fit import ITERATIONS, MODELS, FlowResult, flow
from .._mri.flow.rate import Plane
from .._mri.flow.views import VTK_SUFFIXES, check_vtk, draw, write_vtk
from .._mri.frames import frames
from .._mri.scan import Scan
from .options import open_device, positive, weight
from .scans import add_scan, open_scan, report, solve_and_write


class _Cut(NamedTuple):
    """A plane as the command line gives it. A coordinate of None is the middle of its axis."""

    text: str
    point: list[float | None]
    normal: list[float]
    radius: float | None


def declare(parser: argparse.ArgumentParser) -> None:
    add_scan(parser, "the velocity to write, in cm/s")
    add = parser.add_argument
    add("--venc", type=positive, required=True, metavar="V", help="the aliasing speed, in cm/s")
    add("--encoding", choices=SCHEMES, help="the scheme, if there are four encodings")
    add("--model", choices=MODELS, default="adaptive", help="the penalties (default: %(default)s)")
    for name, what in {"mass": "divergence", "smooth": "roughness", "l2": "image's norm"}.items():
        usual = " and ".join(f"{getattr(w, name):g} if {model}" for model, w in MODELS.items())
        add(f"--{name}", type=weight, metavar="W", help=f"the weight of the {what}: {usual}")
    add("--noise", type=weight, metavar="S", help="a sample's deviation (default: estimated)")
    text = "leave the offset of static tissue in the velocity"
    add("--keep-background", action="store_true", help=text)
    add("--keep-wraps", action="store_true", help="leave speeds beyond venc aliased")
    add("--image", type=Path, metavar="FILE", help="also write the image")
    add("--picture", type=Path, metavar="PNG", help="a view of the flow (default: a new OUT.png)")
    add("--vtk", type=Path, metavar="FILE", help="also write a .vti or .pvd file, for ParaView")
    text = "print the flow rate through AXIS=INDEX or X,Y,Z:NX,NY,NZ[:RADIUS]; may be repeated"
    add("--plane", type=_cut, action="append", default=[], metavar="PLANE", help=text)
    add("--rates", type=Path, metavar="CSV", help="also write those rates")
    parser.set_defaults(run=run, iterations=ITERATIONS)


def _cut(text: str) -> _Cut:
    try:
        if "=" in text:
            name, index = text.split("=")
            axis = ["x", "y", "z"].index(name.lower())
            point = [float(index) if a == axis else None for a in range(3)]
            return _Cut(text, point, [float(a == axis) for a in range(3)], None)
        point_text, normal_text, *radius = text.split(":", 2)
        (x, y, z), (nx, ny, nz) = (map(float, t.split(",")) for t in (point_text, normal_text))
        return _Cut(text, [x, y, z], [nx, ny, nz], float(radius[0]) if radius else None)
    except ValueError:
        message = f"must be like z=12, 20,31,12:0,1,1 or 20,31,12:0,1,1:15, not {text!r}"
        raise argparse.ArgumentTypeError(message) from None


def run(options: Namespace) -> None:
    if format_of(options.out) == ".png":
        raise error(f"{options.out}: a picture cannot hold velocities; name it with --picture")
    if options.out.suffix in VTK_SUFFIXES:
        raise error(f"{options.out}: OUT is an array; name a file for ParaView with --vtk")
    stem = Path(options.out.name.removesuffix(".gz")).stem
    picture = options.picture or unused_name(options.out.parent / f"{stem}.png")
    if format_of(picture) != ".png":
        raise error(f"--picture must name a .png file, not {picture}")
    if options.rates and not options.plane:
        raise error("--rates needs a --plane")
    arrays = [file for file in (options.out, picture, options.image) if file]
    others = [file for file in (options.vtk, options.rates) if file]
    device = open_device(options)
    scan = open_scan(options, arrays, others, encoded=True)
    axis = scan.encoding_axis((2, 4))
    if scan.shape[axis] == 4 and options.encoding is None:
        raise error(f"{scan.name}: has 4 encodings; give --encoding {' or '.join(SCHEMES)}")
    image = scan.empty(np.complex64, {axis: 1})
    velocity = scan.empty(np.float32, {axis: scan.shape[axis] - 1})
    spacing = scan.geometry.voxel_size or (1.0, 1.0, 1.0)

    def volumes(result: Array) -> Array:
        """As (frame, component, x, y, z)."""
        volume = np.moveaxis(scan.volume(result), axis, COIL)
        return volume.reshape(*volume.shape[: COIL + 1], -1, order="F").transpose(4, 3, 0, 1, 2)

    count, *shape = volumes(velocity).shape
    planes = [(cut.text, _plane(cut, shape, scan)) for cut in options.plane]
    if options.vtk:
        check_vtk(options.vtk, count)

    def solve_frames() -> None:
        for indices, kspace, maps in _heartbeats(scan, axis):
            result = flow(
                kspace,
                maps,
                venc=options.venc,
                trajectory=_paths(scan, indices),
                shape=None if scan.trajectory is None else scan.grid[:COIL],
                encoding=options.encoding,
                voxel_size=spacing,
                model=options.model,
                mass=options.mass,
                smooth=options.smooth,
                l2=options.l2,
                noise=scan.noise if options.noise is None else options.noise,
                background=not options.keep_background,
                unwrap=not options.keep_wraps,
                max_iterations=options.iterations,
                device=device,
            )
            for index, x, v in zip(indices, result.x["image"], result.x["velocity"], strict=True):
                image[index] = x[..., None, None]
                velocity[index] = np.moveaxis(v, 0, -1)[:, :, :, None]
            report(result)
            print(_findings(result))
        for text, rates in measure():
            print(f"Through {text}: {' '.join(f'{rate:.4g}' for rate in rates)} mL/s")

    def measure() -> list[tuple[str, Array]]:
        return [(text, plane.rate(volumes(velocity))) for text, plane in planes]

    def view(write: Callable[..., None]) -> Callable[[Path], None]:
        return lambda file: write(file, abs(volumes(image)[:, 0]), volumes(velocity), spacing)

    writers: dict[Path, Callable[[Path], None]] = {
        options.out: lambda file: scan.save(file, velocity, components=axis),
        options.image: lambda file: scan.save(file, image),
        options.rates: lambda file: replace(file, lambda draft: _write_rates(draft, measure())),
        options.vtk: view(write_vtk),
        picture: view(draw),
    }
    solve_and_write(scan, solve_frames, image, {f: write for f, write in writers.items() if f})


def _heartbeats(scan: Scan, axis: int) -> Iterator[tuple[list[Index], Array, Array | None]]:
    """The frames that differ only in time, with k-space and maps as `flow` takes them."""
    time = next((a for a in (PHASE, REPETITION) if a != axis and scan.shape[a] > 1), None)
    if time is not None and scan.maps_shape is not None and scan.maps_shape[time] > 1:
        time = None
    others = [a for a in range(COIL + 1, RANK) if a not in (axis, time)]
    for _, section in itertools.groupby(frames(scan, whole=axis), lambda frame: frame[0][SLICE]):
        beats: dict[Index, list[tuple[Index, Array, Array | None]]] = {}
        for frame in section:
            beats.setdefault(tuple(frame[0][a] for a in others), []).append(frame)
        for key in list(beats):
            indices, kspaces, maps = zip(*beats.pop(key), strict=True)
            kspace = np.stack([k.transpose(4, 3, 0, 1, 2) for k in kspaces])
            del kspaces
            yield list(indices), kspace, maps[0]


def _paths(scan: Scan, indices: list[Index]) -> Array | None:
    """The trajectory of these frames, as `flow` takes it."""
    if scan.trajectory is None:
        return None
    paths = np.broadcast_to(scan.trajectory, (*scan.shape[:COIL], 3, *scan.shape[COIL + 1 :]))
    return np.stack([np.moveaxis(paths[index], -1, 0) for index in indices])


def _plane(cut: _Cut, shape: list[int], scan: Scan) -> Plane:
    if scan.geometry.voxel_size is None:
        raise error(f"{scan.name}: has no voxel size, which a flow rate needs; give --voxel-size")
    point = [n // 2 if x is None else x for x, n in zip(cut.point, shape[1:], strict=True)]
    return Plane(shape, point, cut.normal, np.array(scan.geometry.voxel_size), cut.radius)


def _findings(result: FlowResult) -> str:
    text = f"The noise is {result.noise:.3g}."
    if result.window is not None:
        text += " K-space had been filtered, which was undone."
    if result.background is not None:
        size = math.sqrt((result.background**2).sum(axis=0).mean())
        return f"{text} The background was {size:.2g} cm/s (root mean square)."
    refusal = result.background_refusal
    return f"{text} Any background is left in, because {refusal}." if refusal else text


def _write_rates(file: Path, rates: list[tuple[str, Array]]) -> None:
    with file.open("w", newline="", encoding="utf-8") as stream:
        table = csv.writer(stream)
        table.writerow(["frame", *(f"mL/s through {text}" for text, _ in rates)])
        rows = enumerate(zip(*(values for _, values in rates), strict=True))
        table.writerows([frame, *(f"{rate:.6g}" for rate in row)] for frame, row in rows)

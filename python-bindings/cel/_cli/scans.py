"""What the commands that reconstruct a scan share."""

import argparse
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from .._core.arrays import Array
from .._core.errors import Error, error, without_place
from .._io.dimensions import AXES
from .._io.files import split_name
from .._mri.frames import empty_frames
from .._mri.inputs import ITERATIONS
from .._mri.scan import Scan
from .._solve.minimize import Result, Stop
from .options import add_device, add_iterations, count, positive
from .outputs import check_outputs


def add_axes(parser: argparse.ArgumentParser) -> None:
    text = f"an array's axes in order, such as slice,coil,x,y; from {', '.join(AXES)}"
    parser.add_argument("--axes", metavar="A,B,...", help=text)
    text = "3 x readout x spokes, in cycles across the field of view (default: the scan's own)"
    parser.add_argument("--trajectory", metavar="FILE", help=text)


def add_scan(parser: argparse.ArgumentParser, out: str) -> None:
    add = parser.add_argument
    add("kspace", metavar="KSPACE", help="centred k-space, 0 where not measured: FILE or FILE:NAME")
    add("out", type=Path, metavar="OUT", help=out)
    add("--maps", metavar="M", help="coil maps (default: estimated by ESPIRiT)")
    add_axes(parser)
    add("--maps-axes", metavar="A,B,...", help="the same for the maps")
    text = "the image's, off the grid (default: from the maps, the header or the trajectory)"
    add("--size", type=_size, metavar="X,Y[,Z]", help=text)
    add_iterations(parser, ITERATIONS)
    add_device(parser)
    text = "in millimetres (default: from the scan's header)"
    add("--voxel-size", type=positive, nargs=3, metavar=("X", "Y", "Z"), help=text)


def _size(text: str) -> list[int]:
    parts = text.lower().replace("x", ",").split(",")
    if len(parts) not in (2, 3):
        raise argparse.ArgumentTypeError(f"must be like 192,192 or 128,128,64, not {text!r}")
    return [int(count(part)) for part in parts]


def open_scan(
    options: Namespace,
    outputs: list[Path],
    others: Sequence[Path] = (),
    *,
    also_reads: Sequence[str | None] = (),
    encoded: bool = False,
    joined: bool = False,
) -> Scan:
    """Checks the outputs before any work, and reads the inputs."""
    names = options.kspace, options.maps, options.trajectory, *also_reads
    inputs = [split_name(name)[0] for name in names if name]
    check_outputs(arrays=outputs, others=others, inputs=inputs)
    layout = {name: getattr(options, name) for name in ("axes", "maps_axes", "trajectory", "size")}
    scan = Scan(options.kspace, options.maps, encoded=encoded, **layout)
    if objection := scan.objection(joined=joined):
        raise error(f"{scan.name}: {objection}")
    for note in scan.notes():
        print(f"{scan.name}: {note}")
    if options.voxel_size:
        scan.geometry = scan.geometry.resized(options.voxel_size, scan.volume_shape)
    return scan


def solve_and_write(
    scan: Scan,
    solve_frames: Callable[[], None],
    image: Array,
    writers: dict[Path, Callable[[Path], None]],
) -> None:
    """After Ctrl-C, what has been solved is still written."""
    interruption = None
    try:
        solve_frames()
    except Error as cause:
        message = without_place(cause).removeprefix(f"{scan.name}: ")
        raise error(f"{scan.name}: {message}") from None
    except KeyboardInterrupt as cause:
        if not image.any():
            raise
        interruption = cause
    if writers and not interruption and (empty := empty_frames(scan, image)):
        listed = "; ".join(empty[:3]) + f"; and {len(empty) - 3} more" * (len(empty) > 3)
        print(f"{scan.name}: the result is 0 in the frames that have no samples: {listed}")
    for file, write in writers.items():
        write(file)
        print(f"Wrote {file}" + (", which is unfinished" if interruption else ""))
    if interruption:
        raise interruption


def report(result: Result) -> None:
    if (result.stops == Stop.NON_FINITE_START).all():
        raise error("the values are too large for single precision; scale them down")
    print(
        f"f = {result.fun:.9g} after {result.nit} iterations of {result.method}: {result.message}"
    )
    if result.stop is Stop.INTERRUPTED:
        raise KeyboardInterrupt

"""`cel sense`."""

import argparse
import contextlib
import functools
import io
from argparse import Namespace
from typing import TYPE_CHECKING

import numpy as np

from .._compile.program import thread_count
from .._core.arrays import Array
from .._core.errors import error
from .._io.dimensions import AXES, COIL, ECHO, MAPS, RANK, SET, SLICE, padded
from .._io.files import format_of, load, split_name
from .._mri.inputs import BLOCK, L2, check_weights
from .._mri.layouts import COLUMN_MAJOR
from .._mri.scan import Scan
from .._mri.sense import PENALTIES, Settings
from .._mri.sense_scan import Answer, Reconstruction
from .._mri.workers import on_each_rank
from .options import count, open_device, positive, weight
from .ranks import on_ranks
from .scans import add_scan, open_scan, report, solve_and_write

if TYPE_CHECKING:
    from .._mpi import Ranks

_FRAMES = {name: axis for name, axis in AXES.items() if MAPS < axis != SLICE}


def declare(parser: argparse.ArgumentParser) -> None:
    add_scan(parser, "the image to write")
    text = f"They add up. With none, --l2 is {L2}."
    add = parser.add_argument_group("penalties", text).add_argument
    for name, what in PENALTIES.items():
        add(f"--{name.replace('_', '-')}", type=weight, metavar="W", help=f"the weight of {what}")
    text = "the side of the blocks of --low-rank (default: %(default)s)"
    add("--block", type=count, default=BLOCK, metavar="N", help=text)
    text = "multiplies each weight but --l2 (default: the level of the slice's bright tissue)"
    add("--scale", type=positive, metavar="S", help=text)

    add = parser.add_argument_group("samples and frames").add_argument
    add("--weights", metavar="FILE", help="multiply the samples' squared residuals")
    add("--basis", metavar="FILE", help="(frames, coefficients): solve for the coefficients")
    text = f"the frames to solve together: {', '.join(_FRAMES)}, or a BART dimension's number"
    add("--along", type=_frame_axis, metavar="AXIS", help=text)

    group = parser.add_argument_group("coils")
    add = group.add_mutually_exclusive_group().add_argument
    add("--noise", metavar="FILE", help="noise to whiten by (default: the scan's own, if any)")
    add("--no-whitening", action="store_true", help="ignore the scan's noise")
    group.add_argument("--coils", type=count, metavar="N", help="compress to this many coils")
    text = "estimated maps are 0 under this eigenvalue (default: by the noise)"
    group.add_argument("--crop", type=weight, metavar="C", help=text)
    text = "sets of maps to estimate, each with an image (default: as needed, for one image)"
    group.add_argument("--sets", type=int, choices=(1, 2), help=text)

    text = "under mpirun: divide the slices and frames among the ranks"
    parser.add_argument("--distributed", action="store_true", help=text)
    parser.set_defaults(run=run)


def _frame_axis(text: str) -> int:
    numbers = {str(axis): axis for axis in range(MAPS + 1, RANK) if axis != SLICE}
    if (axis := (_FRAMES | numbers).get(text)) is None:
        raise argparse.ArgumentTypeError(
            f"must be {', '.join(_FRAMES)}, or 5 to 15 but not {SLICE}, not {text!r}"
        )
    return axis


def run(options: Namespace) -> None:
    if not options.distributed:
        return _run(options, None)

    def speak_once(ranks: "Ranks") -> None:
        with contextlib.redirect_stdout(io.StringIO()) if ranks.rank else contextlib.nullcontext():
            _run(options, ranks)

    on_ranks(speak_once)


def _run(options: Namespace, ranks: "Ranks | None") -> None:
    device = open_device(options)
    others = options.weights, options.basis, options.noise
    joined = any((options.temporal_tv, options.low_rank, options.basis))
    scan = open_scan(options, [options.out], also_reads=others, joined=joined)
    noise = _read_noise(options.noise, scan) if options.noise else scan.noise
    settings = Settings.checked(
        {name: getattr(options, name) for name in PENALTIES},
        options.scale,
        _read_basis(options.basis) if options.basis else None,
        None if options.no_whitening else noise,
        options.coils,
        options.crop,
        options.block,
        options.sets,
    )
    settings.check_estimating(scan.maps is None)
    along = _joint_axis(scan, settings, options.along)
    weights = _read_weights(options.weights, scan) if options.weights else None
    task = Reconstruction(scan, settings, along, weights, options.iterations, device)

    crossing: set[int] = set()

    def take(answer: Answer) -> None:
        task.store(answer)
        if answer.merged:
            crossing.add(answer.point[SLICE])
        report(answer.result)

    def solve_frames() -> None:
        if ranks is None:
            task.solve(task.jobs, take, thread_count(None))
        else:
            work = functools.partial(task.solve, threads=ranks.threads)
            on_each_rank(ranks, task.jobs, work, take)
        if crossing:
            where = f" in {len(crossing)} of {scan.shape[SLICE]} slices" * (scan.shape[SLICE] > 1)
            print(f"The object reaches the grid's faces{where}, so two sets of maps were combined")

    writers = {options.out: lambda file: scan.save(file, task.image)}
    solve_and_write(scan, solve_frames, task.image, {} if ranks and ranks.rank else writers)


def _joint_axis(scan: Scan, settings: Settings, chosen: int | None) -> int | None:
    flags = "--temporal-tv, --joint-wavelet, --low-rank or --basis"
    if not settings.joins_frames:
        if chosen is not None:
            raise error(f"--along needs {flags}")
        return None
    names = {axis: name for name, axis in _FRAMES.items()}
    axes = [a for a in range(MAPS + 1, RANK) if scan.shape[a] > 1 and a != SLICE]
    if not axes:
        raise error(f"{scan.name}: has one frame in each slice, but {flags} needs several")
    if chosen is None and len(axes) == 1:
        chosen = axes[0]
    if chosen not in axes:
        found = " and ".join(f"{names.get(a, a)} ({scan.shape[a]})" for a in axes)
        raise error(f"{scan.name}: has frames along {found}; choose with --along")
    return chosen


def _read(argument: str) -> tuple[Array, str]:
    file, name = split_name(argument)
    return load(file, name), format_of(file)


def _read_basis(argument: str) -> Array:
    basis, kind = _read(argument)
    if kind == ".cfl" and basis.ndim > 2:
        full = padded(basis)
        if full.size == full.shape[ECHO] * full.shape[SET]:
            return full.reshape(full.shape[ECHO], -1)
    if basis.ndim not in (1, 2):
        raise error(
            f"{argument}: a basis is (frames, coefficients), or in BART's dimensions 5 and 6, "
            f"not shape {basis.shape}"
        )
    return basis.reshape(len(basis), -1)


def _read_noise(argument: str, scan: Scan) -> Array:
    noise, kind = _read(argument)
    coils = scan.shape[COIL]
    if kind == ".cfl" and noise.ndim != 2:
        noise, axis = padded(noise), COIL
    else:
        usual = noise.ndim - 1 if kind in COLUMN_MAJOR else 0
        fitting = [axis for axis, n in enumerate(noise.shape) if n == coils]
        axis = fitting[0] if len(fitting) == 1 else usual
    if not noise.ndim or noise.shape[axis] != coils:
        shape = noise.squeeze().shape
        raise error(f"{argument}: noise of shape {shape} does not have the scan's {coils} coils")
    return np.moveaxis(noise, axis, 0).reshape(coils, -1)


def _read_weights(argument: str, scan: Scan) -> Array:
    """They broadcast to the image, as a file of their format would hold it, or to the samples."""
    given, kind = _read(argument)
    shape = (*scan.shape[:COIL], 1, *scan.shape[MAPS:])
    axes = [a for a in range(RANK) if shape[a] > 1 or kind == ".cfl"]
    if kind not in COLUMN_MAJOR:
        space = [a for a in scan.sample_order if shape[a] > 1]
        axes = axes[len(space) :][::-1] + space
    image = tuple(shape[axis] for axis in axes)
    weights, wanted = check_weights(given), image
    if kind in COLUMN_MAJOR:  # These broadcast from the front.
        weights, wanted, axes = weights.T, wanted[::-1], axes[::-1]
    while weights.ndim > len(wanted) and len(weights) == 1:
        weights = weights[0]
    try:
        return np.moveaxis(padded(np.broadcast_to(weights, wanted)), range(len(axes)), axes)
    except ValueError:
        while len(image) > 1 and image[-1] == 1:
            image = image[:-1]
        whose = "image's" if scan.trajectory is None else "samples'"
        raise error(
            f"{argument}: weights of shape {given.shape} do not broadcast to the {whose}, {image}"
        ) from None

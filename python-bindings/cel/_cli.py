"""The `cel` command."""

import argparse
import importlib
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from . import _commands, _mri, _solve_command
from ._errors import Error, user_location
from ._minimize import METHODS
from ._similarity import NAMES as METRICS

_SIZES = range(8, 257)


class _Misuse(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _Misuse(f"{message}; see {self.prog} --help")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _Parser(prog="cel", description="A compiler for inverse imaging.", allow_abbrev=False)
    commands = parser.add_subparsers(required=True, dest="command")
    for name, (summary, declare) in _COMMANDS.items():
        declare(commands.add_parser(name, help=summary, description=summary, allow_abbrev=False))
    try:
        if "--distributed" in (sys.argv if arguments is None else arguments):
            options = _solve_command.on_ranks(lambda _: parser.parse_args(arguments))
        else:
            options = parser.parse_args(arguments)
        options.run(options)
    except _Misuse as cause:
        parser.exit(2, f"cel: error: {_one_line(str(cause))}\n")
    except (Error, OSError, MemoryError) as cause:
        # A place in the script that started the command means nothing to its user.
        message = str(cause).removeprefix(f"{user_location()}: ") or "out of memory"
        sys.exit(f"cel: error: {_one_line(message)}")
    except KeyboardInterrupt:
        sys.exit(130)


def _one_line(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _demo(demo: argparse.ArgumentParser) -> None:
    demo.add_argument(
        "--output",
        type=Path,
        default=Path("cel-demo.png"),
        metavar="PNG",
        help="the picture to write (default: %(default)s)",
    )
    demo.add_argument(
        "--size", type=int, default=48, metavar="N", help="voxels a side (default: %(default)s)"
    )

    def run(options: argparse.Namespace) -> None:
        if options.size not in _SIZES:
            demo.error(f"--size must be from {_SIZES[0]} to {_SIZES[-1]}, not {options.size}")
        if options.output.suffix.lower() != ".png":
            demo.error(f"--output must name a .png file, not {options.output}")
        if not options.output.parent.is_dir():
            demo.error(f"--output is in a folder that does not exist: {options.output.parent}")
        # The folder links to scripts of the manual, which are no part of the package's namespace.
        sys.path.insert(0, str(Path(__file__).with_name(".examples")))
        importlib.import_module("phase_contrast").main(options.size, options.output)

    demo.set_defaults(run=run)


def _sense(parser: argparse.ArgumentParser) -> None:
    _add_scan(parser, "the image to write")
    add = parser.add_mutually_exclusive_group().add_argument
    for flag, what in {
        "--l2": f"the image's squared norm (the default, at {_mri.L2})",
        "--tv": "its total variation, in the image's units",
        "--wavelet": "its wavelet coefficients' magnitudes, in the image's units",
    }.items():
        add(flag, type=_weight, metavar="W", help=f"the weight of {what}")
    parser.set_defaults(run=_commands.sense)


def _flow(parser: argparse.ArgumentParser) -> None:
    _add_scan(parser, "the velocity to write, in cm/s")
    add = parser.add_argument
    add("--venc", type=_positive, required=True, metavar="V", help="the aliasing speed, in cm/s")
    add("--encoding", choices=_mri.ENCODINGS, required=True, help="the four-point scheme")
    _add_weight(parser, "--mass", _mri.MASS, "the velocity's squared divergence")
    _add_weight(parser, "--smooth", _mri.SMOOTH, "the velocity's squared differences")
    _add_weight(parser, "--l2", _mri.L2, "the image's squared norm")
    add("--image", type=Path, metavar="FILE", help="also write the image")
    add("--picture", type=Path, metavar="PNG", help="a view of the flow (default: OUT as .png)")
    parser.set_defaults(run=_commands.flow)


def _solve(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a .py or .mlir file with an objective")
    add("--out", type=Path, required=True, metavar="DIR", help="gets NAME.npy for each variable")
    for flag, what in {
        "--bind": "a parameter, or an argument of model()",
        "--start": "a variable's start, 0 by default",
        "--lower": "a variable's lower bound",
        "--upper": "a variable's upper bound",
    }.items():
        text = f"{what}: a number, FILE or FILE:NAME"
        add(
            flag,
            type=_pair,
            nargs="+",
            action="extend",
            default=[],
            metavar="NAME=VALUE",
            help=text,
        )
    _add_iterations(parser, 1000)
    add("--method", choices=METHODS, default="auto", help="default: by the objective's structure")
    text = "under mpirun: divide the model and its files among the ranks"
    add("--distributed", action="store_true", help=text)
    text = "save the point in DIR this often, to go on from if killed (default: %(default)s)"
    add("--checkpoint-interval", type=_weight, default=60, metavar="SECONDS", help=text)
    parser.set_defaults(run=_solve_command.solve)


def _similarity(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("queries", type=Path, metavar="QUERIES", help="an FPS or FPS.gz file")
    add("targets", type=Path, nargs="?", metavar="TARGETS", help="default: the other queries")
    text = "a .npy file for the matrix, or a TSV file for the hits (default: print the hits)"
    add("-o", "--out", "--output", type=Path, metavar="FILE", help=text)
    add("--threshold", type=_weight, metavar="T", help="list the hits that score at least T")
    add("-k", "--k", type=_count, metavar="K", help="list each query's best K hits")
    text = "default: %(default)s"
    add("--metric", type=str.lower, choices=METRICS, default=METRICS[0], help=text)
    for flag, side in {"--alpha": "query", "--beta": "target"}.items():
        text = f"Tversky's weight of the bits that only the {side} has (default: 1)"
        add(flag, type=_weight, metavar="W", help=text)
    add("--heatmap", "--heat-map", type=Path, metavar="PNG", help="also draw the matrix")
    add("--threads", type=_count, metavar="N", help="default: the usable cores")

    def run(options: argparse.Namespace) -> None:
        from ._similarity import command  # The other commands need not load the jit.

        command.similarity(options)

    parser.set_defaults(run=run)


def _add_scan(parser: argparse.ArgumentParser, out: str) -> None:
    add = parser.add_argument
    add("kspace", metavar="KSPACE", help="centred k-space, 0 where not measured: FILE or FILE:NAME")
    add("out", type=Path, metavar="OUT", help=out)
    add("--maps", metavar="M", help="coil maps (default: estimated by ESPIRiT)")
    _add_iterations(parser, _mri.ITERATIONS)
    text = "in millimetres (default: from an ISMRMRD header)"
    add("--voxel-size", type=_positive, nargs=3, metavar=("X", "Y", "Z"), help=text)


def _add_weight(parser: argparse.ArgumentParser, flag: str, default: float, what: str) -> None:
    text = f"the weight of {what} (default: %(default)s)"
    parser.add_argument(flag, type=_weight, default=default, metavar="W", help=text)


def _add_iterations(parser: argparse.ArgumentParser, default: int) -> None:
    text = "the most iterations to run (default: %(default)s)"
    parser.add_argument("--iterations", type=_count, default=default, metavar="N", help=text)


def _number(convert: Callable[[str], float], least: float, what: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if least <= (value := convert(text)) < math.inf:
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"must be {what}, not {text!r}")

    return parse


_weight = _number(float, 0, "a number from 0 up")
_positive = _number(float, math.ulp(0), "a positive number")
_count = _number(int, 1, "a positive integer")


def _pair(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not (name and value):
        raise argparse.ArgumentTypeError(f"must be NAME=VALUE, not {text!r}")
    return name, value


_COMMANDS = {
    "demo": (
        "Reconstruct blood flow from a simulated, undersampled phase-contrast MRI scan.",
        _demo,
    ),
    "sense": ("Reconstruct an image from multi-coil Cartesian k-space.", _sense),
    "flow": ("Reconstruct velocities from four-point phase-contrast k-space.", _flow),
    "solve": ("Minimize your own objective over data from files.", _solve),
    "similarity": ("Compare chemical fingerprints: all pairs, or a search.", _similarity),
}

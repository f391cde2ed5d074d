"""The `cel` command."""

import argparse
import importlib
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from .. import __version__
from .._core.errors import Error, without_place
from .._io.drafts import unused_name
from .._io.files import replace
from .._similarity import NAMES as METRICS
from .._solve.methods import METHODS
from . import flow as flow_command
from . import info as info_command
from . import sense as sense_command
from . import solve as _solve_command
from .options import add_iterations, count, weight
from .outputs import check_outputs

_SIZES = range(8, 257)


class _Misuse(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _Misuse(f"{message}; see {self.prog} --help")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _Parser(prog="cel", description="A compiler for inverse imaging.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"cel {__version__}")
    commands = parser.add_subparsers(required=True, dest="command")
    for name, (summary, declare) in _COMMANDS.items():
        declare(commands.add_parser(name, help=summary, description=summary, allow_abbrev=False))
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name need not be in the locale's code.
        sys.stdout.reconfigure(errors="surrogateescape")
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
        message = without_place(cause) or "out of memory"
        sys.exit(f"cel: error: {_one_line(message)}")
    except KeyboardInterrupt:
        sys.exit(130)


def _one_line(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _demo(demo: argparse.ArgumentParser) -> None:
    text = "the picture to write (default: a new cel-demo.png)"
    demo.add_argument("--output", type=Path, metavar="PNG", help=text)
    demo.add_argument(
        "--size", type=int, default=48, metavar="N", help="voxels a side (default: %(default)s)"
    )

    def run(options: argparse.Namespace) -> None:
        options.output = options.output or unused_name(Path("cel-demo.png"))
        if options.size not in _SIZES:
            demo.error(f"--size must be from {_SIZES[0]} to {_SIZES[-1]}, not {options.size}")
        if options.output.suffix.lower() != ".png":
            demo.error(f"--output must name a .png file, not {options.output}")
        if not options.output.parent.is_dir():
            demo.error(f"--output is in a folder that does not exist: {options.output.parent}")
        check_outputs(others=[options.output])
        # The folder links to scripts of the manual, which are no part of the package's namespace.
        sys.path.insert(0, str(Path(__file__).parents[1] / ".examples"))
        figure = importlib.import_module("phase_contrast").reconstruct(options.size)
        replace(options.output, lambda draft: figure.savefig(draft, dpi=120))
        print(f"Wrote {options.output}")

    demo.set_defaults(run=run)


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
    add_iterations(parser, 1000)
    add("--method", choices=METHODS, default="auto", help="default: by the objective's structure")
    text = "under mpirun: divide the model and its files among the ranks"
    add("--distributed", action="store_true", help=text)
    text = "save the point in DIR this often, to go on from if killed (default: %(default)s)"
    add("--checkpoint-interval", type=weight, default=60, metavar="SECONDS", help=text)
    parser.set_defaults(run=_solve_command.solve)


def _similarity(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("queries", type=Path, metavar="QUERIES", help="an FPS or FPS.gz file")
    add("targets", type=Path, nargs="?", metavar="TARGETS", help="default: the other queries")
    text = "a .npy file for the matrix, or a TSV file for the hits (default: print the hits)"
    add("-o", "--out", "--output", type=Path, metavar="FILE", help=text)
    add("--threshold", type=weight, metavar="T", help="list the hits that score at least T")
    add("-k", "--k", type=count, metavar="K", help="list each query's best K hits")
    text = "default: %(default)s"
    add("--metric", type=str.lower, choices=METRICS, default=METRICS[0], help=text)
    for flag, side in {"--alpha": "query", "--beta": "target"}.items():
        text = f"Tversky's weight of the bits that only the {side} has (default: 1)"
        add(flag, type=weight, metavar="W", help=text)
    add("--heatmap", "--heat-map", type=Path, metavar="PNG", help="also draw the matrix")
    add("--threads", type=count, metavar="N", help="default: the usable cores")

    def run(options: argparse.Namespace) -> None:
        from . import similarity as command

        command.similarity(options)

    parser.set_defaults(run=run)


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
    "info": ("Print the axes, sampling, coils and geometry of a scan.", info_command.declare),
    "sense": ("Reconstruct an image from multi-coil Cartesian k-space.", sense_command.declare),
    "flow": (
        "Reconstruct velocities from phase-contrast k-space.",
        flow_command.declare,
    ),
    "solve": ("Minimize your own objective over data from files.", _solve),
    "similarity": ("Compare chemical fingerprints: all pairs, or a search.", _similarity),
}

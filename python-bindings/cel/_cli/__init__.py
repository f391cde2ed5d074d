"""The `cel` command."""

import argparse
import io
import sys
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__
from .._core.errors import Error, without_place
from . import demo, flow, info, sense, similarity, solve
from .ranks import on_ranks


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
            options = on_ranks(lambda _: parser.parse_args(arguments))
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


_COMMANDS = {
    "demo": (
        "Reconstruct blood flow from a simulated, undersampled phase-contrast MRI scan.",
        demo.declare,
    ),
    "info": ("Print the axes, sampling, coils and geometry of a scan.", info.declare),
    "sense": ("Reconstruct an image from multi-coil k-space.", sense.declare),
    "flow": ("Reconstruct velocities from phase-contrast k-space.", flow.declare),
    "solve": ("Minimize your own objective over data from files.", solve.declare),
    "similarity": ("Compare chemical fingerprints: all pairs, or a search.", similarity.declare),
}

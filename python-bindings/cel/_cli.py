"""The `cel` command."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

from ._errors import Error

_SIZES = range(8, 257)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="cel", description="A compiler for inverse imaging.")
    commands = parser.add_subparsers(required=True, dest="command")
    summary = "Reconstruct blood flow from a simulated, undersampled phase-contrast MRI scan."
    demo = commands.add_parser("demo", help=summary, description=summary)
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
    options = parser.parse_args(arguments)
    if options.size not in _SIZES:
        demo.error(f"--size must be from {_SIZES[0]} to {_SIZES[-1]}, not {options.size}")
    if options.output.suffix.lower() != ".png":
        demo.error(f"--output must name a .png file, not {options.output}")
    if not options.output.parent.is_dir():
        demo.error(f"--output is in a folder that does not exist: {options.output.parent}")

    # The folder links to scripts of the manual, which are no part of the package's namespace.
    sys.path.insert(0, str(Path(__file__).with_name(".examples")))
    try:
        importlib.import_module("phase_contrast").main(options.size, options.output)
    except (Error, OSError, MemoryError) as cause:
        sys.exit(f"cel: error: {cause}")
    except KeyboardInterrupt:
        sys.exit(130)

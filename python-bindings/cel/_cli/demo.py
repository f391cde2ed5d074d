"""`cel demo`."""

import argparse
from pathlib import Path

from .._io.drafts import unused_name
from .._io.files import replace
from .options import add_device, open_device
from .outputs import check_outputs

_SIZES = range(8, 257)


def declare(parser: argparse.ArgumentParser) -> None:
    text = "the picture to write (default: a new cel-demo.png)"
    parser.add_argument("--output", type=Path, metavar="PNG", help=text)
    parser.add_argument(
        "--size", type=int, default=48, metavar="N", help="voxels a side (default: %(default)s)"
    )
    add_device(parser)

    def run(options: argparse.Namespace) -> None:
        options.output = options.output or unused_name(Path("cel-demo.png"))
        if options.size not in _SIZES:
            parser.error(f"--size must be from {_SIZES[0]} to {_SIZES[-1]}, not {options.size}")
        if options.output.suffix.lower() != ".png":
            parser.error(f"--output must name a .png file, not {options.output}")
        if not options.output.parent.is_dir():
            parser.error(f"--output is in a folder that does not exist: {options.output.parent}")
        check_outputs(others=[options.output])
        device = open_device(options)
        from .._demo.phase_contrast import reconstruct  # It loads Matplotlib.

        figure = reconstruct(options.size, device.name)
        replace(options.output, lambda draft: figure.savefig(draft, dpi=120))
        print(f"Wrote {options.output}")

    parser.set_defaults(run=run)

"""`cel sense`."""

import argparse
from argparse import Namespace

import numpy as np

from .._options import weight
from .command import add_scan, open_scan, report, solve_and_write
from .dimensions import COIL
from .frames import frames
from .inputs import L2
from .sense import sense


def declare(parser: argparse.ArgumentParser) -> None:
    add_scan(parser, "the image to write")
    add = parser.add_mutually_exclusive_group().add_argument
    for flag, what in {
        "--l2": f"the image's squared norm (the default, at {L2})",
        "--tv": "its total variation, in the image's units",
        "--wavelet": "its wavelet coefficients' magnitudes, in the image's units",
    }.items():
        add(flag, type=weight, metavar="W", help=f"the weight of {what}")
    parser.set_defaults(run=run)


def run(options: Namespace) -> None:
    scan = open_scan(options, [options.out])
    image = scan.empty(np.complex64)

    def solve_frames() -> None:
        for index, frame, maps in frames(scan):
            kspace = np.moveaxis(frame, COIL, 0)
            weights = {name: getattr(options, name) for name in ("l2", "tv", "wavelet")}
            result = sense(kspace, maps, **weights, max_iterations=options.iterations)
            image[index] = result.x["image"][..., None]
            report(result)

    solve_and_write(scan, solve_frames, image, {options.out: lambda file: scan.save(file, image)})

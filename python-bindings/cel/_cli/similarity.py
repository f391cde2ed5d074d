"""The options of `cel similarity`."""

import argparse
from pathlib import Path

from .._similarity import NAMES as METRICS
from .options import count, weight


def declare(parser: argparse.ArgumentParser) -> None:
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
        from .similarity_run import similarity  # The other commands need not load the jit.

        similarity(options)

    parser.set_defaults(run=run)

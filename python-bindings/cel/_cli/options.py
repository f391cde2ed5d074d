"""Options and number types that the commands share."""

import argparse
import itertools
import math
import os
from collections.abc import Callable
from pathlib import Path


def add_iterations(parser: argparse.ArgumentParser, default: int) -> None:
    text = "the most iterations to run (default: %(default)s)"
    parser.add_argument("--iterations", type=count, default=default, metavar="N", help=text)


def unused_name(file: Path) -> Path:
    """`file`, or else NAME-2, NAME-3, ...: an output that nobody named replaces nothing."""
    numbered = (file.with_stem(f"{file.stem}-{n}") for n in itertools.count(2))
    return next(name for name in itertools.chain([file], numbered) if not os.path.lexists(name))


def _number(convert: Callable[[str], float], least: float, what: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if least <= (value := convert(text)) < math.inf:
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"must be {what}, not {text!r}")

    return parse


weight = _number(float, 0, "a number from 0 up")
positive = _number(float, math.ulp(0), "a positive number")
count = _number(int, 1, "a positive integer")

"""Options and number types that the commands share."""

import argparse
import math
from collections.abc import Callable


def add_iterations(parser: argparse.ArgumentParser, default: int) -> None:
    text = "the most iterations to run (default: %(default)s)"
    parser.add_argument("--iterations", type=count, default=default, metavar="N", help=text)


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

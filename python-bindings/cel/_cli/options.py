"""Options and number types that the commands share."""

import argparse
import math
from collections.abc import Callable

from .._compile.devices import CPU, Device, read_device
from .._core.errors import error


def add_iterations(parser: argparse.ArgumentParser, default: int) -> None:
    text = "the most iterations to run (default: %(default)s)"
    parser.add_argument("--iterations", type=count, default=default, metavar="N", help=text)


def add_device(parser: argparse.ArgumentParser) -> None:
    text = "where to solve: cpu, cuda or cuda:N (default: cpu)"
    parser.add_argument("--device", metavar="DEVICE", help=text)


def open_device(options: argparse.Namespace) -> Device:
    """Call it first, so that a missing GPU is reported before any file is read."""
    device = CPU if options.device is None else read_device(options.device)
    if device.is_gpu and getattr(options, "distributed", False):
        raise error(f"--distributed is for the CPU, and cannot be used with {device.name}")
    return device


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

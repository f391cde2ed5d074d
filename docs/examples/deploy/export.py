"""Exports the model of ../sense.py for reconstruct.c.

python export.py KSPACE.npy DIRECTORY
"""

import runpy
import sys
from pathlib import Path

import numpy as np

import cel

coil_maps = runpy.run_path(str(Path(__file__).parents[1] / "sense.py"))["coil_maps"]


def main(path: str, directory: str) -> None:
    kspace = np.load(path)
    mask = (kspace != 0).any(axis=0)

    # Named parameters are those that the C program may bind again for another scan.
    maps, data = cel.parameter("maps", coil_maps(kspace)), cel.parameter("kspace", kspace)
    x = cel.variable("image", mask.shape, np.complex64)
    predicted = cel.ft(maps * x, (-2, -1), centered=True)
    f = cel.norm2(mask * predicted - data) + cel.parameter("weight", 0.01) * cel.norm2(x)
    cel.compile(f).export(directory, name="brain")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])

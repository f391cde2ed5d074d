"""SENSE: one image from undersampled k-space that several coils measured.

    python sense.py KSPACE.npy [PICTURE.png]

The k-space has shape (coils, rows, columns). It is centred, zero where it was not measured, and
fully sampled in the middle 20 x 20.
"""

import sys

import numpy as np
from matplotlib.image import imsave

import cel

PLANE = (-2, -1)


def coil_maps(kspace: np.ndarray, width: int = 20) -> np.ndarray:
    """Blurred coil images, scaled to a root-sum-of-squares of 1."""
    tapers = [
        np.pad(np.hanning(width), (n // 2 - width // 2, (n + 1) // 2 - width // 2))
        for n in kspace.shape[1:]
    ]
    blurred = cel.ift(kspace * np.outer(*tapers), PLANE, centered=True)
    return cel.evaluate(blurred / cel.norm(blurred, axis=0))


def main(path: str, picture: str = "sense.png") -> None:
    kspace = np.load(path)
    mask, maps = (kspace != 0).any(axis=0), coil_maps(kspace)

    x = cel.variable("x", mask.shape, np.complex64)
    f = cel.norm2(mask * cel.ft(maps * x, PLANE, centered=True) - kspace) + 0.01 * cel.norm2(x)
    result = cel.minimize(f, {"x": np.zeros(x.shape)})

    print(f"f = {result.fun:.9g} after {result.nit} iterations: {result.message}")
    imsave(picture, abs(result.x["x"]), cmap="gray")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])

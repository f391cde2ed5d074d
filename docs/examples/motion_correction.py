"""An MRI image and the rigid motion of the head between its shots, solved for together.

    python motion_correction.py [PICTURE.png]

The scan is simulated. Each shot measures its share of the lines, with the head in a pose of its
own, while the coils stay where they are.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit

import cel

PLANE = (-2, -1)
# Value, row, column and the two half-axes, in fields of view.
ELLIPSES = [
    (1.0, 0, 0, 0.42, 0.33),
    (-0.6, 0, 0, 0.37, 0.28),
    (-0.3, -0.05, -0.1, 0.14, 0.05),
    (-0.3, -0.03, 0.1, 0.11, 0.04),
    (0.4, 0.2, 0.05, 0.05, 0.08),
    (0.5, -0.25, 0.02, 0.03, 0.03),
]


def head(rows: np.ndarray, columns: np.ndarray, side: int) -> np.ndarray:
    """The phantom at any points, which are in pixels from the centre."""
    return sum(
        value
        * expit(2 * side * b * (1 - np.hypot((rows / side - r) / a, (columns / side - c) / b)))
        for value, r, c, a, b in ELLIPSES
    )


def moved(poses, side: int):
    """The points of the head that each pixel sees. A pose is two shifts and an angle in degrees."""
    rows, columns = np.indices((side, side)) - side / 2
    down, right, degrees = (poses[:, i, None, None] for i in range(3))
    cos, sin = np.cos(degrees * np.pi / 180), np.sin(degrees * np.pi / 180)
    return cos * rows - sin * columns + down, sin * rows + cos * columns + right


def simulate(side: int, shots: int) -> tuple[np.ndarray, ...]:
    """K-space (shots, coils, rows, columns), its mask, the maps, and the true image and poses."""
    rng = np.random.default_rng(0)
    poses = rng.uniform(-1, 1, (shots, 3)) * [side / 48, side / 48, 4]
    poses[0] = 0
    rows, columns = np.indices((side, side)) / side - 0.5
    maps = 1 / (rows + 1j * columns - 0.8 * np.exp(2j * np.pi * np.arange(8) / 8)[:, None, None])
    maps /= np.linalg.norm(maps, axis=0)
    mask = (np.arange(side) % shots == np.arange(shots)[:, None])[:, None, :, None]
    images = head(*moved(poses, side), side)
    kspace = np.fft.fft2(maps * images[:, None], norm="ortho")
    noise = rng.normal(0, 0.005, (2, *kspace.shape))
    return mask * (kspace + noise[0] + 1j * noise[1]), mask, maps, images[0], poses


def reconstruct(kspace: np.ndarray, mask: np.ndarray, maps: np.ndarray) -> tuple[np.ndarray, ...]:
    """The image that ignores motion, the corrected image, and the poses."""
    shots, side = len(kspace), kspace.shape[-1]
    x = cel.variable("x", (side, side), np.complex64)
    motion = cel.variable("motion", (shots - 1, 3), np.float32)
    poses = cel.pad(motion, ((1, 0), (0, 0)))  # The first shot fixes the frame of reference.
    images = cel.interpolate(x, cel.stack(moved(poses, side)) + side / 2, order=3)
    f = cel.norm2(mask * cel.ft(maps * images[:, None], PLANE) - kspace)
    f += 0.002 * cel.penalties.total_variation(x, epsilon=0.01)

    still = cel.evaluate(cel.sum(maps.conj() * cel.ift(kspace.sum(0), PLANE), axis=0))
    result = cel.minimize(f, {"x": still, "motion": np.zeros(motion.shape)})
    print(f"f = {result.fun:.6g} after {result.nit} iterations: {result.message}")
    return still, result.x["x"], cel.evaluate(poses, motion=result.x["motion"])


def main(picture: str = "motion_correction.png") -> None:
    *scan, truth, poses = simulate(side=96, shots=4)
    still, corrected, found = reconstruct(*scan)
    errors = abs(found - poses)
    print(f"Poses are within {errors[:, :2].max():.3f} pixels and {errors[:, 2].max():.3f} degrees")

    figure = Figure(figsize=(7.5, 2.8), layout="constrained")
    images = {"Truth": truth, "Uncorrected": still, "Solved": corrected}
    for axes, (name, x) in zip(figure.subplots(1, 3), images.items(), strict=True):
        error = np.linalg.norm(x - truth) / np.linalg.norm(truth)
        title = f"{name}: error {error:.1%}" if error else name
        if error:
            print(title)
        axes.imshow(abs(x), cmap="gray", vmin=0, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(picture, dpi=80)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])

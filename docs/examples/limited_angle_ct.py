"""An acrylic disc with holes, from a measured fan-beam scan that covers only 60 degrees.

    python limited_angle_ct.py FOLDER [PICTURE.png]

The folder holds `scan.mat`, a limited-angle scan of the Helsinki Tomography Challenge 2022, and
`segmented.png`, the segmentation of its full scan. That is used only to score the result.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imread
from scipy import io, ndimage

import cel

SHAPE = (256, 256)  # Half the challenge's resolution, so bins are averaged in pairs too.


def load(path: Path) -> tuple[np.ndarray, cel.ct.Fan, float]:
    """The sinogram, its geometry and the side of a pixel, in millimetres."""
    scan = io.loadmat(path, simplify_cells=True)["CtDataLimited"]
    setup, sinogram = scan["parameters"], scan["sinogram"][:, ::-1]
    sinogram = (sinogram[:, ::2] + sinogram[:, 1::2]) / 2
    pixel = 2 * setup["effectivePixelSizePost"]
    beam = cel.ct.Fan(
        np.pi - np.radians(setup["angles"]),
        sinogram.shape[1],
        source=setup["distanceSourceOrigin"],
        detector=setup["distanceSourceDetector"] - setup["distanceSourceOrigin"],
        spacing=2 * setup["pixelSizePost"],
        pixel=pixel,
    )
    return sinogram, beam, pixel


def fit_disc(sinogram: np.ndarray, beam: cel.ct.Fan, pixel: float) -> tuple[np.ndarray, np.ndarray]:
    """The disc without its holes, and a first estimate of each ray's path through acrylic."""
    centre = cel.variable("centre", (2, 1, 1), np.float32)
    radius = cel.variable("radius", (), np.float32)
    curve = cel.variable("curve", (2,), np.float32)
    grid = np.indices(SHAPE) - (SHAPE[0] - 1) / 2
    disc = cel.clip(radius - cel.norm(grid - centre, axis=0) + 0.5, 0, 1)
    lengths = curve[0] * sinogram + curve[1] * sinogram**2  # Undoes beam hardening.

    # Rays near the rim meet no hole, and a hole can only shorten the others.
    rim = ~ndimage.binary_erosion(sinogram > 0.1, np.ones((1, 31)))
    excess = cel.ct.project(disc, beam) - lengths
    f = cel.norm2(rim * excess) + cel.norm2(cel.minimum(excess, 0))
    start = {"centre": np.zeros(centre.shape), "radius": 35 / pixel, "curve": [25, 0]}
    found = cel.minimize(f, start).x
    return (
        cel.evaluate(disc, centre=found["centre"], radius=found["radius"]),
        cel.evaluate(lengths, curve=found["curve"]),
    )


def reconstruct(sinogram: np.ndarray, beam: cel.ct.Fan, pixel: float) -> np.ndarray:
    """The fraction of acrylic in each pixel."""
    disc, lengths = fit_disc(sinogram, beam, pixel)
    x = cel.variable("x", SHAPE, np.float32)
    objective = cel.compile(
        cel.norm2(cel.ct.project(x, beam) - cel.parameter("lengths", lengths))
        + cel.penalties.total_variation(x, epsilon=0.02)
        + cel.parameter("binary", 0.0) * cel.sum(x * (1 - x))
    )
    powers = np.polynomial.polynomial.polyvander(sinogram, 3)
    image = disc
    # The last term favours air or acrylic. It is concave, so it comes in by steps.
    for binary in (0, 0.3, 0.3, 0.3):
        objective.bind(binary=binary, lengths=lengths)
        image = cel.minimize(objective, image, bounds={"x": (0, disc)}, max_iterations=150).x["x"]
        # With the holes known, every ray can calibrate the beam hardening.
        paths = cel.evaluate(cel.ct.project(disc * (image > disc / 2), beam))
        lengths = powers @ np.linalg.lstsq(powers.reshape(-1, 4), paths.ravel())[0]
    return image


def main(folder: str, picture: str = "limited_angle_ct.png") -> np.ndarray:
    sinogram, beam, pixel = load(Path(folder, "scan.mat"))
    reference = imread(Path(folder, "segmented.png")) > 0.5
    image = reconstruct(sinogram, beam, pixel)
    segmented = ndimage.zoom(image, 2, order=1, mode="nearest", grid_mode=True) > 0.5
    # For two binary images, Pearson's correlation is Matthews's.
    score = np.corrcoef(segmented.ravel(), reference.ravel())[0, 1]
    print(f"Matthews correlation: {score:.4f}")

    panels = {
        "Filtered back-projection": cel.evaluate(cel.ct.fbp(sinogram, beam, SHAPE, "hann")),
        "Solved": image,
        f"Segmented: correlation {score:.3f}": segmented,
    }
    figure = Figure(figsize=(7.5, 2.8), layout="constrained")
    for axes, (title, panel) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(panel, cmap="gray")
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(picture, dpi=80)
    return segmented


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])

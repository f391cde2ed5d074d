"""SENSE on a spiral scan.

    python spiral.py [PICTURE.png [FOLDER]]

With no folder the scan is simulated. A folder holds the 20-coil phantom scan of OCTOPUS, as
`kspace.mat` and `trajectory.npy`, and its coil maps as BART's `maps.cfl`.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.io import loadmat

import cel


def load(folder: Path) -> tuple[np.ndarray, ...]:
    """Samples (coils, readout, arms), their coordinates, and the maps."""
    samples = loadmat(folder / "kspace.mat")["dat"].transpose(2, 0, 1)
    path = 0.384 * np.load(folder / "trajectory.npy")  # Cycles per metre, times the field of view.
    maps = cel.io.load(folder / "maps.cfl")[:, :, 0].transpose(2, 0, 1)
    return samples / abs(samples).max(), np.stack([path.real, path.imag], -1), maps


def simulate(side: int = 96, arms: int = 8) -> tuple[np.ndarray, ...]:
    """The same for a disc with holes, by the direct sum, with half the arms that one coil needs."""
    time = np.linspace(0, 1, 8 * side)[:, None] ** 0.6
    path = side / 2 * time * np.exp(2j * np.pi * (side / 4 * time + np.arange(arms)) / arms)
    k = np.stack([path.real, path.imag], -1)
    axis = (np.arange(side) - side // 2) / side
    z = axis[:, None] + 1j * axis
    image = 1.0 * (abs(z) < 0.42)
    for i in range(7):
        image[abs(z - 0.25 * np.exp(0.9j * i)) < 0.02 + 0.01 * i] = 0.2
    maps = 1 / (z - 0.8 * np.exp(2j * np.pi * np.arange(8) / 8)[:, None, None])
    maps *= (abs(z) < 0.48) / np.linalg.norm(maps, axis=0)
    down, across = np.exp(-2j * np.pi * np.moveaxis(k, -1, 0)[..., None] * axis)
    return np.einsum("sai,cij,saj->csa", down, maps * image, across, optimize=True) / side, k, maps


def reconstruct(samples: np.ndarray, k: np.ndarray, maps: np.ndarray) -> dict[str, np.ndarray]:
    x = cel.variable("x", maps.shape[1:], np.complex64)
    model = cel.nufft(maps * x, k)
    result = cel.minimize(cel.norm2(model - samples) + 0.01 * cel.norm2(x), np.zeros(x.shape))
    print(f"f = {result.fun:.8g} after {result.nit} iterations: {result.message}")
    gridded = cel.adjoint(model, x, cel.density_compensation(k, x.shape) * samples)
    return {"Gridded": cel.evaluate(gridded), "Solved": result.x["x"]}


def main(picture: str = "spiral.png", folder: str | None = None) -> None:
    samples, k, maps = load(Path(folder)) if folder else simulate()
    figure = Figure(figsize=(7.5, 2.8), layout="constrained")
    plot, *panels = figure.subplots(1, 3, subplot_kw={"xticks": [], "yticks": []})
    plot.plot(k[..., 1], k[..., 0], color="0.75", linewidth=0.5)
    plot.plot(k[:, 0, 1], k[:, 0, 0])
    plot.set(title=f"{k.shape[1]} arms", aspect=1)
    for axes, (title, x) in zip(panels, reconstruct(samples, k, maps).items(), strict=True):
        axes.imshow(abs(x), cmap="gray")
        axes.set_title(title)
    figure.savefig(picture, dpi=80)


if __name__ == "__main__":
    if len(sys.argv) > 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])

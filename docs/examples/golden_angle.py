"""Dynamic MRI from golden-angle spokes, with total variation along time.

    python golden_angle.py [PICTURE.png]

The scan is simulated: contrast agent passes through three discs in a body, and each frame gets a
few spokes. A disc's Fourier transform is known, so the samples come from no grid.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.special import j1

import cel

# Row, column and radius in fields of view, and the time of the peak. The first is the body.
DISCS = np.array(
    [[0, 0, 0.42, 1], [-0.15, -0.15, 0.1, 0.2], [-0.1, 0.18, 0.08, 0.35], [0.18, 0, 0.12, 0.6]]
)
# Each coil's map is a wave with these cycles across the field of view, so it shifts k-space.
COILS = 0.7 * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])


def simulate(side: int, frames: int, spokes: int) -> tuple[np.ndarray, ...]:
    """Samples (frames, coils, spokes, readout), their coordinates, the maps and the true frames."""
    angles = np.arange(frames * spokes).reshape(frames, spokes, 1) * np.pi * (5**0.5 - 1) / 2
    radii = np.arange(-side, side) / 2
    k = np.stack([radii * np.cos(angles), radii * np.sin(angles)], -1)
    grid = (np.stack(np.indices((side, side)), -1) - side // 2) / side
    maps = np.exp(2j * np.pi * np.einsum("cd,ijd->cij", COILS, grid)) / 2

    samples, truth = 0, 0
    shifted = k[:, None] - COILS[:, None, None]
    for *centre, radius, peak in DISCS:
        time = np.linspace(0, 1, frames)[:, None, None] / peak
        level = 0.3 + 0.1 * time if peak == 1 else 0.7 * time**3 * np.exp(3 - 3 * time)
        reach = np.linalg.norm(shifted, axis=-1)
        spectrum = side * radius * j1(2 * np.pi * radius * reach) / reach
        samples += level[..., None] * spectrum * np.exp(-2j * np.pi * shifted @ centre) / 2
        truth += level * np.clip(
            (radius - np.linalg.norm(grid - centre, axis=-1)) * side + 0.5, 0, 1
        )
    noise = np.random.default_rng(0).normal(0, 0.01, (2, *samples.shape))
    return samples + noise[0] + 1j * noise[1], k, maps, truth


def reconstruct(samples: np.ndarray, k: np.ndarray, maps: np.ndarray) -> dict[str, np.ndarray]:
    x = cel.variable("x", (len(k), *maps.shape[1:]), np.complex64)
    model = cel.nufft(maps * x[:, None], k, batch=1)  # Each frame has its own spokes.
    weights = cel.density_compensation(k, maps.shape[1:], batch=1)[:, None]
    gridded = cel.evaluate(cel.adjoint(model, x, weights * samples))

    f = (
        cel.norm2(np.sqrt(weights) * (model - samples))
        + 0.01 * cel.penalties.total_variation(x, axes=0)
        + 0.005 * cel.penalties.total_variation(x, axes=(1, 2))
    )
    result = cel.minimize(f, gridded, tolerance=1e-3)
    print(f"f = {result.fun:.6g} after {result.nit} iterations: {result.message}")
    return {"Gridded": gridded, "Solved": result.x["x"]}


def main(picture: str = "golden_angle.png") -> None:
    samples, k, maps, truth = simulate(side=96, frames=24, spokes=8)
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    *panels, plot = figure.subplots(1, 4)
    series = {"Truth": truth, **reconstruct(samples, k, maps)}
    row, column = np.round(96 * (0.5 + DISCS[2, :2])).astype(int)
    for axes, (name, x) in zip(panels, series.items(), strict=True):
        error = np.linalg.norm(x - truth) / np.linalg.norm(truth)
        title = f"{name}: error {error:.1%}" if error else name
        if error:
            print(title)
        axes.imshow(abs(x[7]), cmap="gray", vmin=0, vmax=1.1)
        axes.set(title=title, xticks=[], yticks=[])
        plot.plot(abs(x[:, row, column]), label=name)
    plot.set(title="A pixel of the smallest disc", xlabel="Frame")
    plot.legend(frameon=False, fontsize="small")
    figure.savefig(picture, dpi=80)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])

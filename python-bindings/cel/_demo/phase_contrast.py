"""Blood flow from a phase-contrast MRI scan that measures a quarter of k-space.

Velocity shifts the phase of the image differently in each of four encodings. The model fits the
image and the velocity together, to the samples of all coils, and asks the flow to conserve mass.
`cel demo` runs this script.
"""

import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import DTypeLike

import cel
from cel._demo.simulation import Complex, Problem, Real, generate, velocity_nrmse, zero_filled


def divergence(x: cel.Expression, y: cel.Expression, z: cel.Expression) -> cel.Expression:
    return x[1, 0, 0] - x[-1, 0, 0] + y[0, 1, 0] - y[0, -1, 0] + z[0, 0, 1] - z[0, 0, -1]


def model(scan: Problem, precision: DTypeLike = np.float32) -> cel.Expression:
    shape = scan.sens.shape[1:]
    rho = cel.variable("rho", shape, np.result_type(precision, np.complex64))
    v = cel.variable("v", (3, *shape), precision)

    images = rho * cel.exp(1j * cel.tensordot(scan.encoding, v, 1))
    kspace = cel.ft(scan.sens * images[:, None], axes=(-3, -2, -1))
    return (
        cel.norm2(scan.mask * (kspace - scan.data))
        + cel.parameter("mass", 1.0) * cel.norm2(cel.stencil(divergence, v[0], v[1], v[2]))
        + cel.parameter("smooth", 0.1) * cel.penalties.smoothness(v, axes=(1, 2, 3))
        + cel.parameter("ridge", 0.01) * cel.norm2(rho)
    )


def draw(columns: dict[str, tuple[Complex, Real]], tissue: Real) -> Figure:
    """For each (image, velocity), a slice of the image over the peak speed along that view."""
    figure = Figure(figsize=(11, 7.2), layout="constrained")
    top, bottom = figure.subplots(2, len(columns), subplot_kw={"xticks": [], "yticks": []})
    for above, below, (title, (rho, v)) in zip(top, bottom, columns.items(), strict=True):
        above.set_title(title)
        image = above.imshow(abs(rho[:, rho.shape[1] * 3 // 8]), cmap="gray", vmin=0, vmax=1.1)
        speed = (tissue * np.linalg.norm(v, axis=0)).max(axis=1)
        flow = below.imshow(speed, cmap="inferno", vmin=0, vmax=0.8)
    figure.colorbar(image, ax=top, label="Magnitude, one slice", shrink=0.9)
    figure.colorbar(flow, ax=bottom, label="Peak speed in the body / venc", shrink=0.9)
    figure.suptitle("Phase-contrast angiography from 25% of k-space", fontweight="bold")
    return figure


def reconstruct(size: int, device: str = "cpu") -> Figure:
    print(f"Simulating a scan: {size}^3 voxels, 8 coils, 4 encodings, 25% of k-space")
    scan = generate((size, size, size))
    rho0, v0 = zero_filled(scan)

    started = time.perf_counter()
    objective = cel.compile(model(scan), device=device)
    print(f"Compiled in {time.perf_counter() - started:.1f} s")

    started = time.perf_counter()
    result = cel.minimize(objective, {"rho": rho0, "v": np.zeros_like(v0)}, max_iterations=300)
    seconds = time.perf_counter() - started
    print(f"f = {result.fun:.6g} after {result.nit} iterations, {seconds:.1f} s: {result.message}")

    before, after = velocity_nrmse(scan, v0), velocity_nrmse(scan, result.x["v"])
    print(f"Velocity NRMSE: {after:.3f} solved, {before:.3f} zero-filled")
    columns = {
        "Truth": (scan.rho, scan.velocity),
        f"Zero-filled: velocity error {before:.1%}": (rho0, v0),
        f"Solved: velocity error {after:.1%}": (result.x["rho"], result.x["v"]),
    }
    return draw(columns, abs(np.sign(scan.rho)))


def main(size: int = 48, output: Path = Path("phase_contrast.png")) -> None:
    reconstruct(size).savefig(output, dpi=120)
    print(f"Wrote {output}")


if __name__ == "__main__":
    main()

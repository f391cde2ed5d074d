"""Prints the error of `cel.mri.flow` and of a phase difference, for the table in docs/flow.md.

The penalties' strengths were chosen mostly on other flows. Hill's vortex did shape the unwrapping.
"""

import numpy as np

import cel
from flow_cases import bend, cylinder, grid, hill, pipe, scan


def swirl(position):
    """A jet in a pipe, about a Lamb-Oseen vortex."""
    axis, _, offset = cylinder(position, (-0.4, 1, 0.2))
    r2 = (offset**2).sum(0) + 1e-9
    turning = -np.expm1(-r2 / 0.04) / r2 / 4 * np.cross(axis, offset, axis=0)
    return np.maximum(1 - r2 / 0.3, 0) * (axis * (0.4 + np.exp(-r2 / 0.05)) + turning), r2 < 0.3


def counterflow(position):
    """An artery and a slower vein that touch."""
    artery = pipe(position, 0.3, 4, (0.1, 0.3, 1), centre=(0.3, 0, 0))
    vein = pipe(position, 0.35, 2, (0.1, 0.3, 1), centre=(-0.355, 0, 0))
    return artery[0] - 0.5 * vein[0], artery[1] | vein[1]


def taylor_green(position):
    """It fills the volume."""
    (sx, sy, _), (cx, cy, cz) = np.sin(np.pi * position), np.cos(np.pi * position)
    return np.array([sx * cy * cz, -cx * sy * cz, 0 * cz]), np.ones(cz.shape, bool)


def heartbeat(position):
    """A short systole and a little backflow, around a bend."""
    time = np.arange(12) / 12
    speed = np.exp(-(((time - 0.25) / 0.14) ** 2)) - 0.2 * np.exp(-(((time - 0.55) / 0.1) ** 2))
    velocity, lumen = bend(position)
    return np.multiply.outer(speed + 0.1, velocity), lumen


FLOWS = {
    "Hill's vortex": (hill, (28, 26, 30), "balanced"),
    "A swirling jet": (swirl, (36, 32, 32), "referenced"),
    "Opposed pipes": (counterflow, (40, 28, 16), "referenced"),
    "Taylor-Green vortices": (taylor_green, (20, 20, 20), "balanced"),
    "A bend, 12 phases": (heartbeat, (18, 18, 14), "referenced"),
    "Opposed pipes, through one slice": (counterflow, (64, 48, 1), "through-plane"),
}
CONDITIONS = {
    "Noise 0.02": {},
    "Noise 0.12": {"noise": 0.12},
    "Undersampled": {"noise": 0.03, "fraction": 0.25, "same_lines": False},
    "Aliased": {"noise": 0.04, "peak": 1.6},
    "Dark blood": {"noise": 0.015, "blood": 0.15, "tissue": 1},
    "Filtered": {"noise": 0.04, "window": np.hamming},
}


def main():
    print("| Flow | Voxels | Encoding |", " | ".join(CONDITIONS), "|")
    for seed, (name, (flow, shape, scheme)) in enumerate(FLOWS.items()):
        cells = [name, " x ".join(map(str, shape)), scheme]
        for settings in CONDITIONS.values():
            case = scan(*flow(grid(shape)), scheme=scheme, coils=6, seed=seed, **settings)
            encoding = None if scheme == "through-plane" else scheme
            result = cel.mri.flow(case.kspace, case.maps, venc=1, encoding=encoding)
            ours, plain = map(case.error, (result.x["velocity"], case.phase_difference()))
            cells.append(f"{ours:.3f} ({plain:.3f})")
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()

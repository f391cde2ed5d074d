"""Solves seeded random scans of analytic flows with the defaults, and lists those that miss.

The aim is an error under 0.15, and at most 0.75 of the phase difference's.
"""

import argparse
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

import cel
import flow_cases as cases
from flow_accuracy import counterflow, heartbeat, swirl, taylor_green

FLOWS = {
    "Poiseuille": cases.pipe,
    "power 6": partial(cases.pipe, power=6),
    "slipping": cases.blunt,
    "Womersley": cases.womersley,
    "opposed": counterflow,
    "Beltrami": cases.beltrami,
    "stenosis": cases.stenosis,
    "bend": cases.bend,
    "beating bend": heartbeat,
    "Hill": cases.hill,
    "swirl": swirl,
    "Taylor-Green": taylor_green,
}
THROUGH_A_SLICE = list(FLOWS)[:6]
# Few shapes and numbers of coils, as each is compiled.
GRIDS = [
    ((24, 24, 24), 4),
    ((32, 28, 18), 6),
    ((22, 26, 24), 2),
    ((64, 64, 1), 8),
    ((48, 56, 1), 2),
]
CHOICES = {
    "noise": [0.003, 0.01, 0.02, 0.05, 0.1, 0.15],
    "peak": [0.6, 0.83, 0.95, 1.25, 1.67],
    "fraction": [1, 1, 1, 0.5, 0.33, 0.2],
    "same_lines": [True, False],
    "tissue": [0, 0.2, 0.4, 1],
    "texture": [0, 0.1],
    "extent": [1.2, 4],
}


def trial(seed):
    """Our error, that of the phase difference, and what was drawn."""
    rng = np.random.default_rng(seed)
    shape, coils = GRIDS[seed % len(GRIDS)]
    settings = {name: rng.choice(values).item() for name, values in CHOICES.items()}
    if shape[2] > 1:
        name, encoding = rng.choice(list(FLOWS)), str(rng.choice(["referenced", "balanced"]))
        turn = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    else:
        name, encoding = rng.choice(THROUGH_A_SLICE), None
        turn = Rotation.from_rotvec([0, 0, rng.uniform(0, 2 * np.pi)]).as_matrix()
    zoom = rng.uniform(0.8, 1.25)
    velocity, lumen = FLOWS[name](np.tensordot(turn, cases.grid(shape), 1) / zoom)
    velocity = np.einsum("ji,...jxyz->...ixyz", turn, velocity)
    scheme = encoding or "through-plane"
    scan = cases.scan(velocity, lumen, scheme=scheme, coils=coils, seed=seed, **settings)
    maps = scan.maps if rng.random() < 0.5 else None
    result = cel.mri.flow(scan.kspace, maps, venc=1, encoding=encoding, progress=False)
    drawn = f"{name} {shape} {scheme}, {'true' if maps is not None else 'estimated'} maps"
    errors = map(scan.error, (result.x["velocity"], scan.phase_difference()))
    return *errors, f"{drawn}, {settings}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    misses, errors = 0, []
    for seed in range(options.first, options.first + options.count):
        ours, plain, drawn = trial(seed)
        errors.append(ours)
        if not (ours <= 0.75 * plain and ours < 0.15):
            misses += 1
            print(f"{seed}: {ours:.4f} ({plain:.4f}) {drawn}", flush=True)
    print(f"{misses} of {options.count} miss. The median error is {np.median(errors):.3f}.")


if __name__ == "__main__":
    main()

"""Reconstructs an image of each encoding. They share edges, and differ only where blood moves."""

from typing import NamedTuple

import numpy as np

from ..._compile.fields import CompiledFields
from ..._core.arrays import Array
from ..._core.expression import Expression
from ..._core.leaves import variable
from ..._lang.linear import sum
from .maps import SmoothMaps, coarse_maps
from .measurement import Measurement
from .penalty import AdaptivePenalty, Band, Spread, differences
from .solver import Solver

_ALIASING = 0.1  # A typical size of undersampling artefacts.
_IN_SPACE, _IN_TIME, _SPREAD = 0.4, 0.6, Spread(pooling=0.2)
_CONTRADICTED = 1.05  # Maps are replaced if their residual is this many times that of a fit.


class Denoised(NamedTuple):
    """`noise` includes what the maps cannot explain, as undersampling amplifies that too."""

    images: Array
    noise: float


class Denoiser:
    def __init__(self, scan: Measurement, noise: float, solver: Solver) -> None:
        self._scan, self._noise, self._solver = scan, noise, solver
        self._images = variable("images", scan.zero_filled.shape, np.complex64)
        self._penalty = _penalty(self._images)

    def run(self) -> Denoised:
        """In an undersampled scan, it replaces coarse maps, and wrong ones, by a fit."""
        scan, noise = self._scan, self._noise
        if scan.is_full:
            x, _ = self._rounds({"images": scan.zero_filled}, [noise] * 3, 8)
            return Denoised(x["images"], noise)
        # Aliasing is treated as noise that fades, so that it is not kept as edges.
        fading = np.geomspace(max(noise, _ALIASING), noise, 5).tolist()
        kept, residual = self._rounds({"images": scan.zero_filled}, fading, 16)
        if scan.has_maps and (scan.coil_count == 1 or residual < noise):
            return Denoised(kept["images"], max(noise, residual))
        maps = SmoothMaps(coarse_maps(scan.coil_images(scan.zero_filled.mean(axis=(0, 1)))))
        images = scan.zero_filled * scan.factor_for(maps.on_grid(maps.start))
        x, left = self._rounds({"images": images, "maps": maps.start}, fading, 20, maps)
        if scan.has_maps and residual < _CONTRADICTED * left:
            return Denoised(kept["images"], max(noise, residual))
        return Denoised(x["images"] * scan.replace_maps(maps.on_grid(x["maps"])), max(noise, left))

    def _rounds(
        self,
        x: dict[str, Array],
        levels: list[float],
        iterations: int,
        maps: SmoothMaps | None = None,
    ) -> tuple[dict[str, Array], float]:
        """Renews the weights for each level of noise, unless the residual shows a higher one.

        Also gives the level that the last residual shows.
        """
        misfit = self._scan.misfit(self._images, maps.expression if maps else None)
        penalty = self._penalty.expression + maps.penalty if maps else self._penalty.expression
        objective, measure = self._solver.compile(misfit + penalty), CompiledFields([misfit])
        left = self._noise
        for planned in levels:
            level = max(planned, left)
            objective.bind(**self._penalty.weights({"images": x["images"]}, level))
            if maps:
                objective.bind(**(own := maps.weights(x["images"], level)))
                x = self._solver.solve(objective, x | {"maps": x["maps"] / own["unit"]}, iterations)
                x["maps"] = x["maps"] * own["unit"]
            else:
                x = self._solver.solve(objective, x, iterations)
            if not self._scan.is_full:
                left = self._scan.noise_for(float(measure(x)[0]))
        return x, left


def _penalty(images: Expression) -> AdaptivePenalty:
    count = images.shape[1]
    mean = sum(images, 1)[:, None] / count
    bands = [
        *(Band(d, _IN_SPACE * count / 4, count / 2, _SPREAD) for d in differences(mean, [1])),
        *(Band(d, _IN_SPACE, 1 / 2, _SPREAD) for d in differences(images - mean, [1])),
        *(Band(d, _IN_TIME, 1 / 2, _SPREAD) for d in differences(images, [], time=1)),
    ]
    return AdaptivePenalty(bands)

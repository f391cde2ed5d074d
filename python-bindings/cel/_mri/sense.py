"""SENSE: images from multi-coil k-space."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._compile.devices import read_device
from .._core.arrays import Array, as_array, integer
from .._core.errors import error
from .._solve.minimize import Result
from .centre import amplitude
from .coils import combine, mix
from .espirit import Espirit
from .inputs import (
    BLOCK,
    ITERATIONS,
    check_axes,
    check_maps,
    check_number,
    check_weights,
    unweighted_as_zero,
)
from .measured import check_coverage, without_roundoff
from .model import Problem, Solver
from .regrid import Centre, Regridder
from .sampling import check_is_kspace
from .strength import Ridge, basis_gain, gain, mean_weight, signal_weight
from .trajectories import check_centre, fit_trajectory, space_of, with_components

PENALTIES = {
    "l2": "the image's squared norm",
    "tv": "its total variation",
    "wavelet": "its wavelet coefficients' magnitudes",
    "temporal_tv": "its total variation along frames",
    "joint_wavelet": "its wavelet coefficients' lengths across frames",
    "low_rank": "its blocks' singular values across frames",
}
# `bart pics` ends with a step that puts back what was measured, so a heavy weight costs it little
# detail. The same weights suit a true minimum only if they grow more slowly from here on.
_HEAVY = 0.01


def sense(
    kspace: ArrayLike,
    maps: ArrayLike | None = None,
    *,
    trajectory: ArrayLike | None = None,
    shape: Sequence[int] | None = None,
    l2: float | None = None,
    tv: float | None = None,
    wavelet: float | None = None,
    temporal_tv: float | None = None,
    joint_wavelet: float | None = None,
    low_rank: float | None = None,
    block: int = BLOCK,
    scale: float | None = None,
    frames: bool = False,
    basis: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    noise: ArrayLike | None = None,
    coils: int | None = None,
    crop: float | None = None,
    sets: int | None = None,
    max_iterations: int = ITERATIONS,
    progress: bool = True,
    device: object = "cpu",
) -> Result:
    """Minimizes `|mask * ft(maps * image) - kspace|^2` plus penalties, for `result.x["image"]`.

    `kspace` and `maps` have the shape (coils, *space). The maps default to ESPIRiT's. With a first
    axis of sets they give an image for each. `l2` weighs the image's squared norm, `tv` its total
    variation and `wavelet` the sum of the magnitudes of its wavelet coefficients. With no penalty,
    `l2` is 0.01, or less if the maps are weak. The others are multiplied by `scale`, by
    default the level of bright tissue times the size of the maps, the weights and the basis.
    Without `scale` they also spare the image's smooth phase, and a wavelet weight counts only in
    part beyond 0.01.

    With `frames`, k-space and the image have a first axis of frames, which share the maps.
    `temporal_tv`, `joint_wavelet` and `low_rank`, whose blocks have the side `block`, run along
    it, and imply it. So does `basis`, of shape (frames, coefficients), with which the image holds
    the coefficients instead.

    With a `trajectory`, as `nufft` takes it, k-space is (coils, *samples). Frames may each have
    their own. The image has the `shape` given, or that of the maps, or the least that holds it.

    `weights` multiply the squared residuals, and broadcast to k-space without its coils. `noise`,
    of shape (coils, samples), whitens the coils, and `coils` compresses them to that many. `sets`
    and `crop` are those of `espirit`, but the default crop is lower under a penalty that clears
    the background itself. By default, an object that crosses the grid's faces gets two sets, whose
    images are merged into one. The solve runs on `device`, and the calibration on the CPU.
    """
    solver = Solver(device=read_device(device))
    strengths = l2, tv, wavelet, temporal_tv, joint_wavelet, low_rank
    given = dict(zip(PENALTIES, strengths, strict=True))
    settings = Settings.checked(given, scale, basis, noise, coils, crop, block, sets)
    settings.check_estimating(maps is None)
    frames = frames or settings.joins_frames
    data = check_axes(kspace, ("frames", "coils") if frames else ("coils",), trajectory is not None)
    data = data if frames else data[None]
    known, has_sets = None if maps is None else as_array(maps, "the coil maps"), settings.sets == 2
    path, space = None, data.shape[2:]
    if trajectory is not None:
        path = fit_trajectory(trajectory, data.shape[:1], data.shape[2:])
        space = space_of(path, shape, known, data.shape[1])
        path = with_components(path, len(space))
    elif shape is not None:
        raise error("shape needs a trajectory")
    if known is not None:
        wanted = (data.shape[1], *space)
        has_sets = known.shape[1:] == wanted and known.size > 0
        known = check_maps(known, known.shape if has_sets else wanted).reshape(1, -1, *wanted)
    if weights is not None:
        weights = _fit_weights(weights, data.shape, frames)
        data = unweighted_as_zero(data, weights)
    if path is None:
        data, sizes = without_roundoff(data, len(space))
    else:
        sizes = np.stack([amplitude(frame) for frame in data])
    if not sizes.any():
        raise error("k-space holds only zeros" + ("" if weights is None else " where weighted"))
    paths, regridder = None, Regridder()
    if path is None:
        check_is_kspace(data[0])
        names = [f"frame {i}" if frames else "k-space" for i in range(len(data))]
        check_coverage(sizes, names, joined=settings.joins_frames, fills_in=settings.fills_in)
    else:
        check_centre(path[0], sizes[0])
        paths = list(np.broadcast_to(path, (len(data), *path.shape[1:])))
    centre = regridder.centre(list(data), list(sizes), paths, space)
    section = Section(settings, list(data), centre)
    if known is None:
        section.estimate_maps(settings.espirit(), centre)
    problem = section.problem(data, sizes, known, weights, path, regridder)
    result = solver.solve(problem, max_iterations, progress)
    image = result.x["image"][slice(None) if frames else 0, ...]
    image = image if has_sets else image.squeeze(int(frames))
    return dataclasses.replace(result, x={"image": image})


@dataclasses.dataclass(frozen=True)
class Settings:
    """The arguments of `sense` that all of a scan's slices share."""

    penalties: Mapping[str, float]
    scale: float | None
    basis: Array | None
    noise: ArrayLike | None
    coils: int | None
    crop: float | None
    block: int
    sets: int | None

    @classmethod
    def checked(
        cls,
        penalties: Mapping[str, float | None],
        scale: float | None,
        basis: ArrayLike | None,
        noise: ArrayLike | None,
        coils: int | None,
        crop: float | None,
        block: int,
        sets: int | None,
    ) -> "Settings":
        weights = {name: check_number(x, name) for name, x in penalties.items() if x is not None}
        if scale is not None:
            scale = check_number(scale, "scale", positive=True)
        if basis is not None:
            basis = as_array(basis, "the basis")
            if basis.ndim != 2:
                raise error(f"a basis has the shape (frames, coefficients), not {basis.shape}")
            if not (np.isfinite(basis).all() and basis.any()):
                raise error("the basis holds NaN or infinity, or only zeros")
        block = integer(block, "block", 1)
        sets = None if sets is None else integer(sets, "sets", 1)
        return cls(weights, scale, basis, noise, coils, crop, block, sets)

    def check_estimating(self, estimates: bool) -> None:
        if self.sets not in (None, 1) and not estimates:
            raise error("sets applies to estimated maps; maps that are given bring their own")

    def espirit(self, threads: int | None = None) -> Espirit:
        """A penalty that clears the background has less need of the maps to do so."""
        return Espirit(self.crop, threads, loose=self.is_sparse, sets=self.sets)

    def weighed(self, scale: float) -> dict[str, float]:
        """The penalties' weights in the data's units, for frames that have this `scale`."""
        of_frames = self.scale or scale
        of_coefficients = self.scale or scale * basis_gain(self.basis)
        scales = {"l2": 1, "temporal_tv": of_frames}
        return {name: w * scales.get(name, of_coefficients) for name, w in self.penalties.items()}

    @property
    def is_sparse(self) -> bool:
        return any(self.penalties.get(name) for name in ("tv", "wavelet", "joint_wavelet"))

    @property
    def needs_level(self) -> bool:
        return self.scale is None and bool({*self.penalties} - {"l2"})

    @property
    def excesses(self) -> dict[str, float]:
        """The share of each heavy wavelet weight that is beyond the usual ones."""
        names = ("wavelet", "joint_wavelet") if self.scale is None else ()
        heavy = (name for name in names if self.penalties.get(name, 0) > _HEAVY)
        return {name: 1 - _HEAVY / self.penalties[name] for name in heavy}

    @property
    def fills_in(self) -> bool:
        """Whether a frame takes from the others what it has not measured at all."""
        return self.basis is not None or bool(self.penalties.get("temporal_tv"))

    @property
    def joins_frames(self) -> bool:
        joint = {"temporal_tv", "joint_wavelet", "low_rank"}
        return self.basis is not None or bool(joint & {*self.penalties})


class Section:
    """What the frames of one slice share: the level of its tissue, and its coils."""

    def __init__(self, settings: Settings, frames: Sequence[Array], centre: Centre) -> None:
        """Each frame is (coils, *samples)."""
        self._settings, self._level = settings, centre.level() if settings.needs_level else 0.0
        self._combination = combine(frames, settings.noise, settings.coils)
        self._matrix = None if self._combination is None else self._combination.matrix
        self._estimate: Array | None = None

    def estimate_maps(self, espirit: Espirit, centre: Centre) -> None:
        maps = centre.maps(espirit, self._matrix)
        if self._combination is not None:
            _orthonormalize(maps, self._combination.inverse)
        self._estimate = maps[None]

    def problem(
        self,
        kspace: Array,
        sizes: Array,
        maps: Array | None,
        weights: Array | None,
        trajectory: Array | None,
        regridder: Regridder,
    ) -> Problem:
        """The arrays are as in `Problem`, but in the scan's coils. No maps means the estimate."""
        settings, basis = self._settings, self._settings.basis
        if basis is not None and len(basis) != len(kspace):
            raise error(
                f"a basis of shape {basis.shape} needs {len(basis)} frames, not {len(kspace)}"
            )
        weight = mean_weight(weights, sizes)
        penalties = settings.weighed(self._level * weight * (1 if maps is None else gain(maps)))
        is_estimate, ridge = maps is None, None
        maps = self._estimate if maps is None else mix(self._matrix, maps, 2)
        assert maps is not None
        if not penalties:
            if weights is not None and trajectory is None:  # They may be low where the signal is.
                weight = min(weight, signal_weight(weights, sizes))
            ridge = Ridge(maps, weight, basis)
            penalties["l2"] = ridge.weight
        kspace, phase = mix(self._matrix, kspace, 1), None
        # Frames that are joined, and sets, may each have a phase of their own.
        merges = is_estimate and settings.sets is None and maps.shape[1] > 1
        is_alone = basis is None and len(kspace) == 1 and (merges or maps.shape[1] == 1)
        if settings.scale is None and settings.is_sparse and is_alone:
            paths = None if trajectory is None else [trajectory[0]]
            centre = regridder.centre([kspace[0]], [sizes[0]], paths, maps.shape[3:])
            phase = centre.phase(maps[0, 0])
        return Problem(
            kspace,
            sizes,
            maps,
            penalties,
            weights,
            basis,
            phase,
            settings.excesses,
            trajectory,
            settings.block,
            merges,
            ridge if ridge and ridge.may_fall else None,
        )


def _orthonormalize(maps: Array, inverse: Array) -> None:
    """In place, as seen in the scan's own coils, so that whitening does not shade the image."""
    own = mix(inverse, maps, 1)
    if len(maps) == 2:
        energy = (abs(own[0]) ** 2).sum(0)
        overlap = (own[0].conj() * own[1]).sum(0) / np.where(energy > 0, energy, 1)
        own[1] -= overlap * own[0]
        maps[1] -= overlap * maps[0]
    lengths = np.linalg.norm(own, axis=1, keepdims=True)
    maps *= 1 / np.where(lengths > 0, lengths, 1)


def _fit_weights(value: ArrayLike, shape: tuple[int, ...], frames: bool) -> Array:
    """The samples' weights for k-space of `shape`, (frames, coils, *space), without the coils."""
    weights = check_weights(value)
    wanted, coil = (shape[0], *shape[2:]), 1 - len(shape)
    has_coil = weights.ndim == len(shape) - 1 + frames and weights.shape[coil] == 1
    try:
        return np.broadcast_to(weights.squeeze(coil) if has_coil else weights, wanted)
    except ValueError:
        raise error(
            f"weights of shape {weights.shape} do not broadcast to k-space without its coils, "
            f"of shape {wanted[not frames :]}"
        ) from None

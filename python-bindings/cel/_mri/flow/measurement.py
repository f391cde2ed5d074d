"""A scan's samples and coil maps, laid out for the planner and scaled for the penalties."""

import numpy as np

from ..._compile.density import density_compensation
from ..._compile.fields import evaluate
from ..._core.arrays import Array
from ..._core.errors import error
from ..._core.expression import Expression, Shape
from ..._core.leaves import parameter, variable
from ..._lang.derivatives import adjoint
from ..._lang.linear import ft, ift, norm2, sum
from ..._lang.pointwise import conj
from ..centre import amplitude, check_calibration, has_calibration, steadiest
from ..espirit import Espirit
from ..inputs import memory_order, planner_layout, reorder
from ..trajectories import sampled
from .maps import coarse_maps
from .noise import estimate_noise, noise_along_readouts

_SPACE = (-3, -2, -1)
_DENSITY_STEPS = 10
_LEAST_CENTRE = 4  # Samples a side, for maps that are fitted.


class Measurement:
    """K-space of the axes (phase, encoding, coil, *space), as a function of encoded images.

    Images have the scan's axes of space in `order`, and `unit` takes them to the scan's units.
    Samples are divided by `scale`, and `noise` is their deviation before that. A cell of the grid
    has `noise_share` of it.
    `coverage` is the coils' root sum of squares, at most 1. Unless it `has_maps`, they are coarse.
    """

    noise_share = 1.0

    def __init__(
        self, kspace: Array, coils: Array | None, spacing: Array, noise: float | None
    ) -> None:
        stored = memory_order(kspace, 3)
        data = reorder(kspace, stored)
        self._mask = np.asarray(data.any(axis=2, keepdims=True))
        if not self._mask.any(axis=(2, *_SPACE)).all():
            raise error("an encoding holds only zeros")
        self._layout = planner_layout(self._mask, 3)
        self.order = stored[self._layout]
        self.spacing = spacing[self.order]
        self.is_full = bool(self._mask.all())
        frames = data.reshape(-1, *data.shape[2:])
        if coils is not None:
            coils = reorder(coils, stored)
        elif self.is_full and data.shape[2] > 1:
            pass  # With nothing to unfold, coarse maps do. ESPIRiT's can fail at a face.
        elif has_calibration(sizes := list(map(amplitude, frames))) or data.shape[2] == 1:
            encodings = [e for _, e in np.ndindex(data.shape[:2])]
            chosen = steadiest(sizes, [e == 0 for e in encodings])
            sizes, encodings = [sizes[i] for i in chosen], [encodings[i] for i in chosen]
            (coils,) = Espirit().maps([frames[i] for i in chosen], sizes, encodings)
        else:
            check_calibration(sizes, _LEAST_CENTRE)
        if noise is None:
            noise = estimate_noise(np.ascontiguousarray(data[len(data) // 2], np.complex64))
        self._scale_to(data, coils, noise)

    def _scale_to(self, data: Array, coils: Array | None, noise: float) -> None:
        self._samples = np.ascontiguousarray(data, np.complex64)
        self._kspace = parameter("kspace", self._samples)
        self.coil_count, self.has_maps = data.shape[2], coils is not None
        coils = coarse_maps(self._mean_coil_images()) if coils is None else coils
        norms = np.linalg.norm(coils, axis=0)
        gain = float(norms.max())
        self._set_maps(coils, norms, gain)

        images = self._combine(self._shared())
        magnitude = abs(images).mean(axis=(0, 1))
        if not magnitude.any():
            raise error("the coil maps are 0 wherever the scan has signal")
        self.noise = noise
        self.scale = float(np.percentile(magnitude[magnitude != 0], 99))
        if (clear := magnitude > 4 * self.noise).any():  # Thin vessels may be all that there is.
            self.scale = max(self.scale, float(np.median(magnitude[clear])))
        self.unit: float | Array = self.scale / gain
        self.zero_filled = self._uncover(images / self.scale)

    def _set_maps(self, coils: Array, norms: Array, gain: float | Array) -> None:
        self.coverage = np.asarray(reorder(norms / gain, self._layout), np.float32, order="C")
        self._coils = np.multiply(coils, 1 / gain, dtype=np.complex64, order="C")
        self._maps = parameter("maps", self._coils)

    def replace_maps(self, coils: Array) -> Array:
        """Normalizes them, and gives the factor that this moves into the images.

        `unit` changes so that a result keeps the phase and shading that the old maps would give.
        """
        turn = np.exp(-1j * np.angle(self.factor_for(coils)))
        self.unit = self.unit * turn / np.where(self.coverage > 0, self.coverage, 1)
        norms = np.linalg.norm(coils, axis=0)
        self._set_maps(coils, norms, norms + 1e-30)
        return np.asarray(reorder(norms, self._layout))

    def factor_for(self, coils: Array) -> Array:
        """What to multiply an image by, for these maps to give most nearly the same coil images."""
        overlap = (coils.conj() * self._coils).sum(axis=0)
        return np.asarray(reorder(overlap / ((abs(coils) ** 2).sum(axis=0) + 1e-30), self._layout))

    def coil_images(self, image: Array) -> Array:
        return np.asarray(self._coils * reorder(image, np.argsort(self._layout)))

    def noise_for(self, misfit: float) -> float:
        """The noise in a cell of the grid that would leave this misfit."""
        weights = (self._mask**2).sum(dtype=float) * self.coil_count
        return self.noise_share * float(np.sqrt(misfit / weights))

    def misfit(self, images: Expression, maps: Expression | None = None) -> Expression:
        """The squared residual. Where nothing is missing, it is found without transforms."""
        if self.is_full:
            wanted = parameter("wanted", self.zero_filled)
            return norm2(parameter("coverage", self.coverage) * (images - wanted))
        return norm2(self._residual(images, self._maps if maps is None else maps))

    def unexplained(self) -> float:
        """The part of the squared residual that `misfit` leaves out, as no image changes it."""
        if not self.is_full:
            return 0.0
        total = (abs(self._samples / self.scale) ** 2).sum(dtype=float)
        return max(float(total - (abs(self.coverage * self.zero_filled) ** 2).sum(dtype=float)), 0)

    def restore(self, images: Array) -> Array:
        """Puts back what a penalty has taken from the measured samples, noise included."""
        if self.is_full:
            return self.zero_filled
        residual = self._residual(parameter("images", images), self._maps)
        return np.asarray(images - self._uncover(self._combine(residual)))

    def _residual(self, images: Expression, maps: Expression) -> Expression:
        coil_images = maps * reorder(images, np.argsort(self._layout))[:, :, None]
        predicted = ft(coil_images, _SPACE, centered=True)
        return (predicted - parameter("gain", 1 / self.scale) * self._kspace) * self._mask

    def _combine(self, kspace: Expression) -> Array:
        images = evaluate(sum(conj(self._maps) * ift(kspace, _SPACE, centered=True), 2))
        return np.ascontiguousarray(reorder(images, self._layout))

    def _shared(self) -> Expression:
        """K-space with each gap filled from the cardiac phases that measured it."""
        if self.is_full or len(self._mask) == 1:
            return self._kspace
        shares = ~self._mask / np.maximum(self._mask.sum(axis=0, dtype=np.float32), 1)
        return self._kspace + parameter("shares", shares) * sum(self._kspace, 0)

    def _mean_coil_images(self) -> Array:
        some = slice(1 if self.is_full else None)  # Encodings can cancel in a vessel.
        counts = np.maximum(self._mask[:, some].sum(axis=(0, 1), dtype=np.float32), 1)
        return evaluate(ift(sum(self._kspace[:, some], (0, 1)) / counts, _SPACE, centered=True))

    def _uncover(self, images: Array) -> Array:
        """Undoes the weighting by the coils' summed power."""
        return np.asarray(images / np.maximum(self.coverage, 1e-6) ** 2)


class OffGridMeasurement(Measurement):
    """Samples along a trajectory, of the axes (phase or 1, encoding or 1, *samples, 3).

    They are weighted against their density, so that the misfit is like that of a masked grid.
    """

    def __init__(
        self,
        kspace: Array,
        coils: Array | None,
        spacing: Array,
        noise: float | None,
        trajectory: Array,
        space: Shape,
    ) -> None:
        measured: Array = np.asarray(kspace.any(axis=2))
        if not measured.any(axis=_SPACE).all():
            raise error("an encoding holds only zeros")
        self.order = self._layout = np.arange(3)
        self.spacing, self.is_full, self._space = spacing, False, space
        paths = np.broadcast_to(trajectory, (*measured.shape, 3))
        if coils is None and kspace.shape[2] == 1:
            coils = np.ones((1, *space))
        if noise is None:
            noise = noise_along_readouts(kspace[len(kspace) // 2], paths[len(kspace) // 2])

        self._extents = [n for n in space if n > 1]
        k = trajectory[..., np.array(space) > 1]
        k = k.reshape(*k.shape[:2], -1, len(self._extents))
        self._batch = 0 if (k == k[:1, :1]).all() else 2
        k = k if self._batch else k[0, 0]
        weights = density_compensation(k, self._extents, _DENSITY_STEPS, batch=self._batch)
        weights = (weights * measured.reshape(*measured.shape[:2], -1))[:, :, None]
        self.noise_share = float(np.sqrt((weights**2).sum() / weights.sum()))
        self._mask, self._path = np.sqrt(weights), parameter("trajectory", k)
        self._scale_to(kspace.reshape(*kspace.shape[:3], -1) * self._mask, coils, noise)

    def _predict(self, images: Expression | Array, maps: Expression) -> Expression:
        coil_images = maps * images[:, :, None]
        coil_images = coil_images.reshape(*coil_images.shape[:3], *self._extents)
        return sampled(coil_images, self._path, self._batch) * self._mask

    def _residual(self, images: Expression, maps: Expression) -> Expression:
        return self._predict(images, maps) - parameter("gain", 1 / self.scale) * self._kspace

    def _combine(self, kspace: Expression) -> Array:
        images = variable("unknown", (*kspace.shape[:2], *self._space), np.complex64)
        return np.asarray(evaluate(adjoint(self._predict(images, self._maps), images, kspace)))

    def _mean_coil_images(self) -> Array:
        images = variable("unknown", (self.coil_count, *self._space), np.complex64)
        ones = np.ones((*self._samples.shape[:2], 1, 1, 1), np.float32)
        return np.asarray(evaluate(adjoint(self._predict(ones, images), images, self._kspace)))

    def _shared(self) -> Expression:
        return self._kspace

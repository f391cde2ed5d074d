"""A scan's samples and coil maps, laid out for the planner and scaled for the penalties."""

import numpy as np

from ..._compile.fields import evaluate
from ..._core.arrays import Array
from ..._core.errors import error
from ..._core.expression import Expression
from ..._core.leaves import parameter
from ..._lang.linear import ft, ift, norm2, sum
from ..._lang.pointwise import conj
from ..espirit import espirit
from ..inputs import memory_order, planner_layout, reorder
from .noise import estimate_noise

_SPACE = (-3, -2, -1)


class Measurement:
    """K-space of the axes (phase, encoding, coil, *space), as a function of encoded images.

    Images have the scan's axes of space in `order`, and `unit` takes them to the scan's units.
    Samples are divided by `scale`, and `noise` is their deviation before that.
    `coverage` is the coils' root sum of squares, at most 1.
    """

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
        if coils is None:
            coils = espirit(data.reshape(-1, *data.shape[2:]), frames=True)
        else:
            coils = reorder(coils, stored)
        norms = np.linalg.norm(coils, axis=0)
        gain = float(norms.max())
        self.coverage = np.asarray(reorder(norms, self._layout) / gain, np.float32, order="C")
        self._maps = parameter("maps", np.multiply(coils, 1 / gain, dtype=np.complex64, order="C"))
        self._samples = np.ascontiguousarray(data, np.complex64)
        self._kspace = parameter("kspace", self._samples)
        self.is_full = bool(self._mask.all())

        images = self._combine(self._kspace)
        magnitude = abs(images).mean(axis=(0, 1))
        if not magnitude.any():
            raise error("the coil maps are 0 wherever the scan has signal")
        self.noise = estimate_noise(self._samples[len(data) // 2]) if noise is None else noise
        self.scale = float(np.percentile(magnitude[magnitude != 0], 99))
        if (clear := magnitude > 4 * self.noise).any():  # Thin vessels may be all that there is.
            self.scale = max(self.scale, float(np.median(magnitude[clear])))
        self.unit = self.scale / gain
        self.zero_filled = self._uncover(images / self.scale)

    def misfit(self, images: Expression) -> Expression:
        """The squared residual. Where nothing is missing, it is found without transforms."""
        if self.is_full:
            wanted = parameter("wanted", self.zero_filled)
            return norm2(parameter("coverage", self.coverage) * (images - wanted))
        return norm2(self._residual(images))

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
        return np.asarray(
            images - self._uncover(self._combine(self._residual(parameter("images", images))))
        )

    def _residual(self, images: Expression) -> Expression:
        coil_images = self._maps * reorder(images, np.argsort(self._layout))[:, :, None]
        predicted = ft(coil_images, _SPACE, centered=True)
        return (predicted - parameter("gain", 1 / self.scale) * self._kspace) * self._mask

    def _combine(self, kspace: Expression) -> Array:
        images = evaluate(sum(conj(self._maps) * ift(kspace, _SPACE, centered=True), 2))
        return np.ascontiguousarray(reorder(images, self._layout))

    def _uncover(self, images: Array) -> Array:
        """Undoes the weighting by the coils' summed power."""
        return np.asarray(images / np.maximum(self.coverage, 1e-6) ** 2)

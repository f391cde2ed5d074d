"""Fits one image and a velocity to all encodings at once, under either of two penalties."""

from typing import NamedTuple

import numpy as np
import scipy  # type: ignore[import-untyped]

from ..._api import compile
from ..._core.arrays import Array
from ..._core.expression import Expression
from ..._core.leaves import parameter, variable
from ..._lang.linear import norm2, sum
from ..._lang.penalties import mass_conservation, smoothness
from ..._lang.pointwise import exp, imag, real
from .encoding import Encoding
from .measurement import Measurement
from .penalty import SPACE, AdaptivePenalty, Band, differences, divergence
from .solver import Solver
from .start import Start

# Strengths of the velocity's differences, by their orders along distinct axes of space. Mixed and
# third ones leave a parabolic profile alone. A slice has fewer of them, and no divergence.
_IN_A_VOLUME = {(): 0.02, (1,): 0.02, (1, 1): 0.2, (3,): 0.25}
_IN_A_SLICE = {(): 0.02, (1,): 0.02, (1, 1): 0.4, (3,): 0.5, (2, 1): 0.15}
_ALONG_TIME, _ACROSS_THE_FLOW, _DIVERGENCE = 0.1, 0.2, 0.5
_ANATOMY, _PHASE, _IMAGE_ALONG_TIME = 0.15, 0.4, 1.0
# A wall is one voxel thick, whereas texture is told from noise by its neighbourhood.
_VELOCITY_POOLING, _IMAGE_POOLING = 0.07, 1.0
_BLUR = 1.5  # In voxels, for the image's phase and the flow's direction.


class Weights(NamedTuple):
    mass: float
    smooth: float
    l2: float


class Model:
    """The misfit in the variables `image` and `velocity`, and their values so far.

    The image's smooth phase is taken out, so that its real part is anatomy and its imaginary
    part is small. Each then has its own edges.
    """

    def __init__(
        self, scan: Measurement, encoding: Encoding, start: Start, weights: Weights
    ) -> None:
        self._scan, self._weights, self._spacing = scan, weights, scan.spacing
        self._encoding, self._start = encoding, start
        mean = start.image.mean(axis=(0, 1))
        # Otherwise a bright vessel would pull the phase beside it towards its own.
        blurred = scipy.ndimage.gaussian_filter(mean / (abs(mean) + 0.03), _BLUR)
        self._phase = np.exp(1j * np.angle(blurred))
        self._x = {"image": start.image / self._phase, "velocity": start.velocity}
        self._image = variable("image", start.image.shape, np.complex64)
        self._velocity = variable("velocity", start.velocity.shape, np.float32)
        # A thin slab or one component cannot show what flows in and out of a voxel.
        self._has_mass = start.velocity.shape[1] == 3 and min(start.velocity.shape[2:]) > 2

        offset = np.zeros_like(start.velocity[0]) if start.background is None else start.background
        apparent = self._velocity + parameter("background", offset)
        phases = sum(encoding.moments[..., None, None, None] * apparent[:, None], 2)
        images = self._image * parameter("phase", self._phase) * exp(1j * phases)
        self._base = scan.misfit(images) + parameter("l2", weights.l2) * norm2(self._image)

    def solution(self) -> tuple[Array, Array]:
        """The image and the velocity."""
        # Where the signal and the penalty are both weak, a step can land whole wraps away.
        found, start, encoding = self._x["velocity"], self._start.velocity, self._encoding
        # Air holds only noise and a vessel's ringing, which must not be unwrapped.
        magnitude = abs(self._x["image"])
        is_clear = magnitude > 0.2 * scipy.ndimage.maximum_filter(magnitude, 3, axes=SPACE)
        is_clear &= magnitude > 1.5 * self._scan.noise / self._scan.scale
        start = start * (is_clear & (np.linalg.norm(start, axis=1, keepdims=True) > 0.5))
        near = start + encoding.wrap(found - start)
        velocity = np.where((near**2 - found**2).sum(axis=1, keepdims=True) < 0, near, found)
        image = self._x["image"] * self._phase * encoding.phasors(found - velocity)[:, :1]
        return image, velocity

    def fit_quadratic(self, solver: Solver) -> None:
        """Pavlin and Anand's model, in which nothing flows outside the grid."""
        v = self._velocity
        roughness = smoothness(v, [axis for axis in SPACE if v.shape[axis] > 1])
        f = self._base + parameter("smooth", self._weights.smooth) * roughness
        if self._has_mass:
            flux = v * (self._spacing.min() / self._spacing).reshape(3, 1, 1, 1)
            f = f + parameter("mass", self._weights.mass) * mass_conservation(flux.swapaxes(0, 1))
        self._x = solver.solve(compile(f), self._x)

    def fit_adaptive(self, solver: Solver, noise: float) -> None:
        has_direction = self._velocity.shape[1] > 1
        direction = parameter("direction", np.zeros(self._velocity.shape, np.float32))
        penalty = AdaptivePenalty(self._bands(direction if has_direction else None))
        objective = compile(self._base + penalty.expression)
        rounds, iterations = (5, 10) if self._scan.is_full else (8, 20)
        for limit in [*[iterations] * (rounds - 1), None]:
            known = {"direction": _direction(self._x["velocity"])} if has_direction else {}
            objective.bind(**penalty.weights(self._x, noise, **known), **known)
            self._x = solver.solve(objective, self._x, limit)

    def _bands(self, direction: Expression | None) -> list[Band]:
        v, image, (mass, smooth, _) = self._velocity, self._image, self._weights
        table = _IN_A_VOLUME if min(v.shape[2:]) > 2 else _IN_A_SLICE
        of_velocity = [(d, table[orders]) for orders in table for d in differences(v, orders)]
        in_time = [*differences(v, [], time=2), *differences(v, [1], time=1)]
        of_velocity += [(d, _ALONG_TIME) for d in in_time]
        if direction is not None:
            of_velocity.append((v - direction * sum(direction * v, 1)[:, None], _ACROSS_THE_FLOW))
        of_image = [
            *((d, _ANATOMY) for d in differences(real(image), [1])),
            *((d, _PHASE) for d in differences(imag(image), [1])),
            *((d, _IMAGE_ALONG_TIME) for d in differences(image, [], time=1)),
        ]
        bands = [Band(d, smooth * s, np.pi**2, _VELOCITY_POOLING) for d, s in of_velocity]
        bands += [Band(d, smooth * s, v.shape[1] + 1, _IMAGE_POOLING) for d, s in of_image]
        if self._has_mass:
            sources = divergence(v, self._spacing)
            bands.append(Band(sources, mass * _DIVERGENCE, np.pi**2, _VELOCITY_POOLING))
        return bands


def _direction(velocity: Array) -> Array:
    """Unit vectors along the local mean of the flow, which turns more slowly than it speeds up."""
    mean = scipy.ndimage.gaussian_filter(velocity, _BLUR, axes=SPACE)
    return np.asarray(mean / np.maximum(np.linalg.norm(mean, axis=1, keepdims=True), 1e-9))

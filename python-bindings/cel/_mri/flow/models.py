"""Fits one image and a velocity to all encodings at once, under either of two penalties."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
import scipy  # type: ignore[import-untyped]

from ..._core.arrays import Array
from ..._core.expression import Expression
from ..._core.leaves import parameter, variable
from ..._lang.linear import norm2, sum
from ..._lang.penalties import mass_conservation, smoothness
from ..._lang.pointwise import exp, imag, real
from .encoding import Encoding
from .measurement import Measurement
from .penalty import SPACE, AdaptivePenalty, Band, Spread, differences, divergence
from .phase import smooth_phase
from .solver import Solver
from .start import Start

# Strengths of the velocity's differences, by their orders along distinct axes of space. Mixed and
# third ones leave a parabolic profile alone. A slice has fewer of them, and no divergence.
_IN_A_VOLUME = {(1,): 0.015, (1, 1): 0.22, (3,): 0.25, (1, 1, 1): 0.5}
_IN_A_SLICE = {(1,): 0.025, (1, 1): 0.45, (3,): 0.9, (2, 1): 0.2}
_SPEED, _ALONG_TIME, _ACROSS_THE_FLOW, _DIVERGENCE = 0.035, 0.12, 0.35, 0.65
# From a flow that is this many times the noise to one that is that many, those strengths rise by
# these factors: a penalty can be firmer where signal is easier to tell from noise.
_FAINT, _CLEAR, _FIRMER, _FIRMER_ACROSS = 1.5, 30, 2, 2.5
_SHARE_IF_UNDERSAMPLED = 0.35  # Of that ratio.
# Where something moves, this difference in the magnitude's logarithm halves the velocity's weight.
_WALL, _MOVING = 0.11, 0.4
_ANATOMY, _PHASE, _IMAGE_ALONG_TIME = 0.15, 0.5, 1.0
# A wall is one voxel thick, whereas texture and swirl are told from noise by their neighbourhood.
_OF_VELOCITY = Spread(pooling=0.1, floor=0.02, root=0.3, ceiling=30)
_OF_SWIRL, _OF_IMAGE = Spread(pooling=1, floor=0.02, root=0.3), Spread(pooling=1, floor=0.04)
_SPEED_BLUR, _DIRECTION_BLUR = 1, 1.5  # In voxels.
_LEAST_CURVATURE = 0.02  # Bounds the steps in air, where a bright voxel has π².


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
        self._phase = smooth_phase(start.image.mean(axis=(0, 1)))
        self._x = {"image": start.image / self._phase, "velocity": start.velocity}
        self._image = variable("image", start.image.shape, np.complex64)
        self._ones = np.ones(start.image.shape, np.float32)
        self._velocity = variable("velocity", start.velocity.shape, np.float32)
        self._velocity *= parameter("unit", self._ones)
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
        self._x = solver.solve(solver.compile(f), self._x)

    def fit_adaptive(self, solver: Solver, noise: float) -> None:
        of_velocity = self._velocity_bands(self._clarity(noise))
        penalty = AdaptivePenalty(of_velocity + self._image_bands())
        objective = solver.compile(self._base + penalty.expression)
        rounds, iterations = (5, 10) if self._scan.is_full else (8, 20)
        for limit in [*[iterations] * (rounds - 1), None]:
            velocity, signal = self._x["velocity"], abs(self._x["image"]) * self._scan.coverage
            mean, speed = _local_mean(velocity)
            known = {"direction": _direction(velocity, mean)} if velocity.shape[1] > 1 else {}
            walls = {
                "anatomy": np.log(signal + 2 * noise) / _WALL,
                "moving": speed / np.hypot(speed, _MOVING * noise),
            }
            weights = penalty.weights(self._x, noise, unit=self._ones, **walls, **known)
            unit = _unit(signal, list(weights.values())[: len(of_velocity)])
            objective.bind(**weights, **known, unit=unit)
            self._x = solver.solve(objective, self._x | {"velocity": velocity / unit}, limit)
            self._x["velocity"] = self._x["velocity"] * unit

    def _clarity(self, noise: float) -> float:
        """Rises from -1/2 for a flow that is faint to 1/2 for one that is clear."""
        power = (_local_mean(self._start.velocity)[1] * abs(self._start.image)).astype(float) ** 2
        typical = np.sqrt((power**2).sum() / (power.sum() + 1e-30))
        ratio = typical / noise * (1 if self._scan.is_full else _SHARE_IF_UNDERSAMPLED)
        return float(np.interp(np.log(ratio + 1e-9), np.log([_FAINT, _CLEAR]), [-0.5, 0.5]))

    def _velocity_bands(self, clarity: float) -> list[Band]:
        v = self._velocity
        mass, smooth = (weight * _FIRMER**clarity for weight in self._weights[:2])

        def band(field: Expression, strength: float, edges: Expression | None = None) -> Band:
            return Band(field, strength, np.pi**2, _OF_VELOCITY, edges)

        anatomy, moving = parameter("anatomy", self._ones), parameter("moving", self._ones)
        bands = [band(v, smooth * _SPEED)]
        for orders, strength in (_IN_A_VOLUME if min(v.shape[2:]) > 2 else _IN_A_SLICE).items():
            pairs = zip(differences(v, orders), differences(anatomy, orders), strict=True)
            bands += [band(d, smooth * strength, moving * edges) for d, edges in pairs]
        in_time = [*differences(v, [], time=2), *differences(v, [1], time=1)]
        bands += [band(d, smooth * _ALONG_TIME) for d in in_time]
        if v.shape[1] > 1:
            direction = parameter("direction", np.zeros(v.shape, np.float32))
            across = v - direction * sum(direction * v, 1)[:, None]
            strength = smooth * _ACROSS_THE_FLOW * _FIRMER_ACROSS**clarity
            bands.append(Band(across, strength, np.pi**2, _OF_SWIRL))
        if self._has_mass:
            bands.append(band(divergence(v, self._spacing), mass * _DIVERGENCE))
        return bands

    def _image_bands(self) -> list[Band]:
        image, sensitivity = self._image, len(self._encoding.moments)
        fields = [
            *((d, _ANATOMY) for d in differences(real(image), [1])),
            *((d, _PHASE) for d in differences(imag(image), [1])),
            *((d, _IMAGE_ALONG_TIME) for d in differences(image, [], time=1)),
        ]
        return [Band(d, self._weights.smooth * s, sensitivity, _OF_IMAGE) for d, s in fields]


def _unit(signal: Array, weights: list[Array]) -> Array:
    """A unit of velocity for each voxel, in which all have about the same curvature.

    Dark blood has a tiny share of that of the tissue around it, and would otherwise hardly move.
    """
    stiffness = functools.reduce(np.add, map(np.square, weights))
    stiffness = scipy.ndimage.gaussian_filter(stiffness, 0.7, axes=SPACE)  # The filters' reach.
    return np.asarray(((np.pi * signal) ** 2 + stiffness + _LEAST_CURVATURE) ** -0.5, np.float32)


def _local_mean(velocity: Array) -> tuple[Array, Array]:
    """The flow's local mean, and its speed."""
    mean = scipy.ndimage.gaussian_filter(velocity, _SPEED_BLUR, axes=SPACE)
    return mean, np.linalg.norm(mean, axis=1, keepdims=True)


def _direction(velocity: Array, mean: Array) -> Array:
    """The principal axis of the velocities nearby, in which opposed streams do not cancel."""
    tensor = {
        (i, j): scipy.ndimage.gaussian_filter(
            velocity[:, i] * velocity[:, j], _DIRECTION_BLUR, axes=(1, 2, 3)
        )
        for i, j in itertools.combinations_with_replacement(range(3), 2)
    }
    axis = mean
    for _ in range(3):
        rows = ([tensor[min(i, j), max(i, j)] * axis[:, j] for j in range(3)] for i in range(3))
        axis = np.stack([x + y + z for x, y, z in rows], axis=1)
        axis /= np.linalg.norm(axis, axis=1, keepdims=True) + 1e-15
    return axis

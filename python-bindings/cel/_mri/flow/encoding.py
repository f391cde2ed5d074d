"""How velocity becomes phase, and which velocities a scheme cannot tell apart."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from ..._core.arrays import Array
from ..._core.errors import error

# Radians for each venc of velocity, by the number of encodings. All alias at venc along an axis.
SCHEMES = {
    "balanced": {
        2: np.pi / 2 * np.array([[-1], [1]]),
        4: np.pi / 2 * np.array([[-1, -1, -1], [1, 1, -1], [1, -1, 1], [-1, 1, 1]]),
    },
    "referenced": {2: np.pi * np.eye(2, 1, -1), 4: np.pi * np.eye(4, 3, -1)},
}


@dataclass(frozen=True)
class Encoding:
    """A wrap is a change of velocity that the image's phase can make up for.

    Wraps form a lattice: even multiples of venc in every component or, if the lattice is
    `body_centred`, also odd multiples in all of them at once.
    """

    moments: Array
    body_centred: bool

    @classmethod
    def named(cls, name: object, count: int) -> "Encoding":
        if name is None and count == 2:
            name = "referenced"  # The two schemes differ only in the phase of the image.
        if not (isinstance(name, str) and name in SCHEMES):
            raise error(f"the encoding is {' or '.join(map(repr, SCHEMES))}, not {name!r}")
        return cls(SCHEMES[name][count], (name, count) == ("balanced", 4))

    def reordered(self, order: Array) -> "Encoding":
        """For the axes of space in another order."""
        return self if len(self.moments) == 2 else replace(self, moments=self.moments[:, order])

    def phasors(self, velocity: Array) -> Array:
        return np.asarray(np.exp(1j * _apply(self.moments, velocity)))

    def decode(self, images: Array) -> Array:
        """The slowest velocity that explains each voxel's phase differences."""
        differences = np.angle(images[:, 1:] * images[:, :1].conj())
        return self.wrap(_apply(np.linalg.inv(self.moments[1:] - self.moments[0]), differences))

    def image(self, images: Array, velocity: Array) -> Array:
        """The one image that best explains the encoded ones, at this velocity."""
        return np.asarray((images * self.phasors(velocity).conj()).mean(axis=1, keepdims=True))

    def wrap(self, velocity: Array) -> Array:
        """The slowest velocity that differs from this one by a wrap."""
        even = velocity - 2 * np.round(velocity / 2)
        if not self.body_centred:
            return np.asarray(even)
        is_nearer = abs(even).sum(axis=1, keepdims=True) <= 1.5
        return np.where(is_nearer, even, even - np.copysign(1, even))

    def shortest_wraps(self) -> Array:
        along_axes = 2 * np.eye(self.moments.shape[1])
        corners = list(itertools.product((1, -1), repeat=3)) if self.body_centred else []
        return np.array([*corners, *along_axes, *-along_axes], np.float32)

    def nearby_wraps(self) -> Array:
        """Those of at most one turn in each component."""
        even = itertools.product((-2, 0, 2), repeat=self.moments.shape[1])
        return np.unique([*even, *self.shortest_wraps()], axis=0).astype(np.float32)


def _apply(matrix: Array, field: Array) -> Array:
    return np.asarray(np.einsum("ij,tj...->ti...", matrix.astype(np.float32), field))

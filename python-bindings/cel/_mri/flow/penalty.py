"""Squared differences, with weights that adapt to the solution and so keep its edges.

Each filter's output is taken as Gaussian, with the local variance that it has in the last
estimate. Against noise of variance s², its weight is then s² over that variance. The weights
follow from the noise alone, are large where a field is smooth, and vanish across a wall.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..._compile.fields import CompiledFields
from ..._core.arrays import Array
from ..._core.expression import Expression
from ..._core.leaves import parameter
from ..._lang.linear import norm2
from ..._lang.pointwise import sqrt
from ..._lang.stencil import stencil

SPACE = (2, 3, 4)


class Spread(NamedTuple):
    """How a local variance follows from the squares of an estimate, in units of the noise's.

    `pooling` is the neighbours' part in it. Each counts for at most `ceiling`, so that a wall
    need not spread to them. A penalty shrinks what is near the noise, and would then grow and erase
    it; `root` times the square root makes up for that. `floor` bounds the condition number.
    """

    pooling: float
    floor: float = 0.05
    root: float = 0
    ceiling: float = math.inf

    def of(self, squares: Expression) -> Expression:
        capped = squares if self.ceiling == math.inf else squares / (1 + squares / self.ceiling)
        local = (1 - self.pooling) * squares + self.pooling * _blur(capped) + self.floor
        return local + self.root * sqrt(squares) if self.root else local


class Band(NamedTuple):
    """A filtered field, whose components share a weight.

    `sensitivity` is the data's curvature in that field at a bright voxel. `edges` is the same
    filter's output on a known image. Where that is large against 1, the field may have an edge too.
    """

    field: Expression
    strength: float
    sensitivity: float
    spread: Spread
    edges: Expression | None = None


class AdaptivePenalty:
    """`expression` is the penalty, and `weights` gives the values of its parameters."""

    def __init__(self, bands: Sequence[Band]) -> None:
        self._names = [f"weight {i}" for i in range(len(bands))]
        variance = parameter("variance", 1.0)
        terms, weights = [], []
        for name, band in zip(self._names, bands, strict=True):
            field, strength, sensitivity, spread, edges = band
            energy = norm2(field, 1)[:, None] / field.shape[1]
            local = spread.of(energy * (sensitivity / variance)) / sensitivity
            scale = parameter(f"strength of {name}", strength)  # A new one compiles nothing.
            weights.append(sqrt(scale / (local if edges is None else local * (1 + edges**2))))
            terms.append(norm2(parameter(name, np.zeros(energy.shape, np.float32)) * field))
        self.expression = sum(terms[1:], terms[0])
        self._weights = CompiledFields(weights)

    def weights(self, x: Mapping[str, Array], noise: float, **known: Array) -> dict[str, Array]:
        """In the bands' order, for the estimate `x` and the values of any parameters in them."""
        self._weights.bind({"variance": np.array(noise**2 / 2), **known})
        return dict(zip(self._names, self._weights(x), strict=True))


def differences(x: Expression, orders: Sequence[int], time: int = 0) -> Iterator[Expression]:
    """Each difference that has these orders along distinct axes of space, and one along time.

    Each has unit norm, and is 0 where it would leave the grid, so flow may cross a face.
    """
    padded = [*orders, *[0] * (len(SPACE) - len(orders))]
    for space in sorted(set(itertools.permutations(padded)), reverse=True):
        along = (time, 0, *space)
        if all(order < n for order, n in zip(along, x.shape, strict=True)):
            kernel = functools.reduce(np.multiply.outer, map(_binomial, along))
            yield _filter(x, kernel / np.linalg.norm(kernel), "interior")


def divergence(velocity: Expression, spacing: Array) -> Expression:
    """By central differences, inside the grid, and with unit norm."""
    scales: list[float] = (1 / spacing / (np.linalg.norm(1 / spacing) * 2**0.5)).tolist()

    def total(x: Expression, y: Expression, z: Expression) -> Expression:
        steps = x[1, 0, 0] - x[-1, 0, 0], y[0, 1, 0] - y[0, -1, 0], z[0, 0, 1] - z[0, 0, -1]
        return scales[0] * steps[0] + scales[1] * steps[1] + scales[2] * steps[2]

    return stencil(total, *(velocity[:, k : k + 1] for k in range(3)), boundary="interior")


def _binomial(order: int) -> Array:
    return np.array([(-1.0) ** k * math.comb(order, k) for k in range(order + 1)])


def _blur(x: Expression) -> Expression:
    for axis in (a for a in SPACE if x.shape[a] > 1):
        shape = [3 if a == axis else 1 for a in range(x.ndim)]
        x = _filter(x, np.reshape([0.25, 0.5, 0.25], shape), "clamp")
    return x


def _filter(x: Expression, kernel: Array, boundary: str) -> Expression:
    centre = (np.array(kernel.shape) - 1) // 2

    def apply(u: Expression) -> Expression:
        terms = [float(c) * u[tuple(index - centre)] for index, c in np.ndenumerate(kernel)]
        return sum(terms[1:], terms[0])

    return stencil(apply, x, boundary=boundary)

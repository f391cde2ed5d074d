"""Weights that undo the uneven density of a trajectory."""

import functools
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, integer, integers
from .._core.errors import error
from .._core.expression import Expression
from .._core.leaves import variable
from .._lang.derivatives import adjoint
from .._lang.nufft import check_trajectory, check_units, transform
from .._lang.sampling import coordinate, table
from .fields import CompiledFields

_TOLERANCE = 1e-4


def density_compensation(
    k: ArrayLike, shape: int | Iterable[int], iterations: int = 20, *, batch: int = 0
) -> Array:
    """A weight for each sample of `nufft`, with which its adjoint is close to its inverse.

    `shape` is that of the image. A sample that is alone in its cell has the weight 1. The first
    `batch` axes of `k` are frames, each of which is weighted by itself.
    """
    path, extents = coordinate(k, "the trajectory"), integers(shape, "an extent")
    if isinstance(path, Expression):
        raise error("density_compensation takes a trajectory that is an array, not an expression")
    check_trajectory(path, extents)
    if path.shape[-1] != len(extents) or min(extents) < 1:
        raise error(f"a trajectory of shape {path.shape} does not fit an image of shape {extents}")
    if (batch := integer(batch, "batch", 0)) > path.ndim - 2 and batch:
        raise error(
            f"batch={batch} leaves no axis of samples in a trajectory of shape {path.shape}; "
            f"expected (*frames, *samples, {len(extents)}), where batch counts the axes of frames"
        )
    check_units(path, extents)

    # The iteration of Pipe and Menon (1999), whose kernel here is the squared overlap of two
    # samples. That is the transform of a triangle over twice the field of view.
    sides = [2 - 2 * abs(np.arange(-n, n, dtype=np.float32)) / n for n in extents]
    triangle = table(functools.reduce(np.multiply.outer, sides))
    lags = variable("lags", (*path.shape[:batch], *triangle.shape), np.complex64)
    weights = variable("weights", path.shape[:-1], np.float32)
    spread = adjoint(transform(lags, 2 * path, _TOLERANCE, batch), lags, weights)
    blur = CompiledFields([transform(triangle * spread, 2 * path, _TOLERANCE, batch).real])
    found: Array = np.ones(weights.shape, np.float32)
    for _ in range(integer(iterations, "iterations", 1)):
        # A sample overlaps itself wholly, whatever the transforms' errors.
        found = found / np.maximum(blur({"weights": found})[0], found)
    return found

"""Checks a reconstruction's arguments, and orders their axes for the planner."""

import math
import numbers
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, as_array, is_ordinary
from .._core.errors import error
from .._core.expression import Expression

_Field = TypeVar("_Field", Array, Expression)


L2, ITERATIONS, BLOCK = 0.01, 300, 8


def check_kspace(value: ArrayLike, leading: tuple[str, ...], off_grid: bool = False) -> Array:
    """K-space with the `leading` axes and then two or three of space, or any of samples."""
    kspace = check_axes(value, leading, off_grid)
    if is_ordinary(kspace):
        return kspace
    if not np.isfinite(kspace).all():
        raise error("k-space holds NaN or infinity")
    if not kspace.any():
        raise error("k-space holds only zeros")
    return kspace


def check_axes(value: ArrayLike, leading: tuple[str, ...], off_grid: bool = False) -> Array:
    kspace = as_array(value, "k-space")
    if not 2 - off_grid <= kspace.ndim - len(leading) <= 3 or not kspace.size:
        axes = ", ".join([*leading, "1 to 3 of samples" if off_grid else "2 or 3 of space"])
        raise error(f"k-space has the axes ({axes}), not shape {kspace.shape}")
    return kspace


def memory_order(data: Array, rank: int) -> Array:
    """The axes of space by falling stride. Solving in that order spares a transposed copy."""
    return np.argsort([-abs(stride) for stride in data.strides[-rank:]], kind="stable")


def planner_layout(mask: Array, rank: int) -> Array:
    """The axes of space with a fully sampled readout first, where the planner will loop over it.

    Variables in any other order would be transposed at each evaluation.
    """
    is_readout = rank == 3 and 1 not in mask.shape[-3:] and (mask == mask[..., :1]).all()
    return np.roll(np.arange(rank), int(is_readout))


def reorder(array: _Field, order: Array) -> _Field:
    """Permutes the last axes."""
    leading: int = array.ndim - len(order)
    return array.transpose([*range(leading), *(order + leading).tolist()])


def check_maps(value: ArrayLike, shape: tuple[int, ...]) -> Array:
    maps = as_array(value, "the coil maps")
    if maps.shape != shape:
        raise error(f"coil maps of shape {maps.shape} do not fit k-space of shape {shape}")
    if not (is_ordinary(maps) or (np.isfinite(maps).all() and maps.any())):
        raise error("the coil maps hold NaN or infinity, or only zeros")
    return maps


def check_number(value: object, what: str, *, positive: bool = False) -> float:
    number = float(value) if isinstance(value, numbers.Real) else math.nan
    if not 0 <= number < math.inf or (positive and not number):
        sign = "positive" if positive else "not negative"
        raise error(f"{what} must be finite and {sign}, not {value}")
    return number


def check_weights(value: ArrayLike) -> Array:
    weights = as_array(value, "the weights")
    if not (np.isfinite(weights).all() and np.isreal(weights).all() and (weights.real >= 0).all()):
        raise error("the weights must be real, finite and not negative")
    if not weights.any():
        raise error("the weights are all 0")
    return weights.real


def unweighted_as_zero(kspace: Array, weights: Array) -> Array:
    """A sample of weight 0 is not measured, so it must not affect the maps or the scale either."""
    if weights.all():
        return kspace
    kept = np.zeros_like(kspace)
    np.copyto(kept, kspace, where=weights[:, None] != 0)
    return kept

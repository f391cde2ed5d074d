"""The volume that flows through a plane."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..._core.arrays import Array, as_array
from ..._core.errors import error
from ..inputs import check_number
from .fit import check_spacing


def flow_rate(
    velocity: ArrayLike,
    point: Sequence[float],
    normal: Sequence[float],
    *,
    voxel_size: Sequence[float],
    radius: float | None = None,
) -> Array:
    """The flow along `normal` through a plane, in mL/s, for cm/s and millimetres.

    `velocity` is as `flow` gives it, and the result has a value for each phase. `point` is in
    voxels, counted from 0. With `radius`, only the disc about that point counts.
    """
    field = as_array(velocity, "the velocity")
    field = field[..., None] if field.ndim == 3 else field
    if field.ndim < 4 or field.shape[-4] not in (1, 3) or field.dtype.kind == "c":
        raise error(f"a velocity is real, of shape (1 or 3, *space), not {np.shape(velocity)}")
    plane = Plane(field.shape[-4:], point, normal, check_spacing(voxel_size), radius)
    return plane.rate(field)


def through_axis(shape: Sequence[int]) -> int:
    """The axis that a lone component points along: a single slice's, and otherwise z."""
    return max((axis for axis in range(3) if shape[axis] == 1), default=2)


class Plane:
    """Where a plane cuts each column of voxels along the axis that it faces most."""

    def __init__(
        self,
        shape: Sequence[int],
        point: Sequence[float],
        normal: Sequence[float],
        spacing: Array,
        radius: float | None,
    ) -> None:
        """`shape` is the velocity's: (components, x, y, z)."""
        components, *shape = shape
        centre, facing = _vector(point, "point"), _vector(normal, "normal")
        if not facing.any():
            raise error("a plane's normal must not be 0")
        self._axes = [through_axis(shape)] if components == 1 else [0, 1, 2]
        if np.delete(facing, self._axes).any():
            name = "xyz"[self._axes[0]]
            raise error(f"only the velocity along {name} was measured, so a plane must face {name}")
        if ((centre < -0.5) | (centre > np.subtract(shape, 0.5))).any():
            shown = ", ".join(f"{x:g}" for x in centre)
            raise error(f"the point ({shown}) is outside the grid of shape {tuple(shape)}")
        reach = math.inf if radius is None else check_number(radius, "radius", positive=True)
        self._normal = facing / math.hypot(*facing)
        slopes = self._normal * spacing
        axis = int(abs(slopes).argmax())

        columns = np.indices([1 if a == axis else n for a, n in enumerate(shape)]).reshape(3, -1)
        offsets = columns.T - centre
        offsets[:, axis] -= (offsets * slopes).sum(axis=1) / slopes[axis]
        depth = centre[axis] + offsets[:, axis]
        inside = abs(depth - (shape[axis] - 1) / 2) <= shape[axis] / 2
        inside &= np.linalg.norm(offsets * spacing, axis=1) <= reach
        if not inside.any():
            raise error(f"a radius of {radius} mm about {tuple(point)} reaches no voxel")
        depth = np.clip(depth[inside], 0, shape[axis] - 1)
        self._below, self._above = columns[:, inside], columns[:, inside]
        self._below[axis], self._above[axis] = np.floor(depth), np.ceil(depth)
        self._fraction = depth % 1
        self._area = spacing.prod() / abs(slopes[axis])

    def rate(self, velocity: Array) -> Array:
        """For a velocity of shape (..., components, x, y, z)."""
        below, above = velocity[..., *self._below], velocity[..., *self._above]
        totals = (below + self._fraction * (above - below)).sum(axis=-1)
        return np.asarray((totals * self._normal[self._axes]).sum(axis=-1) * self._area / 100)


def _vector(value: Sequence[float], what: str) -> Array:
    vector = as_array(value, f"a plane's {what}")
    if vector.shape != (3,) or vector.dtype.kind == "c" or not np.isfinite(vector).all():
        raise error(f"a plane's {what} is three finite numbers, not {value!r}")
    return vector.astype(float)

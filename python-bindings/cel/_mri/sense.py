"""SENSE: one image from multi-coil k-space."""

import dataclasses
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .._expression import Expression
from .._leaves import parameter, variable
from .._linear import ft, norm2
from .._minimize import Result, minimize
from .._penalties import l1, total_variation
from .._shapes import roll, stack
from .._wavelets import dwt
from .espirit import check_kspace, espirit
from .inputs import (
    ITERATIONS,
    L2,
    check_maps,
    check_number,
    memory_order,
    planner_layout,
    reorder,
)

# Between them, these have every pair of parities, and every remainder of 4 along each axis.
_SHIFTS = ((0, 0), (1, 3), (2, 5), (7, 6))


def sense(
    kspace: ArrayLike,
    maps: ArrayLike | None = None,
    *,
    l2: float | None = None,
    tv: float | None = None,
    wavelet: float | None = None,
    max_iterations: int = ITERATIONS,
    progress: bool = True,
) -> Result:
    """Minimizes `|mask * ft(maps * image) - kspace|^2` plus penalties, for `result.x["image"]`.

    `kspace` and `maps` have the shape (coils, *space). The maps default to `espirit(kspace)`.
    `l2` weighs the image's squared norm, `tv` its total variation and `wavelet` the sum of the
    magnitudes of its wavelet coefficients. With none of them, `l2` is 0.01.
    """
    given = {"l2": L2 if l2 is tv is wavelet is None else l2, "tv": tv, "wavelet": wavelet}
    weights = {
        name: check_number(value, name) for name, value in given.items() if value is not None
    }
    data = check_kspace(kspace, ("coils",))
    coils = espirit(data) if maps is None else check_maps(maps, data.shape)
    order = memory_order(data, data.ndim - 1)
    data, coils = reorder(data, order), reorder(coils, order)
    mask = np.asarray(data.any(axis=0))
    layout = planner_layout(mask, mask.ndim)

    image = variable("image", reorder(mask, layout).shape, np.complex64)
    coil_images = parameter("maps", coils) * reorder(image, np.argsort(layout))
    predicted = ft(coil_images, range(1, data.ndim), centered=True)
    f = norm2(mask * (predicted - parameter("kspace", data)))
    for name, weight in weights.items():
        if weight and (name == "l2" or image.size > 1):
            f += parameter(name, weight) * _PENALTIES[name](image)
    start = {"image": np.zeros(image.shape, np.complex64)}
    result = minimize(f, start, max_iterations=max_iterations, progress=progress)
    back = np.argsort(order[layout])
    return dataclasses.replace(result, x={"image": reorder(result.x["image"], back)})


def _long_axes(image: Expression) -> list[int]:
    return [axis for axis, extent in enumerate(image.shape) if extent > 1]


def _variation(image: Expression) -> Expression:
    return total_variation(image, _long_axes(image))


def _sparsity(image: Expression) -> Expression:
    """A plane is cheap enough to average over shifts of the grid, which hides the grid's blocks."""
    axes = _long_axes(image)
    if len(axes) != 2:
        return l1(dwt(image, "db2", levels=3, axes=axes))
    shifted = stack([roll(image, shift, axes) for shift in _SHIFTS])
    return l1(dwt(shifted, "db2", levels=3, axes=[axis + 1 for axis in axes])) / len(_SHIFTS)


_PENALTIES: dict[str, Callable[[Expression], Expression]] = {
    "l2": norm2,
    "tv": _variation,
    "wavelet": _sparsity,
}

"""The models of `cel.mri`, written in the language itself."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, as_array, is_ordinary
from ._errors import error
from ._espirit import check_kspace, espirit
from ._expression import Expression
from ._leaves import parameter, variable
from ._linear import ft, ift, norm2, sum, tensordot
from ._minimize import Result, minimize
from ._objective import evaluate
from ._penalties import l1, mass_conservation, smoothness, total_variation
from ._pointwise import conj, exp
from ._shapes import roll, stack
from ._wavelets import dwt

_Field = TypeVar("_Field", Array, Expression)

L2, MASS, SMOOTH, ITERATIONS = 0.01, 1.0, 0.1, 300
# Radians for each venc of velocity. Both schemes alias at a speed of venc along an axis.
ENCODINGS = {
    "balanced": np.pi / 2 * np.array([[-1, -1, -1], [1, 1, -1], [1, -1, 1], [-1, 1, 1]]),
    "referenced": np.pi * np.eye(4, 3, -1),
}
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
    weights = {name: _number(value, name) for name, value in given.items() if value is not None}
    data = check_kspace(kspace, ("coils",))
    coils = espirit(data) if maps is None else _check_maps(maps, data.shape)
    order = _memory_order(data, data.ndim - 1)
    data, coils = _reorder(data, order), _reorder(coils, order)
    mask = np.asarray(data.any(axis=0))
    layout = _layout(mask, mask.ndim)

    image = variable("image", _reorder(mask, layout).shape, np.complex64)
    coil_images = parameter("maps", coils) * _reorder(image, np.argsort(layout))
    predicted = ft(coil_images, range(1, data.ndim), centered=True)
    f = norm2(mask * (predicted - parameter("kspace", data)))
    for name, weight in weights.items():
        if weight and (name == "l2" or image.size > 1):
            f += parameter(name, weight) * _PENALTIES[name](image)
    start = {"image": np.zeros(image.shape, np.complex64)}
    result = minimize(f, start, max_iterations=max_iterations, progress=progress)
    back = np.argsort(order[layout])
    return dataclasses.replace(result, x={"image": _reorder(result.x["image"], back)})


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


def _memory_order(data: Array, rank: int) -> Array:
    """The axes of space by falling stride. Solving in that order spares a transposed copy."""
    return np.argsort([-abs(stride) for stride in data.strides[-rank:]], kind="stable")


def _layout(mask: Array, rank: int) -> Array:
    """The axes of space with a fully sampled readout first, where the planner will loop over it.

    Variables in any other order would be transposed at each evaluation.
    """
    is_readout = rank == 3 and 1 not in mask.shape[-3:] and (mask == mask[..., :1]).all()
    return np.roll(np.arange(rank), int(is_readout))


def _reorder(array: _Field, order: Array) -> _Field:
    """Permutes the last axes."""
    leading: int = array.ndim - len(order)
    return array.transpose([*range(leading), *(order + leading).tolist()])


def flow(
    kspace: ArrayLike,
    maps: ArrayLike | None = None,
    *,
    venc: float,
    encoding: str,
    voxel_size: Sequence[float] = (1.0, 1.0, 1.0),
    mass: float = MASS,
    smooth: float = SMOOTH,
    l2: float = L2,
    max_iterations: int = ITERATIONS,
    progress: bool = True,
) -> Result:
    """Fits `result.x["image"]` and `result.x["velocity"]` to a four-point phase-contrast scan.

    `kspace` has the shape (4, coils, *space), with three axes of space, and `encoding` is
    "balanced" or "referenced". `velocity[k]` is along axis k of space, in the units of `venc`.
    The weights apply to an image whose bright voxels are 1, and a velocity over `venc`.
    """
    if not (isinstance(encoding, str) and encoding in ENCODINGS):
        raise error(f"the encoding is {' or '.join(map(repr, ENCODINGS))}, not {encoding!r}")
    venc = _number(venc, "venc", positive=True)
    spacing = np.array([_number(d, "a voxel size", positive=True) for d in np.ravel(voxel_size)])
    if len(spacing) != 3:
        raise error(f"voxel_size is three numbers, not {voxel_size!r}")
    weights = {"mass": mass, "smooth": smooth, "l2": l2}
    weight = {name: parameter(name, _number(value, name)) for name, value in weights.items()}
    data = check_kspace(kspace, ("encodings", "coils"))
    if data.ndim != 5 or len(data) != 4:
        raise error(f"flow needs 4 encodings, coils and 3 axes of space, not shape {data.shape}")
    if mass and 1 in data.shape[2:]:
        raise error("mass is not conserved within one slice; set the weight mass to 0")
    coils = None if maps is None else _check_maps(maps, data.shape[1:])
    order = _memory_order(data, 3)
    data = _reorder(data, order)
    mask = np.asarray(data.any(axis=1, keepdims=True))
    layout = _layout(mask, 3)
    spacing, moments = spacing[order[layout]], ENCODINGS[encoding][:, order[layout]]
    if not all(part.any() for part in mask):
        raise error("an encoding holds only zeros")
    coils = espirit(average(data)) if coils is None else _reorder(coils, order)
    gain = float(np.linalg.norm(coils, axis=0).max())
    sensitivity = parameter("maps", np.multiply(coils, 1 / gain, dtype=np.complex64, order="C"))

    space = (-3, -2, -1)
    measured = parameter("kspace", np.ascontiguousarray(data, np.complex64))
    zero_filled = evaluate(sum(conj(sensitivity) * ift(measured, space, centered=True), 1))
    zero_filled = _reorder(zero_filled, layout)
    start = abs(zero_filled).mean(axis=0) * np.exp(1j * _phase(zero_filled, moments))
    if not start.any():
        raise error("the coil maps are 0 wherever the scan has signal")
    scale = float(np.percentile(abs(start[start != 0]), 99))

    image = variable("image", start.shape, np.complex64)
    velocity = variable("velocity", (3, *start.shape), np.float32)
    rho, v = (_reorder(x, np.argsort(layout)) for x in (image, velocity))
    images = rho * exp(1j * tensordot(moments, v, 1))
    predicted = ft(sensitivity * images[:, None], space, centered=True)
    flux = velocity * (spacing.min() / spacing).reshape(3, 1, 1, 1)
    f = (
        norm2(mask * (predicted - parameter("gain", 1 / scale) * measured))
        + weight["mass"] * mass_conservation(flux)
        + weight["smooth"] * smoothness(velocity, [a for a in space if image.shape[a] > 1])
        + weight["l2"] * norm2(image)
    )
    x0 = {"image": start / scale, "velocity": np.zeros(velocity.shape, np.float32)}
    # The rest of the way mostly smooths the velocity in air.
    result = minimize(f, x0, max_iterations=max_iterations, tolerance=1e-3, progress=progress)
    back = np.argsort(order[layout])
    x = {"image": result.x["image"] * (scale / gain), "velocity": result.x["velocity"][back] * venc}
    return dataclasses.replace(result, x={name: _reorder(x[name], back) for name in x})


def average(frames: Array) -> Array:
    """The mean of each sample of (frames, coils, *space) over the frames that measured it."""
    counts = frames.any(axis=1).sum(axis=0, dtype=np.float32)
    return np.asarray(frames.sum(axis=0) / np.maximum(counts, 1))


def _phase(images: Array, encoding: Array) -> Array:
    """The phase that the encoded images share, by the conventional voxelwise decoding."""
    differences = np.angle(images[1:] * images[0].conj())
    share = encoding[0] @ np.linalg.inv(encoding[1:] - encoding[0])
    return np.asarray(np.angle(images[0]) - np.tensordot(share, differences, 1))


def _check_maps(value: ArrayLike, shape: tuple[int, ...]) -> Array:
    maps = as_array(value, "the coil maps")
    if maps.shape != shape:
        raise error(f"coil maps of shape {maps.shape} do not fit k-space of shape {shape}")
    if not (is_ordinary(maps) or (np.isfinite(maps).all() and maps.any())):
        raise error("the coil maps hold NaN or infinity, or only zeros")
    return maps


def _number(value: object, what: str, *, positive: bool = False) -> float:
    number = float(value) if isinstance(value, numbers.Real) else math.nan
    if not 0 <= number < math.inf or (positive and not number):
        sign = "positive" if positive else "not negative"
        raise error(f"{what} must be finite and {sign}, not {value}")
    return number

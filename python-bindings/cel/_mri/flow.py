"""Phase contrast: an image and a velocity from velocity-encoded k-space."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array
from .._errors import error
from .._leaves import parameter, variable
from .._linear import ft, ift, norm2, sum, tensordot
from .._minimize import Result, minimize
from .._objective import evaluate
from .._penalties import mass_conservation, smoothness
from .._pointwise import conj, exp
from .espirit import check_kspace, espirit
from .inputs import (
    ITERATIONS,
    L2,
    average,
    check_maps,
    check_number,
    memory_order,
    planner_layout,
    reorder,
)

MASS, SMOOTH = 1.0, 0.1
# Radians for each venc of velocity. Both schemes alias at a speed of venc along an axis.
ENCODINGS = {
    "balanced": np.pi / 2 * np.array([[-1, -1, -1], [1, 1, -1], [1, -1, 1], [-1, 1, 1]]),
    "referenced": np.pi * np.eye(4, 3, -1),
}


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
    venc = check_number(venc, "venc", positive=True)
    spacing = np.array(
        [check_number(d, "a voxel size", positive=True) for d in np.ravel(voxel_size)]
    )
    if len(spacing) != 3:
        raise error(f"voxel_size is three numbers, not {voxel_size!r}")
    weights = {"mass": mass, "smooth": smooth, "l2": l2}
    weight = {name: parameter(name, check_number(value, name)) for name, value in weights.items()}
    data = check_kspace(kspace, ("encodings", "coils"))
    if data.ndim != 5 or len(data) != 4:
        raise error(f"flow needs 4 encodings, coils and 3 axes of space, not shape {data.shape}")
    if mass and 1 in data.shape[2:]:
        raise error("mass is not conserved within one slice; set the weight mass to 0")
    coils = None if maps is None else check_maps(maps, data.shape[1:])
    order = memory_order(data, 3)
    data = reorder(data, order)
    mask = np.asarray(data.any(axis=1, keepdims=True))
    layout = planner_layout(mask, 3)
    spacing, moments = spacing[order[layout]], ENCODINGS[encoding][:, order[layout]]
    if not all(part.any() for part in mask):
        raise error("an encoding holds only zeros")
    coils = espirit(average(data)) if coils is None else reorder(coils, order)
    gain = float(np.linalg.norm(coils, axis=0).max())
    sensitivity = parameter("maps", np.multiply(coils, 1 / gain, dtype=np.complex64, order="C"))

    space = (-3, -2, -1)
    measured = parameter("kspace", np.ascontiguousarray(data, np.complex64))
    zero_filled = evaluate(sum(conj(sensitivity) * ift(measured, space, centered=True), 1))
    zero_filled = reorder(zero_filled, layout)
    start = abs(zero_filled).mean(axis=0) * np.exp(1j * _phase(zero_filled, moments))
    if not start.any():
        raise error("the coil maps are 0 wherever the scan has signal")
    scale = float(np.percentile(abs(start[start != 0]), 99))

    image = variable("image", start.shape, np.complex64)
    velocity = variable("velocity", (3, *start.shape), np.float32)
    rho, v = (reorder(x, np.argsort(layout)) for x in (image, velocity))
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
    return dataclasses.replace(result, x={name: reorder(x[name], back) for name in x})


def _phase(images: Array, encoding: Array) -> Array:
    """The phase that the encoded images share, by the conventional voxelwise decoding."""
    differences = np.angle(images[1:] * images[0].conj())
    share = encoding[0] @ np.linalg.inv(encoding[1:] - encoding[0])
    return np.asarray(np.angle(images[0]) - np.tensordot(share, differences, 1))

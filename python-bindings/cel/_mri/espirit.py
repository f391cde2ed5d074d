"""Coil sensitivities by ESPIRiT (Uecker and others, Magn Reson Med 71:990, 2014)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, as_array, is_ordinary
from .._errors import error
from .._expression import Expression
from .._leaves import field, variable
from .._linear import norm, sum
from .._objective import emit_fields, load, run
from .._pointwise import maximum

_REGION, _SMALLEST_REGION = 24, 8
# The most samples in a patch, for each width of kernel. The time grows with their cube.
_COLUMNS = {6: 1024, 5: 2048, 4: 2048, 3: math.inf}
_THRESHOLD = 1e-3  # On squared singular values, against the largest.
_CROP = 0.6  # BART takes 0.8, which cuts off faint tissue at the edge.
_POWER_STEPS = 24


def check_kspace(value: ArrayLike, leading: tuple[str, ...]) -> Array:
    """K-space with the `leading` axes and then two or three of space."""
    kspace = as_array(value, "k-space")
    if kspace.ndim - len(leading) not in (2, 3):
        axes = ", ".join(leading)
        raise error(f"k-space has the axes ({axes}, 2 or 3 of space), not shape {kspace.shape}")
    if is_ordinary(kspace):
        return kspace
    if not np.isfinite(kspace).all():
        raise error("k-space holds NaN or infinity")
    if not kspace.any():
        raise error("k-space holds only zeros")
    return kspace


def espirit(kspace: ArrayLike) -> Array:
    """One set of coil maps, from the fully sampled centre of `kspace`, of shape (coils, *space).

    Their root sum of squares is 1 where there is signal, and 0 elsewhere.
    """
    data = check_kspace(kspace, ("coils",))
    shape = data.shape
    if len(data) == 1:
        return np.ones(shape, np.complex64)
    # The maps are made plane by plane, in three dimensions of which the first may be trivial.
    space = [n for n in shape[1:] if n > 1]
    data = data.reshape(len(data), *[1] * (3 - len(space)), *space)
    x, y, z = _centre(np.asarray(data.any(axis=0)))
    region = data[:, x, y, z].astype(np.complex128)
    region /= abs(region).max()
    coils = region.reshape(len(region), -1)
    principal = np.linalg.eigh(coils @ coils.conj().T)[1][:, -1]

    maps = np.empty(data.shape, np.complex64)
    correlation = _correlation(region)
    waves = [_waves(n, m) for n, m in zip(data.shape[1:], correlation.shape[2:], strict=True)]
    plane = variable("plane", correlation.shape[:2] + correlation.shape[3:], np.complex64)
    module, parameters = emit_fields(_eigenvectors(plane, waves[1], waves[2], principal))
    program = load(module, parameters)
    for i, wave in enumerate(waves[0]):
        arguments = module.arguments({"plane": np.einsum("x,cdxyz->cdyz", wave, correlation)})
        maps[:, i] = run(module, program, arguments)[0]
    if not (is_ordinary(maps) or maps.any()):
        raise error("ESPIRiT finds no coil maps that explain the centre of k-space; give the maps")
    return maps.reshape(shape)


def _centre(mask: Array) -> list[slice]:
    """A fully sampled box, grown a face at a time from the centre."""
    box = [slice(n // 2, n // 2 + 1) for n in mask.shape]
    for step in range(2 * _REGION):
        for axis, n in enumerate(mask.shape):
            start, stop = box[axis].start - (1 - step % 2), box[axis].stop + step % 2
            grown = [*box[:axis], slice(start, stop), *box[axis + 1 :]]
            if start >= 0 and stop <= min(n, start + _REGION) and mask[tuple(grown)].all():
                box = grown
    found = mask[tuple(box)]
    sizes = [(m if found.all() else 0, n) for m, n in zip(found.shape, mask.shape, strict=True)]
    if any(m < min(n, _SMALLEST_REGION) for m, n in sizes):
        shown = " x ".join(str(m) for m, n in sizes if n > 1)
        raise error(
            f"the fully sampled centre of k-space is {shown}, but estimating coil maps needs "
            f"{_SMALLEST_REGION} along each axis; give the maps, or centre the k-space"
        )
    return box


def _correlation(region: Array) -> Array:
    """The projection onto the patches' span, summed by offset: (coils, coils, *offsets)."""
    coils = len(region)
    for width, most in _COLUMNS.items():
        kernel = [min(width, max(n // 3, min(_COLUMNS)), (n + 1) // 2) for n in region.shape[1:]]
        if coils * math.prod(kernel) <= most:
            break
    windows = np.lib.stride_tricks.sliding_window_view(region, (coils, *kernel))
    patches = windows.reshape(-1, coils * math.prod(kernel)).astype(np.complex64)
    values, vectors = np.linalg.eigh(patches.T @ patches.conj())
    span = vectors[:, values > _THRESHOLD * values[-1]]
    projection = (span @ span.conj().T).reshape(coils, *kernel, coils, *kernel)
    total = np.zeros((coils, coils, *(2 * k - 1 for k in kernel)), np.complex64)
    for point in np.ndindex(*kernel):
        x, y, z = (slice(p, p + k) for p, k in zip(point, kernel, strict=True))
        total[..., x, y, z] += projection[(slice(None), *point)][..., ::-1, ::-1, ::-1]
    return total / math.prod(kernel)


def _waves(points: int, offsets: int) -> Array:
    """The centred inverse Fourier transform from a few offsets to all points."""
    turns = np.outer(np.arange(points) - points // 2, np.arange(offsets) - offsets // 2) / points
    return np.asarray(np.exp(2j * np.pi * turns), np.complex64)


def _eigenvectors(plane: Expression, rows: Array, columns: Array, principal: Array) -> Expression:
    """The leading eigenvector of each voxel's matrix, as (coils, rows, columns).

    Power iteration from the coils' principal component leaves it in phase with that.
    """
    lines = sum(plane[:, :, None] * rows[:, :, None], 3)
    matrices = sum(lines[..., None] * columns.T, 3)
    vector = field(principal[:, None, None])
    for step in range(1, _POWER_STEPS + 1):
        vector = sum(matrices * vector, 1)
        # The last length is the eigenvalue. The earlier ones only prevent underflow.
        if step % 6 == 0 or step == _POWER_STEPS - 1:
            length = norm(vector, axis=0)
            vector = vector * (1 / maximum(length, 1e-15))
    return (length > _CROP) * vector

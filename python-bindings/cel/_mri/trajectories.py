"""Checks a trajectory against its samples, and finds the size of their image."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, as_array, integers
from .._core.errors import error
from .._core.expression import Expression, Operand, Shape
from .._io.dimensions import COIL, MAPS, RANK
from .._lang.nufft import UNITS, doubt_units, spell_shape, transform
from .._lang.sampling import coordinate

_TOLERANCE = 1e-4
_FLAT = 0.01  # A component that stays under this encodes nothing.
_ROUND = 1.15  # Axes whose reaches are within this ratio are those of a disc or a ball.
_SPARSEST = 1000  # Voxels for each sample.
_CLEAR_PEAK = 8  # Against the median amplitude.


def sampled(x: Expression, trajectory: Operand, batch: int = 0) -> Expression:
    """`nufft` without its warning of units, which `image_shape` has judged."""
    return transform(x, coordinate(trajectory, "the trajectory"), _TOLERANCE, batch)


def check_values(value: ArrayLike) -> Array:
    k = as_array(value, "the trajectory")
    if not np.isfinite(k).all():
        raise error("the trajectory holds NaN or infinity")
    if np.iscomplexobj(k) and k.imag.any():
        raise error("the trajectory must be real, with an axis for its 2 or 3 components")
    return np.asarray(k.real, np.float32)


def fit_trajectory(value: ArrayLike, frames: Shape, samples: Shape) -> Array:
    """As (*frames, *samples, d), but with 1 for the frames that share it."""
    k = check_values(value)
    outer = k.ndim - 1 - len(samples)
    if 0 <= outer <= len(frames) and k.shape[outer:-1] == samples and k.shape[-1] in (2, 3):
        full = k[(None,) * (len(frames) - outer)]
        if all(m in (1, n) for m, n in zip(full.shape, frames, strict=False)):
            return full
    sizes = ", ".join(map(str, samples))
    raise error(
        f"a trajectory of shape {k.shape} does not fit samples of shape {samples}; expected "
        f"({sizes}, 2 or 3)" + f", after any axes of the frames {frames}" * (math.prod(frames) > 1)
    )


def with_components(k: Array, count: int) -> Array:
    """Drops or adds components that are 0."""
    return np.pad(k[..., :count], [(0, 0)] * (k.ndim - 1) + [(0, max(count - k.shape[-1], 0))])


def in_dimensions(given: Array, scan: Sequence[int], *, is_bart: bool) -> Array:
    """A file's trajectory in the dimensions `scan` of k-space, with x, y and z for the coils."""
    long = [axis for axis in range(COIL) if scan[axis] > 1]
    wanted = [scan[axis] for axis in long]
    options = [given]
    if not is_bart and np.iscomplexobj(given) and given.imag.any():
        options = [np.stack([given.real, given.imag])]
    elif not is_bart and (outer := given.ndim - 1 - len(long)) >= 0:  # As `nufft` takes it.
        options.append(given.transpose(-1, *range(outer, given.ndim - 1), *range(outer)[::-1]))
    frames = [axis for axis in range(MAPS + 1, RANK) if scan[axis] > 1]
    for k in options:
        own = [axis for axis in range(1, k.ndim) if k.shape[axis] > 1]
        sizes, places = [k.shape[axis] for axis in own], own[len(long) :]
        head, tail = sizes[: len(long)], sizes[len(long) :]
        if not is_bart and tail == [scan[axis] for axis in frames]:
            places = frames
        fits = all(a in frames and scan[a] == n for a, n in zip(places, tail, strict=True))
        if not (k.ndim and len(k) in (2, 3) and fits and head in (wanted, wanted[::-1])):
            continue
        inner = list(range(1, len(long) + 1))[:: 1 if head == wanted else -1]
        k = check_values(k).reshape(len(k), *sizes)
        k = with_components(k.transpose(*inner, *range(len(long) + 1, k.ndim), 0), 3)
        shape = [n if a < COIL or a in places else 1 for a, n in enumerate(scan)]
        return np.moveaxis(k, -1, len(long)).reshape(*shape[:COIL], 3, *shape[MAPS:])
    along = " and ".join(f"{scan[axis]} in dimension {axis}" for axis in frames)
    raise error(
        f"a trajectory of shape {given.shape} does not fit the scan; expected "
        f"{' x '.join(map(str, [3, *wanted]))}" + f", and frames, if any, of {along}" * bool(frames)
    )


def image_shape(k: Array, known: Iterable[int] | None) -> Shape:
    """The `known` shape, or the least that holds `k`, of shape (..., d). Checks that they suit."""
    points = k.reshape(-1, k.shape[-1])
    reach = np.array([abs(column).max() for column in points.T], float)
    shape = _least_shape(points, reach) if known is None else integers(known, "an extent")
    if len(shape) not in (2, 3) or min(shape) < 1:
        raise error(f"an image has 2 or 3 positive extents, not {shape}")
    if doubt := doubt_units(points, None if known is None else shape):
        raise error(doubt)
    shown, top = spell_shape(shape), reach.max()
    for name, far, n in zip("xyz", reach, (*shape, 1), strict=False):
        if far > (0.525 * n + 1 if n > 1 else _FLAT):
            raise error(
                f"the trajectory reaches {far:.4g} along {name}, which is beyond an image of "
                f"{shown}; {UNITS}, up to {n // 2}"
            )
    if any(n > 1 and far <= _FLAT for n, far in zip(shape, (*reach, 0), strict=False)):
        raise error(f"the trajectory does not move along every axis of an image of {shown}")
    if math.prod(shape) > _SPARSEST * len(points) or top < max(shape) / 16:
        raise error(
            f"the trajectory reaches {top:.4g} in {len(points):,} samples, which does not suit an "
            f"image of {shown}; {UNITS}"
        )
    return shape


def space_of(k: Array, shape: Iterable[int] | None, maps: Array | None, coils: int) -> Shape:
    """The image's `shape`, or else that of the maps, or else the least that holds `k`."""
    is_flat = k.shape[-1] == 2 or abs(k[..., 2]).max() <= _FLAT
    if shape is None and maps is not None:
        has_z = not is_flat or (maps.shape[-1:] == (1,) and maps.shape[-4:-3] == (coils,))
        shape = maps.shape[-3 if has_z else -2 :]
    return image_shape(k[..., :2] if is_flat else k, shape)


def _least_shape(points: Array, reach: Array) -> Shape:
    is_wide = reach * _ROUND >= reach.max()
    # No spoke need lie along an axis.
    radius = float(np.linalg.norm(points[:, is_wide].astype(float), axis=1).max())
    if radius <= _ROUND * reach.max():
        reach = np.where(is_wide, radius, reach)
    return tuple(2 * math.ceil(far - _FLAT) if far > _FLAT else 1 for far in reach)


def check_centre(k: Array, sizes: Array) -> None:
    """Samples of these amplitudes, if they have a clear peak, must have it near k = 0."""
    measured = sizes != 0
    radii, sizes = np.linalg.norm(k[measured], axis=-1), sizes[measured]
    if len(sizes) < 256:
        return
    strongest = np.argsort(sizes)[-max(len(sizes) // 500, 5) :]
    is_clear = np.median(sizes[strongest]) > _CLEAR_PEAK * np.median(sizes)
    if is_clear and (found := np.median(radii[strongest])) > max(np.median(radii) / 2, 4):
        raise error(
            f"the signal peaks {found:.3g} from the centre of the trajectory, so that is not "
            "centred, or not in the order of the samples"
        )

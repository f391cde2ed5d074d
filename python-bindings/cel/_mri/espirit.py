"""Coil sensitivities by ESPIRiT (Uecker and others, Magn Reson Med 71:990, 2014)."""

import functools
import math
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._compile.fields import CompiledFields
from .._core.arrays import Array, integer
from .._core.errors import error
from .._core.expression import Expression, Shape
from .._core.leaves import variable
from .._lang.linear import norm, sum
from .._lang.matrices import eigh
from .._lang.pointwise import conj, maximum, where
from .._lang.shapes import stack
from .blas import serial_blas
from .centre import REGION, calibration, waves_of
from .coils import covariance, mix
from .faces import NEAR_ONE, crosses_a_face
from .inputs import check_kspace, check_number, memory_order, reorder
from .measured import without_roundoff
from .sampling import check_is_kspace

_KERNEL = 6
# The most samples in a patch, for each width of kernel. The time grows with their cube.
_COLUMNS = {_KERNEL: 1024, 5: 2048, 4: 2048, 3: math.inf}
_STRONG = 1e-3  # On squared singular values, against the largest.
_BRIGHT = 0.1  # Of the coarse image's peak. Nothing brighter is cropped.
_STRIP = 1 << 19  # Entries of the voxels' matrices that are held at once, so as to stay in cache.
_POWER_STEPS, _PAIR_STEPS = 6, 8
_NOISE_SPREAD = 3  # The largest squared singular value of noise, over a typical one.


def espirit(
    kspace: ArrayLike, *, frames: bool = False, crop: float | None = None, sets: int = 1
) -> Array:
    """Coil maps, from the fully sampled centre of `kspace`, of shape (coils, *space).

    Their root sum of squares is 1 where there is signal, and 0 elsewhere. With `frames`, a first
    axis holds frames that share the maps, and may differ in contrast and in sampling. The maps
    are 0 where the leading eigenvalue is under `crop`, unless the image is bright there. By
    default that follows from the noise. With `sets=2` they have a first axis of sets, of which
    the second is 0 except where the object folds over.
    """
    data = check_kspace(kspace, ("frames", "coils") if frames else ("coils",))
    data, sizes = without_roundoff(data if frames else data[None], data.ndim - 1 - frames)
    check_is_kspace(data[0])
    maps = Espirit(crop, sets=sets).maps(list(data), list(sizes))
    return maps if sets > 1 else np.asarray(maps[0])


class Espirit:
    """Compiles once for each shape, whatever the data and their sampling."""

    def __init__(
        self,
        crop: float | None = None,
        threads: int | None = None,
        *,
        loose: bool = False,
        sets: int | None = 1,
    ) -> None:
        """If `loose`, the default crop leaves a wider margin around the object.

        If `sets` is None, a second is made only for an object that crosses a face, and the first
        then holds as much of the image as it can.
        """
        if crop is not None and check_number(crop, "crop") >= 1:
            raise error(f"crop must be less than 1, not {crop}")
        if sets is not None and integer(sets, "sets") not in (1, 2):
            raise error(f"ESPIRiT estimates 1 or 2 sets of maps, not {sets}")
        self._crop, self._loose, self._sets = crop, loose, sets
        program = functools.partial(_compile, aligned=sets is None, threads=threads)
        self._program = functools.cache(program)

    def maps(
        self,
        frames: Sequence[Array],
        sizes: Sequence[Array],
        contrasts: Sequence[Hashable] | None = None,
        matrix: Array | None = None,
    ) -> Array:
        """As (sets, coils, *space), for the coils that `matrix` makes. See `calibration`."""
        shape = sizes[0].shape
        if len(frames[0] if matrix is None else matrix) == 1:
            if self._sets == 2:
                raise error("two sets of maps need at least two coils")
            return np.ones((1, 1, *shape), np.complex64)
        # The maps are laid out as the frames are, and made a strip of a plane at a time.
        order = memory_order(sizes[0], len(shape))
        long = [axis for axis in order if shape[axis] > 1]
        unit = [1] * (3 - len(long))
        with serial_blas():
            blocks, has_echo = calibration(frames, sizes, contrasts)
            regions = mix(matrix, blocks, 1)
            sides = [regions.shape[2 + axis] for axis in long]
            regions = reorder(regions, order).reshape(*regions.shape[:2], *unit, *sides)
            space = (*unit, *(shape[axis] for axis in long))
            maps = self._planes(regions, space, self._crop if has_echo else 0)
        return reorder(maps.reshape(len(maps), -1, *np.take(shape, order)), np.argsort(order))

    def _planes(self, regions: Array, space: Shape, crop: float | None) -> Array:
        kernel = _kernel(regions.shape[1:])
        span, strengths = _span(regions, kernel)
        if crop is None:
            crop = _crop(strengths, kernel, self._loose)
        correlation, coarse = _correlation(span, kernel), _tapered(regions[0])
        sets = self._sets or 1 + crosses_a_face(correlation, coarse)
        principal = np.linalg.eigh(covariance(regions, 1))[1].T[: -sets - 1 : -1]
        # An eigenvector's own phase is arbitrary, and would become the image's.
        largest = np.take_along_axis(principal, abs(principal).argmax(1, keepdims=True), 1)
        principal = principal * np.exp(-1j * np.angle(largest))
        spectra = {
            "correlation": _centred(correlation, space, 2 * _KERNEL - 1),
            "coarse": _centred(coarse, space, REGION),
        }
        coils, (_, rows, columns) = regions.shape[1], space
        height = math.ceil(rows / math.ceil(coils**2 * rows * columns / _STRIP))
        program = self._program((height, columns), tuple(a.shape for a in spectra.values()), sets)
        waves = {name: _waves(space[0], a.shape[-3]) for name, a in spectra.items()}
        down = {f"{name} rows": _waves(rows, a.shape[-2]) for name, a in spectra.items()}
        maps = np.empty((*principal.shape, *space), np.complex64)
        for i in range(space[0]):
            known = {n: np.einsum("x,...xyz->...yz", waves[n][i], a) for n, a in spectra.items()}
            known |= {"principal": principal.astype(np.complex64), "crop": np.array(crop)}
            for start in (*range(0, rows - height, height), rows - height):
                strip = slice(start, start + height)
                maps[:, :, i, strip] = program(known | {n: a[strip] for n, a in down.items()})[0]
        return maps


def _kernel(region: Shape) -> list[int]:
    coils, *sides = region
    for width, most in _COLUMNS.items():
        kernel = [min(width, max(n // 3, min(_COLUMNS)), (n + 1) // 2) for n in sides]
        if coils * math.prod(kernel) <= most:
            break
    return kernel


def _correlation(span: Array, kernel: list[int]) -> Array:
    """The projection onto the span, summed by offset: (coils, coils, *offsets)."""
    coils, span = len(span) // math.prod(kernel), span.astype(np.complex64)
    projection = (span @ span.conj().T).reshape(coils, *kernel, coils, *kernel)
    total = np.zeros((coils, coils, *(2 * k - 1 for k in kernel)), np.complex64)
    for point in np.ndindex(*kernel):
        x, y, z = (slice(p, p + k) for p, k in zip(point, kernel, strict=True))
        total[..., x, y, z] += projection[(slice(None), *point)][..., ::-1, ::-1, ::-1]
    return total / math.prod(kernel)


def _span(regions: Array, kernel: list[int]) -> tuple[Array, Array]:
    """An orthonormal basis of the signal in the patches, and its squared singular values."""
    window = (regions.shape[1], *kernel)
    windows = np.lib.stride_tricks.sliding_window_view(regions, window, (1, 2, 3, 4))
    patches = windows.reshape(-1, math.prod(window))
    is_wide = len(patches) < patches.shape[1]  # The smaller Gram matrix has the same eigenvalues.
    gram = patches.conj() @ patches.T if is_wide else patches.T @ patches.conj()
    values, vectors = np.linalg.eigh(gram)
    values, vectors = values[::-1], vectors[:, ::-1]
    rank = _rank(values, kernel)
    values, vectors = values[:rank], vectors[:, :rank]
    return patches.T @ vectors / np.sqrt(values) if is_wide else vectors, values


def _rank(values: Array, kernel: list[int]) -> int:
    """How many of the falling eigenvalues are signal.

    A fixed fraction of the largest would drop all tissue beside a very bright spot, and keep the
    noise of a faint scan. So all that stand above the noise count, up to what one set of smooth
    maps can need. Beyond that only strong ones do, as from an object that folds over.
    """
    noise = values[min(2 * _widened(kernel, 1), 3 * len(values) // 4)]
    audible = int(np.count_nonzero(values > max(_NOISE_SPREAD * noise, 1e-13 * values[0])))
    strong = int(np.count_nonzero(values > _STRONG * values[0]))
    return max(min(audible, max(_widened(kernel, 3), strong)), 1)


def _crop(values: Array, kernel: list[int], loose: bool) -> float:
    """An eigenvalue that the edge of the object still exceeds, by a rule fitted to trials.

    The fewer vectors the span has, the further from 1 that is. Few strong ones mean that a bright
    part has taken those, and that dimmer tissue may have little more than the noise.
    """
    strong = min(np.count_nonzero(values > _STRONG * values[0]) / math.prod(kernel), 1)
    fullness = len(values) / _widened(kernel, 1) * strong**2
    return float(1 - min(max(0.1 / fullness**2.5, 0.07) * (2.4 if loose else 1), 0.4))


def _widened(kernel: list[int], margin: int) -> int:
    """The image's samples that a patch depends on, if the maps' spectra add `margin` to a side."""
    return math.prod(k + margin for k in kernel if k > 1)


def _tapered(region: Array) -> Array:
    """The spectrum of smooth coil images, whose root sum of squares peaks near 1."""
    for axis in (1, 2, 3):
        window = np.hanning(region.shape[axis] + 2)[1:-1]
        region = region * window.reshape(-1, *[1] * (3 - axis))
    images = np.fft.ifftn(region, axes=(1, 2, 3), norm="forward")
    return np.asarray(region / np.linalg.norm(images, axis=0).max())


def _centred(spectrum: Array, space: Shape, width: int) -> Array:
    """Pads to one size, so that the compiled code does not depend on the sampling."""
    sides = [(width if n > 1 else 1, m) for n, m in zip(space, spectrum.shape[-3:], strict=True)]
    margins = [(w // 2 - m // 2, w - m - (w // 2 - m // 2)) for w, m in sides]
    return np.pad(spectrum.astype(np.complex64), [(0, 0)] * (spectrum.ndim - 3) + margins)


def _waves(points: int, offsets: int) -> Array:
    return waves_of(points, np.arange(offsets) - offsets // 2)


def _compile(
    strip: Shape, spectra: tuple[Shape, ...], sets: int, aligned: bool, threads: int | None
) -> CompiledFields:
    """The program that makes the maps of some rows of a plane, as (sets, coils, rows, columns)."""
    matrices, coarse = (
        _image(name, shape[:-3] + shape[-2:], strip)
        for name, shape in zip(("correlation", "coarse"), spectra, strict=True)
    )
    principal = variable("principal", (sets, len(coarse)), np.complex64)[..., None, None]
    start = coarse + 1e-9 * principal[0]
    found = [_leading(matrices, start)] if sets == 1 else _pair(matrices, start, principal[1])
    crop = variable("crop", (), np.float32)
    kept = [values > crop for _, values in found]
    kept[0] |= norm(coarse, axis=0) > _BRIGHT
    vectors = [x for x, _ in found]
    if aligned and sets == 2:
        kept[1] = kept[0] & (found[1][1] > NEAR_ONE)
        vectors = _aligned(vectors[0], kept[1] * vectors[1], start)
    maps = [own * _in_phase(x, principal[0]) for own, x in zip(kept, vectors, strict=True)]
    return CompiledFields([maps[0][None] if sets == 1 else stack(maps)], threads)


def _image(name: str, shape: Shape, strip: Shape) -> Expression:
    spectrum = variable(name, shape, np.complex64)
    rows = variable(f"{name} rows", (strip[0], shape[-2]), np.complex64)
    columns = _waves(strip[1], shape[-1])
    if shape[-1] % 2:  # Frequencies then pair up, and Hartley's real waves take half the products.
        spectrum = (0.5 + 0.5j) * spectrum + (0.5 - 0.5j) * spectrum[..., ::-1]
        columns = columns.real + columns.imag
    lines = sum(spectrum[..., None, :, :] * rows[:, :, None], -2)
    return sum(lines[..., None] * columns.T, -2)


def _leading(matrices: Expression, vector: Expression) -> tuple[Expression, Expression]:
    """Each voxel's leading eigenvector and its eigenvalue.

    The power iteration starts from the coarse coil images. They are close already, and settle the
    choice where two eigenvalues are near 1. `eigh` of the whole matrices is far slower.
    """
    for step in range(1, _POWER_STEPS + 1):
        vector = sum(matrices * vector, 1)
        # The last length is the eigenvalue. The first one only prevents underflow.
        if step == 1 or step >= _POWER_STEPS - 1:
            vector, length = _unit(vector), norm(vector, axis=0)
    return vector, length


def _pair(
    matrices: Expression, first: Expression, second: Expression
) -> list[tuple[Expression, Expression]]:
    """The two leading eigenvectors and eigenvalues, by subspace iteration and Rayleigh-Ritz."""
    images = [first, second]
    for _ in range(_PAIR_STEPS):
        first, second = _unit(images[0]), images[1]
        second = _unit(second - sum(conj(first) * second, 0) * first)
        images = [sum(matrices * vector, 1) for vector in (first, second)]
    rows = [stack([sum(conj(a) * b, 0) for b in images], -1) for a in (first, second)]
    values, turns = eigh(stack(rows, -2))
    return [(first * turns[..., 0, i] + second * turns[..., 1, i], values[..., i]) for i in (1, 0)]


def _aligned(first: Expression, second: Expression, guide: Expression) -> list[Expression]:
    """Turns the pair within its span, until the first is as near as it can be to `guide`.

    Eigenvectors change places where their eigenvalues cross, which a penalty would see as edges.
    """
    a, b = (sum(conj(x) * guide, 0) for x in (first, second))
    return [_unit(a * first + b * second), _unit(conj(a) * second - conj(b) * first)]


def _unit(vector: Expression) -> Expression:
    return vector * (1 / maximum(norm(vector, axis=0), 1e-15))


def _in_phase(vector: Expression, principal: Expression) -> Expression:
    overlap = sum(principal * conj(vector), 0)
    return where(abs(overlap) > 1e-15, overlap * (1 / maximum(abs(overlap), 1e-15)), 1) * vector

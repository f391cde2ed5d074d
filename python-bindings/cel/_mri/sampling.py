"""What the samples themselves tell of a scan."""

import math
from collections.abc import Iterator

import numpy as np

from .._core.arrays import Array
from .._core.errors import error
from .._core.stored import Stored
from .._io.dimensions import COIL, MAPS, RANK, SLICE

# The greatest magnitude along an axis, against that of its weakest part, where there is a signal;
# and against that at its ends, where there is no peak.
_STEEP, _FLAT, _FLAT_IF_SHORT = 4, 1.4, 2
_PEAKED_COILS, _MOST_COILS = 8, 64
_SMALLEST_PLANE = 16  # Samples along each axis, for telling what a plane holds.
_SPARSER = 3  # In the sum of squared powers, which grows as the energy gathers in fewer samples.


def measured_frames(samples: Stored) -> Iterator[tuple[dict[int, int], Array]]:
    """The place and the samples, as (x, y, z, coil), of each frame that is not all zeros."""
    for backwards in np.ndindex(*samples.shape[:COIL:-1]):
        point = backwards[::-1]
        if (frame := samples[(..., *point)]).any():
            yield dict(enumerate(point, MAPS)), frame


def has_signal(samples: Stored) -> bool:
    return bool(_central_line(samples, 0).any()) or any(True for _ in measured_frames(samples))


def _central_line(samples: Stored, axis: int) -> Array:
    """Of the first frame, as (samples, coils)."""
    space = (slice(None) if a == axis else samples.shape[a] // 2 for a in range(COIL))
    return samples[(*space, slice(None), *[0] * (RANK - MAPS))]


def find_impostor(samples: Stored | Array) -> str | None:
    """What the first frame is, if its central planes show that it is not k-space at all."""
    shape, rest = samples.shape[:COIL], [0] * (samples.ndim - MAPS)

    def across(axis: int) -> Array:
        space = (n // 2 if a == axis else slice(None) for a, n in enumerate(shape))
        plane = samples[(*space, slice(None), *rest)]
        plane = plane.astype(np.result_type(plane, np.complex64))
        return np.asarray(plane / (abs(plane).max() or 1))

    shortest, *others = np.argsort(shape, kind="stable").tolist()
    if shape[others[0]] < _SMALLEST_PLANE or not (plane := across(shortest)).any():
        return None
    if _lacks_phase(plane):
        if (plane.real < 0).any():
            return "holds only real numbers; join k-space's real and imaginary parts first"
        return "holds only magnitudes, of k-space or of an image, but complex k-space is needed"
    # A plane of k-space holds a projection, and that along a vessel can cancel to almost anything.
    if _is_coil_images(plane) and (
        shape[shortest] < _SMALLEST_PLANE or any(map(_has_sparser_spectrum, map(across, others)))
    ):
        return "holds coil images, not k-space; take their centred Fourier transform first"
    return None


def check_is_kspace(frame: Array) -> None:
    """Refuses the same in an array of (coils, *space)."""
    volume = frame.reshape(*frame.shape, *[1] * (4 - frame.ndim))
    if impostor := find_impostor(np.moveaxis(volume, 0, COIL)):
        raise error(f"the array {impostor}")


def _lacks_phase(plane: Array) -> bool:
    """K-space can be real, but then its image is even about the centre, and so is it.

    Constants and random numbers, which have no structure, are let through.
    """
    if plane.imag.any():
        return False
    odd = plane.real[1 - plane.shape[0] % 2 :, 1 - plane.shape[1] % 2 :]
    mirrored = odd[::-1, ::-1]
    is_even = np.allclose(odd * (mirrored != 0), mirrored * (odd != 0), atol=1e-5)
    mean = abs(plane.real).mean(axis=2)
    if is_even or not (measured := mean[mean != 0]).std():
        return False
    levels = np.where(mean != 0, mean - measured.mean(), 0)
    likeness = max((levels * np.roll(levels, 1, axis)).sum() for axis in (0, 1))
    return bool(likeness > 0.3 * (levels**2).sum())


def _is_coil_images(plane: Array) -> bool:
    """Then it is their transform that has its energy in few samples.

    So has the image of a tiny object, but in that the coils' ratios hardly change between pixels.
    Noise is the same in both domains, and is allowed for.
    """
    own = _power(plane)
    # By the uncertainty principle, the transform of most k-space need not be looked at.
    if plane.shape[2] == 1 or own.sum() ** 2 < (own**2).sum() * math.sqrt(own.size):
        return False
    if not all(np.trim_zeros(own.max(axis)).all() for axis in (0, 1)):  # Lines were skipped.
        return False
    if not _has_sparser_spectrum(plane):
        return False
    spectrum = np.fft.fftshift(np.fft.fft2(plane, axes=(0, 1), norm="ortho"), (0, 1))
    other = _power(spectrum)
    quiet = spectrum[other <= np.quantile(other, 0.9)]
    noise = np.einsum("ni,nj->ij", quiet, quiet.conj()) / len(quiet)
    of_maps = 45 / own.size  # Even quickly varying ones turn less than this in one pixel.
    return _turning(spectrum, noise) > max(0.04, of_maps, 4 * _turning(plane, noise))


def _has_sparser_spectrum(plane: Array) -> bool:
    spectrum = np.fft.fft2(plane, axes=(0, 1), norm="ortho")
    return bool((_power(spectrum) ** 2).sum() >= _SPARSER * (_power(plane) ** 2).sum())


def _power(plane: Array) -> Array:
    return np.asarray((abs(plane) ** 2).sum(axis=2, dtype=float))


def _turning(plane: Array, noise: Array) -> float:
    """The squared sine of the angle between neighbours' vectors of coils, where both are strong.

    Each vector's outer product is taken less the covariance of the `noise`.
    """
    power = _power(plane) - noise.trace().real
    along = np.einsum("xyi,ij,xyj->xy", plane.conj(), noise, plane).real
    along -= (abs(noise) ** 2).sum() / 2
    areas = 0.0
    for a, b in (np.s_[1:, :-1], (np.s_[:, 1:], np.s_[:, :-1])):
        shared = abs((plane[a] * plane[b].conj()).sum(axis=2)) ** 2 - along[a] - along[b]
        areas += (power[a] * power[b] - shared).sum()
    return float(areas / 2 / (power**2).sum())


def find_misfit(kspace: Stored, *, labelled: bool) -> str | None:
    """Why this cannot be a centred grid, going by its first slice, or None if it may be.

    The signal of an object falls away from the centre along every axis of a grid, but not along
    spokes, interleaves, slices or coils. Where it falls along none, as noise does, nothing is said.
    Unless the axes are `labelled` by the file, those short enough to be coils need more proof.
    """
    if not labelled:  # Three lines settle most arrays, which spares a pass over a large volume.
        lines = [abs(_central_line(kspace, axis)).max(axis=1) for axis in range(COIL)]
        lines.append(abs(_central_line(kspace, 0)).max(axis=0))
        clear = all(
            len(line) == 1 or line.max() > _STEEP * _ends(line).max() for line in lines[:COIL]
        )
        if clear and _judge(lines, labelled) is None:
            return None
    profiles, samples = _profiles(kspace), math.prod(kspace.shape[:MAPS])
    # Each entry must be the greatest of many samples, or else noise alone could look steep.
    steady = (line[line > 0] for line in profiles[:COIL] if 16 * len(line) <= samples)
    steep = any(line.max() > _STEEP * np.percentile(line, 25) for line in steady)
    return _judge(profiles, labelled) if steep else None


def _judge(profiles: list[Array], labelled: bool) -> str | None:
    space = {"xyz"[axis]: line for axis, line in enumerate(profiles[:COIL]) if len(line) > 1}
    longest = max(map(len, profiles[:COIL]))
    for name, line in space.items():
        size, peak = len(line), line.argmax()
        if labelled:  # The median passes over a spike, which no flag could settle here.
            fits = size < 16 or line.max() > _FLAT * np.median(_ends(line))
        elif size <= min(_MOST_COILS, longest // 2):
            central = abs(peak - size // 2) <= size // 8
            fits = central and (size < 8 or line.max() > _FLAT_IF_SHORT * _ends(line).max())
        else:
            fits = size < 8 or line.max() > _FLAT * _ends(line).max()
        if not fits:
            return f"its signal does not peak in the middle of {name}, as centred k-space does"
    coils = profiles[COIL]
    middle = coils[len(coils) // 2]
    if not labelled and len(coils) >= 8 and middle > _PEAKED_COILS * _ends(coils).max() > 0:
        return "its signal peaks in the middle of the coils, as if they were an axis of k-space"
    return None


def _profiles(kspace: Stored) -> list[Array]:
    """The greatest magnitude at each place along x, y, z and the coils."""
    profiles, first = [np.zeros(n) for n in kspace.shape[:MAPS]], None
    for place, frame in measured_frames(kspace):
        if first not in (None, place[SLICE]):
            break
        first, magnitude = place[SLICE], abs(frame)
        for axis, line in enumerate(profiles):
            np.maximum(line, magnitude.max(tuple({*range(MAPS)} - {axis})), out=line)
    return profiles


def _ends(line: Array) -> Array:
    count = max(len(line) // 8, 1)
    return np.concatenate([line[:count], line[-count:]])


def central_runs(mask: Array) -> list[int]:
    """How many samples in a row are measured through the centre, along each axis."""
    centre, runs = [n // 2 for n in mask.shape], []
    for axis, middle in enumerate(centre):
        line = mask[(*centre[:axis], slice(None), *centre[axis + 1 :])]
        sides = (np.cumprod(side).sum() for side in (line[middle:], line[middle::-1]))
        runs.append(max(int(sum(sides)) - 1, 0))
    return runs

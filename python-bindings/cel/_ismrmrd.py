"""Sorts the lines of a Cartesian ISMRMRD file into k-space."""

from typing import Any

import numpy as np

from ._arrays import Array
from ._formats import Refusal, check_claim, library

NAMES = ("kspace", "calibration")
# The axes before the coils, in the reverse of BART's order.
COUNTERS = ("slice", "phase", "repetition", "set", "contrast")
_NOT_IMAGING = (
    "NOISE_MEASUREMENT",
    "NAVIGATION_DATA",
    "PHASECORR_DATA",
    "HPFEEDBACK_DATA",
    "DUMMYSCAN_DATA",
    "RTFEEDBACK_DATA",
    "SURFACECOILCORRECTIONSCAN_DATA",
    "PHASE_STABILIZATION_REFERENCE",
    "PHASE_STABILIZATION",
)


def is_raw(root: Any) -> bool:
    dtype = getattr(root.get("dataset/data"), "dtype", None)
    return dtype is not None and {"head", "data"} <= set(dtype.names or ())


def _encoding(root: Any) -> Any:
    if "dataset/xml" not in root:
        raise Refusal("its ISMRMRD header, dataset/xml, is missing")
    encoding = library("ismrmrd.xsd").CreateFromDocument(root["dataset/xml"][0]).encoding[0]
    if encoding.trajectory.value != "cartesian":
        raise Refusal(f"has a {encoding.trajectory.value} trajectory; only cartesian is supported")
    return encoding


def voxel_size(root: Any) -> tuple[float, ...]:
    """Along x, y and z, in millimetres."""
    space = _encoding(root).encodedSpace
    return tuple(getattr(space.fieldOfView_mm, a) / getattr(space.matrixSize, a) for a in "xyz")


def has_separate_calibration(root: Any) -> bool:
    """Whether the calibration lines come from another scan, whose contrast may differ."""
    mode = getattr(_encoding(root).parallelImaging, "calibrationMode", None)
    return mode is not None and mode.value in ("separate", "external")


def _flagged(heads: Array, *flags: str) -> Array:
    bits = sum(1 << (getattr(library("ismrmrd"), f"ACQ_IS_{flag}") - 1) for flag in flags)
    return np.asarray(heads["flags"] & np.uint64(bits) != 0)


def _wanted(root: Any, heads: Array, name: str) -> Array:
    wanted = ~_flagged(heads, *_NOT_IMAGING) & (heads["encoding_space_ref"] == 0)
    if name == "calibration":
        wanted &= _flagged(heads, "PARALLEL_CALIBRATION", "PARALLEL_CALIBRATION_AND_IMAGING")
    elif has_separate_calibration(root):
        both = _flagged(heads, "PARALLEL_CALIBRATION_AND_IMAGING")
        wanted &= both | ~_flagged(heads, "PARALLEL_CALIBRATION")
    if not wanted.any():
        raise Refusal(f"has no {name} lines in its first encoding space")
    if _flagged(heads[wanted], "REVERSE").any():
        raise Refusal("has reversed readouts, which need a phase correction that is not supported")
    return np.asarray(wanted)


def _positions(heads: Array, encoding: Any, step: int, extent: int) -> Array:
    """The lines' indices along one phase encode, with the centre of k-space at extent // 2."""
    limit = getattr(encoding.encodingLimits, f"kspace_encoding_step_{step}", None)
    counters = heads["idx"][f"kspace_encode_step_{step}"].astype(int)
    positions: Array = counters if limit is None else counters - limit.center + extent // 2
    if (outside := (positions < 0) | (positions >= extent)).any():
        line = counters[outside][0]
        raise Refusal(f"line {line} of encoding step {step} is outside the matrix of {extent}")
    return positions


def read(root: Any, name: str) -> Array:
    """K-space with axes (*COUNTERS, coil, z, y, x). Lines measured twice are averaged."""
    encoding, table = _encoding(root), root["dataset/data"]
    check_claim(table.shape, table.dtype.itemsize, table.id.get_storage_size())
    records = table[()]
    records = records[_wanted(root, records["head"], name)]
    heads, matrix = records["head"], encoding.encodedSpace.matrixSize
    frames = [heads["idx"][counter].astype(int) for counter in COUNTERS]
    coils = int(heads["active_channels"][0])
    shape = (*(int(index.max()) + 1 for index in frames), coils, matrix.z, matrix.y, matrix.x)
    check_claim(shape, 8, sum(line.nbytes for line in records["data"]))
    z, y = _positions(heads, encoding, 2, matrix.z), _positions(heads, encoding, 1, matrix.y)

    kspace = np.zeros(shape, np.complex64)
    counts = np.zeros((*shape[:-4], 1, *shape[-3:]), np.float32)
    fields = ("number_of_samples", "center_sample", "discard_pre", "discard_post")
    for i, (length, centre, pre, post) in enumerate(heads[list(fields)].tolist()):
        line = records["data"][i]
        if line.size != 2 * coils * length:
            raise Refusal(f"a line holds {line.size // 2} samples, not {coils} coils of {length}")
        # Many writers leave the centre of a full line unset.
        start = 0 if length == matrix.x and not centre else matrix.x // 2 - centre
        if not 0 <= start + pre <= start + length - post <= matrix.x:
            raise Refusal(f"{length} samples centred on {centre} do not fit a matrix of {matrix.x}")
        samples = line.view(np.complex64).reshape(coils, length)[:, pre : length - post]
        frame = tuple(index[i] for index in frames)
        place = np.s_[:, z[i], y[i], start + pre : start + length - post]
        kspace[frame][place] += samples
        counts[frame][place] += 1
    kspace /= np.maximum(counts, 1)

    wide, narrow = encoding.encodedSpace.fieldOfView_mm.x, encoding.reconSpace.fieldOfView_mm.x
    width = round(matrix.x * narrow / wide) if 0 < narrow < wide else matrix.x
    return kspace if width == matrix.x else _crop_readout(kspace, counts > 0, width)


def _crop_readout(kspace: Array, measured: Array, width: int) -> Array:
    """Keeps `width` central columns of the image. What a partial echo left out stays 0."""
    full = kspace.shape[-1]
    offsets = np.arange(width) - width // 2
    result = np.empty((*kspace.shape[:-1], width), np.complex64)
    for index in np.ndindex(kspace.shape[:-3]):
        image = np.fft.ifft(np.fft.ifftshift(kspace[index], -1), norm="ortho")
        cropped = image[..., np.fft.ifftshift(offsets)]
        result[index] = np.fft.fftshift(np.fft.fft(cropped, norm="ortho"), -1)
    result *= measured[..., np.maximum(full // 2 + offsets * full // width, 0)]
    return result

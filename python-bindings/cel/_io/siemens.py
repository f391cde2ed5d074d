"""Siemens raw data, which twixtools parses.

Its `read_twix` keeps objects for every channel of every readout, and takes a truncated file for a
whole one, so the walk from readout to readout is ours.
"""

import contextlib
import io
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._core.arrays import Array
from .formats import Refusal, choose, library
from .readouts import HEAD, NAMES, Protocol, Readouts, columns
from .schedule import is_separate

_USER_COUNTERS = ("Ida", "Idb", "Idc", "Idd", "Ide")
_NOT_IMAGING = (
    "NOISEADJSCAN",
    "RTFEEDBACK",
    "HPFEEDBACK",
    "PHASCOR",
    "REFPHASESTABSCAN",
    "PHASESTABSCAN",
    "RETRO_DUMMYSCAN",
    "noname60",
)
_TRAJECTORIES = {2: "radial", 4: "spiral", 8: "BLADE"}
_UNDEFINED_REFERENCE, _EMBEDDED_REFERENCES = 1, (2, 16, 32, 64, 128)
# In microseconds: a scan's own noise readout, and one sample of an adjustment's.
_NOISE_READOUT, _ADJUSTMENT_DWELL = 7680, 5


def read_siemens(file: Path, name: str | None) -> Array:
    name = choose(NAMES, name or "kspace")
    return open_readouts(file).load(name)


def open_readouts(file: Path) -> Readouts:
    """The file's last measurement. Those before it are adjustments, which may hold the noise."""
    size = file.stat().st_size
    with file.open("rb") as stream:
        modern, starts = _find_measurements(stream, size)
        heads = _read_heads(stream, starts[-1], size, modern)
        header = _Header(stream, starts[-1])
        if not header.is_pulseq:
            dwell = header.number("MeasYaps", "sRXSPEC", "alDwellTime", 0) / 1000
            heads["dwell"] = np.where(heads["noise"], _NOISE_READOUT / heads["samples"], dwell)
        for start in reversed(starts[:-1]):
            if not heads["noise"].any():
                earlier = _read_heads(stream, start, size, modern)
                earlier["dwell"] = _ADJUSTMENT_DWELL
                heads = np.concatenate([heads, earlier[earlier["noise"]]])
    _check_cartesian(header)
    fetch = partial(_fetch, file.absolute(), modern)
    protocol = _protocol(header, heads, fetch)
    return Readouts("Siemens raw data", heads, protocol, fetch, _USER_COUNTERS)


def _find_measurements(stream: IO[bytes], size: int) -> tuple[bool, list[int]]:
    """Whether the software is VD or later, and where the measurements start."""
    layout = library("twixtools.hdr_def").MultiRaidFileHeader
    if size < 8:
        raise Refusal("is truncated, or is not Siemens raw data")
    modern, count = library("twixtools.helpers").idea_version_check(stream)
    if not modern:
        return False, [0]
    if size < layout.itemsize or not count:
        raise Refusal("is truncated, or is not Siemens raw data")
    table = np.frombuffer(stream.read(layout.itemsize), layout)[0]
    return True, table["entry"]["off_"][:count].tolist()


def _read_heads(stream: IO[bytes], start: int, size: int, modern: bool) -> Array:
    stream.seek(min(start, size))
    length, sections = np.frombuffer(stream.read(8).ljust(8, b"\0"), "<u4").tolist()
    if not (0 < sections <= 64 and 8 < length <= size - start):
        raise Refusal("is truncated, or is not Siemens raw data")
    block = library("twixtools.mdb").Mdb(None, modern)
    layout = np.dtype(type(block.mdh))
    records: list[int] = []
    found, position = bytearray(), start + length
    while True:
        stream.seek(position)
        if stream.readinto(block.mdh) < layout.itemsize:  # type: ignore[attr-defined]
            raise Refusal(f"is truncated: it ends within the scan, at readout {len(records):,}")
        if block.is_flag_set("ACQEND"):
            break
        with np.errstate(over="ignore"):
            step = int(block.dma_len)
        is_readout = not block.is_flag_set("SYNCDATA")
        samples = block.mdh.UsedChannels * block.mdh.SamplesInScan
        if step < layout.itemsize or (is_readout and not 0 < 8 * samples < step):
            raise Refusal(f"is damaged: there is no readout at byte {position:,}")
        if is_readout:
            found += bytes(block.mdh)
            records.append(position)
        position += step
    heads = _translate(np.frombuffer(found, layout))
    heads["record"] = records
    return heads


def _translate(theirs: Array) -> Array:
    def flagged(*flags: str) -> Array:
        bits = sum(1 << library("twixtools.mdh_def").mask_dict[flag] for flag in flags)
        return np.asarray(theirs["EvalInfoMask"] & np.uint64(bits) != 0)

    heads, counters, place = np.zeros(len(theirs), HEAD), theirs["Counter"], theirs["SliceData"]
    heads["frame"] = columns(counters, "Sli", "Phs", "Rep", "Set", "Eco")
    heads["line"], heads["average"] = columns(counters, "Lin", "Par"), counters["Ave"]
    heads["centre"], heads["echo"] = columns(theirs, "CenterLin", "CenterPar"), theirs["CenterCol"]
    heads["user"][:, : len(_USER_COUNTERS)] = columns(counters, *_USER_COUNTERS)
    heads["coils"], heads["samples"] = theirs["UsedChannels"], theirs["SamplesInScan"]
    heads["discard"] = columns(theirs["CutOff"], "Pre", "Post")
    heads["position"] = columns(place["SlicePos"], "Sag", "Cor", "Tra")
    # The quaternion has its scalar first, and turns (phase, read, slice) to the patient's axes.
    with np.errstate(all="ignore"):
        turn = place["Quaternion"].T[[1, 2, 3, 0]]
        phase, read, normal = library("twixtools.quat").quaternion_to_directions(turn)
        unit = abs(np.linalg.norm(turn, axis=0) - 1) < 1e-3
    heads["directions"][unit] = np.transpose([read, phase, normal], (2, 0, 1))[unit]
    encoded = ~flagged(*_NOT_IMAGING)
    reference, both = flagged("PATREFSCAN"), flagged("PATREFANDIMASCAN")
    heads["image"], heads["reference"] = encoded & (both | ~reference), encoded & (both | reference)
    heads["noise"], heads["reversed"] = flagged("NOISEADJSCAN"), flagged("REFLECT")
    return heads


def _fetch(file: Path, modern: bool, heads: Array) -> Iterator[Array]:
    block = library("twixtools.mdb").Mdb
    with file.open("rb") as stream:
        for position in heads["record"].tolist():
            stream.seek(position)
            yield block(stream, modern).data


class _Header:
    def __init__(self, stream: IO[bytes], start: int) -> None:
        stream.seek(start)
        try:
            with contextlib.redirect_stdout(io.StringIO()):  # It prints its complaints.
                self._sections = library("twixtools.twixprot").parse_twix_hdr(stream)
        except (LookupError, TypeError, AttributeError):
            raise Refusal("is damaged: its protocol cannot be parsed") from None
        if "MeasYaps" not in self._sections:
            raise Refusal("is damaged: its header has no protocol, MeasYaps")
        self.is_pulseq = "pulseq" in str(self._find("MeasYaps", "tSequenceFileName")).lower()

    def _find(self, *path: str | int) -> Any:
        value = self._sections
        try:
            for key in path:
                value = value[key]
        except (LookupError, TypeError):
            return None
        return value

    def number(self, *path: str | int) -> float:
        """The protocol leaves out what is 0."""
        value = self._find(*path)
        return value if isinstance(value, int | float) and 0 < value < math.inf else 0

    def kspace(self, name: str) -> float:
        return self.number("MeasYaps", "sKSpace", name)


def _check_cartesian(header: _Header) -> None:
    if (code := int(header.kspace("ucTrajectory"))) > 1:
        name = _TRAJECTORIES.get(code, "non-Cartesian")
        raise Refusal(f"has a {name} trajectory; only cartesian is supported")
    if header.number("Meas", "alRegridMode", 0) > 1:
        raise Refusal("samples on the gradient's ramps, which is not supported")
    if header.number("MeasYaps", "sSliceAcceleration", "lMultiBandFactor") > 1:
        raise Refusal("excites several slices at once, which is not supported")


def _span(last: int, centre: int) -> int:
    """The least extent that holds the indices up to `last`, with `centre` in its middle."""
    return max(2 * centre, 2 * (last - centre) + 1) if centre else last + 1


def _protocol(header: _Header, heads: Array, fetch: Callable[[Array], Iterable[Array]]) -> Protocol:
    lines = heads[heads["image"]] if heads["image"].any() else heads
    if not len(lines):
        raise Refusal("has no readouts")
    first, last = lines[0], lines["line"].max(axis=0).tolist()
    samples = int(first["samples"] - first["discard"][1])
    measured = [_span(samples - 1, int(first["echo"])), *map(_span, last, first["centre"].tolist())]
    measured[2] = measured[2] if last[1] else 1

    factors = (header.number(section, "flReadoutOSFactor") for section in ("Meas", "Dicom"))
    oversampling = max(next(filter(None, factors), 2), 1)
    rows = header.number("Meas", "iPEFTLength") / (2 if header.kspace("uc2DInterpolation") else 1)
    planned = [
        round(header.kspace("lBaseResolution") * oversampling),
        round(rows or header.kspace("lPhaseEncodingLines")),
        round(header.number("Meas", "i3DFTLength") or header.kspace("lPartitions")),
    ]
    planned[2] = planned[2] if last[1] else 1
    # Sequences that play events from a file leave placeholders in the protocol.
    described = not header.is_pulseq and all(
        n / 4 <= m <= 1.25 * n for m, n in zip(measured, planned, strict=True)
    )
    matrix = [max(planned[0], measured[0]), *planned[1:]] if described else measured
    width = max(round(matrix[0] / oversampling), 1)

    slab = partial(header.number, "MeasYaps", "sSliceArray", "asSlice", 0)
    extra = header.number("Config", "phaseOversampling")
    field = (
        slab("dReadoutFOV"),
        slab("dPhaseFOV") * (1 + (extra or header.kspace("dPhaseOversamplingForDialog"))),
        slab("dThickness") * (1 + header.kspace("dSliceOversamplingForDialog") * (matrix[2] > 1)),
    )
    sizes = tuple(length / n for length, n in zip(field, (width, *matrix[1:]), strict=True))
    objection = None
    if not described and not first["centre"].any() and 0 < 1.5 * sizes[1] < sizes[0]:
        objection = (
            f"its counters give {matrix[1]} lines of {width} samples for a field of "
            f"{field[0]:g} x {field[1]:g} mm, so they may only number the readouts of several "
            "images; sort the array from cel.io.load, and reconstruct that"
        )
    mode = header.number("MeasYaps", "sPat", "ucRefScanMode") or _UNDEFINED_REFERENCE
    declared = None if mode == _UNDEFINED_REFERENCE else mode not in _EMBEDDED_REFERENCES
    return Protocol(
        matrix=tuple(matrix),
        width=width,
        voxel_size=sizes if described and min(sizes) > 0 else None,
        last=tuple(heads["line"].max(axis=0).tolist()),
        separate=is_separate(heads, declared, fetch),
        mirrored=True,
        noise_bandwidth=min(header.number("Config", "ReceiverNoiseEquivalentBandwidth") or 1, 1),
        objection=objection,
    )

"""ISMRMRD raw data, and fastMRI's files, which keep its header beside an array of k-space."""

import contextlib
import dataclasses
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from .._core.arrays import Array
from .formats import Refusal, check_claim, library
from .readouts import HEAD, NAMES, Protocol, Readouts, columns
from .schedule import is_separate
from .traced import Listing

_COUNTERS = ("slice", "phase", "repetition", "set", "contrast")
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
_SEPARATE = {"separate": True, "external": True, "embedded": False, "interleaved": False}
_BLOCK = 128  # The records that are read at once.
# HDF5 can crash reading these records while another thread opens and closes the same file.
_one_reader = threading.Lock()


class _Header:
    """Reads only what is needed, as the library's parser refuses gaps that converters leave."""

    def __init__(self, dataset: Any) -> None:
        text = np.ravel(dataset[()])[0]
        try:
            self._root = ElementTree.fromstring(bytes(text).strip(b"\0 \t\r\n"))
        except ElementTree.ParseError as cause:
            raise Refusal(f"its ISMRMRD header is not XML: {cause}") from None

    def text(self, path: str) -> str:
        element: ElementTree.Element | None = self._root
        for tag in path.split("/"):
            element = None if element is None else element.find("{*}" + tag)
        return "" if element is None else (element.text or "").strip().lower()

    def number(self, path: str) -> float | None:
        if not (text := self.text(path)):
            return None
        try:
            if math.isfinite(value := float(text)):
                return value
        except ValueError:
            pass
        raise Refusal(f"its ISMRMRD header gives {path} as {text[:40]!r}, not as a number")

    def triple(self, path: str) -> list[float]:
        return [self.number(f"encoding/{path}/{axis}") or 0 for axis in "xyz"]

    def limits(self, which: str) -> list[float | None]:
        path = "encoding/encodingLimits/kspace_encoding_step_{}/" + which
        return [self.number(path.format(step)) for step in (1, 2)]

    def voxel_size(self, matrix: Sequence[int]) -> tuple[float, ...] | None:
        field = self.triple("encodedSpace/fieldOfView_mm")
        if matrix[2] == 1:  # Siemens' converter adds slice oversampling even to a 2-D scan.
            field[2] = self.triple("reconSpace/fieldOfView_mm")[2] or field[2]
        sizes = tuple(length / n for length, n in zip(field, matrix, strict=True))
        return sizes if min(sizes) > 0 else None

    def path(self) -> str:
        """The kind of trajectory, or "" if it is not given."""
        if (trajectory := self.text("encoding/trajectory")) == "epi":
            raise Refusal("has an epi trajectory, whose phase correction is not supported")
        if (self.number("encoding/parallelImaging/multiband/multiband_factor") or 1) > 1:
            raise Refusal("excites several slices at once, which is not supported")
        return "non-Cartesian" if trajectory == "other" else trajectory[:40]


def is_fastmri(root: Any) -> bool:
    return "ismrmrd_header" in root and getattr(root.get("kspace"), "ndim", 0) in (3, 4)


def fastmri_voxel_size(root: Any) -> tuple[float, ...] | None:
    header = _Header(root["ismrmrd_header"])
    if (path := header.path()) not in ("", "cartesian"):
        raise Refusal(f"has a {path} trajectory; only cartesian is supported")
    return header.voxel_size((*root["kspace"].shape[-2:], 1))


def _groups(root: Any) -> list[str]:
    """Those that hold readouts."""
    groups = []
    for group in root:
        with contextlib.suppress(
            Exception
        ):  # A link may lead nowhere, and an array has no members.
            if {"head", "data"} <= set(root[f"{group}/data"].dtype.names):
                groups.append(group)
    return groups


def names(root: Any) -> list[str]:
    """The arrays that are assembled from the file's readouts, if it has any."""
    groups = _groups(root)
    prefixes = [""] * bool(groups) + [f"{group}/" for group in groups if len(groups) > 1]
    own = [*NAMES, *["trajectory"] * ("trajectory" not in root)]  # A dataset keeps its name.
    return [prefix + name for prefix in prefixes for name in own]


def default_name(root: Any) -> str | None:
    return "kspace" if _groups(root) or is_fastmri(root) else None


def read(root: Any, name: str) -> Array:
    raw, chosen = open_readouts(root, name), name.rpartition("/")[2]
    if raw.protocol.path == "cartesian" and chosen == "trajectory":
        raise Refusal("is Cartesian, and so has no trajectory")
    if raw.protocol.path == "cartesian" or chosen not in ("kspace", "trajectory"):
        return raw.load(chosen)
    listing = Listing(raw)
    return listing.kspace()[...] if chosen == "kspace" else np.moveaxis(listing.trajectory(), 5, -1)


def open_readouts(root: Any, name: str) -> Readouts:
    """The measurement that holds `name`, one of `names`. `root` need not stay open."""
    groups = _groups(root)
    chosen = name.rpartition("/")[0] or ("dataset" if "dataset" in groups else None)
    heads = {group: _read_heads(root, group) for group in ([chosen] if chosen else groups)}
    scans = [group for group in heads if heads[group]["image"].any()]
    if len(scans) > 1:
        listed = ", ".join(repr(f"{group}/{name}") for group in scans[:20])
        raise Refusal(f"holds several scans; name one of {listed}")
    group = (scans or [*heads])[-1]
    own = heads[group]
    # Converters give the adjustment that measured the noise a group of its own.
    for other in reversed(groups[: groups.index(group)]):
        if not own["noise"].any():
            earlier = heads[other] if other in heads else _read_heads(root, other)
            own = np.concatenate([own, earlier[earlier["noise"]]])
    file, users = Path(root.filename).absolute(), tuple(f"user[{i}]" for i in range(8))
    fetch, trace = partial(_fetch, file, groups), partial(_records, file, groups, "traj")
    protocol = _protocol(_header(root, group), own, fetch)
    return Readouts("ISMRMRD", own, protocol, fetch, users, trace)


def _header(root: Any, group: str) -> _Header:
    if f"{group}/xml" not in root:
        raise Refusal(f"its ISMRMRD header, {group}/xml, is missing")
    return _Header(root[f"{group}/xml"])


def _protocol(header: _Header, heads: Array, fetch: Callable[[Array], Iterable[Array]]) -> Protocol:
    """Also moves the centres that Siemens' converter keeps in user counters to their place."""
    traced = heads["traced"][heads["image"]].any()
    path = header.path() or ("non-Cartesian" if traced else "cartesian")
    x, y, z = map(round, header.triple("encodedSpace/matrixSize"))
    if min(x, y) < 1:
        raise Refusal("its ISMRMRD header has no positive encodedSpace/matrixSize")
    image = heads[heads["image"]]
    is_stack = heads["line"][:, 1].any()
    if z < 1 or not (is_stack or (path != "cartesian" and (image["traced"] > 2).any())):
        z = 1
    vendor = header.text("acquisitionSystemInformation/systemVendor")
    siemens = vendor.startswith("siemens")
    for axis in range(2 * (siemens or not vendor)):
        centres = np.unique(image["user"][:, 5 + axis])
        if len(centres) == 1 and centres[0] <= image["line"][:, axis].max():
            heads["centre"][:, axis] = heads["user"][:, 5 + axis]

    wide, narrow = (header.triple(f"{s}Space/fieldOfView_mm")[0] for s in ("encoded", "recon"))
    bandwidth = header.number("acquisitionSystemInformation/relativeReceiverNoiseBandwidth")
    width = max(round(x * narrow / wide), 1) if 0 < narrow < wide else x
    mode = header.text("encoding/parallelImaging/calibrationMode")
    protocol = Protocol(
        matrix=(x, y, z),
        width=width,
        voxel_size=header.voxel_size((x, y, z)),
        centre=tuple(None if n is None else round(n) for n in header.limits("center")),
        last=tuple(-1 if n is None else round(n) for n in header.limits("maximum")),
        separate=is_separate(heads, _SEPARATE.get(mode), fetch),
        mirrored=siemens,
        noise_bandwidth=bandwidth if bandwidth and 0 < bandwidth <= 1 else 1.0,
    )
    if path == "cartesian":
        return protocol
    # Off the grid, the encoded matrix may only count samples and spokes.
    across, down, _ = map(round, header.triple("reconSpace/matrixSize"))
    has_own = min(across, down) > 0
    matrix = (across, down, z) if has_own else (x, y, z)
    sizes = header.voxel_size(matrix)
    if has_own and min(field := header.triple("reconSpace/fieldOfView_mm")) > 0:
        sizes = (field[0] / across, field[1] / down, sizes[2] if sizes else field[2] / z)
    oversampling = x / width if has_own else 1
    return dataclasses.replace(
        protocol,
        matrix=matrix,
        width=matrix[0],
        voxel_size=sizes,
        path=path,
        oversampling=oversampling,
    )


def _flagged(heads: Array, *flags: str) -> Array:
    bits = sum(1 << (getattr(library("ismrmrd"), f"ACQ_IS_{flag}") - 1) for flag in flags)
    return np.asarray(heads["flags"] & np.uint64(bits) != 0)


def _read_heads(root: Any, group: str) -> Array:
    table, header = root[f"{group}/data"], _header(root, group)
    check_claim(table.shape, table.dtype.itemsize, table.id.get_storage_size())
    width = round(header.triple("encodedSpace/matrixSize")[0])
    heads = np.zeros(len(table), HEAD)
    heads["record"] = _groups(root).index(group) << 40 | np.arange(len(table))
    for start in range(0, len(table), _BLOCK):
        records, own = table[start : start + _BLOCK], heads[start : start + _BLOCK]
        _translate(records["head"], own)
        _count_samples(own, np.array([line.size // 2 for line in records["data"]]), width)
    return heads


def _translate(theirs: Array, heads: Array) -> None:
    counters = theirs["idx"]
    heads["frame"] = columns(counters, *_COUNTERS)
    heads["line"] = columns(counters, "kspace_encode_step_1", "kspace_encode_step_2")
    heads["average"], heads["user"] = counters["average"], counters["user"]
    heads["coils"], heads["samples"] = theirs["active_channels"], theirs["number_of_samples"]
    heads["echo"], heads["dwell"] = theirs["center_sample"], theirs["sample_time_us"]
    heads["discard"] = columns(theirs, "discard_pre", "discard_post")
    heads["position"], heads["traced"] = theirs["position"], theirs["trajectory_dimensions"]
    heads["directions"] = columns(theirs, "read_dir", "phase_dir", "slice_dir")
    encoded = ~_flagged(theirs, *_NOT_IMAGING) & (theirs["encoding_space_ref"] == 0)
    reference = _flagged(theirs, "PARALLEL_CALIBRATION")
    both = _flagged(theirs, "PARALLEL_CALIBRATION_AND_IMAGING")
    heads["image"], heads["reference"] = encoded & (both | ~reference), encoded & (both | reference)
    heads["noise"] = _flagged(theirs, "NOISE_MEASUREMENT")
    heads["reversed"] = _flagged(theirs, "REVERSE")


def _count_samples(heads: Array, sizes: Array, width: int) -> None:
    """Fills in the counts that a writer left at 0, and checks them against the records' sizes."""
    coils, samples = heads["coils"], heads["samples"]
    samples[:] = np.where(samples, samples, np.where(coils, sizes // np.maximum(coils, 1), width))
    coils[:] = np.where(coils, coils, sizes // np.maximum(samples, 1))
    used = heads["image"] | heads["reference"] | heads["noise"]
    if (wrong := used & ((sizes != coils.astype(int) * samples) | (sizes == 0))).any():
        i = wrong.argmax()
        raise Refusal(f"a line holds {sizes[i]} samples, not {coils[i]} coils of {samples[i]}")


def _fetch(file: Path, groups: list[str], heads: Array) -> Iterator[Array]:
    for line, coils in zip(_records(file, groups, "data", heads), heads["coils"], strict=True):
        yield line.astype(np.float32, copy=False).view(np.complex64).reshape(coils, -1)


def _records(file: Path, groups: list[str], field: str, heads: Array) -> Iterator[Array]:
    """The heads are of one group, in the file's order."""
    tables, rows = np.divmod(heads["record"], 1 << 40)
    for start in range(0, len(heads), _BLOCK):
        block = slice(start, start + _BLOCK)
        with _one_reader, library("h5py").File(file, "r") as root:
            lines = root[f"{groups[tables[0]]}/data"][rows[block]][field]
        yield from lines

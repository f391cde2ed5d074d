"""Sorts a scanner's readouts into Cartesian k-space, whichever format holds them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from .._core.arrays import Array
from .._core.stored import Stored
from .dimensions import COIL, ECHO, PHASE, REPETITION, SET, SLICE, Box, on_demand
from .formats import Refusal, check_claim, check_size
from .geometry import Geometry, locate
from .schedule import Interruption, find_interruption

NAMES = ("kspace", "calibration", "noise")
# The axes of k-space, in the reverse of BART's order. The first five have counters.
AXES = (SLICE, PHASE, REPETITION, SET, ECHO, COIL, 2, 1, 0)
HEAD = np.dtype(
    [
        ("record", "i8"),  # Where the format finds the samples.
        ("frame", "u2", 5),
        ("line", "i4", 2),  # The counters along y and z,
        ("centre", "i4", 2),  # and theirs at the centre of k-space, or 0 if unknown.
        ("average", "u2"),
        ("user", "u2", 8),  # Counters whose meaning only the sequence knows.
        ("coils", "i4"),
        ("samples", "i4"),
        ("echo", "i4"),  # The sample at the centre of k-space.
        ("discard", "i4", 2),
        ("image", "?"),
        ("reference", "?"),
        ("noise", "?"),
        ("reversed", "?"),
        ("traced", "i4"),  # The components of the trajectory that it carries.
        ("dwell", "f4"),  # Microseconds between samples, or 0 if unknown.
        ("position", "f4", 3),
        ("directions", "f4", (3, 3)),
    ]
)


@dataclass(frozen=True)
class Protocol:
    """What a file's header says of the encoding. Triples are (x, y, z), and pairs (y, z)."""

    matrix: tuple[int, ...]
    width: int  # Along x, without oversampling.
    voxel_size: tuple[float, ...] | None
    centre: tuple[int | None, ...] = (None, None)
    # The greatest counters that were planned, which may lie a little outside the matrix.
    last: tuple[int, ...] = (-1, -1)
    # Whether reference lines come from another scan, whose contrast may differ.
    separate: bool = False
    # Siemens' directions are for a forward transform from k-space, and ours is the inverse.
    mirrored: bool = False
    # The share of the sampled band that the receiver's filter passes.
    noise_bandwidth: float = 1.0
    # Why the lines, as their counters place them, are not to be reconstructed.
    objection: str | None = None
    # The kind of trajectory. Off the grid, `matrix` is the image's, and the readouts' field of
    # view is `oversampling` times as wide.
    path: str = "cartesian"
    oversampling: float = 1.0


@dataclass(frozen=True)
class Readouts:
    format: str
    heads: Array
    protocol: Protocol
    # Gives each of some heads' samples, as (coils, samples). Any thread may call it.
    fetch: Callable[[Array], Iterable[Array]]
    # Names the user counters, for errors.
    user_names: tuple[str, ...]
    # Gives each of some heads' trajectories, flat, with the components of a sample together.
    trace: Callable[[Array], Iterable[Array]] | None = None

    def load(self, name: str) -> Array:
        """One of NAMES, whole."""
        found = self.noise() if name == "noise" else self.lines(name, whole=True)
        if found is None:
            raise Refusal(f"has no {name} lines")
        return found[...]

    def lines(self, name: str, *, whole: bool = False) -> Stored | None:
        """The "kspace" or the "calibration", with AXES. Lines measured twice are averaged."""
        protocol = self.protocol
        if protocol.path != "cartesian":
            raise Refusal(f"has a {protocol.path} trajectory, so its lines do not fill a grid")
        heads = self.heads[self.heads["reference"]] if name == "calibration" else self.imaging()
        if not len(heads):
            return None
        frames, coils = self.extents(heads)
        shape = (*frames, coils, *protocol.matrix[::-1])
        check_claim(shape, 8, 8 * coils * int(heads["samples"].sum()), mapped=not whole)
        check_size(shape[1:], 8)
        _check_directions(heads, protocol.matrix[0])
        _check_user_counters(heads[heads["image"]], self.user_names)

        own_count = name == "calibration" and protocol.separate
        places = np.column_stack(
            [_starts(heads, protocol.matrix[0])]
            + [_positions(heads, protocol, axis, own_count) for axis in range(2)]
        )
        inside = (places[:, 1:] >= 0).all(axis=1)
        heads, places = heads[inside], places[inside]

        def read(box: Box) -> Array:
            result = np.zeros([part.stop - part.start for part in box], np.complex64)
            indices = heads["frame"] - np.array([part.start for part in box[:5]])
            wanted = np.flatnonzero(((indices >= 0) & (indices < result.shape[:5])).all(axis=1))
            keys = np.ravel_multi_index(tuple(indices[wanted].T), result.shape[:5])
            for key in np.unique(keys):
                own = wanted[keys == key]
                frame = self._assemble(heads[own], places[own], shape[5:])
                result[tuple(indices[own[0]])] = frame[box[5:]]
            return result

        return on_demand((*shape[:-1], protocol.width), np.dtype(np.complex64), read)

    def imaging(self) -> Array:
        """The heads of the lines that make up k-space."""
        embedded = self.heads["reference"] & (not self.protocol.separate)
        return np.asarray(self.heads[self.heads["image"] | embedded])

    def renumbered(self) -> tuple["Readouts", list[int]]:
        """With frames that count from 0, and the counters that they started from."""
        if not len(lines := self.imaging()):
            return self, [0] * 5
        heads, first = self.heads.copy(), lines["frame"].min(axis=0)
        first[0] = heads["frame"][heads["image"] | heads["reference"], 0].min()
        heads["frame"] -= np.minimum(heads["frame"], first)
        return replace(self, heads=heads), first.tolist()

    def interruption(self) -> Interruption | None:
        protocol, heads = self.protocol, self.heads[self.heads["image"]]
        if not len(heads):
            return None
        if protocol.path != "cartesian":
            return find_interruption(heads, None)
        places = np.column_stack([_positions(heads, protocol, axis, False) for axis in range(2)])
        extents = np.array(protocol.matrix[1:])
        return find_interruption(heads, (places - extents // 2) / extents)

    def extents(self, heads: Array) -> tuple[list[int], int]:
        """Those of the frames and of the coils, for some lines."""
        if len(coils := np.unique(heads["coils"])) > 1:
            raise Refusal(f"some of its lines have {coils[0]} coils, and others {coils[-1]}")
        frames = heads["frame"].max(axis=0).astype(int) + 1
        frames[0] = (
            int(self.heads["frame"][self.heads["image"] | self.heads["reference"], 0].max()) + 1
        )
        if (total := math.prod(frames.tolist())) > 1000 * (filled := _distinct(heads["frame"])):
            raise Refusal(f"is damaged: its counters span {total:,} frames, but fill only {filled}")
        return frames.tolist(), int(coils[0])

    def _assemble(self, heads: Array, places: Array, shape: tuple[int, ...]) -> Array:
        """One frame, as (coil, z, y, x)."""
        rows, row_of = np.unique(places[:, 2] * shape[2] + places[:, 1], return_inverse=True)
        sums = np.zeros((len(rows), shape[0], shape[3]), np.complex64)
        counts = np.zeros((len(rows), 1, shape[3]), np.float32)
        fields = (row_of, places[:, 0], heads["discard"], heads["reversed"])
        lines = zip(self.fetch(heads), *(field.tolist() for field in fields), strict=True)
        with np.errstate(invalid="ignore", over="ignore"):  # Our callers report these.
            for samples, row, start, (pre, post), backwards in lines:
                kept = samples[:, pre : samples.shape[1] - post]
                if backwards:
                    kept, pre = kept[:, ::-1], post
                place = np.s_[row, :, start + pre : start + pre + kept.shape[1]]
                sums[place] += kept
                counts[place] += 1
            sums /= np.maximum(counts, 1)
            if self.protocol.width < shape[3]:
                sums = _crop(sums, counts > 0, self.protocol.width)
        frame = np.zeros((shape[0], shape[1] * shape[2], sums.shape[-1]), np.complex64)
        frame[:, rows] = sums.swapaxes(0, 1)
        return frame.reshape(*shape[:3], -1)

    def has_signal(self) -> bool:
        heads = self.heads[self.heads["image"] | self.heads["reference"]]
        return any(samples.any() for samples in self.fetch(heads))

    def noise(self) -> Array | None:
        """The noise scan as (coils, samples), scaled to the bandwidth and averages of k-space."""
        heads, image = self.heads[self.heads["noise"]], self.heads[self.heads["image"]]
        if len(heads):  # Adjustments also measure the noise of the body coil.
            heads = heads[heads["coils"] == (image if len(image) else heads)["coils"][0]]
        if not len(heads):
            return None
        variances = np.ones(len(heads))
        if len(image):
            averages = np.median(_repeats(image)) if self.protocol.path == "cartesian" else 1
            variances /= self.protocol.noise_bandwidth * averages
            if (dwell := image["dwell"][0]) > 0:
                variances *= np.where(heads["dwell"] > 0, heads["dwell"] / dwell, 1)
        parts = zip(self.fetch(heads), heads["discard"], np.sqrt(variances).tolist(), strict=True)
        with np.errstate(invalid="ignore", over="ignore"):  # Whitening reports these.
            return np.hstack([x[:, a : x.shape[1] - b] * scale for x, (a, b), scale in parts])

    def geometry(self) -> Geometry:
        protocol, heads = self.protocol, self.heads[self.heads["image"]]
        if not len(heads):
            return Geometry(protocol.voxel_size)
        slices, first = np.unique(heads["frame"][:, 0].astype(int), return_index=True)
        shape = (protocol.width, *protocol.matrix[1:])
        where = heads["position"][first], heads["directions"][first]
        return locate(shape, protocol.voxel_size, slices, *where, mirrored=protocol.mirrored)


def columns(table: Array, *names: str) -> Array:
    """Some fields of a format's own heads, side by side, as HEAD keeps them."""
    return np.stack([table[name] for name in names], 1)


def _repeats(heads: Array) -> Array:
    """How often each line was measured."""
    return np.unique(np.hstack([heads["frame"], heads["line"]]), axis=0, return_counts=True)[1]


def _distinct(*columns: Array) -> int:
    return len(np.unique(np.column_stack(columns), axis=0))


def _check_directions(heads: Array, width: int) -> None:
    """A frame that is read backwards throughout, as an echo of a bipolar scan is, has no ghost."""
    if not (backwards := heads["reversed"]).any():
        return
    if _distinct(heads["frame"], backwards) > _distinct(heads["frame"]):
        raise Refusal(
            "has both forward and reversed readouts in one image, as EPI does, "
            "and their phase correction is not supported"
        )
    if (heads["samples"][backwards] != width).any():
        raise Refusal("has reversed readouts with a partial echo, which are not supported")


def _check_user_counters(heads: Array, names: tuple[str, ...]) -> None:
    """Averaging lines that differ in such a counter would mix different images."""
    known = heads["frame"], heads["line"], heads["average"]
    for counter, name in zip(heads["user"].T, names, strict=False):
        if (counter != counter[:1]).any() and _distinct(*known, counter) > _distinct(*known):
            raise Refusal(
                f"has lines that differ only in the counter {name}, whose meaning is unknown"
            )


def _starts(heads: Array, width: int) -> Array:
    """The column of each readout's first sample."""
    length, echo, (pre, post) = heads["samples"], heads["echo"], heads["discard"].T
    # Many writers leave the centre of a full line unset.
    full = (length == width) & ((echo == 0) | heads["reversed"])
    starts = np.where(full, 0, width // 2 - echo)
    fits = (starts + pre >= 0) & (pre <= length - post) & (starts + length - post <= width)
    if not fits.all():
        i = fits.argmin()
        raise Refusal(f"{length[i]} samples centred on {echo[i]} do not fit a matrix of {width}")
    return starts


def _positions(heads: Array, protocol: Protocol, axis: int, own_count: bool) -> Array:
    """Each line's index along a phase encode, centred on extent // 2, or -1 to leave it out."""
    counters, extent = heads["line"][:, axis], protocol.matrix[1 + axis]
    low, high, centre = counters.min(), counters.max(), protocol.centre[axis]
    if extent == 1 and low == high:
        return np.zeros_like(counters)
    if own_count and low <= 1 < high < extent - 1:
        centre = (low + high + 1) // 2  # A reference scan that numbers its own lines.
    elif centre is None or (centre == 0 and high >= extent - extent // 2):
        centre = extent // 2
    own = heads["centre"][:, axis]
    positions = counters - np.where(own > 0, own, centre) + extent // 2
    outside = (positions < 0) | (positions >= extent)
    # The last shot of an echo train may run past the matrix, and scanners drop those lines.
    wrong = outside if outside.mean() > 0.25 else outside & (counters > protocol.last[axis])
    if wrong.any():
        line = counters[wrong][0]
        raise Refusal(f"line {line} of encoding step {axis + 1} is outside the matrix of {extent}")
    return np.where(outside, -1, positions)


def _crop(lines: Array, measured: Array, width: int) -> Array:
    """Keeps `width` central columns of the image. What a partial echo left out stays 0."""
    full = lines.shape[-1]
    offsets = np.arange(width) - width // 2
    image = np.fft.ifft(np.fft.ifftshift(lines, -1), norm="ortho")[..., np.fft.ifftshift(offsets)]
    result = np.fft.fftshift(np.fft.fft(image, norm="ortho"), -1)
    result *= measured[..., np.maximum(full // 2 + offsets * full // width, 0)]
    return result

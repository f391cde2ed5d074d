"""Sets of fingerprints, from whatever users hold them in, and their layouts for the kernels."""

import functools
import numbers
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.errors import error

# Sums of two counts stay exact in f32.
MAX_BITS = 2**22


class Packed(NamedTuple):
    """Bytes that are known to hold 8 bits each."""

    bits: Array


class Fingerprints:
    """Fingerprints of one length. Bit k of fingerprint i is `bits[i, k // 8] >> k % 8 & 1`.

    `data` is RDKit bit vectors, an array of booleans or of 0 and 1, or a uint8 array like `bits`.
    It is copied, and `bits` is read-only, so that what a search prepares can serve the next.
    """

    __module__ = "cel.similarity"

    def __init__(
        self, data: Any, ids: Iterable[str] | None = None, num_bits: int | None = None
    ) -> None:
        if num_bits is not None and (not isinstance(num_bits, numbers.Integral) or num_bits < 1):
            raise error(f"num_bits must be a positive integer, not {num_bits!r}")
        bits, length = _to_bytes(data)
        # Bytes of only 0 and 1 are RDKit's bits, unless a length shows that they are packed.
        unsure = length is None and bits.size > 0 and not isinstance(data, Fingerprints | Packed)
        unpacked = unsure and num_bits in (None, bits.shape[1]) and bool(bits.max() <= 1)
        if unpacked:
            bits, length = _to_bytes(bits.view(bool))
        self._may_be_packed = unpacked and num_bits is None
        if num_bits is not None:
            if not bits.size and not length:
                bits = np.zeros((0, (num_bits + 7) // 8), np.uint8)
            if length not in (None, num_bits) or (num_bits + 7) // 8 != bits.shape[1]:
                found = length or 8 * bits.shape[1]
                raise error(f"num_bits is {num_bits}, but the fingerprints have {found} bits")
            if num_bits % 8 and (bits[:, -1] >> num_bits % 8).any():
                raise error(f"a bit is set beyond the {num_bits} of num_bits")
            length = int(num_bits)
        _check_length(8 * bits.shape[1])
        bits.flags.writeable = False
        # Bytes alone give the length only to the next multiple of 8.
        self._bits, self._length = bits, length
        # How they were made, if an FPS file says.
        self._type: str | None = None
        self._ids = None if ids is None else list(ids)
        if self._ids is not None and len(self._ids) != len(bits):
            raise error(f"there are {len(self._ids)} ids for {len(bits)} fingerprints")
        self._folds: dict[int, Array] = {}

    @property
    def bits(self) -> Array:
        return self._bits

    @property
    def num_bits(self) -> int:
        return self._length or 8 * int(self._bits.shape[1])

    @property
    def ids(self) -> list[str]:
        if self._ids is None:
            self._ids = [str(i) for i in range(len(self))]
        return self._ids

    def __len__(self) -> int:
        return len(self._bits)

    def __getitem__(self, index: Any) -> "Fingerprints":
        rows = np.atleast_1d(np.arange(len(self))[index])
        some = Fingerprints(Packed(self._bits[rows]), [self.ids[i] for i in rows], self._length)
        some._type, some._may_be_packed = self._type, self._may_be_packed
        return some

    def __repr__(self) -> str:
        return f"<{len(self)} fingerprints of {self.num_bits} bits>"

    @functools.cached_property
    def _rows(self) -> Array:
        """A row of 64-bit words each."""
        extra = -self._bits.shape[1] % 8
        return (np.pad(self._bits, [(0, 0), (0, extra)]) if extra else self._bits).view(np.uint64)

    @functools.cached_property
    def _counts(self) -> Array:
        return np.asarray(np.bitwise_count(self._rows).sum(axis=1, dtype=np.uint32))

    @functools.cached_property
    def _order(self) -> Array:
        return np.argsort(self._counts, kind="stable")

    def _columns(self, words: int, order: Array | slice = slice(None)) -> Array:
        """Packed in this many words, onto which any further ones are folded."""
        rows = self._rows.view(np.uint32)
        folded = rows[:, :words].copy()
        for start in range(words, rows.shape[1], words):
            piece = rows[:, start : start + words]
            folded[:, : piece.shape[1]] ^= piece
        return _transpose(folded[order], self._counts[order], words)

    def _sorted(self, words: int) -> Array:
        if words not in self._folds:
            self._folds[words] = self._columns(words, self._order)
        return self._folds[words]


def _transpose(rows: Array, counts: Array, words: int) -> Array:
    # An odd number of cache lines apart, so that the rows do not share cache sets.
    line = 64 // rows.itemsize
    width = (len(rows) // line + 1 | 1) * line
    spare = np.zeros((words + 1) * width + line, rows.dtype)
    aligned = spare[-spare.ctypes.data % 64 // rows.itemsize :][: (words + 1) * width]
    packed = aligned.reshape(words + 1, width)[:, : len(rows)]
    packed[: rows.shape[1]], packed[-1] = rows.T, counts
    return packed


def _to_bytes(data: Any) -> tuple[Array, int | None]:
    if isinstance(data, Fingerprints):
        return data.bits, data._length
    if isinstance(data, Packed):
        return data.bits, None
    if hasattr(data, "ToBitString"):
        data = [data]
    if hasattr(data, "toarray"):  # SciPy's sparse matrices.
        _check_length(data.shape[-1])
        data = data.toarray()
        data = data.astype(np.int16) if data.dtype == np.uint8 else data
    if not isinstance(data, Iterable) or isinstance(data, str | bytes):
        raise error(f"fingerprints cannot be a {type(data).__name__}; read a file with read_fps")
    if not hasattr(data, "__array__") or np.asarray(data).dtype == object:
        data = list(data)
        if not data:
            return np.zeros((0, 0), np.uint8), None
        first = _unpack(0, data[0])

        def rows() -> Iterator[Array]:
            for i, item in enumerate(data):
                if (row := _unpack(i, item)).shape != first.shape:
                    raise error(f"fingerprint {i} has length {row.size}, the first {first.size}")
                yield row

        # Long bit vectors are packed one by one, as a byte for each bit may not fit in memory.
        if first.size and all(hasattr(item, "ToBitString") for item in data):
            return np.array([np.packbits(row, bitorder="little") for row in rows()]), first.size
        data = list(rows())
    array = np.atleast_2d(data)
    if array.ndim != 2 or (len(array) and not array.size):
        raise error(f"fingerprints need a row of bits each, not the shape {array.shape}")
    if array.dtype == np.uint8:
        return np.array(array, order="C"), None
    if array.dtype != bool and not (array.dtype.kind in "iuf" and np.isin(array, (0, 1)).all()):
        raise error(f"fingerprints must be boolean, 0 and 1, or packed in uint8, not {array.dtype}")
    packed = np.packbits(array.astype(bool, copy=False), axis=1, bitorder="little")
    return np.ascontiguousarray(packed), array.shape[1]


def _unpack(index: int, item: Any) -> Array:
    if hasattr(item, "ToBitString"):
        if hasattr(item, "GetNumBits"):
            _check_length(item.GetNumBits())
        return np.asarray(np.frombuffer(item.ToBitString().encode(), np.uint8) == ord("1"))
    if not isinstance(item, np.ndarray | np.generic | list | tuple | int | float):
        raise error(f"fingerprint {index} is a {type(item).__name__}, not a bit vector")
    return np.asarray(item)


def _check_length(length: int) -> None:
    if length > MAX_BITS:
        raise error(f"a fingerprint has at most {MAX_BITS} bits, not {length}; fold it to fewer")


def as_fingerprints(data: Any) -> Fingerprints:
    return data if isinstance(data, Fingerprints) else Fingerprints(data)


def as_pair(queries: Any, targets: Any) -> tuple[Fingerprints, Fingerprints]:
    """Where the bytes of one set may be bits or packed, the other's length decides."""

    def beside(a: Fingerprints, b: Fingerprints) -> Fingerprints:
        if not a._may_be_packed or a.num_bits == b.num_bits or a.num_bits != b.bits.shape[1]:
            return a
        return Fingerprints(Packed(np.unpackbits(a.bits, 1, a.num_bits, "little")), a._ids)

    first, second = as_fingerprints(queries), as_fingerprints(targets)
    return beside(first, second), beside(second, first)


def is_same_type(a: str, b: str) -> bool:
    """The order of the settings in a #type line does not matter."""
    return sorted(a.split()) == sorted(b.split())


def check_comparable(a: Fingerprints, b: Fingerprints) -> None:
    if a._type and b._type and not is_same_type(a._type, b._type):
        raise error(
            f"the queries have the type {a._type!r}, but the targets {b._type!r}; "
            "if their bits do mean the same, remove the #type line from one file"
        )
    if not (a.num_bits and b.num_bits):
        return
    if a.bits.shape[1] != b.bits.shape[1] or (a._length and b._length and a._length != b._length):
        hint = "" if a._length and b._length else " (a byte of packed input counts as 8)"
        raise error(
            f"the queries have {a.num_bits} bits, but the targets have {b.num_bits} bits{hint}"
        )


def pack_for_counting(given: Fingerprints) -> Array:
    """Like `pack`, but in bytes where a byte can hold any count."""
    size = given.bits.shape[1]
    return _transpose(given.bits, given._counts, size) if 0 < 8 * size < 256 else pack(given)


def pack(fingerprints: Any) -> Array:
    """What the loops take: a column of uint32 words each, over a last row of their bit counts."""
    given = as_fingerprints(fingerprints)
    return given._columns(max((given.num_bits + 31) // 32, 1))

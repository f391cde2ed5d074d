"""Reads the FPS format: header lines that start with `#`, then `HEX<tab>ID` for each record."""

import binascii
import gzip
from collections.abc import Iterable

import numpy as np

from .._io.files import FileName, as_path, guarded
from .._io.formats import Refusal
from .fingerprints import MAX_BITS, Fingerprints, Packed, is_same_type


def read_fps(path: FileName) -> Fingerprints:
    """The fingerprints in an FPS file, which is compressed if its name ends in .gz."""
    file = as_path(path)

    def read() -> Fingerprints:
        opener = gzip.open if file.suffix.lower() == ".gz" else open
        with opener(file, "rt", encoding="utf-8-sig", errors="surrogateescape") as lines:
            return _parse(lines)

    return guarded(file, "read", read)


def _parse(lines: Iterable[str]) -> Fingerprints:
    data, ids, num_bits, size = bytearray(), [], None, 0
    kind = None
    for number, line in enumerate(map(str.strip, lines), 1):
        try:
            if line.startswith("#"):
                key, _, value = line[1:].partition("=")
                if key.strip().lower() == "num_bits":
                    num_bits = _read_length(value.strip(), num_bits, size)
                    size = (num_bits + 7) // 8
                elif key.strip().lower() == "type" and (value := value.strip()):
                    if kind and not is_same_type(kind, value):
                        raise Refusal(f"the type is {value!r}, but the lines before have {kind!r}")
                    kind = value
            elif line:
                record, name = _read_record(line, num_bits, size)
                size = len(record)
                data += record
                ids.append(name)
        except Refusal as cause:
            raise Refusal(f"line {number}: {cause}") from None
    bits = np.frombuffer(data, np.uint8).reshape(len(ids), size).copy()
    found = Fingerprints(Packed(bits), ids, num_bits)
    found._type = kind
    return found


def _read_length(text: str, earlier: int | None, size: int) -> int:
    if not (text.isdecimal() and len(text) < 10 and 0 < int(text) <= MAX_BITS):
        raise Refusal(f"num_bits must be from 1 to {MAX_BITS}, not {text[:20]!r}")
    # Files that were joined repeat their headers.
    if earlier not in (None, int(text)) or size not in (0, (int(text) + 7) // 8):
        raise Refusal(f"num_bits is {text}, but the lines before have {earlier or 8 * size} bits")
    return int(text)


def _read_record(line: str, num_bits: int | None, size: int) -> tuple[bytes, str]:
    digits, _, rest = line.partition("\t")
    digits, name = digits.rstrip(), rest.partition("\t")[0].strip()
    if not name:
        raise Refusal(f"a record is hex digits, a tab and an identifier, not {line[:60]!r}")
    try:
        record = binascii.a2b_hex(digits)
    except ValueError:
        raise Refusal(f"{digits[:60]!r} is not an even number of hex digits") from None
    if size not in (0, len(record)):
        source = f"num_bits={num_bits} needs" if num_bits else "the first has"
        raise Refusal(f"the fingerprint has {len(digits)} hex digits, but {source} {2 * size}")
    if num_bits and num_bits % 8 and record[-1] >> num_bits % 8:
        raise Refusal(f"a bit is set beyond the {num_bits} of num_bits")
    return record, name

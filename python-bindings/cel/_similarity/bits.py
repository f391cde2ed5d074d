"""Operations on bit vectors, which are arrays of unsigned words."""

from typing import Any

import numpy as np

from .._jit.function import jit
from .._jit.library import popcount

# This many words add up, bit by bit, to three binary digits.
GROUP = 7

_and = jit(lambda x, y: x & y)
_or = jit(lambda x, y: x | y)
_xor = jit(lambda x, y: x ^ y)


@jit
def _add(x: Any, y: Any, z: Any) -> Any:
    """A full adder in each bit: the sums and the carries."""
    return x ^ y ^ z, x ^ ((x ^ y) & (x ^ z))


@jit
def _word(op: Any, x: Any, y: Any, k: int, whole: bool) -> Any:
    return op(x[k], y[k]) if whole or k < len(x) else x.dtype.type(0)


@jit
def _count_group(op: Any, x: Any, y: Any, k: int, whole: bool, tally: Any = np.int32) -> Any:
    """Three popcounts for seven words, as a vector popcount is slow where it is emulated."""
    u, p = _add(
        _word(op, x, y, k, whole), _word(op, x, y, k + 1, whole), _word(op, x, y, k + 2, whole)
    )
    v, q = _add(u, _word(op, x, y, k + 3, whole), _word(op, x, y, k + 4, whole))
    ones, r = _add(v, _word(op, x, y, k + 5, whole), _word(op, x, y, k + 6, whole))
    twos, fours = _add(p, q, r)
    return tally(popcount(ones)) + 2 * tally(popcount(twos)) + 4 * tally(popcount(fours))


@jit
def _count_groups(op: Any, x: Any, y: Any) -> Any:
    total = np.int32(0)
    for group in range(len(x) // GROUP):
        total += _count_group(op, x, y, GROUP * group, True)
    return total


@jit
def _count(op: Any, x: Any, y: Any) -> Any:
    if len(x) != len(y):
        raise ValueError("the bit vectors differ in length")
    return _count_groups(op, x, y) + _count_group(op, x, y, len(x) // GROUP * GROUP, False)


@jit
def count(x: Any) -> Any:
    """The number of bits that are set in an array of unsigned words."""
    return _count(_and, x, x)


@jit
def count_and(x: Any, y: Any) -> Any:
    """The number of bits that are set in both."""
    return _count(_and, x, y)


@jit
def count_or(x: Any, y: Any) -> Any:
    """The number of bits that are set in either."""
    return _count(_or, x, y)


@jit
def count_xor(x: Any, y: Any) -> Any:
    """The number of bits that differ."""
    return _count(_xor, x, y)


@jit
def count_xor_in_groups(x: Any, y: Any) -> Any:
    """For a length that is known only to be a multiple of `GROUP`."""
    return _count_groups(_xor, x, y)


@jit
def count_and_in_bytes(x: Any, y: Any) -> Any:
    """For up to 31 bytes. No byte leaves its lane, which halves an emulated popcount."""
    total = np.uint8(0)
    for k in (0, 7, 14, 21, 28):
        total += _count_group(_and, x, y, k, False, np.uint8)
    return total

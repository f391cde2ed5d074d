"""Similarity of chemical fingerprints, and the jitted components that it is composed from."""

from ._similarity.bits import count, count_and, count_or, count_xor
from ._similarity.fingerprints import Fingerprints, pack
from ._similarity.fps import read_fps
from ._similarity.loops import rectangle, row, triangle
from ._similarity.matrix import matrix
from ._similarity.metrics import cosine, dice, tanimoto, tversky
from ._similarity.search import search
from ._similarity.sinks import keep_above, keep_best, store, store_condensed

__all__ = [
    "Fingerprints",
    "cosine",
    "count",
    "count_and",
    "count_or",
    "count_xor",
    "dice",
    "keep_above",
    "keep_best",
    "matrix",
    "pack",
    "read_fps",
    "rectangle",
    "row",
    "search",
    "store",
    "store_condensed",
    "tanimoto",
    "triangle",
    "tversky",
]

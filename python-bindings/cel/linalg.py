"""Inverses and decompositions of batches of small matrices, under NumPy's names."""

from ._lang.matrices import eigh, eigvalsh, inv, shrink, solve, svdvals

__all__ = ["eigh", "eigvalsh", "inv", "shrink", "solve", "svdvals"]

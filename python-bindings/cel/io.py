"""Reads and writes arrays in the file formats of imaging."""

from ._io.files import load, save

__all__ = ["load", "save"]

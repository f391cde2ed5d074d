"""Reads and writes arrays in the file formats of imaging."""

from ._files import load, save

__all__ = ["load", "save"]

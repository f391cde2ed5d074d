"""Parses and prints CEL's MLIR, and runs the passes of `cel-opt` on it."""

from ._compile.ir import Module, emit, parse, run_passes

__all__ = ["Module", "emit", "parse", "run_passes"]

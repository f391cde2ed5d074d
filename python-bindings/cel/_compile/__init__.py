"""Compiles expressions, and calls or exports the compiled code."""

"""Compiled expressions in the forms that SciPy and PyTorch call."""

"""Imaging models as their users would write them, for CEL, JAX and PyTorch.

A model is written once, on a namespace `xp` with NumPy's names. Where a library has a call of its
own for the job (rfftn, conv2d, map_coordinates, scan), its namespace in `libraries` uses that call.
"""

from . import fits, imaging  # noqa: F401  They register their models.
from .problem import MODELS, build

__all__ = ["MODELS", "build"]

"""Reconstructions of Cartesian MRI scans, from centred k-space that is 0 where not measured."""

from ._espirit import espirit
from ._mri import flow, sense

__all__ = ["espirit", "flow", "sense"]

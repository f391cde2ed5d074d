"""Reconstructions of Cartesian MRI scans, from centred k-space that is 0 where not measured."""

from ._mri.espirit import espirit
from ._mri.flow import flow
from ._mri.sense import sense

__all__ = ["espirit", "flow", "sense"]

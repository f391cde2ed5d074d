"""Reconstructions of Cartesian MRI scans, from centred k-space that is 0 where not measured."""

from ._mri.espirit import espirit
from ._mri.flow.fit import flow
from ._mri.flow.rate import flow_rate
from ._mri.sense import sense

__all__ = ["espirit", "flow", "flow_rate", "sense"]

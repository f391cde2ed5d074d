"""Reconstructions of MRI scans, from k-space on a centred grid or along a trajectory."""

from ._mri.espirit import espirit
from ._mri.flow.fit import flow
from ._mri.flow.rate import flow_rate
from ._mri.sense import sense

__all__ = ["espirit", "flow", "flow_rate", "sense"]

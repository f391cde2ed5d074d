"""Computed tomography: projections along parallel, fan and cone beams, and their inverses."""

from ._lang.beams import Cone, Fan, Parallel
from ._lang.tomography import back_project, fbp, project

__all__ = ["Cone", "Fan", "Parallel", "back_project", "fbp", "project"]

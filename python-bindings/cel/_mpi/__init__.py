"""Models that run on several MPI ranks. Nothing here loads until it is asked for."""

from .._core.errors import error

try:
    from mpi4py import MPI
except (ImportError, RuntimeError) as cause:
    reason = str(cause).partition("\n")[0]
    raise error(
        f"a distributed run needs an MPI library and mpi4py (pip install mpi4py): {reason}"
    ) from None

from .objective import DistributedObjective
from .parts import SharedParts
from .ranks import Ranks, is_echo

__all__ = ["MPI", "DistributedObjective", "Ranks", "SharedParts", "is_echo"]

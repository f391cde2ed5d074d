"""Runs a command on MPI ranks, for `--distributed`."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from .._core.expression import R

if TYPE_CHECKING:
    from .._mpi import Ranks


def on_ranks(action: Callable[["Ranks"], R]) -> R:
    """If it fails on any rank, one of them raises and the others exit in silence."""
    from .._mpi import MPI, Ranks, is_echo

    ranks = Ranks.of(MPI.COMM_WORLD)
    try:
        return ranks.together(lambda: action(ranks))
    except BaseException as cause:
        if is_echo(cause):
            sys.exit(1)
        raise

"""One rank's share of an array: taking it, gathering it, and writing it."""

import contextlib
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from mpi4py import MPI

from .._arrays import Array, empty
from .._emit import Slot
from .._expression import Shape
from .._files import guarded
from .._formats import Refusal
from .._stored import as_source
from .ranks import Ranks

WHOLE = -1  # In place of an axis.


def planes(rank: int, axis: int, begin: int, end: int) -> tuple[slice, ...]:
    return tuple(slice(begin, end) if i == axis else slice(None) for i in range(rank))


def divide(extent: int, ranks: int) -> list[int]:
    """Where each share starts, and the last one ends, as in --cel-distribute."""
    return [rank * (extent // ranks) + min(rank, extent % ranks) for rank in range(ranks + 1)]


@dataclass(frozen=True, kw_only=True)
class Share(Slot):
    """A slot for this rank's planes of a variable, which is given whole or, if `alone`, not."""

    whole: Shape
    axis: int
    ranks: Ranks
    alone: bool

    @staticmethod
    def of(slot: Slot, axis: int, ranks: Ranks, alone: bool) -> "Share":
        shape = list(slot.shape)
        if axis != WHOLE:
            shape[axis] = int(np.diff(divide(shape[axis], ranks.size))[ranks.rank])
        extras = {"whole": slot.shape, "axis": axis, "ranks": ranks, "alone": alone}
        return Share(tuple(shape), slot.dtype, slot.description, **extras)  # type: ignore[arg-type]

    @property
    def whole_shape(self) -> Shape:
        return self.whole

    def index(self, rank: int) -> tuple[slice, ...]:
        if self.axis == WHOLE:
            return ()
        starts = divide(self.whole[self.axis], self.ranks.size)
        return planes(len(self.whole), self.axis, starts[rank], starts[rank + 1])

    def fit(self, value: object) -> Array:
        source = as_source(value, self.description)
        if self.alone and source.shape == self.shape:
            return super().fit(source)
        Slot(self.whole, self.dtype, self.description).check(source)
        return super().fit(source[self.index(self.ranks.rank)])

    def broadcast(self, value: object) -> Array:
        source = as_source(value, self.description)
        if self.alone and source.shape == self.shape:
            return np.asarray(source)
        if source.shape != self.whole:
            source = np.broadcast_to(source, self.whole)
        return np.asarray(source[self.index(self.ranks.rank)])

    def gather(self, share: Array) -> Array:
        """Collective."""
        if self.axis == WHOLE:
            return share.copy()
        whole = empty(self.whole, self.dtype)
        pieces = [whole[self.index(rank)] for rank in range(self.ranks.size)]
        pieces[self.ranks.rank][...] = share
        for rank, piece in enumerate(pieces):
            buffer = share if rank == self.ranks.rank else empty(piece.shape, self.dtype)
            self.ranks.comm.Bcast(buffer, rank)
            if rank != self.ranks.rank:
                piece[...] = buffer
        return whole

    def save(self, file: Path, share: Array) -> None:
        """Collective. Replaces a .npy file with the whole array, or else leaves it as it was."""
        ranks, draft = self.ranks, file.with_name(f".cel-{file.name}")

        def create() -> None:
            np.lib.format.open_memmap(draft, "w+", self.dtype, self.whole)
            # A collective write need not report a full disk.
            with draft.open("r+b") as stream:
                os.posix_fallocate(stream.fileno(), 0, draft.stat().st_size)

        def measure() -> int:
            if not draft.exists():
                raise Refusal("is in a folder that the ranks do not share")
            return draft.stat().st_size - math.prod(self.whole) * self.dtype.itemsize

        def fill(header: int) -> None:
            # Shares meet inside pages, which only MPI-IO keeps apart on a shared file system.
            stream = MPI.File.Open(ranks.comm, str(draft.resolve()), MPI.MODE_WRONLY)
            with self._view() as (element, view):
                stream.Set_view(header, element, view)
                count = share.size if self.axis != WHOLE or ranks.rank == 0 else 0
                stream.Write_all([share, count, element])
            stream.Sync()
            stream.Close()

        try:
            ranks.together(lambda: ranks.rank or guarded(file, "write", create))
            header = ranks.together(lambda: guarded(file, "write", measure))
            ranks.together(lambda: guarded(file, "write", lambda: fill(header)))
            ranks.together(
                lambda: ranks.rank or guarded(file, "write", lambda: draft.replace(file))
            )
        finally:
            if ranks.rank == 0 and os.path.lexists(draft):
                draft.unlink()

    @contextlib.contextmanager
    def _view(self) -> Iterator[tuple[MPI.Datatype, MPI.Datatype]]:
        element = MPI.BYTE.Create_contiguous(self.dtype.itemsize).Commit()
        if self.axis == WHOLE or 0 in self.shape:
            view = element.Dup()
        else:
            starts = [part.start or 0 for part in self.index(self.ranks.rank)]
            view = element.Create_subarray(self.whole, self.shape, starts).Commit()
        yield element, view
        view.Free()
        element.Free()

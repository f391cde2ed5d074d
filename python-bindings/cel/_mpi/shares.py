"""One rank's share of an array: taking it, and gathering it."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array, empty
from .._core.emit import Slot
from .._core.expression import Shape
from .._core.stored import Source, as_source
from .messages import broadcast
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
        """The next vote compares the ranks' values."""
        source = as_source(value, self.description)
        if not self._is_share(source):
            Slot(self.whole, self.dtype, self.description).check(source)
        return super().fit(self._take(source, f"the value of {self.description}"))

    def broadcast(self, value: object) -> Array:
        source = as_source(value, self.description)
        if not self._is_share(source) and source.shape != self.whole:
            source = np.broadcast_to(source, self.whole)
        return self._take(source, f"a bound of {self.description}")

    def _is_share(self, source: Source) -> bool:
        return self.alone and self.axis != WHOLE and source.shape == self.shape

    def _take(self, source: Source, what: str) -> Array:
        if self._is_share(source):
            self.ranks.expect_alike(what, None, self.dtype)
            return np.asarray(source)
        mine = np.asarray(source[self.index(self.ranks.rank)])
        self.ranks.expect_alike(what, mine if self.axis == WHOLE else source, self.dtype)
        return mine

    def gather(self, share: Array) -> Array:
        """Collective."""
        if self.axis == WHOLE:
            return share.copy()
        whole = empty(self.whole, self.dtype)
        pieces = [whole[self.index(rank)] for rank in range(self.ranks.size)]
        pieces[self.ranks.rank][...] = share
        for rank, piece in enumerate(pieces):
            buffer = share if rank == self.ranks.rank else empty(piece.shape, self.dtype)
            broadcast(self.ranks.comm, buffer, rank)
            if rank != self.ranks.rank:
                piece[...] = buffer
        return whole

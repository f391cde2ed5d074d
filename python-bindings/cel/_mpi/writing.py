"""Writes the ranks' shares of an array into one .npy file. All functions are collective."""

import contextlib
import math
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from mpi4py import MPI

from .._core.arrays import Array
from .._core.emit import Slot
from .._io.drafts import Drafts
from .._io.files import guarded
from .._io.formats import Refusal
from .messages import layout
from .ranks import Ranks
from .shares import WHOLE, Share


def save(ranks: Ranks, arrays: Mapping[Path, tuple[Share, Array]]) -> None:
    """Replaces all the files, or else leaves them as they were."""
    with Drafts() as drafts:
        written = {file: _write(drafts, file, *arrays[file]) for file in arrays}
        for file, draft in written.items():
            _on_first(ranks, file, partial(drafts.place, draft, file))


def try_saving(ranks: Ranks, file: Path) -> None:
    share = Share.of(Slot((ranks.size,), np.dtype(float), ""), 0, ranks, alone=True)
    with Drafts() as drafts:
        _write(drafts, file, share, np.zeros(1))


def _on_first(ranks: Ranks, file: Path, action: Callable[[], object]) -> object:
    return ranks.together(lambda: ranks.rank or guarded(file, "write", action))


def _write(drafts: Drafts, file: Path, share: Share, array: Array) -> Path:
    ranks = share.ranks

    # Machines may mount the folder at different places.
    folder = os.path.realpath(file.parent)

    def create() -> str:
        draft = drafts.begin(file).with_name("draft.npy")
        np.lib.format.open_memmap(draft, "w+", share.dtype, share.whole)
        # A collective write need not report a full disk.
        with draft.open("r+b") as stream:
            os.posix_fallocate(stream.fileno(), 0, draft.stat().st_size)
        return os.path.relpath(draft, folder)

    def measure() -> int:
        if not draft.exists():
            raise Refusal("is in a folder that the ranks do not share")
        return draft.stat().st_size - math.prod(share.whole) * share.dtype.itemsize

    name = ranks.comm.bcast(_on_first(ranks, file, create))
    draft = Path(os.path.normpath(os.path.join(folder, name)))
    header = ranks.together(lambda: guarded(file, "write", measure))
    ranks.together(lambda: guarded(file, "write", lambda: _fill(draft, header, share, array)))
    return draft


def _fill(draft: Path, header: int, share: Share, array: Array) -> None:
    """Shares meet inside pages, which only MPI-IO keeps apart on a shared file system."""
    view = MPI.BYTE
    if share.axis != WHOLE and array.size:
        rows = math.prod(share.whole[: share.axis])
        plane = math.prod(share.whole[share.axis + 1 :]) * array.itemsize
        header += plane * (share.index(share.ranks.rank)[share.axis].start or 0)
        view = layout(rows, array.nbytes // rows, plane * share.whole[share.axis])
    with contextlib.ExitStack() as stack:
        # ROMIO takes all before a colon for a file system's name, and Open MPI aborts on a path
        # of about 250 bytes.
        if ":" in str(draft) or len(bytes(draft)) > 200:
            stack.enter_context(contextlib.chdir(draft.parent))
            draft = Path(draft.name)
        stream = MPI.File.Open(share.ranks.comm, draft, MPI.MODE_WRONLY)
        stream.Set_view(header, MPI.BYTE, view)
        writes = array.size and (share.axis != WHOLE or share.ranks.rank == 0)
        stream.Write_all([array, 1, layout(1, array.nbytes, 0)] if writes else b"")
        stream.Sync()
        stream.Close()

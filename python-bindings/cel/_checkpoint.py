"""Saves a solve's current point at intervals, so that a killed job can go on from it.

The folder gets `cel-point-N/I.npy` for the I-th variable after N iterations. Only once those are
whole does `cel-checkpoint.json`, which names them, take the place of the last one.
"""

import json
import os
import shutil
import time
from pathlib import Path

import numpy as np

from ._arrays import Array
from ._emit import Module
from ._errors import error
from ._files import FileName, as_path, guarded, open_stored, replace
from ._parts import Parts
from ._stored import Source

_FORMAT = 1


class Checkpoint:
    def __init__(self, folder: FileName, interval: float, module: Module, parts: Parts) -> None:
        if not (isinstance(interval, int | float | np.number) and interval >= 0):
            raise error(f"the checkpoint interval must be at least 0 seconds, not {interval!r}")
        self._folder, self._interval, self._parts = as_path(folder), interval, parts
        self.file = self._folder / "cel-checkpoint.json"
        self._variables = {
            name: [slot.dtype.name, *slot.whole_shape] for name, slot in module.variables.items()
        }
        self._last = time.monotonic()
        # The iterations that earlier runs have made.
        self.done = 0
        if self._folder.exists() and not self._folder.is_dir():
            raise error(f"{self._folder}: is not a folder")

    def restore(self) -> dict[str, Source] | None:
        if not self.file.exists():
            return None

        def read() -> tuple[object, int, dict[str, object]]:
            state = json.loads(self.file.read_text("utf-8-sig"))
            return state["format"], max(int(state["iterations"]), 0), dict(state["variables"])

        version, self.done, variables = guarded(self.file, "read", read)
        if version != _FORMAT:
            raise error(f"{self.file}: has format {version!r}, but this release reads {_FORMAT}")
        if variables != self._variables:
            raise error(f"{self.file}: was saved for other variables; delete it to start afresh")
        point = self._point(self.done)
        return {name: open_stored(point / f"{i}.npy") for i, name in enumerate(variables)}

    def is_due(self) -> bool:
        return time.monotonic() - self._last >= self._interval

    def save(self, x: dict[str, Array], iteration: int) -> None:
        parts, total = self._parts, self.done + iteration
        point = self._point(total)

        def write(draft: Path) -> None:
            state = {"format": _FORMAT, "iterations": total, "variables": self._variables}
            draft.write_text(json.dumps(state))
            for path in [*point.iterdir(), point, draft]:
                _flush(path)

        def commit() -> None:
            replace(self.file, write)
            _flush(self._folder)
            self._remove_points(point)

        parts.on_first(
            lambda: guarded(point, "make", lambda: point.mkdir(parents=True, exist_ok=True))
        )
        for i, (name, array) in enumerate(x.items()):
            parts.save(point / f"{i}.npy", name, array)
        parts.on_first(lambda: guarded(self.file, "write", commit))
        self._last = time.monotonic()

    def clear(self) -> None:
        def remove() -> None:
            self.file.unlink(missing_ok=True)
            self._remove_points(None)

        self._parts.on_first(lambda: guarded(self.file, "remove", remove))

    def _point(self, iterations: int) -> Path:
        return self._folder / f"cel-point-{iterations}"

    def _remove_points(self, kept: Path | None) -> None:
        for point in self._folder.glob("cel-point-[0-9]*"):
            if point != kept:
                shutil.rmtree(point)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

"""Saves a solve's current point at intervals, so that a killed job can go on from it.

The folder gets `cel-point-N/I.npy` for the I-th variable after N iterations. Only once those are
whole does `cel-checkpoint.json`, which names them, take the place of the last one.
"""

import contextlib
import json
import math
import re
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .._compile.parts import Parts
from .._core.arrays import Array
from .._core.emit import Module
from .._core.errors import Error, error
from .._core.expression import R
from .._io.drafts import Drafts, flush
from .._io.files import FileName, as_path, guarded, make_folder, open_stored
from .._io.formats import Refusal

_FORMAT = 1
_ADVICE = "delete {} to start afresh"


class Checkpoint:
    def __init__(self, folder: FileName, interval: float, module: Module, parts: Parts) -> None:
        if not (isinstance(interval, int | float | np.integer | np.floating) and interval >= 0):
            raise error(f"the checkpoint interval must be at least 0 seconds, not {interval!r}")
        self._folder, self._interval, self._parts = as_path(folder), interval, parts
        self.file = self._folder / "cel-checkpoint.json"
        self._slots = module.variables
        self._variables = {
            name: [slot.dtype.name, *slot.whole_shape] for name, slot in self._slots.items()
        }
        self._last = time.monotonic()
        # The iterations that earlier runs have made.
        self.done = 0

    def restore(self, x: dict[str, Array], evaluate: Callable[[], float]) -> None:
        """Moves `x` from the start to the saved point, if any. `evaluate` gives the value at x."""
        self._parts.on_first(lambda: make_folder(self._folder))
        found = self.file.exists()
        self._parts.check_alike({f"seeing {self.file}": found})
        if not found:
            return
        names, value = self._advising(self._read)
        self._parts.check_alike({"the saved iteration": self.done})
        start = evaluate()
        self._advising(lambda: self._load(x, names))
        now = evaluate()
        # The value stands for the model and its data, which no one rank may be able to read.
        # A solver's running value has rounding errors in proportion to the one at its start.
        rounding = 100 * max(float(np.finfo(array.dtype).eps) for array in x.values())
        slack = rounding * abs(start) if math.isfinite(start) else 0
        if not math.isclose(now, value, rel_tol=1e-4, abs_tol=slack):
            raise error(
                f"{self.file}: was saved for another model or other data, with f = {value:.7g} "
                f"where it is now {now:.7g}; {_ADVICE.format('it')}"
            )
        self._last = time.monotonic()

    def _read(self) -> tuple[list[str], float]:
        def read() -> tuple[list[str], float]:
            state = json.loads(self.file.read_bytes())
            if not isinstance(state, dict) or state.get("format") != _FORMAT:
                raise Refusal(f"is not a checkpoint of format {_FORMAT}")
            done, value = state.get("iterations"), state.get("value")
            if type(done) is not int or done < 0 or not isinstance(value, int | float):
                raise Refusal('needs a count of "iterations" and a number as its "value"')
            if state.get("variables") != self._variables:
                raise Refusal("was saved for other variables")
            self.done = done
            return list(state["variables"]), float(value)

        return guarded(self.file, "read", read)

    def _load(self, x: dict[str, Array], names: list[str]) -> None:
        for i, name in enumerate(names):
            file, slot = self._point(self.done) / f"{i}.npy", self._slots[name]
            source = open_stored(file)
            if (source.shape, source.dtype) != (slot.whole_shape, slot.dtype):
                raise error(f"{file}: does not have the shape and type of {slot.description}")
            x[name][...] = slot.fit(source)

    def _advising(self, action: Callable[[], R]) -> R:
        def advise() -> R:
            try:
                return action()
            except Error as cause:
                raise Error(f"{cause}; {_ADVICE.format(self.file.name)}") from None

        return self._parts.together(advise)

    def is_due(self) -> bool:
        return time.monotonic() - self._last >= self._interval

    def save(self, x: dict[str, Array], iteration: int, value: float) -> None:
        parts, total = self._parts, self.done + iteration
        point = self._point(total)

        def commit() -> None:
            state = {"format": _FORMAT, "iterations": total, "value": value}
            flush(point)
            with Drafts() as drafts:
                draft = drafts.begin(self.file)
                draft.write_text(json.dumps(state | {"variables": self._variables}))
                drafts.place(draft, self.file)
            flush(self._folder)
            self._remove_points(point)

        parts.on_first(lambda: make_folder(point))
        parts.save({name: point / f"{i}.npy" for i, name in enumerate(x)}, x)
        parts.on_first(lambda: guarded(self.file, "write", commit))
        self._last = time.monotonic()

    def clear(self) -> None:
        def remove() -> None:
            self.file.unlink(missing_ok=True)
            self._remove_points(None)

        self._parts.on_first(lambda: guarded(self.file, "remove", remove))

    def _point(self, iterations: int) -> Path:
        return self._folder / f"cel-point-{iterations}"

    def _points(self) -> list[Path]:
        found = self._folder.glob("cel-point-*")
        return [point for point in found if re.fullmatch(r"cel-point-[0-9]+", point.name)]

    def files(self) -> list[Path]:
        """Those that a solve will replace or remove."""
        return [self.file, *(file for point in self._points() for file in _arrays_in(point))]

    def _remove_points(self, kept: Path | None) -> None:
        """Leaves whatever someone else has put there."""
        for point in self._points():
            if point != kept:
                for file in _arrays_in(point):
                    file.unlink()
                for scratch in point.glob(".cel-*"):  # Of a job that was killed as it wrote.
                    shutil.rmtree(scratch, ignore_errors=True)
                with contextlib.suppress(OSError):
                    point.rmdir()


def _arrays_in(point: Path) -> list[Path]:
    return [file for file in point.glob("*.npy") if file.stem.isdecimal() and not file.is_dir()]

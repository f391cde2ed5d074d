"""Errors, and the line of the user's program that they point at."""

import sys
from types import CodeType
from typing import NamedTuple


class Location(NamedTuple):
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class Error(ValueError):
    """A mistake in a model or in its inputs. The text starts with `file:line:column:`."""

    __module__ = "cel"
    # Set if the compiler chose the location, to the file that it points at.
    _file: str | None = None


def error(message: str, location: Location | None = None) -> Error:
    return Error(f"{location or user_location()}: {message}")


def without_place(cause: BaseException) -> str:
    """The message, for a caller that will report it under a place of its own."""
    return str(cause).removeprefix(f"{user_location()}: ")


def user_location() -> Location:
    """The innermost caller that is in neither this package nor an array library."""
    frame = sys._getframe(1)
    while frame.f_back and _is_library(frame.f_globals.get("__package__")):
        frame = frame.f_back
    line, column = _positions(frame.f_code)[frame.f_lasti // 2]
    return Location(frame.f_code.co_filename, line, column)


def _is_library(package: str | None) -> bool:
    return (package or "").partition(".")[0] in (
        "cel",
        "numpy",
        "scipy",
        "torch",
        "pandas",
        "xarray",
    )


# Decoding or hashing a code object is linear in its size, so the tables are kept by identity.
_tables: dict[int, tuple[CodeType, list[tuple[int, int]]]] = {}


def _positions(code: CodeType) -> list[tuple[int, int]]:
    entry = _tables.get(id(code))
    if entry is None:
        if len(_tables) >= 256:
            _tables.clear()
        table = [(line or 0, (column or 0) + 1) for line, _, column, _ in code.co_positions()]
        entry = _tables[id(code)] = (code, table)
    return entry[1]

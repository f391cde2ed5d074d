"""Writes an objective as files for a C program."""

import os
import re
import shutil
import struct
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ._arrays import Array
from ._errors import error
from ._expression import MAX_RANK
from ._files import FileName, guarded, replace
from ._objective import native, thread_count
from ._parts import TYPES, Parts

_RUNTIME = Path(__file__).with_name(".runtime")

_CMAKE = """\
# Written by CEL. Include this file, and link with {name}::program.

if(NOT TARGET CEL::Runtime)
  find_package(CEL REQUIRED CONFIG HINTS "${{CMAKE_CURRENT_LIST_DIR}}/runtime")
endif()
if(NOT TARGET {name}::program)
  add_library({name}::program INTERFACE IMPORTED GLOBAL)
  set_target_properties({name}::program PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${{CMAKE_CURRENT_LIST_DIR}}"
    INTERFACE_LINK_LIBRARIES "{objects}CEL::Runtime")
endif()
"""


def export(
    text: str,
    parameters: Mapping[str, Array],
    directory: FileName,
    name: str | None,
    threads: int | None,
    triple: str | None,
    cpu: str | None,
) -> None:
    from . import _native

    if not isinstance(directory, str | os.PathLike):
        raise error(f"the directory must be a string or a path, not {type(directory).__name__}")
    for what, value in {"name": name, "triple": triple, "cpu": cpu}.items():
        if value is not None and not (isinstance(value, str) and value and value.isprintable()):
            raise error(f"{what} must be a non-empty line of text, not {value!r}")
    folder = Path(directory)
    stem = name or _identifier(os.path.basename(os.path.abspath(folder)))
    cores = thread_count(threads)
    parts = Parts(text, {})
    objects: dict[str, bytes] = {}
    headers: list[str] = []
    for part in _needed(parts):
        program = stem if part == "whole" else f"{stem}_{part}"
        objects[f"{program}.o"], header = native(
            _native.compile_object, parts.text(part), cores, triple or "", cpu or "", program
        )
        headers.append(header)
    headers.append(
        "/* For CelStructure, in cel-c/Solvers.h. */\n"
        + "".join(
            f"#define {stem.upper()}_{word.upper()} {int(word in parts.structure)}\n"
            for word in ("quadratic", "separable")
        )
    )

    def write(draft: Path) -> None:
        for file, code in objects.items():
            draft.with_name(file).write_bytes(code)
        draft.with_suffix(".h").write_text("\n".join(headers), "utf-8")
        draft.with_suffix(".mlir").write_text(text, "utf-8")
        paths = "".join(f"${{CMAKE_CURRENT_LIST_DIR}}/{file};" for file in objects)
        draft.with_suffix(".cmake").write_text(_CMAKE.format(name=stem, objects=paths), "utf-8")
        _write_data(draft.with_suffix(".data"), parameters)

    guarded(folder, "create", lambda: folder.mkdir(parents=True, exist_ok=True))
    replace(folder / f"{stem}.o", write)
    library = (_RUNTIME / "lib/libCELRuntime.so").read_bytes()
    if _machine(objects[f"{stem}.o"]) == _machine(library):
        copy = folder / "runtime"
        guarded(copy, "write", lambda: _copy_runtime(copy))


def _needed(parts: Parts) -> list[str]:
    """The proximal solvers, which an exact L1 or TV term calls for, take programs of their own."""
    if "penalty" not in parts.structure:
        return ["whole"]
    scaled = ["diagonal"] if "least_squares" in parts.structure else []
    return ["whole", "smooth", "penalty", *scaled]


def _identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", text)[:100].strip("_")
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def _machine(elf: bytes) -> bytes:
    """The field e_machine."""
    return elf[18:20]


def _write_data(file: Path, parameters: Mapping[str, Array]) -> None:
    """The format that lib/Runtime/DataFile.h describes."""
    with file.open("wb") as out:
        out.write(b"CELDATA1" + struct.pack("<q", len(parameters)))
        for name, array in parameters.items():
            numbers = (TYPES.index(array.dtype.char), array.ndim, *array.shape)
            out.write(name.encode(errors="replace") + b"\0")
            out.write(struct.pack(f"<{len(numbers)}q", *numbers))
            out.write(array.data)


def map_data(file: Path) -> dict[str, Array]:
    """The parameters that `_write_data` wrote, left in the file."""
    arrays: dict[str, Array] = {}
    with file.open("rb") as stream:

        def read(count: int) -> tuple[int, ...]:
            return struct.unpack(f"<{count}q", stream.read(8 * min(count, MAX_RANK)))

        if stream.read(8) != b"CELDATA1":
            raise ValueError("it does not start with CELDATA1")
        for _ in range(*read(1)):
            name = bytes(iter(lambda: ord(stream.read(1)), 0)).decode()
            code, rank = read(2)
            shape, start = read(rank), stream.tell()
            arrays[name] = np.memmap(file, TYPES[code], "r", start, shape)
            stream.seek(start + arrays[name].nbytes)
    return arrays


def _copy_runtime(destination: Path) -> None:
    # A running program may have the old library mapped, so it must not be overwritten in place.
    def copy(source: str, target: str) -> None:
        Path(target).unlink(missing_ok=True)
        shutil.copyfile(source, target)

    shutil.copytree(_RUNTIME, destination, copy_function=copy, dirs_exist_ok=True)

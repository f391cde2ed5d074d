"""Checks a command's outputs before it starts to work."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from .._core.errors import error
from .._io.drafts import Drafts, flush, is_stream
from .._io.files import check_output, check_place, files_of, guarded, sources_of


def check_outputs(
    *, arrays: Iterable[Path] = (), others: Iterable[Path] = (), inputs: Iterable[Path] = ()
) -> None:
    """Refuses an output that cannot be written, or is an input or another output by any name.

    `arrays` are for `save`, so their names must give a format. `others` are written as named.
    """
    outputs = []
    for file in arrays:
        check_output(file)
        outputs += files_of(file)
    read = {_identity(part): file for file in [*inputs][::-1] for part in sources_of(file)}
    written: dict[object, Path] = {}
    for file in [*outputs, *others]:
        identity = _identity(file)
        if is_stream(file) and file.is_char_device():  # A terminal holds nothing to lose.
            continue
        for what, taken in (("an input", read), ("another output", written)):
            if identity in taken:
                alias = f", {taken[identity]}" * (taken[identity] != file)
                raise error(f"{file}: would replace {what}{alias}")
        written[identity] = file
        _try_writing(file)


def check_room(file: Path, size: int) -> None:
    """Refuses to start on `size` bytes of results that the disk cannot take."""
    if is_stream(file):
        return
    free = guarded(file, "write", lambda: shutil.disk_usage(file.resolve().parent).free)
    if size > free:
        raise error(f"{file}: needs {size / 1e9:.3g} GB, but {free / 1e9:.3g} GB are free")


@contextlib.contextmanager
def noting_files(inputs: list[Path]) -> Iterator[None]:
    """Adds the files that Python opens meanwhile, such as those that a user's model loads."""

    def note(event: str, arguments: tuple[object, ...]) -> None:
        if is_noting and event == "open" and isinstance(arguments[0], str | bytes | os.PathLike):
            inputs.append(Path(os.fsdecode(arguments[0])).absolute())

    is_noting = True
    sys.addaudithook(note)  # A hook cannot be removed.
    try:
        yield
    finally:
        is_noting = False


def _identity(file: Path) -> object:
    try:
        status = file.stat()
    except OSError:
        return guarded(file, "find", lambda: os.path.realpath(file))
    return status.st_dev, status.st_ino


def _try_writing(file: Path) -> None:
    def attempt() -> None:
        with Drafts() as drafts:
            draft = drafts.begin(file)
            draft.write_bytes(b"\0")
            flush(draft)

    check_place(file)
    guarded(file, "write", attempt)

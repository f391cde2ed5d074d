"""Writes files as drafts, and puts them in place together or not at all.

The outcome is that of writing to the name directly: links are followed, the mode and the owner
stay, and a read-only file is refused. Only a failure differs, as it leaves the old contents.
"""

import contextlib
import errno
import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path


def is_stream(file: Path) -> bool:
    """Whether it is a pipe, a device or an open descriptor, which takes bytes but no renaming."""
    try:
        mode = file.stat().st_mode
    except (OSError, ValueError):
        return False
    if not stat.S_ISREG(mode):
        return not stat.S_ISDIR(mode)
    while file.is_symlink():
        if file.parent.resolve().match("/proc/*/fd"):  # Where /dev/stdout leads.
            return True
        file = file.parent / file.readlink()
    return False


def flush(path: Path) -> None:
    """A network file system or a quota may report a failed write only now."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as cause:
        if cause.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


class Drafts(contextlib.ExitStack):
    """On leaving it with an exception, the drafts that were put in place are taken back."""

    def begin(self, file: Path) -> Path:
        """A path of the same name in an empty folder, if possible on the file's own disk."""
        folder: Path | None = None
        if not is_stream(file):
            target = _target(file)
            if os.access(target.parent, os.W_OK) or not target.exists():
                folder = target.parent
        elif not os.access(file, os.W_OK):  # Opening a pipe would wait for its reader.
            raise OSError(errno.EACCES, "")
        scratch = tempfile.TemporaryDirectory("", ".cel-", folder, ignore_cleanup_errors=True)
        return Path(self.enter_context(scratch), file.name)

    def place(self, draft: Path, file: Path) -> None:
        """Gives the file the draft's contents."""
        if is_stream(file):
            with draft.open("rb") as source, file.open("ab") as stream:
                shutil.copyfileobj(source, stream)
            return
        target, near = _target(file), self.begin(file).parent
        new, old = near / "new", near / "old"
        shutil.move(draft, new, shutil.copyfile)
        flush(new)
        if not target.exists():
            self._on_failure(lambda: target.unlink(missing_ok=True))
            new.replace(target)
        elif near.parent == target.parent and _can_stand_in(new, target):
            try:
                os.link(target, old)
            except OSError:  # The file system has no hard links.
                shutil.copy2(target, old)
            self._on_failure(lambda: old.replace(target))
            try:
                new.replace(target)
            except OSError as cause:
                if cause.errno != errno.EBUSY:  # As for a file that is mounted in a container.
                    raise
                self._overwrite(target, new, near / "copy")
        else:
            self._overwrite(target, new, old)

    def _overwrite(self, target: Path, new: Path, old: Path) -> None:
        shutil.copyfile(target, old)
        self._on_failure(lambda: _copy_over(old, target))
        _copy_over(new, target)

    def _on_failure(self, undo: Callable[[], object]) -> None:
        def leave(kind: object, cause: object, trace: object) -> None:
            if cause is not None:
                with contextlib.suppress(OSError):  # The first error is the one to report.
                    undo()

        self.push(leave)


def _target(file: Path) -> Path:
    """Where the links lead. Fails as opening the file to write it would."""
    with contextlib.suppress(FileNotFoundError):
        os.close(os.open(file, os.O_WRONLY))
    return Path(os.path.realpath(file))


def _can_stand_in(new: Path, target: Path) -> bool:
    """Gives `new` the target's owner, mode and access lists. Fails if the target has two names."""
    status = target.stat()
    if status.st_nlink > 1:
        return False
    try:
        os.chown(new, status.st_uid, status.st_gid)
        shutil.copystat(target, new)
        os.utime(new)
    except OSError:
        return False
    return True


def _copy_over(source: Path, target: Path) -> None:
    """The old blocks are kept until the end, so that a full disk has room to restore them."""
    with source.open("rb") as contents, target.open("r+b") as stream:
        shutil.copyfileobj(contents, stream)
        stream.truncate()
    flush(target)


def unused_name(file: Path) -> Path:
    """`file`, or else NAME-2, NAME-3, ...: an output that nobody named replaces nothing."""
    numbered = (file.with_stem(f"{file.stem}-{n}") for n in itertools.count(2))
    return next(name for name in itertools.chain([file], numbered) if not os.path.lexists(name))

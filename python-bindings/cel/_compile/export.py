"""Writes an objective as files for a C program."""

import mmap
import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from .._core.arrays import Array
from .._core.errors import error
from .._core.native import native
from .._io.files import FileName, guarded, replace_all
from .._io.formats import Refusal
from .data_file import write_data
from .methods import read_method
from .program import thread_count

_RUNTIME = Path(__file__).parents[1] / ".runtime"
_LIBRARY = "lib/libCELRuntime.so"

# What each file of an earlier export holds. `{}` is its name without the suffix.
_MARKS = {
    ".o": "{}_program",
    ".h": "/* Written by CEL.",
    ".mlir": ' loc("',
    ".cmake": "# Written by CEL.",
    ".data": "CELDATA1",
}

# The folder goes on the include path. These are the headers of C, POSIX, glibc and compilers.
_HEADER_NAMES = """
aio aliases alloca ar argp argz arm_acle arm_neon assert byteswap complex cpio cpuid crypt ctype
cxxabi dirent dlfcn elf emmintrin endian envz err errno error execinfo fcntl features fenv float
fmtmsg fnmatch fpu_control fstab fts ftw gconv getopt glob grp gshadow iconv ieee754 ifaddrs
immintrin inttypes iso646 langinfo lastlog libgen libintl limits link locale malloc math mcheck
memory mm_malloc mntent monetary mqueue ndbm netdb nl_types nss obstack omp paths poll printf
proc_service pthread pty pwd re_comp regex regexp resolv sched search semaphore setjmp sgtty shadow
signal spawn stab stdalign stdarg stdatomic stdbit stdbool stdckdint stddef stdint stdio stdio_ext
stdlib stdnoreturn string strings syscall sysexits syslog tar termio termios tgmath thread_db
threads time ttyent uchar ucontext ulimit unistd unwind utime utmp utmpx values wait wchar wctype
wordexp x86intrin xmmintrin
"""
_SYSTEM_HEADERS = frozenset(_HEADER_NAMES.split())

_CMAKE = """\
# Written by CEL. Include this file, and link with {name}::program.

if(NOT TARGET CEL::Runtime)
  find_package(CEL REQUIRED CONFIG HINTS "${{CMAKE_CURRENT_LIST_DIR}}/runtime")
endif()
if(NOT TARGET {name}::program)
  add_library({name}::program INTERFACE IMPORTED GLOBAL)
  set_target_properties({name}::program PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${{CMAKE_CURRENT_LIST_DIR}}"
    INTERFACE_LINK_LIBRARIES "${{CMAKE_CURRENT_LIST_DIR}}/{name}.o;CEL::Runtime")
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
    method: str | None,
) -> None:
    from .. import _native

    if not isinstance(directory, str | os.PathLike):
        raise error(f"the directory must be a string or a path, not {type(directory).__name__}")
    for what, value in {"name": name, "triple": triple, "cpu": cpu}.items():
        if value is not None and not (isinstance(value, str) and value and value.isprintable()):
            raise error(f"{what} must be a non-empty line of text, not {value!r}")
    folder = Path(directory)
    stem = name or _identifier(os.path.basename(os.path.abspath(folder)))
    if stem in _SYSTEM_HEADERS:
        raise error(f"the name {stem!r} would hide the system's <{stem}.h>; choose another")
    cores, chosen = thread_count(threads), read_method(method)
    # Locations keep their file's name and line, but do not give away the author's folders.
    text = native(_native.relocate, text, f"{stem}.mlir".encode(), os.path.basename)
    code, header = native(
        _native.compile_object, text, cores, triple or "", cpu or "", stem, chosen
    )
    contents = {
        f"{stem}.o": code,
        f"{stem}.h": header.encode(),
        f"{stem}.mlir": text.encode(),
        f"{stem}.cmake": _CMAKE.format(name=stem).encode(),
    }
    guarded(folder, "create", partial(folder.mkdir, parents=True, exist_ok=True))
    for file in (*contents, f"{stem}.data"):
        guarded(folder / file, "write", partial(_check_is_ours, folder / file))
    if _machine(code) == _machine((_RUNTIME / _LIBRARY).read_bytes()):
        contents |= guarded(folder / "runtime", "write", partial(_prepare_runtime, folder))
    writers: dict[Path, Callable[[Path], object]] = {
        folder / file: partial(Path.write_bytes, data=data) for file, data in contents.items()
    }
    replace_all(writers | {folder / f"{stem}.data": partial(write_data, parameters=parameters)})


def _check_is_ours(file: Path) -> None:
    """A folder may hold the user's own NAME.h or NAME.data."""
    if not (file.is_file() and file.stat().st_size):
        return
    mark = _MARKS[file.suffix].format(file.stem).encode()
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as old:
        if old.find(mark) < 0:
            raise Refusal("was not written by CEL; remove it, or export under another name")


def _identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", text)[:100].strip("_")
    return (
        name if name[:1].isalpha() and name not in _SYSTEM_HEADERS else f"model_{name}".rstrip("_")
    )


def _machine(elf: bytes) -> bytes:
    """The field e_machine."""
    return elf[18:20]


def _prepare_runtime(folder: Path) -> dict[str, bytes]:
    """Makes the runtime's folders, and gives those of its files that are not there already."""
    contents = {}
    for source in sorted(filter(Path.is_file, _RUNTIME.rglob("*"))):
        name, data = f"runtime/{source.relative_to(_RUNTIME)}", source.read_bytes()
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if not ((folder / name).is_file() and (folder / name).read_bytes() == data):
            contents[name] = data
    return contents

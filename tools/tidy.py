"""Runs clang-tidy on the given files of a built tree, skipping those that passed unchanged.

A pass is remembered by the contents of the file and of the project headers that it includes,
its flags and the checks, so it holds for every checkout.
"""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cel-tidy")
TIDY = ["clang-tidy-22", "--quiet", "--experimental-custom-checks", "-p", str(BUILD)]


def dependencies(command: str) -> list[Path]:
    """The project's files that the compiler read for this command."""
    target = command.rpartition(" -o ")[2].partition(" -c ")[0]
    listing = subprocess.check_output(["ninja", "-C", BUILD, "-t", "deps", target], text=True)
    paths = (BUILD / line.strip() for line in listing.splitlines() if line.startswith(" "))
    normal = (Path(os.path.normpath(path)) for path in paths)
    return sorted({path for path in normal if path.is_relative_to(ROOT)})


def check(source: Path, command: str, version: str) -> bool:
    files = [ROOT / ".clang-tidy", source, *(dependencies(command) if command else [])]
    inputs = "\0".join([version, *TIDY, command, *(file.read_text() for file in files)])
    stamp = PASSED / hashlib.sha256(inputs.replace(str(ROOT), "").encode()).hexdigest()
    if stamp.exists():
        return True
    result = subprocess.run([*TIDY, source], capture_output=True, text=True)
    if result.returncode:
        print(result.stdout + result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main(names: list[str]) -> int:
    database = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in database}
    version = subprocess.check_output([TIDY[0], "--version"], text=True)
    sources = [Path(name).resolve() for name in names if name.endswith(".cpp")]
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda file: check(file, commands.get(file, ""), version), sources))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files pass")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

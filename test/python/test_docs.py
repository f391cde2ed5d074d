"""Runs every fenced block of the README and the manual: a page in order, in one empty folder.

    python             Runs, with the names of the page's earlier blocks.
    python file=NAME   Is saved instead, for a later command to run.
    mlir [file=NAME]   Is verified by cel-opt, and saved.
    sh                 Runs in bash, from that folder, and must succeed.
    console            So do its `$ ` lines, which must print the other lines.
    c                  Runs as the body of main, after context.h and with the folder's objects.
    text, mlir excerpt Abridge what a command has printed; see `quotes`.

Any other kind fails. doc_inputs.py makes the files that a page does not.
"""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import pytest

import doc_inputs
import run as benchmarks
from mpirun import ENVIRONMENT
from support import ROOT

OPERANDS = (
    "%u: tensor<8xf32>, %c: tensor<8xf32>, %x: tensor<9xf32>, %p: tensor<5xi32>, %t: tensor<5xf32>"
)

BLOCK = re.compile(r"^ *(```+|~~~+)([^\n]*)\n(.*?)^ *\1", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
REFERENCE = ROOT / "docs/reference"
OPTIONAL = ("torch", "jax", "mpi4py")
# Commands that install or build CEL, each with the script that does so and its words there.
ELSEWHERE = {
    "tools/dev demo": ("tools/check-release", "cd cel; tools/dev demo;"),
    "tools/dev test": ("tools/check-release", "; tools/dev test'"),
    "pip install .": ("tools/check-release", 'install git-env "git+file://$root'),
    "apt-get install libstdc++-12-dev-arm64-cross": ("tools/dev", "libstdc++-12-dev-arm64-cross"),
    "cmake -S . -B arm -DCEL_RUNTIME_ONLY=ON --toolchain cmake/aarch64-linux-gnu.cmake": (
        "test/Export/aarch64.mlir",
        "-DCEL_RUNTIME_ONLY=ON \\\n// RUN:   --toolchain %source/cmake/aarch64-linux-gnu.cmake",
    ),
    "cmake --build arm && cmake --install arm --prefix /opt/cel-arm": (
        "test/Export/aarch64.mlir",
        "cmake --install %t.runtime --prefix arm",
    ),
}
MAIN = """#include "cel-c/Solvers.h"
#include "context.h"
#include <complex.h>
#include <stdio.h>
{}int main(void) {{
{}}}"""
CC = """cc -std=c99 -Wall -Werror main.c *.o -Iruntime/include -Lruntime/lib \
  -Wl,-rpath,"$PWD/runtime/lib" -lCELRuntime -lm -o main && ./main"""


def shell(script):
    """Returns what it prints, on either stream."""
    folders = [ROOT / "build/bin", Path(sys.executable).parent, "/usr/lib/llvm-22/bin"]
    path = os.pathsep.join(map(str, [Path("bin").resolve(), *folders, os.environ["PATH"]]))
    if "mpirun " in script and not shutil.which("mpirun"):
        pytest.skip("needs mpirun")  # `tools/dev` installs it with apt, but not with conda.
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        env=os.environ | ENVIRONMENT | {"PATH": path, "PYTHONPATH": str(ROOT / "build/python")},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, f"{script}\n{done.stdout[-4000:]}"
    return done.stdout


def run_commands(code):
    script = ""
    for line in code.splitlines(keepends=True):
        command = line.partition(" #")[0].strip()
        if command in ELSEWHERE:
            file, words = ELSEWHERE[command]
            assert words in (ROOT / file).read_text(), f"{file} no longer covers {command}"
        elif command.startswith("tools/dev bench"):
            # The harness pins itself once it has accepted the options and the rows' names.
            with (
                mock.patch("sys.argv", shlex.split(command)[1:]),
                mock.patch("os.sched_setaffinity", side_effect=InterruptedError),
                pytest.raises(InterruptedError),
            ):
                benchmarks.main()
        else:
            # `bash -e` carries on after a failure to the left of &&.
            script += f"{command} || exit\n" if re.search(r"&&.*[^\\|&]$", command) else line
    return shell(script)


def quotes(excerpt, printed):
    """Whether its lines come in order in one output, or in one pass's dump.

    `...` is any text, values may have other names, and comments and the end of a line may differ.
    """

    def pattern(line):
        parts = re.split(r"(\.\.\.|%\w+)", line.partition("//")[0].strip())
        parts[::2] = map(re.escape, parts[::2])
        parts[1::2] = (".*" if part == "..." else r"%\w+" for part in parts[1::2])
        return re.compile(rf"\s*{''.join(parts)}(?!\w)")

    patterns = [pattern(line) for line in excerpt.splitlines()]
    dumps = (iter(dump.splitlines()) for text in printed for dump in text.split("// -----//"))
    return any(all(any(map(p.match, lines)) for p in patterns) for lines in dumps)


def has_code(page):
    return any(kind or page.parent != REFERENCE for _, kind, _ in BLOCK.findall(page.read_text()))


def lacks_a_peer(code):
    imported = re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE)
    return [name for name in imported if name in OPTIONAL and not importlib.util.find_spec(name)]


@pytest.mark.parametrize("page", [*filter(has_code, PAGES)], ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bin").mkdir()
    Path("bin/cel").write_text('#!/bin/sh\nexec python -m cel "$@"\n')
    Path("bin/cel").chmod(0o755)
    text, scope, missing = page.read_text(), {"__name__": "page"}, []
    generated = page.parent == REFERENCE
    printed = [getattr(doc_inputs, f"for_{page.stem}".replace("-", "_"), str)() or ""]
    for block in BLOCK.finditer(text):
        line, code = text.count("\n", 0, block.start(3)), textwrap.dedent(block[3])
        print(f"{page.name}:{line}")  # The last one shown is the block that failed.
        kind, _, name = block[2].strip().partition(" file=")
        if name:
            Path(name).write_text(code)
        if kind == "python" and name:
            later = BLOCK.findall(text, block.end())
            assert any(k in ("sh", "console") and name in c for _, k, c in later), "nothing runs it"
        elif kind == "python" and lacks_a_peer(code):
            missing += lacks_a_peer(code)
        elif kind == "python":
            # cel.jit reads its source from a file. Each line keeps its number, for tracebacks.
            path = tmp_path / f"{page.name}.{line}.py"
            path.write_text("\n" * line + code)
            exec(compile(path.read_text(), path, "exec"), scope)
        elif kind == "mlir":
            if generated:  # An op's example is that op alone.
                code = f"func.func @f({OPERANDS}) {{\n{code}return }}"
            Path("block.mlir").write_text(code)
            shell("cel-opt block.mlir")
        elif kind == "sh":
            printed.append(run_commands(code))
        elif kind == "console":
            commands = re.compile(r"^\$ ((?:.*\\\n)*.*\n)", re.MULTILINE)
            assert run_commands("".join(commands.findall(code))) == commands.sub("", code)
        elif kind == "c":
            include = re.compile(r"^#include .*\n", re.MULTILINE)
            source = MAIN.format("".join(include.findall(code)), include.sub("", code))
            Path("main.c").write_text(source)
            assert shell(CC) == ""
        elif kind in ("text", "mlir excerpt"):
            found = quotes(code, printed)
            assert found, f"nothing has printed\n{code}"
        else:
            # mlir-tblgen writes each op's syntax and each pass's options as a bare block.
            assert generated and not kind, f"no test runs a block of kind {kind!r}"
    if missing:
        pytest.skip(f"all passed but the blocks that need {', '.join(missing)}")

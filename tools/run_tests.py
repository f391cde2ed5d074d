"""Builds and runs the tests in the given files and folders, or all tests, for `tools/dev test`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
TESTS = ROOT / "test"
TOOLS = ("cel-opt", "cel-run", "cel-translate")
CORES = str(len(os.sched_getaffinity(0)))
# pytest's options whose value may look like the path of a test.
TAKE_A_VALUE = ("-k", "-m", "--deselect", "--ignore", "--ignore-glob")


def split_arguments(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Separates the paths of tests from pytest's options and their values."""
    paths: list[str] = []
    options: list[str] = []
    for previous, word in zip(["", *arguments], arguments, strict=False):
        file = Path(word.partition("::")[0])
        if word.startswith("-") or previous in TAKE_A_VALUE:
            is_path = False
        elif previous.startswith("-"):
            in_tests = file.exists() and file.resolve().is_relative_to(TESTS)
            is_path = in_tests or file.suffix in (".cpp", ".mlir", ".py")
        else:
            is_path = True
        (paths if is_path else options).append(word)
    return paths, options


def tests_under(path: Path, pattern: str) -> list[Path]:
    return sorted(file for file in TESTS.glob(pattern) if file.is_relative_to(path))


class Selection:
    """The tests to run, by the program that runs them."""

    def __init__(self) -> None:
        self.lit: list[Path] = []
        self.unit: list[Path] = []
        self.python: list[Path] = []
        self.pytest_arguments: list[str] = []

    def add(self, argument: str) -> None:
        name, separator, test = argument.partition("::")
        path = Path(name).resolve()
        if not path.exists():
            sys.exit(f"{name}: no such file or folder")
        lit = [f for f in tests_under(path, "**/*.mlir") if "RUN:" in f.read_text()]
        unit = tests_under(path, "unit/**/*Test.cpp")
        python = tests_under(path, "python/**/test_*.py")
        if not (lit or unit or python):
            sys.exit(
                f"{name} holds no tests. Tests are the .mlir files in test/ that have a RUN line, "
                "the *Test.cpp files in test/unit and the test_*.py files in test/python."
            )
        if separator and python != [path]:
            sys.exit(f"{argument}: only a Python file can be followed by ::NAME")
        self.lit += lit
        self.unit += unit
        self.python += python
        self.pytest_arguments += (f"{file}{separator}{test}" for file in python)


def read_all(files: list[Path]) -> str:
    return "\n".join(file.read_text() for file in files)


def lit_targets(files: list[Path]) -> set[str]:
    text = read_all(files)
    # %build and %link are the substitutions of test/Export/lit.local.cfg.
    needed_for = {tool: tool for tool in TOOLS} | {"%build": "all", "%link": "CELRuntimeShared"}
    return {target for word, target in needed_for.items() if word in text}


def python_targets(files: list[Path]) -> set[str]:
    if not files:
        return set()
    imported = set(re.findall(r"^(?:from|import) (\w+)", read_all(files), re.MULTILINE))
    helpers = [file for file in TESTS.glob("python/**/*.py") if file.stem in imported]
    uses_tools = re.search("build/(bin|lib)", read_all(files + helpers))
    targets = {"_native", *TOOLS, "CELPlugin"} if uses_tools else {"_native"}
    return targets | {"cel-stand-in"} if "stand_in" in read_all(files + helpers) else targets


def unit_targets(files: list[Path]) -> set[str]:
    """The programs that these files are compiled into. Each is a CTest test of the same name."""
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    commands = " ".join(entry["command"] for entry in entries if Path(entry["file"]) in files)
    targets = set(re.findall(r"CMakeFiles/([\w-]+)\.dir/", commands))
    if files and not targets:
        sys.exit(f"{files[0].relative_to(ROOT)} is in no program of test/unit/CMakeLists.txt")
    return targets


def succeeds(*command: str | Path, **environment: str) -> bool:
    return subprocess.run(command, cwd=ROOT, env=os.environ | environment).returncode == 0


def run_lit(files: list[Path]) -> bool:
    cache = (BUILD / "CMakeCache.txt").read_text()
    [mlir] = re.findall(r"^MLIR_DIR:\w+=(.*)", cache, re.MULTILINE)
    lit = Path(mlir).parents[2] / "bin/lit"
    return succeeds(sys.executable, lit, "-sv", *(BUILD / file.relative_to(ROOT) for file in files))


def run_ctest(*options: str, **environment: str) -> bool:
    common = ["--output-on-failure", "--no-tests=error", "--parallel", CORES]
    return succeeds("ctest", "--test-dir", BUILD, *common, *options, **environment)


def run_unit_tests(files: list[Path]) -> bool:
    suites = set(re.findall(r"\b(?:TYPED_)?TEST(?:_[FP])?\(\s*(\w+)", read_all(files)))
    # GoogleTest names a case [Instance/]Suite[/Type].Test.
    patterns = (f"{suite}.*:{suite}/*:*/{suite}.*" for suite in sorted(suites))
    programs = f"^({'|'.join(sorted(unit_targets(files)))})$"
    return run_ctest("--tests-regex", programs, GTEST_FILTER=":".join(patterns))


def run_pytest(*arguments: str, parallel: bool) -> bool:
    workers = ["--numprocesses", CORES, "--dist", "loadfile"] if parallel else []
    return succeeds(Path(sys.executable).with_name("pytest"), "-q", *workers, *arguments)


def build(*targets: str) -> None:
    if not succeeds("ninja", "-C", BUILD, *targets):
        sys.exit(1)


def run_everything(options: list[str]) -> bool:
    build()
    return all([run_lit([TESTS]), run_ctest(), run_pytest(*options, parallel=True)])


def run_selected(paths: list[str], options: list[str]) -> bool:
    selection = Selection()
    for path in paths:
        selection.add(path)
    lit, unit, python = selection.lit, selection.unit, selection.python
    if options and not python:
        sys.exit(f"{' '.join(options)}: options go to pytest, but no Python test was named")

    if unit:  # A new test file appears in compile_commands.json only once CMake has run.
        build("build.ninja")
    build(*sorted(lit_targets(lit) | unit_targets(unit) | python_targets(python)))
    arguments = selection.pytest_arguments + options
    return all(
        [
            not lit or run_lit(lit),
            not unit or run_unit_tests(unit),
            not python or run_pytest(*arguments, parallel=len(set(python)) > 1),
        ]
    )


def main(arguments: list[str]) -> int:
    paths, options = split_arguments(arguments)
    everything = not paths or any(Path(path).resolve() in (ROOT, TESTS) for path in paths)
    passed = run_everything(options) if everything else run_selected(paths, options)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

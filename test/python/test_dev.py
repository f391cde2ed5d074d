"""How `tools/dev test PATH` chooses what to build and run."""

import importlib.util
from pathlib import Path

import pytest

from support import ROOT

spec = importlib.util.spec_from_file_location("run_tests", ROOT / "tools/run_tests.py")
run_tests = importlib.util.module_from_spec(spec)
spec.loader.exec_module(run_tests)

PACKAGE = "test/python/test_package.py"


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    monkeypatch.chdir(ROOT)


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        (f"{PACKAGE} -k test", [PACKAGE]),
        (f"-x {PACKAGE}::test_rules_compile", [f"{PACKAGE}::test_rules_compile"]),
        ("-x test/Export test/unit", ["test/Export", "test/unit"]),
        ("-x misspelt.py", ["misspelt.py"]),
        (f"--deselect {PACKAGE} --durations 5 --junitxml out.xml --basetemp build", []),
    ],
)
def test_paths_are_told_from_options(command, paths):
    words = command.split()
    assert run_tests.split_arguments(words) == (paths, [w for w in words if w not in paths])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("test/misspelt.mlir", "test/misspelt.mlir: no such file"),
        ("README.md", "README.md holds no tests"),
        ("test/python/support.py", "holds no tests"),
        ("test/Export/Inputs", "holds no tests"),
        ("test/Export/header.mlir::name", "only a Python file can be followed by ::NAME"),
        ("test/Export -k header", "-k header: options go to pytest, but no Python test"),
    ],
)
def test_a_wrong_path_is_refused_before_anything_is_built(command, message, monkeypatch):
    monkeypatch.setattr(run_tests, "succeeds", pytest.fail)
    with pytest.raises(SystemExit, match=message):
        run_tests.main(command.split())


def test_a_path_is_relative_to_the_working_folder(monkeypatch):
    monkeypatch.chdir("test/python")
    selection = run_tests.Selection()
    selection.add("test_package.py::test_rules_compile[a::b]")
    selection.add("../Export/header.mlir")
    assert selection.pytest_arguments == [f"{ROOT / PACKAGE}::test_rules_compile[a::b]"]
    assert selection.lit == [ROOT / "test/Export/header.mlir"]


def test_only_the_programs_that_a_test_runs_are_built():
    assert run_tests.lit_targets([Path("test/Export/header.mlir")]) == {"cel-translate"}
    assert "all" in run_tests.lit_targets([Path("test/Export/package.mlir")])
    assert run_tests.python_targets([Path(PACKAGE)]) == {"_native"}
    assert "cel-opt" in run_tests.python_targets([Path("test/python/test_docs.py")])

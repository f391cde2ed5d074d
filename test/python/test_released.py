"""The names and stored files of each release still work.

CEL_TEST_RELEASED names a folder with one folder for each release, which holds:

- `interface.txt`, the lines of `interface()` below;
- `model.mlir` and `model.data`, exported from the model that `expected` computes;
- `gradient.mlir`, that model after `--cel-gradient-pipeline`;
- `checkpoint/`, from a solve of it that was cut off.
"""

import ast
import contextlib
import inspect
import io
import json
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

import cel
from cel._cli import main
from support import ROOT, assert_close, random

FOLDER = os.environ.get("CEL_TEST_RELEASED")
SHAPE, EPSILON = (24, 20), 0.05


@pytest.fixture(
    params=sorted(p.parent for p in Path(FOLDER).glob("*/interface.txt")) if FOLDER else [None],
    ids=lambda folder: folder and folder.name,
)
def release(request):
    return request.param or pytest.skip("CEL_TEST_RELEASED is not set")


def describe(path, item):
    yield path
    if inspect.ismodule(item):
        for name in item.__all__:
            yield from describe(f"{path}.{name}", getattr(item, name))
    elif inspect.isclass(item):
        for name in (name for name in dir(item) if not name.startswith("_")):
            yield from describe(f"{path}.{name}", inspect.getattr_static(item, name))
    elif inspect.isfunction(item):
        for index, p in enumerate(inspect.signature(item).parameters.values()):
            place = "" if p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD) else f" at {index}"
            yield f"{path}({p.name}{place})"


def interface():
    """A line for each public name, argument and flag."""
    yield from describe("cel", cel)
    for command in ("demo", "sense", "flow", "solve", "similarity"):
        with contextlib.redirect_stdout(io.StringIO()) as help_text, pytest.raises(SystemExit):
            main([command, "-h"])
        text = help_text.getvalue()
        yield from (f"cel {command} {flag}" for flag in re.findall(r"--[a-z][-\w]*", text))
    text = subprocess.check_output([ROOT / "build/bin/cel-opt", "--help"], text=True)
    flags = re.findall(r"--(?:convert-)?(?:cel|plan|avop|jit)-[-\w]+", text)
    yield from (f"cel-opt {flag}" for flag in flags)


def has_upgrade_step(line, changelog):
    """Whether one bullet names the flag, or the function and its argument, as code."""
    name, _, argument = line.removesuffix(")").partition("(")
    words = [re.split(r"[. ]", name)[-1], *argument.split()[:1]]
    for bullet in re.split(r"^- ", changelog, flags=re.MULTILINE)[1:]:
        code = re.findall(r"[-\w]+", " ".join(re.findall(r"`([^`]+)`", bullet)))
        if set(words) <= set(code):
            return True
    return False


def test_what_counts_as_an_upgrade_step():
    changelog = "# `cel.ft`\n- `cel.pad` has lost `mode`; pad the value.\n- Drop `--plan-fold`.\n"
    for line in ("cel.pad", "cel.pad(mode at 2)", "cel-opt --plan-fold"):
        assert has_upgrade_step(line, changelog)
    for line in ("cel.ft", "cel.pad(value)", "cel.roll(mode)", "cel-opt --plan-fold-lines"):
        assert not has_upgrade_step(line, changelog)


def test_each_name_is_kept_or_has_an_upgrade_step(release):
    gone = set((release / "interface.txt").read_text().splitlines()) - set(interface())
    changelog = (ROOT / "CHANGELOG.md").read_text()
    assert not sorted(line for line in gone if not has_upgrade_step(line, changelog))


def parameters(release):
    """Reads CELDATA1 as lib/Runtime/DataFile.h describes it, without CEL."""
    arrays = {}
    with (release / "model.data").open("rb") as file:
        magic, count = struct.unpack("<8sq", file.read(16))
        for _ in range(count):
            name = b"".join(iter(lambda: file.read(1), b"\0")).decode()
            code, rank = np.fromfile(file, "<i8", 2)
            shape = np.fromfile(file, "<i8", rank)
            arrays[name] = np.fromfile(file, " ?fdFD"[code], shape.prod()).reshape(shape)
        assert magic == b"CELDATA1" and not file.read()
    return arrays


def expected(x, data0, data, weight):
    """Value and gradient of norm2(mask * ft(x) - data) + weight * total_variation(x), by hand."""
    residual = data0 * np.fft.fft2(x, norm="ortho") - data
    steps = [np.diff(x, axis=k, append=x.take([-1], k)) for k in (0, 1)]
    lengths = np.sqrt(sum(abs(step) ** 2 for step in steps) + EPSILON**2)
    value = np.vdot(residual, residual).real + weight * (lengths - EPSILON).sum()
    divergence = sum(np.diff(step / lengths, axis=k, prepend=0) for k, step in enumerate(steps))
    return value, 2 * np.fft.ifft2(data0 * residual, norm="ortho") - weight * divergence


def solve(release, folder, *options):
    main(["solve", str(release / "model.mlir"), "--out", str(folder), *options])
    return np.load(folder / "x.npy")


def test_the_model_and_its_data_solve(release, tmp_path):
    arrays = parameters(release)
    start, end = (expected(x, **arrays)[1] for x in (np.zeros(SHAPE), solve(release, tmp_path)))
    assert np.linalg.norm(end) < 1e-4 * np.linalg.norm(start)


def test_the_gradient_runs(release, tmp_path):
    arrays = {"x": random(SHAPE, complex), **parameters(release)}
    command = [ROOT / "build/bin/cel-run", release / "gradient.mlir"]
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
        command.append(f"--input={name}={tmp_path / name}.npy")
    value, gradient = subprocess.check_output(command, text=True).split("\n", 1)
    for text, right in zip((value, gradient), expected(**arrays), strict=True):
        assert_close(np.reshape(ast.literal_eval(text), right.shape), right)


def test_a_solve_goes_on_from_the_checkpoint(release, tmp_path, capsys):
    state = json.loads((release / "checkpoint/cel-checkpoint.json").read_text())
    done, arrays = state["iterations"], parameters(release)
    point = np.load(release / f"checkpoint/cel-point-{done}/0.npy")
    assert expected(point, **arrays)[0] == pytest.approx(state["value"])
    for file in (release / "checkpoint").rglob("*.*"):  # The copy must not be read-only.
        copy = tmp_path / file.relative_to(release / "checkpoint")
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(file, copy)
    # One step from the usual start would end far higher.
    x = solve(release, tmp_path, f"--iterations={done + 1}")
    assert expected(x, **arrays)[0] < state["value"]
    assert f"from iteration {done}" in capsys.readouterr().out

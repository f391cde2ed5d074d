"""Saved points in one process. test_distributed.py kills a job of several ranks."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cel
from commands import failure, run, scratch  # noqa: F401
from support import ROOT, assert_close, random

SHAPE = (6, 7)
WEIGHTS, DATA = 1 + random(SHAPE, seed=1) ** 2, random(SHAPE)
START = {"x": np.zeros(SHAPE)}
STATE = Path("saved/cel-checkpoint.json")


class Crash(Exception):
    pass


def fit(data=DATA, dtype=np.float64, name="x"):
    x = cel.variable(name, SHAPE, dtype)
    return x, cel.norm2(WEIGHTS * cel.roll(x - data, 1, 0) + 0.5 * (x - data))


def crash(f, at=4, start=START, **options):
    """Returns the last point that was saved."""
    seen = []

    def watch(iterate):
        if iterate.nit == at:
            raise Crash
        seen.append(iterate)

    options = {"checkpoint": "saved", "checkpoint_interval": 0} | options
    with pytest.raises(Crash):
        cel.minimize(f, start, callback=watch, **options)
    return seen[-1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("method", ["cg", "lbfgs", "fista", "primal-dual"])
def test_a_solve_goes_on_from_the_saved_point(method, dtype):
    x, f = fit(dtype=dtype)
    expected = DATA
    if method in ("fista", "primal-dual"):
        f = cel.norm2(WEIGHTS * (x - DATA)) + cel.sum(abs(x))
        expected = np.sign(DATA) * np.maximum(abs(DATA) - 0.5 / WEIGHTS**2, 0)
    last = crash(f, method=method)
    assert sorted(os.listdir("saved")) == [STATE.name, "cel-point-3"]
    assert (np.load("saved/cel-point-3/0.npy") == last.x["x"]).all()

    seen = []
    result = cel.minimize(f, START, method=method, checkpoint="saved", callback=seen.append)
    assert seen[0].nit == 4 and seen[0].fun < last.fun
    assert result.success and result.nit == seen[-1].nit
    assert_close(result.x["x"], expected, 1e-2)
    assert not os.listdir("saved")


def test_the_iteration_limit_counts_earlier_runs():
    _, f = fit()
    crash(f)
    last = crash(f, at=7)
    assert json.loads(STATE.read_text())["iterations"] == 6
    result = cel.minimize(f, START, checkpoint="saved", max_iterations=5)
    assert result.nit == 6 and (result.x["x"] == last.x["x"]).all()


def test_a_point_at_the_minimum_is_not_taken_for_another_model():
    """The running value of conjugate gradients is all rounding error there."""
    x = cel.variable("x", SHAPE, np.float32)
    f = cel.norm2(np.where(DATA > 0, 1, 3) * (x - 1000 * DATA))
    assert abs(crash(f, at=3).fun) < 1e-6 * np.sum((1000 * DATA) ** 2)
    assert_close(cel.minimize(f, START, checkpoint="saved").x["x"], 1000 * DATA, 1e-5)


def test_nothing_is_saved_before_the_interval():
    crash(fit()[1], checkpoint_interval=1e6)
    assert not os.listdir("saved")


def test_a_save_that_fails_leaves_the_last_one():
    _, f = fit()
    last = crash(f)
    Path("saved/cel-point-4/0.npy").mkdir(parents=True)
    with pytest.raises(cel.Error, match=r"cel-point-4/0\.npy: .* Is a directory"):
        cel.minimize(f, START, checkpoint="saved", checkpoint_interval=0)
    Path("saved/cel-point-3-mine").mkdir()
    os.rmdir("saved/cel-point-4/0.npy")
    result = cel.minimize(f, START, checkpoint="saved", max_iterations=0)
    assert (result.x["x"] == last.x["x"]).all()
    assert os.listdir("saved") == ["cel-point-3-mine"]


def test_ctrl_c_keeps_the_checkpoint():
    def interrupt(iterate):
        if iterate.nit == 3:
            raise KeyboardInterrupt

    result = cel.minimize(
        fit()[1], START, callback=interrupt, checkpoint="saved", checkpoint_interval=0
    )
    assert result.message == "interrupted" and STATE.exists()


def test_another_problem_is_refused():
    x, f = fit()
    crash(f)
    for other, start, message in (
        (fit(random(SHAPE, seed=2))[1], START, "another model or other data, with f = "),
        (f + 0.1 * cel.norm2(x), START, "another model or other data"),
        (f + 0.1 * cel.sum(abs(x)), START, "another model or other data"),
        (fit(dtype=np.float32)[1], START, "other variables"),
        (fit(name="y")[1], {"y": START["x"]}, "other variables"),
    ):
        with pytest.raises(cel.Error, match=f"was saved for {message}.*to start afresh"):
            cel.minimize(other, start, checkpoint="saved")
    assert cel.minimize(f, START, checkpoint="saved", max_iterations=0).nit == 3


def restate(**changes):
    return lambda: STATE.write_text(json.dumps(json.loads(STATE.read_text()) | changes))


POINT = Path("saved/cel-point-3/0.npy")
DAMAGE = {
    "empty": (lambda: STATE.write_text(""), "json: cannot read it"),
    "a list": (lambda: STATE.write_text("[1]"), "is not a checkpoint of format 1"),
    "newer": (restate(format=2), "is not a checkpoint of format 1"),
    "negative": (restate(iterations=-3), 'needs a count of "iterations"'),
    "no value": (restate(value=None), 'a number as its "value"'),
    "other count": (restate(iterations=2), "cel-point-2/0.npy: cannot read it: No such file"),
    "truncated": (lambda: os.truncate(POINT, 200), "0.npy: is truncated"),
    "other shape": (lambda: np.save(POINT, DATA.T), "0.npy: does not have the shape and type"),
    "NaN": (lambda: np.save(POINT, np.nan * DATA), "0.npy: holds NaN"),
    "zeroed": (lambda: np.save(POINT, 0 * DATA), "where it is now"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_checkpoint_is_refused(kind):
    _, f = fit()
    damage, message = DAMAGE[kind]
    crash(f)
    damage()
    with pytest.raises(cel.Error, match=f"{message}.*to start afresh"):
        cel.minimize(f, START, checkpoint="saved")
    STATE.unlink()
    assert_close(cel.minimize(f, START, checkpoint="saved").x["x"], DATA, 1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"checkpoint": "file"}, "file: is not a folder"),
        ({"checkpoint": "file/below"}, "cannot make it"),
        ({"checkpoint": True}, "must be a string or a path, not bool"),
        ({"checkpoint": "saved", "checkpoint_interval": -1}, "at least 0 seconds, not -1"),
        ({"checkpoint": "saved", "checkpoint_interval": np.nan}, "at least 0 seconds, not nan"),
    ],
)
def test_bad_options_are_refused_before_the_solve(options, message):
    Path("file").touch()
    with pytest.raises(cel.Error, match=message):
        cel.minimize(fit()[1], START, callback=pytest.fail, **options)


def test_a_folder_that_takes_no_files_is_refused_before_the_solve():
    # Root may write anywhere, unless it gives that up.
    as_user = ["setpriv", "--bounding-set", "-dac_override"] * (os.getuid() == 0)
    Path("locked").mkdir(0o555)
    if subprocess.run([*as_user, "test", "!", "-w", "locked"]).returncode:
        pytest.skip("cannot make a folder that takes no files")
    Path("fit.py").write_text("import cel\nf = cel.norm2(cel.variable('x', 3) - 1)")
    command = [*as_user, sys.executable, "-m", "cel", "solve", "fit.py", "--out", "locked"]
    path = {"PYTHONPATH": str(ROOT / "build/python")}
    done = subprocess.run(command, env=os.environ | path, capture_output=True, text=True)
    assert done.stderr == "cel: error: locked: cannot write in it: Permission denied\n"


def test_the_command_goes_on_from_its_output_folder(capsys):
    Path("fit.py").write_text(
        "import cel\n"
        "def model(w, y):\n"
        "    r = cel.variable('x', y.shape) - y\n"
        "    return cel.norm2(w * cel.roll(r, 1, 0) + 0.5 * r)\n"
    )
    np.savez("given.npz", w=WEIGHTS, y=DATA)
    crash(fit()[1])
    command = "solve fit.py --out saved --bind y=given.npz:y w="
    assert "was saved for another model or other data" in failure(command + "1")
    run(command + "given.npz:w")
    assert f"Going on from iteration 3, in {STATE}" in capsys.readouterr().out
    assert os.listdir("saved") == ["x.npy"]
    assert_close(np.load("saved/x.npy"), DATA, 1e-5)

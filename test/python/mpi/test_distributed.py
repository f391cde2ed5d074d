"""Jobs of several MPI ranks on this machine. *_on_ranks.py have the checks that run inside them."""

import contextlib
import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import cel
from cel._io.files import open_stored
from cel._testing import interpret
from cel.io import save
from commands import run, scratch  # noqa: F401
from mpi_jobs import HANG, finish, launch, needs_mpi, started
from mpirun import TRANSPORTS, mpirun
from support import assert_close, random

SOLVE = [sys.executable, "-m", "cel", "solve", "--distributed"]


def on_ranks(ranks, subject, case, transport="memory"):
    script = Path(__file__).with_name(f"{subject}_on_ranks.py")
    return launch([*mpirun(ranks, transport), sys.executable, script, *case.split()])


def solve(ranks, options, transport="memory"):
    done = launch([*mpirun(ranks, transport), *SOLVE, *options.split()])
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def the_one_message(done):
    assert done.returncode != 0
    (line,) = done.stderr.splitlines()
    assert line.startswith("cel: error: ")
    return line


def test_mpi_is_loaded_only_when_asked_for():
    Path("fit.py").write_text("import cel\nf = cel.norm2(cel.variable('x', 3) - 1)")
    script = (
        "import sys, cel._cli\n"
        "cel._cli.main('solve fit.py --out out'.split())\n"
        "assert 'mpi4py' not in sys.modules\n"
        "sys.modules['mpi4py'] = None\n"
        "cel._cli.main('solve fit.py --out out --distributed'.split())\n"
    )
    done = launch([sys.executable, "-c", script])
    assert "needs an MPI library and mpi4py (pip install mpi4py)" in the_one_message(done)


@needs_mpi
@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_imaging_matches_one_process(ranks, transport):
    done = on_ranks(ranks, "models", "imaging", transport=transport)
    assert done.stdout == "passed\n", done.stderr


@needs_mpi
@pytest.mark.parametrize("transport", TRANSPORTS)
def test_more_ranks_than_slices(transport):
    done = on_ranks(4, "models", "more_ranks_than_slices", transport=transport)
    assert done.stdout == "passed\n", done.stderr


@needs_mpi
@pytest.mark.parametrize(
    ("ranks", "case"),
    [
        (3, "flow_with_a_full_mask"),
        (3, "in_batches encodings_take_turns"),
        (3, "in_batches frames_take_turns"),
        (3, "operations"),
        (3, "windows"),
        (2, "sampling"),
        (2, "solvers"),
        (3, "random_objectives 0 2"),
        (3, "random_objectives 0 3 indexed"),
        (3, "random_objectives 0 4 sampled"),
        (3, "random_objectives 0 4 matrices"),
        # A rank's share of a transform has an axis of extent 1, which the same stage slices.
        (4, "random_objectives 100 1"),
        (2, "random_objectives 3027 1 indexed"),  # Joins channels within a gathered field.
    ],
)
def test_models(ranks, case):
    done = on_ranks(ranks, "models", case)
    assert done.stdout == "passed\n", done.stderr


@needs_mpi
@pytest.mark.parametrize(
    ("ranks", "case"),
    [
        (3, "shares_and_bindings"),
        (2, "refusals"),
        (3, "different_values"),
        (2, "adapters"),
        (2, "short_counts"),
        (2, "interruption"),
        (2, "checkpoints"),
        (3, "late_and_unlike_ends"),
    ],
)
def test_calls(ranks, case):
    done = on_ranks(ranks, "calls", case)
    assert done.stdout == "passed\n", done.stderr


@needs_mpi
@pytest.mark.parametrize(
    ("ranks", "case"), [(2, "survey"), (3, "survey"), (3, "shared_and_summed"), (3, "in_a_row")]
)
def test_time_loops(ranks, case):
    done = on_ranks(ranks, "loops", case)
    assert done.stdout == "passed\n", done.stderr


@needs_mpi
@pytest.mark.parametrize("level", ["single", "funneled", "serialized", "multiple"])
def test_thread_levels(level, monkeypatch):
    monkeypatch.setenv("MPI4PY_RC_THREAD_LEVEL", level)
    done = on_ranks(2, "calls", "thread_level")
    assert done.stdout == "passed\n", done.stderr


@needs_mpi
def test_an_uncaught_exception_ends_every_rank():
    done = on_ranks(3, "calls", "uncaught")
    assert done.returncode != 0 and not done.stdout
    assert done.stderr.count("Traceback") == done.stderr.count("RuntimeError: only here") == 1


@needs_mpi
def test_a_rank_that_exits_early_ends_the_others():
    done = on_ranks(3, "calls", "early_exit")
    assert done.returncode != 0 and not done.stdout
    assert done.stderr.count("rank 1 has exited while others still need it") == 1


def test_a_stencil_keeps_its_rows_whole():
    """The last axis alone divides evenly."""
    x = cel.variable("x", (201, 251, 230), np.float32)
    f = cel.norm2(x - 1) + cel.penalties.total_variation(x, epsilon=0.1)
    share = cel.ir.emit(f).run("cel-gradient-pipeline,cel-distribute{ranks=2}")
    assert "cel.axes = [0]" in str(share) or "cel.axes = [1]" in str(share)


SHAPE = (7, 6, 5)
FIT = """import cel
def model(y, w):
    x, level = cel.variable("x", y.shape, y.dtype), cel.variable("level")
    rough = cel.norm2(x - cel.roll(x, 1, 0))
    return cel.norm2(w * (x + level) - y) + 0.5 * rough + cel.norm2(x) + level**2
"""


def write_fit(dtype=np.float64):
    Path("fit.py").write_text(FIT)
    y, w = random(SHAPE, dtype), 1 + random(SHAPE, np.float32, 1) ** 2
    save("y.npy", y)
    save("w.npy", w)
    return y, w


def assert_same_solution(tolerance=1e-6):
    assert sorted(os.listdir("ranks")) == sorted(os.listdir("alone"))
    for name in os.listdir("alone"):
        found, expected = np.load(f"ranks/{name}"), np.load(f"alone/{name}")
        assert found.dtype == expected.dtype
        assert_close(found, expected, tolerance)


@needs_mpi
@pytest.mark.parametrize(
    ("ranks", "transport", "options"),
    [
        (1, "memory", "--bind y=y.npy w=w.npy"),
        (2, "tcp", "--bind y=y.cfl w=w.h5:scan/w --start x=y.cfl level=1"),
        (3, "memory", "--bind y=y.npy w=w.npy --lower x=low.cfl --upper x=row.npy level=-0.1"),
    ],
)
def test_the_command_matches_one_process(ranks, transport, options):
    y, w = write_fit()
    save("y.cfl", y + 1j * w)
    save("w.h5", {"scan/w": w, "other": 0})
    save("low.cfl", -0.1 * w)
    save("row.npy", np.linspace(0, 1, SHAPE[-1]))
    run(f"solve fit.py {options} --out alone")
    printed = solve(ranks, f"fit.py {options} --out ranks", transport)
    assert printed.count("Wrote") == 2 and printed.count("iterations of") == 1
    assert_same_solution()


@needs_mpi
@pytest.mark.parametrize(("io", "folder"), [("^ompio", "run-12:30"), ("ompio", "subject/" * 40)])
def test_any_folder_takes_the_ranks_result(io, folder, monkeypatch):
    monkeypatch.setenv("OMPI_MCA_io", io)
    Path("fit.py").write_text("import cel\nf = cel.norm2(cel.variable('x', (1, 5)) - 1)")
    save("top.npy", np.arange(5.0)[:, None] / 2)
    Path(folder).mkdir(parents=True)
    Path(folder, "x.npy").symlink_to(Path("kept.npy").absolute())
    solve(2, f"fit.py --upper x=top.npy --out {folder} --checkpoint-interval 0")
    assert_close(np.load("kept.npy"), [[0, 0.5, 1, 1, 1]], 1e-6)


@needs_mpi
def test_an_exported_model_on_more_ranks_than_planes():
    x = cel.variable("x", (3, 1, 2))
    y, weights = cel.parameter("y", np.zeros(x.shape)), 1 + random(x.shape) ** 2
    cel.compile(cel.norm2(weights * (x - y)) + cel.sum(abs(x))).export("fit")
    data = 2 * random((3, 2), seed=1)
    save("y.npy", data)
    solve(4, "fit/fit.mlir --bind y=y.npy --out ranks")
    data = data.reshape(x.shape)
    shrunk = np.sign(data) * np.maximum(abs(data) - 0.5 / weights**2, 0)
    assert_close(np.load("ranks/x.npy"), shrunk, 1e-6)


def each_in_its_folder(ranks, options):
    """Rank R runs in the folder `R`, as if that were its own machine's disk."""
    command = mpirun(1)
    for rank in range(ranks):
        command += [":", "-n", "1"] * (rank > 0) + ["-wdir", os.path.abspath(str(rank))]
        command += [*SOLVE, *options.split()]
    return launch(command)


@needs_mpi
def test_a_rank_reads_only_its_share():
    """Each has its own copy of the files, with NaN in the planes of the others."""
    Path("fit.py").write_text(
        "import cel\n"
        "def model(a, b, c):\n"
        "    x = cel.variable('x', a.shape, complex)\n"
        "    d = cel.parameter('d', c)\n"
        "    return sum(cel.norm2(x - y) for y in (a, b, c, d))\n"
    )
    names = ["a.npy", "b.cfl", "c.h5", "d.npy", "start.npy"]
    arrays = [random((8, 5), np.complex64, seed) for seed in range(len(names))]
    for rank, share in enumerate(np.array_split(range(8), 3)):
        os.mkdir(str(rank))
        for name, array in zip(names, arrays, strict=True):
            poisoned = np.full_like(array, np.nan)
            poisoned[share] = array[share]
            save(f"{rank}/{name}", poisoned)
    options = "--bind a=a.npy b=b.cfl c=c.h5 d=d.npy --start x=start.npy --out ../out"
    done = each_in_its_folder(3, f"../fit.py {options}")
    assert done.returncode == 0, done.stderr
    assert_close(np.load("out/x.npy"), np.mean(arrays[:4], 0), 1e-6)


@pytest.mark.parametrize("suffix", [".npy", ".h5"])
def test_a_model_can_use_an_array_in_a_file_as_any_other(suffix):
    def uses(y, mask, x):
        first, *_ = y
        fields = [y - x, y @ x.T, x[mask], mask * x, first * x, x - y[::-1, [0]], x.T * y.T]
        y /= np.max(y, where=mask, initial=0)
        return [*fields, x * y]

    x, arrays = cel.variable("x", (4, 3)), {"y": random((4, 3)), "mask": random((4, 3)) > 0}
    for name, array in arrays.items():
        save(name + suffix, array)
    stored = [open_stored(name + suffix) for name in arrays]
    point = random(x.shape, seed=1)
    found = interpret(uses(*stored, x), x=point)
    for field, expected in zip(found, uses(*arrays.values(), point), strict=True):
        assert_close(field, expected)
    with pytest.raises(IndexError):
        stored[0][4]
    with pytest.raises(cel.Error, match="cannot be changed; use its copy"):
        stored[0][0] = 0


def spoil(y):
    y[-1, -1, -1] = np.nan
    save("1/y.npy", y)


# The other rank must hear of the failure: this one would wait for ever before it aborted the job.
PATIENT = "import cel._mpi.ranks\ncel._mpi.ranks._PATIENCE = 1e9\n"
FAULTS = {
    "truncated": (lambda y: os.truncate("1/y.npy", 500), "y.npy: is truncated"),
    "NaN": (spoil, "y.npy: holds NaN in 1 of"),
    "shape": (lambda y: [save(f"1/{n}.npy", y[1:]) for n in "yw"], "the ranks differ in variable"),
    "model": (lambda y: Path("1/fit.py").write_text(PATIENT + "1 / 0"), "fit.py:3: ZeroDivision"),
    "folder": (lambda y: os.mkdir("1/out"), "x.npy: is in a folder that the ranks do not share"),
}


@needs_mpi
@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_on_one_rank_ends_all_with_one_message(kind):
    for folder in "01":
        os.mkdir(folder)
        with contextlib.chdir(folder):
            y, _ = write_fit()
    damage, message = FAULTS[kind]
    damage(y)
    out = "out" if kind == "folder" else "../0/out"
    line = the_one_message(each_in_its_folder(2, f"fit.py --bind y=y.npy w=w.npy --out {out}"))
    assert message in line and "on rank 1" in line
    assert not list(Path().glob("*/out/*"))


@needs_mpi
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--iterations 0", "--iterations: must be a positive integer"),
        ("--lower x=half.npy", "half.npy: has shape (4, 3), which does not fit variable 'x'"),
    ],
)
def test_a_fault_on_every_rank_gives_one_message(options, message):
    Path("fit.py").write_text("import cel\nf = cel.norm2(cel.variable('x', (8, 3)))")
    save("half.npy", np.ones((4, 3)))
    done = launch([*mpirun(2), *SOLVE, "fit.py", "--out", "out", *options.split()])
    assert message in the_one_message(done)


# While the file `stall` exists, rank 1 stops in the middle of its sixth save.
STALLING = """
import os, pathlib, time
if os.path.exists("stall") and os.environ["OMPI_COMM_WORLD_RANK"] == "1":
    from cel._mpi import writing
    def save(drafts, file, *rest, save=writing._write):
        if file.match("cel-point-6/1.npy"):
            pathlib.Path("draft").write_text(str(os.getpid()))
            os.rename("draft", "stalled")
            time.sleep(600)
        return save(drafts, file, *rest)
    writing._write = save
"""


@needs_mpi
def test_a_killed_job_goes_on_from_its_saved_point():
    write_fit()
    options = "fit.py --bind y=y.npy w=w.npy"
    run(f"solve {options} --out alone")
    run(f"solve {options} --out five --iterations 5")
    Path("fit.py").write_text(FIT + STALLING)
    Path("stall").touch()
    options += " --out ranks --checkpoint-interval 0"
    with started([*mpirun(3), *SOLVE, *options.split()]) as job:
        deadline = time.monotonic() + HANG
        while not os.path.exists("stalled"):
            assert job.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)
        os.kill(int(Path("stalled").read_text()), signal.SIGKILL)
        # The pipes close only when every rank has gone.
        assert finish(job).returncode != 0
    os.remove("stall")

    assert json.loads(Path("ranks/cel-checkpoint.json").read_text())["iterations"] == 5
    assert_close(np.load("ranks/cel-point-5/0.npy"), np.load("five/x.npy"), 1e-10)
    shutil.copytree("ranks", "copy")
    run("solve fit.py --bind y=y.npy w=w.npy --out copy --iterations 5")
    assert (np.load("copy/x.npy") == np.load("ranks/cel-point-5/0.npy")).all()
    assert solve(2, options, "tcp").startswith("Going on from iteration 5,")
    assert_same_solution()

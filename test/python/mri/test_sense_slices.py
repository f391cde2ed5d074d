"""`cel sense` on many slices: one compiled model, few slices in memory, threads and ranks."""

import os
import signal
import sys
import tracemalloc

import numpy as np
import pytest

import cel
from cel import _native
from cel.io import load, save
from commands import failure, run, scratch  # noqa: F401
from mpi_jobs import launch, needs_mpi
from mpirun import mpirun
from phantoms import error, phantom
from raw_data import centred
from support import random

IMAGE, MAPS = (a[..., 0] for a in phantom((32, 32, 1), 4))


def write(slices):
    """Each slice has its own lines, size of centre, coils and level. The second is empty."""
    kspace = []
    for i in range(slices):
        mask = (random(32, seed=i) > 0.2 - i % 5) | (abs(np.arange(32) - 15.5) < 5 + i % 4)
        full = centred(np.roll(MAPS, i, 0) * IMAGE) + 0.01 * random(MAPS.shape, complex, i)
        kspace.append(mask[:, None] * full * abs(i - 1) * 1e-4)
    kspace = np.array(kspace, np.complex64)
    save("k", kspace.T.reshape(32, 32, 1, 4, *[1] * 9, slices))
    return kspace


def test_each_slice_is_solved_as_if_alone_on_any_threads(monkeypatch, capsys):
    kspace, outputs = write(5), []
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        run("sense k x --tv 0.01 --iterations 20")
        outputs.append((load("x").tobytes(), capsys.readouterr().out))
    assert outputs[0] == outputs[1] and outputs[0][1].count("primal-dual") == 4
    found = load("x").squeeze().T
    assert not found[1].any()
    for i in (0, 4):
        alone = cel.mri.sense(kspace[i], tv=0.01, max_iterations=20).x["image"]
        assert error(found[i], alone) < 1e-4


def test_more_slices_take_no_more_programs_or_memory(monkeypatch):
    def counted(*arguments):
        programs[-1] += 1
        return program(*arguments)

    programs, peaks, program = [], [], _native.Program
    monkeypatch.setattr(_native, "Program", counted)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for slices in (1, 8, 40):
        size = write(slices).nbytes
        programs.append(0)
        tracemalloc.start()
        run("sense k x --iterations 1")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert programs[0] == programs[1] == programs[2]
    assert peaks[2] - peaks[1] < size / 2  # The output is a quarter of the input.


def test_an_error_names_its_slice_and_writes_nothing(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    write(4)
    kspace = load("k").copy()
    kspace[:, 1::2, ..., 3] = 0
    save("k", kspace)
    message = failure("sense k x.npy")
    assert message.startswith("cel: error: k: the fully sampled centre of k-space is 24 x 1")
    assert message.endswith("(in slice 3)") and not os.path.exists("x.npy")


def test_ctrl_c_stops_the_workers_and_keeps_their_images(monkeypatch, capsys):
    def minimize(f, start, callback, **options):
        def step(iterate):
            if iterate.nit == 3 and signals:
                os.kill(os.getpid(), signals.pop())
            return callback(iterate)

        return cel.minimize(f, start, callback=step, **options)

    signals = [signal.SIGINT]
    monkeypatch.setattr("cel._mri.model.minimize", minimize)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    write(30)
    with pytest.raises(SystemExit, match="130"):
        run("sense k x.npy --tv 0.01")
    assert capsys.readouterr().out.endswith("Wrote x.npy, which is unfinished\n")
    assert load("x.npy")[0].any() and not load("x.npy")[-1].any()


@needs_mpi
def test_ranks_divide_the_slices(capsys):
    write(5)
    run("sense k x")
    expected = load("x").copy()
    os.remove("x.cfl")
    command = [*mpirun(2), sys.executable, "-m", "cel", "sense", "--distributed"]
    done = launch([*command, "k", "x"])
    assert (done.returncode, done.stderr, done.stdout) == (0, "", capsys.readouterr().out)
    assert load("x").tobytes() == expected.tobytes()

    save(
        "k",
        load("k")
        * np.where(np.arange(5) == 4, np.arange(32)[:, None] % 2, 1).reshape(1, 32, *[1] * 11, 5),
    )
    done = launch([*command, "k", "y.npy"])
    assert done.returncode and done.stderr.count("\n") == 1 and "(in slice 4)" in done.stderr
    assert not os.path.exists("y.npy")

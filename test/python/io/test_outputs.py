"""A save acts as `np.save` does, except that a failure keeps the old file."""

import contextlib
import errno
import io
import os
import resource
import stat
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import cel
from cel._cli.outputs import check_outputs
from cel._io.files import replace_all
from cel.io import load, save
from support import random

FORMATS = ["a.npy", "a.npz", "a.cfl", "a.h5", "a.mat", "a.nii", "a.nii.gz", "a.png"]
OLD, NEW = np.ones((2, 2), np.complex64), random((40, 50), np.complex64)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents():
    return {file: file.is_file() and file.read_bytes() for file in Path().rglob("*")}


@contextlib.contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("file", FORMATS)
def test_a_write_that_is_cut_short_keeps_the_old_file(file):
    save(file, NEW)
    size = os.path.getsize(file)
    save(file, OLD)
    before = contents()
    for limit in (0, 100, size // 2, size - 1):
        with pytest.raises(cel.Error, match="cannot write it: File too"), files_of_at_most(limit):
            save(file, NEW)
        assert contents() == before


@pytest.mark.parametrize("file", ["a.npy", "a.cfl", "a.h5"])
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_mode_and_links_survive(file, link):
    os.mkdir("store")
    save(f"store/{file}", NEW)
    for part in Path("store").iterdir():
        part.chmod(0o640)
        link(part, part.name)
    save(file, OLD)
    np.testing.assert_array_equal(load(f"store/{file}"), OLD)
    assert {stat.S_IMODE(part.stat().st_mode) for part in Path("store").iterdir()} == {0o640}
    assert all(part.samefile(part.name) for part in Path("store").iterdir())


def test_a_dangling_link_gets_its_file():
    os.symlink("elsewhere", "a.npy")
    save("a.npy", OLD)
    np.testing.assert_array_equal(np.load("elsewhere"), OLD)
    np.save("b.npy", OLD)
    assert os.stat("a.npy").st_mode == os.stat("b.npy").st_mode


def test_a_read_only_file_is_treated_as_by_numpy():
    save("a.npy", OLD)
    os.chmod("a.npy", 0o444)
    if os.access("a.npy", os.W_OK):  # As root.
        os.chown("a.npy", 123, 456)
        save("a.npy", NEW)
        assert os.stat("a.npy")[4:6] == (123, 456)
    else:
        with pytest.raises(cel.Error, match="Permission denied"):
            save("a.npy", NEW)
    assert stat.S_IMODE(os.stat("a.npy").st_mode) == 0o444


def test_a_pipe_stays_a_pipe():
    os.mkfifo("a.npz")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("a.npz").read_bytes()))
    check_outputs(arrays=[Path("a.npz")])
    reader.start()
    save("a.npz", NEW)
    reader.join()
    np.testing.assert_array_equal(np.load(io.BytesIO(received[0]))["data"], NEW)
    assert Path("a.npz").is_fifo()


def test_standard_output_that_leads_to_a_file():
    environment = os.environ | {"PYTHONPATH": str(Path(cel.__file__).parents[1])}
    with open("log", "w+b") as log:
        code = "import cel; cel.io.save('/dev/stdout', [1, 2])"
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True, env=environment)
        assert np.load(log).tolist() == [1, 2]


@pytest.mark.parametrize("first", ["new", "plain", "linked"])
def test_files_that_belong_together_change_together(first):
    for name in ("plain", "linked"):
        Path(name).write_text("old")
    os.link("linked", "twin")
    os.symlink("/dev/full", "last")
    before = contents()
    writers = dict.fromkeys([Path(first), Path("last")], lambda draft: draft.write_text("longer"))
    with pytest.raises(cel.Error, match=f"last: cannot write it: {os.strerror(errno.ENOSPC)}"):
        replace_all(writers)
    assert contents() == before


def test_half_a_pair_is_never_written():
    save("a.cfl", OLD)
    os.remove("a.hdr")
    os.mkdir("a.hdr")
    before = contents()
    with pytest.raises(cel.Error, match=r"a\.hdr: cannot write it: Is a directory"):
        save("a.cfl", NEW)
    assert contents() == before


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ("sub/../in.npy", "would replace an input, in.npy"),
        ("soft.npy", "would replace an input, in.npy"),
        ("hard.npy", "would replace an input, in.npy"),
        ("pair.hdr", "would replace an input"),
        ("half", "half.hdr: would replace an input"),
        ("b.cfl b", "would replace another output"),
        ("b.npy dangling.npy", "would replace another output, b.npy"),
        ("loop.npy", "Too many levels"),
        ("lost.npy", "No such file"),
        ("/proc/a.npy", "cannot write it"),
        ("x" * 252 + ".npy", "name too long"),
    ],
    ids=lambda text: text[:20],
)
def test_outputs_are_refused_before_the_work(outputs, message):
    save("in.npy", OLD)
    save("pair", OLD)
    os.mkdir("sub")
    os.link("in.npy", "hard.npy")
    links = {"soft.npy": "in.npy", "half.hdr": "pair.hdr", "dangling.npy": "b.npy"}
    for name, target in (links | {"loop.npy": "loop.npy", "lost.npy": "none/a.npy"}).items():
        os.symlink(target, name)
    before = contents()
    with pytest.raises(cel.Error, match=message):
        check_outputs(arrays=map(Path, outputs.split()), inputs=[Path("in.npy"), Path("pair")])
    assert contents() == before


def test_another_formats_header_is_not_replaced(tmp_path):
    header = tmp_path / "brain.hdr"
    header.write_bytes(analyze := (348).to_bytes(4, "little") + bytes(344))
    with pytest.raises(cel.Error, match=r"brain\.hdr: is not a BART header"):
        save(tmp_path / "brain.cfl", NEW)
    assert header.read_bytes() == analyze

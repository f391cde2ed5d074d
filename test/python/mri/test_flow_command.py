"""`cel flow`: its files, its flags and its refusals."""

import csv
import os
import signal
from pathlib import Path
from xml.etree import ElementTree

import nibabel
import numpy as np
import pytest
from matplotlib.image import imread

import cel
import flow_cases as cases
import raw_data
from cel._mri.flow import solver
from cel.io import load, save
from commands import failure, run, scratch  # noqa: F401
from phantoms import error
from support import assert_close, random

CUBE, SLICE = cases.grid((20, 20, 20)), cases.grid((40, 40, 1))


def read_vti(file):
    """The attributes of the grid, and its arrays as (component, x, y, z)."""
    head, _, data = Path(file).read_bytes().partition(b'<AppendedData encoding="raw">')
    grid = ElementTree.fromstring(head + b"</VTKFile>").find("ImageData")
    shape = [int(last) + 1 for last in grid.get("WholeExtent").split()[1::2]]
    arrays = {}
    for array in grid.iter("DataArray"):
        count, offset = int(array.get("NumberOfComponents")), int(array.get("offset"))
        values = np.frombuffer(data, "f", count * np.prod(shape), data.index(b"_") + 9 + offset)
        arrays[array.get("Name")] = values.reshape(count, *shape, order="F")
    return grid.attrib, arrays


def test_a_volume(capsys):
    scan = cases.scan(*cases.pipe(CUBE), scheme="balanced", eddy=0.05)
    save("k.npy", scan.kspace)
    save("k.cfl", scan.kspace.transpose(2, 3, 4, 1, 0)[..., None, :])
    save("m.npy", scan.maps)
    options = "--maps m.npy --venc 80 --encoding balanced --voxel-size 2 2 2"
    run(f"flow k.npy v.npy {options} --image x.npy --vtk v.vti --plane z=10")
    run(f"flow k.cfl w.nii.gz {options}")
    velocity, printed = load("v.npy"), capsys.readouterr().out
    assert scan.error(velocity / 80) < 0.03
    assert error(load("x.npy"), scan.image) < 0.1
    stored = np.moveaxis(nibabel.load("w.nii.gz").get_fdata().squeeze(), 3, 0)
    assert_close(stored * scan.lumen, velocity * scan.lumen, 0.02)
    assert min(imread(name).std() for name in ("v.png", "w.png")) > 0.1

    rate = float(printed.partition("Through z=10: ")[2].split()[0])
    assert rate == pytest.approx(80 * scan.velocity[2, :, :, 10].sum() * 0.2**2, rel=0.02)
    grid, arrays = read_vti("v.vti")
    assert grid["Spacing"].split() == ["2.0"] * 3
    assert_close(arrays["velocity"], velocity, 0)
    assert_close(arrays["magnitude"][0], abs(load("x.npy")), 0)


def test_a_heartbeat_in_one_slice_needs_no_flags():
    scan = cases.scan(*cases.womersley(SLICE), scheme="through-plane", peak=1.4)
    lines = []
    for phase, step in np.ndindex(scan.kspace.shape[:2]):
        wide = raw_data.oversampled(cases.centred(np.fft.ifftn, scan.kspace[phase, step])[..., 0])
        lines += [raw_data.line(wide[:, y], y, phase=phase, set=step) for y in range(40)]
    raw_data.write("scan.h5", (40, 40), lines)
    Path("a_b").mkdir()
    run("flow scan.h5 v.npy --venc 100 --plane 20,20,0:0,0,1:40 --rates q.csv --vtk a&b.pvd")
    velocity = load("v.npy")
    assert scan.error(velocity[:, None, ..., None] / 100) < 0.03

    with open("q.csv") as stream:
        heading, *rows = csv.reader(stream)
    assert heading == ["frame", "mL/s through 20,20,0:0,0,1:40"]
    exact = 100 * scan.velocity.sum(axis=(1, 2, 3, 4)) * 0.2 * 0.3
    assert_close(np.array(rows, float)[:, 1], exact, 0.01)
    parts = [part.get("file") for part in ElementTree.parse("a&b.pvd").iter("DataSet")]
    assert not os.listdir("a_b")
    frames = np.array([read_vti(part)[1]["velocity"] for part in parts])
    assert_close(frames[:, 2, :, :, 0].swapaxes(1, 2), velocity, 0)
    assert not frames[:, :2].any()


def test_slices_and_echoes_are_solved_apart():
    scan = cases.scan(*cases.womersley(SLICE), scheme="through-plane")
    kspace = np.zeros((40, 40, 1, 4, 1, 2, 3, 1, 1, 1, 10, 1, 1, 2), np.complex64)
    frames = scan.kspace.transpose(3, 4, 5, 2, 1, 0)
    kspace[:, :, :, :, 0, :, 0, 0, 0, 0, :, 0, 0, 0] = frames
    kspace[:, :, :, :, 0, ::-1, 2, 0, 0, 0, :, 0, 0, 1] = frames
    save("k", kspace)
    save("m", scan.maps.transpose(1, 2, 3, 0))
    run("flow k v --maps m --venc 1")
    velocity = load("v").reshape(40, 40, 1, 1, 3, 10, 2).transpose(6, 4, 5, 3, 0, 1, 2)
    assert max(scan.error(velocity[0, 0]), scan.error(-velocity[1, 2])) < 0.03
    assert not velocity[:, 1].any()


def test_wraps_and_background_can_be_kept():
    scan = cases.scan(*cases.pipe(SLICE), scheme="through-plane", peak=1.5, eddy=0.1, noise=0.001)
    save("k.npy", scan.kspace)
    save("m.npy", scan.maps)
    run("flow k.npy v.npy --maps m.npy --venc 1 --keep-wraps --keep-background --noise 0.001")
    lumen = scan.lumen[..., 0]
    assert_close(load("v.npy")[lumen], scan.phase_difference()[0, ..., 0][lumen], 0.02)


@pytest.mark.parametrize(
    ("shape", "settings", "finding"),
    [
        ({"radius": 0.7, "power": 10}, {"tissue": 0}, "because the object's surface is slower"),
        ({"radius": 0.2}, {"tissue": 0}, "because too little is static"),
        ({}, {"window": np.hamming}, "had been filtered, which was undone. The background was"),
    ],
)
def test_it_says_what_it_has_found(shape, settings, finding, capsys):
    scan = cases.scan(*cases.pipe(SLICE, **shape), scheme="through-plane", peak=0.2, **settings)
    save("k.npy", scan.kspace)
    run("flow k.npy v.npy --venc 1")
    assert finding in capsys.readouterr().out


def test_an_interrupted_solve_is_written(monkeypatch, capsys):
    def minimize(*arguments, **options):
        def interrupt(_):
            signal.raise_signal(signal.SIGINT)

        return cel.minimize(*arguments, **options | {"callback": interrupt})

    scan = cases.scan(*cases.pipe(SLICE), scheme="through-plane")
    save("k.npy", scan.kspace)
    monkeypatch.setattr(solver, "minimize", minimize)
    with pytest.raises(SystemExit, match="130"):
        run("flow k.npy v.npy --venc 1")
    assert "after 1 iterations" in capsys.readouterr().out
    assert scan.error(load("v.npy")[None, ..., None]) < 0.03


@pytest.mark.parametrize(
    ("command", "stem", "flag"),
    [
        ("flow k.npy v.npy --venc 1 --iterations 1", "v", "--picture"),
        ("demo --size 8", "cel-demo", "--output"),
    ],
)
def test_only_a_named_picture_is_replaced(command, stem, flag):
    save("k.npy", cases.scan(*cases.pipe(SLICE), scheme="through-plane").kspace)
    mine = [Path(f"{stem}.png"), Path(f"{stem}-2.png")]
    for file in mine:
        file.write_text("mine")
    run(command)
    assert [file.read_text() for file in mine] == ["mine", "mine"]
    run(f"{command} {flag} {stem}.png")
    assert_close(imread(f"{stem}.png"), imread(f"{stem}-3.png"), 0)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("four.npy v.npy", "four.npy: has 4 encodings; give --encoding"),
        ("k.npy v.vti", "v.vti: OUT is an array"),
        ("k.npy v.npy --vtk v.vtk", "--vtk must name a .vti or .pvd file"),
        ("beats v.npy --vtk v.vti", "v.vti: holds one frame, but the scan has 3"),
        ("k.npy v.npy --rates q.csv", "--rates needs a --plane"),
        ("k.npy v.npy --plane z=0 --rates k.npy", "k.npy: would replace an input"),
        ("k.npy v.npy --plane z=0", "k.npy: has no voxel size"),
        ("k.npy v.npy --plane z=1 --voxel-size 1 1 1", "is outside the grid of shape (8, 8, 1)"),
        ("k.npy v.npy --plane x=1 --voxel-size 1 1 1", "only the velocity along z was measured"),
        ("k.npy v.npy --plane 1,1,0:0,0,0 --voxel-size 1 1 1", "normal must not be 0"),
        ("k.npy v.npy --plane 1,nan,0:0,0,1 --voxel-size 1 1 1", "three finite numbers"),
    ],
)
def test_refusals_write_nothing(flags, message):
    save("k.npy", random((2, 2, 8, 8), complex))
    save("four.npy", random((4, 2, 8, 8, 8), complex))
    save("beats", random((8, 8, 1, 2, 1, 2, 1, 1, 1, 1, 3), complex))
    before = sorted(os.listdir())
    assert message in failure(f"flow {flags} --venc 1")
    assert sorted(os.listdir()) == before

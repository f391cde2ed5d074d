"""`cel.mri` and the commands on it, against NumPy, simulated truths and the field's programs."""

import os

import nibabel
import numpy as np
import pytest
from matplotlib.image import imread

import cel
import raw_data
from cel.io import load, save
from commands import failure, outside, run, scratch  # noqa: F401
from phantoms import error, phantom
from raw_data import centred, line
from support import Interpreter, assert_close, random

SPACE = (-3, -2, -1)


@pytest.fixture(scope="module")
def small():
    """K-space, maps, and the minimiser at weight 0.1 from the normal equations."""
    maps, mask = random((3, 6, 9), complex), random((6, 1), seed=2) > -0.3
    kspace = mask * random(maps.shape, complex, seed=1)
    a = (mask * centred(maps * np.eye(54).reshape(54, 1, 6, 9))).reshape(54, -1).T
    image = np.linalg.solve(a.conj().T @ a + 0.1 * np.eye(54), a.conj().T @ kspace.ravel())
    return kspace, maps, image.reshape(6, 9)


@pytest.mark.parametrize(("order", "scale"), [("C", 1), ("F", 1e-6), ("C", 1e6)])
def test_sense_solves_the_normal_equations(small, order, scale):
    kspace, maps, image = small
    result = cel.mri.sense(np.asarray(scale * kspace, order=order), maps, l2=0.1)
    assert_close(result.x["image"], scale * image, 1e-3)


LAYOUTS = {
    "npy": lambda a: a,
    "h5": lambda a: a,
    "mat": lambda a: np.moveaxis(a, 0, -1),
    "cfl": lambda a: np.moveaxis(a, 0, -1)[:, :, None],
}


@pytest.mark.parametrize(
    ("k", "m", "out"), [("npy", "cfl", "mat"), ("cfl", "h5", "npy"), ("mat", "mat", "cfl")]
)
def test_sense_command_mixes_formats(small, k, m, out):
    kspace, maps, image = small
    save(f"k.{k}", LAYOUTS[k](kspace))
    save(f"m.{m}", LAYOUTS[m](maps))
    run(f"sense k.{k} x.{out} --maps m.{m} --l2 0.1")
    assert_close(load(f"x.{out}"), image, 1e-3)


def test_sense_command_keeps_barts_frames(small):
    kspace, maps, image = small
    save("k", LAYOUTS["cfl"](kspace)[..., None, None] * [1, 0, 2j])
    save("m", LAYOUTS["cfl"](maps))
    run("sense k x --maps m --l2 0.1")
    assert_close(load("x"), image.reshape(6, 9, 1, 1, 1, 1) * [1, 0, 2j], 1e-3)


def test_sense_command_draws(small):
    save("scan.npz", {"k": small[0], "m": small[1]})
    run("sense scan.npz:k x.png --maps scan.npz:m --l2 0.1")
    assert_close(imread("x.png")[..., 0], abs(small[2]) / abs(small[2]).max(), 0.01)


def test_an_interrupted_command_writes_what_it_has(small, monkeypatch):
    def interrupted(*arguments, **options):
        result = cel.minimize(*arguments, **options)
        return type(result)(**{**vars(result), "stop": type(result.stop).INTERRUPTED})

    monkeypatch.setattr("cel._mri.model.minimize", interrupted)
    save("scan.npz", {"k": small[0], "m": small[1]})
    with pytest.raises(SystemExit, match="130"):
        run("sense scan.npz:k x.npy --maps scan.npz:m --l2 0.1")
    assert_close(load("x.npy"), small[2], 1e-3)


@pytest.mark.parametrize(("penalty", "method"), [("tv", "primal-dual"), ("wavelet", "fista")])
def test_sense_minimizes_with_a_sparse_penalty(penalty, method, capsys):
    image, maps = phantom((6, 7, 8), 2)
    mask = random((6, 7, 1)) > -0.5
    kspace = mask * (centred(maps * image, SPACE) + 0.02 * random(maps.shape, complex))
    save("scan.npz", {"k": 1e-4 * kspace, "m": maps})
    run(f"sense scan.npz:k x.npy --maps scan.npz:m --{penalty} 5e-6 --scale 1")
    assert f"iterations of {method}: converged" in capsys.readouterr().out

    x = cel.variable("x", image.shape, complex)
    size = cel.penalties.total_variation(x)
    if penalty == "wavelet":
        size = cel.penalties.l1(cel.dwt(x, "db2", levels=3))
    found = 1e4 * load("x.npy")
    # At the minimum, scaling the image gains in one term what it loses in the other.
    predicted = mask * centred(maps * found, SPACE)
    size = Interpreter.evaluate(size, x=found)
    assert 2 * np.vdot(predicted, kspace - predicted).real == pytest.approx(0.05 * size, rel=1e-3)
    assert error(found, image) < 0.4


def test_sense_command_on_interleaved_ismrmrd():
    image, maps = (a[..., 0] for a in phantom((32, 36, 1)))
    wide = raw_data.oversampled(maps * image)
    lines = [line(wide[:, y], y, repetition=y % 2) for y in range(32)]
    raw_data.write("scan.h5", image.shape, lines)
    run("sense scan.h5 x.nii --l2 0")
    volume = nibabel.load("x.nii")
    assert (volume.shape, volume.header.get_zooms()[:3]) == ((36, 32, 1, 2), (2, 3, 5))
    assert error(volume.get_fdata()[:, :, 0, 1], abs(image).T) < 0.05


def test_each_slice_gets_maps_from_its_separate_calibration():
    image, maps = (a[..., 0] for a in phantom((32, 32, 1)))
    lines = []
    for section, coils in enumerate((maps, maps[::-1])):
        wide = raw_data.oversampled(coils * image)
        lines += [line(5j * wide[:, y], y, 20, slice=section) for y in range(6, 26)]
        lines += [line((1 + section) * wide[:, y], y, slice=section) for y in range(0, 32, 2)]
    raw_data.write("scan.h5", image.shape, lines, mode="separate")
    run("sense scan.h5 x.npy --l2 0")
    assert error(abs(load("x.npy")), abs(np.array([image, 2 * image]))) < 0.05


def test_sense_matches_bart():
    outside(
        "bart phantom -k -s 4 -x 32 full",
        "bart upat -Y 32 -Z 1 -y 2 -c 8 pattern",
        "bart fmac full pattern k",
        "bart ecalib -m1 k m",
        "bart pics -w 1 -l2 -r 0.01 -i 100 k m expected",
    )
    run("sense k x --maps m --l2 0.01")
    assert error(load("x"), load("expected")) < 1e-4


def test_sense_recovers_ismrmrds_phantom():
    outside("ismrmrd_generate_cartesian_shepp_logan -m 32 -c 4 -a 2 -w 8 -C -n 0 -o scan.h5")
    run("sense scan.h5 x.npy --maps scan.h5:dataset/csm --l2 0")
    assert error(load("x.npy"), load("scan.h5", "dataset/phantom").repeat(2, 0)) < 1e-3


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sense none.npy x.npy", "none.npy: cannot read it: No such file"),
        ("sense k.npy x.txt", "x.txt: cannot write this kind"),
        ("sense k.npy k.npy", "k.npy: would replace an input"),
        ("sense k.npy x.npy", "k.npy: the fully sampled centre of k-space is 1 x 16, but"),
        ("sense nan.npy x.npy", "nan.npy: holds NaN"),
        ("sense zero.npy x.npy", "zero.npy: holds only zeros"),
        ("sense last.npy x.npy", "last.npy: shape (40, 40, 2) has 40 coils; expected the axes"),
        (
            "sense k.npy x.npy --maps last.npy",
            "last.npy: coil maps of shape (40, 40, 2) do not fit the k-space of shape (2, 16, 16)",
        ),
        ("flow k.npy v.npy --venc 1 --encoding balanced", "k.npy: k-space must have the axes"),
        ("flow k.npy v.png --venc 1 --encoding balanced", "v.png: a picture cannot hold"),
    ],
)
def test_bad_inputs(command, message):
    kspace = np.ones((2, 16, 16)) * (np.arange(16)[:, None] % 2 == 0)
    for name, array in {"k": kspace, "nan": kspace * np.nan, "zero": 0 * kspace}.items():
        save(f"{name}.npy", array)
    save("last.npy", np.ones((40, 40, 2), complex))
    before = sorted(os.listdir())
    assert failure(command).startswith(f"cel: error: {message}")
    assert sorted(os.listdir()) == before


def test_bad_arguments():
    kspace = np.ones((4, 2, 4, 4, 1))
    with pytest.raises(cel.Error, match=r"test_mri.py.*\(2, 4, 1\) do not fit.*\(2, 4, 4, 1\)"):
        cel.mri.sense(kspace[0], kspace[0, :, 0])
    with pytest.raises(cel.Error, match="l2 must be finite and not negative, not -1"):
        cel.mri.sense(kspace[0], l2=-1)

"""`cel.mri.flow` and `cel flow`, against simulated truths."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
from matplotlib.image import imread

import cel
import pca_problem
import raw_data
from cel.io import load, save
from commands import run, scratch  # noqa: F401
from phantoms import error, phantom
from raw_data import centred, line
from support import assert_close, random

SPACE = (-3, -2, -1)


def test_flow_command_on_one_slice_of_ismrmrd():
    image, maps = (a[..., 0] for a in phantom((32, 32, 1)))
    velocity = np.multiply.outer([[10, 20, -30], [0, -15, 5]], abs(image) > 0.9)
    lines = []
    for phase, step in np.ndindex(2, 4):
        shift = np.pi * velocity[phase, step - 1] / 100 if step else 0
        wide = raw_data.oversampled(maps * image * np.exp(1j * shift))
        lines += [line(wide[:, y], y, phase=phase, set=step) for y in range(32)]
    raw_data.write("scan.h5", image.shape, lines)
    run("flow scan.h5 v.npy --venc 100 --encoding referenced --mass 0 --smooth 0")
    assert_close(load("v.npy")[..., image != 0], velocity[..., image != 0], 0.02)


def flow_scan(scheme):
    """A simulated scan, and its k-space for the centred transform."""
    scan = pca_problem.generate((20, 21, 22), 4, 0.4, 0.01, scheme=scheme)
    images = np.fft.ifftn(scan.data, axes=SPACE, norm="ortho")
    return scan, np.fft.fftshift(scan.mask, SPACE) * centred(images, SPACE)


def test_flow_minimizes_the_reference_objective():
    scan, kspace = flow_scan("referenced")
    result = cel.mri.flow(1e-4 * kspace, 2 * scan.sens, venc=150, encoding="referenced")
    rho, velocity = 2e4 * result.x["image"], result.x["velocity"] / 150
    start, plain = pca_problem.zero_filled(scan)
    assert pca_problem.velocity_nrmse(scan, velocity) < pca_problem.velocity_nrmse(scan, plain)

    magnitude = abs(pca_problem._adjoint(scan, scan.data)).mean(0)
    unit = np.percentile(magnitude, 99) ** 2
    weights = pca_problem.Weights(unit, 0.1 * unit, 0.01)
    value, *gradients = pca_problem.objective(scan, weights, rho, velocity)
    assert result.fun * unit == pytest.approx(value, rel=1e-4)
    before = pca_problem.objective(scan, weights, start, 0 * velocity)[1:]
    for gradient, initial in zip(gradients, before, strict=True):
        assert np.linalg.norm(gradient) < 0.01 * np.linalg.norm(initial)


def test_flow_command():
    scan, kspace = flow_scan("balanced")
    save("k.npy", kspace)
    save("k.cfl", kspace.transpose(2, 3, 4, 1, 0)[..., None, :])
    save("m.npy", scan.sens)
    options = "--maps m.npy --venc 80 --encoding balanced --iterations 60"
    run(f"flow k.npy v.npy {options} --image x.npy")
    run(f"flow k.cfl w.nii.gz {options} --voxel-size 2 2 2")
    plain = pca_problem.velocity_nrmse(scan, pca_problem.zero_filled(scan)[1])
    assert pca_problem.velocity_nrmse(scan, load("v.npy") / 80) < plain
    assert error(load("x.npy"), scan.rho) < 0.15
    assert_close(np.moveaxis(nibabel.load("w.nii.gz").dataobj, 3, 0), load("v.npy"), 0.01)
    assert min(imread(name).std() for name in ("v.png", "w.png")) > 0.1


@pytest.mark.parametrize(
    ("command", "stem", "flag"),
    [
        ("flow k.npy v.npy --venc 1 --encoding balanced --iterations 1", "v", "--picture"),
        ("demo --size 8", "cel-demo", "--output"),
    ],
)
def test_only_a_named_picture_is_replaced(command, stem, flag):
    save("k.npy", random((4, 1, 8, 8, 8), complex))
    mine = [Path(f"{stem}.png"), Path(f"{stem}-2.png")]
    for file in mine:
        file.write_text("mine")
    run(command)
    assert [file.read_text() for file in mine] == ["mine", "mine"]
    run(f"{command} {flag} {stem}.png")
    assert_close(imread(f"{stem}.png"), imread(f"{stem}-3.png"), 0)

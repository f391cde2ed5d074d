"""Non-Cartesian scans, against a direct Fourier sum."""

import os
import sys

import ismrmrd
import numpy as np
import pytest

import cel
import flow_cases as cases
import raw_data
from cel.io import load, save
from commands import failure, outside, run, scratch  # noqa: F401
from mpi_jobs import launch, needs_mpi
from mpirun import mpirun
from phantoms import error, phantom
from support import data_folder, random

IMAGE, MAPS = (a[..., 0] for a in phantom((32, 32, 1), 4))


def spokes(count, side=32, first=0):
    """(readout, spokes, 2), at the golden angle."""
    angles = (first + np.arange(count)) * np.pi * (5**0.5 - 1) / 2
    radii = (np.arange(2 * side)[:, None] - side + 0.5) / 2
    return np.stack([radii * np.cos(angles), radii * np.sin(angles)], -1)


def matrix(k, shape):
    places = (np.indices(shape).reshape(len(shape), -1).T - np.array(shape) // 2) / shape
    return np.exp(-2j * np.pi * k.reshape(-1, len(shape)) @ places.T) / np.prod(shape) ** 0.5


def summed(images, k):
    shape = images.shape[-k.shape[-1] :]
    outer = images.shape[: -len(shape)]
    return (images.reshape(*outer, -1) @ matrix(k, shape).T).reshape(*outer, *k.shape[:-1])


def write(kspace, k, dimension=10):
    """Frames, if any, come first in both."""
    gap = (1,) * (dimension - 4)
    y, t = kspace.reshape(-1, *kspace.shape[-3:]), k.reshape(-1, *k.shape[-3:])
    save("k", y.transpose(2, 3, 1, 0).reshape(1, *y.shape[2:], y.shape[1], *gap, -1))
    t = np.pad(t, [(0, 0)] * 3 + [(0, 3 - t.shape[-1])]).transpose(3, 1, 2, 0)
    save("t", t.reshape(*t.shape[:3], 1, *gap, -1))


K = spokes(40)
KSPACE = summed(MAPS * IMAGE, K)
SHADED = abs(IMAGE) * np.linalg.norm(MAPS, axis=0)


def test_the_minimum_is_that_of_the_direct_sum():
    shape, k = (9, 12), spokes(9, 12) * [0.75, 1]
    maps, y = random((3, *shape), complex), random((3, 24, 9), complex, 1)
    weights = abs(random((24, 9), seed=2))
    a = (matrix(k, shape) * maps.reshape(3, 1, -1)).reshape(y.size, -1)
    back = a.conj().T * np.tile(weights.ravel(), 3)
    expected = np.linalg.solve(back @ a + 2 * np.eye(108), back @ y.ravel()).reshape(shape)
    found = cel.mri.sense(y, maps, trajectory=k, weights=weights, l2=2).x["image"]
    assert error(found, expected) < 5e-3
    write(y, k)
    save("m", maps.transpose(1, 2, 0)[:, :, None])
    save("w", weights[None])
    run("sense k x --trajectory t --maps m --weights w --l2 2")
    assert error(load("x").squeeze(), expected) < 5e-3


def test_maps_size_and_scale_come_from_the_scan(capsys):
    write(KSPACE, K)
    run("sense k x --trajectory t --tv 0.002")
    assert "an image of 32 x 32" in capsys.readouterr().out
    found = load("x").squeeze()
    assert error(abs(found), SHADED) < 0.1
    scaled = cel.mri.sense(1e-6 * KSPACE, trajectory=K, tv=0.002).x["image"]
    assert error(1e6 * scaled, found) < 0.01


def test_other_formats_and_layouts():
    write(KSPACE, K)
    run("sense k x --trajectory t --iterations 5")
    save("bart.npy", load("k"))
    save("plain.npy", KSPACE)
    save("rows.npy", KSPACE.swapaxes(1, 2))
    save("t.mat", load("t").real)
    save("last.npy", K)
    save("complex.npy", K @ [1, 1j])
    for kspace, k in [("bart", "t.mat"), ("plain", "last.npy"), ("rows", "complex.npy")]:
        run(f"sense {kspace}.npy y.npy --trajectory {k} --iterations 5")
        assert error(load("y.npy"), load("x").squeeze()) < 1e-3


def moving(count=6, each=9):
    k = np.stack([spokes(each, first=each * i) for i in range(count)])
    x = np.indices(IMAGE.shape)[0] / 32
    frames = np.stack([IMAGE * (1 + 0.3 * x * np.cos(i)) for i in range(count)])
    return frames, k, np.stack([summed(MAPS * f, t) for f, t in zip(frames, k, strict=True)])


def test_frames_have_their_own_spokes_and_share_maps(capsys):
    frames, k, kspace = moving()
    write(kspace, k)
    run("sense k x --trajectory t --temporal-tv 0.005 --tv 0.002")
    found = np.moveaxis(load("x").squeeze(), -1, 0)
    assert error(abs(found), abs(frames) * np.linalg.norm(MAPS, axis=0)) < 0.13
    run("info k --trajectory t")
    text = capsys.readouterr().out
    assert "64 x 9 samples out to 15.75 cycles" in text and "their own trajectories" in text


def test_a_basis():
    frames, k, kspace = moving()
    basis = np.linalg.qr(np.stack([np.ones(6), np.cos(np.arange(6))], 1))[0]
    found = cel.mri.sense(kspace, MAPS, trajectory=k, basis=basis, l2=1e-3).x["image"]
    assert error(np.tensordot(basis, found, 1), frames) < 0.15


def test_low_rank_shrinks_each_blocks_singular_values():
    frames = random((3, 8, 4), complex)
    save("k", raw_data.centred(frames).transpose(1, 2, 0).reshape(8, 4, *[1] * 8, 3))
    run("sense k x --low-rank 0.8 --block 4 --scale 1 --l2 0.25")
    u, s, v = np.linalg.svd(frames.reshape(3, 2, 16).swapaxes(0, 1), full_matrices=False)
    shrunk = u * np.maximum(s - 0.4 * (4 + 3**0.5), 0)[:, None] @ v / 1.25
    expected = shrunk.swapaxes(0, 1).reshape(frames.shape)
    assert error(load("x").squeeze().transpose(2, 0, 1), expected) < 0.01


def test_a_volume():
    image, maps = phantom((12, 12, 10), 3)
    k = np.random.default_rng(0).uniform(-0.5, 0.5, (5000, 3)) * image.shape
    found = cel.mri.sense(summed(maps * image, k), trajectory=k, l2=1e-4).x["image"]
    assert error(abs(found), abs(image) * np.linalg.norm(maps, axis=0)) < 0.1


def separably_summed(images, k):
    """For (coils, x, y, z) and (samples, 3), where `matrix` would be too large."""
    sides = zip(k.T, images.shape[1:], strict=True)
    x, y, z = (matrix(own, (n,)).astype("F") for own, n in sides)
    plane = (x[:, :, None] * y[:, None]).reshape(len(k), -1)
    return np.stack([(plane @ c.reshape(-1, z.shape[1]).astype("F") * z).sum(1) for c in images])


@pytest.mark.parametrize("shift", [(14, 0, 0), (-13, 1, 0)])
def test_a_volume_whose_echo_is_off_centre(shift):
    image, maps = phantom((128, 10, 10), 3)
    k = np.moveaxis(np.indices(image.shape), 0, -1).reshape(-1, 3) - np.array(image.shape) // 2
    k = k + np.random.default_rng(0).uniform(-0.15, 0.15, k.shape)
    kspace = separably_summed(maps * image, k - shift)
    found = cel.mri.sense(kspace, trajectory=k, shape=image.shape, l2=1e-3).x["image"]
    nearest = cel.mri.sense(kspace, maps, trajectory=k, l2=1e-3).x["image"]
    assert error(abs(found), abs(nearest) * np.linalg.norm(maps, axis=0)) < 0.03


@pytest.mark.parametrize("is_stack", [True, False])
def test_ismrmrd_volumes(is_stack):
    """A stack has z in a counter, and any other volume in its trajectory."""
    image, maps = phantom((16, 16, 8), 3)
    k = np.pad(np.tile(spokes(26, 16).swapaxes(0, 1), (8, 1, 1)), [(0, 0), (0, 0), (0, 1)])
    k[..., 2] = np.arange(8).repeat(26)[:, None] - 4
    if not is_stack:
        k[..., 2] += 0.02 * k[..., 0]
    kspace = separably_summed(maps * image, k.reshape(-1, 3)).reshape(3, *k.shape[:2])
    lines = [
        ismrmrd.Acquisition.from_array(kspace[:, i], own[:, : 3 - is_stack].astype("f"))
        for i, own in enumerate(k)
    ]
    for i, line in enumerate(lines):
        line.idx.kspace_encode_step_2 = is_stack * (i // 26)
    raw_data.write("a.h5", (16, 16), lines, trajectory="radial")
    raw_data.edit_header("a.h5", ("<z>1</z>", "<z>8</z>"))
    run("sense a.h5 x.npy --l2 1e-4")
    assert error(abs(load("x.npy").T), abs(image) * np.linalg.norm(maps, axis=0)) < 0.15
    assert np.array_equal(load("a.h5").squeeze(), kspace)
    assert np.allclose(load("a.h5", "trajectory").squeeze(), k, atol=1e-5)


@needs_mpi
def test_ranks_divide_the_frames():
    _, k, kspace = moving(3, 20)
    write(kspace, k)
    words = "--trajectory t --tv 0.002 --iterations 10"
    run(f"sense k x {words}")
    command = f"-m cel sense k y {words} --distributed".split()
    done = launch([*mpirun(2), sys.executable, *command])
    assert (done.returncode, done.stderr) == (0, "")
    assert load("y").tobytes() == load("x").tobytes()


def write_raw(k):
    lines = [
        ismrmrd.Acquisition.from_array(KSPACE[..., i].astype("F"), None if k is None else k[:, i])
        for i in range(40)
    ]
    raw_data.write("a.h5", (32, 32), lines, trajectory="radial")


@pytest.mark.parametrize("unit", [1, 1 / 32])
def test_ismrmrd_carries_its_trajectory(unit, capsys):
    write_raw(np.dstack([K * unit, abs(K[..., :1])]).astype("f"))  # With weights for z.
    run("sense a.h5 x.npy --iterations 5")
    expected = cel.mri.sense(KSPACE, trajectory=K, max_iterations=5).x["image"]
    assert error(load("x.npy").T, expected) < 1e-3
    first = (0,) * 5
    samples, k = load("a.h5")[first], load("a.h5", "trajectory")[first]
    assert error(cel.mri.sense(samples, trajectory=k, max_iterations=5).x["image"], expected) < 1e-3
    run("info a.h5")
    text = capsys.readouterr().out
    assert "off the grid, 64 x 40" in text and "2 x 3 x 5 mm" in text


def test_ismrmrd_without_one_needs_the_flag():
    write_raw(None)
    assert "radial trajectory, which its readouts do not carry" in failure("sense a.h5 x.npy")
    assert error(load("a.h5").squeeze(), KSPACE.swapaxes(1, 2)) < 1e-6
    with pytest.raises(cel.Error, match="readouts do not carry"):
        load("a.h5", "trajectory")
    write(KSPACE, K)
    run("sense a.h5 x.npy --trajectory t --tv 0.002")
    assert error(abs(load("x.npy").T), SHADED) < 0.1


@pytest.mark.parametrize(
    ("k", "flags", "message"),
    [
        (K[:, :39], "", "does not fit the scan; expected 3 x 64 x 40"),
        (np.stack([K, K]), "", "does not fit the scan"),
        (K / 32, "", "seems to be in cycles per pixel"),
        (K * np.pi / 16, "--size 32,32", "seems to be in radians per pixel"),
        (K * 4, "--size 32,32", "other units; expected cycles across the field of view"),
        (K, "--size 24,24", "beyond an image of 24 x 24"),
        (K * 1000, "", "does not suit an image"),
        (K + 16, "", "not centred"),
        (np.roll(K, 32, 0), "", "not in the order of the samples"),
        (K * [1, np.nan], "", "NaN"),
        (K, "--size 32,32,8", "does not move along every axis"),
        (K, "--size 900,900", "does not suit"),
    ],
)
def test_a_wrong_trajectory_is_refused(k, flags, message):
    write(KSPACE, k)
    assert message in failure(f"sense k x --trajectory t {flags}")
    assert not os.path.exists("x.cfl")


def test_too_few_spokes_for_maps():
    write(KSPACE[..., :3], K[:, :3])
    assert "give the maps" in failure("sense k x --trajectory t")


@pytest.mark.parametrize("own", [False, True])
def test_flow(own):
    scan = cases.scan(*cases.pipe(cases.grid((32, 32, 1))), scheme="through-plane", noise=0)
    images = cases.centred(np.fft.ifftn, scan.kspace)[..., 0]
    k = np.stack([spokes(36, first=36 * own * i) for i in range(2)])
    kspace = np.stack([summed(x, t) for x, t in zip(images, k, strict=True)])
    noise = 0.02 * random(kspace.shape, complex)
    if own:
        write(kspace + noise, k, 6)
        run("flow k v --trajectory t --venc 1")
        velocity = load("v").real.reshape(scan.velocity.shape)
    else:
        result = cel.mri.flow(kspace + noise, scan.maps[..., 0], venc=1, trajectory=k[0])
        assert result.noise == pytest.approx(noise.std(), rel=0.25)
        velocity = result.x["velocity"][..., None]
    assert scan.error(velocity) < 0.06


def test_flow_with_four_encodings_and_two_phases():
    scan = cases.scan(*cases.pipe(cases.grid((20, 20, 8))), scheme="balanced", noise=0)
    images = cases.centred(np.fft.ifftn, scan.kspace)
    k = np.pad(np.tile(spokes(28, 20), (1, 8, 1)), [(0, 0), (0, 0), (0, 1)])
    k[..., 2] = np.arange(8).repeat(28) - 4
    kspace = np.stack([separably_summed(x, k.reshape(-1, 3)) for x in images])
    kspace = kspace.reshape(*kspace.shape[:2], *k.shape[:2])
    kspace = (kspace + 0.02 * random((2, *kspace.shape), complex)).transpose(3, 4, 2, 1, 0)
    save("k", kspace.reshape(1, *kspace.shape[:3], 1, 1, 4, 1, 1, 1, 1, 2))
    save("t", k.transpose(2, 0, 1))
    run("flow k v --trajectory t --size 20,20,8 --venc 1 --encoding balanced")
    for velocity in load("v").real.squeeze().transpose(4, 3, 0, 1, 2):
        assert scan.error(velocity) < 0.08


def test_matches_bart():
    outside(
        "bart traj -r -x 64 -y 41 wide",
        "bart scale 0.5 wide t",
        "bart phantom -k -s 4 -t t k",
        "bart phantom -x 32 -S 4 raw",
        "bart normalize 8 raw m",
        "bart pics -w 1 -l2 -r 0.1 -i 100 -t t k m theirs",
    )
    run("sense k ours --trajectory t --maps m --l2 0.1")
    assert error(load("ours").squeeze(), load("theirs").squeeze()) < 0.02


def test_a_real_spiral(capsys):
    folder = data_folder("spiral")
    for name in ("kspace.mat", "maps.cfl", "maps.hdr"):
        os.symlink(folder / name, name)
    save("t.npy", 0.384 * np.load(folder / "trajectory.npy"))
    run("sense kspace.mat:dat x.npy --trajectory t.npy --maps maps")
    value = float(capsys.readouterr().out.split("f = ")[1].split()[0])
    peak = abs(load("kspace.mat", "dat")).max()
    assert value / peak**2 == pytest.approx(20.838237, rel=1e-3)  # By FINUFFT and SciPy.


def test_maps_from_a_real_spiral_whose_echo_is_off_centre():
    folder = data_folder("spiral")
    samples = load(folder / "kspace.mat", "dat").transpose(2, 0, 1)
    path = 0.384 * np.load(folder / "trajectory.npy")
    options = {"trajectory": np.stack([path.real, path.imag], -1), "max_iterations": 20}
    barts = np.fromfile(folder / "maps.cfl", "c8").reshape(20, 192, 192).transpose(0, 2, 1)
    assert (
        cel.mri.sense(samples, **options).fun < 1.5 * cel.mri.sense(samples, barts, **options).fun
    )

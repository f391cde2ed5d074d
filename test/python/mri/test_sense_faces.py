"""With estimated maps, an object that crosses the grid's faces, or folds over, gives one image."""

import numpy as np
import pytest

import cel
from cel.io import load, save
from commands import run, scratch  # noqa: F401
from phantoms import error, phantom
from raw_data import centred
from support import data_folder, random

IMAGE, MAPS = (a[..., 0] for a in phantom((64, 64, 1), 8))
WIDE = MAPS * IMAGE
CUT, WHOLE = WIDE[:, 16:48, 16:48], WIDE[:, ::2, ::2]
FOLDED = WIDE[:, ::2, 16:48] + np.roll(WIDE, 32, 2)[:, ::2, 16:48]
HALF = (np.arange(32) % 2 == 0) | (abs(np.arange(32) - 15.5) < 8)


def measured(images, mask=HALF):
    noise = 0.002 * random(images.shape, complex)
    return (mask * (centred(images, range(1, images.ndim)) + noise)).astype(np.complex64)


def miss(found, images):
    return error(abs(found), np.linalg.norm(images, axis=0))


def sense(kspace, **options):
    return cel.mri.sense(kspace, max_iterations=60, **options).x["image"]


@pytest.mark.parametrize("penalty", [{}, {"tv": 0.002}])
@pytest.mark.parametrize("images", [CUT, FOLDED], ids=["cut", "folded"])
def test_the_faces_are_right(images, penalty):
    found, single = (miss(sense(measured(images), sets=n, **penalty), images) for n in (None, 1))
    assert found < (0.025 if penalty else 0.04) and single > 2 * found


def test_a_slab_is_as_bright_at_its_ends():
    image, maps = phantom((16, 16, 32), 6)
    images = (maps * image)[..., 10:22]
    found = sense(measured(images, True))
    assert max(miss(found[..., z], images[..., z]) for z in range(12)) < 0.02


def test_a_bright_spot_hides_no_face():
    spot = np.hypot(*np.mgrid[-16:16, -16:16]) < 3
    images = CUT * (1 + 20 * spot)
    assert miss(sense(measured(images, True)) * ~spot, images * ~spot) < 0.03


def test_whitening_does_not_shade_the_faces():
    mixing = np.eye(8) + 0.15 * random((8, 8), complex)
    found = sense(measured(FOLDED, True), noise=mixing @ random((8, 200), complex, 1), l2=0)
    assert miss(found, FOLDED) < 0.01


def test_the_phase_is_that_which_the_principal_combination_of_the_coils_sees():
    images = CUT * np.exp(0.08j * np.arange(32))
    principal = np.linalg.svd(images.reshape(8, -1), full_matrices=False)[0][:, 0]
    turns = sense(measured(images, True)) * np.tensordot(principal, images.conj(), 1)
    assert abs(np.angle(turns * turns.sum().conj()))[IMAGE[16:48, 16:48] != 0].mean() < 0.01


def test_frames_keep_their_ratio():
    kspace = measured(CUT)
    first, second = sense([kspace, 0.5j * kspace], frames=True)
    assert error(second, 0.5j * first) < 1e-3 and miss(first, CUT) < 0.025


def test_off_the_grid():
    spokes = np.arange(-16, 16, 0.5) * np.exp(1j * np.pi * np.arange(50) / 50)[:, None]
    path = np.stack([spokes.real, spokes.imag], -1)
    waves = np.exp(-2j * np.pi * path[..., None] * np.arange(-16, 16) / 32)
    kspace = np.einsum("cxy,snx,sny->csn", FOLDED, waves[:, :, 0], waves[:, :, 1]) / 32
    found, single = (
        miss(sense(kspace, trajectory=path, shape=(32, 32), sets=n), FOLDED) for n in (None, 1)
    )
    assert found < 0.6 * single


@pytest.mark.parametrize("name", ["phantom", "brain16"])
def test_air_around_the_object_keeps_one_set(name):
    kspace = measured(WHOLE) if name == "phantom" else np.load(data_folder(name) / "brain_ksp.npy")
    assert sense(kspace).tobytes() == sense(kspace, sets=1).tobytes()


def test_each_slice_has_the_sets_that_it_needs_on_any_threads(monkeypatch, capsys):
    slices, outputs = [WHOLE, CUT, WHOLE, FOLDED], []
    save("k", np.array([measured(s) for s in slices]).T.reshape(32, 32, 1, 8, *[1] * 9, 4))
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        run("sense k x --iterations 30")
        assert "faces in 2 of 4 slices, so two sets" in capsys.readouterr().out
        outputs.append(load("x").tobytes())
    assert outputs[0] == outputs[1]
    assert max(map(miss, load("x").squeeze().T, slices)) < 0.04

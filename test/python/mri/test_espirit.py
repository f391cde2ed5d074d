"""Estimated coil maps must match the true ones on all of the object, whatever the scan."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import cel
from cel.io import load, save
from commands import run, scratch  # noqa: F401
from phantoms import error, phantom
from raw_data import centred
from support import data_folder, random

IMAGE, MAPS = (a[..., 0] for a in phantom((48, 48, 1), 6))
Y, X = np.mgrid[-1:1:48j, -1:1:48j]
LINE = np.arange(48)[:, None]


def lines(step, centre=0, first=0):
    return (LINE % step == first) | (abs(LINE - 23.5) < centre / 2)


def least_match(found, maps=MAPS, image=IMAGE):
    return abs((found.conj() * maps).sum(0))[image != 0].min()


@pytest.mark.parametrize("shape", [(39, 40, 1), (14, 15, 16)])
def test_espirit_finds_the_true_maps(shape):
    image, maps = phantom(shape)
    kspace = centred(maps * image, (1, 2, 3))
    found = cel.mri.espirit(kspace)
    assert least_match(found, maps, image) > 0.99
    assert error(cel.mri.espirit(np.asfortranarray(1e-20 * kspace)), found) < 1e-3


def test_two_sets_explain_an_object_that_folds_over():
    image, maps = (a[..., 0] for a in phantom((48, 64, 1), 6))
    wide = maps * image
    folded = wide[..., 12:52] + np.pad(wide[..., 52:], [(0, 0), (0, 0), (0, 28)])
    folded[..., 28:] += wide[..., :12]
    kspace = centred(folded) + 0.001 * random(folded.shape, complex)

    def miss(found):
        return error(np.einsum("scxy,sdxy,dxy->cxy", found, found.conj(), folded), folded)

    pair = cel.mri.espirit(kspace, sets=2)
    assert miss(pair) < 0.01 and miss(cel.mri.espirit(kspace)[None]) > 0.05
    assert abs((pair[0] * pair[1].conj()).sum(0)).max() < 1e-3 and not pair[1, :, 24, 20].any()
    save("k.npy", lines(2, 24) * kspace)
    run("sense k.npy x.npy --sets 2 --l2 1e-3")
    truth = np.linalg.norm(folded, axis=0)
    assert error(np.linalg.norm(load("x.npy"), axis=0), truth) < 0.05
    same = cel.mri.sense(load("k.npy"), sets=2, l2=1e-3).x["image"]
    assert error(same, load("x.npy")) < 1e-3
    with pytest.raises(cel.Error, match="sets applies to estimated maps"):
        cel.mri.sense(kspace, pair, sets=2)


@pytest.mark.parametrize(("shape", "sets"), [((43, 36, 1), 1), ((43, 36, 1), 2), ((9, 13, 12), 1)])
def test_maps_are_the_same_in_strips(shape, sets, monkeypatch):
    """Whole planes of matrices would take hundreds of megabytes. The last strip overlaps."""
    image, maps = (a.squeeze() for a in phantom(shape, 4))
    kspace = centred(maps * image, range(1, maps.ndim)) + 0.001 * random(maps.shape, complex)
    whole = cel.mri.espirit(kspace, sets=sets)
    monkeypatch.setattr("cel._mri.espirit._STRIP", 4**2 * 5 * image.shape[-1])
    assert error(cel.mri.espirit(kspace, sets=sets), whole) < 1e-5


def test_air_is_cropped_unless_asked():
    kspace = centred(MAPS * IMAGE) + 0.01 * random(MAPS.shape, complex)
    assert not cel.mri.espirit(kspace)[:, :4, :4].any()
    assert np.allclose(np.linalg.norm(cel.mri.espirit(kspace, crop=0), axis=0), 1)


@pytest.mark.parametrize("noise", [0, 0.08])
@pytest.mark.parametrize("ratio", [30, 200])
@pytest.mark.parametrize("place", [(0.85, 0.8, 0.1), (0.1, 0.2, 0.05), (0.4, 0, 0.5)])
def test_a_bright_spot_hides_no_tissue(noise, ratio, place):
    image = IMAGE + ratio * (np.hypot(X - place[0], Y - place[1]) < place[2])
    kspace = centred(MAPS * image) + noise * random(MAPS.shape, complex)
    assert least_match(cel.mri.espirit(lines(2, 24) * kspace)) > 0.95


@pytest.mark.parametrize(
    ("shift", "mask"),
    [((0, 15), lines(2, 24)), ((14, -13), True), ((5, 14), lines(3, 20)), ((12, 0), lines(2, 24))],
)
def test_the_echo_may_be_off_centre(shift, mask):
    kspace = np.roll(centred(MAPS * IMAGE), shift, (1, 2)) + 0.002 * random(MAPS.shape, complex)
    assert least_match(cel.mri.espirit(mask * kspace)) > 0.98


def test_a_spike_is_not_taken_for_the_echo():
    kspace = centred(MAPS * IMAGE)
    kspace[:, 8, 39] = 3 * abs(kspace).max()
    assert least_match(cel.mri.espirit(kspace)) > 0.99


@pytest.mark.parametrize(("noise", "centre", "least"), [(0.3, 24, 0.9), (0.01, 8, 0.95)])
def test_a_poor_calibration_keeps_the_object(noise, centre, least):
    kspace = centred(MAPS * IMAGE) + noise * random(MAPS.shape, complex)
    assert least_match(cel.mri.espirit(lines(4, centre, 2) * kspace)) > least


@pytest.mark.parametrize(
    ("factors", "masks"),
    [
        ([1, -1], [True, True]),
        ([1, np.sign(Y)], [lines(2, 24)] * 2),
        ([Y > 0, Y <= 0], [lines(2, 24)] * 2),
        ([1, 0.6j, -0.36], [lines(2, 12), lines(2), lines(2, first=1)]),
        ([1, 0.5], [lines(2), lines(2, first=1)]),
        ([(0.7 * np.exp(0.6j)) ** i for i in range(3)], [lines(3, first=i) for i in range(3)]),
        ([1, 0.9j, -0.8, 1], [random((48, 1), seed=i) > -0.7 for i in range(4)]),
        ([0, 1, 1, 1], [True, *(lines(3, first=i) for i in range(3))]),
    ],
)
def test_frames_may_differ_in_contrast_and_sampling(factors, masks):
    kspace = [mask * centred(MAPS * IMAGE * a) for a, mask in zip(factors, masks, strict=True)]
    assert least_match(cel.mri.espirit(kspace, frames=True)) > 0.99


def test_interleaved_frames_fill_the_centre_of_their_own_echo():
    echoes = np.array([IMAGE, -IMAGE * np.sign(Y)])
    masks = np.array([lines(2), lines(2, first=1)])[:, None, None]
    kspace = masks * centred(MAPS * echoes[:, None])
    save("k", kspace.transpose(3, 4, 2, 1, 0).reshape(48, 48, 1, 6, 1, 2, 1, 1, 1, 1, 2))
    run("sense k x.npy --l2 1e-4")
    assert error(abs(load("x.npy")), abs(np.array([echoes] * 2))) < 0.03


def test_the_bits_do_not_depend_on_threads(monkeypatch):
    kspace = centred(MAPS * IMAGE) + 0.01 * random(MAPS.shape, complex)
    found = []
    for threads in (1, 2):
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        with threadpool_limits(threads, "blas"):
            found.append(cel.mri.espirit(kspace))
    assert found[0].tobytes() == found[1].tobytes()


def test_espirit_on_the_brain():
    kspace = np.load(data_folder("brain16") / "brain_ksp.npy")
    mask = (np.arange(128) % 2 == 0) | (abs(np.arange(128) - 64) < 12)
    image = cel.mri.sense(mask[:, None] * kspace, l2=0.001).x["image"]
    truth = np.linalg.norm(centred(kspace.conj()), axis=0)
    head = truth > 0.1 * truth.max()
    assert error(abs(image)[head], truth[head]) < 0.03

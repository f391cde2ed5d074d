"""The penalties follow the size of the maps, of the samples' weights and of a basis."""

import numpy as np
import pytest

import cel
from cel.io import load, save
from commands import run, scratch  # noqa: F401
from phantoms import error, phantom
from raw_data import centred
from support import assert_close, random

IMAGE, COILS = (a[..., 0] for a in phantom((32, 32, 1), 6))
HALF = ((np.arange(32) % 2 == 0) | (abs(np.arange(32) - 15.5) < 8))[:, None]
RADII = np.hypot(*np.mgrid[-16:16, -16:16]) / 16
SHADES = {
    "hollow": 0.1 + 0.9 * RADII**2,
    "steep": np.exp(5 * (RADII - RADII.max())),
    "step": np.where(np.arange(32) < 16, 1, 0.03),
    "masked": (0.1 + RADII**2) * (IMAGE != 0),
}


@pytest.mark.parametrize("shade", SHADES)
@pytest.mark.parametrize("mask", [True, HALF], ids=["full", "half"])
def test_the_default_does_not_shade_where_maps_are_weak(shade, mask):
    maps = SHADES[shade] * COILS
    found = cel.mri.sense(mask * centred(maps * IMAGE), maps).x["image"]
    assert abs(found - IMAGE).max() < 0.04 * abs(IMAGE).max() and error(found, IMAGE) < 0.015


def test_nor_does_it_let_the_noise_take_over():
    maps = SHADES["steep"] * COILS
    kspace = HALF * (centred(maps * IMAGE) + 0.002 * random(maps.shape, complex))
    found, *others = (cel.mri.sense(kspace, maps, l2=w).x["image"] for w in (None, 0, 0.01))
    assert error(found, IMAGE) < min(error(other, IMAGE) for other in others)


def test_maps_that_fade_out_in_the_air_keep_it_dark():
    maps = COILS * np.exp(-20 * np.maximum(RADII - RADII[IMAGE != 0].max(), 0))
    kspace = HALF * (centred(maps * IMAGE) + 0.01 * random(maps.shape, complex))
    found, expected = (cel.mri.sense(kspace, maps, l2=w).x["image"] for w in (None, 0.01))
    assert_close(found, expected, 1e-5)


def test_the_default_spares_light_samples_and_a_weak_basis_vector():
    kspace = centred(COILS * IMAGE)
    found = cel.mri.sense(kspace, COILS, weights=0.01 + RADII**2).x["image"]
    assert error(found, IMAGE) < 0.03
    basis = [[1, 0.05], [1, -0.05]]
    found = cel.mri.sense([1.05 * kspace, 0.95 * kspace], COILS, basis=basis).x["image"]
    assert error(found[1], IMAGE) < 0.02


@pytest.mark.parametrize("penalty", [{}, {"tv": 0.01}, {"wavelet": 0.01}])
def test_the_units_of_weights_do_not_matter(penalty):
    kspace = HALF * (centred(COILS * IMAGE) + 0.01 * random(COILS.shape, complex))
    first, *others = (
        cel.mri.sense(kspace, COILS, weights=unit * (1 + RADII), **penalty).x["image"]
        for unit in (1, 1e-4, 1e12)
    )
    assert error(first, IMAGE) < 0.1 and max(error(other, first) for other in others) < 1e-3


def test_a_given_scale_keeps_the_units_of_weights():
    found, expected = (
        cel.mri.sense(HALF * centred(COILS * IMAGE), COILS, weights=w, tv=tv, scale=1).x["image"]
        for w, tv in ((0.25, 0.05), (None, 0.2))
    )
    assert error(found, expected) < 2e-3


def test_the_units_of_a_basis_do_not_matter():
    kspace = np.array([HALF * centred(COILS * IMAGE) * a for a in (1, 0.8)])
    first, second = (
        unit * cel.mri.sense(kspace, COILS, basis=unit * np.eye(2), tv=0.01).x["image"]
        for unit in (1, 1e-3)
    )
    assert error(second, first) < 1e-3


def test_each_slice_has_its_own_default(monkeypatch):
    maps = np.array([SHADES["hollow"] * COILS, COILS, 0 * COILS, SHADES["steep"] * COILS])
    for name, array in {"m": maps, "k": centred(maps * IMAGE) + 1e-9}.items():
        save(name, array.T.reshape(32, 32, 1, 6, *[1] * 9, 4))
    outputs = []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        run("sense k x --maps m")
        outputs.append(load("x").tobytes())
    found = load("x").squeeze().T
    assert outputs[0] == outputs[1] and not found[2].any()
    assert max(error(found[i], IMAGE) for i in (0, 1, 3)) < 0.011

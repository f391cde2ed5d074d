"""`cel.mri.flow` on undersampled scans, whose coil maps it has to estimate or correct."""

from dataclasses import replace

import numpy as np
import pytest

import cel
import flow_cases as cases
import flow_survey
from commands import run
from support import assert_close, data_folder, random

# Tissue fills these, and so crosses every face.
CUBE, SLICE = cases.grid((20, 20, 20)), cases.grid((40, 40, 1))
FILLED = {"extent": 4, "noise": 0.005, "fraction": 0.25}
THROUGH = {"scheme": "through-plane"}


def solve(scan, maps):
    encoding = None if scan.scheme == "through-plane" else scan.scheme
    return cel.mri.flow(scan.kspace, maps, venc=1, encoding=encoding).x


@pytest.mark.parametrize(
    ("flow", "position", "settings"),
    [
        (cases.bend, CUBE, {}),
        (cases.beltrami, CUBE, {"scheme": "balanced", "same_lines": False}),
        (cases.pipe, SLICE, THROUGH),
        (cases.blunt, SLICE, {"coils": 2, "tissue": 1} | THROUGH),
    ],
)
def test_estimated_maps_are_nearly_as_good_as_the_true_ones(flow, position, settings):
    scan = cases.scan(*flow(position), **FILLED, **settings)
    found, best = (scan.error(solve(scan, maps)["velocity"]) for maps in (None, scan.maps))
    assert found < min(2 * best, 0.5 * scan.error(scan.phase_difference()))


def test_given_maps_that_the_scan_contradicts_are_corrected():
    scan = cases.scan(*cases.pipe(SLICE), **FILLED, **THROUGH)
    maps = cel.mri.espirit(scan.kspace, frames=True) * np.exp(SLICE[0] / 2 + 1j * SLICE[1])
    x = solve(scan, maps)
    assert scan.error(x["velocity"]) < 0.5 * scan.error(scan.phase_difference())
    # The image is still the one that goes with those maps.
    assert_close((maps * x["image"])[:, scan.lumen], (scan.maps * scan.image)[:, scan.lumen], 0.1)


@pytest.mark.parametrize("step", [3, 4])
def test_real_coils(step):
    """The brain's own noise is the same in both encodings, and no maps can explain it."""
    kspace = np.load(data_folder("brain16") / "brain_ksp.npy")[..., None]
    images = cases.centred(np.fft.ifftn, kspace)
    images /= np.percentile(np.linalg.norm(images, axis=0), 90)
    velocity, lumen = cases.pipe(cases.grid((128, 128, 1)), radius=0.15, direction=(0, 0, 1))
    truth = 0.8 * velocity[2:]
    kspace = cases.centred(np.fft.fftn, np.stack([images, images * np.exp(1j * np.pi * truth)]))
    lines = np.arange(128)[:, None] - 64
    kspace = (kspace + 0.002 * random(kspace.shape, complex)) * (
        (lines % step == 0) | (abs(lines) < 11)
    )
    found = cel.mri.flow(kspace, venc=1).x["velocity"]
    assert np.linalg.norm((found - truth)[:, lumen]) < 0.01 * np.linalg.norm(truth)


def with_lines(scan, lines):
    return replace(scan, kspace=scan.kspace * lines[..., None])


@pytest.mark.parametrize("step", [2, 3, 4])
def test_interleaved_phases_leave_no_flow_in_air(step):
    velocity, lumen = cases.pipe(SLICE, radius=0.25, direction=(0, 0, 1))
    beat = np.multiply.outer([1, 0.6, 0.2, 0.6, 0.8, 0.3], velocity)
    scan = cases.scan(beat, lumen, noise=0.01, extent=0.6, coils=6, **THROUGH)
    scan = with_lines(scan, (np.arange(40) + np.arange(6).reshape(6, 1, 1, 1, 1)) % step == 0)
    rates, truth = (v.sum((1, 2, 3, 4)) for v in (solve(scan, None)["velocity"], scan.velocity))
    assert abs(rates - truth).max() < 0.1 * truth.max()


def test_an_echo_outside_the_central_lines():
    scan = cases.scan(*cases.pipe(SLICE), coils=6, **THROUGH)
    turn, lines = np.exp(6j * np.pi * SLICE[1]), np.arange(40) - 20
    scan = replace(scan, kspace=np.roll(scan.kspace, 6, -2), maps=scan.maps * turn)
    scan = with_lines(scan, (lines % 3 == 0) | (abs(lines + 0.5) < 4))
    assert scan.error(solve(scan, None)["velocity"]) < 0.75 * scan.error(scan.phase_difference())


def test_the_command_takes_a_centre_too_small_for_espirit(tmp_path):
    lines = np.arange(40) - 20
    scan = cases.scan(*cases.pipe(SLICE), coils=6, **THROUGH)
    scan = with_lines(scan, (lines % 3 == 0) | (abs(lines + 0.5) < 2))
    np.save(tmp_path / "k.npy", scan.kspace)
    run(f"flow {tmp_path}/k.npy {tmp_path}/v.npy --venc 1 --axes encoding,coil,x,y,z")
    found = np.load(tmp_path / "v.npy").reshape(scan.velocity.shape)
    assert scan.error(found) < 0.5 * scan.error(scan.phase_difference())


def test_a_fully_sampled_scan_loses_no_voxel_at_a_face():
    ours, plain, _ = flow_survey.trial(1014)
    assert ours < 0.4 * plain

"""The examples that sample off the grid. Their simulated scans are made without CEL."""

import re

import numpy as np
import pytest
from matplotlib.image import imread

from support import data_folder, example


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def matthews(a, b):
    (tn, fn), (fp, tp) = np.bincount((2 * a + b).ravel(), minlength=4).reshape(2, 2).astype(float)
    return (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))


def printed_value(capsys):
    return float(re.search(r"f = (\S+)", capsys.readouterr().out)[1])


def test_the_measured_ct_scan_beats_the_published_score(tmp_path, capsys):
    folder = data_folder("ct_disc")
    segmented = example("limited_angle_ct.py")["main"](folder, tmp_path / "ct.png")
    score = matthews(segmented, imread(folder / "segmented.png") > 0.5)
    assert score > 0.975  # The published score is 0.963.
    assert float(capsys.readouterr().out.split()[-1]) == pytest.approx(score, abs=1e-4)
    assert imread(tmp_path / "ct.png").std() > 0.1


def test_the_measured_spiral_scan_reaches_its_minimum(tmp_path, capsys):
    example("spiral.py")["main"](tmp_path / "spiral.png", data_folder("spiral"))
    # The minimum is that of FINUFFT and SciPy's conjugate gradients, in f64.
    assert printed_value(capsys) == pytest.approx(20.838237, abs=1e-3)


def test_a_spiral_scan_matches_a_dense_solve():
    script, side = example("spiral.py"), 20
    samples, k, maps = script["simulate"](side, arms=3)
    points = np.indices((side, side)).reshape(2, -1) - side // 2
    waves = np.exp(-2j * np.pi * k.reshape(-1, 2) @ points / side) / side
    a = (maps.reshape(len(maps), 1, -1) * waves).reshape(-1, side**2)
    normal = a.conj().T @ a + 0.01 * np.eye(side**2)
    expected = np.linalg.solve(normal, a.conj().T @ samples.ravel())
    assert error(script["reconstruct"](samples, k, maps)["Solved"].ravel(), expected) < 2e-3


def test_golden_angle_frames_approach_the_truth():
    script = example("golden_angle.py")
    *scan, truth = script["simulate"](side=47, frames=12, spokes=5)
    images = script["reconstruct"](*scan)
    assert error(images["Solved"], truth) < 0.04
    assert error(images["Gridded"], truth) > 0.15


def test_motion_is_recovered():
    script = example("motion_correction.py")
    *scan, truth, poses = script["simulate"](side=63, shots=3)
    still, corrected, found = script["reconstruct"](*scan)
    assert (abs(found - poses) < [0.03, 0.03, 0.15]).all()
    assert error(corrected, truth) < 0.04
    assert error(still, truth) > 0.15

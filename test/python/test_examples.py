"""The manual's code and scripts, and the `cel` command, against the NumPy references."""

import re

import numpy as np
import pytest
from matplotlib.image import imread

import cel
import pca_problem
import sense_problem
from cel._cli import main
from support import ROOT, assert_close, data_folder, example, random


@pytest.mark.parametrize("shape", [(48, 48, 48), (17, 23, 30)])
@pytest.mark.parametrize(("precision", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-11)])
def test_phase_contrast_matches_the_reference(shape, precision, tolerance):
    scan, weights = pca_problem.generate(shape), pca_problem.Weights(0.7, 0.3, 0.2)
    objective = cel.compile(example("phase_contrast.py")["model"](scan, precision))
    objective.bind(**vars(weights))
    rho, v = random(shape, complex), random((3, *shape), seed=1)
    value, gradient = objective.value_and_grad(rho=rho, v=v)
    expected = pca_problem.objective(scan, weights, rho, v)
    for actual, reference in zip((value, gradient["rho"], gradient["v"]), expected, strict=True):
        assert_close(actual, reference, tolerance)


def test_demo(tmp_path, capsys):
    main(["demo", "--output", str(tmp_path / "flow.png")])
    report = re.search(r"NRMSE: (\S+) solved, (\S+) zero-filled", capsys.readouterr().out)
    assert float(report[1]) < 0.06
    assert float(report[2]) == pytest.approx(0.151, abs=0.001)
    assert imread(tmp_path / "flow.png").std() > 0.1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required: command"),
        (["demo", "--size", "2"], "--size must be from 8 to 256, not 2"),
        (["sense", "k", "x", "--l2", "nan"], "--l2: must be a number from 0 up, not 'nan'"),
        (["flow", "k", "v"], "required: --venc"),
        (["demo", "--output", "flow.txt"], "must name a .png file"),
        (["demo", "--output", "missing/flow.png"], "folder that does not exist: missing"),
    ],
)
def test_bad_command_lines(arguments, message, capsys):
    with pytest.raises(SystemExit) as caught:
        main(arguments)
    assert caught.value.code == 2
    assert message in capsys.readouterr().err


def run_sense(kspace, folder, capsys):
    example("sense.py")["main"](kspace, folder / "sense.png")
    assert imread(folder / "sense.png").shape[:2] == np.load(kspace).shape[1:]
    return float(re.search(r"f = (\S+)", capsys.readouterr().out)[1])


def test_sense_on_the_brain(tmp_path, capsys):
    minimum = run_sense(data_folder("brain8") / "cartesian_ksp.npy", tmp_path, capsys)
    assert minimum == pytest.approx(64.6800441, rel=1e-5)


def test_sense_on_noise(tmp_path, capsys):
    kspace = random((3, 24, 30), complex) * (random((24, 1), seed=1) > -0.5)
    np.save(tmp_path / "kspace.npy", kspace)
    _, expected = sense_problem.minimiser(*sense_problem.calibrate(kspace))
    assert run_sense(tmp_path / "kspace.npy", tmp_path, capsys) == pytest.approx(expected, rel=1e-5)


MANUAL = (ROOT / "docs/language.md").read_text()


def test_the_manual_names_everything_public():
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", MANUAL))))
    assert {*cel.__all__, *cel.penalties.__all__} <= words

"""`cel solve` on users' own models."""

from pathlib import Path

import numpy as np
import pytest

import cel
from cel.io import load, save
from commands import failure, run, scratch  # noqa: F401
from support import assert_close

MODEL = """import cel
def model(y, weight=1):
    x = cel.variable("x", y.shape)
    return cel.norm2(x - y) + weight * cel.norm2(x)
"""


def write_model(text):
    save("y.npy", [-4.0, 4, 40])
    with open("fit.py", "w") as stream:
        stream.write(text)


def test_solve_command():
    write_model(MODEL)
    run("solve fit.py --bind y=y.npy weight=3 --start x=y.npy --lower x=0 --upper x=5 --out a/b")
    assert_close(load("a/b/x.npy"), [0, 1, 5], 1e-6)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (MODEL, "", "missing a required argument: 'y'"),
        (MODEL, "--bind y=y.npy y=1", "gives 'y' twice"),
        (MODEL, "--bind y=y.npy --start z=1", "unknown variable 'z'"),
        (MODEL, "--bind y=1", "fit.py:3: AttributeError"),
        (MODEL.replace("x - y", "x - y[:2]"), "--bind y=y.npy", "fit.py:4:22: shapes (3,) and"),
        (MODEL.replace("x - y", "cel.log(x)"), "--bind y=y.npy", "give another with --start"),
        (MODEL.replace('"x"', '"../x"'), "--bind y=y.npy", "cannot name a file"),
        ("def model(:", "", "SyntaxError"),
        ("", "", "must define a function named model"),
    ],
)
def test_bad_models(text, options, message):
    write_model(text)
    assert message in failure(f"solve fit.py --out out {options}")


def test_a_script_with_parameters_from_bart_files(capsys):
    Path("fit.py").write_text(
        "import cel, numpy as np\n"
        "x = cel.variable('x', (3, 1))\n"
        "y = cel.parameter('y', np.zeros((3, 1)))\n"
        "keep = cel.parameter('keep', np.ones((3, 1), bool))\n"
        "f = cel.norm2(keep * (x - y)) + cel.parameter('w', 1.0) * cel.sum(abs(x))\n"
    )
    save("y.r4.cfl", [-4.0, 4, 0.5])
    save("keep", [1, 0, 1])
    run("solve fit.py --bind y=y.r4 keep=keep --bind w=2 --out out")
    assert_close(load("out/x.npy"), [[-3], [0], [0]], 1e-7)
    assert "iterations of fista: converged" in capsys.readouterr().out


def test_an_exported_model():
    x = cel.variable("x", 3)
    f = cel.norm2(x - cel.parameter("y", [1.0, 2, 3])) + np.array(2.0) * cel.sum(abs(x))
    cel.compile(f).export("fit")
    save("y.npy", [-4.0, 4, 40])
    run("solve fit/fit.mlir --out stored")
    run("solve fit/fit.mlir --bind y=y.npy --upper x=5 --method primal-dual --out given")
    assert_close(load("stored/x.npy"), [0, 1, 2], 1e-7)
    assert_close(load("given/x.npy"), [-3, 3, 5], 1e-5)


MLIR = """func.func @fit(%x: tensor<3xf32> {cel.variable = "x"},
    %y: tensor<3xf32> {cel.parameter = "y"}) -> tensor<f32> attributes {cel.objective} {
  %r = cel.sub %x, %y : tensor<3xf32>
  %f = cel.dot %r, %r : tensor<3xf32>
  return %f : tensor<f32>
}
"""


def test_a_written_model_as_windows_saves_it():
    Path("fit.MLIR").write_text(MLIR, "utf-8-sig", newline="\r\n")
    save("y.mat", [-4.0, 4, 40])
    run("solve fit.MLIR --bind y=y.mat --out out")
    assert_close(load("out/x.npy"), [-4, 4, 40], 1e-6)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (MLIR, "", "fit.mlir: --bind must give the parameters 'y'"),
        (MLIR, "--bind y=1 z=1", "fit.mlir: --bind gives 'z', but the parameters are: 'y'"),
        (
            MLIR,
            "--bind y=two.npy",
            "two.npy: parameter 'y' has shape (3,), but was given shape (2,)",
        ),
        (MLIR.replace("%x, %y", "%x, %z"), "--bind y=1", "fit.mlir:3:20: use of undeclared"),
        (
            MLIR.replace("attributes {cel.objective}", ""),
            "",
            "fit.mlir:1:1: the model is no objective",
        ),
        ("", "", "expected one func.func"),
    ],
)
def test_bad_mlir(text, options, message):
    Path("fit.mlir").write_text(text)
    save("two.npy", [1, 2])
    assert message in failure(f"solve fit.mlir --out out {options}")
    assert not Path("out").exists()

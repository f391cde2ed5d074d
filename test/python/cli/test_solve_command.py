"""`cel solve` on users' own models."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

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


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (MODEL, "--bind y=out/x.npy"),
        (MODEL, "--bind y=link.npy"),
        (MODEL, "--bind y=y.npy --start x=out/../out/x.npy"),
        (MODEL, "--bind y=y.npy --upper x=out/x.npy"),
        (MODEL, "--bind y=out/cel-point-3/0.npy"),
        (MODEL + "import numpy; numpy.load('out/x.npy')", "--bind y=y.npy"),
    ],
)
def test_no_input_is_replaced(text, options):
    write_model(text)
    Path("out/cel-point-3").mkdir(parents=True)
    for file in ("out/x.npy", "out/cel-point-3/0.npy"):
        save(file, [1.0, 2, 3])
    Path("link.npy").hardlink_to("out/x.npy")
    assert "would replace an input" in failure(f"solve fit.py --out out {options}")
    assert load("out/x.npy").tolist() == load("out/cel-point-3/0.npy").tolist() == [1, 2, 3]


def test_results_are_tried_first_and_written_together(monkeypatch):
    write_model("import cel\nf = cel.norm2(cel.variable('a', 2) + cel.variable('b', 2) - 1)")
    save("a.npy", [7.0])
    Path("b.npy").symlink_to("/dev/full")
    assert "b.npy: cannot write it: No space" in failure("solve fit.py --out .")
    assert load("a.npy").tolist() == [7]
    Path("b.npy").unlink()
    Path("b.npy").mkdir()
    monkeypatch.delattr("cel._cli.solve.Solve.run")
    assert "b.npy: is a folder" in failure("solve fit.py --out .")


def test_a_checkpoint_removes_only_its_own_files():
    write_model(MODEL)
    Path("out/cel-point-1").mkdir(parents=True)
    Path("out/cel-point-1/notes.txt").touch()
    run("solve fit.py --bind y=y.npy --out out --checkpoint-interval 0")
    assert sorted(file.name for file in Path("out").rglob("*.*")) == ["notes.txt", "x.npy"]


Y = np.array([1.0, 2, 6])
COLUMN = Y[:, None]


@pytest.mark.parametrize(
    ("shape", "residual", "options", "expected"),
    [
        ("n", "x - 3 * w", "--lower x=d.mat:s.column --upper x=d.mat:top", [1.5, 2, 6]),
        ("n", "x - 9", "--start x=d.mat:top --upper x=d.mat:row", Y),
        ("y.shape", "x - y", "--bind y=d.mat:s.column", COLUMN),
        ("3", "x - y", "--bind y=d.mat:s.column", Y),
        ("len(y)", "x - y", "--bind y=d.mat:row", Y),
        ("3", "x - 2 * np.eye(3) @ y", "--bind y=d.mat:row", 2 * Y),
        ("3", "2 * np.eye(3) @ x - y", "--bind y=d.mat:s.column", Y / 2),
        ("(3, 3)", "x - y", "--bind y=d.mat:s.column", np.repeat(COLUMN, 3, 1)),
    ],
)
def test_numbers_and_vectors_from_matlab(shape, residual, options, expected):
    scipy.io.savemat("d.mat", {"row": Y, "s": {"column": COLUMN}, "n": 3.0, "w": 0.5, "top": 7.0})
    Path("fit.py").write_text(
        "import cel, numpy as np\n"
        "def model(n, w, y=0):\n"
        f"    x = cel.variable('x', {shape})\n"
        f"    return w * cel.norm2({residual})\n"
    )
    run(f"solve fit.py --bind n=d.mat:n w=d.mat:w {options} --out out")
    assert load("out/x.npy").shape == np.shape(expected)
    assert_close(load("out/x.npy"), expected, 1e-6)


@pytest.mark.parametrize("vector", ["y", "cel.broadcast_to(y, 3)"], ids=["square", "fails"])
def test_a_second_call_of_the_model_starts_afresh(vector):
    scipy.io.savemat("d.mat", {"y": [[1.0], [2], [3]], "a": np.ones((2, 2))})
    Path("fit.py").write_text(
        "import cel\n"
        "calls = []\n"
        "def model(y, a):\n"
        "    calls.append(1)\n"
        "    y *= 2\n"
        "    a += len(calls)\n"
        f"    return cel.norm2(cel.variable('x', 3) - {vector} * a[0, 0])\n"
    )
    run("solve fit.py --bind y=d.mat:y a=d.mat:a --out out")
    assert_close(load("out/x.npy"), [4, 8, 12], 1e-6)


@pytest.mark.parametrize("file", ["a.mat", "a.npz"])
def test_a_sparse_matrix_stays_sparse(file):
    matrix = scipy.sparse.coo_array(([2.0, 4], ([0, 1], [1, 0])), (40_000, 40_000))
    scipy.io.savemat("a.mat", {"A": matrix})
    scipy.sparse.save_npz("a.npz", matrix)
    Path("fit.py").write_text(
        "import cel\ndef model(A):\n    return cel.norm2(A @ cel.variable('x', A.shape[1]) - 1)"
    )
    run(f"solve fit.py --bind A={file} --out out")
    assert_close(load("out/x.npy")[:3], [0.25, 0.5, 0], 1e-6)


def test_sparse_parameters_and_bounds():
    scipy.io.savemat("a.mat", {"A": scipy.sparse.csc_array([[0.0, 2], [-3, 0]])})
    Path("fit.py").write_text(
        "import cel, numpy as np\n"
        "f = cel.norm2(cel.variable('x', (2, 2)) - 2 * cel.parameter('y', np.ones((2, 2))))"
    )
    run("solve fit.py --bind y=a.mat --start x=a.mat --lower x=a.mat --out out")
    assert_close(load("out/x.npy"), [[0, 4], [-3, 0]], 1e-6)


def test_small_fits_write_their_errors_and_failures():
    write_model("""import cel
def model(y):
    return cel.norm2(cel.exp(cel.variable("x", len(y)))[:, None] - y)
""")
    save("y.npy", [[1.0, 3], [-2, -1], [3, 5]])
    run("solve fit.py --bind y=y.npy --out maps")
    assert load("maps/cel-converged.npy").tolist() == [True, False, True]
    assert_close(load("maps/x.npy")[::2], np.log([2, 4]), 1e-7)
    assert_close(np.load("maps/cel-errors-x.npy")[::2], [1 / 2, 1 / 4], 1e-6)

    np.save("holes.npy", [[1.0, 3], [np.nan, 1], [3, 5]])
    run("solve fit.py --bind y=holes.npy --out maps")
    assert load("maps/cel-converged.npy").tolist() == [True, False, True]
    run("solve fit.py --bind y=y.npy --method lbfgs --out maps")
    assert [file.name for file in Path("maps").iterdir()] == ["x.npy"]


@pytest.mark.parametrize(("method", "values"), [("lbfgs", [1, np.nan]), ("lm", [np.nan] * 2)])
def test_nan_in_an_argument_of_the_model_is_named(method, values, capsys):
    write_model("""import cel
def model(y):
    return cel.norm2(cel.exp(cel.variable("x", len(y))) - y)
""")
    np.save("y.npy", values)
    with pytest.raises(SystemExit) as stop:
        run(f"solve fit.py --bind y=y.npy --method {method} --out out")
    assert "y.npy: holds NaN" in f"{stop.value}{capsys.readouterr().err}"

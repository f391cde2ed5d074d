"""The MLIR text that the package prints."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cel
from cel._testing import interpret, mlir
from support import random


def arguments(f):
    """Each parameter's type, and its count if it has one."""
    return re.findall(r"tensor<(\S*)> {cel.parameter = \S+?(?:, cel.count = (\d+))?}", mlir(f))


def run_python(source):
    prelude = f"import sys; sys.path.insert(0, {str(Path(cel.__file__).parents[1])!r})\n"
    return subprocess.check_output([sys.executable, "-c", prelude + source], text=True)


def test_precision_is_that_of_the_widest_variable():
    narrow, wide = cel.variable("narrow", 3, np.float32), cel.variable("wide", (), np.float64)
    f = cel.norm2(narrow * np.ones(3, np.complex128) * np.float64(2))
    assert "f64" not in mlir(f)
    assert arguments(f) == [("3xcomplex<f32>", "")]
    assert arguments(f * wide) == [("3xcomplex<f64>", "")]


def test_scalars_are_exact_constants():
    values = [0.1, 1e-05, 1e22, 5e-324, -np.inf, 3 - 1e-7j, np.float32(0.1), 2**70]
    x = cel.variable("x")
    assert arguments(cel.norm2(cel.stack([x, *values]))) == []
    assert interpret(cel.stack([x, *values]), x=0).tolist() == [0, *values]


def test_conversion_precedes_broadcast():
    x, z = cel.variable("x", 4), cel.variable("z", (3, 4), complex)
    text = mlir(cel.norm2(x[None] * z + np.ones((3, 4), bool)))
    assert re.findall(r"cel.convert \S+ : tensor<(\S+)>", text) == ["4xf64", "1x1xi1"]


def test_an_array_is_one_argument_until_it_changes():
    x, data = cel.variable("x", 3), np.array([1.0, np.nan, 3.0])
    twice = x * data + data
    assert len(arguments(twice.sum())) == 1
    data[0] = 10
    changed = twice + data
    assert len(arguments(changed.sum())) == 2
    assert interpret(changed, x=np.ones(3))[0] == 12


def test_equal_arrays_are_not_merged_by_accident():
    x = cel.variable("x", 3)
    assert len(arguments(sum(cel.dot(x, np.ones(3)) for _ in range(5)))) == 5


def test_masks_lose_their_constant_axes():
    plane = np.array([[1, 0, 1], [0, 1, 1]], bool)
    mask = np.broadcast_to(plane[:, None, :, None], (2, 4, 3, 5))
    f = cel.norm2(mask * cel.variable("x", 5))
    assert arguments(f) == [("2x1x3x1xi1", "4")]
    assert mlir(f).count("cel.project") == 1


def test_separable_masks_become_nested_projections():
    x = cel.variable("x", (3, 2, 4))
    mask = np.outer([1, 0, 1], [1, 1, 1, 0]).astype(bool)[:, None]
    assert sorted(arguments(cel.norm2(mask * x))) == [("1x1x4xi1", "3"), ("3x1x1xi1", "2")]
    assert mlir(cel.norm2(mask * x)).count("cel.project") == 2
    mask[0, 0, 0] = False
    assert arguments(cel.norm2(mask * x)) == [("3x1x4xi1", "5")]


def test_named_masks_promise_nothing():
    mask = cel.parameter("mask", np.ones((3, 4), bool))
    assert arguments(cel.norm2(mask * cel.variable("x", 4))) == [("3x4xi1", "")]


def test_data_do_not_take_the_names_of_users():
    f = cel.variable("data0", 2) * cel.parameter("data1", 2.0) + np.array([1, 2])
    assert interpret(f, data0=[1, 1]).tolist() == [3, 4]


def test_locations_are_escaped():
    scope = {"cel": cel, "x": cel.variable("x")}
    exec(compile("\nf = 1 + cel.sin(x)", 'a"b\\é\n.py', "exec"), scope)
    assert r'loc("a\22b\5C\C3\A9\0A.py":2:9)' in mlir(scope["f"])
    assert interpret(scope["f"], x=0) == 1


def test_text_is_the_same_in_every_process():
    source = """
import cel._testing, numpy as np
fields = [cel.variable(name, (3, 4)) for name in "abcdefg"]
mask = np.outer([1, 0, 1], [1, 1, 1, 0]) > 0
f = sum(cel.penalties.total_variation(mask * x - np.random.rand(4)) for x in fields)
print(cel._testing.mlir(f))
"""
    assert run_python(source) == run_python(source)


def test_import_loads_nothing_heavy():
    modules = run_python("import cel; print(*sys.modules)").split()
    assert not {"cel._native", "tqdm", "matplotlib", "scipy", "h5py"} & set(modules)


def test_deep_expressions_print_each_op_once():
    y = cel.variable("y")
    for _ in range(5000):
        y = cel.sin(y) * y
    assert mlir(y).count(" = cel.") == 10_000
    assert len(repr(y)) < 1000


def test_too_many_operations_are_refused():
    y = cel.variable("y")
    for _ in range(100_000):
        y = -y
    with pytest.raises(cel.Error, match="at most 100,000 operations"):
        cel.compile(y)


@pytest.mark.parametrize(
    "text",
    [
        "norm2(ft(x * y[:, None], axes=(1,), centered=True) - 2j)",
        "x - (y[0] - 1) / (x * x) ** (-2)",
        "where((x > 0) & ~(x == 1), -x[::-1, 1:2], 0.5)",
    ],
)
def test_formulas_read_like_the_source(text):
    scope = {**vars(cel), "x": cel.variable("x", (3, 4)), "y": cel.variable("y", 3)}
    assert str(eval(text, scope)) == text


def test_repr_gives_type_and_shape():
    f = cel.variable("x", (3, 4)) * random(4, complex)
    assert repr(f) == "<cel.Expression complex (3, 4): x * array<4>>"

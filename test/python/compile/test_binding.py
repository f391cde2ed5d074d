"""What compiled code assumes of its parameters is checked, or made to hold."""

import numpy as np
import pytest

import cel
from cel import _native
from cel._testing import mlir
from support import random
from test_export import Exported

LINES = np.arange(16)[:, None] % 4 == 0


def masked(x):
    return cel.norm2(abs(LINES * cel.ft(x)) - 1)


def program_for(f):
    return _native.Program(mlir(f), 1)


@pytest.mark.parametrize("steps", [0, 2])
def test_a_mask_of_another_count_is_refused(steps):
    x = cel.variable("x", (16, 24))
    program = program_for(masked(cel.iterate(cel.sin, x, steps) if steps else x))
    program.bind("data0", np.roll(LINES, 1))
    with pytest.raises(ValueError, match=r"'data0' keeps 12 elements, but .* keeps 4"):
        program.bind("data0", ~LINES)


def test_a_mask_that_nothing_relies_on_may_change():
    program = program_for(cel.norm2(LINES * cel.variable("x", (16, 24))))
    program.bind("data0", ~LINES)
    program.run([np.ones((16, 24))], results := [np.empty(()), np.empty((16, 24))])
    assert results[0] == 12 * 24


def test_other_lines_are_refused_in_c(tmp_path, monkeypatch):
    monkeypatch.setattr("cel._core.emit._WORTH_LISTING", 0)
    objective, x = cel.compile(masked(cel.variable("x", (16, 24)))), random((16, 24))
    objective.export(tmp_path, name="m")
    exported, data = Exported(tmp_path, "m"), tmp_path / "m.data"
    exported.load(data)
    data.write_bytes(data.read_bytes().replace(LINES.tobytes(), np.roll(LINES, 1).tobytes()))
    with pytest.raises(RuntimeError, match=r"m\.data: parameter 'data0' drops element 0"):
        exported.load(data)
    assert exported.run(x)[0] == pytest.approx(objective.value_and_grad(x=x)[0])


MIXTURES = {
    "prepared and read": lambda x, d, w: cel.norm2(x - d) / cel.norm2(d) * w,
    "prepared twice": lambda x, d, w: cel.norm2(x - cel.sum(d)) * cel.sum(cel.exp(w * d)),
    "in a loop": lambda x, d, w: w * cel.norm2(cel.iterate(lambda u: u * d, x, 2)) / cel.sum(d),
}


@pytest.mark.parametrize("name", MIXTURES)
def test_a_parameter_that_changes_in_place_is_all_old_or_all_new(name):
    data, point = np.ones(64), random(64)
    x, w = cel.variable("x", 64), cel.parameter("w", 0.5)
    old, new = (cel.evaluate(MIXTURES[name](x, d, w), x=point) for d in (data, 1.5 * data))
    objective = cel.compile(MIXTURES[name](x, cel.parameter("d", data), w))
    assert objective.value_and_grad(x=point)[0] == pytest.approx(old)
    data *= 1.5
    for rebound in {}, {"w": 0.5}:
        objective.bind(**rebound)
        assert objective.value_and_grad(x=point)[0] in (pytest.approx(old), pytest.approx(new))
    objective.bind(d=data)
    assert objective.value_and_grad(x=point)[0] == pytest.approx(new)


def test_the_parts_of_a_solve_see_the_same_contents():
    data, x = np.ones(8), cel.variable("x", 8)
    d = cel.parameter("d", data)
    objective = cel.compile(cel.norm2(x - 2 * cel.sum(d)) + cel.sum(d * abs(x)))
    for size in 1, 3:
        data[:] = size
        assert cel.minimize(objective, {"x": np.zeros(8)}).x["x"] == pytest.approx(
            15.5 * size, 1e-4
        )

"""Values, gradients and solves do not depend on the threads, or on the run."""

import os

import pytest

import cel
from compiled_streams import phase_contrast, sense

# For each model and each number of threads. For a longer search, set CEL_TEST_RUNS=1000.
RUNS = int(os.environ.get("CEL_TEST_RUNS", "10"))


def outcome(objective, point):
    value, gradients = objective.value_and_grad(**point)
    solved = cel.minimize(objective, point, max_iterations=3)
    arrays = (*gradients.values(), *solved.x.values())
    return value, solved.fun, solved.nit, solved.nfev, [array.tobytes() for array in arrays]


@pytest.mark.parametrize(("model", "shape"), [(sense, (160, 150)), (phase_contrast, (8, 16, 48))])
def test_same_bits_on_any_threads(model, shape, monkeypatch):
    f, point = model(shape)
    expected = None
    for threads, dispatcher in [
        (1, False),
        (2, False),
        (3, False),
        (8, False),
        (64, False),
        (3, True),
    ]:
        # Without this, no more threads would start than there are cores.
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        objective = cel.compile(f, threads=threads, dispatcher=dispatcher)
        expected = expected or outcome(objective, point)
        assert expected[1] < expected[0]
        assert max(row.calls for row in objective.profile(**point)) >= 8
        differing = sum(outcome(objective, point) != expected for _ in range(RUNS))
        assert differing == 0, f"on {threads} threads"

"""Models that ranks divide, against one process: `python models_on_ranks.py CASE [ARGUMENT]...`."""

import dataclasses
import re
from unittest import mock

import numpy as np
import pytest

import cel
import models
import pca_problem
from cel._mpi.parts import SharedParts
from cel._testing import interpret_value_and_grad
from on_ranks import WORLD, check_gradient, check_minimum, distance, run_case
from random_models import IndexedModel, MatrixModel, Model, SampledModel
from support import assert_close, random


def flow_problem(scan, **options):
    # Near the minimum, rounding in f32 is more than 1e-6 of the gradient.
    rho, v = random(scan.rho.shape, np.complex64), random(scan.velocity.shape, np.float32, 1)
    unknowns = cel.variable("rho", rho.shape, rho.dtype), cel.variable("v", v.shape, v.dtype)
    f = models.penalised_phase_contrast(
        cel, *unknowns, moments=scan.encoding, sens=scan.sens, mask=scan.mask, data=scan.data
    )
    objective = check_gradient(f, {"rho": rho, "v": v}, **options)
    weights = pca_problem.Weights(models.MASS, models.SMOOTH, models.RIDGE)
    _, *wanted = pca_problem.objective(scan, weights, rho.astype(complex), v.astype(float))
    found = objective.value_and_grad(rho=rho, v=v)[1]
    assert max(map(distance, (found["rho"], found["v"]), wanted)) < 1e-6
    return objective, f, {"rho": pca_problem.zero_filled(scan)[0], "v": 0 * v}


def volume_problem(shape):
    """With no batch axis, only slab transposes divide these transforms."""
    x = cel.variable("x", shape, np.complex64)
    mask, data = random(shape, seed=2) > 0, random(shape, complex)
    f = cel.norm2(mask * (cel.ft(x, centered=True) - data)) + 0.1 * cel.norm2(x)
    f += 0.1 * cel.norm2(cel.diff(x, axis=1))
    return check_gradient(f, {"x": random(shape, np.complex64, 1)}), f, {"x": np.zeros(shape)}


def imaging():
    """No extent in space divides evenly."""
    check_minimum(*flow_problem(pca_problem.generate((11, 7, 13), 3, 0.5)), 1e-5)
    check_minimum(*volume_problem((7, 5, 11)))


def more_ranks_than_slices():
    for objective, f, start in (
        flow_problem(pca_problem.generate((3, 3, 3), 3, 1)),
        volume_problem((3, 2, 3)),
    ):
        name = next(iter(start))
        assert 0 in WORLD.allgather(start[name][objective.shares[name]].size)
        check_minimum(objective, f, start, 1e-5)


def flow_with_a_full_mask(coils=2):
    scan = pca_problem.generate((13, 10, 11), int(coils), 0.5)
    mask = scan.mask & (random((4, 1, *scan.rho.shape)) < 1)
    return flow_problem(dataclasses.replace(scan, mask=mask, data=mask * scan.data), threads=2)


def in_batches(case, *arguments):
    """Runs a case as if its exchanges were large."""
    run_pass = SharedParts.run_pass

    def batched(text, passes):
        return run_pass(text, passes.replace("distribute{", "distribute{batch-bytes=0 "))

    with mock.patch.object(SharedParts, "run_pass", staticmethod(batched)):
        globals()[case](*arguments)


def rounds(objective):
    return int(re.search(r"in (\d+) rounds", objective.explain())[1])


def encodings_take_turns():
    objective, f, start = flow_with_a_full_mask(2 * WORLD.size)
    assert rounds(objective) == 8
    check_minimum(objective, f, start, 1e-5)


def frames_take_turns():
    """Five frames make uneven batches. A penalty and a norm need all of them at once."""
    shape = (5, 12, 6)
    x, data = cel.variable("x", shape, complex), cel.parameter("data", random(shape, complex))
    image = cel.sin(x) * random(shape[1:], seed=3)
    spectrum = cel.ft(image, axes=(1, 2))
    f = cel.norm2(abs(spectrum) - abs(cel.ft(data, axes=(1, 2))))
    f += cel.norm2(cel.diff(x, axis=0)) + cel.norm2(spectrum / cel.sqrt(cel.norm2(spectrum)) - data)
    point = {"x": random(shape, complex, 1)}
    objective = check_gradient(f, point)
    assert rounds(objective) >= 8
    other = random(shape, complex, 2)
    objective.bind(data=other)
    single = cel.compile(f, threads=1)
    single.bind(data=other)
    assert_close(objective.value_and_grad(**point)[1]["x"], single.value_and_grad(**point)[1]["x"])


def random_objectives(first, count, kind="plain"):
    for seed in range(int(first), int(first) + int(count)):
        model = {
            "plain": Model,
            "indexed": IndexedModel,
            "sampled": SampledModel,
            "matrices": MatrixModel,
        }[kind](seed)
        single = model.real == np.float32
        objective = cel.compile(model.objective, comm=WORLD, threads=1 + seed % 2)
        value, gradients = objective.value_and_grad(**model.point)
        expected, wanted = interpret_value_and_grad(model.objective, **model.point)
        tolerance = 2e-4 if single else 1e-10
        assert value == pytest.approx(expected, rel=tolerance), seed
        for name, gradient in wanted.items():
            error = np.linalg.norm(gradients[name] - gradient)
            assert error <= tolerance * (np.linalg.norm(gradient) + 1), (seed, name)


def windows():
    """Each window lies along the only axis, so ranks exchange halos, some wider than a share."""
    x = cel.variable("x", 23)
    for width, stride, mode in (
        (4, 1, "valid"),
        (3, 3, "valid"),
        (5, 2, "same"),
        (2, 5, "same"),
        (19, 1, "same"),
        (4, 1, "periodic"),
        (30, 1, "periodic"),
    ):
        y = cel.window_sum(cel.sin(x), width, stride=stride, mode=mode)
        f, point = cel.norm2(y - random(y.shape)), random(23, seed=1)
        value, gradients = cel.compile(f, comm=WORLD).value_and_grad(x=point)
        expected, wanted = interpret_value_and_grad(f, x=point)
        assert value == pytest.approx(expected, rel=1e-12), (width, stride, mode)
        assert_close(gradients["x"], wanted["x"])


def sampling():
    """A subspace model in the Toeplitz form, and one coil whose samples are sorted."""
    c = cel.variable("c", (3, 24, 20), complex)
    images = random((6, 24, 20), complex) * cel.tensordot(random((300, 3)), c, 1)[:, None]
    k, point = 5 * random((300, 40, 2)), random(c.shape, complex)
    for y in (cel.nufft(images, k, batch=1), cel.nufft(c[0], k)):
        f = cel.norm2(y - random(y.shape, complex))
        value, gradients = cel.compile(f, comm=WORLD).value_and_grad(c=point)
        expected, wanted = cel.compile(f, threads=1).value_and_grad(c=point)
        assert value == pytest.approx(expected, rel=1e-11)
        assert_close(gradients["c"], wanted["c"], 1e-11)


def operations():
    shape = (8, 6, 5)
    x, gain = cel.variable("x", shape), cel.variable("gain")
    few = cel.variable("few", (2,))
    scaled = x / cel.sqrt(cel.norm2(x)) * gain
    deep = x
    for _ in range(40):
        deep = cel.roll(deep, 1, 0)[::-1]
        deep = cel.pad(deep[1:], [(0, 1), (0, 0), (0, 0)]).transpose(0, 2, 1)
    terms = [
        cel.norm2(scaled - random(shape)),
        cel.max(x) * few[0] + x[5, 2, 1] * few[1],
        cel.norm2(cel.ft(x.reshape(-1)) * random(240, seed=1)),
        cel.norm2(cel.tensordot(random((3, 8)), x, 1) - 1),
        cel.norm2(cel.concatenate([x[5:], x[:2] ** 2]) * random((5, 6, 5))),
        cel.norm2(x[:5, :5].transpose(1, 0, 2) * x[3:, 1:]) + cel.sum(deep * x),
    ]
    point = {"x": random(shape, seed=2), "gain": np.array(1.5), "few": np.array([2.0, -1.0])}
    check_gradient(sum(terms), point)


def solvers():
    shape = (9, 10)
    x, offset = cel.variable("x", shape), cel.variable("offset")
    weights, data = 1 + random(shape, seed=1) ** 2, random(shape)
    fit = cel.norm2(weights * (x + 0.3 * cel.roll(x, 1, 0)) + offset - data) + offset**2
    start = {"x": np.zeros(shape), "offset": 0.0}
    smooth = fit + cel.norm2(x)
    sparse = fit + cel.sum(abs(x))
    flat = smooth + sum(cel.sum(abs(cel.diff(x, axis=axis))) for axis in (0, 1))
    bounds = {"x": (-0.1 * weights, 0.2), "offset": (0.1, None)}
    for f, options, method in (
        (smooth, {"history": True}, "cg"),
        (smooth, {"bounds": bounds}, "lbfgs"),
        (sparse, {}, "fista"),
        (flat, {"method": "primal-dual", "max_iterations": 20000}, "primal-dual"),
    ):
        found, expected = check_minimum(cel.compile(f, comm=WORLD), f, start, **options)
        assert found.method == method
        for name, values in expected.history.items():
            assert found.history[name][-1] == pytest.approx(values[-1], rel=1e-4)

    seen = []

    def stop_at_three(iterate):
        seen.append(iterate.x["x"].shape)
        return iterate.nit == 3

    callback = stop_at_three if WORLD.rank == 1 else None
    assert cel.minimize(cel.compile(smooth, comm=WORLD), start, callback=callback).nit == 3
    assert seen == [shape] * (3 if callback else 0)


if __name__ == "__main__":
    run_case(globals())

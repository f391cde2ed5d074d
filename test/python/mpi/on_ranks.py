"""What each rank runs for test_distributed.py: `python on_ranks.py CASE [ARGUMENT]...`."""

import copy
import dataclasses
import itertools
import re
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from mpi4py import MPI

import cel
import models
import pca_problem
from cel._mpi import messages
from cel._mpi.carrier import Carrier
from cel._mpi.parts import SharedParts
from cel._testing import interpret_value_and_grad
from random_models import IndexedModel, MatrixModel, Model, SampledModel
from support import assert_close, random

WORLD = MPI.COMM_WORLD


def distance(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def alone(action):
    """What one process finds. The other ranks sleep, as they may share its core."""
    found = action() if WORLD.rank == 0 else None
    arrival = WORLD.Ibarrier()
    while not arrival.Test():
        time.sleep(0.005)
    return WORLD.bcast(found)


def check_gradient(f, point, **options):
    """Against one process, and the same bits on all ranks."""
    objective = cel.compile(f, comm=WORLD, **options)
    value, gradients = objective.value_and_grad(**point)
    assert set(WORLD.allgather(value)) == {value}
    expected, wanted = alone(lambda: cel.compile(f, threads=1).value_and_grad(**point))
    assert value == pytest.approx(expected, rel=1e-6)
    for name in point:
        assert distance(gradients[name], wanted[name]) < 1e-6, name
    return objective


def check_minimum(objective, f, start, within=1e-6, **options):
    found = cel.minimize(objective, start, **options)
    expected = alone(lambda: cel.minimize(cel.compile(f, threads=1), start, **options))
    assert found.success and expected.success, (found.message, expected.message)
    assert found.method == expected.method
    assert found.fun == pytest.approx(expected.fun, rel=within)
    for name in start:
        assert distance(found.x[name], expected.x[name]) < 10 * within**0.5, name
    return found, expected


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


def shares_and_bindings():
    shape = (6, 4, 9)
    x, mask = cel.variable("x", shape, complex), random((6, 4, 1)) > 0
    data, weight = cel.parameter("data", random(shape, complex)), cel.parameter("weight", 1.0)
    f = cel.norm2(mask * cel.ft(x) - data) + weight * cel.norm2(x)
    objective, single = cel.compile(f, comm=WORLD, gather=False), cel.compile(f)
    point, index = random(shape, complex, 1), objective.shares["x"]
    assert sum(WORLD.allgather(point[index].size)) == point.size
    for change in ({}, {"weight": 3}, {"data": random(shape, complex, 2)}):
        objective.bind(**change)
        single.bind(**change)
        expected, wanted = single.value_and_grad(x=point)
        for given in (point, point[index]):
            value, gradients = objective.value_and_grad(x=given)
            assert value == pytest.approx(expected, rel=1e-12)
            assert_close(gradients["x"], wanted["x"][index])
    first = cel.minimize(objective, {"x": point}, max_iterations=1)
    found = cel.minimize(objective, first).x["x"]
    assert_close(found, cel.minimize(single, {"x": point}).x["x"][index], 1e-6)


def refusals():
    """Every rank gets the error, and they can go on together."""
    odd = WORLD.rank == 1
    x = cel.variable("x", 8)
    with pytest.raises(cel.Error, match=r"variable 'x': float64 \(8,\) on rank 0, but .* \(9,\)"):
        cel.compile(cel.norm2(cel.variable("x", 8 + odd)), comm=WORLD)
    with pytest.raises(cel.Error, match="the ranks differ in their models"):
        cel.compile(cel.norm2(x - 1 - odd), comm=WORLD)
    with pytest.raises(cel.Error, match=r"on_ranks.py:\d+.*time loop cannot be distributed"):
        cel.compile(cel.norm2(cel.iterate(lambda u: cel.roll(u, 1) * x, x, 5)), comm=WORLD)
    with pytest.raises(cel.Error, match="comm must be an mpi4py intracommunicator, not int"):
        cel.compile(cel.norm2(x), comm=4)

    objective = cel.compile(cel.sum(cel.cosh(x - cel.parameter("p", np.ones(8)))), comm=WORLD)
    start = {"x": np.arange(8.0)}
    with pytest.raises(cel.Error, match=r"given shape \(7,\) \(on rank 1\)"):
        objective.value_and_grad(x=np.zeros(8 - odd))
    with pytest.raises(cel.Error, match="differ in the parameters to bind"):
        objective.bind(**({"p": np.zeros(8)} if odd else {}))
    with pytest.raises(cel.Error, match=r"not finite.* \(on rank 0\)"):
        cel.minimize(objective, {"x": [np.nan] + [0] * 7})
    with pytest.raises(cel.Error, match="differ in the iteration limit"):
        cel.minimize(objective, start, max_iterations=5 + odd)
    with pytest.raises(cel.Error, match="need a quadratic"):
        cel.minimize(objective, start, method="cg")
    with pytest.raises(ZeroDivisionError if odd else cel.Error, match="division by zero"):
        cel.minimize(objective, start, callback=lambda _: 1 / (not odd))
    assert_close(cel.minimize(objective, start).x["x"], np.ones(8), 1e-6)


def different_values():
    """Each difference lies in a plane that the odd rank does not even use."""
    odd, shape = WORLD.rank == 1, (8, 3)
    x, same = cel.variable("x", shape), random(shape)
    other = same.copy()
    other[0, 0] += odd

    def model(data=same, p=same, w=1.0):
        return cel.norm2(x - data) + cel.parameter("w", w) * cel.norm2(x - cel.parameter("p", p))

    def refused(what):
        return pytest.raises(cel.Error, match=f"on_ranks.py.*the ranks differ in {what}")

    def mapped(array):
        np.save(name := f"{WORLD.rank}-{array is same}.npy", array)
        return np.load(name, "r")

    for what, f in [
        ("parameter 'w': 1.0 on rank 0, but 2.0 on rank 1", model(w=1 + odd)),
        ("parameter 'p'", model(p=other)),
        ("parameter 'p'", model(p=mapped(other))),
        ("data", model(data=other)),
    ]:
        with refused(what):
            cel.compile(f, comm=WORLD)

    # Ranks that map one file need not read it to compare it.
    alone(lambda: np.save("common.npy", same))
    common = np.load("common.npy", "r")
    with mock.patch("zlib.crc32", side_effect=AssertionError):
        cel.compile(model(common, common[::-1]), comm=WORLD)

    # Type, layout and place are no differences.
    unlike = model(mapped(same), np.asfortranarray(same) if odd else same, 1 if odd else 1.0)
    objective, start = cel.compile(unlike, comm=WORLD), {"x": 0 * same}
    second = cel.compile(model(), comm=WORLD, gather=False)
    for what, call in [
        ("parameter 'p'", lambda: objective.bind(w=5, p=other)),
        ("parameter 'w'", lambda: objective.bind(w=1 + odd)),
        ("the value of variable 'x'", lambda: objective.value_and_grad(x=other)),
        ("the value of variable 'x'", lambda: cel.minimize(second, {"x": other})),
        ("a bound", lambda: cel.minimize(objective, start, bounds={"x": (other, 9)})),
        ("a bound.*: 9.0 on", lambda: cel.minimize(objective, start, bounds={"x": (0, 9 + odd)})),
        ("data", lambda: cel.minimize(objective, start, history={"h": cel.norm2(x - other)})),
        ("the tolerance", lambda: cel.minimize(objective, start, tolerance=0.1 * odd)),
        ("what they call", lambda: (objective if odd else second).value_and_grad(x=same)),
        ("what they call", lambda: objective.bind() if odd else cel.minimize(objective, start)),
    ]:
        with refused(what):
            call()
    assert_close(objective.value_and_grad(x=2 * same)[1]["x"], 4 * same)
    mine = same[second.shares["x"]]
    low = np.full(shape, -9) if odd else -9
    found = cel.minimize(second, {"x": mine if odd else same}, bounds={"x": (low, None)})
    assert_close(found.x["x"], mine)


def adapters():
    x = cel.variable("x", (8, 3), np.float32)
    f = cel.norm2(x - cel.parameter("p", 0.0))
    objective = cel.compile(f, comm=WORLD)
    function = cel.to_scipy(objective)
    objective.bind(p=2)
    assert_close(function(np.full(24, 2 + 1e-9))[1], np.full(24, 2e-9), 1e-6)
    with pytest.raises(cel.Error, match="cannot be pickled or copied"):
        copy.copy(objective)
    with pytest.raises(cel.Error, match="compile with gather=True"):
        cel.to_scipy(cel.compile(f, comm=WORLD, gather=False))


def short_counts():
    """As if MPI could count only to 8."""
    counts = []

    class Counting(MPI.Intracomm):
        def Dup(self):
            return Counting(super().Dup())

        def Bcast(self, array, root):
            counts.append(array.size)
            super().Bcast(array, root)

        def Iallreduce(self, terms, total, *op):
            counts.append(total.size if op else len(total[0]))
            return super().Iallreduce(terms, total, *op)

        def Allreduce(self, terms, total, *op):
            counts.append(total.size if op else len(total[0]))
            super().Allreduce(terms, total, *op)

        def Isend(self, message, *address):
            note(message[2])
            return super().Isend(message, *address)

    def note(datatype):
        if not datatype.is_predefined:
            integers, *_, parts = datatype.Get_contents()
            counts.extend(integers)
            for part in parts:
                note(part)

    x, few = cel.variable("x", (12, 80, 5), complex), cel.variable("few", 5)
    f = cel.norm2(abs(cel.ft(x)) * random(x.shape) - few) + cel.norm2(cel.diff(x, axis=1))
    point = {"x": random(x.shape, complex, 1), "few": random(5)}
    expected = cel.compile(f, threads=1)
    with mock.patch.object(messages, "LONGEST", 8):
        objective = cel.compile(f, comm=Counting(WORLD.Dup()))
        gradients = objective.value_and_grad(**point)[1]
        found = cel.minimize(objective, point, max_iterations=3)
    assert max(counts) == 8
    for name, wanted in expected.value_and_grad(**point)[1].items():
        assert_close(gradients[name], wanted)
    assert found.fun == pytest.approx(cel.minimize(expected, point, max_iterations=3).fun)


def thread_level():
    """MPI4PY_RC_THREAD_LEVEL sets it."""
    level, callers, start = MPI.Query_thread(), set(), Carrier.start

    def note(*arguments):
        callers.add(MPI.Is_thread_main())
        start(*arguments)

    x, point = cel.variable("x", (64, 64)), np.eye(64)
    f = cel.penalties.smoothness(x)
    if level == MPI.THREAD_SINGLE:
        with pytest.raises(cel.Error, match="MPI_THREAD_SINGLE allows one thread, not 2"):
            cel.compile(f, comm=WORLD, threads=2)
    threads = None if level == MPI.THREAD_SINGLE else 2
    objective = cel.compile(f, comm=WORLD, threads=threads, dispatcher=True)
    with mock.patch.object(Carrier, "start", note):
        assert objective.value_and_grad(x=point)[0] == 252
    assert callers == {True} or level >= MPI.THREAD_SERIALIZED

    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(objective.value_and_grad, x=point) for _ in range(9)]
        if level >= MPI.THREAD_SERIALIZED:
            assert [call.result()[0] for call in calls] == [252] * 9
        else:
            calls += [pool.submit(cel.compile, f, comm=WORLD)]
            calls += [pool.submit(cel.minimize, objective, {"x": point})]
            assert all("only the main thread" in str(call.exception()) for call in calls)
    assert objective.value_and_grad(x=point)[0] == 252


def interruption():
    """Ctrl-C reaches one rank alone, at a moment when the others wait for its sums."""
    x = cel.variable("x", 8)
    objective = cel.compile(cel.sum(cel.cosh(x)), comm=WORLD)
    calls, add = itertools.count(), Carrier.sum

    def interrupt(*arguments):
        if next(calls) == 20 and WORLD.rank == 1:
            signal.raise_signal(signal.SIGINT)
        add(*arguments)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with mock.patch.object(Carrier, "sum", interrupt):
        found = cel.minimize(objective, {"x": np.arange(8.0)})
    assert found.message == "interrupted" and len(set(WORLD.allgather(found.nit))) == 1
    assert found.fun == pytest.approx(np.cosh(found.x["x"]).sum())
    assert cel.minimize(objective, found).success


def checkpoints():
    x, data = cel.variable("x", 9), cel.parameter("data", random(9))
    f = cel.sum(cel.cosh(x - data)) + 0.1 * cel.penalties.total_variation(x)
    objective, start, seen = cel.compile(f, comm=WORLD), {"x": np.full(9, 3.0)}, []

    def crash(iterate):
        seen.append(iterate.x["x"])
        return 1 / (iterate.nit - 3)

    with pytest.raises((ZeroDivisionError, cel.Error), match="division by zero"):
        cel.minimize(objective, start, callback=crash, checkpoint="saved", checkpoint_interval=0)
    objective.bind(data=random(9, seed=1))
    with pytest.raises(cel.Error, match="saved for another model or other data"):
        cel.minimize(objective, start, checkpoint="saved")
    objective.bind(data=random(9))
    found = cel.minimize(objective, start, checkpoint="saved", max_iterations=2)
    assert found.nit == 2 and (found.x["x"] == seen[1]).all()


def uncaught():
    objective = cel.compile(cel.norm2(cel.variable("x", 8)), comm=WORLD)
    if WORLD.rank == 1:
        raise RuntimeError("only here")
    objective.value_and_grad(x=np.ones(8))


def early_exit():
    objective = cel.compile(cel.norm2(cel.variable("x", 8)), comm=WORLD)
    if WORLD.rank == 1:
        sys.exit()
    with pytest.raises(cel.Error, match="rank 1 has exited"):
        objective.value_and_grad(x=np.ones(8))
    cel.minimize(objective, {"x": np.ones(8)})


def late_and_unlike_ends():
    """Ranks that have no more use for each other may end as they please."""
    cel.compile(cel.norm2(cel.variable("x", 8)), comm=WORLD)
    if WORLD.rank == 1:
        time.sleep(0.2)
        MPI.Finalize()
        sys.exit()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
    if WORLD.rank == 0:
        print("passed")

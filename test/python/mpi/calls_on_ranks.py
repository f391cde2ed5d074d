"""How ranks make calls, fail and end together: `python calls_on_ranks.py CASE`."""

import copy
import itertools
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from mpi4py import MPI

import cel
from cel._mpi import messages
from cel._mpi.carrier import Carrier
from on_ranks import WORLD, alone, run_case
from support import assert_close, random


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
    run_case(globals())

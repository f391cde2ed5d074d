"""What the scripts that run on each rank for test_distributed.py have in common."""

import sys
import time

import numpy as np
import pytest
from mpi4py import MPI

import cel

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


def run_case(cases):
    """Calls the function that the command line names."""
    cases[sys.argv[1]](*sys.argv[2:])
    if WORLD.rank == 0:
        print("passed")

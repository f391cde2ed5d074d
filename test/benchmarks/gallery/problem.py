"""The register of models, and the terms that they share."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

PLANE = (-2, -1)
MODELS = {}


@dataclasses.dataclass
class Problem:
    loss: Callable  # loss(xp, **variables, **data)
    variables: dict
    data: dict
    peers: tuple = ("jax", "torch")


class Model(NamedTuple):
    build: Callable
    double: bool


def model(build=None, *, name=None, double=False, **options):
    """Registers `build(rng, small, **options)`, which returns a Problem."""
    if build is None:
        return functools.partial(model, name=name, double=double, **options)
    MODELS[name or build.__name__] = Model(functools.partial(build, **options), double)
    return build


def build(name, small=False):
    builder, double = MODELS[name]
    problem = builder(np.random.default_rng(0), small)
    types = {"f": "f8", "c": "c16"} if double else {"f": "f4", "c": "c8"}
    for arrays in (problem.variables, problem.data):
        for key, a in arrays.items():
            arrays[key] = np.ascontiguousarray(a, types.get(a.dtype.kind, a.dtype))
    return problem


def noise(rng, *shape):
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


def radius2(*shape):
    """The squared frequency, in cycles per sample."""
    return sum(f**2 for f in np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij", sparse=True))


def step_along(xp, u, axis):
    return xp.roll(u, -1, axis) - u


def total_variation(xp, u, axes):
    return xp.sum(xp.sqrt(sum(step_along(xp, u, axis) ** 2 for axis in axes) + 1e-4))

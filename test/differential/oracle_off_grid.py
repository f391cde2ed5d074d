"""Sampling and small matrices on PyTorch's tensors, from their definitions in the manual."""

import functools
import itertools
import math
import types

import numpy as np
import scipy.linalg
import torch

from .oracle import Ref, common, lifted, rounded, tensor

MODES = {"zero": "constant", "clamp": "edge", "reflect": "reflect", "periodic": "wrap"}
MARGIN = 40  # The effect of the spline's end dies away within this many points.


@functools.cache
def extension(n, order, boundary):
    """The matrix from the points of an axis to its spline's coefficients, with margins."""
    padded = np.pad(np.eye(n), [(MARGIN, MARGIN), (0, 0)], MODES[boundary])
    if order == 3:
        padded = scipy.linalg.solve_banded(
            (1, 1), np.outer([1, 4, 1], [1 / 6] * len(padded)), padded
        )
    return torch.from_numpy(padded)


def spline(distance, order):
    if order == 1:
        return 1 - distance.abs()
    return (torch.relu(2 - distance.abs()) ** 3 - 4 * torch.relu(1 - distance.abs()) ** 3) / 6


def batched(function):
    def apply(x, places, *options, batch):
        (t,) = common(x)
        p = torch.stack(common(*places), -1) if isinstance(places, list) else tensor(places)
        if not batch:
            return rounded(function(t, p, *options))
        return rounded(torch.stack([function(*pair, *options) for pair in zip(t, p, strict=True)]))

    return apply


@batched
def interpolate(t, places, order, boundary):
    rank = places.shape[-1]
    for _ in range(rank):
        matrix = extension(t.shape[-rank], order, boundary).to(t.dtype)
        t = torch.tensordot(t, matrix, ([t.ndim - rank], [1]))
    total = 0
    for offsets in itertools.product(range(-(order // 2), order // 2 + 2), repeat=rank):
        points = places.detach().floor() + torch.tensor(offsets)
        weights = spline(places - points, order).prod(-1)
        total = total + t[..., *(points.long() + MARGIN).unbind(-1)] * weights
    return total


@batched
def nufft(t, k, tolerance):
    shape = t.shape[-k.shape[-1] :]
    waves = torch.ones((*k.shape[:-1], 1), dtype=torch.complex128)
    for own, n in zip(k.unbind(-1), shape, strict=True):
        line = torch.exp(-2j * math.pi / n * own[..., None] * (torch.arange(n) - n // 2))
        waves = (waves[..., None] * line[..., None, :]).flatten(-2) / math.sqrt(n)
    return torch.tensordot(t.flatten(-len(shape)) + 0j, waves, ([-1], [-1]))


def beam(angles, bins, *, spacing, offset, source=None, detector=0):
    """A point on each ray, and its direction, as (z, row, column) about the image's centre."""
    rows, columns = bins if isinstance(bins, tuple) else (1, bins)
    angles = tensor(angles).numpy()[:, None, None, None]
    along = np.concatenate([0 * angles, np.cos(angles), -np.sin(angles)], -1)
    across = np.concatenate([0 * angles, np.sin(angles), np.cos(angles)], -1)
    u, v = ((np.arange(n) - (n - 1) / 2)[:, None] * spacing for n in (columns, rows))
    ends = (u + offset) * across + v[:, None] * [1, 0, 0] + detector * along
    return ends, ends + source * along if source else along + 0 * ends, isinstance(bins, tuple)


def project(x, rays):
    """Joseph's method: a ray takes one linear sample from each plane that it crosses."""
    (t,), (ends, directions, is_cone) = common(x), rays
    t = t if is_cone else t[..., None, :, :]
    shape, sums = np.array(t.shape[-3:]), []
    for end, direction in zip(ends.reshape(-1, 3), directions.reshape(-1, 3), strict=True):
        major = 1 + int(abs(direction[2]) > abs(direction[1]))
        step, start = direction / direction[major], end + (shape - 1) / 2
        points = start + (np.arange(shape[major])[:, None] - start[major]) * step
        points[:, major] = np.arange(shape[major])
        corners = np.floor(points) + np.array([*np.ndindex(2, 2, 2)])[:, None]
        weights = (1 - abs(corners - points)).prod(-1) * np.linalg.norm(step)
        inside = ((corners >= 0) & (corners < shape)).all(-1) & (weights != 0)
        sums.append((np.ravel_multi_index(corners[inside].astype(int).T, shape), weights[inside]))
    cells, weights = (torch.from_numpy(np.concatenate(part)) for part in zip(*sums, strict=True))
    owners = torch.from_numpy(np.arange(len(sums)).repeat([len(own) for own, _ in sums]))
    terms = t.flatten(-3)[..., cells] * weights
    total = t.new_zeros((*t.shape[:-3], len(sums))).index_add(-1, owners, terms)
    total = total.unflatten(-1, ends.shape[:3])
    return rounded(total if is_cone else total[..., 0, :])


def shrink(x, threshold):
    """For wide matrices. It goes through `eigh`, whose higher derivatives PyTorch gets right."""
    values, vectors = torch.linalg.eigh(x.t @ x.t.mH)
    gains = torch.relu(1 - threshold / values.sqrt())
    return rounded(vectors * gains[..., None, :] @ vectors.mH @ x.t)


def extended(c):
    """Adds these to the stand-in for `cel` and `np`."""

    def shaken(function):
        return lambda *xs: rounded(lifted(function)(*xs).t)

    def nuclear(x, axis):
        rows = x.t.movedim(axis, 0).flatten(1)
        return Ref(torch.linalg.svdvals(rows).sum())

    c.interpolate, c.nufft, c.eye, c.penalties.nuclear = interpolate, nufft, np.eye, nuclear
    c.ct = types.SimpleNamespace(project=project, Parallel=beam, Fan=beam, Cone=beam)
    names = ("inv", "eigvalsh", "svdvals")
    c.linalg = types.SimpleNamespace(**{n: shaken(getattr(torch.linalg, n)) for n in names})
    c.linalg.solve = shaken(lambda a, b: torch.linalg.solve(a, b.expand(*a.shape[:-2], -1, -1)))
    c.linalg.eigh = lambda a: [rounded(part) for part in torch.linalg.eigh(a.t)]
    c.linalg.shrink = shrink
    return c

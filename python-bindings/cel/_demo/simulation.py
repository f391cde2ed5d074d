"""A simulated multi-coil phase-contrast scan, and its conventional reconstruction.

Axes 0 and 1 are the phase encodes and axis 2 is the readout. K-space is uncentred. V[k] is the
velocity along axis k in units of venc, and encoding g gives the image rho the phase G_g.V.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Real = NDArray[np.float64]
Complex = NDArray[np.complex128]
Flags = NDArray[np.bool_]
Shape = tuple[int, int, int]


SPACE = (-3, -2, -1)
# Rows are G_g in radians per venc. Both schemes alias at a speed of venc along an axis.
ENCODINGS: dict[str, Real] = {
    "balanced": np.pi / 2 * np.array([[-1.0, -1, -1], [1, 1, -1], [1, -1, 1], [-1, 1, 1]]),
    "referenced": np.pi * np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]),
}
# Point on the axis, direction, radius, peak speed; the field of view is [-1, 1)^3.
TUBES = (
    ((-0.35, -0.25, 0.0), (0.25, 0.35, 1.0), 0.20, 1.0),
    ((0.35, 0.10, 0.0), (-0.15, 1.0, 0.45), 0.15, -0.8),
    ((0.0, 0.35, -0.45), (1.0, -0.20, -0.10), 0.11, 0.6),
)


@dataclass(frozen=True)
class Problem:
    data: Complex  # (4, coils, *shape), zero where not sampled
    mask: Flags  # (4, 1, shape[0], shape[1], 1)
    sens: Complex  # (coils, *shape), root-sum-of-squares 1
    encoding: Real  # (4, 3)
    rho: Complex  # truth, shape
    velocity: Real  # truth, (3, *shape)
    vessels: Flags  # where errors are measured, shape


def positions(shape: Shape) -> Real:
    axes = ((np.arange(n) - n // 2) * 2 / max(shape) for n in shape)
    return np.array(np.meshgrid(*axes, indexing="ij"))


def phantom(pos: Real, peak: float) -> tuple[Complex, Real, Flags]:
    """Poiseuille tubes through an ellipsoid of static tissue, surrounded by air."""
    velocity = np.zeros_like(pos)
    lumen = np.zeros(pos.shape[1:], bool)
    for point, direction, radius, speed in TUBES:
        axis = np.reshape(direction, (3, 1, 1, 1)) / np.linalg.norm(direction)
        offset = pos - np.reshape(point, (3, 1, 1, 1))
        r2 = ((offset**2).sum(0) - (offset * axis).sum(0) ** 2) / radius**2
        velocity += peak * speed * axis * np.maximum(1 - r2, 0)
        lumen |= r2 < 1
    x, y, z = pos
    body = (x / 0.85) ** 2 + (y / 0.8) ** 2 + (z / 0.9) ** 2 < 1
    magnitude = body * np.where(lumen, 1.0, 0.5 + 0.1 * np.cos(5 * x) * np.sin(4 * y + 3 * z))
    return magnitude * np.exp(1j * (0.8 * x - 0.5 * y * z + 0.3)), velocity, lumen & body


def coil_maps(pos: Real, coils: int) -> Complex:
    """Surface coils on a ring around the readout axis, staggered along it."""
    maps = []
    for c in range(coils):
        angle = 2 * np.pi * c / coils
        centre = (1.5 * np.cos(angle), 1.5 * np.sin(angle), 0.3 * (-1) ** c)
        d = pos - np.reshape(centre, (3, 1, 1, 1))
        maps.append(np.exp(1j * np.arctan2(d[1], d[0])) / (0.25 + (d**2).sum(0)))
    return np.asarray(maps / np.linalg.norm(maps, axis=0))


def masks(shape: Shape, fraction: float, rng: np.random.Generator) -> Flags:
    """Variable-density draws of equal size that share a full centre 1/6 of k-space wide."""
    k = np.abs(np.meshgrid(*(np.fft.fftfreq(n) for n in shape[:2]), indexing="ij"))
    centre = k.max(0) <= 1 / 12
    count = round(fraction * centre.size)
    if not centre.sum() <= count <= centre.size:
        raise ValueError(f"fraction must lie between {centre.mean():.3f} and 1")
    score = rng.random((4, *centre.shape)) * (0.05 + (k**2).sum(0)) - centre
    rank = score.reshape(4, -1).argsort(1).argsort(1)
    return np.reshape(rank < count, (4, 1, *centre.shape, 1))


def modulate(encoding: Real, velocity: Real) -> Complex:
    return np.asarray(np.exp(1j * np.tensordot(encoding, velocity, 1)))


def generate(
    shape: Shape = (48, 48, 48),
    coils: int = 8,
    fraction: float = 0.25,
    noise: float = 0.03,
    seed: int = 0,
    peak: float = 0.7,
    scheme: str = "balanced",
) -> Problem:
    """noise is the standard deviation of a complex sample; blood has magnitude 1.

    Voxels are cubes, so the longest axis spans [-1, 1) and shorter axes crop the phantom.
    """
    rng = np.random.default_rng(seed)
    pos = positions(shape)
    rho, velocity, vessels = phantom(pos, peak)
    sens, mask, encoding = coil_maps(pos, coils), masks(shape, fraction, rng), ENCODINGS[scheme]
    images = rho * modulate(encoding, velocity)
    data = np.fft.fftn(sens * images[:, None], axes=SPACE, norm="ortho")
    for unit in (1, 1j):
        data += unit * noise / np.sqrt(2) * rng.standard_normal(data.shape)
    return Problem(mask * data, mask, sens, encoding, rho, velocity, vessels)


def adjoint(p: Problem, kspace: Complex) -> Complex:
    """One coil-combined image per encoding."""
    return np.asarray((p.sens.conj() * np.fft.ifftn(kspace, axes=SPACE, norm="ortho")).sum(1))


def decode(p: Problem, images: Complex) -> tuple[Complex, Real]:
    """Conventional voxelwise estimate from phase differences to the first encoding."""
    phase = np.angle(images[1:] * images[0].conj())
    velocity = np.tensordot(np.linalg.inv(p.encoding[1:] - p.encoding[0]), phase, 1)
    return (images * modulate(p.encoding, velocity).conj()).mean(0), velocity


def zero_filled(p: Problem) -> tuple[Complex, Real]:
    return decode(p, adjoint(p, p.data))


def velocity_nrmse(p: Problem, velocity: Real) -> float:
    truth = p.velocity[:, p.vessels]
    return float(np.linalg.norm(velocity[:, p.vessels] - truth) / np.linalg.norm(truth))

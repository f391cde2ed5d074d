"""Flows with known velocities, and simulated phase-contrast scans of them.

A flow takes positions, of shape (3, *space) in [-1, 1], and gives a velocity that conserves mass,
of shape (3, *space) or (phases, 3, *space), and the lumen.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

import pca_problem

SPACE = (-3, -2, -1)
SCHEMES = pca_problem.ENCODINGS | {"through-plane": np.pi * np.array([[0.0, 0, 0], [0, 0, 1]])}


def cylinder(position, direction, centre=(0.05, -0.08, 0)):
    """The unit vector along an axis, the distance along it, and the offset from it."""
    axis = np.reshape(direction, (3, 1, 1, 1)) / np.linalg.norm(direction)
    offset = position - np.reshape(centre, (3, 1, 1, 1))
    along = (offset * axis).sum(0)
    return axis, along, offset - along * axis


def pipe(position, radius=0.45, power=2, direction=(0.5, 0.3, 1), **place):
    """Poiseuille flow, or a blunter one for a higher power."""
    axis, _, offset = cylinder(position, direction, **place)
    r = np.linalg.norm(offset, axis=0) / radius
    return axis * np.maximum(1 - r**power, 0), r < 1


def blunt(position, slip=0.6, direction=(1, -0.2, 0.4), **shape):
    """Slips at the wall, at that share of its peak speed."""
    velocity, lumen = pipe(position, direction=direction, **shape)
    return (1 - slip) * velocity + slip * lumen * cylinder(position, direction)[0], lumen


def branches(position):
    """Three narrow pipes."""
    return pca_problem.phantom(position / 1.5, 1)[1:]


def bend(position):
    """Flow around a torus, which also turns about the centre line."""
    axis, height, offset = cylinder(position, (0.3, 0.2, 1), (-0.5, -0.4, 0))
    distance = np.maximum(np.linalg.norm(offset, axis=0), 1e-6)
    outward, across = offset / distance, distance - 0.9
    profile = np.maximum(1 - (across**2 + height**2) / 0.4**2, 0)
    turning = 2 * (across * axis - height * outward) / distance
    return profile * (np.cross(axis, outward, axis=0) + turning), profile > 0


def stenosis(position):
    axis, along, offset = cylinder(position, (0.2, 1, -0.3))
    dent = 0.2 * np.exp(-4 * along**2)
    radius = 0.55 - dent
    profile = np.maximum(1 - (offset**2).sum(0) / radius**2, 0) / radius**2
    return profile * (axis + offset * 8 * along * dent / radius), profile > 0


def beltrami(position):
    """The Arnold-Beltrami-Childress flow, which leaves nothing at rest."""
    x, y, z = 2.5 * position
    velocity = [np.sin(z) + 0.6 * np.cos(y), 0.8 * np.sin(x) + np.cos(z)]
    return np.array([*velocity, 0.6 * np.sin(y) + 0.8 * np.cos(x)]), np.ones(x.shape, bool)


def hill(position):
    """The inside of Hill's spherical vortex, which slips at its surface."""
    axis, along, offset = cylinder(position, (1, 0.6, 0.3))
    r2, size = (offset**2).sum(0), 0.7**2
    lumen = r2 + along**2 < size
    return lumen * (axis * (size - 2 * r2 - along**2) + offset * along), lumen


def womersley(position, phases=10, direction=(0.3, 0.2, 1)):
    """A steady flow and two harmonics of the heart beat."""
    axis, _, offset = cylinder(position, direction)
    r = np.minimum(np.linalg.norm(offset, axis=0) / 0.5, 1)
    speed = 1 - r**2
    for harmonic, size in ((1, 1), (2, 0.5j)):
        root = 1j**1.5 * 6 * harmonic**0.5
        beat = size * np.exp(2j * np.pi * harmonic * np.arange(phases) / phases)
        shape = 1 - special.jv(0, root * r) / special.jv(0, root)
        speed = speed + np.multiply.outer(beat, shape).real
    return axis * speed[:, None], r < 1


def centred(transform, x):
    return np.fft.fftshift(transform(np.fft.ifftshift(x, SPACE), axes=SPACE, norm="ortho"), SPACE)


def grid(shape, fine=1):
    """Voxels are cubes, so shorter axes crop the flow. Each has `fine` points along each axis."""
    axes = (((np.arange(n * fine) + 0.5) / fine - 0.5 - n // 2) * 2 / max(shape) for n in shape)
    return np.array(np.meshgrid(*axes, indexing="ij"))


def voxel_means(field, fine):
    blocks = [size for n in field.shape[-3:] for size in (n // fine, fine)]
    return field.reshape(*field.shape[:-3], *blocks).mean((-5, -3, -1))


@dataclass(frozen=True)
class Scan:
    """K-space and maps as `cel.mri.flow` takes them, and the truth, with velocities over venc."""

    kspace: np.ndarray
    maps: np.ndarray
    scheme: str
    image: np.ndarray
    velocity: np.ndarray
    lumen: np.ndarray

    def error(self, velocity):
        """The normalized root mean square error in the lumen."""
        assert velocity.shape == self.velocity.shape
        truth = self.velocity[..., self.lumen]
        return float(np.linalg.norm(velocity[..., self.lumen] - truth) / np.linalg.norm(truth))

    def phase_difference(self):
        """The conventional velocity, from zero-filled images."""
        images = (self.maps.conj() * centred(np.fft.ifftn, self.kspace)).sum(-4)
        moments = SCHEMES[self.scheme][:, -self.velocity.shape[-4] :]
        phases = np.angle(images[..., 1:, :, :, :] * images[..., :1, :, :, :].conj())
        return np.einsum("ke,...exyz->...kxyz", np.linalg.inv(moments[1:] - moments[0]), phases)


def scan(
    velocity,
    lumen,
    *,
    scheme="referenced",
    noise=0.02,
    peak=0.8,
    fraction=1.0,
    same_lines=True,
    coils=4,
    blood=1.0,
    tissue=0.4,
    texture=0.1,
    extent=1.2,
    eddy=0.0,
    window=None,
    fine=1,
    seed=0,
):
    """`noise` is the deviation of each part of a sample, and `blood` and `tissue` are magnitudes.

    `extent` is the square of the body's radius.
    `peak` is the largest component, and `eddy` the size of a background offset, over venc.
    `window`, such as `np.hamming`, filters signal and noise along each axis. For a flow on a `fine`
    grid, each voxel has the mean signal, and the truth is its mean velocity.
    """
    shape = tuple(n // fine for n in lumen.shape)
    rng, position = np.random.default_rng(seed), grid(shape, fine)
    x, y, z = position
    if scheme == "through-plane":
        velocity = velocity[..., 2:, :, :, :]
    velocity = velocity * (peak / abs(velocity).max())
    moments = SCHEMES[scheme][:, -velocity.shape[-4] :]
    grain = ndimage.gaussian_filter(rng.normal(size=lumen.shape), 0.7 * fine)
    grain *= texture / grain.std()
    body = tissue * (1 + 2 * grain) * ((position**2).sum(0) < extent)
    image = np.where(lumen, blood * (1 + grain / 2), body)
    image = image * np.exp(1j * (1.5 * x - y * z + np.sin(2 * y)))
    offset = eddy * np.array([0.5 + x - y * z, y * y - 0.7 * z, x * y - 0.6 + 0.5 * y])
    phases = np.einsum("ek,...kxyz->...exyz", moments, velocity + offset[-moments.shape[1] :])
    images, image, velocity, share = (
        voxel_means(field, fine) for field in (image * np.exp(1j * phases), image, velocity, lumen)
    )
    position, lumen = grid(shape), share > 0.5
    maps = pca_problem.coil_maps(position, coils)
    kspace = centred(np.fft.fftn, maps * images[..., None, :, :, :])
    kspace += noise * rng.normal(size=(*kspace.shape, 2)) @ [1, 1j]
    if window is not None:
        kspace *= np.einsum("x,y,z", *map(window, shape))

    # The readout is along x.
    draws = () if same_lines else kspace.shape[:-4]
    lines = rng.random((*draws, 1, 1, *lumen.shape[1:])) < fraction
    lines |= abs(position[1:, :1]).max(0) < 0.25
    return Scan(lines * kspace, maps, scheme, image, velocity, lumen)

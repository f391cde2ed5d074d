"""The simulated scan of `cel demo`, with a float64 reference objective.

    f(rho, V) = sum_{g,c} |mask_g * ft(S_c * rho * exp(i G_g.V)) - m_gc|^2
                + mass * |div V|^2 + smooth * |D V|^2 + ridge * |rho|^2

ft is the unitary, uncentred DFT over the last three axes. Axes 0 and 1 are the phase
encodes and axis 2 is the readout. V[k] is the velocity along axis k in units of venc.
div is the paper's stencil, V[k][+1] - V[k][-1] with zero margins and no factor 1/2.
D takes forward differences between voxels inside the grid.

Run this file to check the gradient against finite differences.
"""

from dataclasses import dataclass

import numpy as np

from cel._demo.simulation import (
    ENCODINGS,
    SPACE,
    Complex,
    Problem,
    Real,
    adjoint,
    coil_maps,
    generate,
    masks,
    modulate,
    phantom,
    positions,
    velocity_nrmse,
    zero_filled,
)

__all__ = [
    "ENCODINGS",
    "SPACE",
    "Complex",
    "Problem",
    "Weights",
    "adjoint",
    "coil_maps",
    "generate",
    "masks",
    "objective",
    "phantom",
    "positions",
    "velocity_nrmse",
    "zero_filled",
]


@dataclass(frozen=True)
class Weights:
    mass: float = 0.0
    smooth: float = 0.0
    ridge: float = 0.0


def _central(field: Real, axis: int) -> Real:
    """field[+1] - field[-1] with zero margins; its adjoint is its negative."""
    padded = np.pad(np.moveaxis(field, axis, 0), ((1, 1), (0, 0), (0, 0)))
    return np.moveaxis(padded[2:] - padded[:-2], 0, axis)


def objective(p: Problem, w: Weights, rho: Complex, velocity: Real) -> tuple[float, Complex, Real]:
    """Return f, df/dRe(rho) + i df/dIm(rho), and df/dV."""
    modulation = modulate(p.encoding, velocity)
    images = rho * modulation
    residual = p.mask * np.fft.fftn(p.sens * images[:, None], axes=SPACE, norm="ortho") - p.data
    back = 2 * adjoint(p, residual)
    div = sum(_central(velocity[k], k) for k in range(3))

    f = np.sum(np.abs(residual) ** 2) + w.mass * np.sum(div**2) + w.ridge * np.sum(np.abs(rho) ** 2)
    d_rho = (modulation.conj() * back).sum(0) + 2 * w.ridge * rho
    d_velocity = np.tensordot(p.encoding.T, (images.conj() * back).imag, 1)
    for k in range(3):
        step = np.diff(velocity, axis=k + 1)
        f += w.smooth * np.sum(step**2)
        d_velocity -= 2 * w.smooth * np.diff(step, axis=k + 1, prepend=0, append=0)
        d_velocity[k] -= 2 * w.mass * _central(div, k)
    return float(f), d_rho, d_velocity


def gradient_error(p: Problem, w: Weights, h: float = 1e-5) -> float:
    """Worst relative error of a directional derivative in Re rho, Im rho or V."""
    rng = np.random.default_rng(1)
    re, im, *rest = rng.standard_normal((5, *p.rho.shape))
    rho, velocity = re + 1j * im, np.array(rest)
    _, d_rho, d_velocity = objective(p, w, rho, velocity)
    errors = []
    for along_rho, along_velocity in ((1, 0), (1j, 0), (0, 1)):
        a = along_rho * rng.standard_normal(rho.shape)
        b = along_velocity * rng.standard_normal(velocity.shape)
        up, down = (objective(p, w, rho + s * a, velocity + s * b)[0] for s in (h, -h))
        exact = np.vdot(d_rho, a).real + np.vdot(d_velocity, b)
        errors.append(abs((up - down) / (2 * h) / exact - 1))
    return float(max(errors))


if __name__ == "__main__":
    for name in ENCODINGS:
        error = gradient_error(generate((12, 9, 10), 3, 0.4, scheme=name), Weights(0.7, 0.3, 0.2))
        print(f"{name}: gradient error {error:.1e}")
        assert error < 1e-6

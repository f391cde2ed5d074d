"""Estimates an image and its coil maps together from undersampled k-space, by Gauss-Newton.

This is nonlinear inversion (NLINV). Each coil map is the inverse transform of coefficients that a
Sobolev weight damps, so plain squares of those coefficients keep the maps smooth.
"""

import numpy as np

import cel


def simulate(n: int, coils: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The root sum of squares of the coil images, their k-space, and the lines that are kept."""
    y, x = np.mgrid[-1 : 1 : n * 1j, -1 : 1 : n * 1j]
    image = (x**2 + 1.4 * y**2 < 0.8) * (1 - 0.5 * ((x - 0.2) ** 2 + y**2 < 0.1))
    angles = np.linspace(0, 2 * np.pi, coils, endpoint=False)[:, None, None]
    along = x * np.cos(angles) + y * np.sin(angles)
    images = image * np.exp(along - (x**2 + y**2) / 2 + 1j * (angles + along))
    lines = (np.arange(n) % 2 == 0) | (abs(np.fft.fftfreq(n, 1 / n)) < 4)
    mask = np.broadcast_to(lines[:, None], (n, n))
    return np.linalg.norm(images, axis=0), mask * np.fft.fft2(images, norm="ortho"), mask


def main(n: int = 64, coils: int = 6) -> tuple[float, float]:
    """Returns the relative errors of zero-filling and of the estimate."""
    truth, kspace, mask = simulate(n, coils)
    k = np.fft.fftfreq(n, 1 / n)
    sobolev = n * (1 + (k[:, None] ** 2 + k**2) / 8) ** -3

    image = cel.variable("image", (n, n), np.complex64)
    coefficients = cel.variable("coefficients", kspace.shape, np.complex64)
    images = image * cel.ift(sobolev * coefficients, axes=(1, 2))
    f = cel.norm2(mask * (cel.ft(images, axes=(1, 2)) - kspace))
    f += 1e-3 * (cel.norm2(image) + n**2 * cel.norm2(coefficients))
    start = {"image": np.ones(image.shape), "coefficients": np.zeros(coefficients.shape)}
    result = cel.minimize(f, start, method="gauss-newton", max_iterations=15)

    def error(coil_images: np.ndarray) -> float:
        miss = np.linalg.norm(coil_images, axis=0) - truth
        return float(np.linalg.norm(miss) / np.linalg.norm(truth))

    errors = error(np.fft.ifft2(kspace, norm="ortho")), error(cel.evaluate(images, result.x))
    print("Error: {:.3f} zero-filled, {:.3f} estimated".format(*errors))
    return errors


if __name__ == "__main__":
    main()

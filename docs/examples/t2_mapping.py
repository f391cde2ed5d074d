"""Maps T2 straight from undersampled multi-echo k-space, by Gauss-Newton.

Each echo measures a third of the lines. No echo could be reconstructed alone, but together they
determine two maps. The usual two steps, zero-filling and then a fit in each voxel, give the start.
"""

import numpy as np

import cel

TIMES = 0.012 * np.arange(1, 13)[:, None, None]  # Seconds.


def main(n: int = 64) -> tuple[float, float]:
    """Returns the median relative errors in T2 of the two steps and of the model."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[-1 : 1 : n * 1j, -1 : 1 : n * 1j]
    inside = x**2 + y**2 < 0.8
    true_rate = 1 / np.where((x - 0.3) ** 2 + y**2 < 0.1, 0.15, 0.06 + 0.02 * y)
    lines = np.arange(n) % 3 == np.arange(len(TIMES))[:, None] % 3
    mask = (lines | (abs(np.fft.fftfreq(n, 1 / n)) < 2))[:, :, None]
    kspace = np.fft.fft2(inside * np.exp(-TIMES * true_rate), norm="ortho")
    kspace = mask * (kspace + 0.002 * rng.normal(size=(*kspace.shape, 2)) @ [1, 1j])

    density, rate = (cel.variable(name, (n, n), np.float32) for name in ("density", "rate"))
    echoes = density * cel.exp(-TIMES * rate)
    bounds = {"rate": (1, 100)}
    start = {"density": np.ones((n, n)), "rate": np.full((n, n), 10)}
    zero_filled = np.fft.ifft2(kspace, norm="ortho").real
    two_steps = cel.minimize(cel.norm2(echoes - zero_filled), start, bounds=bounds)

    # The last term settles the rate where there is no signal.
    f = cel.norm2(mask * (cel.ft(echoes, axes=(1, 2)) - kspace)) + 1e-6 * cel.norm2(rate - 10)
    model = cel.minimize(f, two_steps, bounds=bounds, method="gauss-newton", tolerance=1e-4)

    first, second = (
        float(np.median(abs(true_rate / result.x["rate"] - 1)[inside]))
        for result in (two_steps, model)
    )
    print(f"Error in T2: {first:.1%} in two steps, {second:.1%} from the model")
    print(f"{model.nit} iterations: {model.message}")
    return first, second


if __name__ == "__main__":
    main()

"""Learns the weight of a total variation penalty, by differentiating through the solve."""

import numpy as np
import scipy.optimize

import cel


def main(n: int = 48) -> tuple[float, float]:
    """Returns the squared errors of the denoised image, with the first weight and the last."""
    y, x = np.mgrid[-1 : 1 : n * 1j, -1 : 1 : n * 1j]
    clean = 1.0 * (x**2 + y**2 < 0.5) + 0.5 * (x > 0.2)
    noisy = clean + 0.2 * np.random.default_rng(0).normal(size=clean.shape)

    image = cel.variable("image", clean.shape)
    weight = cel.exp(cel.parameter("log_weight", 0.0))
    prior = cel.penalties.total_variation(image, epsilon=0.02)
    objective = cel.compile(cel.norm2(image - noisy) + weight * prior)

    def loss(log_weight: np.ndarray) -> tuple[float, np.ndarray]:
        objective.bind(log_weight=log_weight[0])
        result = cel.minimize(objective, noisy, progress=False)
        miss = result.x["image"] - clean
        return float(np.sum(miss**2)), cel.implicit_vjp(objective, result, 2 * miss)["log_weight"]

    first = np.log([0.02])
    best = scipy.optimize.minimize(
        loss, first, jac=True, method="L-BFGS-B", bounds=[(-5, 0)], tol=1e-4
    )
    print(f"The best weight is {np.exp(best.x[0]):.3f}, after {best.nfev} solves")
    return loss(first)[0], best.fun


if __name__ == "__main__":
    main()

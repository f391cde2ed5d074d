"""The initial state of viscous Burgers flow, from a few sensors that read it at every step."""

import numpy as np

import cel

POINTS, STEPS = 256, 400
COURANT, DIFFUSION = 0.3, 0.05


def upwind(u):
    """Each point takes its difference from the side that the flow comes from."""
    behind, ahead = u[0] - u[-1], u[1] - u[0]
    advection = cel.maximum(u[0], 0) * behind + cel.minimum(u[0], 0) * ahead
    return u[0] - COURANT * advection + DIFFUSION * (ahead - behind)


def step(u):
    return cel.stencil(upwind, u, boundary="periodic"), u[::16]


def main() -> None:
    x = np.linspace(0, 2 * np.pi, POINTS, endpoint=False)
    truth = 0.6 + 0.5 * np.sin(x) + 0.25 * np.cos(3 * x)

    first = cel.variable("first", POINTS)
    _, readings = cel.iterate(step, first, STEPS)
    data = cel.evaluate(readings, first=truth)

    f = cel.norm2(readings - data) + cel.norm2(cel.diff(first, 2))
    start = np.full(POINTS, 0.5)
    result = cel.minimize(f, {"first": start}, max_iterations=200)
    error = np.linalg.norm(result.x["first"] - truth) / np.linalg.norm(start - truth)
    print(f"f = {result.fun:.3g} after {result.nit} iterations; {error:.1%} of the error remains")


if __name__ == "__main__":
    main()

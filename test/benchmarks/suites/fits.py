"""Many small fits: a Gaussian spot and a background in each window of Poisson counts."""

import sys
import time
from pathlib import Path

import numpy as np

from measuring import resident_bytes, seconds
from rows import Quantity, Row, Run

GRID = np.arange(11.0)
START = np.array([5, 5, 1.5, 800, 12], np.float32)
LOWER = np.array([0, 0, 0.5, 1, 0.1], np.float32)
SAMPLE = 200  # The fits that are checked, and that SciPy is timed on.


def mean(xp, theta, grid=GRID):
    y, x, sigma, photons, background = (theta[..., k, None, None] for k in range(5))
    distance2 = (grid[:, None] - y) ** 2 + (grid - x) ** 2
    return photons / (2 * np.pi * sigma**2) * xp.exp(-distance2 / (2 * sigma**2)) + background


def simulate(count: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    truth = np.array([5, 5, 1.3, 1000, 10]) * rng.uniform(0.8, 1.2, (count, 5))
    return rng.poisson(mean(np, truth)).astype(np.float32)


def check(theta: np.ndarray, counts: np.ndarray) -> None:
    """In f64, each fit of a sample must lie within 1% of a standard error of its minimum."""
    chosen = np.linspace(0, len(counts) - 1, SAMPLE).astype(int)
    theta, counts = theta[chosen].astype(float), counts[chosen]
    m = mean(np, theta)
    J = np.stack([mean(np, theta + 1e-30j * unit).imag * 1e30 for unit in np.eye(5)], -1)
    slopes = np.einsum("nij,nijk->nk", 1 - counts / m, J)
    fisher = np.einsum("nijk,nij,nijl->nkl", J, 1 / m, J)
    off = np.sqrt(np.sum(slopes * np.linalg.solve(fisher, slopes[..., None])[..., 0], 1)).max()
    if not off < 0.01:
        sys.exit(f"a fit is {off:.2g} standard errors from its minimum")


def cel_spots(count: int, threads: int) -> dict[str, float]:
    """Of a second solve. The memory is the data's and all that the solve adds, over the data's."""
    import cel

    counts, start = simulate(count), np.tile(START, (count, 1))
    theta = cel.variable("theta", start.shape, np.float32)
    f = cel.penalties.poisson(mean(cel, theta), cel.parameter("counts", counts))
    objective = cel.compile(f, threads=threads)
    cel.minimize(objective, start, max_iterations=0, progress=False)

    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    loaded, began = resident_bytes("VmRSS"), time.perf_counter()
    result = cel.minimize(objective, start, bounds={"theta": (LOWER, None)}, progress=False)
    elapsed, added = time.perf_counter() - began, resident_bytes("VmHWM") - loaded
    if not result.success:
        sys.exit(result.message)
    check(result.x["theta"], counts)
    return {"seconds": elapsed, "iterations": result.nit, "memory": 1 + added / counts.nbytes}


def jax_spots(count: int, threads: int) -> dict[str, float]:
    """Fisher scoring with damping, under `vmap`. The time leaves out compiling."""
    import jax
    import jax.numpy as jnp

    grid = GRID.astype(np.float32)

    def fit(counts):
        def evaluate(theta):
            m = mean(jnp, theta, grid).ravel()
            J = jax.jacfwd(lambda theta: mean(jnp, theta, grid).ravel())(theta)
            # The deviance, whose rounding is far less than the likelihood's.
            value = jnp.sum(m - y + jax.scipy.special.xlogy(y, y / m))
            return theta, value, (1 - y / m) @ J, J.T @ (J / m[:, None])

        def step(state):
            now, damping, _, done = state
            theta, value, slopes, fisher = now
            move = jnp.linalg.solve(fisher + damping * jnp.diag(jnp.diag(fisher)), slopes)
            trial = evaluate(jnp.maximum(theta - move, LOWER))
            accepts = trial[1] <= value + 1e-3
            now = jax.tree.map(lambda new, old: jnp.where(accepts, new, old), trial, now)
            return now, damping * jnp.where(accepts, 0.1, 10), move @ slopes, done + 1

        y = counts.ravel()
        first = evaluate(jnp.asarray(START)), jnp.float32(0.01), jnp.float32(np.inf), 0
        return jax.lax.while_loop(lambda s: (s[2] > 1e-4) & (s[3] < 100), step, first)[0][0]

    # Batches stay in the cache, and wait only for their own slowest fit.
    counts = simulate(count)
    solve = jax.jit(lambda counts: jax.lax.map(fit, counts, batch_size=1000))
    on_device = jax.device_put(counts)
    check(np.asarray(solve(on_device)), counts)
    return {"seconds": seconds(lambda: solve(on_device).block_until_ready())}


def scipy_spots(count: int, threads: int) -> dict[str, float]:
    """MINPACK on the deviance residuals, timed on a sample and scaled to all."""
    from scipy.optimize import least_squares
    from scipy.special import xlogy

    def residuals(theta, y):
        m = mean(np, theta)
        return (np.sign(m - y) * np.sqrt(2 * abs(m - y + xlogy(y, y / m)))).ravel()

    counts, began = simulate(SAMPLE), time.perf_counter()
    fits = [least_squares(residuals, START.astype(float), method="lm", args=(y,)).x for y in counts]
    elapsed = time.perf_counter() - began
    check(np.array(fits), counts)
    return {"seconds": elapsed * count / SAMPLE}


def rows(quick: bool) -> list[Row]:
    problem = (2000 if quick else 100_000,)
    cel = (Run("suites.fits:cel_spots", problem),)
    jax = (Run("suites.fits:jax_spots", problem, needs=("jax",)),)
    scipy = (Run("suites.fits:scipy_spots", problem),)
    return [
        Row("fits/spots", "JAX / CEL", Quantity(jax), Quantity(cel), True, 10),
        Row("fits/spots-scipy", "SciPy / CEL", Quantity(scipy), Quantity(cel), True, 300),
        Row("fits/spots-memory", "CEL / data", Quantity(cel, "memory"), 1, False, 3),
    ]

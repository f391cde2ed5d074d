"""The phase-contrast problem of pca_problem.py, solved from the zero-filled image and no flow."""

import pickle
import sys
import time

import numpy as np

import pca_problem as pca
from launcher import STORE

WEIGHTS = pca.Weights(1, 0.1, 0.01)
MINIMA = {48: 832.833598}


def model(scan: pca.Problem):
    import cel

    rho = cel.variable("rho", scan.rho.shape, np.complex64)
    v = cel.variable("v", scan.velocity.shape, np.float32)
    images = rho * cel.exp(1j * cel.tensordot(scan.encoding, v, 1))
    kspace = cel.ft(cel.parameter("maps", scan.sens) * images[:, None], axes=pca.SPACE)
    return (
        cel.norm2(scan.mask * (kspace - cel.parameter("data", scan.data)))
        + WEIGHTS.mass * cel.penalties.mass_conservation(v)
        + WEIGHTS.smooth * cel.penalties.smoothness(v, pca.SPACE)
        + WEIGHTS.ridge * cel.norm2(rho)
    )


def judge(scan: pca.Problem, rho, velocity, trace: list[tuple[float, float]], seconds: float):
    """`trace` has each iteration's value and time. The answer is checked in f64, by NumPy."""
    value = pca.objective(scan, WEIGHTS, rho.astype(complex), velocity.astype(float))[0]
    minimum = MINIMA.get(len(rho), value)
    if not abs(value / minimum - 1) < 1e-6:
        sys.exit(f"the value is {value}, but the minimum is {minimum}")
    reached = next(when for found, when in trace if found < minimum * (1 + 1e-5))
    return {"seconds": seconds, "seconds_to_target": reached, "iterations": len(trace), "f": value}


def cel_pca(size: int, threads: int) -> dict[str, float]:
    """The time includes building the model, and loading its code."""
    import cel

    scan = pca.generate((size,) * 3)
    start = {"rho": pca.zero_filled(scan)[0], "v": np.zeros_like(scan.velocity)}
    trace = []
    began = time.perf_counter()
    result = cel.minimize(
        model(scan), start, callback=lambda at: trace.append((at.fun, time.perf_counter() - began))
    )
    return judge(scan, result.x["rho"], result.x["v"], trace, time.perf_counter() - began)


def jax_pca(size: int, threads: int) -> dict[str, float]:
    """SciPy's L-BFGS-B, with a preconditioner derived by hand. The time leaves out compiling."""
    import jax
    import jax.numpy as jnp
    from scipy.optimize import minimize

    jax.config.update("jax_enable_x64", True)
    scan = pca.generate((size,) * 3)
    rho, encoding = pca.zero_filled(scan)[0], scan.encoding.astype(np.float32)
    of_rho = np.full((2, *rho.shape), len(encoding) * scan.mask.mean() + WEIGHTS.ridge)
    of_v = scan.mask.mean() * np.multiply.outer((scan.encoding**2).sum(0), abs(rho) ** 2)
    scale = np.concatenate([of_rho, of_v + 2 * WEIGHTS.mass + 6 * WEIGHTS.smooth]) ** -0.5

    def norm2(a):
        return jnp.sum((a * a.conj()).real, dtype=np.float64)

    def f(x, scale, data, mask, sens):
        u = x.reshape(scale.shape) * scale
        image, v = jax.lax.complex(u[0], u[1]), u[2:]
        phase = jnp.tensordot(encoding, v, 1)
        images = image * jax.lax.complex(jnp.cos(phase), jnp.sin(phase))
        kspace = jnp.fft.fftn(sens * images[:, None], axes=pca.SPACE, norm="ortho")
        a, b, c = jnp.pad(v, ((0, 0), (1, 1), (1, 1), (1, 1)))
        i = slice(1, -1)
        div = a[2:, i, i] - a[:-2, i, i] + b[i, 2:, i] - b[i, :-2, i] + c[i, i, 2:] - c[i, i, :-2]
        rough = sum(norm2(jnp.diff(v, axis=axis)) for axis in pca.SPACE)
        penalty = WEIGHTS.mass * norm2(div) + WEIGHTS.smooth * rough + WEIGHTS.ridge * norm2(image)
        return norm2(mask * kspace - data) + penalty

    arrays = (scale, scan.data, scan.mask, scan.sens)
    known = [jax.device_put(a.astype("F" if np.iscomplexobj(a) else "f")) for a in arrays]
    compiled = jax.jit(jax.value_and_grad(f))

    def evaluate(x):
        value, gradient = compiled(x.astype(np.float32), *known)
        return float(value), np.asarray(gradient, np.float64)

    def note(intermediate_result):
        trace.append((intermediate_result.fun, time.perf_counter() - began))

    x0 = (np.concatenate([[rho.real, rho.imag], 0 * scan.velocity]) / scale).ravel()
    evaluate(x0)
    trace, options = [], {"maxiter": 500, "maxcor": 10, "ftol": 1e-9, "gtol": 0}
    began = time.perf_counter()
    result = minimize(evaluate, x0, jac=True, method="L-BFGS-B", callback=note, options=options)
    seconds = time.perf_counter() - began
    u = result.x.reshape(scale.shape) * scale
    return judge(scan, u[0] + 1j * u[1], u[2:], trace, seconds)


def large_scan(size: int) -> tuple[pca.Problem, pca.Complex, float]:
    """In single precision, with its zero-filled image and that method's velocity error."""
    file = STORE / f"flow-{size}.pickle"
    if not file.exists():
        scan = pca.generate((size,) * 3)
        rho, velocity = pca.zero_filled(scan)
        narrow = {name: getattr(scan, name).astype(np.complex64) for name in ("data", "sens")}
        made = pca.Problem(**vars(scan) | narrow), rho, pca.velocity_nrmse(scan, velocity)
        STORE.mkdir(parents=True, exist_ok=True)
        with file.with_suffix(".new").open("wb") as stream:
            pickle.dump(made, stream)
        file.with_suffix(".new").replace(file)
    with file.open("rb") as stream:
        return pickle.load(stream)


def cel_flow(size: int, tolerance: float, threads: int) -> dict[str, float]:
    """Compiling included, until the solver reports convergence."""
    import cel

    scan, rho, plain = large_scan(size)
    start = {"rho": rho, "v": np.zeros_like(scan.velocity)}
    began = time.perf_counter()
    result = cel.minimize(model(scan), start, tolerance=tolerance)
    seconds = time.perf_counter() - began
    error = pca.velocity_nrmse(scan, result.x["v"])
    if not (result.success and error < plain):
        sys.exit(f"{result.message}, with a velocity error of {error} against {plain}")
    return {"seconds": seconds, "iterations": result.nit, "f": result.fun, "error": error}

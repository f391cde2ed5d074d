"""Seeded convex problems with known minima, and some with none.

    python test/python/solve/convex_problems.py 2000

Each problem starts from its minimiser and its multipliers, and takes data that satisfy the
optimality conditions there. It is then put into other units, from 1e-6 to 1e6, for the whole or
element by element. The problems of one family share compiled code through their parameters.
"""

import functools
import sys
from collections import Counter
from dataclasses import dataclass

import numpy as np
import scipy.special

import cel

SIDE = 8


def squares(xp, x, A, b, w, c):
    return xp.sum((A @ x - b) ** 2) + xp.sum(c * x)


def form(xp, x, A, b, w, c):
    return xp.sum(x * (A @ x)) + xp.sum(c * x)


def lasso(xp, x, A, b, w, c):
    return squares(xp, x, A, b, w, c) + xp.sum(w * abs(x))


def steps(xp, x, A, b, w, c):
    return squares(xp, x, A, b, w, c) + xp.sum(w[1:] * abs(x[1:] - x[:-1]))


def image(xp, x, A, b, w, c):
    u = x.reshape(SIDE, SIDE)
    lengths = xp.sqrt((xp.roll(u, -1, 0) - u) ** 2 + (xp.roll(u, -1, 1) - u) ** 2)
    return xp.sum((A * x - b) ** 2) + xp.sum(w.reshape(SIDE, SIDE) * lengths)


def deviations(xp, x, A, b, w, c):
    return xp.sum(abs(A @ x - b)) + xp.sum(c * x)


def poisson(xp, x, A, b, w, c):
    mean = A @ x
    return xp.sum(mean - b * xp.log(mean))


def logistic(xp, x, A, b, w, c):
    return xp.sum(xp.logaddexp(A @ x, 0) - b * (A @ x)) + xp.sum(c * x)


# Each family has its number of unknowns. Those with six go to Levenberg-Marquardt.
FAMILIES = [
    *((model, 20) for model in (squares, form, lasso, steps, poisson, logistic)),
    (image, SIDE**2),
    (deviations, 6),
    (poisson, 6),
]


@dataclass
class Problem:
    model: object
    dtype: type
    data: dict
    gain: float
    start: np.ndarray
    bounds: tuple | None
    units: np.ndarray
    minimiser: np.ndarray | None

    def value(self, x):
        data = {name: array.astype(self.dtype).astype(float) for name, array in self.data.items()}
        return self.model(np, np.asarray(x, float), **data)


def generate(seed, bounded_below=True):
    rng = np.random.default_rng([seed, bounded_below])
    model, n = FAMILIES[seed % len(FAMILIES)]
    dtype = (np.float64, np.float32)[seed // len(FAMILIES) % 2]
    m = 3 * n
    A = np.linalg.qr(rng.normal(size=(m, n)))[0] * np.geomspace(1, 10 ** -rng.uniform(0, 1.5), n)
    A = A @ np.linalg.qr(rng.normal(size=(n, n)))[0]
    x, w, c = rng.normal(size=n), np.full(n, 10 ** rng.uniform(-3, 1)), np.zeros(n)
    pull = np.zeros(n)

    def subgradient(u):
        return np.where(u == 0, rng.uniform(-0.9, 0.9, u.shape), np.sign(u))

    if model is lasso:
        x[1:] *= rng.random(n - 1) < 0.5
        pull = w * subgradient(x)
    elif model is steps:
        x = x[np.cumsum(rng.random(n) < 0.2) % n]
        pull = -np.diff(w[1:] * subgradient(np.diff(x)), prepend=0, append=0)
    elif model is image:
        u = np.kron(x[:4].reshape(2, 2), np.ones((SIDE // 2,) * 2))
        edges = np.stack([np.roll(u, -1, axis) - u for axis in (0, 1)])
        lengths = np.linalg.norm(edges, axis=0)
        inside = rng.uniform(-0.6, 0.6, edges.shape)
        dual = w[0] * np.where(lengths > 0, edges / np.maximum(lengths, 1e-300), inside)
        x, pull = u.ravel(), sum(np.roll(y, 1, axis) - y for axis, y in enumerate(dual)).ravel()
    elif model is poisson:
        A, x = rng.random((m, n)) ** 4, rng.uniform(0.2, 2, n)

    # Some elements rest on a bound, which pushes back.
    lower, upper = np.full(n, 0.0 if model is poisson else -np.inf), np.full(n, np.inf)
    has_bounds = bounded_below and rng.random() < 0.4
    if has_bounds:
        side = rng.choice([-1, 0, 0, 1], n)
        lower = np.where(side < 0, x, np.maximum(lower, x - rng.uniform(0.1, 3, n)))
        upper = np.where(side > 0, x, np.inf)
        pull = pull + 0.02 * side * rng.uniform(0.1, 1, n)

    # The slope of the loss in A @ x, which A takes back to the opposite of the pull.
    slope = 0.02 * rng.normal(size=m)
    if model is not image:
        slope -= np.linalg.pinv(A.T) @ (A.T @ slope + pull)
    if model is image:
        A, b = np.ones(n), x + pull / 2
    elif model is form:
        A, b = A.T @ A, slope
        c = -2 * A @ x - pull
    elif model is deviations:
        misses = rng.normal(size=m) * (np.arange(m) >= n)
        signs = subgradient(misses)
        A -= np.outer(signs, A.T @ signs + pull) / (signs @ signs)
        b = A @ x - misses
    elif model is poisson:
        b = (1 - slope) * (A @ x)
    elif model is logistic:
        b = scipy.special.expit(A @ x) - slope
    else:
        b = A @ x - slope / 2

    if not bounded_below:
        way = np.eye(n)[0] if rng.random() < 0.5 else np.linalg.qr(rng.normal(size=(n, 1)))[0][:, 0]
        # Rounding would leave some curvature along any other way.
        if model not in (logistic, deviations):
            way = np.eye(n)[0]
            A[:, 0] = 0
            A[0] *= model is not form
        worst = abs(A @ way).sum() * (1 + abs(b).max()) * (model in (logistic, deviations))
        c = c * (way == 0) + way * (worst + w[0] * (model in (lasso, steps))) * 1.5
        c += way * 10 ** rng.uniform(-2, 0)

    mixed = model not in (steps, image) and rng.random() < 0.5
    units = 10 ** rng.uniform(-6, 6, n if mixed else 1) * np.ones(n)
    start = [
        np.zeros(n),
        rng.normal(size=n) * units,
        rng.normal(size=n) * units * 10 ** rng.uniform(1, 4),
        np.ones(n),
        x * units * np.where(np.arange(n) == 0, 1e-9, 1),
    ][rng.integers(5)]
    if model is poisson:
        start = abs(start) + 1e-9 * units
    A = A / units / (units[:, None] if model is form else 1)
    return Problem(
        model,
        dtype,
        {"A": A, "b": b, "w": w / units, "c": c / units},
        10 ** rng.uniform(-6, 6),
        start,
        (lower * units, upper * units) if has_bounds or model is poisson else None,
        units,
        x * units if bounded_below else None,
    )


@functools.cache
def compiled(model, dtype, shapes):
    data = {name: cel.parameter(name, np.ones(shape)) for name, shape in shapes}
    x = cel.variable("x", data["w"].shape, dtype)
    return cel.compile(cel.parameter("gain", 1.0) * model(cel, x, **data), threads=1)


def solve(problem, **options):
    shapes = tuple((name, array.shape) for name, array in problem.data.items())
    objective = compiled(problem.model, problem.dtype, shapes)
    values = problem.data | {"gain": problem.gain}
    objective.bind(**{name: values[name] for name in objective._module.named})
    bounds = problem.bounds and {"x": problem.bounds}
    return cel.minimize(objective, problem.start, bounds=bounds, progress=False, **options)


def measure(problem, result):
    """The largest error in the problem's own units, and the excess over the minimum."""
    x = result.x["x"]
    best = problem.minimiser.astype(problem.dtype)
    size = problem.value(best + problem.units) - problem.value(best) + abs(problem.value(best))
    return abs((x - best) / problem.units).max(), (problem.value(x) - problem.value(best)) / size


def judge(problem, result):
    """A success is false if both the point and its value are off."""
    if not result.success or problem.minimiser is None:
        return "false" if result.success else "failed"
    error, excess = measure(problem, result)
    single = problem.dtype is np.float32
    allowed = 30 * np.finfo(problem.dtype).eps
    if result.method == "primal-dual":  # Its tolerance is on the duality gap.
        allowed = 1e-5 if single else 1e-6
    return "solved" if error < (1e-2 if single else 1e-3) or excess < allowed else "false"


def unbounded(count):
    """Seeds of the families that take a linear term."""
    seeds = range(2 * count)
    return [s for s in seeds if FAMILIES[s % len(FAMILIES)][0] not in (poisson, image)][:count]


def main(count):
    tally, iterations = Counter(), Counter()
    for has_minimum, seeds in [(True, range(count)), (False, unbounded(count // 10))]:
        for seed in seeds:
            problem = generate(seed, has_minimum)
            result = solve(problem)
            verdict = judge(problem, result)
            tally[has_minimum, verdict] += 1
            iterations[problem.model.__name__] += result.nit * has_minimum
            if verdict != ("solved" if has_minimum else "failed"):
                how = (
                    "error {:.1e}, excess {:.1e}".format(*measure(problem, result))
                    if has_minimum
                    else "no minimum"
                )
                print(
                    f"{verdict}: seed {seed}, {problem.model.__name__}, {problem.dtype.__name__},",
                    f"{result.method}, {result.nit} iterations, {result.stop.name}, {how}",
                )
    print("Iterations:", dict(iterations))
    print(
        *(f"{tally[True, verdict]} {verdict}" for verdict in ("solved", "false", "failed")),
        sep=", ",
    )
    print(f"{tally[False, 'false']} of {count // 10} with no minimum succeeded")
    return int(
        tally[True, "false"] + tally[False, "false"] > 0 or tally[True, "solved"] < 0.98 * count
    )


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 2000))

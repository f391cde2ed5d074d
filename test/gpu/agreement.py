"""Checks that the GPU gives the CPU's answers. Each returns what it saw, or raises."""

import numpy as np

import cel
import random_models
from cel import _testing
from cel._compile.objective import Objective
from differential.trial import distance
from gallery import MODELS, build
from gallery.libraries import Cel

FAMILIES = (
    random_models.Model,
    random_models.IndexedModel,
    random_models.ProductModel,
    random_models.SampledModel,
    random_models.MatrixModel,
)
SCALES = (1, 64, 4096)
SOLVES = ("cg", "lbfgs", "lbfgs-bounds", "fista", "primal-dual", "lm", "gauss-newton")


def answer(objective, point):
    value, gradients = objective.value_and_grad(**point)
    return {"value": np.array(value), **gradients}


def within(tolerance, found, wanted):
    error, where = distance(found, wanted)
    assert error <= tolerance, f"{where} differs from the CPU's by {error:.1e}"
    return f"within {error:.0e}"


def on_both(f, point, scale=1):
    """The GPU's answer, which must repeat bit for bit, and the CPU's.

    `scale` divides the planner's thresholds, so that a small model gets the plan of a large one.
    """
    objective = Objective(f, device="cuda", cpu=f",scale={scale}")
    found = answer(objective, point)
    # The other point leaves different values in every buffer.
    answer(objective, {name: a * 0.5 for name, a in point.items()})
    again = answer(objective, point)
    assert all(a.tobytes() == again[name].tobytes() for name, a in found.items()), "calls differ"
    return found, answer(cel.compile(f), point)


def random_model(seed):
    model = FAMILIES[seed % len(FAMILIES)](seed, max_size=40_000 if seed % 12 == 0 else 2000)
    found, wanted = on_both(model.objective, model.point, SCALES[seed % len(SCALES)])
    tolerance = 1e-3 if model.real == np.float32 else 1e-9
    if distance(found, wanted)[0] > tolerance:
        # Where a gradient cancels to 0, the CPU's answer is only its rounding error too.
        value, gradients = _testing.interpret_value_and_grad(model.objective, **model.point)
        exact = {"value": np.array(value), **gradients}
        return within(max(tolerance, 10 * distance(wanted, exact)[0]), found, exact)
    return within(tolerance, found, wanted)


def gallery_model(name, scale=1):
    problem = build(name, small=True)
    f = Cel().expression(problem.loss, problem.variables, problem.data)
    answers = on_both(f, problem.variables, scale)
    # Some gradients are far smaller than the least scale that `distance` assumes.
    scaled = ({n: a / abs(answers[1][n]).max() for n, a in side.items()} for side in answers)
    return within(1e-11 if MODELS[name].double else 2e-4, *scaled)


def solver_problem(name, dtype):
    """An objective with one minimum, a start, and the options of `cel.minimize`."""
    rng = np.random.default_rng(0)
    if name == "lm":
        times, shape = np.linspace(0.1, 1, 8), (7, 10)
        signal = 2 * np.exp(-times * rng.uniform(1, 2, (*shape, 1)))
        signal += 0.01 * rng.normal(size=signal.shape)
        size, rate = (cel.variable(name, shape, dtype) for name in ("size", "rate"))
        f = cel.norm2(size[..., None] * cel.exp(-times * rate[..., None]) - signal)
        return f, {"size": np.ones(shape), "rate": np.ones(shape)}, {}

    image = np.pad(np.ones((12, 8)), 6) + 0.1 * rng.normal(size=(24, 20))
    x = cel.variable("x", image.shape, dtype)
    fit, roughness = cel.norm2(x - image), 0.2 * cel.penalties.smoothness(x)
    curved = cel.norm2(x + 0.3 * cel.sin(x) - image) + roughness
    f, options = {
        "cg": (fit + roughness, {}),
        "lbfgs": (curved, {}),
        "lbfgs-bounds": (curved, {"bounds": {"x": (0, 0.7)}}),
        "fista": (fit + roughness + 0.2 * cel.sum(abs(cel.dwt(x))), {}),
        "primal-dual": (fit + 0.05 * cel.penalties.total_variation(x), {}),
        "gauss-newton": (curved, {}),
    }[name]
    return f, {"x": np.zeros(image.shape)}, options


def solve(name, dtype):
    f, start, options = solver_problem(name, dtype)
    options |= {"method": name.removesuffix("-bounds"), "progress": False}
    objective = cel.compile(f, device="cuda")
    found, again = (cel.minimize(objective, start, **options) for _ in range(2))
    wanted = cel.minimize(f, start, **options)
    assert wanted.success and found.success, f"the CPU: {wanted.message}; the GPU: {found.message}"
    assert all(x.tobytes() == again.x[n].tobytes() for n, x in found.x.items()), "solves differ"
    assert found.nit <= 2 * wanted.nit + 5, f"{found.nit} iterations, against {wanted.nit}"
    single = dtype == "float32"
    within(1e-4 if single else 1e-6, {"fun": found.fun}, {"fun": np.array(wanted.fun)})
    close = within(2e-3 if single else 1e-4, found.x, wanted.x)
    return f"{close}, in {found.nit} iterations against {wanted.nit}"

"""The interpreter agrees with NumPy, and the tensor-level passes with the interpreter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mlir_text import COMPLEX, GRID, MASK, REAL, Function

PIPELINE = "cel-gradient-pipeline"
NUMERIC = ["neg", "sign", "exp", "log", "sqrt", "sin", "cos", "sinh", "cosh", "abs"]
ONLY_REAL = ["tan", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh", "log1p", "expm1"]
ONLY_COMPLEX = ["conj", "real", "imag", "angle"]
ARITHMETIC = ["add", "sub", "mul", "strong_mul", "div", "pow"]
POINTWISE = [
    *((name, REAL, 1) for name in NUMERIC + ONLY_REAL),
    *((name, COMPLEX, 1) for name in NUMERIC + ONLY_COMPLEX),
    *((name, REAL, 2) for name in [*ARITHMETIC, "atan2", "maximum", "minimum"]),
    *((name, COMPLEX, 2) for name in ARITHMETIC),
]
NUMPY_NAMES = {"neg": "negative", "sub": "subtract", "div": "divide"}
NUMPY_NAMES |= {"mul": "multiply", "strong_mul": "multiply"}
PAD_MODES = {"zero": "constant", "periodic": "wrap", "clamp": "edge", "reflect": "reflect"}
BOUNDARIES = [*PAD_MODES, "interior"]


def check_gradient(f, objective, pipeline=PIPELINE):
    """Compares the value with the model's, and each gradient with a central difference."""
    value, *gradients = f.gradient(objective, pipeline)
    assert np.isfinite(value)
    assert_allclose(value, f.run(objective), rtol=1e-11, atol=1e-12)
    for (index, kind), gradient in zip(f.variables, gradients, strict=True):
        step = 1e-6 * f.random(gradient.shape, kind)
        ends = []
        for sign in (1, -1):
            arrays = list(f.arrays)
            arrays[index] = np.asarray(arrays[index] + sign * step)
            ends.append(f.run(objective, arrays=arrays).real)
        slope = np.vdot(gradient, step).real
        assert_allclose(slope, (ends[0] - ends[1]) / 2, rtol=1e-5, atol=1e-13 * (1 + abs(value)))


@pytest.mark.parametrize(("name", "kind", "count"), POINTWISE)
def test_pointwise_value_and_derivative(name, kind, count):
    f = Function()
    arrays = [f.random(GRID, kind) for _ in range(count)]
    if kind == REAL:
        low = {"acosh": 1.1, "log": 0.1, "sqrt": 0.1, "pow": 0.1}.get(name, -0.9)
        arrays = [f.rng.uniform(low, low + 1.8, GRID) for _ in range(count)]
    y = f.op(name, *(f.argument(kind, array=array) for array in arrays))
    expected = getattr(np, NUMPY_NAMES.get(name, name))(*arrays)
    assert_allclose(f.run(y), expected, rtol=1e-13)
    assert_allclose(f.run(y, PIPELINE), expected, rtol=1e-13)
    check_gradient(f, f.op("dot", y, f.argument(y.kind, fixed=True)))


@pytest.mark.parametrize("name", ["sqrt", "log", "sign"])
def test_complex_functions_at_zero_on_the_cut_and_far_out(name):
    points = np.array([0, -4, complex(-4, -0.0), 9, -1 + 1e-20j, 1e300 - 1e300j, 1e-300j])
    f = Function()
    y = f.op(name, f.argument(COMPLEX, array=points))
    with np.errstate(divide="ignore"):
        expected = getattr(np, name)(points)
    for part in (np.real, np.imag):
        assert_allclose(part(f.run(y, PIPELINE)), part(expected), rtol=1e-14, atol=1e-39)


@pytest.mark.parametrize("centered", [False, True])
def test_transform_matches_numpy(centered):
    f = Function()
    z, axes = f.argument(COMPLEX, (5, 3, 6)), (0, 2)
    before, after = (np.fft.ifftshift, np.fft.fftshift) if centered else (lambda x, _: x,) * 2
    for ours, theirs in ((f.ft, np.fft.fftn), (f.ift, np.fft.ifftn)):
        expected = after(theirs(before(f.arrays[0], axes), axes=axes, norm="ortho"), axes)
        assert_allclose(f.run(ours(z, axes, centered)), expected, atol=1e-14)


def tap(array, offsets, boundaries):
    for axis, (offset, boundary) in enumerate(zip(offsets, boundaries, strict=True), 1):
        widths = [(9, 9) if other == axis else (0, 0) for other in range(array.ndim)]
        options = {"mode": PAD_MODES[boundary]} if boundary in PAD_MODES else {}
        padded = np.pad(array, widths, **(options or {"constant_values": np.nan}))
        array = padded.take(np.arange(array.shape[axis]) + 9 + offset, axis)
    return array


@pytest.mark.parametrize("first", BOUNDARIES)
@pytest.mark.parametrize("second", BOUNDARIES)
def test_stencil_matches_numpy(first, second):
    for seed, (shape, reach) in enumerate([((2, 6, 7), 2), ((1, 2, 3), 8), ((2, 1, 4), 1)]):
        f = Function(seed)
        offsets, boundaries = f.rng.integers(-reach, reach + 1, (2, 2)), (first, second)
        y = f.stencil(f.argument(REAL, shape), offsets, boundaries)
        a, b = (tap(f.arrays[0].real, offset, boundaries) for offset in offsets)
        inside = np.ones(shape, bool)
        for axis in np.flatnonzero(np.array(boundaries) == "interior"):
            for offset in offsets[:, axis]:
                index = np.indices(shape)[axis + 1] + offset
                inside &= (index >= 0) & (index < shape[axis + 1])
        expected = np.where(inside, a - b, 0)
        assert_allclose(f.run(y), expected)
        assert_allclose(f.run(y, "cel-expand"), expected)


@pytest.mark.parametrize(
    "axes", [([], []), ([2], [1]), ([0], [2]), ([1, 0], [0, 2]), ([0, 1, 2], [2, 0, 1])]
)
def test_contraction_matches_numpy(axes):
    f = Function()
    y = f.contract(f.argument(COMPLEX, (2, 3, 4)), f.argument(COMPLEX, (3, 4, 2)), axes)
    for pipeline in ("", "cel-expand"):
        assert_allclose(f.run(y, pipeline), np.tensordot(*f.arrays, axes))


LINEAR = {
    "ft": lambda f, z: f.ft(z, (0, 1, 2)),
    "centered ift": lambda f, z: f.ift(z, (1, 2), True),
    "conj": lambda f, z: f.op("conj", z),
    "parts": lambda f, z: f.op("complex", f.op("imag", z), f.op("neg", f.op("real", z))),
    "convert": lambda f, z: f.convert(f.op("real", z)),
    "project": lambda f, z: f.op("project", f.argument(MASK, z.shape), z),
    "mul": lambda f, z: f.op("mul", f.argument(COMPLEX, z.shape, fixed=True), z),
    "broadcast": lambda f, z: f.view("broadcast", z, (3, 2, 17, 19), axes=[0, 2, 3]),
    "stretch": lambda f, z: f.view(
        "broadcast", f.view("reshape", z, (3, 1, 323)), (3, 2, 323), axes=[0, 1, 2]
    ),
    "reduce": lambda f, z: f.view("reduce", z, (17,), axes=[0, 2]),
    "transpose": lambda f, z: f.view("transpose", z, (17, 19, 3), axes=[1, 2, 0]),
    "slice": lambda f, z: f.view("slice", z, (2, 5, 9), starts=[1, 16, 0], strides=[1, -3, 2]),
    "pad": lambda f, z: f.view("pad", z, (8, 20, 19), starts=[1, 2, 18], strides=[3, 1, -1]),
    "roll": lambda f, z: f.roll(z, (1, -20, 5)),
    "gather": lambda f, z: f.gather(z, f.rng.permutation(6 * 17).reshape(2, -1) % 17, 1),
    "concat": lambda f, z: f.concat(z, f.op("neg", z), 1),
    "contract": lambda f, z: f.contract(z, f.argument(COMPLEX, (2, 17), fixed=True), ([1], [1])),
} | {name: lambda f, z, b=name: f.stencil(z, [(2, -1), (-1, 3)], (b, b)) for name in BOUNDARIES}


@pytest.mark.parametrize("name", LINEAR)
def test_adjoint_passes_the_inner_product_test(name):
    f = Function()
    y = LINEAR[name](f, f.argument(COMPLEX, (3, 17, 19)))
    objective = f.op("dot", y, f.argument(y.kind, y.shape, fixed=True))
    value, adjoint = f.gradient(objective, "cel-expand,cel-differentiate,cel-extract-gradient")
    assert_allclose(np.vdot(f.arrays[0], adjoint).real, value, rtol=1e-12)


def grow(f, fields):
    """Builds a random smooth function of earlier fields, of the same shape."""
    rng = f.rng
    x = fields[-1 - min(rng.geometric(0.5) - 1, len(fields) - 1)]
    y = rng.choice([field for field in fields if field.kind == x.kind])
    z = x if x.kind == COMPLEX else f.convert(x)
    axes = [[0], [1], [0, 1]][rng.integers(3)]

    def stretched(kind):
        shape = [(3, 1), (1, 4), (1, 1)][rng.integers(3)]
        return f.view("broadcast", f.argument(kind, shape, fixed=True), GRID, axes=[0, 1])

    def cropped():
        window = {"starts": [2, rng.integers(2)], "strides": [-1, 2]}
        return f.view("pad", f.view("slice", x, (2, 2), **window), GRID, **window)

    def summed():
        return f.view("broadcast", f.view("reduce", x, (4,), axes=[0]), GRID, axes=[1])

    steps = [
        lambda: f.op(rng.choice(["add", "sub", "mul"]), x, y),
        lambda: f.op(rng.choice(["add", "sub"]), x, f.argument(x.kind, fixed=True)),
        lambda: f.op(rng.choice(["add", "sub", "mul"]), rng.choice([0, 1, -1, 0.5]), x),
        lambda: f.op("mul", stretched(x.kind), x),
        lambda: f.op("mul", z, 1j),
        lambda: f.op(rng.choice(["neg", "conj", "real", "imag"]), z),
        lambda: f.op("exp", f.op("mul", 1j, f.convert(f.op("tanh", f.op("real", z))))),
        lambda: f.op("sqrt", f.op("add", f.op("pow", f.op("abs", x), 2), 0.1)),
        lambda: f.op("div", x, f.op("exp", stretched(x.kind))),
        lambda: f.op("project", stretched(MASK), x),
        lambda: f.op("where", f.argument(MASK), x, y),
        lambda: f.ft(z, axes, rng.integers(2)),
        lambda: f.ift(z, axes, rng.integers(2)),
        lambda: f.roll(x, rng.integers(-5, 5, 2)),
        lambda: f.stencil(x, rng.integers(-1, 2, (2, 2)), rng.choice(BOUNDARIES, 2), "mul"),
        cropped,
        summed,
    ]
    return steps[rng.integers(len(steps))]()


@pytest.mark.parametrize("seed", range(40))
def test_random_program(seed):
    f = Function(seed)
    fields = [f.argument(REAL), f.argument(COMPLEX)]
    for _ in range(14):
        fields.append(grow(f, fields))
    objective = f.op("dot", fields[-1], fields[-1])
    for field in fields[-5:-1]:
        objective = f.op("add", objective, f.op("dot", field, f.argument(field.kind, fixed=True)))
    check_gradient(f, objective)


@pytest.mark.parametrize("seed", range(30))
def test_random_residual_keeps_its_value_when_split_and_hoisted(seed):
    f = Function(seed)
    rng = f.rng
    r = (f.ft, f.ift)[seed % 2](f.argument(COMPLEX, (3, 5)), (0, 1), seed // 2 % 2)
    for name in rng.choice(["project", "project", "mul", "add", "sub", "div"], 5):
        shape = r.shape if name in ("add", "sub") else [(3, 1), (3, 1), (1, 1), (1, 5)][seed % 4]
        small = f.argument(MASK if name == "project" else COMPLEX, shape, fixed=True)
        other = f.view("broadcast", small, r.shape, axes=[0, 1])
        first = name == "project" or (name != "div" and rng.integers(2))
        r = f.op(name, other, r) if first else f.op(name, r, other)
    check_gradient(f, f.op("dot", r, r))


def norm(f, x):
    return f.op("sqrt", f.op("dot", x, x))


def isotropic_variation(f, x):
    a, b = (f.stencil(x, [offset, (0, 0)], ["clamp"] * 2) for offset in ((1, 0), (0, 1)))
    return f.op("sqrt", f.op("add", f.op("mul", a, a), f.op("mul", b, b)))


def below(f, x, bound):
    return f.op("compare lt", x, bound)


def dropped_line(f, x):
    """The first row is NaN, and stays so through a transform until a mask drops it."""
    weight = f.argument(array=[[np.nan] * 2, [1, 1]], fixed=True)
    mask = f.view("broadcast", f.argument(MASK, array=[0, 1]), (2, 2), axes=[0])
    return f.op("real", f.op("project", mask, f.ft(f.convert(f.op("mul", weight, x)), [1])))


KINKS = [
    (lambda f, x: f.op("pow", norm(f, f.op("sub", x, 1)), 2), [1, 1], [0, 0]),
    (norm, [0, 0], [0, 0]),
    (norm, [3, 4], [0.6, 0.8]),
    (norm, [1e-200, 0], [0, 0]),
    (isotropic_variation, np.ones(GRID), np.zeros(GRID)),
    (lambda f, x: f.op("sqrt", x), [0, 4], [np.inf, 0.25]),
    (lambda f, x: f.op("where", below(f, x, 1), x, f.op("sqrt", x)), [0, 4], [1, 0.25]),
    (
        lambda f, x: f.op("where", below(f, x, 0.5), 0, f.op("mul", x, f.op("log", x))),
        [-1, 0, 1],
        [0, 0, 1],
    ),
    (lambda f, x: f.op("where", below(f, x, 9), f.op("exp", x), x), [0, 1e4], [1, 1]),
    (lambda f, x: f.view("slice", f.op("log", x), (1,), starts=[1], strides=[1]), [0, 2], [0, 0.5]),
    (dropped_line, np.ones((2, 2)), [[0, 0], [2**0.5, 0]]),
    (lambda f, x: f.op("abs", x), [-2, 0, 2], [-1, 0, 1]),
    (lambda f, x: f.op("abs", x), [0, 3 + 4j], [0, 0.6 + 0.8j]),
    (lambda f, x: f.op("angle", x), [0, 2j], [0, -0.5]),
    (lambda f, x: f.op("pow", f.op("abs", x), 2), [1 + 2j], [2 + 4j]),
    (lambda f, x: f.op("pow", f.op("abs", x), 1.5), [0, 4], [0, 3]),
    (lambda f, x: f.op("maximum", x, 1), [0, 1, 2], [0, 0.5, 1]),
    (lambda f, x: f.op("minimum", x, 1), [0, 1, 2], [1, 0.5, 0]),
    (lambda f, x: f.op("pow", f.op("abs", f.ft(f.convert(x), [0])), 2), [1, 2, 3], [2, 4, 6]),
    (lambda f, x: f.constant(3, x), [1, 2], [0, 0]),
]


@pytest.mark.parametrize(("model", "point", "expected"), KINKS)
def test_gradient_at_kinks_and_under_masks(model, point, expected):
    f = Function()
    x = f.argument(COMPLEX if np.iscomplexobj(point) else REAL, array=point)
    assert_allclose(
        f.gradient(f.sum(model(f, x)))[1].view(float),
        np.array(expected, complex).view(float),
        atol=1e-15,
    )


def test_deep_shared_model_grows_linearly():
    f = Function()
    y = f.argument(REAL, (2,))
    for _ in range(2500):
        y = f.op("add", f.op("sin", y), f.op("mul", f.op("cos", y), y))
    assert len(f.ops_after(f.sum(y), PIPELINE, objective=True)) < 3 * len(f.lines)


def test_model_past_the_op_limit_is_refused():
    f = Function()
    y = f.argument(REAL, ())
    f.lines = [f"%{i} = cel.neg %a0 : {y.type}" for i in range(100_001)]
    with pytest.raises(ValueError, match="the limit is 100000 ops"):
        f.run(y, "cel-check-model")

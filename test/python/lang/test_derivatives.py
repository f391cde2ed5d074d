"""Derivatives as expressions: grad, jvp, vjp, adjoint, hvp and gauss_newton."""

import numpy as np
import pytest

import cel
from cel._testing import interpret, interpret_value_and_grad
from support import assert_close, random

SHAPE = (4, 5)
Z, V, U, W = (random(SHAPE, complex, seed) for seed in range(4))
MASK = random(SHAPE, seed=5) > 0
z = cel.variable("z", SHAPE, complex)
x = cel.variable("x", 3)
X, D = np.array([0.3, -1.2, 2.0]), np.array([1.0, 2.0, -0.5])


def residual(z):
    blurred = cel.stencil(lambda u: u[0, 1] * cel.conj(u[-1, 0]) + u, z, boundary="reflect")
    return MASK * cel.ft(W * blurred) + cel.exp(0.3 * z) * abs(z) + cel.sin(z.real)


def central(y, direction, step=1e-6):
    up, down = (interpret(y, z=Z + h * direction) for h in (step, -step))
    return (up - down) / (2 * step)


def test_products_of_a_complex_model(backend):
    r = residual(z)
    f = cel.norm2(r)
    fields = [cel.grad(f, z), cel.jvp(r, z, V), cel.vjp(r, z, U), cel.hvp(f, z, V)]
    fields += [cel.gauss_newton(r, z, V), cel.jvp(r, z, W)]
    gradient, jv, ju, hv, gn, jw = backend.evaluate(fields, z=Z)
    assert_close(gradient, interpret_value_and_grad(f, z=Z)[1]["z"])
    assert_close(jv, central(r, V), 1e-8)
    assert_close(np.vdot(ju, V).real, np.vdot(U, jv).real)
    assert_close(hv, central(fields[0], V), 1e-8)
    assert_close(np.vdot(gn, W).real, np.vdot(jv, jw).real)


def test_derivatives_inside_an_objective(backend):
    r = residual(z)
    f = cel.norm2(cel.grad(cel.norm2(r), z)) + cel.norm2(cel.jvp(r, z, z) - cel.vjp(r, z, r))
    _, gradient = backend.value_and_grad(f, z=Z)
    assert_close(np.vdot(gradient["z"], V).real, central(f, V), 1e-7)


def test_fourth_derivative(backend):
    y = cel.sin(2 * x) + x**5
    for _ in range(4):
        y = cel.grad(y.sum(), x)
    assert_close(backend.evaluate(y, x=X), 16 * np.sin(2 * X) + 120 * X)


@pytest.mark.parametrize(
    "model",
    [
        lambda z: (abs(z) ** 2).sum(),
        lambda z: cel.norm(z) ** 2,
        cel.norm2,
        lambda z: 2 * cel.penalties.huber(z),
    ],
)
def test_hessian_of_a_square_at_zero(model):
    assert_close(interpret(cel.hvp(model(z), z, V), z=0 * Z), 2 * V)


def test_untaken_branch_adds_nothing_at_any_order():
    y = cel.where(x < 1, x**2, cel.sqrt(x))
    jv, hv = interpret([cel.jvp(y, x, 1), cel.hvp(y.sum(), x, 1)], x=[0, -1, 4])
    assert jv.tolist() == [0, -2, 0.25]
    assert hv.tolist() == [2, 2, -1 / 32]


def test_inner_derivative_does_not_capture_the_outer():
    """d/dx (x d/dy (x + y)) is 1, also where y = x."""
    outer = cel.grad(lambda x: x * cel.grad(lambda y: x + y, x), 1.0)
    assert interpret(outer) == 1


def test_derivative_in_a_computed_field():
    y = -x
    f = cel.norm2(-y) + x.sum()
    alone, (of_x, of_y) = cel.grad(f, y), cel.grad(f, (x, y))
    assert_close(interpret([alone, of_y, of_x], x=X), [-2 * X, -2 * X, 2 * X + 1])


def test_derivative_in_a_parameter_and_in_an_unused_variable():
    weight = cel.parameter("weight", 2.0)
    f = weight**2 * cel.norm2(x)
    assert_close(interpret(cel.grad(f, weight), x=X), 4 * X @ X)
    assert not interpret(cel.grad(f, z), x=X, z=Z).any()


def test_minimize_an_objective_that_holds_derivatives():
    back = cel.adjoint(cel.cumsum(x), x)
    result = cel.minimize(cel.norm2(back(cel.grad(cel.norm2(x - X), x))), {"x": D})
    assert result.method == "cg"
    assert_close(result.x["x"], X, 1e-6)
    sparse = cel.minimize(cel.norm2(cel.grad(cel.norm2(x - X) / 2, x)) + abs(x).sum(), {"x": D})
    assert_close(sparse.x["x"], [0, -0.7, 1.5], 1e-5)


def test_mixed_precision(backend):
    single = cel.variable("single", 3, np.float32)
    gradient = cel.grad(cel.dot(single**2, x), single)
    assert_close(backend.evaluate(gradient, single=D, x=X), 2 * D * X)


FORMS = [
    "cel.jvp(x**2, x, D)",
    "cel.jvp(x**2, 'x', list(D))",
    "cel.jvp(x**2, {x: D})",
    "cel.jvp(x**2, {'x': D})",
    "cel.jvp(x**2, D)",
    "cel.jvp(x**2, x)(D)",
    "cel.jvp(x**2, [x], [D])",
    "cel.jvp((x, x**2), x, D)[1]",
    "cel.jvp(cel.square, x, D)",
    "cel.jvp(lambda a, b: a * b, (x, x), (D, D))",
    "cel.vjp(x**2, x, D)",
    "cel.vjp(x**2, D)",
    "cel.vjp(x**2)(D)",
    "cel.vjp((x**2, x), (x,), (D, 0))[0]",
    "cel.grad(cel.dot(x**2, D), x)",
    "cel.grad(cel.dot(x**2, D))['x']",
    "cel.grad(lambda a, b: cel.dot(a**2, b))(x, D)",
    "cel.hvp((x**3).sum() / 3, {'x': D})['x']",
    "cel.adjoint(lambda a: 2 * x * a, x, D)",
    "cel.gauss_newton(x**2, x, D) / (2 * x)",
]


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_call(form):
    assert_close(interpret(eval(form), x=X), 2 * X * D)


LINEAR = [
    "MASK * cel.ft(W * z, centered=True)",
    "cel.conj(z) / W - 2j * z.imag",
    "cel.where(MASK, z, 0) + cel.where(MASK, 0, z[::-1]) + sum([z, z**1])",
    "cel.stencil(lambda u: u[1, -2] - W * u, z, boundary=('interior', 'clamp'))",
    "cel.concatenate([z, cel.pad(z, ((1, 0), (0, 0)), 'wrap')]).T @ random(9)",
    "cel.dwt(cel.convolve(z, W[:2, :3]), 'db2')",
    "cel.grad(cel.norm2(W * z), z)",
    "cel.adjoint(W * z, z, cel.ft(z))",
]


@pytest.mark.parametrize("model", LINEAR)
def test_adjoint_passes_the_inner_product_test(model):
    y = eval(model)
    u = random(y.shape, complex, 7)
    back = interpret(cel.adjoint(y, z, u))
    assert_close(np.vdot(back, Z).real, np.vdot(u, interpret(y, z=Z)).real)


def test_adjoint_needs_no_value_for_its_input():
    small = cel.variable("small", 3, np.float32)
    back = cel.adjoint(cel.diff(small), small)
    for values in ({}, {"small": X}):
        result = cel.evaluate(back([1, 10]), **values)
        assert (result.dtype, result.tolist()) == (np.float32, [-1, -9, 10])
    assert list(cel.compile(cel.norm2(back(x[1:]))).value_and_grad(x=X)[1]) == ["x"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("cel.adjoint(cel.sin(x), x)", "needs a linear expression, but 'sin' here is nonlinear"),
        ("cel.adjoint(x * x, x, D)", "'mul' here is nonlinear"),
        ("cel.adjoint(1 / x, x, D)", "'div' here is nonlinear"),
        ("cel.adjoint((x > 0) * x, x, D)", "'compare' here is nonlinear"),
        ("cel.adjoint(2 * x - D, x, D)", "'sub' here brings in a fixed term, so it is affine"),
        ("cel.adjoint(cel.where(D > 0, x, 1), x, D)", "'where' here brings in a fixed term"),
        ("cel.adjoint(z, x, U)", "this one does not depend on its input"),
        ("cel.grad(x, x)", r"needs a real scalar, not a real field of shape \(3,\)"),
        ("cel.grad(z.sum(), z)", "needs a real scalar, not a complex field"),
        ("cel.grad(x.sum(), 'y')", "nothing named 'y'; its names are: 'x'"),
        ("cel.grad(x.sum(), 3)", "taken in an expression or a name, not int"),
        ("cel.grad(x[0] ** 2, x[0])", r"was not built from this x\[0\]"),
        ("cel.grad(x.sum(), x > 0)", "not in a mask"),
        ("cel.grad(x.sum(), x[None])", "in a broadcast; pass a function"),
        ("cel.grad(x.sum(), (x, 'x'))", "the same field twice"),
        ("cel.jvp(x, x, D[:2])", r"direction has shape \(2,\), but belongs to a field of shape"),
        ("cel.jvp(x, x, 1j * D)", "direction is complex, but belongs to a real field"),
        ("cel.jvp(x.sum() * z, D)", "has the variables 'x', 'z'; say which"),
        ("cel.vjp((x, x), x, D)", "a cotangent for each of 2 fields"),
        ("cel.jvp(cel.sin)", "needs its argument"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(cel.Error, match=f"^<string>:1:.*{message}"):
        eval(call)


@pytest.mark.parametrize("text", ["grad(sum(x), x)", "jvp(sin(x), x, x)", "adjoint(-x, x, x)"])
def test_formula(text):
    assert str(eval(text, {**vars(cel), "x": x})) == text

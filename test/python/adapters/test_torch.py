"""Derivatives of `to_torch`, against the same function written in PyTorch."""

import numpy as np
import pytest

import cel
from cel._adapters.maps import Call, Map
from support import assert_close, random

x, z = cel.variable("x", 3), cel.variable("z", 3, complex)
X = random(3)


def test_derivatives_of_derivatives_without_torch():
    objective = cel.compile(cel.parameter("w", 1.0) * cel.sum(x**4))
    objective.bind(w=2)
    call = Call(Map([objective._expression], [x]), objective, objective._bindings)
    assert_close(call([X])[0], 2 * np.sum(X**4))
    objective.bind(w=7)
    first = call.derivative((0,), (0,))
    assert_close(first([X, np.array(3.0)])[0], 24 * X**3)
    assert_close(first.derivative((0,))([X, np.array(3.0), X])[0], 72 * X**3)


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module", params=["objective", "field"])
def pair(request, torch):
    def model(m, x):
        y = m.sin(x) * x.sum() ** 2
        return y.sum() if request.param == "objective" else y

    return cel.to_torch(model(cel, x)).apply, lambda t: model(torch, t)


def penalised(torch, f, t):
    t = t.clone().requires_grad_()
    (slope,) = torch.autograd.grad(f(t).square().sum(), t, create_graph=True)
    return torch.autograd.grad(slope.square().sum(), t)[0]


def dual_gradient(torch, f, t):
    """Forward mode over a backward pass that records no graph."""
    ad = torch.autograd.forward_ad
    with ad.dual_level():
        dual = ad.make_dual(t.clone().requires_grad_(), 2 * t)
        return ad.unpack_dual(torch.autograd.grad(f(dual).sum(), dual)[0]).tangent


USES = [
    "F.grad(lambda t: f(t).sum())(t)",
    "F.vjp(f, t)[1](f(t))[0]",
    "F.jvp(f, (t,), (2 * t,))[1]",
    "F.jacrev(f)(t)",
    "F.jacfwd(f)(t)",
    "F.hessian(f)(t)",
    "F.jacrev(F.jacrev(f))(t)",
    "F.jacfwd(F.jacfwd(f))(t)",
    "F.jacrev(F.jacfwd(f))(t)",
    "F.jacfwd(F.hessian(f))(t)",
    "F.vmap(f, 1)(batch.T)",
    "F.vmap(F.vmap(f))(torch.stack([batch, -batch]))",
    "F.vmap(F.jacrev(f))(batch)",
    "F.grad(lambda b: F.vmap(f)(b).square().sum())(batch)",
    "torch.autograd.functional.hessian(lambda t: f(t).sum(), t)",
    "torch.autograd.functional.jvp(f, t, 2 * t)[1]",
    "penalised(torch, f, t)",
    "dual_gradient(torch, f, t)",
]


@pytest.mark.parametrize("use", USES)
def test_transforms(torch, pair, use):
    t = torch.tensor(X)
    scope = globals() | {"torch": torch, "F": torch.func, "t": t, "batch": torch.stack([t, 2 * t])}
    found, expected = (eval(use, scope | {"f": f}).detach().numpy() for f in pair)
    assert_close(found, expected)


@pytest.mark.parametrize("reduce", [cel.norm2, cel.ft])
def test_complex_and_several_inputs(torch, reduce):
    f = cel.to_torch(reduce(cel.exp(x * z) * z.conj()), ["z", "x"]).apply
    point = [torch.tensor(a, requires_grad=True) for a in (random(3, complex, 1), X)]
    assert torch.autograd.gradcheck(lambda z, x: f(z.conj(), x), point, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(f, point, check_fwd_over_rev=True, fast_mode=True)


def test_traces_that_would_freeze_the_result_are_refused(torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    t = torch.tensor(X)
    fit = cel.norm2(x - cel.parameter("p", X))
    for f in (cel.to_torch(x**3), cel.to_torch(fit, solve={"x0": np.zeros(3)})):
        with pytest.raises(cel.Error, match="cannot trace CEL"):
            make_fx(f.apply)(t)
    with pytest.raises(cel.Error, match="cannot trace CEL"):
        torch.func.linearize(cel.to_torch(x**3).apply, t)


def test_tensors_of_other_types(torch):
    f = cel.to_torch(cel.norm2(z * x)).apply
    for dtype in (torch.float32, torch.bfloat16):
        t = torch.tensor([1, 2, 0.5], dtype=dtype, requires_grad=True)
        f(t, t).backward()
        assert (t.grad.dtype, t.grad.tolist()) == (dtype, [4, 32, 0.5])
    with pytest.raises(cel.Error, match=r"test_torch.py.*'x' is real, but was given complex"):
        f(1j * t.float(), t)
    with pytest.raises(cel.Error, match="one tensor for each"):
        f(t)
    assert torch.vmap(f)(torch.ones(0, 3), torch.ones(0, 3)).shape == (0,)


def test_derivatives_belong_to_the_parameters_of_their_value(torch):
    data = np.ones(3)
    objective = cel.compile(cel.sum(cel.parameter("p", data) * x**3))
    f, t = cel.to_torch(objective).apply, torch.tensor(X, requires_grad=True)

    def curvature(loss):
        (slope,) = torch.autograd.grad(loss, t, create_graph=True)
        return torch.autograd.grad(slope.sum(), t)[0].numpy()

    loss = f(t)
    objective.bind(p=10 * data)
    assert_close(curvature(loss + f(t)), 66 * X)
    objective.bind(p=data)
    loss = f(t)
    data *= 2
    objective.bind(p=data)
    with pytest.raises(cel.Error, match="'p' was changed in place"):
        curvature(loss)


def test_inside_a_compiled_function(torch):
    f, t = cel.to_torch(cel.sum(x**3)).apply, torch.tensor(X, requires_grad=True)
    torch.compile(lambda t: f(2 * t) + 1, backend="eager")(t).backward()
    assert_close(t.grad.numpy(), 24 * X**2)

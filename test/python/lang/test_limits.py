"""Very large expressions: nothing recurses, nothing grows faster than they do, and limits hold."""

import gc
import weakref

import numpy as np
import pytest

import cel
from cel import _testing
from cel._core import expression
from support import assert_close

x = cel.variable("x", 3)
START = np.array([0.1, 0.5, 0.9])


def chain(m, x, ops):
    y = x
    for _ in range(ops // 4):
        y = 0.5 * m.sin(y) + x
    return y.sum()


def shared(m, x, ops):
    y = x
    for _ in range(ops // 4):
        y = m.sin(y) + m.cos(y) * y
    return (y * x).sum()


def terms(m, x, ops):
    return sum(((x - i) ** 2).sum() for i in range(ops // 6))


@pytest.mark.parametrize("model", [chain, shared, terms])
def test_ten_thousand_ops(model):
    f = model(cel, x, 10_000)
    assert len(repr(f)) < 1000
    assert 9_900 < f.to_dot().count("label") < 10_100
    value, gradient = _testing.interpret_value_and_grad(f, x=START)
    stepped = model(np, START + 1e-20j, 10_000)
    assert_close(value, stepped.real)
    assert_close(gradient["x"].sum(), stepped.imag * 1e20, 1e-9)

    gone = weakref.ref(f)
    del f
    gc.collect()
    assert gone() is None


def test_a_long_model_is_cut_into_kernels():
    """LLVM takes more than linear time in the size of one."""
    wide = cel.variable("wide", 64)
    text = str(cel.ir.emit(shared(cel, wide, 1200)).run("cel-gradient-pipeline", "plan-pipeline"))
    assert (
        max(kernel.count("\n") for kernel in text.split("func.func")) < len(text.splitlines()) / 2
    )


def test_nested_derivatives_past_the_limit_are_refused():
    y = cel.exp(cel.sin(x)) * x
    for _ in range(40):
        y = cel.jvp(y, x, x)
    with pytest.raises(cel.Error, match="derivatives make the model too large; the limit is"):
        cel.evaluate(y, x=START)


def test_an_expression_far_past_the_limit_is_refused_as_it_is_built(monkeypatch):
    """The terms share a large base, and each has a stencil's body and some waste beside it."""
    walks, walk = [], expression.topological
    monkeypatch.setattr(expression, "topological", lambda roots: walks.append(1) or walk(roots))
    base = total = shared(cel, x, 20_000) * x
    with pytest.raises(cel.Error, match=r"test_limits.py:\d+:\d+: .* at most 100,000 operations"):
        for count in range(1000):  # noqa: B007
            total = total + cel.stencil(lambda u: chain_of(u, 200), base)
            cel.cos(total)
    assert 80_000 < 200 * count < 130_000 and len(walks) < 4


def chain_of(y, ops):
    for _ in range(ops):
        y = -y
    return y

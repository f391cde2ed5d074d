"""How the time to build, differentiate and compile a model grows with its size."""

import os
import time

import numpy as np

import cel
from rows import Quantity, Row, Run


def chain(m, x, ops: int):
    y = x
    for _ in range(ops // 4):
        y = 0.5 * m.sin(y) + x
    return y.sum()


def shared(m, x, ops: int):
    y = x
    for _ in range(ops // 4):
        y = m.sin(y) + m.cos(y) * y
    return (y * x).sum()


def terms(m, x, ops: int):
    return sum(((x - i) ** 2).sum() for i in range(ops // 6))


MODELS = {model.__name__: model for model in (chain, shared, terms)}


def rows(quick: bool) -> list[Row]:
    ops = 1000 if quick else 10_000
    table = []
    for name in MODELS:
        large, small = (Run("suites.language:cel_large", (name, n)) for n in (ops, ops // 4))
        for step, key in (("differentiate", "seconds"), ("compile", "compile_seconds")):
            per_op = Quantity((large,), key, 1 / 4), Quantity((small,), key)
            label = f"per op, {ops:,} / {ops // 4:,}"
            table.append(Row(f"ops/{name}-{step}", label, *per_op, False, 1.5))
    return table


def cel_large(name: str, ops: int, threads: int) -> dict[str, float]:
    """Both times include building the expression. The check is by a complex step."""
    os.environ["CEL_CACHE_DIR"] = ""
    x, point = cel.variable("x", 64), np.linspace(0.1, 0.9, 64)
    cel.compile(MODELS[name](cel, x, 12), threads=threads)

    start = time.perf_counter()
    f = MODELS[name](cel, x, ops)
    built = time.perf_counter()
    value, gradient = cel.compile(f, threads=threads).value_and_grad(x=point)
    compiled = time.perf_counter()
    cel.ir.emit(f).run("cel-gradient-pipeline")
    differentiate = time.perf_counter() - compiled + built - start

    stepped = MODELS[name](np, point + 1e-20j, ops)
    np.testing.assert_allclose([value, gradient["x"].sum()], [stepped.real, stepped.imag * 1e20])
    return {"seconds": differentiate, "compile_seconds": compiled - start}

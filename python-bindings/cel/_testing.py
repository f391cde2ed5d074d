"""Hooks for tests and benchmarks: the MLIR text, the interpreter, and compiler options."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._compile.devices import read_device
from ._compile.objective import Objective
from ._compile.program import emit_fields, emit_objective
from ._core.arrays import Array, empty
from ._core.emit import Module, with_bodies
from ._core.expression import Expression, topological
from ._core.leaves import field
from ._core.native import native
from ._lang.derivatives import EXPAND

Fields = Expression | Sequence[Expression]


def mlir(f: Fields, *, objective: bool = True) -> str:
    """What `cel.compile`, or with `objective=False` `cel.evaluate`, hands to the compiler."""
    return (emit_objective(f) if objective else emit_fields(f))[0].text  # type: ignore[arg-type]


def streams(f: Expression, *, cores: int | None, machine: str = "") -> str:
    """The objective as AVOps; with no `cores`, not yet scheduled.

    `machine` has the options of `--cel-set-target`, whose default is a CPU with AVX-512.
    """
    schedule = f",avop-schedule{{cores={cores}}}" if cores else ""
    passes = f"cel-set-target{{{machine}}},cel-gradient-pipeline,plan-pipeline,avop-map-memory"
    return native(_native.run_passes, mlir(f), passes + schedule)


class Event(NamedTuple):
    kernel: str
    thread: int
    seconds: float


def trace(objective: Objective, /, **variables: ArrayLike) -> list[Event]:
    """Each operation of one call, in stream order."""
    module = objective._module
    results = [empty(slot.shape, slot.dtype) for slot in module.results]
    rows = native(objective._program.trace, module.arguments(variables), results)
    return [Event(*row) for row in rows]


def _interpret(
    module: Module, parameters: dict[str, Array], variables: dict[str, Any], pipeline: str
) -> list[Array]:
    arguments = [*module.arguments(variables), *parameters.values()]
    wide = [array.astype(np.complex128) for array in arguments]
    results = native(_native.interpret, module.text, wide, pipeline)
    return [
        {"c": result, "f": result.real, "b": result != 0}[slot.dtype.kind].reshape(slot.shape)
        for result, slot in zip(results, module.results, strict=True)
    ]


def interpret(f: Fields, /, **variables: ArrayLike) -> Array | tuple[Array, ...]:
    """`cel.evaluate` on the interpreter. It rounds inputs to the model's type, and no more."""
    module, parameters = emit_fields(f)
    roots = [field(x) for x in f] if isinstance(f, Sequence) else [field(f)]
    derived = any(x._op in ("jvp", "vjp", "watch") for x in with_bodies(topological(roots)))
    results = _interpret(module, parameters, variables, EXPAND if derived else "")
    return tuple(results) if isinstance(f, tuple | list) else results[0]


def interpret_value_and_grad(
    f: Expression, /, **variables: ArrayLike
) -> tuple[float, dict[str, Array]]:
    module, parameters = emit_objective(f)
    value, *gradients = _interpret(module, parameters, variables, "cel-gradient-pipeline")
    return float(value), dict(zip(module.variables, gradients, strict=True))


def evaluate(
    fields: Sequence[Expression],
    variables: dict[str, ArrayLike],
    *,
    device: str = "cpu",
    threads: int | None = None,
    cpu: str = "",
    plan: bool = True,
) -> list[Array]:
    """`cel.evaluate` with the options of `Objective`."""
    module, parameters = emit_fields(fields)
    place = read_device(device)
    program = place.load(module, place.fit_all(module.parameters, parameters), threads, cpu, plan)
    return place.run(module, program, variables)

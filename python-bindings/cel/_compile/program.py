"""From expressions to results: emitting MLIR, and running the program that a device has loaded."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._core.arrays import Array, empty, integer
from .._core.emit import Module, emit
from .._core.errors import error
from .._core.expression import Expression, Kind, Operand
from .._core.leaves import field
from .._core.native import native
from .rules import Rules, attach

if TYPE_CHECKING:
    from .._native import Program

MAX_THREADS = 1024


def emit_objective(
    f: Expression, *, double: bool = False, rules: Rules = None, fit: bool = True
) -> tuple[Module, dict[str, Array]]:
    if not isinstance(f, Expression):
        raise error(f"an objective must be an expression, not {type(f).__name__}")
    if f.shape:
        raise error(f"an objective must be a scalar, not shape {f.shape}; use cel.norm2 or cel.sum")
    if f._kind is not Kind.REAL:
        raise error(f"an objective must be real, not {f._kind}; use cel.norm2, cel.abs or cel.real")
    module, parameters = emit([f], objective=True, double=double, fit=fit)
    module = attach(module, rules)
    if not module.variables:
        raise error("the objective depends on no variable")
    return module, parameters


def emit_fields(
    f: Operand | Sequence[Operand], fit: bool = True
) -> tuple[Module, dict[str, Array]]:
    roots = [field(x) for x in f] if isinstance(f, tuple | list) else [field(f)]  # type: ignore[arg-type]
    if not roots:
        raise error("there is nothing to evaluate")
    return emit(roots, objective=False, fit=fit)


def thread_count(threads: int | None) -> int:
    from .. import _native

    count = _native.default_threads() if threads is None else integer(threads, "threads", 1)
    if threads is not None and count > MAX_THREADS:
        raise error(f"threads must be at most {MAX_THREADS}, not {count}")
    return count


def run(module: Module, program: "Program", arguments: list[Array]) -> list[Array]:
    results = [empty(slot.shape, slot.dtype) for slot in module.results]
    native(program.run, arguments, results)
    return results

"""The functions of `cel.ir`."""

import re
from collections.abc import Sequence

from .._core.errors import error
from .._core.expression import Expression, Kind, topological
from .._core.native import native
from .program import emit_fields, emit_objective


class Module:
    """Verified IR, which never changes. `str` prints it."""

    __module__ = "cel.ir"

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise error(f"expected MLIR text, not {type(text).__name__}")
        # Passes read the text as it came, so that their errors point into it.
        self._source = text
        self._printed = _run(text, "")

    def run(self, *passes: str) -> "Module":
        """The module after the passes, each one a name or a pipeline such as "cse,canonicalize"."""
        for entry in passes:
            if not isinstance(entry, str):
                raise error(f"a pass is a name or a pipeline, not {type(entry).__name__}")
        result = object.__new__(Module)
        result._source = result._printed = _run(self._source, ",".join(map(_unwrap, passes)))
        return result

    def __str__(self) -> str:
        return self._printed

    def __repr__(self) -> str:
        return f"<cel.ir.Module of {len(self._printed.splitlines())} lines>"


def _unwrap(pipeline: str) -> str:
    """`--pass-pipeline` names the module, which here would mean one inside it."""
    wrapped = re.fullmatch(r"builtin\.module\((.*)\)", pipeline.strip(), re.DOTALL)
    return wrapped[1] if wrapped else pipeline.strip().removeprefix("--")


def _run(text: str, pipeline: str) -> str:
    from .. import _native

    return native(_native.run_passes, text, pipeline)


def parse(text: str) -> Module:
    """Parses and verifies MLIR text."""
    return Module(text)


def emit(f: Expression | Sequence[Expression], *, objective: bool | None = None) -> Module:
    """The IR of an objective or of fields. By default, a real scalar of variables is the first."""
    if objective is None:
        scalar = isinstance(f, Expression) and not f.shape and f._kind is Kind.REAL
        objective = scalar and any(x._op == "variable" for x in topological([f]))  # type: ignore[list-item]
    return Module((emit_objective(f) if objective else emit_fields(f))[0].text)  # type: ignore[arg-type]


def run_passes(module: Module | str, *passes: str) -> Module:
    """`module.run(*passes)`, for a module or its text."""
    return (module if isinstance(module, Module) else Module(module)).run(*passes)

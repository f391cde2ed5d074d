"""The .py and .mlir models of `cel solve`."""

import contextlib
import inspect
import os
import runpy
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._compile.data_file import map_data
from .._compile.devices import CPU, Device
from .._compile.objective import Objective
from .._compile.parts import PARAMETER, VARIABLE, Parts, slots
from .._compile.program import emit_objective
from .._core.emit import Module
from .._core.errors import Error, error, without_place
from .._core.expression import Expression, R, topological
from .._core.native import native
from .._core.stored import Source
from .._io.files import guarded
from .solve_values import Given, read_values

if TYPE_CHECKING:
    from .._mpi import Ranks

_NAMES = ("model", "objective", "f")


def _share(module: Module, sources: Mapping[str, Source], ranks: "Ranks") -> tuple[Module, Parts]:
    from .._mpi import SharedParts

    parts = SharedParts(module, sources, ranks)
    return parts.module, parts


def read_python(
    model: Path, data: dict[str, Given], ranks: "Ranks | None", device: Device | None
) -> tuple[Module, Parts]:
    """Takes out of `data` what the model's function has as arguments."""
    sys.path.insert(0, str(model.resolve().parent))  # As for a script, neighbours can be imported.
    f = _run_script(model)
    if callable(f) and not isinstance(f, Objective):
        signature = inspect.signature(f)
        open_ended = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
        taken = [name for name in data if open_ended or name in signature.parameters]
        arguments = {name: data.pop(name) for name in taken}
        try:
            signature.bind(**arguments)
        except TypeError as cause:
            raise error(f"{model}: --bind must give the arguments of model: {cause}") from None
        f = _call(model, f, arguments, lazily=bool(ranks))
    if isinstance(f, Objective):
        if type(f) is not Objective:
            raise error(f"{model}: must not give cel.compile a comm; use --distributed instead")
        if ranks and f._device.is_gpu:
            raise error(f"{model}: is compiled for {f.device}, but --distributed is for the CPU")
        if ranks:
            return _share(f._module, f._parts.parameters, ranks)
        if device is None or device.name == f.device:
            return f._module, f._parts
        return f._module, Parts.of(f._module, f._parts.parameters, device)
    if not isinstance(f, Expression):
        raise error(f"{model}: model must return an expression, not {type(f).__name__}")
    module, parameters = emit_objective(f, fit=False)
    if ranks:
        return _share(module, parameters, ranks)
    return module, Parts.of(module, parameters, device or CPU)


def _run_script(model: Path) -> Any:
    """Its objective, or the function that builds one."""
    names = _run_users(model, lambda: runpy.run_path(str(model)))
    f = next((names[name] for name in _NAMES if name in names), None)
    if f is None:
        raise error(
            f"{model}: must define a function named model that returns the objective, "
            "or else name the objective itself `objective` or `f`"
        )
    return f


def _call(
    model: Path, function: Callable[..., Any], arguments: dict[str, Given], lazily: bool
) -> Any:
    """MATLAB's rows and columns stay as they are, unless the model expects plain vectors."""
    has_vectors = any(given.is_vector for given in arguments.values())

    def with_plain_vectors() -> Any:
        # The first call may have changed its arguments in place, or the script's own variables.
        fresh = read_values([(k, given.text) for k, given in arguments.items()], "--bind", lazily)
        values = {k: np.ravel(x.value) if x.is_vector else x.value for k, x in fresh.items()}
        again = _run_script(model)
        return _run_users(model, lambda: again(**values))

    try:
        f = _run_users(model, lambda: function(**{k: x.value for k, x in arguments.items()}))
    except Error as cause:
        if has_vectors:
            with contextlib.suppress(Error):
                return with_plain_vectors()
        raise cause from None
    if has_vectors and (signs := _count_mistaken_shapes(f)):
        with contextlib.suppress(Error):
            flat = with_plain_vectors()
            if _count_mistaken_shapes(flat) < signs:
                return flat
    return f


def _count_mistaken_shapes(f: object) -> int:
    """Where (n, 1) and (n,) broadcast to a square, or a variable has a row's `len` of 1."""
    count = 0
    for node in topological([f] if isinstance(f, Expression) else []):
        stretched = {x._operands[0].shape for x in node._operands if x._op == "broadcast"}
        count += any(len(shape) == 1 and (*shape, 1) in stretched for shape in stretched)
        count += node._op == "variable" and node.shape == (1,)
    return count


def read_mlir(
    model: Path, data: dict[str, Given], ranks: "Ranks | None", method: str, device: Device
) -> tuple[Module, Parts]:
    """Parameters default to those in the .data file that `export` writes beside a model."""
    from .. import _native

    text = guarded(model, "read", lambda: model.read_text("utf-8-sig"))
    stored = model.with_suffix(".data")
    try:
        # Each op then carries its line in the model, whichever pass has an error to report.
        text = native(_native.relocate, text, os.fsencode(model), lambda file: file)
        variables, parameters = slots(text, VARIABLE), slots(text, PARAMETER)
        parts = Parts(text, {}, device=device)
        main = parts.solver(method).main
        if not ranks:  # No one rank may have room for the whole program.
            parts.program(main)
    except Error as cause:
        if cause._file == str(model):
            raise
        raise error(f"{model}: {without_place(cause)}") from None
    if stored.is_file() and not ranks:
        parts.load_data(str(stored))
    missing = [name for name in parameters if name not in data]
    sources: Mapping[str, Source] = (
        guarded(stored, "read", lambda: map_data(stored)) if ranks and stored.is_file() else {}
    )
    if ranks:
        sources = {k: slot.check(sources[k]) for k, slot in parameters.items() if k in sources}
        missing = [name for name in missing if name not in sources]
    if missing and (ranks or not stored.is_file()):
        raise error(f"{model}: --bind must give the parameters {', '.join(map(repr, missing))}")
    module = Module(text, variables, parameters, tuple(parameters), [])
    return _share(module, sources, ranks) if ranks else (module, parts)


def _run_users(model: Path, action: Callable[[], R]) -> R:
    """Runs the user's code, and reports a failure at its line in the model."""
    try:
        return action()
    except Error:
        raise
    except Exception as cause:
        frames = traceback.extract_tb(cause.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(model)]
        raise error(f"{model}{''.join(lines[-1:])}: {type(cause).__name__}: {cause}") from None

"""What `cel solve` does with its options."""

import inspect
import runpy
import sys
import traceback
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ._arrays import Array
from ._commands import report
from ._emit import Module, Slot
from ._errors import Error, error, user_location
from ._expression import Expression, R
from ._files import guarded, load, save
from ._minimize import Solve
from ._objective import Objective, emit_objective
from ._parts import PARAMETER, VARIABLE, Parts, slots
from ._scan import split_name

_NAMES = ("model", "objective", "f")


class _Given(NamedTuple):
    """One NAME=VALUE of an option."""

    value: Array | float
    text: str

    def fit(self, slot: Slot) -> Array:
        """A file's format may have lost axes of size 1, or have only complex numbers."""
        array = np.asarray(self.value)
        if not array.ndim:
            array = np.broadcast_to(array, slot.shape)
        elif array.squeeze().shape == tuple(n for n in slot.shape if n != 1):
            array = array.reshape(slot.shape)
        if slot.dtype.kind != "c" and array.dtype.kind == "c" and not array.imag.any():
            array = array.real
        if slot.dtype.kind == "b" and np.isin(array, (0, 1)).all():
            array = array != 0
        try:
            return slot.fit(array)
        except Error as cause:
            raise error(f"{self.text}: {_without_place(cause)}") from None


def solve(options: Namespace) -> None:
    model, folder = options.model, options.out
    read = {".py": _read_python, ".mlir": _read_mlir}.get(model.suffix.lower())
    if read is None:
        raise error(f"{model}: the name of a model ends in .py or .mlir")
    if folder.exists() and not folder.is_dir():
        raise error(f"{folder}: is not a folder")
    guarded(model, "read", model.read_bytes)
    data = _values(options.bind, "--bind")
    module, parts = read(model, data)
    for name, given in data.items():
        if name not in module.named:
            known = ", ".join(map(repr, module.named)) or "none"
            raise error(f"{model}: --bind gives {name!r}, but the parameters are: {known}")
        parts.bind(name, given.fit(module.parameters[name]))

    variables = module.variables
    for name in variables:
        if "/" in name:
            raise error(f"{model}: the variable {name!r} cannot name a file")
    start = {name: np.zeros(slot.shape, slot.dtype) for name, slot in variables.items()}
    for name, given in _values(options.start, "--start").items():
        start[name] = given.fit(variables[name]) if name in variables else np.asarray(given.value)
    lower, upper = (
        {name: _bound(given.value) for name, given in _values(pairs, flag).items()}
        for pairs, flag in ((options.lower, "--lower"), (options.upper, "--upper"))
    )
    bounds = {name: (lower.get(name), upper.get(name)) for name in lower | upper}
    problem = Solve(module, parts, start, bounds, options.iterations)
    guarded(folder, "make", lambda: folder.mkdir(parents=True, exist_ok=True))

    result = problem.run(options.method)
    if result.message.startswith("non-finite"):
        raise error(f"{model}: {result.message}; give another with --start")
    for name, array in result.x.items():
        save(folder / f"{name}.npy", array)
        print(f"Wrote {folder / name}.npy")
    report(result)


def _read_python(model: Path, data: dict[str, _Given]) -> tuple[Module, Parts]:
    """Takes out of `data` what the model's function has as arguments."""
    sys.path.insert(0, str(model.resolve().parent))  # As for a script, neighbours can be imported.
    names = _run_users(model, lambda: runpy.run_path(str(model)))
    f = next((names[name] for name in _NAMES if name in names), None)
    if f is None:
        raise error(
            f"{model}: must define a function named model that returns the objective, "
            "or else name the objective itself `objective` or `f`"
        )
    if callable(f) and not isinstance(f, Objective):
        function, signature = f, inspect.signature(f)
        open_ended = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
        taken = [name for name in data if open_ended or name in signature.parameters]
        arguments = {name: data.pop(name).value for name in taken}
        try:
            signature.bind(**arguments)
        except TypeError as cause:
            raise error(f"{model}: --bind must give the arguments of model: {cause}") from None
        f = _run_users(model, lambda: function(**arguments))
    if isinstance(f, Objective):
        return f._module, f._parts
    if not isinstance(f, Expression):
        raise error(f"{model}: model must return an expression, not {type(f).__name__}")
    module, parameters = emit_objective(f)
    return module, Parts(module.text, parameters)


def _read_mlir(model: Path, data: dict[str, _Given]) -> tuple[Module, Parts]:
    """Parameters default to those in the .data file that `export` writes beside a model."""
    text = guarded(model, "read", lambda: model.read_text("utf-8-sig"))
    stored = model.with_suffix(".data")
    parts = Parts(text, {}, data=str(stored) if stored.is_file() else None)
    try:
        program = parts.program("smooth" if "penalty" in parts.structure else "whole")
    except Error as cause:
        message = _without_place(cause).replace("<input>:", f"{model}:")
        named = message.startswith((f"{model}:", f"{stored}:"))
        raise error(message if named else f"{model}: {message}") from None
    variables, parameters = slots(program, VARIABLE), slots(program, PARAMETER)
    if not variables:
        raise error(f"{model}: the objective has no variable")
    missing = [name for name in parameters if name not in data]
    if missing and not stored.is_file():
        raise error(f"{model}: --bind must give the parameters {', '.join(map(repr, missing))}")
    return Module(text, variables, parameters, tuple(parameters), []), parts


def _bound(value: Array | float) -> Array:
    array = np.asarray(value)
    return array if array.imag.any() else array.real


def _values(pairs: list[tuple[str, str]], flag: str) -> dict[str, _Given]:
    values: dict[str, _Given] = {}
    for name, text in pairs:
        if name in values:
            raise error(f"{flag} gives {name!r} twice")
        try:
            values[name] = _Given(int(text) if text.isdecimal() else float(text), text)
        except ValueError:
            values[name] = _Given(load(*split_name(text)), text)
    return values


def _without_place(cause: Error) -> str:
    return str(cause).removeprefix(f"{user_location()}: ")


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

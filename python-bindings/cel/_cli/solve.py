"""`cel solve`."""

import argparse
import functools
import math
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._compile.methods import METHODS
from .._compile.parts import Parts
from .._core.emit import Module
from .._core.errors import error
from .._io.files import guarded, make_folder
from .._solve.checkpoint import Checkpoint
from .._solve.minimize import Solve, Stop
from .options import add_device, add_iterations, open_device, weight
from .outputs import check_outputs, check_room, noting_files
from .ranks import on_ranks
from .scans import report
from .solve_models import read_mlir, read_python
from .solve_values import read_values, refuse_nan

if TYPE_CHECKING:
    from .._mpi import Ranks


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a .py or .mlir file with an objective")
    add("--out", type=Path, required=True, metavar="DIR", help="gets NAME.npy for each variable")
    for flag, what in {
        "--bind": "a parameter, or an argument of model()",
        "--start": "a variable's start, 0 by default",
        "--lower": "a variable's lower bound",
        "--upper": "a variable's upper bound",
    }.items():
        text = f"{what}: a number, FILE or FILE:NAME"
        add(
            flag,
            type=_pair,
            nargs="+",
            action="extend",
            default=[],
            metavar="NAME=VALUE",
            help=text,
        )
    add_iterations(parser, 1000)
    add_device(parser)
    add("--method", choices=METHODS, default="auto", help="default: by the objective's structure")
    text = "under mpirun: divide the model and its files among the ranks"
    add("--distributed", action="store_true", help=text)
    text = "save the point in DIR this often, to go on from if killed (default: %(default)s)"
    add("--checkpoint-interval", type=weight, default=60, metavar="SECONDS", help=text)
    parser.set_defaults(run=run)


def _pair(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not (name and value):
        raise argparse.ArgumentTypeError(f"must be NAME=VALUE, not {text!r}")
    return name, value


def run(options: Namespace) -> None:
    if options.distributed:
        on_ranks(lambda ranks: _solve(options, ranks))
    else:
        _solve(options, None)


def _solve(options: Namespace, ranks: "Ranks | None") -> None:
    model, folder = options.model, options.out
    device = open_device(options)
    readers: dict[str, Callable[..., tuple[Module, Parts]]] = {
        # A script's compiled objective has its own device, unless the option names one.
        ".py": functools.partial(read_python, device=options.device and device),
        ".mlir": functools.partial(read_mlir, method=options.method, device=device),
    }
    read = readers.get(model.suffix.lower())
    if read is None:
        raise error(f"{model}: the name of a model ends in .py or .mlir")
    if folder.exists() and not folder.is_dir():
        raise error(f"{folder}: is not a folder")
    guarded(model, "read", model.read_bytes)
    values = functools.partial(read_values, lazily=bool(ranks))
    bound = values(options.bind, "--bind")
    data = dict(bound)  # The model takes its arguments out of this.
    inputs = [
        model,
        model.with_suffix(".data"),
        *(given.file for given in data.values() if given.file),
    ]
    with noting_files(inputs):
        module, parts = read(model, data, ranks)
    for name, given in data.items():
        if name not in module.named:
            known = ", ".join(map(repr, module.named)) or "none"
            raise error(f"{model}: --bind gives {name!r}, but the parameters are: {known}")
        parts.bind(name, given.fit(module.parameters[name]), module.parameters[name])

    variables = module.variables
    for name in variables:
        if "/" in name or "\0" in name:
            raise error(f"{model}: the variable {name!r} cannot name a file")
    start: dict[str, Any] = {name: np.zeros(s.shape, s.dtype) for name, s in variables.items()}
    starts, *limits = (values(getattr(options, k), f"--{k}") for k in ("start", "lower", "upper"))
    inputs += [given.file for pairs in (starts, *limits) for given in pairs.values() if given.file]
    for name, given in starts.items():
        start[name] = given.fit(variables[name]) if name in variables else given.value
    lower, upper = (
        {name: given.bound(variables.get(name)) for name, given in pairs.items()}
        for pairs in limits
    )
    bounds = {name: (lower.get(name), upper.get(name)) for name in lower | upper}
    checkpoint = Checkpoint(folder, options.checkpoint_interval, module, parts)
    problem = Solve(module, parts, start, bounds, options.iterations, checkpoint=checkpoint)
    files = {name: folder / f"{name}.npy" for name in variables}
    # These keys cannot be the names of variables, as they hold a slash.
    maps = {f"errors/{name}": folder / f"cel-errors-{name}.npy" for name in variables}
    maps["converged/"] = folder / "cel-converged.npy"
    if problem.will_fit(options.method):
        files |= maps
    else:
        refuse_nan(bound)

    def check_files() -> None:
        make_folder(folder)
        check_outputs(others=[*files.values(), *checkpoint.files()], inputs=inputs)
        size = sum(math.prod(s.whole_shape) * s.dtype.itemsize for s in variables.values())
        check_room(next(iter(files.values())), size * (1 + (len(files) > len(variables))))

    parts.on_first(check_files)
    for file in files.values():
        parts.try_saving(file)
    problem.resume(options.method)
    if checkpoint.done and parts.is_first:
        print(f"Going on from iteration {checkpoint.done}, in {checkpoint.file}", flush=True)

    result = problem.run(options.method)
    if (result.stops == Stop.NON_FINITE_START).all():
        refuse_nan(bound)
        raise error(f"{model}: {result.message}; give another with --start")
    arrays = dict(problem.x)
    if result.method == "lm":
        arrays |= {f"errors/{name}": x for name, x in result.standard_errors.items()}
        arrays["converged/"] = result.converged
    files = {key: files[key] for key in arrays}
    parts.save(files, arrays)
    if parts.is_first:
        print(*(f"Wrote {file}" for file in files.values()), sep="\n")
        # An earlier fit's maps describe the values that were just replaced.
        kept = {file.resolve() for file in (*files.values(), *inputs)}
        for file in maps.values():
            if file.resolve() not in kept:
                guarded(file, "remove", functools.partial(file.unlink, missing_ok=True))
    checkpoint.clear()
    parts.on_first(lambda: report(result))

"""MATLAB files, as a tree of values whose leaves are arrays.

A leaf's name is MATLAB's own expression for it, such as `scan.echo(2).k{3}`, with `/` or `.`
before a field.
"""

import functools
import itertools
import math
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.expression import Shape
from .formats import Refusal, advise, as_csr, check_claim, choose, library, no_choice
from .hdf5 import follow, read_dataset

_TYPES = {"double": "float64", "single": "float32", "logical": "bool"} | {
    name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")
}
_STEP = r"[/.]\w+|\{[0-9]+(?:,[0-9]+)*\}|\([0-9]+(?:,[0-9]+)*\)"


class _Value(NamedTuple):
    """An array, which has `read`, or else a container or a value of no use here."""

    kind: str
    shape: Shape = (1, 1)
    read: Callable[[], Any] | None = None
    # By the step that leads to each: "/field", "(1)" or "{1}".
    members: Callable[[], Mapping[str, "_Value"]] = dict


def read_mat(file: Path, name: str | None) -> Any:
    """An array, or one of SciPy's sparse arrays."""
    with file.open("rb") as stream:
        if library("scipy.io.matlab").matfile_version(stream)[0] < 2:
            return _read(_variables(stream, file.stat().st_size), name)
    with library("h5py").File(file, "r") as root:
        names = [key for key in root if not key.startswith("#")]
        return _read({f"/{key}": _from_hdf5(follow(root, key)) for key in names}, name)


def _read(variables: Mapping[str, _Value], name: str | None) -> Any:
    workspace = _Value("struct", members=lambda: variables)
    if name is None:
        # An array is not made ambiguous by a struct of settings beside it, but a number is.
        arrays = [value for value in variables.values() if value.read and all(value.shape)]
        if len(arrays) == 1 and arrays[0].read and math.prod(arrays[0].shape) > 1:
            return arrays[0].read()
        name = choose(_some_names(workspace, ""), None)
    found = variables.get(f"/{name}") or _find(workspace, name)
    if found and found.read:
        return found.read()
    if found and (inside := _some_names(found, name)):
        raise Refusal(f"{name!r} is a {found.kind}; {advise(inside)}")
    if found:
        raise Refusal(f"{name!r} is of the class {found.kind}, and holds no array of numbers")
    raise no_choice(_some_names(workspace, ""), name)


def _find(value: _Value, name: str) -> _Value | None:
    path = "/" + name.replace(" ", "").lstrip("/")
    if not re.fullmatch(f"(?:{_STEP})+", path):
        return None
    for step in re.findall(_STEP, path):
        if step[0] in "({":
            index = [int(text) - 1 for text in step[1:-1].split(",")]
            try:
                shape = value.shape if len(index) > 1 else (math.prod(value.shape),)
                position = int(np.ravel_multi_index(index, shape, order="F")) + 1
            except (ValueError, TypeError):
                return None
            if step[0] == "(" and value.kind == "struct":
                continue
            step = f"{step[0]}{position}{step[-1]}"
        if (member := value.members().get(step.replace(".", "/"))) is None:
            return None
        value = member
    return value


def _some_names(value: _Value, prefix: str) -> list[str]:
    """Enough of the arrays inside for a message."""

    def names(value: _Value, path: str) -> Iterator[str]:
        if value.read and all(value.shape):
            yield path.lstrip("/")
        for step, member in value.members().items():
            yield from names(member, path + step)

    return list(itertools.islice(names(value, prefix), 21))


def _container(kind: str, shape: Shape, element: Callable[[int], _Value]) -> _Value:
    """A cell or a struct array. `element` takes a position in MATLAB's order, from 0."""
    step = "{{{}}}" if kind == "cell" else "({})"
    positions = range(math.prod(shape))
    return _Value(kind, shape, None, lambda: {step.format(i + 1): element(i) for i in positions})


def _struct(shape: Shape, fields: Callable[[int], Mapping[str, _Value]]) -> _Value:
    def element(i: int) -> _Value:
        return _Value("struct", members=lambda: {f"/{k}": v for k, v in fields(i).items()})

    return element(0) if math.prod(shape) == 1 else _container("struct array", shape, element)


def _variables(stream: IO[bytes], size: int) -> dict[str, _Value]:
    """Those of a file before version 7.3. Each is read only when it is looked into."""
    matlab = library("scipy.io.matlab")
    try:
        rows = matlab.whosmat(stream)
    except TypeError:  # SciPy cannot list an object, such as a string, which it names "None".
        parts = [part for name, part in matlab.varmats_from_mat(stream) if name != "None"]
        rows = [row for part in parts for row in matlab.whosmat(part)]

    @functools.cache
    def load(name: str, as_classes: bool) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return matlab.loadmat(stream, variable_names=[name], mat_dtype=as_classes)[name]

    def variable(name: str, shape: Shape, kind: str) -> _Value:
        def value() -> _Value:
            return _from_scipy(load(name, False), lambda: load(name, True))

        def read() -> Any:
            if kind not in ("sparse", "logical"):
                check_claim(shape, np.dtype(_TYPES[kind]).itemsize, 8 * size)
            if not (reader := value().read):
                raise Refusal(f"its variable {name!r} is damaged")
            array = reader()
            dtype = np.dtype(_TYPES.get(kind, "float64"))
            if array.dtype.kind == "c":
                dtype = np.result_type(dtype, np.complex64)
            return array.astype(dtype, copy=False)

        if kind in (*_TYPES, "sparse"):
            return _Value(kind, shape, read)
        if kind not in ("cell", "struct", "object"):
            return _Value(kind, shape)
        kind = kind if kind == "cell" else "struct" if math.prod(shape) == 1 else "struct array"
        return _Value(kind, shape, None, lambda: value().members())

    # A block without a name, which SciPy calls __function_workspace__, holds objects' contents.
    return {f"/{row[0]}": variable(*row) for row in rows if not row[0].startswith("__")}


def _from_scipy(value: Any, as_classes: Callable[[], Any]) -> _Value:
    """MATLAB stores whole numbers in the narrowest type that holds them.

    `as_classes` gives the same value with MATLAB's own types, but without imaginary parts.
    """
    if hasattr(value, "toarray"):
        if value.dtype.kind in "iu":  # SciPy does not say whether it was logical.
            value = value.astype(bool if np.isin(value.data, (0, 1)).all() else float)
        return _Value("sparse", value.shape, lambda: as_csr(value))
    if type(value).__name__ not in ("ndarray", "MatlabObject"):
        return _Value("object")
    if value.dtype.kind in "biufc":
        whole = value.dtype.kind in "iu"
        return _Value("array", value.shape, as_classes if whole else lambda: value)

    def inside(i: int, field: str | None = None) -> _Value:
        def pick(array: Any) -> Any:
            return (array if field is None else array[field]).T.flat[i]

        return _from_scipy(pick(value), lambda: pick(as_classes()))

    if fields := value.dtype.names:
        return _struct(value.shape, lambda i: {field: inside(i, field) for field in fields})
    return _container("cell", value.shape, inside) if value.dtype == object else _Value("char")


def _from_hdf5(item: Any) -> _Value:
    if item is None:
        return _Value("unknown")
    default = "struct" if hasattr(item, "keys") else "unknown"
    kind = np.bytes_(item.attrs.get("MATLAB_class", default)).decode()
    if "MATLAB_empty" in item.attrs:  # Its values are its extents.
        shape = tuple(map(int, item[()].ravel()))
        read = functools.partial(np.zeros, shape, _TYPES[kind]) if kind in _TYPES else None
        return _Value(kind, shape, read)
    if "MATLAB_sparse" in item.attrs:
        shape = (int(item.attrs["MATLAB_sparse"]), item["jc"].size - 1)
        return _Value("sparse", shape, lambda: _read_sparse(item, shape, kind))
    if kind in _TYPES:
        convert = (lambda array: array != 0) if kind == "logical" else np.asarray
        return _Value(kind, item.shape[::-1], lambda: convert(read_dataset(item).T))

    def referred(references: Array, i: int) -> _Value:
        return _from_hdf5(item.file[references.flat[i]])

    if kind == "cell":
        return _container(kind, item.shape[::-1], functools.partial(referred, item[()]))
    if kind != "struct":
        return _Value(kind)
    fields = {key: follow(item, key) for key in item}
    # In a struct array, each field is an array of references, without a class.
    if fields and all(x is not None and "MATLAB_class" not in x.attrs for x in fields.values()):
        tables = {key: field[()] for key, field in fields.items()}
        shape = next(iter(tables.values())).shape[::-1]
        return _struct(shape, lambda i: {key: referred(x, i) for key, x in tables.items()})
    return _struct((1, 1), lambda _: {key: _from_hdf5(field) for key, field in fields.items()})


def _read_sparse(group: Any, shape: Shape, kind: str) -> Any:
    values, rows, starts = (
        read_dataset(group[key]).ravel() if key in group else np.zeros(0)  # If all are zeros.
        for key in ("data", "ir", "jc")
    )
    values = values != 0 if kind == "logical" else values
    parts = (values, rows.astype(np.int64), starts.astype(np.int64))
    return as_csr(library("scipy.sparse").csc_array(parts, shape))


def write_mat(file: Path, arrays: dict[str, Array]) -> None:
    for name in arrays:
        if not re.fullmatch(r"[A-Za-z]\w{0,62}", name, re.ASCII):
            raise Refusal(f"{name!r} is not a MATLAB name")
    with file.open("wb") as stream:
        library("scipy.io").savemat(stream, arrays)

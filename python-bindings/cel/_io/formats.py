"""The errors and checks that the readers of all formats share.

No reader unpickles, and none trusts a header's sizes.
"""

import contextlib
import importlib
import math
import os
import sys
import warnings
from collections.abc import Collection, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from .._core.arrays import Array

_MAX_DENSE_BYTES = 2**32


class Refusal(Exception):
    """What is wrong with a file, worded to follow its name."""


def library(module: str) -> ModuleType:
    try:
        # Importing ismrmrd turns on all of the program's warnings.
        with contextlib.nullcontext() if module in sys.modules else warnings.catch_warnings():
            return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise Refusal(f"this format needs {package}; run: pip install {package}") from None


def check_size(
    shape: Sequence[int], itemsize: int, present: int | None = None, mapped: bool = False
) -> None:
    """Refuses more bytes than are `present` or, unless `mapped`, than the machine has."""
    needed = math.prod(shape) * itemsize
    claim = f"its header claims shape {tuple(shape)}, or {needed:,} bytes"
    if present is not None and needed > present:
        raise Refusal(f"is truncated: {claim}, but there are {present:,}")
    if not mapped and needed > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise Refusal(f"is too large: {claim}, which is more than this machine's memory")


def check_claim(shape: Sequence[int], itemsize: int, stored: int, mapped: bool = False) -> None:
    """`check_size`, for a format that compresses or leaves gaps, given the bytes that it holds."""
    check_size(shape, itemsize, mapped=mapped)
    # Deflate shrinks nothing by more than 1,032 times.
    if (needed := itemsize * math.prod(shape)) > max(1 << 30, 2000 * stored):
        raise Refusal(
            f"is too large: its header claims shape {tuple(shape)}, or {needed:,} bytes, "
            f"but it stores only {stored:,}"
        )


def choose(names: Collection[str], name: str | None) -> str:
    if name is None and len(names) == 1:
        return next(iter(names))
    if name is not None and name in names:
        return name
    raise no_choice(names, name)


def no_choice(names: Collection[str], name: str | None) -> Refusal:
    if not names:
        return Refusal("holds no array of numbers")
    problem = "holds several arrays" if name is None else f"has no array named {name!r}"
    return Refusal(f"{problem}; {advise(names)}")


def advise(names: Collection[str]) -> str:
    return "name one of " + ", ".join(map(repr, sorted(names)[:20])) + ", ..." * (len(names) > 20)


def check_numbers(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biufc":
        raise Refusal(f"holds values of type {dtype}, not numbers")


def as_csr(matrix: Any) -> Any:
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # SciPy would follow a bad index out of its array.
    return library("scipy.sparse").csr_array(matrix)


def as_dense(matrix: Any) -> Array:
    if (size := math.prod(matrix.shape) * matrix.dtype.itemsize) > _MAX_DENSE_BYTES:
        raise Refusal(
            f"its sparse matrix of shape {matrix.shape} would take {size:,} bytes as an array; "
            "read it with SciPy, which keeps it sparse"
        )
    return np.asarray(matrix.toarray())

"""Sends a jitted function to another process, where it is compiled again.

A function that can be imported by name is pickled like any other: by reference with `pickle`, and
by value with cloudpickle if it is in a script or a notebook. Any other, such as a closure, is
always pickled by value.
"""

import contextlib
import io
import pickle
import pkgutil
from collections.abc import Callable
from types import FunctionType
from typing import Any

from .definition import Source
from .ir import Unsupported
from .source import Definition

_SUFFIX = "._twin"


def _named(module: str | None, name: str) -> Any:
    with contextlib.suppress(AttributeError, ImportError, ValueError):
        return pkgutil.resolve_name(f"{module}:{name}")
    return None


def _rebuild(
    kind: Callable[..., Source],
    function: FunctionType,
    name: str,
    definition: Definition | None,
    *options: Any,
) -> Source:
    owner = _named(function.__module__, name)
    if isinstance(owner, Source) and vars(owner).get("_twin") is function:
        return owner
    if function.__qualname__ == name + _SUFFIX:
        function.__qualname__ = name
    result = kind(function, *options)
    result._sent = definition
    return result


def twin(jitted: Source, name: str) -> FunctionType:
    """A copy of the plain function that pickle can find by name, as its own names the wrapper."""
    function = jitted._copy()
    function.__module__, function.__doc__ = jitted.__module__, jitted.__doc__
    function.__qualname__ = name + _SUFFIX
    return function


def reduce(jitted: Source, name: str, plain: FunctionType, *options: Any) -> tuple[Any, ...]:
    """`plain` is its twin, and `options` are what its class takes after the function."""

    def by_parts(function: FunctionType) -> tuple[Any, ...]:
        definition = None
        with contextlib.suppress(Unsupported):
            definition = jitted._search()[0]
        return _rebuild, (type(jitted), function, name, definition, *options)

    function = jitted._function
    if _named(jitted.__module__, name) is jitted:
        return by_parts(plain)
    if _named(function.__module__, function.__qualname__) is function:
        return by_parts(function)
    import cloudpickle  # type: ignore[import-untyped]

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            # A closure may hold the jitted function itself.
            if value is jitted:
                return by_parts(function)
            return super().reducer_override(value)

    Pickler(file := io.BytesIO()).dump(jitted)
    return pickle.loads, (file.getvalue(),)

"""Sends a jitted function to another process, where it is compiled again.

What has a name goes as the pickler sends any function: `pickle` by that name, and cloudpickle by
value if it is in a script or a notebook. What has none, such as a closure, always goes by value.
"""

import contextlib
import io
import pickle
import pkgutil
from types import FunctionType
from typing import TYPE_CHECKING, Any

from .ir import Unsupported
from .source import Definition

if TYPE_CHECKING:
    from .function import Function

_SUFFIX = "._twin"


def _named(module: str | None, name: str) -> Any:
    with contextlib.suppress(AttributeError, ImportError, ValueError):
        return pkgutil.resolve_name(f"{module}:{name}")
    return None


def _rebuild(
    function: FunctionType, name: str, definition: Definition | None, *options: Any
) -> "Function[..., Any]":
    from .function import Function

    owner = _named(function.__module__, name)
    if isinstance(owner, Function) and vars(owner).get("_twin") is function:
        return owner
    if function.__qualname__ == name + _SUFFIX:
        function.__qualname__ = name
    result: Function[..., Any] = Function(function, *options)
    result._sent = definition
    return result


def _by_parts(jitted: "Function[..., Any]", function: FunctionType) -> tuple[Any, ...]:
    definition = None
    with contextlib.suppress(Unsupported):
        definition = jitted._search()[0]
    options = (jitted._strict, jitted._threads, jitted._cpu, jitted._symbolic)
    return _rebuild, (function, jitted.__qualname__, definition, *options)


def twin(jitted: "Function[..., Any]") -> FunctionType:
    """The plain function, under a name that leads to it: the decorator has taken its own."""
    function = jitted._copy()
    function.__module__, function.__doc__ = jitted.__module__, jitted.__doc__
    function.__qualname__ = jitted.__qualname__ + _SUFFIX
    return function


def reduce(jitted: "Function[..., Any]") -> tuple[Any, ...]:
    function = jitted._function
    if _named(jitted.__module__, jitted.__qualname__) is jitted:
        return _by_parts(jitted, jitted._twin)
    if _named(function.__module__, function.__qualname__) is function:
        return _by_parts(jitted, function)
    import cloudpickle  # type: ignore[import-untyped]

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            # A closure may hold the jitted function itself.
            if value is jitted:
                return _by_parts(jitted, function)
            return super().reducer_override(value)

    Pickler(file := io.BytesIO()).dump(jitted)
    return pickle.loads, (file.getvalue(),)

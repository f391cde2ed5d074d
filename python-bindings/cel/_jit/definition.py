"""Finds the text of a function, and makes sure that it is the text of the code that Python runs."""

import ast
import bisect
import contextlib
import copy
import dis
import functools
import inspect
import linecache
import operator
import sys
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType
from typing import Any, TypeAlias, cast

from .._core.errors import Location
from .ir import Unsupported
from .source import Definition, Statement, structure

# A dictionary and a key, a cell, or a function and one of its attributes.
Place: TypeAlias = tuple[dict[str, Any] | CellType | FunctionType, str]

# These depend on the lines, or on whether the text around the function imports a name.
_IGNORED = ("NOP", "EXTENDED_ARG", "PUSH_NULL")
_VARIADIC = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


def _read_texts(function: FunctionType) -> list[list[str]]:
    """What the file held when it was last read, and what it holds now."""
    code = function.__code__
    texts = [linecache.getlines(code.co_filename, function.__globals__)]
    linecache.checkcache(code.co_filename)
    texts.append(linecache.getlines(code.co_filename, function.__globals__))
    if code.co_filename == "<string>" and sys.argv[:1] == ["-c"]:
        texts.append([sys.orig_argv[-len(sys.argv)]])
    if not any(texts):
        # The interactive prompt keeps its input elsewhere.
        with contextlib.suppress(OSError):
            texts.append(inspect.findsource(function)[0])
    return texts


@functools.lru_cache(maxsize=16)
def _definitions(text: str) -> list[Definition]:
    try:
        return [x for x in ast.walk(ast.parse(text)) if isinstance(x, Definition)]
    except (SyntaxError, ValueError):
        return []


def _meaning(code: CodeType) -> list[object]:
    """The parameters and the instructions, wherever the text stands."""
    count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags & _VARIADIC).bit_count()
    steps = [x for x in dis.get_instructions(code) if x.opname not in _IGNORED]
    offsets = [x.offset for x in steps]
    found: list[object] = [code.co_varnames[:count]]
    for step in steps:
        value = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        if step.opcode in dis.hasjrel:
            value = bisect.bisect_left(offsets, value)
        elif isinstance(value, CodeType):
            value = _meaning(value)
        elif isinstance(value, frozenset):
            value = sorted(map(repr, value))
        # Unlike `repr`, `hex` takes an integer of any length.
        text = hex(value) if type(value) is int else repr(value)
        found.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), text))
    return found


def _compile(node: Definition, function: FunctionType) -> CodeType:
    """Alone, but for the variables that `function` captures."""
    module = ast.parse(
        f"def outer({', '.join(function.__code__.co_freevars)}):\n def inner(): pass"
    )
    outer: Any = module.body[0]
    given = node.args
    arguments = ast.arguments(
        [ast.arg(x.arg) for x in given.posonlyargs],
        [ast.arg(x.arg) for x in given.args],
        given.vararg and ast.arg(given.vararg.arg),
        [ast.arg(x.arg) for x in given.kwonlyargs],
        [None] * len(given.kwonlyargs),
        given.kwarg and ast.arg(given.kwarg.arg),
        [],
    )
    if isinstance(node, ast.Lambda):
        outer.body = [ast.Expr(ast.copy_location(ast.Lambda(arguments, node.body), node))]
    else:
        inner = ast.copy_location(outer.body[0], node)
        inner.name, inner.args, inner.body = "<inner>", arguments, node.body
    if "@pytest_ar" in function.__code__.co_names:
        # pytest has rewritten its assertions, and left the means to do so again.
        module = copy.deepcopy(module)
        function.__globals__["@pytest_ar"].rewrite_asserts(module, b"")
    code = compile(ast.fix_missing_locations(module), "", "exec", dont_inherit=True)
    for _ in range(2):
        code = next(x for x in code.co_consts if isinstance(x, CodeType))
    return code


class Source:
    """A Python function that may be compiled, or inlined in another."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function
        self._builtins: dict[str, Any] = cast(Any, function).__builtins__
        # For a function that came from another process.
        self._sent: Definition | None = None
        self._signed: tuple[tuple[object, ...], inspect.Signature] | None = None
        self._read()

    def _read(self) -> None:
        """Early, as the file may be edited before the first call, and again if the code changes."""
        code = self._function.__code__
        self._texts = _read_texts(self._function)
        self._found: tuple[Definition, list[Statement]] | None = None
        self._location = Location(code.co_filename, code.co_firstlineno, 1)
        is_plain = not (code.co_kwonlyargcount or code.co_flags & _VARIADIC)
        self._arity = code.co_argcount if is_plain else -1
        self._code = code

    def _copy(self) -> FunctionType:
        """Without annotations, which from Python 3.14 on are evaluated when they are read."""
        f = self._function
        bare = FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
        bare.__kwdefaults__ = f.__kwdefaults__
        return bare

    @property
    def _signature(self) -> inspect.Signature:
        f = self._function
        parts = (f.__code__, f.__defaults__, f.__kwdefaults__)
        if not (self._signed and all(map(operator.is_, parts, self._signed[0]))):
            self._signed = parts, inspect.signature(self._copy())
        return self._signed[1]

    def _candidates(self) -> Iterator[Definition]:
        if self._sent:
            yield self._sent
        for lines in self._texts:
            nodes = _definitions("".join(lines))
            named = [x for x in nodes if getattr(x, "name", "<lambda>") == self._code.co_name]
            yield from sorted(named, key=lambda x: abs(x.lineno - self._code.co_firstlineno))

    def _search(self) -> tuple[Definition, list[Statement]]:
        if self._function.__code__ is not self._code:
            self._read()
        if self._found:
            return self._found
        wanted, problem = _meaning(self._code), "is not available"
        for node in self._candidates():
            problem = "has changed since the function was defined"
            with contextlib.suppress(SyntaxError):
                if _meaning(_compile(node, self._function)) == wanted:
                    self._found = node, structure(node)
                    return self._found
        raise Unsupported(f"the function's source {problem}")

    @property
    def _statements(self) -> list[Statement]:
        return self._search()[1]

    def _find(self, name: str) -> Place:
        function = self._function
        if name in function.__code__.co_freevars and function.__closure__:
            return function.__closure__[function.__code__.co_freevars.index(name)], name
        is_builtin = name not in function.__globals__ and name in self._builtins
        return self._builtins if is_builtin else function.__globals__, name

"""Prints the statements and expressions of a function, with its callees inlined."""

import ast
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from .._core.errors import Location
from . import arrays, elements, indexing, library, operators, paths, source
from .casts import truth
from .definition import Source
from .ir import BOOL, Array, Number, Unsupported, literal, number
from .library import Method
from .loops import print_loop
from .merging import MISSING, Value, Variables
from .scope import Context
from .source import Branch, Loop, Statement
from .walk import Walk, refuse


def static(value: object) -> Value:
    """A Python object whose identity is fixed for the compiled code."""
    if type(value) in (bool, int, float, complex) or isinstance(value, np.number | np.bool_):
        return literal(value)
    return tuple(map(static, value)) if type(value) is tuple else value


def _label(statement: Statement) -> str | None:
    """What the statement assigns."""
    if not isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign):
        return None
    target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
    if isinstance(target, ast.Name):
        return None if target.id.startswith(".") else target.id
    return ast.unparse(target)[:40] if isinstance(target, ast.Subscript) else None


class Frame(Walk):
    def __init__(self, context: Context, function: Source, caller: "Frame | None" = None) -> None:
        self.context = context
        self.p = context.printer
        self.function = function
        self.callers: list[Source] = [*caller.callers, caller.function] if caller else []
        self.depth: int = caller.depth if caller else 0
        self.birth = self.p.mark()
        self.variables: Variables = {}

    def run(self, arguments: Variables) -> Value:
        self.context.watch((self.function._function, "__code__"))
        self.p.location = self.function._location
        if self.function in self.callers:
            raise Unsupported("recursion is not supported")
        if inspect.isgeneratorfunction(self.function._function):
            raise Unsupported("a generator is not supported")
        self._reads = source.count_reads(self.function._search()[0])
        for name, value in arguments.items():
            self.bind(name, value)
        self.block(self.function._statements)
        return self.checked(source.RESULT, self.variables.get(source.RESULT))

    def move_to(self, location: Location) -> None:
        self.p.location = location

    def explained(self, node: ast.stmt | ast.expr, is_loop: bool = False) -> str:
        """The label for the loops that this becomes."""
        location = self.function._location._replace(line=node.lineno)
        entries = self.context.entries
        return f"#{entries.setdefault(node, (len(entries), location, self.depth, is_loop))[0]}"

    def execute(self, statement: Statement) -> None:
        self.p.label = _label(statement)
        with self.p.within(nest=self.explained(source.head(statement))):
            super().execute(statement)

    def other(self, node: ast.stmt) -> None:
        match node:
            case ast.Raise(ast.expr() as error, None):
                call = error if isinstance(error, ast.Call) else ast.Call(error, [], [])
                if call.keywords:
                    raise refuse(node)
                self.fail(self.evaluate(call.func), call.args, node)
            case ast.Assert(test, message):

                def fail() -> None:
                    self.fail(AssertionError, [message] if message else [], node)

                if __debug__:
                    self.either(self.condition(test), lambda: None, fail)
            case _:
                raise refuse(node)

    def fail(self, error: Value, expressions: Sequence[ast.expr], node: ast.stmt) -> None:
        values = [self.evaluate(x) for x in expressions]
        values = [x.literal if isinstance(x, Number) else x for x in values]
        self.point_at(node)
        if not (isinstance(error, type) and issubclass(error, BaseException)):
            raise refuse(node)
        if not all(isinstance(x, str | int | float) for x in values):
            raise Unsupported("the arguments of an exception must be literals")
        self.p.do(f"jit.fail site {self.p.site(error, *values, is_template=False)}")

    def bind(self, name: str, value: Value) -> None:
        if self._reads[name] > 1:
            elements.share(self.p, value)
        self.variables[name] = value

    def unpack(self, value: Value, count: int) -> Sequence[Value]:
        if isinstance(value, Array) and value.axes:
            return indexing.unpack(self.p, value, count)
        if not isinstance(value, tuple) or len(value) != count:
            raise Unsupported(f"only an array or a tuple of {count} can be unpacked here")
        return value

    def scoped(self, body: Callable[[], None], outputs: Sequence[str]) -> Variables:
        outer, self.variables = self.variables, dict(self.variables)
        body()
        inner, self.variables = self.variables, outer
        return {name: inner[name] for name in outputs if inner.get(name, MISSING) is not MISSING}

    def loop(self, loop: Loop) -> None:
        print_loop(self, loop)

    def branch(self, branch: Branch) -> None:
        test = self.condition(branch.test)
        if test.literal is not None:
            return self.block(branch.yes if test.literal else branch.no)
        self.variables |= paths.choose(
            self.p,
            test.name,
            lambda: self.scoped(lambda: self.block(branch.yes), branch.outputs),
            lambda: self.scoped(lambda: self.block(branch.no), branch.outputs),
        )

    def either(self, test: Number, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
        if test.literal is not None:
            return yes() if test.literal else no()
        return self.checked(".", paths.either(self.p, test.name, yes, no))

    def truth(self, value: Value) -> Number:
        if value is None or isinstance(value, str | tuple):
            return literal(bool(value))
        if number(value).literal is not None:
            return literal(bool(value.literal))
        return Number(BOOL, (truth(self.p, value),))

    def settled(self, value: Value, truth: bool) -> Value:
        """A boolean as a constant, so that the analyses see what the other side rules out."""
        if not (isinstance(value, Number) and value.type.kind == "b"):
            return value
        if value.cases:
            return replace(value, parts=(self.p.constant(truth, BOOL),))
        return Number(value.type, literal=truth)

    def constant(self, value: object) -> Value:
        return static(value)

    def look_up(self, name: str) -> Value:
        code = self.function._function.__code__
        value = self.variables.get(name, MISSING)
        if value is MISSING:
            if name in code.co_varnames or name in code.co_cellvars:
                raise Unsupported(f"`{name}` is read before any statement assigns it")
            # A global that hides a builtin may come or go.
            place = self.function._find(name)
            if place[0] is self.function._builtins:
                self.context.watch((self.function._function.__globals__, name))
            return self.context.read(place)
        return self.checked(name, value)

    def checked(self, name: str, value: Value) -> Value:
        p = self.p
        message = f"cannot access local variable '{name}' where it is not associated with a value"
        if isinstance(value, Unsupported):
            raise value
        if isinstance(value, tuple):
            return tuple(self.checked(name, item) for item in value)
        if isinstance(value, Array):
            if not name.startswith(".") and (flag := paths.is_assigned(p, value.memory)):
                p.check(flag, flag, BOOL, UnboundLocalError, message)
            return arrays.resolve(p, value)
        if not (isinstance(value, Number) and value.assigned):
            return value
        first = p.check(value.assigned, value.name, value.type, UnboundLocalError, message)
        return replace(value, parts=(first, *value.parts[1:]), assigned=None)

    def attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, ModuleType):
            return self.context.read((vars(owner), name))
        return library.attribute(self.p, owner, name)

    def load(self, owner: Value, index: Value) -> Value:
        return self.checked(".", indexing.read(self.p, owner, index))

    def store(self, owner: Value, index: Value, value: Value) -> None:
        indexing.write(self.p, owner, index, value)

    def operate(self, op: str, *operands: Value) -> Value:
        return operators.apply(self.p, op, *operands)

    def update(self, op: str, old: Value, step: Value) -> Value:
        return operators.update(self.p, op, old, step)

    def callee(self, node: ast.expr) -> Value:
        function = self.evaluate(node)
        if isinstance(function, Source | Method) or library.rule_for(function):
            return function
        self.point_at(node)
        hint = "; decorate it with cel.jit" * (
            isinstance(function, FunctionType) and not str(function.__module__).startswith("numpy")
        )
        raise Unsupported(f"a call of `{ast.unparse(node)}` is not supported{hint}")

    def argument(self, function: Value, node: ast.expr) -> Value:
        return self.evaluate(node) if isinstance(function, Source) else self.listed(node)

    def call(self, function: Any, values: list[Value], named: Variables) -> Value:
        if rule := function.rule if isinstance(function, Method) else library.rule_for(function):
            return library.checked(rule, self.p, *values, **named)
        signature = function._signature
        try:
            bound = signature.bind(*values, **named).arguments
        except TypeError as problem:
            raise Unsupported(f"this call is not supported: {problem}") from None
        for name, parameter in signature.parameters.items():
            if name not in bound:
                keyword = parameter.kind is parameter.KEYWORD_ONLY
                self.context.watch(
                    (function._function, "__kwdefaults__" if keyword else "__defaults__")
                )
                bound[name] = (
                    () if parameter.kind is parameter.VAR_POSITIONAL else static(parameter.default)
                )
        location, label = self.p.location, self.p.label
        result = Frame(self.context, function, self).run(bound)
        self.p.location, self.p.label = location, label
        return result

"""Prints the statements and expressions of a function, with its callees inlined."""

import ast
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from .._core.errors import Location
from . import arrays, library, merging, source
from .arithmetic import binary, compare, unary
from .casts import to_index, truth
from .definition import Source
from .ir import BOOL, INT, Array, Number, Unsupported, literal, number
from .library import Method, Series
from .loops import print_loop
from .merging import MISSING, Value, Variables
from .scope import Context
from .source import Branch, Loop, Statement

OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitOr: "or_",
    ast.BitAnd: "and_", ast.BitXor: "xor", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip


def static(value: object) -> Value:
    """A Python object whose identity is fixed for the compiled code."""
    if type(value) in (bool, int, float, complex) or isinstance(value, np.number | np.bool_):
        return literal(value)
    return tuple(map(static, value)) if type(value) is tuple else value


def _refuse(node: ast.AST) -> Unsupported:
    text = ast.unparse(node).partition("\n")[0]
    return Unsupported(f"`{text if len(text) < 60 else text[:57] + '...'}` is not supported")


class Frame:
    def __init__(self, context: Context, function: Source, caller: "Frame | None" = None) -> None:
        self.context = context
        self.p = context.printer
        self.function = function
        self.callers: list[Source] = [*caller.callers, caller.function] if caller else []
        self.depth: int = caller.depth if caller else 0
        self.variables: Variables = {}

    def run(self, arguments: Variables) -> Value:
        self.context.watch((self.function._function, "__code__"))
        self.p.location = self.function._location
        if self.function in self.callers:
            raise Unsupported("recursion is not supported")
        if inspect.isgeneratorfunction(self.function._function):
            raise Unsupported("a generator is not supported")
        self.variables = arguments
        self.block(self.function._statements)
        return self.variables.get(source.RESULT)

    def point_at(self, node: ast.stmt | ast.expr) -> None:
        self.p.location = Location(self.function._location.file, node.lineno, node.col_offset + 1)

    def block(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            self.p.label = None
            self.point_at(statement if isinstance(statement, ast.stmt) else statement.node)
            if isinstance(statement, Branch):
                self.branch(statement)
            elif isinstance(statement, Loop):
                print_loop(self, statement)
            else:
                self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if isinstance(targets[0], ast.Name) and not targets[0].id.startswith("."):
                self.p.label = targets[0].id
            elif isinstance(targets[0], ast.Subscript):
                self.p.label = ast.unparse(targets[0])[:40]
        match node:
            case ast.Assign(value=expression) | ast.AnnAssign(value=ast.expr() as expression):
                value = self.evaluate(expression)
                for target in targets:
                    self.assign(target, value)
            case ast.AugAssign(ast.Subscript() as target, op, expression) if type(op) in OPERATORS:
                element = self.element(target)
                old = number(arrays.value_of(self.p, element))
                new = binary(self.p, OPERATORS[type(op)], old, number(self.evaluate(expression)))
                arrays.assign(self.p, element, new)
            case ast.AugAssign(ast.Name(name) as target, op, expression) if type(op) in OPERATORS:
                old, step = number(self.look_up(name)), number(self.evaluate(expression))
                self.assign(target, binary(self.p, OPERATORS[type(op)], old, step))
            case ast.Expr(expression):
                self.evaluate(expression)
            case ast.Raise(ast.expr() as error, None):
                call = error if isinstance(error, ast.Call) else ast.Call(error, [], [])
                if call.keywords:
                    raise _refuse(node)
                self.fail(self.evaluate(call.func), call.args, node)
            case ast.Assert(test, message) if __debug__:

                def fail() -> None:
                    self.fail(AssertionError, [message] if message else [], node)

                self.either(self.condition(test), lambda: None, fail)
            case ast.Pass() | ast.AnnAssign() | ast.Assert():
                pass
            case _:
                raise _refuse(node)

    def fail(self, error: Value, expressions: Sequence[ast.expr], node: ast.stmt) -> None:
        values = [self.evaluate(x) for x in expressions]
        values = [x.literal if isinstance(x, Number) else x for x in values]
        self.point_at(node)
        if not (isinstance(error, type) and issubclass(error, BaseException)):
            raise _refuse(node)
        if not all(isinstance(x, str | int | float) for x in values):
            raise Unsupported("the arguments of an exception must be literals")
        self.p.do(f"jit.fail site {self.p.site(error, *values, is_template=False)}")

    def element(self, node: ast.Subscript) -> Array:
        array, index = self.evaluate(node.value), self.evaluate(node.slice)
        self.point_at(node)
        if not isinstance(array, Array):
            raise Unsupported("only an array's elements can be assigned")
        return arrays.subscript(self.p, array, index)

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self.variables[name] = value
            case ast.Subscript():
                arrays.assign(self.p, self.element(target), value)
            case ast.Tuple(items) | ast.List(items) if isinstance(value, tuple) and len(
                value
            ) == len(items):
                for item, part in zip(items, value, strict=True):
                    self.assign(item, part)
            case ast.Tuple() | ast.List():
                raise Unsupported(f"only a tuple of {len(target.elts)} can be unpacked here")
            case _:
                raise _refuse(target)

    def scoped(self, body: Callable[[], None], outputs: Sequence[str]) -> Variables:
        outer, self.variables = self.variables, dict(self.variables)
        body()
        inner, self.variables = self.variables, outer
        return {name: inner[name] for name in outputs if name in inner}

    def branch(self, branch: Branch) -> None:
        test = self.condition(branch.test)
        if test.literal is not None:
            return self.block(branch.yes if test.literal else branch.no)
        self.variables |= merging.choose(
            self.p,
            test.name,
            lambda: self.scoped(lambda: self.block(branch.yes), branch.outputs),
            lambda: self.scoped(lambda: self.block(branch.no), branch.outputs),
        )

    def either(self, test: Number, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
        if test.literal is not None:
            return yes() if test.literal else no()
        return merging.either(self.p, test.name, yes, no)

    def truth(self, value: Value) -> Number:
        if value is None or isinstance(value, str | tuple):
            return literal(bool(value))
        if number(value).literal is not None:
            return literal(bool(value.literal))
        return Number(BOOL, (truth(self.p, value),))

    def condition(self, node: ast.expr) -> Number:
        if isinstance(node, ast.BoolOp):
            return number(self.short_circuit(node.op, node.values, self.condition))
        return self.truth(self.evaluate(node))

    def short_circuit(
        self, op: ast.boolop, nodes: Sequence[ast.expr], evaluate: Callable[[ast.expr], Value]
    ) -> Value:
        first = evaluate(nodes[0])
        if len(nodes) == 1:
            return first
        test = self.truth(first)
        settled = self.settled(first, isinstance(op, ast.Or))
        sides = [lambda: self.short_circuit(op, nodes[1:], evaluate), lambda: settled]
        return self.either(test, *(sides if isinstance(op, ast.And) else sides[::-1]))

    def settled(self, x: Value, value: bool) -> Value:
        """A boolean as a constant, so that the analyses see what the other side rules out."""
        if not (isinstance(x, Number) and x.type.kind == "b"):
            return x
        if x.cases:
            return replace(x, parts=(self.p.constant(value, BOOL),))
        return Number(x.type, literal=value)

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
        if isinstance(value, tuple):
            return tuple(self.checked(name, item) for item in value)
        if not (isinstance(value, Number) and value.assigned):
            return value
        message = f"cannot access local variable '{name}' where it is not associated with a value"
        first = self.p.check(value.assigned, value.name, value.type, UnboundLocalError, message)
        return replace(value, parts=(first, *value.parts[1:]), assigned=None)

    def evaluate(self, node: ast.expr) -> Value:
        self.point_at(node)
        p = self.p
        match node:
            case ast.Constant(value):
                return static(value)
            case ast.Name(name):
                return self.look_up(name)
            case ast.Tuple(items):
                return tuple(self.evaluate(item) for item in items)
            case ast.Slice(lower, upper, step):
                return slice(*(x and self.evaluate(x) for x in (lower, upper, step)))
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                x, y = self.evaluate(left), self.evaluate(right)
                self.point_at(node)
                return binary(p, OPERATORS[type(op)], number(x), number(y))
            case ast.UnaryOp(ast.Not(), operand):
                x = self.condition(operand)
                return (
                    literal(not x.literal)
                    if x.literal is not None
                    else Number(BOOL, (p.negate(x.name),))
                )
            case ast.UnaryOp(op, operand):
                return unary(p, OPERATORS[type(op)], number(self.evaluate(operand)))
            case ast.BoolOp(op, values):
                return self.short_circuit(op, values, self.evaluate)
            case ast.Compare(left, ops, others):
                return self.chain(self.evaluate(left), ops, others)
            case ast.IfExp(test, yes, no):
                return self.either(
                    self.condition(test), lambda: self.evaluate(yes), lambda: self.evaluate(no)
                )
            case ast.Attribute(owner, name):
                x = self.evaluate(owner)
                if isinstance(x, ModuleType):
                    return self.context.read((vars(x), name))
                return library.attribute(p, x, name)
            case ast.Subscript(owner, index):
                x, k = self.evaluate(owner), self.evaluate(index)
                self.point_at(node)
                if isinstance(x, Array):
                    return arrays.value_of(p, arrays.subscript(p, x, k))
                return self.pick(x, k)
            case ast.Call(callee, arguments, keywords):
                function = self.evaluate(callee)
                if not isinstance(function, Source | Method) and not (
                    callable(function) and any(function is known for known in library.FUNCTIONS)
                ):
                    self.point_at(node)
                    hint = "; decorate it with cel.jit" * isinstance(function, FunctionType)
                    raise Unsupported(f"a call of `{ast.unparse(callee)}` is not supported{hint}")
                values = [self.evaluate(x) for x in arguments]
                named = {x.arg or "**": self.evaluate(x.value) for x in keywords}
                self.point_at(node)
                return self.call(function, values, named)
        raise _refuse(node)

    def pick(self, items: Value, index: Value) -> Value:
        if not isinstance(items, tuple):
            raise Unsupported(f"a {type(items).__name__} cannot be indexed; pass an array")
        if isinstance(index, slice):
            ends = [x and number(x).literal for x in (index.start, index.stop, index.step)]
            if (
                ends.count(None) != [index.start, index.stop, index.step].count(None)
                or ends[2] == 0
            ):
                raise Unsupported("a slice of a tuple must be literal")
            return items[slice(*ends)]
        k = to_index(self.p, index)
        if k.literal is not None and -len(items) <= k.literal < len(items):
            return items[k.literal]
        size, site = (
            self.p.constant(len(items), INT),
            self.p.site(IndexError, "tuple index out of range"),
        )
        position = self.p.op(f"jit.index {k.name}, {size} site {site}", k.name, size)
        found = items[0] if items else literal(0)
        for i, item in enumerate(items[1:], 1):
            here = self.p.test("eq", INT, position, i)
            found = merging.either(self.p, here, lambda item=item: item, lambda found=found: found)  # type: ignore[misc]
        return found

    def chain(self, left: Value, ops: Sequence[ast.cmpop], others: Sequence[ast.expr]) -> Value:
        right, op = self.evaluate(others[0]), type(ops[0])
        known = not any(isinstance(x, Number | Array | tuple | Series) for x in (left, right))
        if op in (ast.Is, ast.IsNot) and (known or left is None or right is None):
            result = literal((left is right) == (op is ast.Is))
        elif op in (ast.Eq, ast.NotEq) and known:
            result = literal(bool(left == right) == (op is ast.Eq))
        elif op in (ast.Eq, ast.NotEq) and isinstance(left, tuple) and isinstance(right, tuple):
            result = literal(len(left) == len(right))
            for x, y in zip(left, right, strict=False):
                result = binary(
                    self.p, "and_", result, self.truth(compare(self.p, "eq", number(x), number(y)))
                )
            result = binary(self.p, "xor", result, literal(op is ast.NotEq))
        elif op in OPERATORS:
            result = compare(self.p, OPERATORS[op], number(left), number(right))
        else:
            raise Unsupported("this comparison is not supported")
        if len(ops) == 1:
            return result
        return self.either(
            result,
            lambda: self.chain(right, ops[1:], others[1:]),
            lambda: self.settled(result, False),
        )

    def call(self, function: Any, values: list[Value], named: Variables) -> Value:
        if isinstance(function, Source):
            signature = function._signature
        else:
            rule = function.rule if isinstance(function, Method) else library.FUNCTIONS[function]
            signature, values = inspect.signature(rule), [self.p, *values]
        try:
            bound = signature.bind(*values, **named).arguments
        except TypeError as problem:
            raise Unsupported(f"this call is not supported: {problem}") from None
        if not isinstance(function, Source):
            return rule(*values, **named)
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

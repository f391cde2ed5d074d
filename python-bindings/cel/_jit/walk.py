"""The walk over a function's statements and expressions, which loops and stencils share."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

from .._core.errors import Location
from .definition import Source
from .ir import Unsupported
from .merging import Value, Variables
from .source import Branch, Loop, Statement

# By their names in the `operator` module.
OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitOr: "or_",
    ast.BitAnd: "and_", ast.BitXor: "xor", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
    ast.MatMult: "matmul", ast.Is: "is_", ast.IsNot: "is_not",
}  # fmt: skip


def refuse(node: ast.AST) -> Unsupported:
    text = ast.unparse(node).partition("\n")[0]
    return Unsupported(f"`{text if len(text) < 60 else text[:57] + '...'}` is not supported")


class Walk(ABC):
    """Follows Python's order of evaluation. A subclass says what the values are."""

    function: Source
    variables: Variables

    @abstractmethod
    def move_to(self, location: Location) -> None: ...
    @abstractmethod
    def branch(self, branch: Branch) -> None: ...
    @abstractmethod
    def loop(self, loop: Loop) -> None: ...
    @abstractmethod
    def either(self, test: Value, yes: Callable[[], Value], no: Callable[[], Value]) -> Value: ...
    @abstractmethod
    def look_up(self, name: str) -> Value: ...
    @abstractmethod
    def attribute(self, owner: Value, name: str) -> Value: ...
    @abstractmethod
    def load(self, owner: Value, index: Value) -> Value: ...
    @abstractmethod
    def store(self, owner: Value, index: Value, value: Value) -> None: ...
    @abstractmethod
    def operate(self, op: str, *operands: Value) -> Value: ...
    @abstractmethod
    def call(self, function: Value, values: list[Value], named: Variables) -> Value: ...

    def constant(self, value: object) -> Value:
        return value

    def truth(self, value: Value) -> Value:
        return value

    def settled(self, value: Value, truth: bool) -> Value:
        """The value, on a path where its truth is known."""
        return value

    def update(self, op: str, old: Value, step: Value) -> Value:
        """For `+=` and its kin."""
        return self.operate(op, old, step)

    def bind(self, name: str, value: Value) -> None:
        self.variables[name] = value

    def unpack(self, value: Value, count: int) -> Sequence[Value]:
        items = tuple(value)
        if len(items) != count:
            raise Unsupported(f"{len(items)} values cannot be unpacked into {count}")
        return items

    def callee(self, node: ast.expr) -> Value:
        return self.evaluate(node)

    def point_at(self, node: ast.stmt | ast.expr) -> None:
        self.move_to(Location(self.function._location.file, node.lineno, node.col_offset + 1))

    def block(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            self.execute(statement)

    def execute(self, statement: Statement) -> None:
        self.point_at(statement if isinstance(statement, ast.stmt) else statement.node)
        match statement:
            case Branch():
                self.branch(statement)
            case Loop():
                self.loop(statement)
            case ast.Assign([ast.Subscript() as row], ast.List() as items):
                self.assign(row, self.listed(items))
            case ast.Assign(targets, expression):
                value = self.evaluate(expression)
                for target in targets:
                    self.assign(target, value)
            case ast.AnnAssign(target, _, ast.expr() as expression):
                self.assign(target, self.evaluate(expression))
            case ast.AugAssign(ast.Name(name), op, expression):
                old, step = self.look_up(name), self.evaluate(expression)
                self.point_at(statement)
                self.bind(name, self.update(OPERATORS[type(op)], old, step))
            case ast.AugAssign(ast.Subscript() as target, op, expression):
                place = self.place(target)
                old, step = self.load(*place), self.evaluate(expression)
                self.point_at(statement)
                self.store(*place, self.update(OPERATORS[type(op)], old, step))
            case ast.Expr(expression):
                self.evaluate(expression)
            case ast.Pass() | ast.AnnAssign():
                pass
            case _:
                self.other(statement)

    def other(self, node: ast.stmt) -> None:
        raise refuse(node)

    def place(self, node: ast.Subscript) -> tuple[Value, Value]:
        owner, index = self.evaluate(node.value), self.evaluate(node.slice)
        self.point_at(node)
        return owner, index

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self.bind(name, value)
            case ast.Subscript():
                self.store(*self.place(target), value)
            case ast.Tuple(items) | ast.List(items):
                for item, part in zip(items, self.unpack(value, len(items)), strict=True):
                    self.assign(item, part)
            case _:
                raise refuse(target)

    def condition(self, node: ast.expr) -> Value:
        if isinstance(node, ast.BoolOp):
            return self._short_circuit(node.op, node.values, self.condition)
        return self.truth(self.evaluate(node))

    def _short_circuit(
        self, op: ast.boolop, nodes: Sequence[ast.expr], evaluate: Callable[[ast.expr], Value]
    ) -> Value:
        first = evaluate(nodes[0])
        if len(nodes) == 1:
            return first
        test, settled = self.truth(first), self.settled(first, isinstance(op, ast.Or))
        sides = [lambda: self._short_circuit(op, nodes[1:], evaluate), lambda: settled]
        return self.either(test, *(sides if isinstance(op, ast.And) else sides[::-1]))

    def _chain(self, left: Value, ops: Sequence[ast.cmpop], others: Sequence[ast.expr]) -> Value:
        right = self.evaluate(others[0])
        if type(ops[0]) not in OPERATORS:
            raise Unsupported("this comparison is not supported")
        result = self.operate(OPERATORS[type(ops[0])], left, right)
        if len(ops) == 1:
            return result
        return self.either(
            self.truth(result),
            lambda: self._chain(right, ops[1:], others[1:]),
            lambda: self.settled(result, False),
        )

    def listed(self, node: ast.expr) -> Value:
        """Where a list is only read, it is as good as a tuple."""
        if isinstance(node, ast.List):
            return tuple(map(self.listed, node.elts))
        return self.evaluate(node)

    def argument(self, function: Value, node: ast.expr) -> Value:
        return self.listed(node)

    def evaluate(self, node: ast.expr) -> Value:
        self.point_at(node)
        match node:
            case ast.Constant(value):
                return self.constant(value)
            case ast.Name(name):
                return self.look_up(name)
            case ast.Tuple(items):
                return tuple(map(self.evaluate, items))
            case ast.Slice(lower, upper, step):
                return slice(*(x and self.evaluate(x) for x in (lower, upper, step)))
            case ast.BinOp(left, op, right):
                x, y = self.evaluate(left), self.evaluate(right)
                self.point_at(node)
                return self.operate(OPERATORS[type(op)], x, y)
            case ast.UnaryOp(ast.Not(), operand):
                return self.operate("not_", self.condition(operand))
            case ast.UnaryOp(op, operand):
                return self.operate(OPERATORS[type(op)], self.evaluate(operand))
            case ast.BoolOp(op, values):
                return self._short_circuit(op, values, self.evaluate)
            case ast.Compare(left, ops, others):
                return self._chain(self.evaluate(left), ops, others)
            case ast.IfExp(test, yes, no):
                return self.either(
                    self.condition(test), lambda: self.evaluate(yes), lambda: self.evaluate(no)
                )
            case ast.Attribute(owner, name):
                return self.attribute(self.evaluate(owner), name)
            case ast.Subscript():
                return self.load(*self.place(node))
            case ast.Call(callee, arguments, keywords):
                function = self.callee(callee)
                values = [self.argument(function, x) for x in arguments]
                named = {x.arg or "**": self.argument(function, x.value) for x in keywords}
                self.point_at(node)
                return self.call(function, values, named)
        raise refuse(node)

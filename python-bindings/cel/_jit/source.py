"""A function's statements, with jumps turned into flags, and what is live after each."""

import ast
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

# No Python name starts with a dot.
RESULT, DONE = ".result", ".done"


@dataclass(eq=False)
class Branch:
    node: ast.stmt
    test: ast.expr
    yes: "list[Statement]"
    no: "list[Statement]"
    # The variables that it assigns and that are used later.
    outputs: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Loop:
    node: ast.For | ast.While
    body: "list[Statement]"
    # The flag that `break` and `return` set, if there are any.
    stop: str | None
    # What passes from one iteration to the next, or to the code after the loop.
    carried: list[str] = field(default_factory=list)
    # What an iteration may read, or pass on, without having assigned it.
    inputs: set[str] = field(default_factory=set)


Statement: TypeAlias = ast.stmt | Branch | Loop
Definition: TypeAlias = ast.FunctionDef | ast.Lambda


def _set(name: str, value: ast.expr | bool, at: ast.stmt) -> ast.stmt:
    expression = ast.Constant(value) if isinstance(value, bool) else value
    node = ast.Assign([ast.Name(name, ast.Store())], expression)
    return ast.fix_missing_locations(ast.copy_location(node, at))


def _unless(flag: str, body: list[Statement], at: ast.stmt) -> Branch:
    return Branch(at, ast.copy_location(ast.Name(flag, ast.Load()), at), [], body)


def _jumps(body: Sequence[ast.stmt], kinds: tuple[type, ...]) -> bool:
    """Whether one of these jumps can leave `body`."""
    for node in body:
        if isinstance(node, kinds):
            return True
        if isinstance(node, ast.If | ast.For | ast.While):
            inner = kinds if isinstance(node, ast.If) else tuple({ast.Return} & set(kinds))
            if _jumps(node.body, inner) or _jumps(node.orelse, kinds):
                return True
    return False


_JUMPS = (ast.Break, ast.Continue, ast.Return)


def _never_ends(body: Sequence[ast.stmt]) -> bool:
    for node in body:
        if isinstance(node, (*_JUMPS, ast.Raise)):
            return True
        if isinstance(node, ast.If) and _never_ends(node.body) and _never_ends(node.orelse):
            return True
        forever = isinstance(node, ast.While) and getattr(node.test, "value", None) in (True, 1)
        if (
            isinstance(node, ast.For | ast.While)
            and not _jumps(node.body, (ast.Break,))
            and (forever or _never_ends(node.orelse))
        ):
            return True
    return False


def _structure(body: Sequence[ast.stmt], depth: int) -> list[Statement]:
    """Loop `depth` is the innermost. Each has a flag to skip the rest, and one to stop."""
    done: list[Statement] = []
    for position, node in enumerate(body):
        rest = list(body[position + 1 :])
        if isinstance(node, _JUMPS):
            flags = [f".skip{depth}"] + [f".stop{depth}"] * isinstance(node, ast.Break)
            if isinstance(node, ast.Return):
                done.append(_set(RESULT, node.value or ast.Constant(None), node))
                flags = [DONE, *(f".{f}{k + 1}" for k in range(depth) for f in ("skip", "stop"))]
            return done + [_set(flag, True, node) for flag in flags]
        if isinstance(node, ast.If):
            yes, no = node.body, node.orelse
            # The rest belongs to the only side that can reach it.
            if _jumps(yes, _JUMPS) and _never_ends(yes):
                no, rest = no + rest, []
            elif _jumps(no, _JUMPS) and _never_ends(no):
                yes, rest = yes + rest, []
            done.append(Branch(node, node.test, _structure(yes, depth), _structure(no, depth)))
        elif isinstance(node, ast.For | ast.While):
            stops, stop = _jumps(node.body, (ast.Break, ast.Return)), f".stop{depth + 1}"
            inner = [_set(f".skip{depth + 1}", False, node), *_structure(node.body, depth + 1)]
            done += [_set(stop, False, node), Loop(node, inner, stop if stops else None)]
            if node.orelse:
                done.append(_unless(stop, _structure(node.orelse, depth), node))
        else:
            done.append(node)
        if not rest:
            break
        if _jumps([node], _JUMPS):
            return [
                *done,
                _unless(f".skip{depth}" if depth else DONE, _structure(rest, depth), node),
            ]
    return done


def _names(node: ast.AST, context: type) -> set[str]:
    return {x.id for x in ast.walk(node) if isinstance(x, ast.Name) and isinstance(x.ctx, context)}


def count_reads(node: ast.AST) -> Counter[str]:
    names = [x for x in ast.walk(node) if isinstance(x, ast.Name)]
    return Counter(x.id for x in names if isinstance(x.ctx, ast.Load))


def head(statement: Statement) -> ast.stmt | ast.expr:
    """The statement without any that it encloses."""
    if isinstance(statement, Loop):
        return statement.node.iter if isinstance(statement.node, ast.For) else statement.node.test
    return statement.test if isinstance(statement, Branch) else statement


def assigned(body: Sequence[Statement]) -> set[str]:
    names: set[str] = set()
    for statement in body:
        if isinstance(statement, Branch):
            names |= assigned(statement.yes) | assigned(statement.no)
        elif isinstance(statement, Loop):
            names |= assigned(statement.body) | _targets(statement)
        elif not isinstance(statement, ast.AnnAssign) or statement.value:
            names |= _names(statement, ast.Store)
    return names


def _targets(loop: Loop) -> set[str]:
    return _names(loop.node.target, ast.Store) if isinstance(loop.node, ast.For) else set()


def _find_live(body: Sequence[Statement], live: set[str], final: bool = True) -> set[str]:
    """From what is live after `body` to what is live before it."""
    for statement in reversed(body):
        if isinstance(statement, Branch):
            statement.outputs = sorted(live & assigned([statement]))
            sides = _find_live(statement.yes, live, final) | _find_live(statement.no, live, final)
            live = sides | _names(statement.test, ast.Load)
        elif isinstance(statement, Loop):
            node = statement.node
            head = live | {statement.stop or ""}
            if isinstance(node, ast.While):
                head |= _names(node.test, ast.Load)
            head |= _find_live(statement.body, set(), final=False) - _targets(statement)
            if final:
                statement.inputs = _find_live(statement.body, head) - _targets(statement)
            statement.carried = sorted(head & assigned([statement]))
            live = head | (_names(node.iter, ast.Load) if isinstance(node, ast.For) else set())
        else:
            updated = statement.target if isinstance(statement, ast.AugAssign) else ast.Pass()
            live = live - assigned([statement]) | _names(statement, ast.Load)
            live |= _names(updated, ast.Store)
    return live


def structure(definition: Definition) -> list[Statement]:
    """Leaves the function's value in `RESULT`."""
    body: list[ast.stmt]
    if isinstance(definition, ast.Lambda):
        body = [ast.copy_location(ast.Return(definition.body), definition.body)]
    else:
        body = definition.body
    if not _never_ends(body):
        body = [*body, ast.copy_location(ast.Return(None), body[-1])]
    statements = [_set(DONE, False, body[0]), *_structure(body, 0)]
    _find_live(statements, {RESULT})
    return statements

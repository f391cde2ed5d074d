"""Time loops: a step function, traced into the body of one `cel.iterate` op."""

import inspect
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from .._core.arrays import integer
from .._core.errors import error
from .._core.expression import Expression, Kind, Operand, topological
from .._core.leaves import broadcast, convert, field

MAX_STEPS = 2**31 - 1
MAX_NESTING = 16

Fields = Operand | Sequence[Operand]


def iterate(
    step: Callable[..., Any],
    state: Fields,
    steps: int,
    *,
    inputs: Fields | None = None,
    memory: float | None = None,
) -> Any:
    """The state after `steps` applications of `step`, compiled as a loop.

    `state` is a field or a tuple of fields, and `step(state)` returns the next one. It may use any
    other array or expression. With `inputs`, a field or a tuple of fields whose first axis has a
    row for each step, the call is `step(state, row)`.

    If `step` returns `(state, output)`, so does `iterate`, with the outputs of all steps stacked
    along a new first axis. An output is a field or a tuple of fields too.

    `memory` bounds the bytes of states that a gradient keeps; it recomputes the others. The
    default is 1 GiB, or eight checkpoints if that is more. Results do not depend on it.
    """
    if not callable(step):
        raise error("iterate takes a step function, a state and a number of steps")
    count = integer(steps, "steps", 0)
    if count > MAX_STEPS:
        raise error(f"steps must be at most {MAX_STEPS:,}, not {count:,}")
    budget = None if memory is None else _budget(memory)
    states = _fields(state, "the state")
    stacks = [] if inputs is None else _fields(inputs, "inputs")
    for stack in stacks:
        if stack.shape[:1] != (count,):
            raise error(f"an input needs a row for each of {count} steps, not shape {stack.shape}")
    rows = [Expression("argument", (), x.shape[1:], x._kind, name="input") for x in stacks]

    # A state that the step makes complex is complex from the start.
    while True:
        current = [Expression("argument", (), x.shape, x._kind, name="state") for x in states]
        returned = _call(step, _like(state, current), *([_like(inputs, rows)] if stacks else []))
        following, output = _split(returned, state)
        if all(y._kind <= x._kind for x, y in zip(states, following, strict=True)):
            break
        states = [convert(x, y._kind) for x, y in zip(states, following, strict=True)]
    following = [_fit(x, y) for x, y in zip(states, following, strict=True)]
    outputs = [] if output is None else _fields(output, "the step's output")
    if outputs and count == 0:
        raise error("a loop with outputs needs at least one step, as a field cannot be empty")
    if not states and not outputs:
        raise error("the loop has neither a state nor an output")

    body, captures = _separate(following + outputs, current + rows)
    nesting = 1 + max((node._attrs.get("nesting", 0) for node in body), default=0)
    if nesting > MAX_NESTING:
        raise error(f"loops nest at most {MAX_NESTING} deep")
    types = [(x.shape, x._kind) for x in states] + [((count, *y.shape), y._kind) for y in outputs]
    loop = Expression(
        "iterate",
        states + stacks + captures,
        (),
        Kind.REAL,
        name=getattr(step, "__name__", "step"),
        steps=count,
        memory=budget,
        nesting=nesting,
        states=states,
        inputs=stacks,
        captures=captures,
        arguments=current + rows + captures,
        body=body,
        outputs=following + outputs,
        results=types,
    )
    results = [Expression("result", (loop,), *types[i], index=i) for i in range(len(types))]
    last = _like(state, results[: len(states)])
    return last if output is None else (last, _like(output, results[len(states) :]))


def _budget(memory: object) -> int:
    if isinstance(memory, bool) or not isinstance(memory, numbers.Real) or not float(memory) >= 1:
        raise error(f"memory must be a positive number of bytes, not {memory!r}")
    return int(min(float(memory), 2**62))


def _is_several(value: object) -> bool:
    """A list of numbers is one array."""
    return isinstance(value, tuple) or (
        isinstance(value, list) and any(getattr(x, "shape", ()) or _is_field(x) for x in value)
    )


def _is_field(value: object) -> bool:
    return isinstance(value, Expression)


def _fields(value: Any, what: str) -> list[Expression]:
    items = list(value) if _is_several(value) else [value]
    for item in items:
        if item is None or isinstance(item, dict) or _is_several(item):
            found = type(item).__name__ + " inside a tuple" * (item is not value)
            raise error(f"{what} must be a field or a tuple of fields, not {found}")
    return [field(item) for item in items]


def _like(pattern: Any, fields: list[Expression]) -> Any:
    """`fields`, held as `pattern` holds its own."""
    if not _is_several(pattern):
        return fields[0]
    return pattern._make(fields) if hasattr(pattern, "_make") else tuple(fields)


def _accepts(step: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(step).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # A built-in function may have no signature.
        pass
    return True


def _call(step: Callable[..., Any], state: Any, *row: Any) -> Any:
    """A step that cannot take a tuple of states gets them one by one."""
    if _accepts(step, 1 + len(row)):
        return step(state, *row)
    if isinstance(state, tuple) and _accepts(step, len(state) + len(row)):
        return step(*state, *row)
    expected = "the state and a row of the inputs" if row else "the state alone, without inputs="
    raise error(f"the step function must take {expected}")


def _split(returned: Any, state: Any) -> tuple[list[Expression], Any]:
    """The next states, and the output or None."""
    if returned is None:
        raise error("the step function returned nothing")
    output = None
    several = _is_several(state)
    if _is_several(returned) and len(returned) == 2 and (not several or _is_several(returned[0])):
        returned, output = returned
        if output is None:
            raise error("the step's output is None; return the state alone")
    following = _fields(returned, "the step's next state")
    if _is_several(returned) != several or (several and len(following) != len(state)):
        had = f"a tuple of {len(state)}" if several else "one field"
        got = f"a tuple of {len(following)}" if _is_several(returned) else "one field"
        raise error(f"the state is {had}, but the step returned {got}; return state, output")
    return following, output


def _fit(state: Expression, following: Expression) -> Expression:
    if following.shape not in (state.shape, ()):
        raise error(f"a state has shape {state.shape}, but the step gave it {following.shape}")
    return broadcast(convert(following, state._kind), state.shape)


def _separate(
    outputs: list[Expression], arguments: list[Expression]
) -> tuple[list[Expression], list[Expression]]:
    """The nodes that belong to the step, and those from outside that it uses."""
    nodes = topological(outputs)
    own = set(map(id, arguments))
    # A derivative inside the step has to see all that follows from its input.
    sources, inside = set(own), set[int]()
    while True:
        for node in nodes:
            if any(id(x) in inside or id(x) in sources for x in node._operands):
                inside.add(id(node))
        wanted = {id(x) for node in nodes if id(node) in inside for x in node._attrs.get("wrt", ())}
        if wanted <= sources:
            break
        sources |= wanted
    used = topological(outputs, lambda node: id(node) in inside)
    inside |= {id(node) for node in used if node._op == "constant"}
    return (
        [node for node in used if id(node) in inside],
        [node for node in used if id(node) not in inside and id(node) not in own],
    )

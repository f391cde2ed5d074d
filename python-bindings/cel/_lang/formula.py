"""Prints an expression as a formula."""

from .._core.expression import Expression, implements

_MAX_NODES = 60  # Sharing can make the whole formula exponentially long.
_ATOM = 9
_INFIX = {
    "compare": ("", 1),
    "or": ("|", 2),
    "and": ("&", 3),
    "add": ("+", 4),
    "sub": ("-", 4),
    "mul": ("*", 5),
    "project": ("*", 5),
    "div": ("/", 5),
    "pow": ("**", 7),
}
_PREFIX = {"neg": "-", "not": "~"}
_PREDICATES = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_NAMES = {"reduce": "sum", "reduce_max": "max", "concat": "concatenate", "contract": "tensordot"}
_NAMES |= {f"a{f}": f"arc{f}" for f in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")}


def called(result: Expression, name: str, *arguments: Expression) -> Expression:
    """Has `result`, which must be a new node, print as a call of `name`."""
    result._attrs["call"] = name, arguments
    return result


@implements("formula")
def formula(root: Expression) -> str:
    """Implicit broadcasts and conversions are left out; a long formula is cut short with `...`."""
    budget = _MAX_NODES

    def show(node: Expression, context: int = 0) -> str:
        nonlocal budget
        while node._op in ("convert", "watch", "keep_sign") or (
            node._op == "broadcast" and _is_implicit(node)
        ):
            node = node._operands[0]
        budget -= 1
        text, precedence = describe(node) if budget > 0 or not node._operands else ("...", _ATOM)
        return f"({text})" if precedence < context else text

    def describe(node: Expression) -> tuple[str, int]:
        op, operands, attrs = node._op, node._operands, node._attrs
        if "call" in attrs:
            name, given = attrs["call"]
            return f"{name}({', '.join(map(show, given))})", _ATOM
        if op in ("variable", "parameter", "argument"):
            return attrs["name"], _ATOM
        if op == "data":
            return f"{'array' if node._kind else 'mask'}<{'x'.join(map(str, node.shape))}>", _ATOM
        if op == "constant":
            return _number(attrs["value"])
        if op in _PREFIX:
            return _PREFIX[op] + show(operands[0], 6), 6
        if op in _INFIX:
            symbol, level = _INFIX[op]
            left = show(operands[0], level + (op in ("pow", "compare")))
            right = show(operands[1], level + 1)
            return f"{left} {symbol or _PREDICATES[attrs['predicate']]} {right}", level
        if op == "tap":
            return f"{show(operands[0], _ATOM)}{list(attrs['offsets']) or [0]}", _ATOM
        if op == "result":
            several = len(operands[0]._attrs["outputs"]) > 1
            return show(operands[0]) + (f"[{attrs['index']}]" if several else ""), _ATOM
        if op == "broadcast":
            items = (":" if axis in attrs["axes"] else "None" for axis in range(node.ndim))
            return f"{show(operands[0], _ATOM)}[{', '.join(items)}]", _ATOM
        if op == "take":
            index = ":, " * attrs["axis"] + f"indices<{'x'.join(map(str, operands[1].shape))}>"
            return f"{show(operands[0], _ATOM)}[{index}]", _ATOM
        if op == "convolve":
            return f"convolve({show(operands[0])}, {show(operands[1])})", _ATOM
        if op == "slice":
            return _subscript(show(operands[0], _ATOM), node, node.shape), _ATOM
        squeezed = tuple(extent for extent in operands[0].shape if extent > 1)
        if op == "reshape" and operands[0]._op == "slice" and node.shape == squeezed:
            return _subscript(show(operands[0]._operands[0], _ATOM), operands[0], squeezed), _ATOM
        if op == "dot" and operands[0] is operands[1]:
            return f"norm2({show(operands[0])})", _ATOM
        if op in ("jvp", "vjp"):
            groups = [attrs[key] for key in ("of", "wrt", "along")]
            name = "adjoint" if attrs.get("linear") else op
            if name == "vjp" and [x._attrs.get("value") for x in groups[2] if not x.shape] == [1]:
                name, groups = ("grad", groups[:2]) if len(groups[0]) == 1 else (name, groups)
            texts = [
                ", ".join(map(show, group[:8])) + ", ..." * (len(group) > 8) for group in groups
            ]
            parts = [f"({t})" if g[1:] else t for t, g in zip(texts, groups, strict=True)]
            return f"{name}({', '.join(parts)})", _ATOM
        if op == "iterate":
            first = ", ".join(map(show, attrs["states"][:8]))
            first = first if len(attrs["states"]) == 1 else f"({first})"
            return f"iterate({attrs['name']}, {first}, {attrs['steps']})", _ATOM
        if op == "stencil_zip":
            inputs = {id(operand): operand for operand in operands}.values()
            return f"stencil({', '.join([attrs['name'], *map(show, inputs)])})", _ATOM
        arguments = [show(operand) for operand in operands[:8]] + ["..."] * (len(operands) > 8)
        return f"{_NAMES.get(op, op)}({', '.join(arguments + _options(node))})", _ATOM

    return show(root)


def _is_implicit(broadcast: Expression) -> bool:
    """Whether NumPy's rule, which aligns the last axes, gives the same result."""
    axes = broadcast._attrs["axes"]
    return not axes or axes[0] == broadcast.ndim - len(axes)


def _number(value: complex) -> tuple[str, int]:
    if value.real and value.imag:
        return f"{value:g}", 4
    text = f"{value.imag:g}j" if value.imag else f"{value.real:g}"
    return text, 6 if text[0] == "-" else _ATOM


def _subscript(base: str, node: Expression, shape: tuple[int, ...]) -> str:
    """The slice `node` in Python's notation. Its unit axes are dropped if `shape` lacks them."""
    items = []
    for axis, (count, extent) in enumerate(zip(node.shape, node._operands[0].shape, strict=True)):
        start, step = node._attrs["starts"][axis], node._attrs["strides"][axis]
        stop = start + count * step
        if count == 1 and shape != node.shape:
            items.append(str(start))
        else:
            first = "" if start == (0 if step > 0 else extent - 1) else start
            items.append(f"{first}:{stop if 0 <= stop < extent else ''}" + f":{step}" * (step != 1))
    while items[-1] == ":":
        items.pop()
    return f"{base}[{', '.join(items)}]"


def _options(node: Expression) -> list[str]:
    attrs = node._attrs
    options = [f"{key}={attrs[key]}" for key in ("axis", "shifts", "starts") if key in attrs]
    if "axes" in attrs and attrs["axes"] != list(range(node._operands[0].ndim)):
        options.append(
            f"{'axis' if node._op.startswith('reduce') else 'axes'}={tuple(attrs['axes'])}"
        )
    if node._op == "contract":
        options.append(f"axes=({attrs['lhs_axes']}, {attrs['rhs_axes']})")
    if node._op in ("reshape", "pad"):
        options.append(f"shape={node.shape}")
    return options + ["centered=True"] * attrs.get("centered", False)

"""Exports a term graph in Graphviz's DOT language."""

from collections.abc import Sequence

from .._core.errors import error
from .._core.expression import Expression, implements, topological

_SHOWN = ["predicate", "axes", "axis", "lhs_axes", "rhs_axes", "shifts", "starts", "strides"]
_SHOWN += ["boundaries", "index", "centered", "linear", "steps"]
_LEAF_SHAPES = {"variable": "ellipse", "parameter": "note", "data": "note", "constant": "plaintext"}


@implements("to_dot")
def to_dot(f: Expression | Sequence[Expression]) -> str:
    """The term graph of one or more expressions as Graphviz text, with each shared node once.

    Edges run from an operation to its operands, in order. The body of a stencil or a
    loop is a cluster.
    """
    roots = list(f) if isinstance(f, tuple | list) else [f]
    for root in roots:
        if not isinstance(root, Expression):
            raise error(f"to_dot takes expressions, not {type(root).__name__}")
    graph = _Graph()
    for node in topological(roots):  # type: ignore[arg-type]
        graph.add(node)
    return "\n".join(["digraph cel {", "  ordering=out", *graph.nodes, *graph.edges, "}\n"])


class _Graph:
    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        self.nodes: list[str] = []
        self.edges: list[str] = []

    def add(self, node: Expression) -> None:
        operands = self._add_body(node) if "body" in node._attrs else node._operands
        self._define(node, _label(node), operands)

    def _define(self, node: Expression, lines: list[str], operands: Sequence[Expression]) -> None:
        name = f"n{len(self.nodes)}"
        label = "\\n".join(map(_escape, lines))
        self.nodes.append(f'  {name} [shape={_LEAF_SHAPES.get(node._op, "box")} label="{label}"]')
        self.edges += [f"  {name} -> {self.names[id(operand)]}" for operand in operands]
        self.names[id(node)] = name

    def _add_body(self, node: Expression) -> list[Expression]:
        """Gives the outputs of the body, which stand in for the node's operands."""
        attrs = node._attrs
        self.nodes.append(f"  subgraph cluster{len(self.nodes)} {{")
        arguments = attrs.get("taps") or attrs["arguments"]
        for i, (argument, source) in enumerate(zip(arguments, node._operands, strict=True)):
            if argument is not source:
                title = f"at {attrs['offsets'][i]}" if "offsets" in attrs else str(argument)
                self._define(argument, [title], [source])
        for inner in attrs["body"]:
            self.add(inner)
        self.nodes.append("  }")
        return list(attrs["outputs"])


def _label(node: Expression) -> list[str]:
    attrs = node._attrs
    title = str(node) if node._op in _LEAF_SHAPES else f"{node._op} {attrs.get('name', '')}".strip()
    options = [f"{key}={attrs[key]}" for key in _SHOWN if attrs.get(key, False) is not False]
    return [title, *options] + [f"{node._kind} {node.shape}"] * ("outputs" not in attrs)


def _escape(text: str) -> str:
    """Graphviz reads backslashes and HTML entities even in a quoted label."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")

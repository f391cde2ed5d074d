"""Pickles and copies term graphs of any depth.

A node is saved as a list of proxies, one for each node under it, in topological order. So nothing
recurses, and expressions that are saved together keep their common subexpressions.
"""

import operator
import weakref
from collections.abc import Callable
from typing import Any

from .expression import Expression, implements
from .leaves import declaration, live_variables

# The memo of a pickler keeps proxies alive for as long as it may meet them again.
_proxies: "weakref.WeakValueDictionary[int, _Proxy]" = weakref.WeakValueDictionary()


class _Proxy:
    def __init__(self, node: Expression) -> None:
        self._node = node
        self.needs: list[Expression] = []
        _replace(vars(node), self.needs.append)

    @staticmethod
    def of(node: Expression) -> "_Proxy":
        return _proxies.get(id(node)) or _proxies.setdefault(id(node), _Proxy(node))

    def __reduce__(self) -> tuple[Any, ...]:
        node = self._node
        if node._op == "variable":
            live_variables[declaration(node)] = node
        state = {key: value for key, value in vars(node).items() if key != "_marks"}
        return _restore, (type(node), _replace(state, _Proxy.of))


@implements("pickle")
def reduce(root: Expression) -> tuple[Any, ...]:
    """Unlike `topological`, this enters the bodies of loops and stencils, and has no limit."""
    order: list[_Proxy] = []
    seen: set[int] = set()
    stack: list[Expression | _Proxy] = [root]
    while stack:
        item = stack.pop()
        if isinstance(item, _Proxy):
            order.append(item)
        elif id(item) not in seen:
            seen.add(id(item))
            proxy = _Proxy.of(item)
            stack += [proxy, *proxy.needs]
    return operator.getitem, (order, -1)


def _replace(value: Any, change: Callable[[Expression], object]) -> Any:
    if isinstance(value, Expression):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)([_replace(item, change) for item in value])
    if type(value) is dict:
        return {key: _replace(item, change) for key, item in value.items()}
    return value


def _restore(kind: type[Expression], state: dict[str, Any]) -> Expression:
    node = kind.__new__(kind)
    vars(node).update(state)
    node._check_size()
    return live_variables.setdefault(declaration(node), node) if node._op == "variable" else node

"""Derivatives as expressions. Each is one `cel.jvp` or `cel.vjp` op, which the compiler expands.

They share their forms of call. `f` is an expression, a tuple of them, or a function that builds
them. `x` is a variable, a parameter, a field inside `f` or a name; for a function, it is the
argument. A tuple for `x` goes with a tuple of directions, and a dict holds both.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._core.emit import emit
from .._core.errors import error
from .._core.expression import Expression, Kind, topological
from .._core.leaves import broadcast, constant, convert, field
from .._core.native import native

EXPAND = "cel-expand,cse,canonicalize,cel-expand-derivatives"
_NAMED = ("variable", "parameter")


@dataclass(frozen=True)
class _Group:
    """Fields, and whether the user gave one alone, a tuple, or a dict with these keys."""

    fields: list[Expression]
    several: bool = False
    keys: list[Any] | None = None

    def pack(self, fields: list[Expression]) -> Any:
        if self.keys is not None:
            return dict(zip(self.keys, fields, strict=True))
        return tuple(fields) if self.several else fields[0]

    def match(self, given: Any, what: str) -> list[Expression]:
        """One field like each of these."""
        values = list(given) if self.several and isinstance(given, tuple | list) else [given]
        if self.keys is not None and isinstance(given, Mapping):
            values = [given[key] for key in self.keys if key in given]
        elif not self.several and isinstance(given, tuple) and len(given) == 1:
            values = list(given)
        if len(values) != len(self.fields):
            raise error(f"expected a {what} for each of {len(self.fields)} fields")
        return [_like(x, value, what) for x, value in zip(self.fields, values, strict=True)]


def _like(x: Expression, value: Any, what: str) -> Expression:
    v = convert(value, x._kind)
    if v.shape not in (x.shape, ()):
        raise error(f"the {what} has shape {v.shape}, but belongs to a field of shape {x.shape}")
    if v._kind > x._kind:
        raise error(f"the {what} is complex, but belongs to a real field")
    return broadcast(v, x.shape)


def _is_array(value: object) -> bool:
    """Of any library. A NumPy scalar is a number."""
    return hasattr(value, "__array__") and not isinstance(value, Expression | np.generic)


def _is_several(value: object) -> bool:
    """A list of numbers is one array."""
    return isinstance(value, tuple) or (
        isinstance(value, list)
        and any(isinstance(x, Expression | str) or _is_array(x) for x in value)
    )


def _group(value: Any, make: Callable[[Any], Expression]) -> _Group:
    several = _is_several(value)
    if several and not value:
        raise error("a derivative needs at least one field, not an empty sequence")
    return _Group([make(item) for item in (value if several else [value])], several)


def _outputs(f: Any) -> _Group:
    return _group(f, lambda y: convert(y, Kind.REAL))


def _watch(value: Any) -> Expression:
    x = convert(value, Kind.REAL)
    return Expression("watch", (x,), x.shape, x._kind)


def _watch_zeros(value: Any) -> Expression:
    x = convert(value, Kind.REAL)
    return _watch(constant(0j, x.shape, x._kind))


def _leaves(outputs: _Group, ops: Sequence[str]) -> dict[str, Expression]:
    return {x._attrs["name"]: x for x in topological(outputs.fields) if x._op in ops}


def _find(outputs: _Group, x: object) -> Expression:
    if isinstance(x, str):
        leaves = _leaves(outputs, _NAMED)
        if x not in leaves:
            known = ", ".join(map(repr, leaves)) or "none"
            raise error(f"the expression has nothing named {x!r}; its names are: {known}")
        x = leaves[x]
    if not isinstance(x, Expression):
        raise error(f"a derivative is taken in an expression or a name, not {type(x).__name__}")
    if x._kind is Kind.BOOL:
        raise error("a derivative is taken in a real or complex field, not in a mask")
    # Building on a broadcast or a constant can bypass its node.
    if x._op in ("broadcast", "constant"):
        raise error(f"cannot take a derivative in a {x._op}; pass a function of it instead")
    if x._op not in _NAMED:
        nodes = topological(outputs.fields, lambda node: node is not x)
        if not any(node is x for node in nodes):
            raise error(
                f"the expression was not built from this {x}; keep it in a name and use that "
                "in both places, or take the derivative in a variable"
            )
    return x


def _resolve(f: Any, x: Any, watch: Callable[[Any], Expression] = _watch) -> tuple[_Group, _Group]:
    """The outputs and the inputs."""
    if callable(f):
        if x is None:
            raise error("the derivative of a function needs its argument")
        inputs = _group(x, watch)
        return _outputs(f(*inputs.fields)), inputs
    outputs = _outputs(f)
    if x is None:
        variables = _leaves(outputs, ["variable"])
        if not variables:
            raise error("the expression depends on no variable")
        return outputs, _Group(list(variables.values()), len(variables) > 1, None)
    keys = list(x) if isinstance(x, Mapping) else None
    inputs = _group(x if keys is None else tuple(keys), lambda item: _find(outputs, item))
    if len(set(map(id, inputs.fields))) < len(inputs.fields):
        raise error("a derivative is taken in the same field twice")
    return outputs, _Group(inputs.fields, inputs.several, keys)


def _build(
    op: str, outputs: list[Expression], inputs: _Group, seeds: list[Expression], **attrs: bool
) -> list[Expression]:
    like = outputs if op == "jvp" else inputs.fields
    node = Expression(
        op,
        [*outputs, *inputs.fields, *seeds],
        (),
        Kind.REAL,
        of=outputs,
        wrt=inputs.fields,
        along=seeds,
        outputs=like,
        **attrs,
    )
    return [Expression("result", (node,), y.shape, y._kind, index=i) for i, y in enumerate(like)]


def _gradient(outputs: _Group, inputs: _Group) -> list[Expression]:
    y = outputs.fields[0]
    if outputs.several or y.shape or y._kind is not Kind.REAL:
        found = "a tuple" if outputs.several else f"a {y._kind} field of shape {y.shape}"
        raise error(f"a gradient needs a real scalar, not {found}; use cel.vjp or cel.sum")
    return _build("vjp", [y], inputs, [field(1)])


def _split(f: Any, x: Any, v: Any) -> tuple[Any, Any]:
    """`x` and `v`, where the direction came in a dict, or alone in place of `x`."""
    if v is not None or callable(f):
        return x, v
    if isinstance(x, Mapping):
        return x, x
    return (None, x) if _is_array(x) else (x, v)


def _apply(product: Callable[[Any], Any], v: Any) -> Any:
    """Users may get `product` itself, so it has to be picklable."""
    return product if v is None else product(v)


def _forward(outputs: list[Expression], inputs: _Group, v: Any) -> list[Expression]:
    return _build("jvp", outputs, inputs, inputs.match(v, "direction"))


def _push(outputs: _Group, inputs: _Group, v: Any) -> Any:
    return outputs.pack(_forward(outputs.fields, inputs, v))


def _there_and_back(outputs: list[Expression], inputs: _Group, v: Any) -> Any:
    return inputs.pack(_build("vjp", outputs, inputs, _forward(outputs, inputs, v)))


def _gradient_at(f: Callable[..., Any], /, first: Any, *rest: Any, **named: Any) -> Any:
    return grad(lambda x: f(x, *rest, **named), field(first))


def _reverse(outputs: _Group, inputs: _Group, u: Any, **attrs: bool) -> Any:
    seeds = outputs.match(u, "cotangent")
    results = _build("vjp", outputs.fields, inputs, seeds, **attrs)
    for i, x in enumerate(inputs.fields):
        # The adjoint of a convolution is one too, and keeps its sign, as Richardson-Lucy needs.
        if blurred := _sole_convolution(outputs.fields, x):
            y, other = blurred
            arriving = _build("vjp", outputs.fields, _Group([y, *inputs.fields]), seeds, **attrs)[0]
            results[i] = Expression("keep_sign", (results[i], arriving, other), x.shape, x._kind)
    return inputs.pack(results)


def _sole_convolution(
    outputs: list[Expression], x: Expression
) -> tuple[Expression, Expression] | None:
    """The real convolution that is the only use of `x`, and its other operand."""

    def is_convolution(node: Expression) -> bool:
        is_real = node._op == "convolve" and node._kind is Kind.REAL
        return is_real and any(operand is x for operand in node._operands)

    nodes = topological(outputs, lambda node: not is_convolution(node))
    found = [node for node in nodes if is_convolution(node)]
    if len(found) != 1:
        return None
    y, (image, kernel) = found[0], found[0]._operands
    other = kernel if image is x else image
    if other.ndim > x.ndim or any(node is x for node in [*nodes, *topological([other])]):
        return None
    return y, other


def grad(f: Any, x: Any = None) -> Any:
    """The gradient of the real scalar `f` in `x`: df/dRe + i df/dIm if `x` is complex.

    Without `x`, an expression gives a dict with the gradient in each variable, and a function
    gives the function that builds its gradient in its first argument.
    """
    if x is None and callable(f):
        return partial(_gradient_at, f)
    outputs, inputs = _resolve(f, x)
    gradients = _gradient(outputs, inputs)
    if x is None:
        return {v._attrs["name"]: g for v, g in zip(inputs.fields, gradients, strict=True)}
    return inputs.pack(gradients)


def jvp(f: Any, x: Any = None, v: Any = None) -> Any:
    """`J v`, the derivative of `f` when `x` moves along `v`. Without `v`, a function of it."""
    x, v = _split(f, x, v)
    outputs, inputs = _resolve_moving(f, x)
    return _apply(partial(_push, outputs, inputs), v)


def vjp(f: Any, x: Any = None, u: Any = None) -> Any:
    """`Jᴴ u`, the gradient in `x` of `dot(f, u)` with `u` fixed. Without `u`, a function of it."""
    x, u = (x, u) if isinstance(x, Mapping) else _split(f, x, u)
    outputs, inputs = _resolve_moving(f, x)
    return _apply(partial(_reverse, outputs, inputs), u)


def adjoint(f: Any, x: Any = None, u: Any = None) -> Any:
    """`Aᴴ u`, where `f` is `A x`. Without `u`, the function `Aᴴ`.

    `f` must be linear in `x` over the reals. The result needs no value for `x`.
    """
    x, u = (x, u) if isinstance(x, Mapping) else _split(f, x, u)
    outputs, inputs = _resolve_moving(f, x, _watch_zeros)
    _check_linear(outputs, inputs)
    return _apply(partial(_reverse, outputs, inputs, linear=True), u)


def hvp(f: Any, x: Any = None, v: Any = None) -> Any:
    """`H v`, the derivative of the gradient of `f` along `v`. Without `v`, a function of it."""
    x, v = _split(f, x, v)
    outputs, inputs = _resolve_moving(f, x)
    gradients = _Group(_gradient(outputs, inputs), inputs.several, inputs.keys)
    return _apply(partial(_push, gradients, inputs), v)


def gauss_newton(r: Any, x: Any = None, v: Any = None) -> Any:
    """`Jᴴ J v` for the residual `r`. Without `v`, a function of it.

    It is the Hessian of `norm2(r) / 2` without the second derivatives of `r`.
    """
    x, v = _split(r, x, v)
    outputs, inputs = _resolve_moving(r, x)
    return _apply(partial(_there_and_back, outputs.fields, inputs), v)


def _resolve_moving(
    f: Any, x: Any, watch: Callable[[Any], Expression] = _watch
) -> tuple[_Group, _Group]:
    outputs, inputs = _resolve(f, x, watch)
    if x is None and inputs.several:
        names = ", ".join(repr(v._attrs["name"]) for v in inputs.fields)
        raise error(f"the expression has the variables {names}; say which to differentiate in")
    return outputs, inputs


def _check_linear(outputs: _Group, inputs: _Group) -> None:
    """Asks the compiler now, so that the error does not wait for the first evaluation."""
    from .. import _native

    # Inside the step of a loop, there is no whole model to ask about yet.
    if any(node._op == "argument" for node in topological([*outputs.fields, *inputs.fields])):
        return
    zeros = [constant(0j, y.shape, y._kind) for y in outputs.fields]
    module, _ = emit(_build("vjp", outputs.fields, inputs, zeros, linear=True), objective=False)
    native(_native.run_passes, module.text, EXPAND)

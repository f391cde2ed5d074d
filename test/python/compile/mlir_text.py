"""Writes the cel dialect directly, to reach forms that the Python package never emits."""

import re
from dataclasses import dataclass

import numpy as np

from cel import _native

REAL, COMPLEX, MASK = "f64", "complex<f64>", "i1"
GRID = (3, 4)


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple
    kind: str

    @property
    def type(self):
        return "tensor<" + "".join(f"{n}x" for n in self.shape) + self.kind + ">"


def ints(values):
    return str([int(value) for value in values])


class Function:
    """A function under construction, with seeded random values for its arguments."""

    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.arguments, self.arrays, self.variables, self.lines = [], [], [], []

    def random(self, shape, kind):
        re, im = self.rng.standard_normal((2, *shape))
        return np.array({REAL: re, COMPLEX: re + 1j * im, MASK: re > 0}[kind], complex)

    def argument(self, kind=REAL, shape=GRID, *, fixed=False, array=None):
        index = len(self.arguments)
        shape = shape if array is None else np.shape(array)
        value = Value(f"%a{index}", tuple(shape), kind)
        role = "parameter" if fixed or kind == MASK else "variable"
        if role == "variable":
            self.variables.append((index, kind))
        self.arguments.append(f'{value.name}: {value.type} {{cel.{role} = "a{index}"}}')
        self.arrays.append(self.random(shape, kind) if array is None else np.array(array, complex))
        return value

    def _emit(self, shape, kind, text):
        value = Value(f"%{len(self.lines)}", tuple(shape), kind)
        self.lines.append(f"{value.name} = cel." + text.replace("$", value.type))
        return value

    def constant(self, number, like):
        imag = f" imag {number.imag:.17e}" if number.imag else ""
        return self._emit(like.shape, like.kind, f"constant {number.real:.17e}{imag} : $")

    def op(self, name, *operands):
        """A pointwise op or a dot. A number stands for a constant like the last field."""
        last = [x for x in operands if isinstance(x, Value)][-1]
        names = [(x if isinstance(x, Value) else self.constant(x, last)).name for x in operands]
        kinds = dict.fromkeys(("real", "imag", "abs", "angle", "dot"), REAL)
        kind = (kinds | {"complex": COMPLEX, "compare": MASK}).get(name.split()[0], last.kind)
        shape = () if name == "dot" else last.shape
        return self._emit(shape, kind, f"{name} {', '.join(names)} : {last.type}")

    def convert(self, x, kind=COMPLEX):
        return self._emit(x.shape, kind, f"convert {x.name} : {x.type} -> $")

    def view(self, name, x, shape, **lists):
        attributes = " ".join(f"{key} {ints(values)}" for key, values in lists.items())
        return self._emit(shape, x.kind, f"{name} {x.name} {attributes} : {x.type} -> $")

    def sum(self, x):
        return self.view("reduce", x, (), axes=range(len(x.shape)))

    def roll(self, x, shifts):
        return self._emit(x.shape, x.kind, f"roll {x.name} shifts {ints(shifts)} : $")

    def ft(self, x, axes=(0, 1), centered=False, name="ft"):
        flag = " centered" * bool(centered)
        return self._emit(x.shape, x.kind, f"{name} {x.name} axes {ints(axes)}{flag} : $")

    def ift(self, x, axes=(0, 1), centered=False):
        return self.ft(x, axes, centered, "ift")

    def concat(self, a, b, axis):
        shape = np.concatenate([np.empty(a.shape), np.empty(b.shape)], axis).shape
        text = f"concat {a.name}, {b.name} axis {axis} : {a.type}, {b.type} -> $"
        return self._emit(shape, a.kind, text)

    def gather(self, x, sources, axis):
        """Each element of `x` is read as often as any other."""
        count = sources.shape[1]
        targets = np.argsort(sources, None).reshape(x.shape[axis], -1).T % count
        a, b = (self.argument(array=table, fixed=True) for table in (sources, targets))
        text = f"gather {x.name} from {a.name} to {b.name} axis {axis} : "
        shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
        return self._emit(shape, x.kind, f"{text}{x.type}, {a.type}, {b.type} -> $")

    def contract(self, a, b, axes):
        shape = np.tensordot(np.zeros(a.shape), np.zeros(b.shape), axes).shape
        pairs = f"{a.name} axes {ints(axes[0])}, {b.name} axes {ints(axes[1])}"
        return self._emit(shape, a.kind, f"contract {pairs} : {a.type}, {b.type} -> $")

    def stencil(self, x, offsets, boundaries, body="sub"):
        """`body` of two taps of `x`."""
        scalar = f"tensor<{x.kind}>"
        names = ", ".join(f'"{name}"' for name in boundaries)
        return self._emit(
            x.shape,
            x.kind,
            f"stencil_zip {x.name}, {x.name} offsets [{ints(offsets[0])}, {ints(offsets[1])}] "
            f"boundaries [{names}] : $, $ -> $ {{ ^bb0(%p: {scalar}, %q: {scalar}): "
            f"%r = cel.{body} %p, %q : {scalar} cel.yield %r : {scalar} }}",
        )

    def text(self, result, objective=False):
        head = f"func.func @f({', '.join(self.arguments)}) -> {result.type}"
        head += " attributes {cel.objective}" * objective
        return "\n".join([head + " {", *self.lines, f"return {result.name} : {result.type}", "}"])

    def run(self, result, pipeline="", arrays=None):
        return _native.interpret(self.text(result), arrays or self.arrays, pipeline)[0]

    def gradient(self, result, pipeline="cel-gradient-pipeline"):
        """The value, then the gradient in each variable."""
        return _native.interpret(self.text(result, objective=True), self.arrays, pipeline)

    def ops_after(self, result, pipeline, objective=False):
        text = _native.run_passes(self.text(result, objective), pipeline)
        return re.findall(r"= cel\.(\w+)", text)

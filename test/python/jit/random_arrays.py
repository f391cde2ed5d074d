"""Random functions of whole arrays and slices, with mixed narrow types and overlapping views.

    python test/python/jit/random_arrays.py COUNT [FIRST]

compares that many with the interpreter. Of each ten, one is a loop nest of `random_loops` and one
mixes its scalar types.
"""

import sys
import warnings

import numpy as np

import cel
from random_loops import Writer, compare, compare_mixed, define
from random_nests import compare_nest

# Ways to take as many elements, from an axis whose size n is even and at least 6.
SLICES = {
    "all": [":", ":", ":", "::-1", ":n", "-n:", ":1000"],
    "inner": ["1:-1", "1:-1", "2:", ":-2", "-2:0:-1", "1:n - 1", "q:q + n - 2"],
    "half": ["::2", "1::2", "::-2", ":n // 2", "n // 2:", "::2 + p[0] % 1", "::p[0] % 1 - 2"],
    "three": [":3", "-3:", "1:6:2", "2::-1", "q:q + 3"],
    "one": [":1", "-1:", "2:3"],
}
TYPES = ["?", "u1", "u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f4", "f8", "f8", "c8"]
HEAD = "def f(a, b, c, x, y, p, n, q):"
START = ["u, v = a, b", "w = x + y", "s, t = x[0], 2"]


def random_arguments(seed, size=None):
    """Blocks of memory, and arguments that are views of them. Some overlap."""
    rng = np.random.default_rng([seed, 2])
    n = int(rng.choice([6, 8, 10, 18, 34]))
    n, types = size or n, rng.choice(TYPES, 3)
    blocks = [rng.integers(-9, 10, (3, 2 * n, n + 1)).astype(type) for type in types]
    if blocks[0].dtype.kind == "f":
        blocks[0] /= 4
    first, second, third = blocks
    a, x = first[0, :n, :n], third[0, 0, :n]
    apart = [first[1, :n, :n]] * 4 + [first[1, :n, :n].T, first[1, ::-2, 1:]]
    b = [*apart, a, a.T, first[0, 1 : n + 1, 1:], a[::-1]][rng.integers(10)]
    apart = [third[1, 0, :n], second[1, 0, :n], second[1, ::2, 0], third[1, 0, :0:-1]]
    y = [*apart, *apart, x, third[0, 0, 1:], x[::-1], a[2], a[:, 1]][rng.integers(13)]
    return blocks, (a, b, second[0, :n, :n], x, y, rng.integers(-n, n, n), n, int(rng.integers(3)))


class ArrayWriter(Writer):
    """Floats are summed only when they are small integers, so every order gives the same bits."""

    def __init__(self, seed):
        super().__init__(seed)
        self.names = dict(zip("abcxypnq", random_arguments(seed)[1], strict=True), np=np, i=1, j=1)
        self.loops = []

    def kind(self, text):
        """None if NumPy refuses it, or gives half precision."""
        try:
            dtype = np.asarray(eval(text, self.names)).dtype
        except (TypeError, OverflowError):
            return None
        except (ValueError, IndexError):
            return "i"
        return None if dtype == np.float16 else dtype.kind

    def valid(self, make, kinds="biuf"):
        for _ in range(30):
            text = make()
            if (self.kind(text) or "-") in kinds:
                return text
        return "np.int8(1)"

    def position(self):
        return self.pick(*self.loops, *self.loops, "0", "-1", "3", "q", "p[1]")

    def piece(self, extent):
        if self.chance(0.004):
            extent = self.pick(*SLICES)
        if extent == "three" and self.loops and self.chance(0.5):
            return self.pick("i:i + 3", "i:i + 3", "i + 2:i - 1:-1", "-4 - i:-1 - i").replace(
                "i", self.loops[-1]
            )
        return self.pick(*SLICES[extent])

    def view(self, shape):
        matrix, pieces = self.pick(*"aabcuuv", "a.T", "u.T"), [self.piece(x) for x in shape]
        if len(shape) == 2:
            if shape == ("all", "all") and self.chance(0.5):
                return matrix
            return f"{matrix}[{', '.join(pieces)}]"
        vector, k = self.pick(*"xyw"), self.position()
        return self.pick(
            *[vector if shape == ("all",) else f"{vector}[..., {pieces[0]}]"] * 2,
            f"{vector}[{pieces[0]}]", f"{matrix}[{k}, {pieces[0]}]", f"{matrix}[{pieces[0]}, {k}]",
        )  # fmt: skip

    def shape(self, rank=None):
        rank = rank or self.pick(1, 2)
        return tuple(self.pick("all", "all", "all", "inner", "half", "three") for _ in range(rank))

    def exact(self, shape, depth):
        text = self.array(shape, depth)
        return f"np.floor(np.clip({text}, -9, 9))" if self.kind(text) == "f" else text

    def reduced(self, shape, depth):
        """To a shape with fewer than two axes."""
        extra, name = self.shape(1), self.pick("sum", "sum", "min", "max", "mean", "argmax", "any")
        name = self.pick(name, name, name, "argmin", "all")
        axis = self.pick(0, 1, -1) if shape else None
        source = {None: self.shape(), 0: extra + shape}.get(axis, shape + extra)
        x = self.exact(source, depth) if name in ("sum", "mean") else self.array(source, depth)
        if name == "mean" and self.kind(x) != "f":
            x = f"({x} % 100)"
        return self.pick(f"{x}.{name}({'' if axis is None else axis})", f"np.{name}({x}, {axis=})")

    def product(self, shape, depth):
        inner, cut = self.shape(1), self.pick(0, 1) if len(shape) == 1 else len(shape) // 2
        x, y = (self.exact(each, depth) for each in (shape[:cut] + inner, inner + shape[cut:]))
        if self.kind(f"{x} @ {y}") == "f":
            x, y = (z if self.kind(z) == "f" else f"({z} % 9)" for z in (x, y))
        return self.pick(f"({x} @ {y})", f"np.dot({x}, {y})", f"{x}.dot({y})")

    def scalar(self, depth):
        if depth and self.chance(0.4):
            vector = self.exact(self.shape(1), depth - 1)
            builtin = f"{self.pick('sum', 'min', 'max')}({vector})"
            return self.pick(self.reduced((), depth - 1), self.product((), depth - 1), builtin)
        return self.pick("2", "3", "-1", "0.5", "q", "100", "True", "x[1]", "c[0, 1]", *self.loops)

    def operand(self, shape, depth):
        """Something that broadcasts to the shape."""
        roll = self.rng.random()
        if roll < 0.3:
            return self.valid(lambda: self.scalar(depth))
        if roll < 0.45 and len(shape) == 2:
            row, column = self.array(shape[1:], depth), self.array(shape[:1], depth)
            return self.pick(row, f"{column}[:, None]", self.view(("one", shape[1])))
        return self.array(shape, depth)

    def combined(self, shape, depth):
        roll = self.rng.random()
        if roll < 0.1 and len(shape) == 1:
            return self.reduced(shape, depth)
        if roll < 0.16:
            return self.product(shape, depth)
        x, y = self.array(shape, depth), self.operand(shape, depth)
        if roll < 0.4:
            return self.pick(
                f"(-{x})", f"(~{x})", f"abs({x})", f"({x} ** 2)", f"np.sqrt({x})", f"np.sign({x})",
                f"np.round({x})", f"np.round({x} / 7, 1)", f"{x}[::-1]", f"{x}.copy()",
                f"{x}.astype(np.float32)", f"np.clip({x}, 1, 5)", f"np.logical_not({x})",
                f"np.where({x} > 1, {y}, {self.operand(shape, 0)})", f"np.roll({x}, q, 0)",
                f"{x}[p[{self.piece(shape[0])}] % 3]",
            )  # fmt: skip
        x, y = self.pick((x, y), (x, y), (y, x))
        if roll < 0.5:
            name = self.pick("minimum", "maximum", "mod", "fmod", "logical_and", "subtract", "gcd")
            return f"np.{name}({x}, {y})"
        op = self.pick(*"+++--**/%<>&|^", "//", "==", "<=", ">>")
        return f"({x} {op} {y})"

    def array(self, shape, depth):
        if depth and self.chance(0.8):
            text = self.valid(lambda: self.combined(shape, depth - 1))
            if text != "np.int8(1)":
                return text
        text = self.view(shape)
        return f"{text}.{self.pick('real', 'imag')}" if self.kind(text) == "c" else text

    def assignment(self):
        shape = self.shape()
        target, depth = self.view(shape), self.pick(0, 1, 1, 2, 2)
        # What a float becomes in an integer that cannot hold it depends on the machine.
        kinds = "biuf" if self.kind(target) in "bfc" else "biu"
        value = self.valid(lambda: self.operand(shape, depth), kinds)
        if self.chance(0.1):
            mask = f"{self.array(shape, 0)} > 2"
            return f"{target}[{mask}] {self.pick('= 1', '= x[0] > 0', '*= True')}"
        op = self.pick("=", "=", "=", "+=", "+=", "-=", "*=")
        try:
            exec(f"copy = {target}.copy(); copy {op} {value}", self.names)
        except (TypeError, OverflowError):
            op = "="
        except (ValueError, IndexError):
            pass
        if not target.endswith("]") and (op == "=" or "." in target):
            target += "[...]"
        return f"{target} {op} {value}"

    def rebinding(self):
        name, shape = self.pick(("u", ("all", "all")), ("v", ("all", "all")), ("w", ("all",)))
        dtype = self.names[name].dtype
        value = self.valid(lambda: self.array(shape, 2), "biuf" if dtype.kind in "bfc" else "biu")
        if value == "np.int8(1)":
            return "pass"
        cast = f"{value}.astype(np.{dtype.name})"
        return (
            f"{name} = {self.pick(cast, f'{name} + {cast}', f'np.asarray({value}, {name}.dtype)')}"
        )

    def statement(self, indent):
        roll, add = self.rng.random(), self.lines.append
        if roll < 0.2 and len(self.loops) < 2:
            self.loops.append("ij"[len(self.loops)])
            add(f"{indent}for {self.loops[-1]} in range({self.pick('3', '4', 'q', 'n - 2')}):")
            self.block(indent + "    ", self.pick(1, 2, 2, 3))
            self.loops.pop()
        elif roll < 0.28 and len(indent) < 12:
            test = self.pick("q == 1", "p[0] > 0", *(f"p[{i}] < 0" for i in self.loops))
            add(f"{indent}if {test}:")
            self.block(indent + "    ", 1)
            if self.chance(0.3):
                add(f"{indent}    {self.pick('break', 'continue') if self.loops else 'pass'}")
        elif roll < 0.38:
            add(indent + self.pick("u, v = v, u", "u, v = v, u", "u, v = v.T, u", "s, t = t, s"))
        elif roll < 0.52:
            add(indent + self.rebinding())
        else:
            add(indent + self.assignment())

    def block(self, indent, count):
        for _ in range(count):
            self.statement(indent)

    def function(self):
        exec("\n".join(START), self.names)
        self.block("    ", self.pick(1, 2, 2, 3))
        extra = self.pick(self.valid(lambda: self.scalar(2)), self.array(self.shape(), 2))
        end = f"    return {self.pick('u', 'v', 'w', 'w[1:], u', 's, t')}, {extra}"
        return "\n".join([HEAD, *(f"    {x}" for x in START), *self.lines, end, ""])


def _outcome(function, seed, size):
    blocks, arguments = random_arguments(seed, size)
    try:
        results = function(*arguments)
    except (ValueError, IndexError, OverflowError, TypeError) as error:
        return [type(error)], []
    shared = [np.shares_memory(x, block) for x in results for block in blocks]
    return [*map(type, results), *shared], [*results, *blocks]


def compare_arrays(seed):
    """Checks results, exceptions and all of memory. Returns whether the function was compiled."""
    with warnings.catch_warnings(record=True, action="always") as seen, np.errstate(all="ignore"):
        text = ArrayWriter(seed).function()
        symbolic = list("abcxypnq") if seed % 7 == 0 else []
        function = cel.jit(define(text), symbolic=symbolic)
        for size in (None, 12) if symbolic else (None,):
            found, expected = (_outcome(f, seed, size) for f in (function, function.py_func))
            message = f"seed {seed}:\n{text}"
            assert found[0] == expected[0], f"{message}{found[0]} is not {expected[0]}"
            for x, y in zip(found[1], expected[1], strict=True):
                np.testing.assert_array_equal(x, y, message, strict=True)
    return not any(x.category is cel.JitWarning for x in seen)


def main(count, first=0):
    checks = {0: lambda seed: bool(compare(seed)), 1: compare_mixed}
    checks[2] = lambda seed: bool(compare_nest(seed))
    compiled = sum(checks.get(k % 10, compare_arrays)(k) for k in range(first, first + count))
    print(f"{count} functions agree with the interpreter, and {compiled} of them were compiled")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""Random loop nests as source text, and the arrays to run them on."""

import itertools
import linecache
import math
import warnings

import numpy as np

import cel

SIZE = 160


def define(text, name="f", **names):
    """The function that `text` defines, with source that `cel.jit` can find."""
    file = f"<loops {hash(text):x}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    names = {"cel": cel, "math": math, "np": np, **names}
    exec(compile(text, file, "exec"), names)
    return names[name]


class Writer:
    """Integer arithmetic only, so that every order of evaluation gives the same bits."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.lines = []

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return self.rng.random() < probability

    def index(self, loops):
        i, j = self.pick(*loops), self.pick(*loops)
        if self.chance(0.6):
            return i + self.pick("", "", "", "", " + 1", " - 1", " + 2", " + 70")
        return self.pick(
            f"2 * {i}", f"2 * {i} + 1", f"n - {i}", f"{i} + {j}", f"({i} + 3) % 50", f"{i} // 2",
            f"p[{i}]", f"{i} + q", f"{i} + p[0]", f"min({i} + 1, m)", f"-1 - {i}", "3",
        )  # fmt: skip

    def element(self, loops):
        if self.chance(0.5):
            return f"{self.pick('x', 'y')}[{self.index(loops[-1:] if self.chance(0.6) else loops)}]"
        row, column = (loops[:1], loops[-1:]) if self.chance(0.7) else (loops, loops)
        return f"{self.pick('a', 'b', 'c')}[{self.index(row)}, {self.index(column)}]"

    def value(self, loops, depth=2):
        if depth == 0 or self.chance(0.25):
            if self.chance(0.8):
                return self.element(loops)
            return self.pick(f"(x[0] - {self.pick(*loops)})", "s", "t", "t")
        x, y = self.value(loops, depth - 1), self.value(loops, depth - 1)
        return self.pick(
            f"({x} + {y})", f"({x} + {y})", f"({x} - {y})", f"({x} * {y})", f"({x} ^ {y})",
            f"min({x}, {y})", f"({x} // {y})", f"({x} % 7)", f"({x} if {y} > 0 else x[1])",
        )  # fmt: skip

    def condition(self, loops):
        i = self.pick(*loops)
        return self.pick(
            f"{self.element(loops)} > 0", f"{self.element(loops)} % 3 == 0", f"{i} != 5",
            f"2 < {i} < m", f"{i} % 2 or {self.element(loops)} < 0",
        )  # fmt: skip

    def block(self, loops, indent, count):
        for _ in range(count):
            self.statement(loops, indent)

    def loop(self, loops, indent):
        name, outer = "ijk"[len(loops)], self.pick(*loops, "1")
        limit = self.pick("n", "n", "m") if len(loops) < 2 else self.pick("3", "m")
        bounds = self.pick(
            *[limit] * 7, f"1, {limit}", outer, f"{outer}, {limit}", f"{limit} - 1, -1, -1",
            f"0, {limit}, 3", f"p[{outer}], {limit}",
        )  # fmt: skip
        self.lines.append(f"{indent}for {name} in range({bounds}):")
        inner = [*loops, name]
        if len(inner) < 3 and self.chance(0.6 / len(inner)):
            self.loop(inner, indent + "    ")
        else:
            self.block(inner, indent + "    ", self.pick(1, 1, 2, 3))

    def statement(self, loops, indent):
        roll, add = self.rng.random(), self.lines.append
        if roll < 0.15 and len(loops) < 3:
            self.loop(loops, indent)
        elif roll < 0.3 and len(indent) < 20:
            add(f"{indent}if {self.condition(loops)}:")
            if self.chance(0.2):
                return add(f"{indent}    {self.pick('continue', 'break', 'return s')}")
            self.block(loops, indent + "    ", 1)
            if self.chance(0.4):
                add(f"{indent}else:")
                self.block(loops, indent + "    ", 1)
        elif roll < 0.42:
            value = self.value(loops, 1)
            add(indent + self.pick(f"s += {value}", f"s = max(s, {value})", f"t = {value}"))
        else:
            add(f"{indent}{self.element(loops)} {self.pick('=', '=', '+=')} {self.value(loops)}")


def random_function(seed):
    writer = Writer(seed)
    writer.loop([], "    ")
    head = ["def f(a, b, c, x, y, p, n, m, q):", "    s = x[0]", "    t = x[1]"]
    return "\n".join([*head, *writer.lines, "    return s", ""])


def random_arguments(seed, largest=45):
    """One block of memory, and arguments that are views of it. Some overlap."""
    rng = np.random.default_rng([seed, 1])
    memory = rng.integers(-9, 10, (5, 2 * SIZE, SIZE), rng.choice([np.int32, np.int64]))
    a, b, c = (memory[k, :SIZE] for k in range(3))
    x, y = memory[3, 0], memory[4, 0]
    b = [b, b, b, b.T, b[::-1], memory[1, ::2], a, memory[0, 1:], a.T][rng.integers(9)]
    y = [y, y, y, y, y[::-1], memory[4, :SIZE, 0], x, memory[3].ravel()[2:]][rng.integers(8)]
    p = rng.integers(-3, 30, SIZE)
    n, m = (int(rng.integers(17, largest)) if rng.random() < 0.93 else 0 for _ in "nm")
    return memory, (a, b, c, x, y, p, n, m, int(rng.integers(-2, 5)))


def compare(seed, largest=45, **options):
    """Returns the explanation, after checking results, exceptions and all of memory."""
    text = random_function(seed)
    function = cel.jit(define(text), strict=True, **options)
    outcomes = []
    for candidate in (function.py_func, function):
        memory, arguments = random_arguments(seed, largest)
        try:
            with np.errstate(all="ignore"):
                outcomes.append((candidate(*arguments), memory))
        except IndexError:
            outcomes.append((IndexError, None))
    (expected, before), (found, after) = outcomes
    assert found == expected and type(found) is type(expected), f"seed {seed}:\n{text}"
    assert np.array_equal(before, after), f"seed {seed}:\n{text}"
    return function.explain(*arguments)


def same(found, expected, ulps=0):
    """In type and in every bit, unless a float is a sum that may have been regrouped."""
    if isinstance(expected, tuple):
        return len(found) == len(expected) and all(map(same, found, expected, [ulps] * len(found)))
    if isinstance(expected, np.ndarray):
        return np.array_equal(found, expected, equal_nan=True)
    if type(found) is not type(expected) or repr(found) == repr(expected):
        return type(found) is type(expected)
    is_float = isinstance(expected, float | np.floating)
    return is_float and abs(found - expected) < ulps * np.spacing(abs(expected))


class MixedWriter(Writer):
    """Python's numbers meet narrow ones of NumPy's, in every way that two paths can join."""

    def number(self):
        return self.pick(
            "a[i]", "a[i]", "b[i]", "s", "s", "t", "u", "n", "i % 9", "0", "1", "3", "100", "0.1",
            "2.0", "(a[i] > 2)", "(i > 3)",
        )  # fmt: skip

    def test(self):
        return f"{self.number()} {self.pick('<', '>', '>=', '==')} {self.number()}"

    def mixed(self, depth=2):
        if depth == 0 or self.chance(0.15):
            return self.number()
        x, y = self.mixed(depth - 1), self.mixed(depth - 1)
        return self.pick(
            f"({x} + {y})", f"({x} * {self.pick('3', '0.1', 'n', 'b[i]')})", f"({x} - 1)",
            f"({x} // 3)", f"({x} / 7)", f"min({x}, {y})", f"max({x}, {y})", f"abs({x})",
            f"({x} if {self.test()} else {y})", f"({x} or {y})", f"first({x}, {y})",
        )  # fmt: skip

    def step(self, indent):
        if self.chance(0.4) and len(indent) < 16:
            for head in [f"if {self.test()}:", "else:"][: self.pick(1, 2)]:
                self.lines.append(indent + head)
                self.step(indent + "    ")
        else:
            target = self.pick("s", "s", "t", "u", "out[i]")
            self.lines.append(f"{indent}{target} = {self.mixed(self.pick(1, 1, 2))}")


def first(x, y):
    if x > 2:
        return x
    return y


def compare_mixed(seed):
    """Checks the types and bits of all results. Returns whether the function stayed compiled."""
    writer = MixedWriter(seed)
    for _ in range(writer.pick(1, 2, 3)):
        writer.step(" " * 8)
    starts = ", ".join(writer.pick("0", "0.0", "-1", "200", "0.1", "n", "a[0]") for _ in "stu")
    head = ["def f(a, b, n, m, out):", f"    s, t, u = {starts}", "    for i in range(m):"]
    text = "\n".join([*head, *writer.lines, "    return s, t * 3, u + u", ""])
    plain = define(text, first=first)
    function = cel.jit(define(text, first=cel.jit(first)), symbolic="m")
    types = [writer.pick("u1", "u1", "i1", "i2", "u4", "i4", "i8", "f4", "f4", "f8") for _ in "ab"]
    with warnings.catch_warnings(record=True, action="always") as seen, np.errstate(all="ignore"):
        for m, largest in itertools.product((0, 1, 2, 9, 37), (1, 4, 127)):
            a, b = (writer.rng.integers(largest, size=37).astype(type) for type in types)
            outcomes = []
            for candidate in (function, plain):
                try:
                    outcomes.append((*candidate(a, b, 5, m, out := np.zeros(37)), out))
                except OverflowError:
                    outcomes.append((OverflowError,))
            assert same(*outcomes, ulps=40), f"seed {seed}, {types}, {m}:\n{text}{outcomes}"
    return not seen

"""Random nests of the shapes that the passes split, skew, block, screen and tile in time.

They are near misses as often as matches. All arithmetic is on integers, so every order of
evaluation that keeps the dependences gives the same bits.
"""

import numpy as np

import cel
from random_loops import Writer, define

SIZE = 200


class NestWriter(Writer):
    def near(self, name, reach=1):
        return f"{name} + {self.rng.integers(-reach, reach + 1)}"

    def mix(self, *terms):
        text = terms[0]
        for term in terms[1:]:
            text = self.pick("{} + {}", "{} + {}", "{} - {}", "({}) ^ {}", "max({}, {})").format(
                text, term
            )
        return text

    def sweeps(self):
        yield f"for t in range({self.pick('2', '5', '1, 8')}):"
        for _ in range(self.pick(1, 2, 2, 3)):
            target, *others = self.rng.permutation(list("abc"))
            if self.chance(0.15):
                yield "    for j in range(8):"
                yield f"        {target}[{self.pick(0, 1, 'n - 1', 90)}, j] = x[t]"
            reach = self.pick(1, 1, 1, 2)
            sources = [self.pick(*others, *others, *others, target) for _ in range(2)]
            value = self.mix(*(f"{x}[{self.near('i', reach)}, {self.near('j')}]" for x in sources))
            yield f"    for i in range({self.pick(2, 2, 3)}, n + {self.pick(0, 0, 1)}):"
            yield "        for j in range(1, 3):"
            yield f"            {target}[i, j] {self.pick('=', '+=')} {value} + x[t]"

    def wavefront(self):
        rows, line = self.pick("15", "20", "m"), self.chance(0.3)
        reads = [
            f"x[{self.near('j', 2)}]" if line else f"a[{self.near('i')}, {self.near('j', 3)}]"
            for _ in range(3)
        ]
        target = "x[j]" if line else "a[i, j]"
        yield f"for i in range(1, {rows}):"
        yield f"    t = {self.pick('y[i]', 'x[0]', 'x[3]', 'x[6]', 'a[i - 1, 4]', 'a[i - 1, 20]')}"
        if self.chance(0.3):
            yield f"    {self.pick('x[2]', 'x[5]', 'a[i, 2]')} = y[i]"
        yield f"    for j in range(3, {self.pick('m', 'm', 'm - 30')}):"
        left = target.replace("j", "j - 1")
        yield f"        t = {self.mix(left, *reads, self.pick('t', 'y[j]'))}"
        if self.chance(0.3):
            yield f"        if y[i] {self.pick('==', '<')} y[j]:"
            yield f"            {target} = t\n        else:"
            yield f"            {target} = {self.pick(*reads)} + 1"
        else:
            yield f"        {target} = t"
        if self.chance(0.4):
            yield f"        s = {self.pick('s + t', 'max(s, t)', 's ^ t', 't - s')}"
        if self.chance(0.3):
            yield f"    {self.pick('b[i, 0]', 'y[i + 1]', 'x[0]', 'x[9]')} = t"

    def borders(self):
        def edge(i, end):
            k = self.pick(self.near(i, 2), f"{i} + k - 1")
            return self.pick(
                f"max({k}, 0)", f"min({k}, {end} - 1)", f"({k}) % {end}", k, f"{end} - {i}",
                f"min(max({k}, 0), {end} - 1)",
            )  # fmt: skip

        value = self.mix(*(f"a[{edge('i', '9')}, {edge('j', 'm')}]" for _ in range(2)))
        window = self.pick("3", "3", "max(j - 1, 0), min(j + 2, m)", "j, j + 3")
        test = self.pick("j > 0", "j != m - 1", "0 <= j + k - 2 < m", "j == 1", "j < 40", "k != i")
        yield "for i in range(9):"
        yield f"    for j in range({self.pick('m', 'm', '1, m', 'm - 1, -1, -1')}):"
        yield f"        for k in range({window}):"
        yield f"            if {test}:"
        yield f"                {self.pick('b[i, j]', 'b[i, j]', 'a[i, j]', 's')} += {value}"

    def pivots(self):
        k, other = self.pick("k", "k", "k + 1", "9 * k"), self.pick("k", "k", "k + 1", "k + 70")
        yield "for k in range(6):"
        yield f"    for i in range({self.pick('m', '2, m', '4')}):"
        yield f"        for j in range({self.pick('m', '3, m')}):"
        yield f"            a[i, j] = {self.mix('a[i, j]', f'a[i, {k}]', f'a[{other}, j]')}"

    def triangle(self):
        yield f"for i in range({self.pick('n', '2, n')}):"
        yield f"    for j in range({self.pick('i', 'i + 1', '3, i + 2', 'i, n', 'i + 1, n - 4')}):"
        yield f"        t = {self.pick('x[j]', 'c[i, j]', 'c[i, j]', 'c[j, i]')}"
        yield "        for k in range(8):"
        yield f"            t += {self.pick('a[i, k] * b[j, k]', 'a[k, i] * b[k, j]')}"
        yield f"        c[i, j] = {self.pick('', '', 'c[j, i] = ')}t"

    def substitution(self):
        up = self.chance(0.6)
        terms = ("i", "2, i", "i + 1", "i - 1") if up else ("i + 1, n", "i, n", "i + 2, n - 3")
        term = self.pick("a[i, k]", "a[k, i]", "y[i - k]") + self.pick(
            *[" * x[k]"] * 3, " * x[k + 1]"
        )
        yield f"for i in range({'n' if up else 'n - 1, -1, -1'}):"
        yield f"    t = {self.pick('y[i]', 'x[i]')}"
        yield f"    for k in range({self.pick(*terms)}):"
        yield "        t = " + self.pick("t - {}", "t + {}", "min(t, {})", "max(t, {})").format(
            term
        )
        yield f"    x[{self.pick('i', 'i', 'i', 'i - 1')}] = t"

    def search(self):
        yield "at = -1"
        yield f"for i in range({self.pick('len(z)', '5, len(z) - 70', 'len(z) - 1, -1, -1')}):"
        yield f"    t = {self.pick('z[i]', 'z[i] + i // 99', 'z[i] * z[i - 1]')}"
        yield f"    if t {self.pick('<', '>', '>=', '<=', '==')} {self.pick('s', 's', 's - 1')}:"
        yield f"        s, at = t, {self.pick('i', 'i', 'at + 1')}"
        yield "y[0] = at"

    def small_array(self):
        size, inside = self.pick(2, 3, 5, 9), self.chance(0.6)
        make = f"w = np.zeros({size}, a.dtype)"
        yield "for i in range(3):" if inside else f"{make}\nfor i in range(3):"
        yield "    for j in range(m):"
        if inside:
            yield f"        {make}"
        yield f"        for k in range({size}):"
        if self.chance(0.5):
            yield "            t, at = a[i + k, j], k"
            yield f"            while at {self.pick('>', '>', '!=')} 0 and w[at - 1] > t:"
            yield "                w[at] = w[at - 1]\n                at -= 1"
            yield f"            w[{self.pick('at', 'at', 'at - 1')}] = t"
        else:
            index = self.pick("k", "k - 1", "-1 - k", "k // 2", "0", f"j % {size}")
            yield f"            if a[k, j] > 0:\n                w[{index}] += a[i + k, j] + w[k]"
        yield f"        b[i, j] = w[{size // 2}] - w[-1]"

    def sums(self):
        yield "for i in range(len(z)):"
        yield "    for k in range(12):"
        place = self.pick("(z[i] + k) % 7", "z[i] // (k + 1)", "k")
        update = self.pick("+= z[i]", "+= 1", "-= z[i] * k", "^= z[i]", "+= h[0]")
        yield f"        h[{place}] {update}"
        if self.chance(0.3):
            yield "    s += z[i]"


SHAPES = [
    "sweeps",
    "wavefront",
    "borders",
    "pivots",
    "triangle",
    "substitution",
    "search",
    "small_array",
    "sums",
]


def arguments(seed):
    rng = np.random.default_rng([seed, 2])
    type = rng.choice([np.int8, np.uint8, np.int16, np.int32, np.int32, np.int64, np.int64])
    a, b, c = rng.integers(-9, 10, (3, SIZE, SIZE)).astype(type)
    x, y = rng.integers(-9, 10, (2, SIZE)).astype(type)
    z, h = rng.integers(0, 30, 3000).astype(type), np.zeros(30, type)
    n, m = int(rng.integers(130, 190)), int(rng.integers(33, 90))
    if SHAPES[seed % len(SHAPES)] == "sweeps":
        # Many rows of 64 bytes.
        a, b, c = rng.integers(-9, 10, (3, 4 * SIZE, 64 // a.itemsize)).astype(type)
        return a, [b, b, b, b[::-1], a][rng.integers(5)], c, x, y, z, h, n + 3 * SIZE, m
    return a, [b, b, b, b, b.T, b[::-1], a, a.T][rng.integers(8)], c, x, y, z, h, n, m


def compare_nest(seed, **options):
    """Returns the explanation, after checking the result and every array."""
    writer = NestWriter(seed)
    lines = "\n".join(getattr(writer, SHAPES[seed % len(SHAPES)])()).split("\n")
    body = ["s = y[1]", *lines, "return s"]
    text = "\n    ".join(["def f(a, b, c, x, y, z, h, n, m):", *body]) + "\n"
    # A small cache, so that sweeps are tiled in time.
    function = cel.jit(define(text), strict=True, cpu=",bits=256,cache=20", **options)
    outcomes = []
    for candidate in (function.py_func, function):
        given = arguments(seed)
        try:
            with np.errstate(all="ignore"):
                outcomes.append((candidate(*given), *given))
        except (IndexError, OverflowError) as error:
            outcomes.append((type(error),))
    for expected, found in zip(*outcomes, strict=False):
        assert np.array_equal(found, expected), f"seed {seed}:\n{text}"
    return function.explain(*given)

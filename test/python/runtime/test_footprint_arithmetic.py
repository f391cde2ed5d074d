"""The footprint proof on random integer programs, against running them in Python."""

import os
import random

from compiled_streams import Box, Op, bytes_buffer, module, refusal, stream

SEEDS = 10 * int(os.environ.get("CEL_TEST_SEEDS", "24"))
BITS = {"i8": 8, "i32": 32, "index": 64}
SIZE = 2**40
INDICES = (0, 3, 7)
LOADED = (-128, -127, -65, -9, -2, -1, 0, 1, 2, 3, 4, 7, 8, 15, 16, 63, 64, 126, 127)
CONSTANTS = (0, 1, 1, 2, 3, 4, 7, 8, 15, 16, 100, 127, -1, -4, -16, -128)


def toward_zero(a, b):
    return abs(a) // b * (-1 if a < 0 else 1)


# Functions of the operands as signed and as unsigned numbers.
BINARY = {
    "addi": lambda a, b, u, v: a + b,
    "subi": lambda a, b, u, v: a - b,
    "muli": lambda a, b, u, v: a * b,
    "andi": lambda a, b, u, v: a & b,
    "ori": lambda a, b, u, v: a | b,
    "xori": lambda a, b, u, v: a ^ b,
    "minsi": lambda a, b, u, v: min(a, b),
    "maxsi": lambda a, b, u, v: max(a, b),
    "minui": lambda a, b, u, v: min(u, v),
    "maxui": lambda a, b, u, v: max(u, v),
}
BY_A_SMALL_NUMBER = {
    "divsi": lambda a, b, u, v: toward_zero(a, b),
    "divui": lambda a, b, u, v: u // b,
    "floordivsi": lambda a, b, u, v: a // b,
    "ceildivsi": lambda a, b, u, v: -(-a // b),
    "ceildivui": lambda a, b, u, v: -(-u // b),
    "remsi": lambda a, b, u, v: a - toward_zero(a, b) * b,
    "remui": lambda a, b, u, v: u % b,
    "shli": lambda a, b, u, v: a << b,
    "shrsi": lambda a, b, u, v: a >> b,
    "shrui": lambda a, b, u, v: u >> b,
}
ORDERS = {"lt": int.__lt__, "le": int.__le__, "gt": int.__gt__, "ge": int.__ge__}


def signed(number, kind):
    half = 1 << (BITS[kind] - 1)
    return (number + half) % (2 * half) - half


class Kernel:
    """Each row of `states` is one way to reach the end of the text, in one lane."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.lanes = rng.choice([None, None, 4])
        self.lines, self.open, self.kinds = [], 0, {}
        self.states = [
            {"i": i, "x": x, "lane": lane}
            for i in INDICES
            for x in LOADED
            for lane in range(self.lanes or 1)
        ]
        self.lines.append("%x = affine.load %p[0] : memref<1xi8>")
        for name, kind in (("i", "index"), ("x", "i8")):
            if self.lanes:
                self.add(kind, f"vector.broadcast %{name} : {kind} to $", lambda s, n=name: s[n])
            else:
                self.kinds[name] = kind
        if self.lanes:
            self.add("index", "vector.step : $", lambda s: s["lane"])
        steps = [self.binary] * 4 + [self.divide, self.cast, self.select]
        steps += [] if self.lanes else [self.branch, self.branch, self.loop, self.affine]
        for _ in range(rng.randint(2, 9)):
            rng.choice(steps)()
        self.access()

    def type(self, kind):
        return f"vector<{self.lanes}x{kind}>" if self.lanes else kind

    def add(self, kind, text, compute):
        name = f"v{len(self.lines)}"
        self.lines.append(f"%{name} = " + text.replace("$", self.type(kind)))
        for state in self.states:
            state[name] = compute(state) if kind == "i1" else signed(compute(state), kind)
        if kind != "i1":
            self.kinds[name] = kind
        return name

    def constant(self, kind, number):
        text = f"dense<{number}>" if self.lanes else number
        name = self.add(kind, f"arith.constant {text} : $", lambda s: number)
        del self.kinds[name]
        return name

    def pick(self, kind=None):
        """Mostly a recent value, so that chains form."""
        names = list(self.kinds)
        name = self.rng.choice(names[-2:] if self.rng.random() < 0.7 else names)
        return name if kind in (None, self.kinds[name]) else self.cast(name, kind)

    def pair(self):
        a = self.pick()
        kind = self.kinds[a]
        fixed = self.rng.random() < 0.5
        b = self.constant(kind, self.rng.choice(CONSTANTS)) if fixed else self.pick(kind)
        return (kind, a, b) if self.rng.random() < 0.8 else (kind, b, a)

    def apply(self, table, kind, a, b):
        op, function = self.rng.choice(list(table.items()))
        wrap = 1 << BITS[kind]
        text = f"arith.{op} %{a}, %{b} : $"
        return self.add(kind, text, lambda s: function(s[a], s[b], s[a] % wrap, s[b] % wrap))

    def binary(self):
        self.apply(BINARY, *self.pair())

    def divide(self):
        a = self.pick()
        kind = self.kinds[a]
        b = self.constant(kind, self.rng.randint(1, 7))
        if self.rng.random() < 0.3:
            b = self.apply({"andi": BINARY["andi"]}, kind, self.pick(kind), b)
            b = self.apply({"ori": BINARY["ori"]}, kind, b, self.constant(kind, 1))
        self.apply(BY_A_SMALL_NUMBER, kind, a, b)

    def cast(self, a=None, kind=None):
        a = a or self.pick()
        old = self.kinds[a]
        kind = kind or self.rng.choice([other for other in BITS if other != old])
        unsigned = self.rng.random() < 0.4
        if "index" in (old, kind):
            op = "index_castui" if unsigned else "index_cast"
        else:
            op = "trunci" if kind == "i8" else "extui" if unsigned else "extsi"
        text = f"arith.{op} %{a} : {self.type(old)} to $"
        return self.add(kind, text, lambda s: s[a] % (1 << BITS[old]) if unsigned else s[a])

    def condition(self):
        if self.rng.random() < 0.25:
            a, b = self.condition(), self.condition()
            op = self.rng.choice(["andi", "ori", "xori"])
            return self.add(
                "i1", f"arith.{op} %{a}, %{b} : $", lambda s: BINARY[op](s[a], s[b], 0, 0)
            )
        kind, a, b = self.pair()
        test = self.rng.choice(["eq", "ne", *(sign + order for sign in "su" for order in ORDERS)])
        compare = {"eq": int.__eq__, "ne": int.__ne__}.get(test) or ORDERS[test[1:]]
        view = (lambda n: n % (1 << BITS[kind])) if test[0] == "u" else int
        text = f"arith.cmpi {test}, %{a}, %{b} : {self.type(kind)}"
        return self.add("i1", text, lambda s: compare(view(s[a]), view(s[b])))

    def select(self):
        test, (kind, a, b) = self.condition(), self.pair()
        text = f"arith.select %{test}, %{a}, %{b} : {self.type('i1')}, $"
        self.add(kind, text, lambda s: s[a] if s[test] else s[b])

    def affine(self):
        a, b, n = self.pick("index"), self.pick("index"), self.rng.randint(2, 5)
        text, function = self.rng.choice(
            [
                (f"a mod {n} - b", lambda a, b: a % n - b),
                (f"a floordiv {n}", lambda a, b: a // n),
                (f"a ceildiv {n}, b", lambda a, b: min(-(signed(-a, "index") // n), b)),
                (f"a * {n}, b", lambda a, b: min(signed(a * n, "index"), b)),
            ]
        )
        text = f"affine.min affine_map<(a, b) -> ({text})>(%{a}, %{b})"
        self.add("index", text, lambda s: function(s[a], s[b]))

    def branch(self):
        test, wanted = self.condition(), self.rng.random() < 0.6
        self.lines.append(f"scf.if %{test} {{" + ("" if wanted else "} else {"))
        self.open += 1
        self.states = [state for state in self.states if state[test] == wanted]

    def loop(self):
        (kind, a, b), step = self.pair(), self.rng.choice([1, 1, 3, 4])
        name = f"v{len(self.lines) + 1}"
        self.lines.append(
            f"scf.for %{name} = %{a} to %{b} step %{self.constant(kind, step)} : {kind} {{"
        )
        self.open += 1
        self.kinds[name] = kind
        # The first and last trips hold the extremes, and any trips will do for a witness.
        trips = ((state, range(state[a], state[b], step)) for state in self.states)
        self.states = [s | {name: j} for s, js in trips for j in {*js[:2], *js[-1:]}][:600]

    def access(self):
        mask = self.condition() if self.lanes else None
        at = self.pick("index")
        self.lines.append(f"%middle = arith.constant {SIZE // 2} : index")
        if mask:
            self.lines.append(
                f"%zero = arith.constant dense<0> : vector<4xi8>\n"
                f"%y = vector.gather %m[%middle][%{at}], %{mask}, %zero : memref<{SIZE}xi8>, "
                "vector<4xindex>, vector<4xi1>, vector<4xi8> into vector<4xi8>"
            )
        else:
            self.lines.append(f"%at = arith.addi %middle, %{at} : index")
            self.lines.append(f"%y = memref.load %m[%at] : memref<{SIZE}xi8>")
        self.touched = {i: set() for i in INDICES}
        for state in self.states:
            if not mask or state[mask]:
                self.touched[state["i"]].add(signed(SIZE // 2 + state[at], "index"))

    def text(self, boxes):
        head = f"func.func @k(%i: index, %p: memref<1xi8>, %m: memref<{SIZE}xi8>) {{"
        loaded = Box("read", "p", 0, (1,), (1,))
        return module(
            [bytes_buffer("p", "variable", 1), bytes_buffer("m", "variable", SIZE)],
            [head, *self.lines, "}" * self.open, "return }"],
            stream(Op(0, "k", (i,), (loaded, box)) for i, box in boxes.items()),
        )


def run_of(begin, end):
    return Box("read", "m", begin, (max(end - begin, 0),), (1,))


def test_no_box_that_misses_an_address_is_accepted():
    tight = 0
    for seed in range(SEEDS):
        kernel = Kernel(seed)
        rng, whole = kernel.rng, dict.fromkeys(INDICES, run_of(0, SIZE))
        if any(not 0 <= address < SIZE for some in kernel.touched.values() for address in some):
            assert "footprint" in (refusal(kernel.text(whole)) or ""), seed
            continue
        i = rng.choice(INDICES)
        if not (touched := kernel.touched[i]):
            continue
        low, high, period = min(touched), max(touched) + 1, rng.randint(2, 9)
        start = (rng.choice(sorted(touched)) + 1) % period
        gaps = Box("read", "m", start, (SIZE // period - 1, period - 1), (period, 1))
        for box in (run_of(low + 1, SIZE), run_of(0, high - 1), gaps):
            assert "footprint" in (refusal(kernel.text(whole | {i: box})) or ""), seed
        tight += refusal(kernel.text(whole | {i: run_of(low, high)})) is None
    assert tight > SEEDS // 5

"""Writes a random program. The same seed and size give the same one with either reference."""

import math
import re

from .builder import EXTENTS
from .off_grid import OffGrid
from .program import Program, live_lines, names_in

ANY_UNARY = [
    "-#", "0.7 * #", "# + 0.3", "# * (0.6 - 0.8j)", "# * 1j", "# / 1.7", "# ** 2", "# ** 3",
    "cel.conj(#)", "cel.real(#)", "cel.imag(#)", "cel.abs(#)", "cel.abs(#) ** 2", "cel.square(#)",
    "cel.angle(# + 0.3j)", "cel.sign(# + 0.1)", "cel.sin(0.3 * #)", "cel.cos(0.3 * #)",
    "cel.exp(0.2 * #)", "cel.expm1(0.2 * #)", "cel.exp2(0.2 * #)", "cel.sinh(0.2 * #)",
    "cel.cosh(0.2 * #)", "cel.tanh(0.1 * #)", "cel.tan(0.1 * #)", "cel.sqrt(# + 12)",
    "cel.log(# + 12)", "cel.log2(# + 12)", "cel.log10(# + 12)", "cel.log1p(0.08 * #)",
    "cel.reciprocal(# + 12)", "(# + 12) ** -1.5", "cel.arcsin(0.08 * #)", "cel.arccos(0.08 * #)",
    "cel.arctan(0.08 * #)", "cel.arcsinh(0.08 * #)", "cel.arctanh(0.08 * #)",
    "cel.arccosh(# + 13)", "# / (1 + cel.abs(#))", "# * cel.conj(#)", "# - #", "# + #",
]  # fmt: skip
REAL_UNARY = [
    "cel.exp(1j * #)", "cel.sin(#)", "cel.tanh(#)", "cel.sinc(# + 0.01)", "cel.floor(# + 0.123)",
    "cel.ceil(# + 0.123)", "cel.round(# + 0.123)", "(# + 0.1) % 0.75", "cel.cbrt(# + 12)",
    "cel.clip(#, -0.5, 0.9)", "cel.maximum(#, 0.0)", "(# > 0.2) * #",
    "cel.where(# > 0.1, cel.log(guard(# > 0.1, #)), #)",
    "(# > 0.1) * cel.sqrt(guard(# > 0.1, #))",
]  # fmt: skip
ANY_BINARY = ["# + @", "# - @", "@ - #", "# * @", "@ * #", "# * cel.conj(@)", "# / (@ + 12)"]
REAL_BINARY = [
    "cel.maximum(#, @)", "cel.minimum(#, @)", "cel.hypot(#, @ + 12)", "cel.arctan2(#, @ + 12)",
    "cel.logaddexp(#, @)", "# + 1j * @", "(# + 12) ** (0.1 * @)", "cel.where(# > @, #, 2 * @)",
    "((# > 0.1) ^ (# < @)) * #", "((# >= 0.3) | ~(# <= @)) * @",
]  # fmt: skip
WEIGHTS = {"unary": 5, "binary": 6, "masked": 3, "slice": 4, "ft": 5, "stencil": 3, "pad": 3}
WEIGHTS |= {"move": 3, "reduce": 3, "join": 2, "einsum": 2, "sense": 3, "gather": 2}


class Generator(OffGrid):
    """Each `op_` method takes a field's name and shape, and returns a formula or None."""

    def program(self, cpu):
        self.fields.append(self.variable(self.grid, self.choice("rc")))
        ops = [name[3:] for name in dir(self) if name.startswith("op_")]
        wanted = self.randint(*{"tiny": (3, 14), "medium": (2, 9), "large": (1, 4)}[self.size])
        while len(self.fields) <= wanted:
            x = self.fields[-1] if self.chance(0.7) else self.choice(self.fields)
            (op,) = self.choices(ops, [WEIGHTS.get(op, 1) for op in ops])
            if not self.shape(x) and op not in ("unary", "binary"):
                continue
            if text := getattr(self, f"op_{op}")(x, self.shape(x)):
                self.add_field(text)
        used = set(names_in(" ".join(text for _, text in self.lines)))
        outputs = [x for x in self.fields if x not in used or self.chance(0.1)] or self.fields[-1:]
        objective = self.chance(0.8)
        outputs = [self.add(self.loss(x)) for x in outputs] if objective else outputs
        threads = self.choice([1, 2, 2, 3, 7])
        return Program(self.lines, outputs, objective, self.chance(0.3), threads, cpu).pruned()

    def op_unary(self, x, shape):
        real = self.kind(x) == "r" and self.chance(0.4)
        return self.choice(REAL_UNARY if real else ANY_UNARY[: self.choice([14, 99])]).replace(
            "#", x
        )

    def op_binary(self, x, shape):
        real = self.kind(x) == "r" and self.chance(0.3)
        if self.chance(0.15) and 4 * math.prod(shape) < self.limit:
            y = self.leaf((self.randint(2, 4), *shape), "r" if real else None)
        else:
            y = self.partner(shape, "r" if real else None)
        return self.choice(REAL_BINARY if real else ANY_BINARY).replace("#", x).replace("@", y)

    def op_masked(self, x, shape):
        bare = self.mask(self.smaller(shape) or shape)
        m = self.maybe_parameter(bare)
        return self.choice([
            lambda: f"{m} * {x}",
            lambda: f"{x} * ~{m}",
            lambda: f"{m} * ({self.mask(shape)} * {x})",
            lambda: f"cel.where({m}, {x}, {self.partner(shape)})",
            lambda: f"cel.where({m}, {self.choice([0, 1.5])}, {x})",
            lambda: f"{m} * ({x} - holes({bare}, {self.array(shape)}))",
            lambda: f"{x} * cel.any(cel.real({x}) > 0.9, {self.axes(shape)}, keepdims=True)",
        ])()  # fmt: skip

    def slice(self, n):
        step = self.choice([1, 1, 1, -1, -1, 2, -2, 3, -3, 7])
        low = self.randint(0, (n - 1) // self.choice([1, 3, 20]))
        high = n - 1 - self.randint(0, (n - 1 - low) // self.choice([1, 3, 20]))
        return f"{low}:{high + 1}:{step}" if step > 0 else f"{high}:{low - 1 - n}:{step}"

    def op_slice(self, x, shape):
        items = []
        for n in shape:
            items += ["None"] * self.chance(0.06)
            (item,) = self.choices(
                [":", self.slice(n), "::-1", self.randrange(-n, n)], [8, 8, 2, 1]
            )
            items.append(str(item))
        return f"{x}[{', '.join(items)}]"

    def op_gather(self, x, shape):
        axes = self.axes(shape)[: self.choice([1, 1, 2])]
        count = self.randint(1, math.prod(shape[k] for k in axes) * 3 // 2)
        wanted = (count,) if self.chance(0.7) else (max(count // 3, 1), 3)
        items = [":"] * len(shape)
        for k in axes:
            style = self.choice(["any", "skewed", "sorted", "runs"])
            items[k] = f"indices({self.randrange(999)}, {wanted}, {shape[k]}, {style!r})"
        if self.chance(0.2):
            items = [":"] * axes[0] + [self.mask(shape[axes[0] :][: self.randint(1, 2)])]
        elif self.chance(0.2):
            return f"cel.take({x}, {items[axes[0]]}, {axes[0]})"
        return f"{x}[{', '.join(items)}]"

    def widths(self, shape):
        def width(n):
            return self.choice([0, 1, 2, n // 2, 2 * n + 1 if n < 9 else 5])

        return tuple((width(n), width(n)) if self.chance(0.6) else (0, 0) for n in shape)

    def op_pad(self, x, shape):
        modes = ["constant"] * 3 + ["edge", "reflect", "symmetric", "wrap", "mean"]
        mode = self.choice(modes + ["maximum", "minimum"] * (self.kind(x) == "r"))
        widths = self.widths(shape)
        if math.prod(n + sum(w) for n, w in zip(shape, widths, strict=True)) > self.limit:
            return None
        value = ", constant_values=1.5" * (mode == "constant" and self.chance(0.3))
        return f"cel.pad({x}, {widths}, {mode!r}{value})"

    def op_move(self, x, shape):
        rank, axes, k = len(shape), self.axes(shape), self.randrange(len(shape))
        choices = [
            f"cel.transpose({x}, {self.sample(range(rank), rank)})",
            f"cel.moveaxis({x}, {k}, {axes[0] - rank})",
            f"cel.flip({x}, {axes})",
            f"cel.roll({x}, {tuple(self.randint(-2 * shape[k], 2 * shape[k]) for k in axes)}, "
            f"{axes})",
            f"cel.roll({x}, {self.randint(-9, 9)})",
            f"cel.{self.choice(['fftshift', 'ifftshift'])}({x}, {axes})",
            f"cel.tile({x}, {tuple(1 + (i == k) * self.randint(1, 2) for i in range(rank))})",
            f"cel.repeat({x}, {self.randint(2, 3)}, {k})",
            f"cel.broadcast_to(cel.expand_dims({x}, {k}), {(*shape[:k], 2, *shape[k:])})",
            f"cel.squeeze({x})",
        ]
        if rank > 1:
            i, j = self.sample(range(rank), 2)
            offset = self.randint(1 - shape[i], shape[j] - 1) // 2
            offset *= offset > -shape[i]
            choices += [
                f"cel.{self.choice(['diagonal', 'trace'])}({x}, {offset}, {i}, {j})",
                f"np.{self.choice(['tril', 'triu'])}({x}, {self.randint(-2, 2)})",
                f"np.rot90({x}, {self.randint(1, 3)}, {(i, j)})",
            ]
        return self.choice(choices)

    def op_reshape(self, x, shape):
        k = self.randrange(len(shape))
        span = self.randint(1, len(shape) - k)
        n = math.prod(shape[k : k + span])
        part = self.choice([d for d in range(1, min(n, 300) + 1) if n % d == 0])
        middle = self.choice([(n,), (part, n // part), (n // part, part)])
        new = (*shape[:k], *middle, *shape[k + span :])
        return f"cel.reshape({x}, {new}, {self.choice('CCCF')!r})"

    def op_join(self, x, shape):
        k = self.randrange(len(shape))
        same = [y for y in self.fields if self.shape(y) == shape]
        parts = [x, *self.choices(same, k=self.randint(1, 2))]
        if self.chance(0.35):
            return f"cel.stack([{', '.join(parts)}], {self.randint(0, len(shape))})"
        if self.chance(0.6):
            parts[1] = self.leaf((*shape[:k], self.randint(1, shape[k]), *shape[k + 1 :]))
        self.shuffle(parts)
        return f"cel.concatenate([{', '.join(parts)}], {k})"

    def op_reduce(self, x, shape):
        axes, k = self.axes(shape)[: self.choice([1, 1, 9])], self.randrange(len(shape))
        names = ["sum", "sum", "mean", "norm2", "var"] + ["max", "min"] * (self.kind(x) == "r")
        name, near_one = self.choice(names), f"1 + {x} / {4 * shape[k] + 10}"
        choices = [f"cel.{name}({x}, {axes}, keepdims={self.chance(0.5)})"] * 5
        choices += [f"{x} - 0.1 * cel.{name}({x}, {axes}, keepdims=True)"] * 3
        choices += [
            f"cel.cumsum({x}, {k})",
            f"cel.{self.choice(['prod', 'cumprod'])}({near_one}, {k})",
        ]
        if shape[k] > 2:
            choices += [f"cel.diff({x}, {self.randint(1, 2)}, {k})", f"np.gradient({x}, axis={k})"]
        return self.choice(choices)

    def op_einsum(self, x, shape):
        own = "abcdefg"[: len(shape)]
        extents = dict(zip(own, shape, strict=True))
        extents |= {c: self.choice(EXTENTS[: 14 if self.size == "tiny" else 24]) for c in "yz"}
        terms = [own]
        for _ in range(self.choice([1, 1, 1, 2])):
            labels = self.sample(own, self.randint(1, min(len(own), 3))) + self.sample(
                "yz", self.randint(0, 1)
            )
            terms.append("".join(self.sample(labels, len(labels))))
        labels = sorted(set("".join(terms)))
        output = [c for c in labels if self.chance(0.9 if "".join(terms).count(c) == 1 else 0.35)]
        if self.chance(0.5):
            self.shuffle(output)
        sizes = [math.prod(extents[c] for c in term) for term in [*terms, output]]
        if max(sizes) > self.limit or math.prod(extents[c] for c in labels) > 20 * self.limit:
            return None
        operands = [x] + [self.leaf([extents[c] for c in term]) for term in terms[1:]]
        return f"cel.einsum('{','.join(terms)}->{''.join(output)}', {', '.join(operands)})"

    def op_matmul(self, x, shape):
        n, k = self.choice(EXTENTS[: 14 if self.size == "tiny" else 29]), self.randrange(len(shape))
        row = shape[max(len(shape) - 2, 0)]
        if n * max(math.prod(shape) // min(row, shape[-1], shape[k]), *shape) > self.limit:
            n = 1
        choices = [
            lambda: f"{x} @ {self.leaf((shape[-1], n))}",
            lambda: f"{x} @ {self.leaf(shape[-1:])}",
            lambda: f"{self.leaf((n, row))} @ {x}",
            lambda: f"cel.tensordot({x}, {self.leaf((n, shape[k]))}, ([{k}], [1]))",
            lambda: f"cel.vdot({x}, {self.leaf(shape)}) * {x}",
        ]
        if len(shape) > 1 and math.prod(shape[:-1]) * shape[-2] < self.limit:
            choices.append(lambda: f"{x} @ cel.conj(cel.swapaxes({x}, -1, -2))")
        return self.choice(choices)()

    def op_ft(self, x, shape):
        if self.chance(0.85):
            return self.transform(x, self.axes(shape), self.chance(0.5))
        k = self.randrange(len(shape))
        name = self.choice(["fft", "ifft", "rfft" if self.kind(x) == "r" else "irfft"])
        n = self.choice([max(shape[k], 2), self.randint(2, 2 * shape[k])])
        return f"np.fft.{name}({x}, {n}, {k}, {self.choice(['ortho', 'forward', 'backward'])!r})"

    def op_filter(self, x, shape):
        axes, centered = self.axes(shape), self.chance(0.2)
        response = self.leaf(self.smaller(shape)) if self.chance(0.7) else self.mask(shape)
        inner = f"{response} * {self.transform(x, axes, centered, 'ft')}"
        return f"cel.real({self.transform(inner, axes, centered, 'ift')})"

    def op_sense(self, x, shape):
        """Coils, padding, a transform, a crop, a mask and data: what the planner prunes."""
        axes = self.axes(shape)
        if self.chance(0.5) and 2 * math.prod(shape) <= self.limit:
            shape = (self.randint(2, min(self.limit // math.prod(shape), 8)), *shape)
            x, axes = f"{self.leaf(shape, 'c')} * {x}", tuple(k + 1 for k in axes)
        widths = tuple(w if k in axes else (0, 0) for k, w in enumerate(self.widths(shape)))
        padded = tuple(n + sum(w) for n, w in zip(shape, widths, strict=True))
        if self.chance(0.3) and math.prod(padded) <= self.limit:
            x, shape = f"cel.pad({x}, {widths})", padded
        y = self.add(self.transform(x, axes, self.chance(0.5)))
        if self.chance(0.25):
            y = self.add(
                f"{y}[{', '.join(self.slice(n) if self.chance(0.5) else ':' for n in shape)}]"
            )
        shape = self.shape(y)
        m = self.maybe_parameter(self.mask(shape[self.chance(0.5) and len(shape) > 1 :]), 0.2)
        data = self.maybe_parameter(self.array(shape, "c"))
        return self.choice([f"{m} * {y}", f"{m} * ({y} - {data})", f"{m} * {y} - {data}"])

    def op_stencil(self, x, shape):
        return self.stencil(x, shape, self.partner(shape) if self.chance(0.3) else None)

    def op_convolve(self, x, shape):
        mode = self.choice(["full", "same", "valid", "periodic"])
        kernel = [
            self.choice([1, 2, 3, 3, 4, 5, 9, 30])
            for _ in range(self.randint(1, min(len(shape), 3)))
        ]
        extents = shape[-len(kernel) :]
        if mode in ("valid", "periodic"):
            kernel = list(map(min, kernel, extents))
        growth = math.prod(1 + (m - 1) / n for m, n in zip(kernel, extents, strict=True))
        if math.prod(shape) * growth > self.limit:
            return None
        return f"cel.convolve({x}, {self.leaf(kernel)}, {mode!r})"

    def op_dwt(self, x, shape):
        wavelet = self.choice(["haar", "haar", "db2", "db2", "db3", "db4", "db10"])
        levels = 1 if wavelet == "db10" else self.randint(1, 3)
        name = self.choice(["dwt", "idwt"])
        return f"cel.{name}({x}, {wavelet!r}, {levels}, {self.axes(shape)[:3]})"

    def op_iterate(self, x, shape):
        kind, size = self.kind(x), math.prod(shape)
        steps = self.randint(1, {"tiny": 12, "medium": 6, "large": 2}[self.size])
        step, which = self.endomorphism("a", shape, kind), self.randrange(4)
        options = f", memory={self.randint(9, 14) * (16 * size + 256)}" * self.chance(0.4)
        if which == 0:
            return f"cel.iterate(lambda a: {step}, {x}, {steps}{options})"
        if which == 1 and steps * size < self.limit:
            rows = self.leaf((steps, *self.smaller(shape)), kind)
            return (
                f"cel.iterate(lambda a, r: {step} + 0.3 * r, {x}, {steps}, inputs={rows}{options})"
            )
        before = self.choice(["b", "0.9 * b", f"0.1 * b * {self.leaf(self.smaller(shape), 'r')}"])
        at = [self.randrange(n) for n in shape]
        widths = tuple((i, n - i - 1) for i, n in zip(at, shape, strict=True))
        source = f"cel.pad(cel.reshape(r, {(1,) * len(shape)}), {widths})"
        receivers = f"{self.choice('abc')}[{', '.join(map(self.slice, shape))}]"
        pair = self.choice(["c, a", "c, a", "c, -a", "b, c", "c, b", "c, c"])
        body = f"lambda a, b: (lambda c: (({pair}), {receivers}))({step} - {before} + {source})"
        rest = self.choice([x, self.variable(shape, kind), self.array(shape, kind)])
        loop = self.add(
            f"cel.iterate(lambda s, r: ({body})(*s), ({x}, {rest}), {steps}, "
            f"inputs={self.leaf((steps,), 'r')}{options})"
        )
        if self.chance(0.3):
            return f"{loop}[0][0] * cel.mean({loop}[1])"
        return loop + self.choice(["[0][0]", "[0][1]", "[1]", "[1]"])

    def op_derivative(self, x, shape):
        if self.size == "large" and math.prod(shape) > 1_500_000:
            return None
        kind, which = self.kind(x), self.randrange(8)
        if which < 3:
            # In the first variable, through all that came before.
            first = self.fields[0]
            live = live_lines(self.lines, [x])
            if first not in dict(live) or re.search(r"jvp|vjp|hvp|grad\(|gauss", str(live)):
                return None
            v = self.leaf(self.grid, self.kind(first))
            if which == 0:
                return f"cel.jvp({x}, {first}, {v})"
            if which == 1:
                return f"cel.vjp({x}, {first}, {self.leaf(shape, kind)})"
            return f"cel.hvp(cel.norm2({x}), {first}, {v})"
        f, v = self.endomorphism("a", shape, kind), self.leaf(shape, kind)
        if which == 3:
            return f"cel.grad(lambda a: cel.norm2({f} - {v}), {x})"
        if which == 4:
            return f"cel.hvp(lambda a: cel.norm2({f}), {x}, {v})"
        return f"cel.{['jvp', 'vjp', 'gauss_newton'][which - 5]}(lambda a: {f}, {x}, {v})"

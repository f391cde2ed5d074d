"""The parts that programs are made of: fields, leaves, masks, stencils and losses."""

import math
import random

from .inputs import LAYOUTS

SIZES = {"tiny": (1, 600), "medium": (10_000, 200_000), "large": (500_000, 4_500_000)}
EXTENTS = [1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 37, 48, 64, 67, 96, 100, 127]
EXTENTS += [128, 130, 192, 256, 257, 300, 512, 1000, 1024, 2048, 4099, 16384, 65536, 100_003]
BOUNDARIES = ["zero", "periodic", "clamp", "reflect", "interior"]
SMOOTH = ["#", "#", "cel.sin(0.2 * #)", "# / (1 + cel.real(# * cel.conj(#)))", "0.1 * # * #"]


class Builder(random.Random):
    """Runs each line on the reference as it is written, to learn its shape and magnitude."""

    def __init__(self, seed, size, reference):
        super().__init__(f"{seed} {size}")
        self.size, self.reference, self.lines, self.fields = size, reference, [], []
        low, high = SIZES[size]
        self.limit = max(2 * high, 5000) if size != "large" else 5_000_000
        while True:
            pool = EXTENTS[:17] if size == "tiny" else EXTENTS
            self.grid = tuple(self.choices(pool, k=self.choice([1, 2, 2, 3, 3, 3, 4, 4, 5])))
            if low <= math.prod(self.grid) <= high:
                break

    def add(self, text):
        name = f"t{len(self.lines)}"
        self.reference.run([(name, text)])
        self.lines.append((name, text))
        return name

    def add_field(self, text):
        """Keeps magnitudes under 10, on which the generator's formulas rely."""
        name = self.add(text)
        shape = self.shape(name)
        if 0 < math.prod(shape) <= self.limit and len(shape) <= 6:
            top = self.reference.peak(name)
            if top > 10:
                name = self.add(f"{name} * {3 / top:.2g}")
            if math.isfinite(top):
                self.fields.append(name)
                return
        self.lines[-1] = name, "None"

    def chance(self, p):
        return self.random() < p

    def shape(self, x):
        return self.reference.shape(x)

    def kind(self, x):
        return self.reference.kind(x)

    def axes(self, shape):
        return tuple(self.sample(range(len(shape)), self.randint(1, len(shape))))

    def array(self, shape, kind=None):
        kind, layout = kind or self.choice("rrc"), self.choice(LAYOUTS)
        return f"array({self.randrange(999)}, {tuple(shape)}, {kind!r}, {layout!r})"

    def variable(self, shape, kind=None):
        return self.add(f"variable('t{len(self.lines)}', {self.array(shape, kind)})")

    def maybe_parameter(self, text, p=0.35):
        return self.add(f"parameter('t{len(self.lines)}', {text})") if self.chance(p) else text

    def leaf(self, shape, kind=None):
        if self.chance(0.3):
            return self.variable(shape, kind)
        return self.maybe_parameter(self.array(shape, kind))

    def smaller(self, shape):
        """A shape that broadcasts to this one."""
        if self.chance(0.5):
            return shape
        return tuple(n if self.chance(0.6) else 1 for n in shape)[
            self.randint(0, len(shape)) // 2 :
        ]

    def partner(self, shape, kind=None):
        def fits(y):
            pairs = zip(self.shape(y)[::-1], shape[::-1], strict=False)
            fitting = len(self.shape(y)) <= len(shape) and all(m in (1, n) for m, n in pairs)
            return fitting and kind in (None, self.kind(y))

        known = list(filter(fits, self.fields))
        if known and self.chance(0.55):
            return self.choice(known)
        return self.leaf(self.smaller(shape), kind)

    def mask(self, shape):
        style = "".join(self.choices(self.choice(["j", "s-", "sj-", "j-", "s"]), k=len(shape)))
        density, layout = self.choice([0.1, 0.3, 0.5, 0.9]), self.choice(LAYOUTS)
        return f"mask({self.randrange(999)}, {shape}, {style!r}, {density}, {layout!r})"

    def transform(self, x, axes, centered, name=None):
        return f"cel.{name or self.choice(['ft', 'ft', 'ift'])}({x}, {axes}, {centered})"

    def stencil(self, x, shape, other=None):
        rank = self.randint(1, min(len(shape), 3))
        reach = self.choice([1, 1, 1, 2, 3, 20])

        def tap():
            offsets = [self.randint(-reach, reach) * self.chance(0.7) for _ in range(rank)]
            return f"{self.choice('uv' if other else 'u')}{offsets}"

        terms = [f"{self.uniform(-0.5, 0.5):.2f} * {tap()}" for _ in range(self.randint(1, 5))]
        if self.chance(0.3):
            terms.append(self.choice([f"0.05 * {tap()} * {tap()}", f"cel.cos(0.1 * {tap()})"]))
        if self.chance(0.2):
            terms.append(f"0.1 * {tap()} * {self.leaf(self.smaller(shape), 'r')}")
        boundary = tuple(self.choices(BOUNDARIES, k=rank))
        boundary = boundary if self.chance(0.4) else boundary[0]
        head, fields = ("u, v", f"{x}, {other}") if other else ("u", x)
        # Each input is read, so that its variables stay in the model.
        terms += [
            f"0.1 * {u}{[0] * rank}"
            for u in "uv"[: 1 + bool(other)]
            if f"{u}[" not in "".join(terms)
        ]
        return f"cel.stencil(lambda {head}: {' + '.join(terms)}, {fields}, boundary={boundary!r})"

    def endomorphism(self, a, shape, kind, depth=0):
        """A smooth formula in `a` of the same shape and kind."""
        axes, which = self.axes(shape), self.randrange(9)
        if which < 3:
            text = self.stencil(a, shape)
        elif which == 3:
            centered = self.chance(0.5)
            inner = f"{self.mask(shape)} * {self.transform(a, axes, centered, 'ft')}"
            text = self.transform(inner, axes, centered, "ift")
            text = text if kind == "c" else f"cel.real({text})"
        elif which == 4:
            text = f"cel.roll(cel.flip({a}, {axes[0]}), {self.randint(-3, 3)}, {axes[-1]})"
        elif which == 5:
            text = f"({a} - cel.mean({a}, {axes}, keepdims=True))"
        elif which == 6 and depth < 2 and self.size != "large":
            b = "efg"[depth]
            inner = self.endomorphism(b, shape, kind, depth + 1)
            text = f"cel.iterate(lambda {b}: {inner}, {a}, {self.randint(1, 3)})"
        else:
            text = f"(0.2 * {a} * {self.partner(shape, self.choice(['r', kind]))})"
        outer = self.choice(SMOOTH if kind == "r" else SMOOTH[:4]).replace("#", a)
        return self.choice([text, f"0.5 * ({text} + {outer})", f"0.5 * ({outer} - {text})"])

    def loss(self, x):
        shape = self.shape(x)
        choices = [
            lambda: f"cel.norm2({x})",
            lambda: f"cel.norm2({x} - {self.leaf(shape)})",
            lambda: f"cel.dot({x}, {self.leaf(shape)})",
            lambda: f"cel.sum(cel.real({x} * {self.array(self.smaller(shape))}))",
            lambda: f"cel.penalties.huber({x} - {self.array(shape)}, 0.8)",
            lambda: f"cel.penalties.l1({x}, 0.25)",
            lambda: f"cel.norm(cel.ravel({x} + 0.1), {self.choice([1, 2, 3])})",
            lambda: f"cel.norm2({self.mask(shape)} * ({x} - {self.array(shape)}))",
            lambda: f"cel.penalties.smoothness({x}, {self.axes(shape)})",
            lambda: f"cel.penalties.total_variation({x}, {self.axes(shape)}, epsilon=0.25)",
        ]
        return self.choice(choices[:3] + (choices if shape else []))()

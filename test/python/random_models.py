"""Seeded random objectives that exercise the planner's choices."""

import numpy as np

import cel

EXTENTS = (1, 2, 3, 4, 5, 7, 8, 9, 12, 16, 17, 20, 24, 32, 33, 37, 40, 48, 64)
BOUNDARIES = ("zero", "periodic", "clamp", "reflect", "interior")


class Model:
    def __init__(self, seed, max_size=6000):
        self.rng = np.random.default_rng(seed)
        self.max_size = max_size
        self.real = self.pick([np.float32, np.float64])
        self.point = {}
        shape = self.random_shape()
        starts = [self.variable(shape) for _ in range(self.rng.integers(1, 3))]
        self.objective = 0
        x = starts[0] * cel.exp(1j * cel.real(starts[1])) if len(starts) == 2 else starts[0]
        for _ in range(self.rng.integers(1, 3)):
            y = self.chain(x)
            self.objective = self.objective + self.loss(y)
            x = self.pick([y, *starts])

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def flip(self, chance=0.5):
        return bool(self.rng.random() < chance)

    def random_shape(self):
        while True:
            shape = tuple(self.pick(EXTENTS) for _ in range(self.rng.integers(1, 5)))
            if 1 < np.prod(shape) <= self.max_size:
                return shape

    def array(self, shape, is_complex):
        a = self.rng.standard_normal(shape)
        return a + 1j * self.rng.standard_normal(shape) if is_complex else a

    def variable(self, shape):
        is_complex = self.flip()
        dtype = np.result_type(self.real, np.complex64) if is_complex else self.real
        name = f"x{len(self.point)}"
        self.point[name] = self.array(shape, is_complex).astype(dtype)
        return cel.variable(name, shape, dtype)

    def partial_shape(self, x):
        return tuple(n if self.flip(0.7) else 1 for n in x.shape)

    def axis(self, x):
        return int(self.rng.integers(len(x.shape)))

    def along(self, x, index):
        return x[(slice(None),) * self.axis(x) + (index,)]

    def transform(self, x):
        axes = [k for k in range(len(x.shape)) if self.flip(0.7)] or [self.axis(x)]
        return self.pick([cel.ft, cel.ift])(x, axes=tuple(axes), centered=self.flip(0.3))

    def weigh(self, x):
        return x * self.array(self.partial_shape(x), self.flip())

    def add_coils(self, x):
        coils = self.pick([2, 3, 9])
        if len(x.shape) > 4 or coils * np.prod(x.shape) > 4 * self.max_size:
            return x
        return self.array((coils, *x.shape), True) * x

    def mask(self, x):
        if self.flip():
            return (self.rng.random(self.partial_shape(x)) < 0.6) * x
        kept = np.ones((), bool)
        for n in x.shape:
            line = self.rng.random(n) < (0.4 if self.flip(0.7) else 1)
            line[self.rng.integers(n)] = True
            kept = np.multiply.outer(kept, line)
        return kept * x

    def nonlinear(self, x):
        re = cel.real(x)
        return self.pick(
            [cel.sin(re) * x, cel.sqrt(cel.abs(x) ** 2 + 1), x * cel.conj(x) + x, x / (2 + re * re)]
        )

    def stencil(self, x):
        rank = min(len(x.shape), int(self.rng.integers(1, 4)))
        a, b = (tuple(int(k) for k in self.rng.integers(-2, 3, rank)) for _ in range(2))
        return x + cel.stencil(lambda u: u[a] - 0.5 * u[b], x, boundary=self.pick(BOUNDARIES))

    def crop(self, x):
        k = self.axis(x)
        start = int(self.rng.integers(x.shape[k]))
        cut = self.pick([slice(start, None), slice(start + 1), slice(start, None, -2)])
        return x[(slice(None),) * k + (cut,)]

    def pad(self, x):
        if np.prod(x.shape) > self.max_size:
            return x
        return cel.pad(x, [tuple(map(int, self.rng.integers(0, n // 2 + 1, 2))) for n in x.shape])

    def permute(self, x):
        return cel.transpose(x, tuple(int(k) for k in self.rng.permutation(len(x.shape))))

    def reshape(self, x):
        return cel.reshape(x, self.pick([x.shape[::-1], (x.shape[0], -1), (-1, x.shape[-1])]))

    def roll(self, x):
        return cel.roll(x, int(self.rng.integers(-20, 20)), self.axis(x))

    def reduce(self, x):
        k = self.axis(x)
        total = cel.sum(x, axis=k, keepdims=True) / x.shape[k]
        return x - 0.5 * total if self.flip() else total

    def chain(self, x):
        steps = [self.transform] * 5 + [self.weigh, self.mask] * 2
        steps += [self.add_coils, self.nonlinear, self.stencil, self.crop, self.pad]
        steps += [self.permute, self.reshape, self.roll, self.reduce]
        for _ in range(self.rng.integers(1, 6)):
            x = self.pick(steps)(x)
        return x

    def loss(self, x):
        data = self.array(x.shape, self.flip())
        residual = self.pick([x - data, self.mask(x - data), self.mask(x) - data])
        return cel.norm2(residual) if self.flip(0.7) else cel.sum(cel.abs(residual))


class IndexedModel(Model):
    """Each chain also reads an axis in the order that an array gives."""

    def chain(self, x):
        if self.flip():
            x = super().chain(x)
        k = self.axis(x)
        extent = x.shape[k]
        count = self.pick([extent, extent // 2 + 40, 2 * extent + 33])
        if count * np.prod(x.shape) <= 40 * self.max_size * extent:
            skew = self.pick([1, 1, 8])
            indices = (self.rng.random(count) ** skew * extent).astype(int)
            if self.flip():
                x = cel.take(x, indices, k)
            else:
                rows = min(self.pick([2, 5, 11]), count)
                table = indices[: count - count % rows].reshape(rows, -1)
                x = cel.sum(cel.take(x, table, k), axis=k + self.pick([0, 1]))
        return super().chain(x) if self.flip() else x


class ProductModel(IndexedModel):
    """Chains also contract, split, join and scan axes."""

    def multiply(self, x):
        k, rows = self.axis(x), self.pick([3, 7, 18, 37])
        if rows * np.prod(x.shape) > 8 * self.max_size * x.shape[k]:
            return x
        shape = (rows, x.shape[k])
        matrix = self.variable(shape) if self.flip(0.3) else self.array(shape, self.flip(0.3))
        y = cel.tensordot(matrix, x, ([1], [k])) / x.shape[k] ** 0.5
        return cel.moveaxis(y, 0, k) if self.flip() else y

    def split(self, x):
        k = self.axis(x)
        n = self.pick([n for n in range(1, x.shape[k] + 1) if x.shape[k] % n == 0])
        shape = (*x.shape[:k], n, -1, *x.shape[k + 1 :])
        return cel.reshape(x, shape if len(shape) < 6 and self.flip(0.8) else -1)

    def join(self, x):
        if np.prod(x.shape) > self.max_size:
            return x
        return cel.concatenate([x, self.weigh(x)], self.axis(x))

    def scan(self, x):
        k = self.axis(x)
        return cel.cumsum(x, axis=k) / x.shape[k]

    def chain(self, x):
        steps = [self.multiply] * 4 + [self.split, self.reshape, self.permute] * 2
        steps += [self.join, self.scan, self.reduce, self.crop, super().chain]
        for _ in range(self.rng.integers(2, 6)):
            x = self.pick(steps)(x)
        return x


class SampledModel(Model):
    """Each chain also samples its last axes between their points."""

    def coordinates(self, values):
        """They may be an unknown. Interpolants have kinks, so they keep clear of whole numbers."""
        values = (np.floor(values) + self.rng.uniform(0.05, 0.95, values.shape)).astype(self.real)
        if self.flip(0.6):
            return values
        name = f"x{len(self.point)}"
        self.point[name] = values
        return cel.variable(name, values.shape, self.real)

    def samples(self, x, rank):
        """The shape of some samples, and how many of its axes are those of `x`."""
        leading = x.shape[:-rank]
        batch = int(self.rng.integers(len(leading) + 1)) * self.flip()
        room = max(self.max_size // int(np.prod(leading)), 1)
        count = min(self.pick([1, 5, 24, 90, 400]), room)
        out = (count,) if self.flip() else (self.pick([1, 3]), count // 3 + 1)
        return (*(n if self.flip(0.7) else 1 for n in leading[:batch]), *out), batch

    def warp(self, x):
        rank = int(self.rng.integers(1, min(x.ndim, 3) + 1))
        out, batch = self.samples(x, rank)
        spill = self.pick([0, 3])
        at = np.stack([self.rng.uniform(-spill, n - 1 + spill, out) for n in x.shape[-rank:]])
        order = self.pick([1, 1, 3]) if x.size < self.max_size // 4**rank else 1
        return cel.interpolate(
            x, self.coordinates(at), order, self.pick(BOUNDARIES[:4]), batch=batch
        )

    def nufft(self, x):
        rank = int(self.rng.integers(1, min(x.ndim, 3) + 1))
        out, batch = self.samples(x, rank)
        k = self.rng.uniform(-0.7, 0.7, (*out, rank)) * x.shape[-rank:]
        return cel.nufft(x, self.coordinates(k), self.pick([1e-2, 1e-3, 1e-5]), batch=batch)

    def project(self, x):
        if x.ndim < 2 or x.size > self.max_size or x.size * max(x.shape) > 16 * self.max_size:
            return self.warp(x)
        angles, bins = self.rng.uniform(0, 7, self.pick([1, 4])), self.pick([3, 8, 21])
        options = {"spacing": self.pick([0.6, 1.7]), "offset": self.rng.normal()}
        if self.flip():
            return cel.ct.project(x, cel.ct.Parallel(angles, bins, **options))
        options |= {"source": 2.0 * max(x.shape), "detector": 9}
        if x.ndim > 2 and self.flip():
            return cel.ct.project(x, cel.ct.Cone(angles, (5, bins), **options))
        return cel.ct.project(x, cel.ct.Fan(angles, bins, **options))

    def chain(self, x):
        if self.flip():
            x = super().chain(x)
        if self.flip(0.3):
            x = self.add_coils(x)
        x = self.pick([self.warp, self.nufft, self.nufft, self.project])(x)
        return self.pick([super().chain, self.weigh, self.mask, self.nonlinear, lambda y: y])(x)


class MatrixModel(Model):
    """Each chain also takes its last two axes as matrices."""

    def chain(self, x):
        x = super().chain(x)
        if x.ndim < 2 or max(x.shape[-2:]) > 12:
            count = min(x.size // 12, 40)
            if not count:
                return x
            x = x.reshape(-1)[: 12 * count].reshape(count, *self.pick([(3, 4), (6, 2)]))
        # The offset keeps singular values apart and above zero, where they are smooth.
        x = x + self.rng.normal(0, 3, x.shape).astype(self.real)
        gram = cel.einsum("...ij,...kj->...ik", x, cel.conj(x))
        gram = gram + (10 * np.eye(x.shape[-2])).astype(self.real)
        return self.pick(
            [
                lambda: cel.linalg.svdvals(x),
                lambda: cel.linalg.eigh(gram)[0] / 100,
                lambda: cel.linalg.solve(gram, x),
            ]
        )()

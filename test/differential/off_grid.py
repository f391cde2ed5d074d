"""The generator's formulas for sampling between grid points, and for small matrices."""

import math

from .builder import Builder


class OffGrid(Builder):
    """Its `op_` methods are as those of `Generator`. Sizes are bounded by the references' cost."""

    def count_samples(self, shape, rank, most):
        most = max(min(most, self.limit // math.prod(shape[:-rank])), 1)
        count = self.randint(1, max(most // self.choice([1, 1, 30]), 1))
        return (count,) if self.chance(0.6) else (max(count // 3, 1), min(count, 3))

    def moving(self, fixed, shape):
        """Coordinates that are an array, a parameter, or a field that stays within its cell."""
        if self.chance(0.4):
            return self.add(f"cel.sin({self.variable(shape, 'r')}) / 20 + {fixed}")
        return self.maybe_parameter(fixed)

    def op_interpolate(self, x, shape):
        rank = self.randint(1, min(len(shape), 3))
        if max(shape[-rank:]) > 1024:  # Beyond that, f32 leaves a fraction too few digits.
            return None
        batch = int(len(shape) > rank and self.chance(0.3))
        out = (*shape[:batch], *self.count_samples(shape, rank, min(self.limit, 30_000)))
        parts = [
            self.moving(f"places({self.randrange(999)}, {out}, -3, {n + 2})", out)
            for n in shape[-rank:]
        ]
        boundary = self.choice(["zero", "clamp", "reflect", "periodic"])
        order = self.choice([1, 1, 3]) if math.prod(n + 82 for n in shape[-rank:]) < 1e5 else 1
        return f"cel.interpolate({x}, [{', '.join(parts)}], {order}, {boundary!r}, batch={batch})"

    def op_nufft(self, x, shape):
        rank = self.randint(1, min(len(shape), 3))
        if max(shape[-rank:]) > 300 or math.prod(shape) > {"tiny": 600}.get(self.size, 30_000):
            return None
        batch = int(len(shape) > rank and self.chance(0.3))
        most = min(20_000_000 // math.prod(shape), 200 if self.size == "tiny" else 9000)
        out = (*shape[:batch], *self.count_samples(shape, rank, most))
        parts = (
            f"places({self.randrange(999)}, {out}, {-n // 2}, {n // 2})" for n in shape[-rank:]
        )
        k = self.moving(f"np.stack([{', '.join(parts)}], -1)", (*out, rank))
        return f"cel.nufft({x}, {k}, tolerance, batch={batch})"

    def op_project(self, x, shape):
        kind = self.choice(["Parallel", "Fan", "Cone"][: len(shape)])
        if len(shape) < 2 or max(shape[-3:]) > 300 or math.prod(shape) > 50_000:
            return None
        side, views = max(shape[-2:]), self.randint(1, 7)
        bins = self.randint(1, min(side + 3, 40))
        if side**2 * math.prod(shape[:-2]) > 2 * self.limit:
            return None
        # The geometry is fixed, as a ray's slope in it jumps wherever the ray meets a grid point.
        angles = self.maybe_parameter(f"places({self.randrange(999)}, ({views},), -4, 4)")
        options = f"spacing={self.choice([1, 0.75, 1.5])}, offset={self.choice([0, 0.375])}"
        if kind != "Parallel":
            options += f", source={2 * side + 1}, detector={self.choice([0, side])}"
        bins = (self.randint(1, min(shape[-3] + 2, 9)), bins) if kind == "Cone" else bins
        return f"cel.ct.project({x}, cel.ct.{kind}({angles}, {bins}, {options}))"

    def op_matrices(self, x, shape):
        if len(shape) < 2 or (n := min(shape[-2:])) > 9 or math.prod(shape) > 50_000:
            return None
        # Noise parts the singular values, whose derivatives PyTorch cannot give where they meet.
        y = self.add(f"{x} + {self.array(shape, self.kind(x))}")
        y = y if shape[-2] == n else self.add(f"cel.swapaxes({y}, -1, -2)")
        gram = f"{y} @ cel.conj(cel.swapaxes({y}, -1, -2)) / {max(shape[-2:])}"
        firm = f"{gram} + 3 * np.eye({n})"
        return self.choice([
            lambda: f"cel.linalg.inv({firm})",
            lambda: f"cel.linalg.solve({firm}, {self.leaf((n, self.randint(1, 3)))})",
            lambda: f"cel.linalg.eigvalsh({gram})",
            lambda: f"cel.abs(cel.linalg.eigh({gram})[1]) ** 2",
            lambda: f"cel.linalg.svdvals({y})",
            lambda: f"cel.linalg.shrink({y}, {self.choice([0.5, 2.0])})",
            lambda: f"cel.penalties.nuclear({y}, {len(shape) - 2})",
        ])()  # fmt: skip

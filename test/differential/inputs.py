"""A program's inputs. They are exact in f32, so every type and layout holds the same numbers."""

import functools

import numpy as np

LAYOUTS = ["C", "C", "C", "F", "strided", "reversed", "readonly", "swapped", "single", "unaligned"]


def laid_out(a, layout):
    if layout == "F":
        return a.copy(order="F")
    if layout == "strided":
        return np.stack([a, a], -1)[..., 1]
    if layout == "reversed" and a.ndim:
        return np.flip(np.flip(a).copy())
    if layout == "swapped":
        return a.astype(a.dtype.newbyteorder())
    if layout == "single" and a.dtype != bool:
        return a.astype("F" if a.dtype.kind == "c" else "f")
    if layout == "unaligned":
        return np.frombuffer(b" " + a.tobytes(), a.dtype, offset=1).reshape(a.shape)
    a.flags.writeable = layout != "readonly"
    return a


@functools.cache
def normal(seed, shape, kind):
    """Both sides of a comparison ask for it, and so does each call of a loop's body."""
    rng = np.random.default_rng(seed)
    a = np.empty(shape, complex if kind == "c" else float)
    a.real = rng.standard_normal(shape, np.float32)
    if kind == "c":
        a.imag = rng.standard_normal(shape, np.float32)
    return a


def array(seed, shape, kind="r", layout="C"):
    return laid_out(normal(seed, shape, kind).copy(), layout)


def mask(seed, shape, style, density, layout="C"):
    """Along each axis, `style` has s for a separable factor, j for joint, or - for constant."""
    rng = np.random.default_rng(seed)
    kept = np.ones(shape, bool)
    if "j" in style:
        kept &= (
            rng.random([n if s == "j" else 1 for n, s in zip(shape, style, strict=True)]) < density
        )
    for axis, (n, s) in enumerate(zip(shape, style, strict=True)):
        if s == "s":
            i, step = np.arange(n), rng.integers(2, 5)
            lines = [rng.random(n) < density, i % step == 0, abs(i - n // 2) <= n * density / 2]
            line = lines[rng.integers(3)] | (i == rng.integers(n))
            kept &= line.reshape([-1] + [1] * (len(shape) - axis - 1))
    return laid_out(kept, layout)


def places(seed, shape, low, high):
    """Odd sixteenths, so that a small shift crosses no point of a grid, where slopes jump."""
    return (2 * np.random.default_rng(seed).integers(8 * low, 8 * high, shape) + 1) / 16


def indices(seed, shape, extent, style):
    rng = np.random.default_rng(seed)
    found = rng.integers(-extent, extent, shape)
    if style == "skewed":
        found = np.where(rng.random(shape) < 0.6, rng.integers(extent), found)
    elif style == "sorted":
        found = np.sort(found % extent, None).reshape(shape)
    elif style == "runs":
        found = (np.arange(found.size) * rng.integers(-2, 3) + found.flat[0]) % extent
    return found.reshape(shape)

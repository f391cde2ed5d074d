"""Finds the dimension of each axis of an array whose file does not label them."""

from collections.abc import Sequence
from typing import TypeAlias

from .._core.errors import error
from .._io.dimensions import AXES, COIL, MAPS, SET, SLICE

# The dimension of each axis, or None for one of size 1.
Layout: TypeAlias = Sequence[int | None]

COLUMN_MAJOR = (".cfl", ".mat", ".nii")


def spell(layout: Layout) -> str:
    """As `--axes` takes it, but for dimensions that have no name."""
    names = {axis: name for name, axis in AXES.items()}
    return ",".join(names.get(axis, f"dimension {axis}") for axis in layout if axis is not None)


def named_layout(file: str, shape: Sequence[int], text: str, flag: str) -> Layout:
    """`text` names all the axes, or only those longer than 1."""
    names = text.lower().replace(",", " ").split()
    if unknown := [name for name in names if name not in AXES]:
        raise error(f"{flag} has no axis {unknown[0]!r}; use {', '.join(AXES)}")
    if len(set(names)) < len(names) or "x" not in names:
        raise error(f"{flag} must name x, and no axis twice, not {text!r}")
    axes = [AXES[name] for name in names]
    if len(axes) == len(shape):
        return axes
    if len(axes) != len(_squeezed(shape)):
        raise error(f"{file}: has shape {tuple(shape)}, but {flag} names {len(axes)} axes")
    return _spread(axes, shape)


def usual_layout(file: str, shape: Sequence[int], kind: str, encoded: bool) -> Layout:
    """That of k-space in this kind of file. If `encoded`, it has an axis of encodings."""
    if kind == ".cfl":
        return range(len(shape))
    outer = [COIL, SET] if encoded else [COIL] * (len(shape) != 2)
    if (rank := len(shape) - len(outer)) not in (2, 3):
        expected = spell(ordered(range(3), outer, kind))
        raise error(
            f"{file}: k-space must have the axes {expected}, with or without z, "
            f"not shape {tuple(shape)}; name others with --axes"
        )
    return ordered(range(rank), outer, kind)


def maps_layouts(
    shape: Sequence[int], kind: str, scan: Sequence[int], space: Sequence[int] | None
) -> list[Layout]:
    """The layouts in which maps of `shape` fit k-space of the dimensions `scan`.

    `space` is the order of their space and coils, if it is not the format's usual one.
    """
    if kind == ".cfl" and space is None:
        head, tail = shape[:MAPS], range(MAPS, len(shape))
        long = [axis for axis in range(MAPS) if scan[axis] > 1]
        if _squeezed(head) != [scan[axis] for axis in long]:
            return []
        layout = [*_spread(long, head), *tail]
        return [layout] if maps_fit(shape, layout, scan) else []
    inner = [axis for axis in space or ordered(range(3), [COIL], kind) if scan[axis] > 1]
    options = (ordered(inner, outer, kind) for outer in ([], [SLICE], [MAPS], [MAPS, SLICE]))
    return [
        _spread(axes, shape)
        for axes in options
        if _squeezed(shape) == [2 if axis == MAPS else scan[axis] for axis in axes]
    ]


def maps_fit(shape: Sequence[int], layout: Layout, scan: Sequence[int]) -> bool:
    sizes = dict(zip(layout, shape, strict=True))
    return all(
        axis == MAPS or sizes.get(axis, 1) in ((n,) if axis < MAPS else (1, n))
        for axis, n in enumerate(scan)
    )


def ordered(inner: Sequence[int], outer: Sequence[int], kind: str) -> list[int]:
    """Axes that vary ever more slowly, as an array in this kind of file has them."""
    return [*inner, *outer] if kind in COLUMN_MAJOR else [*outer[::-1], *inner]


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [n for n in shape if n != 1]


def _spread(axes: Sequence[int], shape: Sequence[int]) -> Layout:
    remaining = iter(axes)
    return [None if n == 1 else next(remaining) for n in shape]

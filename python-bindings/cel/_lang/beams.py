"""The geometry of a CT scan.

The image is centred on the axis of rotation. At the angle 0 the rays run down its columns, and
the bins count columns. At pi / 2 they run along its rows, and the bins count rows.
"""

import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._core.arrays import Array, integer, integers
from .._core.errors import error
from .._core.expression import Expression, Operand, Shape
from .sampling import coordinate, made_from, table, warn_of_units


def _length(value: object, what: str, may_be_zero: bool = False) -> float:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise error(f"{what} must be a positive number, not {value!r}")
    if not (value or may_be_zero):
        raise error(f"{what} must be a positive number, not 0")
    return float(value)


def _check_units(angles: Array) -> None:
    """Golden angles and helical scans also turn many times, but seldom by a round number."""
    reach = abs(angles).max()
    arcs = np.ptp(angles) * np.array([1, 1 + 1 / max(len(angles) - 1, 1)])
    if 4 * np.pi < reach <= 360 and np.isclose(arcs, arcs.round()).any():
        warn_of_units(f"the angles reach {reach:g}, and so seem to be in degrees; expected radians")


class Beam:
    """What `Parallel`, `Fan` and `Cone` have in common."""

    # The distance of the source from the axis, and the scale of the axis on the detector.
    _source, _magnification = math.inf, 1.0

    def __init__(
        self,
        angles: Operand,
        bins: Shape,
        spacings: Iterable[object],
        offsets: Iterable[Operand],
        pixel: float,
    ) -> None:
        self._angles = coordinate(angles, "the angles")
        if self._angles.ndim != 1:
            raise error(f"expected one angle for each view, not the shape {self._angles.shape}")
        if not isinstance(self._angles, Expression):
            _check_units(self._angles)
        self._bins = tuple(integer(n, "the number of bins", 1) for n in bins)
        self._spacings = [_length(spacing, "the spacing") for spacing in spacings]
        self._offsets = [coordinate(offset, "the offset") for offset in offsets]
        for offset in self._offsets:
            if offset.shape not in ((), self._angles.shape):
                raise error(
                    f"an offset is one number, or one for each of the {len(self._angles)} views, "
                    f"not an array of shape {offset.shape}"
                )
        self._pixel = _length(pixel, "the size of a pixel")

    @property
    def shape(self) -> Shape:
        """Of a sinogram: the views, and then the detector."""
        return (len(self._angles), *self._bins)

    def __repr__(self) -> str:
        bins = " x ".join(map(str, self._bins))
        return f"<cel.ct.{type(self).__name__} of {len(self._angles)} views and {bins} bins>"

    @property
    def _made_from(self) -> tuple[tuple[str, str], ...]:
        return made_from("the angles", self._angles) + made_from("the offset", *self._offsets)

    def _diverge(self, source: float, detector: float) -> None:
        self._source = _length(source, "the distance of the source")
        behind = _length(detector, "the distance of the detector", may_be_zero=True)
        self._magnification = 1 + behind / self._source

    def _by_view(self, values: Any) -> Any:
        return values.reshape(-1, *[1] * len(self._bins))

    def _locate_bins(self, axis: int) -> Any:
        """Where the rays of an axis of the detector pass the axis of rotation, in pixels."""
        count, offset = self._bins[axis], self._by_view(self._offsets[axis])
        centres = (np.arange(count) - (count - 1) / 2) * self._spacings[axis]
        centres = centres.reshape(-1, *[1] * (len(self._bins) - 1 - axis % len(self._bins)))
        places = (table(centres) if isinstance(offset, Expression) else centres) + offset
        return places / (self._magnification * self._pixel)

    def _check_image(self, shape: Shape) -> Shape:
        """The axes that are projected."""
        rank = len(self._bins) + 1
        if len(shape) < rank or min(shape) < 1:
            raise error(f"this beam projects {rank} axes, but the image has shape {shape}")
        if 2 * self._source <= self._pixel * max(shape[-2:]):
            raise error(
                f"the source, at {self._source:g} from the axis, lies inside an image of "
                f"{shape[-2:]} pixels of size {self._pixel:g}; give all lengths in one unit"
            )
        return shape[-rank:]

    def _check_sinogram(self, shape: Shape) -> Shape:
        """The axes before the views."""
        if shape[-len(self.shape) :] != self.shape:
            raise error(
                f"a sinogram of shape {shape} does not fit this beam, whose views and bins have "
                f"the shape {self.shape}"
            )
        return shape[: -len(self.shape)]


class Parallel(Beam):
    """Parallel rays through a 2-D image, at `angles` in radians.

    The bins are `spacing` apart, and their middle is `offset` from the axis. The angles and the
    offset, which may differ from view to view, can be expressions.
    """

    def __init__(
        self,
        angles: Operand,
        bins: int,
        *,
        spacing: float = 1,
        offset: Operand = 0,
        pixel: float = 1,
    ) -> None:
        super().__init__(angles, (bins,), [spacing], [offset], pixel)


class Fan(Beam):
    """Rays from a point, through a 2-D image, to a flat detector.

    `source` and `detector` are their distances from the axis. The rest is as for `Parallel`.
    """

    def __init__(
        self,
        angles: Operand,
        bins: int,
        *,
        source: float,
        detector: float,
        spacing: float = 1,
        offset: Operand = 0,
        pixel: float = 1,
    ) -> None:
        super().__init__(angles, (bins,), [spacing], [offset], pixel)
        self._diverge(source, detector)


class Cone(Beam):
    """Rays from a point, through a volume that turns about its first axis, to a flat panel.

    `bins` is the panel's rows and columns, and `spacing` one number or such a pair. `row_offset`
    moves the panel along the axis. The rest is as for `Fan`.
    """

    def __init__(
        self,
        angles: Operand,
        bins: tuple[int, int],
        *,
        source: float,
        detector: float,
        spacing: float | tuple[float, float] = 1,
        offset: Operand = 0,
        row_offset: Operand = 0,
        pixel: float = 1,
    ) -> None:
        panel = integers(bins, "the number of bins")
        spacings = list(spacing) if np.iterable(spacing) else [spacing] * 2
        if len(panel) != 2 or len(spacings) != 2:
            raise error("the bins of a cone beam, and their spacings, are (rows, columns)")
        super().__init__(angles, panel, spacings, [row_offset, offset], pixel)
        self._diverge(source, detector)


def check_beam(beam: object) -> Beam:
    if not isinstance(beam, Beam):
        raise error(f"a beam is a cel.ct.Parallel, Fan or Cone, not {type(beam).__name__}")
    return beam

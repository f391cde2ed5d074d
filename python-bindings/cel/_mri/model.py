"""SENSE's objective, compiled once for all the frames that have the same shapes."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping

import numpy as np

from .._compile.devices import CPU, Device
from .._compile.objective import Objective
from .._core.arrays import Array
from .._core.errors import error
from .._core.expression import Expression, Kind, Operand
from .._core.leaves import convert, parameter, variable
from .._lang.linear import ft, norm2, sum, tensordot
from .._lang.penalties import nuclear, total_variation
from .._lang.pointwise import sqrt
from .._lang.rearrange import expand_dims
from .._lang.shapes import roll
from .._lang.wavelets import dwt
from .._solve.minimize import Iterate, Result, Stop, minimize
from .faces import merged
from .inputs import BLOCK, memory_order, planner_layout, reorder
from .strength import Ridge
from .trajectories import sampled

# Between them, these have every pair of parities, and every remainder of 4 along each axis.
_SHIFTS = ((0, 0), (1, 3), (2, 5), (7, 6))
_OF_AN_EXCESS = 0.2, 0.07, 0.02, 0.0  # From the finest wavelets to the approximation.
_LARGE = 1 << 22  # Samples in a volume that is worth code for its own mask.
_HALTS = Stop.INTERRUPTED, Stop.CALLBACK, Stop.NON_FINITE_START
_SAFE_EXPONENT, _LARGEST_EXPONENT = 24, 110  # Of samples whose squares, or values, fit in f32.


@dataclasses.dataclass(frozen=True)
class Problem:
    """Frames that are solved together."""

    kspace: Array  # (frames, coils, *space)
    sizes: Array  # (frames, *space): the samples' amplitudes, which are 0 where not measured.
    maps: Array  # (frames or 1, sets, coils, *space)
    penalties: Mapping[str, float]  # The weights, in the data's units.
    weights: Array | None = None  # Of the samples, broadcasting to `sizes`.
    basis: Array | None = None  # (frames, coefficients)
    phase: Array | None = None  # (*space): phasors that the penalties see the image without.
    # The share of a wavelet weight that counts only as `_OF_AN_EXCESS` says.
    excesses: Mapping[str, float] = dataclasses.field(default_factory=dict)
    # (frames or 1, *samples, d). K-space, sizes and weights then have samples in place of space.
    trajectory: Array | None = None
    block: int = BLOCK  # The side of the blocks whose rank is penalized.
    merges: bool = False  # Whether the images of the two sets are to make one.
    ridge: Ridge | None = None  # Lowers the weight of "l2" in the light of each solution.


class Solver:
    """Finds images of shape (frames or coefficients, sets, *space).

    With `reuse`, it keeps what it has compiled for the next problem.
    """

    def __init__(
        self, threads: int | None = None, *, reuse: bool = False, device: Device = CPU
    ) -> None:
        self._threads, self._reuse, self._device = threads, reuse, device
        self._objectives: dict[object, Objective] = {}

    def solve(
        self,
        problem: Problem,
        max_iterations: int,
        progress: bool,
        callback: Callable[[Iterate], object] | None = None,
    ) -> Result:
        shape, on_grid = problem.maps.shape[3:], problem.trajectory is None
        order = memory_order(problem.kspace, len(shape)) if on_grid else np.arange(len(shape))
        space = [shape[axis] for axis in order if shape[axis] > 1] or [1]
        unit = _unit(float(problem.sizes.max()))
        values = _values(problem, order, space, unit)
        mask = values["mask"]
        layout = np.arange(len(space))
        if on_grid:
            masks = np.broadcast_to(mask, (len(problem.kspace), 1, *space))
            layout = planner_layout(masks, len(space))
        count = len(problem.kspace) if problem.basis is None else problem.basis.shape[1]
        leading = count, problem.maps.shape[1]
        start = np.zeros([n for n in leading if n > 1] + [space[a] for a in layout], np.complex64)

        f: Expression | Objective
        key = (*layout, *((name, a.shape, a.dtype == bool) for name, a in values.items()))
        if key in self._objectives:
            f = self._objectives[key]
            f.bind(**values)
        else:
            leaves: dict[str, Operand] = {name: parameter(name, a) for name, a in values.items()}
            # A bare mask lets the compiler pack its samples, but it must then compile for each.
            is_large = problem.kspace.size >= _LARGE and problem.sizes.size > math.prod(space[-2:])
            if on_grid and is_large and not self._reuse and mask.dtype == bool:
                leaves["mask"] = mask
            unknown = variable("image", start.shape, np.complex64)
            f = _objective(unknown, leading, leaves, layout, problem.block)
            if self._reuse or problem.ridge is not None:
                f = Objective(f, device=self._device, threads=self._threads)
                if self._reuse:
                    self._objectives[key] = f

        def descend(start: Array) -> tuple[Result, Array]:
            result = minimize(
                f,
                {"image": start},
                device=self._device,
                max_iterations=max_iterations,
                progress=progress,
                callback=callback,
            )
            image = reorder(result.x["image"], np.argsort(layout))
            image = image.reshape(*leading, *np.take(shape, order))
            return result, reorder(image, np.argsort(order))

        result, image = descend(start)
        if problem.ridge is not None and isinstance(f, Objective):
            weight: float | None = problem.ridge.weight
            samples = np.count_nonzero(problem.sizes) * problem.kspace.shape[1]
            while weight and result.stop not in _HALTS:
                if weight := problem.ridge.lighter(weight, image, result.fun, samples):
                    f.bind(l2=np.array(weight))
                    result, image = descend(result.x["image"])
        if problem.phase is not None:
            image = image * problem.phase
        if problem.merges:
            image = merged(image, problem.maps[0])
        return dataclasses.replace(
            result,
            x={"image": image if unit == 1 else image * unit},
            fun=result.fun * unit**2,
            history={name: values * unit**2 for name, values in result.history.items()},
        )


def _unit(peak: float) -> float:
    """A power of two to divide the samples by, which changes no bit but their exponents."""
    exponent = math.frexp(peak)[1]
    if abs(exponent) > _LARGEST_EXPONENT:
        raise error(f"k-space peaks at {peak:.1e}, which is beyond single precision; scale it")
    return 1.0 if abs(exponent) <= _SAFE_EXPONENT else 2.0**exponent


def _values(problem: Problem, order: Array, space: list[int], unit: float) -> dict[str, Array]:
    """The objective's parameters, with the axes of space in `order` and without those of size 1."""

    def laid_out(array: Array) -> Array:
        return reorder(array, order).reshape(*array.shape[: -len(order)], *space)

    mask = problem.sizes != 0
    if problem.weights is not None:
        mask = mask * np.sqrt(problem.weights, dtype=np.float32)
    kspace = problem.kspace if unit == 1 else problem.kspace / unit
    maps = laid_out(problem.maps if problem.phase is None else problem.maps * problem.phase)
    if (k := problem.trajectory) is None:
        mask = _without_readout(laid_out(mask[:, None]))
        values = {"kspace": laid_out(kspace), "maps": maps, "mask": mask}
    else:
        k = k[..., np.array(problem.maps.shape[3:]) > 1].reshape(len(k), -1, len(space))
        values = {
            "kspace": kspace.reshape(*kspace.shape[:2], -1),
            "maps": maps,
            "mask": mask.reshape(len(mask), 1, -1),
            "trajectory": k[0] if (k == k[0]).all() else k,
        }
    if len(problem.kspace) == 1:
        values["kspace"], values["mask"] = values["kspace"][0], values["mask"][0]
    values["maps"] = values["maps"].squeeze(tuple(a for a in (0, 1) if problem.maps.shape[a] == 1))
    if problem.basis is not None:
        values["basis"] = problem.basis
    for name, weight in problem.penalties.items():
        if weight:
            values[name] = np.array(weight if name == "l2" else weight / unit)
    return values | {f"{name} excess": np.array(x) for name, x in problem.excesses.items()}


def _without_readout(mask: Array) -> Array:
    """Drops one axis along which the mask is constant, so that its transform leaves the loop."""
    for axis in reversed(range(2, mask.ndim)):
        if (mask == (first := mask.take([0], axis))).all():
            return np.asarray(first)
    return mask


def _objective(
    image: Expression,
    leading: tuple[int, int],
    leaves: Mapping[str, Operand],
    layout: Array,
    block: int,
) -> Expression:
    rank, (count, sets) = len(layout), leading
    axes = list(range(-rank, 0))

    def expanded(x: Expression) -> Expression:
        if "basis" not in leaves:
            return x
        return tensordot(leaves["basis"], x if count > 1 else x[None], 1)

    def coil_images(x: Expression) -> Expression:
        each = leaves["maps"] * expand_dims(reorder(x, np.argsort(layout)), -rank - 1)
        return sum(each, -rank - 2) if sets > 1 else each

    frames = expanded(image)
    if (k := leaves.get("trajectory")) is None:
        predicted = expanded(ft(coil_images(image), axes, centered=True))
    elif np.ndim(k) == 2:
        predicted = expanded(sampled(coil_images(image), k))
    else:
        predicted = sampled(coil_images(frames), k, batch=1)
    f = norm2(leaves["mask"] * (predicted - leaves["kspace"]))
    axes = [axis for axis in axes if image.shape[axis] > 1]
    terms: dict[str, Callable[[], Expression]] = {"l2": lambda: norm2(image)}
    if axes:
        terms["tv"] = lambda: total_variation(image, axes)
        for name, joint in (("wavelet", False), ("joint_wavelet", count > 1)):
            excess = leaves.get(f"{name} excess")
            terms[name] = functools.partial(_sparsity, image, axes, excess, joint=joint)
    if count > 1 or "basis" in leaves:
        terms["temporal_tv"] = lambda: total_variation(frames, 0)
        stack = image if count > 1 else image[None]
        terms["low_rank"] = lambda: _local_rank(stack, rank, block)
    for name, term in terms.items():
        if name in leaves:
            f += leaves[name] * term()
    return f


def _sparsity(
    image: Expression, axes: list[int], excess: Operand | None, *, joint: bool
) -> Expression:
    """A plane is cheap enough to average over shifts of the grid, which hides the grid's blocks."""
    images = [roll(image, shift, axes) for shift in _SHIFTS] if len(axes) == 2 else [image]
    bands = (dwt(x, "db2", levels=3, axes=axes) for x in images)
    sizes = (sqrt(norm2(x, 0)) if joint else abs(x) for x in bands)
    if excess is not None:
        shares = 1 - convert(excess, Kind.REAL) * _discounts(image.shape[axes[0] :])
        sizes = (shares * size for size in sizes)
    total = functools.reduce(Expression.__add__, map(sum, sizes))
    return total / len(images) if len(images) > 1 else total


def _local_rank(frames: Expression, rank: int, block: int) -> Expression:
    """The nuclear norms of blocks, times the largest singular value of a block of unit noise."""
    sides = [1] * (frames.ndim - 1 - rank) + [min(block, n) for n in frames.shape[-rank:]]
    return (math.sqrt(math.prod(sides)) + math.sqrt(len(frames))) * nuclear(frames, 0, sides)


def _discounts(shape: tuple[int, ...]) -> Array:
    """What does not count of an excess, laid out as the coefficients of `dwt` are."""
    discounts = np.empty(shape, np.float32)
    for level, share in enumerate(_OF_AN_EXCESS):
        discounts[tuple(slice(math.ceil(n / 2**level)) for n in shape)] = 1 - share
    return discounts

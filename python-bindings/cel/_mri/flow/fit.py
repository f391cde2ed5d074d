"""`cel.mri.flow`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ..._compile.devices import read_device
from ..._core.arrays import Array, as_array, integer
from ..._core.errors import error
from ..._solve.minimize import Result
from ..blas import serial_blas
from ..centre import amplitude
from ..coils import coil_matrix, mix
from ..inputs import check_kspace, check_maps, check_number, reorder
from ..measured import check_coverage, without_roundoff
from ..sampling import check_is_kspace
from ..trajectories import check_centre, fit_trajectory, space_of, with_components
from .encoding import Encoding
from .images import Denoiser
from .measurement import Measurement, OffGridMeasurement
from .models import Model, Weights
from .solver import Solver
from .start import find_start, ghosts
from .window import estimate_window

MODELS = {"adaptive": Weights(1.0, 1.0, 0.0), "quadratic": Weights(1.0, 0.1, 0.01)}
ITERATIONS = 500
# Of a bright voxel. Without noise, missing samples still need a penalty.
_LEAST_NOISE, _LEAST_IF_UNDERSAMPLED = 0.0005, 0.003


@dataclass(frozen=True, eq=False)
class FlowResult(Result):
    """Also has the `noise` in a sample, and any `background` and `window` that were taken off.

    If a background was sought but left in, `background_refusal` says why.
    """

    noise: float
    background: Array | None = field(repr=False)
    background_refusal: str | None
    window: Array | None = field(repr=False)


def flow(
    kspace: ArrayLike,
    maps: ArrayLike | None = None,
    *,
    venc: float,
    trajectory: ArrayLike | None = None,
    shape: Sequence[int] | None = None,
    encoding: str | None = None,
    voxel_size: Sequence[float] = (1.0, 1.0, 1.0),
    model: str = "adaptive",
    mass: float | None = None,
    smooth: float | None = None,
    l2: float | None = None,
    noise: ArrayLike | None = None,
    background: bool = True,
    unwrap: bool = True,
    max_iterations: int = ITERATIONS,
    progress: bool = True,
    device: object = "cpu",
) -> FlowResult:
    """Fits `result.x["image"]` and `result.x["velocity"]` to a phase-contrast scan.

    `kspace` has the shape (encodings, coils, *space), with two or three axes of space, or
    (phases, encodings, coils, x, y, z). Four encodings, "balanced" or "referenced", give a
    component along each axis, and two give the one through the plane, in the units of `venc`.
    With a `trajectory`, k-space has samples in place of space, and `shape` is as for `sense`.

    In the "adaptive" model, `mass` and `smooth` multiply weights that follow from the noise. In
    the "quadratic" one they are the weights themselves. `noise` is the deviation of a complex
    sample, which is otherwise estimated, or a noise scan of shape (coils, samples) to whiten by.
    With `background`, an offset is fitted to static tissue and taken off, and with `unwrap`,
    speeds beyond `venc` are restored. The solves run on `device`, and the rest on the CPU.
    """
    from tqdm import tqdm

    place = read_device(device)
    venc = check_number(venc, "venc", positive=True)
    spacing = check_spacing(voxel_size)
    weights = _check_weights(model, mass=mass, smooth=smooth, l2=l2)
    is_sampled = noise is not None and np.ndim(noise) > 0
    deviation = None if noise is None or is_sampled else check_number(noise, "noise")
    limit = integer(max_iterations, "max_iterations", 0)
    given = as_array(kspace, "k-space")
    if trajectory is not None:
        data, coils, path, space = _off_the_grid(given, maps, trajectory, shape)
    elif shape is not None:
        raise error("shape needs a trajectory")
    else:
        (data, coils), path = _with_all_axes(given, maps), None
        space = given.shape[max(given.ndim - 3, 2) :]
    scheme = Encoding.named(encoding, data.shape[1])

    if is_sampled:
        white = coil_matrix(data, noise, axis=2)
        data, coils = mix(white, data, 2), None if coils is None else mix(white, coils)
    window = None
    if model == "adaptive" and path is None:
        with serial_blas():
            window = estimate_window(data[len(data) // 2])
        data = data if window is None else data / window
    if path is None:
        scan = Measurement(data, coils, spacing, deviation)
    else:
        scan = OffGridMeasurement(data, coils, spacing, deviation, path, (*space, 1)[:3])
    scheme = scheme.reordered(scan.order)
    least = _LEAST_NOISE if scan.is_full else _LEAST_IF_UNDERSAMPLED
    level = max(scan.noise * scan.noise_share / scan.scale, least)
    with tqdm(total=limit, desc="flow", disable=None if progress else True) as bar:
        solver = Solver(limit, level / 20 if model == "adaptive" else 1e-3, bar, place)
        images, level = Denoiser(scan, level, solver).run()
        start = find_start(scan, scheme, images, level, background=background, unwrap=unwrap)
        fit = Model(scan, scheme, start, weights)
        if model == "adaptive":
            fit.fit_adaptive(solver, level)
        else:
            fit.fit_quadratic(solver)
        bar.total = bar.n
    image, velocity = fit.solution()
    if model == "adaptive":
        velocity = velocity * (start.tissue & ~ghosts(scan, image))

    back = np.argsort(scan.order)
    phases = given.shape[: given.ndim == 6]

    def vector(x: Array) -> Array:
        x = x[..., back, :, :, :] if x.shape[-4] == 3 else x
        return np.asarray(reorder(x, back).reshape(*x.shape[:-3], *space) * venc)

    x = {
        "image": reorder(image * scan.unit, back).reshape(*phases, *space),
        "velocity": vector(velocity if phases else velocity[0]),
    }
    return FlowResult(
        **vars(solver.result(x, scan.unexplained())),
        noise=scan.noise,
        background=None if start.background is None else vector(start.background),
        background_refusal=start.refusal,
        window=None if window is None else window.reshape(space),
    )


def check_spacing(voxel_size: Sequence[float]) -> Array:
    sizes = [check_number(d, "a voxel size", positive=True) for d in np.ravel(voxel_size)]
    if len(sizes) != 3:
        raise error(f"voxel_size is three numbers, not {voxel_size!r}")
    return np.array(sizes)


def _check_weights(model: str, **given: float | None) -> Weights:
    if not (isinstance(model, str) and model in MODELS):
        raise error(f"the model is {' or '.join(map(repr, MODELS))}, not {model!r}")
    chosen = {name: check_number(w, name) for name, w in given.items() if w is not None}
    return MODELS[model]._replace(**chosen)


def _off_the_grid(
    kspace: Array, maps: ArrayLike | None, trajectory: ArrayLike, shape: Sequence[int] | None
) -> tuple[Array, Array | None, Array, tuple[int, ...]]:
    """As `_with_all_axes`, and also the trajectory with all its axes, and the image's shape."""
    has_phases = kspace.ndim == 6
    if kspace.ndim not in (3, 4, 5, 6) or kspace.shape[has_phases] not in (2, 4):
        raise error(
            "flow needs the axes (2 or 4 encodings, coils, 1 to 3 of samples) or "
            f"(phases, 2 or 4 encodings, coils, 3 of samples), not shape {kspace.shape}"
        )
    data = check_kspace(kspace, ("phases", "encodings", "coils")[not has_phases :], True)
    data = data if has_phases else data[None]
    path = fit_trajectory(trajectory, data.shape[:2], data.shape[3:])
    coils = None if maps is None else as_array(maps, "the coil maps")
    space = space_of(path, shape, coils, data.shape[2])
    check_centre(path[0, 0], amplitude(data[0, 0]))
    if coils is not None:
        coils = check_maps(coils, (data.shape[2], *space)).reshape(-1, *(*space, 1)[:3])
    samples = (*data.shape[3:], 1, 1)[:3]
    path = with_components(path, 3).reshape(*path.shape[:2], *samples, 3)
    return data.reshape(*data.shape[:3], *samples), coils, path, space


def _with_all_axes(kspace: Array, maps: ArrayLike | None) -> tuple[Array, Array | None]:
    """K-space as (phases, encodings, coils, x, y, z), and maps as (coils, x, y, z)."""
    has_phases = kspace.ndim == 6
    if kspace.ndim not in (4, 5, 6) or kspace.shape[has_phases] not in (2, 4):
        raise error(
            "flow needs the axes (2 or 4 encodings, coils, 2 or 3 of space) or "
            f"(phases, 2 or 4 encodings, coils, 3 of space), not shape {kspace.shape}"
        )
    data = check_kspace(kspace, ("phases", "encodings", "coils")[not has_phases :])
    data = data if has_phases else data[None]
    if math.prod(data.shape[3:]) == 1:
        raise error(f"flow needs more than one voxel, not shape {kspace.shape}")
    check_is_kspace(data[0, 0])
    data, sizes = without_roundoff(data, data.ndim - 3)
    for e in range(data.shape[1]):
        names = [f"frame {i}, " * (len(data) > 1) + f"encoding {e}" for i in range(len(data))]
        check_coverage(sizes[:, e], names, joined=True)
    coils = None if maps is None else check_maps(maps, data.shape[2:])
    if data.ndim == 6:
        return data, coils
    return data[..., None], None if coils is None else coils[..., None]

"""What `cel sense` and `cel flow` do with their options."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np

from . import _mri
from ._arrays import Array
from ._errors import Error, error, user_location
from ._files import check_output, format_of, replace
from ._minimize import Result
from ._scan import COIL, Scan, split_name


def sense(options: Namespace) -> None:
    scan = _open_scan(options, [options.out])
    image = scan.empty(np.complex64)

    def solve_frames() -> None:
        for index, maps in scan.frames():
            kspace = np.moveaxis(scan.kspace[index], COIL, 0)
            weights = {name: getattr(options, name) for name in ("l2", "tv", "wavelet")}
            result = _mri.sense(kspace, maps, **weights, max_iterations=options.iterations)
            image[index] = result.x["image"][..., None]
            report(result)

    _solve_and_write(scan, solve_frames, image, {options.out: lambda file: scan.save(file, image)})


def flow(options: Namespace) -> None:
    if format_of(options.out) == ".png":
        raise error(f"{options.out}: a picture cannot hold velocities; name it with --picture")
    stem = Path(options.out.name.removesuffix(".gz")).stem
    picture = options.picture or options.out.parent / f"{stem}.png"
    if format_of(picture) != ".png":
        raise error(f"--picture must name a .png file, not {picture}")
    outputs = [options.out, picture, *([options.image] if options.image else [])]
    scan = _open_scan(options, outputs, encoded=True)
    axis = scan.encoding_axis()
    image, velocity = scan.empty(np.complex64, axis), scan.empty(np.float32, axis, 3)

    def solve_frames() -> None:
        for index, maps in scan.frames(whole=axis):
            result = _mri.flow(
                scan.kspace[index].transpose(4, 3, 0, 1, 2),
                maps,
                venc=options.venc,
                encoding=options.encoding,
                voxel_size=scan.voxel_size or (1.0, 1.0, 1.0),
                mass=options.mass,
                smooth=options.smooth,
                l2=options.l2,
                max_iterations=options.iterations,
            )
            image[index] = result.x["image"][..., None, None]
            velocity[index] = np.moveaxis(result.x["velocity"], 0, -1)[:, :, :, None]
            report(result)

    writers: dict[Path, Callable[[Path], None]] = {
        options.out: lambda file: scan.save(file, velocity),
        picture: lambda file: _draw(file, image, np.linalg.norm(velocity, axis=axis), scan),
    }
    if options.image:
        writers[options.image] = lambda file: scan.save(file, image)
    _solve_and_write(scan, solve_frames, image, writers)


def _open_scan(options: Namespace, outputs: list[Path], *, encoded: bool = False) -> Scan:
    """Checks the outputs before any work, and reads the inputs."""
    taken = {_identity(split_name(name)[0]) for name in (options.kspace, options.maps) if name}
    for file in outputs:
        check_output(file)
        if _identity(file) in taken:
            raise error(f"{file}: would replace an input or another output")
        taken.add(_identity(file))
    scan = Scan(options.kspace, options.maps, encoded=encoded)
    scan.voxel_size = options.voxel_size or scan.voxel_size
    return scan


def _identity(file: Path) -> Path:
    return (file.with_suffix(".cfl") if file.name and format_of(file) == ".cfl" else file).resolve()


def _solve_and_write(
    scan: Scan,
    solve_frames: Callable[[], None],
    image: Array,
    writers: dict[Path, Callable[[Path], None]],
) -> None:
    """After Ctrl-C, what has been solved is still written."""
    interruption = None
    try:
        solve_frames()
    except Error as cause:
        raise error(f"{scan.name}: {str(cause).removeprefix(f'{user_location()}: ')}") from None
    except KeyboardInterrupt as cause:
        if not image.any():
            raise
        interruption = cause
    for file, write in writers.items():
        write(file)
        print(f"Wrote {file}" + (", which is unfinished" if interruption else ""))
    if interruption:
        raise interruption


def report(result: Result) -> None:
    if result.message.startswith("non-finite"):
        raise error("the values are too large for single precision; scale them down")
    print(
        f"f = {result.fun:.9g} after {result.nit} iterations of {result.method}: {result.message}"
    )
    if result.message.startswith("interrupted"):
        raise KeyboardInterrupt


def _draw(file: Path, image: Array, speed: Array, scan: Scan) -> None:
    """Along each axis: the middle slice of the image, over the peak speed in bright voxels."""
    from matplotlib.figure import Figure

    magnitude = abs(image).reshape(*image.shape[:3], -1)
    bright = magnitude > 0.2 * np.percentile(magnitude, 99)
    peak = (speed.reshape(magnitude.shape) * bright).max(axis=3)
    magnitude, sizes = magnitude.max(axis=3), scan.voxel_size or (1.0, 1.0, 1.0)
    views = [a for a in range(3) if 1 not in np.delete(peak.shape, a)] or [2]
    figure = Figure(figsize=(1.5 + 3.2 * len(views), 6.8), layout="constrained")
    top, bottom = figure.subplots(
        2, len(views), squeeze=False, subplot_kw={"xticks": [], "yticks": []}
    )
    for above, below, axis in zip(top, bottom, views, strict=True):
        aspect = float(np.divide(*np.delete(sizes, axis)))
        middle = magnitude.take(magnitude.shape[axis] // 2, axis)
        above.set_title(f"Along {'xyz'[axis]}")
        tissue = above.imshow(middle, "gray", aspect=aspect, vmin=0, vmax=magnitude.max())
        blood = below.imshow(peak.max(axis), "inferno", aspect=aspect, vmin=0, vmax=peak.max())
    figure.colorbar(tissue, ax=top, label="Magnitude, middle slice", shrink=0.9)
    figure.colorbar(blood, ax=bottom, label="Peak speed, cm/s", shrink=0.9)
    replace(file, lambda draft: figure.savefig(draft, dpi=120))

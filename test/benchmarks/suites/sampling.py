"""The NUFFT beside ducc0's, radial SENSE beside BART's, and projections beside ASTRA's."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from launcher import ALLOCATOR
from measuring import median_seconds, resident_bytes, seconds
from rows import Quantity, Row, Run

STEPS, RIDGE = 30, 0.01


def radial(shape, spokes, samples):
    """Golden-angle spokes through the centre, in cycles across the field of view."""
    angle = np.arange(spokes) * np.pi * (np.sqrt(5) - 1) / 2
    parts = [np.cos(angle), np.sin(angle)]
    if len(shape) == 3:
        z = (np.arange(spokes) + 0.5) / spokes
        parts = [z, *(np.sqrt(1 - z**2) * f(2 * angle) for f in (np.cos, np.sin))]
    radius = (np.arange(samples) + 0.5) / samples - 0.5
    return (np.stack(parts, -1)[:, None] * radius[:, None] * shape).reshape(-1, len(shape))


def noise(*shape):
    values = np.random.default_rng(len(shape)).standard_normal((*shape, 2), np.float32)
    return values.view(np.complex64)[..., 0]


def check(name, found, expected, tolerance):
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    if not error < tolerance:
        sys.exit(f"{name} is {error:.1e} from the right answer")


def check_adjoint(name, back, values, k, tolerance):
    """Compares some pixels with the direct sum."""
    shape = np.array(back.shape)
    pixels = np.random.default_rng(0).integers(0, shape, (24, len(shape)))
    waves = (np.exp(2j * np.pi * k @ ((p - shape // 2) / shape)) for p in pixels)
    expected = np.array([wave @ values for wave in waves]) / np.sqrt(back.size)
    check(name, back[tuple(pixels.T)], expected, 2 * tolerance)


def cel_nufft(shape, coils, spokes, tolerance, threads):
    """Both directions, as the value and the gradient of a squared residual."""
    import cel

    k, images = radial(shape, spokes, 2 * shape[0]), noise(coils, *shape)
    x, data = cel.variable("x", images.shape, np.complex64), noise(coils, len(k))
    objective = cel.compile(cel.norm2(cel.nufft(x, k, tolerance) - data), threads=threads)
    gradient = objective.value_and_grad(x=0 * images)[1]["x"]
    check_adjoint("CEL", gradient[-1] / -2, data[-1], k, tolerance)
    return {"seconds": median_seconds(lambda: objective.value_and_grad(x=images))}


def ducc_nufft(shape, coils, spokes, tolerance, threads):
    """With its plans made, and its samples in the order that suits it."""
    import ducc0

    k, images = radial(shape, spokes, 2 * shape[0]), noise(coils, *shape)
    k = k[np.lexsort((k // 16).T[::-1])]
    data, angles = noise(coils, len(k)), (2 * np.pi * k / shape).astype(np.float32)
    options = {"coord": angles, "grid_shape": shape, "epsilon": tolerance, "nthreads": threads}
    there, back = (ducc0.nufft.plan(nu2u=adjoint, **options) for adjoint in (False, True))
    samples, result = np.empty_like(data), np.empty_like(images)

    def both():
        there.u2nu(forward=True, grid=images, out=samples)
        back.nu2u(forward=False, points=data, out=result)

    both()
    exact = angles * np.array(shape) / (2 * np.pi)
    check_adjoint("ducc0", result[-1] / np.sqrt(np.prod(shape)), data[-1], exact, tolerance)
    return {"seconds": median_seconds(both)}


def radial_scan(side, spokes):
    import cel

    u, v = np.meshgrid(*[np.linspace(-1, 1, side, endpoint=False)] * 2, indexing="ij")
    truth = ((u / 0.8) ** 2 + (v / 0.7) ** 2 < 1) * (1 + 0.5 * (np.hypot(u - 0.2, v) < 0.2))
    maps = 1 / (u + 1j * v - 1.6 * np.exp(2j * np.pi * np.arange(16) / 16)[:, None, None])
    maps = (maps / np.linalg.norm(maps, axis=0)).astype(np.complex64)
    k = radial(truth.shape, spokes, 2 * side).reshape(spokes, -1, 2)
    return truth, maps, k, cel.evaluate(cel.nufft((maps * truth).astype(np.complex64), k))


def check_image(name, image, truth):
    check(name, image * np.vdot(image, truth) / np.vdot(image, image), truth, 0.12)


def cel_sense(side, spokes, threads):
    """From the arrays to the image, compiling included."""
    import cel

    truth, maps, k, data = radial_scan(side, spokes)
    began = time.perf_counter()
    x = cel.variable("x", truth.shape, np.complex64)
    f = cel.norm2(cel.nufft(maps * x, k, 1e-3) - data) + RIDGE * cel.norm2(x)
    objective = cel.compile(f, threads=threads)
    result = cel.minimize(objective, np.zeros(x.shape), max_iterations=STEPS, progress=False)
    elapsed = time.perf_counter() - began
    check_image("CEL's image", result.x["x"], truth)
    return {"seconds": elapsed}


def bart_sense(side, spokes, threads):
    from cel.io import load, save

    truth, maps, k, data = radial_scan(side, spokes)
    files = {"t": np.pad(k, [(0, 0), (0, 0), (0, 1)]).T, "k": data[..., None].T}
    with tempfile.TemporaryDirectory() as folder:
        for name, array in (files | {"m": np.moveaxis(maps, 0, -1)[:, :, None]}).items():
            save(Path(folder, name), array.astype(np.complex64))
        command = f"bart pics -w 1 -l2 -r {RIDGE} -i {STEPS} -t t k m x".split()
        options = {"cwd": folder, "env": os.environ | ALLOCATOR, "stdout": subprocess.DEVNULL}
        elapsed = seconds(lambda: subprocess.run(command, check=True, **options))
        check_image("BART's image", np.squeeze(load(Path(folder, "x"))), truth)
    return {"seconds": elapsed}


def disc(side, views):
    """The angles, the bins, a centred disc, and its projection."""
    bins = int(side * 2**0.5) // 8 * 8 + 8
    pixels, rays = (np.arange(n) - (n - 1) / 2 for n in (side, bins))
    image = (np.hypot(pixels[:, None], pixels) < 0.45 * side).astype(np.float32)
    chords = 2 * np.sqrt(np.maximum((0.45 * side) ** 2 - rays**2, 0))
    return np.arange(views) * np.pi / views, bins, image, np.tile(chords, (views, 1))


def cel_ct(side, views, threads):
    import cel

    angles, bins, image, sinogram = disc(side, views)
    x = cel.variable("x", image.shape, np.float32)
    f = cel.norm2(cel.ct.project(x, cel.ct.Parallel(angles, bins)) - sinogram)
    objective = cel.compile(f, threads=threads)
    if not objective.value_and_grad(x=image)[0] < (0.03 * np.linalg.norm(sinogram)) ** 2:
        sys.exit("CEL's projections are wrong")
    return {"seconds": median_seconds(lambda: objective.value_and_grad(x=image))}


def astra_ct(side, views, threads):
    """Its code for the CPU has one thread."""
    import astra

    angles, bins, image, sinogram = disc(side, views)
    geometry = astra.create_proj_geom("parallel", 1.0, bins, angles), astra.create_vol_geom(side)
    projector = astra.OpTomo(astra.create_projector("linear", *geometry))
    check("ASTRA", projector.FP(image), sinogram, 0.03)
    return {"seconds": min(seconds(lambda: projector.BP(projector.FP(image))) for _ in range(2))}


def weigh(build, point, threads):
    """What a gradient adds to the memory of the arrays, and of the gradient itself."""
    import cel

    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    loaded = resident_bytes("VmRSS")
    f = build(cel, cel.variable("x", point.shape, point.dtype))
    value, gradients = cel.compile(f, threads=threads).value_and_grad(x=point)
    if not (value > 0 and np.isfinite(gradients["x"]).all() and gradients["x"].any()):
        sys.exit("the gradient is empty or not finite")
    return {"bytes": resident_bytes("VmHWM") - loaded - point.nbytes}


def radial_memory(shape, coils, spokes, threads):
    k = radial(shape, spokes, 2 * shape[0])
    maps, data = noise(coils, *shape), noise(coils, len(k))

    def build(cel, x):
        samples = cel.nufft(cel.parameter("maps", maps) * x, k, 1e-3)
        return cel.norm2(samples - cel.parameter("data", data))

    return weigh(build, noise(*shape), threads)


def cone_memory(side, views, threads):
    data = np.ones((views, side, side), np.float32)

    def build(cel, x):
        angles = np.arange(views) * 2 * np.pi / views
        beam = cel.ct.Cone(angles, (side, side), source=4 * side, detector=2 * side, spacing=1.5)
        return cel.norm2(cel.ct.project(x, beam) - cel.parameter("data", data))

    return weigh(build, np.ones((side,) * 3, np.float32), threads)


def rows(quick):
    def of(function, *problem, key="seconds", **options):
        return Quantity((Run(f"suites.sampling:{function}", problem, **options),), key)

    def nufft(name, target, *problem):
        ducc = of("ducc_nufft", *problem, needs=("ducc0",))
        return Row(f"sampling/{name}", "ducc0 / CEL", ducc, of("cel_nufft", *problem), True, target)

    plane, spokes = ((48, 48), 60) if quick else ((320, 320), 400)
    volume, rays = ((16,) * 3, 200) if quick else ((128,) * 3, 8192)
    scan, views = (plane[0], spokes), (64, 30) if quick else (512, 720)
    bart = of("bart_sense", *scan, packages=("bart",))
    astra = of("astra_ct", *views, needs=("astra-toolbox",))
    large = ((16, 16, 12), 8, 100) if quick else ((256, 256, 176), 32, 8192)
    coils = of("radial_memory", *large, key="bytes")
    cone = of("cone_memory", *((16, 8) if quick else (256, 360)), key="bytes")
    return [
        nufft("nufft-2d", 4, plane, 16, spokes, 1e-3),
        nufft("nufft-3d", 2, volume, 8, rays, 1e-3),
        nufft("nufft-2d-one-coil", 1, plane, 1, spokes, 1e-3),
        nufft("nufft-3d-one-coil", 1, volume, 1, rays, 1e-3),
        Row("sampling/radial-sense", "BART / CEL", bart, of("cel_sense", *scan), True, 4),
        Row("sampling/parallel-ct", "ASTRA / CEL", astra, of("cel_ct", *views), True, 10),
        Row("sampling/radial-memory", "CEL / 1 GB", coils, 1e9, False, 6),
        Row("sampling/cone-memory", "CEL / 1 GB", cone, 1e9, False, 1),
    ]

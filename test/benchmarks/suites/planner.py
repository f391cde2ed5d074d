"""Values and gradients of imaging models, and transforms alone."""

import math

import numpy as np

import models
import sense_problem
from contender import Cel
from measuring import check, resident_bytes
from problems import huber_gradient, noise
from rows import Quantity, Row, Run


def _of(contender: str, problem: tuple, key: str = "seconds", scale: float = 1, **options):
    return Quantity((Run(contender, problem, **options),), key, scale)


def _speedup(name: str, problem: tuple, target: float) -> Row:
    peers = Quantity((Run("Torch", problem), Run("Jax", problem)))
    return Row(name, "peer / CEL", peers, _of("Cel", problem), True, target)


def _per_n_log_n(problem: tuple) -> Quantity:
    n = math.prod(problem[1])
    return _of("Cel", problem, scale=1 / (n * math.log(n)))


def rows(quick: bool) -> list[Row]:
    def size(*shape: int) -> tuple[int, ...]:
        return tuple(n // 4 for n in shape) if quick else shape

    def pca(shape, coils=8, sampling="last", penalised=False) -> tuple:
        return "phase_contrast", shape, coils, sampling, penalised

    # The hand-tuned kernel needs slices of 128 x 128.
    main = pca((128, 128, *size(128)), 2 if quick else 8)
    cel, brick = _of("Cel", main), size(96, 120, 80)
    cold, cached = (_of("Cel", main, "compile_seconds", cached=c) for c in (False, True))
    # The allocator settings never give memory back, which would overstate JAX's needs.
    memory = _of("Cel", main, "bytes"), _of("Jax", main, "bytes", tuned=False)
    separable = pca(size(128, 128, 128), sampling="separable")
    pruning = _of("CelUnpruned", separable), _of("Cel", separable)
    scaling = (_per_n_log_n(pca(size(n, n, n), coils=4)) for n in (256, 128))
    (side,) = size(1024)
    peak = _of("suites.planner:cel_denoising", (side,), "bytes")

    table = [
        _speedup("pca/peer", main, 8),
        Row("pca/handtuned", "CEL / hand-tuned", cel, _of("HandTuned", main), False, 1.5),
        Row("pca/threads", "one thread / two", _of("Cel", main, threads=1), cel, True, 1.7),
        Row("pca/compile-cold", "seconds", cold, 1, False, 5),
        Row("pca/compile-cached", "seconds", cached, 1, False, 0.3),
        Row("pca/memory", "CEL / JAX", *memory, False, 0.25),
        *(
            _speedup(f"penalties/readout-{place}", pca(brick, 8, place, True), 5)
            for place in ("first", "middle", "last")
        ),
        _speedup("mask3d", pca(brick, 8, "3d", True), 4),
        _speedup("sense", ("sense", size(230, 180), sense_problem.available() and not quick), 4),
        _speedup("deconvolution", ("deconvolution", size(128, 128, 128)), 3),
        _speedup("retrieval", ("phase_retrieval", size(512, 512)), 3),
        Row("separable", "unpruned / pruned", *pruning, True, 1.5),
    ]
    for shape in ((128,) * 3, (96,) * 3, (64, 230, 180), (256, 256, 64), (1024, 1024)):
        times = (_of(contender, ("transform", size(*shape))) for contender in ("CelField", "Fftw"))
        table.append(Row("ft/" + "x".join(map(str, shape)), "CEL / FFTW", *times, False, 1))
    for shape in ((1024, 1024), (64, 256, 256), (2**22,)):
        problem = "real_transform", tuple(min(n, 2**14) for n in size(*shape)) if quick else shape
        times = (_of(contender, problem) for contender in ("Fftw", "CelField"))
        table.append(Row("rfftn/" + "x".join(map(str, shape)), "FFTW / CEL", *times, True, 1))
    return [
        *table,
        Row("scaling", "256 / 128, per N log N", *scaling, False, 1.5),
        Row("denoising", "peak / arrays", peak, 3 * 4 * side**3, False, 1.1),
    ]


def cel_denoising(side: int, threads: int) -> dict[str, float]:
    """The whole process's peak. The inputs are too large to store or to check in full."""
    x, data = noise(np.random.default_rng(0), (2, side, side, side), np.float32)
    instance = Cel(models.denoising, {"x": x}, {"data": data}, threads)
    instance.compile()
    gradient = instance.results()["x"]
    peak = resident_bytes("VmHWM")
    # A slab's gradient is right except on the plane where it was cut.
    for slab, kept in ((np.s_[:3], np.s_[:2]), (np.s_[-3:], np.s_[-2:])):
        expected = 2 * (x[slab] - data[slab]) + huber_gradient(x[slab])
        check("x", gradient[kept], expected[kept])
    return {"bytes": peak}

"""A stack of slices from k-space to images, maps included: `cel sense` beside BART's two tools."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np

import pca_problem
from cel.io import load
from launcher import ALLOCATOR, STORE
from rows import Quantity, Row, Run

COILS, ITERATIONS, WEIGHT, CENTRE, SLICE = 16, 30, 0.01, 24, 13
WORST_ERROR = 0.15


def rows(quick: bool) -> list[Row]:
    size, few, many = (64, 2, 4) if quick else (320, 10, 100)

    def ours(task: str, count: int) -> tuple[Run]:
        return (Run("suites.slices:cel", (task, size, count)),)

    table = []
    for task in ("l2", "wavelet"):
        theirs = (Run("suites.slices:bart", (task, size, many), packages=("bart",)),)
        speed = Quantity(theirs), Quantity(ours(task, many))
        table.append(Row(f"slices/{task}", "BART / CEL", *speed, True, 5))
    memory = (Quantity(ours("l2", count), "bytes") for count in (many, few))
    return [*table, Row("slices/memory", f"{many} slices / {few}", *memory, False, 1.5)]


def section(size: int, number: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The image and the coil maps of one plane of a phantom, with the readout last."""
    positions = pca_problem.positions((size, size, 1))
    positions[2] = (number + 0.5) / count - 0.5
    maps = pca_problem.coil_maps(positions, COILS)
    return pca_problem.phantom(positions, 1)[0][..., 0], maps[..., 0]


def make_scan(size: int, count: int, folder: Path) -> None:
    """Each slice has the centre and its own draw of the other lines, a third in all."""
    rng = np.random.default_rng(0)
    offsets = abs(np.arange(size) - size / 2 + 0.5)
    with open(folder / "kspace.cfl", "wb") as file:
        for number in range(count):
            image, maps = section(size, number, count)
            images = np.fft.ifftshift((maps * image).astype(np.complex64), (1, 2))
            kspace = np.fft.fftshift(np.fft.fft2(images, norm="ortho"), (1, 2))
            noise = rng.standard_normal((*maps.shape, 2), np.float32).view(np.complex64)[..., 0]
            mask = (rng.random(size) < 0.28) | (offsets < CENTRE / 2)
            (mask[:, None] * (kspace + 0.005 * noise)).tofile(file)
    shape = [size, size, 1, COILS, *[1] * (SLICE - 4), count]
    (folder / "kspace.hdr").write_text(f"# Dimensions\n{' '.join(map(str, shape))}\n")


def scan(size: int, count: int) -> Path:
    folder = STORE / f"slices-{size}-{count}"
    if not (folder / "kspace.hdr").exists():
        folder.mkdir(parents=True, exist_ok=True)
        # A child's peak memory starts from its parent's, so this process must stay small.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(make_scan, size, count, folder).result()
    return folder / "kspace"


def mean_error(out: Path, size: int, count: int) -> float:
    errors = []
    for number, image in enumerate(load(out).reshape(size, size, count).T):
        truth = abs(section(size, number, count)[0])
        errors.append(np.linalg.norm(abs(image) - truth) / np.linalg.norm(truth))
    if not max(errors) < 2 * WORST_ERROR or not np.mean(errors) < WORST_ERROR:
        sys.exit(f"{out} is {np.mean(errors):.2g} from the truth, and at worst {max(errors):.2g}")
    return float(np.mean(errors))


def cel(task: str, size: int, count: int, threads: int) -> dict[str, float]:
    """Its memory is the peak less the output, and its time includes compiling."""
    command = [sys.executable, "-m", "cel", "sense", f"--{task}={WEIGHT}"]
    command += [f"--iterations={ITERATIONS}", scan(size, count)]
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        start = time.perf_counter()
        process = subprocess.Popen([*command, out], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"{command} failed")
        memory = 1024 * usage.ru_maxrss - out.with_suffix(".cfl").stat().st_size
        return {"seconds": seconds, "bytes": memory, "error": mean_error(out, size, count)}


def bart(task: str, size: int, count: int, threads: int) -> dict[str, float]:
    """A slice on each core is faster than BART's own threads."""
    kspace = scan(size, count)
    # Beside an L1 term, BART halves the squared residual.
    penalty = ["-l2", f"-r{WEIGHT}"] if task == "l2" else ["-l1", f"-r{WEIGHT / 2}"]
    environment = os.environ | ALLOCATOR | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

    with tempfile.TemporaryDirectory() as scratch:

        def call(*words: object) -> None:
            command = ["bart", *map(str, words)]
            subprocess.run(command, cwd=scratch, env=environment, capture_output=True, check=True)

        def reconstruct(number: int) -> str:
            k, maps, image = (f"{name}{number}" for name in ("k", "maps", "image"))
            call("slice", SLICE, number, kspace, k)
            call("ecalib", "-m1", k, maps)
            call("pics", "-S", *penalty, f"-i{ITERATIONS}", k, maps, image)
            for name in (k, maps):
                Path(scratch, f"{name}.cfl").unlink()
            return image

        start = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            call("join", SLICE, *pool.map(reconstruct, range(count)), "out")
        seconds = time.perf_counter() - start
        return {"seconds": seconds, "error": mean_error(Path(scratch, "out"), size, count)}

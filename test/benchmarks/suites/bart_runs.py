"""`cel sense` and map estimation beside BART's, as whole processes on the same files."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import pca_problem
from cel.io import load, save
from launcher import ALLOCATOR, STORE

COILS, ITERATIONS, L2, WAVELET = 8, 50, 0.01, 0.01
ESPIRIT = """
import sys, cel
cel.io.save(sys.argv[2], cel.mri.espirit(cel.io.load(sys.argv[1]).T).T)
"""


def make_scan(size: int, folder: str) -> None:
    """A quarter of the lines, with BART's axes: readout, two phase encodes, coils."""
    rng = np.random.default_rng(0)
    positions = pca_problem.positions((size,) * 3)
    image = pca_problem.phantom(positions, 1)[0].astype(np.complex64)
    maps = pca_problem.coil_maps(positions, COILS).astype(np.complex64)
    mask = np.fft.fftshift(pca_problem.masks(image.shape, 0.25, rng)[0, 0])
    centre = slice(size // 2 - min(12, size // 4), size // 2 + min(12, size // 4))
    mask[centre, centre] = True
    kspace = np.empty_like(maps)
    for coil, sensitivity in enumerate(maps):
        spectrum = np.fft.fftn(np.fft.ifftshift(sensitivity * image), norm="ortho")
        noise = rng.standard_normal((*image.shape, 2), np.float32).view(np.complex64)[..., 0]
        kspace[coil] = mask * (np.fft.fftshift(spectrum) + 0.02 * noise)
    for name, array in {"truth": image, "maps": maps, "kspace": kspace}.items():
        save(Path(folder, name), array.T)


def scan(size: int) -> Path:
    folder = STORE / f"scan-{size}"
    if not (folder / "kspace.hdr").exists():
        folder.mkdir(parents=True, exist_ok=True)
        # A child's peak memory starts from its parent's, so this process must stay small.
        code = f"from {__name__} import make_scan; make_scan({size}, {str(folder)!r})"
        subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[1],
                       env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})  # fmt: skip
    return folder


def measure(command: list, task: str, folder: Path, environment: dict) -> dict[str, float]:
    """Runs `command` with the output's name added, and checks that against the truth."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        start = time.perf_counter()
        process = subprocess.Popen([*command, out], env=environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"{command} failed")
        found, truth = load(out), load(folder / "truth")
    if task == "maps":
        miss = 1 - abs((found.conj() * load(folder / "maps")).sum(-1))[truth != 0].mean()
    else:
        miss = np.linalg.norm(found - truth) / np.linalg.norm(truth)
    if not miss < {"l2": 0.3, "wavelet": 0.3, "maps": 0.01}[task]:
        sys.exit(f"{command} is {miss:.2g} from the truth")
    return {"seconds": seconds, "bytes": 1024 * usage.ru_maxrss, "error": float(miss)}


def cel(task: str, size: int, threads: int) -> dict[str, float]:
    folder = scan(size)
    command = ["-c", ESPIRIT, folder / "kspace"]
    if task != "maps":
        command = ["-m", "cel", "sense", f"--{task}={L2 if task == 'l2' else WAVELET}"]
        command += ["--scale=1", f"--iterations={ITERATIONS}"]
        command += ["--maps", folder / "maps", folder / "kspace"]
    return measure([sys.executable, *command], task, folder, dict(os.environ))


def bart(task: str, size: int, for_memory: bool, threads: int) -> dict[str, float]:
    """The allocator settings make BART faster but larger. A few iterations reach its peak."""
    folder, iterations = scan(size), 3 if for_memory else ITERATIONS
    command = ["ecalib", "-m1", folder / "kspace"]
    if task != "maps":
        # Beside an L1 term, BART halves the squared residual.
        penalty = ["-l2", f"-r{L2}"] if task == "l2" else ["-l1", f"-r{WAVELET / 2}"]
        command = ["pics", "-w1", *penalty, f"-i{iterations}", folder / "kspace", folder / "maps"]
    return measure(["bart", *command], task, folder, os.environ | ({} if for_memory else ALLOCATOR))

"""Makes what a run needs (inputs, the peers' environment) and starts its process."""

import functools
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import problems
from cel._demo import simulation
from rows import Run

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
STORE = ROOT / "build/bench"
PEERS = ("Jax", "Torch", "suites.gallery:peers")
# Without these, JAX and PyTorch spend most of their time in page faults.
ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "20000000000",
    "MALLOC_ARENA_MAX": "1",
}


class RunFailed(Exception):
    pass


@functools.cache
def peer_python(needs: tuple[str, ...]) -> str:
    python = os.environ.get("CEL_BENCH_PYTHON") or peer_environment()
    if needs:
        pip = [python, "-m", "pip", "install", "--quiet", "--root-user-action=ignore"]
        subprocess.run([*pip, "--disable-pip-version-check", *needs], stdout=sys.stderr)
    return python


def peer_environment() -> str:
    prefix = STORE / "peers"
    python, done = prefix / "bin/python", prefix / "installed"
    if not done.exists():
        print(f"Installing JAX and PyTorch in {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        run = functools.partial(subprocess.run, check=True, stdout=sys.stderr)
        if shutil.which("micromamba"):  # PyPI's torch brings gigabytes of CUDA.
            packages = ["python=3.11", "pip", "numpy", "pytorch-cpu"]
            run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages])
        else:
            run([sys.executable, "-m", "venv", prefix])
        run([python, "-m", "pip", "install", "--quiet", "jax", "torch"])
        done.touch()
    return str(python)


def inputs(problem: tuple) -> Path:
    """The folder of this problem's arrays, which are made again if their source has changed."""
    names = ("models", "problems", "pca_problem", "sense_problem")
    sources = [*(HERE / f"{name}.py" for name in names), Path(simulation.__file__)]
    version = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
    name, shape, *options = problem
    folder = STORE / "-".join(map(str, [name, *shape, *options]))
    if not (folder / version).exists():
        print(f"Generating {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        made = getattr(problems, name)(shape, *options)
        for group in ("variables", "data", "expected"):
            (folder / group).mkdir(parents=True)
            for key, array in getattr(made, group).items():
                np.save(folder / group / key, np.asarray(array, order="C"))
        (folder / "model").write_text(made.model)
        (folder / version).touch()
    return folder


def launch(run: Run, cache: Path, profile: bool) -> dict[str, float]:
    """`cache` is the folder for compiled code."""
    request = {"threads": run.threads}
    if ":" in run.contender:
        request |= {"function": run.contender, "arguments": run.problem}
    else:
        folder = str(inputs(run.problem))
        request |= {"contender": run.contender, "folder": folder, "profile": profile}
    if run.packages:
        subprocess.run([ROOT / "tools/dev", "install", *run.packages], stdout=sys.stderr)
    python = sys.executable
    environment = {**os.environ, "CEL_CACHE_DIR": str(cache), "OMP_NUM_THREADS": str(run.threads)}
    if run.contender in PEERS or run.needs:
        python = peer_python(run.needs)
        environment |= {"JAX_PLATFORMS": "cpu", **(ALLOCATOR if run.tuned else {})}
    command = [python, HERE / "worker.py", json.dumps(request)]
    process = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
    if process.returncode:
        raise RunFailed(f"{run.name} exited with status {process.returncode}")
    return json.loads(process.stdout.splitlines()[-1])

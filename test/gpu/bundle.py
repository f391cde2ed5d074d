"""Writes a folder that runs gpu-check with only Python, NumPy, SciPy and, to time, the peers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from . import stand_in

ROOT = Path(__file__).parents[2]
MOST_BYTES = 50_000_000
SOURCES = ("gpu/*.py", "differential/*.py", "benchmarks/**/*.py", "python/random_models.py")
# CEL's other requirements, which are pure Python. Only plots need Matplotlib.
SMALL_PACKAGES = ("cloudpickle", "threadpoolctl", "tqdm")


def write(folder):
    """CEL_BUNDLE_PYTHON is the Python, 3.12 or later, that builds the wheel."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        sys.exit(f"{folder} exists, and is not an empty folder")
    pip = [os.environ.get("CEL_BUNDLE_PYTHON", sys.executable), "-m", "pip", "wheel", "--quiet"]
    print("Building the wheel, which takes some minutes the first time", file=sys.stderr)
    wheels = folder / "wheels"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [*pip, "--no-deps", "--wheel-dir", wheels, ROOT, *SMALL_PACKAGES]
    if subprocess.run(command, env=environment).returncode:
        sys.exit("pip could not build the wheels")
    if not list(wheels.glob("cel-*-cp312-abi3-*.whl")):
        sys.exit(f"{pip[0]} built no wheel for the stable ABI; it must be Python 3.12 or later")

    sources = (file for pattern in SOURCES for file in (ROOT / "test").glob(pattern))
    for file in [*sources, stand_in.LIBRARY, ROOT / "LICENSE"]:
        copy = folder / file.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    shutil.copy(Path(__file__).with_name("bundle_main.py"), folder / "__main__.py")

    size = sum(file.stat().st_size for file in folder.rglob("*"))
    print(f"{folder} has {size / 1e6:.1f} MB. Copy it anywhere, and run: python3 {folder.name}")
    return int(size >= MOST_BYTES)

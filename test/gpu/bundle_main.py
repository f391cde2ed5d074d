"""A bundle's `__main__.py`. It unpacks the wheels for the length of one run of gpu-check."""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
# A benchmark that starts just before this may take two minutes more.
MINUTES = "8"

if __name__ == "__main__":
    if sys.version_info < (3, 12):
        sys.exit("This bundle needs Python 3.12 or later.")
    with tempfile.TemporaryDirectory() as packages:
        for wheel in HERE.glob("wheels/*.whl"):
            zipfile.ZipFile(wheel).extractall(packages)
        folders = [packages, *(str(HERE / "test" / name) for name in ("", "benchmarks", "python"))]
        folders += filter(None, [os.environ.get("PYTHONPATH")])
        command = [sys.executable, "-B", "-P", "-m", "gpu", "--minutes", MINUTES, *sys.argv[1:]]
        sys.exit(
            subprocess.call(command, env=os.environ | {"PYTHONPATH": os.pathsep.join(folders)})
        )

"""Starts jobs of several MPI ranks on this machine."""

import contextlib
import os
import shutil
import subprocess
from importlib.util import find_spec

import pytest

from mpirun import ENVIRONMENT
from support import ROOT

needs_mpi = pytest.mark.skipif(
    not (shutil.which("mpirun") and find_spec("mpi4py")), reason="needs mpirun and mpi4py"
)
HANG = 120  # Seconds.
# Other tests share the cores, and mpirun would pause before each signal to a failed job.
QUICK = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}


@contextlib.contextmanager
def started(command):
    folders = [ROOT / "build/python", ROOT / "test/benchmarks", ROOT / "test/python"]
    path = {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    with subprocess.Popen(
        command,
        env=os.environ | ENVIRONMENT | QUICK | path,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as job:
        try:
            yield job
        finally:
            job.terminate()  # mpirun passes this on to its ranks.


def finish(job):
    output, errors = job.communicate(timeout=HANG)
    return subprocess.CompletedProcess(job.args, job.returncode, output, errors)


def launch(command):
    with started(command) as job:
        return finish(job)

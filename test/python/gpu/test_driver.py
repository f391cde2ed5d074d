"""A GPU that is missing, old or full is an error that says so. Each case has a fresh process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import cel
from gpu import stand_in

START = """
import os, numpy as np, cel
x = cel.variable("x", 4)
f = cel.norm2(x - 1)
"""


def run(script, driver=True, **settings):
    """What it prints, and then its error."""
    body = textwrap.indent(textwrap.dedent(script), "    ")
    text = f"{START}try:\n{body}\nexcept cel.Error as cause:\n    print(cause)"
    environment = os.environ | {f"STAND_IN_{k.upper()}": str(v) for k, v in settings.items()}
    environment["PYTHONPATH"] = str(Path(cel.__file__).parents[1])
    environment["LD_LIBRARY_PATH"] = str(stand_in.LIBRARY.parent) if driver else ""
    return subprocess.check_output(
        [sys.executable, "-c", text], env=environment, text=True, timeout=120
    )


def test_no_driver():
    if "libcuda.so.1" in subprocess.check_output(["/sbin/ldconfig", "-p"], text=True):
        pytest.skip("a driver is installed")
    assert "no NVIDIA driver was found" in run("cel.compile(f, device='cuda')", driver=False)


def test_the_cpu_never_loads_the_driver():
    script = "cel.evaluate(f, x=np.ones(4)); print('libcuda' in open('/proc/self/maps').read())"
    assert run(script) == "False\n"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"init_result": 34}, "only the CUDA toolkit's stub"),
        ({"init_result": 100}, "no CUDA device was found"),
        ({"init_result": 803}, "the NVIDIA driver did not start"),
        ({"devices": 0}, "no CUDA device was found"),
        ({"devices": 1}, "there is no device cuda:1; the last is cuda:0"),
        ({"driver_version": 11040}, "too old: it supports CUDA 11.4; expected CUDA 12.0 or later"),
        ({"devices": 2, "capability": 70}, "is too old: it is sm_70; expected sm_75 or later"),
    ],
)
def test_a_device_that_cannot_be_used(settings, message):
    assert message in run("cel.minimize(f, np.zeros(4), device='cuda:1')", **settings)


def test_memory_runs_out_only_once_spare_blocks_are_freed():
    script = """
        from cel._compile.devices import read_device
        gpu, byte = read_device("cuda"), np.dtype("u1")
        gpu.empty((1 << 20,), byte)
        whole = gpu.empty((16 << 20,), byte)
        print("fits")
        gpu.empty((1 << 20,), byte)
    """
    output = run(script, memory_bytes=16 << 20)
    assert output.startswith("fits")
    assert "cannot allocate 1.0 MiB on cuda:0" in output


def test_a_forked_child_is_refused_and_the_parent_goes_on():
    script = """
        from cel._compile.devices import read_device
        array = read_device("cuda").copy(np.ones(1))
        if os.fork() == 0:
            np.asarray(array)
        os.wait()
        print(np.asarray(array))
    """
    child, parent = run(script).splitlines()
    assert "forked after its parent used it; start processes by 'spawn'" in child
    assert parent == "[1.]"

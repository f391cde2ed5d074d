"""Runs the `cel` command, and the field's programs, in an empty folder."""

import os
import shutil
import subprocess

import pytest

from cel._cli import main


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command):
    main(command.split())


def failure(command):
    with pytest.raises(SystemExit) as caught:
        run(command)
    assert "\n" not in caught.value.code
    return caught.value.code


def outside(*commands):
    for command in map(str.split, commands):
        if not shutil.which(command[0]):
            pytest.skip(f"{command[0]} is not installed")
        # BART's threads spin, which takes minutes on a busy machine.
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        subprocess.run(command, check=True, capture_output=True, env=environment)

"""The generated pages of the manual."""

import re
import subprocess
import sys

from support import ROOT


def test_the_reference_is_current():
    check = [sys.executable, ROOT / "tools/reference.py", "--check"]
    done = subprocess.run(check, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_reference_has_every_pass():
    listing = subprocess.check_output([ROOT / "build/bin/cel-opt", "--list-passes"], text=True)
    passes = re.findall(r"^  --([\w-]+)", listing.partition("Pass Pipelines")[0], re.MULTILINE)
    ours = {name for name in passes if {"cel", "plan", "avop"} & {*name.split("-")}}
    page = (ROOT / "docs/reference/passes.md").read_text()
    assert ours and ours <= {*re.findall(r"^### `-([\w-]+)`", page, re.MULTILINE)}

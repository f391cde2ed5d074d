"""The manual's page on time loops, and its two inversions."""

import re
import runpy

import pytest

from support import ROOT


def test_the_page_runs():
    page = (ROOT / "docs/time-loops.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})


@pytest.mark.parametrize(("name", "most"), [("wave_speed.py", 30), ("burgers.py", 3)])
def test_the_inversion_recovers_the_truth(name, most, capsys):
    runpy.run_path(str(ROOT / "docs/examples" / name))["main"]()
    assert float(re.search(r"(\S+)% of the error", capsys.readouterr().out)[1]) < most

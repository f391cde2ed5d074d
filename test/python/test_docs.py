"""Runs every Python block of the README and the manual. The blocks of a page are one script."""

import importlib.util
import re
import runpy

import pytest

from support import ROOT

BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
OPTIONAL = ("torch", "jax", "mpi4py")


def lacks_a_peer(code):
    imported = re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE)
    return [name for name in imported if name in OPTIONAL and not importlib.util.find_spec(name)]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_page(page, tmp_path, monkeypatch):
    text, script, missing = page.read_text(), "", []
    for block in BLOCK.finditer(text):
        missing += lacks_a_peer(block[1])
        if not lacks_a_peer(block[1]):
            # Each line keeps its number, for tracebacks.
            script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    path = tmp_path / f"{page.name}.py"
    path.write_text(script)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path))
    if missing:
        pytest.skip(f"all passed but the blocks that need {', '.join(missing)}")

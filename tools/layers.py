"""Checks that each file of the compiler includes only the layers that its own layer declares."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TREES = (ROOT / "lib", ROOT / "include/cel")


def find_faults(declarations: str) -> Iterator[str]:
    """`declarations` has a line NAME:FOLDER;FOLDER:LAYER;LAYER for each layer, lowest first."""
    owners: dict[Path, str] = {}
    below: dict[str, set[str]] = {}
    for line in declarations.splitlines():
        name, folders, layers = line.split(":")
        owners |= {tree / folder: name for tree in TREES for folder in folders.split(";")}
        below[name] = {name}.union(*(below[layer] for layer in layers.split(";") if layer))

    def owner(file: Path) -> str | None:
        return next((owners[folder] for folder in file.parents if folder in owners), None)

    for file in sorted(f for tree in TREES for f in tree.glob("*/**/*")):
        if file.suffix not in (".cpp", ".h"):
            continue
        if (own := owner(file)) is None:
            yield f"{file.relative_to(ROOT)} is in no layer"
            continue
        for header in re.findall(r'^#include "((?:cel|\.\.)/.*)"', file.read_text(), re.M):
            base = ROOT / "include" if header.startswith("cel/") else file.parent
            if (used := owner((base / header).resolve())) not in below[own]:
                yield f"{file.relative_to(ROOT)} includes {header}, but {own} is not above {used}"


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(Path(sys.argv[1]).read_text())) or None)

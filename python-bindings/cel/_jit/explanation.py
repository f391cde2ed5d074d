"""The text that `explain` gives: a line for each loop, and each statement that became loops."""

import ast

from .scope import Entry
from .source import RESULT


def describe(
    lines: list[str],
    notes: list[tuple[int, str]],
    entries: dict[ast.stmt | ast.expr, Entry],
    file: str,
) -> str:
    found: dict[int, list[str]] = {}
    for number, note in notes:
        if note not in found.setdefault(number, []):
            found[number].append(note)
    for node, (number, location, depth, is_loop) in entries.items():
        if not (is_loop or number in found):
            continue
        place = (
            f"line {location.line}" if location.file == file else f"{location.file}:{location.line}"
        )
        head = ast.unparse(node).partition(":\n")[0].replace(f"{RESULT} =", "return")
        default = "removed, as it runs at most once or has no effect"
        lines.append(
            f"{'  ' * (depth + 1)}{place}: {head}: {'; '.join(found.get(number, [default]))}"
        )
    return "\n".join(lines)

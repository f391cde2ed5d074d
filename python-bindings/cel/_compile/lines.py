"""The user's lines in a plan. The compiler sees numbers, so cached code fits a line that moved."""

import dataclasses
import itertools
import re
from pathlib import PurePath

from .._core.emit import Module

_LOCATION = re.compile(r'loc\(("([^"]*)":(\d+):\d+)\)')
_NAMES = re.compile(r"; at (#\d+(?: #\d+)*)$", re.MULTILINE)


def _numbers(module: Module) -> dict[tuple[str, int], int]:
    lines = dict.fromkeys((m[2], int(m[3])) for m in _LOCATION.finditer(module.text))
    return {line: number for number, line in enumerate(lines)}


def number_lines(module: Module) -> Module:
    """Names each location after its line."""
    numbers = _numbers(module)
    text = _LOCATION.sub(lambda m: f'loc("#{numbers[m[2], int(m[3])]}"({m[1]}))', module.text)
    return dataclasses.replace(module, text=text)


def _runs(lines: list[int]) -> str:
    groups = itertools.groupby(enumerate(lines), lambda entry: entry[1] - entry[0])
    runs = ([line for _, line in group] for _, group in groups)
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _file_name(quoted: str) -> str:
    raw = re.sub(rb"\\([0-9A-F]{2})", lambda m: bytes.fromhex(m[1].decode()), quoted.encode())
    name = PurePath(raw.decode(errors="replace")).name
    return name if name.isprintable() else repr(name)


def name_lines(plan: str, module: Module) -> str:
    """Puts files and lines for the numbers in the plan of `number_lines(module)`."""
    places = list(_numbers(module))

    def describe(match: re.Match[str]) -> str:
        chosen = sorted(places[int(name[1:])] for name in match[1].split())
        files = itertools.groupby(chosen, lambda place: place[0])
        return "; at " + " ".join(
            f"{_file_name(file)}:{_runs([line for _, line in group])}" for file, group in files
        )

    return _NAMES.sub(describe, plan)

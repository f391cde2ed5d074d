"""Attaches an expert's PDLL rules to a module. They travel in its text, and so in the cache key."""

import dataclasses
import os
import re
from collections.abc import Iterable
from typing import TypeAlias

from .._core.emit import Module, quote
from .._core.errors import error

Rules: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None


def kept(rules: Rules) -> Rules:
    """Rules that can be read twice, and pickled."""
    return (
        list(rules) if isinstance(rules, Iterable) and not isinstance(rules, str | bytes) else rules
    )


def attach(module: Module, rules: Rules) -> Module:
    if rules is None:
        return module
    several = isinstance(rules, Iterable) and not isinstance(rules, str | bytes)
    given: list[object] = list(rules) if several else [rules]  # type: ignore[arg-type]
    if not given:
        return module
    compiled = ", ".join(_compile(rule, f"rules[{i}]") for i, rule in enumerate(given))
    text = f"module attributes {{cel.rules = [{compiled}]}} {{\n{module.text}}}\n"
    return dataclasses.replace(module, text=text)


def _compile(rule: object, label: str) -> str:
    """The rule's PDL, as an MLIR string."""
    import tempfile
    from pathlib import Path

    if not isinstance(rule, str | os.PathLike):
        raise error(f"a rule is a path or PDLL text, not {type(rule).__name__}")
    if isinstance(rule, os.PathLike) or os.path.exists(rule) or not re.search(r"[;{\n]|=>", rule):
        if not os.path.isfile(rule):
            raise error(f"there is no file of rules {os.fspath(rule)!r}")
        return _compile_file(os.fspath(rule), os.fspath(rule))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rules.pdll")
        path.write_text(rule, encoding="utf-8")
        return _compile_file(str(path), label)


def _compile_file(path: str, label: str) -> str:
    from .. import _native

    literal = "".join(f"\\{byte:02X}" for byte in os.fsencode(path))
    try:
        text = _native.run_passes("", f'cel-rules{{"{literal}"}}')
        if label != path:
            names = {os.fsencode(path): label.encode()}
            text = _native.relocate(text, label.encode(), lambda file: names.get(file, file))
    except _native.Error as cause:
        raise error(str(cause).replace(path, label)) from None
    (pdl,) = _native.read_attributes(text)["cel.rules"]
    return quote(pdl)

"""Programs that are one step simpler than a failing one."""

import dataclasses

from .program import names_in

LOSS = "t999"


def candidates(program, reference):
    """Drops outputs, stops early, or replaces a line by a variable or by one of its operands."""
    lines, outputs = program.lines, program.outputs
    fields = [name for name, _ in lines if reference.is_field(name)]
    if len(outputs) > 1:
        for name in outputs:
            yield dataclasses.replace(program, outputs=[n for n in outputs if n != name])
    for name in (name for name in fields if name not in outputs):
        if program.objective:
            shorter = [
                *(line for line in lines if line[0] != LOSS),
                (LOSS, f"cel.norm2({name} - 1)"),
            ]
            yield dataclasses.replace(program, lines=shorter, outputs=[LOSS])
        else:
            yield dataclasses.replace(program, outputs=[name])
    for i, (name, text) in reversed(list(enumerate(lines))):
        if name not in fields or text.isalnum() or text.startswith(("variable", "parameter")):
            continue
        shape = reference.shape(name)
        fresh = f"variable({name!r}, array({i}, {shape}, {reference.kind(name)!r}))"
        alike = [n for n in names_in(text) if n in fields and reference.shape(n) == shape]
        for simpler in [fresh, *alike[:1]]:
            yield dataclasses.replace(program, lines=[*lines[:i], (name, simpler), *lines[i + 1 :]])


def simpler(program, reference):
    pruned = (candidate.pruned() for candidate in candidates(program, reference))
    return [p for p in pruned if p != program and "variable" in str(p)]

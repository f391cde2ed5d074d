"""A program as text, and the names that its lines see."""

import dataclasses
import re

from . import inputs

_INPUTS = ("array", "mask", "indices", "places")


def names_in(text):
    return re.findall(r"\bt\d+\b", text)


def live_lines(lines, outputs):
    live, kept = set(outputs), []
    for name, text in reversed(lines):
        if name in live:
            live.update(names_in(text))
            kept.insert(0, (name, text))
    return kept


@dataclasses.dataclass(frozen=True)
class Program:
    lines: list  # of (name, formula)
    outputs: list
    objective: bool  # whether the outputs are summed and differentiated
    single: bool
    threads: int
    cpu: str = ""

    def pruned(self):
        return dataclasses.replace(self, lines=live_lines(self.lines, self.outputs))

    def __str__(self):
        if self.objective:
            call = f"compile({' + '.join(self.outputs)}"
        else:
            call = f"evaluate([{', '.join(self.outputs)}]"
        call += f", threads={self.threads}, cpu={self.cpu!r})  # f{32 if self.single else 64}"
        lines = [f"{name} = {text}" for name, text in self.lines]
        return "\n".join(f"    {line}" for line in [*lines, call])


class Scope:
    """One side of the comparison. A subclass defines these for the lines to call:

    - `variable(name, value)` and `parameter(name, value)`;
    - `guard(condition, x)`, an `x` that matters only where the condition holds;
    - `holes(kept, data)`, data that matter only where they are kept;
    - `tolerance`, for a NUFFT whose error is below what the comparison allows.
    """

    def __init__(self, cel, np):
        self.variables = {}
        self.names = {"cel": cel, "np": np}
        self.names |= {name: getattr(inputs, name) for name in _INPUTS}
        own = ("variable", "parameter", "guard", "holes", "tolerance")
        self.names |= {name: getattr(self, name) for name in own}

    def run(self, lines):
        for name, text in lines:
            self.names[name] = eval(text, self.names)
        return self


class Reference(Scope):
    """The side that is taken to be right. It is made from the `noise` that it adds to values, as
    rounding in another order might, to tell ill-conditioned programs. A subclass also defines:

    - `is_field(name)`, `kind(name)` as "r" or "c", and `peak(name)`, the largest magnitude;
    - `results(program)`, by name, once the lines have run.
    """

    tolerance = 1e-12

    def shape(self, name):
        return self.names[name].shape

    def guard(self, condition, x):
        """A reference must not see what a branch not taken would make NaN."""
        return self.names["cel"].where(condition, x, 1.0)

    def holes(self, kept, data):
        return data

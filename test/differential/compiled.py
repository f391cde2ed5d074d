"""The side under test: a program as CEL compiles it."""

import dataclasses
import re

import numpy as np

import cel
from cel import _testing
from cel._compile.objective import Objective

from .program import Scope


class Compiled(Scope):
    def __init__(self, program, device):
        self.tolerance = 1e-5 if program.single else 1e-12
        super().__init__(cel, np)
        self.program, self.device, self.parameters = program, device, {}

    def variable(self, name, value):
        self.variables[name] = value
        dtype = ("Dd", "Ff")[self.program.single][value.dtype.kind != "c"]
        return cel.variable(name, value.shape, dtype)

    def parameter(self, name, value):
        """An objective starts with other values, and is bound to these after one call."""
        self.parameters[name] = value
        return cel.parameter(name, np.roll(value, 1) if self.program.objective else value)

    def guard(self, condition, x):
        return x

    def holes(self, kept, data):
        return np.where(kept, data, np.nan)

    def results(self):
        program = self.program
        self.run(program.lines)
        outputs = [self.names[name] for name in program.outputs]
        threads = program.threads if self.device == "cpu" else None
        options = {"device": self.device, "threads": threads, "cpu": program.cpu}
        inputs = self.variables | self.parameters
        before = {name: a.copy(order="K") for name, a in inputs.items()}
        if program.objective:
            objective = Objective(sum(outputs[1:], outputs[0]), **options)
            objective.value_and_grad(**{name: a[...] * 0.5 for name, a in self.variables.items()})
            objective.bind(**self.parameters)
            value, gradient = objective.value_and_grad(**self.variables)
            again = objective.value_and_grad(**self.variables)[1]
            assert all(again[n].tobytes() == g.tobytes() for n, g in gradient.items()), (
                "calls differ"
            )
            results = {"value": value} | gradient
        else:
            fields = _testing.evaluate(outputs, self.variables, **options)
            results = dict(zip(program.outputs, fields, strict=True))
        assert all(np.array_equal(a, before[n]) for n, a in inputs.items()), "an input changed"
        return results


def results(program, device):
    """A loop's budget may be refused, and then the least that the error names must work."""
    for _ in range(8):
        try:
            return Compiled(program, device).results()
        except cel.Error as cause:
            if not (found := re.search(r"budget of (\d+) bytes .* at least (\d+)", str(cause))):
                raise
            old, new = (f"memory={n})" for n in found.groups())
            lines = [(name, text.replace(old, new)) for name, text in program.lines]
            program = dataclasses.replace(program, lines=lines)
    return Compiled(program, device).results()

"""The reference where PyTorch is absent: CEL's interpreter.

It shares the front end and the derivative rules with the compiled code, so it checks the planner,
the generated code and the runtime. Its transforms take quadratic time.
"""

import re

import numpy as np

import cel
from cel import _testing

from .inputs import normal
from .program import Reference, live_lines


class Interpreted(Reference):
    def __init__(self, noise=0.0):
        super().__init__(cel, np)
        self.noise, self.lines = noise, []

    def run(self, lines):
        for name, text in lines:
            self.lines.append((name, text))
            try:
                super().run([(name, re.sub(r", memory=\d+", "", text))])
            except cel.Error as cause:
                if "empty" not in str(cause):
                    raise
                self.names[name] = np.empty(0)  # As NumPy would give; the generator drops it.
            if self.noise and self.is_field(name) and not text.startswith(("variable", "param")):
                # A field's values are about 3 at their largest.
                noise = normal(len(self.lines), self.shape(name), self.kind(name))
                self.names[name] += 3 * self.noise * noise
        return self

    def variable(self, name, value):
        self.variables[name] = value
        return cel.variable(name, value.shape, complex if value.dtype.kind == "c" else float)

    def parameter(self, name, value):
        return cel.parameter(name, value)

    def is_field(self, name):
        return isinstance(self.names[name], cel.Expression)

    def kind(self, name):
        return "c" if self.names[name].dtype.kind == "c" else "r"

    def variables_of(self, outputs):
        live = dict(live_lines(self.lines, outputs))
        return {name: value for name, value in self.variables.items() if name in live}

    def peak(self, name):
        return float(abs(_testing.interpret(self.names[name], **self.variables_of([name]))).max())

    def results(self, program):
        outputs = [self.names[name] for name in program.outputs]
        variables = self.variables_of(program.outputs)
        if program.objective:
            total = sum(outputs[1:], outputs[0])
            value, gradients = _testing.interpret_value_and_grad(total, **variables)
            return {"value": np.array(value), **gradients}
        return dict(zip(program.outputs, _testing.interpret(outputs, **variables), strict=True))

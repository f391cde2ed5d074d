"""The reference where PyTorch and PyWavelets are installed."""

import torch

from .oracle import Ref, oracle, tensor
from .oracle_off_grid import extended
from .program import Reference

torch.set_num_threads(1)
ORACLE = extended(oracle())


class Peers(Reference):
    def __init__(self, noise=0.0):
        super().__init__(ORACLE, ORACLE)
        self.noise = noise

    def run(self, lines):
        Ref.noise = self.noise
        return super().run(lines)

    def variable(self, name, value):
        self.variables[name] = tensor(value).requires_grad_()
        return Ref(self.variables[name])

    def parameter(self, name, value):
        return Ref(tensor(value))

    def is_field(self, name):
        return isinstance(self.names[name], Ref)

    def kind(self, name):
        return "c" if self.names[name].t.is_complex() else "r"

    def peak(self, name):
        return float(abs(self.names[name].t.numpy(force=True)).max())

    def results(self, program):
        results = {name: self.names[name].t for name in program.outputs}
        if program.objective:
            value = sum(results.values())
            xs = {name: self.variables[name] for name, _ in program.lines if name in self.variables}
            # A value may not depend on any variable, as after `x > 0`.
            total = value if value.requires_grad else value.clone().requires_grad_()
            gradients = torch.autograd.grad(total, list(xs.values()), materialize_grads=True)
            results = {"value": value, **dict(zip(xs, gradients, strict=True))}
        return {name: t.numpy(force=True) for name, t in results.items()}

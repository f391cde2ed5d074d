"""What the benchmark asks of each contender, and CEL as one of them."""

import numpy as np


def compile_fields(fields, arrays: dict[str, np.ndarray], threads: int):
    """The second half of `cel.evaluate`, as a call."""
    from cel._compile.devices import CPU
    from cel._compile.program import emit_fields, run

    module, parameters = emit_fields(fields)
    program = CPU.load(module, parameters, threads)
    used = {name: arrays[name] for name in module.variables}
    return lambda: run(module, program, module.arguments(used))


class Contender:
    """Made from (model, variables, data, threads); the constructor imports and loads.

    Working memory is counted from the constructor's return, so it includes compiling.
    """

    def compile(self) -> None:
        """Ahead-of-time work, if there is any."""

    def run(self):
        """The timed call."""
        raise NotImplementedError

    def results(self) -> dict[str, np.ndarray]:
        """Runs once, and gives "value" and each gradient in CEL's conventions."""
        value, gradients = self.run()
        return {"value": value, **gradients}


class Cel(Contender):
    def __init__(self, model, variables, data, threads):
        import cel

        self.cel, self.model, self.threads = cel, model, threads
        self.variables, self.data = variables, data

    def is_bare(self, name: str) -> bool:
        return name in ("mask", "moments")

    def expression(self):
        cel = self.cel
        fields = {name: cel.variable(name, a.shape, a.dtype) for name, a in self.variables.items()}
        for name, a in self.data.items():
            fields[name] = a if self.is_bare(name) else cel.parameter(name, a)
        return self.model(cel, **fields)

    def compile(self):
        self.objective = self.cel.compile(self.expression(), threads=self.threads)

    def run(self):
        return self.objective.value_and_grad(**self.variables)

    def plan_and_profile(self):
        return self.objective.explain(), self.objective.profile(**self.variables)

    def describe(self) -> str:
        return "\n".join(map(str, self.plan_and_profile()))


class CelUnpruned(Cel):
    """The mask is a parameter, so the planner cannot see which lines it drops."""

    def is_bare(self, name):
        return name != "mask" and super().is_bare(name)


class CelField(Cel):
    """The two halves of `cel.evaluate`, so that only the second is timed."""

    def compile(self):
        self.private = self.cel._compile.program
        self.module, parameters = self.private.emit_fields(self.expression())
        self.program = self.cel._compile.devices.CPU.load(self.module, parameters, self.threads)

    def run(self):
        arguments = self.module.arguments(self.variables)
        return self.private.run(self.module, self.program, arguments)

    def results(self):
        return {"value": self.run()[0]}

    def plan_and_profile(self):
        from cel._compile.profile import annotate

        arguments = self.module.arguments(self.variables)
        plan, timings = self.program.explain(), self.program.profile(arguments, self.run())
        return plan, annotate(timings, plan, self.threads, double=False)

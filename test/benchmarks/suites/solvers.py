"""Whole solves: phase contrast against JAX with SciPy, and the commands against BART."""

from rows import Quantity, Row, Run


def rows(quick: bool) -> list[Row]:
    small, large = (16, 32) if quick else (48, 128)
    cel = (Run("suites.solve_runs:cel_pca", (small,), cached=True),)
    jax = (Run("suites.solve_runs:jax_pca", (small,), needs=("jax", "scipy")),)
    table = [
        Row(f"solve/{name}", "JAX / CEL", Quantity(jax, key), Quantity(cel, key), True, 10)
        for name, key in (("pca", "seconds"), ("pca-1e-5", "seconds_to_target"))
    ]
    for name, tolerance in (("flow", 1e-3), ("flow-tight", 1e-4)):
        flow = Quantity((Run("suites.solve_runs:cel_flow", (large, tolerance)),))
        table.append(Row(f"solve/{name}", "seconds", flow, 1, False, 60))
    for task, least in (("l2", 6), ("wavelet", 6), ("maps", 1)):
        ours = (Run("suites.bart_runs:cel", (task, large), cached=True),)
        timed, weighed = (
            (Run("suites.bart_runs:bart", (task, large, for_memory), packages=("bart",)),)
            for for_memory in (False, True)
        )
        speed = Quantity(timed), Quantity(ours)
        table.append(Row(f"bart/{task}", "BART / CEL", *speed, True, least))
        if task != "maps":
            memory = Quantity(ours, "bytes"), Quantity(weighed, "bytes")
            table.append(Row(f"bart/{task}-memory", "CEL / BART", *memory, False, 1))
    return table

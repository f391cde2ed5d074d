"""Draws how far each row of a run is from its target."""

from pathlib import Path


def margin(record: dict) -> float:
    """Above 1 if the target is met, whichever way it points."""
    if "at_least" in record:
        return record["ratio"] / record["at_least"]
    return record["at_most"] / record["ratio"]


def draw(records: list[dict], path: Path) -> None:
    from matplotlib.figure import Figure

    margins = {record["name"]: margin(record) for record in records if record["ratio"]}
    figure = Figure((7, 1 + 0.17 * len(margins)), layout="constrained")
    axes = figure.subplots()
    colours = ["tab:blue" if value >= 1 else "tab:orange" for value in margins.values()]
    axes.barh(list(margins), [value - 1 for value in margins.values()], left=1, color=colours)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="times better than the target", ylim=(len(margins), -1))
    axes.tick_params(labelsize=8)
    figure.savefig(path)

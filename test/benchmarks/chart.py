"""Draws the results of a run."""

from pathlib import Path


def margin(record: dict) -> float:
    """Above 1 if the target is met, whichever way it points."""
    if "at_least" in record:
        return record["ratio"] / record["at_least"]
    return record["at_most"] / record["ratio"]


def draw(records: list[dict], path: Path) -> None:
    """How far each row is from its target."""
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


def draw_gallery(records: list[dict], path: Path) -> None:
    """Each model's ratio to its fastest peer, and its share of the machine's limit."""
    from matplotlib.figure import Figure

    # The summary rows repeat the models' measurements, but without the times.
    models = [m for r in records for m in r["measurements"] if {"times", "share"} <= m.keys()]
    models.sort(key=lambda m: m["amount"])
    names = [m["name"] for m in models]
    figure = Figure((8, 1.2 + 0.2 * len(models)), layout="constrained")
    ratios, shares = figure.subplots(1, 2, sharey=True)
    bars = ratios.barh(names, [m["amount"] - 1 for m in models], left=1, color="tab:gray")
    ratios.bar_label(bars, [f"{m['amount']:.1f}" for m in models], padding=2, fontsize=8)
    ratios.axvline(1, color="black", linewidth=0.8)
    ratios.set_xscale("log", base=2)
    ratios.xaxis.set_major_formatter("{x:g}")
    ratios.set_xlabel("times as fast as the fastest peer")
    for bound, colour in (("flops", "tab:blue"), ("memory", "tab:orange")):
        if bounded := {m["name"]: m["share"] for m in models if m["bound"] == bound}:
            bars = shares.barh(list(bounded), list(bounded.values()), color=colour, label=bound)
            shares.bar_label(bars, fmt="{:.0%}", padding=2, fontsize=8)
    shares.axvline(1, color="black", linewidth=0.8)
    shares.xaxis.set_major_formatter("{x:.0%}")
    shares.set(xlabel="share of the machine's limit", xlim=(0, None))
    figure.legend(title="limited by", loc="outside right upper", fontsize=8, title_fontsize=8)
    for axes in (ratios, shares):
        axes.margins(x=0.12, y=0.01)
        axes.tick_params(labelsize=8)
    figure.savefig(path)

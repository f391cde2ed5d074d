"""Times CEL beside its peers on two cores, and prints each ratio with its target."""

import argparse
import dataclasses
import json
import os
import sys
import tempfile
from pathlib import Path

from chart import draw, draw_gallery
from launcher import RunFailed, launch
from measuring import has_avx512
from rows import Quantity, Row, Run, table

UNITS = {"seconds": (1e3, "ms"), "compile_seconds": (1e3, "ms"), "bytes": (1e-6, "MB")}
UNITS["ratio"] = UNITS["other_ratio"] = (1, "times")
LINE = "{:31} {:23} {:>6} {:>7}  {:8} {}"


class Session:
    """Starts each process once, however many rows use it."""

    def __init__(self, options: argparse.Namespace, scratch: Path):
        self.options, self.scratch = options, scratch
        self.outcomes: dict[Run, dict[str, float] | RunFailed] = {}

    def wants(self, run: Run) -> bool:
        if run.contender == "HandTuned" and not has_avx512():
            return False
        return run.name.lower().startswith(self.options.only)

    def measure(self, run: Run) -> dict[str, float]:
        cold = dataclasses.replace(run, cached=False)
        if run.cached:
            self.measure(cold)
        if run not in self.outcomes:
            profile = self.options.profile and not run.cached
            try:
                self.outcomes[run] = launch(run, self.scratch / str(hash(cold)), profile)
            except RunFailed as failure:
                self.outcomes[run] = failure
        if isinstance(outcome := self.outcomes[run], RunFailed):
            raise outcome
        return outcome

    def amount(self, quantity: Quantity | float, measurements: list[dict]) -> float | None:
        """Appends what it measures; gives None if a contender was left out."""
        if not isinstance(quantity, Quantity):
            return quantity
        values = []
        for run in filter(self.wants, quantity.runs):
            values.append(self.measure(run)[quantity.key])
            found = {"name": run.name, "key": quantity.key, "amount": values[-1]}
            if len(quantity.runs) == 1 and "times" in self.measure(run):
                found["times"] = self.measure(run)["times"]
            found |= self.measure(run).get("facts", {})
            measurements.append(dataclasses.asdict(run) | found)
        complete = len(values) == len(quantity.runs)
        return quantity.scale * quantity.combine(values) if complete else None

    def evaluate(self, row: Row) -> dict:
        found = []
        record = {"name": row.name, "label": row.label, "ratio": None, "measurements": found}
        record["at_least" if row.at_least else "at_most"] = row.target
        try:
            top, bottom = self.amount(row.numerator, found), self.amount(row.denominator, found)
        except RunFailed as failure:
            return record | {"status": "failed", "error": str(failure)}
        if top is None or bottom is None:
            return record | {"status": "skipped"}
        ratio = top / bottom
        met = ratio >= row.target if row.at_least else ratio <= row.target
        status = "quick" if self.options.quick else "met" if met else "missed"
        return record | {"ratio": ratio, "status": status}


def format_row(row: Row, record: dict) -> str:
    key = row.numerator.key
    factor, unit = UNITS.get(key, (1, key))
    details = [f"{m['name']} {factor * m['amount']:.4g} {unit}" for m in record["measurements"]]
    for measurement in record["measurements"]:
        if "times" in measurement:
            details = [f"{name} {1e3 * time:.4g} ms" for name, time in measurement["times"].items()]
            if "share" in measurement:
                details.insert(0, f"{measurement['share']:.0%} of the {measurement['bound']} limit")
    ratio = "-" if record["ratio"] is None else f"{record['ratio']:.2f}"
    target = f"{'>=' if row.at_least else '<='} {row.target:g}"
    note = record.get("error", ", ".join(details))
    return LINE.format(row.name, row.label, ratio, target, record["status"], note)


def prefixes(text: str) -> tuple[str, ...]:
    return tuple(text.lower().split(","))


def main() -> int:
    names = [row.name for row in table(quick=False)]
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"rows: {', '.join(names)}")
    add = parser.add_argument
    add("names", nargs="*", help="rows, or groups such as pca and ft (default: all)")
    add("--only", type=prefixes, default="", metavar="cel,jax,...", help="contenders, by prefix")
    add("--profile", action="store_true", help="print CEL's plans and its time by kernel")
    add("--quick", action="store_true", help="use small sizes, where the targets do not apply")
    add("--json", type=Path, metavar="FILE", help="also write the results to FILE")
    add("--plot", type=Path, metavar="FILE", help="also draw each ratio beside its target")
    add("--plot-gallery", type=Path, metavar="FILE", help="draw the gallery's ratios and shares")
    options = parser.parse_args()

    def selects(name: str, row: Row) -> bool:
        return f"{row.name}/".startswith(f"{name}/")

    rows = table(options.quick)
    for name in options.names:
        if not any(selects(name, row) for row in rows):
            parser.error(f"no row is named {name!r}; the rows are {', '.join(names)}")
    rows = [r for r in rows if not options.names or any(selects(n, r) for n in options.names)]

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    print(LINE.format("row", "ratio of", "ratio", "target", "status", "measurements"), flush=True)
    records = []
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(options, Path(scratch))
        for row in rows:
            records.append(session.evaluate(row))
            print(format_row(row, records[-1]), flush=True)
    if options.json:
        options.json.write_text(json.dumps(records, indent=2) + "\n")
    if options.plot:
        draw(records, options.plot)
    if options.plot_gallery:
        draw_gallery(records, options.plot_gallery)
    return int(any(record["status"] == "failed" for record in records))


if __name__ == "__main__":
    sys.exit(main())

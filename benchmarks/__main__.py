"""`python -m benchmarks [NAME...]` prints each benchmarks/NAME.py's rows() as Markdown."""

import argparse
import os
from importlib import import_module
from pathlib import Path

from benchmarks.common import Row, benchmark_run, hardware
from ialg.model.memory import keep_freed_memory

COLUMNS = ("work", "peer", "its cost", "ours", "ratio", "target", "met")


def amount(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    if unit == "s" and 0 < value < 1:
        value, unit = value * 1000, "ms"
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def line(row: Row) -> str:
    if row.target is None:
        target = ""
    else:
        target = (
            f"under {amount(row.target, row.unit)}" if row.peer is None else f"{row.target:.3g}x"
        )
    cells = (
        row.work,
        row.peer_name,
        amount(row.peer, row.unit),
        amount(row.ours, row.unit),
        amount(row.ratio, "x").replace(" ", ""),
        target,
        {None: "", True: "yes", False: "NO"}[row.met],
    )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    files = sorted(Path(__file__).parent.glob("*.py"))
    known = [file.stem for file in files if "\ndef rows(" in file.read_text("utf-8")]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}")
    parser.add_argument("--run", default=benchmark_run(), help="the run to measure on")
    asked = parser.parse_args()
    if strays := set(asked.names) - set(known):
        parser.error(f"no benchmark named {min(strays)}. Choose from: {', '.join(known)}")
    os.environ["IALG_BENCHMARK_RUN"] = asked.run

    keep_freed_memory()  # as the commands do. The peers gain by it too
    print(hardware())
    for name in asked.names or known:
        print(f"\n## {name}\n\n| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|", flush=True)
        for row in import_module(f"benchmarks.{name}").rows():
            print(line(row), flush=True)


if __name__ == "__main__":
    main()

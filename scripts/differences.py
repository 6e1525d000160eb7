"""Which difference from the paper makes a claim fail? Train with and without it, and test again.

    python scripts/differences.py OUT [NAME[:SEED]]...

Each variant is a longer `quick` with one change. Its report goes to OUT/NAME-SEED.json.
With no names, this prints a table of those: each seed's figure, in bold where its claim holds.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import ialg

BASE = ["steps=600", "stages.3.lengths=[20]", "tracking.every=60", "tracking.sequences=32"]
VARIANTS = {
    "base": [],
    "skip-dropout": ["locality.skip_dropout=0.2"],
    "withheld": ["task.withhold_zero=true", "symmetric=true"],
}
CLAIMS = (
    *("commute", "identity", "cancel", "zero-identity"),
    *("copy-head", "copy-commutative", "copy-misled"),
    *("query-promotion", "identity-demotion", "steering", "false-identity"),
)


def train_and_report(name: str, seed: int, out: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run = ialg.train("quick", Path(folder, name), settings=BASE + VARIANTS[name], seed=seed)
        ialg.save(ialg.measure("report", run, only=CLAIMS, size=0.5), out / f"{name}-{seed}.json")


def figure(row: dict[str, Any]) -> str:
    return f"**{row['measured']:z.2f}**" if row["holds"] else f"{row['measured']:z.2f}"


def print_table(out: Path) -> None:
    print("| variant |", " | ".join(CLAIMS), "|")
    for name in VARIANTS:
        paths = sorted(out.glob(f"{name}-*.json"))
        rows = [row for path in paths for row in json.loads(path.read_text())["findings"]]
        cells = []
        for claim in CLAIMS:
            tested = [row for row in rows if row["id"] == claim and row["holds"] is not None]
            cells.append(", ".join(map(figure, tested)))
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    results, *asked = sys.argv[1:]
    Path(results).mkdir(parents=True, exist_ok=True)
    for variant, _, number in (one.partition(":") for one in asked):
        train_and_report(variant, int(number or 0), Path(results))
    if not asked:
        print_table(Path(results))

"""Which difference from the paper makes a claim fail? Train without it, and test the claim again.

    python scripts/differences.py OUT [NAME[:SEED]]...

Each variant is a short `demo` with some of its departures from the paper undone. Its report goes to
OUT/NAME-SEED.json. With no names, this prints the reports in OUT as a table.
"""

import json
import sys
import tempfile
from pathlib import Path

import ialg

SHORT = ["steps=3000", "stages.4.lengths=[20,50]", "task.withhold_zero=true", "tracking.every=300"]
NO_SWAPPED = [f"stages.{stage}.data.swapped=0" for stage in (2, 3, 4)]
NO_DROPOUT = ["locality.skip_dropout=0"]
UNPLACED = [*NO_DROPOUT, "locality.toll=0", "optimiser.last_gain=1"]
TIED = ["model.tied=true"]
PLAIN = [*NO_SWAPPED, *UNPLACED, *TIED]


def papers_block(width: int) -> list[str]:
    """The paper's architecture, with its heads of 128 dimensions."""
    sizes = f"width={width}", f"heads={width // 128}", f"mlp_width={4 * width}", "rotary_dims=128"
    rest = "activation=gelu", "rotary_base=10000", "biases=all", "norm_gains=true", "tied=true"
    return [f"model.{setting}" for setting in (*sizes, *rest)]


VARIANTS = {
    "short": [],
    "no-swapped": NO_SWAPPED,
    "no-dropout": NO_DROPOUT,
    "tied": TIED,
    "unplaced": UNPLACED,
    "plain": PLAIN,
    "last-retrieves": [*NO_SWAPPED, *NO_DROPOUT, *TIED, "locality.free_layers=1"],
    "wide": [*NO_SWAPPED, *papers_block(512), "model.rotary_dims=48"],
    "plain-wide": [*PLAIN, *papers_block(512), "model.rotary_dims=48"],
    "plain-paper": [*PLAIN, *papers_block(1024), "optimiser.matrix_rate=0.005"],
}
CLAIMS = (
    *("commute", "identity", "cancel", "zero-identity"),
    *("copy-head", "copy-commutative", "copy-attention", "copy-misled"),
    *("query-promotion", "identity-demotion", "steering", "false-identity", "steering-any-layer"),
)


def train_and_report(name: str, seed: int, out: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run = ialg.train("demo", Path(folder, name), settings=SHORT + VARIANTS[name], seed=seed)
        ialg.save(ialg.measure("report", run, only=CLAIMS), out / f"{name}-{seed}.json")


def print_table(out: Path) -> None:
    print("| run |", " | ".join(CLAIMS), "|")
    for path in sorted(out.glob("*.json")):
        rows = {row["id"]: row for row in json.loads(path.read_text())["findings"]}
        cells = (
            f"**{rows[id]['measured']:z.2f}**"
            if rows[id]["holds"]
            else f"{rows[id]['measured']:z.2f}"
            for id in CLAIMS
        )
        print(f"| {path.stem} |", " | ".join(cells), "|")


if __name__ == "__main__":
    results, *asked = sys.argv[1:]
    Path(results).mkdir(parents=True, exist_ok=True)
    for variant, _, number in (one.partition(":") for one in asked):
        train_and_report(variant, int(number or 0), Path(results))
    if not asked:
        print_table(Path(results))

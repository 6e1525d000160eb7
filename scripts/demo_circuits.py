"""Draw docs/images/circuit-*.svg, the circuits of `demo`, and print their figures.

`python -m scripts.demo_circuits [PAIRS...]`.
"""

import sys
from pathlib import Path

import ialg
from ialg import exports
from ialg.views import View

OUT = Path(__file__).parents[1] / "docs" / "images"

if __name__ == "__main__":
    for pairs in sys.argv[1:] or ("copy", "commute", "identity", "cancel"):
        pruned = ialg.measure("circuit", "demo", pairs=pairs, prune=True, edges=36, by="roles")
        view = pruned.view()
        exports.save(View(pairs, view.measured_on, view.panels[:1]), OUT / f"circuit-{pairs}.svg")
        print(pruned, ialg.measure("circuit", "demo", pairs=pairs), sep="\n", flush=True)

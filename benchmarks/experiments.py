"""Every experiment from Python, on few sequences and on ten times as many."""

import os
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory
from unittest.mock import patch

import ialg
from benchmarks.common import Row, benchmark_run, best_of
from ialg.experiments import EXPERIMENTS

FEW = 16
GROWTH = 1 / 12  # ten times the sequences may take twelve times as long


def rows() -> Iterator[Row]:
    runs = [ialg.open_run(name) for name in (benchmark_run(), "induction")]
    with TemporaryDirectory() as home, patch.dict(os.environ, IALG_HOME=home):  # no saved fits
        for run in runs:
            ialg.measure("eval", run, n=1)
        for seed, (name, kind) in enumerate(EXPERIMENTS.items()):
            run = next((run for run in runs if kind.applies_to(run.config.task_name)), None)
            if run is None or "n" not in kind.__struct_fields__:
                continue
            own = {"seed": seed} if "seed" in kind.__struct_fields__ else {}  # so none is cached
            sizes = (partial(ialg.measure, name, run, n=n, **own) for n in (FEW, 10 * FEW))
            few, many = best_of(*sizes, rounds=1)
            yield Row(f"`{name}` on {run.name}, n={10 * FEW}", many, few, f"n={FEW}", GROWTH)

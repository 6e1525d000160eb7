"""Pretrained models and series of them, at the usual size and at ten times it.

The first time, it downloads a small model. No result is cached.
"""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ialg
from benchmarks.common import Row, best_of
from ialg.pretrained.hub import open_pretrained
from ialg.pretrained.store import Revision
from ialg.runs.summary import summarise

SMALL = "EleutherAI/pythia-14m"
NAMES = ("Mary", "John", "Laura", "Martin", "Kevin", "Sarah", "David", "Anna", "Paul", "Alice")
PLACES = ("park", "school", "station", "big store", "old office", "very old church", "sea", "bank")


def series(folder: Path, checkpoints: int) -> Iterator[Row]:
    """Links to one model's files, each of which is read and checked as if it were new."""
    log = [{"step": step, "loss": 1 / step} for step in range(1, 100 * checkpoints + 1)]
    for step in range(1, checkpoints + 1):
        (saved := folder / f"checkpoint-{100 * step}").mkdir(parents=True)
        for file in Revision(SMALL).weights().iterdir():
            (saved / file.name).symlink_to(file)
    (saved / "trainer_state.json").write_text(json.dumps({"log_history": log}))
    what = f"{checkpoints} checkpoints of {SMALL}"
    yield Row(f"info on {what}", best_of(partial(summarise, folder))[0])
    history = partial(ialg.measure, "heads-history", folder, checkpoints=checkpoints)
    yield Row(f"prefix matching through {what}", best_of(history, rounds=1)[0])


def own_prompts(file: Path, n: int) -> Iterator[Row]:
    rng, lines = np.random.default_rng(0), []
    for _ in range(n):
        a, b = rng.choice(NAMES, 2, replace=False)
        text = f"When {a} and {b} went to the {rng.choice(PLACES)}, {{}} gave a book to"
        pair = {"base": text.format(b), "source": text.format(a), "first": a < b}
        lines.append(json.dumps(pair | {"answer": f" {a}", "source_answer": f" {b}"}))
    file.write_text("\n".join(lines))
    loaded = open_pretrained(SMALL)
    loaded.model.key = ""
    experiments: dict[str, dict[str, Any]] = {
        "eval": {"file": file},
        "patch": {"pairs": file},
        "circuit": {"pairs": file, "method": "integrated"},
        "subspace": {"pairs": file},
        "probe": {"file": file, "label": "first"},
    }
    for name, options in experiments.items():
        (seconds,) = best_of(partial(ialg.measure, name, loaded, **options), rounds=1)
        yield Row(f"{name} on {n} of one's own prompts, {SMALL}", seconds)


def rows() -> Iterator[Row]:
    open_pretrained(SMALL)
    with tempfile.TemporaryDirectory() as scratch:
        for checkpoints in (10, 100):
            yield from series(Path(scratch, str(checkpoints)), checkpoints)
        for n in (64, 640):
            yield from own_prompts(Path(scratch, "pairs.jsonl"), n)

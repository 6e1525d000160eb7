"""Pretrained models and series of them, at the usual size and at ten times it.

The first time, it downloads three small models. No result is cached.
"""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformer_lens.model_bridge import TransformerBridge

import ialg
from benchmarks.common import Row, best_of
from ialg.pretrained.hub import open_pretrained
from ialg.pretrained.store import Revision
from ialg.probes import patterns
from ialg.probes.engine.attending import pattern_sites
from ialg.probes.heads import Heads, measure_heads
from ialg.probes.trials import repeats
from ialg.runs.summary import summarise
from ialg.task import Floats, silent

SMALL = "EleutherAI/pythia-14m"
STYLES = {"NeoX": "EleutherAI/pythia-70m", "Llama": "HuggingFaceTB/SmolLM2-135M-Instruct"}
NAMES = ("Mary", "John", "Laura", "Martin", "Kevin", "Sarah", "David", "Anna", "Paul", "Alice")
PLACES = ("park", "school", "station", "big store", "old office", "very old church", "sea", "bank")


def prefix_matching(style: str, n: int = 16) -> Iterator[Row]:
    loaded = open_pretrained(STYLES[style], device="cpu")
    loaded.model.key = ""
    peer = TransformerBridge.boot_transformers(STYLES[style], device="cpu", dtype=torch.float32)
    drawn, sites = repeats(loaded, n, None, 0).tokens, pattern_sites(loaded.model)

    def ours() -> Floats:
        return measure_heads(loaded, Heads(score="prefix-matching", n=n), silent).scores

    @torch.no_grad()
    def theirs(**options: int) -> Floats:
        targets = torch.tensor(patterns.prefix_matching(drawn)).float()
        targets /= targets.any(2).sum(1)[:, None, None] * n
        _, cache = peer.run_with_cache(torch.tensor(drawn).long(), names_filter=sites, **options)
        return np.array([torch.einsum("shqk,sqk->h", cache[site], targets) for site in sites])

    stopped = partial(theirs, stop_at_layer=len(sites))
    for scores in (theirs, stopped):
        np.testing.assert_allclose(ours(), scores(), atol=2e-3)
    own, batched, tuned = best_of(ours, theirs, stopped, rounds=3)
    work = f"prefix matching, every head of {loaded.name} ({style}), {n} sequences of 64 tokens"
    yield Row(work, own, batched, "TransformerLens, one batch, caching patterns alone", target=2)
    yield Row(work, own, tuned, "the same, stopped before the unembedding")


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
    for style in STYLES:
        yield from prefix_matching(style)
    open_pretrained(SMALL)
    with tempfile.TemporaryDirectory() as scratch:
        for checkpoints in (10, 100):
            yield from series(Path(scratch, str(checkpoints)), checkpoints)
        for n in (64, 640):
            yield from own_prompts(Path(scratch, "pairs.jsonl"), n)

"""Prefix matching for every head, beside TransformerLens's `head_detector`, on the same tokens.

No result is cached. GPT-2 is measured if it has been downloaded.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformer_lens.head_detector import detect_head
from transformer_lens.model_bridge import TransformerBridge

from benchmarks.common import Row, best_of
from ialg.experiments import make_request, measure
from ialg.model.lens import to_transformer_lens
from ialg.opening import open_model
from ialg.pretrained.hub import Absent, open_pretrained
from ialg.probes.engine.attending import pattern_sites
from ialg.probes.loaded import LoadedModel
from ialg.probes.trials import repeats
from ialg.runs.weights import load_model
from ialg.task import Floats
from ialg.training.loop import train
from ialg.training.recipes import make_config

GPT2 = "openai-community/gpt2"
TOLERANCE = 1e-4


def scoring(loaded: LoadedModel, peer: Any, n: int) -> Iterator[Row]:
    loaded.model.key = ""
    request = make_request("heads", {"score": "prefix-matching", "n": n})
    drawn = repeats(loaded, n, None, request.seed).tokens
    tokens = torch.tensor(drawn).long()
    # head_detector reads text, so a row's number stands for it, and no time goes to tokenising.
    peer.to_tokens = lambda row, **_: tokens[int(row)][None]
    # It divides by all queries, and we by those that have an earlier occurrence.
    scale = np.array([len(row) / (len(row) - len(set(row))) for row in drawn])[:, None, None]

    def ours() -> Floats:
        return measure(loaded, None, request).scores

    @torch.no_grad()
    def detector(caches: list[Any]) -> Floats:
        found = [detect_head(peer, str(i), "induction_head", cache=c) for i, c in enumerate(caches)]
        return np.asarray((torch.stack(found).numpy() * scale).mean(0))

    def plain() -> Floats:
        return detector([None] * n)

    @torch.no_grad()
    def batched() -> Floats:
        sites = pattern_sites(loaded.model)
        caches = [peer.run_with_cache(part, names_filter=sites)[1] for part in tokens.split(16)]
        each = [c.apply_slice_to_batch_dim(i) for c in caches for i in range(len(c[sites[0]]))]
        return detector(each)

    for theirs in (plain, batched):
        np.testing.assert_allclose(ours(), theirs(), atol=TOLERANCE)
    own, usual, tuned = best_of(ours, plain, batched, rounds=3)
    work = f"prefix matching, every head of {loaded.name}, {n} sequences of {len(drawn[0])} tokens"
    yield Row(work, own, usual, "TransformerLens head_detector", target=2)
    yield Row(work, own, tuned, "head_detector, given a batched cache of patterns alone")


def training() -> Row:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        run = train(make_config("induction"), Path(folder, "induction"))
        seconds = time.perf_counter() - start
        assert run.metrics().curve("prefix_matching")[1][-1] > 0.6
    return Row("train the induction preset through its phase change", seconds, target=120)


def rows() -> Iterator[Row]:
    small = open_model("induction")
    yield from scoring(small, to_transformer_lens(load_model(small.its_run())), 256)
    try:
        large = open_pretrained(GPT2, download=False)
    except Absent as error:
        print(f"{error} Run `ialg heads --model {GPT2}` once to time it.", file=sys.stderr)
    else:
        yield from scoring(large, TransformerBridge.boot_transformers(GPT2, device="cpu"), 16)
    yield training()

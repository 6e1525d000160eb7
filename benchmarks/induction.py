"""Prefix matching for every head, beside TransformerLens on the same weights and tokens.

No result is cached. A pretrained model is measured if it has been downloaded.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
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
from ialg.probes import patterns
from ialg.probes.engine.attending import pattern_sites
from ialg.probes.loaded import LoadedModel
from ialg.probes.trials import repeats
from ialg.runs.weights import load_model
from ialg.task import Floats
from ialg.training.loop import train
from ialg.training.recipes import make_config

PRETRAINED = (
    "EleutherAI/pythia-70m",  # NeoX's layout
    "HuggingFaceTB/SmolLM2-135M-Instruct",  # Llama's, with shared keys and values
    "openai-community/gpt2",
)
TOLERANCE = 2e-3  # Pythia's large activations round differently in each library
_BATCH = 16


def scoring(
    loaded: LoadedModel, peer: Any, n: int, clock: Callable[[], float] = time.perf_counter
) -> Iterator[Row]:
    loaded.model.key = ""
    request = make_request("heads", {"score": "prefix-matching", "n": n})
    drawn, sites = repeats(loaded, n, None, request.seed).tokens, pattern_sites(loaded.model)
    tokens = torch.tensor(drawn).long()
    # head_detector reads text, so a row's number stands for it, and no time goes to tokenising.
    peer.to_tokens = lambda row, **_: tokens[int(row)][None]
    # It divides by all queries, and we by those that have an earlier occurrence.
    scale = np.array([len(row) / (len(row) - len(set(row))) for row in drawn])[:, None, None]

    def ours() -> Floats:
        return measure(loaded, None, request).scores

    @torch.no_grad()
    def detector() -> Floats:
        caches = [peer.run_with_cache(part, names_filter=sites)[1] for part in tokens.split(_BATCH)]
        each = [c.apply_slice_to_batch_dim(i) for c in caches for i in range(len(c[sites[0]]))]
        found = [detect_head(peer, str(i), "induction_head", cache=c) for i, c in enumerate(each)]
        return np.asarray((torch.stack(found).numpy() * scale).mean(0))

    @torch.no_grad()
    def by_hand() -> Floats:
        found = []
        for part in tokens.split(_BATCH):
            _, cache = peer.run_with_cache(part, names_filter=sites, stop_at_layer=len(sites))
            mask = (
                torch.tensor(patterns.prefix_matching(part.numpy())).flatten(1)[..., None].float()
            )
            found.append(
                torch.stack([(cache[site].flatten(2) @ mask)[..., 0] for site in sites], 1)
            )
        return np.asarray((torch.cat(found).numpy() * scale / tokens.shape[1]).mean(0))

    for theirs in (detector, by_hand):
        np.testing.assert_allclose(ours(), theirs(), atol=TOLERANCE)
    own, batched, tuned = best_of(ours, detector, by_hand, rounds=3, clock=clock)
    work = f"prefix matching, every head of {loaded.name}, {n} sequences of {len(drawn[0])} tokens"
    yield Row(
        work, own, tuned, "TransformerLens, batched, scored by hand, without logits", target=2
    )
    yield Row(work, own, batched, "its head_detector, given a batched cache of patterns", target=2)


def training(preset: str) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        run = train(make_config(preset), Path(folder, preset))
        seconds = time.perf_counter() - start
        assert run.metrics().curve("prefix_matching")[1][-1] > 0.6
    return Row(f"train the {preset} preset through its phase change", seconds, target=120)


def rows() -> Iterator[Row]:
    small = open_model("induction", device="cpu")
    yield from scoring(small, to_transformer_lens(load_model(small.its_run())), 256)
    for name in PRETRAINED:
        try:
            large = open_pretrained(name, device="cpu", download=False)
        except Absent as error:
            print(f"{error} Run `ialg heads --model {name}` once to time it.", file=sys.stderr)
            continue
        peer = TransformerBridge.boot_transformers(name, device="cpu", dtype=torch.float32)
        yield from scoring(large, peer, _BATCH)
    yield from map(training, ("induction", "text"))

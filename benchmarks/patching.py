"""`patch` beside TransformerLens's own model, on the same weights and pairs, with equal effects.

No result is cached. The peer runs at the batch size that is fastest for it. Its neuron loop and its
`attribution_patch` cost the same for each neuron or pair, so they are timed on a few and scaled.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformer_lens import patching
from transformer_lens.tools.analysis.attribution_patching import attribution_patch

from benchmarks.common import Row, benchmark_run, best_of, timed
from benchmarks.probes import LOOP, Peer, as_tensor
from ialg import evaluate, measure
from ialg.opening import open_model
from ialg.probes.engine.interventions import ablate
from ialg.probes.engine.native import Native
from ialg.probes.loaded import LoadedModel
from ialg.task import Pairs

PAIRS, FACTS = 64, 20
PEER_NEURONS, PEER_PAIRS = 16, 16
# Each site, beside the head or MLP that is nearest to it.
SITES = {
    "1.0": ("1.0.q", "1.0.k", "1.0.v", "1.0.pattern", "attn.1", "resid.1"),
    "mlp.1": ("mlp.1.17",),
}


def _ours(loaded: LoadedModel, name: str, **options: Any) -> tuple[float, dict[str, float]]:
    job = partial(measure, "patch", loaded, pairs=name, n=PAIRS, facts=FACTS, **options)
    seconds, result = timed(job)
    effects = {effect.part: effect.effect for effect in result.effects}
    return min(seconds, *best_of(job, rounds=2)), effects


def _logit_diff(pairs: Pairs, logits: Tensor) -> Tensor:
    rows = np.arange(len(pairs))
    return (logits[rows, -1, pairs.base.answers] - logits[rows, -1, pairs.source.answers]).sum()


def _batches(peer: Peer, pairs: Pairs, ending: str) -> Iterator[tuple[Tensor, Any, Any]]:
    """Each one's bases, its sources' activations, and its share of the mean effect."""
    for start in range(0, len(pairs), peer.size):
        some = pairs[start : start + peer.size]
        base, source = as_tensor(some.base.tokens), as_tensor(some.source.tokens)
        _, cache = peer.model.run_with_cache(source, names_filter=lambda s: s.endswith(ending))
        intact = _logit_diff(some, peer.model(base))
        yield base, cache, lambda x, some=some, at=intact: (_logit_diff(some, x) - at) / len(pairs)


@torch.no_grad()
def _positions(loaded: LoadedModel, peer: Peer) -> Iterator[Row]:
    def theirs() -> Tensor:
        batches = _batches(peer, loaded.task.pairs("verbatim", PAIRS, FACTS, 0), "resid_pre")
        return sum(patching.get_act_patch_resid_pre(peer.model, *batch) for batch in batches)

    (seconds, effects), (peers, wanted) = _ours(loaded, "verbatim", over="positions"), timed(theirs)
    np.testing.assert_allclose(list(effects.values()), wanted.flatten(), atol=1e-3)
    work = f"patch each layer at each position, {PAIRS} unrelated pairs of {FACTS} facts"
    yield Row(work, seconds, peers, "TransformerLens patching", 10)
    seconds, _ = _ours(loaded, "copy", over="positions")
    yield Row("the same, on minimal pairs", seconds, peers, "TransformerLens patching", 10)


@torch.no_grad()
def _neurons(loaded: LoadedModel, peer: Peer) -> Row:
    seconds, effects = _ours(loaded, "verbatim", over="neurons", at="-1")
    pairs = loaded.task.pairs("verbatim", PAIRS, FACTS, 0)
    batches = list(_batches(peer, pairs, "mlp.out.hook_in"))
    largest = sorted(effects, key=lambda part: -abs(effects[part]))[:PEER_NEURONS]

    def theirs(part: str) -> float:
        layer, neuron = map(int, part.removesuffix("@-1").split(".")[1:])
        site, total = f"blocks.{layer}.mlp.out.hook_in", 0.0
        for base, cache, metric in batches:

            def put(x: Tensor, hook: Any, source: Tensor = cache[site]) -> Tensor:
                x[:, -1, neuron] = source[:, -1, neuron]
                return x

            total += float(metric(peer.model.run_with_hooks(base, fwd_hooks=[(site, put)])))
        return total

    peers, wanted = timed(lambda: list(map(theirs, largest)))
    np.testing.assert_allclose([effects[part] for part in largest], wanted, atol=1e-3)
    work = f"patch each of {len(effects):,} neurons at the last position"
    return Row(work, seconds, peers * len(effects) / len(largest), LOOP, 100)


def _gradients(loaded: LoadedModel, peer: Peer) -> Iterator[Row]:
    options = {"over": "all", "method": "attribution", "check": 0}
    pairs, wanted = loaded.task.pairs("verbatim", PAIRS, FACTS, 0)[:PEER_PAIRS], Counter()

    def theirs() -> None:
        for pair in (pairs[i : i + 1] for i in range(len(pairs))):
            source, base = as_tensor(pair.source.tokens), as_tensor(pair.base.tokens)
            found = attribution_patch(peer.model, source, base, partial(_logit_diff, pair))
            for node, score in found.node_scores.items():
                if node.head is not None:
                    wanted[f"{node.layer}.{node.head}"] += score / len(pairs)

    peer.model.embed.requires_grad_()  # the least that gives it gradients
    peers, _ = timed(theirs)
    found = {e.part: e.effect for e in measure("patch", loaded, pairs=pairs, **options).effects}
    np.testing.assert_allclose([found[head] for head in wanted], list(wanted.values()), atol=1e-3)
    seconds, _ = _ours(loaded, "verbatim", **options)
    work, name = "estimate every head, MLP and neuron by gradients", "attribution_patch, no neurons"
    yield Row(work, seconds, peers * PAIRS / len(pairs), name, 10)
    tokens = loaded.task.pairs("verbatim", PAIRS, FACTS, 0).base.tokens
    with torch.no_grad():
        whole = partial(_whole_passes, loaded.model, tokens)
        passes = best_of(partial(peer.forward, tokens), whole)
    yield Row(
        "the same, in TransformerLens's forward passes", seconds / passes[0], target=4, unit=""
    )
    yield Row("the same, in our own forward passes", seconds / passes[1], target=4, unit="")


def _whole_passes(model: Any, tokens: Any) -> None:
    for batch in torch.split(as_tensor(tokens), model.chunk_tokens // tokens.shape[1]):
        model.module(batch)


def _cliffs(loaded: LoadedModel) -> Row:
    batch, ratios = loaded.task.test_set("copy", 256, FACTS, 0), {}
    for nearest, sites in SITES.items():
        jobs = (partial(evaluate, loaded, batch, ablate(site)) for site in (nearest, *sites))
        usual, *others = best_of(*jobs, rounds=3)
        ratios |= {site: seconds / usual for site, seconds in zip(sites, others, strict=True)}
    worst = max(ratios, key=ratios.__getitem__)
    work = f"ablate the slowest site, {worst}, against its head or MLP"
    return Row(work, ratios[worst], target=2, unit="x")


def rows() -> Iterator[Row]:
    loaded = open_model(benchmark_run(), device="cpu")
    assert isinstance(loaded.model, Native)
    loaded = replace(loaded, model=(model := Native(loaded.model.module)))
    peer = Peer(model, loaded.task.test_set("copy", PAIRS, FACTS, 0).tokens)
    yield from _gradients(loaded, peer)
    yield _neurons(loaded, peer)
    yield _cliffs(loaded)
    yield from _positions(loaded, peer)

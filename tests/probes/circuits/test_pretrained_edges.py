"""Edges in Hugging Face models, beside TransformerLens's own tools and beside theorems."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
from transformer_lens.model_bridge import TransformerBridge
from transformer_lens.patching import get_act_patch_direct_path
from transformer_lens.tools.analysis import attribution_patching as theirs

from benchmarks.circuits import GPT2, for_peer, indirect_objects, our_edge
from ialg import InputError, measure
from ialg.pretrained.hub import open_pretrained
from ialg.probes.circuits.contrast import Comparison
from ialg.probes.circuits.faithfulness import Faithfulness
from ialg.probes.circuits.scores import estimate_edges, patch_edges
from ialg.probes.engine.graph import Edge, parse_edge
from ialg.probes.engine.metrics import metric
from ialg.task import Batch, Pairs, silent
from tests.pretrained.folders import write_model

PAIR = Pairs(
    Batch("", "", np.array([[3, 14, 15, 92]]), np.array([6]), np.zeros(1)),
    Batch("", "", np.array([[3, 27, 18, 92]]), np.array([8]), np.zeros(1)),
    np.array([8]),
)
BASE, SOURCE, logit_diff = for_peer(PAIR)


def compared(folder):
    return Comparison(open_pretrained(str(folder)).model, [PAIR], metric("logit-diff"))


@pytest.fixture(scope="module", params=["gpt2", "neox"])
def both(request, tmp_path_factory):
    folder = write_model(tmp_path_factory.mktemp("model"), request.param)
    return compared(folder), TransformerBridge.boot_transformers(folder, device="cpu").eval()


@pytest.mark.parametrize("route", "qkv")
@torch.no_grad()
def test_exact_edges_agree_with_its_path_patching(both, route):
    ours, peer = both
    caches = [peer.run_with_cache(tokens)[1] for tokens in (SOURCE, BASE)]
    patched = get_act_patch_direct_path(peer, BASE, *caches, logit_diff, 0, 1, route, False)
    wanted = (patched[1:] - logit_diff(peer(BASE))).flatten()
    edges = [Edge("0.1", f"{layer}.{head}", route.upper()) for layer in (1, 2) for head in range(4)]
    found = patch_edges(ours, edges, silent).means
    np.testing.assert_allclose([found[ours.graph.index(e)] for e in edges], wanted, atol=2e-5)
    assert wanted.abs().max() > 1e-3


def test_attribution_and_faithfulness_agree_with_its_own(both):
    (ours, peer), config = both, theirs.EdgeAttributionConfig(granularity="edge")
    # It takes the gradient on its `corrupt` run, and has an edge for each position.
    by_position = theirs.attribution_patch(peer, SOURCE, BASE, logit_diff, config).edge_scores
    summed = Counter()
    for ends, score in by_position.items():
        summed[ours.graph.index(our_edge(*ends))] += score
    found = estimate_edges(ours, None, silent)[0].means
    assert len(summed) == len(ours.graph)
    np.testing.assert_allclose([found[at] for at in summed], list(summed.values()), atol=1e-4)

    circuit = ours.graph.every & (np.random.default_rng(0).random(ours.graph.every.shape) < 0.8)
    kept = [ends for ends in by_position if circuit[ours.graph.index(our_edge(*ends))]]
    wanted = theirs.faithfulness(peer, BASE, SOURCE, logit_diff, kept).recovered
    assert Faithfulness(ours).of([circuit])[0].value == pytest.approx(wanted, abs=1e-3)
    assert min(abs(wanted), abs(wanted - 1)) > 0.02


@pytest.mark.parametrize("layout", ["llama", "llama3", "qwen3", "cohere"])
def test_with_shared_keys_and_values_the_three_methods_fit_together(layout, tmp_path):
    ours = compared(write_model(tmp_path, layout))
    graph, (base, source) = ours.graph, ours.ends(silent)[:, 0]
    edges = [*map(parse_edge, ("embed->0.1.k", "0.2->1.3.v", "mlp.0->2.0.q", "0.0->mlp.1"))]
    circuits = [graph.every & ~graph.mask([edge]) for edge in edges]
    cut = ours.by_pair(lambda c, _: c.keeping([*circuits, graph.mask([])], silent), silent)[0]
    exact = patch_edges(ours, edges, silent).means
    np.testing.assert_allclose([exact[graph.index(e)] for e in edges], cut[:4] - base, atol=1e-4)
    assert cut[4] == pytest.approx(source, abs=1e-4)

    def slopes(contrast, _):
        near = {site: contrast.base[site].lerp(x, 3e-3) for site, x in contrast.source.items()}
        contrast.source = near
        return contrast.exact(edges, silent) / 3e-3

    attributed = [estimate_edges(ours, None, silent)[0].means[graph.index(e)] for e in edges]
    np.testing.assert_allclose(
        attributed, compared(tmp_path).by_pair(slopes, silent)[0], 0.02, 2e-3
    )

    # The gradient theorem: integrated along the path, the embedding's edges add up to the gap.
    integrated = estimate_edges(ours, 24, silent)[0].means[:, 0].sum()
    ends = (estimate_edges(ours, steps, silent)[0].means[:, 0].sum() for steps in (None, 1))
    trapezoid = integrated + (next(ends) - next(ends)) / 48
    assert trapezoid == pytest.approx(source - base, rel=0.03)


def test_a_model_whose_stream_is_no_sum_of_heads_is_refused(tmp_path):
    with pytest.raises(InputError, match="This model"):
        measure("circuit", model=write_model(tmp_path, "gemma2"), n=2, facts=16)


@pytest.mark.download
def test_gpt2_has_the_published_circuit_for_indirect_objects(tmp_path):
    file = tmp_path / "pairs.jsonl"
    file.write_text("".join(json.dumps(pair) + "\n" for pair in indirect_objects(16)))
    found = measure("circuit", model=GPT2, pairs=str(file), edges=100, faithfulness=False)
    shares = {str(e.edge): found.share(e.effect) for e in found.edges}
    assert min(shares[f"{head}->logits"] for head in ("9.9", "9.6", "10.0")) > 0.05
    assert max(shares[f"{head}->logits"] for head in ("10.7", "11.10")) < -0.05
    assert {"8.6->9.9.q", "8.10->9.9.q", "5.5->8.6.v"} <= set(shares)
    labels = [found.labels[head] for head in ("3.0", "5.5", "9.9")]
    assert labels == ["duplicate token", "induction", "answer token"]

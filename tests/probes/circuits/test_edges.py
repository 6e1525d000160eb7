"""Cut edges, and their scores, against a plain version that adds up every input term by term."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ialg
from ialg import InputError
from ialg.probes.circuits.contrast import Comparison
from ialg.probes.circuits.scores import estimate_edges
from ialg.probes.engine.graph import Edge, Graph, parse_edge
from ialg.probes.engine.metrics import metric
from ialg.probes.engine.native import Native
from ialg.probes.engine.running import chunks
from ialg.task import Batch, Pairs, silent

ROWS, LENGTH = 3, 7


def random_pairs(shared=2):
    rng = np.random.default_rng(0)
    base, source = rng.integers(19, size=(2, ROWS, LENGTH))
    source[:, :shared] = base[:, :shared]
    answers = np.arange(ROWS), np.arange(ROWS) + 5
    both = (
        Batch("", "", x, a, np.zeros(ROWS)) for x, a in zip((base, source), answers, strict=True)
    )
    return Pairs(*both, answers[1])


def plain(module, tokens, change=lambda edge, term: term, embedding=None):
    """The last logits, and each sender's output. `change` gives the term that an edge carries."""
    config, outputs = module.config, {}
    graph = Graph(config.layers, config.heads, config.mlp_width > 0, config.parallel)

    def send(names, x):
        x = embedding if names == ["embed"] and embedding is not None else x
        outputs.update(zip(names, x.unbind(2) if x.ndim == 4 else [x], strict=True))
        return x

    def read(name, route, x):
        before = np.array(graph.senders)[graph.every[graph.receiver(name, route)]]
        biases = x - sum(outputs[s] for s in before)
        return biases + sum(change(Edge(s, name, route), outputs[s]) for s in before)

    def read_heads(names, route, x):
        return torch.stack([read(name, route, x[:, :, h]) for h, name in enumerate(names)], 2)

    hooks = {
        "blocks.0.hook_resid_pre": partial(send, ["embed"]),
        f"blocks.{config.layers - 1}.hook_resid_post": partial(read, "logits", None),
    }
    for layer in range(config.layers):
        heads, block = [f"{layer}.{head}" for head in range(config.heads)], f"blocks.{layer}."
        hooks[block + "attn.hook_result"] = partial(send, heads)
        hooks[block + "hook_mlp_out"] = partial(send, [f"mlp.{layer}"])
        hooks[block + "hook_mlp_in"] = partial(read, f"mlp.{layer}", None)
        for route in "QKV":
            hooks[f"{block}hook_{route.lower()}_input"] = partial(read_heads, heads, route)
    return module(torch.tensor(tokens), hooks)[:, -1], outputs


def plainly_cut(module, pairs, cut, where=slice(None)):
    source = plain(module, pairs.source.tokens)[1]

    def change(edge, term):
        if edge in cut:
            term = term.clone()
            term[:, where] = source[edge.sender][:, where]
        return term

    return plain(module, pairs.base.tokens, change)[0]


def logit_diff(logits, pairs):
    rows = np.arange(len(pairs))
    return logits[rows, pairs.base.answers] - logits[rows, pairs.source.answers]


def logits_under(module, pairs, *interventions):
    (chunk,) = chunks(Native(module), pairs.base.tokens, paired=pairs.source.tokens)
    return next(chunk.logits([interventions]))


def edges_of(module):
    graph = Native(module).shape.graph
    return [graph.edge(*at) for at in np.argwhere(graph.every)]


def close(a, b):
    np.testing.assert_allclose(a, b, atol=2e-4, rtol=1e-3)


def test_gpt2_has_the_published_number_of_edges():
    assert len(Graph(12, 12, True)) == 32_491
    assert len(Graph(1, 2, True)) - len(Graph(1, 2, True, parallel=True)) == 2


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.9, 1])
def test_cutting_some_edges_equals_the_plain_sum(any_module, share):
    pairs, edges = random_pairs(), edges_of(any_module)
    draws = np.random.default_rng(1).random(len(edges))
    cut = [edge for edge, draw in zip(edges, draws, strict=True) if draw < share]
    wanted = plainly_cut(any_module, pairs, cut)
    close(logits_under(any_module, pairs, *map(ialg.patch, cut)), wanted)
    kept = [edge for edge in edges if edge not in cut]
    close(logits_under(any_module, pairs, ialg.keep(kept, "patch")), wanted)

    comparison = Comparison(Native(any_module), [pairs], metric("logit-diff"))
    masks = [comparison.graph.mask(kept), comparison.graph.connected(comparison.graph.mask(kept))]
    found = comparison.by_pair(lambda contrast, _: contrast.keeping(masks, silent), silent)
    close(found.T, [logit_diff(wanted, pairs)] * 2)


def test_all_edges_are_the_base_and_none_the_source(any_module):
    pairs = random_pairs()
    for edges, batch in ((edges_of(any_module), pairs.base), ([], pairs.source)):
        wanted = any_module(torch.tensor(batch.tokens))[:, -1]
        close(logits_under(any_module, pairs, ialg.keep(edges, "patch")), wanted)


def test_an_edge_named_twice_or_outside_the_kept_circuit_is_cut_once(module):
    pairs, edge, other = random_pairs(), parse_edge("0.1->1.0.k"), parse_edge("0.1->logits")
    wanted = plainly_cut(module, pairs, [edge, other])
    rest = ialg.keep([e for e in edges_of(module) if e != edge], "patch")
    for more in ([ialg.patch(edge)], [rest], [ialg.patch(f"{edge}@3:")]):
        close(logits_under(module, pairs, ialg.patch(other), ialg.patch(edge), *more), wanted)
    zero_first = [ialg.ablate(edge, "zero"), ialg.patch(other), ialg.patch(edge)]
    close(logits_under(module, pairs, *zero_first), wanted)


def test_an_edge_is_cut_only_where_it_says(module):
    pairs, edge = random_pairs(), parse_edge("embed->1.1.v")
    found = logits_under(module, pairs, ialg.patch(f"{edge}@3:5"))
    close(found, plainly_cut(module, pairs, [edge], slice(3, 5)))
    assert (found - plainly_cut(module, pairs, [edge])).abs().max() > 1e-2


@pytest.mark.parametrize("mode", ["resample", "mean", "zero"])
def test_cutting_every_edge_from_a_head_ablates_it(module, mode):
    pairs, outgoing = random_pairs(), [e for e in edges_of(module) if e.sender == "0.1"]
    found = logits_under(module, pairs, *(ialg.ablate(edge, mode) for edge in outgoing))
    close(found, logits_under(module, pairs, ialg.ablate("0.1", mode)))


@pytest.mark.parametrize("shared", [0, 3, LENGTH - 1])
def test_exact_effects_are_those_of_cutting_each_edge(any_module, shared):
    pairs, edges = random_pairs(shared), edges_of(any_module)[shared % 4 :: 4]
    comparison = Comparison(Native(any_module), [pairs], metric("logit-diff"))
    found = comparison.by_pair(lambda contrast, _: contrast.exact(edges, silent), silent)
    intact = logit_diff(plainly_cut(any_module, pairs, []), pairs)
    wanted = [logit_diff(plainly_cut(any_module, pairs, [e]), pairs) - intact for e in edges]
    close(found.mean(0), torch.stack(wanted).mean(1))


@pytest.mark.parametrize("shared", [2, LENGTH - 1])
@pytest.mark.parametrize(("steps", "shares"), [(None, [1]), (2, [0, 0.5])])
def test_estimates_are_differences_times_gradients(any_module, steps, shares, shared):
    pairs, edges = random_pairs(shared), edges_of(any_module)
    base, source = (plain(any_module, batch.tokens)[1] for batch in (pairs.base, pairs.source))
    dials = torch.zeros(len(edges), requires_grad=True)

    def change(edge, term):
        return term + dials[edges.index(edge)] * (source[edge.sender] - base[edge.sender])

    for share in shares:
        embedding = source["embed"].lerp(base["embed"], share)
        logits = plain(any_module, pairs.base.tokens, change, embedding)[0]
        (logit_diff(logits, pairs).mean() / len(shares)).backward()
    comparison = Comparison(Native(any_module), [pairs], metric("logit-diff"))
    found = estimate_edges(comparison, steps, silent)[0].means
    close(found[comparison.graph.every], dials.grad)
    assert not found[~comparison.graph.every].any()


@given(st.data())
def test_an_edge_reads_back_from_its_name(data):
    graph = Graph(12, 12, True)
    edge = graph.edge(*data.draw(st.sampled_from(np.argwhere(graph.every)[::97].tolist())))
    assert parse_edge(str(edge)) == parse_edge(f" {edge} ".upper().replace("->", " → ")) == edge


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0.1-", "quote it"),
        ("0.1->1.0", "q, k or v"),
        ("logits->1.0.q", "not an edge"),
        ("1.0->1.1.k", "does not come before"),
        ("0.7->1.1.k", "There is no 0.7"),
        ("embed->mlp.9", "There is no mlp.9"),
    ],
)
def test_a_bad_edge_is_refused_with_its_cause(module, text, cause):
    with pytest.raises(InputError, match=cause):
        logits_under(module, random_pairs(), ialg.ablate(text))

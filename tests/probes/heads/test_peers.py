"""The measures beside TransformerLens's tools and plain loops, on weights that are all random."""

from itertools import product

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

import ialg
from ialg import measure
from ialg.opening import open_model
from ialg.probes import composition, patterns
from ialg.probes.engine.places import Part
from ialg.probes.paths import Path, patch_paths
from ialg.probes.trials import Trials, repeats
from ialg.probes.wiring import HeadPaths

HEADS = list(product(range(3), range(2)))


@pytest.fixture(scope="module")
def loaded(dense):
    return open_model(dense)


@pytest.fixture
def hooked(dense):
    return ialg.load(dense)


def centred(x, axis):
    return x - x.mean(axis, keepdim=True)


def circuits(hooked, layer, head):
    """The whole QK and OV matrices, with the norm folded in."""
    gain = hooked.blocks[layer].ln1.weight[:, None]
    q, k, v = (centred(gain * w[layer, head], 0) for w in (hooked.W_Q, hooked.W_K, hooked.W_V))
    return q @ k.T, v @ centred(hooked.W_O[layer, head], 1)


@pytest.mark.parametrize(
    ("score", "theirs"),
    [
        ("prefix-matching", "induction_head"),
        ("previous-token", "previous_token_head"),
        ("duplicate-token", "duplicate_token_head"),
    ],
)
def test_attention_scores_are_head_detectors_over_the_queries_that_count(
    loaded, hooked, score, theirs
):
    from transformer_lens import head_detector

    expected = []
    for row in repeats(loaded, 3, None, 0).tokens:
        counted = len(row) - (1 if score == "previous-token" else len(set(row)))
        found = head_detector.detect_head(hooked, hooked.to_string(row), theirs)
        expected.append(found.numpy() * len(row) / counted)
    ours = measure("heads", loaded, score=score, n=3).scores
    assert np.allclose(ours, np.mean(expected, 0), atol=1e-6)


def test_copying_is_the_attention_weighted_push_on_each_token(loaded, hooked):
    expected = np.zeros((3, 2))
    for row in repeats(loaded, 2, None, 0).tokens.tolist():
        _, cache = hooked.run_with_cache(row, remove_batch_dim=True)
        queries = [q for q in range(len(row)) if row[q] in row[:q]]
        for (layer, head), q in product(HEADS, queries):
            output = centred(cache["z", layer][q, head] @ hooked.W_O[layer, head], 0)
            logits = output / cache["ln_final.hook_scale"][q] * hooked.ln_final.weight @ hooked.W_U
            pushes = (logits - logits[:62].mean())[row[1:]]
            expected[layer, head] += cache["pattern", layer][head, q, 1:] @ pushes / len(queries)
    found = measure("heads", loaded, score="copying", n=2).scores
    assert np.allclose(found, expected / 2, atol=1e-5) and np.abs(found).max() > 0.01


def test_ov_eigenvalues_are_those_of_the_whole_matrix_over_the_vocabulary(loaded, hooked):
    found = measure("heads", loaded, score="ov-eigenvalues").scores
    unembedding = centred(hooked.ln_final.weight[:, None] * hooked.W_U[:, :62], 1)
    for head in HEADS:
        values = np.linalg.eigvals(hooked.W_E[:62] @ circuits(hooked, *head)[1] @ unembedding)
        share = np.abs(values[values.real > 0]).sum() / np.abs(values).sum()
        assert found[head] == pytest.approx(share, abs=1e-4)


def test_composition_is_that_of_the_whole_matrices(loaded, hooked):
    found = measure("composition", loaded).scores
    for (s, sender), (r, receiver) in product(enumerate(HEADS), repeat=2):
        writer, (qk, ov) = circuits(hooked, *sender)[1], circuits(hooked, *receiver)
        expected = [(writer @ x).norm() / writer.norm() / x.norm() for x in (qk, qk.T, ov)]
        expected = expected if sender[0] < receiver[0] else [np.nan] * 3
        assert np.allclose(found[:, s, r], expected, atol=1e-5, equal_nan=True)


def test_a_model_at_its_random_start_composes_as_the_baseline_does(keyed):
    found = measure("composition", keyed, step=0)
    assert found.baseline.mean == pytest.approx(239**-0.5, rel=0.01)  # one over the root of width
    deviations = (found.scores - found.baseline.mean) / found.baseline.deviation
    assert abs(np.nanmean(deviations)) < 1 and 0.5 < np.nanstd(deviations) < 1.5


def test_the_qk_diagonal_is_that_of_the_papers_virtual_circuit(loaded, hooked):
    tokens, embedded, found, expected = np.arange(12), hooked.W_E[:12], [], []
    for sender, receiver in product(HEADS[:2], HEADS[2:]):
        keys = embedded @ circuits(hooked, *sender)[1]
        virtual = embedded @ circuits(hooked, *receiver)[0] @ keys.T
        expected.append((virtual.argmax(1).numpy() == tokens).mean())
        found.append(composition.qk_diagonal(loaded.model, Part(*sender), Part(*receiver), tokens))
    assert np.allclose(found, expected) and len(set(found)) > 1


@pytest.mark.parametrize("dist", ["repeat", "lookup"])
@pytest.mark.parametrize("route", "QKV")
def test_a_path_is_patched_as_by_transformer_lens_split_inputs(loaded, hooked, route, dist):
    batch, sources = (loaded.task.test_set(dist, 4, 24, seed) for seed in (0, 1))
    (logits, base), (_, source) = map(hooked.run_with_cache, (batch.tokens, sources.tokens))
    change = sum(
        (source["z", layer] - base["z", layer])[:, :, head] @ hooked.W_O[layer, head]
        for layer, head in ((0, 1), (1, 0))
    )

    def add(x, hook):
        x[:, :, 1] += change

    with hooked.hooks([(f"blocks.2.hook_{route.lower()}_input", add)]):
        patched, after = hooked.run_with_cache(batch.tokens)
    targets = torch.tensor(patterns.prefix_matching(batch.tokens))
    targets[:, :-1] &= dist == "repeat"  # in another set, only the last token is a question
    answers = torch.tensor(np.column_stack([batch.tokens[:, 1:], batch.answers]))
    losses = [cross_entropy(x.mT, answers.long(), reduction="none") for x in (patched, logits)]
    lost = ((base["pattern", 2] - after["pattern", 2])[:, 1] * targets).sum(2)

    def mean(values):
        return np.mean([row[on].mean() for row, on in zip(values, targets.any(2), strict=True)])

    path = Path((Part(0, 1), Part(1, 0)), route, (Part(2, 1),))
    (effect,) = patch_paths(loaded, Trials.of(loaded, HeadPaths(n=4, dist=dist)), [path])
    assert effect.loss.value == pytest.approx(mean(losses[0] - losses[1]), abs=1e-5)
    assert effect.attention_lost.value == pytest.approx(mean(lost), abs=1e-6)
    assert abs(effect.loss.value) > 1e-4


def test_the_loss_by_position_is_the_models_cross_entropy(loaded, hooked):
    tokens = torch.tensor(loaded.task.held_out(100, 24, 0).tokens).long()

    def losses():
        return cross_entropy(hooked(tokens[:, :-1]).mT, tokens[:, 1:], reduction="none").mean(0)

    def mean_ablate(z, hook):
        z[:, :, 1] = z[:, :, 1].mean(0)

    found = measure("icl", loaded, n=100, ablate=["1.1"], mode="mean")
    assert np.allclose(found.intact_loss, losses(), atol=1e-5)
    with hooked.hooks([("blocks.1.attn.hook_z", mean_ablate)]):
        ablated = losses().numpy()
    assert np.allclose(found.loss, ablated, atol=1e-5)
    assert found.score.value == pytest.approx(ablated[21:].mean() - ablated[1:4].mean(), abs=1e-5)
    part = measure("heads", loaded, score="icl-effect", n=100, mode="mean").scores[1, 1]
    assert part == pytest.approx(found.change.value, abs=1e-5)

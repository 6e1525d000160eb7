"""Hugging Face models, from folders that are made here, beside transformers' own forward pass."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from ialg import measure
from ialg.induction.prompts import Words
from ialg.induction.stream import held_out
from ialg.induction.topics.function_vectors import mean_outputs, put, vector
from ialg.induction.words import WORD_TASKS
from ialg.pretrained.hub import open_pretrained
from ialg.probes.engine.evaluation import evaluate_each
from ialg.probes.engine.places import Part
from ialg.task import silent
from tests.pretrained.folders import changing_input, original, write_model, write_series


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return {name: write_model(tmp_path_factory.mktemp(name), name) for name in ("llama", "qwen3")}


def with_z(module, tokens, layer, change):
    """GPT-2's logits, once `change` has had a layer's z [sequence, position, head, d_head]."""
    hook = module.transformer.h[layer].attn.c_proj.register_forward_pre_hook(
        lambda _, inputs: change(inputs[0].unflatten(-1, (2, 8)))
    )
    logits = module(torch.tensor(tokens).long()).logits
    hook.remove()
    return logits


@pytest.mark.parametrize("layout", ["llama", "qwen3"])
@pytest.mark.parametrize("route", "qkv")
def test_a_path_into_one_of_two_heads_that_share_keys_is_that_of_plain_hooks(shared, layout, route):
    loaded, module = open_pretrained(shared[layout]), original(shared[layout])
    batch, sources = (loaded.task.test_set("lookup", 3, 16, seed) for seed in (0, 1))
    first, last = module.model.layers[0].self_attn, module.model.layers[2]
    attention, size, zs, entering = last.self_attn, first.head_dim, [], []
    attention.num_key_value_groups = 1  # each head gets a copy of what it shares
    for shared_rows in (attention.k_proj, attention.v_proj):
        by_head = shared_rows.weight.data.unflatten(0, (-1, size))
        shared_rows.weight.data = by_head.repeat_interleave(2, 0).flatten(0, 1)

    def loss(tokens):
        logits = module(torch.tensor(tokens).long()).logits[:, -1]
        return -logits.log_softmax(-1)[range(3), batch.answers].mean().item()

    with changing_input(first.o_proj, zs.append), changing_input(last, entering.append):
        before, _ = loss(batch.tokens), loss(sources.tokens)
    head, projection = slice(size, 2 * size), getattr(attention, f"{route}_proj")
    change = (zs[1] - zs[0])[..., head] @ first.o_proj.weight[:, head].T
    new = projection(last.input_layernorm(entering[0] + change))[..., head]
    projection.register_forward_hook(lambda _, x, y: y.slice_scatter(new, 2, size, 2 * size))
    asked = {"score": f"path-{route}", "into": ["2.1"], "dist": "lookup", "n": 3, "facts": 16}
    found = measure("heads", loaded, **asked).scores[0, 1]
    assert found == pytest.approx(loss(batch.tokens) - before, abs=2e-5) and abs(found) > 1e-4


def test_ablation_on_typed_text_is_that_of_a_plain_hook(folder):
    seen = measure("attention", model=folder, text=" hot cold hot", ablate=["1.0"], mode="zero")
    assert seen.tokens == ("<end>", " hot", " cold", " hot")
    tokens = [[open_pretrained(folder).task.ids[token] for token in seen.tokens]]
    module = original(folder)
    for found, change in (
        (seen.intact_probabilities, lambda z: None),
        (seen.probabilities, lambda z: (z * torch.tensor([[0], [1]])).flatten(2)),
    ):
        expected = with_z(module, tokens, 1, change)[0].softmax(-1)[range(3), tokens[0][1:]]
        assert np.allclose(found, expected, rtol=1e-4)


def test_a_small_set_is_not_ablated_by_its_own_mean(folder):
    loaded, module = open_pretrained(folder), original(folder)
    tokens, others = (held_out(loaded, 8, 16, seed).tokens for seed in (0, 1))
    means = []
    with_z(module, others[:, :-1], 0, lambda z: means.append(z.mean(0)))

    def replace(z):
        z[:, :, 1] = means[0][:, 1]
        return z.flatten(2)

    logits = with_z(module, tokens[:, :-1], 0, replace)
    losses = -logits.log_softmax(-1).gather(2, torch.tensor(tokens[:, 1:, None]).long())
    found = measure("icl", loaded, n=8, facts=16, ablate=["0.1"], mode="mean")
    assert np.allclose(found.loss, losses.mean((0, 2)), atol=1e-4)


def test_few_shot_prompts_never_show_the_query_and_shuffled_ones_no_right_answer(folder):
    language, rng = open_pretrained(folder).task, np.random.default_rng(0)
    for name, pairs in WORD_TASKS.items():
        answers, halves = dict(pairs), Words.halves(name, language, 10, rng)
        assert len(answers) == len(pairs) == sum(len(half.pairs) for half in halves)
        assert not set(halves[0].pairs[:, 0]) & set(halves[1].pairs[:, 0])
        for shuffled in (False, True):
            batch = halves[0].prompts(rng, 30, 10, shuffled=shuffled)
            for row, answer in zip(batch.tokens, batch.answers, strict=True):
                *lines, last = language.tokenizer.original.decode(row[1:]).split("\n")
                shown, query = dict(line[1:].split(": ") for line in lines), last[1:-1]
                assert len(shown) == 10 and query not in shown
                assert language.vocabulary[answer] == f" {answers[query]}"
                assert {answers[word] == said for word, said in shown.items()} == {not shuffled}


def test_a_function_vectors_parts_are_those_of_plain_hooks(folder):
    loaded, module, rng = open_pretrained(folder), original(folder), np.random.default_rng(0)
    model, words = loaded.model, Words.halves("plurals", loaded.task, 3, rng)[0]
    clean, shuffled = words.prompts(rng, 6, 3), words.prompts(rng, 6, 3, shuffled=True)
    means, heads, seen = mean_outputs(model, clean, silent), model.shape.all_heads, []
    for layer in range(3):
        with_z(module, clean.tokens, layer, lambda z: seen.append(z[:, -1].mean(0)))
    assert_close(means, torch.stack(seen), atol=1e-5, rtol=0)
    expected = seen[1][1] @ module.transformer.h[1].attn.c_proj.weight[8:]
    assert_close(vector(model, [Part(1, 1)], means), expected, atol=1e-5, rtol=0)

    found = evaluate_each(model, shuffled, [[put(head, means)] for head in heads])
    for head, evaluation in zip(heads, found, strict=True):

        def replace(z, head=head):
            z[:, -1, head.head] = means[head.layer, head.head]
            return z.flatten(2)

        chances = with_z(module, shuffled.tokens, head.layer, replace)[:, -1].softmax(-1)
        assert np.allclose(evaluation.probabilities, chances[range(6), shuffled.answers], rtol=1e-3)


def test_function_vector_heads_are_the_best_by_their_effect(folder):
    found = measure("function-vectors", model=folder, heads=2, shots=2, n=4)
    best = np.argsort(-found.effects.ravel())[:2]
    assert found.heads == tuple(f"{i // 2}.{i % 2}" for i in best)
    assert not set(found.random_heads) & {*found.heads, *found.induction_heads}
    assert found.zero_shot["function vector"] == found.by_layer[1] != found.zero_shot["nothing"]
    assert found.few_shot["nothing"].accuracy["all"].n == 30 + 22 + 30
    assert "Accuracy with no examples, adding after layer 1" in str(found)


def test_heads_are_followed_through_a_series_by_both_of_their_jobs(tmp_path):
    series = write_series(tmp_path, (10, 20))
    for score in ("prefix-matching", "function-vector"):
        history = measure("heads-history", series, score=score, n=2)
        first = measure("heads", model=str(series / "checkpoint-10"), score=score, n=2)
        assert history.steps == (10, 20) and np.array_equal(history.scores[0], first.scores)
        assert not np.allclose(*history.scores, atol=0)
    whole = measure("function-vectors", series, step=10, n=2, heads=1)
    assert np.allclose(whole.effects, first.scores, atol=1e-9)

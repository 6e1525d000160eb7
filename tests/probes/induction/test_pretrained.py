"""Hugging Face models, from folders that are made here, beside transformers' own forward pass."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from ialg import measure
from ialg.induction.prompts import Words
from ialg.induction.topics.function_vectors import mean_outputs, put, vector
from ialg.induction.words import WORD_TASKS
from ialg.pretrained.hub import open_pretrained
from ialg.probes.engine.evaluation import evaluate_each
from ialg.probes.engine.interventions import Part
from ialg.probes.engine.running import chunks
from ialg.probes.paths import Path as Route
from ialg.probes.paths import patch_paths
from ialg.probes.trials import repeats
from ialg.task import silent
from tests.induction.models import write_pretrained


def original(folder):
    from transformers import AutoModelForCausalLM

    module = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    return module.requires_grad_(False)


def with_z(module, tokens, layer, change):
    """GPT-2's logits, once `change` has had a layer's z [sequence, position, head, d_head]."""
    hook = module.transformer.h[layer].attn.c_proj.register_forward_pre_hook(
        lambda _, inputs: change(inputs[0].unflatten(-1, (2, 8)))
    )
    logits = module(torch.tensor(tokens).long()).logits
    hook.remove()
    return logits


@pytest.mark.parametrize("kind", ["gpt2", "llama", "gpt_neox"])
def test_logits_attention_and_folded_weights_are_the_models_own(kind, tmp_path):
    loaded = open_pretrained(write_pretrained(tmp_path, kind))
    model, trials = loaded.model, repeats(loaded, 8, None, 0)  # enough for the fast product
    theirs = original(tmp_path)(torch.tensor(trials.tokens).long(), output_attentions=True)
    (chunk,) = chunks(model, trials.tokens)
    seen = chunk.read(["logits", "blocks.2.hook_resid_post"], last=False)
    assert_close(seen["logits"], theirs.logits, atol=1e-4, rtol=0)
    unembedded = model.unembedding(seen["blocks.2.hook_resid_post"])
    assert_close(unembedded, theirs.logits, atol=1e-4, rtol=0)

    previous = torch.stack(theirs.attentions).diagonal(-1, 3, 4).mean((1, 3))
    assert np.allclose(measure("heads", loaded, score="previous-token", n=8).scores, previous)
    paths = [Route((Part(0, 1),), route, (Part(2, 0),)) for route in "QKV"]
    for effect in patch_paths(model, trials, trials.tokens, paths):  # a patch from itself
        assert abs(effect.loss.value) < 1e-5 and abs(effect.attention_lost.value) < 1e-5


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
    tokens, others = (loaded.task.held_out(8, 16, seed)[0] for seed in (0, 1))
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

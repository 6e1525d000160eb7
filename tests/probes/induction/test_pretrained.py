"""Hugging Face models, from folders that are made here, beside transformers' own forward pass."""

import json
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from ialg import InputError, limits, measure
from ialg.induction.prompts import Words
from ialg.induction.topics.function_vectors import mean_outputs, put, vector
from ialg.induction.words import WORD_TASKS
from ialg.pretrained.hub import Absent, open_pretrained
from ialg.probes.engine.evaluation import evaluate_each
from ialg.probes.engine.interventions import Part, ablate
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


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "my model")


@pytest.fixture
def cache(folder, tmp_path, monkeypatch):
    """An offline Hub cache, which holds the folder as `someone/tiny`."""
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    home = tmp_path / "models--someone--tiny"
    (home / "refs").mkdir(parents=True)
    (home / "refs/main").write_text("0" * 40)
    return shutil.copytree(folder, home / "snapshots" / ("0" * 40))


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


def test_large_batches_cost_no_more_per_token_than_small_ones(tmp_path):
    sizes = {"hidden_size": 256, "num_hidden_layers": 1}
    model = open_pretrained(write_pretrained(tmp_path, **sizes)).model

    def seconds(sequences):
        start = time.thread_time()
        model.forward(torch.ones(sequences, 64).long(), {}, True)
        return (time.thread_time() - start) / sequences

    assert min(map(seconds, [16] * 3)) < 3 * min(map(seconds, [4] * 3))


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
                *lines, last = language.tokenizer.decode(row[1:]).split("\n")
                shown, query = dict(line[1:].split(": ") for line in lines), last[1:-1]
                assert len(shown) == 10 and query not in shown
                assert language.vocabulary[answer] == f" {answers[query]}"
                assert {answers[word] == said for word, said in shown.items()} == {not shuffled}


def test_recased_words_repeat_in_meaning_and_never_as_tokens(folder):
    language = open_pretrained(folder).task
    batch = language.test_set("recased", 50, 32, 0)
    for row, answer in zip(batch.tokens, batch.answers, strict=True):
        assert row[-1] not in row[:-1] and answer not in row
        words = [language.vocabulary[token].lower() for token in (*row, answer)]
        assert words[words.index(words[-2]) + 1] == words[-1]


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


def test_a_cancelled_job_leaves_no_hook_on(folder):
    model, tokens = open_pretrained(folder).model, torch.arange(5)[None]
    before = model.forward(tokens, {}, False)
    with pytest.raises(ZeroDivisionError):
        model.forward(
            tokens, {ablate("0.0").site: torch.zeros_like, "blocks.1.attn.hook_z": fail}, False
        )
    assert torch.equal(model.forward(tokens, {}, False), before)


def fail(activation):
    raise ZeroDivisionError


@pytest.mark.parametrize(
    ("kind", "sizes", "refused", "message"),
    [
        ("llama", {"num_key_value_heads": 1}, ["path-k"], "share keys and values"),
        ("olmo2", {}, ["copying", "k-composition", "path-k"], "changes its heads' output"),
    ],
)
def test_weights_that_would_mislead_are_refused(kind, sizes, refused, message, tmp_path):
    folder = write_pretrained(tmp_path, kind, **sizes)
    assert measure("heads", model=folder, n=2, ablate=["0.1"]).scores.shape == (3, 2)
    for score in refused:
        with pytest.raises(InputError, match=message):
            measure("heads", model=folder, score=score, n=2)


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ("config.json", "has no config.json"),
        ("model.safetensors", "model.safetensors"),
        ("tokenizer*", "has no tokenizer"),
    ],
)
def test_a_folder_that_lacks_a_file_says_which(copy, lost, message):
    for file in copy.glob(lost):
        file.unlink()
    with pytest.raises(InputError, match=message):
        open_pretrained(str(copy))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_layer": 4}, "lack transformer.h.3"),
        ({"n_layer": 2}, "no place for transformer.h.2"),
        ({"architectures": ["GPT2ForTokenClassification"]}, "not a causal language model"),
        ({"n_embd": 16_384}, f"limit of {limits.PRETRAINED_PARAMETERS:,}"),
    ],
)
def test_a_config_that_does_not_fit_its_weights_is_refused(copy, change, message):
    file = copy / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(InputError, match=message):
        open_pretrained(str(copy))


def test_a_models_own_code_never_runs(copy):
    (copy / "own.py").write_text(f"open({str(copy / 'ran')!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (copy / "config.json").write_text(json.dumps(own))
    with pytest.raises(InputError, match="custom code"):
        open_pretrained(str(copy))
    assert not (copy / "ran").exists()


def test_without_a_network_a_cached_model_opens_and_another_says_what_is_missing(folder, cache):
    assert open_pretrained("someone/tiny").model.key == open_pretrained(folder).model.key
    with pytest.raises(InputError, match=r"someone/else: its files .* are not all on this machine"):
        open_pretrained("someone/else")
    with pytest.raises(Absent):
        open_pretrained("someone/else", download=False)


def test_weights_in_shards_are_downloaded_only_when_every_shard_is(folder, cache):
    (cache / "model.safetensors").unlink()
    original(folder).save_pretrained(cache, max_shard_size="30KB")
    assert open_pretrained("someone/tiny", download=False).model.shape.layers == 3
    max(Path(cache).glob("model-*.safetensors")).unlink()
    with pytest.raises(Absent):
        open_pretrained("someone/tiny", download=False)


@pytest.mark.parametrize("name", ["", "./absent", "a/b/c", "two words", "~nobody/x"])
def test_a_name_that_is_neither_a_folder_nor_a_models_is_refused(name):
    with pytest.raises(InputError, match="There is no model at"):
        open_pretrained(name)

"""A user's own text on a pretrained model, beside transformers' own model and tokenizer."""

import json
import re

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import ialg
from ialg import InputError
from ialg.induction.words import WORD_TASKS
from ialg.results import to_json
from tests.pretrained.folders import HEADS, changing_input, heads_output, original, tokenizer

WORDS = [f" {word}" for pair in WORD_TASKS["antonyms"][:8] for word in pair]
ROWS = [
    {
        "base": f"Q{a}{b}{WORDS[0] * (i % 2)}:{a}",
        "source": f"Q{a}{c}{WORDS[0] * (i % 2)}:{a}",
        "answer": b,
        "source_answer": c,
        "long": i % 2,
    }
    for i, (a, b, c) in enumerate(zip(WORDS, WORDS[1:], WORDS[2:], strict=False))
]
CLOSE = {"atol": 2e-4, "rtol": 1e-4}
EITHER_WAY = pytest.mark.parametrize("layout", ["llama", "qwen3"])  # converted, and bridged


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "pairs.jsonl"
    path.write_text("\n".join(map(json.dumps, ROWS)))
    return path


def ids(text):
    return torch.tensor([[0, *tokenizer().encode(text)]])


def logit_diff(module, row):
    logits = module(ids(row["base"])).logits[0, -1]
    return float(logits[ids(row["answer"])[0, 1]] - logits[ids(row["source_answer"])[0, 1]])


@EITHER_WAY
def test_eval_scores_the_models_own_next_token_and_names_the_start_token(
    layout, folder_of, tmp_path
):
    module = original(folder_of(layout))
    said = [module(ids(row["base"])).logits[0, -1].argmax().item() for row in ROWS]
    lines = [(row["base"], tokenizer().decode(t)) for row, t in zip(ROWS, said, strict=True)]
    right = [text + word for text, word in lines if re.fullmatch(r" \w+", word)]
    wrong = [text + next(w for w in WORDS if w != word) for text, word in lines]
    (tmp_path / "own.txt").write_text("\n".join(right + wrong))
    result = ialg.measure("eval", model=folder_of(layout), file=tmp_path / "own.txt")
    assert right and result.results[0].accuracy == pytest.approx(len(right) / len(right + wrong))
    assert "the start token <end> added" in str(result.measured_on)


@pytest.mark.parametrize("layout", ["llama", "qwen3", "opt-350m"])
def test_a_patched_heads_effect_is_that_of_plain_hooks(layout, folder_of, file):
    module, effects = original(folder_of(layout)), []
    for row in ROWS:
        seen = []
        with changing_input(heads_output(module, 1), seen.append):
            module(ids(row["source"]))
        of_head = (torch.arange(HEADS) == 2).repeat_interleave(seen[0].shape[-1] // HEADS)
        with changing_input(heads_output(module, 1), lambda z: seen[0].where(of_head, z)):  # noqa: B023
            patched = logit_diff(module, row)
        effects.append(patched - logit_diff(module, row))
    found = ialg.measure("patch", model=folder_of(layout), pairs=file, metric="logit-diff")
    effect = next(one.effect for one in found.effects if one.part == "1.2")
    assert effect == pytest.approx(np.mean(effects), rel=1e-2) and abs(effect) > 1e-4


@pytest.mark.parametrize("layout", ["llama", "qwen3", "gemma2"])
@pytest.mark.parametrize("name", ["subspace", "probe"])
def test_fitted_measures_take_text(name, layout, folder_of, file):
    options = {"pairs": file, "rank": 2, "updates": 2}
    options = options if name == "subspace" else {"file": file, "label": "long"}
    data = to_json(ialg.measure(name, model=folder_of(layout), **options))
    assert "start token" in data["measured_on"]["sequences"]
    if name == "probe":
        assert max(score["accuracy"] for score in data["scores"]) > 0.8


@pytest.mark.parametrize("name", ["eval", "patch", "circuit", "subspace"])
def test_an_answer_of_several_tokens_is_refused_with_its_line(name, folder_of, tmp_path):
    rows = [*ROWS, ROWS[0] | {"answer": " hot cold"}]
    (tmp_path / "two.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(InputError, match=rf"Line {len(rows)} of .*must be one token"):
        ialg.measure(name, model=folder_of("llama"), pairs=tmp_path / "two.jsonl")


@EITHER_WAY
def test_a_loaded_model_reads_text_as_its_tokenizer_does(layout, folder_of):
    model, text = ialg.load(folder_of(layout)), " hotter: Coldly € big"
    assert model.to_tokens(text).tolist() == ids(text).tolist()
    assert model.to_tokens(text, prepend_bos=False).tolist() == ids(text)[:, 1:].tolist()
    assert model.to_string(ids(text)[0, 1:]) == text
    assert_close(model(text), original(folder_of(layout))(ids(text)).logits, **CLOSE)


@EITHER_WAY
def test_a_loaded_model_is_the_callers_own_to_hook_and_change(layout, folder_of):
    model, pairs, tokens = ialg.load(folder_of(layout)), ialg.pairs(ROWS), ids(ROWS[0]["base"])
    intact = ialg.evaluate(model, pairs, metric="logit-diff").values
    module = original(folder_of(layout))
    assert sorted(intact) == pytest.approx(sorted(logit_diff(module, r) for r in ROWS), abs=1e-4)

    with changing_input(heads_output(module, 1), torch.zeros_like):
        expected = module(tokens).logits
        changed = [logit_diff(module, row) for row in ROWS]
    zero = ("blocks.1.attn.hook_z", lambda z, hook: z * 0)
    assert_close(model.run_with_hooks(tokens, fwd_hooks=[zero]), expected, **CLOSE)
    model.blocks[1].attn.W_O.zero_()
    found = ialg.evaluate(model, pairs, metric="logit-diff").values
    assert sorted(found) == pytest.approx(sorted(changed), abs=1e-4)
    again = ialg.evaluate(ialg.load(folder_of(layout)), pairs, metric="logit-diff").values
    assert np.array_equal(again, intact)


@pytest.mark.parametrize("given_as", ["file", "pairs"])
def test_an_answer_that_seems_to_lack_its_space_is_pointed_out(given_as, folder_of, tmp_path, file):
    vocabulary = tokenizer().get_vocab()
    word = next(t for t in sorted(vocabulary) if t.istitle() and f"Ġ{t}" in vocabulary)
    (tmp_path / "own.jsonl").write_text(json.dumps(ROWS[0] | {"answer": word}))
    asked = {"model": folder_of("llama")}
    notes = ialg.measure("eval", **asked, **{given_as: tmp_path / "own.jsonl"}).notes
    assert f"For a word of its own, write ' {word}'." in " ".join(notes)
    assert ialg.measure("eval", **asked, **{given_as: file}).notes == ()

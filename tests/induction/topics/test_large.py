"""Concept heads and the trend over sizes, on tiny random models."""

import numpy as np
import pytest
import torch

from ialg import InputError, measure
from ialg.induction.topics import concept_heads
from ialg.pretrained.hub import open_pretrained
from tests.induction.models import long_word_tokenizer
from tests.pretrained.folders import changing_input, heads_output, original, write_model


@pytest.fixture(scope="module")
def wordy(tmp_path_factory):
    path = tmp_path_factory.mktemp("wordy")
    return write_model(path, words=long_word_tokenizer(), max_position_embeddings=512)


def test_only_the_capitalised_list_defeats_a_literal_lookup(wordy):
    task, rng = open_pretrained(wordy).task, np.random.default_rng(0)
    finding, testing = concept_heads.long_words(task, rng)
    assert not {w.lower.tobytes() for w in finding} & {w.lower.tobytes() for w in testing}
    nonsense, words, capitalised = concept_heads.lists(task, rng, testing, 20)
    for batch in (nonsense, words):
        assert (batch.tokens == batch.answers[:, None]).any(1).all()
    assert not (capitalised.tokens == capitalised.answers[:, None]).any()
    for row, answer in zip(capitalised.tokens, capitalised.answers, strict=True):
        shown, again = task.tokenizer.original.decode([*row[1:], answer]).split("\n")
        assert again != again.lower()
        assert ",".join(shown.split(",")[-5:]).startswith(again.lower())


def test_concept_copying_is_the_gain_on_a_words_second_token_from_before_its_first(wordy):
    found = measure("concept-heads", model=wordy, n=8)
    task, module, rng = open_pretrained(wordy).task, original(wordy), np.random.default_rng(0)
    words = [word.lower for word in concept_heads.long_words(task, rng)[0][:8]]
    for word in words:
        rng.choice(task.alphabet.symbols, len(word))
    bases, sources = concept_heads.cued_pairs(task, rng, words, 1)
    assert [(row[-1], answer) for row, answer in zip(bases.tokens, bases.answers, strict=True)] == [
        tuple(word[:2]) for word in words
    ]

    def chances(batch):
        logits = module(torch.tensor(batch.tokens).long()).logits[:, -1]
        return logits.softmax(-1)[range(8), bases.answers]

    def patched(z):
        z[:, -2, 8:16] = seen[0][:, -2, 8:16]
        return z

    seen = []
    with changing_input(heads_output(module, 1), seen.append):
        chances(sources)
    before = chances(bases)
    with changing_input(heads_output(module, 1), patched):
        gain = (chances(bases) - before).mean().item()
    assert found.concept_copying[1, 1] == pytest.approx(gain, rel=0.01) and gain != 0
    best = np.unravel_index(found.concept_copying.argmax(), (3, 4))
    assert found.heads["concept heads"] == ("{}.{}".format(*best),)
    assert "words, capitalised" in str(found)


def test_a_pretrained_model_is_scored_on_the_same_tokens_at_50_and_at_500(wordy, tmp_path):
    text = "".join(f" hot {i} cold {i * i}" for i in range(1000))
    (file := tmp_path / "text.txt").write_text(text)
    found = measure("icl", model=wordy, corpus=str(file), n=2)
    assert "tokens 491 to 510 less their loss when they stand at 41 to 60" in str(found)

    from ialg.induction.corpus import Corpus
    from ialg.induction.stream import held_out

    loaded, module = open_pretrained(wordy), original(wordy)
    tokens = torch.tensor(held_out(loaded, 2, None, 0, Corpus.read(str(file))).tokens).long()
    assert all(loaded.task.tokenizer.original.decode(row[1:]) in text for row in tokens)

    def last_20(x):
        logits = module(x[:, :-1]).logits[:, -20:]
        return torch.nn.functional.cross_entropy(logits.mT, x[:, -20:]).item()

    cut = torch.cat([tokens[:, :1], tokens[:, -60:]], 1)
    assert found.score.value == pytest.approx(last_20(tokens) - last_20(cut), abs=1e-4)


def test_sizes_are_in_order_with_each_models_own_figures(keyed, wordy):
    found = measure("continuity", keyed, models=[wordy], n=2)
    random, planted = found.sizes
    assert random.parameters == original(wordy).num_parameters() < planted.parameters
    assert not random.induction_heads and random.excess is None
    assert random.score == measure("icl", model=wordy, corpus="manual", n=2).score
    assert planted.induction_heads == ("1.1",) and planted.excess.low > 2
    assert "without them" in str(found)
    with pytest.raises(InputError, match="no model at"):
        measure("continuity", keyed, models=["/absent/folder"])

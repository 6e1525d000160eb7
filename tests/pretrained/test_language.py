"""Text and tokens, under a byte-level tokenizer and under SentencePiece."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ialg import InputError, measure
from ialg.induction.words import WORD_TASKS
from ialg.pretrained.hub import open_pretrained
from tests.pretrained.folders import write_model


def sentencepiece():
    """As Llama 2's: a space before the text, and bytes for the characters that it lacks."""
    from tokenizers import SentencePieceBPETokenizer
    from transformers import LlamaTokenizer

    words = [word for pairs in WORD_TASKS.values() for pair in pairs for word in pair]
    trained = SentencePieceBPETokenizer()
    corpus = [*words, *(word.title() for word in words[:40]), ": ."]
    trained.train_from_iterator(corpus, 2000, 1, show_progress=False)
    learned = json.loads(trained.to_str())["model"]
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    vocabulary = {piece: i for i, piece in enumerate(dict.fromkeys([*pieces, *learned["vocab"]]))}
    return LlamaTokenizer(vocab=vocabulary, merges=[tuple(pair) for pair in learned["merges"]])


@pytest.fixture(scope="module")
def llama2(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("llama2"), "llama", words=sentencepiece())


@pytest.fixture(scope="module", params=["bytes", "sentencepiece"])
def language(request, llama2, folder_of):
    return open_pretrained(folder_of("gpt2") if request.param == "bytes" else llama2).task


def test_a_token_keeps_its_space_and_a_fragment_gains_none(language):
    assert language.encode(" hot").tolist() == [language.ids[" hot"]]
    for mark in (":", "\n"):
        assert [language.vocabulary[token] for token in language.encode(mark)] == [mark]


def test_a_character_over_several_tokens_shows_its_bytes(language):
    (prompt,), _ = language.read_prompts(["hot € cold"], [])
    assert "".join(prompt.texts[1:]) == "hot \\xe2\\x82\\xac cold"
    assert not any("\ufffd" in text for text in language.vocabulary)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([" hot", "cold", " ", "\n", ":", " Big"]), min_size=1, max_size=8))
def test_a_prompt_has_the_tokenizers_own_tokens_after_one_start_token(language, pieces):
    text, original = "".join(pieces), language.tokenizer.original
    (prompt,), _ = language.read_prompts([text], [])
    ids = original.encode(text, add_special_tokens=False)
    assert prompt.tokens.tolist() == [original.bos_token_id, *ids]
    assert prompt.texts[0] == original.bos_token and "".join(prompt.texts[1:]) == text


def test_a_start_token_that_was_typed_is_not_added_again(language):
    start = language.tokenizer.original.bos_token
    (prompt,), _ = language.read_prompts([f"{start} hot"], [])
    assert prompt.tokens.tolist().count(language.alphabet.start) == 1
    assert start in language.prompt_note


def test_an_answer_is_the_token_that_follows_its_prompt(language):
    _, answers = language.read_prompts(["big hot", "big cold"], [" cold", ":"])
    assert answers == [language.ids[" cold"], language.ids[":"]]


@pytest.mark.parametrize(
    ("prompt", "answer", "message"),
    [
        ("big", " hot cold", r"' hot cold' is 2: ' hot', ' cold'"),
        ("big", "", "is 0"),
        ("big ", "cold", "Move the space"),
        ("big:", "expensive", "With its space, ' expensive' is one"),
        (" hot" * 64, " cold", "at most 64 tokens"),
        ("", " cold", "empty"),
    ],
)
def test_an_answer_is_never_cut_to_its_first_token(language, prompt, answer, message):
    with pytest.raises(InputError, match=message):
        language.read_prompts([prompt], [answer])


def test_recased_words_repeat_in_meaning_and_never_as_tokens(language):
    batch = language.test_set("recased", 50, 32, 0)
    for row, answer in zip(batch.tokens, batch.answers, strict=True):
        assert row[-1] not in row[:-1] and answer not in row
        words = [language.vocabulary[token].lower() for token in (*row, answer)]
        assert words[words.index(words[-2]) + 1] == words[-1]


def test_every_test_set_and_word_task_works_under_sentencepiece(llama2):
    assert len(measure("eval", model=llama2, n=2).results) == 4
    found = measure("function-vectors", model=llama2, heads=2, shots=2, n=2)
    assert found.few_shot["nothing"].accuracy["all"].n == 30 + 22 + 30
    assert np.isfinite(found.effects).all()

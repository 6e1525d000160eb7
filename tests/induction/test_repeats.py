import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ialg import InputError
from ialg.induction.score import HeldOut, windows
from ialg.induction.sources import copies
from ialg.probes import patterns
from ialg.probes.repeats import SETS, Alphabet

ALPHABET = Alphabet(62, np.arange(62))
lengths, seeds = st.integers(16, 200), st.integers(0, 2**32)


def followers(row):
    """What came after each earlier occurrence of the last token."""
    return [row[i + 1] for i in range(len(row) - 1) if row[i] == row[-1]]


@pytest.mark.parametrize("name", SETS)
@given(lengths, seeds, st.integers(8, 300))
def test_the_answer_is_the_one_token_that_has_followed_the_query(name, length, seed, symbols):
    batch = Alphabet(symbols, np.arange(symbols)).test_set(name, 8, length, seed)
    assert batch.tokens.shape == (8, length)
    for row, answer, chance in zip(batch.tokens.tolist(), batch.answers, batch.chance, strict=True):
        assert row[0] == symbols and symbols not in row[1:]
        assert set(followers(row)) == {answer}
        assert chance == 1 / len(set(row[1:]))


def test_no_fixed_offset_finds_the_answer():
    batch = ALPHABET.test_set("repeat", 2000, 64, 0)
    assert (batch.tokens == batch.answers[:, None]).mean(0).max() < 0.15
    stream = copies(ALPHABET, np.random.default_rng(0), 2000, 64, jump=0)
    assert (stream[:, :-1] == stream[:, -1:]).mean(0).max() < 0.15


def test_the_other_sets_are_not_literal_repeats():
    def repeated_triples(name):
        rows = ALPHABET.test_set(name, 200, 64, 0).tokens.tolist()
        triples = [[tuple(row[i : i + 3]) for i in range(62)] for row in rows]
        return np.mean([each[i] in each[:i] for each in triples for i in range(40, 62)])

    assert repeated_triples("repeat") == 1
    assert repeated_triples("noisy") < 0.45 and repeated_triples("lookup") < 0.3


@given(st.integers(16, 70), seeds, st.floats(0, 1))
def test_early_tokens_are_always_new_and_late_ones_never(length, seed, jump):
    early, late = windows(length)
    for row in copies(ALPHABET, np.random.default_rng(seed), 8, length, jump).tolist():
        seen = [row[i + 1] in row[: i + 1] for i in range(length)]
        assert not any(seen[early]) and all(seen[late])


def test_a_copy_jumps_as_often_as_asked():
    stream = copies(ALPHABET, np.random.default_rng(0), 2000, 64, jump=0.2).tolist()
    inside = [row for row in stream if row.index(row[-2]) < len(set(row)) - 1]
    went_on = np.mean([row[row.index(row[-2]) + 1] == row[-1] for row in inside])
    assert went_on == pytest.approx(0.8, abs=0.03)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=12))
def test_the_patterns_follow_their_definitions(row):
    definitions = {
        patterns.previous_token: lambda q, k: k == q - 1,
        patterns.duplicate_token: lambda q, k: k < q and row[k] == row[q],
        patterns.prefix_matching: lambda q, k: 0 < k <= q and row[k - 1] == row[q],
    }
    for pattern, holds in definitions.items():
        expected = [[holds(q, k) for k in range(len(row))] for q in range(len(row))]
        assert pattern(np.array([row]))[0].tolist() == expected


def test_the_score_is_the_late_loss_less_the_early_loss():
    held_out = HeldOut(np.zeros((1, 65), int), "", windows(64))
    ((_, weights),) = held_out.terms
    assert np.arange(1.0, 65) @ weights == np.mean(range(57, 65)) - np.mean(range(5, 13))
    assert "57 to 64 less the loss on tokens 5 to 12" in held_out.about
    early, late = windows(512)
    assert 49 in range(512)[early] and 499 in range(512)[late]  # the paper's two tokens


def test_a_seed_decides_a_set():
    first, again, other = (ALPHABET.test_set("noisy", 4, 32, seed).tokens for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        (("repaet", 4, 32, 0), "Did you mean 'repeat'"),
        (("repeat", 4, 15, 0), "tokens in a sequence"),
        (("lookup", 1_000_000, 10_000, 0), "tokens in a set"),
    ],
)
def test_a_set_that_cannot_be_drawn_is_refused(asked, message):
    with pytest.raises(InputError, match=message):
        ALPHABET.test_set(*asked)

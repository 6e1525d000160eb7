import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ialg import limits
from ialg.algebra.sampler import draw
from ialg.algebra.solutions import solve
from ialg.algebra.text import format_facts, parse, read, read_prompts
from ialg.errors import InputError
from tests.algebra import plain


@pytest.mark.parametrize(
    "text",
    [
        ",ab=c,0f=1",
        "ab=c,0f=1,",
        " a b = c ; 0 f = 1 ",
        "a*b=c, 0 · f=1  # why",
        "# title\r\n\r\n,ab=c,0f=1\r\n",
        '"# title, quoted"\r",ab=c,0f=1",,\r,,\r',
        "ab=c\t0f=1",
        "a * b = c   0 * f = 1",
        "ab=c,\u00a00f=1",
        "ab\uff1dc\uff0c0f\uff1d1",
    ],
)
def test_the_way_a_sequence_is_typed_changes_nothing(text):
    sequences = parse(text)
    assert len(sequences) == 1
    assert sequences.facts(0).tolist() == [[10, 11, 12], [0, 15, 1]]


@pytest.mark.parametrize("ending", ["", "?", " ? ", ",", " # soon"])
def test_the_answer_may_be_missing(ending):
    sequences = parse(",ab=c,ba=" + ending)
    assert sequences.facts(0).tolist() == [[10, 11, 12], [11, 10, -1]]
    assert sequences.text(0) == ",ab=c,ba=?"


def test_a_symbol_gets_its_id_from_its_name_wherever_it_stands():
    sequences = parse("xA=a,éx=?\n,ab=c")
    assert sequences.facts(0).tolist() == [[1, 11, 10], [9, 1, -1]]
    assert sequences.text(0) == ",xA=a,éx=?"
    assert sequences.symbols(0)[8:10] == ("<8>", "é")
    assert sequences.symbols(0)[16:] == ("=", "^", ",")
    assert sequences.facts(1).tolist() == [[10, 11, 12]]


def test_sixteen_letters_in_a_row_keep_their_ids_from_line_to_line():
    sequences = parse("gh=v,gh=v\nvh=g,vh=g")
    assert [sequences.facts(row)[-1].tolist() for row in (0, 1)] == [[0, 1, 15], [15, 1, 0]]


def test_the_prompts_of_a_pair_and_their_answers_share_their_symbols():
    (base, source), answers = read_prompts(["x*A=a, xA=", "xA=Q; xA=? # why"], [" a", "Q"])
    assert base.texts == (",", "x", "A", "=", "a", ",", "x", "A", "=")
    assert np.flatnonzero(base.tokens != source.tokens).tolist() == [4]
    assert answers == [base.tokens[4], source.tokens[4]]
    assert len({*answers, *base.tokens[1:3]}) == 4
    with pytest.raises(InputError, match="without the answer"):
        read_prompts(["ab=c,ab=c"], ["c"])
    with pytest.raises(InputError, match="single letter"):
        read_prompts(["ab=c,ab="], ["cc"])


def test_batches_group_lines_by_length_and_keep_their_places():
    sequences = parse("12=3,12=3\n\n45=\n67=8,76=9")
    (short_rows, short), (long_rows, long) = sequences.batches()
    assert sequences.lines == (1, 3, 4)
    assert (short_rows.tolist(), long_rows.tolist()) == ([1], [0, 2])
    assert (short.tokens.tolist(), short.answers.tolist()) == ([[18, 4, 5, 16]], [-1])
    assert long.answers.tolist() == [3, 9]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ab=c,ab", "fact 2, 'ab', has no '='"),
        ("ab=,ab=c", "fact 1, 'ab=', has no answer"),
        ("ab=?,ab=c", "fact 1, 'ab=.', has no answer"),
        ("3*4=12,ab=", "fact 1, .*single letter or digit"),
        ("ab=cde=f", "fact 1, .*more than one '='"),
        ("a+b=c", "fact 1, .*holds '.'"),
        ("ab=c\x1b[2J", r"fact 1, .*holds '\\x1b'"),
        ("gh=i,jk=l,mn=o,pq=r,st=u,vw=", "it has 17 different symbols"),
        pytest.param(",ab=c" * 2001, "2,001 facts are more than the limit", id="many facts"),
        pytest.param("a" * 200_000, "it is longer than the limit", id="long line"),
    ],
)
def test_a_malformed_line_is_named_with_its_cause(line, message):
    with pytest.raises(InputError, match=f"Line 3 of mine: {message}"):
        parse(f"ab=c\n# note\n{line}\n", "mine")


def test_too_few_or_too_many_sequences_are_refused(monkeypatch):
    with pytest.raises(InputError, match="No sequences"):
        parse("# nothing\n \n")
    monkeypatch.setattr(limits, "SEQUENCES", 2)
    with pytest.raises(InputError, match="limit of 2 sequences"):
        parse("ab=c\n" * 3)
    monkeypatch.setattr(limits, "TOKENS", 10)
    with pytest.raises(InputError, match="limit of 10 tokens"):
        parse("ab=c,ab=c,ab=c")


@given(st.integers(0, 1000), st.integers(1, 30))
def test_formatted_facts_parse_back(seed, k):
    facts = draw("train", 4, k, seed).facts
    facts[0, -1, 2] = -1
    [(_, parsed)] = parse("\n".join(format_facts(facts))).by_length()
    assert np.array_equal(parsed, facts)


@settings(max_examples=200)
@given(st.lists(st.sampled_from(["ab=c", "xy=", "zÿ=1", *',,;=?*#" \n']) | st.characters()))
def test_any_text_is_refused_or_keeps_its_meaning(pieces):
    try:
        sequences = parse("".join(pieces))
    except InputError:
        return
    assert len(solve(sequences).results) == len(sequences)
    for row in range(len(sequences)):
        assert np.array_equal(parse(sequences.text(row)).facts(0), sequences.facts(row))


def test_the_authors_files_read_as_they_are():
    expected = plain.reference("cancel-25")
    [(_, facts)] = read(plain.REFERENCE / "cancel-25.txt").by_length()
    assert np.array_equal(facts, expected)

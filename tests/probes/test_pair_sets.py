import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ialg import InputError, measure
from ialg.algebra.task import Algebra
from ialg.probes.pair_sets import PairSet, read_pairs

TASK = Algebra({})
KEYS = "base", "source", "answer", "source_answer", "@copied"
ROWS = [
    dict(zip(KEYS, row, strict=True))
    for row in (("11=2,12=3,12=", "11=2,12=4,12=", 3, 4, 9), ("56=7,56=", "56=8,56=", 7, 8, 4))
]
LINES = "\n".join(map(json.dumps, ROWS))


def table(delimiter=",", header=KEYS):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *(row.values() for row in ROWS)])
    return text.getvalue()


def read(tmp_path, text, name="pairs.txt"):
    (tmp_path / name).write_text(text, newline="")
    return read_pairs(tmp_path / name, TASK)


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        f"\ufeff{LINES}\n\n".replace("\n", "\r\n"),
        json.dumps(ROWS, indent=2),
        f"```json\n// two pairs\n{LINES}\n```\n",
        LINES.replace(": 9}", ": 9.0}").replace(": 3,", ": 3.0,"),
        LINES.replace(": 9}", ': "9:10"}'),
        table(),
        table(";"),
        "My pairs\n\n" + table("\t", ["Base", " Source", "ANSWER", "Source Answer", "@copied"]),
        "```csv\n" + table().replace(",9\r", ",9.0\r") + "```\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    short, long = read(tmp_path, text).groups
    assert short.base.tokens.tolist() == [[18, 5, 6, 16, 7, 18, 5, 6, 16]]
    assert (long.source.tokens[0, 9], long.base.answers[0], long.targets[0]) == (4, 3, 4)
    assert [np.flatnonzero(one.base.spans["copied"]).tolist() for one in (short, long)] == [
        [4],
        [9],
    ]


def test_both_sides_of_a_pair_share_their_symbols_and_a_span_may_be_text(tmp_path):
    row = dict(zip(KEYS, ("xy=z,xy=", "xy=w,xy=", "z", "w", "=z"), strict=True))
    (pairs,) = read(tmp_path, json.dumps(row | {"target": "x"})).groups
    assert np.flatnonzero(pairs.base.tokens != pairs.source.tokens).tolist() == [4]
    assert pairs.targets[0] == pairs.base.tokens[0, 1] != pairs.source.answers[0]
    assert np.flatnonzero(pairs.base.spans["copied"]).tolist() == [3, 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LINES.replace('"56=8,56="', '"56="'), "Line 2 .* cannot be aligned"),
        (LINES.replace('"answer": 7, ', ""), "Line 2 .* no `answer`"),
        (LINES.replace('"56=7,56="', '"56=7,56=7"'), "Line 2 .* must end at its query's ="),
        (LINES.replace(": 4}", ': "56"}'), "Line 2 .* past the 9 tokens"),
        (LINES.replace(": 4}", ': "6="}'), "Line 2 .* 2 times"),
        (json.dumps(ROWS[0] | {"base": "11=1,11=1,11=", "@copied": "11=1,11="}), "2 times"),
        (LINES[:-1], "Line 2 .* not valid JSON"),
        (table().replace('"', ""), "Line 2 .* double quotes"),
        (table(header=[*KEYS[:4], "Base"]), "column base twice"),
        ("ab=c,ab=c", "not a file of pairs"),
    ],
)
def test_a_bad_pair_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@given(st.lists(st.integers(0, 11), max_size=20), st.integers(0, 9))
def test_halves_share_no_pair_and_do_not_depend_on_the_order(picks, seed):
    pairs = TASK.pairs("copy", 12, 4, 0)[np.array([0, 1, *picks])]

    def contents(chosen):
        halves = PairSet.of(chosen, "").halves(seed)
        return [[row.tobytes() for row in half.groups[0].base.tokens] for half in halves]

    first, second = contents(pairs)
    assert len(first) + len(second) == len(pairs) and not set(first) & set(second)
    assert contents(pairs[::-1]) == [first, second]


@pytest.mark.parametrize("at", ["4", "4:-1", "-5:12", "4+-1"])
def test_a_map_of_mixed_lengths_takes_no_position_from_the_start(tiny_run, tmp_path, at):
    (tmp_path / "pairs.jsonl").write_text(LINES)
    with pytest.raises(InputError, match="count --at from the end"):
        measure("patch", tiny_run, pairs=tmp_path / "pairs.jsonl", over="positions", at=at)

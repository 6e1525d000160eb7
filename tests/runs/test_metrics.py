import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ialg.runs.metrics import Metrics
from ialg.runs.onsets import onset_index


def lines(rows):
    return b"".join(json.dumps(row).encode() + b"\n" for row in rows)


ROWS = [{"step": step, "loss": 1 / (step + 1)} for step in range(20)]


@given(st.lists(st.integers(0, len(lines(ROWS))), max_size=6))
def test_a_follower_sees_every_whole_row_however_the_file_grows(tmp_path_factory, cuts):
    metrics, data = Metrics(tmp_path_factory.mktemp("run") / "metrics.jsonl"), lines(ROWS)
    for cut in [*sorted(cuts), len(data)]:
        metrics.path.write_bytes(data[:cut])
        metrics.refresh()
        whole = ROWS[: data[:cut].count(b"\n")]
        assert metrics.curve("loss")[1].tolist() == [row["loss"] for row in whole]
    assert not metrics.damaged


def test_a_follower_notices_that_a_resumed_run_rewrote_its_rows(tmp_path):
    metrics = Metrics(tmp_path / "metrics.jsonl")
    metrics.path.write_bytes(lines(ROWS[:10]))
    metrics.refresh()
    metrics.path.write_bytes(lines(ROWS[:5] + [{"step": s, "loss": 7} for s in range(5, 30)]))
    assert metrics.refresh()
    assert (metrics.rows, metrics.at("loss", 4), metrics.at("loss", 6)) == (30, 0.2, 7)
    assert not metrics.refresh()


@given(st.binary(max_size=40) | st.sampled_from([b"[1]", b'{"step":"x"}', b'{"step":1e999}']))
def test_a_damaged_line_costs_that_line_alone(tmp_path_factory, junk):
    metrics = Metrics(tmp_path_factory.mktemp("run") / "metrics.jsonl")
    metrics.path.write_bytes(
        lines(ROWS[:3]) + b"x" * (not junk.strip()) + junk + b"\n" + lines(ROWS[3:])
    )
    metrics.refresh()
    assert metrics.curve("loss")[0].tolist() == list(range(20))
    assert metrics.damaged


def test_an_onset_is_where_a_skill_passes_halfway_for_good():
    assert onset_index(np.array([0.1, 0.7, 0.2, 0.5, 0.6, 1.0]), chance=0.1) == 4
    assert onset_index(np.array([0.1, 0.9, 0.12]), chance=0.1) is None
    assert onset_index(np.array([]), chance=0.1) is None

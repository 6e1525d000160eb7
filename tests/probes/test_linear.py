import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ialg import InputError, measure
from ialg.algebra.sampler import draw
from ialg.algebra.text import format_facts
from ialg.probes.linear import _PENALTIES, ridge_predictions


@given(st.integers(0, 99), st.sampled_from([12, 60]))
def test_the_probe_is_ridge_regression_with_the_best_cross_validated_penalty(seed, n):
    rng = np.random.default_rng(seed)
    x, unseen = rng.normal(size=(n, 20)), rng.normal(size=(30, 20))
    labels = (x[:, :3] + rng.normal(size=(n, 3))).argmax(1)
    z, new = ((one - x.mean(0)) / x.std(0) for one in (x, unseen))
    classes = np.unique(labels)
    y = (labels[:, None] == classes).astype(float)

    def solved(penalty):
        inverse = np.linalg.solve(z.T @ z + n * penalty * np.eye(20), z.T)
        error = ((y - y.mean(0) - z @ inverse @ y) ** 2).sum()
        return error / (n - 1 - np.trace(z @ inverse)) ** 2, new @ inverse @ y + y.mean(0)

    _, scores = min(map(solved, _PENALTIES), key=lambda both: both[0])
    assert (ridge_predictions(x, labels[None], unseen)[0] == classes[scores.argmax(1)]).all()


def rows(n=400):
    for facts in (3, 4):
        for line in format_facts(draw("copy", n // 2, facts, 0).facts):
            yield {"prompt": line[:-1], "answer": line[-1], "Odd Left": int(line[-4], 16) % 2}


def write(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def test_a_label_is_read_only_where_the_planted_model_holds_it(planted, tmp_path):
    file = write(tmp_path / "mine.jsonl", rows())
    found = measure("probe", planted, file=file, label="odd left", at="-4:")
    scores = {score.part: score for score in found.scores}
    assert found.classes == ("0", "1") and len(scores) == 3 * 4
    assert scores["resid.0@-3"].accuracy == scores["resid.0@-3"].untrained == 1  # the token itself
    assert scores["resid.0@-1"].accuracy < 0.62 and scores["resid.1@-1"].accuracy > 0.97
    assert max(score.shuffled for score in found.scores) < 0.75

    answer = measure("probe", planted, file=file, over="roles", at="query.equals").scores
    assert [score.accuracy > 0.95 for score in answer] == [False, False, True]
    assert answer[2].untrained < 0.5
    broken = measure("probe", planted, file=file, at="-1", layers=[2], ablate=["1.1"])
    assert broken.scores[0].accuracy < 0.5


def test_the_order_of_the_rows_does_not_matter(planted, tmp_path):
    listed = list(rows(80))
    files = write(tmp_path / "a.jsonl", listed), write(tmp_path / "b.jsonl", listed[::-1])
    first, second = (measure("probe", planted, file=f, label="odd_left", at="-2:") for f in files)
    assert first.scores == second.scores


def test_a_probe_is_followed_through_training(planted):
    found = measure("probe-history", planted, at="-1", layers=[2], n=300)
    assert found.parts == ("resid.2@18",) and found.values[0, 0] < 0.5 < 0.95 < found.values[1, 0]


@pytest.mark.parametrize(
    ("change", "label", "message"),
    [
        (lambda i, row: row, "odd lft", "Did you mean 'odd_left'"),
        (lambda i, row: row | {"id": i}, "id", "takes 20 in 20 rows"),
        (lambda i, row: row | {"kind": "" if i == 4 else i % 2}, "kind", "Line 5 .* has no kind"),
    ],
)
def test_a_bad_label_is_refused(planted, tmp_path, change, label, message):
    file = write(tmp_path / "mine.jsonl", (change(*row) for row in enumerate(rows(20))))
    with pytest.raises(InputError, match=message):
        measure("probe", planted, file=file, label=label)

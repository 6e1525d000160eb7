import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ialg.algebra.sampler import draw
from ialg.algebra.structures import FAMILIES
from ialg.algebra.topics.lengths import heights
from ialg.opening import open_model
from tests.algebra.topics.oracle import run, shown_identities


def test_a_model_that_only_copies_and_spots_identities_leaves_cancel_to_the_solvers(oracle):
    result = run("lengths", oracle, dists=["copy", "cancel", "associate"], lengths=[10, 3], n=40)
    copy, cancel, associate = result.curves
    assert [(p.facts, p.accuracy.value, p.coverage) for p in copy.points] == [(3, 1, 1), (10, 1, 1)]
    assert (copy.auc.value, copy.gap.value) == (1, 0)
    assert cancel.coverage_auc.value == 1
    assert cancel.gap.value == pytest.approx(cancel.auc.value - 1) and cancel.gap.high < -0.3
    assert [(p.facts, p.accuracy.value) for p in associate.points] == [(10, 0)]
    assert "associate at 3" in result.notes[-1]


def test_accuracy_at_a_length_is_that_of_a_plain_forward_pass(tiny_run):
    point = run("lengths", tiny_run, dists=["train"], lengths=[7], n=200).curves[0].points[0]
    batch = draw("train", 200, 7, 7, mix=0.5).batch
    logits = open_model(tiny_run).model.module(torch.tensor(batch.tokens).long())
    assert point.accuracy.value == (logits[:, -1].argmax(1).numpy() == batch.answers).mean() > 0


def test_lengths_past_the_trained_ones_are_flagged(tiny_run):
    result = run("lengths", tiny_run, dists=["holdout"], n=4)
    flags = {p.facts: p.trained for p in result.curves[0].points}
    assert flags == {2: True, 5: True, 10: True, 15: False, 20: False, 25: False}
    assert result.view().panels[0].marks == ((15, "past training"),)
    assert "past the 10" in result.notes[0]


@given(st.sets(st.integers(1, 200), min_size=2, max_size=8))
def test_the_mean_height_of_a_straight_line_is_that_at_its_middle(lengths):
    lengths = sorted(lengths)
    line = np.array(lengths, float)[:, None] / 200
    assert heights(lengths, line)[0] == pytest.approx((lengths[0] + lengths[-1]) / 400)


def test_each_member_of_a_family_has_a_curve_on_its_own_sequences(oracle):
    result = run("lengths", oracle, structures=["dihedral"], members=True, lengths=[12], n=30)
    assert [(c.dist, c.structure) for c in result.curves] == [
        (dist, name) for dist in ("train", "holdout") for name in FAMILIES["dihedral"]
    ]
    drawn = draw("holdout", 30, 12, 12, mix=0, structures=["D5"]).facts.tolist()
    right = [bool(shown_identities(context, a, b)) for *context, (a, b, _) in drawn]
    assert result.curves[-1].auc.value == np.mean(right)
    assert result.view().panels[3].values[-1] == (np.mean(right),)


def test_the_ceiling_lies_above_the_solvers_and_is_1_where_the_answer_is_shown(oracle):
    holdout, copy = run("lengths", oracle, dists=["holdout", "copy"], lengths=[20], n=60).curves
    assert holdout.points[0].coverage + 0.3 < holdout.points[0].ceiling < 1
    assert copy.points[0].ceiling == copy.ceiling_auc == 1

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ialg.algebra.sampler import draw
from ialg.algebra.structures import FAMILIES
from ialg.algebra.topics.lengths import heights
from ialg.errors import InputError
from ialg.experiments import make_request, measure
from ialg.probes.loaded import open_model
from tests.algebra.topics.oracle import Oracle, shown_identities


def run(name, loaded, **options):
    return measure(loaded, None, make_request(name, options))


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


def test_each_group_is_scored_on_its_own_sequences(oracle):
    result = run("structures", oracle, structures=["dihedral", "Q8"], n=120, facts=12)
    dihedral, quaternions = result.results
    drawn = draw("holdout", 120, 12, 0, mix=0, structures=["dihedral"])
    right = {name: [] for name in FAMILIES["dihedral"]}
    for (*context, (a, b, _)), order in zip(drawn.facts.tolist(), drawn.worlds.orders, strict=True):
        right[f"D{order[0] // 2}"].append(bool(shown_identities(context, a, b)))
    assert {m.name: (m.accuracy.value, m.accuracy.n) for m in dihedral.members} == {
        name: (np.mean(hits), len(hits)) for name, hits in right.items()
    }
    assert (dihedral.trained, quaternions.trained, quaternions.members) == (True, False, ())


def test_a_model_that_never_takes_0_for_an_identity_is_caught(oracle):
    fair = run("zero-identity", oracle, n=50)
    blind = run("zero-identity", replace(oracle, model=Oracle(blind_to=0)), n=50)
    assert (fair.at_zero.value, fair.elsewhere.value, fair.change.value) == (1, 1, 0)
    assert (blind.at_zero.value, blind.elsewhere.value, blind.change.value) == (0, 1, -1)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("lengths", {"dists": ["trian"]}, "Did you mean 'train'"),
        ("lengths", {"dists": ["associate"], "lengths": [2]}, "at least 4 facts"),
        ("lengths", {"lengths": [2000, 1999], "n": 20_000}, "tokens in a curve"),
        ("structures", {"structures": ["cyclic", "Q9"]}, "Unknown structure 'Q9'"),
        ("fact-attention", {"head": "7.0"}, "There is no head 7.0"),
        ("head-output", {"head": "mlp.0"}, "not a head"),
        ("misleading", {"facts": 1}, "at least 2 facts"),
        ("identity-pca", {"layer": 2}, "There is no layer 2"),
        ("identity-pca", {"n": 1}, "Bad value for n"),
        ("steering", {"scales": ["nan"]}, "Bad value for scales"),
        ("steering", {"facts": 1}, "at least 2 facts"),
        ("phases", {"others": ["no/such"]}, "no run at no/such"),
    ],
)
def test_bad_input_names_its_cause(tiny_run, name, options, cause):
    with pytest.raises(InputError, match=cause):
        run(name, tiny_run, **options)

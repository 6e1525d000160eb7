import numpy as np
import pytest

from ialg import InputError, measure
from ialg.algebra.topics.copying import grow
from ialg.probes.engine.places import Part
from ialg.probes.minimal import other_sets
from ialg.stats import Estimate
from ialg.task import silent

CIRCUIT = [(0, 0), (0, 2), (1, 1)]


def mask(*heads):
    chosen = np.zeros((2, 4), bool)
    chosen[tuple(zip(*heads, strict=True))] = True
    return chosen


@pytest.mark.parametrize("score", ["copy-effect", "copy-effect-minimal"])
def test_the_copying_effect_singles_out_the_planted_head(planted, score):
    found = measure("heads", planted, score=score, n=64)
    assert found.low[1, 1] < found.scores[1, 1] > 0.8
    assert np.abs(found.scores[~mask((1, 1))]).max() < 0.15
    assert [len(joint.heads) for joint in found.joint] == [1, 2, 3]
    assert found.joint[0].heads == ("1.1",)
    assert found.joint[2].effect == pytest.approx(found.scores[1, 1], abs=0.05)
    assert found.every_head.value == pytest.approx(found.scores[1, 1], abs=0.05)


def test_the_search_finds_a_head_that_counts_only_beside_another():
    def effects(sets, _):
        worth = (0.3 * (0 in s) + 0.2 * (1 in s) + 0.5 * ({0, 3} <= set(s)) for s in sets)
        return [Estimate(value, value, value, 1) for value in worth]

    assert grow(range(4), 9, effects, silent) == [[0], [0, 3], [0, 3, 1], [0, 3, 1, 2]]


def test_a_head_that_is_ablated_has_no_effect_left_to_patch(planted):
    found = measure("heads", planted, n=32, ablate=["1.1"])
    assert np.abs(found.scores).max() < 0.02
    assert "1.1 (resample)" in str(found.measured_on)


@pytest.mark.parametrize("mode", ["resample", "mean", "zero"])
def test_ablation_costs_accuracy_in_the_planted_heads_alone(planted, mode):
    found = measure("heads", planted, score="ablation", dist="copy", n=256, mode=mode, joint=0)
    assert found.scores[1, 1] > 0.8
    assert (found.scores[mask(*CIRCUIT)] > 0.02).all()
    assert (np.abs(found.scores[~mask(*CIRCUIT)]) < 0.01).all()


def test_the_smallest_set_is_the_planted_circuit_and_no_other_set_keeps_copying(planted):
    found = measure("minimal-heads", planted, n=128, controls=55, keep=0.98)
    assert found.heads == ("0.0", "0.2", "1.1")
    assert found.holds and found.accuracy == 1
    assert len(found.random) == 55 and max(found.random) < found.goal
    assert [removal.left for removal in found.path] == [7, 6, 5, 4, 3]


def test_a_model_at_chance_has_no_mechanism_to_keep(planted):
    found = measure("minimal-heads", planted, step=0, n=32)
    assert found.holds is None and "not above chance" in found.notes[0]


def test_random_sets_differ_from_each_other_and_from_the_one_found():
    heads = [Part(0, head) for head in range(6)]
    drawn = {frozenset(one) for one in other_sets(heads, heads[:2], 13, seed=0)}
    assert len(drawn) == 13 and frozenset(heads[:2]) not in drawn
    assert {len(one) for one in drawn} == {2}


def test_the_map_by_checkpoints_shows_when_the_head_took_up_its_job(planted):
    history = measure("heads-history", planted, n=32)
    assert history.steps == (0, 10)
    assert np.abs(history.scores[0]).max() < 0.05 and history.scores[1, 1, 1] > 0.8
    assert np.array_equal(history.scores[1], measure("heads", planted, n=32).scores)


def test_the_ablated_accuracy_through_training_equals_eval_at_each_step(planted):
    options = {"n": 32, "dist": "copy", "ablate": ["1.1"]}
    (curve,) = measure("eval-history", planted, **options).curves
    points = [measure("eval", planted, step, **options).results[0] for step in (0, 10)]
    assert curve.accuracy == tuple(point.accuracy for point in points)
    assert curve.intact == (points[0].intact, 1)


def test_the_microscope_shows_the_planted_head_at_work(planted):
    seen = measure("sequence", planted, text="p*q=r; qq=s; rp=q; pq=")
    assert (seen.text, seen.answer, seen.prediction) == (",pq=r,qq=s,rp=q,pq=?", None, "r")
    assert seen.candidates["copy"] == ("r",) and seen.roles[0] == "same"
    assert seen.closure == ("p", "q", "r", "s") and seen.eliminated == ("r", "s")
    p, q, r = map(seen.symbols.index, "pqr")
    assert seen.table[q][q] == ["s"] and seen.table[p][p] == []
    assert seen.attention[1, 1, 4] > 0.99 and seen.attention[0, 0, 16] > 0.99
    assert seen.pushes.names[seen.pushes.logits[:, seen.symbols.index("r")].argmax()] == "1.1"
    assert seen.lens.probabilities[1, r] < 0.1 < 0.99 < seen.lens.probabilities[2, r]


def test_the_microscope_resamples_from_the_source_that_it_is_given(planted):
    options = {"text": "12=3,22=4,31=2,12=", "ablate": ["1.1"]}
    seen = measure("sequence", planted, source="56=7,66=8,75=6,56=", **options)
    assert seen.prediction == "7" and seen.intact_probabilities.argmax() == 3
    with pytest.raises(InputError, match="the sequence itself"):
        measure("sequence", planted, source=options["text"], **options)
    with pytest.raises(InputError, match="same number"):
        measure("sequence", planted, source="12=", **options)


def test_a_sequence_that_an_ablation_broke_is_broken_under_the_microscope_too(planted):
    options = {"ablate": ["1.1", "0.0"]}
    (copy,) = measure("eval", planted, dist="copy", n=32, show="broken", most=4, **options).results
    assert len(copy.examples) == 4
    for example in copy.examples:
        seen = measure("sequence", planted, text=example.text, source=example.source, **options)
        assert example.intact_prediction == example.answer != example.prediction == seen.prediction


def test_an_unknown_score_gets_the_nearest_name(tiny_run):
    with pytest.raises(InputError, match="Did you mean 'copy-effect'"):
        measure("heads", tiny_run, score="copy-efect")

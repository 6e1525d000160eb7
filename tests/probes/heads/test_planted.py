"""Each probe finds the circuit that was planted, and nothing else."""

import numpy as np
import pytest

from ialg import InputError, measure
from ialg.probes.heads import head_scores, unused_options


def sized(score, **options):
    return {} if "n" in unused_options("induction", {"score": score}) else options


def alone(found, layer, head, least, most):
    others = np.delete(found.scores, 3 * layer + head)
    return found.scores[layer, head] > least and np.nanmax(np.abs(others)) < most


@pytest.mark.parametrize(
    ("score", "head", "least", "most"),
    [
        ("prefix-matching", (1, 1), 0.9, 0.15),
        ("previous-token", (0, 2), 0.95, 0.25),
        ("copying", (1, 1), 2, 0.1),
        ("k-composition", (1, 1), 0.05, 0.02),
        ("qk-diagonal", (1, 1), 0.99, 0.1),
        ("path-k", (0, 2), 3, 0.1),
    ],
)
def test_a_score_singles_out_its_head(keyed, score, head, least, most):
    found = measure("heads", keyed, score=score, **sized(score, n=16))
    assert alone(found, *head, least, most), found


def test_the_ov_circuit_of_the_induction_head_has_positive_eigenvalues(keyed):
    assert measure("heads", keyed, score="ov-eigenvalues").scores[1, 1] > 0.99


def test_path_patching_tells_k_composition_from_pointer_arithmetic(keyed, pointing):
    for run, job, route in ((keyed, "previous", "K"), (pointing, "duplicate", "Q")):
        wiring = measure("head-paths", run, n=16)
        (edge,) = (edge for edge in wiring.into("1.1") if edge.drawn)
        assert wiring.receivers == ("1.1",) and wiring.node("1.1").job == "induction"
        assert (edge.sender, wiring.node(edge.sender).job, edge.route) == ("0.2", job, route)
        assert edge.attention_lost.low > 0.3 and edge.loss.low > 1
        assert f"0.2 {job} " in str(wiring) and f"-{route}-+-> 1.1 induction" in str(wiring)
    assert alone(measure("heads", pointing, score="duplicate-token", n=16), 0, 2, 0.9, 0.15)


def test_the_pair_that_composes_most_is_the_planted_one(keyed):
    assert measure("composition", keyed).view().panels[0].rows[0][:3] == ("0.2", "K", "1.1")


def test_ablating_the_previous_token_head_stops_prefix_matching(keyed):
    for n in (1, 16):
        assert measure("heads", keyed, ablate=["0.2"], n=n).scores[1, 1] < 0.15


def test_only_the_circuit_has_a_part_in_the_score_and_only_once_it_exists(keyed):
    history = measure("heads-history", keyed, score="icl-effect", mode="mean", n=16)
    before, after = history.scores
    assert np.abs(before).max() < 0.2
    assert min(after[0, 2], after[1, 1]) > 2 and np.abs(np.delete(after, [2, 4])).max() < 0.05


def test_ablating_the_induction_head_removes_the_score_and_other_heads_do_not(keyed):
    found = measure("induction-ablation", keyed, n=32)
    assert found.induction.heads == (("1.1",),) and found.previous_token.heads == (("0.2",),)
    assert found.intact.high < -2 and found.induction.removed > 0.9
    assert abs(found.outside.removed) < 0.02
    assert {head for (head,) in found.outside.heads} <= {"0.0", "0.1", "1.0", "1.2"}


def test_a_random_model_has_no_induction_head_to_ablate(keyed):
    found = measure("induction-ablation", keyed, step=0, n=8)
    assert found.induction is None and "no induction head" in found.notes[-1]


def test_a_typed_text_shows_the_head_at_work_and_what_its_ablation_costs(keyed):
    seen = measure("attention", keyed, text="x y z w x y")
    assert seen.head == "1.1" and seen.tokens == ("^", *"xyzwxy")
    assert seen.attention[5, 2] > 0.9 and seen.guesses[0].token == "z"
    blinded = measure("attention", keyed, text="xyzwxy", ablate=["0.2"])
    assert blinded.head == "1.1" and blinded.attention[5, 2] < 0.1
    ablated = measure("attention", keyed, text="xyzwxy", ablate=["1.1"], mode="zero")
    assert ablated.guesses[0].intact == pytest.approx(seen.guesses[0].probability)
    assert ablated.guesses[0].probability == pytest.approx(1 / 63, rel=0.01)


def test_every_score_of_the_table_gives_numbers_for_a_run_and_a_pretrained_model(dense, folder):
    for score in head_scores("induction"):
        for loaded in ({"run": dense}, {"model": folder}):
            found = measure("heads", score=score, **sized(score, n=2, facts=16), **loaded)
            assert found.scores.shape == (3, 2) and np.isfinite(found.scores).all(1).any(), score


@pytest.mark.parametrize(
    ("experiment", "options", "message"),
    [
        ("head-paths", {"into": ["0.1"]}, "first layer"),
        ("heads", {"score": "path-k", "into": ["0.1"]}, "first layer"),
        ("head-paths", {"into": ["mlp.1"]}, "needs a head"),
        ("attention", {"head": "2.0"}, "no head 2.0"),
        ("attention", {"text": " "}, "has 0 tokens"),
        ("attention", {"text": "a" * 30}, "24 positions"),
        ("icl", {"facts": 8}, "tokens in a sequence"),
        ("function-vectors", {}, "applies to the pretrained task"),
    ],
)
def test_bad_options_are_refused_with_their_cause(keyed, experiment, options, message):
    with pytest.raises(InputError, match=message):
        measure(experiment, keyed, **options)

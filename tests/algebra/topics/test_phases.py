from dataclasses import replace

import numpy as np
import pytest

from ialg.algebra.closure import STRICT
from ialg.algebra.structures import TRAINING
from ialg.algebra.topics.order import CLAIMS
from ialg.algebra.topics.phases import (
    SKILLS,
    PhasesResult,
    Training,
    arrivals,
    lag,
    skill_levels,
)
from ialg.algebra.tracking import AlgebraTracker
from ialg.opening import open_model
from ialg.report.checking import Report
from ialg.report.claim import ReportContext
from ialg.task import silent
from tests.algebra.topics.oracle import Oracle, run

STEPS = tuple(range(0, 1100, 50))
AS_THE_PAPER = {
    "structure": 50,
    "closure": 100,
    "promotion": 100,
    "copy": 300,
    "commute": 350,
    "elimination": 600,
    "demotion": 700,
    "associate": 900,
}


def synthetic(identity=0.5, drop=1.0, **changes):
    """Each skill steps from 0 to 1 at its onset, and the loss drops when copying comes."""
    onsets, steps = AS_THE_PAPER | changes, np.array(STEPS)
    curves = {SKILLS[s][0]: 1.0 * (steps >= (at or np.inf)) for s, at in onsets.items()}
    curves |= {"identity": identity * curves["promotion"]}
    curves |= {"answer_loss": 3 - steps / 1000 - drop * curves["copy"]}
    skills = arrivals(STEPS, curves, dict.fromkeys(curves, 0))
    return Training("made-up", 0, False, (), STEPS, curves, skills, lag(skills))


@pytest.fixture(scope="module")
def second_seed(make_run):
    return make_run("second", "seed=1")


def not_holding(plain_run, second_seed, *runs):
    context = ReportContext(open_model(plain_run), Report(others=(second_seed.reference,)))
    result = PhasesResult(measured_on=context.loaded.measured_on(context.request, ""), runs=runs)
    context.measure = lambda *_: result
    verdicts = {claim.id: claim.check(context).holds for claim in CLAIMS}
    return {name: holds for name, holds in verdicts.items() if not holds}


def test_an_onset_is_where_a_curve_passes_halfway_for_good():
    curves = {"copy": [0.2, 0.7, 0.5, 0.61, 1.0], "commute": [0.2, 0.9, 0.9, 0.2, 0.25]}
    chance, steps = {"copy": 0.2, "commute": 0.2}, [0, 10, 20, 40, 80]
    found = arrivals(steps, curves, chance, [25])
    assert (found["copy"].after, found["copy"].onset, found["copy"].on_boundary) == (20, 40, True)
    assert (found["commute"].onset, found["commute"].on_boundary) == (None, False)
    assert not arrivals(steps, curves, chance, [5, 40])["copy"].on_boundary


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {}),
        ({"closure": 50}, {"order-closure": None, "seeds": None}),
        ({"structure": 150}, {"order-closure": False, "seeds": False}),
        ({"identity": 0.3}, {"order-promotion": False}),
        ({"identity": 1.0}, {"order-promotion": False}),
        ({"promotion": 400}, {"order-promotion": False}),
        ({"drop": 0.02}, {"copy-drop": False}),
        (
            {"structure": 250, "closure": 300},
            {"copy-drop": None, "order-closure": None, "seeds": None},
        ),
        ({"commute": 250}, {"order-commute": False, "seeds": False}),
        ({"commute": 300}, {"order-commute": None, "seeds": None}),
        ({"elimination": 450}, {"together": False}),
        ({"elimination": 250, "demotion": 250}, {"order-elimination": False, "seeds": False}),
        ({"associate": 650}, {"order-associate": False}),
        ({"associate": None}, {"order-associate": False}),
        (
            {"demotion": None},
            dict.fromkeys(
                ("skills", "order-elimination", "together", "order-associate", "seeds"), False
            ),
        ),
    ],
)
def test_each_departure_from_the_papers_order_breaks_its_own_claim(
    plain_run, second_seed, changes, expected
):
    assert not_holding(plain_run, second_seed, synthetic(**changes), synthetic()) == expected


def test_one_seed_that_differs_breaks_the_claims_about_all_seeds(plain_run, second_seed):
    found = not_holding(plain_run, second_seed, synthetic(), synthetic(elimination=200))
    assert found == {"together": False, "seeds": False}


def test_the_curves_are_those_that_training_logged(tiny_run):
    found, metrics = run("phases", tiny_run, n=8).runs[0], tiny_run.metrics()
    for name in ("loss", "answer_loss", "structure", STRICT, "promotion", "copy", "cancel"):
        logged = dict(zip(*metrics.curve(name), strict=True))
        curve = zip(found.steps, found.curves[name], strict=True)
        both = [(v, logged[s]) for s, v in curve if s in logged]
        assert len(both) > 2
        np.testing.assert_allclose(*zip(*both, strict=True), atol=1e-4)
    assert found.staged and found.stages == ((10, "unique"),)


def test_demotion_is_1_with_a_demoter_and_chance_where_the_operands_tie():
    class Even(Oracle):
        def forward(self, tokens, hooks, last):
            return 0 * super().forward(tokens, hooks, last)

    tracker = AlgebraTracker(24, 10, TRAINING)
    assert skill_levels(tracker, Oracle(), silent)["demotion"] == 1
    even = skill_levels(tracker, Even(), silent)
    assert even["demotion"] == 0.5


def test_a_guess_among_the_symbols_shown_is_chance_and_so_has_learned_no_skill():
    def guess(tokens, last=False):
        seen = np.array([[s < 16 and s in row for s in range(19)] for row in tokens.tolist()])
        logs = np.log(seen / seen.sum(1, keepdims=True) + 1e-12)
        return logs if last else logs[:, None].repeat(tokens.shape[1], 1)

    tracker = AlgebraTracker(64, 20, TRAINING)
    levels, chance = tracker(guess), tracker.chance_levels()
    assert levels["promotion"] == pytest.approx(chance["promotion"])


def test_only_training_up_to_the_step_counts_in_every_run(plain_run, second_seed):
    step, others = plain_run.steps()[3], [second_seed.reference, plain_run.reference]
    result = run("phases", open_model(plain_run, step), others=others, n=4, facts=5)
    assert [(r.name, r.seed, r.steps[-1]) for r in result.runs] == [
        ("plain", 0, step),
        ("second", 1, step),
    ]
    assert replace(result, runs=result.runs[:1]).view().panels == result.view().panels[:-1]

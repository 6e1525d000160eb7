from dataclasses import replace

import numpy as np
import pytest
import torch

from ialg.algebra.decoys import DECOYS
from ialg.algebra.sampler import draw
from ialg.algebra.topics.associating import CLAIMS, Shortcuts
from ialg.algebra.topics.forced import OPEN, Forced
from ialg.opening import open_model
from ialg.report.claim import ReportContext, ReportOptions
from ialg.runs.weights import load_model


def logits_of(run, sample):
    return load_model(run)(torch.as_tensor(sample.batch.tokens).long())[:, -1].numpy()


def test_the_audit_gives_the_plain_forward_passs_figures(plain_run):
    found = {one.name: one for one in Shortcuts(n=40).measure(open_model(plain_run)).results}
    assert (found["associate"].baseline, found["associate"].beats_lure) == (1, None)
    for name in DECOYS:
        sample = draw(name, 40, 20, 0)
        logits, rows = logits_of(plain_run, sample), np.arange(40)
        beats = logits[rows, sample.batch.answers] > logits[rows, sample.lures]
        assert found[name].beats_lure.value == beats.mean()
        assert found[name].accuracy.value == (logits.argmax(1) == sample.batch.answers).mean()


@pytest.mark.parametrize(("weakest", "holds"), [(0.5, False), (0.9, True)])
def test_the_claim_needs_every_link_and_ignores_the_papers_set(plain_run, weakest, holds):
    context = ReportContext(open_model(plain_run), ReportOptions(size=0.01))
    audit = Shortcuts(n=8).measure(context.loaded)

    def scoring(one):
        value = weakest if one.name == "decoy-d" else 1.0
        return replace(one, accuracy=replace(one.accuracy, value=value, low=value - 0.04))

    context.measure = lambda *_: replace(audit, results=tuple(map(scoring, audit.results)))
    verdict = CLAIMS[0].check(context)
    assert (verdict.holds, verdict.measured.value) == (holds, weakest)


def test_the_kinds_of_forced_answer_add_up_to_the_hold_out_set(plain_run):
    kinds = Forced(n=100, facts=12).measure(open_model(plain_run)).results
    sample = draw("holdout", 100, 12, 0)
    accuracy = (logits_of(plain_run, sample).argmax(1) == sample.batch.answers).mean()
    assert sum(one.share * one.accuracy.value for one in kinds) == pytest.approx(accuracy)
    assert sum(one.accuracy.n for one in kinds) == 100
    assert all((one.ceiling >= 0.99) == (one.name != OPEN) for one in kinds)

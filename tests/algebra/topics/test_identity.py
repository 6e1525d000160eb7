import numpy as np
import pytest
import torch

from ialg.algebra.queries import identity_queries
from ialg.opening import open_model
from tests.algebra.topics import oracle as planted
from tests.algebra.topics.oracle import run


def test_attribution_finds_the_planted_promoter_and_demoter(oracle):
    result = run("identity-heads", oracle, n=40)
    assert (result.promoter.part, result.demoter.part) == (planted.PROMOTER, planted.DEMOTER)
    assert result.promotion == pytest.approx(
        np.array([[0, 0, 0], [0, planted.PROMOTION, -planted.DEMOTION]]), abs=1e-3
    )
    assert result.demotion == pytest.approx(
        np.array([[0, 0, 0], [0, -planted.PROMOTION, planted.DEMOTION]]), abs=1e-3
    )
    assert result.attention[1, 2] == pytest.approx(1)
    assert result.attention[0, 0] == pytest.approx(result.even_attention)
    for score, grid in (("query-promotion", "promotion"), ("identity-demotion", "demotion")):
        assert (run("heads", oracle, score=score, n=40).scores == getattr(result, grid)).all()


@pytest.mark.parametrize("ablate", [[], ["0.1", "mlp.0"]])
def test_attributions_add_up_to_the_logits(tiny_run, ablate):
    result = run("identity-heads", tiny_run, n=30, ablate=ablate)
    for on in ("on_identity", "on_other"):
        total = sum(getattr(part, on).value for part in result.parts)
        assert total == pytest.approx(getattr(result.logits, on).value, abs=1e-5)


def test_the_whole_attribution_is_that_of_a_plain_forward_pass(tiny_run):
    sample = identity_queries(30, 8, 0)
    logits = open_model(tiny_run).model.module(torch.tensor(sample.batch.tokens).long())[:, -1]
    gaps = []
    for row, (a, b, _), group, marked in zip(
        logits, sample.facts[:, -1], sample.worlds.group, sample.worlds.is_identity, strict=True
    ):
        assert marked[a] != marked[b]
        rest = [s for s in range(16) if group[s] == group[a] and s not in (a, b)]
        gaps.append(float(row[a if marked[a] else b] - row[rest].mean()))
    found = run("identity-heads", tiny_run, n=30).logits.on_identity
    assert (found.value, found.n) == (pytest.approx(np.mean(gaps), abs=1e-5), 30)


def test_ablation_moves_the_predictions_only_for_the_promoter_and_the_demoter(oracle):
    result = run("identity-heads", oracle, n=60, mode="zero")
    lost = {k.part: k.operands_lost.value for k in result.ablations if k.operands_lost.value}
    gained = {k.part for k in result.ablations if k.identity_gained.value > 0.2}
    assert lost == {planted.PROMOTER: 1, "0.1": 1}  # 0.1 raises the flag that the promoter needs
    assert gained == {planted.DEMOTER}

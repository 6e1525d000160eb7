import numpy as np
import pytest
import torch

from ialg.algebra.sampler import draw
from ialg.algebra.topics.clusters import Clusters
from ialg.algebra.topics.identity import identity_queries
from ialg.probes.loaded import open_model
from tests.algebra.topics import oracle as planted
from tests.algebra.topics.test_accuracy import run


def test_the_copying_head_is_found_and_attends_to_the_copied_answer(oracle):
    result = run("fact-attention", oracle, n=24, facts=10)
    assert result.head == planted.COPIER
    assert result.on_answers["same"].value == pytest.approx(1)
    assert result.attention[0, 0] == pytest.approx(result.uniform)
    commuted = run("fact-attention", oracle, head=result.head, dist="commute", n=24, facts=10)
    assert commuted.on_answers["commuted"].value == pytest.approx(1)


def test_attention_by_role_and_slot_is_a_plain_sum_over_the_pattern(tiny_run):
    result = run("fact-attention", tiny_run, head="1.1", dist="train", n=12, facts=9)
    drawn, seen = draw("train", 12, 9, 0), []
    hooks = {"blocks.1.attn.hook_pattern": lambda pattern: seen.append(pattern) or pattern}
    open_model(tiny_run).model.module(torch.tensor(drawn.batch.tokens).long(), hooks)
    expected = np.zeros((len(result.roles), 5))
    for (*context, (a, b, _)), weights in zip(drawn.facts.tolist(), seen[0][:, 1, -1], strict=True):
        fits = [
            {
                "same": (x, y) == (a, b),
                "commuted": (y, x) == (a, b),
                "identity": planted.shown_identities([(x, y, z)], a, b),
                "row": x == a,
                "column": y == b,
                "other": True,
            }
            for x, y, z in context
        ]
        roles = [*(next(role for role in fit if fit[role]) for fit in fits), "query"]
        for position, weight in enumerate(weights.tolist()):
            expected[result.roles.index(roles[position // 5]), position % 5] += weight / 12
    assert result.attention[1, 1] == pytest.approx(expected, abs=1e-5)
    assert result.attention.sum((2, 3)) == pytest.approx(1, abs=1e-5)


def test_the_copying_heads_output_is_the_symbol_that_it_attends_to(oracle):
    result = run("head-output", oracle, head=planted.COPIER, n=40, facts=10)
    assert result.top_is["answer"].value == result.top_is["attended"].value == 1
    assert next(iter(result.on_answer.items())) == ("1.0", pytest.approx(planted.COPY * 15 / 16))
    met = ~np.isnan(result.by_attended[:, 0])
    expected = planted.COPY * (np.eye(16) - 1 / 16)
    assert result.by_attended[met] == pytest.approx(expected[met], abs=1e-3)


def test_a_head_that_writes_nothing_raises_no_symbol(oracle):
    result = run("head-output", oracle, head="0.2", n=40, facts=10)
    assert {share.value for share in result.top_is.values()} == {0}


def test_a_model_that_copies_ba_is_always_misled_until_that_head_is_off(oracle):
    result = run("misleading", oracle, head=planted.COPIER, n=30)
    assert (result.model.lure.value, result.model.answer.value) == (1, 0)
    assert (result.head_alone.lure.value, result.overruled.value) == (1, 0)
    assert result.attention.value == pytest.approx(1)
    off = run("misleading", oracle, head="1.0", n=30, ablate=[planted.COPIER], mode="zero")
    assert off.model.lure.value == off.head_alone.lure.value == 0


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


def test_the_logits_push_is_that_of_a_plain_forward_pass(tiny_run):
    sample = identity_queries(30, 8, 0)
    logits = open_model(tiny_run).model.module(torch.tensor(sample.batch.tokens).long())[:, -1]
    pushes = []
    for row, (a, b, _), group, marked in zip(
        logits, sample.facts[:, -1], sample.worlds.group, sample.worlds.is_identity, strict=True
    ):
        assert marked[a] != marked[b]
        rest = [s for s in range(16) if group[s] == group[a] and s not in (a, b)]
        pushes.append(float(row[a if marked[a] else b] - row[rest].mean()))
    found = run("identity-heads", tiny_run, n=30).logits.on_identity
    assert (found.value, found.n) == (pytest.approx(np.mean(pushes), abs=1e-5), 30)


def test_components_are_the_singular_vectors_turned_toward_the_identity_queries():
    points = np.random.default_rng(0).normal(size=(2, 50, 8)) * np.arange(1, 9)
    clusters, flat = Clusters.of(points), points.reshape(100, 8)
    _, sizes, vectors = np.linalg.svd(flat - flat.mean(0))
    assert abs(clusters.directions[:6] @ vectors[:6].T) == pytest.approx(np.eye(6), abs=1e-8)
    assert clusters.variance[:6] == pytest.approx(sizes[:6] ** 2 / (sizes**2).sum())
    identity, rest = clusters.coordinates(points).mean(1)
    assert identity - rest == pytest.approx(clusters.distances) and (identity > 0).all()


def test_the_layer_that_parts_identity_queries_is_found_though_it_is_not_the_last(oracle):
    result = run("identity-pca", oracle, n=40)
    assert (result.layer, result.separation.value, result.separation.n) == (0, 1, 80)
    assert result.distance == pytest.approx(planted.DISTANCE, abs=1e-2)
    assert result.separations[1, 0] < 0.9


def test_steering_needs_the_whole_distance_in_the_layer_of_the_flag(oracle):
    result = run("steering", oracle, n=24, facts=10, scales=[0.5, 1, 2])
    for steered in result.directions.values():
        assert (steered.layer, steered.scale) == (0, 1)
        assert [rates["operand"].value for rates in steered.by_scale] == [0, 1, 1]
        assert steered.rates["false_a"].value == steered.rates["false_b"].value == 1
        assert steered.random["operand"].value < 0.5
    assert result.unsteered["operand"].value == 0

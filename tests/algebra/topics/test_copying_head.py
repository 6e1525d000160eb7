import numpy as np
import pytest
import torch

from ialg.algebra.sampler import draw
from ialg.opening import open_model
from tests.algebra.topics import oracle as planted
from tests.algebra.topics.oracle import run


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

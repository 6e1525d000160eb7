import numpy as np
import pytest

import ialg
from ialg.algebra.closure import LOOSE, STRICT, closure_test
from ialg.algebra.tokens import COMMA
from ialg.errors import Unattainable
from ialg.runs.onsets import onsets
from tests.algebra import plain


def test_prompts_end_at_the_left_operand_and_show_another_group():
    test = closure_test(50, 200, 0)
    assert (test.tokens[:, -2] == COMMA).all()
    for tokens, own in zip(test.tokens.tolist(), test.own, strict=True):
        context = [(a, b, c) for _, a, b, _, c in np.reshape(tokens[:-2], (-1, 5)).tolist()]
        groups = plain.groups(context)
        assert len(groups) > 1
        assert [set(np.flatnonzero(own))] == [group for group in groups if tokens[-1] in group]


def test_one_stranger_among_the_top_fails_the_strict_measure_and_costs_the_loose_one_a_share():
    test = closure_test(200, 20, 0)
    scores = np.pad(test.own * 1.0, ((0, 0), (0, 3)))
    assert test.levels(scores) == {STRICT: 1, LOOSE: 1}
    scores[:, COMMA] = 2
    lost = (1 / test.own.sum(1)).mean()
    assert test.levels(scores) == {STRICT: 0, LOOSE: pytest.approx(1 - lost)}


def test_a_random_order_of_the_symbols_shown_scores_chance():
    test = closure_test(4000, 4, 0)
    scores = test.shown + np.random.default_rng(0).random(test.shown.shape)
    assert test.levels(scores) == pytest.approx(test.chance_levels(), abs=0.015)


def test_structures_too_large_to_mix_have_no_closure_test():
    with pytest.raises(Unattainable, match="two structures"):
        closure_test(8, 4, 0, ["C9"])


def test_the_old_curve_at_the_equals_sign_gets_no_onset():
    found = {onset.measure for onset in onsets(ialg.open_run("demo"))}
    assert "closure" not in found and {"copy", "promotion"} <= found

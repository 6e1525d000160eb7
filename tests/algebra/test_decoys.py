from itertools import product

import numpy as np
import pytest

from ialg.algebra import text
from ialg.algebra.baselines import shallow_rules
from ialg.algebra.decoys import DECOYS
from ialg.algebra.ideal import Prior, posteriors
from ialg.algebra.sampler import draw
from ialg.algebra.solvers import solved
from ialg.algebra.task import Algebra
from ialg.algebra.tokens import to_facts
from ialg.errors import Unattainable


def ends(facts, skipped=None):
    """The answers of every chain for the query, plain or mirrored, that need not match a link."""
    found = set()
    for rows in (facts.tolist(), facts[:, [1, 0, 2]].tolist()):
        *context, (a, b, _) = rows
        for ag, gd, fd in product(set(map(tuple, context)), repeat=3):
            links = {"g": ag[1] == gd[0], "f": ag[2] == fd[0], "d": gd[1] == fd[1]}
            if ag[0] == a and gd[2] == b and all(links[x] for x in links if x != skipped):
                found.add(fd[2])
    return found


@pytest.mark.parametrize(("name", "k"), list(zip(DECOYS, (7, 12, 20), strict=True)))
def test_only_the_named_link_tells_the_answer_from_the_lure(name, k):
    sample = draw(name, 60, k, 0)
    for facts, lure, table in zip(sample.facts, sample.lures, sample.worlds.table, strict=True):
        answer = facts[-1, 2]
        assert (table[facts[:, 0], facts[:, 1]] == facts[:, 2]).all()
        assert ends(facts) == {answer}
        assert ends(facts, name[-1]) >= {answer, lure}
        assert (facts[:-1] == answer).sum() == (facts[:-1] == lure).sum()
    assert not solved(sample.facts)[:, :4].any()
    chances = posteriors(sample.facts, Prior("holdout"))
    assert (chances[np.arange(60), sample.batch.answers] == 1).all()


@pytest.mark.parametrize("name", DECOYS)
def test_shallow_rules_get_half_of_the_decoys(name):
    assert Algebra({}).baseline(draw(name, 2000, 13, 0).batch) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("name", ["associate", "cancel"])
def test_a_shallow_rule_solves_the_papers_set(name):
    assert Algebra({}).baseline(draw(name, 200, 20, 0).batch) == 1


def test_a_rule_scores_its_share_of_the_ties():
    rules = shallow_rules(text.parse("ab=c,ad=e,fb=e,ab=c").facts(0)[None])
    assert rules["a symbol"] == pytest.approx(1 / 6)
    assert rules["an answer of the row"] == 0.5
    assert rules["an answer of the row, least often an answer"] == 1
    assert rules["an answer of the row, last an answer"] == 0
    assert rules["an operand"] == 0


@pytest.mark.parametrize("name", DECOYS)
def test_a_matched_pair_moves_the_break_with_two_symbols(name):
    pairs = Algebra({}).pairs(name, 40, 7, 0)
    base, source = pairs.base, pairs.source
    assert ((base.tokens != source.tokens).sum(1) == 2).all()
    assert (base.tokens[base.spans["whole.fd.answer"]] == base.answers).all()
    assert (base.tokens[base.spans["broken.fd.answer"]] == source.answers).all()
    for side, other in ((base, source), (source, base)):
        facts = to_facts(side.tokens)
        assert (posteriors(facts)[np.arange(40), side.answers] == 1).all()
        for one, answer, lure in zip(facts, side.answers, other.answers, strict=True):
            assert ends(one) == {answer}
            assert lure in ends(one, name[-1])


def test_decoys_need_room_for_two_chains():
    with pytest.raises(Unattainable, match="at least 7 facts"):
        draw("decoy-g", 5, 6, 0)
    with pytest.raises(Unattainable, match="large enough"):
        draw("decoy-g", 5, 7, 0, structures=["C3"])


def test_the_rule_of_the_last_answer_agrees_with_a_plain_loop():
    facts = draw("holdout", 300, 12, 0).facts
    hits = [one[-2, 2] == one[-1, 2] for one in facts]
    assert shallow_rules(facts)["a symbol, last an answer"] == pytest.approx(np.mean(hits))

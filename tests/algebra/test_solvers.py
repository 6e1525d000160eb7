import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ialg.algebra.sampler import DISTRIBUTIONS, draw
from ialg.algebra.solvers import ALGORITHMS, candidates, closure, eliminated, solved
from tests.algebra import plain


def as_set(mask):
    return set(np.flatnonzero(mask).tolist())


def assert_agrees_with_plain_python(facts):
    found = zip(candidates(facts), solved(facts), closure(facts), eliminated(facts), strict=True)
    for sequence, (sets, solves, closed, gone) in zip(facts.tolist(), found, strict=True):
        *context, (a, b, c) = sequence
        expected = plain.candidates(sequence)
        assert [as_set(one) for one in sets] == expected
        assert solves.tolist() == [one == {c} for one in expected]
        assert as_set(closed) == plain.closure(context, a, b)
        assert as_set(gone) == plain.eliminated(context, a, b)


@pytest.mark.parametrize("dist", DISTRIBUTIONS)
def test_solvers_agree_with_plain_ones_on_each_distribution(dist):
    assert_agrees_with_plain_python(draw(dist, 40, 30, 0).facts)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64])
@pytest.mark.parametrize("k", [1, 2, 12])
def test_solvers_agree_with_plain_ones_on_facts_that_contradict_each_other(k, dtype):
    facts = np.random.default_rng(0).choice([0, 3, 8, 14, 15], (60, k, 3)).astype(dtype)
    assert_agrees_with_plain_python(facts)


@pytest.mark.parametrize(
    "name", ["copy-50", "commute-50", "identity-50", "cancel-25", "associate-10"]
)
def test_each_algorithm_solves_all_of_the_authors_set_for_it(name):
    facts = np.array(plain.reference(name))
    assert solved(facts)[:, ALGORITHMS.index(name.split("-")[0])].all()
    assert_agrees_with_plain_python(facts[:40])


def test_in_groups_only_commute_and_cancel_offer_wrong_candidates():
    facts = draw("train", 1500, 40, 0).facts
    truth = np.eye(16, dtype=bool)[facts[:, -1, 2]]
    wrong = (candidates(facts) & ~truth[:, None]).any((0, 2))
    assert wrong.tolist() == [False, True, False, True, False]
    assert ((eliminated(facts) & truth).any(1) == solved(facts)[:, 0]).all()


@given(st.integers(0, 2**32), st.integers(1, 40))
def test_renaming_symbols_and_shuffling_the_context_changes_nothing(seed, k):
    rng = np.random.default_rng(seed)
    facts, names = draw("train", 8, k, seed).facts, rng.permutation(16)
    changed = names[facts[:, [*rng.permutation(k - 1), k - 1]]]
    assert (candidates(changed)[..., names] == candidates(facts)).all()


def test_a_missing_answer_has_candidates_but_is_not_solved():
    facts = np.array([[(1, 2, 15), (1, 2, -1)]])
    assert as_set(candidates(facts)[0, 0]) == {15}
    assert not solved(facts).any()

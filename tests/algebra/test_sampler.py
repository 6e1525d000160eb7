import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ialg.algebra.sampler import DISTRIBUTIONS, draw, sample
from ialg.algebra.solvers import ALGORITHMS, candidates, solved
from ialg.algebra.structures import FAMILIES
from ialg.errors import InputError, Unattainable
from tests.algebra import plain


def assert_true_in_their_worlds(drawn):
    a, b, c = np.moveaxis(drawn.facts, 2, 0)
    assert drawn.facts.min() >= 0
    assert (drawn.worlds.table[np.arange(len(a))[:, None], a, b] == c).all()


@pytest.mark.parametrize("pure", [False, True])
@pytest.mark.parametrize("k", [4, 20, 200])
@pytest.mark.parametrize("dist", ALGORITHMS)
def test_a_targeted_set_is_solved_by_its_algorithm_and_if_pure_by_no_other(dist, k, pure):
    drawn = draw(dist, 100, k, 0, pure=pure)
    assert drawn.facts.shape == (100, k, 3)
    assert_true_in_their_worlds(drawn)
    solves = solved(drawn.facts)
    assert solves[:, ALGORITHMS.index(dist)].all()
    assert not pure or (solves.sum(1) == 1).all()
    assert not candidates(drawn.facts)[:, : min(ALGORITHMS.index(dist), 2)].any()


@pytest.mark.parametrize("dist", ALGORITHMS)
def test_long_pure_sets_keep_groups_of_every_order(dist):
    drawn = draw(dist, 300, 200, 0, pure=True)
    assert len(set(drawn.worlds.structure_of(drawn.facts[:, -1, 0]))) >= 11


def test_a_holdout_context_has_neither_the_query_nor_its_commuted_fact():
    drawn = draw("holdout", 200, 200, 0)
    assert_true_in_their_worlds(drawn)
    assert not candidates(drawn.facts)[:, :2].any()


def test_training_facts_are_uniform_over_the_cells():
    drawn = draw("train", 1, 2000, 0, structures=["C3", "C5"], mix=1)
    _, counts = np.unique(drawn.facts[0], axis=0, return_counts=True)
    expected = 2000 / drawn.worlds.cells[0]
    assert len(counts) == drawn.worlds.cells[0]
    assert (abs(counts - expected) < 4 * expected**0.5).all()


def statistics(sequences):
    rows = []
    for sequence, solves in zip(sequences, solved(np.array(sequences)), strict=True):
        *context, (a, b, c) = map(tuple, sequence)
        groups = plain.groups(sequence)
        own = next(group for group in groups if a in group)
        rows.append(
            [
                *solves,
                *(a == b, c == a, c == b),
                *(len(groups), len(groups) == 1, sum(map(len, groups))),
                *(len(own), len(own) == 3, len(own) % 2),
                *(len(set(context)), context.count((a, b, c)), context.count((b, a, c))),
                sum(x in own for x, _, _ in context),
                sum(x == a or y == b for x, y, _ in context),
                sum(z in (x, y) for x, y, z in context),
            ]
        )
    return np.array(rows, float)


@pytest.mark.parametrize(
    "name",
    [
        "copy-50",
        "commute-50",
        "identity-50",
        "cancel-25",
        "associate-10",
        "holdout-50",
        "holdout-200",
    ],
)
def test_twenty_statistics_of_each_set_match_the_authors(name):
    dist, k = name.split("-")
    theirs = statistics(plain.reference(name))
    ours = statistics(draw(dist, 1500, int(k), 0).facts.tolist())
    error = np.vstack([ours, theirs]).std(0) * (1 / len(ours) + 1 / len(theirs)) ** 0.5
    assert (abs(ours.mean(0) - theirs.mean(0)) <= 3.5 * error).all()


@given(
    st.sampled_from(DISTRIBUTIONS),
    st.integers(1, 30),
    st.integers(0, 2**70),
    st.floats(0, 1),
    st.lists(st.sampled_from([*FAMILIES, "table:01/10", "table:00/00"]), min_size=1, max_size=2),
    st.booleans(),
)
def test_any_request_gives_true_facts_or_says_why_not(dist, k, seed, mix, structures, pure):
    pure = pure and dist in ALGORITHMS
    try:
        drawn = draw(
            dist, 5, k, seed, pure=pure, mix=mix, structures=structures, withhold_zero=True
        )
    except Unattainable as error:
        assert "need" in str(error)
        return
    assert drawn.facts.shape == (5, k, 3)
    assert_true_in_their_worlds(drawn)
    assert not drawn.worlds.is_identity[:, 0].any()


@pytest.mark.parametrize("dist", DISTRIBUTIONS)
def test_the_same_seed_gives_the_same_sequences(dist):
    first, again, other = (sample(dist, 10, 10, seed).tokens for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_a_batch_says_how_it_was_drawn():
    batch = sample("copy", 3, 10, 7, pure=True, mix=0.5, structures=["dihedral"])
    assert batch.name == "pure copy"
    assert batch.about == "3 pure copy sequences of 10 facts from dihedral, mix 0.5, seed 7"


def test_one_fact_cancels_only_for_the_square_of_an_element_of_order_2():
    for (x, y, z), (a, b, c) in draw("cancel", 5, 2, 0, pure=True).facts.tolist():
        assert a == b == z
        assert {x, y} == {a, c}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dist": "commute", "facts": 1}, "at least 2 facts"),
        ({"dist": "associate", "facts": 3}, "at least 4 facts"),
        ({"dist": "identity", "structures": ["band2x2"]}, "a structure with an identity"),
        ({"dist": "commute", "structures": ["D3"], "facts": 3, "mix": 2}, "mix must be"),
        ({"dist": "commute", "structures": ["table:01/10"], "pure": True}, "no other algorithm"),
        ({"dist": "cancle"}, "Did you mean 'cancel'"),
        ({"pure": True}, "train has no pure form"),
        ({"structures": []}, "at least one structure"),
        ({"mix": float("nan")}, "mix must be"),
        ({"n": 0}, "number of sequences"),
        ({"facts": 10**9}, "number of facts"),
        ({"n": 10**6, "facts": 2000}, "number of tokens"),
        ({"seed": -1}, "seed"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(change, message):
    with pytest.raises(InputError, match=message):
        draw(**{"dist": "train", "n": 4, "facts": 10, "seed": 0, **change})

import numpy as np
import pytest

from ialg.algebra.queries import (
    misleading_queries,
    non_identity_queries,
    plant_identity,
    zero_identity_queries,
)
from ialg.algebra.roles import ROLES, roles
from ialg.algebra.sampler import draw
from ialg.algebra.solvers import candidates, solved
from ialg.algebra.tokens import to_facts
from ialg.errors import InputError

N = 100
ROWS = np.arange(N)


def all_true(sample):
    a, b, c = np.moveaxis(sample.facts, 2, 0)
    return (sample.worlds.table[ROWS[:, None], a, b] == c).all()


@pytest.mark.parametrize("k", [2, 50])
def test_the_commuted_fact_of_a_misleading_query_gives_the_lure(k):
    sample = misleading_queries(N, k, 0)
    found = candidates(sample.facts)
    assert all_true(sample)
    assert not found[:, 0].any()
    assert (found[:, 1] == np.eye(16, dtype=bool)[sample.lures]).all()
    assert (sample.lures != sample.batch.answers).all()
    assert set(sample.worlds.structure_of(sample.lures)) == {"D3", "D4", "D5"}


def test_zero_identity_queries_are_withheld_ones_renamed():
    sample = zero_identity_queries(N, 20, 0)
    twin = draw("identity", N, 20, 0, withhold_zero=True)
    assert all_true(sample)
    assert sample.worlds.is_identity[:, 0].all()
    assert (sample.facts[:, -1, :2] == 0).any(1).all()
    assert (solved(sample.facts) == solved(twin.facts)).all()


@pytest.mark.parametrize(("operand", "other"), [("a", 1), ("b", 0)])
def test_one_planted_fact_makes_the_identity_solver_give_the_other_operand(operand, other):
    sample = non_identity_queries(N, 20, 0)
    assert all_true(sample)
    assert not candidates(sample.facts)[:, :3].any()
    batch = plant_identity(sample, operand, 0)
    facts = to_facts(batch.tokens)
    assert ((facts != sample.facts)[:, :-1].any(2).sum(1) == 1).all()
    assert (batch.answers == sample.facts[:, -1, other]).all()
    assert (candidates(facts)[:, 2] == np.eye(16, dtype=bool)[batch.answers]).all()
    assert not candidates(facts)[:, :2].any()


def test_a_lone_query_has_no_room_for_a_false_or_misleading_fact():
    with pytest.raises(InputError, match="a fact to replace"):
        plant_identity(non_identity_queries(4, 1, 0), "a", 0)
    with pytest.raises(InputError, match="at least 2 facts"):
        misleading_queries(4, 1, 0)


def test_each_fact_gets_the_first_role_that_fits():
    context = {
        (1, 2, 2): "same",
        (2, 1, 2): "commuted",
        (1, 5, 5): "identity",
        (5, 1, 5): "identity",
        (2, 5, 5): "identity",
        (1, 5, 6): "row",
        (1, 5, 1): "row",
        (5, 2, 6): "column",
        (2, 5, 6): "other",
        (7, 8, 8): "other",
    }
    found = roles(np.array([[*context, (1, 2, -1)]]))
    assert [ROLES[role] for role in found[0]] == list(context.values())

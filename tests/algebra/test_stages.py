import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ialg.algebra import solvers
from ialg.algebra.ideal import Prior, posteriors
from ialg.algebra.stages import Data, draw_cells, draw_facts, needs_a_chain
from ialg.algebra.task import Algebra
from ialg.algebra.tokens import to_facts
from ialg.algebra.worlds import draw_worlds


def cells(k, n=200, seed=0, **data):
    rng = np.random.default_rng(seed)
    worlds = draw_worlds(rng, n)
    drawn = draw_cells(rng, worlds, Data(**data), k)
    assert ((drawn >= 0) & (drawn < worlds.cells[:, None])).all()
    return worlds, np.array([len(set(row)) for row in drawn])


@given(st.integers(2, 200), st.integers(0, 99))
def test_unique_sequences_repeat_as_few_facts_as_they_can(k, seed):
    worlds, distinct = cells(k, 8, seed, unique=1)
    assert (distinct == np.minimum(worlds.cells, k)).all()


def test_a_pool_bounds_the_distinct_facts():
    assert set(cells(100, pool=1, pool_size=(2, 4))[1]) == {2, 3, 4}


def test_facts_repeat_at_the_stated_chance():
    distinct = cells(11, 2000, repeat=1, repeat_chance=(0.4, 0.4))[1]
    assert abs(distinct.mean() - (1 + 10 * 0.6)) < 0.15


def test_the_papers_way_draws_with_replacement():
    worlds, distinct = cells(50, 2000)
    assert abs((worlds.cells * (1 - (1 - 1 / worlds.cells) ** 50) - distinct).mean()) < 0.2


def test_swapped_sequences_show_true_facts_in_both_orders_where_that_matters():
    train_batch = Algebra({}).train_batch(np.random.default_rng(0), {"swapped": 1}, 200, 100)
    tables = [
        {(a, b): c for a, b, c in facts} for facts in to_facts(train_batch.tokens[:, :-1]).tolist()
    ]
    assert all(len(table) <= 16 for table in tables)
    pairs = [c != table[b, a] for table in tables for (a, b), c in table.items() if (b, a) in table]
    assert len(pairs) > 0.99 * sum(map(len, tables))
    assert 0.45 < np.mean(pairs) < 0.6  # of the cells of D3, D4 and D5: 1/2, 3/8 and 3/5


def test_lessons_are_consistent_and_no_identity_is_symbol_zero():
    data = {"unique": 0.5, "pool": 0.2, "swapped": 0.2}
    train_batch = Algebra({}).train_batch(np.random.default_rng(0), data, 200, 60)
    assert (train_batch.tokens[:, :-1][:, train_batch.answer_positions] == 16).all()
    for facts in to_facts(train_batch.tokens[:, :-1]).tolist():
        assert len({(a, b) for a, b, _ in facts}) == len({tuple(fact) for fact in facts})
        assert not any((a == 0 and b == c) or (b == 0 and a == c) for a, b, c in facts)


@given(st.integers(2, 120), st.integers(0, 99))
def test_unseen_sequences_repeat_as_few_pairs_of_operands_as_they_can(k, seed):
    data, rng = Data(unseen=1, mix=0), np.random.default_rng(seed)
    facts, _ = draw_facts(rng, ["D4"], data, 4, k, withhold_zero=False)
    for sequence in facts.tolist():
        assert len({frozenset(fact[:2]) for fact in sequence}) == min(k, 8 * 9 // 2)
    assert not np.isnan(posteriors(facts, Prior(mix=0, structures=("D4",)))).any()


def test_the_answers_that_weigh_more_are_the_new_ones_that_a_chain_gives():
    rng = np.random.default_rng(0)
    worlds = draw_worlds(rng, 30)
    facts = worlds.facts(draw_cells(rng, worlds, Data(), 30))
    marked = needs_a_chain(worlds, facts)
    for row, place in np.ndindex(marked.shape):
        *context, (a, b, c) = facts[row, : place + 1].tolist()
        table = worlds.table[row]
        commuted = [(y, x, z) for x, y, z in context if table[y, x] == z]
        copy, commute, *_ = solvers.candidates(facts[row : row + 1, : place + 1])[0].any(1)
        composed = solvers.candidates(np.array([[*context, *commuted, (a, b, c)]]))[0, -1, c]
        easy = copy or commute or worlds.is_identity[row, [a, b]].any()
        assert marked[row, place] == (composed and not easy)
    assert marked.sum() > 20

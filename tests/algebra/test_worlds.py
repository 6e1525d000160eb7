from collections import Counter

import numpy as np
import pytest

from ialg.algebra.axioms import axioms
from ialg.algebra.structures import TRAINING, structure
from ialg.algebra.worlds import draw_worlds

ORDERS = [3, 4, 5, 6, 7, 8, 9, 10, 4, 6, 8, 10]


def mixtures(mix, free=16):
    """The exact probability of each sequence of orders."""
    fitting = [order for order in ORDERS if order <= free]
    if not fitting:
        return {(): 1}
    found = Counter()
    for order in fitting:
        found[order,] += (1 - mix) / len(fitting)
        for rest, p in mixtures(mix, free - order).items():
            found[order, *rest] += mix * p / len(fitting)
    return found


@pytest.mark.parametrize("mix", [0, 0.7, 1])
def test_mixtures_have_their_exact_probabilities(mix):
    n = 20_000
    orders = draw_worlds(np.random.default_rng(0), n, mix=mix).orders.tolist()
    seen, exact = Counter(tuple(filter(None, row)) for row in orders), mixtures(mix)
    assert seen.keys() <= exact.keys()
    for mixture, p in exact.items():
        assert abs(seen[mixture] - n * p) <= 5 * (n * p) ** 0.5


@pytest.mark.parametrize("structures", [TRAINING, ["semigroups", "magmas", "table:10/01"]])
def test_a_worlds_cells_table_groups_and_identities_agree(structures):
    worlds = draw_worlds(np.random.default_rng(0), 30, structures)
    for i in range(len(worlds)):
        world = worlds[i : i + 1]
        a, b, c = world.facts(np.arange(world.cells[0])[None])[0].T
        assert len(set(zip(a, b, strict=True))) == (worlds.table[i] >= 0).sum() == len(a)
        assert (worlds.table[i, a, b] == c).all()
        assert set(a) == set(np.flatnonzero(worlds.group[i] >= 0))
        identities = set()
        for group in range(worlds.group[i].max() + 1):
            symbols = np.flatnonzero(worlds.group[i] == group)
            met = axioms(np.searchsorted(symbols, worlds.table[i][np.ix_(symbols, symbols)]))
            named = structure(world.structure_of(symbols[:1])[0])
            assert (named.order, named.axioms.kind) == (len(symbols), met.kind)
            identities |= set() if met.identity is None else {symbols[met.identity]}
        assert identities == set(np.flatnonzero(worlds.is_identity[i]))


def test_withholding_zero_spares_only_symbol_0_from_being_an_identity():
    worlds = draw_worlds(np.random.default_rng(0), 8000, ["C8"], mix=0, withhold_zero=True)
    assert not worlds.is_identity[:, 0].any()
    assert worlds.is_identity[:, 1:].mean(0) == pytest.approx(1 / 15, abs=0.012)
    assert (worlds.group[:, 0] == 0).mean() == pytest.approx(7 / 15, abs=0.02)

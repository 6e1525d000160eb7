from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import pad

from ialg.algebra.queries import without_misleading_facts
from ialg.algebra.sampler import draw
from ialg.algebra.solvers import candidates
from ialg.algebra.structures import FAMILIES
from ialg.algebra.tokens import to_facts
from tests.algebra.topics.oracle import Oracle, run, shown_identities


def test_each_group_is_scored_on_its_own_sequences(oracle):
    result = run("structures", oracle, structures=["dihedral", "Q8"], n=120, facts=12)
    dihedral, quaternions = result.results
    drawn = draw("holdout", 120, 12, 0, mix=0, structures=["dihedral"])
    right = {name: [] for name in FAMILIES["dihedral"]}
    for (*context, (a, b, _)), order in zip(drawn.facts.tolist(), drawn.worlds.orders, strict=True):
        right[f"D{order[0] // 2}"].append(bool(shown_identities(context, a, b)))
    assert {m.name: (m.accuracy.value, m.accuracy.n) for m in dihedral.members} == {
        name: (np.mean(hits), len(hits)) for name, hits in right.items()
    }
    assert (dihedral.trained, quaternions.trained, quaternions.members) == (True, False, ())


@pytest.mark.parametrize("family", ["semigroups", "quasigroups", "magmas"])
def test_only_the_facts_that_a_group_would_misread_are_replaced_and_by_others_shown(family):
    facts = draw("train", 100, 15, 0, mix=0, structures=[family]).facts

    def misleads(fact, a, b, c):
        wrong = any(c != (b if e == a else a) for e in shown_identities([fact], a, b))
        return wrong or (fact[2] == c and (fact[0] == a) != (fact[1] == b))

    replaced = 0
    for old, new in zip(facts.tolist(), without_misleading_facts(facts, 0).tolist(), strict=True):
        assert old[-1] == new[-1]
        for was, now in zip(old[:-1], new[:-1], strict=True):
            assert (was != now) == misleads(was, *old[-1])
            assert now in old[:-1] and not misleads(now, *old[-1])
            replaced += was != now
    assert replaced > 20


def test_a_model_that_believes_false_identities_gains_without_them_and_groups_have_none(oracle):
    class Believer(Oracle):
        """It cancels, unless a fact shows an identity."""

        def forward(self, tokens, hooks, last):
            left = torch.from_numpy(candidates(to_facts(tokens.numpy()))[:, 3])
            return super().forward(tokens, hooks, last) + 1.5 * pad(left, (0, 3))[:, None]

    loaded = replace(oracle, model=Believer())
    found = run("structures", loaded, structures=["quasigroups", "C5"], dist="cancel", n=100)
    quasigroups, cyclic = found.results
    assert quasigroups.accuracy.value < 0.5 and quasigroups.cleared.accuracy.value > 0.9
    assert cyclic.cleared is None


def test_a_family_that_has_no_such_sequences_is_left_out_and_named(oracle):
    found = run("structures", oracle, structures=["magma5-1", "C5"], dist="identity", n=8)
    assert [r.name for r in found.results] == ["C5"] and "magma5-1 is left out" in found.notes[0]

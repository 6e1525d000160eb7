from dataclasses import replace

import numpy as np

from ialg.algebra.sampler import draw
from ialg.algebra.structures import FAMILIES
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


def test_a_model_that_never_takes_0_for_an_identity_is_caught(oracle):
    fair = run("zero-identity", oracle, n=50)
    blind = run("zero-identity", replace(oracle, model=Oracle(blind_to=0)), n=50)
    assert (fair.at_zero.value, fair.elsewhere.value, fair.change.value) == (1, 1, 0)
    assert (blind.at_zero.value, blind.elsewhere.value, blind.change.value) == (0, 1, -1)

from collections import Counter
from itertools import product

import pytest
from sympy.combinatorics import Permutation, PermutationGroup
from sympy.combinatorics.named_groups import AbelianGroup, CyclicGroup, DihedralGroup

from ialg.algebra.description import describe
from ialg.algebra.structures import FAMILIES, TRAINING, expand, structure
from ialg.errors import InputError

QUATERNIONS = PermutationGroup(
    Permutation([[0, 1, 2, 3], [4, 5, 6, 7]]), Permutation([[0, 4, 2, 6], [1, 7, 3, 5]])
)
SYMPY = {
    **{f"C{n}": CyclicGroup(n) for n in range(3, 11)},
    **{f"D{n}": DihedralGroup(n) for n in range(2, 6)},
    "C4xC2": AbelianGroup(4, 2),
    "C2xC2xC2": AbelianGroup(2, 2, 2),
    "Q8": QUATERNIONS,
}


@pytest.mark.parametrize("name", SYMPY)
def test_each_group_is_sympys(name):
    """Below order 16, the orders of a group's elements fix it up to isomorphism."""
    rows = [Permutation(row) for row in structure(name).table.tolist()]
    assert PermutationGroup(rows).order() == len(rows)
    assert Counter(g.order() for g in rows) == Counter(g.order() for g in SYMPY[name].elements)
    assert structure(name).axioms.commutative == SYMPY[name].is_abelian


@pytest.mark.parametrize(
    ("family", "associative", "latin"),
    [
        ("cyclic", True, True),
        ("dihedral", True, True),
        ("unseen-groups", True, True),
        ("semigroups", True, False),
        ("quasigroups", False, True),
        ("magmas", False, False),
    ],
)
def test_each_family_meets_its_axioms_and_no_more(family, associative, latin):
    for name in FAMILIES[family]:
        t, met = structure(name).table.tolist(), structure(name).axioms
        every = range(len(t))
        triples = product(every, repeat=3)
        assert {c for row in t for c in row} <= set(every)
        assert all(t[t[a][b]][c] == t[a][t[b][c]] for a, b, c in triples) == associative
        assert all(set(line) == set(every) for line in (*t, *zip(*t, strict=True))) == latin
        identities = [e for e in every if all(t[e][x] == x == t[x][e] for x in every)]
        assert [met.identity] == (identities or [None])
        assert (met.associative, met.cancellative) == (associative, latin)
        assert (met.kind == "group") == (associative and latin)


def test_a_random_structures_name_always_means_the_same_table():
    assert list(map("".join, describe("quasigroup4-1").table)) == ["3102", "0231", "2310", "1023"]
    assert list(map("".join, describe("magma4-1").table)) == ["1322", "2033", "0222", "3312"]


def test_families_expand_to_their_members_once():
    assert expand(["cyclic", "C3", " dihedral"]) == TRAINING
    assert len(TRAINING) == 12


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("quasigroup", "Did you mean 'quasigroups'"),
        ("magmas", "is a family"),
        ("table:01/1", "Bad table"),
        ("table:02/10", "Bad table"),
        ("table:0", "Bad table"),
        ("absent.csv", "Cannot read absent.csv"),
    ],
)
def test_a_bad_name_is_refused_with_its_cause(name, message):
    with pytest.raises(InputError, match=message):
        structure(name)


def test_a_description_gives_a_counterexample_to_each_axiom_that_fails():
    found = describe("table:012/100/212")
    assert found.view().title == "A magma of order 3"
    assert found.view().panels[0].rows == (
        ("associative", "no", "(1*1)*2 = 2, but 1*(1*2) = 1"),
        ("commutative", "no", "1*2 = 0, but 2*1 = 1"),
        ("cancellative", "no", "the row of 1 repeats 0"),
        ("identity", "yes", "0"),
        ("inverses", "no", "2 has none"),
    )

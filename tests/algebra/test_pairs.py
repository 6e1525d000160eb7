import numpy as np
import pytest

from ialg.algebra.pairs import (
    COPY_KINDS,
    MINIMAL_KINDS,
    PAIR_NAMES,
    SUBSPACE_KINDS,
    copy_pairs,
    minimal_pairs,
    subspace_pairs,
)
from ialg.algebra.roles import roles
from ialg.algebra.solvers import candidates, closure, eliminated, solved
from ialg.algebra.task import Algebra
from ialg.algebra.tokens import shown, to_facts
from ialg.errors import InputError
from tests.algebra import plain

N = 200
SYMBOL = np.eye(16, dtype=bool)


def facts_of(batch):
    return to_facts(np.hstack([batch.tokens, batch.answers[:, None]]))


@pytest.mark.parametrize("k", [2, 20])
@pytest.mark.parametrize(("kind", "algorithm"), [("verbatim", 0), ("commutative", 1)])
def test_the_source_can_copy_and_the_base_has_another_question(kind, algorithm, k):
    pairs = copy_pairs(kind, N, k, 0)
    base, source = facts_of(pairs.base), facts_of(pairs.source)
    assert solved(source)[:, algorithm].all()
    assert not candidates(source)[:, :algorithm].any()
    assert not candidates(base)[:, :2].any()
    assert (base[:, -1, :2] != source[:, -1, :2]).any(1).all()
    assert (pairs.targets == pairs.source.answers).all()
    assert (pairs.targets != pairs.base.answers).all()


def test_a_minimal_pair_differs_only_in_the_copied_answer():
    pairs = copy_pairs("minimal", N, 20, 0)
    base, source = facts_of(pairs.base), facts_of(pairs.source)
    assert (base[..., :2] == source[..., :2]).all()
    assert ((base != source)[..., 2] == (source == source[:, -1:]).all(2)).all()
    assert (candidates(source)[:, 0] == SYMBOL[pairs.targets]).all()
    assert solved(base)[:, 0].all()


def test_neither_side_of_the_control_has_anything_to_copy():
    pairs = copy_pairs("no-copy", N, 20, 0)
    for side in (pairs.base, pairs.source):
        assert not candidates(facts_of(side))[:, :2].any()
    assert (pairs.targets != pairs.base.answers).all()


@pytest.mark.parametrize("k", [5, 20, 100])
@pytest.mark.parametrize("kind", MINIMAL_KINDS)
def test_minimal_pairs_ask_one_query_that_one_algorithm_answers_differently(kind, k):
    pairs = minimal_pairs(kind, 40, k, 0)
    bases, sources = facts_of(pairs.base).tolist(), facts_of(pairs.source).tolist()
    for base, source in zip(bases, sources, strict=True):
        assert base[-1][:2] == source[-1][:2]
        assert base[-1][2] != source[-1][2]
        for side in (base, source):
            assert plain.candidates(side)[MINIMAL_KINDS.index(kind)] == {side[-1][2]}
        changed = np.array(base) != source
        assert set(np.array(base)[changed]) <= {base[-1][2], source[-1][2]}
        assert kind in ("identity", "cancel") or not changed[:, :2].any()


@pytest.mark.parametrize("kind", MINIMAL_KINDS)
def test_a_renamed_source_keeps_its_roles_and_its_answer_and_no_other_symbol(kind):
    minimal, renamed = (Algebra({}).pairs(name, N, 20, 0) for name in (kind, f"{kind}-renamed"))
    before, after = facts_of(minimal.source), facts_of(renamed.source)
    assert (renamed.base.tokens == minimal.base.tokens).all()
    assert ((before == after) == (before == before[:, -1:, 2:])).all()
    assert (roles(before) == roles(after)).all()
    assert (solved(before) == solved(after)).all()


@pytest.mark.parametrize(("kind", "side"), [("left-elimination", 0), ("right-elimination", 1)])
def test_one_sided_elimination_shows_only_the_row_or_the_column(kind, side):
    pairs = subspace_pairs(kind, N, 20, 0)
    for facts in map(facts_of, (pairs.base, pairs.source)):
        assert (facts[..., side] == facts[:, -1:, side]).all()


@pytest.mark.parametrize("name", [name for name in PAIR_NAMES if "decoy" not in name])
def test_a_task_draws_pairs_from_its_own_structures_and_applies_or_refuses_options(name):
    task = Algebra({"structures": ["C5"]})
    pairs = task.varied_pairs(
        name, 16, 60, 0, {} if "cancel" in name or name in SUBSPACE_KINDS else {"mix": 0}
    )
    assert "C5" in pairs.base.about
    for side in (pairs.base, pairs.source):
        assert set(shown(facts_of(side)).sum(1)) == {5}
    usual = task.pairs(name, 16, 10, 0).source.tokens
    for option in ({"pure": True}, {"mix": 0.1}, {"withhold_zero": True}, {"structures": ["D3"]}):
        try:
            assert (task.varied_pairs(name, 16, 10, 0, option).source.tokens != usual).any()
        except InputError as refusal:
            assert min(option) in str(refusal) and "structures" not in option


def test_a_structure_that_takes_every_symbol_has_no_subspace_pairs():
    rows = ("".join(f"{(a + b) % 16:x}" for b in range(16)) for a in range(16))
    with pytest.raises(InputError, match="a symbol to spare"):
        subspace_pairs("closure", 1024, 16, 0, structures=["table:" + "/".join(rows)])


@pytest.mark.parametrize("k", [3, 8, 20, 50])
@pytest.mark.parametrize("kind", SUBSPACE_KINDS)
@pytest.mark.parametrize("chained", [False, True])
def test_subspace_pairs_meet_their_definition(kind, k, chained):
    pairs = subspace_pairs(kind, N, k, 0, chained=chained)
    base, source = facts_of(pairs.base), facts_of(pairs.source)
    x, y = shown(source) & ~shown(base), shown(base) & ~shown(source)
    shared, target = shown(base) & shown(source), SYMBOL[pairs.targets]
    assert (x.sum(1) == 1).all()
    assert (y.sum(1) == 1).all()
    if kind == "closure":
        assert (closure(source) & ~eliminated(base) == target).all()
        assert (x == target).all()
        assert (y == SYMBOL[pairs.base.answers]).all()
        assert shared[SYMBOL[pairs.source.answers]].all()
    else:
        assert (closure(base) & ~eliminated(source) == target).all()
        assert (y == target).all()
        assert (x == SYMBOL[pairs.source.answers]).all()
        assert shared[SYMBOL[pairs.base.answers]].all()
    assert (base[:, -1, :2] != pairs.targets[:, None]).all()
    for facts in (base, source):
        assert solved(facts)[:, 3].all()
        assert (facts[:, -1, :2] != facts[:, -1, 2:]).all()
        assert (facts[..., :2] == facts[:, -1:, :2]).any(2).all()


@pytest.mark.parametrize("kind", SUBSPACE_KINDS)
def test_chained_pairs_share_most_sequences_and_favour_no_order_or_symbol(kind):
    apart, chained = (subspace_pairs(kind, 3200, 20, 0, chained=c) for c in (False, True))
    sequences = np.concatenate([chained.base.tokens, chained.source.tokens])
    assert len(np.unique(sequences, axis=0)) < 0.55 * len(sequences)
    assert (shown(facts_of(chained.base)).sum(1) == shown(facts_of(apart.base)).sum(1)).all()
    for symbols in (chained.targets, chained.base.answers, chained.source.answers):
        assert np.bincount(symbols) == pytest.approx([200] * 16, abs=60)


def test_subspace_pairs_of_20_facts_use_every_order_and_symbol():
    pairs = subspace_pairs("closure", 400, 20, 0)
    assert set(shown(facts_of(pairs.base)).sum(1)) == set(range(3, 11))
    assert set(pairs.targets) == set(range(16))


@pytest.mark.parametrize(
    ("make", "kind"),
    [(copy_pairs, k) for k in COPY_KINDS if k != "no-copy"]
    + [(subspace_pairs, k) for k in SUBSPACE_KINDS],
)
def test_pairs_follow_their_seed_and_refuse_one_fact(make, kind):
    first, again, other = (make(kind, 8, 10, seed) for seed in (1, 1, 2))
    assert (first.base.tokens == again.base.tokens).all()
    assert (first.source.tokens == again.source.tokens).all()
    assert (first.base.tokens != other.base.tokens).any()
    assert (first[2:5].targets == first.targets[2:5]).all()
    with pytest.raises(InputError, match="at least"):
        make(kind, 8, 1, 0)
    with pytest.raises(InputError, match=f"Did you mean '{kind}'"):
        make(kind + "s", 8, 10, 0)

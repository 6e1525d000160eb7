import json
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ialg.algebra import text
from ialg.algebra.embeddings import OutOfReach
from ialg.algebra.ideal import Prior, answer_loss_floor, posteriors
from ialg.algebra.sampler import DISTRIBUTIONS, draw
from ialg.algebra.solutions import solve
from ialg.algebra.structures import TRAINING, expand, structure
from ialg.algebra.task import Algebra
from ialg.errors import InputError

CASES = Path(__file__).parents[3] / "shared" / "cases" / "posteriors.json"


def mixtures(names, mix, chosen=(), chance=1.0):
    """Every list of structures that the generator can draw, in order, with its probability."""
    free = 16 - sum(structure(name).order for name in chosen)
    fitting = [name for name in names if structure(name).order <= free]
    goes_on = 1 if not chosen else mix if fitting else 0
    if goes_on < 1:
        yield chosen, chance * (1 - goes_on)
    for name in fitting if goes_on else ():
        yield from mixtures(names, mix, (*chosen, name), chance * goes_on / len(fitting))


def brute_force(facts, prior):
    """Try every naming of the symbols shown, in every mixture."""
    (*context, (a, b, _)), weights = facts.tolist(), np.zeros(16)
    shown = sorted({a, b}.union(*context, {0} if prior.withhold_zero else ()))
    unshown = [symbol for symbol in range(16) if symbol not in shown]
    named = np.array(list(permutations(range(16), len(shown)))).T
    element = dict(zip(shown, named, strict=True))
    for names, chance in mixtures(prior.structures, prior.mix):
        table, first, identities = np.full((16, 16), -1), 0, []
        for member in map(structure, names):
            own = slice(first, first + member.order)
            table[own, own] = member.table + first
            identities.append(first + (member.axioms.identity or 0))
            first += member.order
        answer, cells = table[element[a], element[b]], (table >= 0).sum()
        true = answer >= 0
        for x, y, z in context:
            true &= table[element[x], element[y]] == element[z]
        if prior.withhold_zero:
            true &= ~np.isin(element[0], identities)
            chance *= 16 / (16 - len(names))
        withheld = len({a, b}) if prior.dist == "holdout" else 0
        chance /= cells * float(cells - withheld) ** len(context)
        counts = (named[:, true] == answer[true]).sum(1)
        weights[shown] += chance * counts
        weights[unshown] += chance * (true.sum() - counts.sum()) / len(unshown)
    return weights / weights.sum()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.sampled_from([("C4", "D3"), ("C5", "C6", "D3"), ("residues6", "band2x2"), ("magma5-1",)]),
    st.sampled_from(["train", "holdout"]),
    st.sampled_from([0, 0.4, 1]),
    st.integers(1, 4),
    st.booleans(),
    st.integers(0, 1000),
)
def test_the_posterior_is_that_of_trying_every_naming(names, dist, mix, k, withhold_zero, seed):
    prior = Prior(dist, mix, names, withhold_zero and "D3" in names)
    drawn = draw(dist, 3000, k, seed, mix=mix, structures=names, withhold_zero=prior.withhold_zero)
    extra = {0} if prior.withhold_zero else set()
    small = [one for one in drawn.facts if len({*one.ravel()[:-1].tolist(), *extra}) <= 4]
    for facts in small[:2]:
        expected = brute_force(facts, prior)
        assert posteriors(facts[None], prior)[0] == pytest.approx(expected, abs=1e-12)
        assert posteriors(facts[None], prior, drawn=True)[0] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("written", ["11=1,22=2,34=?", "11=2,33=3,44=?", "11=1,22=2,33=3,14=?"])
def test_parts_that_share_no_symbol_are_packed_without_overlap(written):
    facts, prior = text.parse(written).facts(0), Prior(structures=("C4", "residues5"))
    assert posteriors(facts[None], prior)[0] == pytest.approx(brute_force(facts, prior), abs=1e-12)


@pytest.mark.parametrize(
    ("dist", "k", "options"),
    [("holdout", 8, {}), ("train", 5, {"mix": 0.3, "withhold_zero": True})],
)
def test_the_observer_is_right_as_often_as_it_says(dist, k, options):
    batch = draw(dist, 1000, k, 0, **options).batch
    chances = Algebra({}).ideal(batch)
    right = np.arange(chances.shape[1]) == batch.answers[:, None]
    assert chances[right].min() > 0
    bins = np.digitize(chances, [0.02, 0.1, 0.3, 0.6, 0.95])
    for inside in (bins == one for one in range(6)):
        spread = np.sqrt((chances * (1 - chances))[inside].sum())
        assert abs(right[inside].sum() - chances[inside].sum()) < 3.5 * spread + 1


@pytest.mark.skipif(not CASES.exists(), reason="the reference posteriors are not in the project")
def test_another_implementation_gives_the_same_posteriors():
    for case in json.loads(CASES.read_text()):
        solved = solve(text.parse(case["sequence"]), Prior(case["dist"], case["mix"]))
        expected = dict.fromkeys("0123456789abcdef", 0) | case["posterior"]
        assert solved.results[0].posterior == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("structures", [TRAINING, expand(["semigroups"])])
def test_stopping_at_a_forced_answer_changes_nothing(structures):
    facts = draw("train", 40, 25, 1, structures=structures).facts
    prior = Prior(structures=structures)
    assert posteriors(facts, prior, drawn=True) == pytest.approx(posteriors(facts, prior))


def test_the_longest_context_does_not_underflow():
    sample = draw("holdout", 3, 2000, 0)
    assert (posteriors(sample.facts, sample.prior).argmax(1) == sample.batch.answers).all()


@pytest.mark.parametrize("dist", DISTRIBUTIONS[2:])
def test_a_targeted_set_has_a_ceiling_of_one(dist):
    batch = draw(dist, 50, 13, 0).batch
    assert (Algebra({}).ideal(batch) == np.eye(19)[batch.answers]).all()


def test_only_a_drawn_set_has_a_ceiling():
    ((_, batch),) = text.parse("ab=c,ba=c").batches()
    assert Algebra({}).ideal(batch) is None


def test_the_floor_of_a_first_answer_is_its_surprise_without_any_context():
    facts = draw("train", 20, 1, 0).facts
    surprise = [-np.log(brute_force(one, Prior(mix=0))[one[0, 2]]) for one in facts]
    assert answer_loss_floor(facts, Prior(mix=0)) == pytest.approx(np.mean(surprise))


def test_solving_gives_the_posterior_in_the_users_symbols():
    first, impossible = solve(text.parse("xy=y,xz=?\nab=c,ab=d,ba=?"), Prior(mix=0)).results
    assert first.posterior["z"] == 1
    assert impossible.posterior == {}
    assert solve(text.parse("ab=c,ba=?"), Prior("holdout")).results[0].posterior == {}


def test_what_cannot_be_counted_is_refused():
    left_zero = "table:" + "/".join(digit * 16 for digit in "0123456789abcdef")
    facts = text.parse("01=0,23=2,45=4,67=6,89=?").facts(0)
    with pytest.raises(OutOfReach, match="too many to count"):
        posteriors(facts[None], Prior(structures=(left_zero,)))
    with pytest.raises(InputError, match="train and holdout"):
        posteriors(facts[None], Prior("copy"))

"""Sets of sequences that each put one question to a mechanism."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ialg.algebra import distributions
from ialg.algebra.cells import LEFT, RIGHT, at, choose, mirror, only, products
from ialg.algebra.distributions import Proposal
from ialg.algebra.sampler import Sample, check_size, collect, draw
from ialg.algebra.structures import TRAINING, listed
from ialg.algebra.tokens import SYMBOLS, exchanged, to_batch
from ialg.algebra.worlds import draw_worlds
from ialg.errors import InputError, Unattainable, unknown
from ialg.task import Batch, Bools, Ints

OPERANDS = ("a", "b")


@dataclass(frozen=True, eq=False)
class Misleading(Sample):
    lures: Ints  # [n]: the answer of `ba=`, which is not that of `ab=`


def misleading_queries(
    n: int, facts: int, seed: int, structures: Sequence[str] = TRAINING
) -> Misleading:
    """Queries `ab=` after a `ba=` with another answer, and no `ab=`."""
    check_size(n, facts, seed)
    if facts < 2:
        raise Unattainable("A misleading sequence needs at least 2 facts: `ba=` and the query.")

    def propose(rng: Generator, size: int) -> Proposal:
        worlds = draw_worlds(rng, size, structures)
        worlds, copies = distributions.recurring(rng, worlds, worlds.cells - 1, facts)
        asked = ~distributions.commutes(worlds)
        query = choose(rng, asked)
        allowed = (products(worlds) >= 0) & ~only(query)
        context = distributions.among(rng, allowed, mirror(query), copies, facts)
        return distributions.propose(worlds, context, query, asked)

    wanted = f"queries of {facts:,} facts from {listed(structures)} whose commuted fact misleads"
    worlds, kept = collect(propose, n, facts, seed, wanted, "two elements that do not commute")
    commuted = (kept[..., :2] == kept[:, -1:, 1::-1]).all(2).argmax(1)
    lures = kept[np.arange(n), commuted, 2]
    return Misleading("misleading", f"{n:,} {wanted}, seed {seed}", kept, worlds, lures)


def zero_identity_queries(
    n: int, facts: int, seed: int, structures: Sequence[str] = TRAINING
) -> Sample:
    """Identity sequences whose identity is symbol 0.

    Each is the same row of `draw("identity", n, facts, seed, withhold_zero=True)`, with 0 and the
    query's identity exchanged.
    """
    sample = draw("identity", n, facts, seed, structures=structures, withhold_zero=True)
    a, b, c = sample.facts[:, -1].T
    identity, zero = np.where(b == c, a, b), np.zeros(n, int)
    about = (
        f"{n:,} identity sequences of {facts:,} facts from {listed(structures)} whose identity is "
        f"symbol 0, seed {seed}"
    )
    worlds = replace(sample.worlds, symbols=exchanged(sample.worlds.symbols, identity, zero))
    return Sample("identity at 0", about, exchanged(sample.facts, identity, zero), worlds)


def identity_queries(n: int, facts: int, seed: int, structures: Sequence[str] = TRAINING) -> Sample:
    """Identity sequences with two different operands, and a third symbol in their structure."""
    wanted = f"identity sequences of {facts:,} facts from {listed(structures)} with two operands"
    for tries in (n + n // 3 + 32, 8 * n + 256):  # in the paper's groups, at most a sixth are `ee=`
        drawn = draw("identity", tries, facts, seed, structures=structures)
        a, b, _ = drawn.facts[:, -1].T
        order = (drawn.worlds.group == at(drawn.worlds.group, a[:, None])).sum(1)
        if len(rows := np.flatnonzero((a != b) & (order > 2))[:n]) == n:
            about = f"{n:,} {wanted}, seed {seed}"
            return Sample("identity", about, drawn.facts[rows], drawn.worlds[rows])
    raise Unattainable(f"Cannot draw {wanted}. Each needs an identity and two more elements.")


def non_identity_queries(
    n: int, facts: int, seed: int, structures: Sequence[str] = TRAINING
) -> Sample:
    """Hold-out sequences with two different operands, neither of them an identity."""
    check_size(n, facts, seed)

    def propose(rng: Generator, size: int) -> Proposal:
        worlds = draw_worlds(rng, size, structures)
        asked = (products(worlds) >= 0) & (LEFT != RIGHT) & ~distributions.has_identity(worlds)
        return distributions.holding_out(rng, worlds, asked, facts)

    wanted = (
        f"hold-out sequences of {facts:,} facts from {listed(structures)} with no identity operand"
    )
    worlds, kept = collect(propose, n, facts, seed, wanted, "two elements besides the identity")
    return Sample("no identity", f"{n:,} {wanted}, seed {seed}", kept, worlds)


def plant_identity(sample: Sample, operand: str, seed: int) -> Batch:
    """Replace one fact by `ex=x` or `xe=x`, which says that operand `a` or `b` is the identity.

    x is another symbol of the query's structure. The answers are the other operand, as a model
    that believes the fact would give.
    """
    if operand not in OPERANDS:
        raise unknown("operand", operand, OPERANDS)
    facts, group = sample.facts.copy(), sample.worlds.group
    n, k, _ = facts.shape
    operands = facts[:, -1, :2]
    others = (group == at(group, operands[:, :1])) & (
        np.arange(SYMBOLS) != operands[..., None]
    ).all(1)
    if k < 2 or not others.any(1).all():
        raise InputError("A false identity needs a fact to replace, and a symbol not in the query.")
    rng = np.random.default_rng([seed, 2])
    side = OPERANDS.index(operand)
    x = choose(rng, others)
    planted = np.hstack([rng.permuted(np.hstack([operands[:, [side]], x]), axis=1), x])
    facts[np.arange(n), rng.integers(k - 1, size=n)] = planted
    facts[:, -1, 2] = operands[:, 1 - side]
    about = f"{sample.about}, with a false fact that {operand} is the identity"
    return to_batch(facts, f"false identity {operand}", about)


def without_misleading_facts(facts: Ints, seed: int) -> Ints:
    """Sequences [n, k, 3] in which each fact that a group's laws would misread is another instead.

    Such a fact shows an operand as an identity, as `ax=x` does, though the answer is not the other
    operand. Or it has the query's answer in the query's row or column. Groups have neither kind.
    Its place goes to another fact of the same context, so the sequence says nothing new.
    """
    x, y, z = np.moveaxis(facts[:, :-1], 2, 0)
    a, b, c = np.moveaxis(facts[:, -1:], 2, 0)

    def shows_identity(e: Ints) -> Bools:
        return np.asarray((x == e) & (z == y) | (y == e) & (z == x))

    false_identity = shows_identity(a) & (c != b) | shows_identity(b) & (c != a)
    misleading = false_identity | ((x == a) != (y == b)) & (z == c)
    misleading[misleading.all(1)] = False  # there is no other fact to take
    places = np.arange(misleading.shape[1])
    others = choose(np.random.default_rng([seed, 3]), ~misleading, len(places))
    taken = np.where(misleading, others, places).astype(np.intp)
    context = np.take_along_axis(facts, taken[..., None], axis=1)
    return np.concatenate([context, facts[:, -1:]], axis=1)

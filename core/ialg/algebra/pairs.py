"""Counterfactual pairs: a base to run, a source of activations, and what a patch should give."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ialg.algebra.cells import at, choose, facts_at
from ialg.algebra.distributions import Proposal, cancelling, has_identity, table_of
from ialg.algebra.sampler import check_size, collect, draw
from ialg.algebra.solvers import ALGORITHMS, closure, eliminated, solved
from ialg.algebra.tokens import BIT, SYMBOLS, members, shown, to_batch
from ialg.algebra.worlds import Worlds, draw_worlds
from ialg.errors import Unattainable, unknown
from ialg.task import Ints, Pairs

COPY_KINDS = ("verbatim", "commutative", "minimal")
SUBSPACE_KINDS = ("closure", "elimination")
_CHAIN = 16  # the most pairs in a chain


def copy_pairs(kind: str, n: int, facts: int, seed: int) -> Pairs:
    """The source can copy its answer, which is the target.

    A `verbatim` or `commutative` base is a hold-out sequence with another query and answer. A
    `minimal` base is its source, a pure copy sequence, with another answer wherever the query
    stands.
    """
    if kind not in COPY_KINDS:
        raise unknown("kind of pair", kind, COPY_KINDS)
    dist = "commute" if kind == "commutative" else "copy"
    sample = draw(dist, n, facts, seed, pure=kind == "minimal")
    rng = np.random.default_rng([seed, 1])
    source, query = sample.facts, sample.facts[:, -1]
    base = source.copy()
    if kind == "minimal":
        group, answers = sample.worlds.group, query[:, 2:]
        wrong = choose(rng, (group == at(group, answers)) & (np.arange(SYMBOLS) != answers))
        base[..., 2] = np.where((source == query[:, None]).all(2), wrong, source[..., 2])
    else:
        clashing = np.arange(n)
        while len(clashing):  # about one in 15 clashes again
            base[clashing] = draw("holdout", len(clashing), facts, int(rng.integers(2**62))).facts
            same = base[:, -1] == query
            clashing = np.flatnonzero(same[:, :2].all(1) | same[:, 2])
    return _pairs(kind, base, source, query[:, 2].copy(), seed)


def subspace_pairs(kind: str, n: int, facts: int, seed: int, *, chained: bool = False) -> Pairs:
    """Two cancel sequences in one group, whose symbols are shared but for one on each side.

    The target is the closure of one less the eliminated of the other: the source gives the set
    that `kind` names, and the base the other. It is neither sequence's own answer.

    `chained` pairs share their sequences, so they take half the work to run. They are for fitting:
    they are not independent, as an interval needs.
    """
    if kind not in SUBSPACE_KINDS:
        raise unknown("kind of subspace", kind, SUBSPACE_KINDS)
    check_size(n, facts, seed)
    if facts < 3:
        raise Unattainable(f"{kind} pairs need at least 3 facts, to show a whole group.")

    def propose(rng: Generator, size: int) -> Proposal:
        return _propose_crossed(rng, draw_worlds(rng, size, mix=0), facts, kind == "elimination")

    wanted = f"{kind} pairs of {facts:,} facts"
    worlds, both = collect(propose, n, 2 * facts, seed, wanted, "room to show a whole group")
    closing, eliminating = both[:, :facts], both[:, facts:]
    if chained:
        _chain(np.random.default_rng([seed, 1]), worlds.members[:, 0], closing, eliminating)
    targets = (closure(closing) & ~eliminated(eliminating)).argmax(1).astype(np.int16)
    base, source = (eliminating, closing) if kind == "closure" else (closing, eliminating)
    return _pairs(kind, base, source, targets, seed)


def _propose_crossed(rng: Generator, worlds: Worlds, k: int, spare_operands: bool) -> Proposal:
    """A sequence that gives the closure, followed by one that gives the eliminated.

    The second's own symbol is its answer. The first's own symbol is the target.
    """
    symbols, order = np.arange(SYMBOLS), worlds.orders[:, :1]
    inside = worlds.group == 0
    shuffle = np.where(symbols < order, rng.random(inside.shape), 1 + symbols).argsort(1)
    closing = _cancel(rng, replace(worlds, symbols=at(worlds.symbols, shuffle)), k)
    eliminating = _cancel(rng, worlds, k)

    taken = closing[:, -1] if spare_operands else closing[:, -1, 2:]
    free = inside & (symbols != taken[..., None]).all(1)
    good = free.any(1)
    for facts in (closing, eliminating):
        good &= solved(facts)[:, ALGORITHMS.index("cancel")] & (closure(facts) == inside).all(1)

    renamed, target = choose(rng, free)[..., None], at(worlds.symbols, order)[..., None]
    private = eliminating[:, -1:, 2:]
    closing = np.where(closing == renamed, target, np.where(closing == private, renamed, closing))
    return worlds[good], np.hstack([closing, eliminating])[good]


def _chain(rng: Generator, groups: Ints, closing: Ints, eliminating: Ints) -> None:
    """Let a pair eliminate with the closing sequence of the last pair in its group, in place.

    Its symbols are renamed to fit, at random but for those that are shown and the answer.
    """

    def by_role(facts: Ints) -> Ints:
        role = 1.0 * shown(facts) + members(BIT[facts[:, -1, 2]])
        return np.asarray((role + rng.random(role.shape)).argsort(1))

    order = groups.argsort(kind="stable")
    place = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    for link in range(1, min(_CHAIN, place.max() + 1)):
        linked = np.flatnonzero(place % _CHAIN == link)
        rows, earlier = order[linked], closing[order[linked - 1]]
        old, new = by_role(eliminating[rows]), by_role(earlier)
        names = at(new, old.argsort(1))
        closing[rows] = at(names, closing[rows].reshape(len(rows), -1)).reshape(earlier.shape)
        eliminating[rows] = earlier


def _cancel(rng: Generator, worlds: Worlds, k: int) -> Ints:
    query = choose(rng, table_of(worlds, 0) & ~has_identity(worlds))
    return facts_at(worlds, np.hstack([cancelling(rng, worlds, query, k), query]))


def _pairs(kind: str, base: Ints, source: Ints, targets: Ints, seed: int) -> Pairs:
    about = f"{len(base):,} {kind} pairs of {base.shape[1]:,} facts, seed {seed}"
    return Pairs(
        replace(to_batch(base, f"{kind} base", about), drawn=True),
        replace(to_batch(source, f"{kind} source", about), drawn=True),
        targets,
    )

"""Counterfactual pairs: a base to run, a source of activations, and what a patch should give."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from ialg.algebra.cells import BIT, LEFT, RIGHT, at, cell, choose, facts_at, products
from ialg.algebra.decoy_pairs import decoy_pairs
from ialg.algebra.decoys import DECOYS
from ialg.algebra.distributions import Proposal, cancelling, has_identity, table_of
from ialg.algebra.sampler import Sample, check_size, collect, draw
from ialg.algebra.solvers import ALGORITHMS, closure, eliminated, solved
from ialg.algebra.structures import TRAINING, listed
from ialg.algebra.tokens import SYMBOLS, VOCABULARY, exchanged, members, shown, to_batch
from ialg.algebra.worlds import Worlds, draw_worlds
from ialg.errors import InputError, Unattainable, unknown
from ialg.task import Bools, Ints, Pairs

MINIMAL_KINDS = ("copy", "commute", "identity", "cancel")
RENAMED = {f"{kind}-renamed": kind for kind in MINIMAL_KINDS}
SOURCES = {"verbatim": "copy", "commutative": "commute", "no-copy": "holdout"}  # distributions
COPY_KINDS = (*SOURCES, "minimal")
SUBSPACE_KINDS = ("closure", "elimination", "left-elimination", "right-elimination")
PAIR_NAMES = (*MINIMAL_KINDS, *RENAMED, *SOURCES, *SUBSPACE_KINDS, *DECOYS)

_CHAIN = 16  # the most pairs in a chain


def named_pairs(
    name: str, n: int, facts: int, seed: int, options: Mapping[str, Any], *, fitting: bool = False
) -> Pairs:
    """One of PAIR_NAMES, under options of the sampler. An option that cannot apply is refused."""
    if name not in PAIR_NAMES:
        raise unknown("kind of pair", name, PAIR_NAMES)
    if name in RENAMED:
        return renamed(named_pairs(RENAMED[name], n, facts, seed, options), seed)
    if name in SOURCES:
        return copy_pairs(name, n, facts, seed, **options)
    of_one_group = name in ("cancel", *SUBSPACE_KINDS, *DECOYS)
    taken = ("structures",) if of_one_group else ("structures", "mix")
    if refused := options.keys() - taken:
        raise InputError(f"{name} pairs take no option {min(refused)}, only {' and '.join(taken)}.")
    if name in DECOYS:
        return decoy_pairs(name, n, facts, seed, **options)
    if name in MINIMAL_KINDS:
        return minimal_pairs(name, n, facts, seed, **options)
    return subspace_pairs(name, n, facts, seed, chained=fitting, **options)


def copy_pairs(kind: str, n: int, facts: int, seed: int, **options: Any) -> Pairs:
    """The pairs of the copying effect. `no-copy` is its control, whose source is a hold-out one."""
    if kind not in COPY_KINDS:
        raise unknown("kind of pair", kind, COPY_KINDS)
    if kind == "minimal":
        return named_pairs("copy", n, facts, seed, options)
    return unrelated_pairs(SOURCES[kind], n, facts, seed, **options)


def unrelated_pairs(
    dist: str, n: int, facts: int, seed: int, *, pure: bool = False, **options: Any
) -> Pairs:
    """A source from `dist`, and a hold-out base with another query and another answer."""
    source = draw(dist, n, facts, seed, pure=pure, **options).facts
    rng = np.random.default_rng([seed, 1])
    base, clashing = source.copy(), np.arange(n)
    while len(clashing):  # about one in 15 clashes again
        base[clashing] = draw("holdout", len(clashing), facts, _seed(rng), **options).facts
        same = base[:, -1] == source[:, -1]
        clashing = np.flatnonzero(same[:, :2].all(1) | same[:, 2])
    kind = next((kind for kind in SOURCES if SOURCES[kind] == dist), f"{dist}-source")
    return _pairs(f"pure {kind}" if pure else kind, base, source, seed, **options)


def minimal_pairs(kind: str, n: int, facts: int, seed: int, **options: Any) -> Pairs:
    """Two sequences with one query, which differ only where one algorithm finds its answer.

    One side is a pure sequence of that algorithm, which solves the other side too:

    - `copy`: the base has another answer, a false one, in the fact that is copied.
    - `commute`: likewise the source.
    - `identity`: the source's context exchanges the operands, so the other one is the identity.
    - `cancel`: the source exchanges the base's answer with an eliminated symbol.
    """
    if kind not in MINIMAL_KINDS:
        raise unknown("kind of pair", kind, MINIMAL_KINDS)
    if kind in ("copy", "commute"):
        sample = draw(kind, n, facts, seed, pure=True, **options)
        altered = _another_copied_answer(np.random.default_rng([seed, 1]), sample)
        base, source = (altered, sample.facts) if kind == "copy" else (sample.facts, altered)
        return _pairs(f"minimal {kind}", base, source, seed, **options)

    check_size(n, facts, seed)
    alone = [algorithm == kind for algorithm in ALGORITHMS]

    def propose(rng: Generator, size: int) -> Proposal:
        sample = draw(kind, size, facts, _seed(rng), pure=True, **options)
        base = sample.facts
        source = _other_identity(base) if kind == "identity" else _other_survivor(rng, base)
        good = (solved(source) == alone).all(1) & (source[:, -1, 2] != base[:, -1, 2])
        return sample.worlds[good], np.hstack([base, source])[good]

    wanted = f"minimal {kind} pairs of {facts:,} facts"
    _, both = collect(propose, n, 2 * facts, seed, wanted, "another symbol to be the answer")
    return _pairs(f"minimal {kind}", both[:, :facts], both[:, facts:], seed, **options)


def renamed(pairs: Pairs, seed: int) -> Pairs:
    """Minimal pairs whose source has another name for every symbol but its answer.

    Each fact keeps its place and its role, yet queries and keys now differ too, so a circuit shows
    how the answer is found as well as how it is carried.
    """
    n, answers = len(pairs), pairs.source.answers
    keys = np.random.default_rng([seed, 2]).random((n, SYMBOLS)) + members(BIT[answers])
    ring = keys.argsort(1)[:, :-1]
    names = np.tile(np.arange(len(VOCABULARY), dtype=np.int16), (n, 1))
    np.put_along_axis(names, ring, np.roll(ring, 1, axis=1), axis=1)
    base, source = (
        replace(
            side,
            name=side.name.replace("minimal", "renamed", 1),
            about=side.about.replace("minimal", "renamed", 1),
        )
        for side in (pairs.base, pairs.source)
    )
    return Pairs(base, replace(source, tokens=at(names, source.tokens)), pairs.targets)


def _another_copied_answer(rng: Generator, sample: Sample) -> Ints:
    """The facts `ab=` and `ba=` get another answer from their group."""
    facts, group = sample.facts.copy(), sample.worlds.group
    operands, answers = facts[:, -1:, :2], facts[:, -1, 2:]
    wrong = choose(rng, (group == at(group, answers)) & (np.arange(SYMBOLS) != answers))
    copied = (np.sort(facts[..., :2]) == np.sort(operands)).all(2)
    facts[..., 2] = np.where(copied, wrong, facts[..., 2])
    return facts


def _other_identity(facts: Ints) -> Ints:
    a, b, _ = facts[:, -1].T
    source = exchanged(facts, a, b)
    source[:, -1, :2] = facts[:, -1, :2]
    return source


def _other_survivor(rng: Generator, facts: Ints) -> Ints:
    """An eliminated symbol that is no operand changes places with the answer."""
    in_query = (np.arange(SYMBOLS) == facts[:, -1, :, None]).any(1)
    spare = eliminated(facts) & ~in_query
    answers = facts[:, -1, 2]
    survivors = np.where(spare.any(1), choose(rng, spare)[:, 0], answers)
    return exchanged(facts, answers, survivors)


def subspace_pairs(
    kind: str,
    n: int,
    facts: int,
    seed: int,
    *,
    chained: bool = False,
    structures: Sequence[str] = TRAINING,
) -> Pairs:
    """Two cancel sequences in one group, whose symbols are shared but for one on each side.

    The target is the closure of one less the eliminated of the other: the source gives the set
    that `kind` names, and the base the other. It is neither sequence's own answer. In
    `left-elimination` every fact shares its query's left operand, and in `right-elimination` the
    right one.

    `chained` pairs share their sequences, so they take half the work to run. They are for fitting:
    they are not independent, as an interval needs.
    """
    if kind not in SUBSPACE_KINDS:
        raise unknown("kind of subspace", kind, SUBSPACE_KINDS)
    check_size(n, facts, seed)
    if facts < 3:
        raise Unattainable(f"{kind} pairs need at least 3 facts, to show a whole group.")

    def propose(rng: Generator, size: int) -> Proposal:
        return _propose_crossed(rng, draw_worlds(rng, size, structures, mix=0), facts, kind)

    wanted = f"{kind} pairs of {facts:,} facts in {listed(structures)}"
    needs = "room to show a whole structure that cancels, and a symbol to spare"
    worlds, both = collect(propose, n, 2 * facts, seed, wanted, needs)
    closing, eliminating = both[:, :facts], both[:, facts:]
    if chained:
        _chain(np.random.default_rng([seed, 1]), worlds.members[:, 0], closing, eliminating)
    targets = (closure(closing) & ~eliminated(eliminating)).argmax(1).astype(np.int16)
    base, source = (eliminating, closing) if kind == "closure" else (closing, eliminating)
    return replace(_pairs(kind, base, source, seed, structures), targets=targets)


def _propose_crossed(rng: Generator, worlds: Worlds, k: int, kind: str) -> Proposal:
    """A sequence that gives the closure, followed by one that gives the eliminated.

    The second's own symbol is its answer. The first's own symbol is the target.
    """
    symbols, order = np.arange(SYMBOLS), worlds.orders[:, :1]
    inside = worlds.group == 0
    shuffle = np.where(symbols < order, rng.random(inside.shape), 1 + symbols).argsort(1)
    closing = _cancel(rng, replace(worlds, symbols=at(worlds.symbols, shuffle)), k, kind)
    eliminating = _cancel(rng, worlds, k, kind)

    taken = closing[:, -1, 2:] if kind == "closure" else closing[:, -1]
    free = inside & (symbols != taken[..., None]).all(1)
    good: Bools = free.any(1) & (order[:, 0] < SYMBOLS)
    for facts in (closing, eliminating):
        good &= solved(facts)[:, ALGORITHMS.index("cancel")] & (closure(facts) == inside).all(1)

    renamed = choose(rng, free)[..., None]
    target = at(worlds.symbols, order % SYMBOLS)[..., None]  # the first symbol that is unused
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
    for link in range(1, min(_CHAIN, int(place.max()) + 1)):
        linked = np.flatnonzero(place % _CHAIN == link)
        rows, earlier = order[linked], closing[order[linked - 1]]
        old, new = by_role(eliminating[rows]), by_role(earlier)
        names = at(new, old.argsort(1))
        closing[rows] = at(names, closing[rows].reshape(len(rows), -1)).reshape(earlier.shape)
        eliminating[rows] = earlier


def _cancel(rng: Generator, worlds: Worlds, k: int, kind: str) -> Ints:
    query = choose(rng, table_of(worlds, 0) & ~has_identity(worlds))
    context = cancelling(rng, worlds, query, k)
    if kind == "left-elimination":
        context = _moved_to(cell(LEFT[query], np.arange(SYMBOLS)), worlds, context, query)
    elif kind == "right-elimination":
        context = _moved_to(cell(np.arange(SYMBOLS), RIGHT[query]), worlds, context, query)
    return facts_at(worlds, np.hstack([context, query]))


def _moved_to(line: Ints, worlds: Worlds, context: Ints, query: Ints) -> Ints:
    """For each cell of a context, the cell of a row or column [n, symbol] with the same answer.

    Where there is none it is the query's own cell, which rules the sequence out.
    """
    table = products(worlds)
    same = at(table, context)[..., None] == at(table, line)[:, None]
    return np.where(same.any(2), at(line, same.argmax(2)), query)


def _seed(rng: Generator) -> int:
    return int(rng.integers(2**62))


def _pairs(
    kind: str,
    base: Ints,
    source: Ints,
    seed: int,
    structures: Sequence[str] = TRAINING,
    mix: float | None = None,
    withhold_zero: bool = False,
) -> Pairs:
    """With the source's answers as targets."""
    about = f"{len(base):,} {kind} pairs of {base.shape[1]:,} facts from {listed(structures)}"
    if mix is not None:
        about += f", mix {mix:g}"
    if withhold_zero:
        about += ", no identity at symbol 0"
    about += f", seed {seed}"
    return Pairs(
        replace(to_batch(base, f"{kind} base", about), drawn=True),
        replace(to_batch(source, f"{kind} source", about), drawn=True),
        source[:, -1, 2].copy(),
    )

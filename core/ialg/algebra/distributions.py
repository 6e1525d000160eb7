"""How each distribution proposes sequences in given worlds.

A proposal is the worlds that could serve, and facts [n, k, 3] in each. The sampler keeps those that
the distribution's algorithm solves, and for a pure set no other. In a long context some other
algorithm nearly always would, so pure proposals first forbid the facts that it needs.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from ialg.algebra.cells import (
    CELLS,
    LEFT,
    RIGHT,
    at,
    cell,
    choose,
    facts_at,
    mirror,
    only,
    products,
)
from ialg.algebra.tokens import SYMBOLS
from ialg.algebra.worlds import Worlds
from ialg.task import Bools, Ints

type Proposal = tuple[Worlds, Ints]


def train(rng: Generator, worlds: Worlds, k: int, pure: bool) -> Proposal:
    picks = rng.random((len(worlds), k))
    picks *= worlds.cells[:, None].astype(float)
    return worlds, worlds.facts(picks.astype(np.intp))


def holdout(rng: Generator, worlds: Worlds, k: int, pure: bool) -> Proposal:
    return holding_out(rng, worlds, products(worlds) >= 0, k)


def copy(rng: Generator, worlds: Worlds, k: int, pure: bool) -> Proposal:
    worlds, copies = recurring(rng, worlds, worlds.cells, k)
    allowed = asked = products(worlds) >= 0
    if pure:
        asked = asked & (LEFT != RIGHT) & ~has_identity(worlds)
    query = choose(rng, asked)
    if pure:
        allowed = _without_compositions(rng, worlds, query, allowed & ~only(mirror(query)), query)
    context = among(rng, allowed, query, copies, k)
    return propose(worlds, context, query, asked)


def commute(rng: Generator, worlds: Worlds, k: int, pure: bool) -> Proposal:
    worlds, copies = recurring(rng, worlds, worlds.cells - 1, k)
    asked = (products(worlds) >= 0) & (LEFT != RIGHT) & commutes(worlds)
    if pure:
        asked &= ~has_identity(worlds)
    query = choose(rng, asked)
    allowed = (products(worlds) >= 0) & ~only(query)
    if pure:
        allowed = _without_cancelling(rng, worlds, query, allowed, mirror(query))
        allowed = _without_compositions(rng, worlds, query, allowed, mirror(query))
    context = among(rng, allowed, mirror(query), copies, k)
    return propose(worlds, context, query, asked)


def identity(rng: Generator, worlds: Worlds, k: int, pure: bool) -> Proposal:
    asked = (products(worlds) >= 0) & has_identity(worlds)
    query = choose(rng, asked)
    allowed = held_out(worlds, query)
    clue = choose(rng, allowed & asked & table_of(worlds, at(worlds.group, LEFT[query])))
    if pure:
        allowed = _without_cancelling(rng, worlds, query, allowed, clue)
        allowed = _without_compositions(rng, worlds, query, allowed, clue)
    context = choose(rng, allowed, k - 1)
    lacking = np.flatnonzero(~(context == clue).any(1))
    context[lacking, rng.integers(k - 1, size=len(lacking))] = clue[lacking, 0]
    return propose(worlds, context, query, asked)


def cancel(rng: Generator, worlds: Worlds, k: int, pure: bool) -> Proposal:
    asked = table_of(worlds, 0)
    if pure:
        asked &= ~has_identity(worlds)
    query = choose(rng, asked)
    context = cancelling(rng, worlds, query, k)
    asked &= (at(products(worlds), context) >= 0).all(1, keepdims=True)  # a constant table has none
    return propose(worlds, context, query, asked)


def associate(rng: Generator, worlds: Worlds, k: int, pure: bool) -> Proposal:
    asked = table_of(worlds, 0) & ~has_identity(worlds)
    query = choose(rng, asked)
    triples, composes = _three_facts(worlds, query)
    # In C3 half the queries have no triple. Their worlds ask again, to keep C3's share of the set.
    while len(rows := np.flatnonzero(~composes.any(1) & (asked.sum(1) > 1))):
        asked[rows, query[rows, 0]] = False
        query[rows] = choose(rng, asked[rows])
        triples[:, rows], composes[rows] = _three_facts(worlds[rows], query[rows])
    picked = choose(rng, composes)
    triple = np.hstack([at(part, picked) for part in triples])
    context = np.hstack([triple, at(triple, rng.integers(3, size=(len(worlds), k - 4)))])
    asked &= composes.any(1, keepdims=True)
    return propose(worlds, rng.permuted(context, axis=1), query, asked)


PROPOSERS: dict[str, Callable[[Generator, Worlds, int, bool], Proposal]] = {
    proposer.__name__: proposer
    for proposer in (train, holdout, copy, commute, identity, cancel, associate)
}


def propose(worlds: Worlds, context: Ints, query: Ints, asked: Bools) -> Proposal:
    """Cells [n, k - 1] and [n, 1] as facts, in the worlds that had a cell to ask [n, cell]."""
    good = np.flatnonzero(asked.any(1))
    return worlds[good], facts_at(worlds, np.hstack([context, query]))[good]


def table_of(worlds: Worlds, group: int | Ints) -> Bools:
    """[n, cell]: the table of one structure [n, 1] of each world."""
    inside = worlds.group == group
    return np.asarray(inside[:, LEFT] & inside[:, RIGHT])


def has_identity(worlds: Worlds) -> Bools:
    """[n, cell]: whether an operand is an identity."""
    return worlds.is_identity[:, LEFT] | worlds.is_identity[:, RIGHT]


def commutes(worlds: Worlds) -> Bools:
    """[n, cell]"""
    return np.asarray(products(worlds) == products(worlds)[:, cell(RIGHT, LEFT)])


def held_out(worlds: Worlds, query: Ints) -> Bools:
    """[n, cell]: every true fact but `ab=` and `ba=`."""
    return (products(worlds) >= 0) & ~only(query) & ~only(mirror(query))


def holding_out(rng: Generator, worlds: Worlds, asked: Bools, k: int) -> Proposal:
    """Hold-out sequences whose query is one of the cells asked [n, cell]."""
    query = choose(rng, asked)
    return propose(worlds, choose(rng, held_out(worlds, query), k - 1), query, asked)


def recurring(rng: Generator, worlds: Worlds, cells: Ints, k: int) -> tuple[Worlds, Ints]:
    """The worlds in which a given one of so many cells comes up in the context, and how often.

    Small worlds do so more often, and so they do in the authors' copy and commute sets.
    """
    copies = rng.binomial(k - 1, 1 / cells)
    return worlds[copies > 0], copies[copies > 0]


def among(rng: Generator, allowed: Bools, clue: Ints, copies: Ints, k: int) -> Ints:
    """A context [n, k - 1] of allowed cells that holds the clue [n, 1] so many times [n]."""
    others = allowed & ~only(clue)
    others |= only(clue) & ~others.any(1, keepdims=True)
    context = np.where(np.arange(k - 1) < copies[:, None], clue, choose(rng, others, k - 1))
    return rng.permuted(context, axis=1)


def cancelling(rng: Generator, worlds: Worlds, query: Ints, k: int) -> Ints:
    """A context [n, k - 1]: the rest of the query's row and column, repeated to fill.

    Where they do not all fit, one fact for each wrong answer comes first.
    """
    n, table = len(worlds), products(worlds)
    symbols = np.arange(SYMBOLS)
    line = np.hstack([cell(LEFT[query], symbols), cell(symbols, RIGHT[query])])
    line = rng.permuted(line, axis=1)
    answers = at(table, line)
    usable = (answers >= 0) & (answers != at(table, query))
    repeats = np.tril(answers[:, :, None] == answers[:, None, :], -1).any(2)
    line = at(line, np.argsort(np.where(usable, repeats, 2), axis=1, kind="stable"))
    count, place = usable.sum(1, keepdims=True), np.arange(k - 1)
    index = np.where(place < count, place, (rng.random((n, k - 1)) * count).astype(np.intp))
    return rng.permuted(at(line, index), axis=1)


def _compositions(worlds: Worlds, query: Ints) -> tuple[Ints, Bools]:
    """The cells [3, n, way] of `ag=f, gd=b, fd=c` and `db=f, gd=a, gf=c`, and which ways hold."""
    table, a, b = products(worlds), LEFT[query], RIGHT[query]
    ag, db = cell(a, LEFT), cell(RIGHT, b)
    gd = np.broadcast_to(cell(LEFT, RIGHT), table.shape)
    fd, gf = cell(at(table, ag), RIGHT), cell(LEFT, at(table, db))
    triples = np.stack([np.hstack([ag, db]), np.hstack([gd, gd]), np.hstack([fd, gf])]) % CELLS
    holds = np.hstack([table == b, table == a]) & (at(table, triples[2]) == at(table, query))
    return triples, holds


def _three_facts(worlds: Worlds, query: Ints) -> tuple[Ints, Bools]:
    """The compositions of three different facts, none of them `ab=` or `ba=`."""
    triples, holds = _compositions(worlds, query)
    different = (triples != np.roll(triples, 1, axis=0)) & (triples != query)
    return triples, holds & (different & (triples != mirror(query))).all(0)


def _without_compositions(
    rng: Generator, worlds: Worlds, query: Ints, allowed: Bools, clue: Ints
) -> Bools:
    """Forbid one fact, never the clue, of each triple that composes to the query."""
    triples, holds = _compositions(worlds, query)
    rows, ways = np.nonzero(holds)
    cells = triples[:, rows, ways].T
    whole = allowed[rows[:, None], cells].all(1)
    rows, cells = rows[whole], cells[whole]
    victims = at(cells, choose(rng, cells != clue[rows]))[:, 0]
    allowed = allowed.copy()
    allowed[rows, victims] = False
    return allowed | only(clue)


def _without_cancelling(
    rng: Generator, worlds: Worlds, query: Ints, allowed: Bools, clue: Ints
) -> Bools:
    """Forbid the facts that would eliminate one wrong answer."""
    table = products(worlds)
    line = (LEFT[query] == LEFT) | (RIGHT[query] == RIGHT)
    wrong = line & (table >= 0) & (table != at(table, query)) & (table != at(table, clue))
    eliminating: Bools = line & (table == at(table, choose(rng, wrong)))
    return allowed & ~eliminating | only(clue)

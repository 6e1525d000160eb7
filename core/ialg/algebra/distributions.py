"""How each distribution proposes sequences in given worlds.

A proposal is facts [n, k, 3], and whether each world could serve [n]. The sampler keeps those that
the distribution's algorithm solves, and for a pure set no other. Except in `train`, the query comes
from a world's first structure.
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

Proposal = tuple[Ints, Bools]


def train(rng: Generator, worlds: Worlds, k: int, pure: bool) -> Proposal:
    index = (rng.random((len(worlds), k)) * worlds.cells[:, None]).astype(np.intp)
    return worlds.facts(index), np.ones(len(worlds), bool)


def holdout(rng: Generator, worlds: Worlds, k: int, pure: bool) -> Proposal:
    query = choose(rng, queries(worlds))
    context = choose(rng, held_out(worlds, query), k - 1)
    return facts_at(worlds, np.hstack([context, query])), np.ones(len(worlds), bool)


def copy(rng: Generator, worlds: Worlds, k: int, pure: bool) -> Proposal:
    asked = queries(worlds)
    if pure:
        asked &= (LEFT != RIGHT) & ~has_identity(worlds)
    query = choose(rng, asked)
    allowed = products(worlds) >= 0
    if pure:
        allowed = _without_compositions(rng, worlds, query, allowed & ~only(mirror(query)), query)
    return facts_at(worlds, ordinary(rng, allowed, query, query, k)), asked.any(1)


def commute(rng: Generator, worlds: Worlds, k: int, pure: bool) -> Proposal:
    asked = queries(worlds) & (LEFT != RIGHT) & commutes(worlds)
    if pure:
        asked &= ~has_identity(worlds)
    query = choose(rng, asked)
    allowed = (products(worlds) >= 0) & ~only(query)
    if pure:
        allowed = _without_cancelling(rng, worlds, query, allowed, mirror(query))
        allowed = _without_compositions(rng, worlds, query, allowed, mirror(query))
    return facts_at(worlds, ordinary(rng, allowed, mirror(query), query, k)), asked.any(1)


def identity(rng: Generator, worlds: Worlds, k: int, pure: bool) -> Proposal:
    asked = queries(worlds) & has_identity(worlds)
    query = choose(rng, asked)
    allowed = held_out(worlds, query)
    clue = choose(rng, allowed & asked)
    if pure:
        allowed = _without_cancelling(rng, worlds, query, allowed, clue)
        allowed = _without_compositions(rng, worlds, query, allowed, clue)
    return facts_at(worlds, ordinary(rng, allowed, clue, query, k)), asked.any(1)


def cancel(rng: Generator, worlds: Worlds, k: int, pure: bool) -> Proposal:
    asked = queries(worlds)
    if pure:
        asked &= ~has_identity(worlds)
    query = choose(rng, asked)
    return facts_at(worlds, cancelling(rng, worlds, query, k)), asked.any(1)


def associate(rng: Generator, worlds: Worlds, k: int, pure: bool) -> Proposal:
    asked = queries(worlds) & ~has_identity(worlds)
    query = choose(rng, asked)
    triples, composes = _compositions(worlds, query)
    first, second, third = triples
    composes &= (first != second) & (second != third) & (first != third)
    composes &= ((triples != query) & (triples != mirror(query))).all(0)
    picked = choose(rng, composes)
    triple = np.hstack([at(part, picked) for part in triples])
    context = np.hstack([triple, at(triple, rng.integers(3, size=(len(worlds), k - 4)))])
    cells = np.hstack([rng.permuted(context, axis=1), query])
    return facts_at(worlds, cells), asked.any(1) & composes.any(1)


PROPOSERS: dict[str, Callable[[Generator, Worlds, int, bool], Proposal]] = {
    propose.__name__: propose
    for propose in (train, holdout, copy, commute, identity, cancel, associate)
}


def queries(worlds: Worlds) -> Bools:
    """[n, cell]: the table of each world's first structure."""
    first = worlds.group == 0
    return np.asarray(first[:, LEFT] & first[:, RIGHT])


def has_identity(worlds: Worlds) -> Bools:
    """[n, cell]: whether an operand is an identity."""
    return worlds.is_identity[:, LEFT] | worlds.is_identity[:, RIGHT]


def commutes(worlds: Worlds) -> Bools:
    """[n, cell]"""
    return np.asarray(products(worlds) == products(worlds)[:, cell(RIGHT, LEFT)])


def held_out(worlds: Worlds, query: Ints) -> Bools:
    """[n, cell]: every true fact but `ab=` and `ba=`."""
    return (products(worlds) >= 0) & ~only(query) & ~only(mirror(query))


def ordinary(rng: Generator, allowed: Bools, clue: Ints, query: Ints, k: int) -> Ints:
    """Cells [n, k]: allowed ones, with the clue [n, 1] among them, and then the query [n, 1]."""
    context = choose(rng, allowed, k - 1)
    lacking = np.flatnonzero(~(context == clue).any(1))
    context[lacking, rng.integers(k - 1, size=len(lacking))] = clue[lacking, 0]
    return np.hstack([context, query])


def cancelling(rng: Generator, worlds: Worlds, query: Ints, k: int) -> Ints:
    """Cells [n, k]: the rest of the query's row and column, repeated to fill, then the query.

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
    return np.hstack([rng.permuted(at(line, index), axis=1), query])


def _compositions(worlds: Worlds, query: Ints) -> tuple[Ints, Bools]:
    """The cells [3, n, way] of `ag=f, gd=b, fd=c` and `db=f, gd=a, gf=c`, and which ways hold."""
    table, a, b = products(worlds), LEFT[query], RIGHT[query]
    ag, db = cell(a, LEFT), cell(RIGHT, b)
    gd = np.broadcast_to(cell(LEFT, RIGHT), table.shape)
    fd, gf = cell(at(table, ag), RIGHT), cell(LEFT, at(table, db))
    triples = np.stack([np.hstack([ag, db]), np.hstack([gd, gd]), np.hstack([fd, gf])]) % CELLS
    holds = np.hstack([table == b, table == a]) & (at(table, triples[2]) == at(table, query))
    return triples, holds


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
    return allowed & ~(line & (table == at(table, choose(rng, wrong)))) | only(clue)

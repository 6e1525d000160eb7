"""Deductions in a group that go past the five algorithms, to say what forces an answer.

Each rule fills in cells of a partial table [n, x, y], in which UNKNOWN marks an empty one. It has a
row and a column for UNKNOWN too, so that a product with an unknown operand is unknown.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ialg.algebra.cells import at
from ialg.algebra.sampler import Sample
from ialg.algebra.solvers import solved
from ialg.algebra.tokens import SYMBOLS, shown
from ialg.task import Bools, Ints

UNKNOWN = SYMBOLS
_CHUNK = 256


@dataclass(frozen=True, eq=False)
class _Group:
    """What a rule may take for granted about the query's group."""

    symbols: Bools  # [n, symbol]: those that are shown
    whole: Bools  # [n]: all of them are
    abelian: Bools  # [n]


_Found = Iterator[tuple[Ints, Ints, Ints, Ints]]  # rows, and the facts xy=z that each has gained
_Rule = Callable[[Ints, _Group], _Found]


def _identity(table: Ints, group: _Group) -> _Found:
    """`xe=x` or `ex=x` gives the whole row and column of e."""
    known, symbols = table[:, :SYMBOLS, :SYMBOLS], np.arange(SYMBOLS)
    is_identity = (known == symbols).any(2) | (known == symbols[:, None]).any(1)
    row, e, x = np.nonzero(is_identity[:, :, None] & group.symbols[:, None])
    yield row, e, x, x
    yield row, x, e, x


def _commuting(table: Ints, group: _Group) -> _Found:
    row, x, y = np.nonzero((table != UNKNOWN) & group.abelian[:, None, None])
    yield row, y, x, table[row, x, y]


def _cancelling(table: Ints, group: _Group) -> _Found:
    """A cell with one answer left, or an answer with one cell left in its row or its column."""
    known, own = table[:, :SYMBOLS, :SYMBOLS], group.symbols & group.whole[:, None]
    stated = known[..., None] == np.arange(SYMBOLS)
    possible = own[:, :, None, None] & own[:, None, :, None] & own[:, None, None, :]
    for axis in (1, 2, 3):
        possible &= ~stated.any(axis, keepdims=True)
    for axis in (1, 2, 3):
        row, x, y, z = np.nonzero(possible & (possible.sum(axis, keepdims=True) == 1))
        yield row, x, y, z


def _chains(table: Ints, group: _Group) -> _Found:
    """`(xy)z = x(yz)` gives one side's product from the other's, as `associate` does."""
    for side, mirrored in _sides(table):
        row, x, y, z = _triples(side, side[:, :, :, None] != UNKNOWN)
        left, right, answer = x, side[row, y, z], side[row, side[row, x, y], z]
        yield (row, right, left, answer) if mirrored else (row, left, right, answer)


def _inverses(table: Ints, group: _Group) -> _Found:
    """The same law solved for an inner product: `xy` is `x(yz)` divided by z."""
    for side, mirrored in _sides(table):
        quotients = np.full_like(side, UNKNOWN)
        rows, left, right = np.nonzero(side != UNKNOWN)
        quotients[rows, side[rows, left, right], right] = left
        row, x, y, z = _triples(side, group.symbols[:, :, None, None])
        answer = quotients[row, side[row, x, side[row, y, z]], z]
        yield (row, y, x, answer) if mirrored else (row, x, y, answer)


def _sides(table: Ints) -> tuple[tuple[Ints, bool], ...]:
    return (table, False), (table.transpose(0, 2, 1), True)


def _triples(table: Ints, wanted: Bools) -> tuple[Ints, ...]:
    """Each row's wanted [n, x, y, z] whose `yz` is known."""
    return np.nonzero(wanted[:, :SYMBOLS, :SYMBOLS] & (table[:, None, :SYMBOLS] != UNKNOWN))


_REASONS: dict[str, tuple[tuple[_Rule, ...], bool]] = {  # its rules, and whether they are repeated
    "one chain, with commuted facts": ((_commuting, _chains), False),
    "one chain, with an inverse": ((_commuting, _inverses), False),
    "repeated cancelling": ((_commuting, _identity, _cancelling), True),
    "longer chains": ((_commuting, _identity, _chains), True),
    "longer chains, with inverses": ((_commuting, _identity, _chains, _inverses), True),
    "chains and cancelling in turn": (
        (_commuting, _identity, _chains, _inverses, _cancelling),
        True,
    ),
}
REASONS = ("identity or cancel", "one chain", *_REASONS, "the group's order")


def reasons(sample: Sample) -> Ints:
    """[n]: the index of the first of REASONS that gives each hold-out sequence's answer.

    The last stands for all that these rules miss. Facts commute only where the group does, and
    cancelling is used only where all its symbols are shown.
    """
    by_algorithm = solved(sample.facts)
    found = np.select([by_algorithm[:, :-1].any(1), by_algorithm[:, -1]], [0, 1], len(REASONS) - 1)
    for index, (rules, repeated) in enumerate(_REASONS.values(), 2):
        unexplained = np.flatnonzero(found == len(REASONS) - 1)
        for start in range(0, len(unexplained), _CHUNK):
            rows = unexplained[start : start + _CHUNK]
            answers = deduced(sample, rows, rules, repeated)
            found[rows[answers != UNKNOWN]] = index
    return found


def deduced(sample: Sample, rows: Ints, rules: tuple[_Rule, ...], repeated: bool) -> Ints:
    """The answers that these rules give in some rows, or UNKNOWN."""
    facts, worlds, every = sample.facts[rows], sample.worlds[rows], np.arange(len(rows))
    a, b, _ = facts[:, -1].T
    own = worlds.group == at(worlds.group, a[:, None])
    commutes = (worlds.table == worlds.table.transpose(0, 2, 1)) | ~own[:, :, None]
    symbols = own & shown(facts)
    group = _Group(symbols, (symbols == own).all(1), commutes.all((1, 2)))

    table = np.full((len(rows), SYMBOLS + 1, SYMBOLS + 1), UNKNOWN, np.int8)
    x, y, z = facts[:, :-1].transpose(2, 0, 1)
    table[every[:, None], x, y] = np.where(at(own, x), z, UNKNOWN)
    while True:
        before = table.copy()
        for rule in rules:
            for row, x, y, z in list(rule(table, group)):
                gained = (x != UNKNOWN) & (y != UNKNOWN) & (z != UNKNOWN)
                table[row[gained], x[gained], y[gained]] = z[gained]
        if not repeated or (table == before).all():
            return np.asarray(table[every, a, b])

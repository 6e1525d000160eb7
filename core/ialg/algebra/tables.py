"""Builders of Cayley tables, over the elements 0 to order - 1."""

from collections.abc import Callable
from functools import reduce
from random import Random

lazy import numpy as np

from ialg.task import Ints
lazy from ialg.algebra.axioms import axioms


def _tabulate(order: int, product: Callable[[int, int], int]) -> Ints:
    return np.array([[product(a, b) for b in range(order)] for a in range(order)])


def cyclic(order: int) -> Ints:
    return _tabulate(order, lambda a, b: (a + b) % order)


def dihedral(sides: int) -> Ints:
    """The symmetries of a polygon. Element i + sides * j is r^i s^j."""
    return _turns_and_flip(sides, flip_squared=0)


def quaternions() -> Ints:
    return _turns_and_flip(4, flip_squared=2)


def _turns_and_flip(turns: int, flip_squared: int) -> Ints:
    """The group with r^turns = 1, s r = r^-1 s and s^2 = r^flip_squared."""

    def product(a: int, b: int) -> int:
        (j, i), (q, p) = divmod(a, turns), divmod(b, turns)
        return (i + (-p if j else p) + j * q * flip_squared) % turns + turns * (j ^ q)

    return _tabulate(2 * turns, product)


def abelian(*orders: int) -> Ints:
    """The direct product of cyclic groups."""

    def times(left: Ints, right: Ints) -> Ints:
        m = len(right)
        return _tabulate(len(left) * m, lambda a, b: left[a // m, b // m] * m + right[a % m, b % m])

    return reduce(times, map(cyclic, orders))


def residues(order: int) -> Ints:
    """Multiplication modulo `order`: a monoid in which 0 has no inverse."""
    return _tabulate(order, lambda a, b: a * b % order)


def monogenic(order: int) -> Ints:
    """The powers x, x^2, ... of one element, which after x^order return to x^3."""
    return _tabulate(order, lambda a, b: (a + b - 1) % (order - 2) + 2 if a + b else 1)


def band(rows: int, columns: int) -> Ints:
    """The rectangular band: (i, j)(p, q) = (i, q)."""
    return _tabulate(rows * columns, lambda a, b: a - a % columns + b % columns)


# The random tables use only Random.random, whose stream Python keeps from version to version:
# a name must mean the same table everywhere.


def quasigroup(order: int, seed: int) -> Ints:
    """A random Latin square that is not associative."""
    rng = Random(1000 * seed + order)
    while True:
        rows: list[list[int]] = []
        for _ in range(order):
            rows.append(_latin_row(rng, rows, order))
        if not axioms(table := np.array(rows)).associative:
            return table


def _latin_row(rng: Random, rows: list[list[int]], order: int) -> list[int]:
    """Match columns to values that they lack. By Hall's theorem there is always a way."""
    column_of: dict[int, int] = {}

    def place(column: int, tried: set[int]) -> bool:
        lacking = set(range(order)) - {row[column] for row in rows}
        for value in sorted(sorted(lacking), key=lambda _: rng.random()):
            if value not in tried:
                tried.add(value)
                if value not in column_of or place(column_of[value], tried):
                    column_of[value] = column
                    return True
        return False

    for column in range(order):
        place(column, set())
    return sorted(column_of, key=column_of.__getitem__)


def magma(order: int, seed: int) -> Ints:
    """A random table that is neither associative nor a Latin square."""
    rng = Random(1000 * seed + order)
    while True:
        table = _tabulate(order, lambda a, b: int(rng.random() * order))
        if axioms(table).kind == "magma":
            return table

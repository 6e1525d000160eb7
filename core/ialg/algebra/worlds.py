"""Worlds. A world is one sequence's mixture of structures, with symbols given to their elements."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from ialg.algebra.structures import TRAINING, expand, structure
from ialg.algebra.tokens import SYMBOLS
from ialg.errors import within
from ialg.task import Bools, Ints


class Catalogue:
    """The structures to draw from, smallest first, as arrays. Index -1 is no structure."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.structures = sorted(map(structure, names), key=lambda s: (s.order, s.name))
        self.orders = np.array([s.order for s in self.structures] + [0])
        identities = [s.axioms.identity for s in self.structures] + [None]
        self.identities = np.array([-1 if e is None else e for e in identities])
        self.fitting = np.searchsorted(self.orders[:-1], np.arange(SYMBOLS + 1), side="right")
        self.first_cell = np.cumsum(self.orders**2) - self.orders**2
        self.cells = np.concatenate(  # [3, cell]: a, b and ab
            [
                np.stack([*np.indices(s.table.shape), s.table]).reshape(3, -1)
                for s in self.structures
            ],
            axis=1,
        )


_catalogue = lru_cache(maxsize=32)(Catalogue)


@dataclass(frozen=True, eq=False)
class Worlds:
    """A world's elements are numbered through its structures in turn, and so are its cells."""

    catalogue: Catalogue
    members: Ints  # [n, group]: each structure's index in the catalogue, then -1
    symbols: Ints  # [n, element]: a permutation, whose tail is the unused symbols

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, rows: slice | Ints | Bools) -> Self:
        return type(self)(self.catalogue, self.members[rows], self.symbols[rows])

    @staticmethod
    def concatenate(parts: Sequence[Worlds]) -> Worlds:
        if len(parts) == 1:
            return parts[0]
        members = np.concatenate([part.members for part in parts])
        symbols = np.concatenate([part.symbols for part in parts])
        return Worlds(parts[0].catalogue, members, symbols)

    @cached_property
    def orders(self) -> Ints:
        """[n, group], 0 past a world's last structure."""
        return self.catalogue.orders[self.members]

    @cached_property
    def cells(self) -> Ints:
        """[n]: how many facts are true in each world."""
        return np.asarray((self.orders**2).sum(1))

    def facts(self, index: Ints) -> Ints:
        """The facts [n, k, 3] at these cells [n, k]. Row i's indices are below `cells[i]`."""
        first = self.cells.cumsum() - self.cells
        places, facts = first[:, None] + index, np.empty((*index.shape, 3), np.int16)
        for part, symbols in enumerate(self._true_facts):
            facts[..., part] = symbols.take(places)
        return facts

    @cached_property
    def group(self) -> Ints:
        """[n, symbol]: which of its world's structures a symbol belongs to, or -1."""
        ends = np.cumsum(self.orders, axis=1)
        by_element = (np.arange(SYMBOLS)[:, None] >= ends[:, None, :]).sum(2)
        by_element[by_element == ends.shape[1]] = -1
        group = np.empty_like(self.symbols)
        np.put_along_axis(group, self.symbols, by_element, axis=1)
        return group

    @cached_property
    def is_identity(self) -> Bools:
        """[n, symbol]"""
        marked = np.empty(self.symbols.shape, bool)
        np.put_along_axis(marked, self.symbols, _identities(self.catalogue, self.members), axis=1)
        return marked

    @cached_property
    def table(self) -> Ints:
        """[n, a, b]: the symbol ab, or -1 unless a and b belong to one structure."""
        table = np.full((len(self), SYMBOLS, SYMBOLS), -1, np.int16)
        a, b, c = self._true_facts
        table[np.repeat(np.arange(len(self)), self.cells), a, b] = c
        return table

    def structure_of(self, symbols: Ints) -> list[str]:
        """The name of the structure that holds one symbol [n] of each world. Empty if unused."""
        rows = np.arange(len(self))
        group = self.group[rows, symbols]
        names = [s.name for s in self.catalogue.structures] + [""]
        return [names[i] for i in np.where(group < 0, -1, self.members[rows, group])]

    @cached_property
    def _true_facts(self) -> Ints:
        """[3, cell]: every cell of the first world, then of the second, and so on."""
        sizes = (self.orders**2).ravel()
        skip = self.catalogue.first_cell[self.members].ravel() - (sizes.cumsum() - sizes)
        cell = skip.repeat(sizes) + np.arange(sizes.sum())
        first_element = self.orders.cumsum(1) - self.orders
        first_element += SYMBOLS * np.arange(len(self))[:, None]
        offset = first_element.repeat(sizes)
        elements = self.catalogue.cells.take(cell, axis=1)
        elements += offset
        return np.asarray(self.symbols.take(elements))


def draw_worlds(
    rng: np.random.Generator,
    n: int,
    structures: Sequence[str] = TRAINING,
    mix: float = 0.7,
    withhold_zero: bool = False,
) -> Worlds:
    """Draw a structure among those that fit, then another with probability `mix`, and so on.

    With `withhold_zero`, no identity gets symbol 0.
    """
    within("mix", mix, 0, 1)
    catalogue = _catalogue(expand(structures))
    most = SYMBOLS // catalogue.orders[0]
    picks, stops = rng.random((2, most, n))
    members = np.empty((n, most), np.int16)
    free = np.full(n, SYMBOLS)
    for group in range(most):
        fitting = catalogue.fitting[free]
        member = (picks[group] * fitting).astype(np.intp) - (fitting == 0)
        members[:, group] = member
        free = (free - catalogue.orders[member]) * (stops[group] < mix)

    keys = rng.random((n, SYMBOLS))
    if withhold_zero:
        holder = (rng.random((n, SYMBOLS)) - _identities(catalogue, members)).argmax(1)
        keys[np.arange(n), holder] = -1
    return Worlds(catalogue, members, keys.argsort(1).argsort(1).astype(np.int16))


def _identities(catalogue: Catalogue, members: Ints) -> Bools:
    """[n, element]"""
    orders, identities = catalogue.orders[members], catalogue.identities[members]
    elements = np.cumsum(orders, axis=1) - orders + identities
    rows, groups = np.nonzero(identities >= 0)
    marked = np.zeros((len(members), SYMBOLS), bool)
    marked[rows, elements[rows, groups]] = True
    return marked

"""Embeddings: the one-to-one maps from symbols to a structure's elements that make facts true.

Maps grow one symbol at a time, in all structures at once. A set of elements is a 16-bit mask.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations

import numpy as np

from ialg.algebra.cells import BIT
from ialg.algebra.structures import structure
from ialg.algebra.tokens import SYMBOLS
from ialg.errors import InputError
from ialg.task import Ints

type Fact = tuple[int, int, int]

MOST_MAPS = 4_000_000  # above 10!, so that any one structure of the shipped families fits
_MOST_AUTOMORPHISMS = 10_000


class OutOfReach(InputError):
    """The exact answer cannot be computed. The message says why."""


@dataclass(frozen=True, eq=False)
class Maps:
    """A map stands for `counts` of them, which differ by an automorphism."""

    structures: Ints  # [map]
    counts: Ints  # [map]
    elements: Ints  # [symbol, map]
    symbols: tuple[int, ...]


class Embedder:
    """Finds embeddings in each of some structures."""

    def __init__(self, names: Sequence[str]) -> None:
        members = [structure(name) for name in names]
        self.orders = np.array([member.order for member in members])
        self.tables = np.zeros((len(members), SYMBOLS, SYMBOLS), np.intp)
        for table, member in zip(self.tables, members, strict=True):
            table[: member.order, : member.order] = member.table
        self._outside = np.array([~BIT[:order].sum(dtype=np.uint16) for order in self.orders])
        identities = [member.axioms.identity for member in members]
        self._identity = np.array([0 if e is None else BIT[e] for e in identities], np.uint16)
        self._solutions = np.stack([_solutions(member.table) for member in members], 1)
        self._solutions = self._solutions.reshape(8, -1)
        starts = [
            (index, count, *pair)
            for index, member in enumerate(members)
            for pair, count in self._orbits(index, member.table).items()
        ]
        self._starts = np.array(starts).T

    def embed(
        self, facts: Collection[Fact], symbols: Collection[int], no_identity: int | None = None
    ) -> Maps:
        """The maps of `symbols`, which include the facts' own. `no_identity` may not be one."""
        steps = _steps(facts, symbols)
        if len(steps) == 1:
            structures = np.arange(len(self.orders))
            nothing = np.empty((0, len(structures)), int)
            start = Maps(structures, np.ones_like(structures), nothing, ())
        else:
            starts = self._starts[:, self.orders[self._starts[0]] >= len(steps)]
            start = Maps(starts[0], starts[1], starts[2:], ())
        return self._grow(start, steps, no_identity, MOST_MAPS)

    def _grow(
        self, start: Maps, steps: Sequence[_Step], no_identity: int | None, most: int
    ) -> Maps:
        origins, taken = np.arange(len(start.structures)), self._outside[start.structures]
        elements = np.zeros((len(steps), len(origins)), np.uint8)
        elements[: len(start.elements)] = start.elements
        for place, (symbol, constraints) in enumerate(steps):
            structures, allowed = start.structures[origins], ~taken
            if place < len(start.elements):
                allowed &= BIT[elements[place]]
            if symbol == no_identity:
                allowed &= ~self._identity[structures]
            first_cell = structures * SYMBOLS**2
            for slots, one, other in constraints:
                cells = first_cell + (elements[one] * np.uint8(SYMBOLS) + elements[other])
                allowed &= self._solutions[slots].take(cells)
            if len(allowed) * SYMBOLS > most and np.bitwise_count(allowed).sum() > most:
                raise OutOfReach(
                    f"These facts fit the structures in over {most:,} ways, too many to count. "
                    "Give more facts, or smaller structures."
                )
            bits = np.unpackbits(allowed.view(np.uint8), bitorder="little").view(bool).nonzero()[0]
            parents, chosen = bits >> 4, bits & 15
            origins, elements = origins[parents], elements.take(parents, axis=1)
            elements[place] = chosen
            taken = taken[parents] | BIT[chosen]
            if not len(origins):
                break
        symbols = tuple(symbol for symbol, _ in steps)
        return Maps(start.structures[origins], start.counts[origins], elements, symbols)

    def _orbits(self, index: int, table: Ints) -> dict[tuple[int, ...], int]:
        """One ordered pair of elements from each orbit of the automorphisms, and its size."""
        elements = range(len(table))
        facts = [(a, b, int(table[a, b])) for a in elements for b in elements]
        start = Maps(np.array([index]), np.ones(1, int), np.empty((0, 1), int), ())
        try:
            maps = self._grow(start, _steps(facts, elements), None, _MOST_AUTOMORPHISMS)
            images = dict(zip(maps.symbols, maps.elements.tolist(), strict=True))
        except OutOfReach:  # the identity map alone gives the same counts, more slowly
            images = {element: [element] for element in elements}
        sizes: dict[tuple[int, ...], int] = {}
        for a, b in permutations(elements, 2):
            least = min(zip(images[a], images[b], strict=True))
            sizes[least] = sizes.get(least, 0) + 1
        return sizes


embedder = lru_cache(maxsize=32)(Embedder)

_Step = tuple[int, list[tuple[int, int, int]]]
"""A symbol, and each fact that it completes: its slots there as bits, and the others' steps."""


def _solutions(table: Ints) -> Ints:
    """[slots, x, y]: the elements that make a fact true, in the slots whose bits are set.

    x stands in the first of the other slots, and y in the last.
    """
    x, y, new = np.indices((len(table),) * 3)
    found = np.zeros((8, SYMBOLS, SYMBOLS), np.uint16)
    for slots in range(1, 8):
        others = iter((x, y))
        a, b, c = (new if slots >> slot & 1 else next(others) for slot in range(3))
        found[slots, : len(table), : len(table)] = ((table[a, b] == c) * BIT[new]).sum(2)
    return found


def _steps(facts: Iterable[Fact], symbols: Collection[int]) -> list[_Step]:
    """An order of the symbols in which facts are completed early, so that few maps are alive."""
    holding: dict[int, list[Fact]] = {symbol: [] for symbol in symbols}
    urgency = dict.fromkeys(symbols, 0)
    for fact in facts:
        own = set(fact)
        for symbol in own:
            holding[symbol].append(fact)
            urgency[symbol] += _URGENCY[len(own)]
    places: dict[int, int] = {}
    steps: list[tuple[int, list[tuple[int, int, int]]]] = []
    while urgency:
        symbol = max(urgency, key=urgency.__getitem__)
        del urgency[symbol]
        constraints = []
        for fact in holding[symbol]:
            waiting = urgency.keys() & fact
            for other in waiting:
                urgency[other] += _URGENCY[len(waiting)] - _URGENCY[len(waiting) + 1]
            if not waiting:
                a, b, c = fact
                slots = (a == symbol) + 2 * (b == symbol) + 4 * (c == symbol)
                others = [places[other] for other in fact if other != symbol] or [0]
                constraints.append((slots, others[0], others[-1]))
        places[symbol] = len(steps)
        steps.append((symbol, constraints))
    return steps


_URGENCY = (0, 1000, 5, 1)  # that a fact gives its symbols, by how many of them have no element

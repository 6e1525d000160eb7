"""Training sequences: facts of ordinary worlds, in orders that make each skill cheap to learn."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg.algebra.cells import LEFT, RIGHT, at, products
from ialg.algebra.structures import structure
from ialg.algebra.tokens import SYMBOLS
from ialg.algebra.worlds import Worlds, draw_worlds
from ialg.settings import Settings
from ialg.task import Bools, Floats, Ints

Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1, le=256)]


class Data(Settings, frozen=True, kw_only=True):
    """A stage's `data` table. Sequences that no share claims are drawn the paper's way."""

    mix: Share = 0.7
    max_order: Annotated[int, Meta(ge=1, le=16)] = 16
    pool: Share = 0.0  # all facts come from a few
    repeat: Share = 0.0  # each fact is an earlier one again, by chance
    unique: Share = 0.0  # as few repeats as the length allows, with new facts spread evenly
    swapped: Share = 0.0  # taken first: a pool whose operands come in either order, and it matters
    unseen: Share = 0.0  # taken next: like unique, but `ba=` counts as a repeat of `ab=`
    chain_weight: Annotated[float, Meta(gt=0, le=1e3)] = 1.0  # of answers that need composing
    pool_size: tuple[Count, Count] = (2, 8)
    repeat_chance: tuple[Share, Share] = (0.4, 0.4)  # each sequence draws its own from this range

    def __post_init__(self) -> None:
        if self.pool + self.repeat + self.unique > 1 + 1e-9:
            raise ValueError("the shares pool, repeat and unique add up to more than 1")
        if self.pool_size[0] > self.pool_size[1] or self.repeat_chance[0] > self.repeat_chance[1]:
            raise ValueError("pool_size and repeat_chance must each be [least, most]")


def draw_facts(
    rng: np.random.Generator,
    structures: Sequence[str],
    data: Data,
    n: int,
    k: int,
    withhold_zero: bool,
) -> tuple[Ints, Floats | None]:
    """Training sequences [n, k, 3], and the weights [n, k] of their answers if those differ."""
    ordered = [name for name in structures if not structure(name).axioms.commutative]
    swapped = rng.binomial(n, data.swapped) if data.swapped and ordered else 0
    unseen = rng.binomial(n - swapped, data.unseen) if data.unseen else 0
    parts = []
    if swapped + unseen < n:
        worlds = draw_worlds(rng, n - swapped - unseen, structures, data.mix, withhold_zero)
        parts.append((worlds, worlds.facts(draw_cells(rng, worlds, data, k))))
    if swapped:
        worlds = draw_worlds(rng, swapped, ordered, 0, withhold_zero)
        pool = worlds.facts(draw_cells(rng, worlds, Data(pool=1, pool_size=data.pool_size), k))
        parts.append((worlds, _in_either_order(rng, worlds, pool[..., :2])))
    if unseen:
        worlds = draw_worlds(rng, unseen, structures, data.mix, withhold_zero)
        parts.append((worlds, _in_either_order(rng, worlds, _new_pairs(rng, worlds, k))))
    facts = np.concatenate([facts for _, facts in parts])
    if data.chain_weight == 1:
        return facts, None
    chained = np.concatenate([needs_a_chain(worlds, facts) for worlds, facts in parts])
    return facts, np.where(chained, data.chain_weight, 1)


def needs_a_chain(worlds: Worlds, facts: Ints) -> Bools:
    """[n, k]: whether three earlier facts compose to a fact that is new, and has no identity.

    A fact whose operands commute serves in either order.
    """
    n, k, _ = facts.shape
    rows, places = np.arange(n)[:, None], np.arange(k, dtype=np.int16)
    a, b, _ = facts.transpose(2, 0, 1)
    first = np.full((n, SYMBOLS, SYMBOLS), k, np.int16)  # the place at which each cell is shown
    np.minimum.at(first, (rows, a, b), places)
    new = (first[rows, a, b] == places) & (first[rows, b, a] >= places)
    new &= ~worlds.is_identity[rows, a] & ~worlds.is_identity[rows, b]
    row, place = np.nonzero(new)
    a, b = a[new], b[new]
    commutes = worlds.table == worlds.table.transpose(0, 2, 1)
    first = np.where(commutes, np.minimum(first, first.transpose(0, 2, 1)), first)

    def whole_at(table: Ints, first: Ints, a: Ints, b: Ints) -> Ints:
        """The place at which some `ag=f, gd=b, fd=c` is whole."""
        divides = np.zeros_like(table)  # [n, b, g]: d
        worlds, left, right = np.nonzero(table >= 0)
        divides[worlds, table[worlds, left, right], left] = right
        f, d, world = table[row, a], divides[row, b], row[:, None]
        later = np.maximum(first[world, np.arange(SYMBOLS), d], first[world, f, d])
        return np.asarray(np.maximum(first[row, a], later).min(1))

    mirrored = whole_at(worlds.table.transpose(0, 2, 1), first.transpose(0, 2, 1), b, a)
    new[row, place] = np.minimum(whole_at(worlds.table, first, a, b), mirrored) < place
    return np.asarray(new)


def _new_pairs(rng: np.random.Generator, worlds: Worlds, k: int) -> Ints:
    """Operands [n, k, 2], with as few pairs repeated as the length allows, in either order."""
    allowed = (products(worlds) >= 0) & (LEFT <= RIGHT)
    order = (rng.random(allowed.shape) - allowed).argsort(1)
    seen = np.arange(k) * np.minimum(allowed.sum(1, keepdims=True), k) // k + 1
    cells = at(order, _new_or_earlier(seen, rng.random(seen.shape)).astype(np.intp))
    return np.stack([LEFT[cells], RIGHT[cells]], 2)


def _in_either_order(rng: np.random.Generator, worlds: Worlds, operands: Ints) -> Ints:
    """True facts [n, k, 3] about these operands [n, k, 2]."""
    a, b = rng.permuted(operands, axis=2).transpose(2, 0, 1)
    return np.stack([a, b, worlds.table[np.arange(len(worlds))[:, None], a, b]], 2)


def _new_or_earlier(seen: Ints, pick: Floats) -> Floats:
    """Ranks [n, k]: the next where the count of distinct facts grows, or an earlier one."""
    return np.where(np.diff(seen, axis=1, prepend=0) > 0, seen - 1, pick * seen)


def draw_cells(rng: np.random.Generator, worlds: Worlds, data: Data, k: int) -> Ints:
    """Which of its world's cells each of `k` facts states, [n, k]."""
    n, cells = len(worlds), worlds.cells[:, None]
    kind = np.searchsorted(
        np.cumsum([data.pool, data.repeat, data.unique]), rng.random((n, 1)), side="right"
    )
    pick, coin = rng.random((2, n, k))

    # Every way of drawing takes ranks in one random order of the world's cells.
    places = np.arange(cells.max())
    order = (rng.random((n, len(places))) + (places >= cells)).argsort(1)

    pool = rng.integers(data.pool_size[0], data.pool_size[1] + 1, (n, 1))
    fresh = coin >= rng.uniform(*data.repeat_chance, (n, 1))
    fresh[:, 0] = True
    spread = np.arange(k) * np.minimum(cells, k) // k + 1
    seen = np.where(kind == 1, fresh.cumsum(1), spread)  # distinct facts so far
    new_or_earlier = _new_or_earlier(seen, pick)

    rank = np.select([kind == 0, kind == 3], [pick * pool, pick * cells], new_or_earlier)
    return np.take_along_axis(order, rank.astype(np.intp) % cells, axis=1)

"""Training sequences: facts of ordinary worlds, in orders that make each skill cheap to learn."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg.algebra.structures import structure
from ialg.algebra.worlds import Worlds, draw_worlds
from ialg.settings import Settings
from ialg.task import Ints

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
) -> Ints:
    """Training sequences [n, k, 3]."""
    ordered = [name for name in structures if not structure(name).axioms.commutative]
    swapped = rng.binomial(n, data.swapped) if data.swapped and ordered else 0
    parts = []
    if swapped < n:
        worlds = draw_worlds(rng, n - swapped, structures, data.mix, withhold_zero)
        parts.append(worlds.facts(draw_cells(rng, worlds, data, k)))
    if swapped:
        worlds = draw_worlds(rng, swapped, ordered, 0, withhold_zero)
        pool = worlds.facts(draw_cells(rng, worlds, Data(pool=1, pool_size=data.pool_size), k))
        a, b = rng.permuted(pool[..., :2], axis=2).transpose(2, 0, 1)
        parts.append(np.stack([a, b, worlds.table[np.arange(swapped)[:, None], a, b]], 2))
    return np.concatenate(parts)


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
    is_new = np.diff(seen, axis=1, prepend=0) > 0
    new_or_earlier = np.where(is_new, seen - 1, pick * seen)

    rank = np.select([kind == 0, kind == 3], [pick * pool, pick * cells], new_or_earlier)
    return np.take_along_axis(order, rank.astype(np.intp) % cells, axis=1)

"""Training sequences: facts of ordinary worlds, in orders that make each skill cheap to learn."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg.algebra.worlds import Worlds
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
    pool_size: tuple[Count, Count] = (2, 8)
    repeat_chance: tuple[Share, Share] = (0.4, 0.4)  # each sequence draws its own from this range

    def __post_init__(self) -> None:
        if self.pool + self.repeat + self.unique > 1 + 1e-9:
            raise ValueError("the shares pool, repeat and unique add up to more than 1")
        if self.pool_size[0] > self.pool_size[1] or self.repeat_chance[0] > self.repeat_chance[1]:
            raise ValueError("pool_size and repeat_chance must each be [least, most]")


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

"""Drawing cells of worlds' tables. The cell of `ab=` is the number 16a + b."""

import numpy as np
from numpy.typing import NDArray

from ialg.algebra.tokens import SYMBOLS
from ialg.algebra.worlds import Worlds
from ialg.task import Bools, Ints

BIT = 1 << np.arange(SYMBOLS, dtype=np.uint16)  # each symbol's, in a mask

CELLS = SYMBOLS**2
LEFT, RIGHT = np.divmod(np.arange(CELLS, dtype=np.int16), SYMBOLS)  # each cell's operands


def cell(a: Ints, b: Ints) -> Ints:
    return a * SYMBOLS + b


def mirror(cells: Ints) -> Ints:
    """The cell of `ba=`, for that of `ab=`."""
    return cell(RIGHT[cells], LEFT[cells])


def only(cells: Ints) -> Bools:
    """The mask [n, cell] of one cell [n, 1] a world."""
    return np.asarray(np.arange(CELLS) == cells)


def products(worlds: Worlds) -> Ints:
    """[n, cell]: each cell's answer, or -1."""
    return worlds.table.reshape(len(worlds), CELLS)


def at[T: np.generic](values: NDArray[T], index: Ints) -> NDArray[T]:
    """Each row's values at that row's indices."""
    return np.asarray(values.take(index + values.shape[1] * np.arange(len(values))[:, None]))


def facts_at(worlds: Worlds, cells: Ints) -> Ints:
    """The facts [n, k, 3] at these cells [n, k]."""
    return np.stack([LEFT.take(cells), RIGHT.take(cells), at(products(worlds), cells)], axis=2)


def choose(rng: np.random.Generator, allowed: Bools, k: int = 1) -> Ints:
    """[n, k] uniform draws, with replacement, of each row's allowed columns.

    A row that allows nothing gets arbitrary columns, and the caller must discard it.
    """
    counts = allowed.sum(1, keepdims=True)
    columns = np.append(np.flatnonzero(allowed) % allowed.shape[1], 0)
    first = np.cumsum(counts)[:, None] - counts
    index: Ints = first + (rng.random((len(allowed), k)) * counts).astype(np.intp)
    return np.asarray(columns.take(index))

"""Where each kind of head should attend: from tokens [n, position] to a mask [n, query, key].

Each gives the rows of some `queries` alone, so that a long sequence never needs its whole mask.
"""

import numpy as np

from ialg.task import Bools, Ints

ALL = slice(None)


def _distances(tokens: Ints, queries: slice) -> Ints:
    """[query, key]: how far back each key is."""
    positions = np.arange(tokens.shape[1], dtype=np.int32)
    return positions[queries, None] - positions


def previous_token(tokens: Ints, queries: slice = ALL) -> Bools:
    return np.tile(_distances(tokens, queries) == 1, (len(tokens), 1, 1))


def duplicate_token(tokens: Ints, queries: slice = ALL) -> Bools:
    """Every earlier occurrence of the query's token."""
    same: Bools = tokens[:, queries, None] == tokens[:, None, :]
    return same & (_distances(tokens, queries) > 0)


def prefix_matching(tokens: Ints, queries: slice = ALL) -> Bools:
    """The tokens that followed those occurrences."""
    # Nothing wraps round, since the last key is never an earlier occurrence.
    return np.roll(duplicate_token(tokens, queries), 1, axis=2)

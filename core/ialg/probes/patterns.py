"""Where each kind of head should attend: from tokens [n, position] to a mask [n, query, key]."""

import numpy as np

from ialg.task import Bools, Ints


def previous_token(tokens: Ints) -> Bools:
    n, positions = tokens.shape
    return np.tile(np.eye(positions, k=-1, dtype=bool), (n, 1, 1))


def duplicate_token(tokens: Ints) -> Bools:
    """Every earlier occurrence of the query's token."""
    same: Bools = tokens[:, :, None] == tokens[:, None, :]
    return np.tril(same, -1)


def prefix_matching(tokens: Ints) -> Bools:
    """The tokens that followed those occurrences."""
    return np.roll(duplicate_token(tokens), 1, axis=2)  # the last key is never an earlier one

"""What each fact of a context is to its query."""

import numpy as np

from ialg.task import Ints

ROLES = ("same", "commuted", "identity", "row", "column", "other")


def roles(facts: Ints) -> Ints:
    """[n, k - 1]: the index of the first of ROLES that fits each fact before the query `ab=`.

    An identity fact shows that a or b is an identity. The query's answer is not read.
    """
    x, y, z = np.moveaxis(facts[:, :-1], 2, 0)
    a, b = facts[:, -1:, 0], facts[:, -1:, 1]
    shows_identity = ((x == a) | (x == b)) & (z == y) | ((y == a) | (y == b)) & (z == x)
    fits = [(x == a) & (y == b), (x == b) & (y == a), shows_identity, x == a, y == b]
    return np.select(fits, range(len(fits)), default=len(fits))

"""What each fact of a context is to its query."""

lazy import numpy as np

from ialg.algebra.tokens import TOKENS_PER_FACT, to_facts
from ialg.errors import unknown
from ialg.task import Bools, Ints

ROLES = ("same", "commuted", "identity", "row", "column", "other")
SLOTS = ("comma", "left", "right", "equals", "answer")  # a fact's tokens in turn
ROLE_NAMES = tuple(
    name
    for fact in (*ROLES, "query")
    for name in (fact, *(f"{fact}.{slot}" for slot in SLOTS))
    if name != "query.answer"  # a prompt ends before it
)


def roles(facts: Ints) -> Ints:
    """[n, k - 1]: the index of the first of ROLES that fits each fact before the query `ab=`.

    An identity fact shows that a or b is an identity. The query's answer is not read.
    """
    x, y, z = np.moveaxis(facts[:, :-1], 2, 0)
    a, b = facts[:, -1:, 0], facts[:, -1:, 1]
    shows_identity = ((x == a) | (x == b)) & (z == y) | ((y == a) | (y == b)) & (z == x)
    fits = [(x == a) & (y == b), (x == b) & (y == a), shows_identity, x == a, y == b]
    return np.select(fits, range(len(fits)), default=len(fits))


def role_positions(name: str, tokens: Ints) -> Bools:
    """[n, position]: the tokens of the facts that have a role, or one slot of each."""
    if name not in ROLE_NAMES:
        raise unknown("role", name, ROLE_NAMES)
    fact, _, slot = name.partition(".")
    of_fact = np.pad(roles(to_facts(tokens)), ((0, 0), (0, 1)), constant_values=len(ROLES))
    marked = np.repeat(of_fact == (*ROLES, "query").index(fact), TOKENS_PER_FACT, axis=1)
    if slot:
        marked &= np.arange(marked.shape[1]) % TOKENS_PER_FACT == SLOTS.index(slot)
    return np.asarray(marked[:, : tokens.shape[1]])

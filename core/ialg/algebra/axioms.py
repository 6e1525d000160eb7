"""Which axioms a Cayley table meets. In a table, `table[a, b]` is the product ab."""

import numpy as np
from msgspec import Struct

from ialg.task import Ints


class Axioms(Struct, frozen=True):
    associative: bool
    commutative: bool
    cancellative: bool  # the table is a Latin square
    identity: int | None  # the element e with ex = xe = x for every x
    inverses: bool

    @property
    def kind(self) -> str:
        """The narrowest name that fits."""
        if self.associative and self.inverses:
            return "group"
        if self.associative:
            return "semigroup" if self.identity is None else "monoid"
        if self.cancellative:
            return "quasigroup" if self.identity is None else "loop"
        return "magma"


def axioms(table: Ints) -> Axioms:
    elements = np.arange(len(table))
    neutral = np.flatnonzero((table == elements).all(1) & (elements == table.T).all(1))
    identity = int(neutral[0]) if len(neutral) else None
    return Axioms(
        associative=np.array_equal(table[table], table[:, table]),
        commutative=np.array_equal(table, table.T),
        cancellative=all((np.sort(side) == elements).all() for side in (table, table.T)),
        identity=identity,
        inverses=identity is not None
        and bool(((table == identity) & (identity == table.T)).any(1).all()),
    )

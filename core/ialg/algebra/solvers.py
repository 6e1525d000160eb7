"""The five algorithms. Each reads the context and the query's operands, and gives candidates.

Inside, a set of symbols is a 16-bit mask. A context may contradict itself, so each of its cells
holds a set of answers.
"""

from collections.abc import Callable

lazy import numpy as np

from ialg.algebra.tokens import SYMBOLS, members
from ialg.task import Bools, Ints
lazy from ialg.algebra.cells import BIT

ALGORITHMS = ("copy", "commute", "identity", "cancel", "associate")

_CHUNK_FACTS = 2**18
_CHUNK_SEQUENCES = 512


def _union(sets: Ints, axis: int | tuple[int, ...]) -> Ints:
    return np.asarray(np.bitwise_or.reduce(sets, axis=axis))


class _Context:
    def __init__(self, facts: Ints) -> None:
        n = len(facts)
        self.rows = np.arange(n)
        self.a, self.b = facts[:, -1, 0], facts[:, -1, 1]
        x, y, z = np.moveaxis(facts[:, :-1].astype(np.int16, copy=False), 2, 0)
        stated = np.zeros(n * SYMBOLS**3, bool)
        stated[self.rows[:, None] * SYMBOLS**3 + ((x * SYMBOLS + y) * SYMBOLS + z)] = True
        packed = np.packbits(stated, bitorder="little").view("<u2").reshape(n, SYMBOLS, SYMBOLS)
        self.answers = np.ascontiguousarray(packed.transpose(1, 2, 0))  # [x, y, n]

    def copy(self) -> Ints:
        return self.answers[self.a, self.b, self.rows]

    def commute(self) -> Ints:
        return self.answers[self.b, self.a, self.rows]

    def identity(self) -> Ints:
        def shown(e: Ints) -> Bools:
            beside = self.answers[e, :, self.rows] | self.answers[:, e, self.rows].T
            return np.asarray((beside & BIT).any(1))

        return BIT[self.b] * shown(self.a) | BIT[self.a] * shown(self.b)

    def closure(self) -> Ints:
        operands = BIT[self.a] | BIT[self.b]
        xy = (BIT[:, None] | BIT)[..., None]
        answers = np.where(xy & operands, self.answers, self.answers & operands)
        return operands | _union((answers | xy) * (answers > 0), (0, 1))

    def eliminated(self) -> Ints:
        row, column = self.answers[self.a, :, self.rows], self.answers[:, self.b, self.rows]
        return _union(row, 1) | _union(column, 0)

    def cancel(self) -> Ints:
        return self.closure() & ~self.eliminated()

    def associate(self) -> Ints:
        def compose(answers: Ints, a: Ints, b: Ints) -> Ints:
            """Every c with ag=f, gd=b and fd=c."""
            ag = answers[a, :, self.rows].T  # [g, n]
            f = _union(ag[:, None] * (answers & BIT[b] > 0), 0)  # [d, n]
            return _union(answers * (f & BIT[:, None, None] > 0), (0, 1))

        mirrored = self.answers.transpose(1, 0, 2)
        return compose(self.answers, self.a, self.b) | compose(mirrored, self.b, self.a)

    def candidates(self) -> Ints:
        sets = self.copy(), self.commute(), self.identity(), self.cancel(), self.associate()
        return np.stack(sets, axis=1)


def _in_chunks(find: Callable[[_Context], Ints], facts: Ints) -> Ints:
    size = max(1, min(_CHUNK_SEQUENCES, _CHUNK_FACTS // facts.shape[1]))
    starts = range(0, max(len(facts), 1), size)
    return np.concatenate([find(_Context(facts[i : i + size])) for i in starts])


def candidate_masks(facts: Ints) -> Ints:
    """[n, algorithm]: the candidates, with bit i for symbol i."""
    return _in_chunks(_Context.candidates, facts)


def candidates(facts: Ints) -> Bools:
    """[n, algorithm, symbol], from facts [n, k, 3]. The query's answer is not read."""
    return members(candidate_masks(facts))


def solved(facts: Ints) -> Bools:
    """[n, algorithm]: whether the candidates are the answer alone. False where that is -1."""
    answers = facts[:, -1, 2:]
    return np.asarray((candidate_masks(facts) == BIT[answers]) & (answers >= 0))


def closure(facts: Ints) -> Bools:
    """[n, symbol]: the query's operands, and every symbol of a fact that holds one of them."""
    return members(_in_chunks(_Context.closure, facts))


def eliminated(facts: Ints) -> Bools:
    """[n, symbol]: for the query `ab=`, the answers of the facts `a?=` and `?b=`."""
    return members(_in_chunks(_Context.eliminated, facts))
